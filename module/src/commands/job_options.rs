//! A job's options: their grammar, how a push gives them, and how GET shows them.

use super::options::{self, Options, parse_argument};
use super::reply::{Entries, Value, text};
use crate::error::{Result, invalid};
use crate::host::Arg;
use crate::queue::parse::{Parsed, duration, positive_count, positive_duration, time, zone_name};
use crate::queue::{Condition, Headers, JobOptions, Now, Schedule, Timestamp};

const MAX_NAME: usize = 1024;

const NX: Arg = Arg::keyword(c"NX");
const XX: Arg = Arg::keyword(c"XX");
const ATTEMPTS: Arg = Arg::integer(c"count").after(c"ATTEMPTS").optional();
const BACKOFF: Arg = Arg::text(c"duration").after(c"BACKOFF").optional();
const MAX_BACKOFF: Arg = Arg::text(c"duration").after(c"MAXBACKOFF").optional();
const MAX_WAIT: Arg = Arg::text(c"duration").after(c"MAXWAIT").optional();
const TTL: Arg = Arg::text(c"duration").after(c"TTL").optional();
const UNIQUE: Arg = Arg::text(c"duration").after(c"UNIQUE").optional();

pub const GROUP: Arg = Arg::text(c"name").after(c"GROUP");

const HEADER: Arg = Arg::all_of(c"header", &[Arg::text(c"name"), Arg::text(c"value")]).repeated();
pub const HEADERS: Arg =
    Arg::all_of(c"headers", &[Arg::integer(c"count"), HEADER]).after(c"HEADERS").optional();

pub const DURATIONS: Arg = Arg::splice(&[BACKOFF, MAX_BACKOFF, MAX_WAIT, TTL, UNIQUE]);

/// What PUSH and MPUSH share.
pub const COMMON: Arg =
    Arg::splice(&[Arg::one_of(c"condition", &[NX, XX]).optional(), ATTEMPTS, DURATIONS]);

const EVERY: Arg = Arg::text(c"duration").after(c"EVERY");
const CRON: Arg = Arg::text(c"expression").after(c"CRON");
const TZ: Arg = Arg::text(c"zone").after(c"TZ").optional();
const UNTIL: Arg = Arg::text(c"time").after(c"UNTIL").optional();

/// What only PUSH takes.
pub const SCHEDULE: Arg = Arg::splice(&[
    Arg::one_of(c"schedule", &[EVERY, Arg::all_of(c"cron", &[CRON, TZ])]).optional(),
    UNTIL,
]);

pub fn condition(given: &Options) -> Condition {
    if given.has(&NX) {
        Condition::IfAbsent
    } else if given.has(&XX) {
        Condition::IfPresent
    } else {
        Condition::Always
    }
}

/// `None` for a plain job.
pub fn read(given: &Options, now: Now) -> Result<Option<JobOptions>> {
    read_with_attempts(given, given.get(&ATTEMPTS, positive_count)?, now)
}

#[inline]
pub fn read_with_attempts(
    given: &Options,
    attempts: Option<u64>,
    now: Now,
) -> Result<Option<JobOptions>> {
    let options = JobOptions {
        attempts,
        backoff: given.get(&BACKOFF, duration)?,
        max_backoff: given.get(&MAX_BACKOFF, duration)?,
        max_wait: given.get(&MAX_WAIT, duration)?,
        ttl: given.get(&TTL, positive_duration)?,
        unique: given.get(&UNIQUE, positive_duration)?,
        schedule: schedule(given)?,
        until: given.get(&UNTIL, |text| time(text, now))?,
    };
    if given.has(&UNIQUE)
        && let Some(other) = [XX, EVERY, CRON].iter().find(|other| given.has(other))
    {
        return Err(options::conflict("UNIQUE", options::name(other)));
    }
    if options.until.is_some() && options.schedule.is_none() {
        return Err(invalid!("UNTIL needs EVERY or CRON"));
    }
    Ok((options != JobOptions::default()).then_some(options))
}

/// The bytes of [`Headers`].
pub fn encode_headers(given: &Options) -> Result<Vec<u8>> {
    Headers::encode(given.values(&HEADERS).unwrap_or_default())
}

fn schedule(given: &Options) -> Result<Option<Schedule>> {
    let zone = given.get(&TZ, zone_name)?;
    if given.has(&CRON) {
        return given.get(&CRON, |expression| Schedule::cron(expression, zone));
    }
    if zone.is_some() {
        return Err(invalid!("TZ needs CRON"));
    }
    Ok(given.get(&EVERY, positive_duration)?.map(Schedule::Every))
}

/// Rejects a schedule that never runs.
pub fn first_run(schedule: &Schedule, given: &Options, now: Now) -> Result<Timestamp> {
    let expression = given.raw(&CRON).map_or(&[][..], |expression| expression);
    let first = parse_argument(options::name(&CRON), expression, |_| schedule.first(now))?;
    Ok(first.unwrap_or(Timestamp::NEVER))
}

/// Only the options that are set.
pub fn show(options: &JobOptions) -> Entries {
    let mut entries: Entries = vec![
        ("max_attempts", options.attempts.into()),
        ("backoff", options.backoff.into()),
        ("maxbackoff", options.max_backoff.into()),
        ("maxwait", options.max_wait.into()),
        ("ttl", options.ttl.into()),
    ];
    entries.retain(|(_, value)| !matches!(value, Value::Nil));
    match &options.schedule {
        Some(Schedule::Every(interval)) => entries.push(("every", (*interval).into())),
        Some(Schedule::Cron { expression, zone }) => {
            entries.extend([("cron", text(expression)), ("tz", text(zone))]);
        }
        None => {}
    }
    entries.extend(options.unique.map(|duration| ("unique", duration.into())));
    entries.extend(options.until.map(|until| ("until", until.into())));
    entries
}

/// An id, or a group's name.
pub fn name(name: &[u8]) -> Parsed<&[u8]> {
    if (1..=MAX_NAME).contains(&name.len()) { Ok(name) } else { Err("takes 1 to 1024 bytes") }
}
