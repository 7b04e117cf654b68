//! What the event loop and the slots share. A job moves from the buffer to the batch that is
//! filling, with that to a running call, and then to the finished jobs.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Options;
use super::handler::CallOutput;
use super::lease::{ActiveLease, FinishedJob};
use super::prefetch::{BUFFER_TIMEOUT, PrefetchDepth};
use crate::Failure;
use crate::consumer::release_unstarted;
use crate::protocol::{Delivery, Receipt};
use crate::transport::spawn;

/// Nothing renews a buffered job, so it may use up only this fraction of its lease.
const MAX_BUFFERED_LEASE_DIVISOR: u32 = 8;

struct BufferedJob {
    delivery: Delivery,
    lease_start: Instant,
    deadline: Instant,
}

/// Jobs that have a slot.
#[derive(Default)]
struct Batch {
    deliveries: Vec<(Delivery, CancellationToken)>,
    leases: Vec<ActiveLease>,
}

/// The input of one call of the handler.
pub(super) struct Call {
    pub id: u64,
    pub deliveries: Vec<(Delivery, CancellationToken)>,
}

pub(super) struct WorkerState {
    options: Options,
    buffer: VecDeque<BufferedJob>,
    filling: Batch,
    /// When that batch starts even if it is not full. `None` if that is never.
    filling_deadline: Option<Instant>,
    /// By the id of their call.
    running: BTreeMap<u64, Vec<ActiveLease>>,
    last_call_id: u64,
    /// Those of the running calls that no task has taken yet.
    ready_calls: VecDeque<Call>,
    pub finished: Vec<FinishedJob>,
    pub depth: PrefetchDepth,
    /// The jobs in flight that the server expects to get a slot at once.
    pub reserved_count: usize,
}

impl WorkerState {
    pub fn new(options: Options) -> Self {
        let parallelism = options.concurrency.saturating_mul(options.batch_size);
        Self {
            options,
            buffer: VecDeque::new(),
            filling: Batch::default(),
            filling_deadline: None,
            running: BTreeMap::new(),
            last_call_id: 0,
            ready_calls: VecDeque::new(),
            finished: Vec::new(),
            depth: PrefetchDepth::new(options.max_prefetch, parallelism),
            reserved_count: 0,
        }
    }

    pub fn add_jobs(&mut self, deliveries: Vec<Delivery>, lease_start: Instant, now: Instant) {
        self.buffer.extend(deliveries.into_iter().map(|delivery| {
            let timeout = BUFFER_TIMEOUT.min(delivery.receipt.lease / MAX_BUFFERED_LEASE_DIVISOR);
            BufferedJob { delivery, lease_start, deadline: now + timeout }
        }));
    }

    pub fn count_buffered(&self) -> usize {
        self.buffer.len()
    }

    pub fn count_buffered_bytes(&self) -> usize {
        self.buffer.iter().map(|job| job.delivery.count_bytes()).sum()
    }

    pub fn get_shortest_buffered_lease(&self) -> Option<Duration> {
        self.buffer.iter().map(|job| job.delivery.receipt.lease).min()
    }

    pub fn count_running(&self) -> usize {
        self.running.len()
    }

    /// How many more jobs would get a slot at once.
    pub fn count_free(&self) -> usize {
        let free_slot_count = self.options.concurrency - self.running.len();
        let capacity = free_slot_count.saturating_mul(self.options.batch_size);
        if self.buffer.is_empty() { capacity - self.filling.leases.len() } else { 0 }
    }

    /// Moves buffered jobs into the free slots.
    pub fn fill_slots(&mut self, now: Instant) {
        while let Some(call) = self.fill_slot(now) {
            self.ready_calls.push_back(call);
        }
    }

    /// Returns the slot's call if its batch is ready.
    fn fill_slot(&mut self, now: Instant) -> Option<Call> {
        let Options { concurrency, batch_size, batch_wait, .. } = self.options;
        let other_free_slot_count = (concurrency - self.running.len()).checked_sub(1)?;
        while self.filling.leases.len() < batch_size
            && let Some(job) = self.buffer.pop_front_if(|job| now < job.deadline)
        {
            if self.filling.leases.is_empty() {
                self.filling_deadline = now.checked_add(batch_wait);
            }
            if job.delivery.receipt.attempt >= job.delivery.receipt.max_attempts {
                // A crash while it waits would dead-letter a job that has never run.
                self.filling_deadline = Some(now);
            }
            let lease = ActiveLease::new(job.delivery.receipt.clone(), job.lease_start);
            self.filling.deliveries.push((job.delivery, lease.stop.clone()));
            self.filling.leases.push(lease);
        }
        let is_full = self.filling.leases.len() == batch_size;
        let is_reserved = self.reserved_count > other_free_slot_count.saturating_mul(batch_size);
        if !is_full && (is_reserved || !self.is_batch_overdue(now)) {
            return None;
        }

        let Batch { deliveries, mut leases } = mem::take(&mut self.filling);
        leases.iter_mut().for_each(|lease| lease.record_call_start(now));
        self.filling_deadline = None;
        self.last_call_id += 1;
        self.running.insert(self.last_call_id, leases);
        Some(Call { id: self.last_call_id, deliveries })
    }

