//! Finds the next match of a cron expression.
//!
//! croner reads each field, matches days, and finds the time of day through changes of the clocks.
//! The search over days is here, as croner's has no bound that suits a server, and knows no `L-3`.

pub mod cache;
mod field;
#[cfg(test)]
mod tests;

use croner::parser::{CronParser, FixedTimeRule};
use croner::{CronPattern, Weekday};
use jiff::SignedDuration;
use jiff::civil::{Date, date};
use jiff::tz::TimeZone;

use super::Timestamp;
use super::parse::Parsed;
use field::{DAY, Dialect, FIELDS, HOUR, MINUTE, MONTH, SECOND, WEEKDAY, YEAR};

/// As far as AT reaches.
const YEARS_AHEAD: i16 = 100;
/// The longest gap between two matches: 29 February on a given weekday, across a century's end.
const YEARS_SEARCHED: usize = 41;
/// A day can fail as its times are past, or as the clocks skip them. More cannot fail in a row,
/// unless all do.
const DAYS_TRIED: usize = 4;

/// Parsing visits every year of every range.
const MAX_YEAR_COUNT: usize = 15_000;

const NOT_CRON: &str = "takes five fields, such as \"30 9 * * MON-FRI\", or six with seconds \
                        first, or seven with a year last, or a name like @daily";

pub struct Cron {
    time_of_day: croner::Cron,
    /// `None` if the field has only items such as `L-3`.
    days: Option<CronPattern>,
    /// The 3 of `L-3`.
    days_before_last: Vec<i8>,
    weekdays: CronPattern,
    /// Else a date must match both.
    either_day_will_do: bool,
    months: CronPattern,
    years: CronPattern,
}

/// All seven fields.
fn split(expression: &str) -> Parsed<([&str; 7], Dialect)> {
    Ok(match expression.split(' ').collect::<Vec<_>>()[..] {
        [minute, hour, day, month, weekday] => {
            (["0", minute, hour, day, month, weekday, "*"], Dialect::Crontab)
        }
        [second, minute, hour, day, month, weekday] => {
            ([second, minute, hour, day, month, weekday, "*"], Dialect::Spring)
        }
        ref fields => (fields.try_into().map_err(|_| NOT_CRON)?, Dialect::Spring),
    })
}

impl Cron {
    /// Rejects a step that would silently mean less than it says, and years that are slow to parse.
    /// Only a push checks this, so that such a stored series runs on.
    pub fn check_limits(expression: &str) -> Parsed<()> {
        let Ok((texts @ [.., years], _)) = split(expression) else { return Ok(()) };
        if years.split(',').map(field::count_years).sum::<usize>() > MAX_YEAR_COUNT {
            return Err("has ranges that cover over 15000 years in all");
        }
        FIELDS.iter().zip(texts).try_for_each(|(field, text)| field.check_steps(text))
    }

    pub fn has_year(expression: &str) -> bool {
        split(expression).is_ok_and(|([.., year], _)| year != "*")
    }

    /// Takes fields in upper case with one space between them, or a name.
    pub fn parse(expression: &str) -> Parsed<Self> {
        if expression.starts_with('@') {
            let named = CronParser::new().parse(expression).map_err(|_| NOT_CRON)?;
            return Self::parse(named.as_str());
        }
        let ([second, minute, hour, day, month, weekday, year], dialect) = split(expression)?;
        let time_of_day = time_of_day([second, minute, hour], dialect)?;
        let (days_before_last, other_days) = field::split_days_before_last(day)?;
        // In crontab, a day field that starts with a star counts as not given.
        let is_given = |text: &str| !text.starts_with(['*', '?', '+']);
        Ok(Self {
            time_of_day,
            days: other_days.map(|days| DAY.parse(&days, dialect)).transpose()?,
            days_before_last,
            months: MONTH.parse(month, dialect)?,
            weekdays: WEEKDAY.parse(weekday, dialect)?,
            either_day_will_do: dialect == Dialect::Crontab && is_given(day) && is_given(weekday),
            years: YEAR.parse(year, dialect)?,
        })
    }

    /// The first match after `time`.
    pub fn next(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let after = jiff::Timestamp::from_second((time.0 / 1000) as i64).ok()?;
        let after = after.to_zoned_datetime(zone.clone());
        let next = self.days_from(after.date()).take(DAYS_TRIED).find_map(|day| {
            let day_start = day.to_zoned_datetime(zone.clone()).ok()?;
            let eve = day_start.checked_sub(SignedDuration::from_secs(1)).ok()?;
            let from = (&after).max(&eve);
            self.time_of_day.find_next_occurrence(from, false).ok().filter(|at| at.date() == day)
        })?;
        Some(Timestamp(next.timestamp().as_millisecond() as u64))
    }

    fn days_from(&self, first: Date) -> impl Iterator<Item = Date> {
        let years = first.year()..=first.year() + YEARS_AHEAD;
        years
            .filter(|&year| self.years.year_match(year.into()).unwrap_or(false))
            .take(YEARS_SEARCHED)
            .flat_map(|year| (1..=12).map(move |month| date(year, month, 1)))
            .filter(move |month| *month >= first.first_of_month())
            .filter(|month| self.months.month_match(month.month() as u32).unwrap_or(false))
            .flat_map(|month| {
                (1..=month.days_in_month()).map(move |day| date(month.year(), month.month(), day))
            })
            .filter(move |&day| day >= first && self.matches(day))
    }

    fn matches(&self, day: Date) -> bool {
        let weekday = Weekday::from_days_from_sunday(day.weekday().to_sunday_zero_offset() as u32);
        let fits = |pattern: &CronPattern| {
            let (year, month) = (day.year().into(), day.month() as u32);
            pattern.day_match(year, month, day.day() as u32, weekday).unwrap_or(false)
        };
        let by_day = self.days.as_ref().is_some_and(fits)
            || self.days_before_last.contains(&(day.days_in_month() - day.day()));
        if self.either_day_will_do {
            by_day || fits(&self.weekdays)
        } else {
            by_day && fits(&self.weekdays)
        }
    }
}

/// A fixed time runs once on a day when the clocks skip or repeat it. A pace, such as hourly,
/// keeps to real time instead.
fn time_of_day(texts: [&str; 3], dialect: Dialect) -> Parsed<croner::Cron> {
    let mut is_pace = false;
    let mut fields = Vec::new();
    for (field, text) in [SECOND, MINUTE, HOUR].iter().zip(texts) {
        let CronPattern { seconds, minutes, hours, .. } = field.parse(text, dialect)?;
        // The other two are stars.
        let is_whole = [seconds, minutes, hours].map(|set| set.values().len()) == [60, 60, 24];
        is_pace |= is_whole || text.contains(['*', '/']);
        fields.push(field.rewrite(text, dialect));
    }
    let rule = if is_pace { FixedTimeRule::SingleValue } else { FixedTimeRule::All };
    let parser = CronParser::builder().sloppy_ranges(true).fixed_time_rule(rule).build();
    parser.parse(&format!("{} * * *", fields.join(" "))).map_err(|_| NOT_CRON)
}
