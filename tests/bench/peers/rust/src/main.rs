//! Benchmark drivers for ChasquiMQ and apalis-redis, with the line protocol of the Node drivers:
//! each request is a JSON array on stdin, and each response is a JSON array of numbers on stdout.

mod apalis;
mod chasquimq;
mod worker;

use std::time::{Duration, Instant, SystemTime};
use std::{env, io};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::worker::{Handler, HandlerKind, Worker};

const USAGE: &str = "usage: rust-peers <chasquimq|apalis> <port> <default_concurrency>";
const PUSH_BATCH_SIZE: usize = 1000;

trait Peer: Sized {
    async fn connect(url: &str) -> Result<Self>;

    /// Pushes one job per delay, each with a payload from `encode_payload`.
    async fn push_batch(&mut self, delays_ms: &[u64]) -> Result<()>;

    /// Passes jobs to `handler` until `shutdown` is cancelled, then flushes the pending acks.
    fn run_worker(
        url: String,
        concurrency: usize,
        handler: Handler,
        shutdown: CancellationToken,
    ) -> impl Future<Output = Result<()>> + Send + 'static;
}

fn get_unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().expect("the system time is before the Unix epoch")
}

/// Pads the Unix time `due_ms` to 98 characters, which are 100 bytes as JSON and as MessagePack.
fn encode_payload(due_ms: u64) -> String {
    let digits = due_ms.to_string();
    let mut payload = " ".repeat(98);
    payload.replace_range(..digits.len(), &digits);
    payload
}

fn decode_payload(payload: &str) -> u64 {
    let due_ms = payload.split_once(' ').and_then(|(digits, _)| digits.parse().ok());
    due_ms.expect("the payload does not start with a due time")
}

struct Driver<P> {
    peer: P,
    url: String,
    default_concurrency: usize,
    previous_worker: Option<Worker>,
}

impl<P: Peer> Driver<P> {
    async fn settle(&mut self) -> Result<()> {
        match self.previous_worker.take() {
            Some(worker) => worker.join().await,
            None => Ok(()),
        }
    }

    async fn push(&mut self, delays_ms: &[u64]) -> Result<()> {
        self.settle().await?;
        for batch in delays_ms.chunks(PUSH_BATCH_SIZE) {
            self.peer.push_batch(batch).await?;
        }
        Ok(())
    }

    async fn drain(&mut self, count: usize, concurrency: usize, kind: HandlerKind) -> Result<()> {
        self.settle().await?;
        let worker = Worker::start::<P>(&self.url, count, concurrency, kind)?;
        self.previous_worker.insert(worker).wait_for_jobs().await?;
        Ok(())
    }

    /// Pushes at an even rate to an idle worker. Returns each job's lateness in microseconds.
    async fn flow(&mut self, delays_ms: &[u64], per_second: f64) -> Result<Vec<i64>> {
        self.settle().await?;
        let count = delays_ms.len();
        let worker =
            Worker::start::<P>(&self.url, count, self.default_concurrency, HandlerKind::Empty)?;
        sleep(Duration::from_millis(200)).await;
        let (start, mut sent_count) = (Instant::now(), 0);
        while sent_count < count {
            let end_index = count.min((start.elapsed().as_secs_f64() * per_second) as usize);
            self.push(&delays_ms[sent_count..end_index]).await?;
            sent_count = end_index;
            sleep(Duration::from_millis(1)).await;
        }
        self.previous_worker.insert(worker).wait_for_jobs().await
    }

    async fn handle_request(&mut self, line: &str) -> Result<Vec<i64>> {
        let request: Vec<Value> = serde_json::from_str(line)?;
        let (name, arguments) = request.split_first().context("the request is an empty array")?;
        match (name.as_str(), arguments) {
            (Some("push"), [delays_ms, ..]) => self.push(&Vec::deserialize(delays_ms)?).await?,
            (Some("drain"), [count]) => {
                let count = usize::deserialize(count)?;
                self.drain(count, self.default_concurrency, HandlerKind::Empty).await?;
            }
            (Some("drain"), [count, slots, handler]) => {
                let (count, slots) = (usize::deserialize(count)?, usize::deserialize(slots)?);
                self.drain(count, slots, HandlerKind::deserialize(handler)?).await?;
            }
            (Some("settle"), []) => self.settle().await?,
            (Some("flow"), [delays_ms, per_second]) => {
                let per_second = f64::deserialize(per_second)?;
                return self.flow(&Vec::deserialize(delays_ms)?, per_second).await;
            }
            _ => bail!("unsupported request {name} with {} arguments", arguments.len()),
        }
        Ok(Vec::new())
    }
}

async fn serve_requests<P: Peer>(url: String, default_concurrency: usize) -> Result<()> {
    let peer = P::connect(&url).await?;
    let mut driver = Driver { peer, url, default_concurrency, previous_worker: None };
    println!("[]");
    // This blocks only the main thread, which runs no spawned tasks.
    for line in io::stdin().lines() {
        let response = driver.handle_request(&line?).await?;
        println!("{}", serde_json::to_string(&response)?);
    }
    driver.settle().await
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let [peer, port, concurrency] = arguments.as_slice() else { bail!(USAGE) };
    let url = format!("redis://127.0.0.1:{}", port.parse::<u16>().context(USAGE)?);
    let concurrency = concurrency.parse().context(USAGE)?;
    match peer.as_str() {
        "chasquimq" => serve_requests::<chasquimq::ChasquiMq>(url, concurrency).await,
        "apalis" => serve_requests::<apalis::Apalis>(url, concurrency).await,
        _ => bail!(USAGE),
    }
}