    pub fn count_ready_calls(&self) -> usize {
        self.ready_calls.len()
    }

    /// The next call to start: `taken`, or else the first that is ready. One that has lost a lease
    /// meanwhile is released instead.
    pub fn start_call(&mut self, mut taken: Option<Call>, now: Instant) -> Option<Call> {
        loop {
            let call = taken.take().or_else(|| self.ready_calls.pop_front())?;
            if !self.running.get(&call.id)?.iter().any(|lease| lease.is_lost(now)) {
                return Some(call);
            }
            let release =
                |lease: ActiveLease| lease.finish(Err(Failure::postpone(Duration::ZERO)), false);
            self.finished.extend(self.running.remove(&call.id)?.into_iter().filter_map(release));
        }
    }

    /// Whether a batch that is not full has waited long enough.
    pub fn is_batch_overdue(&self, now: Instant) -> bool {
        self.filling_deadline.is_some_and(|deadline| deadline <= now)
    }

    pub fn finish_call(&mut self, id: u64, output: &mut CallOutput, start: Instant, now: Instant) {
        let Some(leases) = self.running.remove(&id) else { return };
        self.depth.record_call(leases.len(), now - start, now);
        for (index, (lease, result)) in leases.into_iter().zip(output.results.drain(..)).enumerate()
        {
            if let Some(job) = lease.finish(result, output.is_aborted) {
                let observer = output.observers.get_mut(index).and_then(Option::take);
                self.finished.push(FinishedJob { observer, ..job });
            }
        }
    }

    /// The leases of the jobs that have a slot.
    pub fn get_leases(&mut self) -> impl Iterator<Item = &mut ActiveLease> {
        self.running.values_mut().flatten().chain(&mut self.filling.leases)
    }

    /// Keeps the jobs that are no longer this worker's from starting.
    pub fn remove_lost_jobs(&mut self) {
        self.filling.deliveries.retain(|(_, stop)| !stop.is_cancelled());
        self.filling.leases.retain(|lease| !lease.stop.is_cancelled());
        self.filling_deadline.take_if(|_| self.filling.leases.is_empty());
    }

    /// When a buffered job times out, or a batch becomes overdue.
    pub fn get_next_deadline(&self, now: Instant) -> Option<Instant> {
        let batch_deadline = self.filling_deadline.filter(|&deadline| deadline > now);
        self.buffer.front().map(|job| job.deadline).into_iter().chain(batch_deadline).min()
    }

    /// Empties the buffer if its first job has timed out. The rest go too, to keep their order.
    pub fn take_timed_out(&mut self, now: Instant) -> Vec<Receipt> {
        match self.buffer.front() {
            Some(job) if job.deadline <= now => self.take_buffered().collect(),
            _ => Vec::new(),
        }
    }

    fn take_buffered(&mut self) -> impl Iterator<Item = Receipt> {
        self.buffer.drain(..).map(|job| job.delivery.receipt)
    }

    pub fn take_unstarted(&mut self) -> Vec<Receipt> {
        self.filling_deadline = None;
        let ready = self.ready_calls.drain(..).filter_map(|call| self.running.remove(&call.id));
        let leases = ready.flatten().chain(mem::take(&mut self.filling).leases);
        let mut receipts = Vec::from_iter(leases.map(|lease| lease.receipt));
        receipts.extend(self.take_buffered());
        receipts
    }

    /// From now on the results of these jobs are ignored.
    pub fn take_running(&mut self) -> impl Iterator<Item = ActiveLease> + use<> {
        mem::take(&mut self.running).into_values().flatten()
    }
}

impl Drop for WorkerState {
    fn drop(&mut self) {
        let receipts = self.take_unstarted();
        if !receipts.is_empty() {
            spawn(release_unstarted(receipts));
        }
    }
}
