//! The first signal shuts the worker down, and another ends its grace period.

use std::io;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use redis_dq::CancellationToken;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

/// Wrappers such as `timeout` send one signal twice.
const REPEAT_INTERVAL: Duration = Duration::from_millis(500);

/// Returns tokens that are cancelled at the first signal, and at the second.
pub fn listen_for_signals() -> io::Result<[CancellationToken; 2]> {
    let hangup = Some(SignalKind::hangup()).filter(|kind| !is_ignored(*kind));
    let kinds = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::quit()];
    let mut signals = stream::SelectAll::new();
    for kind in kinds.into_iter().chain(hangup) {
        let mut listener = signal(kind)?;
        signals.push(stream::poll_fn(move |context| listener.poll_recv(context)));
    }
    let tokens = [CancellationToken::new(), CancellationToken::new()];
    let [first, second] = tokens.clone();
    tokio::spawn(async move {
        signals.next().await;
        first.cancel();
        let first_at = Instant::now();
        while signals.next().await.is_some() && first_at.elapsed() < REPEAT_INTERVAL {}
        second.cancel();
    });
    Ok(tokens)
}

/// Whether the parent process had it ignored, as `nohup` does. Without `/proc`, that is assumed.
fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok())
        .is_none_or(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}
