//! Decides when to pop and for how many jobs, and returns the jobs in the server's order.
//!
//! Without a backlog, one pop blocks for the free slots. With one, pops do not block and two are
//! pipelined on one connection: the server builds a reply while another is read and a third runs.
//!
//! With a [`Scheduler`], no pop blocks. Its watchers wait instead, and the keys that they wake are
//! popped side by side.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, TryFutureExt};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Options;
use super::replies::Replies;
use super::state::WorkerState;
use crate::consumer::{Acks, Fetch, Fetched, Scheduler, Selection, log_job};
use crate::protocol::{self, Delivery, Hold, Key, MAX_JOBS, PopRequest};
use crate::transport::{RetryLimit, Slot};
use crate::{Consumer, Result};

/// A larger pop is hardly cheaper for each job, and delays the server's other clients for longer.
const TARGET_POP_SIZE: usize = 200;
/// A larger reply is slower to copy, and leaves the server and the worker idle in turn.
const TARGET_REPLY_BYTES: usize = 2 << 20;
/// With fewer jobs in a reply, a second pop costs more than it gains.
const MIN_PIPELINED_JOBS: usize = 16;
/// The server stops prefetching at this size of a reply, and the worker at this size of its buffer.
const MAX_PREFETCH_BYTES: usize = 1 << 20;
/// A reply below this size was slow for some other reason than its size.
const LARGE_REPLY_BYTES: usize = 64 << 10;

const MAX_CONCURRENT_POPS: usize = 32;
/// After this, or four round trips, a scheduler's pop no longer holds the slots that it asked for.
const MIN_STALL_TIMEOUT: Duration = Duration::from_millis(100);

/// A longer one was an outage, and must not lengthen that timeout.
const MAX_ROUND_TRIP: Duration = Duration::from_millis(250);

/// The jobs of one pop, which may be none.
pub(super) struct FetchedBatch {
    pub deliveries: Vec<Delivery>,
    /// None of their leases began before this.
    pub lease_start: Instant,
    pub shortest_lease: Duration,
    /// From sending the pop to having read its reply.
    pub round_trip: Duration,
    /// Earlier jobs were released while the pop was in flight, and these would overtake them.
    pub is_stale: bool,
}

impl FetchedBatch {
    fn empty() -> Self {
        let (lease_start, round_trip) = (Instant::now(), Duration::ZERO);
        Self {
            deliveries: Vec::new(),
            lease_start,
            shortest_lease: Duration::MAX,
            round_trip,
            is_stale: false,
        }
    }
}

/// A pop in flight.
struct Pop {
    id: u64,
    request: PopRequest,
    selection: Option<Selection>,
    started_at: Instant,
    interrupt: CancellationToken,
    is_stale: bool,
    is_stalled: bool,
}

enum KeyChoice {
    /// In order of priority.
    Fixed(Arc<[Key]>),
    Scheduled(Scheduler),
}

/// What the last reply showed.
#[derive(Default)]
struct LastReply {
    /// It had many jobs, and at least its COUNT.
    has_backlog: bool,
    /// It had all the jobs that its PREFETCH allowed.
    is_full: bool,
    /// It came on the connection for pipelined pops. While that opens, pops could change order.
    is_connected: bool,
    round_trip: Duration,
}

pub(super) struct Fetcher {
    keys: KeyChoice,
    hold: Hold,
    pops: VecDeque<Pop>,
    last_pop_id: u64,
    /// Each with the id of its pop.
    replies: Replies<(u64, Result<FetchedBatch>)>,
    last_reply: LastReply,
    /// The most jobs to ask for at once. Leases run while a reply is in transit, so on a slow link
    /// many large jobs could outlast them. As in TCP, it starts small, grows while replies are
    /// fast, and is halved when one is not.
    window: usize,
    /// A third of the slots, so that pops are pipelined even where prefetch is not allowed.
    max_count: usize,
}

