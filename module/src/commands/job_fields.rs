//! A job as DQ.RESTORE takes it: the fields of GET's map, and the details that only SCAN shows.

use super::args;
use super::history::{ERRORS, FINISHED_AT, OUTCOME, parse_history};
use super::job_options::{self, DURATIONS, HEADERS, SCHEDULE};
use super::nack::MAX_ERROR;
use super::options::{self, Options, conflict};
use super::reply::{Entries, Value, text};
use crate::config::Config;
use crate::error::{Error, Result, invalid};
use crate::host::{Arg, Str};
use crate::queue::parse::{self, Parsed, count, positive_count, yes_or_no};
use crate::queue::{
    DeferredPush, Headers, Job, JobOptions, Millis, Now, Payload, Policy, Run, State, StoredState,
    Timestamp, Timing,
};
use crate::store::{self, NewJob, NewRun, Progress, Row, Store};

const fn field(name: &'static std::ffi::CStr) -> Arg {
    Arg::text(c"value").after(name)
}

const ID: Arg = field(c"id");
const PAYLOAD: Arg = field(c"payload");
const DUE: Arg = field(c"due");
const DELAY: Arg = field(c"delay");
const GROUP: Arg = field(c"group");
const MAX_ATTEMPTS: Arg = field(c"max_attempts");
const FIRST_DUE: Arg = field(c"first_due");
const SERIES_START: Arg = field(c"series_start");
const BURST_START: Arg = field(c"burst_start");
const REMEMBERED_UNTIL: Arg = field(c"remembered_until");
const STATE: Arg = field(c"state");
const ATTEMPTS: Arg = field(c"attempts");
const ERROR: Arg = field(c"error");
const LEASED_AT: Arg = field(c"leased_at");
const SCORE: Arg = field(c"score");
const TURN: Arg = field(c"turn");
const EXPIRED_LEASES: Arg = field(c"expired_leases");
const DAMAGED: Arg = field(c"damaged");
/// Its value is the payload of the deferred push, whose other fields follow.
const NEXT: Arg = field(c"next").repeated();

const WHEN: Arg = Arg::one_of(c"when", &[DUE, DELAY]);
const OPTIONS: Arg = Arg::splice(&[MAX_ATTEMPTS, DURATIONS, SCHEDULE]);
const RUN_DETAILS: [Arg; 4] = [FIRST_DUE, SERIES_START, BURST_START, REMEMBERED_UNTIL];
const PROGRESS: [Arg; 10] = [
    ATTEMPTS,
    ERROR,
    ERRORS,
    FINISHED_AT,
    OUTCOME,
    LEASED_AT,
    SCORE,
    TURN,
    EXPIRED_LEASES,
    DAMAGED,
];
/// The commonest fields come first, as each is searched for.
#[rustfmt::skip]
const JOB_GRAMMAR: &[Arg] = &[
    ID, PAYLOAD, STATE, WHEN, ATTEMPTS, ERROR, ERRORS, GROUP, HEADERS, FINISHED_AT, OUTCOME, FIRST_DUE,
    OPTIONS, LEASED_AT, SCORE, TURN, EXPIRED_LEASES, DAMAGED, SERIES_START, BURST_START, REMEMBERED_UNTIL, NEXT,
];
const NEXT_GRAMMAR: &[Arg] = &[WHEN, GROUP, HEADERS, OPTIONS, Arg::splice(&RUN_DETAILS)];

/// The encoded headers of a job, and of its deferred push.
pub type HeaderBuffers = [Vec<u8>; 2];

