//! Renews the leases of jobs that have a slot, and stops a handler before its lease expires if that
//! fails.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;

use super::state::WorkerState;
use crate::Result;
use crate::protocol::{self, Receipt};
use crate::transport::Slot;

const CHECKS_PER_LEASE: u32 = 10;
const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(1);
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct RenewalReply {
    sent_at: Instant,
    /// Whether each receipt still worked.
    results: HashMap<Receipt, bool>,
}

impl RenewalReply {
    pub fn apply(self, state: &mut WorkerState) {
        for lease in state.get_leases() {
            match self.results.get(&lease.receipt) {
                Some(true) => lease.start = self.sent_at,
                Some(false) => _ = lease.stop_handler("the job was cancelled, or delivered again"),
                None => {}
            }
        }
        state.remove_lost_jobs();
    }
}

#[derive(Default)]
pub(super) struct Renewal {
    /// `None` while the worker has no job.
    pub next_check: Option<Instant>,
    /// One for each slot, so that a node that is down delays no other's renewals.
    requests: FuturesUnordered<BoxFuture<'static, (Slot, Result<RenewalReply>)>>,
    busy_slots: HashSet<Slot>,
}

impl Renewal {
    /// Makes the next check early enough for a lease of this duration.
    pub fn schedule_check(&mut self, lease: Duration, now: Instant) {
        let time = now + (lease / CHECKS_PER_LEASE).clamp(MIN_CHECK_INTERVAL, MAX_CHECK_INTERVAL);
        self.next_check = Some(self.next_check.map_or(time, |scheduled| scheduled.min(time)));
    }

    pub fn check_if_due(&mut self, state: &mut WorkerState, now: Instant) {
        if self.next_check.take_if(|time| *time <= now).is_none() {
            return;
        }
        if let Some(lease) = state.get_shortest_buffered_lease() {
            self.schedule_check(lease, now);
        }
        let mut by_slot = HashMap::<Slot, Vec<Receipt>>::new();
        for lease in state.get_leases() {
            let (age, duration) = (now - lease.start, lease.receipt.lease);
            self.schedule_check(duration, now);
            lease.warn_if_slow(now);
            // Two checks before the end, so that the handler has time to stop even if one is late.
            if age >= duration - duration / CHECKS_PER_LEASE * 2 {
                lease.stop_handler("its lease could not be renewed in time");
            } else if age >= duration / 4
                && !self.busy_slots.contains(&lease.receipt.key.slot)
                && !lease.stop.is_cancelled()
            {
                by_slot.entry(lease.receipt.key.slot).or_default().push(lease.receipt.clone());
            }
        }
        state.remove_lost_jobs();
        for (slot, receipts) in by_slot {
            self.busy_slots.insert(slot);
            self.requests.push(Box::pin(async move {
                let results = protocol::extend(None, &receipts).await;
                let results = results.map(|results| receipts.into_iter().zip(results).collect());
                (slot, results.map(|results| RenewalReply { sent_at: now, results }))
            }));
        }
    }

    /// `None` if no renewal is in flight. Cancel safe.
    pub async fn wait_for_reply(&mut self) -> Option<Result<RenewalReply>> {
        let (slot, reply) = self.requests.next().await?;
        self.busy_slots.remove(&slot);
        Some(reply)
    }
}
