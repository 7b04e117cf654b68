use std::time::Duration;

use futures_util::future::BoxFuture;

use super::Keys;
use crate::protocol::Setting;
use crate::{Error, Queue, Result, Settings};

/// Changes to a queue's settings, which the server keeps for all clients. Await it to make them all
/// at once. `None` puts a setting back to its default. With partitions, each is changed by itself.
#[derive(Debug)]
#[must_use = "the changes are sent when this is awaited"]
pub struct Configure<'a> {
    keys: &'a Keys,
    changes: Vec<Setting>,
}

impl<T> Queue<T> {
    /// Starts a change of settings. With no change, it only reads them.
    pub fn configure(&self) -> Configure<'_> {
        Configure { keys: &self.keys, changes: Vec::new() }
    }
}

impl Configure<'_> {
    fn with(mut self, change: Setting) -> Self {
        self.changes.push(change);
        self
    }

    /// A setting as DQ.CONFIG takes it, such as `("rate", "100/1s")`, for text that a user has typed.
    pub fn set(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(Setting::Text(name.into(), value.into()))
    }

    /// The lease when a pop names none.
    pub fn lease(self, lease: impl Into<Option<Duration>>) -> Self {
        self.with(Setting::Lease(lease.into()))
    }

    /// Deliveries before a job goes dead.
    pub fn attempts(self, attempts: impl Into<Option<u64>>) -> Self {
        self.with(Setting::Attempts(attempts.into()))
    }

    /// The wait before the first retry, which doubles with each.
    pub fn backoff(self, first: impl Into<Option<Duration>>) -> Self {
        self.with(Setting::Backoff(first.into()))
    }

    /// The longest wait before a retry.
    pub fn max_backoff(self, cap: impl Into<Option<Duration>>) -> Self {
        self.with(Setting::MaxBackoff(cap.into()))
    }

    /// Up to 32 exact waits before the retries, in place of the backoff. The last repeats, and an empty
    /// list restores the backoff.
    pub fn retry_delays(self, delays: impl IntoIterator<Item = Duration>) -> Self {
        self.with(Setting::RetryDelays(delays.into_iter().collect()))
    }

    /// Keeps each acked job [done](crate::State::Done) for this long, with its payload and errors. By
    /// default none is kept.
    pub fn retention(self, duration: impl Into<Option<Duration>>) -> Self {
        self.with(Setting::Retention(duration.into()))
    }

    /// Stops or resumes deliveries. Pushes go on.
    pub fn paused(self, paused: bool) -> Self {
        self.with(Setting::Paused(paused))
    }

    /// Stops deliveries for this long. It never shortens a pause that is in force.
    pub fn paused_for(self, time: Duration) -> Self {
        self.with(Setting::PausedFor(time))
    }

    /// A push that would add a live job beyond this gives [`Full`](crate::Error::Full).
    pub fn max_len(self, jobs: impl Into<Option<u64>>) -> Self {
        self.with(Setting::MaxLen(jobs.into()))
    }

    /// Keeps only this many dead jobs, the newest.
    pub fn max_dead(self, jobs: impl Into<Option<u64>>) -> Self {
        self.with(Setting::MaxDead(jobs.into()))
    }

    /// So many deliveries in a period, evenly spaced, over all consumers.
    pub fn rate(self, jobs_per_period: impl Into<Option<(u64, Duration)>>) -> Self {
        self.with(Setting::Rate(jobs_per_period.into()))
    }

    /// The most live leases, over all consumers.
    pub fn concurrency(self, leases: impl Into<Option<u64>>) -> Self {
        self.with(Setting::Concurrency(leases.into()))
    }

    /// How many jobs of one [group](crate::Push::group) may be under way at once. The default of 1
    /// keeps them in order.
    pub fn group_concurrency(self, jobs: u64) -> Self {
        self.with(Setting::GroupConcurrency(jobs))
    }

    /// Holds no job for its group, which is then only a label to find and cancel jobs by.
    pub fn unlimited_group_concurrency(self) -> Self {
        self.with(Setting::Unlimited("groupconcurrency"))
    }

    /// How many deliveries [`rate`](Self::rate) allows at once, after an idle time. The default is 1.
    pub fn burst(self, jobs: impl Into<Option<u64>>) -> Self {
        self.with(Setting::Burst(jobs.into()))
    }

    /// The rate of each group that has none of [its own](crate::Group::configure).
    pub fn group_rate(self, jobs_per_period: impl Into<Option<(u64, Duration)>>) -> Self {
        self.with(Setting::GroupRate(jobs_per_period.into()))
    }

    /// The burst of each group that has none of its own.
    pub fn group_burst(self, jobs: impl Into<Option<u64>>) -> Self {
        self.with(Setting::GroupBurst(jobs.into()))
    }

    /// The most live jobs of each group that has no limit of its own.
    pub fn group_max_len(self, jobs: impl Into<Option<u64>>) -> Self {
        self.with(Setting::GroupMaxLen(jobs.into()))
    }
}

impl<'a> IntoFuture for Configure<'a> {
    type Output = Result<Settings>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { keys, changes } = self;
        Box::pin(async move {
            if keys.is_partitioned() {
                changes.iter().try_for_each(|change| check_for_partitions(change, keys))?;
            }
            let settings =
                keys.call_all(|key| async { key.writer().configure(&changes).await }).await?;
            Ok(settings.into_iter().reduce(Settings::merge).expect("a queue has a key"))
        })
    }
}

fn check_for_partitions(change: &Setting, keys: &Keys) -> Result<()> {
    let ((name, value), queue) = (change.name_and_value(), &keys.main.name);
    let is_among =
        |word: &str, words: &[&str]| words.iter().any(|it| it.eq_ignore_ascii_case(word));
    if is_among(name, &["partitions", "partitionof"]) {
        return Err(Error::Partitions(format!(
            "{name} cannot be changed on an open queue: use dq config {queue} partitions {value}"
        )));
    }
    if is_among(name, &Settings::PER_PARTITION)
        && !is_among(&value, &["default", "none", "unlimited"])
    {
        return Err(Error::Partitions(format!(
            "{name} cannot be exact across the {} partitions of {queue}: give each its share, with configure() on each of queue.partitions(), or dq config {queue}:p0 {name} and so on",
            keys.list().len()
        )));
    }
    Ok(())
}
