//! Sends acks, nacks and releases. A lone one goes at once, and those that are added meanwhile go
//! together after it. Acks that wait when a pop starts share its write, which saves a round trip.
//!
//! Each cluster slot has its own batches, so that a node that is down delays no other's.

use std::mem;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, join, join_all};
use futures_util::stream::FuturesUnordered;

use super::observer::Observer;
use crate::consumer::{Acks, fail_and_log};
use crate::failure::JobResult;
use crate::protocol::{self, Receipt};
use crate::transport::Slot;
use crate::{Failure, Result, SettlementOutcome};

const MAX_DELAY: Duration = Duration::from_hours(30 * 365 * 24);

/// Jobs to ack.
#[derive(Default)]
struct Done {
    receipts: Vec<Receipt>,
    /// Each with the index of its receipt.
    observers: Vec<(usize, Box<Observer>)>,
}

#[derive(Default)]
struct Batch {
    done: Done,
    failed: Vec<(Receipt, Failure, Option<Box<Observer>>)>,
    /// No pop may start until the server has this batch.
    is_barrier: bool,
}

/// What is pending for one slot.
#[derive(Default)]
struct Lane {
    slot: Slot,
    waiting: Batch,
    is_sending: bool,
    is_sending_barrier: bool,
}

#[derive(Default)]
pub(super) struct AckBuffer {
    /// Only those that have something pending.
    lanes: Vec<Lane>,
    /// Each resolves to the slot of its lane, or to `None` for acks that went with a pop.
    replies: FuturesUnordered<BoxFuture<'static, (Option<Slot>, Result<()>)>>,
}

impl AckBuffer {
    fn get_waiting(&mut self, slot: Slot) -> &mut Batch {
        let index = self.lanes.iter().rposition(|lane| lane.slot == slot).unwrap_or_else(|| {
            self.lanes.push(Lane { slot, ..Lane::default() });
            self.lanes.len() - 1
        });
        &mut self.lanes[index].waiting
    }

    pub fn add(&mut self, receipt: Receipt, result: JobResult, observer: Option<Box<Observer>>) {
        let Batch { done, failed, .. } = self.get_waiting(receipt.key.slot);
        match result {
            Ok(()) => {
                done.observers.extend(observer.map(|it| (done.receipts.len(), it)));
                done.receipts.push(receipt);
            }
            Err(failure) => failed.push((receipt, failure, observer)),
        }
    }

    /// The jobs keep their attempt and their position, so later jobs must not be popped first.
    pub fn release(&mut self, receipts: impl IntoIterator<Item = Receipt>) {
        for receipt in receipts {
            self.add_barrier(receipt.key.slot);
            self.add(receipt, Err(Failure::postpone(Duration::ZERO)), None);
        }
    }

    /// Blocks `slot` until the server has all that is added up to its next batch.
    pub fn add_barrier(&mut self, slot: Slot) {
        self.get_waiting(slot).is_barrier = true;
    }

    /// Those where no pop may start: they have a barrier, or more than `max_waiting_count` jobs to settle.
    pub fn list_blocked_slots(&self, max_waiting_count: usize) -> Vec<Slot> {
        let is_blocked = |Lane { waiting, is_sending_barrier, .. }: &&Lane| {
            *is_sending_barrier || waiting.is_barrier || waiting.count_jobs() > max_waiting_count
        };
        self.lanes.iter().filter(is_blocked).map(|lane| lane.slot).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.replies.is_empty() && self.lanes.iter().all(|lane| lane.waiting.count_jobs() == 0)
    }

    /// If the pop does not get them answered, they are sent again by themselves.
    pub fn take_acks_for_pop(&mut self, slot: Slot) -> Option<Acks> {
        let done = &mut self.lanes.iter_mut().find(|lane| lane.slot == slot)?.waiting.done;
        let (command, done) = (protocol::ack_command(&done.receipts)?, mem::take(done));
        let (answered, answer) = tokio::sync::oneshot::channel();
        let finish = async move {
            match answer.await {
                Ok(_) if done.observers.is_empty() => {}
                Ok(reply) => done.report(&redis::from_redis_value::<Vec<bool>>(reply)?),
                Err(_) => done.send().await?,
            }
            Ok(())
        };
        self.replies.push(Box::pin(async { (None, finish.await) }));
        Some(Acks { command, answered })
    }

    /// Sends what it may, and returns once one batch has got through an outage of any length. Cancel safe.
    pub async fn send(&mut self) -> Result<()> {
        self.lanes.retain(|lane| lane.is_sending || lane.waiting.count_jobs() > 0);
        for lane in self.lanes.iter_mut().filter(|lane| !lane.is_sending) {
            let (slot, batch) = (lane.slot, mem::take(&mut lane.waiting));
            (lane.is_sending, lane.is_sending_barrier) = (true, batch.is_barrier);
            self.replies.push(Box::pin(async move { (Some(slot), batch.send().await) }));
        }
        let Some((slot, result)) = self.replies.next().await else { return Ok(()) };
        if let Some(lane) = self.lanes.iter_mut().find(|lane| Some(lane.slot) == slot) {
            (lane.is_sending, lane.is_sending_barrier) = (false, false);
        }
        result
    }
}

impl Done {
    async fn send(self) -> Result<()> {
        let results = protocol::ack(&self.receipts).await?;
        self.report(&results);
        Ok(())
    }

    /// `results` says of each receipt whether it still worked.
    fn report(self, results: &[bool]) {
        for (index, observer) in self.observers {
            if results.get(index) == Some(&true) {
                observer.report(SettlementOutcome::Acked);
            }
        }
    }
}

impl Batch {
    fn count_jobs(&self) -> usize {
        self.done.receipts.len() + self.failed.len()
    }

    async fn send(self) -> Result<()> {
        let (acked, nacked) =
            join(self.done.send(), join_all(self.failed.into_iter().map(nack))).await;
        acked?;
        nacked.into_iter().collect()
    }
}

async fn nack(
    (receipt, mut failure, observer): (Receipt, Failure, Option<Box<Observer>>),
) -> Result<()> {
    // The server would reject an absurd delay, as from a bad Retry-After, and so end the worker.
    failure.limit_delay(MAX_DELAY);
    let outcome = fail_and_log(&receipt, &failure).await?;
    observer.into_iter().for_each(|observer| observer.report(outcome));
    Ok(())
}
