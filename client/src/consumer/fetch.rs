use std::convert::Infallible;
use std::future::pending;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::{BoxFuture, join, join_all};
use redis::{Cmd, RedisResult, Value};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::bytes::Bytes;
use tokio_util::sync::CancellationToken;

use crate::protocol::{self, Delivery, Key, PopRequest, Receipt};
use crate::transport::{Attempt, Call, Connection, ConnectionClass, sleep, spawn};
use crate::{Failure, Result};

/// A silent connection only shows when a POP outlasts its BLOCK, so a long wait is several POPs.
const MAX_BLOCK: Duration = Duration::from_secs(5);
const FIRST_UNBLOCK_RETRY: Duration = Duration::from_millis(1);
const MAX_UNBLOCK_RETRY: Duration = Duration::from_millis(32);

/// A wait for jobs that can be ended early without losing any.
///
/// Closing the connection would not do: the server may have just leased jobs to it.
pub(crate) struct Fetch {
    interrupt: CancellationToken,
    /// Until it has resolved.
    reply: Option<BoxFuture<'static, Result<Fetched>>>,
}

pub(crate) struct Fetched {
    pub deliveries: Vec<Delivery>,
    /// When the POP was sent. The leases began at some time between then and now.
    pub asked_at: Instant,
}

/// An ACK to send just ahead of the POP. The server answers it even if the POP then blocks.
pub(crate) struct Acks {
    pub command: Cmd,
    /// It is dropped unused if the ACK was not sent, failed or got no answer.
    pub answered: oneshot::Sender<Value>,
}

impl Fetch {
    /// `interrupt` makes it resolve soon, with the jobs that were on their way, if any.
    /// Dropping it unresolved cancels `interrupt`.
    pub fn new(
        keys: Arc<[Key]>,
        request: PopRequest,
        acks: Option<Acks>,
        interrupt: CancellationToken,
    ) -> Self {
        let reply = Box::pin(pop(keys, request, acks, interrupt.clone()));
        Self { interrupt, reply: Some(reply) }
    }
}

impl Future for Fetch {
    type Output = Result<Fetched>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Self::Output> {
        let reply = ready!(self.reply.as_mut().expect("it has not resolved").as_mut().poll(cx));
        self.reply = None;
        Poll::Ready(reply)
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        let Some(reply) = self.reply.take() else { return };
        self.interrupt.cancel();
        spawn(async move {
            if let Ok(Fetched { deliveries, .. }) = reply.await {
                release_unstarted(deliveries.into_iter().map(|job| job.receipt).collect()).await;
            }
        });
    }
}

/// Releases the jobs of a consumer that was dropped. If that fails, their leases expire.
pub(crate) async fn release_unstarted(receipts: Vec<Receipt>) {
    // A worker's calls have no limit of their own.
    let timeout = receipts.iter().map(|receipt| receipt.lease).max().unwrap_or_default();
    if !timeout.is_zero() {
        let release = Failure::postpone(Duration::ZERO);
        tokio::select! {
            _ = join_all(receipts.iter().map(|receipt| receipt.nack(&release))) => {}
            () = sleep(timeout) => {}
        }
    }
}

async fn pop(
    keys: Arc<[Key]>,
    request: PopRequest,
    acks: Option<Acks>,
    interrupt: CancellationToken,
) -> Result<Fetched> {
    // Not tokio's clock, which an application can pause.
    let start = std::time::Instant::now();
    let Key { writes, name, retry_limit, .. } = &keys[0];
    let class =
        if request.wait.is_zero() { ConnectionClass::Pops } else { ConnectionClass::Blocking };
    let call = Call::new(name.as_bytes(), class, *retry_limit);
    let get_wait = || request.wait.saturating_sub(start.elapsed()).min(MAX_BLOCK);
    let (keys, interrupt, is_in_flight) = (&*keys, &interrupt, &AtomicBool::new(false));
    let acks = Mutex::new(acks);
    let take_acks = || acks.lock().expect("no holder panics").take();
    while !interrupt.is_cancelled() {
        let attempt = |Attempt { connection, .. }| {
            let (request, acks) = (PopRequest { wait: get_wait(), ..request }, take_acks());
            async move {
                is_in_flight.store(true, Relaxed);
                let reply = pop_once(connection, keys, request, acks, interrupt).await;
                is_in_flight.store(false, Relaxed);
                reply
            }
        };
        // A POP that is in flight may bring jobs, so it is unblocked rather than dropped.
        let wait_for_interrupt = async {
            interrupt.cancelled().await;
            if is_in_flight.load(Relaxed) {
                pending().await
            }
        };
        let (reply, asked_at) = tokio::select! {
            biased;
            () = wait_for_interrupt => break,
            reply = writes.transport.run(Call { block: get_wait(), ..call }, attempt) => reply?,
            // Acks do not wait for a connection: once dropped, they are sent by themselves.
            never = async { drop(take_acks()); pending::<Infallible>().await } => match never {},
        };
        match protocol::parse_deliveries(&reply, keys)? {
            Some(deliveries) if !deliveries.is_empty() => {
                return Ok(Fetched { deliveries, asked_at });
            }
            Some(_) if request.count == 0 => break,
            None if start.elapsed() >= request.wait => break,
            _ => {}
        }
    }
    Ok(Fetched { deliveries: Vec::new(), asked_at: start.into() })
}

/// The reply to one POP, and when that was sent. Once it is interrupted, an error reads as nil.
async fn pop_once(
    connection: Connection,
    keys: &[Key],
    request: PopRequest,
    acks: Option<Acks>,
    interrupt: &CancellationToken,
) -> RedisResult<(Bytes, Instant)> {
    let name = &protocol::pop_name();
    let asked_at = Instant::now();
    let acks = acks.map(|acks| (connection.send(&acks.command, Duration::ZERO), acks.answered));
    let ack = async {
        if let Some((reply, answered)) = acks
            && let Ok(reply) = reply.await
        {
            _ = answered.send(reply);
        }
    };
    let pop = connection.send_unparsed(&request.command(keys, name), request.wait);
    tokio::select! {
        biased;
        ((), reply) = join(ack, pop) => match reply {
            Err(_) if interrupt.is_cancelled() => Ok((Bytes::new(), asked_at)),
            reply => Ok((reply?, asked_at)),
        },
        never = unblock(&keys[0], name, interrupt) => match never {},
    }
}

async fn unblock(key: &Key, name: &str, interrupt: &CancellationToken) -> ! {
    interrupt.cancelled().await;
    // The POP is on another connection, and may not have arrived yet.
    let mut pause = FIRST_UNBLOCK_RETRY;
    while let Ok(false) = key.unblock(name).await {
        sleep(pause).await;
        pause = (pause * 2).min(MAX_UNBLOCK_RETRY);
    }
    // After an error, such as for want of the right, the POP still ends with its BLOCK.
    pending().await
}
