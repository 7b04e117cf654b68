//! The dashboard's writes, without a browser.

use harness::{Cluster, Dashboard, Relay, Sentinel, Server, wait_until};

use super::*;
use crate::support::*;

fn start_dashboard(url: &str) -> Dashboard {
    Dashboard::start(url, &["--allow-writes"])
}

/// The query of a write to the job `a`, as it is now.
fn create_query(c: &mut Conn, key: &str, action: &str) -> String {
    format!(
        "action={action}&queue={key}&id=a&etag={}",
        c.field::<String>(format!("DQ.GET {key} a"), "etag")
    )
}

#[track_caller]
fn assert_post(dashboard: &Dashboard, path: &str, expected: &str) {
    let body = dashboard.browse("POST", path).body;
    assert!(body.contains(expected), "{path}: {body}");
}

#[test]
fn a_write_needs_the_flag_a_post_and_the_token() {
    let (server, mut c) = start();
    bury(&mut c, "q", "a");
    let (remove, digest) = (format!("write?{}", create_query(&mut c, "q", "remove")), c.digest());
    assert_eq!(Dashboard::start(&server.url(), &[]).browse("POST", &remove).status, 403);

    let dashboard = start_dashboard(&server.url());
    let cookie =
        format!("dq_token_{}={}", dashboard.origin.rsplit(':').next().unwrap(), dashboard.token);
    assert_eq!(dashboard.browse("GET", &remove).status, 405);
    for form in ["", "token=", "token=guess"] {
        assert_eq!(dashboard.send("POST", &remove, &[("Cookie", &cookie)], form).status, 403);
    }
    for path in
        ["queue?queue=q", "job?queue=q&id=a", &remove.replace("write", "confirm"), "?token=guess"]
    {
        let response = dashboard.send("GET", path, &[], "");
        assert!(response.status == 200 && !response.body.contains(&dashboard.token), "{path}");
    }
    assert_eq!(c.digest(), digest);
    assert_post(&dashboard, &remove, "Removed a.");
    c.expect("DBSIZE", "0");
}

#[test]
fn bulk_writes_act_once_on_the_jobs_that_they_counted() {
    let (server, mut c) = start();
    push(&mut c, "q x ID monthly EVERY 30d");
    add_dead_jobs(&mut c, 0, (0..500).map(|id| if id % 5 < 3 { "timeout" } else { "gone" }.into()));
    let dashboard = start_dashboard(&server.url());
    let confirm = |filter: &str, label: &str| {
        let list = dashboard.get(&format!("queue?queue=q&{filter}"));
        dashboard.open(&find_list_link(&list, label))
    };
    let confirmation = confirm("error=timeout", "Retry 300 dead jobs");
    assert!(confirmation.body.contains("Retry 300 jobs?"));
    add_dead_jobs(&mut c, 500, ["timeout".into()]);
    assert_post(&dashboard, &confirmation.location, "Retried 300 jobs.");
    for job in c.pop("q COUNT 1000") {
        c.run(format!("DQ.NACK q {} DELAY 1h ERROR timeout", job.receipt));
    }
    assert_eq!(c.field::<u64>("DQ.STATS q", "dead"), 201);

    let confirmation = confirm("error=gone", "Remove 200 jobs");
    push(&mut c, "q new ID job:000004 DELAY 1h");
    assert_post(&dashboard, &confirmation.location, "Removed 199 jobs. Skipped 1");

    let confirmation = confirm("series=1", "Run 1 delayed job");
    for expected_count in [1, 0] {
        assert_post(&dashboard, &confirmation.location, "Made 1 job due now.");
        assert_eq!(drain(&mut c, "q").len(), expected_count);
    }
    assert!(dashboard.get(&confirmation.location).contains("done already"));
}

#[test]
fn bulk_writes_keep_a_groups_order() {
    let (server, mut c) = start();
    c.fill("q", 1500, "AT TTL 1h GROUP g", "1700000000");
    wait_until("all have expired", || c.run("DQ.POP q") == redis::Value::Nil);
    let dashboard = start_dashboard(&server.url());
    assert_post(&dashboard, &dashboard.open("plan?queue=q&action=retry").location, "Retried 1,500");
    let first = c.pop_one("q");
    c.run(format!("DQ.NACK q {} DELAY 1h", first.receipt));
    assert_post(&dashboard, &dashboard.open("plan?queue=q&action=run").location, "Made 1 job due");
    assert_eq!(drain(&mut c, "q"), Vec::from_iter((0..1500).map(|id| id.to_string())));
}

#[test]
fn a_bulk_run_keeps_the_order_of_a_groups_ties() {
    let (server, mut c) = start();
    let ids = ["created", "paid", "shipped", "archived"];
    ids.iter().for_each(|id| _ = push(&mut c, format!("q x ID {id} GROUP g AT {FAR}")));
    let dashboard = start_dashboard(&server.url());
    assert_post(&dashboard, &dashboard.open("plan?queue=q&action=run").location, "Made 4 jobs");
    assert_eq!(drain(&mut c, "q"), ids);
}

