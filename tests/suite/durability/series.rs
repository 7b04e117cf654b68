//! Retries, series and rates, on a clock that the test sets.

use harness::{Conn, Server};

use crate::support::*;

/// 2027-01-15T08:00:00Z, in seconds.
const T: i64 = 1_800_000_000;
const HOUR: i64 = 3600;

fn start_at(seconds: i64) -> (Server, Conn) {
    let server = Server::builder().fake_clock().start();
    server.stop_clock(seconds);
    let conn = server.conn();
    (server, conn)
}

/// In seconds, rounded up.
fn due(c: &mut Conn, id: &str) -> i64 {
    (c.field::<i64>(format!("DQ.GET q {id}"), "due") + 999) / 1000
}

fn fail(c: &mut Conn, options: &str) {
    let job = c.pop_one("q");
    c.run(format!("DQ.NACK q {} ERROR boom {options}", job.receipt));
}

#[test]
fn no_backoff_waits_past_the_next_occurrence() {
    let (server, mut c) = start_at(T);
    push(&mut c, "q x ID a EVERY 1m BACKOFF 40s");
    server.stop_clock(T + 60);
    fail(&mut c, "");
    assert!((T + 90..=T + 100).contains(&due(&mut c, "a")));
    server.stop_clock(T + 100);
    fail(&mut c, "");
    c.expect(
        "DQ.GET q a",
        "id a state delayed payload x due 1800000120000 attempts 0 error boom \
         backoff 40000 every 60000 size * group nil etag * errors ...",
    );
    assert_eq!(c.info::<u64>("dq_dead"), 1);

    server.stop_clock(T + 120);
    fail(&mut c, "DELAY 1h");
    assert_eq!(due(&mut c, "a"), T + 120 + HOUR);
}

#[test]
fn an_occurrence_runs_once_though_the_clock_steps_back() {
    for schedule in ["EVERY 1m", "CRON '* * * * *'"] {
        let (server, mut c) = start_at(T - 60);
        push(&mut c, format!("q x ID a {schedule}"));
        for occurrence in [T, T + 60] {
            server.stop_clock(occurrence);
            let job = c.pop_one("q");
            server.stop_clock(occurrence - 1);
            c.run(format!("DQ.ACK q {}", job.receipt));
            assert_eq!(due(&mut c, "a"), occurrence + 60, "{schedule}");
            push(&mut c, format!("q x ID a {schedule}"));
            assert_eq!(due(&mut c, "a"), occurrence + 60, "{schedule}");
        }
    }
}

#[test]
fn jobs_flow_at_their_rate_after_the_clock_steps_back() {
    let server = Server::builder().fake_clock().start();
    let mut c = server.conn();
    c.run("DQ.CONFIG q rate 100/s");
    c.fill("q", 3, "AT", "1700000000");
    c.pop_one("q");
    server.shift_clock(-HOUR);
    c.pop_one("q BLOCK 5s");

    c.run("DQ.CONFIG q rate 1/3s");
    c.run("DQ.MPUSH q AT JOBS last 1700000001 x");
    c.pop_one("q BLOCK 9s");
    let mut waiter = server.waiter("q BLOCK 9s");
    server.shift_clock(-2 * HOUR);
    assert_eq!(ids(&waiter.receive_jobs()), ["last"]);
}

#[test]
fn registering_again_mends_a_series_that_a_fast_clock_planned() {
    for schedule in ["EVERY 1m", "CRON '* * * * *'"] {
        let (server, mut c) = start_at(T + HOUR);
        push(&mut c, format!("q x ID a {schedule}"));
        server.stop_clock(T);
        assert_eq!(push(&mut c, format!("q x ID a {schedule}")), (T + 60) * 1000);
        server.stop_clock(T + 60);
        c.pop_one("q NOACK");
        assert_eq!(due(&mut c, "a"), T + 120);

        c.run("DQ.RESCHEDULE q a DELAY 1h");
        push(&mut c, format!("q x ID a {schedule}"));
        assert_eq!(due(&mut c, "a"), T + 60 + HOUR, "a run that was moved on purpose stays");
    }
}

