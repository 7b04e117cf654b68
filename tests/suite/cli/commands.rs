use std::io::{BufRead, BufReader};
use std::process::Stdio;

use harness::{Cluster, Dashboard, Migration, Port, Sentinel, Server, now_ms, wait_until};
use serde_json::json;

use super::*;
use crate::support::*;

#[test]
fn ls_says_what_is_wrong_with_each_queue_sorted_by_severity() {
    let (server, mut c) = start();
    push(&mut c, "a-fine x DELAY 1h");
    c.run("DQ.CONFIG b-paused paused 1h");
    bury(&mut c, "c-dead", "a");
    push(&mut c, "d-unserved x AT 1700000000");
    c.run("DQ.CONFIG e-hung lease 1ms");
    push(&mut c, "e-hung x");
    c.pop_one("e-hung LEASE 1h");
    let run = lease(&mut c, "f-series", "daily", "DELAY 0 EVERY 1d");
    c.run(format!("DQ.NACK f-series {} DEAD", run.receipt));
    push(&mut c, "g-parked x ID a");
    c.run("ZADD g-parked +inf a");
    c.run("HSET h-damaged:dq{h-damaged} ~settings junk");
    wait_for_time(now_ms() + 20);

    let table = dq(&server.url(), "ls").ok();
    let expected = [
        ("QUEUE", "HEALTH"),
        ("d-unserved", "no consumers; behind by"),
        ("h-damaged", "cannot be read"),
        ("c-dead", "1 dead job"),
        ("e-hung", "may be hung"),
        ("f-series", "a series failed"),
        ("g-parked", "1 parked member"),
        ("b-paused", "paused, resumes in 59m"),
        ("a-fine", " ok"),
    ];
    assert_eq!(table.lines().count(), expected.len(), "{table}");
    for (row, (name, words)) in table.lines().zip(expected) {
        assert!(row.starts_with(name) && row.contains(words), "{table}");
    }
    let fine = dq(&server.url(), "--json ls").json().pop().unwrap();
    assert_eq!(
        [&fine["name"], &fine["delayed"], &fine["pushed"]],
        [&json!("a-fine"), &json!(1), &json!(1)]
    );
}

#[test]
fn it_takes_every_form_of_url_and_sees_a_whole_cluster() {
    let cluster = Cluster::start(3);
    let names = [0, 1, 2].map(|node| cluster.queue_on(node));
    for (node, name) in cluster.nodes.iter().zip(&names) {
        bury(&mut node.conn(), name, "a");
    }
    assert_eq!(dq(&cluster.url(), "ls --json").json().len(), 3);
    for name in names {
        assert_eq!(
            dq("redis://unused", &format!("redrive {name} --url {}", cluster.url())).ok(),
            "Redrove 1 job.\n"
        );
    }

    let group = Sentinel::start_with(1, Server::builder);
    push(&mut group.servers[group.primary()].conn(), "q x");
    assert_eq!(dq(&group.url(), "ls --json").json()[0]["due"], 1);
}

#[test]
fn watch_goes_on_through_an_outage() {
    let (mut server, mut c) = start();
    push(&mut c, "before x");
    let mut watch = harness::dq();
    watch
        .args(["ls", "--watch", "--url", &server.url()])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut process = watch.spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("before")));
    server.kill();
    let note = BufReader::new(process.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(note.contains("unavailable"), "{note}");
    server.restart();
    push(&mut server.conn(), "after x");
    assert!(lines.any(|line| line.starts_with("after")));
    drop(lines);
    assert!(process.wait().unwrap().success(), "a closed pipe is no error");
}

