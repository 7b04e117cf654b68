//! Shows the module every command that the server is sent, before the server looks at it.

use std::ffi::c_int;
use std::slice;

use redis_module::raw::{self, RedisModuleCommandFilterCtx};

use super::module::with_instance;
use super::{Ctx, Str};

/// A command that may run now, later as part of a transaction, or never.
pub struct Incoming(*mut RedisModuleCommandFilterCtx);

impl Incoming {
    /// The argument at `position`, where the name is at 0.
    pub fn bytes(&self, position: c_int) -> Option<&[u8]> {
        let mut length = 0;
        // SAFETY: the server checks the position, and the argument lives as long as `self`.
        unsafe {
            let arg = api!(RedisModule_CommandFilterArgGet)(self.0, position).as_ref()?;
            let bytes = api!(RedisModule_StringPtrLen)(arg, &mut length);
            Some(slice::from_raw_parts(bytes.cast(), length))
        }
    }

    /// The arguments from the position `start` on.
    pub fn args(&self, start: c_int) -> impl Iterator<Item = Str> {
        (start..).map_while(|position| {
            // SAFETY: as for `bytes`, and the clone is a reference of our own.
            unsafe {
                let arg = api!(RedisModule_CommandFilterArgGet)(self.0, position);
                (!arg.is_null()).then(|| Str::borrow(&arg, 1)[0].clone())
            }
        })
    }

    /// Not on Redis 7.0.
    pub(super) fn client(&self) -> u64 {
        // SAFETY: the filter's context is live.
        unsafe { api!(RedisModule_CommandFilterGetClientId)(self.0) }
    }
}

pub(super) fn register(ctx: &Ctx) {
    let others_only = raw::REDISMODULE_CMDFILTER_NOSELF as c_int;
    // SAFETY: the context is live, and the server drops the filter when we unload.
    unsafe { api!(RedisModule_RegisterCommandFilter)(ctx.0, Some(on_command), others_only) };
}

unsafe extern "C" fn on_command(filter: *mut RedisModuleCommandFilterCtx) {
    let command = Incoming(filter);
    // SAFETY: this is a callback.
    _ = unsafe {
        with_instance(|instance| {
            if let Some(guard) = &instance.db_guard {
                guard.borrow_mut().note(&command, instance.alarm.borrow().ctx());
            }
            instance.module.on_command(&command);
        })
    };
}
