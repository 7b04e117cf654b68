//! How long after its due time a job reaches the consumer's code.

use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::{Duration, Instant, SystemTime};

use harness::Server;

use crate::load::{BATCH, Load};
use crate::peers::*;
use crate::plots;
use crate::report::Goal::{AtLeast, AtMost};
use crate::report::{Report, quantile};

/// On an idle server all jobs are pushed beforehand, to fall due at the light rate.
const IDLE_RATE: f64 = 1e9;
const LIGHT_RATE: f64 = 50.0;
const SECONDS: f64 = 2.0;

/// Runs so many jobs a second, and returns each one's lateness in microseconds.
type Flow = fn(&Server, &Load, f64) -> Vec<f64>;

fn late_by(due_millis: u64) -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as f64 - due_millis as f64 * 1000.0
}

/// Pushes at an even rate while `consume` runs.
fn beside<R>(
    mut producer: impl Contender + Send,
    load: &Load,
    rate: f64,
    consume: impl FnOnce() -> R,
) -> R {
    thread::scope(|threads| {
        threads.spawn(move || {
            let (start, mut sent) = (Instant::now(), 0);
            while sent < load.jobs.len() {
                let until = load.jobs.len().min((start.elapsed().as_secs_f64() * rate) as usize);
                let (jobs, payload) = (load.jobs[sent..until].to_vec(), load.payload.clone());
                producer.push(&Load { jobs, payload, ..*load });
                sent = until;
                sleep(Duration::from_secs_f64(rate.recip().max(0.001)));
            }
        });
        consume()
    })
}

fn raw(server: &Server, load: &Load, rate: f64) -> Vec<f64> {
    let (mut conn, mut lateness) = (server.conn(), Vec::new());
    beside(DqRaw::new(server, BATCH), load, rate, || {
        while lateness.len() < load.jobs.len() {
            let jobs = conn.pop(format!("q BLOCK 0 COUNT {CONCURRENCY}"));
            lateness.extend(jobs.iter().map(|job| late_by(job.due as u64)));
            let receipts = Vec::from_iter(jobs.iter().map(|job| &job.receipt));
            command(("DQ.ACK", "q", receipts)).exec(&mut conn.0).unwrap();
        }
    });
    lateness
}

fn worker(server: &Server, load: &Load, rate: f64) -> Vec<f64> {
    measure_worker(&DqClient::new(server), server, load, rate)
}

fn worker_without_prefetch(server: &Server, load: &Load, rate: f64) -> Vec<f64> {
    measure_worker(&DqClient { max_prefetch: 0, ..DqClient::new(server) }, server, load, rate)
}

fn measure_worker(client: &DqClient, server: &Server, load: &Load, rate: f64) -> Vec<f64> {
    let lateness = Arc::new(Mutex::new(Vec::new()));
    let seen = lateness.clone();
    beside(DqRaw::new(server, BATCH), load, rate, || {
        client.work(load.jobs.len(), move |job| {
            let due = job.due.duration_since(SystemTime::UNIX_EPOCH).unwrap();
            let late = late_by(due.as_millis() as u64);
            seen.lock().unwrap().push(late);
        });
    });
    std::mem::take(&mut lateness.lock().unwrap())
}

fn polling(server: &Server, load: &Load, rate: f64) -> Vec<f64> {
    let (mut consumer, mut lateness) = (Polling::new(server), Vec::new());
    beside(Polling::new(server), load, rate, || {
        while lateness.len() < load.jobs.len() {
            sleep(Duration::from_millis(100));
            lateness.extend(consumer.poll().into_iter().map(late_by));
        }
    });
    lateness
}

fn bullmq(server: &Server, load: &Load, rate: f64) -> Vec<f64> {
    ExternalQueue::bullmq(server).flow(load, rate)
}

/// BullMQ waits in a blocking command, whose timeout the server checks `hz` times a second.
fn bullmq_at_hz_500(server: &Server, load: &Load, rate: f64) -> Vec<f64> {
    server.conn().run("CONFIG SET hz 500");
    let lateness = bullmq(server, load, rate);
    server.conn().run("CONFIG SET hz 10");
    lateness
}

fn chasquimq(server: &Server, load: &Load, rate: f64) -> Vec<f64> {
    ExternalQueue::chasquimq(server).flow(load, rate)
}

