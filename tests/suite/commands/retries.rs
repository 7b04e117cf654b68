use std::collections::HashSet;

use harness::{Conn, now_ms};

use crate::support::*;

/// Nacks, and checks that the wait is `backoff` less up to a quarter.
#[track_caller]
fn assert_backs_off(c: &mut Conn, receipt: &str, backoff: i64) {
    let before = now_ms();
    c.expect(format!("DQ.NACK q {receipt}"), "delayed");
    let due: i64 = c.field("DQ.GET q a", "due");
    assert!((before + backoff * 3 / 4..=now_ms() + 1 + backoff).contains(&due), "{}", due - before);
}

#[test]
fn backoff_doubles_up_to_its_cap_even_at_attempt_100() {
    let (_server, mut c) = start();
    const HOUR: i64 = 3_600_000;
    for (attempt, backoff) in [(1, HOUR), (2, 2 * HOUR), (4, 8 * HOUR), (100, 24 * HOUR)] {
        c.run("FLUSHALL");
        let mut job = lease(&mut c, "q", "a", "ATTEMPTS 200 BACKOFF 1h MAXBACKOFF 1d");
        while job.attempt < attempt {
            c.expect(format!("DQ.NACK q {} DELAY 0", job.receipt), "due");
            job = c.pop_one("q");
        }
        assert_backs_off(&mut c, &job.receipt, backoff);
    }
}

#[test]
fn a_job_overrides_its_queue_and_a_queue_the_server() {
    let (_server, mut c) = start_with(&["dq.backoff 1m"]);
    for (queue, job, backoff) in
        [("", "", 60_000), ("backoff 10m", "", 600_000), ("", "BACKOFF 10s", 10_000)]
    {
        c.run(format!("DQ.CONFIG q {queue}"));
        let receipt = lease(&mut c, "q", "a", job).receipt;
        assert_backs_off(&mut c, &receipt, backoff);
    }
}

#[test]
fn a_nack_that_is_sent_twice_counts_once_and_the_last_one_kills() {
    let (_server, mut c) = start();
    push(&mut c, "q hook ID a ATTEMPTS 3");
    for (attempt, state) in [(1, "due"), (2, "due"), (3, "dead")] {
        let job = c.pop_one("q COUNT 9");
        assert_eq!(job.attempt, attempt);
        let nack = format!("DQ.NACK q {} DELAY 0 ERROR e{attempt}", job.receipt);
        c.expect(&nack, state);
        c.expect(&nack, "nil");
    }
    c.expect(
        "DQ.GET q a",
        "id a state dead payload hook due * attempts 3 error e3 max_attempts 3 size * group nil etag * errors attempt 1 ...",
    );
}

#[test]
fn release_spends_no_attempt() {
    let (_server, mut c) = start();
    push(&mut c, "q x ATTEMPTS 1");
    for (delay, state) in [("", "due"), ("DELAY 1h", "delayed")] {
        let job = c.pop_one("q");
        assert_eq!(job.attempt, 1);
        c.expect(format!("DQ.NACK q {} RELEASE {delay}", job.receipt), state);
    }
}

#[test]
fn only_the_first_4_kib_of_an_error_are_kept() {
    let (_server, mut c) = start();
    let receipt = lease(&mut c, "q", "a", "").receipt;
    c.run(format!("DQ.NACK q {receipt} ERROR {}", "e".repeat(5000)));
    assert_eq!(c.field::<String>("DQ.GET q a", "error").len(), 4096);
}

#[test]
fn a_job_that_kills_its_workers_goes_dead_and_redrive_gives_all_attempts_back() {
    let (_server, mut c) = start();
    push(&mut c, "q poison ID a ATTEMPTS 3 BACKOFF 10");
    for _ in 0..2 {
        let jobs: Vec<_> = (0..3).map(|_| c.pop_one("q BLOCK 10s LEASE 5")).collect();
        assert_eq!(jobs.iter().map(|job| job.attempt).collect::<Vec<_>>(), [1, 2, 3]);
        outlive_lease(&mut c, &jobs[2]);
        c.expect("DQ.POP q", "nil");
        assert_eq!(c.field::<String>("DQ.GET q a", "error"), "lease expired");
        assert_eq!(c.field::<String>("DQ.GET q a", "payload"), "poison");
        c.expect("DQ.REDRIVE q", "1 0");
    }
}

#[test]
fn a_second_ended_lease_in_a_row_parts_a_batch() {
    let (_server, mut c) = start();
    c.fill("q", 50, "BACKOFF 1h", "0");
    for _ in 0..2 {
        let jobs = c.pop("q COUNT 50 LEASE 5");
        assert_eq!(jobs.len(), 50);
        outlive_lease(&mut c, &jobs[0]);
    }
    c.expect("DQ.POP q", "nil");
    let times: HashSet<i64> = (0..50).map(|id| c.get(format!("ZSCORE q {id}"))).collect();
    assert!(times.len() > 40);
}

#[test]
fn a_death_is_published() {
    let (server, mut c) = start_with(&["notify-keyspace-events EA"]);
    let mut listener = server.conn();
    let mut events = listener.0.0.as_pubsub();
    events.subscribe("__keyevent@0__:dq.dead").unwrap();
    bury(&mut c, "nacked", "a");
    push(&mut c, "timed x ATTEMPTS 1");
    c.pop_one("timed LEASE 200");
    c.send("DQ.POP timed BLOCK 0");
    for queue in ["nacked", "timed"] {
        assert_eq!(events.get_message().unwrap().get_payload::<String>().unwrap(), queue);
    }
}

#[test]
fn a_job_past_its_ttl_goes_dead_instead_of_being_delivered() {
    let (_server, mut c) = start();
    c.run("DQ.MPUSH q AT TTL 1h JOBS stale 1700000000 x");
    push(&mut c, "q x ID fresh TTL 1h");
    assert_eq!(ids(&c.pop("q COUNT 9")), ["fresh"]);
    assert_eq!(c.field::<String>("DQ.GET q stale", "error"), "expired");
    c.expect("DQ.REDRIVE q", "1 0");
    assert_eq!(c.pop_one("q").id, "stale");
}

#[test]
fn a_ttl_never_cuts_a_live_lease_but_ends_its_retries() {
    let (_server, mut c) = start();
    c.run("DQ.MPUSH q TTL 1s JOBS a 0 x b 0 x");
    let jobs = c.pop("q COUNT 2");
    wait_for_time(jobs[0].due + 1000);
    c.expect("DQ.POP q", "nil");
    c.expect(format!("DQ.ACK q {}", jobs[0].receipt), "1");
    c.expect(format!("DQ.NACK q {}", jobs[1].receipt), "dead");
}

#[test]
fn an_unreadable_record_sends_its_job_dead_with_its_bytes_and_the_queue_moves_on() {
    let (_server, mut c) = start();
    c.run(format!("DQ.MPUSH q JOBS a 0 x b 0 {} c 0 x", "x".repeat(1000)));
    c.run("HSET q:dq{q} a garbage");
    c.run("HDEL q:dq{q} ~a:b");
    assert_eq!(ids(&c.pop("q")), ["c"]);
    for id in ["a", "b"] {
        assert_eq!(c.field::<String>(format!("DQ.GET q {id}"), "state"), "dead");
        assert!(c.field::<String>(format!("DQ.GET q {id}"), "error").starts_with("unreadable"));
    }
    c.expect("HGET q:dq{q} a", "garbage");
}
