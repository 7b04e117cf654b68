//! Values as a person reads them, in a terminal or on a page.

use std::borrow::Borrow;
use std::fmt::Write;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use redis_dq::{FinalOutcome, JobOptions, Name, Schedule, State};

use crate::Job;
use crate::json::{EARLIEST_MILLIS, timestamp};

/// Any bytes as one line that cannot steer a terminal, nor turn the text around it backwards.
pub fn line(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for letter in chunk.valid().chars() {
            if letter.is_control()
                || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            {
                text.extend(letter.escape_default());
            } else {
                text.push(letter);
            }
        }
        _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text
}

/// [`line`], but line breaks stay.
pub fn lines(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().split(|&byte| byte == b'\n').map(line).collect::<Vec<_>>().join("\n")
}

/// [`line`], cut to so many letters.
pub fn brief(bytes: impl AsRef<[u8]>, letters: usize) -> String {
    let bytes = bytes.as_ref();
    let mut text = line(&bytes[..bytes.len().min(4 * letters + 4)]);
    if let Some((end, _)) = text.char_indices().nth(letters) {
        text.replace_range(end.., "…");
    }
    text
}

/// [`line`], with as much cut from its middle as leaves `max_letters`.
pub fn elide_middle(text: &str, max_letters: usize) -> String {
    let letters = Vec::from_iter(line(text).chars());
    if letters.len() <= max_letters {
        return letters.into_iter().collect();
    }
    let (start, end) = (&letters[..max_letters / 2], &letters[letters.len() - max_letters / 2..]);
    start.iter().chain(&['…']).chain(end).collect()
}

/// As in 1,234,567.
pub fn count(number: impl Borrow<u64>) -> String {
    indicatif::HumanCount(*number.borrow()).to_string()
}

/// As in "1 job" and "2 jobs".
pub fn counted(number: impl Borrow<u64>, noun: &str) -> String {
    let number = *number.borrow();
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

/// Exact, as in 1h 30m.
pub fn duration(time: Duration) -> String {
    humantime::format_duration(time).to_string()
}

/// Rounded down to its two largest units.
pub fn roughly(time: Duration) -> String {
    let seconds = time.as_secs();
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    let two = |large, unit, small, small_unit| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit} {small}{small_unit}"),
    };
    match seconds {
        0 => format!("{}ms", time.as_millis()),
        1..60 => format!("{seconds}s"),
        60..3600 => two(minutes, "m", seconds % 60, "s"),
        3600..86_400 => two(hours, "h", minutes % 60, "m"),
        _ => two(hours / 24, "d", hours % 24, "h"),
    }
}

/// Zero for a time that is still to come, as when this clock is behind the server's.
pub fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}

/// As in "5m ago" and "in 2h".
pub fn relative(time: SystemTime) -> String {
    match time.elapsed() {
        Ok(past) => format!("{} ago", roughly(past)),
        Err(future) => format!("in {}", roughly(future.duration())),
    }
}

/// In this machine's zone, with how far off it is.
pub fn moment(time: SystemTime) -> String {
    let Ok(timestamp) = Timestamp::try_from(time) else { return relative(time) };
    let local = timestamp.to_zoned_datetime(TimeZone::system());
    format!("{} ({})", local.strftime("%F %T %Z"), relative(time))
}

pub fn schedule(schedule: &Schedule) -> String {
    match schedule {
        Schedule::Every(interval) => format!("every {}", duration(*interval)),
        Schedule::Cron { expression, zone } => line(format!("{expression} ({zone})")),
        _ => "unknown".into(),
    }
}

/// The time that matters most in the job's state.
pub fn when(job: &Job) -> String {
    match (job.state, job.leased_at, job.due) {
        (_, Some(since), _) => format!("running {}", roughly(age(since))),
        (State::Leased, _, Some(end)) => format!("lease ends {}", relative(end)),
        (State::Dead, _, Some(time)) => format!("died {}", relative(time)),
        (State::Done, _, Some(time)) => match job.outcome.zip(job.finished_at) {
            Some((outcome, time)) => format!("{} {}", describe_outcome(outcome), relative(time)),
            None => format!("forgotten {}", relative(time)),
        },
        (_, _, Some(time)) if timestamp(time) <= EARLIEST_MILLIS => "due now".into(),
        (_, _, Some(time)) => format!("due {}", relative(time)),
        (_, _, None) => "never due".into(),
    }
}

