//! Whatever plain commands do to a group's jobs, its limit holds and it goes on.

use harness::{Conn, Job, Server, now_ms, wait_until};

use crate::commands::groups::{ack, counts};
use crate::support::*;

const HASH: &str = "q:dq{q}";

fn fill(c: &mut Conn) {
    c.run("FLUSHALL");
    c.run("DQ.MPUSH q AT GROUP g JOBS a 1700000001 x b 1700000002 x c 1700000003 x");
}

#[test]
fn a_zadd_mends_its_group_at_once_and_replicas_agree() {
    let (primary, mut c) = start();
    let replica = primary.replica(Server::builder());
    for (change, order) in [
        ("ZADD q 1700000000 c", "c a b"),
        ("zadd q XX CH 1700000009000 a 1700000008000 b", "c b a"),
        ("ZINCRBY q 5000 a", "b c a"),
        ("ZADD q INCR -2500 c", "c a b"),
        ("ZREM q a", "b c"),
    ] {
        let call = format!("redis.call('{}')", change.replace(' ', "', '"));
        let script = format!("EVAL \"{call}\" 0");
        for lines in
            [&[change][..], &["MULTI", "ZADD q 1 bare", change, "ZREM q bare", "EXEC"], &[&script]]
        {
            fill(&mut c);
            pipeline(&mut c, lines);
            let waiting = order.split(' ').count() as u64;
            assert_eq!(counts(&mut c), [1, waiting - 1, 0], "{lines:?}");
            wait_until("the replica has the same data", || replica.conn().digest() == c.digest());
            assert_eq!(drain(&mut c, "q").join(" "), order, "{lines:?}");
            c.expect("DBSIZE", "0");
        }
    }
}

#[test]
fn a_zadd_that_was_not_seen_never_passes_the_limit() {
    let (mut server, mut c) = start_with(&["appendonly yes", "appendfsync always"]);
    fill(&mut c);
    let running = c.pop_one("q LEASE 1h");
    c.run("ZADD times 1 c");
    pipeline(&mut c, &["MULTI", "ZUNIONSTORE q 2 q times AGGREGATE MIN", "DQ.POP q", "EXEC"]);
    assert_eq!(counts(&mut c), [0, 2, 1]);

    server.restart();
    let mut c = server.conn();
    pipeline(&mut c, &["MULTI", "ZADD q 0 b", "DQ.POP q", "EXEC"]);
    assert_eq!(counts(&mut c), [0, 2, 1]);
    ack(&mut c, &running);
    assert_eq!(drain(&mut c, "q"), ["c", "b"]);
}

#[test]
fn a_sweep_frees_the_places_of_jobs_that_were_removed_by_range() {
    let (_server, mut c) = start();
    c.fill("q", 5000, "GROUP g", "1h");
    push(&mut c, "q x ID last DELAY 2h GROUP g");
    // The push overwrites the record that says where the removed job was listed.
    pipeline(
        &mut c,
        &["ZREMRANGEBYRANK q 0 -2", "DQ.PUSH q x ID 0 DELAY 1h", "DQ.PUSH q x ID 7 DELAY 1h"],
    );
    wait_until("three records and a line are left", || c.get::<u64>(format!("HLEN {HASH}")) == 4);
    wait_until("the last job is at the front", || c.get::<f64>("ZSCORE q last") < 1e13);
    c.run("DQ.CANCEL q last 0 7");
    c.expect("DBSIZE", "0");
}

#[test]
fn a_group_goes_on_whatever_of_its_hash_is_damaged() {
    let (server, mut c) = start();
    for damage in [
        "HSET HASH 0 junk",
        "HSET HASH 1 junk",
        "HDEL HASH 0",
        "HDEL HASH 1",
        "HDEL HASH ~g:g",
        "HSET HASH ~g:g junk",
        "HDEL HASH PAGE",
        "HSET HASH PAGE junk",
        "DEL HASH",
    ] {
        c.fill("q", 200, "GROUP g", "0");
        let fields: Vec<String> = c.get(format!("HKEYS {HASH}"));
        let page = fields.iter().find(|field| field.starts_with("~p:")).unwrap();
        c.run(damage.replace("HASH", HASH).replace("PAGE", page));
        let lost =
            u64::from(damage.contains("junk") && !damage.contains('~') && !damage.contains("PAGE"));
        for _ in lost..200 {
            let job = c.pop_one("q BLOCK 10s");
            ack(&mut c, &job);
        }
        c.pop("q");
        c.expect("DQ.PURGE q dead", &format!("{lost} 0"));
        wait_for_maintenance(&server);
        assert_eq!(c.get::<Vec<String>>("KEYS *"), [""; 0], "{damage}");
    }
}

