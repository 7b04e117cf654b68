//! REDRIVE, PURGE, DROP, CONFIG and `maxdead`: changes to many jobs, a bounded step at a time.

use super::{Store, score};
use crate::host::Str;
use crate::queue::{Job, Rules, Settings, State, StoredState, Timestamp};

impl Store<'_> {
    /// Changes up to `limit` jobs in `state`, lowest score first. Returns how many.
    fn change_all(
        &mut self,
        state: State,
        limit: usize,
        mut change: impl FnMut(&mut Rules, &mut Option<Job>),
    ) -> usize {
        let now = self.now;
        let limit = limit.min(self.budget.maintenance_left());
        let mut members: Vec<(Str, f64)> = Vec::new();
        for scores in self.scores_in(state) {
            members.extend(self.lowest(scores, limit - members.len()));
        }
        let count = members.len();
        for (id, score) in members {
            let row = self.row_at(id, score);
            let mut entry = row.entry(now);
            change(&mut self.rules, &mut entry.job);
            self.save(entry);
        }
        self.budget.spend_maintenance(count);
        self.balance_groups();
        count
    }

    pub fn redrive(&mut self, limit: usize) -> usize {
        let now = self.now;
        let oldest = self.lowest(score::DEAD, limit.min(self.budget.maintenance_left()));
        let rows: Vec<_> = oldest.into_iter().map(|(id, score)| self.row_at(id, score)).collect();
        for row in &rows {
            // The set orders deaths in one millisecond by id, and a group's index knows better.
            let first_of_group =
                row.job(now).and_then(|job| self.first_dead(job.get_index_entry()?.group));
            self.redrive_one(first_of_group.unwrap_or_else(|| row.id.clone()));
        }
        self.budget.spend_maintenance(rows.len());
        self.balance_groups();
        rows.len()
    }

    /// Redrives those of the ids that are dead, and a group's in their order. Returns how many.
    pub fn redrive_ids(&mut self, ids: &[Str]) -> usize {
        let mut ids = ids.to_vec();
        ids.sort_by_cached_key(|id| {
            let row = self.row(id.clone());
            row.job(self.now)
                .and_then(|job| job.get_index_entry())
                .map(|index_entry| index_entry.position)
        });
        ids.into_iter().filter(|id| self.redrive_one(id.clone())).count()
    }

    /// Returns whether the job was dead.
    fn redrive_one(&mut self, id: Str) -> bool {
        let row = self.row(id);
        let mut entry = row.entry(self.now);
        let Some(job @ Job { stored_state: StoredState::Dead(_), .. }) = &mut entry.job else {
            return false;
        };
        job.restart(StoredState::Waiting(self.now.timestamp()), self.now);
        self.save(entry);
        true
    }

    /// Removes those of the ids that are in `state`, or with `None` in any. Returns how many.
    pub fn purge_ids(&mut self, state: Option<State>, ids: &[Str]) -> usize {
        let mut removed = 0;
        for id in ids {
            let row = self.row(id.clone());
            let mut entry = row.entry(self.now);
            let found = entry.job.take().map(|job| job.stored_state.state(self.now));
            if found.is_some() && state.is_none_or(|state| found == Some(state)) {
                self.save(entry);
                removed += 1;
            }
        }
        self.balance_groups();
        removed
    }

    /// Removes the jobs and the settings. Returns how many jobs.
    pub fn drop_queue(&mut self) -> usize {
        self.settings = Settings::default();
        self.write_settings();
        self.purge(None)
    }

    /// Removes jobs in `state`, or with `None` every job. Returns how many.
    pub fn purge(&mut self, state: Option<State>) -> usize {
        let jobs = self.keys.jobs();
        let Some(state) = state else {
            let forgotten = self.keys.count(&score::forgotten(self.now));
            if jobs > 0 {
                self.keys.unlink_zset();
            }
            self.clear_records();
            return jobs - forgotten;
        };
        self.change_all(state, usize::MAX, |_, job| *job = None)
    }

    pub fn configure(&mut self, settings: Settings) {
        if settings != self.settings {
            self.rules.defaults = settings.or_defaults(self.config.defaults());
            let is_new_limit =
                settings.get_group_limits(None) != self.settings.get_group_limits(None);
            self.settings = settings;
            self.write_settings();
            self.earliest_written = Timestamp::AT_ONCE;
            self.drop_excess_dead();
            if is_new_limit && !self.is_empty() {
                self.start_sweep();
            }
        }
    }

    /// Drops the oldest dead jobs beyond `maxdead`, and leaves the rest of them to the timer.
    pub fn drop_excess_dead(&mut self) {
        let Some(max_dead) = self.settings.max_dead else { return };
        let excess = self.count(State::Dead).saturating_sub(max_dead as usize);
        let dropped = self.change_all(State::Dead, excess, |rules, slot| {
            *slot = slot.as_ref().and_then(|job| job.to_remembered_id(rules.now));
        });
        self.rules.counters.dropped_dead += dropped as u64;
        if dropped < excess {
            self.maintenance_at = self.now.timestamp();
        }
    }
}
