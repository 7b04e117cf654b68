//! Format 1: postcard, in which a value's place says what it is. So these types can never change.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use crate::queue::{self, Millis, PayloadSlot, StoredState, Timestamp, Token};

pub const VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
enum Record<'a> {
    Pushed(#[serde(borrow)] Payload<'a>),
    /// Format 2 has taken the place of this and the next.
    #[serde(skip_serializing)]
    FirstLease(FixedToken, #[serde(borrow)] Payload<'a>),
    #[serde(skip_serializing)]
    Full(#[serde(borrow)] Box<Job<'a>>),
}

#[derive(Clone, Copy, Deserialize)]
struct FixedToken(#[serde(with = "postcard::fixint::le")] u64);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Payload<'a> {
    Id,
    Inline(#[serde(with = "serde_bytes")] &'a [u8]),
    External(Slot),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Slot {
    A,
    B,
}

#[derive(Deserialize)]
struct Job<'a> {
    state: State,
    #[serde(borrow)]
    run: Run<'a>,
    attempts: u64,
    ended_leases: u64,
    token: Option<FixedToken>,
    error: Option<&'a [u8]>,
    /// With its due time.
    deferred: Option<(u64, Run<'a>)>,
}

#[derive(Deserialize)]
enum State {
    Waiting(u64),
    Leased(u64),
    Dead(u64),
    Parked,
}

#[derive(Deserialize)]
struct Run<'a> {
    #[serde(borrow)]
    payload: Payload<'a>,
    policy: Option<Policy>,
}

#[derive(Deserialize)]
struct Policy {
    attempts: Option<u64>,
    backoff: Option<u64>,
    max_backoff: Option<u64>,
    max_wait: Option<u64>,
    ttl: Option<u64>,
    schedule: Option<Schedule>,
    first_due: u64,
    series_start: u64,
    burst_start: Option<u64>,
}

#[derive(Deserialize)]
enum Schedule {
    Every(u64),
    Cron { expression: String, zone: String },
}

#[derive(Deserialize)]
struct Settings {
    lease: Option<u64>,
    attempts: Option<u64>,
    backoff: Option<u64>,
    max_backoff: Option<u64>,
    paused: bool,
    max_len: Option<u64>,
    max_dead: Option<u64>,
    /// The count, the period, and the next turn in nanoseconds.
    rate: Option<(NonZeroU64, u64, u64)>,
    concurrency: Option<u64>,
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    rest.is_empty().then_some(value)
}

impl<'a> Payload<'a> {
    /// `None` if the job has options, a group or a history.
    pub fn of_plain(job: &queue::Job<'a>) -> Option<Self> {
        let queue::Job {
            run:
                queue::Run {
                    payload,
                    policy: None,
                    group: None,
                    headers: queue::Headers([]),
                    revision: 0,
                },
            ended_leases: 0,
            error: None,
            deferred: None,
            membership: None,
            history: None,
            // The short forms hold these.
            stored_state: _,
            attempts: _,
            token: _,
            holder: _,
        } = job
        else {
            return None;
        };
        match *payload {
            queue::Payload::Id => Some(Self::Id),
            queue::Payload::Inline(bytes) => Some(Self::Inline(bytes)),
            queue::Payload::External(PayloadSlot::A) => Some(Self::External(Slot::A)),
            queue::Payload::External(PayloadSlot::B) => Some(Self::External(Slot::B)),
            queue::Payload::Unreadable(_) => None,
        }
    }
}

impl<'a> From<Payload<'a>> for queue::Payload<'a> {
    fn from(payload: Payload<'a>) -> Self {
        match payload {
            Payload::Id => Self::Id,
            Payload::Inline(bytes) => Self::Inline(bytes),
            Payload::External(Slot::A) => Self::External(PayloadSlot::A),
            Payload::External(Slot::B) => Self::External(PayloadSlot::B),
        }
    }
}

/// The record of a plain job that waits for its first delivery.
#[derive(Serialize)]
pub struct ShortRecord<'a>(u8, Record<'a>);

impl<'a> ShortRecord<'a> {
    pub fn of(job: &queue::Job<'a>) -> Option<Self> {
        match (job.stored_state, job.attempts, job.token) {
            (StoredState::Waiting(_), 0, None) => {
                Some(Self(VERSION, Record::Pushed(Payload::of_plain(job)?)))
            }
            _ => None,
        }
    }

    pub fn is_bare(&self) -> bool {
        matches!(self.1, Record::Pushed(Payload::Id))
    }
}

pub fn decode_job(bytes: &[u8], state: StoredState) -> Option<queue::Job<'_>> {
    let fresh = |payload| queue::Job::new(state, Run { payload, policy: None }.into());
    Some(match (decode(bytes)?, state) {
        (Record::FirstLease(token, payload), StoredState::Leased(_)) => {
            queue::Job { attempts: 1, token: Some(Token(token.0)), ..fresh(payload) }
        }
        (Record::Pushed(payload) | Record::FirstLease(_, payload), _) => fresh(payload),
        (Record::Full(job), _) => (*job).into(),
    })
}

