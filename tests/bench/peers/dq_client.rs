use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use harness::Server;
use redis_dq::{Client, ClientBuilder, Codec, Failure, Job, Push, Queue};
use tokio::runtime::Runtime;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::{CONCURRENCY, Contender, Service};
use crate::load::{Handler, Load};

/// `push_all` and a worker, on tokio's default runtime, and awaited as from `main`.
pub struct DqClient {
    pub client: Client,
    pub queue: Queue<Vec<u8>>,
    pub runtime: Runtime,
    pub pid: u32,
    pub max_prefetch: usize,
    /// Applied to each push.
    pub options: fn(Push) -> Push,
}

impl DqClient {
    pub fn new(server: &Server) -> Self {
        Self::through(server, server.port())
    }

    /// `port` leads to the server.
    pub fn through(server: &Server, port: u16) -> Self {
        Self::with_builder(server, port, |builder| builder)
    }

    pub fn with_builder(
        server: &Server,
        port: u16,
        configure: fn(ClientBuilder) -> ClientBuilder,
    ) -> Self {
        let (runtime, url) = (Runtime::new().unwrap(), format!("redis://127.0.0.1:{port}"));
        let client = runtime.block_on(configure(Client::builder(url)).connect()).unwrap();
        Self {
            queue: client.queue_with("q", Codec::bytes()),
            client,
            runtime,
            pid: server.pid(),
            max_prefetch: usize::MAX,
            options: |push| push,
        }
    }

    /// Runs a worker until it has shown so many jobs to `see`.
    pub fn work(&self, jobs: usize, see: impl Fn(Job<Vec<u8>>) + Send + Sync + 'static) {
        self.work_with(jobs, CONCURRENCY, Handler::Empty, see);
    }

    fn work_with(
        &self,
        jobs: usize,
        slots: usize,
        handler: Handler,
        see: impl Fn(Job<Vec<u8>>) + Send + Sync + 'static,
    ) {
        let shared = Arc::new((AtomicUsize::new(jobs), Notify::new(), see));
        let for_handler = shared.clone();
        let worker = self.queue.worker(async move |job| {
            match handler {
                Handler::Slow => tokio::time::sleep(Duration::from_millis(5)).await,
                Handler::FailsOnce if job.attempt == 1 => {
                    return Err(Failure::retry_after(Duration::ZERO, "on purpose"));
                }
                _ => {}
            }
            let (left, done, see) = &*for_handler;
            see(job);
            if left.fetch_sub(1, Ordering::Relaxed) == 1 {
                done.notify_one();
            }
            Ok(())
        });
        let worker = worker.concurrency(slots).prefetch(self.max_prefetch);
        self.runtime.block_on(worker.run_until(shared.1.notified())).unwrap();
    }
}

impl Service for DqClient {
    fn push_each(&mut self, jobs: usize, tasks: usize, delay: u64) {
        let task = |first: usize| {
            let (queue, payload) = (self.queue.clone(), vec![b'x'; 100]);
            async move {
                for _ in (first..jobs).step_by(tasks) {
                    queue.push(&payload).delay(Duration::from_millis(delay)).await.unwrap();
                }
            }
        };
        self.runtime
            .block_on(async { (0..tasks).map(task).collect::<JoinSet<()>>().join_all().await });
    }

    fn drain_with(&mut self, jobs: usize, slots: usize, handler: Handler) {
        self.work_with(jobs, slots, handler, drop);
    }
}

impl Contender for DqClient {
    fn pid(&self) -> u32 {
        self.pid
    }

    fn push(&mut self, load: &Load) {
        let pushes = load.jobs.iter().map(|job| {
            let mut push = self.queue.push(&load.payload).delay(Duration::from_millis(job.delay));
            if let Some(group) = &job.group {
                push = push.group(group);
            }
            (self.options)(if job.id.is_empty() { push } else { push.id(&job.id) })
        });
        self.runtime.block_on(self.queue.push_all(pushes)).unwrap();
        let ids: Vec<_> = load.jobs[..load.cancels].iter().map(|job| &job.id).collect();
        self.runtime.block_on(self.queue.cancel_all(&ids)).unwrap();
    }

    fn drain(&mut self, jobs: usize) {
        self.work(jobs, drop);
    }
}
