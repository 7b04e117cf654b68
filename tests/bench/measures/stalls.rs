//! How long other clients wait while a queue has a mass of work.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use harness::{Server, now_ms, wait_until};

use super::micros_a_call;
use crate::load::{BATCH, Load};
use crate::peers::*;
use crate::report::Goal::{AtLeast, AtMost};
use crate::report::{Report, quantile};

const JOBS: usize = 500_000;

/// The longest PING and the 99th percentile while `work` runs, in milliseconds.
pub fn pings_during(server: &Server, work: impl FnOnce()) -> [f64; 2] {
    let (done, mut conn, mut waits) = (AtomicBool::new(false), server.conn(), Vec::new());
    thread::scope(|threads| {
        threads.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                let start = Instant::now();
                conn.run("PING");
                waits.push(start.elapsed().as_secs_f64() * 1000.0);
                sleep(Duration::from_micros(500));
            }
        });
        work();
        done.store(true, Ordering::Relaxed);
    });
    [1.0, 0.99].map(|share| quantile(&mut waits, share))
}

/// Jobs that all fall due at one moment, which has just passed.
fn filled(jobs: usize, options: &str) -> Server {
    let server = Server::start();
    server.conn().fill("q", jobs, &format!("AT {options}"), &now_ms().to_string());
    server
}

fn due() -> [f64; 2] {
    let server = filled(JOBS, "");
    let mut consumer = DqClient::new(&server);
    pings_during(&server, || consumer.drain(JOBS))
}

fn expired() -> [f64; 2] {
    let server = filled(JOBS, "TTL 1");
    server.conn().run("DQ.PUSH q last");
    pings_during(&server, || drop(server.conn().pop_one("q BLOCK 0")))
}

fn last_leases_end() -> [f64; 2] {
    let server = filled(JOBS, "ATTEMPTS 1");
    let (mut conn, end) = (server.conn(), now_ms() + 8000);
    for _ in 0..JOBS / 1000 {
        conn.run(format!("DQ.POP q COUNT 1000 LEASE {}", end - now_ms()));
    }
    conn.run(format!("DQ.PUSH q last AT {}", end + 100));
    sleep(Duration::from_millis((end - now_ms()) as u64));
    pings_during(&server, || drop(conn.pop_one("q BLOCK 0")))
}

fn swept() -> [f64; 2] {
    let server = filled(JOBS, "");
    let mut conn = server.conn();
    // The removal is Redis's own work, and stalls it with or without DQ.
    conn.run("ZREMRANGEBYRANK q 1 -1");
    pings_during(&server, || wait_until("it is swept", || conn.get::<u64>("HLEN q:dq{q}") == 1))
}

/// Stops after a tenth of the jobs, as the rest take minutes and stall no longer.
fn bullmq() -> [f64; 2] {
    let server = Server::start();
    let mut bullmq = ExternalQueue::bullmq(&server);
    bullmq.push(&Load::standard(JOBS));
    sleep(Duration::from_millis(200));
    pings_during(&server, || bullmq.drain(JOBS / 10))
}

/// Microseconds for a POP of 1,000 from 300,000 due, and for a ZADD of 1,000 to as many.
fn pop_and_zadd() -> [f64; 2] {
    let server = Server::start();
    let (mut conn, mut producer) = (server.conn(), DqRaw::new(&server, BATCH));
    let load = Load::standard(300_000);
    producer.push(&load);
    conn.run("COPY q plain");
    sleep(Duration::from_millis(200));
    for round in 0..20 {
        conn.run("DQ.POP q COUNT 1000");
        let now = now_ms();
        let members =
            (0..1000).map(|member| (now + fastrand::i64(1..=200), format!("n{round}:{member}")));
        command(("ZADD", "plain", Vec::from_iter(members))).exec(&mut conn.0).unwrap();
    }
    ["DQ.POP", "ZADD"].map(|command| micros_a_call(&server, command))
}

pub fn run(report: &mut Report) {
    let rows = report.rounds(|| vec![due(), expired(), last_leases_end(), swept(), bullmq()]);
    let names = [
        "DQ: due",
        "DQ: past their TTL",
        "DQ: last leases end",
        "DQ: left to sweep",
        "BullMQ: due",
    ];
    report.table("500,000 jobs at once | longest PING, ms | p99, ms", names, &rows);
    let worst = |rows: &[[f64; 2]]| rows[..4].iter().map(|row| row[0]).fold(0.0, f64::max);
    report.target(
        "longest stall: BullMQ / DQ's worst",
        rows.each(|it| it[4][0] / worst(it)),
        AtLeast(100.0),
    );

    let rows = report.rounds(|| vec![pop_and_zadd()]);
    report.table("1,000 at once | DQ.POP, µs | ZADD, µs", ["of 300,000"], &rows);
    report.target(
        "time: POP of 1,000 / ZADD of 1,000",
        rows.each(|it| it[0][0] / it[0][1]),
        AtMost(5.0),
    );
}
