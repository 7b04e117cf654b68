//! How many jobs a worker buffers: its bandwidth-delay product, which is the jobs that its slots
//! finish in a few round trips. Only finished jobs raise it, so a worker whose handlers are stuck
//! does not fetch again what it has released.

use std::time::Duration;

use tokio::time::Instant;

/// A buffered job that has not started by then is released.
pub(super) const BUFFER_TIMEOUT: Duration = Duration::from_millis(20);
/// The buffer holds no more than the work of this period, so that few jobs time out.
const PERIOD: Duration = Duration::from_millis(10);
const MAX_DEPTH: usize = 600;
const ROUND_TRIP_COUNT: f64 = 3.0;
/// The mean duration is an exponential average over about this many calls.
const MAX_SAMPLE_COUNT: u32 = 64;

pub(super) struct PrefetchDepth {
    max_depth: usize,
    /// The jobs that can run at once.
    parallelism: usize,
    /// Of a call of the handler, in seconds.
    mean_duration: f64,
    sample_count: u32,
    pub round_trip: Duration,
    period_start: Instant,
    /// The jobs that finished in the previous period, and in the current one.
    finished_counts: [usize; 2],
}

impl PrefetchDepth {
    pub fn new(max_depth: usize, parallelism: usize) -> Self {
        Self {
            max_depth: max_depth.min(MAX_DEPTH),
            parallelism,
            mean_duration: 0.0,
            sample_count: 0,
            round_trip: Duration::ZERO,
            period_start: Instant::now(),
            finished_counts: [0; 2],
        }
    }

    pub fn record_call(&mut self, job_count: usize, duration: Duration, now: Instant) {
        self.sample_count = MAX_SAMPLE_COUNT.min(self.sample_count + 1);
        let deviation = duration.as_secs_f64() - self.mean_duration;
        self.mean_duration += deviation / f64::from(self.sample_count);
        self.advance_period(now);
        self.finished_counts[1] += job_count;
    }

    fn advance_period(&mut self, now: Instant) {
        let elapsed = now - self.period_start;
        if elapsed >= PERIOD {
            let previous_count = if elapsed < 2 * PERIOD { self.finished_counts[1] } else { 0 };
            (self.period_start, self.finished_counts) = (now, [previous_count, 0]);
        }
    }

    pub fn get(&mut self, now: Instant) -> usize {
        if self.mean_duration > PERIOD.as_secs_f64() {
            return 0;
        }
        self.advance_period(now);
        let calls_per_slot = ROUND_TRIP_COUNT * self.round_trip.as_secs_f64() / self.mean_duration;
        let depth = (self.parallelism as f64 * calls_per_slot).ceil() as usize;
        depth.min(self.finished_counts[0].max(self.finished_counts[1])).min(self.max_depth)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The depth after one of `slot_count` slots has finished 2,000 jobs over a link of 1 ms.
    fn simulate(slot_count: usize, job_micros: u64, idle_time: Duration) -> usize {
        let (mut depth, mut now) = (PrefetchDepth::new(usize::MAX, slot_count), Instant::now());
        depth.round_trip = Duration::from_millis(1);
        for _ in 0..2000 {
            now += Duration::from_micros(job_micros);
            depth.record_call(1, Duration::from_micros(job_micros), now);
        }
        depth.get(now + idle_time)
    }

    #[test]
    fn the_depth_falls_as_handlers_get_slower() {
        let depths = [1, 110, 5000, 11_000].map(|micros| simulate(1, micros, Duration::ZERO));
        assert_eq!(depths, [MAX_DEPTH, 28, 1, 0]);
    }

    #[test]
    fn slots_that_finish_nothing_add_no_depth() {
        assert_eq!(simulate(100, 2000, Duration::ZERO), 5);
        assert_eq!(simulate(1, 1, BUFFER_TIMEOUT), 0);
    }
}
