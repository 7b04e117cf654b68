//! How long to wait while the application cannot be reached. All slots share it.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::text;

const MIN_DELAY: Duration = Duration::from_millis(50);
/// Short, as the job waits too, and another worker's application may be up.
const MAX_DELAY: Duration = Duration::from_secs(2);
const LOG_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Backoff(Mutex<Option<Outage>>);

struct Outage {
    started_at: Instant,
    next_log_at: Instant,
}

impl Backoff {
    /// Returns a delay as long as the outage so far, so that the delays double.
    pub fn record_failure(&self, error: &anyhow::Error) -> Duration {
        let (now, mut outage) = (Instant::now(), self.0.lock().expect("no holder panics"));
        let outage = outage.get_or_insert(Outage { started_at: now, next_log_at: now });
        if now >= outage.next_log_at {
            outage.next_log_at = now + LOG_INTERVAL;
            let error = text::line(format!("{error:#}"));
            tracing::warn!(
                error,
                "the application is unavailable: jobs wait, and spend no attempts"
            );
        }
        (now - outage.started_at).clamp(MIN_DELAY, MAX_DELAY)
    }

    pub fn reset(&self) {
        *self.0.lock().expect("no holder panics") = None;
    }
}
