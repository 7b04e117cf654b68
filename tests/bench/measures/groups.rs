//! What groups cost: beside plain jobs and GroupMQ, and however a million jobs are grouped.

use harness::Server;

use super::micros_a_call;
use crate::load::{BATCH, Load};
use crate::peers::{Contender, DqClient, DqRaw, ExternalQueue};
use crate::report::Goal::{AtLeast, AtMost};
use crate::report::Report;

const GROUPS: u64 = 500;
const BACKLOG: u64 = 1_000_000;

pub fn run(report: &mut Report) {
    beside_others(report);
    however_grouped(report);
}

/// Jobs that are due now, with these numbers, dealt out to so many groups.
pub fn grouped(numbers: std::ops::Range<u64>, groups: u64) -> Load {
    Load::standard(numbers.clone().count()).with(|index, job| {
        let number = numbers.start + index;
        (job.id, job.delay) = (format!("j{number}"), 0);
        job.group = Some(format!("tenant:{}", number % groups));
    })
}

fn beside_others(report: &mut Report) {
    let server = Server::start();
    let load = grouped(0..30_000, GROUPS);
    let plain = load.clone().with(|_, job| job.group = None);
    let mut contenders: [(_, Box<dyn Contender>); 4] = [
        ("DQ, a command a job", Box::new(DqRaw::new(&server, 1))),
        ("DQ, 100 jobs a command", Box::new(DqRaw::new(&server, BATCH))),
        ("DQ, Rust client", Box::new(DqClient::new(&server))),
        ("GroupMQ", Box::new(ExternalQueue::groupmq(&server))),
    ];
    let rows = report.rounds(|| {
        let measure = |(name, contender): &mut (&str, Box<dyn Contender>)| {
            let without = (*name != "GroupMQ").then(|| plain.live(&mut **contender).cpu);
            let life = load.live(&mut **contender);
            server.conn().run("FLUSHALL");
            [without.unwrap_or(f64::NAN), life.cpu, 1000.0 / (life.push + life.drain)]
        };
        contenders.iter_mut().map(measure).collect()
    });
    let header = "queue | server µs, plain job | in 500 groups | grouped jobs, 1000/s";
    report.table(header, contenders.iter().map(|(name, _)| name), &rows);
    for (row, (name, _)) in contenders.iter().enumerate().take(3) {
        report.target(
            &format!("CPU: grouped / plain, {name}"),
            rows.each(|it| it[row][1] / it[row][0]),
            AtMost(2.5),
        );
    }
    report.target(
        "CPU: GroupMQ / DQ, Rust client",
        rows.each(|it| it[3][1] / it[2][1]),
        AtLeast(7.0),
    );
}

fn however_grouped(report: &mut Report) {
    // With as many groups as there are numbers, each job has its own.
    let shapes = [("1", 1), ("1,000", 1000), ("1,000,000", u64::MAX)];
    let queues = shapes.map(|(_, groups)| {
        let server = Server::start();
        let before: f64 = server.conn().info("used_memory");
        for start in (0..BACKLOG).step_by(100_000) {
            DqRaw::new(&server, BATCH).push(&grouped(start..start + 100_000, groups));
        }
        ((server.conn().info::<f64>("used_memory") - before) / BACKLOG as f64, groups, server)
    });
    let mut next = BACKLOG;
    let rows = report.rounds(|| {
        next += 10_000;
        let row = |(bytes, groups, server): &(f64, u64, Server)| {
            let life = life_micros(server, &grouped(next - 10_000..next, *groups));
            [life, purge_micros(server), *bytes]
        };
        queues.iter().map(row).collect()
    });
    let header = "groups of a million jobs | µs in PUSH, POP and ACK | µs to cancel a group of ten | bytes a job";
    report.table(header, shapes.map(|(name, _)| name), &rows);
    for (column, what) in ["a job's life", "cancelling ten"].into_iter().enumerate() {
        let spread = rows.each(|it| {
            let figures = || it.iter().map(|row| row[column]);
            figures().fold(0.0, f64::max) / figures().fold(f64::MAX, f64::min)
        });
        report.target(&format!("{what}: slowest grouping / fastest"), spread, AtMost(2.0));
    }
}

/// One group gives one job at a time, so all are drained that way, and timed by the server.
fn life_micros(server: &Server, load: &Load) -> f64 {
    server.conn().run("CONFIG RESETSTAT");
    let mut queue = DqRaw::new(server, 1);
    queue.push(load);
    load.jobs.iter().for_each(|_| queue.drain(1));
    ["DQ.PUSH", "DQ.POP", "DQ.ACK"].into_iter().map(|command| micros_a_call(server, command)).sum()
}

fn purge_micros(server: &Server) -> f64 {
    let mut conn = server.conn();
    DqRaw::new(server, BATCH).push(&Load::standard(10_000).with(|number, job| {
        (job.id, job.group) = (format!("c{number}"), Some(format!("leaving:{}", number % 1000)));
    }));
    conn.run("CONFIG RESETSTAT");
    for group in 0..1000 {
        conn.expect(format!("DQ.PURGE q ALL GROUP leaving:{group}"), "10 0");
    }
    micros_a_call(server, "DQ.PURGE")
}