fn describe_outcome(outcome: FinalOutcome) -> &'static str {
    if outcome == FinalOutcome::Dead { "died" } else { outcome.as_str() }
}

/// The time and the description of each event that the job has a record of, oldest first.
pub fn list_events(job: &Job) -> Vec<(String, String)> {
    let describe_attempt = |attempt: u64, holder: &Option<Name>| {
        let holder = holder.as_ref().map(|name| format!(" on {}", line(name)));
        format!("attempt {attempt}{}", holder.unwrap_or_default())
    };
    let failures = job.errors.iter().map(|failure| {
        let error = failure.error.as_ref().map_or("failed".into(), line);
        match failure.holder {
            None => (failure.time, error),
            _ => (
                failure.time,
                format!("{}: {error}", describe_attempt(failure.attempt, &failure.holder)),
            ),
        }
    });
    let attempts = counted(job.attempts, "attempt");
    let last = match (job.leased_at, job.outcome.zip(job.finished_at), job.state) {
        (Some(time), ..) => {
            Some((time, format!("{}: started", describe_attempt(job.attempts, &job.holder))))
        }
        (_, Some((outcome, time)), _) => {
            Some((time, format!("{} after {attempts}", describe_outcome(outcome))))
        }
        (.., State::Dead) => job.due.map(|time| (time, format!("died after {attempts}"))),
        _ => None,
    };
    failures.chain(last).map(|(time, text)| (moment(time), text)).collect()
}

/// All that is known of a job but its payloads, headers and errors, with a name for each fact.
pub fn facts(job: &Job, queue_attempts: Option<u64>) -> Vec<(&'static str, String)> {
    let JobOptions { attempts, backoff, max_backoff, max_wait, ttl, unique, until, .. } =
        job.options;
    let due = match job.state {
        State::Leased => "lease ends",
        State::Dead => "died",
        State::Done => "kept until",
        _ => "due",
    };
    let limit = attempts.or(queue_attempts).map(|limit| format!(" of {limit}")).unwrap_or_default();
    let facts = [
        ("id", Some(line(&job.id))),
        ("state", Some(job.state.to_string())),
        ("outcome", job.outcome.map(|outcome| outcome.as_str().into())),
        ("group", job.group.as_ref().map(line)),
        ("holder", job.holder.as_ref().map(line)),
        ("leased at", job.leased_at.map(moment)),
        (due, job.due.map(moment)),
        ("attempts", Some(format!("{}{limit}", job.attempts))),
        ("schedule", job.options.schedule.as_ref().map(schedule)),
        ("until", until.map(moment)),
        ("backoff", backoff.map(duration)),
        ("maxbackoff", max_backoff.map(duration)),
        ("maxwait", max_wait.map(duration)),
        ("ttl", ttl.map(duration)),
        ("unique", unique.map(duration)),
        ("next run", job.next.as_ref().map(|next| moment(next.due))),
        ("size", job.size.map(size)),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_steer_a_terminal_is_escaped() {
        assert_eq!(line("naïve \"हिन्दी\" \\ 🙂"), "naïve \"हिन्दी\" \\ 🙂");
        assert_eq!(
            line(b"\x1b[2J\t\r\n\xff\xc2\x9b\xe2\x80\xae"),
            r"\u{1b}[2J\t\r\n\xff\u{9b}\u{202e}"
        );
        assert_eq!([brief("ééé", 3), brief("éééé", 3)], ["ééé", "ééé…"]);
    }

    #[test]
    fn a_duration_keeps_its_two_largest_units() {
        for (millis, shown) in [
            (999, "999ms"),
            (59_999, "59s"),
            (60_000, "1m"),
            (3_725_000, "1h 2m"),
            (90_000_000, "1d 1h"),
        ] {
            assert_eq!(roughly(Duration::from_millis(millis)), shown);
        }
    }
}
