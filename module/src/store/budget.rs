//! The bound on one operation's work.
//!
//! The server runs nothing else while a command or a tick of the timer runs. So whatever an operation
//! does beyond the jobs that it was handed is counted, and it stops at about a thousand jobs or
//! 16 MiB. What is left is done by a later operation, after other clients have had their turn.

use crate::queue::Glob;

/// The most jobs that one operation changes unasked, and that one reply holds.
pub const MAX_JOBS: usize = 1000;
/// An operation stops reading jobs once it is past this.
pub const MAX_BYTES: usize = 16 << 20;

/// In the timer, a job that is changed but not delivered counts as this many. Such work is not
/// urgent, and shorter ticks hold other clients up less.
const MAINTENANCE_COST_IN_TIMER: usize = 4;

/// A step of matching a pattern takes as long as copying this many bytes.
const BYTES_PER_MATCH_STEP: usize = 16;

/// What began an operation.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// The server has routed it here, which shows that it serves the slot.
    Command,
    Event,
    Timer,
}

pub struct Budget {
    jobs_left: usize,
    bytes_spent: usize,
    /// What a job counts as that is changed, but not delivered.
    maintenance_cost: usize,
    /// How many such jobs one queue may still take, while others wait for their turn.
    slice_left: usize,
}

impl Budget {
    pub fn new(origin: Origin) -> Self {
        let maintenance_cost = if origin == Origin::Timer { MAINTENANCE_COST_IN_TIMER } else { 1 };
        Self { jobs_left: MAX_JOBS, bytes_spent: 0, maintenance_cost, slice_left: usize::MAX }
    }

    pub fn jobs_left(&self) -> usize {
        self.jobs_left
    }

    /// How many more jobs it may change without delivering them.
    pub fn maintenance_left(&self) -> usize {
        self.jobs_left.div_ceil(self.maintenance_cost).min(self.slice_left)
    }

    /// From now on it may change only so many jobs without delivering them.
    pub fn set_slice(&mut self, jobs: usize) {
        self.slice_left = jobs;
    }

    pub fn is_slice_spent(&self) -> bool {
        self.slice_left == 0
    }

    pub fn has_room_for_bytes(&self) -> bool {
        self.bytes_spent <= MAX_BYTES
    }

    pub fn is_spent(&self) -> bool {
        self.jobs_left == 0 || !self.has_room_for_bytes()
    }

    pub fn spend_jobs(&mut self, jobs: usize) {
        self.jobs_left = self.jobs_left.saturating_sub(jobs);
    }

    /// For jobs that were changed, but not delivered.
    pub fn spend_maintenance(&mut self, jobs: usize) {
        self.slice_left = self.slice_left.saturating_sub(jobs);
        self.spend_jobs(jobs * self.maintenance_cost);
    }

    /// Matches, and counts the work.
    pub fn matches(&mut self, pattern: Glob, text: &[u8]) -> bool {
        let (is_match, work) = pattern.matches(text);
        self.spend_bytes(work * BYTES_PER_MATCH_STEP);
        is_match
    }

    pub fn spend_bytes(&mut self, bytes: usize) {
        self.bytes_spent += bytes;
    }
}
