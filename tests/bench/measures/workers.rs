//! DQ's worker beside those of the fastest peers, at each concurrency.

use std::thread::sleep;
use std::time::Duration;

use harness::Server;

use crate::load::{Cost, Handler, LONGEST_DELAY, Load};
use crate::peers::{Contender, DqClient, ExternalQueue, Service};
use crate::report::Goal::AtLeast;
use crate::report::Report;

const JOB_COUNT: usize = 30_000;

/// The longest delay in milliseconds, the slots, and the target ratio to the faster peer.
const CASES: [(u64, usize, f64); 6] = [
    (LONGEST_DELAY, 1, 2.0),
    (LONGEST_DELAY, 10, 2.0),
    (LONGEST_DELAY, 300, 2.0),
    (0, 1, 1.25),
    (0, 10, 1.25),
    (0, 300, 2.0),
];

/// Thousands of jobs a second.
fn measure_drain(
    server: &Server,
    queue: &mut (impl Contender + Service),
    job_count: usize,
    (max_delay, slot_count, _): (u64, usize, f64),
) -> f64 {
    server.conn().run("FLUSHALL");
    queue.push(&Load::standard(job_count).with(|_, job| job.delay = job.delay.min(max_delay)));
    sleep(Duration::from_millis(max_delay + 2));
    let cost = Cost::of(server.pid(), || queue.drain_with(job_count, slot_count, Handler::Empty));
    queue.wait_until_stopped();
    1000.0 * job_count as f64 / cost.wall
}

pub fn run(report: &mut Report) {
    let server = Server::start();
    let mut dq = DqClient::new(&server);
    let (mut chasquimq, mut apalis) =
        (ExternalQueue::chasquimq(&server), ExternalQueue::apalis(&server));
    let rounds = report.rounds(|| {
        let measure_row = |case| {
            let dq = measure_drain(&server, &mut dq, JOB_COUNT, case);
            let chasquimq = measure_drain(&server, &mut chasquimq, JOB_COUNT, case);
            let apalis = measure_drain(&server, &mut apalis, ExternalQueue::MAX_APALIS_JOBS, case);
            [dq, chasquimq, apalis, dq / chasquimq.max(apalis)]
        };
        CASES.map(measure_row).into()
    });
    let names = CASES.map(|(max_delay, slot_count, _)| {
        format!("{}, concurrency {slot_count}", if max_delay > 0 { "delayed" } else { "no delay" })
    });
    let header = "jobs | DQ, 1000/s | ChasquiMQ, 1000/s | apalis, 1000/s | DQ / the faster";
    report.table(header, &names, &rounds);
    for (row, (name, (.., goal))) in names.iter().zip(CASES).enumerate() {
        let name = format!("DQ / the faster of ChasquiMQ and apalis: {name}");
        report.target(&name, rounds.each(|it| it[row][3]), AtLeast(goal));
    }
}
