//! What STATS, QUEUES and LIST give a monitor.

use std::collections::HashMap;

use harness::{Server, now_ms, words};
use redis::Value;

use crate::support::{FAR, drain, lease, push, start, wait_for_maintenance};

#[test]
fn stats_show_recent_failures_until_acks_displace_them() {
    let (_server, mut c) = start();
    c.fill("q", 70, "", "0");
    for options in ["RELEASE DELAY 1h ERROR first", "RELEASE DELAY 1h", "DEAD ERROR second"] {
        let receipt = c.pop_one("q").receipt;
        c.run(format!("DQ.NACK q {receipt} {options} "));
    }
    let failures = words(&c.field("DQ.STATS q", "failures")).join(" ");
    assert!(failures.starts_with("recent 2 streak 2") && failures.ends_with("errors first second"));
    c.pop("q COUNT 63 NOACK");
    assert!(words(&c.field("DQ.STATS q", "failures")).join(" ").starts_with("recent 1 streak 0"));
    c.pop_one("q NOACK");
    assert_eq!(c.field::<Value>("DQ.STATS q", "failures"), Value::Nil);
}

#[test]
fn stats_name_the_group_that_is_furthest_behind() {
    let (_server, mut c) = start();
    let hour_ago = now_ms() - 3_600_000;
    let first = lease(&mut c, "q", "first", "GROUP slow");
    push(&mut c, format!("q x GROUP slow AT {hour_ago}"));
    c.fill("q", 3, "GROUP fast", "0");
    for status in ["active", "retrying"] {
        let group: HashMap<String, Value> = c.field("DQ.STATS q", "slowest_group");
        let get_field = |name| words(&group[name]).concat();
        assert_eq!(["name", "status"].map(get_field), ["slow", status]);
        assert!(get_field("lag").parse::<u64>().unwrap() >= 3_600_000);
        c.run(format!("DQ.NACK q {} DELAY 1h", first.receipt));
    }
}

#[test]
fn a_popped_set_is_listed_while_it_has_members() {
    const START: i64 = 1_800_000_000;
    let server = Server::builder().fake_clock().start();
    server.stop_clock(START);
    let mut c = server.conn();
    c.run(format!("ZADD unpopped {FAR} a"));
    c.run(format!("ZADD waiting {FAR} a"));
    c.run(format!("ZADD acked 1 a {FAR} b"));
    c.run("ZADD refilled 1 a");
    for key in ["waiting", "acked", "refilled"] {
        drain(&mut c, key);
    }
    c.expect("EXISTS refilled refilled:dq{refilled}", "0");
    server.stop_clock(START + 3600);
    wait_for_maintenance(&server);
    c.run("ZADD refilled 1 b");

    let replica = Server::builder().start();
    replica.conn().run(format!("REPLICAOF 127.0.0.1 {}", server.port()));
    for node in [&server, &replica] {
        harness::wait_until("all three are listed", || {
            let mut names = node.conn().try_get("DQ.QUEUES 0").map_or(vec![], |it| words(&it));
            names.sort();
            names == ["0", "acked", "refilled", "waiting"]
        });
    }
    for removal in ["DEL waiting", "ZREM acked b", "DQ.POP refilled NOACK"] {
        c.run(removal);
    }
    wait_for_maintenance(&server);
    c.expect("KEYS *", "unpopped");
}

#[test]
fn a_set_that_moves_away_leaves_no_key_behind() {
    let (server, mut c) = start();
    c.run(format!("ZADD q {FAR} a"));
    c.pop("q");
    c.run("MOVE q 1");
    wait_for_maintenance(&server);
    c.expect("DBSIZE", "0");
}

#[test]
fn list_gives_delayed_jobs_in_order_of_time_at_any_offset() {
    let (_server, mut c) = start();
    for index in 0..60 {
        let due = FAR + index * 1000;
        match index % 5 {
            0 => _ = c.run(format!("ZADD q {} {index}", due / 1000)),
            1 | 2 => _ = push(&mut c, format!("q x ID {index} AT {due} GROUP g")),
            _ => _ = push(&mut c, format!("q x ID {index} AT {due}")),
        }
    }
    for offset in 0..=61 {
        let jobs: Vec<HashMap<String, Value>> =
            c.get(format!("DQ.LIST q delayed LIMIT {offset} 40"));
        let ids = jobs.iter().map(|job| words(&job["id"]).concat().parse::<u64>().unwrap());
        assert_eq!(Vec::from_iter(ids), Vec::from_iter((offset..60).take(40)));
    }
}
