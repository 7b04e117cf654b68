//! What the pages of a queue or a job show, read once for all who look at them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use redis_dq::{Client, Error, GroupStats, Name, Result, State, Stats};

use super::cache::{Answer, Cache};
use super::links::Query;
use super::plots;
use super::scans::{JOBS_PER_PAGE, Scan, ScanStatus, Scans};
use super::search::{Match, Order, Search};
use crate::inspect::{
    ErrorCounter, ErrorRow, Filter, GroupOrder, READING_ORDER, Row, read_queue, scan_errors,
    sort_groups,
};
use crate::parsers::state_named;
use crate::{Job, Queue};

pub const PAGE_SIZE: usize = 50;
const MAX_PAYLOAD_BYTES: usize = 64 << 10;
const LIFETIME: Duration = Duration::from_secs(2);
/// A longer glob goes into a URL as its hash.
const MAX_GLOB_BYTES: usize = 200;

pub struct Summary {
    pub row: Row,
    /// For each of [`plots::forecast_durations`].
    pub due_within: Vec<u64>,
}

pub struct Reads {
    summaries: Cache<String, Summary>,
    /// By queue, search and offset.
    pages: Cache<(String, Search, usize), Vec<Job>>,
    jobs: Cache<(String, Name), Option<Job>>,
    groups: Scans<GroupOrder, Vec<GroupStats>>,
    errors: Scans<(), Vec<ErrorRow>>,
    searches: Scans<Search, Vec<Match>>,
}

impl Default for Reads {
    fn default() -> Self {
        Self {
            summaries: Cache::new(LIFETIME),
            pages: Cache::new(LIFETIME),
            jobs: Cache::new(LIFETIME),
            groups: Scans::default(),
            errors: Scans::default(),
            searches: Scans::default(),
        }
    }
}

impl Reads {
    pub async fn get_summary(&self, client: &Client, queue: &Queue) -> Answer<Summary> {
        let read = async {
            let row = read_queue(client, Name::new(queue.name())).await;
            let due_within = match row.snapshot {
                Some(_) if row.partitions.iter().all(|it| it.row.snapshot.is_some()) => {
                    queue.due_within(&plots::forecast_durations()).await?
                }
                _ => Vec::new(),
            };
            Ok(Summary { row, due_within })
        };
        self.summaries.get(queue.name().into(), read).await
    }

    pub async fn get_job(&self, queue: &Queue, id: &Name) -> Answer<Option<Job>> {
        self.jobs
            .get((queue.name().into(), id.clone()), queue.get_truncated(id, MAX_PAYLOAD_BYTES))
            .await
    }

    pub async fn get_errors(&self, queue: &Queue) -> Result<ScanStatus<Vec<ErrorRow>>, Arc<Error>> {
        let start = || {
            let pages = scan_errors(queue, None);
            Scan::start(async |progress| {
                let mut counter = ErrorCounter::default();
                progress.visit_pages(pages, JOBS_PER_PAGE, |job| counter.add_job(job)).await?;
                Ok(tokio::task::block_in_place(|| counter.into_rows()))
            })
        };
        self.errors.get(queue.name(), (), start).await
    }

    pub async fn get_groups(
        &self,
        queue: &Queue,
        order: GroupOrder,
    ) -> Result<ScanStatus<Vec<GroupStats>>, Arc<Error>> {
        let start = || {
            let pages =
                queue.groups().try_chunks(JOBS_PER_PAGE as usize).map_err(|error| error.1).boxed();
            Scan::start(async move |progress| {
                let mut groups = Vec::new();
                progress.visit_pages(pages, 0, |group| groups.push(group)).await?;
                sort_groups(&mut groups, order);
                Ok(groups)
            })
        };
        self.groups.get(queue.name(), order, start).await
    }

    pub async fn get_matches(
        &self,
        queue: &Queue,
        search: &Search,
    ) -> Result<ScanStatus<Vec<Match>>, Arc<Error>> {
        self.searches
            .get(queue.name(), search.clone(), || search.start(queue, Order::Reading))
            .await
    }

