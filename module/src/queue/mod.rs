//! The rules of a queue. They are handed the time, and know nothing of Redis.

mod backoff;
mod cron;
mod etag;
mod glob;
mod group;
mod headers;
mod history;
mod id;
mod job;
mod outcome;
pub mod parse;
mod pop;
mod push;
mod rate;
mod receipt;
mod rules;
mod schedule;
mod series;
mod settings;
#[cfg(test)]
mod tests;
mod time;

pub use glob::Glob;
pub use group::{IndexEntry, Position, Section, Times};
pub use headers::Headers;
pub use history::{Failure, Finish, FinishKind, History, MAX_FAILURE_COUNT};
pub use id::IdSource;
pub use job::{
    DeferredPush, Holder, Job, JobOptions, Membership, Payload, PayloadSlot, Policy, Run,
    SlotsInUse, State, StoredState,
};
pub use pop::{AckMode, NextWake, PopRequest, ReplyFormat, WaitKind};
pub use push::{Condition, Outcome, Push, Pushed, Timing};
pub use rate::Rate;
pub use receipt::{Receipt, Token};
pub use rules::{Counters, LEASE_EXPIRED, Nack, Rules, Verdict};
pub use schedule::Schedule;
pub use settings::{Defaults, GroupLimits, OverrideTotals, Settings};
pub use time::{Millis, Now, Timestamp};
