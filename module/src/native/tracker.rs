//! Works out which command a keyspace event is for.
//!
//! An event names a key, but neither the members nor the command: MIGRATE's is the same as DEL's.
//! The command filter sees the arguments, but also for a command that MULTI or CLIENT PAUSE defers,
//! or that is then rejected. Where the two cannot be matched, a sweep runs or a hash stays, so no
//! job is lost.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::engine::{Operation, Registry};
use crate::host::{self, Incoming, Str};

/// The limit for deferred commands. Each argument counts as its length plus `BYTES_PER_ARG`.
const MAX_BYTES: usize = 4 << 20;
const BYTES_PER_ARG: usize = 64;
/// A client can disconnect inside a transaction, so the count of those is reset this often.
const MAX_AGE: Duration = Duration::from_secs(60);

type Members = SmallVec<Str, 2>;

#[derive(Clone, Copy, PartialEq)]
pub enum CommandKind {
    Remove,
    Add,
}

impl CommandKind {
    /// How many members of deferred commands are tried for one event. Most ZADDs leave no work.
    fn get_max_candidates(self) -> usize {
        if self == Self::Remove { 256 } else { 8 }
    }
}

pub struct CommandTracker {
    /// The command that the server received last, if it names members of a queue.
    latest: RefCell<Option<(CommandKind, Str, Members)>>,
    deferred: RefCell<DeferredCommands>,
    /// The set whose last member the current command may have removed.
    emptied_key: Cell<Option<Str>>,
    /// A MIGRATE may move a queue that was not registered when the filter saw it.
    has_untracked_migrate: Cell<bool>,
}

#[derive(Default)]
struct DeferredCommands {
    open_transaction_count: usize,
    /// The members of each command, oldest first, indexed by `CommandKind as usize`.
    by_key: HashMap<Box<[u8]>, [VecDeque<Members>; 2]>,
    byte_count: usize,
    started_at: Option<Instant>,
}

impl CommandTracker {
    pub fn new(has_untracked_migrate: bool) -> Self {
        Self {
            latest: RefCell::default(),
            deferred: RefCell::default(),
            emptied_key: Cell::default(),
            has_untracked_migrate: Cell::new(has_untracked_migrate),
        }
    }

    /// Runs for every command that the server receives, so for most it only compares the name.
    #[inline]
    pub fn record(&self, registry: &Registry, command: &Incoming) {
        *self.latest.borrow_mut() = None;
        self.emptied_key.take();
        let name = command.bytes(0).unwrap_or_default();
        let is = |other: &str| name.eq_ignore_ascii_case(other.as_bytes());
        let get_key = || command.bytes(1).unwrap_or_default();
        let is_queue = || !registry.is_complete() || registry.has_any(get_key(), |_| true);
        let deferred = &mut *self.deferred.borrow_mut();
        // An option that is taken for a member does no harm.
        let (kind, members): (_, Members) = if (is("zrem") || is("zmovemember"))
            && (is_queue() || deferred.by_key.contains_key(get_key()))
        {
            (CommandKind::Remove, command.args(2).collect())
        } else if (is("zadd") || is("zincrby")) && registry.has_any(get_key(), |it| it.has_groups) {
            let args: Vec<_> = command.args(2).collect();
            (CommandKind::Add, args.rchunks_exact(2).rev().map(|pair| pair[1].clone()).collect())
        } else {
            if is("multi") {
                deferred.open_transaction();
            } else if is("exec") || is("discard") {
                deferred.open_transaction_count = deferred.open_transaction_count.saturating_sub(1);
            } else if is("migrate") {
                let is_untracked = deferred.is_deferring() || !registry.is_complete();
                self.has_untracked_migrate.update(|was_untracked| was_untracked || is_untracked);
                record_migrate(registry, command);
            } else if deferred.open_transaction_count > 0
                && (is("dq.push") || is("dq.mpush"))
                && !is_queue()
            {
                // The transaction may go on to remove from the queue that this creates.
                deferred.reserve(get_key(), &[]);
            }
            return;
        };
        if deferred.is_deferring()
            && let Some(commands) = deferred.reserve(get_key(), &members)
        {
            commands[kind as usize].push_back(members.clone());
        }
        *self.latest.borrow_mut() = command.args(1).next().map(|key| (kind, key, members));
    }

