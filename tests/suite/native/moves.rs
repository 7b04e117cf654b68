//! A queue whose keys are moved or copied, in any order, keeps its payloads.

use harness::Server;

use super::removals::wait_for_fields;
use crate::support::*;

const HASH: &str = "q:dq{q}";

#[test]
fn a_queue_that_moves_key_by_key_loses_nothing_across_restarts() {
    for keys in [["q", HASH], [HASH, "q"]] {
        let [mut from, mut to] = [(); 2].map(|()| Server::builder().config("save 60 1").start());
        from.conn().fill("q", 2000, "", "1h");
        push(&mut from.conn(), "q mine ID a");
        from.conn().run("ZREMRANGEBYRANK q -1 -1");
        for key in keys {
            from.conn().expect(format!("MIGRATE 127.0.0.1 {} {key} 0 9000", to.port()), "OK");
            for server in [&mut from, &mut to] {
                wait_for_maintenance(server);
                server.conn().run("SAVE");
                server.restart();
                wait_for_maintenance(server);
            }
        }
        assert_eq!(to.conn().pop_one("q").payload, "mine");
        wait_for_fields(&mut to.conn(), 2000, "the move");
    }
}

#[test]
fn a_sweep_that_a_move_cut_short_goes_on_once_the_queue_is_used() {
    let (_server, mut c) = start();
    c.run("DQ.MPUSH q JOBS a 0 x b 1h x");
    pipeline(&mut c, &["ZPOPMIN q", "MOVE q 1", "MOVE q:dq{q} 1", "SELECT 1", "DQ.POP q"]);
    wait_for_fields(&mut c, 1, "the move");
}

#[test]
fn a_hash_that_arrives_first_is_not_swept_against_the_set_that_is_being_replaced() {
    let (_server, mut c) = start();
    let target = Server::start();
    for id in ["a", "b"] {
        push(&mut c, format!("q payload ID {id}"));
        for key in [HASH, "q"] {
            c.run(format!("MIGRATE 127.0.0.1 {} {key} 0 9000 REPLACE", target.port()));
            wait_for_maintenance(&target);
        }
        assert_eq!(target.conn().field::<String>(format!("DQ.GET q {id}"), "payload"), "payload");
    }
}

#[test]
fn renaming_back_repairs_a_rename_that_the_hash_could_not_follow() {
    let (server, mut c) = start();
    c.run("HSET {t}x:dq a mine");
    push(&mut c, "q payload ID a");
    for name in ["a{b", "{t}x"] {
        c.run(format!("RENAME q {name}"));
        c.run(format!("RENAME {name} q"));
        assert_eq!(c.field::<String>("DQ.GET q a", "payload"), "payload", "{name}");
    }
    assert!(server.log().contains("rename it back"));
}

#[test]
fn a_push_while_the_set_is_away_keeps_the_records() {
    let (_server, mut c) = start();
    let target = Server::start();
    push(&mut c, "q mine ID a");
    c.run(format!("MIGRATE 127.0.0.1 {} q 0 9000", target.port()));
    let held = lease(&mut c, "q", "stray", "");
    c.run(format!("DQ.ACK q {}", held.receipt));
    c.run(format!("MIGRATE 127.0.0.1 {} {HASH} 0 9000", target.port()));
    assert_eq!(target.conn().pop_one("q").payload, "mine");
}

