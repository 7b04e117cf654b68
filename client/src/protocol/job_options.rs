//! A job's options, as a push sends them and as GET shows them.

use redis::Cmd;

use super::values::{Map, Parsed, millis, timestamp};
use crate::{JobOptions, Schedule};

pub(super) fn write(options: &JobOptions, command: &mut Cmd) {
    let JobOptions { attempts, backoff, max_backoff, max_wait, ttl, unique, schedule, until } =
        options;
    command.arg(attempts.map(|attempts| ("ATTEMPTS", attempts)));
    for (name, duration) in [
        ("BACKOFF", backoff),
        ("MAXBACKOFF", max_backoff),
        ("MAXWAIT", max_wait),
        ("TTL", ttl),
        ("UNIQUE", unique),
    ] {
        command.arg(duration.map(|duration| (name, millis(duration))));
    }
    command.arg(until.map(|time| ("UNTIL", timestamp(time))));
    match schedule {
        Some(Schedule::Every(interval)) => command.arg("EVERY").arg(millis(*interval)),
        // UTC is the default, and naming it would conflict with an expression's own `CRON_TZ=`.
        Some(Schedule::Cron { expression, zone }) if zone == "UTC" => {
            command.arg(("CRON", expression))
        }
        Some(Schedule::Cron { expression, zone }) => command.arg(("CRON", expression, "TZ", zone)),
        None => command,
    };
}

pub(super) fn read(map: &mut Map) -> Parsed<JobOptions> {
    let cron = Option::zip(map.take("cron")?, map.take("tz")?);
    let cron = cron.map(|(expression, zone)| Schedule::Cron { expression, zone });
    Ok(JobOptions {
        attempts: map.take("max_attempts")?,
        backoff: map.optional_duration("backoff")?,
        max_backoff: map.optional_duration("maxbackoff")?,
        max_wait: map.optional_duration("maxwait")?,
        ttl: map.optional_duration("ttl")?,
        unique: map.optional_duration("unique")?,
        schedule: map.optional_duration("every")?.map(Schedule::Every).or(cron),
        until: map.optional_time("until")?,
    })
}
