//! One queue's work holds up neither the server nor another queue.

use harness::{Conn, Server, wait_until};

use crate::support::*;

fn count(c: &mut Conn, key: &str, state: &str) -> u64 {
    c.field(format!("DQ.STATS {key}"), state)
}

#[test]
fn a_delivery_does_not_wait_for_another_queues_expired_jobs() {
    let _turn = heavy();
    let (server, mut c) = start();
    c.run("DQ.CONFIG flooded paused yes");
    c.fill("flooded", 300_000, "AT TTL 1", "1700000000");
    let _flooded = server.waiter("flooded BLOCK 0");
    let mut waiter = server.waiter("q BLOCK 0");
    // The same write asks how far the flood has got, which is answered right after the delivery.
    waiter.send("DQ.STATS flooded");
    c.run("MULTI");
    c.run("DQ.CONFIG flooded paused no");
    c.run("DQ.PUSH q x DELAY 5");
    c.run("EXEC");
    assert_eq!(waiter.receive_jobs().len(), 1);
    let dead: u64 = harness::words(&waiter.receive().unwrap())[7].parse().unwrap();
    assert!(dead < 150_000, "{dead} jobs expired first");
    wait_until("the flood is over", || count(&mut c, "flooded", "dead") == 300_000);
}

fn fill_dead(c: &mut Conn, key: &str, jobs: usize) {
    c.fill(key, jobs, "AT TTL 1", "1700000000");
    while c.run(format!("DQ.POP {key}")) != redis::Value::Nil {}
}

fn start_logged() -> (Server, Conn) {
    start_with(&["appendonly yes", "appendfsync always"])
}

#[test]
fn a_delivery_does_not_wait_for_another_queues_dead_jobs_to_be_dropped() {
    let _turn = heavy();
    let (server, mut c) = start();
    fill_dead(&mut c, "large", 300_000);
    let mut waiter = server.waiter("q BLOCK 0");
    waiter.send("DQ.STATS large");
    for line in ["MULTI", "DQ.CONFIG large maxdead 0", "DQ.PUSH q x DELAY 5", "EXEC"] {
        c.run(line);
    }
    assert_eq!(waiter.receive_jobs().len(), 1);
    let dead: u64 = harness::words(&waiter.receive().unwrap())[7].parse().unwrap();
    assert!(dead > 150_000, "only {dead} dead jobs were left");
}

#[test]
fn upkeep_takes_turns_among_queues() {
    let (server, mut c) = start_logged();
    fill_dead(&mut c, "large", 40_000);
    fill_dead(&mut c, "small", 3000);
    for line in ["MULTI", "DQ.CONFIG large maxdead 0", "DQ.CONFIG small maxdead 0", "EXEC"] {
        c.run(line);
    }
    wait_until("both are done", || c.get::<u64>("EXISTS large small") == 0);
    let aof = aof(&server);
    assert!(aof.rfind("small") < aof.rfind("large"), "the small queue waited for the large one");
}

#[test]
fn list_reads_little_more_than_it_replies() {
    let _turn = heavy();
    let (_server, mut c) = start();
    let fill = "for i = 1, 300 do redis.call('ZADD', 'q', i, i .. string.rep('x', 400000)) end";
    c.run(format!("EVAL \"{fill}\" 0"));
    let before: u64 = c.info("used_memory_peak");
    assert!(c.get::<Vec<redis::Value>>("DQ.LIST q due LIMIT 0 1000").len() < 30);
    let growth = c.info::<u64>("used_memory_peak").saturating_sub(before);
    assert!(growth < 64 << 20, "it took {growth} bytes");
}

#[test]
fn one_tick_serves_few_waiters_if_each_names_many_queues() {
    let _turn = heavy();
    let (server, mut c) = start_logged();
    let others: Vec<_> = (1..1000).map(|number| format!("q{number}")).collect();
    let line = format!("q0 BLOCK 0 NOACK OR {}", others.join(" "));
    let mut waiters: Vec<_> = (0..60).map(|_| server.waiter(&line)).collect();
    c.run("SWAPDB 0 1");
    c.fill("q999", 60, "", "0");
    for waiter in &mut waiters {
        assert_eq!(waiter.receive_jobs().len(), 1);
    }
    // Each tick is one transaction of the AOF.
    let aof = aof(&server);
    let most = aof.split("MULTI").map(|tick| tick.matches("ZREM").count()).max().unwrap();
    assert!((1..=10).contains(&most), "one tick served {most} waiters");
}
