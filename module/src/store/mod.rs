//! A queue as two native keys: a ZSet whose scores say where each job stands, and a hash of
//! records. Every change to them is made by a [`Store`].

mod budget;
mod consume;
mod entry;
mod expire;
mod format;
mod groups;
mod hash_fields;
mod keys;
mod list;
mod names;
mod operate;
mod produce;
mod ranges;
mod record;
mod restore;
mod scan;
mod score;
mod settle;
mod sweep;
mod tree;

use std::cell::{Cell, RefCell};
use std::ffi::CStr;

pub use budget::{Budget, MAX_JOBS, Origin};
pub use consume::{Deliveries, Delivery};
pub use entry::{Bytes, Row};
pub use groups::{GroupStats, GroupStatus, Repair};
pub use hash_fields::{has_own_hash, has_payloads};
pub use keys::{has_hash, kind_of};
pub use names::{check_same_slot, hash_of, queue_of_hash, unused_key};
pub use restore::{NewJob, NewRun, Progress};
pub use scan::{ScanCursor, Scope};
pub use score::stored_state as get_stored_state;
pub use sweep::SweepScope;

use crate::config::Config;
use crate::error::{Error, Result, invalid};
use crate::host::{Ctx, Kind, Mode, Str, quote, random};
use crate::queue::{Counters, IdSource, Now, Rules, Settings, Timestamp};
use groups::{GroupIndex, Indexes};
use keys::{Keys, OtherHash};
use names::Names;

/// What the store calls or replicates. The server silently drops a command that was renamed.
pub const NATIVE_COMMANDS: [&CStr; 12] = [
    c"ZADD", c"ZREM", c"HSET", c"HDEL", c"UNLINK", c"RENAME", c"EXISTS", c"ZCOUNT", c"ZRANGE",
    c"ZSCAN", c"HSTRLEN", c"HSCAN",
];

/// What the stores of all queues share, from one step to the next.
pub struct Shared {
    names: Names,
    ids: RefCell<IdSource>,
    /// The score of the last due job that its group made ready.
    last_promotion: Cell<f64>,
}

impl Shared {
    pub fn new() -> Self {
        Self {
            names: Names::new(),
            ids: RefCell::new(IdSource::new(random)),
            last_promotion: Cell::new(0.0),
        }
    }
}

/// What a store takes from the step that opens it.
pub struct Env<'a> {
    pub now: Now,
    pub origin: Origin,
    pub budget: &'a mut Budget,
    pub config: &'a Config,
    pub shared: &'a Shared,
}

/// One open queue.
pub struct Store<'a> {
    pub now: Now,
    pub budget: &'a mut Budget,
    pub settings: Settings,
    pub rules: Rules,
    config: &'a Config,
    shared: &'a Shared,
    keys: Keys<'a>,
    /// `None` until it meets a group.
    indexes: Option<Box<Indexes>>,
    directory: Option<Box<GroupIndex>>,
    origin: Origin,
    needs_sweep: bool,
    has_orphans: bool,
    /// A sweep has found a payload in the hash.
    has_payloads: bool,
    are_settings_unreadable: bool,
    /// The stored settings still have a pause that is over.
    has_resumed: bool,
    jobs_at_start: usize,
    is_hash_new: bool,
    /// No job that was written can be delivered before this.
    earliest_written: Timestamp,
    maintenance_at: Timestamp,
}

/// What follows from a store's writes.
pub struct Changes {
    pub counters: Counters,
    /// The earliest time at which a job that was written is due. `None` if nothing changed.
    pub earliest_wake: Option<Timestamp>,
    /// The last job has gone.
    pub is_emptied: bool,
    /// When there is more to remove: dead jobs beyond `maxdead`, or a done id or a pause whose time
    /// is up.
    pub maintenance_at: Option<Timestamp>,
    /// It has met a group.
    pub has_groups: bool,
    pub has_group_limits: bool,
    /// It has written or found a payload in the hash.
    pub has_payloads: bool,
    /// The hash holds no earlier record: the last has gone, or a flush has, which raises no event.
    pub is_hash_new: bool,
    /// A group has more to repair or to balance than one operation could do.
    pub needs_sweep: bool,
    /// The jobs are gone, but the hash has a foreign field, and so was not unlinked.
    pub has_orphans: bool,
}

impl<'a> Store<'a> {
    #[inline(always)]
    pub fn open(ctx: &'a mut Ctx, env: Env<'a>, key: &Str, mode: Mode) -> Result<Self> {
        let Env { now, origin, budget, config, shared } = env;
        let mut keys = Keys::open(ctx, key.clone(), shared.names.hash_of(key)?, mode);
        if config.is_cluster {
            keys.check_slot_is_at_rest(origin)?;
        }
        keys.check_types()?;
        let stored = keys.field(&shared.names.settings_field);
        let settings = stored.map(|bytes| format::decode_settings(&bytes));
        let are_settings_unreadable = matches!(settings, Some(None));
        let mut settings = settings.flatten().unwrap_or_default();
        let has_resumed = settings.resume_if_due(now.timestamp());
        Ok(Self {
            now,
            budget,
            rules: Rules::new(now, settings.or_defaults(config.defaults())),
            settings,
            config,
            shared,
            are_settings_unreadable,
            has_resumed,
            jobs_at_start: keys.jobs(),
            is_hash_new: keys.hash().kind() == Kind::Missing,
            keys,
            indexes: None,
            directory: None,
            origin,
            needs_sweep: false,
            has_orphans: false,
            has_payloads: false,
            earliest_written: Timestamp::NEVER,
            maintenance_at: Timestamp::NEVER,
        })
    }

