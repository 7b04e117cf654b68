//! The worker's event loop: the one task that talks to the server, and that starts idle slots.

use std::io;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, Sleep, sleep};
use tokio_util::sync::CancellationToken;
use tracing::instrument::{Instrument, WithSubscriber};

use super::ack_buffer::AckBuffer;
use super::fetcher::{FetchedBatch, Fetcher};
use super::handler::{CallContext, Handler};
use super::lease::FinishedJob;
use super::renewal::Renewal;
use super::slot::{self, Shared};
use super::state::WorkerState;
use super::{Options, Worker};
use crate::consumer::log_job;
use crate::protocol::MAX_JOBS;
use crate::task::yield_to_others;
use crate::{Error, Result};

/// How long past the grace period the last jobs may take to be settled or released.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(3);

struct EventLoop<T, H> {
    options: Options,
    handler: H,
    shared: Arc<Shared<T>>,
    slot_tasks: JoinSet<()>,
    fetcher: Fetcher,
    renewal: Renewal,
    ack_buffer: AckBuffer,
    timer: Pin<Box<Sleep>>,
    is_timer_set: bool,
    is_stopping: bool,
}

/// The loop is a task of its own. Awaited in `main`, it would be on another thread than the
/// connections and the handlers, and each step of a job would have to wake a thread.
pub(super) async fn run<T: Send + 'static>(
    worker: Worker<T, impl Handler<T>>,
    shutdown: impl Future,
) -> Result<()> {
    let stop = CancellationToken::new();
    let mut result = pin!(async {
        // Dropping the set drops the loop.
        let mut task = JoinSet::new();
        let event_loop = EventLoop::new(worker).run(stop.clone());
        task.spawn(event_loop.in_current_span().with_current_subscriber());
        task.join_all().await.remove(0)
    });
    tokio::select! {
        biased;
        () = async { drop(shutdown.await) } => stop.cancel(),
        result = &mut result => return result,
    }
    result.await
}

