//! The last minutes of each queue, for the plots. Redis keeps no history.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use redis_dq::{Counters, Name, Stats};

use crate::inspect::Overview;

pub const SPAN: Duration = Duration::from_mins(5);

/// What happened between two snapshots.
#[derive(Clone, Copy)]
pub struct Sample {
    pub time: Instant,
    /// Jobs whose time has come.
    pub backlog: f32,
    pub acked_per_second: f32,
    pub failed_per_second: f32,
    /// The mean over the deliveries, in seconds. NaN if there was none.
    pub lateness: f32,
}

#[derive(Default)]
pub struct History(HashMap<Name, Track>);

struct Track {
    last: (Instant, Counters),
    samples: VecDeque<Sample>,
}

impl History {
    /// Forgets the queues that are gone.
    pub fn record(&mut self, overview: &Overview, now: Instant) {
        let mut before = std::mem::take(&mut self.0);
        for row in &overview.rows {
            let Some(stats) = row.snapshot.as_ref().map(|snapshot| &snapshot.stats) else {
                continue;
            };
            let mut samples = VecDeque::new();
            if let Some(track) = before.remove(&row.name) {
                samples = track.samples;
                samples.extend(sample(&track.last, stats, now));
                samples.drain(..samples.partition_point(|sample| now - sample.time > SPAN));
            }
            self.0.insert(row.name.clone(), Track { last: (now, stats.counters.clone()), samples });
        }
    }

    pub fn of(&self, queue: &Name) -> Vec<Sample> {
        self.0.get(queue).map(|track| track.samples.iter().copied().collect()).unwrap_or_default()
    }
}

/// `None` if the counters have started over, as after a failover.
fn sample((then, before): &(Instant, Counters), stats: &Stats, now: Instant) -> Option<Sample> {
    let after =
        Some(&stats.counters).filter(|after| after.counted_since == before.counted_since)?;
    let more = |count: fn(&Counters) -> u64| count(after).saturating_sub(count(before)) as f32;
    let seconds = (now - *then).as_secs_f32();
    let lateness = after.lateness_sum.saturating_sub(before.lateness_sum).as_secs_f32();
    Some(Sample {
        time: now,
        backlog: (stats.due + stats.held) as f32,
        acked_per_second: more(|counters| counters.acked) / seconds,
        failed_per_second: more(|counters| counters.retried + counters.died) / seconds,
        lateness: lateness
            / Some(more(|counters| counters.delivered))
                .filter(|&count| count > 0.0)
                .unwrap_or(f32::NAN),
    })
}
