//! The module's section of INFO.

use std::ffi::c_int;

use redis_module::raw::RedisModuleInfoCtx;

use super::module::with_instance;
use super::{Ctx, OK};

pub(super) fn register(ctx: &Ctx) {
    // SAFETY: the context is live.
    unsafe { api!(RedisModule_RegisterInfoFunc)(ctx.0, Some(on_info)) };
}

unsafe extern "C" fn on_info(info: *mut RedisModuleInfoCtx, _: c_int) {
    // SAFETY: this is a callback, `info` is live through it, and the server copies the names.
    _ = unsafe {
        with_instance(|instance| {
            if api!(RedisModule_InfoAddSection)(info, c"".as_ptr()) == OK {
                for (name, value) in instance.module.info() {
                    api!(RedisModule_InfoAddFieldULongLong)(info, name.as_ptr(), value);
                }
            }
        })
    };
}
