use std::collections::HashMap;

use harness::{Conn, Server, now_ms};

use crate::support::*;

const APPENDED: &str = "burst 1 grouprate nil groupburst 1 groupmaxlen nil retention nil retrydelays nil partitions nil partitionof nil";
const DEFAULTS: &str = "lease 30000 attempts 20 backoff 1000 maxbackoff 3600000 paused no \
                        maxlen nil maxdead nil rate nil concurrency nil groupconcurrency 1 resumes nil";

fn one_in_each_state(c: &mut Conn) {
    bury(c, "q", "dead");
    lease(c, "q", "leased", "");
    c.run(format!("DQ.MPUSH q AT JOBS due 1700000000 x delayed {FAR} x"));
    c.run("ZADD q +inf parked");
}

fn listed(c: &mut Conn, arguments: &str) -> Vec<String> {
    let jobs: Vec<HashMap<String, redis::Value>> = c.get(format!("DQ.LIST q {arguments}"));
    jobs.iter().flat_map(|job| harness::words(&job["id"])).collect()
}

#[test]
fn get_shows_a_job_with_its_options_and_next_run() {
    let (_server, mut c) = start();
    c.expect("DQ.GET q a", "nil");
    lease(&mut c, "q", "a", "ATTEMPTS 3 BACKOFF 1s MAXBACKOFF 2s MAXWAIT 3s TTL 1h");
    push(&mut c, format!("q again ID a AT {FAR} CRON @daily"));
    c.expect(
        "DQ.GET q a",
        &format!(
            "id a state leased payload payload due * attempts 1 error nil \
             max_attempts 3 backoff 1000 maxbackoff 2000 maxwait 3000 ttl 3600000 \
             next payload again due {FAR} cron @daily tz UTC size * group nil size * group nil \
             holder * leased_at * etag *"
        ),
    );
}

#[test]
fn reads_agree_on_each_state_also_on_a_replica() {
    let (primary, mut c) = start();
    c.expect(
        "DQ.STATS q",
        &format!(
            "delayed 0 due 0 leased 0 dead 0 parked 0 next_due nil overdue 0 waiters 0 {DEFAULTS} held 0 done 0 \
             pushed 0 delivered 0 acked 0 retried 0 died 0 expired_leases 0 lateness_sum 0 \
             counted_since nil failed_runs 0 last_failed_run nil \
         time * consumer_seen nil failures nil own_settings ..."
        ),
    );
    one_in_each_state(&mut c);
    let replica = primary.replica(Server::builder());
    for mut c in [c, replica.conn()] {
        for state in ["delayed", "due", "leased", "dead", "parked"] {
            assert_eq!(c.field::<u64>("DQ.STATS q", state), 1);
            assert_eq!(c.field::<String>(format!("DQ.GET q {state}"), "state"), state);
            assert_eq!(listed(&mut c, &state.to_uppercase()), [state]);
        }
        assert_eq!(c.field::<i64>("DQ.STATS q", "next_due"), 1_700_000_000_000);
        let before = now_ms();
        let now = 1_700_000_000_000 + c.field::<i64>("DQ.STATS q", "overdue");
        assert!((before..=now_ms()).contains(&now));
    }
}

#[test]
fn list_pages_across_seconds_milliseconds_and_ended_leases() {
    let (_server, mut c) = start();
    c.run("ZADD q 1700000000 a 1700000001 b 1700000000000 c 101700000000000 d 4102444800 later");
    assert_eq!(listed(&mut c, "due"), ["a", "c", "d", "b"]);
    assert_eq!(listed(&mut c, "due LIMIT 1 2"), ["c", "d"]);
    assert_eq!(listed(&mut c, "due LIMIT 3 9"), ["b"]);
    assert!(listed(&mut c, "due LIMIT 4 9").is_empty());
    c.fill("q", 1500, "", "1h");
    assert_eq!(listed(&mut c, "delayed").len(), 10);
    assert_eq!(listed(&mut c, "delayed LIMIT 0 5000").len(), 1000);
}