    /// Settings that cannot be read may have paused or limited the queue, so it must not run.
    pub fn check_settings(&self) -> Result<()> {
        if self.are_settings_unreadable { Err(Error::UnreadableSettings) } else { Ok(()) }
    }

    /// The name of a partitioned queue takes no jobs, consumers or settings.
    #[inline]
    pub fn check_is_not_partitioned(&self) -> Result<()> {
        let Some(count) = self.settings.partitions else { return Ok(()) };
        let name = self.keys.name();
        let [first, last] = [0, count.saturating_sub(1)]
            .map(|index| quote(&[name, format!(":p{index}").as_bytes()].concat()));
        Err(invalid!(
            "{} has {count} partitions: use the queues {first} to {last}, where a job's is the CRC-32 of its group, or else of its id, modulo {count}",
            quote(name)
        ))
    }

    /// Without this, a job in one of its partitions would seem not to exist.
    #[inline]
    pub fn check_partition_ids(&self, ids: &[Str]) -> Result<()> {
        match self.settings.partitions {
            Some(_) if ids.iter().any(|id| self.keys.score(id).is_none()) => {
                self.check_is_not_partitioned()
            }
            _ => Ok(()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.jobs() == 0
    }

    /// Completes the writes. Dropping the store then replicates, and closes the keys.
    #[inline(always)]
    pub fn finish(&mut self) -> Changes {
        if self.rules.counters.dead > 0 {
            self.drop_excess_dead();
        }
        if self.settings.retention.is_some() && self.rules.counters.acked > 0 {
            // The timer alone could fall behind a server that acks all the time.
            self.remove_expired_done(self.rules.counters.acked as usize);
        }
        self.balance_groups();
        if self.directory.is_some() {
            self.write_directory();
        }
        if self.has_resumed {
            self.write_settings();
        }
        if let Some(end) = self.settings.resumes {
            self.maintenance_at = self.maintenance_at.min(end);
        }
        if self.keys.writes() > 0 {
            self.update_marker();
            self.is_hash_new |= self.rules.counters.pushed == 0 && !self.has_job_fields();
        }
        Changes {
            has_groups: self.indexes.is_some(),
            has_group_limits: self.settings.has_group_limits(),
            has_payloads: self.has_payloads || self.rules.counters.pushed > 0,
            is_hash_new: self.is_hash_new,
            needs_sweep: self.needs_sweep,
            has_orphans: self.has_orphans,
            counters: self.rules.counters,
            earliest_wake: (self.keys.writes() > 0).then_some(self.earliest_written),
            is_emptied: self.jobs_at_start > 0 && self.is_empty(),
            maintenance_at: Some(self.maintenance_at).filter(|&time| time != Timestamp::NEVER),
        }
    }

    /// A queue is known by its hash. So while it has only members without records, as from ZADD, a
    /// marker field keeps that hash in existence.
    pub fn update_marker(&mut self) {
        let field = &self.shared.names.marker_field;
        if self.is_empty() {
            self.keys.remove_field(field);
        } else if self.keys.fields() == 0 {
            self.keys.set_field(field, Str::new(b""));
        }
    }

    /// Whether the hash has a field other than the settings, the overrides and the marker.
    fn has_job_fields(&self) -> bool {
        let Names { settings_field, marker_field, .. } = &self.shared.names;
        let count_field = |name| usize::from(self.keys.field(name).is_some());
        match self.keys.fields().saturating_sub(self.settings.overrides.field_count as usize) {
            0 => false,
            count @ 1..=2 => count > count_field(settings_field) + count_field(marker_field),
            _ => true,
        }
    }

    fn write_settings(&mut self) {
        let field = &self.shared.names.settings_field;
        if self.settings == Settings::default() {
            self.keys.remove_field(field);
        } else {
            self.keys.set_field(field, Str::new(&format::encode_settings(&self.settings)));
        }
    }

    /// The ZSet has just been renamed from `old_key`. Its hash follows, and replaces any here.
    pub fn take_hash_of(&mut self, old_key: &Str) -> Result<()> {
        match self.keys.look_up_hash_of(old_key) {
            OtherHash::Own(old_hash) => {
                self.check_hash_is_own()?;
                self.keys.replace_hash(old_hash)?;
            }
            OtherHash::Missing if self.check_hash_is_own().is_ok() => self.keys.unlink_hash(),
            // If the hash could not follow the set there, this is the one that it left behind.
            OtherHash::Missing | OtherHash::Unusable => {}
        }
        Ok(())
    }
}
