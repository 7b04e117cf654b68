//! Closes each order unless it is paid in time. One is paid, and one outlives a consumer's crash.
//!
//! `cargo run --example order_timeout -- redis://127.0.0.1`, or `make demo`.

use std::time::{Duration, Instant};

use redis_dq::{BoxError, Client};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

#[derive(Serialize, Deserialize)]
struct Order {
    number: u64,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = std::env::args().nth(1).ok_or("give the server's URL")?;
    let orders = Client::connect(url).await?.queue::<Order>("example:orders");
    let start = Instant::now();
    let say = move |event: String| println!("{:6.3} s  {event}", start.elapsed().as_secs_f64());

    // A shop would wait 30 minutes.
    for number in 1..=4 {
        let time_to_pay = Duration::from_secs(number);
        orders.push(&Order { number }).id(format!("order:{number}")).delay(time_to_pay).await?;
        say(format!("order {number} is placed, and closes in {time_to_pay:?} unless it is paid"));
    }

    let lease = orders.consumer().lease(Duration::from_millis(1500)).pop().await?;
    let (number, late) = (lease.payload.number, lease.due.elapsed()?);
    say(format!("a consumer takes order {number}, {late:.2?} late, and dies holding it"));
    drop(lease);

    let state = orders.cancel("order:3").await?.ok_or("order 3 is gone")?;
    say(format!("order 3 is paid: its timeout is cancelled while {state:?}"));

    let (closed, mut closings) = mpsc::unbounded_channel();
    orders
        .worker(async move |job| {
            let (number, attempt, late) = (job.payload.number, job.attempt, job.due.elapsed()?);
            say(format!("order {number} is closed on attempt {attempt}, {late:.2?} late"));
            Ok(closed.send(())?)
        })
        // A service would call `run`, which goes on until SIGTERM.
        .run_until(async {
            for _ in 0..3 {
                closings.recv().await;
            }
        })
        .await?;
    Ok(())
}
