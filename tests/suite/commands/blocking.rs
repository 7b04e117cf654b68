use std::collections::HashSet;

use harness::{Job, now_ms, wait_until};

use crate::support::*;

#[test]
fn an_earlier_push_wakes_a_waiter_on_time_even_at_hz_1() {
    let (server, mut c) = start_with(&["hz 1"]);
    let mut waiter = server.waiter("q BLOCK 0");
    push(&mut c, "q x ID far DELAY 50s");
    let due = push(&mut c, "q x ID near DELAY 300ms");
    drop(c);
    assert_eq!(ids(&waiter.receive_jobs()), ["near"]);
    assert_on_time(due);
}

#[test]
fn a_waiter_wakes_whatever_makes_a_job_due() {
    let (server, mut c) = start();
    for (before, cause) in [
        ("PING", "DQ.MPUSH q JOBS a 0 x"),
        ("PING", "ZADD q 1 a"),
        ("PING", "EVAL \"return redis.call('DQ.PUSH', 'q', 'x', 'ID', 'a')\" 0"),
        ("DQ.PUSH q x ID a DELAY 1h", "DQ.RESCHEDULE q a DELAY 10"),
        ("DQ.PUSH q x ID a DELAY 1h", "ZINCRBY q -3600000 a"),
        ("ZADD q 200000000000001 a", "DQ.REDRIVE q"),
        ("DQ.PUSH other x ID a", "RENAME other q"),
        ("ZADD other 1 a", "COPY other q"),
        ("ZADD other 1 a", "ZUNIONSTORE q 1 other"),
        ("ZADD other 1 a", "ZRANGESTORE q other 0 -1"),
        ("EVAL \"redis.call('SELECT', 1) redis.call('ZADD', 'q', 1, 'a')\" 0", "SWAPDB 0 1"),
    ] {
        c.run("FLUSHALL");
        c.run(before);
        let mut waiter = server.waiter("q BLOCK 10s");
        c.run(cause);
        assert_eq!(ids(&waiter.receive_jobs()), ["a"], "{cause}");
    }
}

#[test]
fn the_same_name_in_another_database_is_another_queue() {
    let (server, mut c) = start();
    let _elsewhere = server.waiter("q BLOCK 0");
    c.run("SELECT 9");
    let due = push(&mut c, "q x DELAY 100");
    c.pop_one("q BLOCK 0");
    assert_on_time(due);
    server.wait_for_blocked(1);
}

#[test]
fn no_job_is_early() {
    let (_server, mut c) = start();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        // The payload is the earliest moment that is right, by this process's clock.
        let (delay, now) = (random.u128(1..1500), std::time::UNIX_EPOCH.elapsed().unwrap());
        c.run(format!("DQ.PUSH q {} DELAY {delay}", now.as_micros() + delay * 1000));
    }
    for _ in 0..1000 {
        let job = c.pop_one("q BLOCK 0 NOACK");
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_micros();
        assert!(now >= job.payload.parse().unwrap() && now_ms() >= job.due);
    }
}

#[test]
fn waiters_are_served_in_order_and_before_a_newcomer() {
    let (server, mut c) = start();
    let mut waiters: Vec<_> = (0..5).map(|_| server.waiter("q BLOCK 0")).collect();
    let newcomer = redis::pipe()
        .cmd("DQ.MPUSH")
        .arg("q JOBS 0 0 x 1 0 x 2 0 x 3 0 x 4 0 x 5 0 x".split(' ').collect::<Vec<_>>())
        .ignore()
        .cmd("DQ.POP")
        .arg(("q", "COUNT", 9))
        .query::<Vec<redis::Value>>(&mut c.0);
    assert_eq!(ids(&Job::all(newcomer.unwrap().remove(0))), ["5"]);
    for (place, waiter) in waiters.iter_mut().enumerate() {
        assert_eq!(ids(&waiter.receive_jobs()), [place.to_string()]);
    }
}

#[test]
fn or_takes_queues_in_strict_priority() {
    let (server, mut c) = start();
    c.run("DQ.MPUSH low AT JOBS l1 1700000000 x l2 1700000001 x");
    push(&mut c, "high x ID h");
    c.expect("DQ.POP high COUNT 2 OR none low", "h x * 1 * high l1 x * 1 * low");
    c.run("DQ.CONFIG low paused yes");
    let mut waiter = server.waiter("high BLOCK 0 OR low last");
    push(&mut c, "last x ID z DELAY 20");
    assert_eq!(waiter.receive_jobs()[0].key, "last");
}

#[test]
fn a_timeout_replies_nil_and_is_never_short() {
    let (_server, mut c) = start();
    let start = now_ms();
    c.expect("DQ.POP q BLOCK 200ms", "nil");
    // The server counts a timeout from its clock rounded down.
    assert_on_time(start + 199);
}

