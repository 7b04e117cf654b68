//! Scans that can take longer than a request. They run in the background, and pages show their
//! progress.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use futures_util::TryStreamExt;
use redis_dq::{BoxStream, Error, Result};
use tokio::sync::{Semaphore, SetOnce};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::cache::{Answer, lock};

/// The most jobs that one command of a scan examines.
pub const JOBS_PER_PAGE: u64 = 1000;
/// How long a request waits for a scan's result before it shows the progress.
const RESULT_TIMEOUT: Duration = Duration::from_millis(700);
/// A result is reused for at least this, and for this many times as long as its scan took.
const MIN_LIFETIME: Duration = Duration::from_secs(2);
const LIFETIME_PER_DURATION: u32 = 20;
/// A scan that no page has asked for in this time is dropped.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_SCAN_COUNT: usize = 32;

/// All scans take turns, so that the server's load does not grow with their number.
static PAGE_PERMIT: Semaphore = Semaphore::const_new(1);
/// So that a node that hangs holds up no scan on another.
const PERMIT_TIMEOUT: Duration = Duration::from_millis(100);

/// Counts the jobs that a scan has examined.
#[derive(Clone, Default)]
pub struct Progress(Arc<AtomicU64>);

impl Progress {
    /// A page counts as at least `min_page_size` jobs, as a filter hides those that it examined.
    pub async fn visit_pages<T>(
        &self,
        mut pages: BoxStream<'static, Result<Vec<T>>>,
        min_page_size: u64,
        mut visit: impl FnMut(T),
    ) -> Result<()> {
        loop {
            let (permit, start) = (PAGE_PERMIT.acquire().await, Instant::now());
            let (page, _permit) = match timeout(PERMIT_TIMEOUT, pages.try_next()).await {
                Ok(page) => (page, Some(permit)),
                Err(_) => {
                    drop(permit);
                    (pages.try_next().await, None)
                }
            };
            let Some(page) = page? else { return Ok(()) };
            let duration = start.elapsed();
            self.0.fetch_add(min_page_size.max(page.len() as u64), Relaxed);
            page.into_iter().for_each(&mut visit);
            // The timer would round up the pause after a small page.
            if duration > Duration::from_micros(300) {
                sleep(duration.min(Duration::from_millis(5))).await;
            }
        }
    }
}

pub enum ScanStatus<V> {
    /// It has examined about this many jobs.
    Running(u64),
    /// With the time at which it started.
    Done(Arc<V>, SystemTime),
}

impl<V> ScanStatus<V> {
    pub fn get_value(&self) -> Option<&V> {
        if let Self::Done(value, _) = self { Some(value) } else { None }
    }
}

/// It is aborted when it is dropped.
pub struct Scan<V> {
    progress: Progress,
    /// With the time until which it may be reused.
    result: Arc<SetOnce<(Answer<V>, Instant)>>,
    task: AbortHandle,
    started_at: SystemTime,
}

impl<V: Send + Sync + 'static> Scan<V> {
    pub fn start<F: Future<Output = Result<V>> + Send + 'static>(
        run: impl FnOnce(Progress) -> F,
    ) -> Self {
        let (progress, result, start) =
            (Progress::default(), Arc::new(SetOnce::new()), Instant::now());
        let (work, output) = (run(progress.clone()), result.clone());
        let task = tokio::spawn(async move {
            let answer = work.await.map(Arc::new).map_err(Arc::new);
            let lifetime = match answer {
                Ok(_) => MIN_LIFETIME.max(start.elapsed() * LIFETIME_PER_DURATION),
                Err(_) => MIN_LIFETIME,
            };
            _ = output.set((answer, Instant::now() + lifetime));
        });
        Self { progress, result, task: task.abort_handle(), started_at: SystemTime::now() }
    }

    pub async fn get_status(&self) -> Result<ScanStatus<V>, Arc<Error>> {
        match timeout(RESULT_TIMEOUT, self.result.wait()).await {
            Ok((answer, _)) => answer.clone().map(|value| ScanStatus::Done(value, self.started_at)),
            Err(_) => Ok(ScanStatus::Running(self.progress.0.load(Relaxed))),
        }
    }
}

impl<V> Drop for Scan<V> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Entry<V> {
    scan: Arc<Scan<V>>,
    /// It is shown while the next scan runs.
    previous: Option<(Arc<V>, SystemTime)>,
    used_at: Instant,
}

/// The scans of open pages, by the name of their queue and a key.
pub struct Scans<K, V>(Mutex<HashMap<(String, K), Entry<V>>>);

impl<K, V> Default for Scans<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Send + Sync + 'static> Scans<K, V> {
    pub async fn get(
        &self,
        queue: &str,
        key: K,
        start: impl Fn() -> Scan<V>,
    ) -> Result<ScanStatus<V>, Arc<Error>> {
        let (scan, previous) = {
            let (mut entries, now) = (lock(&self.0), Instant::now());
            if entries.len() > MAX_SCAN_COUNT {
                let oldest = entries.values().map(|entry| entry.used_at).min();
                entries.retain(|_, entry| Some(entry.used_at) != oldest);
            }
            let create_entry = || Entry { scan: Arc::new(start()), previous: None, used_at: now };
            let entry = entries.entry((queue.into(), key)).or_insert_with(create_entry);
            if let Some((answer, _)) = entry.scan.result.get().filter(|(_, expiry)| *expiry <= now)
            {
                let previous = answer.clone().ok().map(|value| (value, entry.scan.started_at));
                *entry = Entry { previous, ..create_entry() };
            }
            entry.used_at = now;
            (entry.scan.clone(), entry.previous.clone())
        };
        Ok(match (scan.get_status().await?, previous) {
            (ScanStatus::Running(_), Some((value, time))) => ScanStatus::Done(value, time),
            (status, _) => status,
        })
    }

    pub fn remove_queue(&self, queue: &str) {
        lock(&self.0).retain(|(name, _), _| name != queue);
    }

    pub fn remove_idle(&self) {
        lock(&self.0).retain(|_, entry| entry.used_at.elapsed() < IDLE_TIMEOUT);
    }
}
