use std::collections::HashSet;
use std::thread::ScopedJoinHandle;

use harness::{Cluster, Conn, Job, Migration, Server, command, now_ms, wait_until};
use redis_dq::{Client, Error};

use crate::client::{Running, connect, ms};
use crate::support::*;

/// The node that serves the queue `q`, and the other.
fn owner_and_other(cluster: &Cluster) -> (&Server, &Server) {
    let owner = cluster.owner("q");
    (&cluster.nodes[owner], &cluster.nodes[1 - owner])
}

/// A connection whose next command follows an ASK.
fn asking(node: &Server) -> Conn {
    let mut conn = node.conn();
    conn.run("ASKING");
    conn
}

#[test]
fn any_plain_name_works_and_pop_takes_only_one_slot() {
    let cluster = Cluster::start(2);
    let names = ["mail", "{t}mail", "{mail}"];
    let conn = |name| cluster.nodes[cluster.owner(name)].conn();
    for name in names {
        push(&mut conn(name), format!("{name} {name} ID a DELAY 50"));
    }
    for name in names {
        assert_eq!(conn(name).pop_one(format!("{name} BLOCK 0 COUNT 9")).payload, name);
    }
    conn("mail").expect("DQ.POP mail OR {mail}", "nil");
    assert!(conn("mail").error("DQ.POP mail OR {t}mail").starts_with("CROSSSLOT"));
}

#[test]
fn while_the_two_keys_are_apart_commands_try_again_and_waiters_wait() {
    for keys in [["q", "q:dq{q}"], ["q:dq{q}", "q"]] {
        let cluster = Cluster::start(2);
        let (from, to) = owner_and_other(&cluster);
        let mut c = from.conn();
        let held = lease(&mut c, "q", "held", "");
        c.fill("q", 2000, "", "1h");
        let due = push(&mut c, "q payload ID a DELAY 2s");
        let mut waiter = from.waiter("q BLOCK 0");

        let moving = Migration::begin(from, to, "q");
        moving.migrate(keys[0]);
        wait_for_time(due + 100);
        for line in ["DQ.PUSH q x", "DQ.POP q", "DQ.GET q a", "DQ.CANCEL q a", "DQ.PURGE q ALL"] {
            let mut error = c.error(line);
            if error.starts_with("ASK") {
                error = asking(to).error(line);
            }
            assert!(error.starts_with("TRYAGAIN"), "{line}: {error}");
        }
        assert_eq!(c.info::<u64>("dq_waiters"), 1);

        moving.migrate(keys[1]);
        asking(to).expect(format!("DQ.ACK q {}", held.receipt), "1");
        moving.end();
        assert!(waiter.receive().unwrap_err().starts_with("MOVED"));
        assert_eq!(to.conn().pop_one("q").payload, "payload");
        to.conn().expect("HLEN q:dq{q}", "2001");
        c.expect("DBSIZE", "0");
    }
}

