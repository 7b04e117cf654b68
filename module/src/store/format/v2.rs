//! Format 2: [tagged fields](super::fields). A field that is absent has its default.
//! To add one, give it the next number. A number is never used again for anything else.

use super::fields::Value::{Bytes, Number};
use super::fields::{self, Field, Writer, skip};
use crate::queue::{
    DeferredPush, Failure, Finish, FinishKind, Headers, History, Holder, Job, JobOptions,
    MAX_FAILURE_COUNT, Membership, Millis, Payload, PayloadSlot, Policy, Run, Schedule,
    StoredState, Timestamp, Token,
};

pub const VERSION: u8 = 2;

/// The fields of a job's record.
mod job {
    // The state that DQ last wrote. With none of these, the job was parked.
    pub const WAITING_UNTIL: u32 = 1;
    /// The score alone holds a lease's end, so EXTEND leaves the record as it is.
    pub const LEASED: u32 = 2;
    pub const DEAD_SINCE: u32 = 3;
    pub const DONE_UNTIL: u32 = 26;
    pub const HELD_UNTIL: u32 = 27;

    /// Its number in its group. It must come before the membership's other fields.
    pub const GROUP_NUMBER: u32 = 29;
    pub const HAS_PERMIT: u32 = 30;
    /// The bits of a float.
    pub const PROMOTED_AT: u32 = 31;
    /// An index has a leased job under this time, so here EXTEND does write the record.
    pub const LEASED_UNTIL: u32 = 32;

    pub const ATTEMPTS: u32 = 4;
    pub const ENDED_LEASES: u32 = 5;
    pub const TOKEN: u32 = 6;
    pub const HOLDER: u32 = 33;
    /// It must come after the holder.
    pub const LEASED_AT: u32 = 34;
    pub const ERROR: u32 = 7;
    /// Once for each failure, oldest first. It must come before that failure's other fields.
    pub const FAILURE_TIME: u32 = 37;
    pub const FAILURE_ATTEMPT: u32 = 38;
    pub const FAILURE_HOLDER: u32 = 39;
    pub const FAILURE_ERROR: u32 = 40;
    /// Its error is that of the failure before it.
    pub const FAILURE_REPEATS_ERROR: u32 = 44;
    // When a done job finished, in the field that says how.
    pub const ACKED_AT: u32 = 41;
    pub const RETAINED_AT: u32 = 42;
    pub const DROPPED_DEAD_SINCE: u32 = 43;
    /// The fields of a run that follow this one are those of the deferred push.
    pub const DEFERRED_DUE: u32 = 8;

    // The fields of a run. With neither of the first two, the id is the payload.
    pub const PAYLOAD: u32 = 9;
    pub const PAYLOAD_SLOT: u32 = 10;
    pub const GROUP: u32 = 28;
    pub const HEADERS: u32 = 36;
    pub const REVISION: u32 = 35;
    /// Present if, and only if, the run has a policy.
    pub const FIRST_DUE: u32 = 11;
    pub const SERIES_START: u32 = 12;
    pub const BURST_START: u32 = 13;
    pub const MAX_ATTEMPTS: u32 = 14;
    pub const BACKOFF: u32 = 15;
    pub const MAX_BACKOFF: u32 = 16;
    pub const MAX_WAIT: u32 = 17;
    pub const TTL: u32 = 18;
    pub const EVERY: u32 = 19;
    pub const CRON: u32 = 20;
    pub const ZONE: u32 = 21;
    pub const PLANNED_AT: u32 = 22;
    pub const UNTIL: u32 = 23;
    pub const UNIQUE: u32 = 24;
    pub const REMEMBERED_UNTIL: u32 = 25;
}

pub fn encode_job(job: &Job) -> Vec<u8> {
    let mut out = Writer::new(VERSION);
    match job.stored_state {
        StoredState::Waiting(due) => out.number(job::WAITING_UNTIL, due.0),
        StoredState::Held(due) => out.number(job::HELD_UNTIL, due.0),
        StoredState::Leased(end) if job.membership.is_some() => {
            out.number(job::LEASED_UNTIL, end.0)
        }
        StoredState::Leased(_) => out.number(job::LEASED, 1),
        StoredState::Dead(since) => out.number(job::DEAD_SINCE, since.0),
        StoredState::Done(end) => out.number(job::DONE_UNTIL, end.0),
        StoredState::Parked => {}
    }
    if let Some(membership) = &job.membership {
        out.number(job::GROUP_NUMBER, membership.number);
        out.number(job::HAS_PERMIT, membership.has_permit.then_some(1));
        out.number(job::PROMOTED_AT, membership.promoted_at.map(f64::to_bits));
    }
    let unless_zero = |count| Some(count).filter(|&count| count > 0);
    out.number(job::ATTEMPTS, unless_zero(job.attempts));
    out.number(job::ENDED_LEASES, unless_zero(job.ended_leases));
    if let Some(token) = job.token {
        out.bytes(job::TOKEN, &token.0.to_le_bytes());
        if let Some(holder) = job.holder {
            out.bytes(job::HOLDER, holder.name);
            out.number(job::LEASED_AT, holder.since.0);
        }
    }
    if let Some(error) = job.error {
        out.bytes(job::ERROR, error);
    }
    if let Some(history) = &job.history {
        encode_history(history, &mut out);
    }
    encode_run(&job.run, &mut out);
    if let Some(push) = &job.deferred {
        out.number(job::DEFERRED_DUE, push.due.0);
        encode_run(&push.run, &mut out);
    }
    out.finish()
}

