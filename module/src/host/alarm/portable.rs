//! Sleeps on a server timer, where there is no timerfd.

use std::ffi::c_void;
use std::time::Duration;

use redis_module::raw::{RedisModuleCtx, RedisModuleTimerID};

use crate::host::Ctx;
use crate::host::module::with_instance;

pub struct Sleeper {
    /// Until it runs.
    timer: Option<RedisModuleTimerID>,
}

impl Sleeper {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self { timer: None })
    }

    pub fn wake_after(&mut self, ctx: &Ctx, sleep: Duration) {
        self.stop(ctx);
        let millis = sleep.as_micros().div_ceil(1000) as i64;
        self.timer = Some(super::start_timer(ctx, millis, on_wake));
    }

    pub fn stop(&mut self, ctx: &Ctx) {
        if let Some(timer) = self.timer.take() {
            // SAFETY: it is not the running timer, which the server would free twice: `on_wake`
            // forgets that first.
            unsafe { api!(RedisModule_StopTimer)(ctx.0, timer, std::ptr::null_mut()) };
        }
    }
}

unsafe extern "C" fn on_wake(ctx: *mut RedisModuleCtx, _: *mut c_void) {
    // SAFETY: this is a timer's callback.
    _ = unsafe {
        with_instance(|instance| {
            instance.alarm.borrow_mut().sleeper.timer = None;
            instance.alarm.borrow_mut().wake = None;
            super::ring(instance, &mut Ctx::new(ctx));
        })
    };
}