#[test]
fn a_group_keeps_its_turn_and_its_order_while_its_keys_move_one_by_one() {
    for keys in [["q", "q:dq{q}"], ["q:dq{q}", "q"]] {
        let cluster = Cluster::start(2);
        let (from, to) = owner_and_other(&cluster);
        from.conn().fill("q", 100, "GROUP g", "0");
        let running = from.conn().pop_one("q LEASE 1h");
        let _waiter = from.waiter("q BLOCK 0");
        let moving = Migration::begin(from, to, "q");
        for key in keys {
            moving.migrate(key);
            // Long enough for a sweep, if either node were to run one against half a queue.
            wait_for_time(now_ms() + 200);
        }
        moving.end();
        let mut c = to.conn();
        c.expect("DQ.POP q", "nil");
        c.expect(format!("DQ.ACK q {}", running.receipt), "1");
        let rest: Vec<_> = (1..100).map(|id| id.to_string()).collect();
        assert_eq!(ids(&c.pop("q COUNT 100 NOACK")), rest);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_client_follows_tryagain_ask_and_moved_also_while_blocked() {
    let cluster = Cluster::start(2);
    let ((from, to), q) = (owner_and_other(&cluster), connect(cluster.url()).await);
    let (worker, mut jobs) = Running::reporting(&q);
    q.push(&0).id("far").delay(ms(3_600_000)).await.unwrap();
    from.wait_for_blocked(1);

    let moving = Migration::begin(from, to, "q");
    moving.migrate("q:dq{q}");
    let producer = tokio::spawn({
        let q = q.clone();
        async move { q.push(&1).await }
    });
    let mut c = from.conn();
    wait_until("a push is refused", || c.get::<String>("INFO errorstats").contains("TRYAGAIN"));
    moving.migrate("q");
    producer.await.unwrap().unwrap();
    moving.end();
    let moved = now_ms();
    assert_eq!(jobs.next().await.payload, 1);
    assert_on_time(moved);
    worker.stop().await;

    let single = Client::connect(from.url()).await.unwrap().queue::<u64>("q");
    assert!(matches!(single.push(&2).await, Err(Error::Clustered)));
}

/// Pushes to queues in the first node's lowest slots, and consumes them, while `disturb` runs.
async fn assert_loses_nothing(cluster: &Cluster, disturb: impl FnOnce() + Send) {
    let client = Client::connect(cluster.url()).await.unwrap();
    let mut c = cluster.nodes[0].conn();
    let names = (0..).map(|n| format!("q{n}"));
    let names = names.filter(|name| c.get::<u16>(format!("CLUSTER KEYSLOT {name}")) < 100);
    let queues: Vec<_> = names.take(4).map(|name| client.queue::<u64>(name)).collect();
    let (workers, mut reports): (Vec<_>, Vec<_>) = queues.iter().map(Running::reporting).unzip();
    for queue in &queues {
        queue
            .push_all((0..500).map(|n| queue.push(&n).id(n.to_string()).delay(ms(n * 4))))
            .await
            .unwrap();
    }

    let (stop, mut stopped) = tokio::sync::oneshot::channel::<()>();
    let producer = tokio::spawn(async move {
        let mut next = 500;
        while stopped.try_recv().is_err() && next < 100_000 {
            for queue in &queues {
                queue.push(&next).id(next.to_string()).delay(ms(next % 50)).await.unwrap();
            }
            next += 1;
        }
        next
    });
    tokio::task::block_in_place(disturb);
    stop.send(()).unwrap();
    let pushed = producer.await.unwrap();
    for jobs in &mut reports {
        let mut seen = HashSet::new();
        while seen.len() < pushed as usize {
            let job = jobs.next().await;
            assert_eq!(job.id.to_string(), job.payload.to_string());
            seen.insert(job.payload);
        }
    }
    for worker in workers {
        worker.stop().await;
    }
    assert!(cluster.nodes[1].conn().info::<u64>("dq_acked") > 0);
    wait_until("no key is left", || {
        cluster.nodes.iter().all(|node| node.conn().get::<u64>("DBSIZE") == 0)
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reshard_under_load_loses_no_job_and_no_payload() {
    let cluster = Cluster::start(2);
    assert_loses_nothing(&cluster, || cluster.reshard(0, 1, 100)).await;
}

/// Moves slots 0 to 99 to the second node. Redis has atomic slot migration from 8.4 and Valkey from
/// 9, each under its own name. Older servers reshard.
fn migrate_slots(cluster: &Cluster) {
    let (mut from, mut to) = (cluster.nodes[0].conn(), cluster.nodes[1].conn());
    let help = harness::words(&from.run("CLUSTER HELP")).concat();
    // With I/O threads, Valkey 9.1 corrupts the snapshot of a slot that takes writes, even without DQ.
    if help.contains("MIGRATESLOTS") && std::env::var_os("DQ_IO_THREADS").is_none() {
        from.run(format!("CLUSTER MIGRATESLOTS SLOTSRANGE 0 99 NODE {}", cluster.id(1)));
    } else if help.contains("MIGRATION IMPORT") {
        to.run("CLUSTER MIGRATION IMPORT 0 99");
    } else {
        cluster.reshard(0, 1, 100);
    }
    wait_until("the new node serves", || to.info::<u64>("dq_acked") > 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_servers_newest_way_to_move_slots_loses_nothing() {
    let cluster = Cluster::start(2);
    assert_loses_nothing(&cluster, || migrate_slots(&cluster)).await;
}

#[test]
fn groups_keep_their_order_through_a_slot_migration_under_load() {
    const GROUP_COUNT: usize = 5;
    let _guard = heavy();
    let cluster = Cluster::start(2);
    let mut c = cluster.nodes[0].conn();
    let mut keys = (0..).map(|index| format!("q{index}"));
    let key = keys.find(|key| c.get::<u16>(format!("CLUSTER KEYSLOT {key}")) < 100).unwrap();
    // A large snapshot gives the source time to forward writes.
    c.fill(&format!("{{{key}}}ballast"), 50_000, "", "1h");

    let client = redis::cluster::ClusterClient::new([cluster.nodes[0].url()]).unwrap();
    let mut routed = client.get_connection().unwrap();
    let mut run = |line: String| -> redis::Value { command(&line).query(&mut routed).unwrap() };
    let (mut pushed_count, mut delivered) = (0, vec![Vec::new(); GROUP_COUNT]);
    std::thread::scope(|threads| {
        let mut migration = None;
        while pushed_count < 200_000 {
            let is_migrated = migration.as_ref().is_some_and(ScopedJoinHandle::is_finished);
            if pushed_count == 2000 {
                migration = Some(threads.spawn(|| migrate_slots(&cluster)));
            }
            for _ in 0..if is_migrated { 0 } else { 10 } {
                let group = pushed_count % GROUP_COUNT;
                run(format!("DQ.PUSH {key} {pushed_count} ID {pushed_count} GROUP {group}"));
                pushed_count += 1;
            }
            let jobs = Job::all(run(format!("DQ.POP {key} COUNT 9 LEASE 1h")));
            if jobs.is_empty() {
                assert!(is_migrated, "no job is due after {pushed_count} pushes");
                break;
            }
            run(format!("DQ.ACK {key} {}", receipts(&jobs)));
            for number in jobs.iter().map(|job| job.payload.parse::<usize>().unwrap()) {
                delivered[number % GROUP_COUNT].push(number);
            }
        }
    });
    for (group, numbers) in delivered.into_iter().enumerate() {
        assert!(numbers.into_iter().eq((group..pushed_count).step_by(GROUP_COUNT)), "{group}");
    }
}
