//! What one key shows at one time.

use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;
use redis_dq::{Client, Codec, Name, Result, State, Stats, StreamExt};

/// The oldest running job is looked for among this many pages of about 1,000.
const MAX_LEASED_PAGES: usize = 10;

#[derive(Clone)]
pub struct Snapshot {
    pub stats: Stats,
    pub oldest_running: Option<Running>,
}

#[derive(Clone)]
pub struct Running {
    pub id: Name,
    pub holder: Name,
    pub since: SystemTime,
}

impl Running {
    /// By the server's clock.
    pub fn get_age(&self, stats: &Stats) -> Duration {
        stats.time.duration_since(self.since).unwrap_or_default()
    }
}

pub async fn read_snapshot(client: &Client, name: &Name) -> Result<Snapshot> {
    let stats = client.stats(name).await?;
    let mut oldest_running: Option<Running> = None;
    if let Some(key) = name.as_str().filter(|_| stats.leased > 0) {
        let leased = client.queue_with(key, Codec::bytes()).scan().state(State::Leased);
        let mut pages = leased.payload_limit(0).pages().take(MAX_LEASED_PAGES);
        while let Some(page) = pages.try_next().await? {
            let running = page.into_iter().filter_map(|job| {
                Some(Running { holder: job.holder?, since: job.leased_at?, id: job.id })
            });
            oldest_running = running.chain(oldest_running).min_by_key(|job| job.since);
        }
    }
    Ok(Snapshot { stats, oldest_running })
}
