use std::time::Duration;

use anyhow::{Context, Result};
use redis_dq::{Error, Name, Stats};
use serde::Serialize;

use crate::inspect::{Overview, Partition, Row, Snapshot, Watcher};
use crate::json::timestamp;
use crate::terminal::{self, Output, header};
use crate::text;

const REFRESH: Duration = Duration::from_secs(2);
const COLUMNS: [&str; 10] = [
    "queue",
    "delayed",
    "due",
    "held",
    "leased",
    "dead",
    "overdue",
    "consumers",
    "oldest run",
    "health",
];

pub async fn ls(watcher: &Watcher, out: &mut Output) -> Result<()> {
    print(watcher.read_overview(Vec::new()).await?, out)
}

/// Goes on through an outage.
pub async fn watch(watcher: &Watcher, out: &mut Output) -> Result<()> {
    loop {
        let overview = watcher.read_overview(Vec::new()).await;
        if !out.is_json {
            out.clear()?;
            out.flush()?;
        }
        match overview.map_err(Into::into).and_then(|overview| print(overview, out)) {
            Err(error) if matches!(error.downcast_ref(), Some(Error::Unavailable(_))) => {
                terminal::note(text::line(format!("{error:#}")));
            }
            printed => printed?,
        }
        out.flush()?;
        tokio::time::sleep(REFRESH).await;
    }
}

#[derive(Serialize)]
struct Line<'a> {
    name: &'a Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<&'a str>,
    #[serde(flatten)]
    stats: Option<&'a Stats>,
    oldest_leased_at: Option<u64>,
    problems: Vec<&'a str>,
}

/// Fails after it has printed, if some queues are missing.
fn print(Overview { rows, gap, .. }: Overview, out: &mut Output) -> Result<()> {
    if out.is_json {
        rows.iter().try_for_each(|row| out.json(&create_line(row, None)))?;
    } else if rows.is_empty() {
        terminal::note(if gap.is_some() { "No queue was found." } else { "There are no queues." });
    } else {
        out.table([header(&COLUMNS)].into_iter().chain(rows.iter().map(cells)))?;
    }
    out.flush()?;
    gap.map_or(Ok(()), Err).context("some queues are missing")
}

pub(super) fn print_partitions(partitions: &[Partition], out: &mut Output) -> Result<()> {
    if out.is_json {
        return Ok(partitions
            .iter()
            .try_for_each(|it| out.json(&create_line(&it.row, Some(&it.node_address))))?);
    }
    let mut rows = Vec::from_iter(
        [header(&COLUMNS)].into_iter().chain(partitions.iter().map(|it| cells(&it.row))),
    );
    let nodes = header(&["node"])
        .into_iter()
        .chain(partitions.iter().map(|it| text::line(&it.node_address)));
    rows.iter_mut().zip(nodes).for_each(|(row, node)| row.insert(1, node));
    Ok(out.table(rows)?)
}

fn create_line<'a>(row: &'a Row, node: Option<&'a str>) -> Line<'a> {
    let snapshot = row.snapshot.as_ref();
    Line {
        name: &row.name,
        node,
        stats: snapshot.map(|snapshot| &snapshot.stats),
        oldest_leased_at: snapshot
            .and_then(|it| Some(timestamp(it.oldest_running.as_ref()?.since))),
        problems: problems(row),
    }
}

fn problems(row: &Row) -> Vec<&str> {
    row.problems.iter().map(|problem| &*problem.description).collect()
}

fn cells(row: &Row) -> Vec<String> {
    let mut cells = vec![text::line(&row.name)];
    if let Some(Snapshot { stats, oldest_running }) = &row.snapshot {
        cells.extend(
            [stats.delayed, stats.due, stats.held, stats.leased, stats.dead].map(text::count),
        );
        cells.push(if stats.due > 0 { text::roughly(stats.overdue) } else { "-".into() });
        cells.push(text::count(stats.waiters));
        cells.extend(oldest_running.as_ref().map(|job| text::roughly(job.get_age(stats))));
    }
    cells.resize(COLUMNS.len() - 1, "-".into());
    cells.push(if row.problems.is_empty() { "ok".into() } else { problems(row).join("; ") });
    cells
}
