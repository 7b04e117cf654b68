//! A worker as a service runs it. On SIGTERM or Ctrl-C it takes no more jobs, and a long job saves
//! its progress, so that the next run of this program goes on from there.
//!
//! `cargo run --example long_job -- redis://127.0.0.1`

use std::time::Duration;

use redis_dq::{BoxError, Client};
use serde::{Deserialize, Serialize};

const PAGES: u64 = 600;

#[derive(Serialize, Deserialize)]
struct Export {
    next_page: u64,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = std::env::args().nth(1).ok_or("give the server's URL")?;
    let exports = Client::connect(url).await?.queue::<Export>("example:exports");
    exports.push(&Export { next_page: 1 }).id("export:1").if_absent().await?;

    let queue = exports.clone();
    let worker = exports.worker(async move |job| {
        for page in job.payload.next_page..=PAGES {
            if job.shutdown.is_cancelled() {
                // A push to the id of a running job becomes its next run.
                queue.push(&Export { next_page: page }).id(&job.id).await?;
                println!("stopping before page {page}");
                break;
            }
            println!("exporting page {page}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    });
    Ok(worker.run().await?)
}
