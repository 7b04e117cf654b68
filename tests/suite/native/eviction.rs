//! A queue whose hash is evicted or expires goes whole.

use harness::{Server, now_ms, wait_until};

use crate::support::*;

#[test]
fn no_job_outlives_its_evicted_payload() {
    let (primary, mut c) = start_with(&["dq.allow-eviction yes", "lazyfree-lazy-eviction no"]);
    let replica = primary.replica(Server::builder());
    let keys: Vec<_> = (0..200).map(|index| format!("q{index}")).collect();
    keys.iter().for_each(|key| c.fill(key, 100, "", "0"));
    let limit = c.info::<u64>("used_memory") - c.info::<u64>("mem_not_counted_for_evict");
    c.run(format!("CONFIG SET maxmemory-policy allkeys-random maxmemory {}", limit - 1_000_000));
    wait_until("keys are evicted", || c.info::<u64>("evicted_keys") >= 20);
    c.run("CONFIG SET maxmemory 0");

    let jobs: Vec<_> = keys.iter().flat_map(|key| c.pop(format!("{key} COUNT 999"))).collect();
    assert!(!jobs.is_empty() && jobs.len() % 100 == 0, "{} jobs", jobs.len());
    assert_eq!(jobs.iter().filter(|job| job.payload == job.id).count(), 0);
    wait_for_maintenance(&primary);
    assert_eq!(c.get::<usize>("DBSIZE"), 2 * jobs.len() / 100);
    replica.wait_in_step_with(&primary);
    assert_eq!(replica.conn().digest(), c.digest());
}

#[test]
fn no_job_outlives_its_expired_payload() {
    for (transfer, lookup) in [
        (&["PING"][..], "PING"),
        (&["PING"], "ZREM q b"),
        (&["DEBUG RELOAD"], "PING"),
        (&["MOVE q 1", "MOVE q:dq{q} 1", "SELECT 1"], "PING"),
    ] {
        let (server, mut c) = start();
        c.run("DQ.MPUSH q JOBS a 0 payload b 0 payload");
        pipeline(&mut c, transfer);
        wait_for_maintenance(&server);
        // The next lookup then expires the hash.
        c.run("DEBUG SET-ACTIVE-EXPIRE 0");
        c.run("PEXPIRE q:dq{q} 20");
        wait_for_time(now_ms() + 30);
        c.run(lookup);
        c.expect("DQ.POP q", "nil");
        c.expect("DBSIZE", "0");
    }
}

#[test]
fn members_without_a_payload_outlive_the_hash() {
    let (server, mut c) = start();
    push(&mut c, "{t}q flushed");
    push(&mut c, "{t}other flushed");
    c.run("FLUSHALL");
    c.run("DQ.CONFIG {t}q attempts 3");
    c.run("HSET {t}other:dq a mine");
    for key in ["{t}q", "{t}other"] {
        c.run(format!("ZADD {key} 1 a"));
        c.run(format!("PEXPIRE {key}:dq 1"));
        wait_until("the hash has expired", || !c.get::<bool>(format!("EXISTS {key}:dq")));
        wait_for_maintenance(&server);
        assert_eq!(c.pop_one(key).payload, "a");
    }
}

#[test]
fn members_outlive_a_hash_whose_last_payload_is_gone() {
    for setup in ["DQ.POP q", "DQ.CONFIG q attempts 3"] {
        let (server, mut c) = start();
        c.run(format!("ZADD q {FAR} a"));
        c.run(setup);
        push(&mut c, "q payload");
        drain(&mut c, "q");
        c.run("PEXPIRE q:dq{q} 1");
        wait_until("the hash has expired", || c.get::<i64>("PTTL q:dq{q}") < 0);
        wait_for_maintenance(&server);
        c.expect("ZRANGE q 0 -1", "a");
    }
}
