//! Walks through `docs/moving-over.md`, there and back, under a producer that never stops.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use harness::{Conn, Server, module_path, now_ms, wait_until};

use crate::support::*;

const MEMBERS: i64 = 100_000;

/// When each member was first handled.
type Handled = HashMap<String, i64>;

fn poll(c: &mut Conn, handled: &mut Handled) {
    let due: Vec<String> = c.get(format!("ZRANGEBYSCORE q -inf {} LIMIT 0 1000", now_ms()));
    if !due.is_empty() {
        redis::cmd("ZREM").arg("q").arg(&due).exec(&mut c.0).unwrap();
    }
    handled.extend(due.into_iter().map(|member| (member, now_ms())));
}

fn pop(c: &mut Conn, handled: &mut Handled) {
    let jobs = c.pop("q COUNT 1000 BLOCK 50");
    if !jobs.is_empty() {
        c.run(format!("DQ.ACK q {}", receipts(&jobs)));
    }
    handled.extend(jobs.into_iter().map(|job| (job.payload, now_ms())));
}

/// Returns each member that it left standing, with its due time, and those that it removed.
fn produce(
    c: &mut Conn,
    uses_dq: &AtomicBool,
    count: &AtomicUsize,
    stop: &AtomicBool,
) -> (Handled, HashSet<String>) {
    let (mut scheduled, mut cancelled) = (Handled::new(), HashSet::new());
    while !stop.load(SeqCst) && count.load(SeqCst) < 100_000 {
        let number = count.fetch_add(1, SeqCst);
        let (member, cancels) = (format!("new:{number}"), number.is_multiple_of(5));
        let due = if cancels { FAR } else { now_ms() + fastrand::i64(0..500) };
        let (add, remove) = match uses_dq.load(SeqCst) {
            true => (format!("DQ.PUSH q {member} ID {member} AT {due}"), "DQ.CANCEL"),
            false => (format!("ZADD q {due} {member}"), "ZREM"),
        };
        c.run(add);
        if cancels {
            c.run(format!("{remove} q {member}"));
            cancelled.insert(member);
        } else {
            scheduled.insert(member, due);
        }
        thread::sleep(Duration::from_millis(1));
    }
    (scheduled, cancelled)
}

#[test]
fn a_live_zset_queue_moves_over_and_back_with_nothing_lost_or_early() {
    let _turn = heavy();
    let server = Server::builder().without_module().start();
    let (mut c, mut handled, start) = (server.conn(), Handled::new(), now_ms());
    let mut scheduled: Handled =
        (0..MEMBERS).map(|n| (format!("old:{n}"), start + 1000 + n * 5000 / MEMBERS)).collect();
    let members: Vec<_> = scheduled.iter().map(|(member, due)| (due, member)).collect();
    redis::cmd("ZADD").arg("q").arg(members).exec(&mut c.0).unwrap();

    let (uses_dq, count, stop) = Default::default();
    let (added, cancelled) = thread::scope(|threads| {
        let producer = threads.spawn(|| produce(&mut server.conn(), &uses_dq, &count, &stop));
        let mut for_a_while = |c: &mut Conn, consume: fn(&mut Conn, &mut Handled)| {
            let until = count.load(SeqCst) + 600;
            wait_until("the producer has moved on", || {
                consume(c, &mut handled);
                count.load(SeqCst) >= until
            });
        };
        for_a_while(&mut c, poll);
        c.run(format!("MODULE LOAD {:?}", module_path()));
        for_a_while(&mut c, poll);
        for_a_while(&mut c, pop);
        uses_dq.store(true, SeqCst);
        for_a_while(&mut c, pop);

        uses_dq.store(false, SeqCst);
        for_a_while(&mut c, pop);
        // Consumers stop while they hold jobs, one of which is dead.
        let abandoned = c.pop_one("q BLOCK 0");
        c.run(format!("DQ.NACK q {} DEAD", abandoned.receipt));
        c.pop_one("q BLOCK 0");
        for member in c.get::<Vec<String>>("ZRANGEBYSCORE q 1e14 2.1e14") {
            c.run(format!("ZADD q XX {} {member}", now_ms()));
        }
        c.run("UNLINK q:dq{q}");
        for_a_while(&mut c, poll);
        stop.store(true, SeqCst);
        producer.join().unwrap()
    });
    wait_until("the queue is empty", || {
        poll(&mut c, &mut handled);
        c.get::<u64>("DBSIZE") == 0
    });

    scheduled.extend(added);
    assert!(cancelled.iter().all(|member| !handled.contains_key(member)));
    assert_eq!(handled.len(), scheduled.len());
    assert_eq!(scheduled.iter().find(|&(member, due)| handled[member] < *due), None);
}
