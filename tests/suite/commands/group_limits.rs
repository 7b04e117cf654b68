//! A group's own rate, concurrency, size and pause, and GROUPS.

use std::collections::{BTreeSet, HashMap};

use harness::{Conn, Server, now_ms, wait_until, words};
use redis::Value;

use crate::support::*;

fn list_groups(conn: &mut Conn, options: &str) -> BTreeSet<String> {
    let (mut names, mut cursor) = (BTreeSet::new(), 0);
    loop {
        let page: Vec<HashMap<String, Value>>;
        (cursor, page) = conn.get::<(u64, _)>(format!("DQ.GROUPS q {cursor} {options}"));
        names.extend(page.iter().map(|group| words(&group["name"]).concat()));
        if cursor == 0 {
            return names;
        }
    }
}

#[test]
fn a_waiter_wakes_for_each_token_and_for_the_end_of_a_pause() {
    let (_server, mut c) = start();
    c.run("DQ.CONFIG q grouprate 10/s groupburst 2");
    let start_time = now_ms();
    for index in 0..6 {
        // The group is empty between its jobs.
        push(&mut c, "q x GROUP g");
        c.pop_one("q BLOCK 0 NOACK");
        assert!(now_ms() >= start_time + (index - 1) * 100 - 10, "job {index}");
    }
    let resumes: i64 = c.field("DQ.CONFIG q GROUP g paused 300ms", "resumes");
    push(&mut c, "q x GROUP g");
    c.pop_one("q BLOCK 0 NOACK");
    assert_on_time(resumes);
    wait_until("only the settings are left", || c.get::<u64>("HLEN q:dq{q}") == 1);
}

#[test]
fn a_held_retry_keeps_its_permit_and_its_receipt() {
    let (server, mut c) = start_with_clock();
    let first = lease(&mut c, "q", "first", "GROUP g");
    c.fill("q", 3, "GROUP g", "0");
    c.run("DQ.CONFIG q GROUP g paused yes");
    server.stop_clock(START + 60);
    c.expect("DQ.POP q", "nil");
    c.expect("DQ.STATS q GROUP g", "name g waiting 4 leased 0 dead 0 lag 60000 status paused ...");
    assert_eq!(["held", "overdue"].map(|name| c.field::<u64>("DQ.STATS q", name)), [4, 0]);
    c.expect(format!("DQ.NACK q {} DELAY 0", first.receipt), "held");
    c.run("DQ.CONFIG q GROUP g paused no");
    assert_eq!(drain(&mut c, "q"), ["first", "0", "1", "2"]);
    wait_for_maintenance(&server);
    c.expect("DBSIZE", "0");
}

#[test]
fn limits_hold_on_a_promoted_replica_and_after_a_restart() {
    let mut primary =
        Server::builder().config("appendonly yes").config("appendfsync always").start();
    let (replica, mut c) = (primary.replica(Server::builder()), primary.conn());
    c.run("DQ.CONFIG q GROUP slow rate 1/h");
    c.run("DQ.CONFIG q GROUP waiting paused 2s");
    c.run("DQ.MPUSH q GROUPS JOBS a 0 x slow b 0 x slow c 0 x waiting");
    assert_eq!(drain(&mut c, "q")[0], "a");
    push(&mut c, "q x ID last GROUP waiting");
    replica.wait_in_step_with(&primary);
    assert_eq!(list_groups(&mut replica.conn(), "").len(), 2);
    replica.conn().run("REPLICAOF NO ONE");
    primary.kill();
    primary.restart();
    for server in [&primary, &replica] {
        let mut c = server.conn();
        c.run("RENAME q r");
        wait_until("the pause ends with no consumer", || c.field::<u64>("DQ.STATS r", "due") == 1);
        assert_eq!(drain(&mut c, "r").last().unwrap(), "last");
        c.expect(
            "DQ.STATS r GROUP slow",
            "name slow waiting 1 leased 0 dead 0 lag * status limited ...",
        );
    }
}

#[test]
fn a_clock_that_jumps_back_delays_no_token() {
    let (server, mut c) = start_with_clock();
    c.run("DQ.CONFIG q GROUP g rate 1/10s");
    c.fill("q", 3, "AT GROUP g", "1700000000");
    c.pop_one("q NOACK");
    server.stop_clock(START - 86_400);
    c.expect("DQ.POP q", "nil");
    server.stop_clock(START - 86_399);
    wait_for_maintenance(&server);
    c.expect("DQ.POP q", "nil");
    server.stop_clock(START - 86_380);
    assert_eq!(c.pop_one("q").id, "1");
}

#[test]
fn overrides_outlast_the_removal_of_all_jobs_but_not_a_drop() {
    let _turn = heavy();
    let (server, mut c) = start();
    let mut changes = redis::pipe();
    (0..50_000)
        .for_each(|index| _ = changes.cmd("DQ.CONFIG").arg(("q", "GROUP", index, "maxlen", 1)));
    changes.exec(&mut c.0).unwrap();
    for removal in ["DQ.PURGE q ALL", "DEL q"] {
        push(&mut c, "q x GROUP 49999");
        assert!(
            c.error("DQ.PUSH q x GROUP 49999").contains("the group '49999' is at its maxlen of 1")
        );
        c.run(removal);
        wait_for_maintenance(&server);
    }
    push(&mut c, "q x GROUP plain");
    assert!(c.get::<(u64, Vec<Value>)>("DQ.GROUPS q 0 COUNT 10").1.len() < 400);
    assert_eq!(list_groups(&mut c, "COUNT 1000").len(), 50_001);
    assert_eq!(list_groups(&mut c, "COUNT 1000 MATCH p*"), ["plain".into()].into());
    c.run("DQ.DROP q");
    c.expect("DBSIZE", "0");
}

