//! What the server says about a queue.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::{GroupStats, Millis, State};

/// A queue's jobs by state, and its backlog.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Jobs whose time has not come.
    pub delayed: u64,
    /// Jobs that wait for a consumer.
    pub due: u64,
    /// Jobs whose time has come, and that their groups hold.
    pub held: u64,
    /// Jobs that consumers hold.
    pub leased: u64,
    /// Jobs that failed for good.
    pub dead: u64,
    /// Members whose score is no time.
    pub parked: u64,
    /// Jobs that have run, and are retained or remembered by their ids.
    pub done: u64,
    /// When the job that is next in line is, or was, due.
    #[serde(serialize_with = "Millis::write")]
    pub next_due: Option<SystemTime>,
    /// How long the oldest due job has waited.
    #[serde(serialize_with = "Millis::write")]
    pub overdue: Duration,
    /// Consumers that are blocked on the queue.
    pub waiters: u64,
    /// The server's clock, to compare the other times with.
    #[serde(serialize_with = "Millis::write")]
    pub time: SystemTime,
    /// When a consumer last popped, acked or nacked, if that was since the counters began.
    #[serde(serialize_with = "Millis::write")]
    pub consumer_seen: Option<SystemTime>,
    /// `None` if none of the last 64 deliveries has failed.
    pub failures: Option<RecentFailures>,
    /// The group whose held jobs are oldest, among those that are not paused or just at their rate.
    pub slowest_group: Option<GroupStats>,
    /// How many groups have settings of their own.
    pub overridden_groups: u64,
    /// The names of the settings that the queue has set, as opposed to defaults.
    pub own_settings: Vec<String>,
    /// The settings in force.
    #[serde(flatten)]
    pub settings: Settings,
    /// What has happened to its jobs.
    #[serde(flatten)]
    pub counters: Counters,
}

impl Stats {
    /// Adds those of another partition of the same queue. The result has none of the
    /// [limits of single partitions](Settings::PER_PARTITION).
    #[must_use]
    pub fn merge(self, other: Self) -> Self {
        let settings = self.settings.merge(other.settings);
        let mut own_settings = self.own_settings;
        own_settings.retain(|name| {
            !Settings::PER_PARTITION.contains(&&**name)
                && name != "partitions"
                && (name != "paused" || settings.paused)
        });
        own_settings.push("partitions".into());
        Self {
            delayed: self.delayed + other.delayed,
            due: self.due + other.due,
            held: self.held + other.held,
            leased: self.leased + other.leased,
            dead: self.dead + other.dead,
            parked: self.parked + other.parked,
            done: self.done + other.done,
            next_due: self.next_due.into_iter().chain(other.next_due).min(),
            overdue: self.overdue.max(other.overdue),
            // Each worker waits on every partition.
            waiters: self.waiters.max(other.waiters),
            time: self.time.max(other.time),
            consumer_seen: self.consumer_seen.max(other.consumer_seen),
            failures: self.failures.into_iter().chain(other.failures).max_by_key(|it| it.recent),
            slowest_group: self
                .slowest_group
                .into_iter()
                .chain(other.slowest_group)
                .max_by_key(|it| it.lag),
            overridden_groups: self.overridden_groups + other.overridden_groups,
            own_settings,
            settings,
            counters: self.counters.merge(other.counters),
        }
    }

    /// The jobs in every state.
    pub fn count_all(&self) -> u64 {
        State::KNOWN.iter().map(|&state| self.count(state)).sum()
    }

    /// Whether it has a job or a setting of its own.
    pub fn is_in_use(&self) -> bool {
        self.count_all() > 0 || !self.own_settings.is_empty() || self.overridden_groups > 0
    }

    /// The jobs in `state`.
    pub fn count(&self, state: State) -> u64 {
        match state {
            State::Delayed => self.delayed,
            State::Due => self.due,
            State::Held => self.held,
            State::Leased => self.leased,
            State::Dead => self.dead,
            State::Parked => self.parked,
            State::Done => self.done,
            State::Unknown => 0,
        }
    }
}

/// The failures among a queue's last 64 settled deliveries: nacks, and expired leases.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RecentFailures {
    /// How many of the 64 failed.
    pub recent: u64,
    /// How many of them failed since the last ack.
    pub streak: u64,
    /// When the latest streak began.
    #[serde(serialize_with = "Millis::write")]
    pub streak_start: SystemTime,
    /// When the latest failed.
    #[serde(serialize_with = "Millis::write")]
    pub last: SystemTime,
    /// The latest time at which a job that failed in that streak is due again.
    #[serde(serialize_with = "Millis::write")]
    pub retry_due: Option<SystemTime>,
    /// The first 200 bytes of up to 8 of the latest errors.
    pub errors: Vec<String>,
}

