//! Catches up with what time alone has done to a queue's jobs.

use foldhash::HashSet;

use super::{Store, score};
use crate::host::Str;
use crate::queue::{Millis, Rules, StoredState};

/// A push at `maxlen` looks this far past the number of jobs that it needs room for.
const LOOK_AHEAD: usize = 100;
/// Reading one of those counts as this many bytes, which bounds the reads of an MPUSH with EACH.
const LOOK_AHEAD_BYTES_PER_JOB: usize = 4096;
/// A done id is removed this long after its time, so that one tick takes many.
pub const FORGET_LAG: Millis = Millis(100);

impl Store<'_> {
    /// Resolves the job, and returns whether that changed it.
    pub(super) fn resolve(&mut self, id: Str, score: f64) -> bool {
        let row = self.row_at(id, score);
        let mut entry = row.entry(self.now);
        let has_changed = entry.job.as_mut().is_some_and(|job| self.rules.resolve(job));
        if has_changed {
            self.save(entry);
        }
        has_changed
    }

    /// Clears ended leases and expired jobs out of the way of the next delivery, within the
    /// budget. Returns whether it is done.
    pub fn catch_up(&mut self) -> bool {
        self.resolve_ended_leases();
        // Each job of a group that expires makes the next ready.
        loop {
            let mut resolved = 0;
            for (id, score) in self.due_by(self.now.timestamp(), self.budget.maintenance_left()) {
                if !self.resolve(id, score) {
                    break;
                }
                resolved += 1;
            }
            self.budget.spend_maintenance(resolved);
            self.balance_groups();
            if resolved == 0 {
                break;
            }
        }
        self.budget.maintenance_left() > 0
    }

    /// Runs the timers of groups. Removes dead jobs beyond `maxdead` and done jobs whose time is up,
    /// within the budget, and notes when there will be more.
    pub fn remove_expired(&mut self) {
        self.run_due_timers();
        self.drop_excess_dead();
        self.remove_expired_done(usize::MAX);
        if let Some(end) = self.first_time(score::DONE) {
            // Never in the past, or this queue would always be first in line.
            self.maintenance_at =
                self.maintenance_at.min((end + FORGET_LAG).max(self.now.timestamp()));
        }
    }

    pub(super) fn remove_expired_done(&mut self, limit: usize) {
        let limit = limit.min(self.budget.maintenance_left());
        let expired = self.lowest(score::forgotten(self.now), limit);
        self.budget.spend_maintenance(expired.len());
        for (id, score) in expired {
            let row = self.row_at(id, score);
            self.save(row.entry(self.now));
        }
    }

    /// Sends at least `needed` jobs dead whose time is up, other than `spared`. If it finds too
    /// few, it changes nothing and returns false.
    pub(super) fn expire_for_room(&mut self, needed: usize, spared: &HashSet<&Str>) -> bool {
        let now = self.now;
        if needed > self.budget.maintenance_left() || !self.budget.has_room_for_bytes() {
            return false;
        }
        let [.., ended] = score::due_by(now.timestamp());
        let mut doomed = self.due_by(now.timestamp(), needed + LOOK_AHEAD);
        doomed.extend(self.lowest(ended, needed + LOOK_AHEAD));
        let mut trial = Rules::new(now, self.rules.defaults.clone());
        doomed.retain(|(id, score)| {
            let row = self.row_at(id.clone(), *score);
            self.budget.spend_bytes(LOOK_AHEAD_BYTES_PER_JOB + row.size());
            row.job(now).filter(|_| !spared.contains(&*id)).is_some_and(|mut job| {
                trial.resolve(&mut job) && matches!(job.stored_state, StoredState::Dead(_))
            })
        });
        doomed.truncate(self.budget.maintenance_left());
        if doomed.len() < needed {
            return false;
        }
        self.budget.spend_maintenance(doomed.len());
        for (id, score) in doomed {
            self.resolve(id, score);
        }
        true
    }
}
