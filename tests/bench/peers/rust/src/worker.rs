//! Runs a peer's worker until it has handled a given number of jobs.

use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{mem, process, thread};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{Peer, decode_payload, get_unix_time};

/// ChasquiMQ retries failed reads indefinitely, so only a lack of progress reveals the failure.
const STALL_TIMEOUT: Duration = Duration::from_secs(20);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum HandlerKind {
    Empty,
    Slow,
}

struct State {
    kind: HandlerKind,
    expected_count: usize,
    /// One entry per handled job, in microseconds.
    lateness: Mutex<Vec<i64>>,
    /// Cancelled after `expected_count` jobs.
    shutdown: CancellationToken,
}

#[derive(Clone)]
pub struct Handler(Arc<State>);

impl Handler {
    pub async fn handle_job(self, payload: String) {
        let state = self.0;
        let job_lateness =
            get_unix_time().as_micros() as i64 - decode_payload(&payload) as i64 * 1000;
        if state.kind == HandlerKind::Slow {
            sleep(Duration::from_millis(5)).await;
        }
        let mut lateness = state.lateness.lock().unwrap();
        lateness.push(job_lateness);
        if lateness.len() == state.expected_count {
            state.shutdown.cancel();
        }
    }
}

pub struct Worker {
    state: Arc<State>,
    stopped: oneshot::Receiver<()>,
}

impl Worker {
    /// Starts a worker that exits the process if it fails.
    ///
    /// Each worker has its own runtime, because dropping the runtime closes its connections.
    /// ChasquiMQ leaves them open, and its blocked XREADGROUP would receive the next worker's jobs.
    pub fn start<P: Peer>(
        url: &str,
        expected_count: usize,
        concurrency: usize,
        kind: HandlerKind,
    ) -> Result<Self> {
        let shutdown = CancellationToken::new();
        if expected_count == 0 {
            shutdown.cancel();
        }
        let lateness = Mutex::new(Vec::with_capacity(expected_count));
        let state = Arc::new(State { kind, expected_count, lateness, shutdown: shutdown.clone() });
        let runtime = Runtime::new()?;
        let handler = Handler(state.clone());
        let task = runtime.spawn(P::run_worker(url.to_owned(), concurrency, handler, shutdown));
        let (stopped_sender, stopped) = oneshot::channel();
        thread::spawn(move || {
            if let Err(error) = runtime.block_on(async { task.await? }) {
                eprintln!("Error: the worker failed: {error:#}");
                process::exit(1);
            }
            drop(runtime);
            stopped_sender.send(()).ok();
        });
        Ok(Self { state, stopped })
    }

    /// Returns each job's lateness in microseconds, without waiting for the worker's shutdown.
    pub async fn wait_for_jobs(&mut self) -> Result<Vec<i64>> {
        let State { expected_count, lateness, shutdown, .. } = &*self.state;
        let mut previous_count = 0;
        while timeout(STALL_TIMEOUT, shutdown.cancelled()).await.is_err() {
            let count = lateness.lock().unwrap().len();
            if count == previous_count {
                // ChasquiMQ returns its promoter's error only at shutdown.
                shutdown.cancel();
                timeout(SHUTDOWN_TIMEOUT, &mut self.stopped).await.ok();
                bail!("no job handled for {STALL_TIMEOUT:?}, after {count} of {expected_count}");
            }
            previous_count = count;
        }
        Ok(mem::take(&mut lateness.lock().unwrap()))
    }

    /// Waits until the worker has flushed its acks and closed its connections.
    pub async fn join(self) -> Result<()> {
        let stopped = timeout(SHUTDOWN_TIMEOUT, self.stopped).await;
        Ok(stopped
            .with_context(|| format!("the worker did not stop in {SHUTDOWN_TIMEOUT:?}"))??)
    }
}
