//! QUEUES, SCAN, PAYLOAD, holders and counters.

use std::collections::{BTreeSet, HashMap};

use harness::{Conn, Server, now_ms, wait_until};
use redis::Value;

use crate::support::*;

fn queues(c: &mut Conn, options: &str) -> Vec<String> {
    let (mut cursor, mut names) = ("0".to_owned(), Vec::new());
    loop {
        let page: Vec<String>;
        (cursor, page) = c.get(format!("DQ.QUEUES {cursor} {options}"));
        names.extend(page);
        if cursor == "0" {
            names.sort();
            return names;
        }
    }
}

/// The ids of each page. `between` runs after each call.
fn pages(
    c: &mut Conn,
    options: &str,
    mut between: impl FnMut(&mut Conn, &[String]),
) -> Vec<Vec<String>> {
    let (mut cursor, mut pages) = ("0".to_owned(), Vec::new());
    loop {
        let (next, jobs): (String, Vec<HashMap<String, Value>>) =
            c.get(format!("DQ.SCAN q {cursor} {options}"));
        let page: Vec<_> = jobs.iter().map(|job| harness::words(&job["id"]).concat()).collect();
        between(c, &page);
        pages.push(page);
        cursor = next;
        if cursor == "0" {
            return pages;
        }
    }
}

fn scan(c: &mut Conn, options: &str) -> Vec<String> {
    pages(c, options, |_, _| {}).concat()
}

#[test]
fn queues_names_those_with_records_settings_waiters_or_recent_use() {
    let (server, mut c) = start();
    push(&mut c, "jobs x DELAY 1h");
    c.run("DQ.CONFIG {t}settings paused yes");
    c.run("DQ.POP popped");
    let _waiter = server.waiter("waited BLOCK 0 OR also");
    for line in ["ZADD plain 1 a", "HSET {t}mine:dq a b", "DQ.STATS read", "DQ.CANCEL cancelled a"]
    {
        c.run(line);
    }
    assert_eq!(queues(&mut c, "COUNT 1"), ["also", "jobs", "popped", "waited", "{t}settings"]);
    assert_eq!(queues(&mut c, "match *ed"), ["popped", "waited"]);

    c.run("RENAME jobs renamed");
    c.expect("DQ.DROP popped", "0");
    c.run("SWAPDB 0 1");
    assert_eq!(queues(&mut c, "MATCH [jpr]*"), [""; 0]);
    c.run("SELECT 1");
    assert_eq!(queues(&mut c, "MATCH [jpr]*"), ["renamed"]);
    assert_eq!(c.field::<u64>("DQ.STATS renamed", "pushed"), 1);
}

#[test]
fn queues_is_complete_on_a_replica_and_after_a_restart_a_failover_or_a_load_of_the_module() {
    for config in ["save 60 1", "appendonly yes"] {
        let (mut primary, mut c) = start_with(&[config, "appendfsync always"]);
        push(&mut c, "before x");
        let replica = primary.replica(Server::builder());
        let late =
            primary.replica(Server::builder().without_module().config("enable-module-command yes"));
        c.run("DQ.CONFIG after paused yes");
        replica.wait_in_step_with(&primary);
        late.wait_in_step_with(&primary);
        late.conn().run(format!("MODULE LOAD {}", harness::module_path().display()));
        let is_complete = |server: &Server| {
            wait_until("both are listed", || queues(&mut server.conn(), "") == ["after", "before"]);
        };
        is_complete(&replica);
        is_complete(&late);
        replica.conn().run("REPLICAOF NO ONE");
        is_complete(&replica);
        wait_until("it has saved", || c.try_get::<()>("SAVE").is_ok());
        primary.restart();
        is_complete(&primary);
    }
}

