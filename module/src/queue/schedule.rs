use super::cron::{self, Cron};
use super::parse::{self, Parsed};
use super::{Millis, Now, Timestamp};

const MAX_EXPRESSION: usize = 512;

/// When a recurring job runs.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Schedule {
    Every(Millis),
    /// Both are in one spelling, so that equal schedules compare equal.
    Cron {
        expression: String,
        zone: String,
    },
}

impl Schedule {
    /// Reads the expression of a push. `zone` is from [`parse::zone_name`].
    pub fn cron(expression: &[u8], mut zone: Option<String>) -> Parsed<Self> {
        if expression.len() > MAX_EXPRESSION {
            return Err("takes an expression of at most 512 bytes");
        }
        let text = String::from_utf8_lossy(expression).to_ascii_uppercase();
        let mut words: Vec<_> = text.split_whitespace().collect();
        if let Some(("CRON_TZ" | "TZ", name)) = words.first().and_then(|word| word.split_once('='))
        {
            let name = parse::zone_name(name.as_bytes()).map_err(
                |_| "starts with a time zone that is not known: use one like Asia/Tokyo",
            )?;
            if zone.replace(name.clone()).is_some_and(|other| other != name) {
                return Err("and TZ name two zones: give only one");
            }
            words.remove(0);
        }
        if let ["@EVERY", interval @ ..] = &words[..] {
            return Self::every(&interval.join(" "));
        }
        let mut expression = words.join(" ");
        if expression.starts_with('@') {
            expression.make_ascii_lowercase();
        }
        Cron::check_limits(&expression)?;
        Ok(Self::Cron { expression, zone: zone.unwrap_or_else(|| "UTC".into()) })
    }

    fn every(interval: &str) -> Parsed<Self> {
        // Elsewhere a bare number is milliseconds, which nobody means here.
        let has_unit = interval.contains(char::is_alphabetic);
        let interval = parse::positive_duration(interval.as_bytes()).ok().filter(|_| has_unit);
        interval.map(Self::Every).ok_or("takes a duration with a unit after @every, such as 5m")
    }

    /// When a new series first runs, if its push names no time. `None` if its last year is over.
    pub fn first(&self, now: Now) -> Parsed<Option<Timestamp>> {
        let expression = match self {
            Self::Every(interval) => return Ok(Some(now.after(*interval))),
            Self::Cron { expression, .. } => expression,
        };
        let long_ago = now.timestamp() - Millis::years(40);
        match self.next(long_ago, now.timestamp())? {
            None if Cron::has_year(expression) && self.next(long_ago, long_ago)?.is_some() => {
                Ok(None)
            }
            next => next.map(Some).ok_or(NEVER),
        }
    }

    /// The first occurrence after `time`, for a series whose first run was due at `start`.
    /// `None` if there is no more, and an error if the schedule makes no sense.
    pub fn next(&self, start: Timestamp, time: Timestamp) -> Parsed<Option<Timestamp>> {
        match self {
            _ if start > time => Ok(Some(start)),
            Self::Every(interval) => {
                let since_last = time.since(start).0.checked_rem(interval.0).ok_or(NEVER)?;
                Ok(Some(time - Millis(since_last) + *interval))
            }
            Self::Cron { expression, zone } => {
                Ok(cron::cache::parse(expression)?.next(time, &parse::zone(zone.as_bytes())?))
            }
        }
    }

    /// Whether two series with these starts have the same occurrences once both have begun.
    pub fn is_in_step(&self, one: Timestamp, other: Timestamp) -> bool {
        match self {
            Self::Every(interval) => one.0.abs_diff(other.0).is_multiple_of(interval.0),
            Self::Cron { .. } => true,
        }
    }
}

const NEVER: &str = "names a date that never comes, or is over 100 years ahead";
