//! Runs a handler for each job or batch, and manages leases, retries and shutdown.
//!
//! | part | responsibility |
//! |---|---|
//! | `event_loop` | the one task that talks to the server, through the next three parts |
//! | `fetcher` | decides when to pop, and for how many jobs |
//! | `renewal` | extends the leases of jobs that have a slot |
//! | `ack_buffer` | sends acks, nacks and releases |
//! | `slot` | the task of a busy slot, which runs one batch after another |
//! | `state` | what the loop and the slots share: buffered, running and finished jobs |
//! | `prefetch` | how many jobs to buffer |
//! | `handler` | the two kinds of handler, as one trait; a single job is a batch of one |
//! | `observer` | calls the client's hooks for each job |
//! | `set` | runs several workers together |

mod ack_buffer;
mod event_loop;
mod fetcher;
mod handler;
mod lease;
mod observer;
mod prefetch;
mod renewal;
mod replies;
mod set;
mod signal;
mod slot;
mod state;

use std::fmt;
use std::time::Duration;

pub use handler::{BatchHandler, BatchOutput, Handler};
pub use set::WorkerSet;
pub use signal::termination;

use crate::{Consumer, Error, Failure, Job, Queue, Result};

/// Runs a handler for each job, or for each batch of jobs, in tokio tasks.
///
/// `Ok` acks the job, and `Err` nacks it with the error's text. A panic, or a payload that does not
/// decode, fails that attempt alone. Leases are renewed while handlers run. The worker rides out
/// restarts and failovers, and reports them through `tracing`.
///
/// The handler is cloned for each job, so let it capture what is cheap to clone:
///
/// ```no_run
/// # use std::sync::Arc;
/// # struct Pool;
/// # impl Pool { async fn close(&self, _: u64) -> std::io::Result<()> { Ok(()) } }
/// # fn run(orders: redis_dq::Queue<u64>, pool: Arc<Pool>) {
/// let worker = orders.worker(async move |job| {
///     pool.close(job.payload).await?;
///     Ok(())
/// });
/// tokio::spawn(worker.concurrency(32).run());
/// # }
/// ```
#[must_use = "a worker does nothing until it is run"]
pub struct Worker<T, H> {
    consumer: Consumer<T>,
    handler: H,
    options: Options,
}

#[derive(Clone, Copy, Debug)]
struct Options {
    concurrency: usize,
    max_prefetch: usize,
    batch_size: usize,
    batch_wait: Duration,
    timeout: Option<Duration>,
    grace: Duration,
}

const DEFAULT_OPTIONS: Options = Options {
    concurrency: 1,
    max_prefetch: usize::MAX,
    batch_size: 1,
    batch_wait: Duration::ZERO,
    timeout: None,
    grace: Duration::from_secs(25),
};

/// A handler is an `FnOnce` that is cloned, because only then can the future of an async closure
/// own what the closure captures, and so be spawned.
impl<T: Send + 'static> Consumer<T> {
    /// A worker that runs `handler` for each job of these queues.
    pub fn worker<H, F>(&self, handler: H) -> Worker<T, H>
    where
        H: FnOnce(Job<T>) -> F + Clone + Send + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        Worker { consumer: self.clone(), handler, options: DEFAULT_OPTIONS }
    }

    /// A worker that runs `handler` for up to `size` jobs at once, in the order of their delivery.
    /// A batch takes one slot, and starts when it is full or `wait` after its first job arrived.
    /// A job on its last attempt ends that wait, so that no crash sends it dead unstarted.
    ///
    /// `Ok(())` acks the whole batch, and `Err` fails it. To fail single jobs, return
    /// `Ok` with one result for each job, in the same order.
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// # use redis_dq::Failure;
    /// # async fn insert(_: Vec<u64>) -> std::io::Result<Vec<std::io::Result<()>>> { Ok(vec![]) }
    /// # async fn run(rows: redis_dq::Queue<u64>) -> redis_dq::Result<()> {
    /// let worker = rows.batch_worker(500, Duration::from_millis(50), async |jobs| {
    ///     let results = insert(jobs.iter().map(|job| job.payload).collect()).await?;
    ///     Ok(Vec::from_iter(results.into_iter().map(|it| it.map_err(Failure::permanent))))
    /// });
    /// worker.run().await
    /// # }
    /// ```
    ///
    /// # Panics
    /// If `size` is zero.
    pub fn batch_worker<H, F, R>(
        &self,
        size: usize,
        wait: Duration,
        handler: H,
    ) -> Worker<T, BatchHandler<H>>
    where
        H: FnOnce(Vec<Job<T>>) -> F + Clone + Send + 'static,
        F: Future<Output = Result<R, Failure>> + Send + 'static,
        R: BatchOutput,
    {
        assert!(size > 0, "a worker's batch size must be 1 or more");
        let options = Options { batch_size: size, batch_wait: wait, ..DEFAULT_OPTIONS };
        Worker { consumer: self.clone(), handler: BatchHandler(handler), options }
    }
}

