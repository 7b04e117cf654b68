//! The worker with and without prefetch, also on work that prefetch could make slower.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use harness::{Relay, Server};
use redis_dq::{CancellationToken, Failure, Job};

use crate::load::Load;
use crate::peers::{Contender, DqClient};
use crate::report::Goal::AtLeast;
use crate::report::Report;

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    job_count: u64,
    worker_count: usize,
    slot_count: usize,
    batch_size: usize,
    /// Every nth job sleeps for this many milliseconds.
    slow_jobs: Option<(u64, u64)>,
    fails_once: bool,
    group_count: Option<u64>,
    payload_size: usize,
    is_remote: bool,
}

const BASE: Case = Case {
    name: "1 slot",
    job_count: 10_000,
    worker_count: 1,
    slot_count: 1,
    batch_size: 1,
    slow_jobs: None,
    fails_once: false,
    group_count: None,
    payload_size: 100,
    is_remote: false,
};
const REMOTE: Case = Case { job_count: 1000, is_remote: true, ..BASE };
const REMOTE_SLOW: Case = Case { slow_jobs: Some((1, 5)), ..REMOTE };
const WIDE: Case = Case { job_count: 30_000, slot_count: 300, ..BASE };

#[rustfmt::skip]
const CASES: &[Case] = &[
    BASE,
    Case { name: "300 slots", ..WIDE },
    Case { name: "1 slot, batches of 500", job_count: 30_000, batch_size: 500, ..BASE },
    Case { name: "4 workers, 1 job in 10 takes 500 ms", job_count: 200, worker_count: 4, slow_jobs: Some((10, 500)), ..BASE },
    Case { name: "4 workers, 1 job in 500 takes 500 ms", worker_count: 4, slow_jobs: Some((500, 500)), ..BASE },
    Case { name: "500 groups, 1 slot", group_count: Some(500), ..BASE },
    Case { name: "500 groups, 300 slots", group_count: Some(500), ..WIDE },
    Case { name: "1 MiB payloads, 10 slots", job_count: 300, slot_count: 10, payload_size: 1 << 20, ..BASE },
    Case { name: "each job fails once, 10 slots", slot_count: 10, fails_once: true, ..BASE },
    Case { name: "1 ms link, 1 slot", ..REMOTE },
    Case { name: "1 ms link, 5 ms a job, 1 slot", job_count: 200, ..REMOTE_SLOW },
    Case { name: "1 ms link, 5 ms a job, 10 slots", job_count: 2000, slot_count: 10, ..REMOTE_SLOW },
];

#[derive(Default)]
struct Progress {
    started_count: AtomicU64,
    finished_count: AtomicU64,
    busy_micros: AtomicU64,
    is_done: CancellationToken,
}

impl Case {
    async fn handle(self, jobs: &[Job<Vec<u8>>], progress: &Progress) -> Result<(), Failure> {
        if self.fails_once && jobs[0].attempt == 1 {
            return Err(Failure::retry_after(Duration::ZERO, "on purpose"));
        }
        if let Some((interval, millis)) = self.slow_jobs
            && progress.started_count.fetch_add(1, Relaxed).is_multiple_of(interval)
        {
            let start = Instant::now();
            tokio::time::sleep(Duration::from_millis(millis)).await;
            progress.busy_micros.fetch_add(start.elapsed().as_micros() as u64, Relaxed);
        }
        let job_count = jobs.len() as u64;
        if progress.finished_count.fetch_add(job_count, Relaxed) + job_count == self.job_count {
            progress.is_done.cancel();
        }
        Ok(())
    }

    /// Thousands of jobs a second, and the percentage of the slots' time in slow handlers.
    fn measure(self, client: &mut DqClient, max_prefetch: usize) -> [f64; 2] {
        let load = Load::standard(self.job_count as usize).with(|number, job| {
            job.delay = 0;
            job.group = self.group_count.map(|count| (number % count).to_string());
        });
        client.push(&Load { payload: vec![b'x'; self.payload_size], ..load });
        let (progress, start) = (Arc::new(Progress::default()), Instant::now());
        let workers = (0..self.worker_count).map(|_| {
            let shared = progress.clone();
            let handler = async move |jobs: Vec<_>| self.handle(&jobs, &shared).await;
            let worker = client.queue.batch_worker(self.batch_size, Duration::ZERO, handler);
            let worker = worker.concurrency(self.slot_count).prefetch(max_prefetch);
            worker.run_until(progress.is_done.cancelled())
        });
        client.runtime.block_on(try_join_all(workers)).unwrap();
        let micros = start.elapsed().as_micros() as f64;
        let slot_micros = micros * (self.worker_count * self.slot_count) as f64;
        let busy_share = progress.busy_micros.load(Relaxed) as f64 / slot_micros;
        let busy_percentage = self.slow_jobs.map_or(f64::NAN, |_| 100.0 * busy_share);
        [1000.0 * self.job_count as f64 / micros, busy_percentage]
    }
}

pub fn run(report: &mut Report) {
    let server = Server::start();
    let relay = Relay::start(&server);
    relay.delay_requests(Duration::from_millis(1));
    let mut clients = [server.port(), relay.port()].map(|port| DqClient::through(&server, port));
    let rounds = report.rounds(|| {
        let measure_row = |case: &Case| {
            let client = &mut clients[usize::from(case.is_remote)];
            let [with, without] = [usize::MAX, 0].map(|limit| case.measure(client, limit));
            [with[0], without[0], with[0] / without[0], with[1]]
        };
        CASES.iter().map(measure_row).collect()
    });
    let header = "work | 1000/s | with `prefetch(0)` | ratio | slots busy, %";
    report.table(header, CASES.iter().map(|case| case.name), &rounds);
    for (row, case) in
        CASES.iter().enumerate().filter(|(_, it)| it.is_remote && it.slow_jobs.is_some())
    {
        report.target(
            &format!("slots busy, %: {}", case.name),
            rounds.each(|it| it[row][3]),
            AtLeast(95.0),
        );
    }
}
