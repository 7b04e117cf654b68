//! The task that sends one key's writes. It pipelines them, and after a failure sends all from that
//! one on again, one at a time until the server has accepted one.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use redis::{Arg, RedisError, RedisResult, Value};

use super::queue::Pending;
use super::{SharedQueue, Write, WriteQueues};
use crate::task::yield_to_others;
use crate::transport::connection::is_lost_reply;
use crate::transport::{Attempt, Call, ConnectionClass, RetryLimit};
use crate::{Error, Result};

/// The lowest value of `client-query-buffer-limit` and `proto-max-bulk-len`.
const MIN_SIZE_LIMIT: usize = 1 << 20;
/// A server closes the connection, without a reply, for a command above its limit. So a large write
/// fails once this many retries in a row have ended so.
const MAX_CLOSED_RETRIES: u32 = 4;

struct Sender<'a, W> {
    queues: &'a WriteQueues<W>,
    key: &'a str,
    shared: &'a SharedQueue<W>,
    closed_retry_count: AtomicU32,
}

pub(super) async fn run<W: Write>(
    queues: Arc<WriteQueues<W>>,
    key: Arc<str>,
    shared: Arc<SharedQueue<W>>,
) {
    loop {
        if shared.lock().peek().is_some() {
            let sender = Sender {
                queues: &queues,
                key: &key,
                shared: &shared,
                closed_retry_count: 0.into(),
            };
            sender.send_with_retries().await;
            continue;
        }
        let is_reserved = {
            // Writes are added under this lock, so none can arrive after the check.
            let mut by_key = queues.by_key.lock().expect("no holder panics");
            let mut queue = shared.lock();
            if queue.peek().is_none() && queue.is_empty() {
                by_key.remove(&key);
                return;
            }
            queue.peek().is_none()
        };
        if is_reserved {
            shared.changed.notified().await;
        }
    }
}

impl<W: Write> Sender<'_, W> {
    /// Returns once no write can be sent, or an outage is over.
    async fn send_with_retries(&self) {
        let transport = &self.queues.transport;
        let fail_expired = |outage_start: Instant, cause: &RedisError| {
            let retry_for = transport.config.retry_for;
            let mut queue = self.shared.lock();
            if outage_start.elapsed() >= retry_for {
                let is_expired = |it: &Pending<W>| it.created_at.elapsed() >= retry_for;
                queue.fail(is_expired, || Error::Unavailable(cause.clone()));
            }
            queue.peek().is_some()
        };
        let call = Call::new(self.key.as_bytes(), ConnectionClass::Writes, RetryLimit::Configured);
        let attempt = |attempt| self.pipeline(attempt);
        match transport.retry(call, &self.shared.progress, attempt, fail_expired).await {
            Ok(()) | Err(Error::Unavailable(_)) => {}
            // It is about the connection, such as a wrong password, so it holds for every write.
            Err(error) => self.shared.lock().fail(|_| true, || error.copy_connection_error()),
        }
    }

    async fn pipeline(&self, Attempt { connection, is_retry }: Attempt) -> RedisResult<()> {
        let WriteQueues { is_merging_allowed, is_merging_denied, .. } = self.queues;
        let mut in_flight: VecDeque<(Vec<Pending<W>>, _)> = VecDeque::new();
        let mut is_large = false;
        loop {
            // Nothing follows a command that may well be rejected: a retry, and the first merged
            // one. Later writes would overtake it, and then have to be sent a second time.
            while in_flight.back().is_none_or(|(batch, _)| {
                !is_retry && (batch.len() == 1 || is_merging_allowed.load(Relaxed))
            }) {
                let batch =
                    self.shared.lock().take_batch(!is_retry && !is_merging_denied.load(Relaxed));
                if batch.is_empty() {
                    break;
                }
                let command =
                    W::encode(self.key, &Vec::from_iter(batch.iter().map(|it| &it.write)));
                let get_size = |arg| if let Arg::<&[u8]>::Simple(it) = arg { it.len() } else { 0 };
                is_large =
                    is_retry && command.args_iter().map(get_size).sum::<usize>() >= MIN_SIZE_LIMIT;
                in_flight.push_back((batch, connection.send(&command, Duration::ZERO)));
            }
            let Some((_, oldest)) = in_flight.front_mut() else { return Ok(()) };
            let reply = tokio::select! {
                biased;
                reply = oldest => reply,
                () = self.shared.changed.notified() => {
                    // The write is not alone, so other callers that are ready to run can join it.
                    yield_to_others().await;
                    continue;
                }
            };
            let (batch, _) = in_flight.pop_front().expect("a command was in flight");
            match reply.as_ref().map_err(|error| (error, Error::from(error.clone()))) {
                Err((cause, Error::Unavailable(_)))
                    if is_large && self.is_over_size_limit(cause) =>
                {
                    let message = "the server closes the connection on this command, which is \
                                   probably above its client-query-buffer-limit or proto-max-bulk-len";
                    let create_error = || Error::Unavailable(io::Error::other(message).into());
                    batch.into_iter().for_each(|pending| pending.finish(Err(create_error())));
                }
                Err((_, error @ (Error::Unavailable(_) | Error::Denied(_))))
                    if matches!(error, Error::Unavailable(_)) || batch.len() > 1 =>
                {
                    // Those that succeeded go again too, so that the last write made is the last
                    // to take effect.
                    let mut sent = vec![(batch, reply)];
                    for (batch, reply) in in_flight.drain(..) {
                        sent.push((batch, reply.await));
                    }
                    let mut queue = self.shared.lock();
                    sent.into_iter().rev().for_each(|(batch, reply)| queue.requeue(batch, &reply));
                    match error {
                        Error::Unavailable(cause) => return Err(cause),
                        _ => is_merging_denied.store(true, Relaxed),
                    }
                }
                _ => {
                    is_merging_allowed.fetch_or(batch.len() > 1 && reply.is_ok(), Relaxed);
                    self.shared.progress.record();
                    finish_batch(batch, reply);
                }
            }
            if is_retry {
                return Ok(());
            }
        }
    }

    fn is_over_size_limit(&self, cause: &RedisError) -> bool {
        if !is_lost_reply(cause) || cause.is_timeout() {
            self.closed_retry_count.store(0, Relaxed);
            return false;
        }
        self.closed_retry_count.fetch_add(1, Relaxed) + 1 == MAX_CLOSED_RETRIES
    }
}

/// Gives each write its part of the reply to their command.
pub(super) fn finish_batch<W>(batch: Vec<Pending<W>>, reply: RedisResult<Value>) {
    let extract_error = |value| match value {
        Value::ServerError(error) => Err(error.into()),
        value => Ok(value),
    };
    let replies: Vec<RedisResult<Value>> = match reply {
        Ok(Value::Array(items)) if batch.len() > 1 && items.len() == batch.len() => {
            items.into_iter().map(extract_error).collect()
        }
        reply => vec![reply; batch.len()],
    };
    for (pending, reply) in batch.into_iter().zip(replies) {
        let reply: Result<Value> = reply.map_err(Error::from);
        pending.finish(reply);
    }
}
