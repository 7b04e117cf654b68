//! Times and schedules as people write them. The parsers' own tests have the full tables.

use crate::support::*;

#[test]
fn a_time_reads_as_common_languages_print_it() {
    let (_server, mut c) = start();
    for time in [
        "2100-01-01 08:00:00 +0800",
        "2100-01-01 08:00:00 +0800 CST",
        "2100-01-01 00:00:00 UTC",
        "Fri, 01 Jan 2100 00:00:00 GMT",
        "Fri Jan 01 2100 08:00:00 GMT+0800 (China Standard Time)",
        "2100-01-01T08:00+08:00[GMT+08:00]",
        "2100-01-01T08:00+08:00[Asia/Shanghai]",
        "2099-12-31T18:30-05:30[UTC-05:30]",
    ] {
        assert_eq!(push(&mut c, format!("q x AT '{time}'")), FAR, "{time}");
    }
}

#[test]
fn a_negative_delay_is_due_now() {
    let (_server, mut c) = start();
    push(&mut c, "q x ID a DELAY -5");
    c.run("DQ.MPUSH q JOBS b -1.5s x c 1h x");
    c.run("DQ.RESCHEDULE q c DELAY -1h");
    let jobs = c.pop("q COUNT 9");
    assert_eq!(ids(&jobs), ["a", "b", "c"]);
    c.expect(format!("DQ.NACK q {} DELAY -1", jobs[0].receipt), "due");
    assert!(c.error("DQ.POP q LEASE -1").contains("negative"));
}

#[test]
fn a_schedule_reads_as_other_schedulers_write_it() {
    let (_server, mut c) = start();
    for (schedule, shown) in [
        ("CRON '0 0 12 1/1 * ? *'", "UTC"),
        ("CRON '0 23-1 L-3 * *' TZ +08:00", "+08:00"),
        ("CRON '0 9 * * *' TZ GMT+8", "+08:00"),
        ("CRON 'CRON_TZ=asia/tokyo 0 9 * * *'", "Asia/Tokyo"),
    ] {
        push(&mut c, format!("q x ID a {schedule}"));
        assert_eq!(c.field::<String>("DQ.GET q a", "tz"), shown, "{schedule}");
    }
    push(&mut c, "q x ID a CRON '@every 5m'");
    assert_eq!(c.field::<u64>("DQ.GET q a", "every"), 300_000);
    assert_eq!(push(&mut c, "q x ID a CRON '0 0 0 1 1 ? 2100'"), FAR);
}

#[test]
fn an_error_names_the_real_cause() {
    let (_server, mut c) = start();
    for (options, cause) in [
        ("CRON '0 24 * * *'", "hour"),
        ("CRON '*/90 * * * *'", "step"),
        ("CRON '0 0 0 1 * 5L'", "never"),
        ("CRON 'TZ=UTC 0 9 * * *' TZ Asia/Tokyo", "two zones"),
        ("DELAY 1800.0", "unit"),
    ] {
        let error = c.error(format!("DQ.PUSH q x ID a {options}"));
        assert!(error.contains(cause), "{options}: {error}");
    }
}

#[test]
fn a_series_that_0_1_stored_runs_on_though_its_expression_is_now_refused() {
    let (_server, mut c) = start();
    // Due at 1700000000000, with the payload `x` and CRON "*/90 * * * *".
    let due = b"\x80\xd0\x95\xff\xbc\x31";
    let record = [
        &b"\x01\x02\0"[..],
        due,
        b"\x01\x01x\x01\0\0\0\0\0\x01\x01\x0c*/90 * * * *\x03UTC",
        due,
        due,
        b"\0\0\0\0\0\0",
    ];
    redis::cmd("HSET").arg(("q:dq{q}", "a", record.concat())).exec(&mut c.0).unwrap();
    c.run("ZADD q 1700000000000 a");
    assert_eq!(c.pop_one("q NOACK").payload, "x");
    assert_eq!(c.field::<String>("DQ.GET q a", "state"), "delayed");
    assert_eq!(c.field::<i64>("DQ.GET q a", "due") % 3_600_000, 0);
}