    /// A page of the result of `search`, as the jobs are now.
    pub async fn get_matched_jobs(
        &self,
        queue: &Queue,
        search: &Search,
        matches: &[Match],
        offset: usize,
    ) -> Answer<Vec<Job>> {
        let read = async {
            let mut reads = Vec::new();
            for job in matches.iter().skip(offset).take(PAGE_SIZE) {
                reads.push(async { queue.open_key(&job.key).get_truncated(&job.id, 0).await });
            }
            let jobs = try_join_all(reads).await?;
            Ok(jobs.into_iter().flatten().collect())
        };
        self.pages.get((queue.name().into(), search.clone(), offset), read).await
    }

    /// A page of a search that [is a listing](Search::is_listing).
    pub async fn get_listed_jobs(
        &self,
        queue: &Queue,
        search: &Search,
        stats: &Stats,
        offset: usize,
    ) -> Answer<Vec<Job>> {
        let read = list_jobs(queue, search.filter.state, stats, offset);
        self.pages.get((queue.name().into(), search.clone(), offset), read).await
    }

    /// The search that a URL describes. `None` if it names an unknown state or row of errors.
    pub async fn parse_search(
        &self,
        queue: &Queue,
        query: &Query,
    ) -> Result<Option<Search>, Arc<Error>> {
        let mut search = Search {
            filter: Filter {
                state: query.get_text("state").and_then(state_named),
                id: query.get_bytes("id").cloned(),
                error: query.get_bytes("error").cloned(),
                group: query.get_bytes("group").cloned(),
                is_series: query.get_text("series").is_some(),
                ..Filter::default()
            },
            is_retrying: query.get_text("state") == Some("retrying"),
            error_pattern: None,
        };
        if query.get_bytes("state").is_some()
            && search.filter.state.is_none()
            && !search.is_retrying
        {
            return Ok(None);
        }
        if let Some(hash) = query.get_number("error_hash") {
            let errors = self.get_errors(queue).await?;
            let row =
                errors.get_value().and_then(|rows| rows.iter().find(|row| hash_error(row) == hash));
            let Some(row) = row else { return Ok(None) };
            search.error_pattern = Some(row.pattern.clone());
        }
        Ok(Some(search))
    }

    /// After a write, so that the next page shows it.
    pub fn invalidate(&self, queue: &str) {
        self.summaries.clear();
        self.pages.clear();
        self.jobs.clear();
        self.groups.remove_queue(queue);
        self.errors.remove_queue(queue);
        self.searches.remove_queue(queue);
    }

    pub fn remove_idle_scans(&self) {
        self.groups.remove_idle();
        self.errors.remove_idle();
        self.searches.remove_idle();
    }
}

/// The URL of the jobs that `row` counts as dead, or as retrying.
pub fn link_to_error(key: &str, row: &ErrorRow, state: &str) -> String {
    let query = Query::for_queue(key).with("state", state);
    // A text field drops line breaks.
    let is_typable = |glob: &String| {
        (1..=MAX_GLOB_BYTES).contains(&glob.len()) && !glob.contains(char::is_control)
    };
    match row.pattern.to_glob().filter(is_typable) {
        Some(glob) => query.with("error", glob).to_jobs_url(),
        None => query.with("error_hash", hash_error(row).to_string()).to_jobs_url(),
    }
}

fn hash_error(row: &ErrorRow) -> u64 {
    let mut hasher = DefaultHasher::new();
    row.pattern.hash(&mut hasher);
    hasher.finish()
}

async fn list_jobs(
    queue: &Queue,
    only_state: Option<State>,
    stats: &Stats,
    mut offset: usize,
) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for state in
        READING_ORDER.into_iter().filter(|&state| only_state.is_none_or(|only| only == state))
    {
        let total = stats.count(state) as usize;
        let count = total.saturating_sub(offset).min(PAGE_SIZE - jobs.len());
        if count > 0 && state == State::Dead {
            let newest_first = queue
                .list_truncated(state, total - offset - count, count, 0)
                .await?
                .into_iter()
                .rev();
            jobs.extend(newest_first);
        } else if count > 0 {
            jobs.extend(queue.list_truncated(state, offset, count, 0).await?);
        }
        offset = offset.saturating_sub(total);
    }
    Ok(jobs)
}
