use std::ops::RangeInclusive;

use harness::{Conn, Job, Server, now_ms};

use crate::support::*;

/// Acks a run of a series that recurs each second. The next is the first after the ack, however
/// long this test was held up before that.
fn ack_run(c: &mut Conn, job: &Job) -> RangeInclusive<i64> {
    let before = now_ms();
    c.expect(format!("DQ.ACK q {}", job.receipt), "1");
    before + 1..=now_ms() + 1000
}

#[test]
fn every_keeps_its_grid_and_missed_runs_collapse() {
    let (_server, mut c) = start();
    let first = push(&mut c, "q x ID tick EVERY 100ms");
    let mut earliest = first;
    for pause in [0, 0, 350, 0] {
        let job = c.pop_one("q BLOCK 0 COUNT 9");
        assert!(job.due >= earliest && (job.due - first) % 100 == 0 && job.attempt == 1);
        wait_for_time(job.due + pause);
        c.expect("DQ.POP q", "nil");
        earliest = now_ms() + 1;
        c.expect(format!("DQ.ACK q {}", job.receipt), "1");
    }
    c.run("DQ.CANCEL q tick");
    c.expect("DBSIZE", "0");
}

#[test]
fn ten_instances_that_keep_pushing_a_schedule_get_one_run_a_slot() {
    let (server, mut c) = start();
    let mut instances: Vec<_> = (0..10).map(|_| server.conn()).collect();
    let mut all_push = || {
        instances.iter_mut().for_each(|c| c.expect("DQ.PUSH q x ID s EVERY 1s", "s replaced *"));
    };
    let first = push(&mut c, "q x ID s EVERY 1s");
    let mut expected = first..=first;
    for _ in 0..3 {
        all_push();
        let job = c.pop_one("q BLOCK 0 COUNT 9");
        assert!(expected.contains(&job.due) && (job.due - first) % 1000 == 0);
        all_push();
        expected = ack_run(&mut c, &job);
    }
}

#[test]
fn a_failed_run_records_its_error_and_the_series_goes_on() {
    let (_server, mut c) = start();
    let job = lease(&mut c, "q", "s", "EVERY 1h DELAY 0 ATTEMPTS 1");
    c.expect(format!("DQ.NACK q {} ERROR boom", job.receipt), "delayed");
    assert_eq!(c.field::<String>("DQ.GET q s", "error"), "boom");
    assert_eq!(c.field::<i64>("DQ.GET q s", "due"), job.due + 3_600_000);
    assert_eq!(c.info::<u64>("dq_dead"), 1);
}

#[test]
fn reschedule_moves_one_run_and_a_plain_push_is_refused() {
    let (_server, mut c) = start();
    let first = push(&mut c, "q x ID s EVERY 1h");
    assert!(c.error("DQ.PUSH q x ID s").contains("recurring"));
    c.expect("DQ.RESCHEDULE q s DELAY 0", "delayed");
    let receipt = c.pop_one("q").receipt;
    c.run(format!("DQ.ACK q {receipt}"));
    assert_eq!(c.field::<i64>("DQ.GET q s", "due"), first);
}

#[test]
fn a_cron_job_runs_at_each_match() {
    let (_server, mut c) = start();
    let first = push(&mut c, "q x ID s CRON '* * * * * ?'");
    let mut expected = first..=first;
    for _ in 0..2 {
        let job = c.pop_one("q BLOCK 0");
        assert_on_time(job.due);
        assert!(expected.contains(&job.due) && job.due % 1000 == 0);
        expected = ack_run(&mut c, &job);
    }
}

#[test]
fn zones_work_without_a_zone_database() {
    let server = Server::builder().env("TZDIR", "/nonexistent").start();
    let mut c = server.conn();
    const DAY: i64 = 86_400_000;
    for (schedule, minute_of_utc_day) in [
        ("CRON @daily", 0),
        ("CRON '30 9 * * mon-fri' TZ asia/shanghai", 90),
        ("TZ Asia/Kolkata CRON '0 0 12 ? * *'", 390),
    ] {
        assert_eq!(push(&mut c, format!("q x ID s {schedule}")) % DAY, minute_of_utc_day * 60_000);
    }
    assert_eq!(c.field::<String>("DQ.GET q s", "tz"), "Asia/Kolkata");
}
