use anyhow::{Result, bail};
use redis_dq::{IfMatch, State};
use serde_json::json;

use super::selection::Selection;
use crate::inspect::Filter;
use crate::terminal::{self, Output};
use crate::{Queue, text};

pub async fn purge(
    queue: &Queue,
    filter: &Filter,
    is_confirmed: bool,
    out: &mut Output,
) -> Result<()> {
    let removed = match filter {
        // The server can do these without naming each job.
        Filter { id: None, error: None, limit: None, state, group, .. } if is_confirmed => {
            match (state, group) {
                (None, None) => queue.purge_all().await?,
                (None, Some(group)) => {
                    // A cancel removes retained jobs too, but does not count them.
                    let retained_count = queue.purge_group(group, State::Done).await?;
                    let cancelled = queue.group(group).cancel().await?;
                    if cancelled.leased > 0 {
                        terminal::note(format!(
                            "{} may still be running.",
                            text::counted(cancelled.leased, "job")
                        ));
                    }
                    cancelled.removed + retained_count
                }
                (Some(state), None) => queue.purge(*state).await?,
                (Some(state), Some(group)) => queue.purge_group(group, *state).await?,
            }
        }
        _ => purge_selection(queue, filter, is_confirmed).await?,
    };
    if removed == 0 {
        terminal::note(filter.describe_no_match());
    }
    Ok(out.result(
        format!("Removed {}.", text::counted(removed, "job")),
        json!({ "removed": removed }),
    )?)
}

/// Removes only the jobs that it counted, however long the answer takes.
async fn purge_selection(queue: &Queue, filter: &Filter, is_confirmed: bool) -> Result<u64> {
    let mut done_count = 0;
    let selection = Selection::collect(queue, filter, |job| {
        done_count += u64::from(job.state == State::Done);
        true
    });
    let selection = selection.await?;
    let count = selection.count;

    let group = filter.group.as_ref().map(|name| format!("the group {} of ", text::line(name)));
    let (jobs, key) = (text::counted(count, "job"), text::line(queue.name()));
    let done = if done_count > 0 {
        format!(", {} of them done", text::count(done_count))
    } else {
        String::new()
    };
    let question = format!("Remove {jobs} from {}{key}{done}?", group.unwrap_or_default());
    if count > 0 && !is_confirmed && !terminal::confirm(&question)? {
        bail!("nothing was removed: answer y, or give --yes");
    }
    let removed = selection
        .apply(queue, "removing", async |job: IfMatch| job.purge(filter.state).await)
        .await?;
    if removed < count {
        terminal::note(format!(
            "Skipped {} that had changed since the count.",
            text::count(count - removed)
        ));
    }
    Ok(removed)
}