/// A queue's counters. They are in its node's memory, so they start over after a failover.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Counters {
    /// Pushes that added or replaced a job.
    pub pushed: u64,
    /// Deliveries, repeated ones too.
    pub delivered: u64,
    /// Deliveries that were settled as done.
    pub acked: u64,
    /// Failed deliveries that were to be retried.
    pub retried: u64,
    /// Jobs that went dead, and runs of a series that failed for good.
    pub died: u64,
    /// Leases that ended without a word from their holder.
    pub expired_leases: u64,
    /// The time from due to delivery, summed over all deliveries.
    #[serde(serialize_with = "Millis::write")]
    pub lateness_sum: Duration,
    /// When the counting began. `None` if the node knows of no such queue.
    #[serde(serialize_with = "Millis::write")]
    pub counted_since: Option<SystemTime>,
    /// Those of `died` that were runs of a series.
    pub failed_runs: u64,
    /// When the latest of those failed.
    #[serde(serialize_with = "Millis::write")]
    pub last_failed_run: Option<SystemTime>,
}

impl Counters {
    fn merge(self, other: Self) -> Self {
        Self {
            pushed: self.pushed + other.pushed,
            delivered: self.delivered + other.delivered,
            acked: self.acked + other.acked,
            retried: self.retried + other.retried,
            died: self.died + other.died,
            expired_leases: self.expired_leases + other.expired_leases,
            lateness_sum: self.lateness_sum + other.lateness_sum,
            counted_since: self.counted_since.max(other.counted_since),
            failed_runs: self.failed_runs + other.failed_runs,
            last_failed_run: self.last_failed_run.max(other.last_failed_run),
        }
    }
}

/// A queue's settings. [`Configure`](crate::Configure) says what each does.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Settings {
    /// The lease when a pop names none.
    #[serde(serialize_with = "Millis::write")]
    pub lease: Duration,
    /// Deliveries before a job goes dead.
    pub attempts: u64,
    /// The wait before the first retry.
    #[serde(serialize_with = "Millis::write")]
    pub backoff: Duration,
    /// The longest wait before a retry.
    #[serde(rename = "maxbackoff", serialize_with = "Millis::write")]
    pub max_backoff: Duration,
    /// Whether deliveries are stopped.
    pub paused: bool,
    /// When a timed pause ends.
    #[serde(serialize_with = "Millis::write")]
    pub resumes: Option<SystemTime>,
    /// The most live jobs.
    #[serde(rename = "maxlen")]
    pub max_len: Option<u64>,
    /// The most dead jobs.
    #[serde(rename = "maxdead")]
    pub max_dead: Option<u64>,
    /// The most deliveries in a period, such as `100/1s`.
    pub rate: Option<String>,
    /// The most live leases.
    pub concurrency: Option<u64>,
    /// The most jobs of one group that have a turn. `None` is no limit.
    #[serde(rename = "groupconcurrency")]
    pub group_concurrency: Option<u64>,
    /// How many deliveries `rate` allows at once.
    pub burst: u64,
    /// The rate of each group that has none of its own.
    #[serde(rename = "grouprate")]
    pub group_rate: Option<String>,
    /// The burst of each group that has none of its own.
    #[serde(rename = "groupburst")]
    pub group_burst: u64,
    /// The most live jobs of each group that has no limit of its own.
    #[serde(rename = "groupmaxlen")]
    pub group_max_len: Option<u64>,
    /// How long an acked job is kept.
    #[serde(serialize_with = "Millis::write")]
    pub retention: Option<Duration>,
    /// The exact wait before each retry. If it is empty, `backoff` applies.
    #[serde(rename = "retrydelays", serialize_with = "write_delays")]
    pub retry_delays: Vec<Duration>,
    /// How many partitions it has.
    pub partitions: Option<u64>,
    /// If it is a partition, of how many.
    #[serde(rename = "partitionof")]
    pub partition_of: Option<u64>,
}

impl Settings {
    /// The limits that hold for one key, and so cannot be exact across partitions.
    pub const PER_PARTITION: [&str; 4] = ["rate", "burst", "concurrency", "maxlen"];

    /// Those of a partitioned queue, which is paused only if all its partitions are.
    pub(crate) fn merge(self, other: Self) -> Self {
        let paused = self.paused && other.paused;
        Self {
            paused,
            resumes: self.resumes.max(other.resumes).filter(|_| paused),
            rate: None,
            burst: 1,
            concurrency: None,
            max_len: None,
            partitions: self.partitions.or(self.partition_of).or(other.partition_of),
            partition_of: None,
            ..self
        }
    }
}

fn write_delays<S: serde::Serializer>(
    delays: &[Duration],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    (!delays.is_empty())
        .then(|| Vec::from_iter(delays.iter().map(Millis::millis)))
        .serialize(serializer)
}
