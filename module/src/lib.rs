//! DQ, a delay queue for Redis: a module that leases the due members of a sorted set.
//!
//! Each part uses only those below it.
//!
//! | part | responsibility |
//! |---|---|
//! | `commands` | the `DQ.*` commands |
//! | `native` | follows what native commands do to a queue's keys |
//! | `maintenance` | schedules the background work |
//! | `engine` | the registry of queues, operations, the one write path, delivery |
//! | `waiters` | which client waits on which queue, and the order of dispatch |
//! | `store` | a queue's two keys: names, scores, records, groups, replication |
//! | `config`, `metrics` | server settings and counters |
//! | `queue`, `error` | the rules, which take the time as a parameter and know no Redis |
//! | `host` | safe wrappers for the server's API |

mod commands;
mod config;
mod engine;
mod error;
mod host;
mod maintenance;
mod metrics;
mod native;
mod queue;
mod store;
mod waiters;

use std::cell::Cell;
use std::ffi::CStr;
use std::time::SystemTime;

use engine::{Engine, Operation};
use host::{Ctx, Incoming, KeyEvent, Loader, Module, ServerEvent, Str};
use maintenance::Scheduler;
use native::NativeCommands;
use queue::Timestamp;
use store::Origin;

host::module::export_module!(c"dq", Dq);

/// All that DQ keeps in memory. It holds no job: those are in the keys.
pub struct Dq {
    engine: Engine,
    native_commands: NativeCommands,
    scheduler: Scheduler,
    /// The last tick delivered jobs, although maintenance was due too.
    is_maintenance_owed: Cell<bool>,
}

impl Module for Dq {
    fn load(loader: &mut Loader) -> Result<Self, String> {
        if let Some(name) = store::NATIVE_COMMANDS.iter().find(|name| !loader.ctx.has_command(name))
        {
            return Err(format!(
                "it needs the command {name:?}: use an ACL rule, not rename-command"
            ));
        }
        let config = config::Config::register(loader)?;
        commands::register(loader)?;
        let engine = Engine::new(config, loader.ctx.is_replica());
        let native_commands = NativeCommands::new(&mut loader.ctx);
        let scheduler =
            Scheduler::new(&mut Operation::new(&engine, &mut loader.ctx, Origin::Timer));
        Ok(Self { engine, native_commands, scheduler, is_maintenance_owed: Cell::new(false) })
    }

    fn next_wake(&self) -> Option<SystemTime> {
        let next_maintenance = self.scheduler.get_next_time(&self.engine);
        self.engine
            .get_next_delivery()
            .into_iter()
            .chain(next_maintenance)
            .min()
            .map(SystemTime::from)
    }

    /// Either delivers or runs maintenance. Deliveries come first, and maintenance that had to wait
    /// gets the next tick, so neither starves.
    fn on_timer(&self, ctx: &mut Ctx) {
        let mut operation = Operation::new(&self.engine, ctx, Origin::Timer);
        let now = operation.now.timestamp();
        let is_due = |time: Option<Timestamp>| time.is_some_and(|time| time <= now);
        let is_maintenance_due = is_due(self.scheduler.get_next_time(&self.engine));
        let is_maintenance_owed = self.is_maintenance_owed.take() && is_maintenance_due;
        if is_due(self.engine.get_next_delivery()) && !is_maintenance_owed {
            self.is_maintenance_owed.set(is_maintenance_due);
            operation.serve_due_waiters();
        } else {
            self.scheduler.run_due_tasks(&mut operation);
        }
    }

    fn on_command(&self, command: &Incoming) {
        self.native_commands.on_command(&self.engine, command);
    }

    fn on_key_event(&self, ctx: &mut Ctx, event: KeyEvent, key: &Str) -> bool {
        self.native_commands.on_key_event(&self.engine, ctx, event, key)
    }

    fn on_server_event(&self, event: ServerEvent) {
        let Self { engine, scheduler, .. } = self;
        match event {
            ServerEvent::ConfigChanged => engine.config.forget_server_settings(),
            ServerEvent::RoleChanged { is_replica } => engine.set_role(is_replica),
            ServerEvent::Swapped(one, other) => {
                engine.swap_databases(one, other);
                if !engine.registry.is_complete() {
                    scheduler.start_discovery(engine);
                }
            }
            ServerEvent::Loading { are_keys_reported } => {
                engine.waiters.request_recheck(|_| true);
                if !are_keys_reported {
                    scheduler.start_discovery(engine);
                }
            }
        }
    }

    fn info(&self) -> Vec<(&'static CStr, u64)> {
        let gauges = vec![
            (c"waiters", self.engine.waiters.count() as u64),
            (c"pending_maintenance", self.scheduler.count_pending(&self.engine) as u64),
        ];
        [gauges, self.engine.metrics.get_fields()].concat()
    }
}
