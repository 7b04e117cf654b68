//! `dq serve`, without a browser.

use std::process::Command;
use std::time::Instant;

use harness::{Dashboard, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::*;

#[test]
fn the_metrics_pass_promtool_whatever_queues_are_called() {
    let (mut server, mut c) = start();
    bury(&mut c, "q", "a");
    lease(&mut c, "q", "b", "");
    add_hostile_job(&mut c);
    for name in [&b"a\nb"[..], br"a\nb", b"\xff"] {
        redis::cmd("DQ.PUSH").arg((name, "x")).exec(&mut c.0).unwrap();
    }
    let dashboard = Dashboard::start(&server.url(), &[]);
    let metrics = dashboard.get("/metrics");
    for line in
        ["dq_up 1", r#"dq_jobs{queue="q",state="dead"} 1"#, r#"dq_delivered_total{queue="q"} 2"#]
    {
        assert!(metrics.lines().any(|found| found == line), "{line}\n{metrics}");
    }
    assert!(!metrics.contains("dq_oldest_running_seconds{queue=\"q\"} 0\n"));
    let series: Vec<_> =
        metrics.lines().filter_map(|line| Some(line.rsplit_once("} ")?.0)).collect();
    assert_eq!(series.iter().collect::<std::collections::HashSet<_>>().len(), series.len());
    let file = server.dir().join("metrics");
    std::fs::write(&file, &metrics).unwrap();
    output_of(
        Command::new("promtool")
            .args(["check", "metrics"])
            .stdin(std::fs::File::open(file).unwrap()),
    );

    let rules = std::fs::read_to_string(harness::workspace_root().join("cli/alerts.yml")).unwrap();
    let words = rules.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    for name in words.filter(|word| word.starts_with("dq_")) {
        assert!(metrics.contains(&format!("# TYPE {name} ")), "a rule needs {name}");
    }

    server.kill();
    wait_until("it says that Redis is away", || dashboard.get("/metrics").ends_with("dq_up 0\n"));
}

#[test]
fn without_a_password_it_serves_only_loopback() {
    let (server, _) = start();
    // It refuses before it listens.
    let refused = dq(&server.url(), "serve --listen 0.0.0.0:0");
    assert!(refused.code == 2 && refused.notes.contains("DQ_PASSWORD"), "{}", refused.notes);
    let refused = dq(&server.url(), "serve --listen 127.0.0.1:0 --password ''");
    assert!(refused.code == 2 && refused.notes.contains("is empty"), "{}", refused.notes);

    let dashboard = Dashboard::start(&server.url(), &[]);
    for (host, status) in [
        ("localhost:1", 200),
        ("LOCALHOST", 200),
        ("[::1]:1", 200),
        ("evil.example", 403),
        ("localhost.evil.example", 403),
        ("127.0.0.1.evil.example", 403),
    ] {
        for path in ["/", "/metrics"] {
            assert_eq!(dashboard.send("GET", path, &[("Host", host)], "").status, status, "{host}");
        }
    }
}

#[test]
fn with_a_password_every_page_needs_it() {
    let (server, mut c) = start();
    push(&mut c, "q x");
    let dashboard = Dashboard::start(&server.url(), &["--password", "se:cret"]);
    // `any:se:cret`, `any:se` and `se:cret`.
    for (login, status) in [
        ("Basic YW55OnNlOmNyZXQ=", 200),
        ("Basic YW55OnNl", 401),
        ("Basic c2U6Y3JldA==", 401),
        ("", 401),
    ] {
        for path in ["/", "/metrics", "/queue?queue=q"] {
            let headers = [("Authorization", login), ("Host", "ops.example")];
            assert_eq!(dashboard.send("GET", path, &headers, "").status, status, "{login} {path}");
        }
    }
}

#[test]
fn healthz_needs_no_password_and_sigterm_is_handled() {
    let (server, _) = start();
    let mut dashboard = Dashboard::start(&server.url(), &["--password", "secret"]);
    assert_eq!(dashboard.send("GET", "/healthz", &[("Host", "10.0.0.7")], "").status, 200);
    kill_process(Pid::from_child(&dashboard.process), Signal::TERM).unwrap();
    // Process 1 gets no default action, so the signal must end in an ordinary exit.
    assert_eq!(dashboard.process.wait().unwrap().code(), Some(0));
}

#[test]
fn match_limits_ls_the_metrics_and_the_pages() {
    let (server, mut c) = start();
    push(&mut c, "mail:1 x");
    push(&mut c, "other x");
    assert_eq!(dq(&server.url(), "ls --json --match 'mail:*'").json().len(), 1);
    let dashboard = Dashboard::start(&server.url(), &["--match", "mail:*"]);
    for body in ["/", "/metrics"].map(|path| dashboard.get(path)) {
        assert!(body.contains("mail:1") && !body.contains("other"), "{body}");
    }
    let statuses = ["mail:1", "other"]
        .map(|key| dashboard.browse("GET", &format!("queue?queue={key}")).status);
    assert_eq!(statuses, [200, 404]);
}

#[test]
fn many_browsers_load_redis_as_one_does() {
    let (server, mut c) = start();
    bury(&mut c, "q", "a");
    let start = Instant::now();
    let dashboard = Dashboard::start(&server.url(), &[]);
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                for path in ["/", "/queue?queue=q", "/job?queue=q&id=a", "/metrics"].repeat(25) {
                    dashboard.get(path);
                }
            });
        }
    });
    // No answer is kept for less than a second.
    let rounds = start.elapsed().as_secs() + 1;
    for (command, each_round) in
        [("dq.queues", 1), ("dq.stats", 3), ("dq.scan", 6), ("dq.list", 7), ("dq.get", 1)]
    {
        assert!((1..=rounds * each_round).contains(&calls(&mut c, command)), "{command}");
    }
}
