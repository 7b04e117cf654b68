//! Headers, a job's errors, retention and retry delays.

use std::collections::HashMap;

use harness::{Conn, wait_until, words};
use redis::Value;

use crate::support::*;

fn get_field(conn: &mut Conn, id: &str, name: &str) -> String {
    words(&conn.field(format!("DQ.GET q {id}"), name)).join(" ")
}

#[test]
fn each_job_of_an_mpush_has_its_own_headers_which_a_pop_shows() {
    let (_server, mut c) = start();
    c.run("DQ.MPUSH q HEADERS GROUPS JOBS a 0 x g 2 trace 1 ID '' b 0 x h 0");
    push(&mut c, "q x headers 1 DELAY 1h ID c");
    let jobs: Vec<HashMap<String, Value>> = c.get("DQ.POP q MAP COUNT 3");
    let headers =
        Vec::from_iter(jobs.iter().map(|job| job.get("headers").map(|it| words(it).join(","))));
    assert_eq!(headers, [Some("trace,1,ID,".into()), None, Some("DELAY,1h".into())]);
}

#[test]
fn invalid_headers_and_settings_are_named_and_change_nothing() {
    let (_server, mut c) = start();
    let many: String = (0..33).map(|index| format!(" n{index} v")).collect();
    for (line, expected) in [
        (format!("DQ.PUSH q x HEADERS 33{many}"), "at most 32 pairs"),
        (format!("DQ.PUSH q x HEADERS 1 n {}", "v".repeat(8192)), "8193"),
        ("DQ.PUSH q x HEADERS trace 1".into(), "count of its items first (got 'trace')"),
        ("DQ.PUSH q x HEADERS 2 a b".into(), "needs 4 values"),
        ("DQ.PUSH q x HEADERS 2 a b a c".into(), "'a' is repeated"),
        ("DQ.MPUSH q HEADERS JOBS a 0 x 0 b 0 x 1 '' v".into(), "job 2: a header's name"),
        ("DQ.MPUSH q HEADERS JOBS a 0 x".into(), "count of headers"),
        ("DQ.CONFIG q retention unlimited".into(), "(got 'unlimited')"),
        ("DQ.CONFIG q retrydelays 5,10,30s".into(), "a unit for each"),
        ("DQ.CONFIG q retrydelays '5s 5m'".into(), "commas"),
        ("DQ.CONFIG q retrydelays 5s,,5m".into(), "(got '5s,,5m')"),
        (format!("DQ.CONFIG q retrydelays {}", ["1s"; 33].join(",")), "at most 32"),
    ] {
        let error = c.error(&line);
        assert!(error.contains(expected), "{line}: {error}");
    }
    c.expect("DBSIZE", "0");
}

#[test]
fn a_job_keeps_the_first_512_bytes_of_its_last_10_errors() {
    let (_server, mut c) = start();
    push(&mut c, "q x ID a");
    for attempt in 1..=12 {
        let receipt = c.pop_one("q NAME worker").receipt;
        c.run(format!("DQ.NACK q {receipt} DELAY 0 ERROR {}", "€".repeat(100 * attempt)));
    }
    let errors: Vec<HashMap<String, String>> = c.field("DQ.GET q a", "errors");
    assert_eq!(errors.len(), 10);
    assert_eq!(
        [&errors[0]["attempt"], &errors[9]["attempt"], &errors[9]["holder"]],
        ["3", "12", "worker"]
    );
    assert_eq!(errors[9]["error"], "€".repeat(170));
    assert!(c.get::<usize>("HSTRLEN q:dq{q} a") < 4096 + 10 * 600);
}

#[test]
fn retry_delays_are_exact_and_the_last_repeats() {
    let (server, mut c) = start_with_clock();
    c.run("DQ.CONFIG q retrydelays '5s, 5M'");
    push(&mut c, "q x ID a");
    let mut now = START;
    for seconds in [5, 300, 300] {
        let receipt = c.pop_one("q").receipt;
        c.run(format!("DQ.NACK q {receipt}"));
        now += seconds;
        assert_eq!(c.field::<i64>("DQ.GET q a", "due"), now * 1000);
        server.stop_clock(now);
    }
    c.run("DQ.CANCEL q a");
    let receipt = lease(&mut c, "q", "own", "BACKOFF 1s").receipt;
    c.run(format!("DQ.NACK q {receipt}"));
    assert!(c.field::<i64>("DQ.GET q own", "due") <= (now + 1) * 1000);
}

#[test]
fn retained_jobs_expire_without_a_consumer_and_leave_only_what_unique_remembers() {
    let (_server, mut c) = start();
    c.run("DQ.CONFIG q retention 200ms");
    c.fill("q", 3000, "GROUP g", "0");
    push(&mut c, format!("q {} ID unique UNIQUE 1h GROUP h HEADERS 1 a b", "x".repeat(1000)));
    while !c.pop("q COUNT 1000 NOACK").is_empty() {}
    wait_until("only the settings and an id are left", || c.get::<u64>("HLEN q:dq{q}") == 2);
    c.expect("DQ.GET q unique", "id unique state done payload nil due * attempts 1 error nil size nil group nil etag * finished_at * outcome acked");
    c.expect("DQ.PUSH q x ID unique UNIQUE 1h", "unique kept *");
}

#[test]
fn a_retained_job_is_the_same_on_a_replica_and_is_no_group_to_list() {
    let (primary, mut c) = start();
    let replica = primary.replica(harness::Server::builder());
    c.run("DQ.CONFIG q retention 1h groupmaxlen 1");
    for id in ["a", "b"] {
        let receipt = lease(&mut c, "q", id, "GROUP g HEADERS 1 trace 7").receipt;
        c.run(format!("DQ.ACK q {receipt}"));
    }
    replica.wait_in_step_with(&primary);
    assert_eq!(get_field(&mut replica.conn(), "a", "headers"), "trace 7");
    c.expect("DQ.GROUPS q 0", "0");
    c.expect("DQ.RESCHEDULE q a DELAY 0 FORCE", "done");
    assert_eq!(get_field(&mut c, "a", "state"), "due");
    c.expect("DQ.PURGE q ALL GROUP g", "1 0");
    c.expect("HLEN q:dq{q}", "1");
}

#[test]
fn the_history_stores_a_repeated_error_once_and_does_not_grow_past_maxmemory() {
    let (_server, mut c) = start();
    push(&mut c, "q x ID a");
    let fail = |c: &mut Conn, error: &str| {
        let receipt = c.pop_one("q").receipt;
        c.run(format!("DQ.NACK q {receipt} DELAY 0 ERROR {error}"));
        c.field::<Vec<HashMap<String, String>>>("DQ.GET q a", "errors")
    };
    let error = "e".repeat(500);
    assert_eq!([(); 5].map(|()| fail(&mut c, &error))[4][4]["error"], error);
    assert!(c.get::<usize>("HSTRLEN q:dq{q} a") < 1500);
    c.run("CONFIG SET maxmemory 1");
    let errors = fail(&mut c, "last");
    assert_eq!((errors.len(), &*errors[4]["error"]), (5, "last"));
}
