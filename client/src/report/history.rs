//! What has happened to a job.

use std::time::SystemTime;

use serde::Serialize;

use super::Millis;
use crate::Name;

/// One of a job's last 10 failures.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FailedAttempt {
    /// Counts from 1, and starts over when the job is redriven or rescheduled.
    pub attempt: u64,
    /// When it was nacked, or its lease or TTL ended.
    #[serde(serialize_with = "Millis::write")]
    pub time: SystemTime,
    /// Who had the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Name>,
    /// The first 512 bytes of the error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Name>,
}

/// How a [done](super::State::Done) job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FinalOutcome {
    /// It succeeded.
    Acked,
    /// It went dead, and `maxdead` dropped it.
    Dead,
    /// An outcome from a later version of DQ.
    Unknown,
}

impl FinalOutcome {
    /// The server's word for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Acked => "acked",
            Self::Dead => "dead",
            Self::Unknown => "unknown",
        }
    }
}
