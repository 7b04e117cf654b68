//! The outcomes of a queue's latest deliveries. It takes no memory while they all succeed.

use std::collections::VecDeque;

use crate::queue::Timestamp;

const MAX_ERROR_COUNT: usize = 8;
const MAX_ERROR_BYTES: usize = 200;

#[derive(Clone, Default)]
pub struct FailureLog {
    /// A bit for each of the last 64 outcomes, set for a failure. The lowest is the latest.
    pub outcomes: u64,
    /// The first failure after the last ack.
    pub streak_start: Timestamp,
    pub last_time: Timestamp,
    /// The latest time at which a job that failed in this streak is due again.
    pub last_retry_due: Option<Timestamp>,
    /// The starts of the latest errors, oldest first.
    pub errors: VecDeque<Box<[u8]>>,
}

#[derive(Default)]
pub struct RecentFailures(pub Option<Box<FailureLog>>);

impl RecentFailures {
    pub fn record_acks(&mut self, count: u64) {
        self.0.take_if(|log| {
            log.outcomes = log.outcomes.unbounded_shl(count.min(64) as u32);
            log.outcomes == 0
        });
    }

    pub fn record_failure(
        &mut self,
        error: Option<&[u8]>,
        now: Timestamp,
        retry_due: Option<Timestamp>,
    ) {
        let log = self.0.get_or_insert_default();
        if log.outcomes & 1 == 0 {
            (log.streak_start, log.last_retry_due) = (now, None);
        }
        log.last_retry_due = log.last_retry_due.max(retry_due);
        (log.outcomes, log.last_time) = (log.outcomes << 1 | 1, now);
        log.errors.extend(error.map(|text| text[..text.len().min(MAX_ERROR_BYTES)].into()));
        if log.errors.len() > MAX_ERROR_COUNT {
            log.errors.pop_front();
        }
    }
}