#[test]
fn queues_shows_only_what_the_user_may_read() {
    let (_server, mut c) = start();
    for key in ["mine", "write-only", "theirs"] {
        push(&mut c, format!("{key} x"));
    }
    c.run("ACL SETUSER app on nopass %R~mine %W~write-only +dq.queues +eval +multi +exec");
    c.run("AUTH app any");
    assert_eq!(queues(&mut c, ""), ["mine"]);
    c.error("EVAL \"return redis.call('DQ.QUEUES', 0)\" 0");
    c.run("MULTI");
    c.run("DQ.QUEUES 0");
    c.expect("EXEC", "0 mine");
}

#[cfg(target_os = "linux")]
#[test]
fn an_empty_queue_is_forgotten_after_ten_minutes() {
    let server = Server::builder().fake_clock().start();
    let mut c = server.conn();
    server.stop_clock(1_800_000_000);
    push(&mut c, "kept x");
    push(&mut c, "drained x ID a");
    c.run("DQ.CANCEL drained a");
    server.stop_clock(1_800_000_599);
    assert_eq!(queues(&mut c, ""), ["drained", "kept"]);
    server.stop_clock(1_800_000_600);
    assert_eq!(queues(&mut c, ""), ["kept"]);
    wait_until("its counters are gone", || c.field::<u64>("DQ.STATS drained", "pushed") == 0);
    assert_eq!(c.field::<u64>("DQ.STATS kept", "pushed"), 1);
}

#[test]
fn the_memory_for_queues_that_are_gone_is_bounded() {
    let _turn = heavy();
    let (_server, mut c) = start();
    push(&mut c, "kept x");
    let before: u64 = c.info("used_memory");
    for batch in 0..300 {
        let mut pops = redis::pipe();
        (0..1000).for_each(|n| _ = pops.cmd("DQ.POP").arg(format!("gone:{batch}:{n}")));
        pops.exec(&mut c.0).unwrap();
    }
    wait_until("the review is over", || c.info::<u64>("used_memory") < before + (16 << 20));
    assert_eq!(queues(&mut c, "COUNT 1000 MATCH k*"), ["kept"]);
}

#[test]
fn scan_filters_by_state_id_error_group_and_schedule() {
    let (_server, mut c) = start();
    for (id, error) in [("a:1", "'timed out'"), ("a:2", "refused"), ("b:1", "timeout")] {
        let job = lease(&mut c, "q", id, "GROUP g");
        c.run(format!("DQ.NACK q {} DEAD ERROR {error}", job.receipt));
    }
    push(&mut c, "q x ID a:3 EVERY 1h");
    push(&mut c, "q x ID b:2 GROUP h");
    for (options, expected) in [
        ("", "a:1 a:2 a:3 b:1 b:2"),
        ("state DEAD", "a:1 a:2 b:1"),
        ("MATCH a:*", "a:1 a:2 a:3"),
        ("ERROR time*", "a:1 b:1"),
        ("ERROR * MATCH *:2", "a:2"),
        ("GROUP h", "b:2"),
        ("GROUP g STATE dead ERROR refused", "a:2"),
        ("GROUP g STATE due", ""),
        ("SERIES", "a:3"),
    ] {
        for count in [1, 2, 1000] {
            let mut found = scan(&mut c, &format!("{options} COUNT {count}"));
            found.sort();
            assert_eq!(found.join(" "), expected, "{options}, {count} a call");
        }
    }
}

#[test]
fn patterns_match_as_the_servers_own_do() {
    let (_server, mut c) = start();
    let ids = ["a", "b", "ab", "aab", "abab", "a*b", "a-b", "[a]", "^", "]", "\\", "-", "é"];
    ids.iter().for_each(|id| redis::cmd("ZADD").arg(("q", 1, id)).exec(&mut c.0).unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let pattern: String = (0..random.usize(1..7))
            .filter_map(|_| random.choice(*b"aab**?[]^-\\").map(char::from))
            .collect();
        let (_, members): (u64, Vec<(String, f64)>) =
            redis::cmd("ZSCAN").arg(("q", 0, "MATCH", &pattern)).query(&mut c.0).unwrap();
        let expected: BTreeSet<_> = members.into_iter().map(|(id, _)| id).collect();
        let found = scan(&mut c, &format!("MATCH '{pattern}'"));
        // The server compares the ends of a range as signed bytes.
        let is_fair = |id: &&String| id.is_ascii() || !pattern.contains('-');
        assert!(found.iter().filter(is_fair).eq(expected.iter().filter(is_fair)), "{pattern}");
    }
}

