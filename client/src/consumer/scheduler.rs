//! Chooses the keys for each pop, so that queues on any nodes get equal shares.
//!
//! It is start-time fair queuing: the next pop goes to the queue that has been given the fewest jobs,
//! and an idle queue saves up no credit. A queue's partitions take turns.
//!
//! Keys that may have a job are popped without blocking. Those found empty are watched by a POP with
//! COUNT 0, which leases nothing. The keys of one slot share that POP, and so its connection. As its
//! cost grows with its keys, one that ends soon is split in two.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;

use super::{Fetch, Source};
use crate::Result;
use crate::protocol::{Delivery, Hold, Key, MAX_JOBS, PopRequest};
use crate::transport::{RetryLimit, Slot};

/// A key that has given this many jobs without running empty is popped by itself.
const BACKLOG_JOB_COUNT: usize = 2;
/// A lane of more keys is split if its watcher ends within `MIN_WIDE_WATCH_DURATION`.
const MAX_BUSY_LANE_KEYS: usize = 32;
const MIN_WIDE_WATCH_DURATION: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Status {
    /// It may have a job.
    Ready,
    /// A pop is finding that out.
    Probed,
    /// It had none, and is yet to be watched.
    Idle,
    Watched,
}

struct KeyState {
    key: Key,
    queue: usize,
    lane: usize,
    status: Status,
    /// The number of the last pop that started with it.
    turn: u64,
    /// Since it was last idle.
    job_count: usize,
}

impl KeyState {
    fn has_backlog(&self) -> bool {
        self.job_count >= BACKLOG_JOB_COUNT
    }

    fn is_woken(&self) -> bool {
        self.status == Status::Ready && !self.has_backlog()
    }
}

struct QueueState {
    priority: usize,
    /// The jobs that it has been given or was asked for, on the scale of `virtual_times`.
    served_count: u64,
}

/// Keys that one POP can name: they have the same slot and priority.
#[derive(Default)]
struct Lane {
    keys: Vec<usize>,
    /// Interrupts the POP that watches them.
    watcher: Option<CancellationToken>,
}

/// The keys of one pop.
pub(crate) struct Selection {
    pub keys: Arc<[Key]>,
    indexes: Vec<usize>,
    request: PopRequest,
}

pub(crate) struct Scheduler {
    keys: Vec<KeyState>,
    queues: Vec<QueueState>,
    lanes: Vec<Lane>,
    /// By priority: the `served_count` of the last queue that was chosen.
    virtual_times: Vec<u64>,
    last_turn: u64,
    /// Each resolves to the index of its lane, and the time at which it started.
    watchers: FuturesUnordered<BoxFuture<'static, Result<(usize, Instant)>>>,
}

impl Scheduler {
    /// It starts at a random queue and key, so that consumers that start together do not all pop the same.
    pub fn new(sources: &[Source], retry_limit: RetryLimit) -> Self {
        let (mut keys, mut lanes, mut open_lanes) =
            (Vec::new(), Vec::<Lane>::new(), HashMap::new());
        for (queue, source) in sources.iter().enumerate() {
            let first_turn = u64::from(fastrand::u16(..)) << 16;
            for key in source.keys.list() {
                let lane = open_lanes.entry((key.slot, source.priority)).or_insert(usize::MAX);
                if lanes.get(*lane).is_none_or(|lane| lane.keys.len() == MAX_JOBS) {
                    *lane = lanes.len();
                    lanes.push(Lane::default());
                }
                lanes[*lane].keys.push(keys.len());
                let (key, turn) =
                    (Key { retry_limit, ..key.clone() }, first_turn + u64::from(fastrand::u16(..)));
                keys.push(KeyState {
                    key,
                    queue,
                    lane: *lane,
                    status: Status::Ready,
                    turn,
                    job_count: 0,
                });
            }
        }
        let queues = sources
            .iter()
            .map(|it| QueueState { priority: it.priority, served_count: 0 })
            .collect();
        let (virtual_times, last_turn) = (vec![0; sources.len()], u32::MAX.into());
        Self { keys, queues, lanes, virtual_times, last_turn, watchers: FuturesUnordered::new() }
    }

    /// The lanes that need a pop to learn whether they have jobs.
    pub fn count_woken_lanes(&self) -> usize {
        self.lanes
            .iter()
            .filter(|lane| lane.keys.iter().any(|&index| self.keys[index].is_woken()))
            .count()
    }

    /// The keys for `request`, outside `blocked_slots`. [`Scheduler::record_reply`] must follow.
    pub fn select(&mut self, request: PopRequest, blocked_slots: &[Slot]) -> Option<Selection> {
        let get_rank = |&index: &usize| {
            let (key, queue) = (&self.keys[index], &self.queues[self.keys[index].queue]);
            (queue.priority, queue.served_count, key.turn, index)
        };
        let is_available =
            |key: &KeyState| key.status == Status::Ready && !blocked_slots.contains(&key.key.slot);
        let first = (0..self.keys.len())
            .filter(|&index| is_available(&self.keys[index]))
            .min_by_key(get_rank)?;
        let mut indexes = vec![first];
        if !self.keys[first].has_backlog() {
            indexes.clone_from(&self.lanes[self.keys[first].lane].keys);
            indexes.retain(|&index| self.keys[index].is_woken());
            indexes.sort_unstable_by_key(get_rank);
            indexes.iter().for_each(|&index| self.keys[index].status = Status::Probed);
        }

        let queue = &self.queues[self.keys[first].queue];
        let virtual_time = &mut self.virtual_times[queue.priority];
        *virtual_time = queue.served_count.max(*virtual_time);
        self.charge(first, request.count + request.prefetch);
        Some(Selection { keys: self.clone_keys(&indexes), indexes, request })
    }

