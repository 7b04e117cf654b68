//! Popping and settling by hand.

mod fetch;
mod lease;
mod log;
mod scheduler;

use std::collections::HashSet;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream::{self, BoxStream, Stream};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) use fetch::{Acks, Fetch, Fetched, release_unstarted};
pub use lease::Lease;
pub(crate) use log::{fail_and_log, log_job};
pub(crate) use scheduler::{Scheduler, Selection};

use crate::hooks::Hooks;
use crate::protocol::{Delivery, Hold, Key, PopRequest};
use crate::queue::Keys;
use crate::transport::{RetryLimit, sleep, spawn};
use crate::{Codec, Failure, Job, Queue, Result};

/// Takes jobs from one queue, or from several: in order of priority, or in equal shares.
///
/// Its futures are safe to drop, as in `select!`: a job that was on its way is handed back, with
/// its attempt. A job whose payload does not decode is passed over: its attempt fails with the
/// reason, and it is retried after its backoff, as a later release may be able to read it.
pub struct Consumer<T> {
    /// Sorted by priority, and never empty.
    pub(crate) sources: Arc<[Source]>,
    pub(crate) codec: Codec<T>,
    pub(crate) hooks: Option<Arc<Hooks>>,
    pub(crate) lease: Option<Duration>,
}

/// One of a consumer's queues.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub keys: Keys,
    /// Counts up from 0, which goes first.
    pub priority: usize,
}

impl<T> Consumer<T> {
    pub(crate) fn list_keys(&self) -> impl Iterator<Item = &Key> {
        self.sources.iter().flat_map(|source| source.keys.list())
    }

    /// Whether some of its keys have equal priority. Otherwise one POP with OR serves them all.
    pub(crate) fn needs_scheduler(&self) -> bool {
        self.sources
            .iter()
            .enumerate()
            .any(|(index, it)| it.priority != index || it.keys.is_partitioned())
    }
}

impl<T: Send + 'static> Queue<T> {
    /// A consumer of this queue, to add a lease or more queues to.
    pub fn consumer(&self) -> Consumer<T> {
        Consumer::fair([self])
    }

    /// See [`Consumer::pop`].
    pub async fn pop(&self) -> Result<Lease<T>> {
        self.consumer().pop().await
    }

    /// See [`Consumer::jobs`].
    pub fn jobs(&self) -> Jobs<T> {
        self.consumer().jobs()
    }
}

