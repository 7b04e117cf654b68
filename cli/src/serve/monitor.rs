//! Reads every queue at an interval, whether or not a page is open.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use redis_dq::{Name, Result};

use super::cache::{Answer, Cache, lock};
use super::history::{History, Sample};
use crate::inspect::{Overview, Watcher, parse_partition_name};

const INTERVAL: Duration = Duration::from_secs(2);
/// With very many queues it slows down, to wait this many times as long as a read takes.
const WAIT_PER_READ: u32 = 20;
const MAX_INTERVAL: Duration = Duration::from_secs(30);
/// A scrape gets an overview that is at most this old.
const MAX_AGE: Duration = Duration::from_secs(1);
/// Of the queues that their node no longer lists, this many keep their metrics.
const MAX_UNLISTED_COUNT: usize = 10_000;

pub struct Monitor {
    pub watcher: Watcher,
    overview: Cache<(), Overview>,
    latest: Mutex<Latest>,
    history: Mutex<History>,
    /// When each queue was last listed, or had a job.
    known_queues: Mutex<HashMap<Name, Instant>>,
}

#[derive(Clone, Default)]
pub struct Latest {
    /// The last read that succeeded, and its time.
    pub overview: Option<(Arc<Overview>, SystemTime)>,
    /// Why the one after it failed.
    pub error: Option<Arc<redis_dq::Error>>,
}

impl Monitor {
    pub fn new(watcher: Watcher) -> Self {
        let (latest, history, known_queues) = Default::default();
        Self { watcher, overview: Cache::new(MAX_AGE), latest, history, known_queues }
    }

    pub async fn run(&self) -> ! {
        loop {
            let (start, mut interval) = (Instant::now(), INTERVAL);
            if let Ok(overview) = self.read_overview().await {
                lock(&self.history).record(&overview, Instant::now());
                interval = (start.elapsed() * WAIT_PER_READ).clamp(INTERVAL, MAX_INTERVAL);
            }
            tokio::time::sleep(interval).await;
        }
    }

    pub async fn read_overview(&self) -> Answer<Overview> {
        let answer = self.overview.get((), self.read_known_queues()).await;
        let mut latest = lock(&self.latest);
        latest.error = answer.as_ref().err().cloned();
        if let Ok(overview) = &answer {
            latest.overview = Some((overview.clone(), SystemTime::now()));
        }
        answer
    }

    async fn read_known_queues(&self) -> Result<Overview> {
        let names = lock(&self.known_queues).keys().cloned().collect();
        let overview = self.watcher.read_overview(names).await?;
        let (mut known, now) = (lock(&self.known_queues), Instant::now());
        if overview.gap.is_none() {
            let unlisted = overview.unlisted.iter().filter_map(|row| known.remove_entry(&row.name));
            let mut unlisted = Vec::from_iter(unlisted);
            unlisted.sort_by_key(|(_, time)| Reverse(*time));
            *known = unlisted.into_iter().take(MAX_UNLISTED_COUNT).collect();
        }
        known.extend(overview.rows.iter().map(|row| (row.name.clone(), now)));
        Ok(overview)
    }

    /// Reads only if nothing has been read yet.
    pub async fn get_latest(&self) -> Latest {
        if matches!(*lock(&self.latest), Latest { overview: None, error: None }) {
            _ = self.read_overview().await;
        }
        lock(&self.latest).clone()
    }

    /// Whether `--match` keeps the queue off this dashboard.
    pub fn is_excluded(&self, queue: &Name) -> bool {
        let (known, parent) =
            (lock(&self.known_queues), parse_partition_name(queue).map(|it| Name::new(it.0)));
        self.watcher.queues.pattern.is_some()
            && !parent.iter().chain([queue]).any(|name| known.contains_key(name))
    }

    pub fn get_history(&self, queue: &Name) -> Vec<Sample> {
        lock(&self.history).of(queue)
    }
}
