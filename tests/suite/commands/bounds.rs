//! No step is unbounded. How long steps take is the benchmark's business.

use harness::{Server, wait_until};

use crate::support::*;

#[test]
fn a_reply_holds_at_most_a_thousand_jobs() {
    let (_server, mut c) = start();
    c.fill("q", 1500, "", "0");
    assert_eq!(c.pop("q COUNT 99999").len(), 1000);
}

#[test]
fn a_reply_stops_once_it_passes_16_mib() {
    let (_server, mut c) = start();
    for _ in 0..5 {
        redis::cmd("DQ.PUSH").arg("q").arg(vec![b'x'; 6 << 20]).exec(&mut c.0).unwrap();
    }
    assert_eq!(c.get::<Vec<redis::Value>>("DQ.LIST q due").len(), 3);
    assert_eq!(c.pop("q COUNT 5").len(), 3);
}

#[test]
fn a_mass_of_last_leases_ends_a_thousand_at_a_time() {
    let _turn = heavy();
    let (_server, mut c) = start();
    c.fill("q", 100_000, "ATTEMPTS 1", "0");
    let lease_all = "for i = 1, 100 do redis.call('DQ.POP', 'q', 'COUNT', 1000, 'LEASE', '1h') end \
                     for i = 0, 99999 do redis.call('ZADD', 'q', 1e14 + 17e11, i) end";
    redis::cmd("EVAL").arg((lease_all, 0)).exec(&mut c.0).unwrap();
    push(&mut c, "q x ID behind");

    assert_eq!(c.run("DQ.POP q"), redis::Value::Array(vec![]));
    assert_eq!(c.field::<u64>("DQ.STATS q", "dead"), 1000);
    assert_eq!(c.pop_one("q BLOCK 0").id, "behind");
    assert_eq!(c.field::<u64>("DQ.STATS q", "dead"), 100_000);
}

#[test]
fn a_timer_serves_a_backlog_in_transactions_of_at_most_a_thousand_jobs() {
    let (server, mut c) = start_with(&["appendonly yes", "appendfsync always"]);
    c.run("DQ.CONFIG q paused yes");
    c.fill("q", 6000, "", "0");
    let mut waiters: Vec<_> = (0..10).map(|_| server.waiter("q BLOCK 0 COUNT 500")).collect();
    c.run("DQ.CONFIG q paused no");
    assert!(waiters.iter_mut().all(|waiter| waiter.receive_jobs().len() == 500));

    let log = aof(&server);
    // A lease's score is the only line of 15 digits.
    let leases = |step: &str| step.lines().filter(|line| *line == "$15").count();
    let steps: Vec<_> = log.split("MULTI").map(leases).filter(|&jobs| jobs > 0).collect();
    assert_eq!(steps, [1000; 5]);
}

#[test]
fn a_large_payload_is_replicated_once() {
    let (primary, mut c) = start();
    let _replica = primary.replica(Server::builder());
    push(&mut c, format!("q {} ID a", "x".repeat(100_000)));
    let before: u64 = c.info("master_repl_offset");
    let receipt = c.pop_one("q").receipt;
    c.run(format!("DQ.EXTEND q 1s {receipt}"));
    c.run(format!("DQ.NACK q {receipt} DELAY 0"));
    c.pop_one("q LEASE 1");
    wait_until("it is delivered again", || !c.pop("q").is_empty());
    assert!(c.info::<u64>("master_repl_offset") - before < 5000);
}
