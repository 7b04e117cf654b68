//! An operation's access to the registry, in the selected database.

use super::{Operation, QueueId, QueueState};
use crate::host::Str;
use crate::store::{self, Budget, SweepScope};

impl Operation<'_> {
    /// `None` if `key` is not registered.
    pub fn update_state<R>(
        &self,
        key: &[u8],
        change: impl FnOnce(&mut QueueState) -> R,
    ) -> Option<R> {
        self.engine.registry.update(self.ctx.db(), key, change)
    }

    /// Registers `key` if necessary, and changes its state.
    pub fn upsert_state(&self, key: &[u8], mut change: impl FnMut(&mut QueueState)) {
        if self.update_state(key, &mut change).is_none() {
            let mut state = QueueState::new(self.now.timestamp());
            change(&mut state);
            self.engine.registry.insert(self.ctx.db(), key, state);
        }
    }

    pub fn request_sweep(&self, key: &[u8], scope: SweepScope) {
        self.upsert_state(key, |state| state.sweep.request(scope, self.now_as_deadline()));
    }

    /// Removes the queue's state. A key that has waiters stays registered, so that events wake them.
    pub fn unregister(&self, key: &Str) -> Option<QueueState> {
        let state = self.engine.registry.remove(self.ctx.db(), key);
        if self.count_waiters(key) > 0 {
            self.upsert_state(key, |_| {});
        }
        state
    }

    pub fn count_waiters(&self, key: &Str) -> usize {
        self.engine.waiters.count_on(&QueueId::new(self.ctx, key))
    }

    /// Whether a registered key is a queue now.
    fn is_queue(&mut self, key: &Str) -> bool {
        let now = self.now.timestamp();
        let (is_in_use, is_verified) = self
            .update_state(key, |state| (state.is_in_use(now), state.is_hash_verified))
            .unwrap_or_default();
        if is_in_use || self.count_waiters(key) > 0 {
            return true;
        }
        if is_verified {
            return store::has_hash(self.ctx, key);
        }
        let is_own = store::has_own_hash(self.ctx, key, &mut self.budget);
        self.update_state(key, |state| state.is_hash_verified = is_own);
        is_own
    }

    /// Examines up to `count` keys after `cursor`. Returns the next cursor, and the queues that pass
    /// `filter`.
    pub fn list_queues(
        &mut self,
        mut cursor: u64,
        count: usize,
        mut filter: impl FnMut(&Str, &mut Budget) -> bool,
    ) -> (u64, Vec<Str>) {
        let mut keys = Vec::new();
        for examined_count in 0.. {
            let next = self.engine.registry.get_next(self.ctx.db(), cursor);
            let Some((number, key)) = next else { return (0, keys) };
            if examined_count == count || self.budget.is_spent() {
                break;
            }
            cursor = number;
            self.budget.spend_bytes(key.len());
            if filter(&key, &mut self.budget) && self.is_queue(&key) {
                keys.push(key);
            }
        }
        (cursor, keys)
    }
}
