//! The commands that only read: GET, LIST, SCAN, STATS and QUEUES.

use std::sync::Arc;
use std::time::Duration;

use redis::{FromRedisValue, Value};
use tokio_util::bytes::Bytes;

use super::operate::settings;
use super::values::{Map, Parsed, millis, time};
use super::{Key, MAX_JOBS, job_options};
use crate::transport::{
    Attempt, Call, ConnectionClass, Progress, ReplyReader, RetryLimit, Transport,
};
use crate::{
    Codec, Counters, FailedAttempt, JobId, JobInfo, Name, NextRun, RecentFailures, Result, State,
    Stats,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct ScanRequest {
    pub state: Option<State>,
    pub id: Option<Name>,
    pub error: Option<Name>,
    pub group: Option<Name>,
    pub only_series: bool,
    pub has_details: bool,
    pub payload_limit: Option<usize>,
}

/// It is parsed later, while the server works on the next.
pub(crate) struct ScanPage(Bytes, Arc<str>);

impl ScanPage {
    pub fn parse<T>(&self, codec: &Codec<T>) -> Parsed<Vec<JobInfo<T>>> {
        let mut reader = ReplyReader(&self.0);
        let job_count = reader
            .read_length()
            .and_then(|_| reader.read_bytes())
            .and_then(|_| reader.read_length());
        let parse_job = |_| {
            job_info(
                Map::from_redis_value(reader.read_value().ok_or("not a job")?)?,
                &self.1,
                codec,
            )
        };
        (0..job_count.ok_or("not a page of jobs")?).map(parse_job).collect()
    }
}

fn payload_option(limit: Option<usize>) -> Option<(&'static str, usize)> {
    limit.map(|bytes| ("PAYLOAD", bytes.min(u32::MAX as usize)))
}

impl Key {
    pub async fn get<T>(
        &self,
        id: &[u8],
        payload_limit: Option<usize>,
        codec: &Codec<T>,
    ) -> Result<Option<JobInfo<T>>> {
        let command = self.command("DQ.GET").arg(id).arg(payload_option(payload_limit)).take();
        let map: Option<Map> = self.call(ConnectionClass::Reads, command).await?;
        Ok(map.map(|map| job_info(map, &self.name, codec)).transpose()?)
    }

    pub async fn list<T>(
        &self,
        state: State,
        (offset, count): (usize, usize),
        payload_limit: Option<usize>,
        codec: &Codec<T>,
    ) -> Result<Vec<JobInfo<T>>> {
        let mut command = self.command("DQ.LIST");
        command.arg((state.as_str(), "LIMIT", offset, count.min(MAX_JOBS)));
        command.arg(payload_option(payload_limit));
        let maps: Vec<Map> = self.call(ConnectionClass::Reads, command).await?;
        Ok(maps.into_iter().map(|map| job_info(map, &self.name, codec)).collect::<Parsed<_>>()?)
    }

    /// Returns the next cursor, unless the scan is over, and a page.
    pub async fn scan(
        &self,
        cursor: &[u8],
        request: &ScanRequest,
    ) -> Result<(Option<Vec<u8>>, ScanPage)> {
        let ScanRequest { state, id, error, group, only_series, has_details, payload_limit } =
            request;
        let mut command = self.command("DQ.SCAN");
        command.arg((cursor, "COUNT", MAX_JOBS)).arg(state.map(|state| ("STATE", state.as_str())));
        for (option, value) in [("MATCH", id), ("ERROR", error), ("GROUP", group)] {
            command.arg(value.as_ref().map(|value| (option, value.as_bytes())));
        }
        command.arg(has_details.then_some("DETAILS"));
        command.arg(only_series.then_some("SERIES")).arg(payload_option(*payload_limit));
        let call = Call::new(self.name.as_bytes(), ConnectionClass::Reads, self.retry_limit);
        let send = |attempt: Attempt| attempt.connection.send_unparsed(&command, Duration::ZERO);
        let reply = self.writes.transport.run(call, send).await?;
        let mut reader = ReplyReader(&reply);
        let cursor = reader.read_length().and_then(|_| reader.read_bytes());
        Ok((
            cursor.filter(|cursor| *cursor != b"0").map(Vec::from),
            ScanPage(reply, self.name.clone()),
        ))
    }

    pub async fn stats(&self) -> Result<Stats> {
        stats(&self.writes.transport, self.name.as_bytes(), self.retry_limit).await
    }

    pub async fn due_within(&self, times: &[Duration]) -> Result<Vec<u64>> {
        if times.is_empty() {
            return Ok(Vec::new());
        }
        let times: Vec<_> = times.iter().copied().map(millis).collect();
        let command = self.command("DQ.STATS").arg("WITHIN").arg(times).take();
        Ok(self.call::<Map>(ConnectionClass::Reads, command).await?.take("within")?)
    }
}

pub(crate) async fn stats(transport: &Transport, key: &[u8], limit: RetryLimit) -> Result<Stats> {
    let command = redis::cmd("DQ.STATS").arg(key).take();
    transport.call(Call::new(key, ConnectionClass::Urgent, limit), command).await
}

/// The queues of each primary. One that has moved can be on two.
pub(crate) async fn queues(
    transport: &Transport,
    pattern: Option<&[u8]>,
    progress: &Progress,
) -> Result<Vec<Result<Vec<Name>>>> {
    transport
        .query_primaries(progress, |primary| async move {
            let (mut names, mut cursor) = (Vec::new(), b"0".to_vec());
            loop {
                let mut command = redis::cmd("DQ.QUEUES");
                command.arg((cursor, "COUNT", MAX_JOBS)).arg(pattern.map(|glob| ("MATCH", glob)));
                let page: Vec<Name>;
                (cursor, page) =
                    redis::from_redis_value(primary.send(&command, Duration::ZERO).await?)?;
                names.extend(page);
                if cursor == b"0" {
                    return Ok(names);
                }
            }
        })
        .await
}

fn job_info<T>(mut map: Map, key: &Arc<str>, codec: &Codec<T>) -> Parsed<JobInfo<T>> {
    let id: JobId = map.take("id")?;
    let next_run = |mut map: Map| -> Parsed<_> {
        let payload = codec.decode(&id, map.take("payload")?);
        Ok(NextRun {
            payload,
            due: time(map.take("due")?),
            options: job_options::read(&mut map)?,
            group: map.take("group")?,
            size: map.take("size")?,
            headers: map.take("headers")?,
            details: map.take("details")?,
        })
    };
    let error: Option<Vec<u8>> = map.take("error")?;
    Ok(JobInfo {
        key: key.clone(),
        state: map.take("state")?,
        payload: codec.decode(&id, map.take("payload")?),
        due: map.optional_time("due")?,
        attempts: map.take("attempts")?,
        error: error.map(String::from_utf8_lossy_owned),
        options: job_options::read(&mut map)?,
        group: map.take("group")?,
        size: map.take("size")?,
        holder: map.take("holder")?,
        leased_at: map.optional_time("leased_at")?,
        next: map.take::<Option<Map>>("next")?.map(next_run).transpose()?,
        etag: map.take("etag")?,
        headers: map.take("headers")?,
        errors: map
            .take::<Vec<Map>>("errors")?
            .into_iter()
            .map(parse_failed_attempt)
            .collect::<Parsed<_>>()?,
        finished_at: map.optional_time("finished_at")?,
        outcome: map.take("outcome")?,
        details: map.take("details")?,
        id,
    })
}

fn parse_failed_attempt(mut map: Map) -> Parsed<FailedAttempt> {
    Ok(FailedAttempt {
        attempt: map.take("attempt")?,
        time: time(map.take("time")?),
        holder: map.take("holder")?,
        error: map.take("error")?,
    })
}

fn parse_failures(mut map: Map) -> Parsed<RecentFailures> {
    let errors: Vec<Name> = map.take("errors")?;
    Ok(RecentFailures {
        recent: map.take("recent")?,
        streak: map.take("streak")?,
        streak_start: time(map.take("streak_start")?),
        last: time(map.take("last")?),
        retry_due: map.take::<Option<_>>("retry_due")?.map(time),
        errors: errors.iter().map(Name::to_string).collect(),
    })
}

impl FromRedisValue for Stats {
    fn from_redis_value(value: Value) -> Parsed<Self> {
        let mut map = Map::from_redis_value(value)?;
        Ok(Self {
            delayed: map.take("delayed")?,
            due: map.take("due")?,
            leased: map.take("leased")?,
            dead: map.take("dead")?,
            parked: map.take("parked")?,
            held: map.take("held")?,
            done: map.take("done")?,
            next_due: map.optional_time("next_due")?,
            overdue: map.duration("overdue")?,
            waiters: map.take("waiters")?,
            time: time(map.take("time")?),
            own_settings: map.take("own_settings")?,
            consumer_seen: map.optional_time("consumer_seen")?,
            failures: map.take::<Option<Map>>("failures")?.map(parse_failures).transpose()?,
            slowest_group: map.take("slowest_group")?,
            overridden_groups: map.take("overridden_groups")?,
            counters: Counters {
                pushed: map.take("pushed")?,
                delivered: map.take("delivered")?,
                acked: map.take("acked")?,
                retried: map.take("retried")?,
                died: map.take("died")?,
                expired_leases: map.take("expired_leases")?,
                lateness_sum: map.duration("lateness_sum")?,
                counted_since: map.optional_time("counted_since")?,
                failed_runs: map.take("failed_runs")?,
                last_failed_run: map.optional_time("last_failed_run")?,
            },
            settings: settings(map)?,
        })
    }
}
