//! When a queue's hash is swept, and how far that has come.

use std::mem;

use super::Deadline;
use crate::host::Cursor;
use crate::queue::Millis;
use crate::store::SweepScope;

/// Requests within this time share one pass.
const COALESCE: Millis = Millis(25);
/// After a pass, the next waits a millisecond for so many fields that were in use. So steady
/// removals from a large queue take a small share of the server's time.
const FIELDS_PER_MILLI_OF_COOLDOWN: usize = 100;
/// Pushes end the cooldown once there are this many, and a quarter as many as fields in use. That
/// keeps orphaned records in proportion to the queue.
const MIN_PUSHES_PER_PASS: usize = 1000;
/// Each push adds this many fields to the next batch, so that a pass keeps pace.
const FIELDS_PER_PUSH: usize = 8;

#[derive(Default)]
pub struct SweepState {
    /// No batch runs until a command uses the queue: its keys may be partway through a copy.
    pub is_suspended: bool,
    /// DQ itself has removed the last job, so the set is not missing because of a move.
    pub may_run_without_set: bool,
    /// The scope of the next pass.
    requested: Option<SweepScope>,
    /// The scope of the pass in progress.
    running: Option<SweepScope>,
    cursor: Option<Cursor>,
    not_before: Deadline,
    /// Found by the running or the last pass.
    fields_in_use: usize,
    /// Since the last batch.
    push_count: usize,
}

impl SweepState {
    pub fn get_deadline(&self) -> Option<Deadline> {
        (self.get_scope().is_some() && !self.is_suspended).then_some(self.not_before)
    }

    /// The widest scope of the work that is left.
    pub fn get_scope(&self) -> Option<SweepScope> {
        self.requested.max(self.running)
    }

    pub fn request_without_set(&mut self, now: Deadline) {
        self.request(SweepScope::Full, now);
        (self.may_run_without_set, self.is_suspended) = (true, false);
    }

    pub fn request(&mut self, scope: SweepScope, now: Deadline) {
        if self.get_scope().is_none() {
            self.postpone(now + COALESCE);
        }
        self.requested = self.requested.max(Some(scope));
    }

    pub fn postpone(&mut self, deadline: Deadline) {
        self.not_before = self.not_before.max(deadline);
    }

    pub fn record_pushes(&mut self, count: usize, now: Deadline) {
        if self.get_scope().is_some() {
            self.push_count += count;
            if self.push_count >= MIN_PUSHES_PER_PASS.max(self.fields_in_use / 4) {
                self.not_before = self.not_before.min(now);
            }
        }
    }

    /// If a batch is due, returns its scope, its cursor, and how many fields it may read beyond the
    /// budget. [`SweepState::finish_batch`] must follow.
    pub fn start_batch(&mut self, now: Deadline) -> Option<(SweepScope, Cursor, usize)> {
        self.get_deadline().filter(|&deadline| deadline <= now)?;
        let push_count = mem::take(&mut self.push_count);
        if let Some(scope) = self.running {
            return Some((scope, self.cursor.take()?, FIELDS_PER_PUSH * push_count));
        }
        (self.running, self.fields_in_use) = (self.requested.take(), 0);
        Some((self.running?, Cursor::default(), 0))
    }

    pub fn finish_batch(&mut self, cursor: Cursor, fields_in_use: usize, now: Deadline) {
        self.fields_in_use += fields_in_use;
        if cursor.is_done() {
            self.running = None;
            self.may_run_without_set &= self.requested.is_some();
            self.not_before = now
                + Millis((self.fields_in_use / FIELDS_PER_MILLI_OF_COOLDOWN) as u64).max(COALESCE);
        } else {
            (self.cursor, self.not_before) = (Some(cursor), now);
        }
    }
}
