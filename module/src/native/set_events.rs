//! Events on a queue's sorted set.

use super::tracker::{CommandKind, CommandTracker};
use crate::engine::{MissingKey, Operation};
use crate::host::{KeyEvent, Kind, Str};
use crate::store::{self, Repair, Store, SweepScope};

pub fn handle(operation: &mut Operation, commands: &CommandTracker, event: KeyEvent, key: &Str) {
    let now = operation.now_as_deadline();
    match event {
        KeyEvent::ZSet(b"zadd" | b"zincr") => {
            free_stale_records(operation, key);
            record_moved_jobs(operation, commands, key);
            mark_if_popped(operation, key);
        }
        KeyEvent::ZSet(name) => {
            if name == b"zrem" {
                free_removed_jobs(operation, commands, key);
            } else {
                // Neither the command nor its event names the members that it removed.
                free_stale_records(operation, key);
                if store::has_hash(operation.ctx, key) {
                    request_full_sweep(operation, key);
                }
            }
            // A pop raises its event after its first member.
            if name.starts_with(b"zpop") || store::kind_of(operation.ctx, key) == Kind::Missing {
                commands.record_emptied_set(key);
            }
        }
        // Unlinking the hash would reset the groups' rates, and rewrite their overrides.
        KeyEvent::Generic(b"del")
            if commands.has_emptied_set(key)
                && operation.read(key, |store| store.settings.has_group_limits()) == Ok(true) =>
        {
            operation.update_state(key, |state| {
                state.sweep.may_run_without_set = state.sweep.get_scope().is_some();
                state.has_payloads = false;
                state.request_task(now);
            });
        }
        KeyEvent::Generic(b"restore" | b"copy_to" | b"move_to") => {
            operation.update_state(key, |state| {
                state.cancel_work();
                state.sweep.request(SweepScope::Full, now);
            });
        }
        // This may be half of a move, so the records stay.
        KeyEvent::Generic(name @ (b"del" | b"move_from"))
            if name == b"move_from" || commands.may_be_migrate(operation, key) =>
        {
            operation.update_state(key, |state| {
                state.cancel_work();
                state.request_task(now);
            });
        }
        KeyEvent::Generic(b"del") | KeyEvent::Expired => {
            operation.update_state(key, |state| state.set_missing_key(MissingKey::SetRemoved, now));
        }
        _ => {}
    }
}

/// A removal shows that the queue is in use, and so not partway through a copy.
fn request_full_sweep(operation: &Operation, key: &Str) {
    operation.upsert_state(key, |state| {
        state.sweep.request(SweepScope::Full, operation.now_as_deadline());
        state.sweep.is_suspended = false;
    });
}

/// If the command has created the set anew, no record in the hash belongs to its members.
fn free_stale_records(operation: &mut Operation, key: &Str) {
    let is_hash_rewritten = operation.update_state(key, |state| {
        let removal = state.missing_key.take_if(|key| *key == MissingKey::SetRemoved);
        removal.map(|_| state.is_hash_rewritten)
    });
    let Some(is_hash_rewritten) = is_hash_rewritten.flatten() else { return };
    let clear = |store: &mut Store| {
        store.clear_records();
        Ok(())
    };
    // A hash that was written just before the old set went may be the new set's.
    if is_hash_rewritten || operation.remove_from(key, clear).is_err() {
        operation.request_sweep(key, SweepScope::Full);
    }
}

/// Keeps a set that has had a consumer listed, for as long as it has members.
fn mark_if_popped(operation: &mut Operation, key: &Str) {
    let is_popped = operation.update_state(key, |state| state.consumer_seen_at.is_some());
    if is_popped == Some(true) && !store::has_hash(operation.ctx, key) {
        // If the slot is moving, the next ZADD or POP does it.
        _ = operation.remove_from(key, |store| {
            store.update_marker();
            Ok(())
        });
    }
}

/// Records a repair for each grouped job that a ZADD has moved.
fn record_moved_jobs(operation: &mut Operation, commands: &CommandTracker, key: &Str) {
    if operation.update_state(key, |state| state.has_groups) == Some(true) {
        process_members(operation, commands, CommandKind::Add, key, |store, id, add_repair| {
            store.is_index_entry_stale(id) && add_repair(Repair::Job(id.clone()))
        });
    }
}

/// Frees the records of a ZREM's members at once, which depends on no rank.
fn free_removed_jobs(operation: &mut Operation, commands: &CommandTracker, key: &Str) {
    process_members(operation, commands, CommandKind::Remove, key, |store, id, add_repair| {
        store.free_if_removed(id, |group| _ = add_repair(Repair::Group(Str::new(group))))
    });
}

/// Passes the members of the command that has just run to `process`, which returns whether it found
/// work. Requests a sweep if that command cannot be identified.
fn process_members(
    operation: &mut Operation,
    commands: &CommandTracker,
    kind: CommandKind,
    key: &Str,
    process: impl Fn(&mut Store, &Str, &dyn Fn(Repair) -> bool) -> bool,
) {
    if !store::has_hash(operation.ctx, key) {
        return;
    }
    let (registry, db) = (&operation.engine.registry, operation.ctx.db());
    let (now, is_in_transaction) = (operation.now_as_deadline(), operation.ctx.is_in_transaction());
    let add_repair =
        |repair| registry.update(db, key, |it| it.add_repair(repair, now)) == Some(true);
    let is_identified = operation.remove_from(key, |store| {
        Ok(commands.identify(kind, key, is_in_transaction, |ids| {
            ids.iter().filter(|id| process(store, id, &add_repair)).count() > 0
        }))
    });
    if is_identified != Ok(true) {
        match kind {
            CommandKind::Add => operation.request_sweep(key, SweepScope::Groups),
            CommandKind::Remove => request_full_sweep(operation, key),
        }
    }
}