pub fn parse<'a>(
    fields: &'a [Str],
    [headers, next_headers]: &'a mut HeaderBuffers,
    config: &Config,
    now: Now,
) -> Result<NewJob<'a>> {
    let given = &Options::parse(fields, JOB_GRAMMAR, "")?;
    let id = given.raw(&ID).ok_or_else(|| invalid!("it has no id"))?;
    let state =
        given.raw(&STATE).map(|word| args::parse_state(word, args::STATE.parts)).transpose()?;
    let is_damaged = given.get(&DAMAGED, yes_or_no)? == Some(true);
    let payload = match given.raw(&PAYLOAD) {
        None if is_damaged || state == Some(State::Done) => id,
        payload => payload.ok_or_else(|| invalid!("it has no payload"))?,
    };
    // Only a member from ZADD, whose id is its payload, can be of any length.
    if payload != id || state.is_none() || given.has(&GROUP) || given.has(&NEXT) {
        given.get(&ID, job_options::name)?;
    }
    if let Some(payload) = given.raw(&PAYLOAD).filter(|&it| it != id || state.is_none()) {
        config.check_payload(payload)?;
    }
    let score = given.get(&SCORE, parse_score)?;
    let mut run = parse_run(given, payload, headers, score, now)?;
    let Some(state) = state else {
        return match PROGRESS
            .iter()
            .chain(&RUN_DETAILS)
            .chain([&NEXT])
            .find(|field| given.has(field))
        {
            None => Ok(NewJob { id, run, progress: None }),
            Some(_) if given.has(&ATTEMPTS) => Err(invalid!(
                "attempts counts past deliveries, and needs a state: for the limit, use max_attempts"
            )),
            Some(field) => Err(invalid!("{} needs a state", options::name(field))),
        };
    };

    if state == State::Due && run.timing == Timing::Unsaid {
        run.due = now.timestamp();
    }
    let stored_state = match (score, state) {
        _ if is_damaged => StoredState::Dead(now.timestamp()),
        (Some(score), _) => check_score(score, state)?,
        (_, State::Parked) => StoredState::Parked,
        _ if run.timing == Timing::Unsaid && state != State::Due => {
            return Err(invalid!("the state {} needs a due time", state.name().to_string_lossy()));
        }
        (_, State::Delayed | State::Due | State::Held) => StoredState::Waiting(run.due),
        (_, State::Leased) => StoredState::Leased(run.due),
        (_, State::Dead) => StoredState::Dead(run.due),
        (_, State::Done) => StoredState::Done(run.due),
    };
    let leased_at = given.get(&LEASED_AT, |text| parse::time(text, now))?;
    let released_at =
        (state == State::Leased && !is_damaged).then(|| leased_at.unwrap_or(now.timestamp()));
    if !matches!(stored_state, StoredState::Waiting(_)) {
        // Its due time is gone, and a file from 0.2 has no first_due either.
        run.due = released_at.unwrap_or(now.timestamp());
    }
    let next = given.values(&NEXT).map(|fields| {
        let (payload, fields) =
            fields.split_first().ok_or_else(|| invalid!("next needs a payload after it"))?;
        config.check_payload(payload)?;
        let given = &Options::parse(fields, NEXT_GRAMMAR, ", in next")?;
        let run = parse_run(given, payload, next_headers, None, now)?;
        Ok::<_, Error>((create_run(&run, given, now)?, run))
    });
    let next = next.transpose()?;
    if next.is_some() && !matches!(stored_state, StoredState::Leased(_)) {
        return Err(invalid!("next needs the state leased"));
    }

    let mut job = Job::new(stored_state, create_run(&run, given, now)?);
    parse_history(&mut job, given, given.has(&PAYLOAD), now)?;
    if state == State::Done && !job.is_retained() {
        job.run = Run::plain(Payload::Id);
    } else if payload == id {
        job.run.payload = Payload::Id;
    }
    job.attempts = given.get(&ATTEMPTS, count)?.unwrap_or(0);
    job.ended_leases = given.get(&EXPIRED_LEASES, count)?.unwrap_or(0);
    job.error = given.raw(&ERROR).map(|error| &error[..error.len().min(MAX_ERROR)]);
    let has_permit = given.get(&TURN, yes_or_no)?;
    let next = next.map(|(run, new)| (new.payload, DeferredPush { due: new.due, run }));
    let score = score
        .filter(|_| !is_damaged)
        .or((stored_state == StoredState::Parked).then_some(f64::INFINITY));
    Ok(NewJob {
        id,
        run,
        progress: Some(Box::new(Progress { job, score, has_permit, released_at, next })),
    })
}

/// The stored state that `score` gives, if a job in `state` can have that score.
fn check_score(score: f64, state: State) -> Result<StoredState> {
    use State::*;
    match (store::get_stored_state(score), state) {
        (stored @ (StoredState::Waiting(_) | StoredState::Held(_)), Delayed | Due | Held)
        | (stored @ StoredState::Leased(_), Leased | Due)
        | (stored @ StoredState::Dead(_), Dead)
        | (stored @ StoredState::Done(_), Done)
        | (stored @ StoredState::Parked, Parked) => Ok(stored),
        _ => Err(invalid!(
            "the score {score} contradicts the state {}: leave out the details",
            state.name().to_string_lossy()
        )),
    }
}

fn parse_score(text: &[u8]) -> Parsed<f64> {
    let score = str::from_utf8(text).ok().and_then(|text| text.parse::<f64>().ok());
    // Replicas would get -0 as 0.
    score.filter(|score| !score.is_nan()).map(|score| score + 0.0).ok_or("takes a number")
}

/// A `score` stands for the due time, which then may be any that ZADD can give.
fn parse_run<'a>(
    given: &Options<'a>,
    payload: &'a Str,
    headers: &'a mut Vec<u8>,
    score: Option<f64>,
    now: Now,
) -> Result<NewRun<'a>> {
    let options =
        job_options::read_with_attempts(given, given.get(&MAX_ATTEMPTS, positive_count)?, now)?;
    let schedule = options.as_ref().and_then(|options| options.schedule.as_ref());
    let first_run =
        schedule.map(|schedule| job_options::first_run(schedule, given, now)).transpose()?;
    let (due, timing) = if let Some(score) = score {
        let due = store::get_stored_state(score).time();
        if given.has(&DELAY)
            || given.raw(&DUE).is_some_and(|text| count(text).ok().map(Timestamp) != due)
        {
            return Err(conflict("score", "a different due time"));
        }
        (due.unwrap_or(now.timestamp()), Timing::At)
    } else if let Some(delay) = given.get(&DELAY, parse::delay)? {
        (now.after(delay), Timing::Delay)
    } else if let Some(time) = given.get(&DUE, |text| parse::time(text, now))? {
        (time.max(Timestamp::EARLIEST), Timing::At)
    } else {
        (first_run.unwrap_or(now.timestamp()), Timing::Unsaid)
    };
    *headers = job_options::encode_headers(given)?;
    let group = given.get(&GROUP, job_options::name)?;
    Ok(NewRun { payload, due, timing, options, group, headers: Headers(headers) })
}