#[test]
fn purge_removes_one_state_or_all_and_keeps_the_settings() {
    let (_server, mut c) = start();
    one_in_each_state(&mut c);
    for (state, left) in ["delayed", "due", "leased", "dead", "parked"].iter().zip((0..5).rev()) {
        c.expect(format!("DQ.PURGE q {state}"), "1 0");
        assert_eq!(c.get::<u64>("ZCARD q"), left);
    }
    c.expect("DBSIZE", "0");
    c.run("DQ.CONFIG q attempts 3");
    c.fill("q", 2500, "", "0");
    c.expect("DQ.PURGE q due", "1000 1500");
    c.expect("DQ.PURGE q all", "1500 0");
    c.expect("HKEYS q:dq{q}", "~settings");
}

#[test]
fn redrive_moves_at_most_its_count_and_a_thousand() {
    let (_server, mut c) = start();
    c.fill("q", 1500, "AT TTL 1h", "1700000000");
    c.expect("DQ.POP q", "");
    c.expect("DQ.POP q", "nil");
    c.expect("DQ.REDRIVE q COUNT 7", "7 1493");
    c.expect("DQ.REDRIVE q COUNT 5000", "1000 493");
    c.expect("DQ.REDRIVE q", "493 0");
    assert_eq!(c.field::<u64>("DQ.STATS q", "due"), 1500);
}

#[test]
fn settings_are_set_together_and_cleared_without_a_trace() {
    let (_server, mut c) = start();
    c.expect("DQ.CONFIG q", &format!("{DEFAULTS} {APPENDED}"));
    let set = "lease 5000 attempts 2 backoff 0 maxbackoff 60000 paused yes \
               maxlen 9 maxdead 8 rate 100/1s concurrency 7 groupconcurrency 6";
    c.expect(
        format!("DQ.CONFIG q {}", set.to_uppercase()),
        &format!("{set} resumes nil {APPENDED}"),
    );
    c.error("DQ.CONFIG q lease 1s attempts none");
    c.expect("DQ.CONFIG q", &format!("{set} resumes nil {APPENDED}"));
    let clear: Vec<_> = set.split(' ').step_by(2).map(|name| format!("{name} default")).collect();
    c.expect(format!("DQ.CONFIG q {}", clear.join(" ")), &format!("{DEFAULTS} {APPENDED}"));
    c.expect("DBSIZE", "0");
}

#[test]
fn server_settings_come_from_the_file_and_config_set_and_are_rewritten() {
    let (mut server, mut c) = start_with(&["dq.lease 2m", "dq.max-payload 1kb"]);
    assert_eq!(c.field::<u64>("DQ.CONFIG q", "lease"), 120_000);
    c.expect("CONFIG GET dq.max-payload", "dq.max-payload 1024");
    c.run("CONFIG SET dq.attempts 4 dq.maxbackoff 1h30m");
    assert!(c.error("CONFIG SET dq.attempts 5 dq.lease 0").contains("above zero"));
    c.run("CONFIG REWRITE");
    server.restart();
    let settings =
        "lease 120000 attempts 4 backoff 1000 maxbackoff 5400000 * * * * * * * * * * * * * * ...";
    server.conn().expect("DQ.CONFIG q", settings);
    assert!(Server::builder().config("dq.lease soon").try_start().is_err());
}

#[test]
fn info_counts_what_happened() {
    let (server, mut c) = start();
    c.run("DQ.MPUSH q JOBS a 0 x b 0 x c 0 x d 0 x");
    let jobs = c.pop("q COUNT 4");
    c.run(format!("DQ.ACK q {}", jobs[0].receipt));
    c.run(format!("DQ.NACK q {} DELAY 1h", jobs[1].receipt));
    c.run(format!("DQ.NACK q {} DEAD", jobs[2].receipt));
    c.run(format!("DQ.EXTEND q 1 {}", jobs[3].receipt));
    c.pop_one("q BLOCK 10s");
    let _waiter = server.waiter("q BLOCK 0");
    let info: redis::InfoDict = c.get("INFO dq");
    let count = |name: &str| info.get::<u64>(&format!("dq_{name}")).unwrap();
    let names = ["pushed", "delivered", "acked", "retried", "dead", "expired_leases", "waiters"];
    assert_eq!(names.map(count), [4, 5, 1, 1, 1, 1, 1]);
    let lateness = ["p50", "p99", "max"].map(|name| count(&format!("lateness_{name}_usec")));
    assert!(lateness.is_sorted() && (1..1_100_000).contains(&lateness[2]));
}