#[test]
fn tiny_waits_get_one_reply_each_and_lease_nothing_to_nobody() {
    let (_server, mut c) = start_with(&["hz 500"]);
    let (mut random, mut seen) = (fastrand::Rng::with_seed(1), HashSet::new());
    for round in 0..2000 {
        c.run(format!("DQ.PUSH q x ID {round} DELAY {}", random.u8(1..=3)));
        let jobs = c.pop(format!("q COUNT 9 BLOCK {}", random.u8(1..=3)));
        assert_eq!(c.field::<usize>("DQ.STATS q", "leased"), jobs.len());
        for job in jobs {
            c.expect(format!("DQ.ACK q {}", job.receipt), "1");
            assert!(seen.insert(job.id));
        }
    }
    assert_eq!(seen.len() + c.get::<usize>("ZCARD q"), 2000);
}

#[test]
fn a_waiter_that_has_left_takes_no_job() {
    let (server, mut c) = start();
    for how in ["CLIENT UNBLOCK $", "CLIENT UNBLOCK $ ERROR", "DQ.UNBLOCK q w1", "CLIENT KILL ID $"]
    {
        let mut waiter = server.conn();
        let id: String = waiter.get("CLIENT ID");
        waiter.send("DQ.POP q BLOCK 0 NAME w1");
        server.wait_for_blocked(1);
        c.expect("DQ.UNBLOCK q w2", "0");
        c.expect("DQ.UNBLOCK other w1", "0");
        c.expect(how.replace('$', &id), "1");
        if how.ends_with("ERROR") {
            assert!(waiter.receive().unwrap_err().starts_with("UNBLOCKED"));
        } else if how.contains("UNBLOCK") {
            assert_eq!(waiter.receive(), Ok(redis::Value::Nil));
        }
        assert_eq!(lease(&mut c, "q", &id, "").attempt, 1);
    }
    drop(server.waiter("q BLOCK 0"));
    wait_until("the waiter is gone", || c.field::<u64>("DQ.STATS q", "waiters") == 0);
    assert_eq!(c.info::<u64>("dq_waiters"), 0);
}

#[test]
fn a_pop_never_waits_inside_multi_or_a_script() {
    let (_server, mut c) = start();
    c.run("MULTI");
    c.run("DQ.POP q BLOCK 0");
    c.expect("EXEC", "nil");
    c.expect("EVAL \"return redis.call('DQ.POP', 'q', 'BLOCK', 0)\" 0", "nil");
    assert_eq!(c.info::<u64>("dq_waiters"), 0);
}

#[test]
fn a_waiter_whose_key_turns_into_another_type_is_told() {
    let (server, mut c) = start();
    let mut waiter = server.waiter("q BLOCK 0");
    c.run("SET text x");
    c.run("RENAME text q");
    assert!(waiter.receive().unwrap_err().starts_with("WRONGTYPE"));
}

#[test]
fn long_delays_wait_without_touching_a_key() {
    let (server, mut c) = start();
    c.run(format!("DQ.MPUSH q JOBS a {} x b {} x c 3650d x", 1_u64 << 31, 1_u64 << 32));
    let _waiter = server.waiter("q BLOCK 0");
    let cpu = c.info::<f64>("used_cpu_user") + c.info::<f64>("used_cpu_sys");
    // Opening a key resets its idle time, which the server counts in whole seconds.
    wait_until("the key has been left alone", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        c.get::<u64>("OBJECT IDLETIME q") >= 3
    });
    assert!(c.info::<f64>("used_cpu_user") + c.info::<f64>("used_cpu_sys") - cpu < 1.0);
    assert_eq!(c.field::<u64>("DQ.STATS q", "delayed"), 3);
}

#[test]
fn swapdb_wakes_waiters_that_name_many_queues() {
    let (server, mut c) = start();
    let list_keys = |waiter| (0..1000).map(move |index| format!(" {waiter}:{index}"));
    let mut waiters: Vec<_> = (0..5)
        .map(|waiter| {
            server.waiter(&format!("q BLOCK 0 OR{}", String::from_iter(list_keys(waiter))))
        })
        .collect();
    c.run("SELECT 1");
    push(&mut c, "4:999 x ID swapped");
    c.run("SWAPDB 0 1");
    assert_eq!(ids(&waiters[4].receive_jobs()), ["swapped"]);

    wait_for_maintenance(&server);
    c.run("SELECT 0");
    c.run("ZADD 3:500 1 added");
    assert_eq!(ids(&waiters[3].receive_jobs()), ["added"]);
}

#[test]
fn killed_waiters_that_named_many_queues_do_not_block_the_next() {
    let (server, mut c) = start();
    let keys: String = (0..1000).map(|index| format!(" other{index}")).collect();
    let _killed: Vec<_> = (0..5).map(|_| server.waiter(&format!("q BLOCK 0 OR{keys}"))).collect();
    c.run("ACL SETUSER survivor on nopass ~* +@all");
    let mut survivor = server.conn();
    survivor.run("AUTH survivor any");
    survivor.send("DQ.POP q BLOCK 0");
    server.wait_for_blocked(6);

    pipeline(&mut c, &["CLIENT KILL USER default", "DQ.PUSH q x ID a"]);
    assert_eq!(ids(&survivor.receive_jobs()), ["a"]);
    wait_for_maintenance(&server);
    assert_eq!(c.field::<u64>("DQ.STATS other999", "waiters"), 0);
}