impl<'a> From<Job<'a>> for queue::Job<'a> {
    fn from(job: Job<'a>) -> Self {
        let deferred = |(due, run): (u64, Run<'a>)| {
            Box::new(queue::DeferredPush { due: Timestamp(due), run: run.into() })
        };
        let state = match job.state {
            State::Waiting(due) => StoredState::Waiting(Timestamp(due)),
            State::Leased(end) => StoredState::Leased(Timestamp(end)),
            State::Dead(since) => StoredState::Dead(Timestamp(since)),
            State::Parked => StoredState::Parked,
        };
        Self {
            attempts: job.attempts,
            ended_leases: job.ended_leases,
            token: job.token.map(|token| Token(token.0)),
            error: job.error,
            deferred: job.deferred.map(deferred),
            ..Self::new(state, job.run.into())
        }
    }
}

impl<'a> From<Run<'a>> for queue::Run<'a> {
    fn from(run: Run<'a>) -> Self {
        let payload = run.payload.into();
        Self {
            payload,
            policy: run.policy.map(|policy| Box::new(policy.into())),
            group: None,
            headers: queue::Headers::default(),
            revision: 0,
        }
    }
}

impl From<Policy> for queue::Policy {
    fn from(policy: Policy) -> Self {
        let options = queue::JobOptions {
            attempts: policy.attempts,
            backoff: policy.backoff.map(Millis),
            max_backoff: policy.max_backoff.map(Millis),
            max_wait: policy.max_wait.map(Millis),
            ttl: policy.ttl.map(Millis),
            schedule: policy.schedule.map(|schedule| match schedule {
                Schedule::Every(interval) => queue::Schedule::Every(Millis(interval)),
                Schedule::Cron { expression, zone } => queue::Schedule::Cron { expression, zone },
            }),
            ..Default::default()
        };
        Self {
            options,
            first_due: Timestamp(policy.first_due),
            series_start: Timestamp(policy.series_start),
            burst_start: policy.burst_start.map(Timestamp),
            planned_at: None,
            remembered_until: None,
        }
    }
}

pub fn decode_settings(bytes: &[u8]) -> Option<queue::Settings> {
    let stored: Settings = decode(bytes)?;
    Some(queue::Settings {
        lease: stored.lease.map(Millis),
        attempts: stored.attempts,
        backoff: stored.backoff.map(Millis),
        max_backoff: stored.max_backoff.map(Millis),
        paused: stored.paused,
        resumes: None,
        max_len: stored.max_len,
        max_dead: stored.max_dead,
        rate: stored.rate.map(|(count, period, next_token_nanos)| queue::Rate {
            count,
            period: Millis(period),
            next_token_nanos,
        }),
        concurrency: stored.concurrency,
        ..queue::Settings::default()
    })
}
