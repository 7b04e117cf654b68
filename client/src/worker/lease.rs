//! A lease that the worker holds, and the job's result once its handler has returned.

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::observer::Observer;
use crate::consumer::log_job;
use crate::failure::JobResult;
use crate::protocol::Receipt;

pub(super) struct ActiveLease {
    pub receipt: Receipt,
    /// When the command that began or renewed the lease was sent, so the server's is no earlier.
    pub start: Instant,
    /// Once it is cancelled, the lease is not renewed and the handler's result is ignored.
    pub stop: CancellationToken,
    stop_on_drop: DropGuard,
    /// When the handler started, and the age at which it is next logged as slow.
    call: Option<(Instant, Duration)>,
}

impl ActiveLease {
    pub fn new(receipt: Receipt, start: Instant) -> Self {
        let stop = CancellationToken::new();
        Self { receipt, start, stop_on_drop: stop.clone().drop_guard(), stop, call: None }
    }

    pub fn record_call_start(&mut self, now: Instant) {
        self.call = Some((now, self.receipt.lease));
    }

    pub fn is_lost(&self, now: Instant) -> bool {
        now - self.start >= self.receipt.lease || self.stop.is_cancelled()
    }

    /// `None` if the handler was told to stop, as it may then return `Ok` with its work unfinished.
    pub fn finish(self, result: JobResult, is_aborted: bool) -> Option<FinishedJob> {
        let is_stopped = self.stop.is_cancelled();
        if !is_aborted {
            self.stop_on_drop.disarm();
        }
        (!is_stopped).then_some(FinishedJob {
            receipt: self.receipt,
            result,
            lease_start: self.start,
            observer: None,
        })
    }

    /// Tells the handler that the job is no longer its own. Returns `false` if it knew already.
    pub fn stop_handler(&self, reason: &str) -> bool {
        let is_first = !self.stop.is_cancelled();
        if is_first && self.call.is_some() {
            log_job!(warn, self.receipt, reason, "the handler is told to stop");
        }
        self.stop.cancel();
        is_first
    }

    /// First after one lease, and then each time that the handler's age has doubled.
    pub fn warn_if_slow(&mut self, now: Instant) {
        let Some((start, threshold)) = &mut self.call else { return };
        let running_for = now - *start;
        if running_for >= *threshold {
            log_job!(warn, self.receipt, ?running_for, "the handler is still running");
            *threshold = running_for * 2;
        }
    }
}

pub(super) struct FinishedJob {
    pub receipt: Receipt,
    pub result: JobResult,
    pub lease_start: Instant,
    pub observer: Option<Box<Observer>>,
}
