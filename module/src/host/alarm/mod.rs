//! The module's one timer.

cfg_select! {
    all(target_os = "linux", not(feature = "portable-timer")) => {
        mod timerfd;
        use timerfd::Sleeper;
    }
    _ => {
        mod portable;
        use portable::Sleeper;
        // Cargo cannot leave a dependency out by a feature, and warns of one that is not used.
        #[cfg(target_os = "linux")]
        use rustix as _;
    }
}

use std::ffi::c_void;
use std::time::{Duration, SystemTime};
use std::{io, mem, ptr};

use redis_module::raw::{RedisModuleCtx, RedisModuleTimerID};

use super::module::{Instance, with_instance};
use super::{Ctx, guard, is_paused};

/// Sleep is by the monotonic clock, so this is how long a step of the wall clock can go unseen.
const MAX_SLEEP: Duration = Duration::from_millis(800);
const PAUSED_RETRY: Duration = Duration::from_millis(10);

pub(super) struct Alarm {
    /// A context of our own, for where the server gives none.
    ctx: Ctx,
    sleeper: Sleeper,
    /// When the sleeper wakes.
    wake: Option<SystemTime>,
    /// A server timer of 0 ms is pending.
    is_imminent: bool,
    ringing: bool,
}

impl Alarm {
    pub fn new(ctx: &Ctx) -> io::Result<Self> {
        let sleeper = Sleeper::new()?;
        // SAFETY: the context is live; `drop` frees the new one.
        let ctx = Ctx::new(unsafe { api!(RedisModule_GetDetachedThreadSafeContext)(ctx.0) });
        Ok(Self { ctx, sleeper, wake: None, is_imminent: false, ringing: false })
    }

    pub fn ctx(&self) -> &Ctx {
        &self.ctx
    }

    /// Makes the alarm ring at `time` or before.
    pub fn ring_by(&mut self, time: SystemTime) {
        // A ring ends by asking when the next is due.
        if !self.ringing && !self.is_imminent {
            self.set(time);
        }
    }

    fn set(&mut self, time: SystemTime) {
        if self.wake.is_some_and(|wake| wake <= time) {
            return;
        }
        let now = SystemTime::now();
        let sleep = time.duration_since(now).unwrap_or_default().min(MAX_SLEEP);
        // A server timer set inside a timer waits a whole millisecond.
        if sleep.is_zero() && !self.ringing {
            self.ring_soon();
        } else {
            self.wake = Some(now + sleep);
            self.sleeper.wake_after(&self.ctx, sleep);
        }
    }

    /// Rings in this turn of the event loop, before any reply is sent.
    fn ring_soon(&mut self) {
        if !mem::replace(&mut self.is_imminent, true) {
            start_timer(&self.ctx, 0, on_imminent);
        }
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.sleeper.stop(&self.ctx);
        // SAFETY: `new` made the context. An alarm is dropped only before it has set a timer.
        unsafe { api!(RedisModule_FreeThreadSafeContext)(self.ctx.0) };
    }
}

unsafe extern "C" fn on_imminent(ctx: *mut RedisModuleCtx, _: *mut c_void) {
    // SAFETY: this is a timer's callback.
    _ = unsafe {
        with_instance(|instance| {
            instance.alarm.borrow_mut().is_imminent = false;
            ring(instance, &mut Ctx::new(ctx));
        })
    };
}

/// # Safety
/// `ctx` must be a server timer's: replicating from any other callback crashes the server.
unsafe fn ring(Instance { module, alarm, .. }: &Instance, ctx: &mut Ctx) {
    alarm.borrow_mut().ringing = true;
    let next = guard(|| {
        // During CLIENT PAUSE or FAILOVER, a write from a timer crashes the server.
        if is_paused() || ctx.is_loading() {
            return module.next_wake().map(|time| time.max(SystemTime::now() + PAUSED_RETRY));
        }
        module.on_timer(ctx);
        module.next_wake()
    });
    let mut alarm = alarm.borrow_mut();
    if let Some(time) = next.unwrap_or_else(|_| Some(SystemTime::now() + MAX_SLEEP)) {
        alarm.set(time);
    }
    alarm.ringing = false;
}

type Callback = unsafe extern "C" fn(*mut RedisModuleCtx, *mut c_void);

fn start_timer(ctx: &Ctx, millis: i64, callback: Callback) -> RedisModuleTimerID {
    // SAFETY: the context is live, and the callback takes no data.
    unsafe { api!(RedisModule_CreateTimer)(ctx.0, millis, Some(callback), ptr::null_mut()) }
}
