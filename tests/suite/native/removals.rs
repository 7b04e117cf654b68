//! What a plain command removes is gone: its payload is freed, and never comes back.

use harness::{Conn, Server, wait_until};

use crate::support::*;

const HASH: &str = "q:dq{q}";

#[track_caller]
pub fn wait_for_fields(c: &mut Conn, fields: u64, after: &str) {
    wait_until(&format!("{fields} fields are left after {after}"), || {
        c.get::<u64>(format!("HLEN {HASH}")) == fields
    });
}

#[test]
fn however_the_key_is_removed_its_payloads_are_freed_and_its_settings_stay() {
    let (_server, mut c) = start();
    c.run("DQ.CONFIG q attempts 3");
    for removal in [
        &["DEL q"][..],
        &["unlink other q"],
        &["MULTI", "DEL q", "SET other 1", "EXEC"],
        &["EVAL \"redis.call('DEL', 'q')\" 0"],
        &["PEXPIRE q 1"],
        &["EXPIRE q -1"],
        &["PEXPIREAT q 1"],
        &["ZUNIONSTORE q 1 missing"],
        &["ZRANGESTORE q missing 0 -1"],
        &["SORT missing STORE q"],
        &["SET q text", "DEL q"],
        &["ZREMRANGEBYSCORE q -inf +inf"],
        &["ZREMRANGEBYRANK q 0 -2", "ZREM q held"],
        &["ZREMRANGEBYRANK q 0 -2", "DQ.CANCEL q held"],
        &["CLIENT PAUSE 50 WRITE", "DEL q"],
        &["ZPOPMIN q 9999"],
        &["ZMPOP 1 q MAX COUNT 9999"],
    ] {
        c.fill("q", 2000, "", "1h");
        lease(&mut c, "q", "held", "");
        pipeline(&mut c, removal);
        wait_for_fields(&mut c, 1, &removal.join(", "));
        assert_eq!(c.field::<u64>("DQ.CONFIG q", "attempts"), 3);
    }
}

#[test]
fn no_leftover_stays_whichever_command_removed_its_member() {
    let (_server, mut c) = start();
    push(&mut c, "q survivor ID live DELAY 2h");
    for removal in [
        "ZREM q missing a b",
        "ZREMRANGEBYRANK q 0 1",
        "ZREMRANGEBYSCORE q 0 1700000000000",
        "ZPOPMIN q 2",
        "ZMPOP 1 q MIN COUNT 2",
        "ZRANGESTORE q q -1 -1",
    ] {
        push(&mut c, format!("q {} ID a AT 1700000000", "x".repeat(500_000)));
        push(&mut c, "q small ID b AT 1700000000");
        c.run(removal);
        wait_for_fields(&mut c, 1, removal);
    }
    assert_eq!(c.field::<String>("DQ.GET q live", "payload"), "survivor");
}

#[test]
fn zrem_frees_a_payload_before_it_replies() {
    let (_server, mut c) = start();
    push(&mut c, "q survivor ID live DELAY 2h");
    let pairs = "for id = 1, 100 do redis.call('DQ.PUSH', 'q', string.rep('x', 500000), 'ID', id) \
                 redis.call('ZREM', 'q', id) end return redis.call('HLEN', 'q:dq{q}')";
    c.expect(format!("EVAL \"{pairs}\" 0"), "1");
}

#[test]
fn a_zadd_after_a_removal_makes_a_bare_job() {
    let (_server, mut c) = start();
    for removal in ["ZREM q a", "zrem q b a", "DEL q", "UNLINK q", "PEXPIRE q 0"] {
        let call = format!("redis.call('{}')", removal.replace(' ', "', '"));
        let script = format!("EVAL \"{call} redis.call('ZADD', 'q', 1, 'a')\" 0");
        for lines in [
            &[removal, "ZADD q 1 a"][..],
            &["MULTI", removal, "ZADD q 1 a", "EXEC"],
            &["MULTI", removal, "ZADD q 1 a", "ZREM q missing", "DEL other", "EXEC"],
            &[&script],
        ] {
            push(&mut c, "q x ID beside DELAY 1h");
            push(&mut c, format!("q {} ID a EVERY 1h", "x".repeat(1000)));
            pipeline(&mut c, lines);
            let job = c.pop_one("q NOACK");
            assert_eq!(job.payload, "a", "{lines:?}");
            c.expect("DQ.GET q a", "nil");
            c.expect(format!("HEXISTS {HASH} ~a:a"), "0");
        }
    }
}

