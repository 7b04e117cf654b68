//! The order of service: first come, first served, on every queue.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::rc::Rc;

use super::{Arrival, Waiter, Waiters};
use crate::queue::Timestamp;

/// One pass over the waiters that may get a job now.
pub struct Round {
    now: Timestamp,
    /// Each was at the head of a list when it was added.
    candidates: BTreeSet<Arrival>,
}

/// A waiter's chance to pop.
pub struct Turn<Q, C> {
    pub waiter: Rc<Waiter<Q, C>>,
    /// Those of its queues that may have a job for it, in its order of priority.
    pub queues: Vec<Q>,
}

impl Round {
    pub fn new(now: Timestamp) -> Self {
        Self { now, candidates: BTreeSet::new() }
    }

    /// Adds whoever is first on this queue now. After a turn, call it for each of its queues.
    pub fn include<Q: Clone + Ord + Hash, C>(&mut self, waiters: &Waiters<Q, C>, queue: &Q) {
        self.candidates.extend(waiters.head(queue, self.now));
    }

    pub fn next_turn<Q: Clone + Ord + Hash, C>(
        &mut self,
        waiters: &Waiters<Q, C>,
    ) -> Option<Turn<Q, C>> {
        loop {
            let arrival = self.candidates.pop_first()?;
            let Some(waiter) = waiters.get(arrival) else { continue };
            let mut queues = Vec::new();
            for queue in &waiter.queues {
                match waiters.head(queue, self.now) {
                    Some(head) if head == arrival => queues.push(queue.clone()),
                    other => self.candidates.extend(other),
                }
            }
            if queues.is_empty() {
                continue;
            }
            if self.candidates.first().is_some_and(|&first| first < arrival) {
                // Someone came earlier to another of this waiter's queues, and goes first. That
                // queue may then have a job left, of higher priority than those found so far.
                self.candidates.insert(arrival);
                continue;
            }
            return Some(Turn { waiter, queues });
        }
    }
}
