use anyhow::Result;
use futures_util::TryStreamExt;

use crate::inspect::{Filter, sort_for_reading};
use crate::json::prepare_job;
use crate::terminal::{self, Output, header};
use crate::{Job, Queue, text};

/// With `--json`, a longer payload is left out. `show` and `export` give it.
const MAX_JSON_PAYLOAD: usize = 4096;
/// Rows are lined up, and sorted, so many at a time.
const ROWS_PER_TABLE: usize = 1000;

pub async fn jobs(queue: &Queue, filter: &Filter, out: &mut Output) -> Result<()> {
    let mut pages = filter.pages(queue, if out.is_json { MAX_JSON_PAYLOAD } else { 0 });
    let (mut rows, mut total) = (Vec::new(), 0);
    while let Some(page) = pages.try_next().await? {
        total += page.len();
        if out.is_json {
            page.into_iter().try_for_each(|job| out.json(&prepare_job(job)))?;
            continue;
        }
        rows.extend(page);
        if rows.len() >= ROWS_PER_TABLE {
            print_table(std::mem::take(&mut rows), filter, out)?;
        }
    }
    if total == 0 {
        terminal::note(filter.describe_no_match());
    }
    print_table(rows, filter, out)
}

fn print_table(mut jobs: Vec<Job>, filter: &Filter, out: &mut Output) -> Result<()> {
    if !jobs.is_empty() {
        // A group comes in the order in which it will run.
        if filter.group.is_none() {
            sort_for_reading(&mut jobs);
        }
        let names =
            header(&["id", "state", "when", "attempts", "size", "group", "holder", "error"]);
        out.table([names].into_iter().chain(jobs.iter().map(cells)))?;
    }
    Ok(())
}

fn cells(job: &Job) -> Vec<String> {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    vec![
        text::brief(&job.id, 120),
        job.state.to_string(),
        text::when(job),
        job.attempts.to_string(),
        or_dash(job.size.map(text::size)),
        or_dash(job.group.as_ref().map(|name| text::brief(name, 60))),
        or_dash(job.holder.as_ref().map(text::line)),
        or_dash(job.error.as_ref().map(|error| text::brief(error, 80))),
    ]
}
