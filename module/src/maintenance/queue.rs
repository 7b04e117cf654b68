//! The maintenance task of one queue. It applies pending repairs, clears expired jobs out of its
//! waiters' way, removes what `maxdead` or an expiry ends, and sweeps the hash.

use crate::engine::{Deadline, Operation, QueueId, QueueState, Registry};
use crate::error::Error;
use crate::host::Kind;
use crate::queue::{Millis, Timestamp};
use crate::store::{self, Store};

/// While a queue's slot moves, its task is retried after this, plus a millisecond for every so many
/// pending tasks. That bounds the rate of retries.
const MIN_MOVING_RETRY: Millis = Millis(100);
const RETRIES_PER_MILLI: usize = 4;
/// Opening a queue counts as this many jobs.
const OPEN_COST: usize = 10;

/// Runs the task that has the earliest deadline.
pub fn run_first_task(operation: &mut Operation) {
    let registry = &operation.engine.registry;
    let Some(queue) = registry.get_first_scheduled() else { return };
    let (key, now) = (&queue.key, operation.now_as_deadline());
    operation.ctx.select(queue.db);
    let is_hash_rewritten = operation.update_state(key, |it| it.is_hash_rewritten) == Some(true);
    let was_requested = operation.update_state(key, QueueState::start_task) == Some(true);
    let has_waiters = operation.count_waiters(key) > 0;
    // The keys of a queue that has left this node would count as moving for ever.
    let exists =
        store::has_hash(operation.ctx, key) || store::kind_of(operation.ctx, key) == Kind::ZSet;
    let outcome = exists.then(|| {
        operation.remove_from(key, |store| {
            let was_empty = store.is_empty();
            let is_done = !has_waiters || store.check_settings().is_err() || store.catch_up();
            store.remove_expired();
            // The set of a hash that has just been copied here may be yet to come.
            if was_empty && !is_hash_rewritten {
                store.update_marker();
            }
            run_sweep_batch(store, registry, &queue, was_empty, now);
            Ok(is_done)
        })
    });
    operation.budget.spend_jobs(OPEN_COST);

    let retry_at =
        now + MIN_MOVING_RETRY + Millis((registry.count_pending() / RETRIES_PER_MILLI) as u64);
    let is_done = operation.update_state(key, |state| {
        match outcome {
            Some(Ok(true)) if !state.needs_repair() => return true,
            Some(Ok(_)) => state.request_task(now),
            Some(Err(Error::Moving)) => {
                state.request_task(retry_at);
                state.sweep.postpone(retry_at);
            }
            Some(Err(_)) | None => {
                state.cancel_work();
                return true;
            }
        }
        false
    });
    // After an error too, so that the waiters get it.
    if was_requested && is_done == Some(true) {
        operation.wake_waiters(key, Timestamp::AT_ONCE);
    }
}

fn run_sweep_batch(
    store: &mut Store,
    registry: &Registry,
    QueueId { db, key }: &QueueId,
    is_set_missing: bool,
    now: Deadline,
) {
    let batch = registry.update(*db, key, |state| state.sweep.start_batch(now)).flatten();
    let Some((scope, mut cursor, extra_fields)) = batch else { return };
    if is_set_missing && registry.update(*db, key, |it| it.sweep.may_run_without_set) != Some(true)
    {
        // This may be half of a move, so the records stay.
        registry.update(*db, key, QueueState::cancel_work);
        return;
    }
    let fields_in_use = store.sweep(&mut cursor, scope, extra_fields);
    registry.update(*db, key, |state| state.sweep.finish_batch(cursor, fields_in_use, now));
}
