use super::*;
use crate::queue::{Now, Timestamp};

/// 2027-01-02T17:00:00Z
const T: u64 = 1_798_909_200_000;
const NOW: Now = Now { micros: T * 1000 };
const DAY: u64 = 86_400_000;

#[test]
fn counts_and_switches_read_as_people_type_them() {
    for (text, number) in [("0", Some(0)), (" +7\r\n", Some(7)), ("-1", None), ("1.0", None)] {
        assert_eq!(count(text.as_bytes()).ok(), number, "{text}");
    }
    assert!(count(b"9223372036854775808").is_err() && positive_count(b"0").is_err());
    for (text, switch) in [("YES", Some(true)), ("on", Some(true)), ("0", Some(false)), ("y", None)]
    {
        assert_eq!(yes_or_no(text.as_bytes()).ok(), switch, "{text}");
    }
}

#[test]
fn durations_read_as_people_type_them() {
    for (text, millis) in [
        ("0", 0),
        ("1500", 1500),
        (" +1500 ", 1500),
        ("500ms", 500),
        ("30S", 30_000),
        ("1.5s", 1500),
        ("30M", 1_800_000),
        ("1h30m", 5_400_000),
        ("1 Hour, 30 mins", 5_400_000),
        ("PT1H30M", 5_400_000),
        ("7d", 7 * DAY),
        ("1.5d", DAY * 3 / 2),
        ("2 weeks", 14 * DAY),
        ("1us", 1),
        ("1.0001s", 1001),
        ("10950d", 10_950 * DAY),
    ] {
        assert_eq!(duration(text.as_bytes()), Ok(Millis(millis)), "{text}");
    }
    for (text, cause) in [
        ("", "such as"),
        ("soon", "such as"),
        ("1800.0", "unit"),
        ("5\0s", "such as"),
        ("-5", "negative"),
        ("-1us", "negative"),
        ("-1.5d", "negative"),
        ("5m ago", "negative"),
        ("1mo", "months"),
        ("P1M", "months"),
        ("1y", "years"),
        ("1,500ms", "comma"),
        ("1798909200000", "use AT"),
        ("11000d", "30 years"),
        ("99999999999999999999999", "30 years"),
    ] {
        let refusal = duration(text.as_bytes()).unwrap_err();
        assert!(refusal.contains(cause), "{text}: {refusal}");
    }
}

#[test]
fn times_read_as_people_type_them() {
    for (text, millis) in [
        ("1798909200", T),
        ("1798909200.123", T + 123),
        ("1798909200.1231", T + 124),
        ("1798909200123", T + 123),
        ("1.798909200123E12", T + 123),
        ("2027-01-02T17:00:00Z", T),
        ("2027-01-02t17:00:00z", T),
        ("2027-01-03 01:00:00+08:00", T),
        ("2027-01-02T11:30:00.000001-05:30", T + 1),
        ("2027-01-02T17:00:00-00:00", T),
        ("2027-01-02T16:59:60Z", T),
        ("2027-01-03 01:00:00 +0800", T),
        ("2027-01-03 01:00:00.123 +08:00", T + 123),
        ("2027-01-03 01:00 GMT+8", T),
        ("2027-01-02 17:00:00 UTC", T),
        ("2027-01-02 11:00:00.123456789 -0600 CST m=+0.000012", T + 124),
        ("2027-01-02 17:00:00 +0000 UTC", T),
        ("2027-01-03 01:00:00 +0800 +08", T),
        ("2027-01-03T01:00+08:00[Asia/Shanghai]", T),
        ("2027-01-03T01:00+08:00[GMT+08:00]", T),
        ("Sat, 02 Jan 2027 17:00:00 GMT", T),
        ("Sat, 2 Jan 2027 12:00:00 -0500", T),
        ("Sun Jan 03 2027 01:00:00 GMT+0800 (China Standard Time)", T),
        ("Sat Jan  2 17:00:00 UTC 2027", T),
        ("1969-01-01T00:00:00Z", 0),
    ] {
        assert_eq!(time(text.as_bytes(), NOW), Ok(Timestamp(millis)), "{text}");
    }
    for (text, cause) in [
        ("3600", "use DELAY"),
        ("-1", "use DELAY"),
        ("2027-01-02T17:00:00", "offset"),
        ("2027-01-02", "offset"),
        ("2027-01-02 17:00:00 CST", "offset"),
        ("Sat Jan 02 17:00:00 CST 2027", "offset"),
        ("2027-01-02 05:00:00 PM +0000", "such as"),
        ("2027-01-02 17:00:00 +0800 -0500", "such as"),
        ("Mon, 02 Jan 2027 17:00:00 GMT", "such as"),
        ("1798909200000000", "microseconds"),
        ("17989092000", "100 years"),
        ("nan", "such as"),
        ("01/02/2027", "such as"),
        ("2027-02-30T00:00:00Z", "such as"),
    ] {
        let refusal = time(text.as_bytes(), NOW).unwrap_err();
        assert!(refusal.contains(cause), "{text}: {refusal}");
    }
}

#[test]
fn a_negative_delay_is_none() {
    for text in ["-5", "-1us", "-1.5d", "5m ago"] {
        assert_eq!(delay(text.as_bytes()), Ok(Millis::ZERO), "{text}");
    }
    assert!(delay(b"-1798909200000").is_err());
}

#[test]
fn a_zone_has_one_spelling() {
    for (text, name) in [
        ("europe/paris", Some("Europe/Paris")),
        ("utc", Some("UTC")),
        ("+08:00", Some("+08:00")),
        ("+0800", Some("+08:00")),
        ("gmt+8", Some("+08:00")),
        ("UTC-3:30", Some("-03:30")),
        ("Etc/GMT+8", Some("Etc/GMT+8")),
        ("8", None),
        ("+", None),
        ("+25", None),
        ("+08:60", None),
        ("Mars/Olympus", None),
        ("Etc/Unknown", None),
    ] {
        assert_eq!(zone_name(text.as_bytes()).ok().as_deref(), name, "{text}");
    }
}
