//! The one path to a queue's keys. Every change of a queue goes through [`Operation::write`].

use super::{MissingKey, Operation, QueueId, QueueState, Registry};
use crate::error::{Error, Result};
use crate::host::{Mode, Str, guard};
use crate::queue::{Counters, LEASE_EXPIRED, Timestamp};
use crate::store::{Changes, Env, Origin, Store, SweepScope};

impl Operation<'_> {
    pub fn read<R>(&mut self, key: &Str, work: impl FnOnce(&mut Store) -> R) -> Result<R> {
        Ok(work(&mut self.open(key, Mode::Read)?))
    }

    /// Opens the queue, lets `work` change it, replicates that, and applies the side effects.
    /// Writes take effect at once, so `work` must make every check before its first.
    pub fn write<R>(&mut self, key: &Str, work: impl FnOnce(&mut Store) -> Result<R>) -> Result<R> {
        self.remove_from(key, |store| {
            store.check_settings()?;
            work(store)
        })
    }

    /// [`Operation::write`] for work that only removes, and so needs no readable settings.
    pub fn remove_from<R>(
        &mut self,
        key: &Str,
        work: impl FnOnce(&mut Store) -> Result<R>,
    ) -> Result<R> {
        if self.engine.is_replica() {
            return Err(Error::Replica);
        }
        let (registry, db, origin) = (&self.engine.registry, self.ctx.db(), self.origin);
        let outcome = guard(|| {
            let mut store = self.open(key, Mode::Write)?;
            // Checked after opening, which can expire a key.
            if origin != Origin::Event && registry.count_pending() > 0 {
                apply_repairs(&mut store, registry, db, key);
            }
            Ok((work(&mut store), store.finish()))
        });
        let (result, changes) = outcome.unwrap_or_else(|panicked| {
            // Each saved job is whole, but the group indexes were not written.
            self.request_sweep(key, SweepScope::Full);
            self.wake_waiters(key, Timestamp::AT_ONCE);
            Err(Error::from(panicked))
        })?;
        self.apply_side_effects(key, db, changes);
        result
    }

    /// Inlined, as a store is large to move.
    #[inline(always)]
    fn open(&mut self, key: &Str, mode: Mode) -> Result<Store<'_>> {
        let env = Env {
            now: self.now,
            origin: self.origin,
            budget: &mut self.budget,
            config: &self.engine.config,
            shared: &self.engine.store,
        };
        Store::open(self.ctx, env, key, mode)
    }

    fn apply_side_effects(&mut self, key: &Str, db: i32, changes: Changes) {
        let Changes { counters, earliest_wake, .. } = changes;
        self.engine.metrics.add_counters(counters);
        // Maintenance is no use of a queue.
        let is_used = counters != Counters::default()
            || self.origin == Origin::Command && earliest_wake.is_some();
        let record = |state: &mut QueueState| self.record_changes(state, &changes, is_used);
        if is_used || changes.needs_sweep || changes.has_orphans {
            self.upsert_state(key, record);
        } else {
            self.engine.registry.update(db, key, record);
        }
        if let Some(time) = earliest_wake {
            self.wake_waiters(key, time);
        }
        if counters.delivered > 0 && self.engine.waiters.count() > 0 {
            self.engine.waiters.defer_watchers(&QueueId::new(self.ctx, key), Timestamp::AT_ONCE);
        }
        for _ in 0..counters.dead {
            self.ctx.notify(c"dq.dead", key);
        }
    }

    fn record_changes(&self, state: &mut QueueState, changes: &Changes, is_used: bool) {
        let now = self.now_as_deadline();
        if is_used {
            state.counters += changes.counters;
            state.used_at = Some(self.now.timestamp());
        }
        let Counters { delivered, acked, expired_leases, .. } = changes.counters;
        if expired_leases > 0 {
            // One crash can end many leases at once.
            state.failures.record_failure(Some(LEASE_EXPIRED), self.now.timestamp(), None);
        }
        if delivered + acked > 0 {
            state.consumer_seen_at = Some(self.now.timestamp());
            state.failures.record_acks(acked);
        }
        state.has_groups |= changes.has_groups;
        state.has_payloads = state.has_payloads && !changes.is_hash_new || changes.has_payloads;
        state.sweep.is_suspended &= self.origin != Origin::Command && !is_used;
        if changes.counters.pushed > 0 {
            state.sweep.record_pushes(changes.counters.pushed as usize, now);
        }
        if changes.needs_sweep {
            state.sweep.request(SweepScope::Full, now);
        }
        if changes.is_emptied {
            (state.has_groups, state.has_payloads) = (false, false);
            // A sweep needs the set, and every record that is left is an orphan.
            if state.sweep.get_scope() == Some(SweepScope::Full) && !state.sweep.is_suspended {
                match changes.has_group_limits {
                    // The state of their rates must stay.
                    true => state.sweep.may_run_without_set = true,
                    false => state.set_missing_key(MissingKey::SetRemoved, now),
                }
            }
        }
        if changes.has_orphans {
            state.sweep.request_without_set(now);
        }
        match changes.maintenance_at.map(|time| self.engine.clock.to_deadline(time)) {
            Some(deadline) if deadline <= now => state.request_task(now),
            Some(deadline) => state.schedule_task(deadline),
            None => {}
        }
    }

    /// The queue has changed, and may have a job at `time`.
    pub fn wake_waiters(&self, key: &Str, time: Timestamp) {
        if self.engine.waiters.count() > 0 {
            self.engine.waiters.wake(&QueueId::new(self.ctx, key), time);
        }
    }
}

/// Catches up with native commands, within the budget. Their events change no score, as replicas
/// would get such a write before the command that caused it.
#[cold]
fn apply_repairs(store: &mut Store, registry: &Registry, db: i32, key: &Str) {
    let limit = store.budget.maintenance_left();
    let take = |state: &mut QueueState| state.needs_repair().then(|| state.take_repairs(limit));
    let Some((missing_key, repairs)) = registry.update(db, key, take).flatten() else { return };
    match missing_key {
        Some(MissingKey::SetRemoved) if store.is_empty() => store.clear_records(),
        Some(MissingKey::HashLost) => _ = store.purge(None),
        _ => store.apply_repairs(&repairs),
    }
}
