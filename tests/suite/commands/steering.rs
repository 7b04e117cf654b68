//! IDS, FORCE, a timed pause and DROP.

use harness::{Server, now_ms, wait_until};

use crate::support::*;

#[test]
fn redrive_and_purge_by_id_take_only_jobs_that_are_still_in_the_state() {
    let (_server, mut c) = start();
    for id in ["a", "b", "c", "COUNT"] {
        bury(&mut c, "q", id);
    }
    push(&mut c, "q x ID waiting DELAY 1h");
    c.expect("DQ.REDRIVE q ids a a waiting missing COUNT", "2 2");
    c.expect("DQ.PURGE q dead IDS a b b waiting", "1 1");
    assert_eq!(ids(&c.pop("q COUNT 9")), ["COUNT", "a"]);
    assert_eq!(c.field::<String>("DQ.GET q waiting", "state"), "delayed");
}

#[test]
fn a_forced_reschedule_takes_a_job_from_its_holder() {
    let (server, mut c) = start();
    c.run("DQ.CONFIG q concurrency 1");
    let hung = lease(&mut c, "q", "a", "");
    let mut waiter = server.waiter("q BLOCK 0");
    c.expect("DQ.RESCHEDULE q a force DELAY 0", "leased");
    assert_eq!(waiter.receive_jobs()[0].attempt, 1);
    c.expect(format!("DQ.ACK q {}", hung.receipt), "0");
}

#[test]
fn a_timed_pause_resumes_by_itself_also_after_a_failover_and_leaves_nothing() {
    let (mut primary, mut c) = start();
    let replica = primary.replica(Server::builder());
    push(&mut c, "q x");
    let earliest = now_ms() + 2000;
    let resumes: i64 = c.field("DQ.CONFIG q paused 2S", "resumes");
    assert!(resumes >= earliest);
    assert_eq!(c.field::<String>("DQ.STATS q", "paused"), "yes");
    replica.wait_in_step_with(&primary);
    primary.kill();
    let mut c = replica.conn();
    c.run("REPLICAOF NO ONE");
    c.pop_one("q BLOCK 0 NOACK");
    assert_on_time(resumes);
    assert_eq!(c.field::<Option<i64>>("DQ.STATS q", "resumes"), None);
    c.run("DQ.CONFIG idle paused 10ms");
    wait_until("no key is left", || c.get::<u64>("DBSIZE") == 0);
}

#[test]
fn a_timed_pause_never_shortens_one_that_is_in_force() {
    let (_server, mut c) = start();
    let mut resumes =
        |value| c.field::<Option<i64>>(format!("DQ.CONFIG q paused {value}"), "resumes");
    let long = resumes("1h");
    assert_eq!(resumes("1s"), long);
    assert!(resumes("2h") > long);
    assert_eq!([resumes("yes"), resumes("1s"), resumes("no")], [None; 3]);
    c.expect("DBSIZE", "0");
}

#[test]
fn drop_removes_the_jobs_the_settings_and_the_counters_and_nothing_foreign() {
    let (server, mut c) = start();
    c.fill("q", 3000, "GROUP g", "0");
    c.run("DQ.CONFIG q paused yes");
    let mut waiter = server.waiter("q BLOCK 0");
    c.expect("DQ.DROP q", "3000");
    c.expect("DBSIZE", "0");
    assert_eq!(c.field::<u64>("DQ.STATS q", "pushed"), 0);
    c.expect("DQ.QUEUES 0", "0 q");
    push(&mut c, "q x ID next");
    assert_eq!(ids(&waiter.receive_jobs()), ["next"]);

    c.run("HSET q:dq{q} ~settings damaged");
    c.run("HSET {t}x:dq a mine");
    c.expect("DQ.DROP q", "1");
    c.expect("DQ.DROP {t}x", "0");
    c.expect("KEYS *", "{t}x:dq");
}

#[test]
fn bad_input_to_the_commands_for_operators_is_named_and_changes_nothing() {
    let (_server, mut c) = start();
    c.fill("q", 200, "", "1h");
    let (cursor, _): (String, redis::Value) = c.get("DQ.SCAN q 0");
    let before = c.digest();
    for (line, named) in [
        ("QUEUES first", "cursor"),
        ("QUEUES 0 COUNT 0", "COUNT"),
        (&format!("QUEUES 0 MATCH {}", "*".repeat(1025)), "MATCH"),
        ("SCAN q 17", "cursor"),
        (&format!("SCAN q {cursor} STATE dead"), "cursor"),
        ("SCAN q 0 STATE waiting", "expected delayed"),
        ("SCAN q 0 GROUP ''", "GROUP"),
        ("GET q a PAYLOAD -1", "PAYLOAD"),
        ("GET q a b", "one id"),
        ("STATS q WITHIN", "WITHIN"),
        ("STATS q WITHIN soon", "WITHIN"),
        ("REDRIVE q IDS", "IDS"),
        ("REDRIVE q COUNT 1 IDS a", "COUNT and IDS conflict"),
        ("PURGE q delayed GROUP g IDS 1", "GROUP and IDS conflict"),
        ("CONFIG q paused 30", "a unit"),
        ("CONFIG q paused 0s", "paused"),
    ] {
        let error = c.error(format!("DQ.{line}"));
        assert!(error.starts_with("ERR") && error.contains(named), "{line}: {error}");
    }
    assert_eq!(c.digest(), before);
}
