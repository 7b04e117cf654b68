//! `dq work` beside BullMQ's worker in Node, and beside starting a process.

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::Server;

use crate::load::{Handler, Load};
use crate::peers::{Contender, ExternalQueue, Service};
use crate::report::Goal::{AtLeast, AtMost};
use crate::report::Report;

const POST_COUNT: usize = 30_000;
const COMMAND_COUNT: usize = 2000;

/// Seconds from the start of `dq work` until it has acked `job_count` jobs.
fn time_work(server: &Server, job_count: usize, arguments: &[&str]) -> f64 {
    let mut conn = server.conn();
    conn.run("FLUSHALL");
    conn.fill("q", job_count, "", "0");
    let (mut dq, start) = (harness::dq(), Instant::now());
    let mut worker =
        dq.args(["--url", &server.url(), "work", "q"]).args(arguments).spawn().unwrap();
    while conn.get::<bool>("EXISTS q") && worker.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(5));
    }
    let seconds = start.elapsed().as_secs_f64();
    worker.kill().unwrap();
    worker.wait().unwrap();
    conn.expect("EXISTS q", "0");
    seconds
}

fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn run(report: &mut Report) {
    let (server, port) = (Server::start(), harness::Port::reserve());
    let script = "require('http').createServer((request, response) => request.resume().on('end', () => response.end())).listen(process.argv[1], '127.0.0.1')";
    let mut endpoint =
        Command::new("node").args(["--eval", script, &port.number.to_string()]).spawn().unwrap();
    harness::wait_until("the endpoint listens", || {
        std::net::TcpStream::connect(("127.0.0.1", port.number)).is_ok()
    });
    let (url, mut bullmq) =
        (format!("http://127.0.0.1:{}", port.number), ExternalQueue::bullmq(&server));
    let rows = report.rounds(|| {
        let ours = time_work(&server, POST_COUNT, &["--concurrency", "10", "--post", &url]);
        bullmq.push(&Load::standard(POST_COUNT).with(|_, job| job.delay = 0));
        let theirs = time(|| bullmq.drain_with(POST_COUNT, 10, Handler::Empty));
        vec![[ours, theirs].map(|seconds| POST_COUNT as f64 / seconds / 1000.0)]
    });
    endpoint.kill().unwrap();
    endpoint.wait().unwrap();
    report.table(
        "10 slots | `--post` to Node, 1000/s | BullMQ in Node, 1000/s",
        ["a handler that does nothing"],
        &rows,
    );
    report.target("dq work --post / BullMQ", rows.each(|it| it[0][0] / it[0][1]), AtLeast(1.0));

    let rows = report.rounds(|| {
        let run_process =
            |_| assert!(Command::new("true").stdin(Stdio::piped()).status().unwrap().success());
        let seconds = [
            time_work(&server, COMMAND_COUNT, &["--", "true"]),
            time(|| (0..COMMAND_COUNT).for_each(run_process)),
        ];
        vec![seconds.map(|seconds| 1000.0 * seconds / COMMAND_COUNT as f64)]
    });
    report.table(
        "1 slot | ms a job | ms to start the process alone",
        ["the command `true`"],
        &rows,
    );
    report.target(
        "a command's cost beyond its process, ms",
        rows.each(|it| it[0][0] - it[0][1]),
        AtMost(1.0),
    );
}