fn encode_history(history: &History, out: &mut Writer) {
    let mut previous_error = None;
    for failure in &history.failures {
        out.optional_number(job::FAILURE_TIME, Some(failure.time.0));
        out.optional_number(job::FAILURE_ATTEMPT, Some(failure.attempt));
        out.optional_bytes(job::FAILURE_HOLDER, failure.holder);
        match previous_error.replace(failure.error) == Some(failure.error) {
            true => out.optional_number(job::FAILURE_REPEATS_ERROR, Some(1)),
            false => out.optional_bytes(job::FAILURE_ERROR, failure.error),
        }
    }
    if let Some(Finish { time, kind }) = history.finish {
        let field = match kind {
            FinishKind::Acked => job::ACKED_AT,
            FinishKind::Retained => job::RETAINED_AT,
            FinishKind::Dropped => job::DROPPED_DEAD_SINCE,
        };
        out.optional_number(field, Some(time.0));
    }
}

fn encode_run(run: &Run, out: &mut Writer) {
    match run.payload {
        Payload::Inline(bytes) => out.bytes(job::PAYLOAD, bytes),
        Payload::External(slot) => out.number(job::PAYLOAD_SLOT, slot as u64),
        Payload::Id => {}
        Payload::Unreadable(_) => unreachable!("an unreadable record is never rewritten"),
    }
    if let Some(group) = run.group {
        out.bytes(job::GROUP, group);
    }
    if !run.headers.is_empty() {
        out.bytes(job::HEADERS, run.headers.0);
    }
    out.optional_number(job::REVISION, (run.revision > 0).then_some(run.revision.into()));
    let Some(policy) = &run.policy else { return };
    let JobOptions { attempts, backoff, max_backoff, max_wait, ttl, unique, schedule, until } =
        &policy.options;
    let millis = |duration: &Option<Millis>| duration.map(|duration| duration.0);
    out.number(job::FIRST_DUE, policy.first_due.0);
    out.number(job::SERIES_START, schedule.as_ref().map(|_| policy.series_start.0));
    out.number(job::BURST_START, policy.burst_start.map(|start| start.0));
    out.optional_number(job::PLANNED_AT, policy.planned_at.map(|time| time.0));
    out.number(job::MAX_ATTEMPTS, *attempts);
    out.number(job::BACKOFF, millis(backoff));
    out.number(job::MAX_BACKOFF, millis(max_backoff));
    out.number(job::MAX_WAIT, millis(max_wait));
    out.number(job::TTL, millis(ttl));
    out.number(job::UNIQUE, millis(unique));
    out.number(job::REMEMBERED_UNTIL, policy.remembered_until.map(|end| end.0));
    out.number(job::UNTIL, until.map(|time| time.0));
    match schedule {
        Some(Schedule::Every(interval)) => out.number(job::EVERY, interval.0),
        Some(Schedule::Cron { expression, zone }) => {
            out.bytes(job::CRON, expression.as_bytes());
            out.bytes(job::ZONE, zone.as_bytes());
        }
        None => {}
    }
}

pub fn decode_job(bytes: &[u8]) -> Option<Job<'_>> {
    let bare = || Run::plain(Payload::Id);
    let mut job = Job::new(StoredState::Parked, bare());
    fields::read(bytes, |field| {
        match (field.number, field.value) {
            (job::WAITING_UNTIL, Number(due)) => {
                job.stored_state = StoredState::Waiting(Timestamp(due))
            }
            (job::LEASED, Number(_)) => job.stored_state = StoredState::Leased(Timestamp(0)),
            (job::DEAD_SINCE, Number(time)) => {
                job.stored_state = StoredState::Dead(Timestamp(time))
            }
            (job::DONE_UNTIL, Number(end)) => job.stored_state = StoredState::Done(Timestamp(end)),
            (job::HELD_UNTIL, Number(due)) => job.stored_state = StoredState::Held(Timestamp(due)),
            (job::LEASED_UNTIL, Number(end)) => {
                job.stored_state = StoredState::Leased(Timestamp(end))
            }
            (job::GROUP_NUMBER, Number(number)) => {
                job.membership =
                    Some(Box::new(Membership { number, has_permit: false, promoted_at: None }));
            }
            (job::HAS_PERMIT, Number(_)) => job.membership.as_mut()?.has_permit = true,
            (job::PROMOTED_AT, Number(bits)) => {
                job.membership.as_mut()?.promoted_at = Some(f64::from_bits(bits));
            }
            (job::ATTEMPTS, Number(count)) => job.attempts = count,
            (job::ENDED_LEASES, Number(count)) => job.ended_leases = count,
            (job::TOKEN, Bytes(token)) => {
                job.token = Some(Token(u64::from_le_bytes(token.try_into().ok()?)));
            }
            (job::HOLDER, Bytes(name)) => job.holder = Some(Holder { name, since: Timestamp(0) }),
            (job::LEASED_AT, Number(time)) => job.holder.as_mut()?.since = Timestamp(time),
            (job::ERROR, Bytes(error)) => job.error = Some(error),
            (job::FAILURE_TIME..=job::FAILURE_REPEATS_ERROR, _) => {
                decode_history_field(field, job.history.get_or_insert_default())?;
            }
            (job::DEFERRED_DUE, Number(due)) => {
                job.deferred = Some(Box::new(DeferredPush { due: Timestamp(due), run: bare() }));
            }
            _ => decode_run_field(field, job.latest_mut())?,
        }
        Some(())
    })?;
    Some(job)
}