#[test]
fn jobs_show_errors_redrive_and_purge_take_the_same_filters() {
    let (server, mut c) = start();
    let url = server.url();
    for (id, group, error) in
        [("a:1", "g", "timeout"), ("a:2", "h", "timeout"), ("b:1", "g", "410")]
    {
        kill(&mut c, id, &format!("GROUP {group}"), error);
    }
    push(&mut c, "q running ID r");
    c.pop_one("q NAME worker-7");
    let ids = |filter: &str| {
        let jobs = dq(&url, &format!("jobs q --json {filter}")).json();
        let mut ids: Vec<_> = jobs.iter().map(|job| job["id"].as_str().unwrap()).collect();
        ids.sort();
        ids.join(" ")
    };
    assert_eq!(ids(""), "a:1 a:2 b:1 r");
    assert_eq!(ids("--state DEAD --id 'a:*'"), "a:1 a:2");
    assert_eq!(ids("--group g --error 'time*'"), "a:1");
    assert!(dq(&url, "jobs q").ok().lines().nth(1).unwrap().contains("worker-7"));
    let shown = dq(&url, "show q r").ok();
    assert!(shown.contains("worker-7") && shown.ends_with("payload:\nrunning\n"), "{shown}");
    let errors = dq(&url, "errors q --json").json();
    let counts: Vec<_> = errors.iter().map(|line| json!([line["error"], line["count"]])).collect();
    assert_eq!(counts, [json!(["timeout", 2]), json!(["410", 1])]);

    assert_eq!(
        dq(&url, "redrive q --error timeout --group h --json").json(),
        [json!({ "redriven": 1 })]
    );
    for answer in ["", "n\n", "\n"] {
        let declined = dq_with_input(&url, "purge q --state dead", answer.as_bytes());
        assert!(declined.code == 1 && declined.notes.starts_with("Remove 2 jobs from q?"));
    }
    assert_eq!(dq_with_input(&url, "purge q --error '4*'", b"Y\r\n").ok(), "Removed 1 job.\n");
    assert_eq!(dq(&url, "purge q --group g --yes").ok(), "Removed 1 job.\n");
    assert_eq!(ids(""), "a:2 r");
}

#[test]
fn purge_removes_only_the_jobs_that_it_asked_about() {
    let (server, mut c) = start();
    c.fill("q", 2500, "GROUP g", "0");
    let mut purge = harness::dq();
    purge.args(["purge", "q", "--group", "g", "--url", &server.url()]);
    let mut process =
        purge.stdin(Stdio::piped()).stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let question =
        BufReader::new(process.stderr.take().unwrap()).split(b'?').next().unwrap().unwrap();
    assert_eq!(question, b"Remove 2,500 jobs from the group g of q");
    push(&mut c, "q x ID later GROUP g");
    process.stdin.take().unwrap().write_all(b"yes\n").unwrap();
    assert!(process.wait().unwrap().success());
    c.expect("ZRANGE q 0 -1", "later");
}

#[test]
fn redrive_keeps_a_groups_order_past_a_thousand_jobs() {
    let (server, mut c) = start();
    c.fill("q", 2500, "AT TTL 1h GROUP g", "1700000000");
    wait_until("all have expired", || c.run("DQ.POP q") == redis::Value::Nil);
    assert_eq!(dq(&server.url(), "redrive q --error expired").ok(), "Redrove 2,500 jobs.\n");
    let order: Vec<_> =
        (0..3).flat_map(|_| c.pop("q COUNT 1000 NOACK")).map(|job| job.id).collect();
    assert_eq!(order, (0..2500).map(|id| id.to_string()).collect::<Vec<_>>());
}

#[test]
fn errors_moves_no_payload() {
    let (server, mut c) = start();
    for id in 0..50 {
        redis::cmd("DQ.PUSH")
            .arg(("q", vec![b'x'; 200_000], "ID", id, "TTL", 1, "AT", 1_700_000_000))
            .exec(&mut c.0)
            .unwrap();
    }
    c.run("DQ.POP q");
    let before: u64 = c.info("total_net_output_bytes");
    assert_eq!(dq(&server.url(), "errors q --json").json()[0]["count"], 50);
    assert!(c.info::<u64>("total_net_output_bytes") - before < 50_000);
}

#[test]
fn pause_and_resume_say_where_the_queue_stands() {
    let (server, mut c) = start();
    let url = server.url();
    c.pop("q");
    let earliest = now_ms() + 30 * 60_000;
    let paused = dq(&url, "pause q 30M");
    assert!(paused.ok().starts_with("q is paused until 20"));
    assert!((earliest..=now_ms() + 30 * 60_000 + 1).contains(&c.field("DQ.STATS q", "resumes")));
    assert_eq!(dq(&url, "pause q --json").json(), [json!({ "paused": true, "resumes": null })]);
    assert_eq!(dq(&url, "resume q").ok(), "q is running.\n");
    c.expect("DBSIZE", "0");
}

