//! Webhooks for 500 tenants on three plans. Each endpoint gets its events once, in order and at its
//! plan's rate. A noisy, slow or paused tenant holds up no other, and VIPs go first.
//!
//! `cargo run --example webhook_retries -- redis://127.0.0.1`

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use redis_dq::{BoxError, Client, Failure, Job, Outcome, Push, Queue};
use serde::{Deserialize, Serialize};

const TENANTS: u32 = 500;
/// The first tenants have 50 events each, and the others 2.
const NOISY: u32 = 40;
/// The last tenants pay for priority.
const VIPS: u32 = 10;
/// Its site answers 429 once.
const THROTTLED: u32 = 7;
/// Its site fails the first attempt at each event.
const FLAKY: u32 = 123;
/// It is paused until the others are done.
const PAUSED: u32 = 200;

const SECOND: Duration = Duration::from_secs(1);
/// Each plan's deliveries a second, and its burst. Every tenant is on the first, but for these two.
const FREE: (u64, u64) = (25, 1);
const PRO: (u64, u64) = (50, 5);
const ENTERPRISE: (u64, u64) = (100, 20);
const UPGRADES: [(u32, (u64, u64)); 2] = [(1, PRO), (2, ENTERPRISE)];

#[derive(Serialize, Deserialize)]
struct Event {
    tenant: u32,
    number: u32,
}

/// The group keeps an endpoint's events in order, and `unique` refuses one that was seen today.
fn push<'a>(queue: &'a Queue<Event>, event: &Event) -> Push<'a> {
    let endpoint = format!("tenant:{}", event.tenant);
    let id = format!("{endpoint}:event:{}", event.number);
    let push = queue.push(event).id(id).group(endpoint).unique(Duration::from_hours(24));
    push.attempts(3).backoff(Duration::from_millis(100))
}

/// Stands in for the tenants' sites.
struct Sites {
    start: Instant,
    has_throttled: AtomicBool,
}

impl Sites {
    async fn post(&self, event: &Event, attempt: u64) -> u16 {
        match event.tenant {
            THROTTLED if event.number == 2 && !self.has_throttled.swap(true, Relaxed) => 429,
            FLAKY if attempt == 1 => 503,
            _ => 200,
        }
    }
}

async fn deliver(sites: &Sites, job: Job<Event>) -> Result<(), Failure> {
    let status = sites.post(&job.payload, job.attempt).await;
    println!(
        "{} attempt {}: {status} at {} ms",
        job.id,
        job.attempt,
        sites.start.elapsed().as_millis()
    );
    match status {
        200 => Ok(()),
        // The event keeps its group's turn, so only this tenant's later events wait.
        429 => Err(Failure::postpone(Duration::from_secs(2))),
        410 => Err(Failure::permanent("410 Gone")),
        _ if job.is_last_attempt() => Err(format!("gave up: the site answered {status}").into()),
        _ => Err(format!("the site answered {status}").into()),
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = std::env::args().nth(1).ok_or("give the server's URL")?;
    let client = Client::connect(url).await?;
    // With the same hash tag, one worker can take from both in a cluster too.
    let vip = client.queue::<Event>("example:{webhooks}:vip");
    let standard = client.queue::<Event>("example:{webhooks}");
    // Forgets the ids and settings of an earlier run.
    vip.drop_queue().await?;
    standard.drop_queue().await?;

    standard.configure().group_rate((FREE.0, SECOND)).group_burst(FREE.1).await?;
    for (tenant, (rate, burst)) in UPGRADES {
        standard
            .group(format!("tenant:{tenant}"))
            .configure()
            .rate((rate, SECOND))
            .burst(burst)
            .await?;
    }
    let paused = standard.group(format!("tenant:{PAUSED}"));
    paused.pause().await?;

    for tenant in 0..TENANTS {
        let queue = if tenant >= TENANTS - VIPS { &vip } else { &standard };
        let numbers = 1..=if tenant < NOISY { 50 } else { 2 };
        queue.push_all(numbers.map(|number| push(queue, &Event { tenant, number }))).await?;
    }

    let sites = Arc::new(Sites { start: Instant::now(), has_throttled: false.into() });
    let consumer = vip.consumer().or(standard.name());
    let worker = consumer.worker(async move |job| deliver(&sites, job).await);
    // A service would call `run`, which goes on until SIGTERM.
    let resume = async {
        // Only the paused tenant's two events are left, and they are held.
        while standard.stats().await.map(|it| it.delayed + it.due + it.leased + it.held)? > 2 {
            tokio::time::sleep(SECOND / 10).await;
        }
        paused.resume().await
    };
    tokio::try_join!(worker.concurrency(8).run_until_idle(), resume)?;

    let repeated = push(&standard, &Event { tenant: 0, number: 1 }).await?;
    if repeated.outcome == Outcome::Kept {
        println!("{} came again, and was refused", repeated.id);
    }
    Ok(())
}