impl<T: Send + 'static> Queue<T> {
    /// A worker that runs `handler` for each job. For more queues or another lease, start from
    /// [`Queue::consumer`].
    pub fn worker<H, F>(&self, handler: H) -> Worker<T, H>
    where
        H: FnOnce(Job<T>) -> F + Clone + Send + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.consumer().worker(handler)
    }

    /// See [`Consumer::batch_worker`].
    pub fn batch_worker<H, F, R>(
        &self,
        size: usize,
        wait: Duration,
        handler: H,
    ) -> Worker<T, BatchHandler<H>>
    where
        H: FnOnce(Vec<Job<T>>) -> F + Clone + Send + 'static,
        F: Future<Output = Result<R, Failure>> + Send + 'static,
        R: BatchOutput,
    {
        self.consumer().batch_worker(size, wait, handler)
    }
}

impl<T: Send + 'static, H: Handler<T>> Worker<T, H> {
    /// How many handlers may run at once. The default is 1.
    ///
    /// # Panics
    /// If `handlers` is zero.
    pub fn concurrency(mut self, handlers: usize) -> Self {
        assert!(handlers > 0, "a worker's concurrency must be 1 or more");
        self.options.concurrency = handlers;
        self
    }

    /// The most jobs to hold that have no free slot yet; 0 turns prefetch off.
    ///
    /// Below that the depth adapts by itself. It is at most 600 jobs, and zero for handlers that
    /// take over 10 ms. A job that has not started within 20 ms is released, and spends no attempt.
    pub fn prefetch(mut self, max_jobs: usize) -> Self {
        self.options.max_prefetch = max_jobs;
        self
    }

    /// Drops a handler that runs longer than this, and fails its attempt. By default none is.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.options.timeout = Some(limit);
        self
    }

    /// How long handlers may go on after shutdown begins. Then they are dropped, and their jobs
    /// released without spending the attempt. The default is 25 seconds.
    pub fn grace(mut self, period: Duration) -> Self {
        self.options.grace = period;
        self
    }

    /// Runs until the process gets SIGTERM or Ctrl-C, and then stops as [`Worker::run_until`] does.
    ///
    /// From here on those signals no longer end the process by themselves. A program that has other
    /// work to stop should listen for them itself, and use [`Worker::run_until`].
    pub async fn run(self) -> Result<()> {
        self.run_until(termination().map_err(Error::Signal)?).await
    }

    /// Runs until `shutdown` resolves, then releases the jobs that have not started, and lets the
    /// running ones finish. It returns at most 3 seconds after the [grace period](Worker::grace).
    ///
    /// # Errors
    /// For what can never succeed, such as a wrong password, a missing right, a server without DQ
    /// or a key of another type; and if the server is away when the last jobs are to be settled.
    pub async fn run_until(self, shutdown: impl Future) -> Result<()> {
        event_loop::run(self, shutdown).await
    }

    /// For tests: runs until its queues have no delayed, due, held or leased job.
    ///
    /// So it waits for every retry, and for ever on a queue that has a recurring job or a pause.
    pub async fn run_until_idle(self) -> Result<()> {
        WorkerSet::from(self).run_until_idle().await
    }

    /// For tests: runs until its queues have no job that is due or running. Delayed jobs and retries
    /// stay, for [`Queue::advance`], and so do those that a pause or a group holds. It waits for a queue's `rate`.
    pub fn run_due(&self) -> impl Future<Output = Result<()>> + Send + use<T, H> {
        WorkerSet::from(self.clone()).run_due()
    }

    /// Joins it with `other`, to run and stop them with one call.
    pub fn and(self, other: impl Into<WorkerSet>) -> WorkerSet {
        WorkerSet::from(self).and(other)
    }
}

impl<T, H: Clone> Clone for Worker<T, H> {
    fn clone(&self) -> Self {
        Self { consumer: self.consumer.clone(), handler: self.handler.clone(), ..*self }
    }
}

impl<T, H> fmt::Debug for Worker<T, H> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Worker")
            .field("consumer", &self.consumer)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
