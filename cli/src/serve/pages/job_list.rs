//! One page of the jobs that a filter selects.

use std::sync::Arc;
use std::time::SystemTime;

use redis_dq::{Name, State};

use super::Page;
use crate::inspect::Snapshot;
use crate::serve::links::Query;
use crate::serve::reads::{PAGE_SIZE, Reads};
use crate::serve::scans::ScanStatus;
use crate::{Job, Queue};

#[derive(Default)]
pub struct JobList {
    /// The filter, without the page.
    query: Query,
    page: Arc<Vec<Job>>,
    /// The job whose id is exactly that of the filter.
    exact: Arc<Option<Job>>,
    pub offset: u64,
    pub total: u64,
    pub dead_count: u64,
    pub delayed_count: u64,
    /// How many jobs a search that is still running has examined.
    pub progress: Option<u64>,
    /// When the search began whose result this is.
    pub counted_at: Option<SystemTime>,
}

impl JobList {
    pub async fn read(
        reads: &Reads,
        queue: &Queue,
        snapshot: &Snapshot,
        query: &Query,
    ) -> Page<Self> {
        let mut list =
            Self { query: query.clone().with("page", "").with("done", ""), ..Self::default() };
        if let Some(id) = query.get_bytes("id") {
            for id in [id.clone(), Name::new(id.as_bytes().trim_ascii())] {
                list.exact = reads.get_job(queue, &id).await?;
                if list.exact.is_some() {
                    return Ok(Self { total: 1, ..list });
                }
            }
            if !id.as_bytes().iter().any(|byte| b"*?[\\".contains(byte)) {
                return Ok(list);
            }
        }
        let Some(search) = reads.parse_search(queue, query).await? else {
            let is_counting = reads.get_errors(queue).await?.get_value().is_none();
            return Ok(Self { progress: is_counting.then_some(0), ..list });
        };
        let page_number = query.get_number("page").unwrap_or(1);
        if search.is_listing() {
            let is_listed = |state| search.filter.state.is_none_or(|only| only == state);
            let offset = list.set_counts(page_number, |state| {
                u64::from(is_listed(state)) * snapshot.stats.count(state)
            });
            list.page = reads.get_listed_jobs(queue, &search, &snapshot.stats, offset).await?;
            return Ok(list);
        }
        match reads.get_matches(queue, &search).await? {
            ScanStatus::Running(count) => {
                list.progress = Some(count.min(snapshot.stats.count_all()))
            }
            ScanStatus::Done(matches, time) => {
                list.counted_at = Some(time);
                let offset = list.set_counts(page_number, |state| {
                    matches.iter().filter(|it| it.state == state).count() as u64
                });
                list.page = reads.get_matched_jobs(queue, &search, &matches, offset).await?;
            }
        }
        Ok(list)
    }

    /// Returns the offset of the page, or of the last one if there are fewer.
    fn set_counts(&mut self, page_number: u64, count: impl Fn(State) -> u64) -> usize {
        self.total = State::KNOWN.iter().map(|&state| count(state)).sum();
        (self.dead_count, self.delayed_count) = (count(State::Dead), count(State::Delayed));
        let page_count = self.total.div_ceil(PAGE_SIZE as u64).max(1);
        self.offset = (page_number.clamp(1, page_count) - 1) * PAGE_SIZE as u64;
        self.offset as usize
    }

    pub fn get_jobs(&self) -> &[Job] {
        if self.exact.is_some() { self.exact.as_slice() } else { &self.page }
    }

    /// The label and URL of each link to another page.
    pub fn get_page_links(&self) -> Vec<(&'static str, String)> {
        let (current, last) =
            (self.offset / PAGE_SIZE as u64 + 1, self.total.div_ceil(PAGE_SIZE as u64));
        let links =
            [("First", 1), ("Previous", current - 1), ("Next", current + 1), ("Last", last)];
        let links =
            links.into_iter().filter(|(_, page)| (1..=last).contains(page) && *page != current);
        links
            .map(|(label, page)| {
                (label, self.query.clone().with("page", page.to_string()).to_jobs_url())
            })
            .collect()
    }

    /// The label and URL of each bulk write that has jobs to act on.
    pub fn get_bulk_links(&self) -> Vec<(String, String)> {
        let writes = [
            ("retry", "Retry", self.dead_count, "dead job"),
            ("run", "Run", self.delayed_count, "delayed job"),
            ("remove", "Remove", self.total, "job"),
        ];
        let writes =
            writes.into_iter().filter(|(_, _, count, _)| *count > 0 && self.exact.is_none());
        let create_link = |(action, verb, count, noun)| {
            (
                format!("{verb} {}…", crate::text::counted(count, noun)),
                self.query.clone().with("action", action).to_url("plan"),
            )
        };
        writes.map(create_link).collect()
    }
}
