//! What a group's rate and pause cost, and listing groups.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use harness::Server;

use super::groups::grouped;
use super::operating::dq;
use crate::load::{BATCH, Cost};
use crate::peers::{Contender, DqClient, DqRaw};
use crate::report::Goal::AtMost;
use crate::report::{Report, quantile};

const GROUP_COUNT: u64 = 10_000;

pub fn run(report: &mut Report) {
    measure_rate(report);
    measure_waiting_groups(report);
}

/// At 40 a second, every job but a group's first waits for its token.
fn measure_rate(report: &mut Report) {
    let (server, load) = (Server::start(), grouped(0..30_000, 500));
    let rates = ["none", "1000/s", "40/s"];
    let rows = report.rounds(|| {
        let measure = |rate| {
            server.conn().run("FLUSHALL");
            server.conn().run(format!("DQ.CONFIG q grouprate {rate}"));
            let life = load.live(&mut DqClient::new(&server));
            [life.cpu, 1000.0 / life.drain]
        };
        rates.map(measure).into()
    });
    report.table("`grouprate` of 500 groups | server µs a job | drained, 1000/s", rates, &rows);
    for (row, rate) in rates.iter().enumerate().skip(1) {
        report.target(
            &format!("CPU: {rate} / no rate"),
            rows.each(|it| it[row][0] / it[0][0]),
            AtMost(1.3),
        );
    }
}

fn measure_waiting_groups(report: &mut Report) {
    let server = Server::start();
    let mut conn = server.conn();
    conn.run("DQ.CONFIG q grouprate 1/h");
    conn.run("DQ.CONFIG q GROUP free rate unlimited");
    for group in (0..GROUP_COUNT).step_by(2) {
        conn.run(format!("DQ.CONFIG q GROUP tenant:{group} paused yes"));
    }
    for start in (0..1_000_000).step_by(100_000) {
        DqRaw::new(&server, BATCH).push(&grouped(start..start + 100_000, GROUP_COUNT));
    }
    while !conn.pop("q COUNT 1000 NOACK").is_empty()
        || conn.info::<u64>("dq_pending_maintenance") > 0
    {}

    let rows = report.rounds(|| {
        let mut lateness = Vec::from_iter((0..500).map(|_| {
            conn.run("DQ.PUSH q x GROUP free DELAY 2");
            let due = conn.pop_one("q BLOCK 0 NOACK").due as f64;
            SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() * 1000.0 - due
        }));
        let waiter = server.waiter("q BLOCK 0");
        let idle = Cost::of(server.pid(), || sleep(Duration::from_secs(1)));
        drop(waiter);
        let [groups, jobs] = ["groups q", "jobs q"].map(|line| dq(&server, line)[0]);
        vec![[quantile(&mut lateness, 0.99), idle.cpu / 1000.0, groups, jobs]]
    });
    let header = "a million jobs | p99 lateness of another group, ms | idle server, ms of CPU a second | `dq groups`, ms | `dq jobs`, ms";
    report.table(header, ["in 10,000 paused or limited groups"], &rows);
    report.target("p99 lateness beside them, ms", rows.each(|it| it[0][0]), AtMost(5.0));
    report.target("dq groups / dq jobs", rows.each(|it| it[0][2] / it[0][3]), AtMost(0.25));
}
