//! Worker processes, which print what they see.

use std::future::pending;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use redis_dq::{Client, Consumer, Failure, Job};
use tokio::io::AsyncReadExt;

use crate::history::{Delivery, Event, History, LEASE, micros, micros_at};
use crate::producer::QUEUES;

const PROCESSES: usize = 2;

pub struct Workers {
    arguments: Vec<String>,
    history: History,
    pub processes: Vec<Child>,
    readers: Vec<JoinHandle<()>>,
}

impl Workers {
    pub fn start(arguments: &[&str], history: &History) -> Self {
        let mut workers = Self {
            arguments: arguments.iter().map(|&it| it.into()).collect(),
            history: history.clone(),
            processes: vec![],
            readers: vec![],
        };
        (0..PROCESSES).for_each(|_| workers.spawn());
        workers
    }

    fn spawn(&mut self) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(&self.arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        self.processes.push(command.spawn().unwrap());
        let output = self.processes.last_mut().unwrap().stdout.take().unwrap();
        let history = self.history.clone();
        self.readers.push(thread::spawn(move || {
            for line in BufReader::new(output).lines() {
                history.add(serde_json::from_str(&line.unwrap()).unwrap());
            }
        }));
    }

    /// `kill -9`, and starts another.
    pub fn replace(&mut self, index: usize) {
        stop(self.processes.remove(index));
        self.spawn();
    }
}

fn stop(mut process: Child) {
    let ended_by_itself = process.try_wait().unwrap().is_some();
    process.kill().unwrap();
    process.wait().unwrap();
    assert!(!ended_by_itself || thread::panicking(), "a worker ended by itself");
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.processes.drain(..).for_each(stop);
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
    }
}

/// Consumes each queue in each way, until the soak closes its input.
pub async fn work(url: &str, is_partitioned: bool) -> Result<()> {
    let builder = Client::builder(url).timeout(Duration::from_secs(1));
    let (client, mut input) = (builder.connect().await?, tokio::io::stdin());
    let queues = match is_partitioned {
        true => vec![crate::partitions::open_queue(&client).await?],
        false => QUEUES.map(|name| client.queue(name)).into(),
    };
    let consumers =
        Vec::from_iter(queues.iter().map(|it| it.consumer().lease(Duration::from_micros(LEASE))));
    // The worker with 2 slots depends on its buffer, and has to release it behind slow jobs.
    let workers = consumers.iter().flat_map(|consumer| {
        [2, 64].map(|slot_count| {
            let worker = consumer.worker(async |job| handle(&job, 0).await);
            worker.concurrency(slot_count).run_until(pending::<()>())
        })
    });
    let batch_workers = consumers.iter().map(|consumer| {
        let handler =
            async |jobs: Vec<_>| Ok(join_all(jobs.iter().map(|job| handle(job, 0))).await);
        let worker = consumer.batch_worker(16, Duration::from_millis(5), handler);
        worker.concurrency(2).run_until(pending::<()>())
    });
    tokio::select! {
        ended = try_join_all(workers) => drop(ended?),
        ended = try_join_all(batch_workers) => drop(ended?),
        ended = try_join_all(consumers.iter().map(pop_by_hand)) => drop(ended?),
        _ = input.read_u8() => {}
    }
    Ok(())
}

/// Unlike a `Worker`, this knows when it asked and whether its ack counted.
async fn pop_by_hand(consumer: &Consumer<u64>) -> redis_dq::Result<()> {
    loop {
        let asked = micros();
        let leases = consumer.pop_batch(64, Duration::from_secs(1)).await?;
        try_join_all(leases.into_iter().map(|lease| async move {
            let (version, attempt) = (lease.payload, lease.attempt);
            if let Err(failure) = handle(&lease, asked).await {
                lease.nack(failure).await?;
            } else if lease.ack().await? {
                report(Event::Ack { version, attempt });
            }
            Ok::<_, redis_dq::Error>(())
        }))
        .await?;
    }
}

async fn handle(job: &Job<u64>, asked: u64) -> Result<(), Failure> {
    let (got, version, attempt) = (micros(), job.payload, job.attempt);
    match version % 200 {
        1 => tokio::time::sleep(Duration::from_millis(60)).await,
        millis @ 2..100 => tokio::time::sleep(Duration::from_millis(millis % 5)).await,
        _ => {}
    }
    // Some first attempts fail.
    let ok = attempt > 1 || !version.is_multiple_of(20);
    let (id, due, limited) = (job.id.to_string(), micros_at(job.due), *job.queue == *QUEUES[2]);
    report(Event::Delivery(Delivery {
        id,
        version,
        attempt,
        due,
        asked,
        got,
        done: micros(),
        ok,
        limited,
    }));
    if ok { Ok(()) } else { Err("on purpose".into()) }
}

fn report(event: Event) {
    println!("{}", serde_json::to_string(&event).unwrap());
}
