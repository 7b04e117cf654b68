//! Scans every database for queues that no event has reported, as after MODULE LOAD.

use std::cell::Cell;

use crate::engine::{Deadline, Operation, Registry};
use crate::host::Cursor;
use crate::queue::Millis;
use crate::store::{self, SweepScope};

/// Keeps the scan to a small share of the server's time.
const INTERVAL: Millis = Millis(5);

#[derive(Default)]
pub struct Discovery {
    deadline: Cell<Deadline>,
    /// The database, and the cursor in it. `None` at the start.
    position: Cell<Option<(i32, Cursor)>>,
}

impl Discovery {
    pub fn restart(&self, registry: &Registry) {
        self.position.take();
        registry.set_complete(false);
    }

    pub fn get_deadline(&self, registry: &Registry) -> Option<Deadline> {
        (!registry.is_complete()).then(|| self.deadline.get())
    }

    pub fn run_batch(&self, operation: &mut Operation) {
        let (mut db, mut cursor) = self.position.take().unwrap_or_default();
        let mut names = Vec::new();
        while !operation.budget.is_spent() {
            if !operation.ctx.select(db) {
                return operation.engine.registry.set_complete(true);
            }
            operation.ctx.scan(&mut cursor, &mut names);
            operation.budget.spend_jobs(names.len().max(1));
            for key in names.iter().filter_map(|name| store::queue_of_hash(name)) {
                operation.request_sweep(key, SweepScope::Full);
            }
            names.clear();
            if cursor.is_done() {
                (db, cursor) = (db + 1, Cursor::default());
            }
        }
        self.position.set(Some((db, cursor)));
        self.deadline.set(operation.now_as_deadline() + INTERVAL);
    }
}
