//! The background work. Each tick runs the due tasks, the earliest first, on one budget.
//!
//! A task does one batch and reschedules itself, so tasks that have much to do take turns.

mod discovery;
mod queue;
mod registry_gc;

use std::cell::Cell;

use crate::engine::{Deadline, Engine, Operation};
use crate::queue::Timestamp;
use discovery::Discovery;
use registry_gc::RegistryGc;

pub struct Scheduler {
    discovery: Discovery,
    registry_gc: Cell<RegistryGc>,
}

#[derive(Clone, Copy)]
enum Task {
    /// Rechecks or unlinks a waiter.
    Waiter,
    /// Repairs, expires and sweeps in one queue.
    Queue,
    Discovery,
    RegistryGc,
}

impl Scheduler {
    /// Runs the first batch of discovery, which completes it on a server that is starting.
    pub fn new(operation: &mut Operation) -> Self {
        let scheduler = Self { discovery: Discovery::default(), registry_gc: Cell::default() };
        scheduler.discovery.run_batch(operation);
        scheduler
    }

    /// For keys that came without an event.
    pub fn start_discovery(&self, engine: &Engine) {
        self.discovery.restart(&engine.registry);
    }

    #[inline]
    fn get_next_task(&self, engine: &Engine) -> Option<(Deadline, Task)> {
        let Engine { registry, waiters, .. } = engine;
        if waiters.count_pending() > 0 {
            return Some((Deadline::AT_ONCE, Task::Waiter));
        }
        let mut next = self.registry_gc.get().get_deadline(registry).zip(Some(Task::RegistryGc));
        let mut consider = |deadline: Option<Deadline>, task| {
            if let Some(deadline) = deadline.filter(|&it| next.is_none_or(|next| it < next.0)) {
                next = Some((deadline, task));
            }
        };
        consider(self.discovery.get_deadline(registry), Task::Discovery);
        // A replica writes nothing. Its queues keep their tasks for a promotion.
        consider(registry.get_first_deadline().filter(|_| !engine.is_replica()), Task::Queue);
        next
    }

    pub fn get_next_time(&self, engine: &Engine) -> Option<Timestamp> {
        self.get_next_task(engine).map(|(deadline, _)| engine.clock.to_timestamp(deadline))
    }

    /// The tasks that have work now, as opposed to a future expiry.
    pub fn count_pending(&self, engine: &Engine) -> usize {
        let Engine { registry, waiters, .. } = engine;
        waiters.count_pending()
            + if engine.is_replica() { 0 } else { registry.count_pending() }
            + usize::from(!registry.is_complete())
            + usize::from(self.registry_gc.get().is_pending(registry))
    }

    pub fn run_due_tasks(&self, operation: &mut Operation) {
        while !operation.budget.is_spent()
            && let Some((deadline, task)) = self.get_next_task(operation.engine)
            && deadline <= operation.now_as_deadline()
        {
            match task {
                Task::Waiter => operation.process_pending_waiter(),
                Task::Queue => queue::run_first_task(operation),
                Task::Discovery => self.discovery.run_batch(operation),
                Task::RegistryGc => self.registry_gc.update(|gc| gc.run_batch(operation)),
            }
        }
    }
}
