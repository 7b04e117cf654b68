//! Pushes, replaces and cancels jobs while servers and workers are killed, frozen, failed over and
//! resharded, and links are cut and slowed, and then checks the history.

mod checker;
mod client_producer;
mod history;
mod partitions;
mod producer;
mod stage;
mod worker;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use harness::progress_bar;

use client_producer::ClientProducer;
use history::{Event, History, micros};
use producer::{Producer, QUEUES};
use stage::{Stage, Topology};
use worker::Workers;

/// About this many jobs are pushed around each fault.
const JOBS_A_FAULT: u64 = 12_000;

#[derive(Parser)]
struct Options {
    /// How many jobs, shared among the topologies
    #[arg(long, default_value_t = 1_000_000)]
    jobs: u64,
    /// Fixes the jobs and the order of faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Runs on this one alone
    #[arg(long)]
    topology: Option<Topology>,
    /// Makes this process a worker, of the server at this URL
    #[arg(long, hide = true)]
    work_for: Option<String>,
}

#[tokio::main(flavor = "multi_thread", worker_threads = 8)]
async fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(url) = options.work_for {
        return worker::work(&url, options.topology == Some(Topology::Partitions)).await;
    }
    let topologies = options.topology.map_or(Topology::value_variants().to_vec(), |one| vec![one]);
    for &topology in &topologies {
        let jobs = options.jobs.div_ceil(topologies.len() as u64);
        let history = match topology {
            Topology::Partitions => partitions::soak(jobs < JOBS_A_FAULT).await?,
            _ => soak(topology, jobs, fastrand::Rng::with_seed(options.seed)).await?,
        };
        let violations = checker::check(&history);
        println!("{topology:?}: {}, {} violations", history::summary(&history), violations.len());
        violations.iter().take(20).for_each(|violation| println!("  {violation:?}"));
        ensure!(violations.is_empty(), "the soak failed with seed {}", options.seed);
    }
    Ok(())
}

async fn soak(topology: Topology, jobs: u64, mut random: fastrand::Rng) -> Result<Vec<Event>> {
    let (mut stage, history) = (Stage::start(topology), History::default());
    let client = redis_dq::Client::connect(stage.url()).await?;
    let queues = QUEUES.map(|name| client.queue::<u64>(name));
    let memory_before = stage.memory();
    producer::set_up(&queues).await?;
    let mut workers = Workers::start(&["--work-for", &stage.url()], &history);
    let mut producers =
        queues.clone().map(|queue| Producer::new(queue, &stage, random.fork(), &history));

    let client_producer = ClientProducer::start(&queues, &history);

    let mut faults: Vec<_> = (0..(jobs / JOBS_A_FAULT / topology.faults().len() as u64).max(1))
        .flat_map(|_| topology.faults())
        .collect();
    random.shuffle(&mut faults);
    let (share, progress) =
        (jobs.div_ceil((faults.len() * QUEUES.len()) as u64), progress_bar(jobs));
    for fault in faults {
        progress.set_message(format!("{topology:?}: {fault:?}"));
        std::thread::scope(|threads| {
            for producer in &mut producers {
                threads.spawn(|| producer.produce(share, &progress));
            }
            std::thread::sleep(Duration::from_millis(random.u64(100..600)));
            let from = micros();
            let failover = stage.suffer(fault, &mut workers, &mut random);
            history.add(Event::Fault { from, to: micros(), failover });
        });
    }
    progress.finish_and_clear();

    client_producer.stop().await?;
    producer::drain(&queues, &history).await?;
    drop(workers);
    let (keys, bytes) = (stage.keys(), stage.memory_over(&memory_before));
    history.add(Event::End { keys, bytes });
    Ok(history.take())
}
