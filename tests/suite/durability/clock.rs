use std::collections::HashSet;

use harness::{Conn, Server, now_ms};

use crate::support::*;

fn start_faked() -> (Server, Conn) {
    let server = Server::builder().fake_clock().start();
    let conn = server.conn();
    (server, conn)
}

fn step_to(server: &Server, millis: i64) {
    server.shift_clock((millis - now_ms()) / 1000 + 1);
}

#[test]
fn a_waiter_notices_a_step_forward_which_also_ends_leases() {
    let (server, mut c) = start_faked();
    lease(&mut c, "q", "leased", "");
    push(&mut c, "q x ID delayed DELAY 1h");
    let mut waiter = server.waiter("q BLOCK 0 COUNT 2");
    let stepped = now_ms();
    server.shift_clock(7200);
    assert_eq!(ids(&waiter.receive_jobs()), ["leased", "delayed"]);
    assert!(now_ms() - stepped <= 1000 + harness::SLACK_MS);
}

#[test]
fn a_step_back_lengthens_a_wait_and_new_jobs_are_on_time() {
    let (server, mut c) = start_faked();
    let mut waiter = server.waiter("q BLOCK 0");
    let due = push(&mut c, "q x ID before DELAY 1s");
    server.shift_clock(-2);
    assert_eq!(ids(&waiter.receive_jobs()), ["before"]);
    assert_on_time(due + 2000);

    let mut waiter = server.waiter("q BLOCK 0");
    server.shift_clock(-7200);
    let due = push(&mut c, "q x ID after DELAY 50");
    assert_eq!(ids(&waiter.receive_jobs()), ["after"]);
    assert_on_time(due + 7_200_000);
}

#[test]
fn ids_and_receipts_never_repeat_when_time_does() {
    let (server, mut c) = start_faked();
    let (mut pushed, mut tokens) = (Vec::new(), HashSet::new());
    for offset in (0..200).map(|round| -(round % 7)) {
        server.shift_clock(offset);
        push(&mut c, "q x AT 1700000000");
        let job = c.pop_one("q");
        c.run(format!("DQ.ACK q {}", job.receipt));
        assert!(tokens.insert(job.receipt.replace(&job.id, "")));
        pushed.push(job.id);
    }
    assert!(pushed.is_sorted_by(|a, b| a < b));
}

#[test]
fn a_daily_time_that_the_clocks_skip_or_repeat_runs_once() {
    const HOUR: i64 = 3_600_000;
    // Noon UTC on the day before each of New York's changes in 2028.
    const SPRING: i64 = 1_836_388_800_000;
    const AUTUMN: i64 = 1_856_952_000_000;
    let (server, mut c) = start_faked();
    for (start, time, half_hours_after) in [
        (SPRING, "30 1", [37, 83]),
        (SPRING, "30 2", [38, 85]),
        (AUTUMN, "30 1", [35, 85]),
        (AUTUMN, "30 2", [39, 87]),
    ] {
        c.run("FLUSHALL");
        step_to(&server, start);
        push(&mut c, format!("q x ID daily CRON '{time} * * *' TZ America/New_York"));
        let mut runs = Vec::new();
        for half_hour in 0..96 {
            step_to(&server, start + half_hour * HOUR / 2);
            runs.extend(c.pop("q NOACK").iter().map(|job| (job.due - start) / (HOUR / 2)));
        }
        assert_eq!(runs, half_hours_after, "{time}");
    }
}