#[test]
fn a_scan_misses_nothing_while_the_queue_changes() {
    let (_server, mut c) = start();
    let all: BTreeSet<_> = (0..2000).map(|id| id.to_string()).collect();
    let assert_finds_all = |pages: Vec<Vec<String>>| {
        assert!(pages.len() >= 20 && pages.iter().all(|page| page.len() <= 100));
        assert!(all.is_subset(&pages.concat().into_iter().collect()));
    };

    c.fill("q", 2000, "", "1h");
    let mut round = 0;
    assert_finds_all(pages(&mut c, "", |c, _| {
        round += 1;
        c.fill("q", 2000, "", &format!("{}m", 1000 - round));
        let more: Vec<_> = (0..40).map(|n| format!("new{round}:{n} 1h x")).collect();
        c.run(format!("DQ.MPUSH q JOBS {}", more.join(" ")));
    }));

    // All share one score, and the job that the cursor names is gone.
    c.run("FLUSHALL");
    c.fill("q", 2000, "AT", &FAR.to_string());
    assert_finds_all(pages(&mut c, "STATE delayed", |c, page| {
        c.run(format!("DQ.CANCEL q missing {}", page.join(" ")));
    }));

    // Consumers overtake the scan, and the jobs stay in the group as dead ones.
    c.fill("q", 2000, "GROUP g", "0");
    assert_finds_all(pages(&mut c, "GROUP g", |c, _| {
        for _ in 0..150 {
            if let Some(job) = c.pop("q").pop() {
                c.run(format!("DQ.NACK q {} DEAD", job.receipt));
            }
        }
    }));
}

#[test]
fn a_scan_of_a_state_or_a_group_costs_only_its_own_size_and_a_page_is_bounded() {
    let (_server, mut c) = start();
    c.fill("q", 20_000, "", "1h");
    bury(&mut c, "q", "dead");
    c.run("DQ.MPUSH q GROUP g JOBS z 1h x y 1h x x 1h x");
    assert_eq!(pages(&mut c, "STATE dead", |_, _| {}), [["dead"]]);
    assert_eq!(pages(&mut c, "GROUP g", |_, _| {}), [["z", "y", "x"]]);

    c.run("FLUSHALL");
    for id in 0..8 {
        redis::cmd("DQ.PUSH").arg(("q", vec![b'x'; 6 << 20], "ID", id)).exec(&mut c.0).unwrap();
    }
    for options in ["", "STATE due"] {
        let sizes: Vec<_> = pages(&mut c, options, |_, _| {}).iter().map(Vec::len).collect();
        assert_eq!(sizes, [3, 3, 2], "{options}");
        assert_eq!(pages(&mut c, &format!("{options} PAYLOAD 0"), |_, _| {}).len(), 1);
    }
}

#[test]
fn payload_cuts_each_payload_and_size_gives_its_whole_length() {
    let (_server, mut c) = start();
    push(&mut c, format!("q {} ID large DELAY 1h", "ab".repeat(500)));
    push(&mut c, "q small ID small DELAY 2h");
    for (limit, large, small) in [(0, "", ""), (3, "aba", "sma"), (9, "ababababa", "small")] {
        for (id, payload, size) in [("large", large, 1000), ("small", small, 5)] {
            let line = format!("DQ.GET q {id} payload {limit}");
            assert_eq!(
                (c.field::<String>(&line, "payload"), c.field(&line, "size")),
                (payload.into(), size)
            );
        }
    }
    let job =
        "id large state delayed payload ab due * attempts 0 error nil size 1000 group nil etag *";
    c.expect("DQ.LIST q delayed PAYLOAD 2 LIMIT 0 1", job);
    c.expect("DQ.SCAN q 0 MATCH l* PAYLOAD 2", &format!("0 {job}"));
}