#[test]
fn changing_the_rate_grants_no_extra_turn() {
    let (server, mut c) = start_at(T);
    c.fill("q", 30, "", "0");
    let mut delivered = 0;
    for count in 1..=20 {
        c.run(format!("DQ.CONFIG q rate {count}/1m"));
        delivered += c.pop("q COUNT 9").len();
    }
    assert_eq!(delivered, 1);
    server.stop_clock(T + 3);
    assert_eq!(c.pop("q COUNT 9").len(), 1);
}

#[test]
fn a_missed_run_does_not_take_the_current_one_with_it() {
    let (server, mut c) = start_at(T - 1);
    push(&mut c, "q x ID a CRON '0 * * * *' TTL 30m");
    server.stop_clock(T + HOUR + 60);
    assert_eq!(c.pop_one("q NOACK").due, (T + HOUR) * 1000);
    server.stop_clock(T + 3 * HOUR + 1800);
    c.expect("DQ.POP q", "nil");
    assert_eq!(due(&mut c, "a"), T + 4 * HOUR);
}

#[test]
fn the_same_registration_with_a_past_start_adds_no_run() {
    let (server, mut c) = start_at(T);
    let register = format!("q x ID a EVERY 1d AT {}", T - HOUR);
    push(&mut c, &register);
    let job = c.pop_one("q");
    c.expect(format!("DQ.PUSH {register}"), "a replaced *");
    c.run(format!("DQ.ACK q {}", job.receipt));
    server.stop_clock(T + 1);
    assert_eq!(push(&mut c, &register), (T + 23 * HOUR) * 1000);
    assert_eq!(push(&mut c, format!("q x ID a EVERY 1d AT {}", T + HOUR)), (T + HOUR) * 1000);
}

#[test]
fn a_cap_that_was_not_given_with_a_backoff_never_cuts_the_first_wait() {
    let (_server, mut c) = start_at(T);
    for (setup, options, hours) in [
        ("PING", "BACKOFF 1d", 18..=24),
        ("PING", "BACKOFF 1d MAXBACKOFF 4h", 3..=4),
        ("CONFIG SET dq.backoff 1d", "", 18..=24),
        ("DQ.CONFIG q backoff 2d", "", 36..=48),
        ("DQ.CONFIG q maxbackoff 4h", "", 3..=4),
        ("PING", "BACKOFF 1d", 18..=24),
    ] {
        c.run(setup);
        push(&mut c, format!("q x ID a {options}"));
        fail(&mut c, "");
        assert!(hours.contains(&((due(&mut c, "a") - T) / HOUR)), "{setup}, {options}");
    }
}

#[test]
fn a_nack_still_counts_when_a_push_takes_over() {
    let (_server, mut c) = start_at(T);
    for (verdict, state, wait, deaths) in [("DELAY 1m", "delayed", 60, 0), ("DEAD", "due", 0, 1)] {
        let held = lease(&mut c, "q", "a", "");
        push(&mut c, "q next ID a");
        c.expect(format!("DQ.NACK q {} ERROR 429 {verdict}", held.receipt), state);
        let due = (T + wait) * 1000;
        c.expect(
            "DQ.GET q a",
            &format!(
                "id a state {state} payload next due {due} attempts 0 error 429 size * group nil etag * errors ..."
            ),
        );
        assert_eq!(c.info::<u64>("dq_dead"), deaths);
    }
}

#[test]
fn a_released_job_keeps_its_place() {
    let (_server, mut c) = start_at(T);
    for options in ["", "ATTEMPTS 5"] {
        c.run(format!("DQ.MPUSH q AT {options} JOBS a {} x b {} x", T - 20, T - 10));
        let first = c.pop_one("q");
        c.run(format!("DQ.EXTEND q 1h {}", first.receipt));
        c.run(format!("DQ.NACK q {} RELEASE", first.receipt));
        let jobs = c.pop("q COUNT 2 NOACK");
        assert_eq!((ids(&jobs), jobs[0].due, jobs[0].attempt), (vec!["a", "b"], first.due, 1));
    }
}

