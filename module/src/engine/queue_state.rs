//! What DQ remembers of one queue, in its registry entry.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::Deadline;
use super::failures::RecentFailures;
use super::sweep_state::SweepState;
use crate::queue::{Counters, Millis, Timestamp};
use crate::store::{Repair, SweepScope};

/// An empty queue is listed for this long after its last use.
pub const RETENTION: Millis = Millis(600_000);
/// Beyond this many pending repairs, a sweep does the rest.
const MAX_REPAIRS: usize = 65_536;

#[derive(Default)]
pub struct QueueState {
    pub counters: Counters,
    pub counted_since: Timestamp,
    /// The time of its last write or POP.
    pub used_at: Option<Timestamp>,
    /// The time of its last POP, delivery, ack or nack.
    pub consumer_seen_at: Option<Timestamp>,
    pub failures: RecentFailures,
    /// Its hash is known not to be another application's.
    pub is_hash_verified: bool,
    pub has_groups: bool,
    /// Its hash has held a payload since it was created, or since the queue was last empty.
    pub has_payloads: bool,
    /// A MIGRATE has named its sorted set, and may not have run yet.
    pub is_named_by_migrate: bool,
    /// A native command has added to its hash since its last maintenance task.
    pub is_hash_rewritten: bool,
    pub missing_key: Option<MissingKey>,
    pub sweep: SweepState,
    repairs: IndexSet<Repair, RandomState>,
    task_deadline: Option<Deadline>,
    /// The task has work now, as opposed to a future expiry.
    is_task_pending: bool,
}

/// One of the queue's two keys is gone.
#[derive(Clone, Copy, PartialEq)]
pub enum MissingKey {
    /// The records must go too: at the next operation, so that a restore of the set in the same
    /// transaction or pipeline can still claim them.
    SetRemoved,
    /// The payloads have expired or were evicted, so the set must go too.
    HashLost,
}

impl QueueState {
    pub fn new(now: Timestamp) -> Self {
        Self { counted_since: now, ..Self::default() }
    }

    pub fn is_in_use(&self, now: Timestamp) -> bool {
        self.used_at.is_some_and(|time| time + RETENTION > now)
    }

    /// The deadline of its maintenance task, and whether that counts as pending.
    pub(super) fn get_schedule(&self) -> (Option<Deadline>, bool) {
        let sweep = self.sweep.get_deadline();
        let deadline = self.task_deadline.into_iter().chain(sweep).min();
        (deadline, self.is_task_pending || sweep.is_some() || self.needs_repair())
    }

    /// Schedules the maintenance task for an expiry at `deadline`.
    pub fn schedule_task(&mut self, deadline: Deadline) {
        self.task_deadline = Some(self.task_deadline.map_or(deadline, |set| set.min(deadline)));
    }

    /// Schedules the maintenance task for work that exists already.
    pub fn request_task(&mut self, deadline: Deadline) {
        self.schedule_task(deadline);
        self.is_task_pending = true;
    }

    /// Unschedules the maintenance task, and returns whether it had been requested.
    pub fn start_task(&mut self) -> bool {
        (self.task_deadline, self.is_hash_rewritten) = (None, false);
        std::mem::take(&mut self.is_task_pending)
    }

    /// Discards work that a change of a whole key has made obsolete.
    pub fn cancel_work(&mut self) {
        (self.missing_key, self.sweep, self.repairs) = Default::default();
    }

    pub fn set_missing_key(&mut self, missing_key: MissingKey, now: Deadline) {
        self.cancel_work();
        self.missing_key = Some(missing_key);
        (self.has_groups, self.has_payloads) = (false, false);
        self.request_task(now);
    }

    /// Returns false if the repair was pending already.
    pub fn add_repair(&mut self, repair: Repair, now: Deadline) -> bool {
        self.request_task(now);
        if self.repairs.len() == MAX_REPAIRS {
            self.sweep.request(SweepScope::Groups, now);
            return true;
        }
        self.repairs.insert(repair)
    }

    /// Whether the next operation must first catch up with native commands.
    pub fn needs_repair(&self) -> bool {
        !self.repairs.is_empty() || self.missing_key.is_some()
    }

    /// Removes what [`QueueState::needs_repair`] reports, with at most `limit` repairs.
    pub(super) fn take_repairs(&mut self, limit: usize) -> (Option<MissingKey>, Vec<Repair>) {
        let repairs = match limit < self.repairs.len() {
            true => self.repairs.drain(..limit).collect(),
            false => std::mem::take(&mut self.repairs).into_iter().collect(),
        };
        (self.missing_key.take(), repairs)
    }
}
