//! Drives ChasquiMQ, which needs Redis 8.6 or later. Due times have a resolution of 1 ms.

use std::time::Duration;

use anyhow::Result;
use chasquimq::{Bytes, Consumer, ConsumerConfig, Job, Producer, ProducerConfig};
use futures_util::future::try_join_all;
use tokio_util::sync::CancellationToken;

use crate::worker::Handler;
use crate::{Peer, encode_payload, get_unix_time};

pub struct ChasquiMq(Producer<String>);

impl Peer for ChasquiMq {
    async fn connect(url: &str) -> Result<Self> {
        // One pipelined connection is as fast as the default pool of 8.
        let config = ProducerConfig { pool_size: 1, ..ProducerConfig::default() };
        Ok(Self(Producer::connect(url, config).await?))
    }

    /// `add_in_bulk` takes a single delay, so each sequence of equal delays is one concurrent call.
    /// `add_in` is faster for a single job. With a delay of 0, both write directly to the stream.
    async fn push_batch(&mut self, delays_ms: &[u64]) -> Result<()> {
        let producer = &self.0;
        let calls = delays_ms.chunk_by(u64::eq).map(|equal_delays| async move {
            let delay = Duration::from_millis(equal_delays[0]);
            // The producer reads the clock again, so its due time is occasionally 1 ms later.
            let payload = encode_payload((get_unix_time() + delay).as_millis() as u64);
            match equal_delays.len() {
                1 => producer.add_in(delay, payload).await.map(drop),
                count => producer.add_in_bulk(delay, vec![payload; count]).await.map(drop),
            }
        });
        try_join_all(calls).await?;
        Ok(())
    }

    async fn run_worker(
        url: String,
        concurrency: usize,
        handler: Handler,
        shutdown: CancellationToken,
    ) -> Result<()> {
        let config = ConsumerConfig {
            concurrency,
            batch: 256,
            ack_batch: 256,
            ack_idle_ms: 2,
            // Minimizes lateness at no measurable cost in throughput.
            delayed_poll_interval_ms: 1,
            delayed_promote_batch: 1024,
            events_enabled: false,
            store_results: false,
            // The scheduler only serves repeatable jobs.
            run_scheduler: false,
            ..ConsumerConfig::default()
        };
        let handle_job = move |job: Job<String>| {
            let handled = handler.clone().handle_job(job.payload);
            async {
                handled.await;
                Ok(Bytes::new())
            }
        };
        Ok(Consumer::new(url, config).run(handle_job, shutdown).await?)
    }
}