#[test]
fn overdue_ignores_a_score_that_is_no_time_and_purge_removes_what_reads_show() {
    let (_server, mut c) = start_at(T);
    c.run("ZADD q 0 a");
    assert_eq!(c.field::<u64>("DQ.STATS q", "overdue"), 0);
    push(&mut c, format!("q x ID expired AT {} TTL 1s", T - 5));
    assert_eq!(c.field::<u64>("DQ.STATS q", "overdue"), 5000);
    c.expect("DQ.PURGE q due", "2 0");
    c.expect("DBSIZE", "0");
}

#[test]
fn a_series_that_starts_at_the_epoch_keeps_its_time_of_day() {
    let (_server, mut c) = start_at(T);
    for runs in [1, 0] {
        push(&mut c, "q x ID a EVERY 1d AT 1970-01-01T09:00:00Z");
        assert_eq!(c.pop("q NOACK").len(), runs);
        assert_eq!(due(&mut c, "a"), T + HOUR);
    }
}

#[test]
fn a_series_ends_at_until_and_no_later_registration_revives_it() {
    for schedule in [
        format!("EVERY 1h AT {T} UNTIL {}", T + HOUR + 1800),
        format!("CRON '0 * * * *' UNTIL {}", T + HOUR),
        "CRON '0 0 8,9 15 1 ? 2027'".into(),
    ] {
        let (server, mut c) = start_at(T - 1);
        c.run("DQ.CONFIG q maxlen 1");
        let register = format!("DQ.PUSH q x ID a {schedule}");
        c.run(&register);
        server.stop_clock(T);
        c.pop_one("q NOACK");
        server.stop_clock(T + HOUR - 1);
        c.expect(&register, &format!("a replaced {}", (T + HOUR) * 1000));

        server.stop_clock(T + HOUR + 1);
        c.expect(&register, "nil");
        fail(&mut c, "DELAY 2h");
        c.run(&register);
        server.stop_clock(T + 4 * HOUR);
        assert_eq!(c.pop_one("q NOACK").attempt, 2, "{schedule}");
        c.expect("DQ.GET q a", "nil");

        push(&mut c, "q x ID fills-the-queue");
        for now in [T + HOUR + 2, T + 4 * HOUR] {
            server.stop_clock(now);
            c.expect(&register, "nil");
        }
        c.expect("ZCARD q", "1");
    }
}

#[test]
fn an_until_that_leaves_no_run_spares_only_one_that_has_begun() {
    let (_server, mut c) = start_at(T);
    let end = format!("DQ.PUSH q x ID a EVERY 1m UNTIL {}", T + 30);
    push(&mut c, "q x ID a EVERY 1m");
    c.expect(&end, "nil");
    c.expect("DBSIZE", "0");

    let held = lease(&mut c, "q", "a", "EVERY 1s DELAY 0");
    c.expect(&end, "nil");
    c.expect(format!("DQ.NACK q {} DELAY 1m", held.receipt), "delayed");
    c.expect(&end, "nil");
    c.run("DQ.RESCHEDULE q a DELAY 0");
    fail(&mut c, "DEAD");
    assert_eq!(c.field::<String>("DQ.GET q a", "state"), "dead");

    push(&mut c, "q plain ID a DELAY 1h");
    c.expect(&end, "nil");
    assert_eq!(c.field::<String>("DQ.GET q a", "payload"), "plain");
}

#[test]
fn registering_again_keeps_a_run_that_was_moved_past_until() {
    let (_server, mut c) = start_at(T);
    let register = format!("q x ID a EVERY 1h UNTIL {}", T + 2 * HOUR);
    push(&mut c, &register);
    c.run("DQ.RESCHEDULE q a DELAY 5h");
    assert_eq!(push(&mut c, &register), (T + 5 * HOUR) * 1000);
}
