//! What has happened to a job: its latest failures, and how it finished.

use super::Timestamp;

pub const MAX_FAILURE_COUNT: usize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History<'a> {
    /// Oldest first.
    pub failures: Vec<Failure<'a>>,
    /// Only a done job has one, unless format 2 stored it.
    pub finish: Option<Finish>,
}

/// An empty `holder` or `error` is none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failure<'a> {
    pub attempt: u64,
    pub time: Timestamp,
    pub holder: &'a [u8],
    pub error: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Finish {
    pub time: Timestamp,
    pub kind: FinishKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FinishKind {
    /// It was acked, and only its id is left.
    Acked,
    /// It was acked, and `retention` keeps it whole.
    Retained,
    /// It died, `maxdead` dropped it, and only its id is left.
    Dropped,
}
