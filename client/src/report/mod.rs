//! What the server says about jobs and queues.
//!
//! Each report serializes in the server's units: times are Unix milliseconds, and
//! durations are milliseconds.

mod group;
mod history;
mod job;
mod stats;

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

pub use group::{GroupCancellation, GroupSettings, GroupStats, GroupStatus};
pub use history::{FailedAttempt, FinalOutcome};
pub use job::{JobInfo, JobOptions, NextRun, Schedule};
pub use stats::{Counters, RecentFailures, Settings, Stats};

use crate::JobId;

/// Where a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// Its time has not come.
    Delayed,
    /// It waits for a consumer.
    Due,
    /// Its time has come, but it waits behind others of its [group](crate::Push::group).
    Held,
    /// A consumer holds it.
    Leased,
    /// It failed for good, and stays until it is redriven or removed.
    Dead,
    /// A ZADD gave it a score that is no time, so it is never due.
    Parked,
    /// It has run. The queue's [`retention`](crate::Configure::retention) keeps it, or
    /// [`Push::unique`](crate::Push::unique) remembers only its id.
    Done,
    /// A state of a later server's, which this client does not know.
    Unknown,
}

impl State {
    /// All but [`State::Unknown`].
    pub const KNOWN: &[Self] =
        &[Self::Delayed, Self::Due, Self::Held, Self::Leased, Self::Dead, Self::Parked, Self::Done];

    /// The server's word for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Delayed => "delayed",
            Self::Due => "due",
            Self::Held => "held",
            Self::Leased => "leased",
            Self::Dead => "dead",
            Self::Parked => "parked",
            Self::Done => "done",
            Self::Unknown => "unknown",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What a push did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// It added a job.
    Created,
    /// It took the place of the waiting job that had its id.
    Replaced,
    /// The id is leased, so the push runs after that delivery ends.
    Deferred,
    /// [`Push::if_absent`](crate::Push::if_absent) or [`Push::unique`](crate::Push::unique) found
    /// the id, and left it.
    Kept,
    /// [`Push::if_present`](crate::Push::if_present) found no job, or a series had no run to come.
    /// Nothing was added.
    Absent,
    /// An outcome of a later server's, which this client does not know.
    Unknown,
}

/// The answer to a push.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Pushed {
    /// The id that was given or generated.
    pub id: JobId,
    /// What the push did.
    pub outcome: Outcome,
    /// When the job is due. `None` if it is absent or parked.
    #[serde(serialize_with = "Millis::write")]
    pub due: Option<SystemTime>,
}

/// A time or a duration, as a number of milliseconds.
trait Millis {
    fn millis(&self) -> Option<u64>;

    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.millis().serialize(serializer)
    }
}

impl Millis for Duration {
    fn millis(&self) -> Option<u64> {
        self.as_millis().try_into().ok()
    }
}

impl Millis for SystemTime {
    fn millis(&self) -> Option<u64> {
        self.duration_since(Self::UNIX_EPOCH).ok()?.millis()
    }
}

impl<T: Millis> Millis for Option<T> {
    fn millis(&self) -> Option<u64> {
        self.as_ref()?.millis()
    }
}