#[test]
fn a_bulk_retry_skips_a_new_job_with_a_listed_id() {
    let (server, mut c) = start();
    kill(&mut c, "a", "", "timeout");
    let dashboard = start_dashboard(&server.url());
    let confirmation = dashboard.open("plan?queue=q&action=retry&error=timeout");
    kill(&mut c, "a", "", "card declined");
    assert_post(&dashboard, &confirmation.location, "Retried 0 jobs. Skipped 1");
    assert_eq!(dashboard.browse("GET", "plan?queue=q&action=remove&state=bogus").status, 404);
}

#[test]
fn a_job_that_has_moved_on_is_left_alone() {
    let (server, mut c) = start();
    let dashboard = start_dashboard(&server.url());
    for action in ["restart", "remove"] {
        let run = lease(&mut c, "q", "a", "EVERY 30d DELAY 0");
        let query = create_query(&mut c, "q", action);
        c.run(format!("DQ.ACK q {}", run.receipt));
        let digest = c.digest();
        assert_post(&dashboard, &format!("write?{query}"), "The job has changed");
        let page = dashboard.get(&format!("confirm?{query}"));
        assert!(page.contains("The job has changed") && !page.contains("id=\"confirmation\""));
        assert_eq!(c.digest(), digest);
    }
}

#[test]
fn a_lost_reply_does_not_run_a_series_twice() {
    let (server, mut c) = start();
    let relay = Relay::start(&server);
    let dashboard = start_dashboard(&relay.url());
    push(&mut c, "q x ID a EVERY 30d");
    let run = format!("write?{}", create_query(&mut c, "q", "run"));
    relay.cut_reply_to("DQ.PROMOTE", 1);
    for expected_count in [1, 0] {
        assert_post(&dashboard, &run, "The job has changed");
        assert_eq!(drain(&mut c, "q").len(), expected_count);
    }
}

#[test]
fn a_confirmation_shows_the_job_and_what_else_goes() {
    let (server, mut c) = start();
    let dashboard = start_dashboard(&server.url());
    lease(&mut c, "deferred", "a", "");
    push(&mut c, "deferred next-payload ID a");
    push(&mut c, "series x ID a EVERY 1d");
    push(&mut c, "done x ID a UNIQUE 1h");
    drain(&mut c, "done");
    for (key, action, expected, unexpected) in [
        (
            "deferred",
            "remove",
            &["It is running", "deferred push is deleted", "next-payload"][..],
            "series ends",
        ),
        ("deferred", "restart", &["running payload is discarded"], "is deleted"),
        ("series", "remove", &["series ends", "every 1day"], "It is running"),
        ("done", "remove", &["duplicate push will run"], "with its payload"),
    ] {
        let page = dashboard.get(&format!("confirm?{}", create_query(&mut c, key, action)));
        assert!(
            expected.iter().all(|text| page.contains(text)) && !page.contains(unexpected),
            "{page}"
        );
    }
}

#[test]
fn a_write_that_fails_says_so_and_can_be_tried_again() {
    let (mut server, mut c) = start();
    push(&mut c, "q x");
    c.run("ACL SETUSER viewer on >secret %R~* +dq.queues +dq.stats +dq.scan +dq.list +dq.get +dq.groups");
    let read_only = start_dashboard(&format!("redis://viewer:secret@{}", server.address()));
    assert!(read_only.get("queue?queue=q").contains("of 1 job"));
    let denied = read_only.browse("POST", "write?action=pause&queue=q").body;
    assert!(denied.contains("Not done") && denied.contains("denied access"), "{denied}");

    let dashboard = start_dashboard(&server.url());
    server.kill();
    let failed = dashboard.browse("POST", "write?action=pause&queue=q").body;
    assert!(
        ["Not done", "Try again", "data-static"].iter().all(|text| failed.contains(text)),
        "{failed}"
    );
    server.restart();
    wait_until("it is done", || {
        dashboard.browse("POST", "write?action=pause&queue=q").body.contains("q is paused")
    });
}

#[test]
fn it_writes_to_every_node_of_a_cluster() {
    let cluster = Cluster::start(3);
    let dashboard = start_dashboard(&cluster.url());
    for (index, node) in cluster.nodes.iter().enumerate() {
        let (key, mut c) = (cluster.queue_on(index), node.conn());
        bury(&mut c, &key, "a");
        assert_post(
            &dashboard,
            &format!("write?{}", create_query(&mut c, &key, "retry")),
            "Retried a.",
        );
        let confirmation = dashboard.open(&format!("plan?queue={key}&action=remove"));
        assert_post(&dashboard, &confirmation.location, "Removed 1 job.");
        c.expect("DBSIZE", "0");
    }
}

#[test]
fn it_follows_a_sentinel_failover() {
    let group = Sentinel::start_with(1, Server::builder);
    let mut c = group.servers[group.primary()].conn();
    c.run(format!("ZADD zadd-fed {FAR} a"));
    c.pop("zadd-fed");
    bury(&mut c, "q", "a");
    let retry = format!("write?{}", create_query(&mut c, "q", "retry"));
    let dashboard = start_dashboard(&group.url());
    dashboard.get("queue?queue=q");
    group.fail_over_without_loss();
    wait_until("the write is answered", || dashboard.browse("POST", &retry).status == 200);
    assert_eq!(group.servers[group.primary()].conn().pop_one("q").id, "a");
    assert!(dq(&group.url(), "ls").ok().contains("zadd-fed"));
}