impl<T: Send + 'static, H: Handler<T>> EventLoop<T, H> {
    fn new(Worker { consumer, handler, options }: Worker<T, H>) -> Self {
        let fetcher = Fetcher::new(&consumer, options);
        let context = CallContext {
            codec: consumer.codec,
            hooks: consumer.hooks,
            timeout: options.timeout,
            shutdown: CancellationToken::new(),
        };
        let state = Mutex::new(WorkerState::new(options));
        Self {
            options,
            handler,
            shared: Arc::new(Shared { state, has_finished_jobs: Notify::new(), context }),
            slot_tasks: JoinSet::new(),
            fetcher,
            renewal: Renewal::default(),
            ack_buffer: AckBuffer::default(),
            timer: Box::pin(sleep(Duration::ZERO)),
            is_timer_set: false,
            is_stopping: false,
        }
    }

    async fn run(mut self, stop: CancellationToken) -> Result<()> {
        let result = tokio::select! {
            biased;
            () = stop.cancelled() => Ok(()),
            error = self.run_until_error() => Err(error),
        };
        result.and(self.shut_down().await)
    }

    /// Cancel safe.
    async fn run_until_error(&mut self) -> Error {
        loop {
            while self.pop_if_needed() {}
            if let Err(error) = self.process_event().await {
                return error;
            }
        }
    }

    /// Releases the jobs that have not started, and then those that run longer than `grace`.
    async fn shut_down(&mut self) -> Result<()> {
        self.is_stopping = true;
        self.fetcher.interrupt();
        self.ack_buffer.release(self.shared.lock().take_unstarted());
        self.shared.context.shutdown.cancel();
        let result = self.drain(self.options.grace).await;

        self.slot_tasks.abort_all();
        let running = self.shared.lock().take_running();
        let stopped = running.filter(|lease| lease.stop_handler("the grace period is over"));
        self.ack_buffer.release(stopped.map(|lease| lease.receipt));
        let result = result.and(self.drain(SETTLE_TIMEOUT).await);
        if !self.ack_buffer.is_empty() {
            let text = "the worker stopped with jobs unsettled: they return when their leases end";
            return Err(Error::Unavailable(io::Error::new(io::ErrorKind::TimedOut, text).into()));
        }
        result
    }

    /// Processes events until no handler, ack or pop is pending, or `timeout` elapses. Returns the
    /// first error.
    async fn drain(&mut self, timeout: Duration) -> Result<()> {
        let mut timeout = pin!(sleep(timeout));
        let mut result = Ok(());
        loop {
            // Read first, so that the dispatch collects the jobs of every slot that is idle by now.
            let are_slots_idle = self.shared.lock().count_running() == 0;
            self.dispatch(Instant::now());
            if are_slots_idle && self.ack_buffer.is_empty() && self.fetcher.is_idle() {
                return result;
            }
            tokio::select! {
                biased;
                () = &mut timeout => return result,
                event_result = self.process_event() => result = result.and(event_result),
            }
        }
    }

    /// Cancel safe.
    async fn process_event(&mut self) -> Result<()> {
        tokio::select! {
            biased;
            () = &mut self.timer, if self.is_timer_set => self.is_timer_set = false,
            Some(reply) = self.renewal.wait_for_reply() => reply?.apply(&mut self.shared.lock()),
            // Before the pops, whose replies can be ready all the time.
            result = self.ack_buffer.send(), if !self.ack_buffer.is_empty() => result?,
            Some(batch) = self.fetcher.wait_for_jobs() => {
                self.add_jobs(batch?);
                // With a backlog the server gets its next work first, and otherwise the handlers.
                if self.fetcher.has_backlog() && self.pop_if_needed() {
                    yield_to_others().await;
                }
            }
            () = self.shared.has_finished_jobs.notified() => {
                // Slots that are about to finish then share an ack and a pop.
                if self.shared.lock().count_running() > 1 {
                    yield_to_others().await;
                }
            }
        }
        self.dispatch(Instant::now());
        // Handlers that do not await need only one task for all the calls, so the count doubles
        // only while the tasks leave some.
        let mut task_count = 1_usize;
        while self.spawn_slots(task_count) {
            yield_to_others().await;
            self.dispatch(Instant::now());
            task_count = task_count.saturating_mul(2);
        }
        Ok(())
    }

    fn add_jobs(&mut self, batch: FetchedBatch) {
        let FetchedBatch { deliveries, lease_start, shortest_lease, round_trip, is_stale } = batch;
        let (now, mut state) = (Instant::now(), self.shared.lock());
        state.reserved_count = self.fetcher.count_reserved();
        if is_stale || self.is_stopping {
            self.ack_buffer.release(deliveries.into_iter().map(|job| job.receipt));
        } else if !deliveries.is_empty() {
            state.depth.round_trip = round_trip;
            state.add_jobs(deliveries, lease_start, now);
            self.renewal.schedule_check(shortest_lease, now);
        }
        state.fill_slots(now);
    }

    /// Moves every job that can move, and sets the timer for the next that will.
    fn dispatch(&mut self, now: Instant) {
        let mut state = self.shared.lock();
        for FinishedJob { receipt, result, lease_start, observer } in state.finished.drain(..) {
            if now - lease_start >= receipt.lease {
                log_job!(
                    warn,
                    receipt,
                    "the lease ended unrenewed: does a handler block its thread?"
                );
                // A pop would get the job again.
                self.ack_buffer.add_barrier(receipt.key.slot);
            }
            self.ack_buffer.add(receipt, result, observer);
        }
        self.renewal.check_if_due(&mut state, now);

        let timed_out = state.take_timed_out(now);
        if !timed_out.is_empty() {
            self.fetcher.mark_stale();
        }
        self.ack_buffer.release(timed_out);

        state.fill_slots(now);
        if state.is_batch_overdue(now) {
            // The batch starts once the pop that was to fill it has returned.
            self.fetcher.interrupt();
        }
        let deadline =
            state.get_next_deadline(now).into_iter().chain(self.renewal.next_check).min();
        drop(state);

        // A timer that is too early stays, as to reset it costs more than a spurious wake-up.
        if let Some(deadline) = deadline
            && (!self.is_timer_set || deadline < self.timer.deadline())
        {
            self.timer.as_mut().reset(deadline);
            self.is_timer_set = true;
        }
    }

    /// Spawns a task for up to `max_count` ready calls. Returns whether there were any.
    fn spawn_slots(&mut self, max_count: usize) -> bool {
        let count = max_count.min(self.shared.lock().count_ready_calls());
        while self.slot_tasks.try_join_next().is_some() {}
        for _ in 0..count {
            let task = slot::run(self.shared.clone(), self.handler.clone());
            self.slot_tasks.spawn(task.in_current_span().with_current_subscriber());
        }
        count > 0
    }

    /// Returns whether it started a pop.
    fn pop_if_needed(&mut self) -> bool {
        if self.is_stopping {
            return false;
        }
        let blocked_slots =
            self.ack_buffer.list_blocked_slots(self.options.concurrency.max(MAX_JOBS));
        let mut state = self.shared.lock();
        let Some(request) = self.fetcher.plan_pop(&mut state, Instant::now()) else { return false };
        let has_started = self
            .fetcher
            .start_pop(request, &blocked_slots, |slot| self.ack_buffer.take_acks_for_pop(slot));
        state.reserved_count = self.fetcher.count_reserved();
        has_started
    }
}