#[test]
fn exit_codes_tell_failures_apart_and_no_password_is_printed() {
    let (server, mut c) = start();
    c.run("SET text x");
    let bare = Server::builder().without_module().start();
    let closed = Port::reserve();
    let with_password = |address: String| format!("redis://user:hunter2@{address}");
    let wrong = with_password(server.address());
    for (url, line, code, reason) in [
        (server.url(), "jobs text", 1, "WRONGTYPE"),
        (server.url(), "pause q 30", 2, "with a unit"),
        (server.url(), "jobs q --state waiting", 2, "possible values"),
        (server.url(), "redrive q --state due", 2, "only dead or done jobs"),
        (server.url(), &format!("ls {wrong}"), 2, "unexpected argument"),
        (wrong.replace("redis:", "http:"), "ls", 2, "bad Redis URL"),
        (wrong.clone(), "ls", 3, "denied"),
        (wrong.clone(), "serve --listen 127.0.0.1:0", 3, "denied"),
        (with_password(format!("127.0.0.1:{}", closed.number)), "ls", 3, "unavailable"),
        (bare.url(), "ls", 3, "no DQ module"),
        (server.url(), "show q missing", 4, "no job missing"),
        (wrong.clone(), "serve --help", 0, ""),
    ] {
        let ran = dq(&url, line);
        assert!(
            ran.code == code && ran.notes.contains(reason),
            "{line}: {} {}",
            ran.code,
            ran.notes
        );
        assert!(!(ran.printed + &ran.notes).contains("hunter2"), "{line}");
    }
}

#[test]
fn no_name_or_text_can_steer_a_terminal() {
    let (server, mut c) = start();
    add_hostile_job(&mut c);
    redis::cmd("DQ.PUSH").arg((&b"\xff\x9b"[..], "x")).exec(&mut c.0).unwrap();
    let name = shlex::try_quote(HOSTILE).unwrap();
    for line in ["ls", "jobs $", "show $ $", "errors $", "purge $", "show $ other", "pause $"] {
        let ran = dq(&server.url(), &line.replace('$', &name));
        let shown = ran.printed + &ran.notes;
        assert!(
            shown.contains(r"\u{1b}[2J") && !shown.contains(['\x1b', '\u{202e}']),
            "{line}: {shown}"
        );
    }
    let binary = &dq(&server.url(), "ls --json").json()[0];
    assert_eq!((&binary["name"], &binary["due"]), (&json!({ "base64": "/5s=" }), &json!(1)));
}

#[test]
fn a_dead_node_or_a_moving_slot_hides_no_other_queue() {
    let node = || Server::builder().config("cluster-require-full-coverage no");
    let mut cluster = Cluster::start_with(3, 0, node);
    let names = [0, 1, 2].map(|node| cluster.queue_on(node));
    for (node, name) in cluster.nodes.iter().zip(&names) {
        push(&mut node.conn(), format!("{name} x DELAY 1h"));
    }
    let one_node = dq(&cluster.nodes[0].url(), "ls");
    assert!(one_node.code == 2 && one_node.notes.contains("redis+cluster://"));

    let url = cluster.url();
    Migration::begin(&cluster.nodes[0], &cluster.nodes[1], &names[0]).migrate(&names[0]);
    let rows = dq(&url, "ls --json").json();
    assert!(
        rows.len() == 3 && rows[0]["problems"][0].to_string().contains("cannot be read"),
        "{rows:?}"
    );

    cluster.nodes[2].kill();
    let ran = dq(&url, "ls");
    assert!(ran.code == 3 && ran.printed.contains(&names[1]), "{}", ran.notes);
    let dashboard = Dashboard::start(&url, &[]);
    let metrics = dashboard.get("/metrics");
    assert!(
        metrics.contains("dq_up 0") && metrics.contains(&format!("{{queue=\"{}\"}}", names[1]))
    );
    assert!(dashboard.get("/").contains("Some queues are missing"));
    dashboard.get(&format!("/queue?queue={}", names[1]));
}
