//! A queue or a partition with its health.

use futures_util::stream;
use redis_dq::{Client, Name, StreamExt};

use super::health::{self, Problem, Severity};
use super::snapshot::{Snapshot, read_snapshot};
use crate::text;

/// So many queues are asked at once, in one pipeline.
const PIPELINED: usize = 500;

pub struct Row {
    pub name: Name,
    /// `None` if it cannot be read, which its problem explains.
    pub snapshot: Option<Snapshot>,
    /// The worst first.
    pub problems: Vec<Problem>,
    /// Empty for a plain queue, and for a partition.
    pub partitions: Vec<Partition>,
}

pub struct Partition {
    pub row: Row,
    pub node_address: String,
}

impl Row {
    /// It never fails, as one queue's error must not hide the others.
    pub(super) async fn read_key(client: &Client, name: Name) -> Self {
        let partitions = Vec::new();
        match read_snapshot(client, &name).await {
            Ok(snapshot) => Self {
                name,
                problems: health::find_problems(&snapshot),
                snapshot: Some(snapshot),
                partitions,
            },
            Err(error) => {
                let description = format!("cannot be read: {}", text::line(error.to_string()));
                Self {
                    name,
                    snapshot: None,
                    partitions,
                    problems: vec![Problem {
                        severity: Severity::Critical,
                        kind: "unreadable",
                        description,
                    }],
                }
            }
        }
    }

    /// Whether it has neither jobs nor a problem.
    pub fn is_empty(&self) -> bool {
        self.problems.is_empty()
            && self.snapshot.as_ref().is_some_and(|it| it.stats.count_all() == 0)
    }

    /// Its problem, if it or one of its partitions cannot be read.
    pub fn find_unreadable(&self) -> Option<&Problem> {
        self.problems.iter().find(|problem| problem.kind == "unreadable")
    }

    pub fn severity(&self) -> Option<Severity> {
        self.problems.first().map(|problem| problem.severity)
    }
}

pub(super) async fn read_keys(client: &Client, names: Vec<Name>) -> Vec<Row> {
    stream::iter(names).map(|name| Row::read_key(client, name)).buffered(PIPELINED).collect().await
}
