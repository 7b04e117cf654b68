//! Standard error, written by a thread of its own, so that a slow or closed reader cannot stop the worker.

use std::io::{self, Write};
use std::time::Duration;

use tokio::sync::mpsc;

const MAX_QUEUED_WRITES: usize = 1024;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Log(mpsc::Sender<Vec<u8>>);

impl Log {
    /// Also makes it the destination of `tracing`.
    pub fn install() -> Self {
        let (sender, mut receiver) = mpsc::channel::<Vec<u8>>(MAX_QUEUED_WRITES);
        std::thread::spawn(move || {
            while let Some(bytes) = receiver.blocking_recv() {
                _ = io::stderr().write_all(&bytes);
            }
        });
        let log = Self(sender.clone());
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::INFO)
            .with_writer(move || Self(sender.clone()))
            .with_target(false)
            .init();
        log
    }

    /// Waits while the queue is full.
    pub async fn send(&self, bytes: Vec<u8>) {
        _ = self.0.send(bytes).await;
    }

    pub async fn wait_until_written(&self) {
        // Once the thread has taken this, it has written all earlier bytes.
        let drain = async {
            self.send(Vec::new()).await;
            self.0.reserve_many(MAX_QUEUED_WRITES).await
        };
        _ = tokio::time::timeout(FLUSH_TIMEOUT, drain).await;
    }
}

/// Drops the bytes if the queue is full.
impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        _ = self.0.try_send(bytes.into());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
