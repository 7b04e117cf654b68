//! One field of an expression. What croner refuses, or reads in its own way, is first rewritten
//! as a list or a range.

use croner::CronPattern;
use croner::parser::CronParser;

use crate::queue::parse::Parsed;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Five fields, where the week starts on Sunday.
    Crontab,
    /// Six or seven, where it starts on Monday.
    Spring,
}

#[derive(PartialEq)]
pub struct Field {
    /// Its place among seven.
    place: usize,
    first: u16,
    /// How many different values it has.
    count: u16,
    /// Of the values from `first` on.
    names: &'static [&'static str],
    refusal: &'static str,
}

pub const FIELDS: [Field; 7] = [SECOND, MINUTE, HOUR, DAY, MONTH, WEEKDAY, YEAR];

pub const SECOND: Field = Field::new(0, 0, 60, "has a bad second field: use 0 to 59");
pub const MINUTE: Field = Field::new(1, 0, 60, "has a bad minute field: use 0 to 59");
pub const HOUR: Field = Field::new(2, 0, 24, "has a bad hour field: use 0 to 23");
pub const DAY: Field =
    Field::new(3, 1, 31, "has a bad day-of-month field: use 1 to 31, L, L-3, 15W or LW");
pub const MONTH: Field = Field {
    names: &["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"],
    ..Field::new(
        4,
        1,
        12,
        "has a bad month field: use 1 to 12, or JAN to DEC; six fields start with seconds",
    )
};
pub const WEEKDAY: Field = Field {
    names: &["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"],
    ..Field::new(5, 0, 7, "has a bad day-of-week field: use 0 to 7, SUN to SAT, FRIL or FRI#2")
};
pub const YEAR: Field = Field::new(6, 1, 5000, "has a bad year field: use years such as 2027-2030");

/// Sunday's other number.
const LAST_WEEKDAY: u16 = 7;

impl Field {
    const fn new(place: usize, first: u16, count: u16, refusal: &'static str) -> Self {
        Self { place, first, count, names: &[], refusal }
    }

    pub fn check_steps(&self, text: &str) -> Parsed<()> {
        let mut steps = text.split(',').filter_map(|item| item.split_once('/')?.1.parse().ok());
        if steps.any(|step: u64| step > self.count.into()) {
            return Err("has a step that is larger than its field: for a pace like 90m, use EVERY");
        }
        Ok(())
    }

    /// A pattern of this field alone, with stars for the others.
    pub fn parse(&self, text: &str, dialect: Dialect) -> Parsed<CronPattern> {
        let text = self.rewrite(text, dialect);
        let mut fields = ["*"; 7];
        fields[self.place] = &text;
        let parser = CronParser::builder().sloppy_ranges(true).build();
        Ok(parser.parse(&fields.join(" ")).map_err(|_| self.refusal)?.pattern)
    }

    pub fn rewrite(&self, text: &str, dialect: Dialect) -> String {
        let rewrite = |item: &str| self.rewrite_item(item, dialect).unwrap_or_else(|| item.into());
        text.split(',').map(rewrite).collect::<Vec<_>>().join(",")
    }

    /// `None` leaves the item to croner, also to refuse it.
    fn rewrite_item(&self, item: &str, dialect: Dialect) -> Option<String> {
        let (range, step) = item.split_once('/').unzip();
        if let Some((start, end)) = range.unwrap_or(item).split_once('-') {
            let step = step.map_or(Some(1), |step| step.parse().ok().filter(|&step| step > 0))?;
            return self.wrapping_range(self.value(start)?, self.value(end)?, step);
        }
        if *self != WEEKDAY {
            return None;
        }
        // croner ends an open range of weekdays on Saturday, where the others end it on Sunday.
        let start = match (range?, dialect) {
            ("*" | "?", Dialect::Spring) => 1,
            ("SUN", Dialect::Spring) => LAST_WEEKDAY,
            (start, _) => self.value(start)?,
        };
        Some(format!("{start}-{LAST_WEEKDAY}/{}", step?))
    }

    /// Lists the values of a range such as `23-1`.
    fn wrapping_range(&self, start: u16, end: u16, step: usize) -> Option<String> {
        if start <= end || *self == YEAR {
            return None;
        }
        let values = (start..=end + self.count).step_by(step);
        let wrap = |value: u16| ((value - self.first) % self.count + self.first).to_string();
        Some(values.map(wrap).collect::<Vec<_>>().join(","))
    }

    fn value(&self, text: &str) -> Option<u16> {
        let last = if *self == WEEKDAY { LAST_WEEKDAY } else { self.first + self.count - 1 };
        match self.names.iter().position(|name| *name == text) {
            Some(index) => Some(self.first + index as u16),
            None => text.parse().ok().filter(|value| (self.first..=last).contains(value)),
        }
    }
}

/// An upper bound on the years that one item of a year field covers.
pub fn count_years(item: &str) -> usize {
    let range = item.split_once('/').map_or(item, |(range, _)| range);
    match range.split_once('-').map(|(start, end)| (YEAR.value(start), YEAR.value(end))) {
        Some((Some(start), Some(end))) => usize::from(start.abs_diff(end)) + 1,
        _ if YEAR.value(item).is_some() => 1,
        _ => YEAR.count.into(),
    }
}

/// Parts a day field into the numbers of its items such as `L-3`, and any other items.
pub fn split_days_before_last(text: &str) -> Parsed<(Vec<i8>, Option<String>)> {
    let (mut before_last, mut others) = (Vec::new(), Vec::new());
    for item in text.split(',') {
        match item.strip_prefix("L-").map(str::parse) {
            Some(Ok(days @ 0..=30)) => before_last.push(days),
            Some(_) => return Err(DAY.refusal),
            None => others.push(item),
        }
    }
    Ok((before_last, (!others.is_empty()).then(|| others.join(","))))
}
