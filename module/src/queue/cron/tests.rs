use crate::queue::{Millis, Now, Schedule, parse};

fn runs(expression: &str, zone: &str, from: &str, count: usize) -> parse::Parsed<Vec<String>> {
    let zone = parse::zone_name(zone.as_bytes())?;
    let schedule = Schedule::cron(expression.as_bytes(), Some(zone))?;
    let mut now = Now { micros: from.parse::<jiff::Timestamp>().unwrap().as_microsecond() as u64 };
    let next = |_| {
        now.micros = schedule.first(now)?.ok_or("it is over")?.0 * 1000;
        Ok(jiff::Timestamp::from_microsecond(now.micros as i64)
            .unwrap()
            .strftime("%F %T")
            .to_string())
    };
    (0..count).map(next).collect()
}

#[test]
fn cron_reads_as_crontab_and_spring_write_it() {
    // From a Saturday.
    for (expression, expected) in [
        ("0/5 * * * * ?", ["2027-01-02 17:00:05", "2027-01-02 17:00:10"]),
        ("@daily", ["2027-01-03 00:00:00", "2027-01-04 00:00:00"]),
        ("@HOURLY", ["2027-01-02 18:00:00", "2027-01-02 19:00:00"]),
        (" 30  9 * * mon-fri ", ["2027-01-04 09:30:00", "2027-01-05 09:30:00"]),
        ("0 0 * * 7", ["2027-01-03 00:00:00", "2027-01-10 00:00:00"]),
        ("0 0 5 * MON", ["2027-01-04 00:00:00", "2027-01-05 00:00:00"]),
        ("0 0 */2 * MON", ["2027-01-11 00:00:00", "2027-01-25 00:00:00"]),
        ("0 0 0 1-7 * MON", ["2027-01-04 00:00:00", "2027-02-01 00:00:00"]),
        ("0 0 12 L * ?", ["2027-01-31 12:00:00", "2027-02-28 12:00:00"]),
        ("0 0 8 ? * 1/1", ["2027-01-03 08:00:00", "2027-01-04 08:00:00"]),
        ("0 0 8 ? * */2", ["2027-01-03 08:00:00", "2027-01-04 08:00:00"]),
        ("0 8 * * */2", ["2027-01-03 08:00:00", "2027-01-05 08:00:00"]),
        ("0 0 8 ? * SUN/2", ["2027-01-03 08:00:00", "2027-01-10 08:00:00"]),
        ("0 8 * * SAT-MON", ["2027-01-03 08:00:00", "2027-01-04 08:00:00"]),
        ("0 8 * * 7-1", ["2027-01-03 08:00:00", "2027-01-04 08:00:00"]),
        ("0 23-1 * * *", ["2027-01-02 23:00:00", "2027-01-03 00:00:00"]),
        ("0 22-3/4 * * *", ["2027-01-02 22:00:00", "2027-01-03 02:00:00"]),
        ("0 0 1 DEC-FEB *", ["2027-02-01 00:00:00", "2027-12-01 00:00:00"]),
        ("*/60 * * * *", ["2027-01-02 18:00:00", "2027-01-02 19:00:00"]),
        ("0 0 12 L-3 * ?", ["2027-01-28 12:00:00", "2027-02-25 12:00:00"]),
        ("0 12 5,L-1 * *", ["2027-01-05 12:00:00", "2027-01-30 12:00:00"]),
        ("0 0 12 LW * ?", ["2027-01-29 12:00:00", "2027-02-26 12:00:00"]),
        ("0 0 12 3W * ?", ["2027-01-04 12:00:00", "2027-02-03 12:00:00"]),
        ("0 0 12 ? * FRI#2", ["2027-01-08 12:00:00", "2027-02-12 12:00:00"]),
        ("0 0 12 ? * 5L", ["2027-01-29 12:00:00", "2027-02-26 12:00:00"]),
        ("0 0 12 1/1 * ? *", ["2027-01-03 12:00:00", "2027-01-04 12:00:00"]),
        ("0 0 0 1 1 ? 2030,2100", ["2030-01-01 00:00:00", "2100-01-01 00:00:00"]),
        ("0 0 0 29 2 MON", ["2044-02-29 00:00:00", "2072-02-29 00:00:00"]),
        ("tz=UTC @weekly", ["2027-01-03 00:00:00", "2027-01-10 00:00:00"]),
        ("0 0 29 FEB *", ["2028-02-29 00:00:00", "2032-02-29 00:00:00"]),
    ] {
        assert_eq!(runs(expression, "utc", "2027-01-02T17:00:00.5Z", 2).unwrap(), expected);
    }
}

