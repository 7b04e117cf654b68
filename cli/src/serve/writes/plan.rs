//! A bulk write. Its jobs are found once, so it acts on exactly those that its confirmation counted,
//! and a repeated request goes on where the last one stopped.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use futures_util::future::join_all;
use redis_dq::{Error, Result, State};
use tokio::sync::Mutex;

use super::{JobAction, Outcome};
use crate::serve::error_page::{ErrorPage, Page};
use crate::serve::links::Query;
use crate::serve::scans::Scan;
use crate::serve::search::{Match, Order, Search};
use crate::{Queue, text};

const BATCH_SIZE: usize = 500;

pub struct Plan {
    pub queue: Queue,
    pub action: JobAction,
    pub search: Search,
    /// Of the list that it came from.
    pub query: Query,
    pub scan: Scan<Vec<Match>>,
    /// How many jobs it has tried, and how many of those it changed.
    counts: Mutex<(usize, u64)>,
    pub outcome: OnceLock<Outcome>,
    pub created_at: Instant,
}

impl Plan {
    pub fn start(queue: Queue, action: JobAction, mut search: Search, query: Query) -> Self {
        let required_state = match action {
            JobAction::Retry => Some(State::Dead),
            JobAction::Run => Some(State::Delayed),
            JobAction::Restart => Some(State::Leased),
            JobAction::Rerun => Some(State::Done),
            JobAction::Remove => None,
        };
        search.filter.state = required_state.or(search.filter.state);
        let order = if action == JobAction::Remove { Order::Reading } else { Order::Group };
        let (scan, (counts, outcome)) = (search.start(&queue, order), Default::default());
        Self { queue, action, search, query, scan, counts, outcome, created_at: Instant::now() }
    }

    pub async fn apply(self: Arc<Self>) -> Page<Outcome> {
        let status = self.scan.get_status().await?;
        let matches = status
            .get_value()
            .ok_or_else(|| ErrorPage::not_found("The jobs are still being counted."))?;
        let mut jobs = Vec::from_iter(matches);
        if self.action == JobAction::Remove {
            // Held jobs go before those ahead of them, so that none starts meanwhile.
            jobs.reverse();
        }
        let (tried_count, changed_count) = &mut *self.counts.lock().await;
        while *tried_count < jobs.len() {
            let rest = &jobs[*tried_count..];
            let end = BATCH_SIZE.min(rest.len());
            *changed_count += self.apply_batch(&rest[..end]).await.map_err(|error| {
                let mut page = ErrorPage::from(error);
                page.reason += &format!(
                    ". It stopped after {} of {}.",
                    text::count(*tried_count as u64),
                    text::counted(jobs.len() as u64, "job")
                );
                page
            })?;
            *tried_count += end;
        }
        let mut text = self.action.describe_result(&text::counted(*changed_count, "job"));
        if let skipped_count @ 1.. = jobs.len() as u64 - *changed_count {
            text += &format!(
                " Skipped {} that had changed since the count.",
                text::count(skipped_count)
            );
        }
        Ok(self.outcome.get_or_init(|| Outcome { is_done: true, text }).clone())
    }

    async fn apply_batch(&self, jobs: &[&Match]) -> Result<u64> {
        let mut writes = Vec::new();
        for job in jobs {
            writes.push(async {
                self.action.apply(&self.queue.open_key(&job.key), &job.id, &job.etag).await
            });
        }
        let results = join_all(writes).await;
        let results = results.into_iter().filter(|result| !matches!(result, Err(Error::Conflict)));
        results.map(|result| result.map(|()| 1)).sum()
    }
}