#[test]
fn a_queue_that_is_rewritten_by_native_commands_keeps_its_new_records() {
    let (server, mut c) = start();
    push(&mut c, "source new ID a");
    let record: Vec<u8> = c.get("HGET source:dq{source} a");
    for order in [
        ["DEL q q:dq{q}", "HSET", "ZADD q 1 a"].as_slice(),
        &["DEL q:dq{q} q", "HSET", "ZADD q 1 a"],
        &["DEL q q:dq{q}", "ZADD q 1 a", "HSET"],
        &["DEL q", "HSET", "ZADD q 1 a"],
        &["DEL q:dq{q}", "HSET", "DEL q", "ZADD q 1 a"],
    ] {
        c.run("DQ.MPUSH q JOBS a 1h old b 1h old");
        let mut transaction = redis::pipe();
        for &line in order {
            match line {
                "HSET" => transaction.hset(HASH, "a", &record),
                _ => transaction.add_command(harness::command(line)),
            };
        }
        transaction.atomic().exec(&mut c.0).unwrap();
        wait_for_maintenance(&server);
        assert_eq!(c.pop_one("q NOACK").payload, "new", "{order:?}");
        wait_for_fields(&mut c, 0, &order.join(", "));
    }
}

#[test]
fn migrate_keeps_the_hash_however_it_is_sent() {
    for (config, lines) in [
        ("", &["DQ.PUSH q mine ID a", "MIGRATE $"][..]),
        ("", &["MULTI", "DQ.PUSH q mine ID a", "MIGRATE $", "EXEC"]),
        ("", &["DQ.PUSH old mine ID a", "MULTI", "RENAME old q", "MIGRATE $", "EXEC"]),
        ("", &["DQ.PUSH q mine ID a", "CLIENT PAUSE 50 WRITE", "MIGRATE $"]),
        ("", &["DQ.PUSH q mine ID a", "MIGRATE $", "ZADD q 1 bare", "DQ.POP q NOACK"]),
        ("rename-command MIGRATE SEND", &["DQ.PUSH q mine ID a", "SEND $"]),
    ] {
        let ((source, mut c), target) = (start_with(&[config]), Server::start());
        let arguments = format!("127.0.0.1 {} q 0 9000", target.port());
        lines.iter().for_each(|line| _ = c.run(line.replace('$', &arguments)));
        wait_for_maintenance(&source);
        let dump: Vec<u8> = c.get(format!("DUMP {HASH}"));
        redis::cmd("RESTORE").arg((HASH, 0, dump)).exec(&mut target.conn().0).unwrap();
        assert_eq!(target.conn().pop_one("q").payload, "mine", "{lines:?}");
    }
}

#[test]
fn a_del_frees_the_payloads_directly_after_a_migrate_that_did_not_move_the_set() {
    let ((_server, mut c), target) = (start(), Server::start());
    c.run("SET other 1");
    for keys in ["KEYS other", "COPY KEYS q q:dq{q}"] {
        push(&mut c, "q deleted ID a");
        c.run(format!("MIGRATE 127.0.0.1 {} '' 0 9000 {keys}", target.port()));
        c.run("DEL q");
        wait_for_fields(&mut c, 0, keys);
    }
}

#[test]
fn records_that_are_copied_before_their_members_stay() {
    let (server, mut c) = start();
    push(&mut c, "source copied ID a");
    let record: Vec<u8> = c.get("HGET source:dq{source} a");
    redis::cmd("HSET").arg((HASH, "a", record)).exec(&mut c.0).unwrap();
    c.expect("DQ.POP q", "nil");
    wait_for_maintenance(&server);
    c.run("ZADD q 1 a");
    assert_eq!(c.pop_one("q").payload, "copied");
}

#[test]
fn a_native_removal_from_a_moved_queue_frees_its_records() {
    let (_server, mut c) = start();
    c.run("DQ.MPUSH q JOBS a 0 x b 1h x");
    pipeline(&mut c, &["MOVE q 1", "MOVE q:dq{q} 1", "SELECT 1", "ZPOPMIN q"]);
    wait_for_fields(&mut c, 1, "ZPOPMIN");
}

#[test]
fn a_hash_that_was_renamed_first_stays_whatever_is_renamed_in_between() {
    let (_server, mut c) = start();
    push(&mut c, "q payload ID a");
    pipeline(&mut c, &["SET x 1", "RENAME q:dq{q} r:dq{r}", "RENAME x y", "RENAME q r"]);
    assert_eq!(c.pop_one("r").payload, "payload");
}
