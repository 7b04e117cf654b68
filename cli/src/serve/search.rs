//! Finds all the jobs that a page's filter selects.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use redis_dq::{Name, State};

use super::scans::{JOBS_PER_PAGE, Scan};
use crate::inspect::{ErrorPattern, Filter, LIVE_STATES, get_state_rank};
use crate::{Job, Queue, text};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Search {
    pub filter: Filter,
    /// Only jobs that have an error, and will run again.
    pub is_retrying: bool,
    /// For a row of errors that cannot be typed as a glob.
    pub error_pattern: Option<ErrorPattern>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// As the jobs will run, and then the dead ones, newest first.
    Reading,
    /// Each group's jobs are in that group's order.
    Group,
}

/// What a search keeps of each job.
pub struct Match {
    pub key: Arc<str>,
    pub id: Name,
    pub etag: String,
    pub state: State,
    pub due: Option<SystemTime>,
    pub is_series: bool,
    pub has_deferred_push: bool,
    pub is_unique: bool,
    pub has_payload: bool,
}

impl From<&Job> for Match {
    fn from(job: &Job) -> Self {
        Self {
            key: job.key.clone(),
            id: job.id.clone(),
            etag: job.etag.clone(),
            state: job.state,
            due: job.due,
            is_series: job.options.schedule.is_some(),
            has_deferred_push: job.next.is_some(),
            is_unique: job.options.unique.is_some()
                || job.state == State::Done && job.size.is_none(),
            has_payload: job.size.is_some(),
        }
    }
}

impl Search {
    /// Whether DQ.LIST gives its jobs, so that no scan is needed.
    pub fn is_listing(&self) -> bool {
        *self
            == Self {
                filter: Filter { state: self.filter.state, ..Filter::default() },
                ..Self::default()
            }
    }

    fn accepts(&self, job: &Job) -> bool {
        let error = job.error.as_deref();
        (!self.is_retrying || error.is_some() && LIVE_STATES.contains(&job.state))
            && self.error_pattern.as_ref().is_none_or(|it| it.matches(error.unwrap_or_default()))
    }

    pub fn start(&self, queue: &Queue, order: Order) -> Scan<Vec<Match>> {
        let (search, mut filter) = (self.clone(), self.filter.clone());
        if self.is_retrying {
            filter.error.get_or_insert_with(|| Name::new("*"));
        }
        let (pages, min_page_size) = match order {
            Order::Reading => (filter.pages(queue, 0), JOBS_PER_PAGE),
            Order::Group => (filter.pages_in_group_order(queue, 0), 0),
        };
        Scan::start(async move |progress| {
            let mut matches = Vec::new();
            let add_job = |job| matches.extend(search.accepts(&job).then(|| Match::from(&job)));
            progress.visit_pages(pages, min_page_size, add_job).await?;
            let mut ids = HashSet::with_capacity(matches.len());
            matches.retain(|it| ids.insert((it.key.clone(), it.id.clone())));
            if order == Order::Group {
                return Ok(matches);
            }
            // The server gives a group, or one state's ties, in order already.
            match search.filter {
                Filter { group: Some(_), .. } => {}
                Filter { state: Some(_), .. } => matches.sort_by_key(|it| it.due),
                _ => matches.sort_by(|one, other| one.get_sort_key().cmp(&other.get_sort_key())),
            }
            let runs = matches.chunk_by_mut(|one, next| one.state == next.state);
            runs.filter(|run| run[0].state == State::Dead).for_each(<[_]>::reverse);
            Ok(matches)
        })
    }

    /// The name and value of each filter that is set.
    pub fn describe(&self) -> Vec<(&'static str, String)> {
        let Filter { state, error, id, group, is_series, .. } = &self.filter;
        let pattern = self
            .error_pattern
            .as_ref()
            .map(|it| format!("\"{}\"", text::elide_middle(&it.to_string(), 200)));
        let filters = [
            ("state", state.map(|state| state.to_string())),
            ("id", id.as_ref().map(text::line)),
            ("error", error.as_ref().map(text::line)),
            ("error", pattern),
            ("group", group.as_ref().map(text::line)),
            ("only", self.is_retrying.then(|| "retrying jobs".into())),
            ("only", is_series.then(|| "series".into())),
        ];
        filters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

impl Match {
    fn get_sort_key(&self) -> impl Ord {
        (get_state_rank(self.state), self.due, &self.id)
    }
}