#[test]
fn groups_travel_with_the_two_keys() {
    let (_server, mut c) = start();
    let target = Server::start();
    c.fill("old", 100, "GROUP g", "0");
    c.run("RENAME old q");
    let running = c.pop_one("q COUNT 9");
    c.run(format!("MIGRATE 127.0.0.1 {} '' 0 9000 KEYS q {HASH}", target.port()));
    c.expect("DBSIZE", "0");

    let mut c = target.conn();
    assert_eq!(c.pop("q"), []);
    ack(&mut c, &running);
    assert_eq!(drain(&mut c, "q"), (1..100).map(|id| id.to_string()).collect::<Vec<_>>());
    c.fill("q", 100, "GROUP g", "0");
    c.run("DEL q");
    push(&mut c, "q x ID fresh GROUP g");
    assert_eq!(drain(&mut c, "q"), ["fresh"]);
    c.expect("DBSIZE", "0");
}

#[test]
fn a_rank_dependent_command_after_a_zadd_gives_the_replica_the_same_result() {
    let (primary, mut c) = start();
    let replica = primary.replica(Server::builder());
    for last in ["ZPOPMIN q", "ZREMRANGEBYRANK q 0 0", "RENAME q other"] {
        for first in [format!("ZADD q {} b", now_ms()), "ZREM q a".into()] {
            c.run("FLUSHALL");
            c.run("DQ.MPUSH q GROUP g JOBS a 0 x b 0 x");
            push(&mut c, "q payload ID c DELAY 1h");
            c.pop_one("q LEASE 1h");
            run_transaction(&mut c, &[&first, last]);
            wait_for_maintenance(&primary);
            replica.wait_in_step_with(&primary);
            assert_eq!(replica.conn().digest(), c.digest(), "{first}, {last}");
        }
    }
}

#[test]
fn a_pop_directly_after_a_native_command_keeps_the_order() {
    let (_server, mut c) = start();
    for (change, expected) in
        [("ZADD q 1700000000 c", "c"), ("ZADD q 1700000009 a", "b"), ("ZREM q a", "b")]
    {
        fill(&mut c);
        let mut replies = run_transaction(&mut c, &[change, "DQ.POP q COUNT 9"]);
        assert_eq!(ids(&Job::all(replies.remove(1))), [expected], "{change}");
    }
}

#[test]
fn a_zadd_of_more_jobs_than_one_operation_repairs_keeps_the_order() {
    let _guard = heavy();
    let (_server, mut c) = start();
    c.fill("q", 5000, "GROUP g", "1h");
    let pairs: String = (0..5000).map(|id| format!(" {} {id}", 1_700_009_000 - id)).collect();
    c.run(format!("ZADD q{pairs}"));
    for expected in (0..5000).rev() {
        assert_eq!(c.pop_one("q BLOCK 10s NOACK").id, expected.to_string());
    }
}

#[test]
fn a_group_resumes_behind_another_that_waits_for_a_retry() {
    let (server, mut c) = start();
    let postpone = format!("ZADD q {FAR} b1");
    for (changes, expected) in [
        (&["HSET q:dq{q} b1 junk", "DQ.CANCEL q b1"][..], "b2"),
        (&["HDEL q:dq{q} b1", "DQ.CANCEL q b1"], "b2"),
        (&["HDEL q:dq{q} ~g:b", "DQ.CANCEL q b1"], "b2"),
        (&["SELECT 1", "DQ.PUSH q x GROUP g", "DQ.POP q NOACK", "SELECT 0", &postpone], "b2"),
    ] {
        c.run("FLUSHALL");
        c.run("DQ.MPUSH q AT GROUP a JOBS a1 1700000000 x a2 1700000001 x");
        let receipt = c.pop_one("q").receipt;
        c.run(format!("DQ.NACK q {receipt} DELAY 1h"));
        c.run("DQ.MPUSH q GROUP b JOBS b1 0 x b2 0 x");
        c.pop_one("q LEASE 1h");
        let mut waiter = server.waiter("q BLOCK 10s");
        wait_for_maintenance(&server);

        let changed_at = now_ms();
        changes.iter().for_each(|line| _ = c.run(line));
        assert_eq!(ids(&waiter.receive_jobs()), [expected], "{changes:?}");
        assert_on_time(changed_at);
    }
}
