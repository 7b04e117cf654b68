use harness::{now_ms, wait_until};

use crate::support::*;

#[test]
fn a_paused_queue_takes_pushes_and_delivers_once_it_resumes() {
    let (server, mut c) = start();
    c.run("DQ.CONFIG q paused yes");
    push(&mut c, "q x ID a");
    c.expect("DQ.POP q", "nil");
    let mut waiter = server.waiter("q BLOCK 10s");
    c.run("DQ.CONFIG q paused no");
    assert_eq!(ids(&waiter.receive_jobs()), ["a"]);
}

#[test]
fn maxlen_refuses_only_what_adds_a_live_job() {
    let (_server, mut c) = start();
    c.run("DQ.CONFIG q maxlen 2");
    bury(&mut c, "q", "dead");
    assert!(c.error("DQ.MPUSH q JOBS a 0 x b 0 x c 0 x").starts_with("FULL"));
    c.expect("DQ.MPUSH q JOBS a 0 x b 0 x a 0 x", "created created replaced");
    assert!(c.error("DQ.PUSH q x").starts_with("FULL"));
    assert!(c.error("DQ.PUSH q x ID dead").starts_with("FULL"));
    c.expect("DQ.PUSH q y ID a", "a replaced *");
}

#[test]
fn maxdead_keeps_the_newest_and_counts_the_rest() {
    let (_server, mut c) = start();
    c.fill("q", 2500, "AT TTL 1", "1700000000");
    wait_until("all have expired", || c.run("DQ.POP q") == redis::Value::Nil);
    wait_for_time(now_ms() + 1);
    bury(&mut c, "q", "newest");
    c.run("DQ.CONFIG q maxdead 1");
    wait_until("the rest are dropped", || c.info::<u64>("dq_dead_dropped") == 2500);
    c.expect("ZRANGE q 0 -1", "newest");
    c.expect("HLEN q:dq{q}", "2");
}

#[test]
fn a_rate_spaces_deliveries_over_all_consumers() {
    let (server, mut c) = start();
    c.run("DQ.CONFIG q rate 20/1s");
    c.fill("q", 10, "", "0");
    let (start, mut consumers) = (now_ms(), [server.conn(), server.conn()]);
    for turn in 0..10 {
        consumers[turn % 2].pop_one("q BLOCK 0");
        // An unused turn keeps for 10 ms.
        assert!(now_ms() >= start + turn as i64 * 50 - 10);
    }
    assert_on_time(start + 440);
}

#[test]
fn other_queues_are_served_while_one_waits_for_its_turn() {
    let (server, mut c) = start();
    c.run("DQ.CONFIG slow rate 1/h");
    c.fill("slow", 2, "", "0");
    c.pop_one("slow COUNT 2");
    c.run("DQ.CONFIG slow rate 1/1h");
    let mut waiter = server.waiter("slow BLOCK 10s OR fast");
    push(&mut c, "fast x");
    assert_eq!(waiter.receive_jobs()[0].key, "fast");
}

#[test]
fn concurrency_bounds_live_leases_and_a_freed_one_wakes_a_waiter() {
    let (server, mut c) = start();
    c.run("DQ.CONFIG q concurrency 2");
    c.fill("q", 9, "", "0");
    let mut held = c.pop("q COUNT 9");
    assert_eq!(held.len(), 2);
    assert_eq!(c.pop("q NOACK").len(), 1);
    for free in ["DQ.ACK q $", "DQ.NACK q $ DEAD", "DQ.EXTEND q 1 $", "DQ.CANCEL q #", "ZREM q #"] {
        let (mut waiter, job) = (server.waiter("q BLOCK 10s COUNT 9"), held.remove(0));
        c.run(free.replace('$', &job.receipt).replace('#', &job.id));
        held.extend(waiter.receive_jobs());
        assert_eq!(held.len(), 2, "{free}");
    }
}

#[test]
fn an_ended_lease_is_only_taken_up_again_where_there_is_room() {
    let (_server, mut c) = start();
    c.run("DQ.CONFIG q concurrency 1");
    c.run("DQ.MPUSH q JOBS a 0 x b 0 x");
    let late = c.pop_one("q LEASE 5");
    let other = c.pop_one("q BLOCK 10s");
    c.expect(format!("DQ.EXTEND q 1m {}", late.receipt), "0");
    c.run(format!("DQ.ACK q {}", other.receipt));
    c.expect(format!("DQ.EXTEND q 1m {}", late.receipt), "1");
}
