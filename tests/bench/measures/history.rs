//! What headers, hooks and retention cost.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::Server;
use redis_dq::ClientBuilder;

use super::stalls::pings_during;
use crate::load::{Cost, Load};
use crate::peers::{Contender, DqClient, Service};
use crate::report::Goal::AtLeast;
use crate::report::Report;

const PUSH_COUNT: usize = 100_000;

pub fn run(report: &mut Report) {
    measure_headers(report);
    measure_retention(report);
    measure_expiry(report);
}

fn add_trace_context(builder: ClientBuilder) -> ClientBuilder {
    let span_id = AtomicU64::new(1);
    builder.on_push(move |headers| {
        let id = span_id.fetch_add(1, Ordering::Relaxed);
        headers.insert("traceparent", format!("00-{id:032x}-{id:016x}-01"));
    })
}

fn measure_headers(report: &mut Report) {
    let server = Server::start();
    let rows = report.rounds(|| {
        let measure = |configure: fn(ClientBuilder) -> ClientBuilder| {
            server.conn().run("FLUSHALL");
            let mut client = DqClient::with_builder(&server, server.port(), configure);
            client.push_each(64, 64, 0);
            let Cost { cpu, wall } = Cost::of(server.pid(), || client.push_each(PUSH_COUNT, 64, 0));
            [1000.0 * PUSH_COUNT as f64 / wall, cpu / PUSH_COUNT as f64]
        };
        vec![measure(|builder| builder), measure(add_trace_context)]
    });
    report.table(
        "pushes from 64 tasks | 1000/s | server µs a job",
        ["no header", "a `traceparent` each"],
        &rows,
    );
    report.target(
        "push rate: a header each / none",
        rows.each(|it| it[1][0] / it[0][0]),
        AtLeast(0.8),
    );
}

fn measure_retention(report: &mut Report) {
    let (server, load) = (Server::start(), Load::standard(100_000));
    let (mut conn, retentions) = (server.conn(), ["none", "1h"]);
    let rows = report.rounds(|| {
        let measure = |retention| {
            conn.run("FLUSHALL");
            conn.run(format!("DQ.CONFIG q retention {retention}"));
            let before: f64 = conn.info("used_memory");
            let life = load.live(&mut DqClient::new(&server));
            [life.cpu, (conn.info::<f64>("used_memory") - before).max(0.0) / load.jobs.len() as f64]
        };
        retentions.map(measure).into()
    });
    report.table("`retention` | server µs a job | bytes an acked job", retentions, &rows);
}

/// The server is suspended until all have expired, so that they are removed at once.
fn measure_expiry(report: &mut Report) {
    const RETENTION: Duration = Duration::from_secs(20);
    let rows = report.rounds(|| {
        let server = Server::start();
        let mut conn = server.conn();
        conn.run(format!("DQ.CONFIG q retention {}", RETENTION.as_millis()));
        conn.fill("q", 1_000_000, "", "0");
        DqClient::new(&server).drain(1_000_000);
        let job_count: u64 = conn.get("ZCARD q");
        server.freeze();
        sleep(RETENTION);
        server.thaw();
        let start = Instant::now();
        let [longest, p99] = pings_during(&server, || {
            while conn.get::<bool>("EXISTS q") {
                sleep(Duration::from_millis(10));
            }
        });
        vec![[job_count as f64, start.elapsed().as_secs_f64(), longest, p99]]
    });
    report.table(
        "retained jobs that expire | count | seconds | longest PING, ms | p99, ms",
        ["at once"],
        &rows,
    );
}
