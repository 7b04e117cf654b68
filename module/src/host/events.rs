//! What the server tells the module.

use std::ffi::{CStr, c_char, c_int, c_void};

use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent, RedisModuleString};

use super::module::{Instance, with_instance};
use super::{Ctx, OK, Str, guard};

/// A native command changed a key. It holds the event's name, such as `zadd`.
#[derive(Clone, Copy)]
pub enum KeyEvent<'a> {
    /// From a sorted set command.
    ZSet(&'a [u8]),
    /// From a command for any type, such as DEL, RENAME or RESTORE.
    Generic(&'a [u8]),
    /// From a hash command.
    Hash(&'a [u8]),
    /// The key was loaded from a file or a primary.
    Loaded,
    /// The key has expired or was evicted. This can come from inside a lookup, so its handler must
    /// not open a key.
    Expired,
}

#[derive(Clone, Copy)]
pub enum ServerEvent {
    /// A load of whole databases has begun or ended. If keys were not reported, no
    /// [`KeyEvent`] came for them.
    Loading {
        are_keys_reported: bool,
    },
    Swapped(c_int, c_int),
    RoleChanged {
        is_replica: bool,
    },
    ConfigChanged,
}

pub(super) fn subscribe_to_generic(ctx: &Ctx) {
    subscribe_to_keys(ctx, raw::REDISMODULE_NOTIFY_GENERIC);
}

pub(super) fn subscribe_to_loaded(ctx: &Ctx) {
    subscribe_to_keys(ctx, raw::REDISMODULE_NOTIFY_LOADED);
}

fn subscribe_to_keys(ctx: &Ctx, classes: c_int) {
    // SAFETY: the context is live, and the server drops the subscription when we unload.
    unsafe { api!(RedisModule_SubscribeToKeyspaceEvents)(ctx.0, classes, Some(on_key)) };
}

/// To all the events that come from the caller's own database.
pub(super) fn subscribe(ctx: &Ctx) {
    subscribe_to_keys(ctx, raw::REDISMODULE_NOTIFY_ZSET | raw::REDISMODULE_NOTIFY_HASH);
    // A handler can expire a key, and the server does not nest events of one subscription.
    subscribe_to_keys(ctx, raw::REDISMODULE_NOTIFY_EXPIRED | raw::REDISMODULE_NOTIFY_EVICTED);
    // SAFETY: the context is live, and the server drops the subscriptions when we unload.
    unsafe {
        for id in [
            raw::REDISMODULE_EVENT_SWAPDB,
            raw::REDISMODULE_EVENT_LOADING,
            raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED,
            raw::REDISMODULE_EVENT_CONFIG,
            raw::REDISMODULE_EVENT_CRON_LOOP,
        ] {
            let event = RedisModuleEvent { id, dataver: 1 };
            api!(RedisModule_SubscribeToServerEvent)(ctx.0, event, Some(on_server));
        }
    }
}

unsafe extern "C" fn on_key(
    ctx: *mut RedisModuleCtx,
    class: c_int,
    name: *const c_char,
    key: *mut RedisModuleString,
) -> c_int {
    // SAFETY: the server passes a C string and a key that live through this call.
    let (name, key) = unsafe { (CStr::from_ptr(name).to_bytes(), &Str::borrow(&key, 1)[0]) };
    let event = match class {
        raw::REDISMODULE_NOTIFY_ZSET => KeyEvent::ZSet(name),
        raw::REDISMODULE_NOTIFY_GENERIC => KeyEvent::Generic(name),
        raw::REDISMODULE_NOTIFY_HASH => KeyEvent::Hash(name),
        raw::REDISMODULE_NOTIFY_LOADED => KeyEvent::Loaded,
        _ => KeyEvent::Expired,
    };
    let mut ctx = Ctx::new(ctx);
    // SAFETY: this is a callback.
    _ = unsafe {
        with_instance(|instance| {
            if guard(|| instance.module.on_key_event(&mut ctx, event, key)) != Ok(false) {
                instance.update_alarm();
            }
            if let Some(db_guard) = &instance.db_guard {
                db_guard.borrow_mut().after_event(&mut ctx, name, key);
            }
        })
    };
    OK
}

unsafe extern "C" fn on_server(
    _: *mut RedisModuleCtx,
    event: RedisModuleEvent,
    subevent: u64,
    data: *mut c_void,
) {
    let run = |instance: &Instance| {
        let event = match event.id {
            // It starts the alarm after loading, if no other callback has.
            raw::REDISMODULE_EVENT_CRON_LOOP => return instance.update_alarm(),
            raw::REDISMODULE_EVENT_CONFIG => ServerEvent::ConfigChanged,
            raw::REDISMODULE_EVENT_LOADING => {
                ServerEvent::Loading { are_keys_reported: instance.db_guard.is_none() }
            }
            raw::REDISMODULE_EVENT_SWAPDB => {
                // SAFETY: this event comes with this data.
                let swap = unsafe { *data.cast::<raw::RedisModuleSwapDbInfo>() };
                ServerEvent::Swapped(swap.dbnum_first, swap.dbnum_second)
            }
            _ => ServerEvent::RoleChanged {
                is_replica: subevent == raw::REDISMODULE_EVENT_REPLROLECHANGED_NOW_REPLICA,
            },
        };
        instance.module.on_server_event(event);
        instance.update_alarm();
    };
    // SAFETY: this is a callback.
    _ = unsafe { with_instance(run) };
}
