use std::collections::BTreeSet;
use std::hash::Hash;

use foldhash::HashMap;

use super::Arrival;
use crate::queue::{NextWake, Timestamp, WaitKind};

/// The lists of all queues that have waiters, indexed by deadline.
pub struct WaitLists<Q> {
    lists: HashMap<Q, WaitList>,
    by_deadline: BTreeSet<(Timestamp, Q)>,
}

impl<Q> Default for WaitLists<Q> {
    fn default() -> Self {
        Self { lists: HashMap::default(), by_deadline: BTreeSet::new() }
    }
}

impl<Q: Clone + Ord + Hash> WaitLists<Q> {
    pub fn get(&self, queue: &Q) -> Option<&WaitList> {
        self.lists.get(queue)
    }

    /// Changes the queue's list, if it has one. An empty list is removed.
    pub fn update(&mut self, queue: &Q, change: impl FnOnce(&mut WaitList)) {
        let Some(list) = self.lists.get_mut(queue) else { return };
        let old = list.deadline();
        change(list);
        let new = list.deadline().filter(|_| list.len() > 0);
        if list.len() == 0 {
            self.lists.remove(queue);
        }
        if new != old {
            if let Some(deadline) = old {
                self.by_deadline.remove(&(deadline, queue.clone()));
            }
            self.by_deadline.extend(new.map(|deadline| (deadline, queue.clone())));
        }
    }

    pub fn upsert(&mut self, queue: &Q, change: impl FnOnce(&mut WaitList)) {
        self.lists.entry(queue.clone()).or_default();
        self.update(queue, change);
    }

    pub fn get_first_deadline(&self) -> Option<Timestamp> {
        Some(self.by_deadline.first()?.0)
    }

    /// The queues whose deadline has come, the earliest first.
    pub fn list_due(&self, now: Timestamp) -> impl Iterator<Item = &Q> {
        self.by_deadline.iter().take_while(move |it| it.0 <= now).map(|(_, queue)| queue)
    }
}

/// The waiters on one queue.
#[derive(Default)]
pub struct WaitList {
    leasing: BTreeSet<Arrival>,
    /// These pass the others while the queue is at its `concurrency`.
    no_ack: BTreeSet<Arrival>,
    /// These go after all others, as they take no job.
    watching: BTreeSet<Arrival>,
    /// A job that has woken one of those stays deliverable, and must not wake them all.
    pub watchers_deferred_until: Timestamp,
    /// A lower bound on when the queue has a job: waking early is harmless.
    pub next_wake: NextWake,
}

impl WaitList {
    pub fn join(&mut self, arrival: Arrival, kind: WaitKind, next_wake: NextWake) {
        match kind {
            WaitKind::Lease => self.leasing.insert(arrival),
            WaitKind::NoAck => self.no_ack.insert(arrival),
            WaitKind::Watch => self.watching.insert(arrival),
        };
        // It has found no job, so the one that woke a watcher is gone.
        (self.next_wake, self.watchers_deferred_until) = (next_wake, Timestamp::AT_ONCE);
    }

    pub fn leave(&mut self, arrival: Arrival) {
        self.leasing.remove(&arrival);
        self.no_ack.remove(&arrival);
        self.watching.remove(&arrival);
    }

    pub fn len(&self) -> usize {
        self.leasing.len() + self.no_ack.len() + self.watching.len()
    }

    pub fn arrivals(&self) -> impl Iterator<Item = Arrival> {
        self.leasing.union(&self.no_ack).chain(&self.watching).copied()
    }

    pub fn wake(&mut self, time: Timestamp) {
        // Any change may have freed a lease.
        self.next_wake.is_at_concurrency = false;
        if time < self.next_wake.due.unwrap_or(Timestamp::NEVER) {
            self.next_wake.due = Some(time);
        }
    }

    /// The waiter whose turn it is, if the queue may have a job now.
    pub fn head(&self, now: Timestamp) -> Option<Arrival> {
        if self.deadline()? > now {
            return None;
        }
        let lease_has_ended = self.next_wake.lease_end.is_some_and(|end| end <= now);
        let may_lease = lease_has_ended || !self.next_wake.is_at_concurrency;
        let leasing = self.leasing.first().filter(|_| may_lease);
        [leasing, self.no_ack.first()]
            .into_iter()
            .flatten()
            .min()
            .or(self.watching.first())
            .copied()
    }

    fn deadline(&self) -> Option<Timestamp> {
        let NextWake { due, lease_end, is_at_concurrency } = self.next_wake;
        let someone_may_take = !is_at_concurrency || !self.no_ack.is_empty();
        let deadline = [due.filter(|_| someone_may_take), lease_end].into_iter().flatten().min()?;
        let has_only_watchers = self.len() == self.watching.len();
        Some(if has_only_watchers { deadline.max(self.watchers_deferred_until) } else { deadline })
    }
}