#[test]
fn a_leased_job_names_its_holder_also_on_a_replica() {
    let (primary, mut c) = start();
    let replica = primary.replica(Server::builder());
    let info: String = c.get("CLIENT INFO");
    let address = info.split(' ').find_map(|field| field.strip_prefix("addr=")).unwrap().to_owned();
    let long = "n".repeat(70);
    for (setup, name, holder) in [
        ("PING", "", &*address),
        ("CLIENT SETNAME worker-1", "", "worker-1"),
        ("PING", "NAME pop-1", "pop-1"),
        ("PING", &format!("NAME {long}"), &long[..64]),
    ] {
        for options in ["", "DELAY 20 ATTEMPTS 5"] {
            c.run(setup);
            let due = push(&mut c, format!("q x ID a {options}"));
            let job = c.pop_one(format!("q BLOCK 0 {name}"));
            let delivered = now_ms();
            c.run(format!("DQ.EXTEND q 1h {}", job.receipt));
            replica.wait_in_step_with(&primary);
            assert_eq!(replica.conn().field::<String>("DQ.GET q a", "holder"), holder);
            assert!((due..=delivered).contains(&c.field("DQ.GET q a", "leased_at")));
            c.run(format!("DQ.NACK q {}", job.receipt));
            assert_eq!(c.field::<Option<String>>("DQ.GET q a", "holder"), None);
        }
    }
}

#[test]
fn the_holder_is_the_connection_in_multi_and_script_in_a_script() {
    let (_server, mut c) = start();
    for id in ["a", "b", "c"] {
        push(&mut c, format!("q x ID {id}"));
    }
    let pop = r#"EVAL "return redis.call('DQ.POP', KEYS[1])" 1 q"#;
    for line in [pop, "MULTI", pop, "DQ.POP q", "EXEC"] {
        c.run(line);
    }
    assert_eq!(c.field::<String>("DQ.GET q a", "holder"), "script");
    assert_eq!(c.field::<String>("DQ.GET q b", "holder"), "script");
    assert!(c.field::<String>("DQ.GET q c", "holder").starts_with("127.0.0.1:"));
}

#[test]
fn each_queue_has_counters_of_its_own() {
    let (_server, mut c) = start();
    let start = now_ms();
    bury(&mut c, "q", "dead");
    let job = lease(&mut c, "q", "retried", "BACKOFF 1h");
    c.run(format!("DQ.NACK q {}", job.receipt));
    push(&mut c, format!("q x ID late AT {}", start - 60_000));
    c.pop_one("q LEASE 1");
    c.pop_one("q BLOCK 0 NOACK");
    let run = lease(&mut c, "q", "series", "DELAY 0 EVERY 1h ATTEMPTS 1");
    c.run(format!("DQ.NACK q {}", run.receipt));
    push(&mut c, "other x");

    let names =
        ["pushed", "delivered", "acked", "retried", "died", "expired_leases", "failed_runs"];
    assert_eq!(names.map(|name| c.field::<u64>("DQ.STATS q", name)), [4, 5, 1, 1, 2, 1, 1]);
    assert_eq!(names.map(|name| c.field::<u64>("DQ.STATS other", name)), [1, 0, 0, 0, 0, 0, 0]);
    assert!((60_000..65_000).contains(&c.field::<u64>("DQ.STATS q", "lateness_sum")));
    for name in ["counted_since", "last_failed_run"] {
        assert!((start..=now_ms()).contains(&c.field("DQ.STATS q", name)), "{name}");
    }
}

#[test]
fn stats_counts_what_falls_due_within_each_duration() {
    let (_server, mut c) = start();
    c.run("DQ.MPUSH q GROUP g JOBS a 0 x b 0 x c 10m x d 2h x");
    push(&mut c, "q x DELAY 20m");
    c.run(format!("ZADD q {} seconds +inf parked", now_ms() / 1000 + 7200));
    assert_eq!(c.field::<Vec<u64>>("DQ.STATS q within 1m 1h 1d 10957d", "within"), [0, 2, 4, 4]);
}
