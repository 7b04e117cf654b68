//! Each `tests/fixtures/format-N.rdb` is a queue that format N stored, with a job in every state and
//! of every kind that it brought. Every later release must open it, so it may not change, and
//! replies may only gain names at their end.
//! `format-N.txt` has the commands that Redis 7.0 ran to write it.

use harness::{Server, workspace_root};

use crate::support::*;

fn open(format: u8) -> Server {
    let fixture = workspace_root().join(format!("tests/fixtures/format-{format}.rdb"));
    Server::builder().file("dump.rdb", std::fs::read(fixture).unwrap()).start()
}

#[test]
fn a_queue_stored_in_format_1_opens_whole() {
    let server = open(1);
    let mut c = server.conn();
    let stored = c.digest();
    c.expect(
        "DQ.STATS q",
        "delayed 7 due 2 leased 2 dead 1 parked 1 next_due 1700000000000 overdue * waiters 0 \
         lease 60000 attempts 7 backoff 2000 maxbackoff 600000 paused yes maxlen 100 maxdead 50 \
         rate 1000/1s concurrency 9 groupconcurrency 1 resumes nil held 0 done 0 \
         pushed 0 delivered 0 acked 0 retried 0 died 0 expired_leases 0 lateness_sum 0 \
         counted_since * failed_runs 0 last_failed_run nil \
         time * consumer_seen nil failures nil own_settings ...",
    );
    let (large, larger) = ("x".repeat(300), "y".repeat(400));
    for (id, state, rest) in [
        ("due", "due", "payload one due 1700000000000 attempts 0 error nil".to_owned()),
        ("bare", "due", "payload bare due 1700000001000 attempts 0 error nil".into()),
        ("parked", "parked", "payload parked due nil attempts 0 error nil".into()),
        ("delayed", "delayed", format!("payload two due {FAR} attempts 0 error nil")),
        ("~marked", "delayed", format!("payload three due {FAR} attempts 0 error nil")),
        ("large", "delayed", format!("payload {large} due {FAR} attempts 0 error nil")),
        ("retried", "delayed", "payload four due * attempts 1 error timeout".into()),
        ("dead", "dead", "payload five due * attempts 1 error gone".into()),
        ("leased", "leased", "payload six due * attempts 1 error nil".into()),
        (
            "deferred",
            "leased",
            format!(
                "payload {large} due * attempts 1 error nil next payload {larger} due {FAR} ttl 1000 size * group nil"
            ),
        ),
        (
            "options",
            "delayed",
            format!(
                "payload seven due {FAR} attempts 0 error nil \
                 max_attempts 3 backoff 1000 maxbackoff 2000 maxwait 3000 ttl 4000"
            ),
        ),
        ("every", "delayed", format!("payload eight due {FAR} attempts 0 error nil every 3600000")),
        (
            "cron",
            "delayed",
            format!("payload nine due {FAR} attempts 0 error nil cron @daily tz Europe/Paris"),
        ),
    ] {
        c.expect(
            format!("DQ.GET q {id}"),
            &format!("id {id} state {state} {rest} size * group nil etag *"),
        );
    }

    assert_eq!(c.digest(), stored, "reading converts nothing");

    // The stored tokens, in receipts with a due time of zero.
    let receipts = "rc45fc75b9adcbde700000000000.leased rc45fc75b9adcbde800000000000.deferred";
    c.expect(format!("DQ.ACK q {receipts}"), "1 1");
    assert_eq!(c.field::<String>("DQ.GET q deferred", "payload"), larger);
    c.run("DQ.CONFIG q paused no rate DEFAULT");
    c.run("DQ.REDRIVE q");
    assert_eq!(ids(&c.pop("q COUNT 9")), ["due", "bare", "dead"]);
}

