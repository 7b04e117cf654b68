//! The application's callbacks for pushes and for a worker's jobs.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use tracing::Span;

use crate::{Failure, Headers, Job};

type SettlementHook = Box<dyn Fn(&Settlement) + Send + Sync>;
type PushHook = Box<dyn Fn(&mut Headers) + Send + Sync>;
type SpanHook = Box<dyn Fn(&Job<()>) -> Span + Send + Sync>;

#[derive(Default)]
pub(crate) struct Hooks {
    pub on_push: Vec<PushHook>,
    pub job_span: Option<SpanHook>,
    pub on_settlement: Vec<SettlementHook>,
}

/// `None` if `hook` panics.
pub(crate) fn call_hook<R>(name: &str, hook: impl FnOnce() -> R) -> Option<R> {
    let result = catch_unwind(AssertUnwindSafe(hook));
    result.inspect_err(|_| tracing::error!(hook = name, "a hook panicked")).ok()
}

/// The end of one delivery that a worker started. See [`ClientBuilder::on_settlement`](crate::ClientBuilder::on_settlement).
#[derive(Debug)]
#[non_exhaustive]
pub struct Settlement {
    /// Without its payload, which the handler has taken.
    pub job: Job<()>,
    /// What became of it, as the server replied.
    pub outcome: SettlementOutcome,
    /// How long its handler ran.
    pub duration: Duration,
    /// What the handler returned, or its timeout or panic, or why the payload does not decode.
    pub failure: Option<Failure>,
}

/// What became of a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SettlementOutcome {
    /// It succeeded. After [`Job::ack_command`], that is what the handler returned.
    Acked,
    /// It failed, and the job or its deferred push runs again.
    Retried,
    /// The job comes back without having spent an attempt.
    Postponed,
    /// It failed for good: the job is dead, or its series or deferred push goes on without this run.
    Dead,
    /// The handler's result did not count. The job was cancelled or delivered again, the handler was
    /// told to stop, or the server's reply never came.
    Lost,
}

impl SettlementOutcome {
    /// Its name in lower case, as for a metric's label.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Acked => "acked",
            Self::Retried => "retried",
            Self::Postponed => "postponed",
            Self::Dead => "dead",
            Self::Lost => "lost",
        }
    }
}

impl fmt::Display for SettlementOutcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}
