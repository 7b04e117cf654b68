//! REDRIVE, PURGE, DROP and CONFIG.

use std::time::Duration;

use redis::{Cmd, FromRedisValue, Value};

use super::values::{Map, Parsed, millis};
use super::{Change, MAX_JOBS, Writer};
use crate::{Result, Settings, State};

const UNLIMITED: &str = "unlimited";

/// A change to a queue's setting. `None` clears it.
#[derive(Debug)]
pub(crate) enum Setting {
    Lease(Option<Duration>),
    Attempts(Option<u64>),
    Backoff(Option<Duration>),
    MaxBackoff(Option<Duration>),
    Paused(bool),
    PausedFor(Duration),
    MaxLen(Option<u64>),
    MaxDead(Option<u64>),
    Rate(Option<(u64, Duration)>),
    Concurrency(Option<u64>),
    GroupConcurrency(u64),
    Burst(Option<u64>),
    GroupRate(Option<(u64, Duration)>),
    GroupBurst(Option<u64>),
    GroupMaxLen(Option<u64>),
    Retention(Option<Duration>),
    RetryDelays(Vec<Duration>),
    /// Lifts the limit of this name.
    Unlimited(&'static str),
    /// A name and a value, for the server to parse.
    Text(String, String),
}

impl Setting {
    pub fn name_and_value(&self) -> (&str, String) {
        let number = |number: Option<u64>| number.map(|number| number.to_string());
        let format_rate = |(jobs, period): (u64, Duration)| format!("{jobs}/{}ms", millis(period));
        let (name, value) = match *self {
            Self::Text(ref name, ref value) => (name.as_str(), Some(value.clone())),
            Self::Lease(lease) => ("lease", number(lease.map(millis))),
            Self::Attempts(attempts) => ("attempts", number(attempts)),
            Self::Backoff(first) => ("backoff", number(first.map(millis))),
            Self::MaxBackoff(cap) => ("maxbackoff", number(cap.map(millis))),
            Self::Paused(paused) => ("paused", paused.then(|| "yes".into())),
            Self::PausedFor(time) => ("paused", Some(format!("{}ms", millis(time)))),
            Self::MaxLen(jobs) => ("maxlen", number(jobs)),
            Self::MaxDead(jobs) => ("maxdead", number(jobs)),
            Self::Rate(rate) => ("rate", rate.map(format_rate)),
            Self::Concurrency(leases) => ("concurrency", number(leases)),
            Self::GroupConcurrency(jobs) => ("groupconcurrency", number(Some(jobs))),
            Self::Burst(jobs) => ("burst", number(jobs)),
            Self::GroupRate(rate) => ("grouprate", rate.map(format_rate)),
            Self::GroupBurst(jobs) => ("groupburst", number(jobs)),
            Self::GroupMaxLen(jobs) => ("groupmaxlen", number(jobs)),
            Self::Retention(duration) => ("retention", number(duration.map(millis))),
            Self::RetryDelays(ref delays) => {
                let delays = Vec::from_iter(delays.iter().map(|&delay| millis(delay).to_string()));
                ("retrydelays", (!delays.is_empty()).then(|| delays.join(",")))
            }
            Self::Unlimited(name) => (name, Some(UNLIMITED.into())),
        };
        (name, value.unwrap_or_else(|| "DEFAULT".into()))
    }
}

impl Writer<'_> {
    /// Returns how many were moved, and how many are left. Without a limit, it moves as many as
    /// one command can.
    pub async fn redrive(&self, limit: Option<u64>) -> Result<(u64, u64)> {
        let mut command = self.key.command("DQ.REDRIVE");
        command.arg(limit.map(|limit| ("COUNT", limit.min(MAX_JOBS as u64))));
        let create_change = if limit.is_some() { Change::AtMostOnce } else { Change::Repeatable };
        self.send(create_change(command)).await?.parse()
    }

    /// Returns how many were removed, and how many are left.
    pub async fn purge(&self, state: Option<State>, group: Option<&[u8]>) -> Result<(u64, u64)> {
        let mut command = self.key.command("DQ.PURGE");
        command.arg(state.map_or("ALL", State::as_str)).arg(group.map(|group| ("GROUP", group)));
        self.send(Change::Repeatable(command)).await?.parse()
    }

    /// Returns how many were dead, and so were moved.
    pub async fn redrive_ids(&self, ids: &[&[u8]]) -> Result<u64> {
        self.send_for_ids(self.key.command("DQ.REDRIVE"), ids).await
    }

    /// Returns how many were in `state`, and so were removed.
    pub async fn purge_ids(&self, state: State, ids: &[&[u8]]) -> Result<u64> {
        self.send_for_ids(self.key.command("DQ.PURGE").arg(state.as_str()).take(), ids).await
    }

    pub async fn purge_if_match(&self, id: &[u8], etag: &str, state: Option<State>) -> Result<u64> {
        let state = state.map_or("ALL", State::as_str);
        self.send_for_ids(self.key.command("DQ.PURGE").arg((state, "IFMATCH", etag)).take(), &[id])
            .await
    }

    /// Queues a command for each thousand `ids`, all at once, and sums their counts.
    async fn send_for_ids(&self, command: Cmd, ids: &[&[u8]]) -> Result<u64> {
        let send = |ids| self.send(Change::Repeatable(command.clone().arg(("IDS", ids)).take()));
        let mut total = 0;
        for reply in Vec::from_iter(ids.chunks(MAX_JOBS).map(send)) {
            total += reply.await?.parse::<(u64, u64)>()?.0;
        }
        Ok(total)
    }

    pub async fn drop_queue(&self) -> Result<u64> {
        self.send(Change::Repeatable(self.key.command("DQ.DROP"))).await?.parse()
    }

    pub async fn configure(&self, changes: &[Setting]) -> Result<Settings> {
        let mut command = self.key.command("DQ.CONFIG");
        for change in changes {
            command.arg(change.name_and_value());
        }
        Ok(settings(self.send(Change::Repeatable(command)).await?.parse()?)?)
    }
}

pub(super) fn settings(mut map: Map) -> Parsed<Settings> {
    Ok(Settings {
        lease: map.duration("lease")?,
        attempts: map.take("attempts")?,
        backoff: map.duration("backoff")?,
        max_backoff: map.duration("maxbackoff")?,
        paused: map.take::<String>("paused")? == "yes",
        resumes: map.optional_time("resumes")?,
        max_len: map.take("maxlen")?,
        max_dead: map.take("maxdead")?,
        rate: map.take("rate")?,
        concurrency: map.take("concurrency")?,
        group_concurrency: parse_concurrency(map.take("groupconcurrency")?)?,
        burst: map.take("burst")?,
        group_rate: map.take("grouprate")?,
        group_burst: map.take("groupburst")?,
        group_max_len: map.take("groupmaxlen")?,
        partitions: map.take("partitions")?,
        partition_of: map.take("partitionof")?,
        retention: map.optional_duration("retention")?,
        retry_delays: map
            .take::<Vec<u64>>("retrydelays")?
            .into_iter()
            .map(Duration::from_millis)
            .collect(),
    })
}

pub(super) fn parse_concurrency(value: Value) -> Parsed<Option<u64>> {
    match value {
        Value::SimpleString(word) if word == UNLIMITED => Ok(None),
        limit => u64::from_redis_value(limit).map(Some),
    }
}
