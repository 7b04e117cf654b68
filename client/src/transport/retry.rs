//! The one place that decides whether, when and where a call is sent again, and when it ends.

use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use redis::RedisError;

use super::runtime::sleep;
use super::{Connection, ConnectionClass, Progress, Transport};
use crate::{Error, Result};

const FIRST_DELAY: Duration = Duration::from_millis(10);
/// Short, as a call that sleeps does not see that the server is back or has been replaced.
const MAX_DELAY: Duration = Duration::from_millis(400);
/// Enough for a MOVED and then an ASK. More in a row mean that the nodes disagree, for now.
const MAX_PROMPT_REDIRECTS: u32 = 3;
const LOG_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(crate) enum RetryLimit {
    /// The client's `retry_for`.
    Configured,
    /// For a worker, which outlasts any outage.
    Unlimited,
}

#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    /// It selects the node.
    pub key: &'a [u8],
    pub class: ConnectionClass,
    pub limit: RetryLimit,
    /// How long the server may hold its reply back.
    pub block: Duration,
}

impl<'a> Call<'a> {
    pub const fn new(key: &'a [u8], class: ConnectionClass, limit: RetryLimit) -> Self {
        Self { key, class, limit, block: Duration::ZERO }
    }
}

pub(crate) struct Attempt {
    pub connection: Connection,
    /// An earlier attempt has failed, other than by a redirect.
    pub is_retry: bool,
}

impl Transport {
    /// Runs `attempt` until its result is not [`Error::Unavailable`], or the call's time is up.
    pub async fn run<R, E: Into<Error>, F: Future<Output = Result<R, E>>>(
        &self,
        call: Call<'_>,
        attempt: impl FnMut(Attempt) -> F,
    ) -> Result<R> {
        let (retry_for, progress) = (self.config.retry_for, &Progress::default());
        if let RetryLimit::Configured = call.limit {
            let should_retry = |outage_start: Instant, _: &_| outage_start.elapsed() < retry_for;
            let retries = self.retry(call, progress, attempt, should_retry);
            return self.with_deadline(call.block, progress, retries).await;
        }
        let mut next_log = retry_for;
        let log_and_retry = |outage_start: Instant, error: &RedisError| {
            if outage_start.elapsed() >= next_log {
                next_log = next_log.saturating_add(retry_for.max(LOG_INTERVAL));
                tracing::error!(%error, "the worker keeps trying");
            }
            true
        };
        self.retry(call, progress, attempt, log_and_retry).await
    }

    /// Runs `attempt` on the key's node until its result is not [`Error::Unavailable`], or until
    /// `should_retry` returns false. That gets the time of the first failure, and the last cause.
    pub(super) async fn retry<R, E: Into<Error>, F: Future<Output = Result<R, E>>>(
        &self,
        Call { key, class, .. }: Call<'_>,
        progress: &Progress,
        mut attempt: impl FnMut(Attempt) -> F,
        mut should_retry: impl FnMut(Instant, &RedisError) -> bool,
    ) -> Result<R> {
        let (mut importing_node, mut redirect_count) = (None, 0);
        let (mut outage_start, mut delay) = (None, Duration::ZERO);
        loop {
            let is_asking = importing_node.is_some();
            let node = importing_node.unwrap_or_else(|| self.topology.get_node(key));
            let result = async {
                let mut connection = node.connect(class).await?;
                (connection.is_asking, connection.progress) = (is_asking, Some(progress.clone()));
                let exclusive = (class == ConnectionClass::Blocking).then(|| connection.clone());
                let result =
                    attempt(Attempt { connection, is_retry: outage_start.is_some() }).await;
                exclusive.into_iter().for_each(|connection| node.release(connection));
                result.map_err(Into::into)
            };
            let cause = match result.await {
                Err(Error::Unavailable(cause)) => cause,
                result => return result,
            };

            let is_redirect = cause.redirect_node().is_some();
            if is_redirect && !self.topology.is_cluster() {
                return Err(Error::Clustered);
            }
            if matches!(cause.code(), Some("READONLY" | "UNBLOCKED" | "MASTERDOWN")) {
                // The server was demoted, and by now its name may lead to the new primary.
                node.discard_connections();
            }
            importing_node = self.topology.record_failure(&node, &cause);
            redirect_count += u32::from(is_redirect);
            if is_redirect && redirect_count <= MAX_PROMPT_REDIRECTS {
                continue;
            }

            // One broken connection is not worth a line.
            if (!delay.is_zero() || cause.is_timeout()) && self.outage_log.is_due() {
                let (node, queue) = (&node.address, &*String::from_utf8_lossy(key));
                tracing::warn!(%node, queue, error = %cause, "Redis is unavailable: trying again");
            }
            if !should_retry(*outage_start.get_or_insert_with(Instant::now), &cause) {
                return Err(Error::Unavailable(cause));
            }
            // The first retry is immediate: most often one connection broke, and the server is up.
            // The jitter keeps the clients of a restarted server from all returning together.
            sleep(delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            delay = (delay * 2).clamp(FIRST_DELAY, MAX_DELAY);
        }
    }

    /// Fails once `timeout` plus `retry_for` and `block` have passed without `progress`. It
    /// depends on no task but the caller's, so it holds if another is starved.
    pub(super) async fn with_deadline<R>(
        &self,
        block: Duration,
        progress: &Progress,
        work: impl Future<Output = Result<R>>,
    ) -> Result<R> {
        let limit = self.config.timeout.saturating_add(self.config.retry_for).saturating_add(block);
        let wait_for_deadline = async {
            let mut remaining = limit;
            while !remaining.is_zero() {
                sleep(remaining).await;
                let last_time = progress.get_last_time();
                remaining = limit.saturating_sub(last_time.map_or(limit, |time| time.elapsed()));
            }
        };
        tokio::select! {
            biased;
            result = work => result,
            () = wait_for_deadline => {
                let message = format!("the call got no reply in {limit:.1?}");
                Err(Error::Unavailable(io::Error::new(io::ErrorKind::TimedOut, message).into()))
            }
        }
    }
}

/// Keeps a thousand calls that fail together from logging a thousand lines.
#[derive(Default)]
pub(super) struct LogLimiter(Mutex<Option<Instant>>);

impl LogLimiter {
    fn is_due(&self) -> bool {
        let mut last_line = self.0.lock().expect("no holder panics");
        let is_due = last_line.is_none_or(|time| time.elapsed() >= LOG_INTERVAL);
        if is_due {
            *last_line = Some(Instant::now());
        }
        is_due
    }
}
