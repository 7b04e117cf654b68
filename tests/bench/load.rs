//! The jobs that are pushed, and what their life costs.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::peers::Contender;

/// Commands or jobs in one round trip.
pub const BATCH: usize = 100;
/// In milliseconds.
pub const LONGEST_DELAY: u64 = 200;

#[derive(Clone)]
pub struct Job {
    /// Empty for a generated one.
    pub id: String,
    /// In milliseconds.
    pub delay: u64,
    pub group: Option<String>,
}

#[derive(Clone)]
pub struct Load {
    pub jobs: Vec<Job>,
    pub payload: Vec<u8>,
    /// So many of the first jobs are cancelled once all are pushed.
    pub cancels: usize,
    /// How many jobs come out.
    pub deliveries: usize,
}

impl Load {
    /// Payloads of 100 bytes, short ids, and random delays of up to a fifth of a second.
    pub fn standard(jobs: usize) -> Self {
        let job = |number| Job {
            id: format!("j{number}"),
            delay: fastrand::u64(1..=LONGEST_DELAY),
            group: None,
        };
        Self {
            jobs: (0..jobs).map(job).collect(),
            payload: vec![b'x'; 100],
            cancels: 0,
            deliveries: jobs,
        }
    }

    pub fn with(mut self, mut change: impl FnMut(u64, &mut Job)) -> Self {
        (0..).zip(&mut self.jobs).for_each(|(number, job)| change(number, job));
        self
    }

    /// Pushes all, waits until all are due, and then pops and acks all.
    pub fn live(&self, contender: &mut dyn Contender) -> Life {
        let (pid, jobs) = (contender.pid(), self.jobs.len() as f64);
        let pushing = Cost::of(pid, || contender.push(self));
        let longest = self.jobs.iter().map(|job| contender.rounded(job.delay)).max().unwrap();
        sleep(Duration::from_millis(longest + 2));
        let draining = Cost::of(pid, || contender.drain(self.deliveries));
        contender.wait_until_stopped();
        Life {
            cpu: (pushing.cpu + draining.cpu) / jobs,
            push: pushing.wall / jobs,
            drain: draining.wall / jobs,
        }
    }
}

/// What a worker's handler does.
#[derive(Clone, Copy, serde::Serialize)]
pub enum Handler {
    Empty,
    /// Sleeps for 5 ms.
    Slow,
    /// The retry is due at once.
    FailsOnce,
}

/// Microseconds a job: of the server's CPU, and of the client's time for each half.
pub struct Life {
    pub cpu: f64,
    pub push: f64,
    pub drain: f64,
}

/// In microseconds.
pub struct Cost {
    pub cpu: f64,
    pub wall: f64,
}

impl Cost {
    pub fn of(pid: u32, work: impl FnOnce()) -> Self {
        let (before, start) = (cpu_micros(pid), Instant::now());
        work();
        let wall = start.elapsed().as_secs_f64() * 1e6;
        Self { cpu: cpu_micros(pid) - before, wall }
    }
}

/// User and system time of all of a process's threads.
pub fn cpu_micros(pid: u32) -> f64 {
    // The kernel brings the count up to date when the process goes to sleep.
    sleep(Duration::from_millis(1));
    let threads =
        std::fs::read_dir(format!("/proc/{pid}/task")).expect("the benchmark needs Linux");
    let stats = threads
        .filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    stats.map(|stats| stats.split(' ').next().unwrap().parse::<f64>().unwrap() / 1000.0).sum()
}
