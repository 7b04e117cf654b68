//! Removes queues that are gone from the registry, so that its memory stays bounded.

use crate::engine::{Deadline, Operation, QueueState, RETENTION, Registry, RegistryCursor};
use crate::store;

/// Examining a queue counts as this many jobs.
const QUEUE_COST: usize = 2;
/// Each queue that was added since the last batch extends the next by this many, up to a limit.
const QUEUES_PER_ADDED: u64 = 4;
const MAX_EXTRA_QUEUES: u64 = 4000;
/// The most memory for empty queues that are in use. Beyond it, the oldest are removed.
const MAX_EMPTY_BYTES: usize = 12 << 20;
const BYTES_PER_QUEUE: usize = 480;
/// A pass starts early once the registry has grown by a quarter, and by at least this.
const MIN_GROWTH: usize = 1000;

/// Passes over the registry, from the newest queue to the oldest.
#[derive(Clone, Copy, Default)]
pub struct RegistryGc {
    deadline: Deadline,
    /// `None` between passes.
    cursor: Option<RegistryCursor>,
    /// By the running or the last pass.
    kept_count: usize,
    empty_bytes: usize,
    /// [`Registry::count_added`] at the last batch.
    added_count: u64,
}

impl RegistryGc {
    fn has_grown(&self, registry: &Registry) -> bool {
        self.cursor.is_none()
            && registry.len() > self.kept_count + MIN_GROWTH.max(self.kept_count / 4)
    }

    pub fn is_pending(&self, registry: &Registry) -> bool {
        self.cursor.is_some() || self.has_grown(registry)
    }

    pub fn get_deadline(&self, registry: &Registry) -> Option<Deadline> {
        match self.has_grown(registry) {
            true => Some(Deadline::AT_ONCE),
            false => (self.cursor.is_some() || registry.len() > 0).then_some(self.deadline),
        }
    }

    pub fn run_batch(mut self, operation: &mut Operation) -> Self {
        let (registry, now) = (&operation.engine.registry, operation.now);
        let added_count = registry.count_added();
        let mut limit = operation.budget.jobs_left().div_ceil(QUEUE_COST);
        match self.cursor {
            Some(_) => {
                let extra = QUEUES_PER_ADDED * (added_count - self.added_count);
                limit += extra.min(MAX_EXTRA_QUEUES) as usize;
            }
            None => self = Self::default(),
        }
        (self.added_count, self.deadline) = (added_count, operation.now_as_deadline());
        for _ in 0..limit {
            let previous = registry.get_previous(self.cursor.unwrap_or(RegistryCursor::END));
            let Some((cursor, queue)) = previous else {
                registry.shrink();
                return Self { cursor: None, deadline: self.deadline + RETENTION, ..self };
            };
            self.cursor = Some(cursor);
            operation.budget.spend_jobs(QUEUE_COST);
            operation.ctx.select(queue.db);
            let is_live = operation.count_waiters(&queue.key) > 0
                || store::has_hash(operation.ctx, &queue.key);
            // A set that has had a consumer is a queue again with its next ZADD.
            let is_in_use =
                |it: &QueueState| it.consumer_seen_at.is_some() || it.is_in_use(now.timestamp());
            let (needs_repair, is_in_use) = operation
                .update_state(&queue.key, |it| (it.needs_repair(), is_in_use(it)))
                .unwrap_or_default();
            let empty_bytes = self.empty_bytes + BYTES_PER_QUEUE + queue.key.len();
            if is_live || needs_repair {
                self.kept_count += 1;
            } else if is_in_use && empty_bytes <= MAX_EMPTY_BYTES {
                (self.kept_count, self.empty_bytes) = (self.kept_count + 1, empty_bytes);
            } else {
                registry.remove(queue.db, &queue.key);
            }
        }
        self
    }
}
