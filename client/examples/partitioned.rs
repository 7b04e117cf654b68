//! One queue over a whole cluster: 16 partitions, and one worker for them all.
//!
//! `cargo run --example partitioned -- redis+cluster://127.0.0.1:7000`

use std::time::Duration;

use redis_dq::{BoxError, Client};

const CUSTOMER_COUNT: u64 = 200;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = std::env::args().nth(1).ok_or("give the cluster's URL")?;
    let client = Client::connect(url).await?;
    let mails = client.partitioned_queue::<String>("example:mail", 16).await?;

    // A customer's mails share a partition, so they keep their order.
    let steps = [("welcome", 0), ("receipt", 0), ("reminder", 24)];
    let pushes = (0..CUSTOMER_COUNT).flat_map(|customer| {
        steps.map(|(kind, hours)| {
            let push = mails.push(&kind.into()).id(format!("{kind}:{customer}"));
            push.group(format!("customer:{customer}")).delay(Duration::from_hours(hours))
        })
    });
    mails.push_all(pushes).await?;
    for customer in 0..CUSTOMER_COUNT {
        mails.cancel(format!("reminder:{customer}")).await?;
    }

    let worker = mails.worker(async |job| {
        println!("sent {}", job.id);
        Ok(())
    });
    // A service would call `run`, which goes on until SIGTERM.
    Ok(worker.concurrency(8).run_until_idle().await?)
}
