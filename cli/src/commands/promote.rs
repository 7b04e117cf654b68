use anyhow::{Result, bail};
use redis_dq::{IfMatch, State};
use serde_json::json;

use super::selection::Selection;
use crate::exit::Failure;
use crate::inspect::Filter;
use crate::terminal::{self, Output};
use crate::{Queue, text};

/// Promotes only the jobs that it counted, each on condition of its etag.
pub async fn promote(
    queue: &Queue,
    filter: Filter,
    is_confirmed: bool,
    out: &mut Output,
) -> Result<()> {
    if filter.state.is_some_and(|state| state != State::Delayed) {
        bail!(Failure::BadInput("only delayed jobs can be promoted: leave out --state".into()));
    }
    let filter = Filter { state: Some(State::Delayed), ..filter };
    let mut early_count = 0;
    let selection = Selection::collect(queue, &filter, |job| {
        early_count += u64::from(job.attempts == 0);
        true
    });
    let selection = selection.await?;
    let count = selection.count;
    if count == 0 {
        terminal::note(filter.describe_no_match());
    }
    let question = format!(
        "{} of {} would run before the time that they were pushed for. Promote them?",
        text::count(early_count),
        text::counted(count, "job")
    );
    if early_count > 0 && !is_confirmed && !terminal::confirm(&question)? {
        bail!(
            "nothing was promoted: answer y, give --yes, or select only retries with --error '*'"
        );
    }

    let promote = async |job: IfMatch| Ok(job.promote().await? == State::Delayed);
    let promoted = selection.apply(queue, "promoting", promote).await?;
    Ok(out.result(
        format!("Promoted {}.", text::counted(promoted, "job")),
        json!({ "promoted": promoted }),
    )?)
}
