//! A job's history, as GET shows it and RESTORE takes it.

use super::options::{Options, parse_argument};
use super::reply::{Entries, Map, Value, text};
use crate::error::{Result, invalid};
use crate::host::Arg;
use crate::queue::parse::{self, Parsed, count};
use crate::queue::{Failure, Finish, FinishKind, Job, MAX_FAILURE_COUNT, Now, StoredState};

const FAILURE: &[Arg] =
    &[Arg::integer(c"attempt"), Arg::text(c"holder"), Arg::text(c"time"), Arg::text(c"error")];
pub const ERRORS: Arg =
    Arg::all_of(c"errors", &[Arg::integer(c"count"), Arg::all_of(c"error", FAILURE).repeated()])
        .after(c"errors");
pub const FINISHED_AT: Arg = Arg::text(c"time").after(c"finished_at");
pub const OUTCOME: Arg = Arg::text(c"outcome").after(c"outcome");

/// Only what the job has.
pub fn show_history(job: &Job) -> Entries {
    let mut entries = Entries::new();
    if !job.get_failures().is_empty() {
        entries
            .push(("errors", Value::List(job.get_failures().iter().map(show_failure).collect())));
    }
    if let Some(Finish { time, kind }) = job.get_finish() {
        let outcome = if kind == FinishKind::Dropped { c"dead" } else { c"acked" };
        entries.extend([("finished_at", time.into()), ("outcome", Value::Word(outcome))]);
    }
    entries
}

fn show_failure(failure: &Failure) -> Value {
    let show_text = |bytes: &[u8]| (!bytes.is_empty()).then(|| text(bytes)).into();
    Value::Map(Map(vec![
        ("attempt", failure.attempt.into()),
        ("time", failure.time.into()),
        ("holder", show_text(failure.holder)),
        ("error", show_text(failure.error)),
    ]))
}

/// Gives `job` the history in `given`. A done job that `has_payload` is retained.
pub fn parse_history<'a>(
    job: &mut Job<'a>,
    given: &Options<'a>,
    has_payload: bool,
    now: Now,
) -> Result<()> {
    let (failures, _) = given.values(&ERRORS).unwrap_or_default().as_chunks();
    if failures.len() > MAX_FAILURE_COUNT {
        return Err(invalid!("errors takes at most {MAX_FAILURE_COUNT} (got {})", failures.len()));
    }
    for [attempt, holder, time, error] in failures {
        let attempt = parse_argument("an error's attempt", attempt, count)?;
        let time = parse_argument("an error's time", time, |text| parse::time(text, now))?;
        job.add_failure(Failure { attempt, time, holder, error });
    }

    let time = given.get(&FINISHED_AT, |text| parse::time(text, now))?;
    let is_done = matches!(job.stored_state, StoredState::Done(_));
    let kind = match (given.get(&OUTCOME, parse_outcome)?, time) {
        (None, None) => return Ok(()),
        _ if !is_done => return Err(invalid!("finished_at and outcome need the state done")),
        (Some(FinishKind::Acked), Some(_)) if has_payload => FinishKind::Retained,
        (Some(kind), Some(_)) => kind,
        _ => return Err(invalid!("finished_at and outcome need each other")),
    };
    job.history.get_or_insert_default().finish = time.map(|time| Finish { time, kind });
    Ok(())
}

fn parse_outcome(word: &[u8]) -> Parsed<FinishKind> {
    match &*word.to_ascii_lowercase() {
        b"acked" => Ok(FinishKind::Acked),
        b"dead" => Ok(FinishKind::Dropped),
        _ => Err("takes acked or dead"),
    }
}