#[test]
fn a_transaction_of_many_zrems_is_exact_too() {
    let (_server, mut c) = start();
    c.fill("q", 3001, "", "1h");
    let mut transaction = redis::pipe();
    for id in 0..3000 {
        transaction.atomic().zrem("q", id).zadd("q", id, 1);
    }
    transaction.exec(&mut c.0).unwrap();
    c.expect(format!("HKEYS {HASH}"), "3000");
}

#[test]
fn a_removal_that_never_ran_frees_nothing() {
    let (server, mut c) = start();
    let target = Server::start();
    c.run("DQ.MPUSH q JOBS a 0 mine b 0 x");
    let mut other = server.conn();
    for line in ["MULTI", "DEL q", "ZREM q a"] {
        other.run(line);
    }
    c.run("ZREM q b");
    c.run("ACL SETUSER reader on nopass ~* +@read");
    let mut reader = server.conn();
    reader.run("AUTH reader any");
    assert!(reader.error("DEL q").starts_with("NOPERM"));
    c.run("MULTI");
    c.run(format!("MIGRATE 127.0.0.1 {} q 0 9000", target.port()));
    c.run("EXEC");
    other.run("DISCARD");

    wait_for_maintenance(&server);
    c.expect(format!("MIGRATE 127.0.0.1 {} {HASH} 0 9000", target.port()), "OK");
    target.conn().expect("DQ.POP q COUNT 9", "a mine * 1 * q");
}

#[test]
fn the_sweep_goes_on_after_a_restart_a_failover_and_swapdb() {
    let _turn = heavy();
    let cut_short = |c: &mut Conn, next: &str| {
        c.fill("q", 50_000, "", "1h");
        pipeline(c, &["ZREMRANGEBYRANK q 10 -1", next]);
    };

    for config in ["save 60 1", "appendonly yes"] {
        let (mut server, mut c) = start_with(&[config, "appendfsync always"]);
        cut_short(&mut c, "SAVE");
        server.restart();
        wait_for_fields(&mut server.conn(), 10, config);
    }

    let (_server, mut c) = start();
    cut_short(&mut c, "SWAPDB 0 1");
    c.run("SELECT 1");
    wait_for_fields(&mut c, 10, "SWAPDB");

    let (mut primary, mut c) = start();
    let replica = primary.replica(Server::builder());
    cut_short(&mut c, "CLIENT PAUSE 60000 WRITE");
    replica.wait_in_step_with(&primary);
    primary.kill();
    replica.conn().run("REPLICAOF NO ONE");
    wait_for_fields(&mut replica.conn(), 10, "a failover");
}

#[test]
fn a_hash_that_dq_did_not_write_is_left_alone() {
    let (server, mut c) = start();
    c.run("HSET {t}x:dq a mine b too");
    for removal in ["ZREM {t}x a", "ZREM {t}x a b", "ZPOPMIN {t}x", "DEL {t}x", "DQ.PURGE {t}x ALL"]
    {
        c.run("ZADD {t}x 1 a 2 b");
        c.run(removal);
        wait_for_maintenance(&server);
        c.expect("HGETALL {t}x:dq", "a mine b too");
    }
    assert!(c.error("DQ.PUSH {t}x payload ID a").contains("did not write"));
    c.run("ZADD {t}x 1 a");
    c.run("RENAME {t}x {t}y");
    c.run("RENAME {t}y {t}x");
    c.expect("HGETALL {t}x:dq", "a mine b too");
    push(&mut c, "{t}q payload");
    c.run("RENAME {t}q {t}x");
    c.expect("HGETALL {t}x:dq", "a mine b too");
}

