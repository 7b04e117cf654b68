use std::num::NonZero;

use anyhow::{Result, bail};
use futures_util::TryStreamExt;
use redis_dq::State;
use serde_json::json;

use crate::exit::Failure;
use crate::inspect::{ErrorCounter, ErrorRow, scan_errors};
use crate::json::timestamp;
use crate::terminal::{self, Output, header};
use crate::{Queue, text};

pub async fn errors(
    queue: &Queue,
    state: Option<State>,
    limit: Option<NonZero<usize>>,
    out: &mut Output,
) -> Result<()> {
    if let Some(state @ (State::Done | State::Parked)) = state {
        bail!(Failure::BadInput(format!(
            "only dead and retrying jobs are counted: list the others with dq jobs --state {state} --error '*'"
        )));
    }
    let progress = terminal::progress("counting");
    let (mut counter, mut pages) = (ErrorCounter::default(), scan_errors(queue, state));
    while let Some(page) = pages.try_next().await? {
        progress.inc(page.len() as u64);
        page.into_iter().for_each(|job| counter.add_job(job));
    }
    let mut rows = counter.into_rows();
    rows.truncate(limit.map_or(usize::MAX, NonZero::get));
    drop(progress);
    if out.is_json {
        for row @ ErrorRow { pattern, tally } in &rows {
            out.json(&json!({
                "error": Some(pattern.to_string()).filter(|text| !text.is_empty()),
                "glob": pattern.to_glob(),
                "count": tally.dead_count,
                "retrying": tally.retrying_count,
                "last_id": tally.last.as_ref().map(|(_, id)| id),
                "last_died": row.get_last_death().map(timestamp),
            }))?;
        }
    } else if rows.is_empty() {
        terminal::note(state.map_or("No job is dead, or has an error.".into(), |state| {
            format!("No {state} job has an error.")
        }));
    } else {
        let names = header(&["dead", "retrying", "last death", "last id", "error"]);
        out.table([names].into_iter().chain(rows.iter().map(format_cells)))?;
    }
    Ok(())
}

fn format_cells(row: &ErrorRow) -> Vec<String> {
    vec![
        text::count(row.tally.dead_count),
        text::count(row.tally.retrying_count),
        row.get_last_death().map_or("-".into(), text::relative),
        row.tally.last.as_ref().map(|(_, id)| text::brief(id, 60)).unwrap_or_default(),
        row.describe(200),
    ]
}
