//! The Rust client.

mod access;
mod api;
mod batches;
mod cluster;
mod connections;
mod consumer;
mod examples;
mod faults;
mod hooks;
mod inspecting;
mod leases;
mod liveness;
mod logs;
mod lost_replies;
mod merging;
mod order;
mod partitions;
mod prefetch;
mod queue;
mod sentinel;
mod shutdown;
mod slow_links;
mod tls;
mod traced_service;
mod worker;

use std::sync::LazyLock;
use std::time::Duration;

use harness::{Conn, Server, WAIT_TIMEOUT};
use redis_dq::{Client, ClientBuilder, Codec, Endpoint, Handler, Job, Queue, Worker};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;

pub const HOUR: Duration = Duration::from_hours(1);

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The queue `q`.
pub async fn connect(endpoint: impl Into<Endpoint>) -> Queue<u64> {
    Client::connect(endpoint).await.unwrap().queue("q")
}

/// The queue `q`, from a client that gives a silent connection up after a second.
pub async fn connect_impatiently(endpoint: impl Into<Endpoint>) -> Queue<u64> {
    Client::builder(endpoint).timeout(ms(1000)).connect().await.unwrap().queue("q")
}

/// The queue `q` with payloads as bytes, from a client like [`connect_impatiently`]'s.
async fn connect_for_bytes(endpoint: impl Into<Endpoint>) -> Queue<Vec<u8>> {
    let client = Client::builder(endpoint).timeout(ms(1000)).connect().await.unwrap();
    client.queue_with("q", Codec::bytes())
}

/// Pushes, pops and acks a job.
async fn assert_works(endpoint: impl Into<Endpoint>) {
    assert_builder_works(Client::builder(endpoint)).await;
}

async fn assert_builder_works(builder: ClientBuilder) {
    let q = builder.connect().await.unwrap().queue::<u64>("q");
    soon(q.push(&7).delay(ms(10))).await.unwrap();
    assert!(soon(q.pop()).await.unwrap().ack().await.unwrap());
}

/// Starts a call, so that it has its place among the client's calls, and finishes it in a task.
async fn start_call<R: Send + 'static>(
    call: impl Future<Output = R> + Send + 'static,
) -> JoinHandle<R> {
    let mut call = Box::pin(futures_util::future::maybe_done(call));
    _ = futures_util::poll!(&mut call);
    tokio::spawn(async move {
        call.as_mut().await;
        call.as_mut().take_output().unwrap()
    })
}

/// [`harness::wait_until`] for a runtime whose other tasks must go on meanwhile.
async fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(ms(5)).await;
        }
    };
    assert!(tokio::time::timeout(WAIT_TIMEOUT, wait).await.is_ok(), "gave up waiting until {what}");
}

/// For this thread.
fn set_subscriber(
    subscriber: impl tracing::Subscriber + Send + Sync,
) -> tracing::subscriber::DefaultGuard {
    // With a single subscriber, `tracing` lets the first thread to reach a log line decide for
    // all whether it is on, and other tests' threads have none.
    static SECOND: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::new()));
    LazyLock::force(&SECOND);
    tracing::subscriber::set_default(subscriber)
}

/// What this thread logs while this lives.
struct Log {
    file: tempfile::NamedTempFile,
    _installed: tracing::subscriber::DefaultGuard,
}

impl Log {
    fn capture(level: tracing::Level) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        let logger = tracing_subscriber::fmt().with_max_level(level);
        let logger = logger.with_writer(file.reopen().unwrap()).finish();
        Self { file, _installed: set_subscriber(logger) }
    }

    fn text(&self) -> String {
        std::fs::read_to_string(self.file.path()).unwrap()
    }

    /// The lines that hold all these parts.
    fn lines_with(&self, parts: &[&str]) -> Vec<String> {
        let text = self.text();
        let lines = text.lines().filter(|line| parts.iter().all(|part| line.contains(part)));
        lines.map(String::from).collect()
    }
}

async fn start() -> (Server, Conn, Queue<u64>) {
    let (server, conn) = crate::support::start();
    let queue = connect(server.url()).await;
    (server, conn, queue)
}

/// Fails the test rather than hanging it.
pub async fn soon<R>(work: impl IntoFuture<Output = R>) -> R {
    tokio::time::timeout(WAIT_TIMEOUT, work).await.expect("it never finished")
}

/// A worker in a task of its own.
pub struct Running {
    stop: oneshot::Sender<()>,
    task: JoinHandle<redis_dq::Result<()>>,
}

impl Running {
    pub fn new<T: Send + 'static>(worker: Worker<T, impl Handler<T>>) -> Self {
        let (stop, stopped) = oneshot::channel();
        Self { stop, task: tokio::spawn(worker.run_until(stopped)) }
    }

    /// A worker that reports each job and acks it.
    pub fn reporting<T: Send + Sync + 'static>(queue: &Queue<T>) -> (Self, Reports<Job<T>>) {
        let (report, reports) = reports();
        (Self::new(queue.worker(async move |job| Ok(report.send(job)?)).concurrency(8)), reports)
    }

    pub async fn stop(self) {
        self.stop.send(()).expect("the worker ended by itself");
        soon(self.task).await.unwrap().unwrap();
    }
}

pub struct Reports<T>(mpsc::UnboundedReceiver<T>);

pub fn reports<T>() -> (mpsc::UnboundedSender<T>, Reports<T>) {
    let (report, reports) = mpsc::unbounded_channel();
    (report, Reports(reports))
}

impl<T> Reports<T> {
    pub async fn next(&mut self) -> T {
        soon(self.0.recv()).await.expect("nothing more is reported")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Reports<Job<u64>> {
    /// Waits for the jobs with these payloads, in any order and past any that come again.
    pub async fn wait_for(&mut self, payloads: &[u64]) {
        let mut missing = payloads.to_vec();
        while !missing.is_empty() {
            let seen = self.next().await.payload;
            missing.retain(|payload| *payload != seen);
        }
    }
}