#[test]
fn a_queue_stored_in_format_2_opens_whole() {
    let server = open(2);
    let mut c = server.conn();
    let stored = c.digest();
    c.expect(
        "DQ.STATS q",
        "delayed 6 due 2 leased 2 dead 1 parked 0 next_due 1700000002000 overdue * waiters 0 \
         lease 60000 attempts 7 backoff 2000 maxbackoff 600000 paused yes maxlen 100 maxdead 50 \
         rate 1000/1s concurrency 9 groupconcurrency 1 resumes * held 61 done 1 \
         pushed 0 delivered 0 acked 0 retried 0 died 0 expired_leases 0 lateness_sum 0 \
         counted_since * failed_runs 0 last_failed_run nil \
         time * consumer_seen nil failures nil own_settings ...",
    );
    assert!(c.field::<i64>("DQ.STATS q", "resumes") > harness::now_ms());
    let (large, fresh) = ("x".repeat(300), "attempts 0 error nil");
    let holder = "holder worker-1 leased_at *";
    for line in [
        format!("done state done payload nil due * {fresh} size nil group nil"),
        format!(
            "first-lease state leased payload two due * attempts 1 error nil size 3 group nil {holder}"
        ),
        format!(
            "running state leased payload three due * attempts 1 error nil \
             next payload {large} due {FAR} size 300 group e size 5 group a {holder}"
        ),
        format!("held state held payload four due 1700000000000 {fresh} size 4 group a"),
        "retrying state delayed payload five due * attempts 1 error timeout size 4 group b".into(),
        format!("behind-retry state held payload six due 1700000000000 {fresh} size 3 group b"),
        "dead state dead payload seven due * attempts 1 error gone size 5 group c".into(),
        format!("promoted state due payload eight due 1700000001000 {fresh} size 5 group c"),
        format!("front state delayed payload nine due {FAR} {fresh} size 4 group d"),
        format!("later state delayed payload ten due {FAR} {fresh} size 3 group d"),
        format!(
            "unique state delayed payload eleven due {FAR} {fresh} max_attempts 3 backoff 1000 \
             maxbackoff 2000 maxwait 3000 ttl 4000 unique 946080000000 size 6 group nil"
        ),
        format!(
            "every state delayed payload twelve due {FAR} {fresh} \
             every 3600000 until 4102452000000 size 6 group nil"
        ),
        format!(
            "cron state delayed payload thirteen due {FAR} {fresh} \
             cron @daily tz Europe/Paris until 4102531200000 size 8 group nil"
        ),
    ] {
        let id = line.split(' ').next().unwrap();
        c.expect(format!("DQ.GET q {id}"), &format!("id {line} etag *"));
    }
    wait_for_maintenance(&server);
    assert_eq!(c.digest(), stored, "neither reading nor the sweep after a load changes it");

    c.expect("DQ.PUSH q again ID done UNIQUE 1h", "done kept *");
    c.run("DQ.CONFIG q paused no rate DEFAULT");
    let mut in_order: Vec<_> = (1..=60).rev().map(|number| format!("long:{number}")).collect();
    in_order.insert(1, "promoted".into());
    assert_eq!(drain(&mut c, "q"), in_order);
    c.expect(
        "DQ.ACK q r8671ef41f7c28aa91a2f51c6439.first-lease r8671ef41f7c28ad11a2f51c6440.running",
        "1 1",
    );
    assert_eq!(c.field::<String>("DQ.GET q running", "payload"), large);
    c.run("DQ.CANCEL q retrying");
    c.run("DQ.REDRIVE q");
    let mut rest = drain(&mut c, "q");
    rest.sort();
    assert_eq!(rest, ["behind-retry", "dead", "held"]);
}

#[test]
fn a_queue_stored_in_format_3_opens_whole() {
    let server = open(3);
    let mut c = server.conn();
    let stored = c.digest();
    c.expect(
        "DQ.CONFIG q",
        "lease * attempts * backoff * maxbackoff * paused no maxlen nil maxdead 0 rate 1000/1s concurrency nil \
         groupconcurrency 1 resumes nil burst 500 grouprate 500/1s groupburst 400 groupmaxlen 300 \
         retention 946080000000 retrydelays 5000 946080000000 ...",
    );
    let failure = "errors attempt 1 time * holder worker-1 error timeout";
    for line in [
        "dropped state done payload nil due * attempts 1 error nil size nil group nil etag * finished_at * outcome dead".into(),
        "acked state done payload nil due * attempts 1 error nil size nil group nil etag * finished_at * outcome acked".into(),
        format!("retained state done payload three due * attempts 2 error timeout size 5 group a etag * headers trace 7 {failure} finished_at * outcome acked"),
        format!("held-retry state held payload four due * attempts 1 error timeout size 4 group paused etag * {failure}"),
        "limited state held payload six due * attempts 0 error nil size 3 group slow etag * headers a 1 b 2".into(),
    ] {
        let id = line.split(' ').next().unwrap();
        c.expect(format!("DQ.GET q {id}"), &format!("id {line}"));
    }
    c.expect("DQ.STATS q GROUP slow", "name slow waiting 1 leased 0 dead 0 lag * status limited concurrency 2 rate 1/262800h burst 1 maxlen 9 ...");
    wait_for_maintenance(&server);
    assert_eq!(c.digest(), stored, "neither reading nor the sweep after a load changes it");

    assert_eq!(c.field::<u64>("DQ.CONFIG parts", "partitions"), 2);
    assert_eq!(c.field::<u64>("DQ.CONFIG parts:p1", "partitionof"), 2);
    c.expect("DQ.QUEUES 0 COUNT 1000 MATCH native", "0 native");
    assert_eq!(c.field::<String>("DQ.GET parts:p1 series", "payload"), "x".repeat(300));
    c.expect(
        "DQ.GET parts:p1 running",
        "id running state leased payload seven due * attempts 1 error nil \
         next payload eight due * size 5 group b headers c 3 ...",
    );

    c.expect("DQ.POP q", "nil");
    c.run("DQ.CONFIG q GROUP paused paused no");
    c.run("DQ.RESCHEDULE q retained DELAY 0 FORCE");
    let mut ids = drain(&mut c, "q");
    ids.sort();
    assert_eq!(ids, ["held-retry", "retained"]);
}