fn decode_history_field<'a>(field: Field<'a>, history: &mut History<'a>) -> Option<()> {
    let History { failures, finish } = history;
    let mut set_finish = |time, kind| *finish = Some(Finish { time: Timestamp(time), kind });
    match (field.number, field.value) {
        (job::FAILURE_TIME, Number(time)) => {
            failures.push(Failure { attempt: 0, time: Timestamp(time), holder: &[], error: &[] });
        }
        (job::FAILURE_ATTEMPT, Number(attempt)) => failures.last_mut()?.attempt = attempt,
        (job::FAILURE_HOLDER, Bytes(holder)) => failures.last_mut()?.holder = holder,
        (job::FAILURE_ERROR, Bytes(error)) => failures.last_mut()?.error = error,
        (job::FAILURE_REPEATS_ERROR, _) => {
            let [previous, last] = failures.last_chunk_mut()?;
            last.error = previous.error;
        }
        (job::ACKED_AT, Number(time)) => set_finish(time, FinishKind::Acked),
        (job::RETAINED_AT, Number(time)) => set_finish(time, FinishKind::Retained),
        (job::DROPPED_DEAD_SINCE, Number(time)) => set_finish(time, FinishKind::Dropped),
        _ => return None,
    }
    (failures.len() <= MAX_FAILURE_COUNT).then_some(())
}

fn decode_run_field<'a>(field: Field<'a>, run: &mut Run<'a>) -> Option<()> {
    match (field.number, field.value, &mut run.policy) {
        (job::PAYLOAD, Bytes(bytes), _) => run.payload = Payload::Inline(bytes),
        (job::PAYLOAD_SLOT, Number(0), _) => run.payload = Payload::External(PayloadSlot::A),
        (job::PAYLOAD_SLOT, Number(1), _) => run.payload = Payload::External(PayloadSlot::B),
        (job::GROUP, Bytes(group), _) => run.group = Some(group),
        (job::HEADERS, Bytes(bytes), _) => run.headers = Headers(bytes),
        (job::REVISION, Number(revision), _) => run.revision = revision as u32,
        (job::FIRST_DUE, Number(due), _) => {
            run.policy = Some(Box::new(Policy::new(JobOptions::default(), Timestamp(due))));
        }
        (_, _, Some(policy)) => decode_policy_field(field, policy)?,
        _ => skip(field)?,
    }
    Some(())
}

fn decode_policy_field(field: Field, policy: &mut Policy) -> Option<()> {
    let options = &mut policy.options;
    let text = |bytes| str::from_utf8(bytes).ok().map(String::from);
    match (field.number, field.value) {
        (job::SERIES_START, Number(time)) => policy.series_start = Timestamp(time),
        (job::BURST_START, Number(time)) => policy.burst_start = Some(Timestamp(time)),
        (job::PLANNED_AT, Number(time)) => policy.planned_at = Some(Timestamp(time)),
        (job::MAX_ATTEMPTS, Number(count)) => options.attempts = Some(count),
        (job::BACKOFF, Number(millis)) => options.backoff = Some(Millis(millis)),
        (job::MAX_BACKOFF, Number(millis)) => options.max_backoff = Some(Millis(millis)),
        (job::MAX_WAIT, Number(millis)) => options.max_wait = Some(Millis(millis)),
        (job::TTL, Number(millis)) => options.ttl = Some(Millis(millis)),
        (job::UNIQUE, Number(millis)) => options.unique = Some(Millis(millis)),
        (job::REMEMBERED_UNTIL, Number(end)) => policy.remembered_until = Some(Timestamp(end)),
        (job::UNTIL, Number(time)) => options.until = Some(Timestamp(time)),
        (job::EVERY, Number(millis)) => options.schedule = Some(Schedule::Every(Millis(millis))),
        (job::CRON, Bytes(bytes)) => {
            options.schedule =
                Some(Schedule::Cron { expression: text(bytes)?, zone: String::new() });
        }
        (job::ZONE, Bytes(bytes)) => {
            let Some(Schedule::Cron { zone, .. }) = &mut options.schedule else { return None };
            *zone = text(bytes)?;
        }
        _ => skip(field)?,
    }
    Some(())
}
