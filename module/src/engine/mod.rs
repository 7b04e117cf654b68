//! The module's state, and what an entry point can do with it.
//!
//! A command, an event or a tick of the timer creates an [`Operation`], and reads and writes queues
//! through that.

mod clock;
mod deliver;
mod failures;
mod holders;
mod queue_state;
mod queues;
mod registry;
mod sweep_state;
mod write;

use std::cell::Cell;

pub use clock::Deadline;
pub use deliver::{BlockedPop, Popped};
pub use failures::FailureLog;
pub use queue_state::{MissingKey, QueueState, RETENTION};
pub use registry::{Registry, RegistryCursor};

use crate::config::Config;
use crate::host::{Blocked, Ctx, Str};
use crate::metrics::Metrics;
use crate::queue::{Now, Timestamp};
use crate::store::{Budget, Origin, Shared};
use crate::waiters::Waiters;
use clock::Clock;
use holders::Addresses;

/// The server can call back in from any call that takes `&mut Ctx`. So each part borrows its
/// contents only inside its own methods, and none of those takes a context.
pub struct Engine {
    pub config: Config,
    pub clock: Clock,
    pub registry: Registry,
    pub waiters: Waiters<QueueId, Blocked<BlockedPop>>,
    pub metrics: Metrics,
    addresses: Addresses,
    /// Kept from events, as querying it is too slow for every command.
    is_replica: Cell<bool>,
    /// When to check again whether the server accepts writes.
    rejects_writes_until: Cell<Timestamp>,
    store: Shared,
}

impl Engine {
    pub fn new(config: Config, is_replica: bool) -> Self {
        Self {
            config,
            clock: Clock::default(),
            registry: Registry::default(),
            waiters: Waiters::default(),
            metrics: Metrics::default(),
            addresses: Addresses::default(),
            is_replica: Cell::new(is_replica),
            rejects_writes_until: Cell::new(Timestamp::AT_ONCE),
            store: Shared::new(),
        }
    }

    pub fn is_replica(&self) -> bool {
        self.is_replica.get()
    }

    pub fn set_role(&self, is_replica: bool) {
        self.is_replica.set(is_replica);
        self.waiters.request_recheck(|_| true);
    }

    /// The earliest time at which a waiter may get a job.
    pub fn get_next_delivery(&self) -> Option<Timestamp> {
        self.waiters.get_next_wake().map(|time| time.max(self.rejects_writes_until.get()))
    }

    /// The state of a queue follows its keys, and waiters stay in their database.
    pub fn swap_databases(&self, one: i32, other: i32) {
        self.registry.swap_databases(one, other);
        self.waiters.request_recheck(|queue| queue.db == one || queue.db == other);
    }

    fn read_clock(&self) -> Now {
        let (now, has_jumped_back) = self.clock.read();
        if has_jumped_back {
            // A short retry interval would otherwise last for the whole jump.
            self.rejects_writes_until.set(Timestamp::AT_ONCE);
            self.waiters.request_recheck(|_| true);
        }
        now
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId {
    pub db: i32,
    pub key: Str,
}

impl QueueId {
    pub fn new(ctx: &Ctx, key: &Str) -> Self {
        Self { db: ctx.db(), key: key.clone() }
    }
}

/// One command, event or tick: a single reading of the clock, and a budget for its work.
pub struct Operation<'a> {
    pub engine: &'a Engine,
    pub ctx: &'a mut Ctx,
    pub now: Now,
    pub budget: Budget,
    origin: Origin,
}

impl<'a> Operation<'a> {
    pub fn new(engine: &'a Engine, ctx: &'a mut Ctx, origin: Origin) -> Self {
        Self { engine, ctx, now: engine.read_clock(), origin, budget: Budget::new(origin) }
    }

    /// The current time, as maintenance counts it.
    pub fn now_as_deadline(&self) -> Deadline {
        self.engine.clock.to_deadline(self.now.timestamp())
    }
}
