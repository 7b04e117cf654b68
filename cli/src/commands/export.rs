use std::io::{self, IsTerminal};

use anyhow::Result;
use futures_util::TryStreamExt;
use indicatif::ProgressBar;
use redis_dq::State;
use serde_json::Value;

use super::setting_lines::list_setting_lines;
use super::spool::Spool;
use crate::inspect::Filter;
use crate::json::prepare_job;
use crate::terminal::{self, Output};
use crate::{Job, Queue, text};

pub async fn export(queue: &Queue, filter: &Filter, out: &mut Output) -> Result<()> {
    if *filter == Filter::default() {
        list_setting_lines(queue).await?.iter().try_for_each(|line| out.json(line))?;
    }
    // On the same terminal, the lines themselves are the progress.
    let is_shown = io::stdout().is_terminal();
    let progress = if is_shown { ProgressBar::hidden() } else { terminal::progress("exporting") };
    let mut pages =
        Filter { has_details: true, ..filter.clone() }.pages_in_group_order(queue, usize::MAX);
    let mut deferring = Spool::new()?;
    while let Some(mut page) = pages.try_next().await? {
        progress.inc(page.len() as u64);
        // At the release, such a push joins its group after all that are there.
        let has_grouped_push = |job: &mut Job| {
            job.state == State::Leased && job.next.as_ref().is_some_and(|next| next.group.is_some())
        };
        for job in page.extract_if(.., has_grouped_push) {
            deferring.push(serde_json::to_vec(&prepare_job(job))?)?;
        }
        page.into_iter().try_for_each(|job| out.json(&prepare_job(job)))?;
    }
    for batch in deferring.read_batches(1000)? {
        for line in batch? {
            out.json(&serde_json::from_slice::<Value>(&line)?)?;
        }
    }
    out.flush()?;
    progress.finish_and_clear();
    terminal::note(format!("Exported {}.", text::counted(progress.position(), "job")));
    if progress.position() == 0 && *filter != Filter::default() {
        terminal::note(filter.describe_no_match());
    }
    Ok(())
}