/// A detail that is not given has the value that [`show_run_details`] leaves out.
fn create_run<'a>(new: &NewRun<'a>, given: &Options, now: Now) -> Result<Run<'a>> {
    let [first_due, series_start, burst_start, remembered_until] =
        RUN_DETAILS.each_ref().map(|field| given.get(field, count).map(|it| it.map(Timestamp)));
    let (first_due, series_start, burst_start, remembered_until) =
        (first_due?.unwrap_or(new.due), series_start?, burst_start?, remembered_until?);
    let policy = (new.options.is_some() || burst_start.is_some()).then(|| {
        let options = new.options.clone().unwrap_or_default();
        Box::new(Policy {
            series_start: series_start.unwrap_or(first_due),
            burst_start,
            planned_at: options.schedule.as_ref().map(|_| now.timestamp()),
            remembered_until: options
                .unique
                .map(|duration| remembered_until.unwrap_or(now.after(duration))),
            ..Policy::new(options, first_due)
        })
    });
    Ok(Run {
        policy,
        group: new.group,
        headers: new.headers,
        ..Run::plain(Payload::Inline(new.payload))
    })
}

/// What RESTORE needs of a run, beyond GET's fields. `due` is that of a run that waits.
pub fn show_run_details(run: &Run, due: Option<Timestamp>) -> Entries {
    // A push without options can leave a policy that affects nothing.
    let is_in_use = |it: &&Policy| it.options != JobOptions::default() || it.burst_start.is_some();
    let Some(policy) = run.policy.as_deref().filter(is_in_use) else { return Vec::new() };
    let times = [
        Some(policy.first_due).filter(|&time| Some(time) != due),
        run.schedule().map(|_| policy.series_start).filter(|&time| time != policy.first_due),
        policy.burst_start,
        policy.remembered_until,
    ];
    let fields = RUN_DETAILS.iter().zip(times);
    fields
        .filter_map(|(field, time)| Some((options::name(field), text(time?.0.to_string()))))
        .collect()
}

/// What RESTORE needs of a job, beyond GET's fields.
pub fn show_details(store: &mut Store, row: &Row, job: &Job, is_damaged: bool) -> Entries {
    let now = store.now;
    let is_waiting = matches!(job.stored_state, StoredState::Waiting(_) | StoredState::Held(_));
    let mut entries = show_run_details(&job.run, job.stored_state.time().filter(|_| is_waiting));
    // A year less than a push may be ahead, in case the other server's clock is behind.
    let is_plain_time =
        |time| (Timestamp::EARLIEST..now.timestamp() + Millis::years(99)).contains(&time);
    // Only its score tells a lease that has expired from a job that is due.
    let is_lease_expired =
        matches!(job.stored_state, StoredState::Leased(end) if end <= now.timestamp());
    // An id that UNIQUE still remembers keeps the score of its retention until the timer comes to it.
    let is_score_stale =
        row.get_score().is_some_and(|it| store::get_stored_state(it).is_forgotten(now));
    let is_score_implied = job.stored_state.time().is_some_and(is_plain_time)
        && !is_lease_expired
        && (is_score_stale || !row.has_foreign_score(job));
    let has_permit =
        job.membership.as_ref().filter(|_| job.is_live()).map(|membership| membership.has_permit);
    let is_over_limit = job.run.group.is_some_and(|group| store.is_group_over_limit(group));
    let is_permit_implied =
        |&has_permit: &bool| has_permit == (job.attempts > 0) && !(has_permit && is_over_limit);
    let details: [(_, Option<Value>); _] = [
        (
            SCORE,
            row.get_score().filter(|_| !is_score_implied).map(|score| text(format!("{score:?}"))),
        ),
        (
            TURN,
            has_permit
                .filter(|it| !is_permit_implied(it))
                .map(|it| text(if it { "1" } else { "0" })),
        ),
        (EXPIRED_LEASES, (job.ended_leases > 0).then(|| text(job.ended_leases.to_string()))),
        (DAMAGED, is_damaged.then(|| text("1"))),
        // Clients turn GET's error into text.
        (ERROR, job.error.filter(|error| str::from_utf8(error).is_err()).map(text)),
    ];
    entries.extend(
        details.into_iter().filter_map(|(field, value)| Some((options::name(&field), value?))),
    );
    entries
}