impl<T: Send + 'static> Consumer<T> {
    /// Takes from all `queues`, on any nodes, and gives each that has due jobs an equal share. All are
    /// decoded with the codec of the first.
    ///
    /// ```no_run
    /// # async fn run(client: redis_dq::Client) -> redis_dq::Result<()> {
    /// let queues = Vec::from_iter((0..500).map(|tenant| client.queue::<String>(format!("mail:{tenant}"))));
    /// redis_dq::Consumer::fair(&queues).worker(async |_| Ok(())).concurrency(32).run().await
    /// # }
    /// ```
    ///
    /// # Panics
    /// If there is no queue, or if they are from different clients.
    pub fn fair<'a>(queues: impl IntoIterator<Item = &'a Queue<T>>) -> Self {
        let mut queues = queues.into_iter().peekable();
        let first = *queues.peek().expect("a consumer needs at least one queue");
        let mut names = HashSet::new();
        let sources =
            queues.filter(|queue| names.insert(queue.name())).map(|Queue { keys, .. }| {
                assert!(
                    Arc::ptr_eq(&keys.main.writes, &first.keys.main.writes),
                    "a consumer's queues must be of one client"
                );
                Source { keys: keys.clone(), priority: 0 }
            });
        Self {
            sources: sources.collect(),
            codec: first.codec.clone(),
            hooks: first.hooks.clone(),
            lease: None,
        }
    }

    /// Also takes from the plain queue at the key `name`, when those before it have nothing.
    /// In a cluster they all need the same hash tag, as in `{mail}urgent` and `{mail}bulk`, unless the
    /// consumer is fair or has partitions. Its priority then holds only as far as it has learned of the others' jobs.
    #[must_use]
    pub fn or(self, name: impl AsRef<str>) -> Self {
        let last = &self.sources[self.sources.len() - 1];
        let keys = Keys::new(last.keys.main.with_name(name.as_ref().into()), None);
        let source = Source { keys, priority: last.priority + 1 };
        Self { sources: self.sources.iter().cloned().chain([source]).collect(), ..self }
    }

    /// How long a job is held before it is delivered again, in place of the queue's `lease`.
    #[must_use]
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: Some(lease), ..self }
    }

    /// Waits for a job, for as long as it takes.
    pub async fn pop(&self) -> Result<Lease<T>> {
        loop {
            if let Some(lease) = self.pop_batch(1, Duration::MAX).await?.pop() {
                return Ok(lease);
            }
        }
    }

    /// Up to `count` jobs that are due, and at most 1,000. Waits up to `wait` for the first.
    pub async fn pop_batch(&self, count: usize, wait: Duration) -> Result<Vec<Lease<T>>> {
        let start = Instant::now();
        loop {
            let wait = wait.saturating_sub(start.elapsed());
            let mut leases = Vec::new();
            let mut nacks = Vec::new();
            for delivery in self.fetch(count, wait, Hold::Lease(self.lease)).await? {
                let receipt = delivery.receipt.clone();
                match decode(
                    create_job(delivery, Default::default(), Default::default()),
                    &self.codec,
                ) {
                    Ok(job) => leases.push(Lease::new(job, receipt)),
                    // In a task, so that dropping this future cannot lose the good jobs.
                    Err(error) => {
                        let (sender, receiver) = oneshot::channel();
                        nacks.push(receiver);
                        spawn(async move {
                            _ = sender
                                .send(fail_and_log(&receipt, &Failure::new(error)).await.map(drop));
                        });
                    }
                }
            }
            if !leases.is_empty() || nacks.is_empty() {
                return Ok(leases);
            }
            for nack in nacks {
                nack.await.unwrap_or(Ok(()))?;
            }
        }
    }

    async fn fetch(&self, count: usize, wait: Duration, hold: Hold) -> Result<Vec<Delivery>> {
        // To the server, COUNT 0 means another kind of pop.
        if count == 0 {
            return Ok(Vec::new());
        }
        let request = PopRequest { count, prefetch: 0, wait, hold };
        let fetch = |keys, request| Fetch::new(keys, request, None, CancellationToken::new());
        if !self.needs_scheduler() {
            return Ok(fetch(self.list_keys().cloned().collect(), request).await?.deliveries);
        }
        let mut scheduler = Scheduler::new(&self.sources, RetryLimit::Configured);
        let (request, mut timeout) =
            (PopRequest { wait: Duration::ZERO, ..request }, std::pin::pin!(sleep(wait)));
        loop {
            while let Some(selection) = scheduler.select(request, &[]) {
                let deliveries = fetch(selection.keys.clone(), request).await?.deliveries;
                if !deliveries.is_empty() {
                    return Ok(deliveries);
                }
                scheduler.record_reply(selection, &[]);
            }
            tokio::select! {
                biased;
                () = &mut timeout => return Ok(Vec::new()),
                result = scheduler.wait_for_watcher() => result?,
            }
        }
    }

    /// Like [`Consumer::pop_batch`], but at most once: the server settles the jobs as it sends them
    /// (NOACK). So a crash, a dropped future or a payload that does not decode loses them.
    pub async fn pop_settled(&self, count: usize, wait: Duration) -> Result<Vec<Result<Job<T>>>> {
        let deliveries = self.fetch(count, wait, Hold::NoAck).await?;
        let settled = |delivery| {
            let job =
                decode(create_job(delivery, Default::default(), Default::default()), &self.codec)?;
            Ok(Job { receipt: None, ..job })
        };
        Ok(deliveries.into_iter().map(settled).collect())
    }

    /// An endless stream of jobs, each popped when it is asked for. It goes on after an error.
    pub fn jobs(&self) -> Jobs<T> {
        let next = async |consumer: Self| Some((consumer.pop().await, consumer));
        Jobs(Box::pin(stream::unfold(self.clone(), next)))
    }
}

impl<T> Clone for Consumer<T> {
    fn clone(&self) -> Self {
        Self {
            sources: self.sources.clone(),
            codec: self.codec.clone(),
            hooks: self.hooks.clone(),
            lease: self.lease,
        }
    }
}

impl<T> fmt::Debug for Consumer<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("queues", &Vec::from_iter(self.sources.iter().map(|it| &it.keys.main)))
            .field("lease", &self.lease)
            .finish()
    }
}

pub(crate) fn create_job(
    Delivery { receipt, payload, due, group, headers }: Delivery,
    stop: CancellationToken,
    shutdown: CancellationToken,
) -> (Vec<u8>, Job<()>) {
    let job = Job {
        id: receipt.id.clone(),
        payload: (),
        attempt: receipt.attempt,
        max_attempts: receipt.max_attempts,
        group,
        headers,
        due,
        queue: receipt.key.parent.as_ref().unwrap_or(&receipt.key.name).clone(),
        stop,
        shutdown,
        receipt: Some(receipt),
    };
    (payload, job)
}

pub(crate) fn decode<T>((payload, job): (Vec<u8>, Job<()>), codec: &Codec<T>) -> Result<Job<T>> {
    let payload = codec.decode(&job.id, payload)?;
    Ok(job.replace_payload(payload).1)
}

/// The [`Stream`] of [`Consumer::jobs`]. It keeps its pop between calls, so `next()` is safe in
/// `select!`; the lease of a job that arrives meanwhile is already running.
#[must_use = "a stream does nothing until it is polled"]
pub struct Jobs<T>(BoxStream<'static, Result<Lease<T>>>);

impl<T> fmt::Debug for Jobs<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Jobs").finish_non_exhaustive()
    }
}

impl<T> Stream for Jobs<T> {
    type Item = Result<Lease<T>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Option<Self::Item>> {
        self.0.as_mut().poll_next(cx)
    }
}
