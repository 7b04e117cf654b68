//! Drives apalis-redis.
//!
//! Run times are whole Unix seconds: the push time plus the delay, rounded down. A job therefore
//! runs up to 999 ms early, and is always due once its delay has elapsed.
//!
//! The worker fails when about 8,000 jobs are due at once, because its fetch script passes all
//! their ids to Lua's `unpack`. Jobs without a delay count too: they use the same sorted set.

use std::time::Duration;

use anyhow::Result;
use apalis::prelude::{
    BackendExt, TaskBuilder, TaskSink, WorkerBuilder, WorkerBuilderExt, WorkerError,
};
use apalis_redis::{Config, RedisStorage};
use futures_util::stream;
use redis::aio::ConnectionManagerConfig;
use redis::io::tcp::TcpSettings;
use redis::{Client, IntoConnectionInfo};
use tokio_util::sync::CancellationToken;

use crate::worker::Handler;
use crate::{Peer, encode_payload, get_unix_time};

/// Without a poll interval, an idle worker fetches only at each heartbeat, every 30 s.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub struct Apalis(RedisStorage<String>);

impl Peer for Apalis {
    async fn connect(url: &str) -> Result<Self> {
        let tcp_settings = TcpSettings::default().set_nodelay(true);
        let client = Client::open(url.into_connection_info()?.set_tcp_settings(tcp_settings))?;
        // A busy machine can exceed the default response timeout of 500 ms.
        let timeouts =
            ConnectionManagerConfig::new().set_response_timeout(Some(Duration::from_secs(10)));
        let connection = client.get_connection_manager_with_config(timeouts).await?;
        // `persist_results(false)` would disable acks, so completed jobs stay in Redis.
        let config = Config::default()
            .queue("q")
            .batch_size(256)
            .lock_tasks(false)
            .emit_events(false)
            .persist_results(true);
        Ok(Self(RedisStorage::new(connection).with_config(config)))
    }

    async fn push_batch(&mut self, delays_ms: &[u64]) -> Result<()> {
        let now_ms = get_unix_time().as_millis() as u64;
        let tasks = delays_ms.iter().map(|&delay_ms| {
            let run_at_seconds = (now_ms + delay_ms) / 1000;
            // A job whose run time is rounded down into the past is due when it is pushed.
            let task = TaskBuilder::new(encode_payload(now_ms.max(run_at_seconds * 1000)));
            if delay_ms == 0 { task.build() } else { task.run_at_timestamp(run_at_seconds).build() }
        });
        Ok(self.0.push_all(stream::iter(tasks)).await?)
    }

    async fn run_worker(
        url: String,
        concurrency: usize,
        handler: Handler,
        shutdown: CancellationToken,
    ) -> Result<()> {
        let Self(storage) = Self::connect(&url).await?;
        let worker = WorkerBuilder::new("worker")
            .backend(storage.poll_with_interval(POLL_INTERVAL))
            .concurrency(concurrency)
            .build(move |payload: String| handler.clone().handle_job(payload));
        let signal = async move {
            shutdown.cancelled().await;
            Ok::<_, WorkerError>(())
        };
        Ok(worker.run_until(signal).await?)
    }
}