    fn charge(&mut self, index: usize, job_count: usize) {
        let queue = &mut self.queues[self.keys[index].queue];
        queue.served_count =
            queue.served_count.max(self.virtual_times[queue.priority]) + job_count as u64;
        self.last_turn += 1;
        self.keys[index].turn = self.last_turn;
    }

    fn clone_keys(&self, indexes: &[usize]) -> Arc<[Key]> {
        indexes.iter().map(|&index| self.keys[index].key.clone()).collect()
    }

    pub fn record_reply(
        &mut self,
        Selection { indexes, request, .. }: Selection,
        deliveries: &[Delivery],
    ) {
        let (mut rest, mut last_served) = (deliveries, 0);
        for (position, &index) in indexes.iter().enumerate() {
            let key = &mut self.keys[index];
            let job_count =
                rest.iter().take_while(|job| job.receipt.key.name == key.key.name).count();
            (rest, key.job_count) = (&rest[job_count..], key.job_count.saturating_add(job_count));
            if position == 0 {
                let refund = (request.count + request.prefetch).saturating_sub(job_count);
                self.queues[key.queue].served_count -= refund as u64;
            } else if job_count > 0 {
                self.charge(index, job_count);
                last_served = position;
            }
        }
        // The server goes on to a later key only when the earlier ones are empty.
        let empty_count =
            if deliveries.len() < request.count.max(1) { indexes.len() } else { last_served };
        for (position, &index) in indexes.iter().enumerate() {
            match (&mut self.keys[index], position < empty_count) {
                (key @ KeyState { status: Status::Ready | Status::Probed, .. }, true) => {
                    (key.status, key.job_count) = (Status::Idle, 0);
                }
                (key @ KeyState { status: Status::Probed, .. }, false) => {
                    key.status = Status::Ready
                }
                _ => {}
            }
        }
        self.update_watcher(self.keys[indexes[0]].lane);
    }

    /// For a pop that gets no reply. The keys of its node are watched instead, which takes no slot of
    /// the worker and ends when that node answers.
    pub fn record_stall(&mut self, selection: &Selection) {
        let address = selection.keys[0].get_node_address();
        for lane in 0..self.lanes.len() {
            if self.keys[self.lanes[lane].keys[0]].key.get_node_address() == address {
                self.replace_status(lane, Status::Ready, Status::Idle);
                self.update_watcher(lane);
            }
        }
    }

    /// Returns the keys that it changed.
    fn replace_status(&mut self, lane: usize, old: Status, new: Status) -> Vec<usize> {
        let mut indexes = self.lanes[lane].keys.clone();
        indexes.retain(|&index| self.keys[index].status == old);
        indexes
            .iter()
            .for_each(|&index| (self.keys[index].status, self.keys[index].job_count) = (new, 0));
        indexes
    }

    /// Has the lane's idle keys watched, unless more are about to join them.
    fn update_watcher(&mut self, lane: usize) {
        let keys = || self.lanes[lane].keys.iter().map(|&index| &self.keys[index]);
        if !keys().any(|key| key.status == Status::Idle)
            || keys().any(|key| key.is_woken() || key.status == Status::Probed)
        {
            return;
        }
        if let Some(watcher) = &self.lanes[lane].watcher {
            return watcher.cancel();
        }
        let indexes = self.replace_status(lane, Status::Idle, Status::Watched);
        let interrupt = self.lanes[lane].watcher.insert(CancellationToken::new()).clone();
        let request =
            PopRequest { count: 0, prefetch: 0, wait: Duration::MAX, hold: Hold::Lease(None) };
        let keys = self.clone_keys(&indexes);
        // It is lazy, so a watcher that nobody awaits sends nothing.
        let watcher = async move {
            let started_at = Instant::now();
            Fetch::new(keys, request, None, interrupt).await.map(|_| (lane, started_at))
        };
        self.watchers.push(watcher.boxed());
    }

    /// Moves half of the lane's keys to a new lane. None of them may be watched.
    fn split_lane(&mut self, lane: usize) {
        let (middle, new_lane) = (self.lanes[lane].keys.len() / 2, self.lanes.len());
        let keys = self.lanes[lane].keys.split_off(middle);
        keys.iter().for_each(|&index| self.keys[index].lane = new_lane);
        self.lanes.push(Lane { keys, watcher: None });
        self.update_watcher(new_lane);
    }

    /// Returns when a watcher has ended, after which a key may be ready. Cancel safe.
    pub async fn wait_for_watcher(&mut self) -> Result<()> {
        let Some((lane, started_at)) = self.watchers.next().await.transpose()? else {
            return std::future::pending().await;
        };
        let was_interrupted = self.lanes[lane].watcher.take().is_some_and(|it| it.is_cancelled());
        self.replace_status(
            lane,
            Status::Watched,
            if was_interrupted { Status::Idle } else { Status::Ready },
        );
        if self.lanes[lane].keys.len() > MAX_BUSY_LANE_KEYS
            && started_at.elapsed() < MIN_WIDE_WATCH_DURATION
        {
            self.split_lane(lane);
        }
        self.update_watcher(lane);
        Ok(())
    }
}
