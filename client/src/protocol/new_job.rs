//! One push, and its encoding as PUSH or as part of an MPUSH.

use std::time::{Duration, SystemTime};

use redis::{Cmd, FromRedisValue, Value};

use super::values::{Parsed, millis, time, timestamp};
use super::{MAX_JOBS, job_options};
use crate::{Headers, JobId, JobOptions, Name, Outcome, Pushed};

/// MPUSH takes no schedule, so this many such pushes are pipelined instead.
const MAX_SCHEDULES: usize = 100;

#[derive(Clone, Copy, Debug)]
pub(crate) enum When {
    Delay(Duration),
    At(SystemTime),
}

impl When {
    pub(super) fn option(self) -> (&'static str, u64) {
        match self {
            Self::Delay(delay) => ("DELAY", millis(delay)),
            Self::At(time) => ("AT", timestamp(time)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Condition {
    IfAbsent,
    IfPresent,
}

/// One push, ready to send.
pub(crate) struct NewJob {
    /// Empty if the push needs an id and has none, which the server refuses in its own words.
    pub id: JobId,
    pub generated: bool,
    pub payload: Vec<u8>,
    pub when: Option<When>,
    pub condition: Option<Condition>,
    pub options: JobOptions,
    pub group: Option<Name>,
    pub headers: Headers,
}

impl NewJob {
    /// What selects its partition.
    pub fn get_routing_key(&self) -> &[u8] {
        self.group.as_ref().unwrap_or(&self.id).as_bytes()
    }

    /// Of its payload and headers.
    pub fn count_bytes(&self) -> usize {
        self.payload.len() + self.headers.count_bytes()
    }

    /// Their count, and then each name and value.
    fn add_headers(&self, command: &mut Cmd) {
        command.arg(self.headers.iter().len());
        self.headers.iter().for_each(|(name, value)| _ = command.arg(name).arg(value));
    }

    fn is_at(&self) -> bool {
        matches!(self.when, Some(When::At(_)))
    }

    /// Whether a generated id would make no sense.
    pub fn needs_id(&self) -> bool {
        self.condition == Some(Condition::IfPresent)
            || self.options.schedule.is_some()
            || self.options.unique.is_some()
    }

    /// Whether it can join this batch, of at least one job.
    pub fn goes_with(&self, batch: &[Self]) -> bool {
        let first = &batch[0];
        match (&self.options.schedule, &first.options.schedule) {
            (Some(_), Some(_)) => batch.len() < MAX_SCHEDULES,
            _ => batch.len() < MAX_JOBS && self.has_same_options(first),
        }
    }

    /// Whether one MPUSH can express both.
    pub(super) fn has_same_options(&self, other: &Self) -> bool {
        (self.is_at(), self.condition) == (other.is_at(), other.condition)
            && self.options == other.options
            && self.group.is_some() == other.group.is_some()
    }

    /// If a generated id was kept, an earlier sending of this very push created the job.
    pub(super) fn outcome(&self, replied: Outcome) -> Outcome {
        if self.generated && replied == Outcome::Kept { Outcome::Created } else { replied }
    }

    fn add_options(&self, command: &mut Cmd) {
        command.arg(self.condition.map(|condition| match condition {
            Condition::IfAbsent => "NX",
            Condition::IfPresent => "XX",
        }));
        job_options::write(&self.options, command);
    }
}

/// The reply to a push in your own pipeline. With `if_present` or `until`, read it as an `Option`.
impl FromRedisValue for Pushed {
    fn from_redis_value(value: Value) -> Parsed<Self> {
        let (id, outcome, due): (_, _, Option<u64>) = FromRedisValue::from_redis_value(value)?;
        Ok(Self { id, outcome, due: due.map(time) })
    }
}

pub(crate) fn encode_push(key: &str, job: &NewJob) -> Cmd {
    let mut command = Cmd::with_capacity(16, 256 + job.payload.len());
    let id = (!job.id.0.is_empty() || !job.needs_id()).then_some(("ID", &job.id.0));
    command.arg(("DQ.PUSH", key)).arg(&job.payload).arg(id).arg(job.when.map(When::option));
    command.arg(job.group.as_ref().map(|group| ("GROUP", &group.0)));
    job.add_options(&mut command);
    if !job.headers.is_empty() {
        job.add_headers(command.arg("HEADERS"));
    }
    command
}

/// For jobs that have the same options. With `is_each`, each is accepted or rejected by itself.
pub(super) fn encode_mpush<'a>(
    key: &str,
    jobs: impl Iterator<Item = &'a NewJob> + Clone,
    is_each: bool,
) -> Cmd {
    let mut command = Cmd::with_capacity(256, 8192);
    let has_headers = jobs.clone().any(|job| !job.headers.is_empty());
    for (index, job) in jobs.enumerate() {
        let group = job.group.as_ref().map(|group| &group.0);
        if index == 0 {
            command.arg(("DQ.MPUSH", key, is_each.then_some("EACH"), job.is_at().then_some("AT")));
            job.add_options(&mut command);
            command.arg(group.map(|_| "GROUPS")).arg(has_headers.then_some("HEADERS")).arg("JOBS");
        }
        let when = job.when.map_or(0, |when| when.option().1);
        command.arg(&job.id.0).arg(when).arg(&job.payload).arg(group);
        if has_headers {
            job.add_headers(&mut command);
        }
    }
    command
}
