//! What each subcommand of `dq` takes, from its start to its exit, and what it costs the server.

use std::fs::File;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use harness::{Conn, Dashboard, Server};

use crate::load::Cost;
use crate::report::Goal::AtMost;
use crate::report::Report;

const HEADER: &str = "ms | server ms | MB from the server";

pub fn run(report: &mut Report) {
    errors(report);
    many_queues(report);
    subcommands(report);
}

fn measure(server: &Server, work: impl FnOnce()) -> [f64; 3] {
    let sent = || server.conn().info::<f64>("total_net_output_bytes");
    let before = sent();
    let Cost { cpu, wall } = Cost::of(server.pid(), work);
    [wall / 1000.0, cpu / 1000.0, (sent() - before) / 1e6]
}

/// Import reads what export wrote.
pub fn dq(server: &Server, line: &str) -> [f64; 3] {
    let (mut dq, file) = (harness::dq(), server.dir().join("export"));
    dq.args(line.split(' '))
        .args(["--url", &server.url()])
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    match line.split(' ').next() {
        Some("export") => _ = dq.stdout(File::create(file).unwrap()),
        Some("import") => _ = dq.stdin(File::open(file).unwrap()),
        _ => {}
    }
    measure(server, || assert!(dq.status().unwrap().success(), "{line}"))
}

fn add_dead_jobs(conn: &mut Conn, jobs: usize, payload: &[u8]) {
    for start in (0..jobs).step_by(100) {
        let mut steps = redis::pipe();
        for id in start..jobs.min(start + 100) {
            steps.cmd("DQ.PUSH").arg(("q", payload, "ID", id, "AT", 1_700_000_000, "TTL", "1h"));
        }
        steps.cmd("DQ.POP").arg("q").exec(&mut conn.0).unwrap();
    }
}

fn errors(report: &mut Report) {
    let servers = [100, 200_000].map(|bytes| {
        let server = Server::start();
        add_dead_jobs(&mut server.conn(), 20_000, &vec![b'x'; bytes]);
        server
    });
    let rows = report.rounds(|| servers.iter().map(|server| dq(server, "errors q")).collect());
    report.table(
        &format!("`dq errors` on 20,000 dead jobs | {HEADER}"),
        ["of 100 bytes", "of 200 KB"],
        &rows,
    );
    report.target("dq errors: MB moved for 200 KB jobs", rows.each(|it| it[1][2]), AtMost(10.0));
    report.target(
        "dq errors: time, 200 KB / 100 bytes",
        rows.each(|it| it[1][0] / it[0][0]),
        AtMost(2.0),
    );
}

fn many_queues(report: &mut Report) {
    let servers = [0, 1_000_000].map(|other_keys| {
        let server = Server::start();
        let mut conn = server.conn();
        conn.run(format!("DEBUG POPULATE {other_keys}"));
        (0..10_000).for_each(|queue| conn.fill(&format!("q{queue}"), 3, "", "1h"));
        server
    });
    let rows = report.rounds(|| {
        let both = |server: &Server| {
            let ls = dq(server, "ls");
            let dashboard = Dashboard::start(&server.url(), &[]);
            // Once its first reading is too old to be shared, and before it takes the next.
            dashboard.get("/");
            sleep(Duration::from_millis(1100));
            [ls, measure(server, || _ = dashboard.get("/metrics"))]
        };
        servers.iter().flat_map(both).collect()
    });
    let names = ["`dq ls`", "a scrape", "`dq ls` beside a million keys", "a scrape beside them"];
    report.table(&format!("10,000 queues | {HEADER}"), names, &rows);
    for (row, what) in ["dq ls", "a scrape"].into_iter().enumerate() {
        let ratio = rows.each(|it| it[row + 2][0] / it[row][0]);
        report.target(&format!("{what}: beside a million keys / alone"), ratio, AtMost(1.25));
    }
}

fn subcommands(report: &mut Report) {
    let lines = [
        "ls",
        "show q 7",
        "pause q",
        "resume q",
        "jobs q",
        "jobs q --json",
        "errors q",
        "export q",
        "import copy",
        "redrive q",
        "purge q --id * --yes",
        "purge copy --yes",
    ];
    let server = Server::start();
    let rows = report.rounds(|| {
        let [small, large] = [100, 200_000].map(|jobs| {
            add_dead_jobs(&mut server.conn(), jobs, &[b'x'; 100]);
            lines.map(|line| dq(&server, line))
        });
        small.iter().zip(large).map(|(small, large)| [small[0], large[0], large[1]]).collect()
    });
    let header = "subcommand | ms on 100 dead jobs | on 200,000 | server ms of that";
    report.table(header, lines.map(|line| format!("`dq {line}`")), &rows);
}
