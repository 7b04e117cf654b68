//! Pushes as a service does: through the Rust client, one job at a time, and with no WAIT.

use std::time::Duration;

use anyhow::Result;
use redis_dq::{CancellationToken, Queue};
use tokio::task::JoinSet;

use crate::history::{Event, History, Push, micros, micros_at, next_version};

const DELAY: Duration = Duration::from_millis(100);
const PAUSE: Duration = Duration::from_millis(20);

pub struct ClientProducer {
    tasks: JoinSet<Result<()>>,
    stop: CancellationToken,
}

impl ClientProducer {
    pub fn start(queues: &[Queue<u64>], history: &History) -> Self {
        let stop = CancellationToken::new();
        let tasks =
            queues.iter().map(|queue| produce(queue.clone(), history.clone(), stop.clone()));
        Self { tasks: tasks.collect(), stop }
    }

    /// Fails if any push did, as no fault lasts as long as the client retries.
    pub async fn stop(self) -> Result<()> {
        self.stop.cancel();
        self.tasks.join_all().await.into_iter().collect()
    }
}

async fn produce(queue: Queue<u64>, history: History, stop: CancellationToken) -> Result<()> {
    while !stop.is_cancelled() {
        push_job(&queue, None, &history).await?;
        tokio::time::sleep(PAUSE).await;
    }
    Ok(())
}

pub async fn push_job(queue: &Queue<u64>, group: Option<String>, history: &History) -> Result<()> {
    let (version, made) = (next_version(), micros());
    let push = queue.push(&version).delay(DELAY).backoff(Duration::from_millis(50));
    let pushed = group.iter().fold(push, redis_dq::Push::group).await?;
    history.add(Event::Push(Push {
        id: pushed.id.to_string(),
        version,
        earliest: made + DELAY.as_micros() as u64,
        confirmed: pushed.due.map(micros_at),
        without_wait: Some((made, micros())),
        group,
        ..Push::default()
    }));
    Ok(())
}
