//! Makes the hash follow when RENAME moves a queue's sorted set.

use std::cell::Cell;
use std::slice;

use crate::engine::{Operation, QueueState};
use crate::error::Error;
use crate::host::{Kind, Str, log, quote};
use crate::store::{self, SweepScope};

/// Pairs the two events of a RENAME.
#[derive(Default)]
pub struct RenameTracker {
    /// The old name, and whether it is a queue's.
    source: Cell<Option<(Str, bool)>>,
    /// The old and the new name, of the last key that RENAME gave the name of a queue's hash.
    renamed_hash: Cell<Option<(Str, Str)>>,
}

pub struct Rename {
    old_key: Str,
    /// A tool that replays a replication stream renames the hash itself, just before.
    is_hash_renamed: bool,
}

impl RenameTracker {
    pub fn begin(&self, old_key: &Str, is_queue: bool) {
        self.source.set(Some((old_key.clone(), is_queue)));
    }

    /// `None` if neither name is a queue's.
    pub fn finish(&self, new_key: &Str, is_queue: bool) -> Option<Rename> {
        let (old_key, was_queue) = self.source.take()?;
        let rename = (was_queue || is_queue).then(|| {
            let previous = self.renamed_hash.take();
            let hashes = store::hash_of(&old_key).zip(store::hash_of(new_key));
            let is_hash_renamed = previous.is_some() && previous == hashes;
            Rename { old_key: old_key.clone(), is_hash_renamed }
        });
        if store::queue_of_hash(new_key).is_some() {
            self.renamed_hash.set(Some((old_key, new_key.clone())));
        }
        rename
    }
}

/// Runs inside RENAME, so that no command sees the queue under two names.
pub fn follow(operation: &mut Operation, Rename { old_key, is_hash_renamed }: &Rename, key: &Str) {
    if store::kind_of(operation.ctx, key) != Kind::ZSet {
        return;
    }
    operation.update_state(key, QueueState::cancel_work);
    // While a slot is being copied here, the hash's RENAME comes from the source node too.
    let is_importing = operation.engine.config.is_cluster
        && operation.ctx.call(c"EXISTS", slice::from_ref(key)).is_none();
    let has_hash = store::has_hash(operation.ctx, old_key)
        || !is_hash_renamed && store::has_hash(operation.ctx, key);
    if has_hash
        && !is_importing
        && let Err(error) = operation.remove_from(key, |store| store.take_hash_of(old_key))
    {
        operation.update_state(old_key, QueueState::cancel_work);
        let remedy = match error {
            Error::Moving => "its slot is moving, so rename its hash by hand".into(),
            _ => format!("its hash cannot follow, so rename it back: {error}"),
        };
        let (db, old_key, key) = (operation.ctx.db(), quote(old_key), quote(key));
        return log(&format!("{old_key} in database {db} was renamed to {key}, but {remedy}"));
    }
    if let Some(state) = operation.unregister(old_key) {
        operation.engine.registry.insert(operation.ctx.db(), key, state);
    }
    operation.request_sweep(key, SweepScope::Full);
}