    pub fn record_emptied_set(&self, key: &Str) {
        self.emptied_key.set(Some(key.clone()));
    }

    /// Whether the `del` event for `key` only follows the removal of its last member.
    pub fn has_emptied_set(&self, key: &Str) -> bool {
        self.emptied_key.take().is_some_and(|emptied| emptied == *key)
    }

    /// Whether the `del` event for the queue `key` may be MIGRATE's. Any other is a removal.
    pub fn may_be_migrate(&self, operation: &Operation, key: &Str) -> bool {
        let is_named = operation.update_state(key, |it| mem::take(&mut it.is_named_by_migrate));
        (is_named == Some(true) || self.has_untracked_migrate.get())
            && operation.ctx.has_migrate_connection()
    }

    /// Passes the members of each command that the current event may be for to `has_work`, until
    /// that returns true. Returns whether the command that has run is certain to be among those.
    pub fn identify(
        &self,
        kind: CommandKind,
        key: &Str,
        is_in_transaction: bool,
        mut has_work: impl FnMut(&[Str]) -> bool,
    ) -> bool {
        let latest = self.latest.take().filter(|latest| latest.0 == kind && latest.1 == *key);
        let mut deferred = self.deferred.borrow_mut().replace(kind, key, VecDeque::new());
        let mut limit = kind.get_max_candidates();
        let mut is_identified = false;
        match &latest {
            Some((.., members)) => {
                deferred.pop_back_if(|last| last == members);
                is_identified = has_work(members) || deferred.is_empty() && !is_in_transaction;
            }
            // The oldest command is tried whatever its size.
            None => limit += deferred.front().map_or(0, Members::len),
        }
        if !is_identified {
            let mut member_count = 0;
            let mut candidates = deferred.iter().take_while(|members| {
                member_count += members.len().max(1);
                member_count <= limit
            });
            // They run in order, so if none has left work, the oldest is the most likely.
            let index = candidates.position(|members| has_work(members));
            if let Some(index) = index.or(latest.is_none().then_some(0)) {
                // Those before it removed nothing, or belong to a transaction that is yet to run.
                let is_long = deferred.len() > kind.get_max_candidates();
                deferred.drain(if is_long { 0 } else { index }..deferred.len().min(index + 1));
            }
        }
        if !deferred.is_empty() {
            self.deferred.borrow_mut().replace(kind, key, deferred);
        }
        is_identified
    }
}

/// `MIGRATE host port key db timeout [COPY] [REPLACE] [AUTH ...] [AUTH2 ...] [KEYS key ...]`
fn record_migrate(registry: &Registry, command: &Incoming) {
    let mut options = command.args(6);
    while let Some(option) = options.next() {
        match &*option.to_ascii_lowercase() {
            b"copy" => return,
            b"auth" => _ = options.next(),
            b"auth2" => _ = options.nth(1),
            b"keys" => break,
            _ => {}
        }
    }
    for key in command.args(3).take(1).chain(options) {
        registry.update_all(&key, |state| state.is_named_by_migrate = true);
    }
}

impl DeferredCommands {
    fn is_deferring(&self) -> bool {
        self.open_transaction_count > 0 || host::is_paused()
    }

    fn open_transaction(&mut self) {
        let is_old = self.started_at.is_some_and(|time| time.elapsed() > MAX_AGE);
        if !self.is_deferring() || self.byte_count > MAX_BYTES || is_old {
            *self = Self::default();
        } else {
            self.started_at.get_or_insert_with(Instant::now);
        }
        self.open_transaction_count += 1;
    }

    /// Returns the commands of `key`, if there is room for one with these members.
    fn reserve(&mut self, key: &[u8], members: &[Str]) -> Option<&mut [VecDeque<Members>; 2]> {
        let lengths = members.iter().map(|member| member.len()).chain([key.len()]);
        self.byte_count += lengths.map(|length| length + BYTES_PER_ARG).sum::<usize>();
        (self.byte_count <= MAX_BYTES).then(|| self.by_key.entry(key.into()).or_default())
    }

    fn replace(
        &mut self,
        kind: CommandKind,
        key: &[u8],
        commands: VecDeque<Members>,
    ) -> VecDeque<Members> {
        let stored = self.by_key.get_mut(key);
        stored.map(|stored| mem::replace(&mut stored[kind as usize], commands)).unwrap_or_default()
    }
}
