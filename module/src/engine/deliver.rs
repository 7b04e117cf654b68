//! Hands jobs to consumers: to a POP as it arrives, and to those that wait.

use std::cell::Cell;

use smallvec::SmallVec;

use super::{Operation, QueueId, QueueState};
use crate::error::{Error, Result};
use crate::host::{Blocked, Str};
use crate::queue::{Millis, NextWake, PopRequest};
use crate::store::{self, Deliveries, Delivery, MAX_JOBS};
use crate::waiters::{self, Arrival, Round};

const MOVING_RETRY: Millis = Millis(20);
const REJECTED_WRITES_RETRY: Millis = Millis(100);
/// How long a waiter with COUNT 0 has to pop the job that woke it, before the next is woken.
const WATCHER_INTERVAL: Millis = Millis(20);
/// How many jobs one dispatch may resolve or expire in a queue, unless its COUNT is higher. A queue
/// that needs more gets a maintenance task, so that it delays no other.
const SLICE: usize = 16;
/// A dispatch counts as one job for every so many queues that its waiter named.
const QUEUES_PER_JOB: usize = 4;

type Waiter = waiters::Waiter<QueueId, Blocked<BlockedPop>>;

/// A POP that waits.
pub struct BlockedPop {
    pub arrival: Arrival,
    pub client_id: u64,
    /// The command with its keys, for the ACL check at each dispatch.
    pub command: SmallVec<Str, 2>,
    pub holder: Str,
    /// Whether that is its NAME, which DQ.UNBLOCK knows it by.
    pub is_named: bool,
    pub request: PopRequest,
    /// Stays empty if the wait times out.
    pub answer: Cell<Option<Result<Vec<Delivery>>>>,
}

/// What a POP found as it arrived.
pub struct Popped {
    pub deliveries: Deliveries,
    /// If it found none and wants to wait: when each of its queues next has something.
    pub next_wakes: Vec<(QueueId, NextWake)>,
    /// It stopped for want of budget, so there may be due jobs that it did not reach.
    pub is_cut_short: bool,
}

