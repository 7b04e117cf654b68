//! Moments and time zones.

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::{Parsed, ceil_millis, text};
use crate::queue::{Millis, Now, Timestamp};

const MAX_AHEAD: Millis = Millis::years(100);

const NOT_A_TIME: &str =
    "takes a Unix timestamp, or a date that exists such as 2027-03-01T09:00:00+08:00";
const NO_OFFSET: &str = "needs a time with an offset, such as 2027-03-01T09:00:00Z or ...+08:00";
const NOT_A_ZONE: &str = "takes a time zone, such as Europe/Paris, UTC or +08:00";

/// What is left of a printed time without its offset.
const PRINTED_FORMS: [&str; 7] = [
    // Go, Ruby, Rust and SQL
    "%F %T%.f",
    "%F %R",
    "%FT%T%.f",
    // Mail and HTTP
    "%a, %d %b %Y %T%.f",
    "%d %b %Y %T",
    // JavaScript
    "%a %b %d %Y %T",
    // Java and `date`
    "%a %b %d %T %Y",
];

pub fn time(bytes: &[u8], now: Now) -> Parsed<Timestamp> {
    let text = text(bytes).ok_or(NOT_A_TIME)?;
    let time = match text.parse::<f64>() {
        Ok(number) if !number.is_finite() => return Err(NOT_A_TIME),
        Ok(number) if number < Timestamp::LOWEST_NUMBER => {
            return Err("takes a Unix timestamp, from 1000000000 up; for a wait, use DELAY");
        }
        Ok(number) => Timestamp::from_number(number),
        Err(_) => date_and_time(text)?,
    };
    if time > now.timestamp() + MAX_AHEAD {
        return Err("is over 100 years ahead; give seconds or milliseconds, not microseconds");
    }
    Ok(time)
}

fn date_and_time(text: &str) -> Parsed<Timestamp> {
    // The offset gives the time. jiff would reject Java's name for a fixed zone, `[GMT+08:00]`.
    let text = text.strip_suffix(']').and_then(|it| it.split_once('[')).map_or(text, |it| it.0);
    let time = text.parse::<jiff::Timestamp>().or_else(|_| printed(text))?;
    // jiff reads a leap second as the second before, which would be early.
    let leap = Millis(if text.contains(":59:60") { 1000 } else { 0 });
    let time = Timestamp(ceil_millis(time.as_nanosecond()).max(0) as u64);
    Ok(time + leap)
}

/// A time whose offset is a word of its own.
fn printed(text: &str) -> Parsed<jiff::Timestamp> {
    // JavaScript adds the zone's name in brackets, and Go a reading of the monotonic clock.
    let end = text.find(" (").or_else(|| text.find(" m=")).unwrap_or(text.len());
    let mut words = text[..end].split_whitespace().peekable();
    let (mut local, mut found) = (Vec::new(), None);
    while let Some(word) = words.next() {
        match offset(word) {
            Some(offset) if found.is_none() => {
                found = Some(offset);
                // Go follows the offset with the zone's abbreviation, or with the offset again.
                words.next_if(|next| is_abbreviation(next) || self::offset(next) == found);
            }
            // An abbreviation alone will not do: CST is three different zones.
            None if local.len() >= 2 && is_abbreviation(word) && !is_month(word) => {
                return Err(NO_OFFSET);
            }
            _ => local.push(word),
        }
    }
    let local = local.join(" ");
    let local = PRINTED_FORMS.iter().find_map(|form| DateTime::strptime(form, &local).ok());
    match (local, found) {
        (Some(local), Some(offset)) => offset.to_timestamp(local).map_err(|_| NOT_A_TIME),
        (Some(_), None) => Err(NO_OFFSET),
        (None, _) if text.parse::<DateTime>().is_ok() => Err(NO_OFFSET),
        (None, _) => Err(NOT_A_TIME),
    }
}

/// Such as CET, but not PM.
fn is_abbreviation(word: &str) -> bool {
    word.len() >= 3 && word.bytes().all(|byte| byte.is_ascii_alphabetic())
}

fn is_month(word: &str) -> bool {
    jiff::fmt::strtime::parse("%b", word).is_ok()
}

/// `Z`, `UTC`, `+8`, `+0800`, `+08:00` or `GMT+8`. All that have a plus are east of Greenwich.
fn offset(word: &str) -> Option<Offset> {
    let word = word.to_ascii_uppercase();
    if ["Z", "UTC", "GMT"].contains(&&*word) {
        return Some(Offset::UTC);
    }
    let signed = word.strip_prefix("UTC").or(word.strip_prefix("GMT")).unwrap_or(&word);
    let (sign, digits) = signed.split_at_checked(1)?;
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "00"),
    };
    // jiff wants two digits for the hours.
    let parsed = jiff::fmt::strtime::parse("%:z", format!("{sign}{hours:0>2}:{minutes}")).ok()?;
    parsed.offset().filter(|offset| !hours.is_empty() && offset.seconds().abs() <= 18 * 3600)
}

pub fn zone(bytes: &[u8]) -> Parsed<TimeZone> {
    let name = text(bytes).ok_or(NOT_A_ZONE)?;
    let named = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
    named.or_else(|| offset(name).map(TimeZone::fixed)).ok_or(NOT_A_ZONE)
}

/// The one spelling of a zone's name.
pub fn zone_name(bytes: &[u8]) -> Parsed<String> {
    let zone = zone(bytes)?;
    Ok(match zone.iana_name() {
        Some(name) => name.into(),
        None => jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(zone).strftime("%:z").to_string(),
    })
}
