//! Asks a chat user for a rating once they go quiet. Each message resets the timer, up to a
//! deadline, and a rating cancels it.
//!
//! `cargo run --example chat_followup -- redis://127.0.0.1`

use std::time::Duration;

use redis_dq::{BoxError, Client, Queue};
use tokio::time::sleep;

/// A real chat would wait 5 minutes, and at most 30.
const QUIET: Duration = Duration::from_secs(2);
const AT_MOST: Duration = Duration::from_secs(10);

async fn on_message(followups: &Queue<String>, user: &str, text: &str) -> redis_dq::Result<()> {
    let pushed = followups.push(&text.into()).id(user).delay(QUIET).max_wait(AT_MOST).await?;
    println!("{user} writes {text:?}: the follow-up is {:?}", pushed.outcome);
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = std::env::args().nth(1).ok_or("give the server's URL")?;
    let followups = Client::connect(url).await?.queue("example:followups");

    on_message(&followups, "user:2", "thanks, all solved").await?;
    followups.cancel("user:2").await?;
    println!("user:2 rates the chat: no follow-up");

    for text in ["hello", "my parcel is late", "it is number 42"] {
        on_message(&followups, "user:1", text).await?;
        sleep(Duration::from_millis(300)).await;
    }

    let followup = followups.pop().await?;
    println!("following up with {} about {:?}", followup.id, followup.payload);
    followup.ack().await?;
    Ok(())
}
