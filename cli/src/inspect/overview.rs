//! Every queue at a glance.

use std::cmp::Reverse;
use std::time::Duration;

use redis_dq::{Client, Error, Name, Result};
use tokio::sync::OnceCell;

use super::partitions::merge_partitions;
use super::row::{Row, read_keys};
use crate::connection::ConnectionOptions;
use crate::parsers;

pub struct Overview {
    /// Sorted by severity.
    pub rows: Vec<Row>,
    /// Queues that were asked for, but are empty and no longer listed by their node.
    pub unlisted: Vec<Row>,
    /// Why a node of a cluster did not answer, whose queues are missing.
    pub gap: Option<Error>,
}

#[derive(clap::Args, Clone)]
pub struct QueueMatch {
    /// Only queues whose name matches, as in 'mail:*'
    #[arg(long = "match", value_name = "GLOB", value_parser = parsers::name())]
    pub pattern: Option<Name>,
}

/// A client that reports an outage soon, and connects once it is over.
pub struct Watcher {
    connection: ConnectionOptions,
    pub queues: QueueMatch,
    client: OnceCell<Client>,
}

impl Watcher {
    pub fn new(connection: &ConnectionOptions, queues: QueueMatch) -> Self {
        Self { connection: connection.clone(), queues, client: OnceCell::new() }
    }

    pub async fn get_client(&self) -> Result<&Client> {
        let builder = || self.connection.create_builder().timeout(Duration::from_secs(3));
        self.client.get_or_try_init(|| builder().retry_for(Duration::from_secs(1)).connect()).await
    }

    /// Reads the listed queues, and those of `known_names` that are no longer listed.
    pub async fn read_overview(&self, mut known_names: Vec<Name>) -> Result<Overview> {
        let client = self.get_client().await?;
        let pattern = self.queues.pattern.as_ref().map_or(&b"*"[..], Name::as_bytes);
        // A connection that the server has just closed is no outage.
        let (names, mut failures) = match client.reachable_queues_matching(pattern).await {
            Err(Error::Unavailable(cause)) if cause.is_connection_dropped() => {
                client.reachable_queues_matching(pattern).await?
            }
            listed => listed?,
        };
        // With a node down, they may be on that one.
        known_names.retain(|name| failures.is_empty() && names.binary_search(name).is_err());
        let mut rows = merge_partitions(client, read_keys(client, names).await).await;
        let merged_names = Vec::from_iter(
            rows.iter().filter(|row| !row.partitions.is_empty()).map(|row| &row.name),
        );
        known_names.retain(|name| !merged_names.contains(&name));
        let mut unlisted = read_keys(client, known_names).await;
        // Another application may have taken such a name.
        unlisted.retain(|row| row.snapshot.is_some());
        rows.extend(unlisted.extract_if(.., |row| !row.is_empty()));
        rows.sort_by_cached_key(|row| {
            (Reverse((row.severity(), row.problems.len())), row.name.clone())
        });
        Ok(Overview { rows, unlisted, gap: failures.pop() })
    }
}
