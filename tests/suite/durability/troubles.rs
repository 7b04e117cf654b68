//! The server is unwell, or is being changed.

use harness::{Cluster, Migration, Server, wait_until};

use crate::support::*;

#[test]
fn move_and_copy_leave_the_caller_in_its_database() {
    let (mut server, mut c) = start_with(&["appendonly yes", "appendfsync always"]);
    let replica = server.replica(Server::builder());
    c.run("SELECT 2");
    c.run("MSET here 1 a 1 b 1 c 1 d 1");
    for lines in [
        &["MOVE a 1"][..],
        &["COPY here copy DB 3"],
        &["COPY here copy"],
        &["MULTI", "MOVE b 1", "SET e 1", "EXEC"],
        &["EVAL \"redis.call('MOVE', 'c', 1) redis.call('SET', 'f', 1)\" 0"],
        &["EVAL \"redis.call('COPY', 'here', 'h', 'DB', 5) redis.call('SET', 'h', 1)\" 0"],
        &["SELECT 4", "MULTI", "SELECT 2", "COPY here i DB 5", "SET i 1", "EXEC"],
        &["SELECT 4", "MULTI", "SELECT 2", "MOVE d 1", "SET g 1", "EXEC"],
    ] {
        lines.iter().for_each(|line| _ = c.run(line));
        assert!(c.get::<bool>("EXISTS here"), "{lines:?}");
    }
    c.expect("EXISTS e f g h i", "5");
    replica.wait_in_step_with(&server);
    let digest = c.digest();
    assert_eq!(replica.conn().digest(), digest);
    server.restart();
    assert_eq!(server.conn().digest(), digest);
}

#[test]
fn a_queue_with_damaged_settings_fails_closed_until_it_is_mended() {
    let (server, mut c) = start();
    let held = lease(&mut c, "q", "held", "");
    c.run("DQ.CONFIG q paused yes");
    push(&mut c, "q x ID a");
    let mut waiter = server.waiter("q BLOCK 0");
    c.run("HSET q:dq{q} ~settings damaged");
    let nack = format!("DQ.NACK q {}", held.receipt);
    for line in ["DQ.POP q", "DQ.PUSH q x", "DQ.STATS q", "DQ.CONFIG q lease 5s", &nack] {
        let error = c.error(line);
        assert!(error.contains("HDEL") && error.contains("~settings"), "{line}: {error}");
    }
    assert_eq!(c.field::<String>("DQ.GET q a", "state"), "due");
    c.expect(format!("DQ.ACK q {}", held.receipt), "1");
    c.run("ZADD q 1 wake");
    assert!(waiter.receive().unwrap_err().contains("~settings"));
    c.expect("HGET q:dq{q} ~settings", "damaged");

    c.run("HDEL q:dq{q} ~settings");
    assert_eq!(ids(&c.pop("q COUNT 9")), ["wake", "a"]);
}

#[test]
fn nothing_is_delivered_while_the_server_would_refuse_its_ack() {
    let (server, mut c) = start_with(&["save 3600 1"]);
    let dump = server.dir().join("dump.rdb");
    for is_disk_broken in [false, true] {
        let mut waiter = server.waiter("q BLOCK 0 LEASE 1h");
        push(&mut c, "q x ID a DELAY 1h");
        if is_disk_broken {
            std::fs::create_dir_all(dump.join("in-the-way")).unwrap();
        }
        // One transaction, so that the job cannot fall due before the trouble has begun.
        let trouble =
            if is_disk_broken { "BGSAVE SCHEDULE" } else { "CONFIG SET min-replicas-to-write 1" };
        for line in ["MULTI", "DQ.RESCHEDULE q a DELAY 2s", trouble, "EXEC"] {
            c.run(line);
        }
        wait_until("writes are refused", || c.try_get::<()>("SET other 1").is_err());
        let due: i64 = c.field("DQ.GET q a", "due");
        wait_for_time(due + 300);
        assert_eq!(c.field::<u64>("DQ.GET q a", "attempts"), 0);

        c.run("CONFIG SET min-replicas-to-write 0 stop-writes-on-bgsave-error no");
        let job = waiter.receive_jobs().remove(0);
        c.expect(format!("DQ.ACK q {}", job.receipt), "1");
        c.run("CONFIG SET stop-writes-on-bgsave-error yes");
    }
}

#[test]
fn a_pop_delivers_what_it_took_before_it_came_to_a_queue_that_is_moving() {
    let cluster = Cluster::start(2);
    let owner = cluster.owner("{t}a");
    let (from, to) = (&cluster.nodes[owner], &cluster.nodes[1 - owner]);
    let mut c = from.conn();
    c.run("DQ.MPUSH {t}a JOBS one 0 x");
    c.run("DQ.MPUSH {t}b JOBS two 0 x");
    let _moving = Migration::begin(from, to, "{t}a");
    // Naming a queue twice makes the second look find it empty, and so perhaps moved.
    let jobs = c.pop("{t}a COUNT 9 NOACK OR {t}a {t}b");
    assert_eq!(jobs[0].id, "one");
}

#[test]
fn a_writable_replica_refuses_to_pop() {
    let (server, mut c) = start();
    push(&mut c, "q x ID a");
    let replica = server.replica(Server::builder().config("replica-read-only no"));
    for line in ["DQ.POP q", "DQ.POP q NOACK", "DQ.POP q BLOCK 1s"] {
        assert!(replica.conn().error(line).starts_with("READONLY"), "{line}");
    }
    assert_eq!(replica.conn().digest(), c.digest());
}
