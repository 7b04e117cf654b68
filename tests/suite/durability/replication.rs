use harness::{Server, now_ms, wait_until};

use super::busy_history;
use crate::support::*;

#[test]
fn a_replica_reaches_the_same_digest_with_or_without_the_module() {
    let (primary, mut c) = start();
    let replicas =
        [Server::builder(), Server::builder().without_module()].map(|r| primary.replica(r));
    busy_history(&mut c);
    c.run("SELECT 5");
    busy_history(&mut c);
    for replica in &replicas {
        replica.wait_in_step_with(&primary);
        assert_eq!(replica.conn().digest(), c.digest());
        assert_eq!(replica.conn().info::<u64>("unexpected_error_replies"), 0);
    }
    assert!(replicas[0].conn().error("DQ.POP q BLOCK 0").starts_with("READONLY"));
}

#[test]
fn wait_covers_a_blocked_pop() {
    let (primary, mut c) = start();
    let replica = primary.replica(Server::builder());
    push(&mut c, "q x ID a DELAY 500");
    c.expect("WAIT 1 0", "1");
    replica.freeze();
    c.pop_one("q BLOCK 0");
    c.expect("WAIT 1 200", "0");
    replica.thaw();
    c.expect("WAIT 1 0", "1");
    assert_eq!(replica.conn().field::<String>("DQ.GET q a", "state"), "leased");
}

#[test]
fn no_timer_writes_during_a_pause_and_all_is_done_after_it() {
    let (primary, mut c) = start();
    let _replica = primary.replica(Server::builder());
    let mut waiter = primary.waiter("q BLOCK 0");
    c.fill("swept", 3000, "", "1h");
    c.run("MULTI");
    c.run("DQ.PUSH q x DELAY 50");
    c.run("ZREMRANGEBYRANK swept 1 -1");
    c.run("CLIENT PAUSE 60000 WRITE");
    c.run("EXEC");
    let digest = c.digest();
    wait_for_time(now_ms() + 400);
    assert_eq!(c.digest(), digest);

    let end = now_ms();
    c.run("CLIENT UNPAUSE");
    assert_eq!(waiter.receive_jobs().len(), 1);
    assert_on_time(end);
    wait_until("the sweep is over", || c.get::<u64>("HLEN swept:dq{swept}") <= 1000);
}

#[test]
fn after_failover_the_old_primary_lets_go_and_the_new_one_carries_on() {
    let (old, mut c) = start();
    let new = old.replica(Server::builder());
    let held = busy_history(&mut c);
    let mut waiter = old.waiter("q BLOCK 0");
    // The failover waits for the frozen replica, across the due time.
    new.freeze();
    let due = push(&mut c, "q x ID during DELAY 1s");
    let later = push(&mut c, "q x ID after DELAY 4s");
    c.run("FAILOVER");
    wait_for_time(due + 100);
    new.thaw();

    let error = waiter.receive().unwrap_err();
    assert!(error.starts_with("UNBLOCKED") || error.starts_with("READONLY"), "{error}");
    let mut c = new.conn();
    wait_until("it is promoted", || new.is_primary());
    assert_eq!(c.pop_one("q").attempt, 1);
    assert_eq!(c.pop_one("q BLOCK 0").id, "after");
    assert_on_time(later);
    c.expect(format!("DQ.ACK q {}", held.receipt), "1");
    old.wait_in_step_with(&new);
    assert_eq!(old.conn().digest(), c.digest());
    assert_eq!(old.conn().info::<u64>("dq_waiters"), 0);
}

#[test]
fn a_job_that_falls_due_during_a_load_is_delivered_after_it() {
    let (server, mut c) = start_with(&[
        "key-load-delay 1000",
        "loading-process-events-interval-bytes 1024",
        "rdbcompression no",
    ]);
    c.run("DEBUG POPULATE 600 key 200");
    let mut waiter = server.waiter("q BLOCK 0");
    push(&mut c, "q payload DELAY 200");
    c.run("DEBUG RELOAD");
    let job = waiter.receive_jobs().remove(0);
    assert_eq!(job.payload, "payload");
    c.expect(format!("DQ.ACK q {}", job.receipt), "1");
}

#[test]
fn swapdb_takes_leases_along_and_leaves_waiters() {
    let (server, mut c) = start();
    let held = lease(&mut c, "q", "held", "");
    let due = push(&mut c, "q x ID moved DELAY 1s");
    let mut waiter = server.waiter("q BLOCK 0");
    c.run("SWAPDB 0 1");
    wait_for_time(due + 10);
    push(&mut c, "q x ID new");
    assert_eq!(ids(&waiter.receive_jobs()), ["new"]);
    c.run("SELECT 1");
    c.expect(format!("DQ.ACK q {}", held.receipt), "1");
    assert_eq!(c.pop_one("q").id, "moved");
}
