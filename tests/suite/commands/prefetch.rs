//! POP's PREFETCH, COUNT 0 and MAP.

use harness::{Conn, Server, wait_until};
use redis::Value;

use crate::support::{assert_on_time, ids, lease, push, start};

fn block(server: &Server, arguments: &str) -> Conn {
    let blocked_count: usize = server.conn().info("blocked_clients");
    let mut conn = server.conn();
    conn.send(format!("DQ.POP {arguments}"));
    server.wait_for_blocked(blocked_count + 1);
    conn
}

#[test]
fn map_names_each_field_and_gives_the_lease() {
    let (_server, mut c) = start();
    c.run("DQ.CONFIG q lease 7s groupconcurrency 3");
    c.run("DQ.MPUSH q GROUP g ATTEMPTS 4 JOBS a 0 x b 0 x c 0 x");
    for (option, id, receipt, lease) in
        [("", "a", "*", "7000"), ("LEASE 1m", "b", "*", "60000"), ("NOACK", "c", "nil", "nil")]
    {
        c.expect(
            format!("DQ.POP q map {option}"),
            &format!(
                "id {id} payload x receipt {receipt} attempt 1 due * queue q group g \
                 max_attempts 4 lease {lease}"
            ),
        );
    }
}

#[test]
fn prefetch_stops_at_the_first_job_that_a_release_or_crash_would_harm() {
    let (_server, mut c) = start();
    for options in ["ATTEMPTS 1", "EVERY 1h DELAY 0", "TTL 10s", "MAXWAIT 1h"] {
        c.run("FLUSHALL");
        for (id, options) in [("a", ""), ("b", "TTL 1h"), ("c", options), ("d", "")] {
            push(&mut c, format!("q x ID {id} {options}"));
        }
        push(&mut c, "later x");
        assert_eq!(ids(&c.pop("q PREFETCH 9 OR later")), ["a", "b"], "{options}");
        assert_eq!(c.run("DQ.POP q COUNT 0 PREFETCH 9 OR later"), Value::Array(vec![]));
        assert_eq!(ids(&c.pop("q PREFETCH 9 OR later")), ["c", "d"], "{options}");
        assert_eq!(c.pop("q COUNT 0 PREFETCH 9 OR later").len(), 1);
        assert_eq!(c.run("DQ.POP q COUNT 0 PREFETCH 9 OR later"), Value::Nil);
    }
}

#[test]
fn a_queue_with_a_limit_gives_only_count_jobs() {
    let (_server, mut c) = start();
    for setting in ["rate 100000/1s", "concurrency 100"] {
        c.run("FLUSHALL");
        c.run(format!("DQ.CONFIG q {setting}"));
        c.fill("q", 10, "", "0");
        assert_eq!(c.pop("q PREFETCH 9").len(), 1, "{setting}");
    }
}

#[test]
fn prefetch_is_bounded_in_jobs_and_bytes() {
    let (_server, mut c) = start();
    c.fill("q", 1500, "", "0");
    assert_eq!(c.pop("q COUNT 2 PREFETCH 99999999999").len(), 1000);
    for _ in 0..9 {
        push(&mut c, format!("large {}", "x".repeat(400_000)));
    }
    assert_eq!(c.pop("large PREFETCH 8").len(), 3);
    assert_eq!(c.pop("large COUNT 4 PREFETCH 8").len(), 4);
}

#[test]
fn only_the_last_blocked_consumer_prefetches() {
    let (server, mut c) = start();
    let mut consumers = [(); 3].map(|()| block(&server, "q PREFETCH 9 BLOCK 0"));
    c.fill("q", 6, "", "0");
    assert_eq!(consumers.each_mut().map(|conn| conn.receive_jobs().len()), [1, 1, 4]);
}

#[test]
fn count_0_waits_for_a_deliverable_job_and_leases_nothing() {
    let (server, mut c) = start();
    let mut watcher = block(&server, "q COUNT 0 PREFETCH 9 BLOCK 0 OR other");
    let due = push(&mut c, "other x DELAY 200 ATTEMPTS 1");
    assert_eq!(watcher.receive(), Ok(Value::Array(vec![])));
    assert_on_time(due);
    assert_eq!(c.run("DQ.POP other COUNT 0 BLOCK 0"), Value::Array(vec![]));
    assert_eq!(c.info::<u64>("dq_delivered"), 0);

    c.run("DQ.CONFIG other concurrency 1");
    let running = c.pop_one("other");
    push(&mut c, "other x");
    let mut watcher = block(&server, "other COUNT 0 BLOCK 0");
    c.run(format!("DQ.ACK other {}", running.receipt));
    assert_eq!(watcher.receive(), Ok(Value::Array(vec![])));
    assert_eq!(c.field::<u64>("DQ.STATS other", "due"), 1);
}

#[test]
fn a_due_job_wakes_one_count_0_waiter_at_a_time() {
    const START: i64 = 1_800_000_000;
    let server = Server::builder().fake_clock().start();
    server.stop_clock(START);
    let mut c = server.conn();
    let _watchers = [(); 5].map(|()| block(&server, "q COUNT 0 BLOCK 0"));
    let mut consumer = block(&server, "q BLOCK 0");
    push(&mut c, "q x");
    assert_eq!(consumer.receive_jobs().len(), 1);
    assert_eq!(c.info::<u64>("dq_waiters"), 5, "a consumer that leases goes first");

    c.fill("q", 2, "", "0");
    let mut expect_waiters = |count: u64| {
        wait_until("a waiter is woken", || c.info::<u64>("dq_waiters") <= count);
        assert_eq!(c.info::<u64>("dq_waiters"), count);
    };
    expect_waiters(4);
    server.stop_clock(START + 1);
    expect_waiters(3);
    consumer.pop_one("q");
    expect_waiters(2);
}

#[test]
fn after_an_immediate_release_a_deferred_push_does_not_hold_its_group() {
    let (_server, mut c) = start();
    let job = lease(&mut c, "q", "a", "GROUP g");
    push(&mut c, "q x ID b GROUP g");
    push(&mut c, "q x ID a GROUP g DELAY 1h");
    c.expect(format!("DQ.NACK q {} RELEASE", job.receipt), "delayed");
    assert_eq!(c.pop_one("q").id, "b");
}
