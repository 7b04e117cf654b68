use std::num::NonZero;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::TryStreamExt;
use redis_dq::{IfMatch, State};
use serde_json::json;

use super::selection::Selection;
use crate::exit::Failure;
use crate::inspect::Filter;
use crate::terminal::{self, Output};
use crate::{Queue, text};

pub async fn redrive(
    queue: &Queue,
    filter: Filter,
    is_confirmed: bool,
    out: &mut Output,
) -> Result<()> {
    let filter = Filter { state: filter.state.or(Some(State::Dead)), ..filter };
    let count = match filter.state {
        Some(State::Dead) => redrive_partitions(queue, &filter).await?,
        Some(State::Done) => rerun_retained(queue, &filter, is_confirmed).await?,
        _ => bail!(Failure::BadInput(
            "only dead or done jobs can be redriven: leave out --state".into()
        )),
    };
    if count == 0 {
        terminal::note(filter.describe_no_match());
    }
    Ok(out.result(
        format!("Redrove {}.", text::counted(count, "job")),
        json!({ "redriven": count }),
    )?)
}

async fn rerun_retained(queue: &Queue, filter: &Filter, is_confirmed: bool) -> Result<u64> {
    let selection = Selection::collect(queue, filter, |job| job.size.is_some()).await?;
    let question = format!("Run {} again that succeeded?", text::counted(selection.count, "job"));
    if selection.count > 0 && !is_confirmed && !terminal::confirm(&question)? {
        bail!("nothing was redriven: answer y, or give --yes");
    }
    let rerun = async |job: IfMatch| job.force_reschedule(Duration::ZERO).await.map(|_| true);
    selection.apply(queue, "redriving", rerun).await
}

async fn redrive_partitions(queue: &Queue, filter: &Filter) -> Result<u64> {
    let mut total = 0;
    for partition in queue.partitions() {
        let limit =
            filter.limit.map(|limit| NonZero::new(limit.get().saturating_sub(total as usize)));
        if limit != Some(None) {
            total +=
                redrive_matching(&partition, &Filter { limit: limit.flatten(), ..filter.clone() })
                    .await?;
        }
    }
    Ok(total)
}

async fn redrive_matching(queue: &Queue, filter: &Filter) -> Result<u64> {
    // Jobs that die again meanwhile must not keep this going.
    let dead = queue.stats().await?.dead as usize;
    let newest = queue.list_truncated(State::Dead, dead.saturating_sub(1), 1, 0).await?.pop();
    let last_death = newest.and_then(|job| job.due).unwrap_or_else(std::time::SystemTime::now);

    let progress = terminal::progress("redriving");
    let mut pages = filter.pages(queue, 0);
    // Jobs that died in one millisecond go together, for the server to keep each group's order.
    let mut ready: Vec<crate::Job> = Vec::new();
    let redrive = async |jobs: Vec<crate::Job>| -> Result<()> {
        let ids: Vec<_> = jobs.into_iter().map(|job| job.id).collect();
        progress.inc(queue.redrive_ids(&ids).await?);
        Ok(())
    };
    while let Some(page) = pages.try_next().await? {
        let is_past_the_end = page.last().is_some_and(|job| job.due > Some(last_death));
        ready.extend(page.into_iter().filter(|job| job.due <= Some(last_death)));
        if is_past_the_end {
            break;
        }
        let last = ready.last().and_then(|job| job.due);
        let ties = ready.split_off(ready.partition_point(|job| job.due < last));
        redrive(std::mem::replace(&mut ready, ties)).await?;
    }
    redrive(ready).await?;
    Ok(progress.position())
}