impl Operation<'_> {
    /// Takes jobs from these queues, in this order of priority.
    pub fn pop(
        &mut self,
        keys: &[&Str],
        request: PopRequest,
        holder: &Str,
        will_wait: bool,
    ) -> Result<Popped> {
        if keys.len() > 1 {
            if self.engine.config.is_cluster {
                store::check_same_slot(keys)?;
            }
            // A bad queue late in the list must fail the command before an early one changes.
            for key in keys {
                self.write(key, |store| store.check_is_not_partitioned())?;
            }
        }
        self.serve_before_newcomer(keys);

        let mut deliveries = Deliveries::default();
        let mut next_wakes = Vec::new();
        for key in keys {
            let request = self.limit_prefetch(request, key, 0);
            let next_wake = self.write(key, |store| {
                store.check_is_not_partitioned()?;
                store.pop_jobs(request, holder, &mut deliveries);
                Ok((will_wait && !deliveries.has_found_job()).then(|| store.next_wake()))
            });
            let next_wake = match next_wake {
                // What was taken must be delivered. The next POP meets the error.
                Err(_) if !deliveries.jobs.is_empty() => break,
                next_wake => next_wake?,
            };
            if let Some(next_wake) = next_wake {
                next_wakes.push((QueueId::new(self.ctx, key), next_wake));
            }
            if deliveries.is_complete(request) {
                break;
            }
        }
        // A delivery has recorded the use of its queue already.
        if deliveries.jobs.is_empty() || keys.len() > 1 {
            for key in keys {
                let now = Some(self.now.timestamp());
                self.upsert_state(key, |state| {
                    (state.used_at, state.consumer_seen_at) = (now, now)
                });
            }
        }
        self.record_lateness(&deliveries.jobs);
        Ok(Popped { deliveries, next_wakes, is_cut_short: self.budget.is_spent() })
    }

    /// Removes the prefetch if other consumers wait on `key`, as they could start those jobs now.
    /// `own_waiter_count` is 1 if this POP is one of the waiters.
    fn limit_prefetch(
        &self,
        request: PopRequest,
        key: &Str,
        own_waiter_count: usize,
    ) -> PopRequest {
        let count_waiters = || self.engine.waiters.count_on(&QueueId::new(self.ctx, key));
        match request.prefetch > 0 && count_waiters() > own_waiter_count {
            true => PopRequest { prefetch: 0, ..request },
            false => request,
        }
    }

    /// Adds a POP that has just blocked. `next_wakes` are from [`Popped`].
    pub fn add_waiter(&mut self, pop: Blocked<BlockedPop>, next_wakes: Vec<(QueueId, NextWake)>) {
        // So waiters cannot time out faster than they are unlinked.
        self.process_pending_waiter();
        self.engine.waiters.add(pop.arrival, next_wakes, pop.request.get_wait_kind(), pop);
    }

    pub fn process_pending_waiter(&mut self) {
        let Some((waiter, is_waiting)) = self.engine.waiters.process_pending() else { return };
        self.budget.spend_jobs(waiter.queues.len());
        // SWAPDB takes the registry's entries away from a waiter's database.
        for QueueId { db, key } in waiter.queues.iter().filter(|_| is_waiting) {
            let registry = &self.engine.registry;
            if !registry.contains(*db, key) {
                registry.insert(*db, key, QueueState::new(self.now.timestamp()));
            }
        }
    }

    fn record_lateness(&self, jobs: &[Delivery]) {
        for job in jobs {
            self.engine.metrics.record_delivery(job.due, self.now);
        }
    }

    /// A job can be due just before the timer fires. It belongs to those who waited for it.
    fn serve_before_newcomer(&mut self, keys: &[&Str]) {
        let (waiters, now) = (&self.engine.waiters, self.now.timestamp());
        // In MULTI or a script, other clients must not be served in between.
        if waiters.get_next_wake().is_some_and(|time| time <= now) && self.ctx.may_block() {
            let mut round = Round::new(now);
            for key in keys {
                round.include(waiters, &QueueId::new(self.ctx, key));
            }
            self.serve(round);
        }
    }

    pub fn serve_due_waiters(&mut self) {
        let (waiters, now) = (&self.engine.waiters, self.now.timestamp());
        let queues = waiters.list_due_queues(now, MAX_JOBS);
        // No ACK would be accepted, so each delivery would only use up an attempt.
        let unused_key = queues.first().and_then(|queue| store::unused_key(&queue.key).ok());
        if !self.engine.is_replica() && unused_key.is_some_and(|it| self.ctx.refuses_writes(&it)) {
            return self.engine.rejects_writes_until.set(self.now.after(REJECTED_WRITES_RETRY));
        }
        let mut round = Round::new(now);
        queues.iter().for_each(|queue| round.include(waiters, queue));
        self.serve(round);
    }

    fn serve(&mut self, mut round: Round) {
        let waiters = &self.engine.waiters;
        while !self.budget.is_spent() {
            let Some(turn) = round.next_turn(waiters) else { return };
            let mut deliveries = Deliveries::default();
            let popped = self.pop_for(&turn.waiter.client, &turn.queues, &mut deliveries);
            self.budget.set_slice(usize::MAX);
            self.budget.spend_jobs(turn.waiter.queues.len() / QUEUES_PER_JOB);
            if deliveries.has_found_job() {
                self.record_lateness(&deliveries.jobs);
                self.release(&turn.waiter, Some(Ok(deliveries.jobs)));
            } else if let Err(error) = popped {
                self.budget.spend_jobs(1);
                self.release(&turn.waiter, Some(Err(error)));
            }
            turn.queues.iter().for_each(|queue| round.include(waiters, queue));
        }
    }

    /// `queues` are in one database, and there is at least one.
    fn pop_for(
        &mut self,
        pop: &BlockedPop,
        queues: &[QueueId],
        deliveries: &mut Deliveries,
    ) -> Result<()> {
        let db = queues[0].db;
        if self.ctx.user_of(pop.client_id).is_some_and(|user| !user.may_run(&pop.command, db)) {
            return Err(Error::Revoked);
        }
        self.ctx.select(db);
        for queue in queues {
            if deliveries.is_complete(pop.request) || self.budget.is_spent() {
                break;
            }
            self.budget.set_slice(SLICE.max(pop.request.count));
            let job_count_before = deliveries.jobs.len();
            let request = self.limit_prefetch(pop.request, &queue.key, 1);
            let taken = self.write(&queue.key, |store| {
                store.check_is_not_partitioned()?;
                store.pop_jobs(request, &pop.holder, deliveries);
                Ok(store.next_wake())
            });
            let mut next_wake = match taken {
                Err(Error::Moving) => {
                    NextWake { due: Some(self.now.after(MOVING_RETRY)), ..NextWake::default() }
                }
                taken => taken?,
            };
            if deliveries.jobs.len() == job_count_before {
                if deliveries.has_left_job {
                    self.engine.waiters.defer_watchers(queue, self.now.after(WATCHER_INTERVAL));
                } else if self.budget.maintenance_left() == 0 {
                    // The task wakes the waiters when it has caught up.
                    self.upsert_state(&queue.key, |it| it.request_task(self.now_as_deadline()));
                    next_wake = NextWake::default();
                }
                self.budget.spend_jobs(1);
            }
            self.engine.waiters.set_next_wake(queue, next_wake);
        }
        Ok(())
    }

    /// Ends a wait with this answer, or with none as a timeout does.
    fn release(&mut self, waiter: &Waiter, answer: Option<Result<Vec<Delivery>>>) {
        self.engine.waiters.remove(waiter.arrival);
        waiter.client.answer.set(answer);
        waiter.client.release(self.ctx);
    }

    /// Ends the wait of the first POP on `key` that has this name. Returns whether there was one.
    pub fn unblock(&mut self, key: &Str, name: &Str) -> bool {
        let queue = QueueId::new(self.ctx, key);
        let waiter = self.engine.waiters.find(&queue, |pop| pop.is_named && pop.holder == *name);
        waiter.map(|waiter| self.release(&waiter, None)).is_some()
    }
}
