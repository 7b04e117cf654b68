//! Several workers that start and stop together, and the ways for a test to run them.

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all, try_join_all};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Handler, Worker, termination};
use crate::protocol::Key;
use crate::{Error, Result, Stats};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

trait AnyWorker: Send {
    fn start(&self, stop: CancellationToken) -> BoxFuture<'static, Result<()>>;
    fn clone_boxed(&self) -> Box<dyn AnyWorker>;
}

impl<T: Send + 'static, H: Handler<T>> AnyWorker for Worker<T, H> {
    fn start(&self, stop: CancellationToken) -> BoxFuture<'static, Result<()>> {
        self.clone().run_until(stop.cancelled_owned()).boxed()
    }

    fn clone_boxed(&self) -> Box<dyn AnyWorker> {
        Box::new(self.clone())
    }
}

/// Workers of any payload types that run together, from [`Worker::and`]. Each keeps its own options.
#[must_use = "workers do nothing until they are run"]
pub struct WorkerSet {
    workers: Vec<Box<dyn AnyWorker>>,
    keys: Vec<Key>,
}

impl<T: Send + 'static, H: Handler<T>> From<Worker<T, H>> for WorkerSet {
    fn from(worker: Worker<T, H>) -> Self {
        Self {
            keys: worker.consumer.list_keys().cloned().collect(),
            workers: vec![Box::new(worker)],
        }
    }
}

impl WorkerSet {
    /// Adds a worker, or those of another set.
    pub fn and(mut self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.workers.extend(other.workers);
        self.keys.extend(other.keys);
        self
    }

    /// [`Worker::run`] for them all.
    pub async fn run(self) -> Result<()> {
        self.run_until(termination().map_err(Error::Signal)?).await
    }

    /// [`Worker::run_until`] for them all. If one ends with an error, the others shut down as usual,
    /// and then that error is returned.
    pub async fn run_until(self, shutdown: impl Future) -> Result<()> {
        let stop = &CancellationToken::new();
        let start =
            |worker: Box<dyn AnyWorker>| worker.start(stop.clone()).inspect(|_| stop.cancel());
        let mut results = pin!(join_all(self.workers.into_iter().map(start)));
        tokio::select! {
            biased;
            () = shutdown.map(drop) => stop.cancel(),
            results = &mut results => return results.into_iter().collect(),
        }
        results.await.into_iter().collect()
    }

    /// [`Worker::run_due`] for them all, so it includes the jobs that one pushes for another.
    pub fn run_due(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.clone().run_while(|stats| stats.leased > 0 || stats.due > 0 && !stats.settings.paused)
    }

    /// [`Worker::run_until_idle`] for them all.
    pub async fn run_until_idle(self) -> Result<()> {
        self.run_while(|stats| stats.delayed + stats.due + stats.held + stats.leased > 0).await
    }

    async fn run_while(self, has_work: fn(&Stats) -> bool) -> Result<()> {
        let keys = &self.keys.clone();
        // A handler can push to a queue just after that was found empty, so the last check is made
        // while none runs.
        while matches_any(keys, has_work).await? {
            let wait_until_done = async {
                while let Ok(true) = matches_any(keys, has_work).await {
                    sleep(POLL_INTERVAL).await;
                }
            };
            let run = self.clone().run_until(wait_until_done);
            run.await?;
        }
        Ok(())
    }
}

async fn matches_any(keys: &[Key], predicate: fn(&Stats) -> bool) -> Result<bool> {
    Ok(try_join_all(keys.iter().map(Key::stats)).await?.iter().any(predicate))
}

impl Clone for WorkerSet {
    fn clone(&self) -> Self {
        let workers = self.workers.iter().map(|worker| worker.clone_boxed()).collect();
        Self { workers, keys: self.keys.clone() }
    }
}

impl fmt::Debug for WorkerSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("WorkerSet").field("queues", &self.keys).finish_non_exhaustive()
    }
}
