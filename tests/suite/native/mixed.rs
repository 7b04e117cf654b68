//! Seeded sequences of DQ's commands and native ones on grouped jobs. A primary, its replica and a
//! reload of its AOF must agree, and every job must still be delivered.

use std::collections::HashSet;

use fastrand::Rng;
use harness::{Conn, Job, Server, command, now_ms, wait_until};
use redis::Value;

use crate::support::*;

const KEYS: [&str; 2] = ["{t}a", "{t}b"];

fn generate_command(random: &mut Rng, receipts: &mut Vec<String>) -> String {
    let key_index = usize::from(random.u8(..8) == 0);
    let (key, other_key) = (KEYS[key_index], KEYS[1 - key_index]);
    let [id, other_id] = [(); 2].map(|()| random.u8(..10));
    let group = random.u8(..3);
    let time = now_ms() + random.choice([-9000, -5000, 0, 3_600_000]).unwrap() - random.i64(0..99);
    match random.u8(..40) {
        0..12 => format!("DQ.PUSH {key} payload ID {id} AT {time} GROUP {group}"),
        12 => format!("DQ.PUSH {key} {} ID {id} AT {time}", "x".repeat(300)),
        13..17 => format!("DQ.POP {key} COUNT 2 LEASE 1h"),
        17..21 if !receipts.is_empty() => {
            let verb = random.choice(["ACK", "NACK"]).unwrap();
            format!("DQ.{verb} {}", receipts.swap_remove(random.usize(..receipts.len())))
        }
        17..22 => format!("DQ.CANCEL {key} {id}"),
        22 => format!("DQ.CONFIG {key} groupconcurrency {}", random.u8(1..3)),
        23..28 => format!("ZADD {key} {time} {id}"),
        28 => format!("ZADD {key} XX {time} {id} {time} {other_id}"),
        29 => format!("ZINCRBY {key} -1000 {id}"),
        30..33 => format!("ZREM {key} {id}"),
        33..35 => format!("ZPOPMIN {key}"),
        35 => format!("ZPOPMAX {key}"),
        36 => format!("ZREMRANGEBYRANK {key} 1 1"),
        37 => format!("ZRANGESTORE {key} {key} 1 -1"),
        38 => format!("RENAME {key} {other_key}"),
        _ => format!("DEL {key}"),
    }
}

/// Sends a pipeline or a transaction, and collects the key and receipt of each delivery.
fn run_batch(c: &mut Conn, random: &mut Rng, receipts: &mut Vec<String>) {
    let lines: Vec<_> = (0..random.u8(1..6)).map(|_| generate_command(random, receipts)).collect();
    let mut pipeline = redis::pipe();
    lines.iter().for_each(|line| _ = pipeline.add_command(command(line)));
    if random.bool() {
        pipeline.atomic();
    }
    // RENAME fails if its source is missing.
    let replies: Vec<Value> = pipeline.ignore_errors().query(&mut c.0).unwrap();
    let pops = lines.iter().zip(replies).filter(|(line, _)| line.starts_with("DQ.POP"));
    let jobs = pops.flat_map(|(_, reply)| Job::all(reply));
    receipts.extend(jobs.map(|job| format!("{} {}", job.key, job.receipt)));
}

/// Makes every job due by one ZADD, and checks that each is then delivered.
fn assert_drains(c: &mut Conn, key: &str) {
    let mut expected: HashSet<String> = c.get(format!("ZRANGE {key} 0 -1"));
    let pairs: String = expected.iter().map(|id| format!(" 1700000000000 {id}")).collect();
    c.run(format!("ZADD {key} XX 1 missing{pairs}"));
    while !expected.is_empty() {
        assert!(expected.remove(&c.pop_one(format!("{key} BLOCK 10s NOACK")).id));
    }
    c.run(format!("DQ.CONFIG {key} groupconcurrency DEFAULT"));
}

#[test]
fn a_primary_its_replica_and_a_reload_have_equal_digests() {
    let (primary, mut c) = start_with(&["appendonly yes"]);
    let replica = primary.replica(Server::builder());
    for seed in 0..30 {
        let (mut random, mut receipts) = (Rng::with_seed(seed), Vec::new());
        for _ in 0..10 {
            (0..6).for_each(|_| run_batch(&mut c, &mut random, &mut receipts));
            // In one transaction, so that no maintenance runs between the offset and the digest.
            let get_snapshot = |c: &mut Conn| {
                let replies = run_transaction(c, &["INFO replication", "DEBUG DIGEST"]);
                let (info, digest): (redis::InfoDict, String) =
                    redis::from_redis_value(Value::Array(replies)).unwrap();
                (info.get::<u64>("master_repl_offset"), digest)
            };
            wait_until("the replica is at the primary's offset", || {
                let (on_primary, on_replica) =
                    (get_snapshot(&mut c), get_snapshot(&mut replica.conn()));
                assert!(on_primary.0 != on_replica.0 || on_primary == on_replica, "seed {seed}");
                on_primary == on_replica
            });
        }
        wait_for_maintenance(&primary);
        let digest = c.digest();
        c.run("DEBUG LOADAOF");
        c.run("SELECT 0");
        wait_for_maintenance(&primary);
        assert_eq!(c.digest(), digest, "seed {seed}");

        KEYS.iter().for_each(|key| assert_drains(&mut c, key));
        wait_for_maintenance(&primary);
        assert_eq!(c.get::<Vec<String>>("KEYS *"), [""; 0], "seed {seed}");
    }
}
