//! Sleeps on a timerfd in the server's event loop, whose own timers are about a millisecond late.

use std::ffi::{c_int, c_void};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;
use std::{io, ptr};

use redis_module::raw::REDISMODULE_EVENTLOOP_READABLE;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use crate::host::module::with_instance;
use crate::host::{Ctx, OK};

const READABLE: c_int = REDISMODULE_EVENTLOOP_READABLE as c_int;

pub struct Sleeper(OwnedFd);

impl Sleeper {
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let fd = timerfd_create(TimerfdClockId::Monotonic, flags)?;
        // SAFETY: `stop` takes the descriptor out of the loop before it is closed.
        let status = unsafe {
            api!(RedisModule_EventLoopAdd)(fd.as_raw_fd(), READABLE, Some(on_wake), ptr::null_mut())
        };
        if status == OK { Ok(Self(fd)) } else { Err(io::Error::last_os_error()) }
    }

    pub fn wake_after(&mut self, _: &Ctx, sleep: Duration) {
        let sleep = Timespec::try_from(sleep).expect("sleeps are short");
        let it_value = monotonic_now() + sleep;
        let once = Itimerspec { it_value, it_interval: Timespec::default() };
        timerfd_settime(&self.0, TimerfdTimerFlags::ABSTIME, &once).expect("the time is valid");
    }

    pub fn stop(&mut self, _: &Ctx) {
        // SAFETY: `new` added the descriptor.
        unsafe { api!(RedisModule_EventLoopDel)(self.0.as_raw_fd(), READABLE) };
    }
}

/// rustix would look for the vDSO by itself, and crashes where that is hidden, as under Valgrind.
fn monotonic_now() -> Timespec {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the clock exists, and `now` is a place for its reading.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    Timespec { tv_sec: now.tv_sec as _, tv_nsec: now.tv_nsec as _ }
}

unsafe extern "C" fn on_wake(_: c_int, _: *mut c_void, _: c_int) {
    // SAFETY: this is a callback.
    _ = unsafe {
        with_instance(|instance| {
            let mut alarm = instance.alarm.borrow_mut();
            // Reading quiets the descriptor. It fails if the timer was set again since it fired.
            if rustix::io::read(&alarm.sleeper.0, &mut [0; 8]).is_ok() {
                alarm.wake = None;
                alarm.ring_soon();
            }
        })
    };
}