impl Fetcher {
    pub fn new<T>(consumer: &Consumer<T>, options: Options) -> Self {
        let (Options { concurrency, batch_size, .. }, retry_limit) =
            (options, RetryLimit::Unlimited);
        let keys = match consumer.needs_scheduler() {
            true => KeyChoice::Scheduled(Scheduler::new(&consumer.sources, retry_limit)),
            false => KeyChoice::Fixed(
                consumer.list_keys().map(|key| Key { retry_limit, ..key.clone() }).collect(),
            ),
        };
        Self {
            keys,
            hold: Hold::Lease(consumer.lease),
            pops: VecDeque::new(),
            last_pop_id: 0,
            replies: Replies::new(|(_, reply)| reply.as_ref().ok().map(|batch| batch.lease_start)),
            last_reply: LastReply::default(),
            window: batch_size.min(MAX_JOBS),
            max_count: (concurrency / 3).max(MIN_PIPELINED_JOBS).saturating_mul(batch_size),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.pops.is_empty()
    }

    fn list_active(&self) -> impl DoubleEndedIterator<Item = &Pop> {
        self.pops.iter().filter(|pop| !pop.is_stalled)
    }

    pub fn mark_stale(&mut self) {
        self.pops.iter_mut().for_each(|pop| pop.is_stale = true);
    }

    /// How many of the jobs in flight must get a slot at once: those up to the last of a COUNT.
    pub fn count_reserved(&self) -> usize {
        self.list_active().rfold(0, |later_count, Pop { request, .. }| match later_count {
            0 => request.count,
            _ => request.count + request.prefetch + later_count,
        })
    }

    /// The pop that the free slots and the buffer call for, if any.
    pub fn plan_pop(&self, state: &mut WorkerState, now: Instant) -> Option<PopRequest> {
        // An overdue batch starts only once no pop has reserved its slot.
        if state.is_batch_overdue(now) || self.list_active().any(|pop| pop.is_stale) {
            return None;
        }
        let LastReply { has_backlog, is_full, is_connected, .. } = self.last_reply;
        let max_count = self.max_count.min(self.window);
        let (woken_count, may_block) = match &self.keys {
            KeyChoice::Fixed(_) => (0, true),
            KeyChoice::Scheduled(scheduler) => (scheduler.count_woken_lanes(), false),
        };
        let min_count = match self.list_active().count() {
            0 => 1,
            ..MAX_CONCURRENT_POPS if woken_count > 0 => 1,
            1 if has_backlog && is_connected => max_count,
            _ => return None,
        };
        let pending_count: usize =
            self.list_active().map(|pop| pop.request.count + pop.request.prefetch).sum();
        let (free_count, depth) = (state.count_free(), state.depth.get(now));
        let count =
            free_count.saturating_sub(pending_count).div_ceil(woken_count.max(1)).min(max_count);
        let buffered_count = state.count_buffered() + pending_count.saturating_sub(free_count);
        let free_depth = depth.saturating_sub(buffered_count);
        // If the server allows no prefetch, one job is enough to learn when it does.
        let max_size = if has_backlog && !is_full { count + 1 } else { TARGET_POP_SIZE };
        let prefetch = free_depth.min(max_size.min(self.window).saturating_sub(count));

        let needs_refill = || {
            is_full
                && count + prefetch > 0
                && free_depth >= TARGET_POP_SIZE.min(depth / 2).max(1)
                && state.count_buffered_bytes() < MAX_PREFETCH_BYTES
        };
        let wait =
            if has_backlog || count == 0 || !may_block { Duration::ZERO } else { Duration::MAX };
        let request = PopRequest { count, prefetch, wait, hold: self.hold };
        (count >= min_count || needs_refill()).then_some(request)
    }

    /// Returns false if no key outside `blocked_slots` may have a job.
    pub fn start_pop(
        &mut self,
        request: PopRequest,
        blocked_slots: &[Slot],
        take_acks: impl FnOnce(Slot) -> Option<Acks>,
    ) -> bool {
        let (keys, selection) = match &mut self.keys {
            KeyChoice::Fixed(_) if !blocked_slots.is_empty() => return false,
            KeyChoice::Fixed(keys) => (keys.clone(), None),
            KeyChoice::Scheduled(scheduler) => match scheduler.select(request, blocked_slots) {
                Some(selection) => (selection.keys.clone(), Some(selection)),
                None => return false,
            },
        };
        self.last_pop_id += 1;
        let (id, interrupt, acks) =
            (self.last_pop_id, CancellationToken::new(), take_acks(keys[0].slot));
        let fetch = Fetch::new(keys, request, acks, interrupt.clone());
        let mut reply = fetch.and_then(renew_if_late).map(move |reply| (id, reply)).boxed();
        // The first poll sends it.
        if let Some(output) = (&mut reply).now_or_never() {
            reply = std::future::ready(output).boxed();
        }
        let started_at = Instant::now();
        self.pops.push_back(Pop {
            id,
            request,
            selection,
            started_at,
            interrupt,
            is_stale: false,
            is_stalled: false,
        });
        self.replies.push(reply);
        true
    }

    /// Makes the pops in flight return soon.
    pub fn interrupt(&self) {
        self.pops.iter().for_each(|pop| pop.interrupt.cancel());
    }

    pub fn has_backlog(&self) -> bool {
        self.last_reply.has_backlog
    }

    /// `None` if nothing is in flight. A batch without jobs can mean that another pop may start. Cancel safe.
    pub async fn wait_for_jobs(&mut self) -> Option<Result<FetchedBatch>> {
        let KeyChoice::Scheduled(scheduler) = &mut self.keys else {
            let (id, reply) = self.replies.next().await?;
            return self.finish_pop(id, reply);
        };
        let stall_timeout = MIN_STALL_TIMEOUT.max(self.last_reply.round_trip * 4);
        let oldest = self.pops.iter_mut().find(|pop| !pop.is_stalled);
        let deadline = oldest.as_ref().map(|pop| pop.started_at + stall_timeout);
        tokio::select! {
            biased;
            // The watchers are polled first, or a steady stream of replies would starve them.
            result = scheduler.wait_for_watcher() => Some(result.map(|()| FetchedBatch::empty())),
            Some((id, reply)) = self.replies.next() => self.finish_pop(id, reply),
            () = async { sleep_until(deadline.unwrap_or_else(Instant::now)).await }, if deadline.is_some() => {
                let pop = oldest?;
                pop.is_stalled = true;
                pop.interrupt.cancel();
                scheduler.record_stall(pop.selection.as_ref()?);
                Some(Ok(FetchedBatch::empty()))
            }
        }
    }

    fn finish_pop(&mut self, id: u64, reply: Result<FetchedBatch>) -> Option<Result<FetchedBatch>> {
        let pop = self.pops.remove(self.pops.iter().position(|pop| pop.id == id)?)?;
        Some(reply.map(|batch| {
            if !pop.is_stalled || !batch.deliveries.is_empty() {
                self.record_reply(pop.request, &batch);
            }
            if let (KeyChoice::Scheduled(scheduler), Some(selection)) =
                (&mut self.keys, pop.selection)
            {
                scheduler.record_reply(selection, &batch.deliveries);
            }
            FetchedBatch { is_stale: pop.is_stale, ..batch }
        }))
    }

    fn record_reply(&mut self, request: PopRequest, batch: &FetchedBatch) {
        let job_count = batch.deliveries.len();
        let byte_count: usize = batch.deliveries.iter().map(Delivery::count_bytes).sum();
        self.last_reply = LastReply {
            has_backlog: job_count >= request.count.max(MIN_PIPELINED_JOBS),
            is_full: job_count == request.count + request.prefetch
                || job_count > request.count && byte_count >= MAX_PREFETCH_BYTES,
            is_connected: request.wait.is_zero(),
            round_trip: batch.round_trip.min(MAX_ROUND_TRIP),
        };
        if batch.round_trip <= batch.shortest_lease / 8 {
            self.window = self.window.max(job_count * 2).min(MAX_JOBS);
        } else if batch.round_trip > batch.shortest_lease / 4 && byte_count >= LARGE_REPLY_BYTES {
            self.window = job_count.div_ceil(2);
        }
        if byte_count >= LARGE_REPLY_BYTES {
            self.window = self.window.min((job_count * TARGET_REPLY_BYTES).div_ceil(byte_count));
        }
    }
}

/// A pop that took long may have been blocked, or its reply may have been long in transit. The
/// worker cannot tell how much of the leases is left, so it renews them before the jobs start.
async fn renew_if_late(Fetched { mut deliveries, asked_at }: Fetched) -> Result<FetchedBatch> {
    let (mut lease_start, round_trip) = (asked_at, asked_at.elapsed());
    let shortest_lease = deliveries.iter().map(|job| job.receipt.lease).min();
    let shortest_lease = shortest_lease.unwrap_or(Duration::MAX);
    if round_trip > shortest_lease / 2 {
        lease_start = Instant::now();
        let receipts: Vec<_> = deliveries.iter().map(|job| job.receipt.clone()).collect();
        let mut results = protocol::extend(None, &receipts).await?.into_iter();
        for job in deliveries.extract_if(.., |_| results.next() != Some(true)) {
            log_job!(warn, job.receipt, "the job was cancelled or delivered again on its way here");
        }
    }
    Ok(FetchedBatch { deliveries, lease_start, shortest_lease, round_trip, is_stale: false })
}
