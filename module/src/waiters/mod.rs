//! Which client waits on which queue, and the order of dispatch. Nothing here knows Redis: `Q`
//! names a queue, and `C` stands for a client.
//!
//! A waiter is on the list of every queue that it named. Each list knows a time before which its
//! queue has nothing, so waiting costs nothing until then.

mod list;
mod round;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::hash::Hash;
use std::rc::Rc;

use foldhash::HashMap;

pub use round::Round;

use crate::queue::{NextWake, Timestamp, WaitKind};
use list::WaitLists;

/// A waiter that leaves with more queues than this is unlinked from them in the background.
const MAX_QUEUES_TO_UNLINK: usize = 2;

/// A waiter's number. A lower one came first.
pub type Arrival = u64;

pub struct Waiter<Q, C> {
    pub arrival: Arrival,
    /// In order of priority.
    pub queues: Vec<Q>,
    pub client: C,
}

pub struct Waiters<Q, C> {
    all: RefCell<HashMap<Arrival, Rc<Waiter<Q, C>>>>,
    lists: RefCell<WaitLists<Q>>,
    /// Waiters whose lists must be woken or, if they have left, unlinked. One event can concern
    /// thousands of waiters with a thousand queues each, so [`Waiters::process_pending`] does that.
    pending: RefCell<BTreeMap<Arrival, Rc<Waiter<Q, C>>>>,
    last_arrival: Cell<Arrival>,
}

impl<Q, C> Default for Waiters<Q, C> {
    fn default() -> Self {
        let (all, lists, pending, last_arrival) = Default::default();
        Self { all, lists, pending, last_arrival }
    }
}

impl<Q: Clone + Ord + Hash, C> Waiters<Q, C> {
    pub fn next_arrival(&self) -> Arrival {
        self.last_arrival.update(|arrival| arrival + 1);
        self.last_arrival.get()
    }

    /// Adds a waiter on queues that it has just found nothing in.
    pub fn add(&self, arrival: Arrival, queues: Vec<(Q, NextWake)>, kind: WaitKind, client: C) {
        for (queue, next_wake) in &queues {
            self.lists.borrow_mut().upsert(queue, |list| list.join(arrival, kind, *next_wake));
        }
        let queues = queues.into_iter().map(|(queue, _)| queue).collect();
        self.all.borrow_mut().insert(arrival, Rc::new(Waiter { arrival, queues, client }));
    }

    pub fn remove(&self, arrival: Arrival) {
        if let Some(waiter) = self.all.borrow_mut().remove(&arrival) {
            self.unlink(&waiter);
        }
    }

    /// [`Waiters::remove`] in constant time, for a timeout or a disconnect.
    pub fn remove_lazily(&self, arrival: Arrival) {
        match self.all.borrow_mut().remove(&arrival) {
            Some(waiter) if waiter.queues.len() <= MAX_QUEUES_TO_UNLINK => self.unlink(&waiter),
            Some(waiter) => _ = self.pending.borrow_mut().insert(arrival, waiter),
            None => {}
        }
    }

    fn unlink(&self, waiter: &Waiter<Q, C>) {
        for queue in &waiter.queues {
            self.lists.borrow_mut().update(queue, |list| list.leave(waiter.arrival));
        }
    }

    /// Has each waiter check all its queues again, if the first satisfies `predicate`.
    pub fn request_recheck(&self, predicate: impl Fn(&Q) -> bool) {
        let all = self.all.borrow();
        let affected = all.values().filter(|waiter| waiter.queues.first().is_some_and(&predicate));
        self.pending.borrow_mut().extend(affected.map(|waiter| (waiter.arrival, waiter.clone())));
    }

    /// Processes one pending waiter. Returns it, and whether it still waits.
    pub fn process_pending(&self) -> Option<(Rc<Waiter<Q, C>>, bool)> {
        let (arrival, waiter) = self.pending.borrow_mut().pop_first()?;
        let is_waiting = self.get(arrival).is_some();
        match is_waiting {
            true => waiter.queues.iter().for_each(|queue| self.wake(queue, Timestamp::AT_ONCE)),
            false => self.unlink(&waiter),
        }
        Some((waiter, is_waiting))
    }

    /// The queue has changed, and may have a job at `time`.
    pub fn wake(&self, queue: &Q, time: Timestamp) {
        self.lists.borrow_mut().update(queue, |list| list.wake(time));
    }

    /// The queue has just been read, so `next_wake` is exact.
    pub fn set_next_wake(&self, queue: &Q, next_wake: NextWake) {
        self.lists.borrow_mut().update(queue, |list| list.next_wake = next_wake);
    }

    /// No waiter of the kind [`WaitKind::Watch`] is dispatched on this queue before `time`.
    pub fn defer_watchers(&self, queue: &Q, time: Timestamp) {
        self.lists.borrow_mut().update(queue, |list| list.watchers_deferred_until = time);
    }

    /// The earliest time at which any waiter may get a job.
    pub fn get_next_wake(&self) -> Option<Timestamp> {
        self.lists.borrow().get_first_deadline()
    }

    /// Up to `limit` queues that may have a job for a waiter, the longest overdue first.
    pub fn list_due_queues(&self, now: Timestamp, limit: usize) -> Vec<Q> {
        self.lists.borrow().list_due(now).take(limit).cloned().collect()
    }

    pub fn count(&self) -> usize {
        self.all.borrow().len()
    }

    pub fn count_pending(&self) -> usize {
        self.pending.borrow().len()
    }

    pub fn count_on(&self, queue: &Q) -> usize {
        self.lists.borrow().get(queue).map_or(0, |list| list.len())
    }

    /// The first waiter on `queue` whose client satisfies `predicate`.
    pub fn find(&self, queue: &Q, predicate: impl Fn(&C) -> bool) -> Option<Rc<Waiter<Q, C>>> {
        let lists = self.lists.borrow();
        let mut waiters = lists.get(queue)?.arrivals().filter_map(|arrival| self.get(arrival));
        waiters.find(|waiter| predicate(&waiter.client))
    }

    fn get(&self, arrival: Arrival) -> Option<Rc<Waiter<Q, C>>> {
        self.all.borrow().get(&arrival).cloned()
    }

    /// The waiter that is next on this queue, if that may have a job now.
    fn head(&self, queue: &Q, now: Timestamp) -> Option<Arrival> {
        self.lists.borrow().get(queue)?.head(now)
    }
}
