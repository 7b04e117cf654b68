//! Events on a queue's hash. DQ's own writes raise none.

use crate::engine::{MissingKey, Operation};
use crate::host::{KeyEvent, Kind, Str};
use crate::store::{self, SweepScope};

/// How many fields are searched for a payload. A sweep later searches them all.
const SAMPLE_AFTER_WRITE: usize = 8;
const SAMPLE_AFTER_ARRIVAL: usize = 128;

pub fn is_removal(event: KeyEvent) -> bool {
    matches!(event, KeyEvent::Expired | KeyEvent::Generic(b"del" | b"move_from" | b"rename_from"))
}

/// `key` is the queue's name.
pub fn handle(operation: &mut Operation, event: KeyEvent, key: &Str) {
    let now = operation.now_as_deadline();
    match event {
        _ if is_removal(event) => {
            operation.update_state(key, |state| {
                state.cancel_work();
                state.is_hash_verified = false;
                if std::mem::take(&mut state.has_payloads) && matches!(event, KeyEvent::Expired) {
                    state.set_missing_key(MissingKey::HashLost, now);
                }
            });
        }
        // It is damage, or one chunk of a copy whose members may be yet to come. So only the groups
        // are repaired, and only for a consumer.
        KeyEvent::Hash(name) => {
            let has_payloads = store::has_payloads(operation.ctx, key, SAMPLE_AFTER_WRITE);
            let has_waiters = operation.count_waiters(key) > 0;
            operation.upsert_state(key, |state| {
                let has_orphans = state.missing_key.take() == Some(MissingKey::SetRemoved);
                let scope = if has_orphans { SweepScope::Full } else { SweepScope::Groups };
                state.sweep.request(scope, now);
                state.sweep.is_suspended |= has_orphans || !has_waiters;
                state.is_hash_rewritten |= name == b"hset";
                state.has_payloads = has_payloads;
                state.request_task(now);
            });
        }
        KeyEvent::Generic(b"restore" | b"copy_to" | b"move_to" | b"rename_to") => {
            let has_set = store::kind_of(operation.ctx, key) == Kind::ZSet;
            let has_payloads = store::has_payloads(operation.ctx, key, SAMPLE_AFTER_ARRIVAL);
            operation.upsert_state(key, |state| {
                state.cancel_work();
                (state.is_hash_rewritten, state.has_payloads) = (true, has_payloads);
                state.request_task(now);
                if has_set {
                    // That set may be about to be replaced by the one that this hash belongs to.
                    state.sweep.request(SweepScope::Full, now);
                    state.sweep.is_suspended = true;
                }
            });
        }
        _ => {}
    }
}