#[test]
fn a_paused_or_limited_group_hides_no_stuck_one() {
    let (server, mut c) = start_with_clock();
    c.run("DQ.CONFIG q GROUP paused paused yes");
    c.run("DQ.CONFIG q GROUP limited rate 1/d");
    c.run("DQ.MPUSH q AT GROUPS JOBS a 1700000000 x paused b 1700000000 x limited c 1700000000 x limited");
    drain(&mut c, "q");
    assert_eq!(c.field::<Value>("DQ.STATS q", "slowest_group"), Value::Nil);
    let first = lease(&mut c, "q", "first", "GROUP stuck");
    push(&mut c, "q x GROUP stuck");
    c.run(format!("DQ.NACK q {} DELAY 1d", first.receipt));
    server.stop_clock(START + 3600);
    let slowest = words(&c.field("DQ.STATS q", "slowest_group")).join(" ");
    assert!(
        slowest.starts_with("name stuck waiting 2 leased 0 dead 0 lag 3600000 status retrying"),
        "{slowest}"
    );
}

#[test]
fn a_lost_directory_is_rebuilt() {
    let (_server, mut c) = start();
    c.run("DQ.CONFIG q GROUP g paused 200ms");
    push(&mut c, "q x GROUP g");
    c.run("HDEL q:dq{q} ~g:");
    c.pop_one("q BLOCK 10s");
}

#[test]
fn purge_counts_a_large_group_exactly_and_says_what_was_running() {
    let _turn = heavy();
    let (_server, mut c) = start();
    lease(&mut c, "q", "running", "GROUP g");
    for (batch, delay) in (0..60).zip(["0", "1h"].iter().cycle()) {
        let jobs: String = (0..1000).map(|index| format!(" {batch}:{index} {delay} x")).collect();
        c.run(format!("DQ.MPUSH q GROUP g JOBS{jobs}"));
    }
    c.expect("DQ.PURGE q held GROUP g", "1000 29000");
    c.expect("DQ.PURGE q delayed GROUP g", "1000 29000");
    c.expect("DQ.PURGE q leased GROUP g WITHLEASED", "1 0 1");
}

#[test]
fn a_deferred_push_keeps_its_position_after_an_expired_lease() {
    let (server, mut c) = start_with_clock();
    lease(&mut c, "q", "a", "GROUP g");
    push(&mut c, "q x ID b GROUP g");
    push(&mut c, "q newer ID a GROUP g");
    server.stop_clock(START + 60);
    assert_eq!(drain(&mut c, "q"), ["a", "b"]);
}

#[test]
fn an_invalid_limit_is_named_and_changes_nothing() {
    let (_server, mut c) = start();
    for (changes, expected) in [
        ("GROUP g paused yes rate 0/1s", "(got '0/1s')"),
        ("GROUP g burst 0", "burst takes a whole number, 1 or more (got '0')"),
        ("GROUP g concurrency 0", "(got '0')"),
        ("GROUP g lease 1s", "unknown option 'lease'"),
        ("GROUP '' paused yes", "GROUP"),
        ("attempts 3 groupburst 0", "(got '0')"),
    ] {
        let error = c.error(format!("DQ.CONFIG q {changes}"));
        assert!(error.contains(expected), "{changes}: {error}");
    }
    c.expect("DBSIZE", "0");
}

#[test]
fn an_expired_job_does_not_let_a_push_pass_its_groups_maxlen() {
    let (_server, mut c) = start();
    c.run("DQ.CONFIG q groupmaxlen 1");
    push(&mut c, "q x GROUP g");
    push(&mut c, "q x ID expired AT 1700000000 TTL 1s");
    assert!(c.error("DQ.PUSH q x ID expired NX GROUP g").starts_with("FULL"));
}

#[test]
fn removing_the_last_member_keeps_the_state_of_the_rates() {
    let (server, mut c) = start();
    c.run("DQ.CONFIG q grouprate 1/h");
    push(&mut c, "q x GROUP g");
    c.pop_one("q NOACK");
    for removal in ["ZREM q a b", "ZPOPMIN q 2", "ZREMRANGEBYRANK q 0 -1"] {
        c.run("DQ.MPUSH q GROUP g JOBS a 0 x b 0 x");
        c.run(removal);
        wait_for_maintenance(&server);
        c.expect("DQ.STATS q GROUP g", "name g waiting 0 ...");
        push(&mut c, "q x GROUP g ID next");
        c.expect("DQ.POP q", "nil");
        c.run("DQ.CANCEL q next");
    }
}

#[test]
fn the_slowest_group_has_only_the_lag_that_its_rate_does_not_explain() {
    let (server, mut c) = start_with_clock();
    c.run("DQ.CONFIG q grouprate 1/h lease 1d");
    for group in 0..20 {
        for _ in 0..3 {
            push(&mut c, format!("q x GROUP {group} AT 1700000000"));
        }
    }
    for job in c.pop("q COUNT 20") {
        c.run(format!("DQ.NACK q {} DELAY 1s", job.receipt));
    }
    assert_eq!(c.field::<Value>("DQ.STATS q", "slowest_group"), Value::Nil);
    c.run("DQ.CONFIG q GROUP hung rate 1/s");
    lease(&mut c, "q", "first", "GROUP hung");
    push(&mut c, "q x GROUP hung AT 1750000000");
    server.stop_clock(START + 601);
    let slowest = words(&c.field("DQ.STATS q", "slowest_group")).join(" ");
    // The rate's tolerance adds under 10 ms.
    assert!(slowest.starts_with("name hung waiting 1 leased 1 dead 0 lag 600009 "), "{slowest}");
}
