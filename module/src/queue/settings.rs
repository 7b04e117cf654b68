use std::rc::Rc;

use super::{Millis, Rate, Timestamp};

/// What holds for a job that has no option of its own: its queue's settings, or else the server's.
#[derive(Clone, Debug, Default)]
pub struct Defaults {
    pub lease: Millis,
    pub attempts: u64,
    pub backoff: Millis,
    pub max_backoff: Millis,
    pub retention: Option<Millis>,
    pub retry_delays: Option<Rc<[Millis]>>,
}

impl Defaults {
    /// The backoff and the cap in force, given those of a queue or a job. A cap that is not its own
    /// never cuts its first wait.
    pub fn resolve_backoff(&self, first: Option<Millis>, cap: Option<Millis>) -> (Millis, Millis) {
        (
            first.unwrap_or(self.backoff),
            cap.unwrap_or(self.max_backoff.max(first.unwrap_or_default())),
        )
    }
}

/// What DQ.CONFIG has set on a queue. A group's overrides use five of the same fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub lease: Option<Millis>,
    pub attempts: Option<u64>,
    pub backoff: Option<Millis>,
    pub max_backoff: Option<Millis>,
    pub paused: bool,
    /// When a timed pause ends.
    pub resumes: Option<Timestamp>,
    pub max_len: Option<u64>,
    pub max_dead: Option<u64>,
    pub rate: Option<Rate>,
    pub concurrency: Option<u64>,
    pub group_concurrency: Option<u64>,
    pub burst: Option<u64>,
    pub group_rate: Option<Rate>,
    pub group_burst: Option<u64>,
    pub group_max_len: Option<u64>,
    pub retention: Option<Millis>,
    /// Never empty.
    pub retry_delays: Option<Rc<[Millis]>>,
    /// This key holds no jobs, and stands for so many partitions.
    pub partitions: Option<u64>,
    /// This key is one of so many partitions. Only clients act on it.
    pub partition_of: Option<u64>,
    pub overrides: OverrideTotals,
}

/// How much a queue stores of its groups' overrides.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OverrideTotals {
    pub group_count: u64,
    pub field_count: u64,
    pub byte_count: u64,
}

/// The limits in force on one group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GroupLimits {
    pub concurrency: u64,
    pub rate: Option<Rate>,
    pub burst: u64,
    pub max_len: Option<u64>,
    pub is_paused: bool,
    pub resumes: Option<Timestamp>,
}

impl Settings {
    /// The value of a limit that is lifted.
    pub const UNLIMITED: u64 = u64::MAX;

    /// Pauses until then, unless a pause that is in force lasts longer.
    pub fn pause_until(&mut self, end: Timestamp) {
        self.resumes = if self.paused { self.resumes.map(|set| set.max(end)) } else { Some(end) };
        self.paused = true;
    }

    pub fn set_paused(&mut self, paused: bool) {
        (self.paused, self.resumes) = (paused, None);
    }

    /// Ends a timed pause whose time is up. Returns whether it did.
    pub fn resume_if_due(&mut self, now: Timestamp) -> bool {
        let is_due = self.resumes.is_some_and(|end| end <= now);
        if is_due {
            self.set_paused(false);
        }
        is_due
    }

    /// When deliveries may start. `None` in a pause that has no end.
    pub fn open_from(&self) -> Option<Timestamp> {
        if self.paused { self.resumes } else { Some(Timestamp::AT_ONCE) }
    }

    pub fn get_burst(&self) -> u64 {
        self.burst.unwrap_or(1).max(1)
    }

    /// Whether a group can have other limits than `group_concurrency` and `group_max_len`.
    pub fn has_group_limits(&self) -> bool {
        self.group_rate.is_some() || self.overrides.field_count > 0
    }

    #[inline]
    pub fn get_group_limits(&self, overrides: Option<&Self>) -> GroupLimits {
        let get = |select: fn(&Self) -> Option<u64>| overrides.and_then(select);
        GroupLimits {
            concurrency: get(|it| it.concurrency).or(self.group_concurrency).unwrap_or(1),
            rate: overrides
                .and_then(|it| it.rate)
                .or(self.group_rate)
                .filter(|&it| it != Rate::UNLIMITED),
            burst: get(|it| it.burst).or(self.group_burst).unwrap_or(1).max(1),
            max_len: get(|it| it.max_len)
                .or(self.group_max_len)
                .filter(|&it| it != Self::UNLIMITED),
            is_paused: overrides.is_some_and(|it| it.paused),
            resumes: overrides.and_then(|it| it.resumes),
        }
    }

    /// The values in force on this queue.
    pub fn or_defaults(&self, server: Defaults) -> Defaults {
        let (backoff, max_backoff) = server.resolve_backoff(self.backoff, self.max_backoff);
        Defaults {
            lease: self.lease.unwrap_or(server.lease),
            attempts: self.attempts.unwrap_or(server.attempts),
            backoff,
            max_backoff,
            retention: self.retention,
            retry_delays: self.retry_delays.clone(),
        }
    }
}