#[test]
fn a_push_at_maxlen_first_expires_jobs_at_the_front() {
    let (_server, mut c) = start();
    c.run("DQ.CONFIG q maxlen 1000");
    push(&mut c, "q x ID lasting AT 1600000000");
    c.fill("q", 999, "AT TTL 1", "1700000000");
    c.expect("DQ.PUSH q x ID a", "a created *");
    c.expect("DQ.MPUSH q JOBS b 0 x c 0 x", "created created");
    assert_eq!(c.field::<String>("DQ.GET q 0", "error"), "expired");
    assert_eq!(c.field::<String>("DQ.GET q lasting", "state"), "due");

    c.run("DQ.CONFIG small maxlen 2");
    c.run("DQ.MPUSH small JOBS lasting 0 x");
    push(&mut c, "small x ID stale AT 1700000000 TTL 1");
    let before = c.digest();
    assert!(c.error("DQ.MPUSH small JOBS a 0 x b 0 x").starts_with("FULL"));
    assert_eq!(c.digest(), before);
}

#[test]
fn a_key_that_will_expire_takes_no_job() {
    let (_server, mut c) = start();
    push(&mut c, "q x ID a");
    for key in ["q", HASH] {
        c.run(format!("EXPIRE {key} 100"));
        for line in ["DQ.PUSH q x DELAY 1h", "DQ.MPUSH q JOBS b 0 x", "DQ.RESCHEDULE q a DELAY 1h"]
        {
            assert!(c.error(line).contains("PERSIST"), "{line}");
        }
        c.run(format!("PERSIST {key}"));
    }
    c.expect("DQ.PUSH q x ID b DELAY 1h", "b created *");
}

#[test]
fn any_command_that_deletes_the_set_frees_its_payloads() {
    let (_server, mut c) = start();
    c.run("ZADD source 1 a");
    let dump: Vec<u8> = c.get("DUMP source");
    let mut removals = vec![
        harness::command("SINTERSTORE q missing"),
        harness::command("BITOP NOT q missing"),
        redis::cmd("RESTORE").arg(("q", 1, dump, "REPLACE", "ABSTTL")).clone(),
    ];
    // Only the newest Redis has these. Valkey's DELEX needs a condition, and deletes only strings.
    for line in ["DELEX q", "ZMOVEMEMBER q other MEMBERS 2 a b"] {
        let is_supported = c.try_get::<redis::Value>(line).is_ok();
        removals.extend(is_supported.then(|| harness::command(line)));
    }
    for removal in removals {
        c.run("DQ.MPUSH q JOBS a 1h deleted b 1h deleted");
        redis::pipe().add_command(removal.clone()).zadd("q", "a", 1).exec(&mut c.0).unwrap();
        assert_eq!(c.pop_one("q NOACK").payload, "a", "{removal:?}");

        c.run("DQ.MPUSH q JOBS a 1h deleted b 1h deleted");
        removal.exec(&mut c.0).unwrap();
        wait_for_fields(&mut c, 0, &format!("{removal:?}"));
    }
}

#[test]
fn a_del_at_the_end_of_a_large_transaction_frees_the_payloads() {
    let (_server, mut c) = start();
    c.run("DQ.MPUSH q JOBS a 1h deleted b 1h deleted");
    let mut transaction = redis::pipe();
    (0..60_000).for_each(|index| _ = transaction.del(format!("other:{index:010}")));
    transaction.del("q").zadd("q", "a", 1).atomic().exec(&mut c.0).unwrap();
    assert_eq!(c.pop_one("q NOACK").payload, "a");
    c.expect("DBSIZE", "0");
}

#[test]
fn a_zrem_is_exact_on_a_queue_that_its_transaction_created() {
    let (_server, mut c) = start();
    run_transaction(&mut c, &["DQ.MPUSH q JOBS a 1h deleted b 1h x", "ZREM q a", "ZADD q 1 a"]);
    assert_eq!(c.pop_one("q").payload, "a");
}

#[test]
fn an_hdel_does_not_make_the_other_records_outlive_a_del() {
    let (_server, mut c) = start();
    c.run("DQ.MPUSH q JOBS a 1h deleted b 1h deleted");
    run_transaction(&mut c, &["HDEL q:dq{q} b", "DEL q", "ZADD q 1 a"]);
    assert_eq!(c.pop_one("q").payload, "a");
}

#[test]
fn overlapping_zrems_in_concurrent_transactions_free_every_record() {
    let (server, mut c) = start();
    c.run("DQ.MPUSH q JOBS a 1h x b 1h x c 1h x");
    let mut other = server.conn();
    other.run("MULTI");
    other.run("ZREM q a");
    run_transaction(&mut c, &["ZREM q a b"]);
    other.run("EXEC");
    wait_for_fields(&mut c, 1, "both transactions");
}
