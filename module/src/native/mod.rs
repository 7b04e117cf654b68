//! Follows what native commands do to a queue's keys.
//!
//! The registry is the gate: a command or event for another key costs one lookup. No handler
//! changes a score, as replicas get an event's writes before the command that caused it. Handlers
//! write only the hash, and record the rest for the next operation on that queue.

mod hash_events;
mod rename;
mod set_events;
mod tracker;

use crate::engine::{Engine, Operation};
use crate::host::{Ctx, Incoming, KeyEvent, Str};
use crate::queue::Timestamp;
use crate::store::{self, Origin, SweepScope};
use rename::RenameTracker;
use tracker::CommandTracker;

pub struct NativeCommands {
    commands: CommandTracker,
    renames: RenameTracker,
}

impl NativeCommands {
    pub fn new(ctx: &mut Ctx) -> Self {
        let is_migrate_renamed = !ctx.has_command(c"MIGRATE");
        Self {
            commands: CommandTracker::new(is_migrate_renamed),
            renames: RenameTracker::default(),
        }
    }

    pub fn on_command(&self, engine: &Engine, command: &Incoming) {
        self.commands.record(&engine.registry, command);
    }

    /// Returns whether the event concerned a queue.
    pub fn on_key_event(&self, engine: &Engine, ctx: &mut Ctx, event: KeyEvent, key: &Str) -> bool {
        let name: &[u8] = key;
        // A key can be both a queue and named like the hash of another.
        let hash_owner = match event {
            KeyEvent::ZSet(_) => None,
            _ => store::queue_of_hash(name),
        };
        let is_set = match event {
            KeyEvent::Hash(_) => false,
            _ => is_queue(engine, ctx, event, key, name),
        };
        if let KeyEvent::Generic(b"rename_from") = event {
            self.renames.begin(key, is_set);
        }
        let rename = match event {
            KeyEvent::Generic(b"rename_to") => self.renames.finish(key, is_set),
            _ => None,
        };
        if hash_owner.is_none() && !is_set && rename.is_none() {
            return false;
        }

        let operation = &mut Operation::new(engine, ctx, Origin::Event);
        let is_replaying = operation.ctx.is_replaying();
        if let Some(queue) = hash_owner.map(Str::new) {
            match is_replaying {
                true if hash_events::is_removal(event) => {}
                true => request_check_after_replay(operation, &queue),
                false => hash_events::handle(operation, event, &queue),
            }
            // Settings such as `paused` come and go with the hash.
            operation.wake_waiters(&queue, Timestamp::AT_ONCE);
        }
        match rename {
            _ if is_replaying && is_set => request_check_after_replay(operation, key),
            _ if is_replaying => {}
            Some(rename) => rename::follow(operation, &rename, key),
            None if is_set => set_events::handle(operation, &self.commands, event, key),
            None => {}
        }
        operation.wake_waiters(key, Timestamp::AT_ONCE);
        true
    }
}

#[inline]
fn is_queue(engine: &Engine, ctx: &mut Ctx, event: KeyEvent, key: &Str, name: &[u8]) -> bool {
    let registry = &engine.registry;
    if registry.has_any(name, |_| true) && registry.contains(ctx.db(), name) {
        return true;
    }
    let may_open_keys = matches!(event, KeyEvent::ZSet(_) | KeyEvent::Generic(_));
    let is_undiscovered = !registry.is_complete() && may_open_keys && store::has_hash(ctx, key);
    if is_undiscovered {
        Operation::new(engine, ctx, Origin::Event).request_sweep(key, SweepScope::Full);
    }
    is_undiscovered
}

/// The source of a replayed stream does its own repairs, but may stop partway through them. So the
/// queue is swept once this node can write to it.
fn request_check_after_replay(operation: &Operation, key: &Str) {
    operation.upsert_state(key, |state| {
        state.cancel_work();
        state.has_payloads = false;
        state.sweep.request(SweepScope::Full, operation.now_as_deadline());
    });
}
