//! `dq import`. The server parses every value, so a file takes what DQ.PUSH takes. It checks all
//! lines before any is added.

mod batch;
mod check;
mod duplicates;
mod line;

use std::path::Path;

use anyhow::{Context, Result, bail};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use redis_dq::{Client, Outcome};
use serde::Serialize;
use serde_json::json;

use super::partitions::repartition;
use super::setting_lines::FileSettings;
use super::spool::Spool;
use crate::exit::{Failure, reject_line};
use crate::terminal::{self, Output};
use crate::{Queue, is_unknown, text};
use batch::Batch;

#[derive(Default, Serialize)]
struct Counts {
    imported: u64,
    /// The queue has their ids already.
    kept: u64,
    /// With `--as-due`, they were dead or leased.
    made_due: u64,
    /// No push can make them.
    skipped: u64,
    #[serde(skip)]
    dead: u64,
}

/// Without `partition_count`, an existing queue keeps its own, and a new one gets the file's.
pub async fn import(
    client: &Client,
    queue: Queue,
    path: Option<&Path>,
    is_as_due: bool,
    partition_count: Option<usize>,
    out: &mut Output,
) -> Result<()> {
    let mut counts = Counts::default();
    let (batches, settings, duplicates) =
        check::check_file(&queue, path, is_as_due, &mut counts).await?;
    let is_new = async || queue.stats().await.map(|stats| is_unknown(&stats));
    let partition_count = match (partition_count, settings.partition_count) {
        (Some(count), _) => count,
        (None, Some(count)) if is_new().await? => count,
        _ => queue.partitions().len(),
    };
    if let Some((line_number, conflict)) = settings.find_conflict(partition_count) {
        bail!(reject_line(line_number, format!("{conflict}: remove that from this line")));
    }
    duplicates.check(partition_count > 1 && settings.partition_count == Some(partition_count))?;
    check_max_dead(&queue, &settings, partition_count, counts.dead).await?;
    let queue = &repartition(client, queue, partition_count).await?;
    let length_limits = settings.apply(queue).await?;
    restore_batches(queue, batches, &mut counts).await?;
    length_limits.apply().await?;

    let partitions = join_all(queue.partitions().iter().map(Queue::stats)).await;
    let reached_limit = partitions
        .into_iter()
        .flatten()
        .find_map(|stats| stats.settings.max_dead.filter(|&limit| stats.dead >= limit));
    if let Some(limit) = reached_limit {
        terminal::note(format!(
            "The queue is at its maxdead of {limit}, so it has kept only the newest dead jobs."
        ));
    }
    if counts.kept > 0 && !is_as_due {
        terminal::note("To replace dead jobs with those of the file and run them, give --as-due.");
    }
    if counts.made_due > 0 {
        terminal::note(format!(
            "Dead and leased jobs arrive as due: {} of these.",
            text::count(counts.made_due)
        ));
    }
    if counts.skipped > 0 {
        let reason = "no push can make a parked member, a done id, an id of 0 or over 1,024 bytes, or what is over, such as a series";
        terminal::note(format!("Skipped {}: {reason}.", text::counted(counts.skipped, "line")));
    }
    let summary = format!(
        "Imported {}, and kept {} that the queue had.",
        text::counted(counts.imported, "job"),
        text::count(counts.kept)
    );
    Ok(out.result(summary, json!(counts))?)
}

/// Fails if dead jobs would be dropped for a limit that the queue does not have yet: the file's, or
/// its own in fewer partitions.
async fn check_max_dead(
    queue: &Queue,
    settings: &FileSettings,
    partition_count: usize,
    file_dead_count: u64,
) -> Result<()> {
    let (old_count, file_limit) = (queue.partitions().len(), settings.get_max_dead());
    if file_limit.is_none() && partition_count >= old_count {
        return Ok(());
    }
    let stats = queue.stats().await?;
    let limit = match stats.own_settings.iter().any(|name| name != "partitions") {
        true => stats.settings.max_dead.filter(|_| partition_count < old_count),
        false => file_limit,
    };
    // Unless each partition is only split, one may get all the dead jobs.
    let is_split = partition_count.is_multiple_of(settings.partition_count.unwrap_or(old_count));
    let capacity = limit.map_or(u64::MAX, |limit| {
        limit.saturating_mul(if is_split { partition_count as u64 } else { 1 })
    });
    if let excess @ 1.. = (stats.dead + file_dead_count).saturating_sub(capacity) {
        bail!(Failure::BadInput(format!(
            "maxdead could delete {}: raise it in the file's settings, or in the queue's if it has any. Nothing was imported.",
            text::counted(excess, "dead job")
        )));
    }
    Ok(())
}

/// Decodes each batch while the server works on the one before, and sends it once that has succeeded.
async fn restore_batches(queue: &Queue, mut batches: Spool, counts: &mut Counts) -> Result<()> {
    let (progress, mut records) = (terminal::progress("importing"), batches.read_batches(1)?);
    let mut pending: Option<(LocalBoxFuture<_>, u64)> = None;
    loop {
        let record = records.next().transpose()?;
        let batch = record.as_ref().map(|record| Batch::decode(&record[0])).transpose()?;
        if let Some((reply, line_number)) = pending.take() {
            let outcomes: redis_dq::Result<Vec<Outcome>> = reply.await;
            let describe_stop = || {
                format!(
                    "the import stopped at line {line_number}. Run it again, without the earlier lines if any of their jobs may have finished since"
                )
            };
            let outcomes = outcomes.with_context(describe_stop)?;
            progress.inc(outcomes.len() as u64);
            for outcome in outcomes {
                match outcome {
                    Outcome::Kept => counts.kept += 1,
                    Outcome::Absent => counts.skipped += 1,
                    _ => counts.imported += 1,
                }
            }
        }
        let Some(batch) = batch else { return Ok(()) };
        pending = Some((queue.restore(&batch.jobs).boxed_local(), batch.line_numbers[0]));
    }
}