#[test]
fn a_daily_time_that_dst_skips_or_repeats_runs_once() {
    for (expression, from, expected) in [
        ("30 2 * * *", "2027-03-13", ["03-13 07:30", "03-14 07:00", "03-15 06:30"]),
        ("30 1 * * *", "2027-03-13", ["03-13 06:30", "03-14 06:30", "03-15 05:30"]),
        ("30 2 * * *", "2027-11-06", ["11-06 06:30", "11-07 07:30", "11-08 07:30"]),
        ("30 1 * * *", "2027-11-06", ["11-06 05:30", "11-07 05:30", "11-08 06:30"]),
        ("30 1,13 * * *", "2027-11-07", ["11-07 05:30", "11-07 18:30", "11-08 06:30"]),
    ] {
        let got = runs(expression, "america/new_york", &format!("{from}T00:00Z"), 3).unwrap();
        assert_eq!(got, expected.map(|time| format!("2027-{time}:00")), "{expression}");
    }
}

#[test]
fn a_bad_schedule_is_refused_with_its_cause() {
    for (expression, zone, cause) in [
        ("* * * *", "UTC", "five fields"),
        ("* * * * * * * *", "UTC", "five fields"),
        ("@reboot", "UTC", "five fields"),
        ("60 * * * * *", "UTC", "second field"),
        ("61 * * * *", "UTC", "minute field"),
        ("*/0 * * * *", "UTC", "minute field"),
        ("0 24 * * *", "UTC", "hour field"),
        ("0 25-1 * * *", "UTC", "hour field"),
        ("0 0 L-31 * *", "UTC", "day-of-month field"),
        ("0 0 * 13 *", "UTC", "month field"),
        ("0 0 * * 8", "UTC", "day-of-week field"),
        ("0 0 0 * * * 2030-2028", "UTC", "year field"),
        ("*/90 * * * *", "UTC", "step"),
        ("0 0 * * 1-5/8", "UTC", "step"),
        ("@every 5", "UTC", "unit"),
        ("CRON_TZ=Asia/Tokyo @daily", "UTC", "two zones"),
        ("CRON_TZ=Mars @daily", "UTC", "time zone"),
        ("0 0 0 * * * 2020", "UTC", "it is over"),
        ("0 0 0 * * * 2200", "UTC", "100 years"),
        ("0 0 0 1 * 5L", "UTC", "never"),
        ("0 0 30 2 *", "UTC", "never"),
        ("* * 2 * 3 SUN#2", "America/New_York", "never"),
        ("@daily", "Mars/Olympus", "time zone"),
        ("@daily", "Etc/Unknown", "time zone"),
    ] {
        let refusal = runs(expression, zone, "2027-01-02T17:00Z", 1).unwrap_err();
        assert!(refusal.contains(cause), "{expression}: {refusal}");
    }
}

#[test]
fn a_pace_keeps_to_real_time_through_the_repeated_hour() {
    for hours in ["*", "*/1", "0/1", "0-23", "1/1"] {
        let got = runs(&format!("0 0 {hours} * * ?"), "America/New_York", "2027-11-07T04:30Z", 3);
        let expected = ["05", "06", "07"].map(|hour| format!("2027-11-07 {hour}:00:00"));
        assert_eq!(got.unwrap(), expected, "{hours}");
    }
}

#[test]
fn a_midnight_that_the_clocks_skip_still_runs() {
    let got = runs("0 0 * * SUN", "America/Santiago", "2027-09-01T00:00Z", 2);
    assert_eq!(got.unwrap(), ["2027-09-05 04:00:00", "2027-09-12 03:00:00"]);
}

#[test]
fn an_offset_is_a_zone_and_every_is_an_interval() {
    assert_eq!(
        runs("0 9 * * *", "GMT+8", "2027-01-02T17:00Z", 1).unwrap(),
        ["2027-01-03 01:00:00"]
    );
    assert_eq!(Schedule::cron(b"@every 1h30m", None), Ok(Schedule::Every(Millis(5_400_000))));
}
