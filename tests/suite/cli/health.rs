//! `dq ls`, the dashboard and the metrics behind the alerts give one verdict.

use harness::{Dashboard, Server, wait_until};

use super::*;
use crate::support::*;

const START: i64 = 1_800_000_000;

fn start_with_clock() -> (Server, Conn, Dashboard) {
    let server = Server::builder().fake_clock().start();
    server.stop_clock(START);
    let (conn, dashboard) = (server.conn(), Dashboard::start(&server.url(), &[]));
    (server, conn, dashboard)
}

/// `expected` has the kind and the description of each problem of the queue `q`.
#[track_caller]
fn assert_problems(server: &Server, dashboard: &Dashboard, expected: &[(&str, &str)]) {
    let descriptions = Vec::from_iter(expected.iter().map(|(_, description)| *description));
    assert_eq!(
        dq(&server.url(), "ls --json").json()[0]["problems"],
        serde_json::json!(descriptions)
    );
    wait_until("the metrics and the page agree", || {
        let (metrics, page) = (dashboard.get("/metrics"), dashboard.get("/"));
        metrics.lines().filter(|line| line.starts_with("dq_problem{")).count() == expected.len()
            && page.contains("healthy") == expected.is_empty()
            && expected.iter().all(|(kind, description)| {
                metrics.contains(&format!("dq_problem{{problem=\"{kind}\",queue=\"q\"}} 1"))
                    && page.contains(description)
            })
    });
}

#[test]
fn a_consumer_that_nacks_every_job_is_failing_until_it_acks() {
    let (server, mut c, dashboard) = start_with_clock();
    c.fill("q", 8, "", "0");
    for job in c.pop("q COUNT 8") {
        let error =
            if job.id == "7" { "rare".into() } else { format!("order {} not found", job.id) };
        c.run(format!("DQ.NACK q {} DELAY 10m ERROR '{error}'", job.receipt));
    }
    for seconds in [10, 500] {
        server.stop_clock(START + seconds);
        assert_problems(&server, &dashboard, &[("failing", "failing: order * not found")]);
    }
    server.stop_clock(START + 600);
    drain(&mut c, "q");
    assert_problems(&server, &dashboard, &[]);
}

#[test]
fn failing_ends_when_no_retry_is_pending() {
    let (server, mut c, dashboard) = start_with_clock();
    push(&mut c, "q unrelated DELAY 30m");
    add_dead_jobs(&mut c, 0, (0..3).map(|_| "bad address".into()));
    c.run("DQ.PURGE q dead");
    server.stop_clock(START + 10);
    assert_problems(&server, &dashboard, &[("failing", "failing: bad address")]);
    server.stop_clock(START + 61);
    assert_problems(&server, &dashboard, &[]);
}

#[test]
fn a_consumer_between_two_jobs_is_no_false_alarm() {
    let (server, mut c, dashboard) = start_with_clock();
    c.fill("q", 9, "", "0");
    c.pop_one("q NOACK");
    server.stop_clock(START + 20);
    assert_problems(&server, &dashboard, &[]);
    server.stop_clock(START + 31);
    assert_problems(&server, &dashboard, &[("no_consumers", "no consumers")]);
    c.run("DQ.CONFIG q maxlen 8 paused yes");
    assert_problems(
        &server,
        &dashboard,
        &[("full", "full: pushes are refused"), ("paused", "paused")],
    );
}

#[test]
fn a_group_that_is_behind_is_named_while_another_runs() {
    let (server, mut c, dashboard) = start_with_clock();
    c.fill("q", 500, "GROUP stuck", "0");
    let receipt = c.pop_one("q").receipt;
    c.run(format!("DQ.NACK q {receipt} DELAY 1d"));
    assert_problems(
        &server,
        &dashboard,
        &[("group_retrying", "group stuck is 0ms behind, held behind a retry")],
    );
    server.stop_clock(START + 3600);
    lease(&mut c, "q", "a", "GROUP running");
    assert_problems(
        &server,
        &dashboard,
        &[("group_behind", "group stuck is 1h behind, held behind a retry")],
    );
    assert!(dashboard.get("/metrics").contains("dq_group_lag_seconds{queue=\"q\"} 3600"));
}

#[test]
fn a_drained_queue_keeps_its_gauges_and_a_set_without_a_consumer_its_alert() {
    let (server, mut c, dashboard) = start_with_clock();
    c.run("ZADD q 1 a");
    drain(&mut c, "q");
    let has_gauge = || dashboard.get("/metrics").contains("dq_jobs{queue=\"q\",state=\"due\"} 0");
    wait_until("the queue has gauges", has_gauge);
    server.stop_clock(START + 1200);
    c.expect("DQ.QUEUES 0", "0");
    wait_until("the page no longer lists it", || dashboard.get("/").contains("0 queues"));
    assert!(has_gauge());

    c.run("ZADD q 1 b");
    server.stop_clock(START + 2400);
    c.run("DEBUG RELOAD");
    assert_problems(&server, &dashboard, &[("no_consumers", "no consumers")]);
}

#[test]
fn a_page_shows_no_figure_that_it_does_not_have() {
    let (_server, mut c, dashboard) = start_with_clock();
    let missing = dashboard.browse("GET", "queue?queue=q");
    assert!(missing.status == 404 && missing.body.contains("There is no queue q."));

    c.run("DQ.CONFIG q attempts 7 rate 5/1s");
    c.run("DQ.MPUSH q JOBS a 30m x b 23h x c 25h x d 31d x");
    wait_until("the plots have a sample", || {
        dashboard.browse("GET", "queue?queue=q").body.contains("now 0/s")
    });
    let page = dashboard.get("queue?queue=q");
    for expected in ["Lateness, now –", "2 jobs in the next 24 hours, and 1 after 30 days", "5/1s"]
    {
        assert!(page.contains(expected), "{expected}: {page}");
    }
    assert!(dashboard.get("job?queue=q&id=a").contains("0 of 7"));
}
