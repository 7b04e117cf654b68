//! The replies of pipelined pops, in the order in which the server built them.

use std::cmp::Reverse;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::task::coop::unconstrained;
use tokio::time::Instant;

/// After a retry, that is not the order in which the pops were started. Nor is it always the order
/// in which their futures are polled, if several replies arrive between two polls.
pub(super) struct Replies<R> {
    pending: FuturesUnordered<BoxFuture<'static, R>>,
    /// The next to return is last.
    ready: Vec<R>,
    get_send_time: fn(&R) -> Option<Instant>,
}

impl<R> Replies<R> {
    pub fn new(get_send_time: fn(&R) -> Option<Instant>) -> Self {
        Self { pending: FuturesUnordered::new(), ready: Vec::new(), get_send_time }
    }

    pub fn push(&mut self, reply: BoxFuture<'static, R>) {
        self.pending.push(reply);
    }

    /// `None` if none is pending. Cancel safe.
    pub async fn next(&mut self) -> Option<R> {
        if self.ready.is_empty() {
            self.ready.push(self.pending.next().await?);
            // A connection resolves its requests in order, so those that were sent earlier are ready too.
            while let Some(Some(reply)) = unconstrained(self.pending.next()).now_or_never() {
                self.ready.push(reply);
            }
            self.ready.sort_by_key(|reply| Reverse((self.get_send_time)(reply)));
        }
        self.ready.pop()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn replies_that_are_ready_together_come_in_order_of_sending() {
        let start = Instant::now();
        let times = [1, 0, 2].map(|seconds| start + Duration::from_secs(seconds));
        let mut replies = Replies::new(|&time| Some(time));
        times.iter().for_each(|&time| replies.push(std::future::ready(time).boxed()));
        let actual = std::iter::from_fn(|| replies.next().now_or_never().flatten());
        assert!(actual.eq([times[1], times[0], times[2]]));
    }
}
