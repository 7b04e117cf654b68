//! Closes a connection that is unresponsive or idle.
//!
//! It times silence, not replies: a large reply on a slow link may take any time while its bytes
//! keep coming. It counts its own checks rather than reading the clock, so a process that was itself
//! stalled does not blame the server.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use redis::RedisError;

use super::{ConnectOptions, Shared};
use crate::transport::runtime::sleep;

const MAX_IDLE: Duration = Duration::from_secs(10);
const CHECKS_PER_TIMEOUT: u32 = 10;
/// A proxy can accept a large command at once and forward it slowly, with no sign of progress.
/// So a command gets one more timeout for each so many bytes, up to a limit.
const BYTES_PER_EXTRA_TIMEOUT: usize = 1 << 20;
const MAX_EXTRA_TIMEOUTS: usize = 4;

/// When bytes last moved on a connection while it had a pending request of one call or write queue.
#[derive(Clone, Default)]
pub(crate) struct Progress(Arc<Mutex<Option<Instant>>>);

impl Progress {
    pub fn record(&self) {
        *self.0.lock().expect("no holder panics") = Some(Instant::now());
    }

    pub fn get_last_time(&self) -> Option<Instant> {
        *self.0.lock().expect("no holder panics")
    }
}

#[derive(Default)]
pub(super) struct Watchdog {
    silence: Duration,
    /// The largest allowances of the pending requests.
    extra_timeouts: u32,
    block: Duration,
}

impl Watchdog {
    pub fn allow_for(&mut self, request_bytes: usize, block: Duration) {
        let timeouts = (request_bytes / BYTES_PER_EXTRA_TIMEOUT).min(MAX_EXTRA_TIMEOUTS);
        self.extra_timeouts = self.extra_timeouts.max(timeouts as u32);
        self.block = self.block.max(block);
    }

    /// Returns whether the connection must close. `timeout` is `None` while no reply is due.
    fn check(
        &mut self,
        has_moved_bytes: bool,
        period: Duration,
        timeout: Option<Duration>,
    ) -> bool {
        self.silence = if has_moved_bytes { Duration::ZERO } else { self.silence + period };
        let allow = |timeout: Duration| timeout.saturating_mul(1 + self.extra_timeouts);
        // The first period may have begun before the silence.
        self.silence > timeout.map_or(MAX_IDLE, |it| allow(it).saturating_add(self.block))
    }
}

/// Returns when the connection must close, with the reason.
pub(super) async fn watch(
    shared: &Shared,
    ConnectOptions { config, address, .. }: &ConnectOptions,
    has_moved_bytes: &AtomicBool,
) -> RedisError {
    let period = (config.timeout.min(MAX_IDLE) / CHECKS_PER_TIMEOUT).max(Duration::from_millis(1));
    loop {
        sleep(period).await;
        let (has_moved_bytes, is_ready) =
            (has_moved_bytes.swap(false, Relaxed), shared.ready.initialized());
        let mut state = shared.lock();
        for receiver in state.receivers.iter_mut().flatten() {
            // A retry that is rejected at once moves bytes too, and must extend no deadline.
            if std::mem::replace(&mut receiver.is_checked, true) && has_moved_bytes {
                receiver.progress.iter().for_each(Progress::record);
            }
        }
        let timeout = (!is_ready || !state.receivers.is_empty()).then_some(config.timeout);
        if state.watchdog.check(has_moved_bytes, period, timeout) {
            let message = format!("{address} did not answer in {:?}", config.timeout);
            // Under the lock, so that no caller claims an idle connection in between.
            return state.close(io::Error::new(io::ErrorKind::TimedOut, message).into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn silence_may_last_the_timeout_and_more_for_a_block_or_a_large_request() {
        for (timeout, bytes, block, expected) in [
            (Some(2), 9, 0, 2),
            (Some(2), 9, 30, 32),
            (Some(2), 2 << 20, 0, 6),
            (Some(2), 99 << 20, 0, 10),
            (None, 9, 0, 10),
        ] {
            let (mut watchdog, timeout) = (Watchdog::default(), timeout.map(Duration::from_secs));
            watchdog.allow_for(bytes, block * SECOND);
            assert!(!(0..99).any(|_| watchdog.check(true, SECOND, timeout)));
            assert_eq!(
                (0..99).position(|_| watchdog.check(false, SECOND, timeout)),
                Some(expected)
            );
        }
    }
}
