//! What the server says about a group.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::Millis;
use crate::Name;

/// A group's jobs and limits.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GroupStats {
    /// The group.
    pub name: Name,
    /// Its jobs that are delayed, due or held.
    pub waiting: u64,
    /// Its jobs that consumers hold.
    pub leased: u64,
    /// Its jobs that failed for good.
    pub dead: u64,
    /// How long its oldest waiting job is past its due time.
    #[serde(serialize_with = "Millis::write")]
    pub lag: Duration,
    /// What it is doing.
    pub status: GroupStatus,
    /// The settings in force.
    #[serde(flatten)]
    pub settings: GroupSettings,
    /// The names of the settings that it overrides.
    pub own_settings: Vec<String>,
    /// The time of its oldest unused token. `None` if it has all that its burst allows.
    #[serde(serialize_with = "Millis::write")]
    pub next_token: Option<SystemTime>,
}

/// What a group is doing: the first of these that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum GroupStatus {
    /// It gets no delivery until it is resumed.
    Paused,
    /// A job is due, and waits for a token of its rate.
    Limited,
    /// It waits for a job that is in backoff.
    Retrying,
    /// A job is running or due.
    Active,
    /// None is.
    Idle,
    /// A status from a later version of DQ.
    Unknown,
}

impl GroupStatus {
    pub(crate) const KNOWN: [Self; 5] =
        [Self::Paused, Self::Limited, Self::Retrying, Self::Active, Self::Idle];

    /// The server's word for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Paused => "paused",
            Self::Limited => "limited",
            Self::Retrying => "retrying",
            Self::Active => "active",
            Self::Idle => "idle",
            Self::Unknown => "unknown",
        }
    }
}

impl fmt::Display for GroupStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The limits in force on a group. `None` is no limit.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GroupSettings {
    /// The most jobs that are under way at once.
    pub concurrency: Option<u64>,
    /// The most deliveries in a period, such as `100/1s`.
    pub rate: Option<String>,
    /// How many deliveries `rate` allows at once.
    pub burst: u64,
    /// The most live jobs.
    #[serde(rename = "maxlen")]
    pub max_len: Option<u64>,
    /// Whether deliveries are stopped.
    pub paused: bool,
    /// When a timed pause ends.
    #[serde(serialize_with = "Millis::write")]
    pub resumes: Option<SystemTime>,
}

/// What [`Group::cancel`](crate::Group::cancel) removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GroupCancellation {
    /// Jobs in any state.
    pub removed: u64,
    /// Those of them that a handler had, and may still finish.
    pub leased: u64,
}