fn apalis(server: &Server, load: &Load, rate: f64) -> Vec<f64> {
    ExternalQueue::apalis(server).flow(load, rate)
}

fn beanstalkd(_: &Server, load: &Load, _: f64) -> Vec<f64> {
    Beanstalkd::start().lateness(load.jobs.len())
}

pub fn run(report: &mut Report) -> anyhow::Result<()> {
    let server = Server::start();
    let half_load = |contender: &mut dyn Contender| {
        let life = Load::standard(30_000).live(contender);
        0.5e6 / (life.push + life.drain)
    };
    let (dq_rate, bullmq_rate) = (
        half_load(&mut DqRaw::new(&server, BATCH)),
        half_load(&mut ExternalQueue::bullmq(&server)),
    );
    let chasquimq_rate = half_load(&mut ExternalQueue::chasquimq(&server));
    let apalis_rate = ExternalQueue::MAX_APALIS_JOBS as f64 / 2.0;
    let cases: [(&str, Flow, f64); _] = [
        ("DQ, raw", raw, IDLE_RATE),
        ("DQ, Rust worker", worker, IDLE_RATE),
        ("BullMQ", bullmq, IDLE_RATE),
        ("BullMQ, hz 500", bullmq_at_hz_500, IDLE_RATE),
        ("beanstalkd", beanstalkd, IDLE_RATE),
        ("Polling every 100 ms", polling, IDLE_RATE),
        ("ChasquiMQ", chasquimq, IDLE_RATE),
        ("apalis", apalis, IDLE_RATE),
        ("DQ, raw, light load", raw, LIGHT_RATE),
        ("BullMQ, light load", bullmq, LIGHT_RATE),
        ("BullMQ, hz 500, light load", bullmq_at_hz_500, LIGHT_RATE),
        ("DQ, raw, half load", raw, dq_rate),
        ("DQ, Rust worker, half load", worker, dq_rate),
        ("DQ, Rust worker, half load, no prefetch", worker_without_prefetch, dq_rate),
        ("ChasquiMQ, half load", chasquimq, chasquimq_rate),
        ("apalis, half load", apalis, apalis_rate),
        ("BullMQ, half load", bullmq, bullmq_rate),
        ("BullMQ, hz 500, half load", bullmq_at_hz_500, bullmq_rate),
    ];
    let mut samples = cases.map(|(name, ..)| (name, Vec::new()));
    for _ in 0..report.repeats {
        for ((_, flow, rate), (_, samples)) in cases.iter().zip(&mut samples) {
            server.conn().run("FLUSHALL");
            let load = match *rate {
                IDLE_RATE => Load::standard((LIGHT_RATE * SECONDS) as usize)
                    .with(|_, job| job.delay = 200 + fastrand::u64(..(SECONDS * 1000.0) as u64)),
                rate => Load::standard((rate * SECONDS) as usize).with(|_, job| job.delay += 100),
            };
            samples.extend(flow(&server, &load, *rate).iter().map(|micros| micros / 1000.0));
        }
    }

    let row = |((_, samples), (.., rate)): (&mut (_, Vec<f64>), (_, _, f64))| {
        let [p50, p99, max] = [0.5, 0.99, 1.0].map(|share| quantile(samples, share));
        [
            if rate == IDLE_RATE { 0.0 } else { rate },
            p50,
            p99,
            max,
            samples.iter().filter(|late| **late < 0.0).count() as f64,
        ]
    };
    let rows: Vec<_> = samples.iter_mut().zip(cases).map(row).collect();
    report.table(
        "lateness | pushes a second | p50, ms | p99, ms | max, ms | early jobs",
        cases.map(|case| case.0),
        &rows,
    );
    let is_early =
        |(case, row): (&(&str, _, _), &[f64; 5])| case.0.starts_with("DQ") && row[4] > 0.0;
    anyhow::ensure!(!cases.iter().zip(&rows).any(is_early), "DQ delivered a job early");
    for (what, (one, other), goal) in
        [("BullMQ at hz 500 / DQ", (3, 0), AtLeast(2.0)), ("worker / raw", (1, 0), AtMost(1.5))]
    {
        report.target(
            &format!("median lateness: {what}"),
            vec![rows[one][1] / rows[other][1]],
            goal,
        );
    }
    plots::lateness(&report.plots, &samples[..6])
}
