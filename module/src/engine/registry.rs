//! The keys on this node that may be queues, each with all that DQ remembers of it.
//!
//! A key is added when DQ uses it, or when a hash appears under the name that its records would
//! have. A command or event for any other key costs one lookup here, and allocates nothing.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::ops::Bound::{Excluded, Unbounded};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Deadline, QueueId, QueueState};
use crate::host::Str;

#[derive(Default)]
pub struct Registry {
    tables: RefCell<Tables>,
    is_complete: Cell<bool>,
}

/// An entry's keyspace, and a number that counts up as entries are added.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RegistryCursor(i32, u64);

impl RegistryCursor {
    pub const END: Self = Self(i32::MAX, u64::MAX);
}

#[derive(Default)]
struct Tables {
    hasher: RandomState,
    /// Hashed by the key alone, as the command filter does not know the database. The hash is
    /// stored, so that growing the table reads no entry.
    entries: HashTable<(u64, Box<Entry>)>,
    by_cursor: BTreeMap<RegistryCursor, Str>,
    by_deadline: BTreeSet<(Deadline, RegistryCursor)>,
    /// The keyspace of each database, so that SWAPDB moves no entry. Beyond its length, the two
    /// have the same number.
    keyspaces: Vec<i32>,
    added_count: u64,
    pending_count: usize,
}

struct Entry {
    key: Str,
    cursor: RegistryCursor,
    state: QueueState,
}

impl Tables {
    fn get_keyspace(&self, db: i32) -> i32 {
        self.keyspaces.get(db as usize).copied().unwrap_or(db)
    }

    fn get_queue_id(&self, RegistryCursor(keyspace, _): RegistryCursor, key: &Str) -> QueueId {
        let db = self.keyspaces.iter().position(|&other| other == keyspace);
        QueueId { db: db.map_or(keyspace, |db| db as i32), key: key.clone() }
    }

    #[inline]
    fn find(&mut self, db: i32, key: &[u8]) -> Option<&mut Entry> {
        let keyspace = self.get_keyspace(db);
        let is_match = |entry: &Entry| entry.cursor.0 == keyspace && *entry.key == *key;
        Some(&mut self.entries.find_mut(self.hasher.hash_one(key), |(_, it)| is_match(it))?.1)
    }

    /// Updates the indexes for an entry whose [`QueueState::get_schedule`] has changed.
    fn reindex(&mut self, cursor: RegistryCursor, [old, new]: [(Option<Deadline>, bool); 2]) {
        if let Some(deadline) = old.0 {
            self.by_deadline.remove(&(deadline, cursor));
        }
        self.by_deadline.extend(new.0.map(|deadline| (deadline, cursor)));
        self.pending_count = self.pending_count + usize::from(new.1) - usize::from(old.1);
    }
}

impl Registry {
    /// False while queues may exist that discovery has not found yet.
    pub fn is_complete(&self) -> bool {
        self.is_complete.get()
    }

    pub fn set_complete(&self, is_complete: bool) {
        self.is_complete.set(is_complete);
    }

    pub fn len(&self) -> usize {
        self.tables.borrow().entries.len()
    }

    /// How many entries have ever been added.
    pub fn count_added(&self) -> u64 {
        self.tables.borrow().added_count
    }

    pub fn count_pending(&self) -> usize {
        self.tables.borrow().pending_count
    }

    /// Whether `predicate` is true of a queue named `key`, in any database.
    #[inline]
    pub fn has_any(&self, key: &[u8], predicate: impl Fn(&QueueState) -> bool) -> bool {
        let Tables { entries, hasher, .. } = &*self.tables.borrow();
        let mut candidates = entries.iter_hash(hasher.hash_one(key));
        candidates.any(|(_, entry)| *entry.key == *key && predicate(&entry.state))
    }

    /// Changes the queues named `key`, in all databases. `change` must keep their schedule.
    pub fn update_all(&self, key: &[u8], change: impl Fn(&mut QueueState)) {
        let Tables { entries, hasher, .. } = &mut *self.tables.borrow_mut();
        let candidates = entries.iter_hash_mut(hasher.hash_one(key));
        candidates.filter(|it| *it.1.key == *key).for_each(|(_, entry)| change(&mut entry.state));
    }

    pub fn contains(&self, db: i32, key: &[u8]) -> bool {
        self.tables.borrow_mut().find(db, key).is_some()
    }

    #[inline]
    pub fn update<R>(
        &self,
        db: i32,
        key: &[u8],
        change: impl FnOnce(&mut QueueState) -> R,
    ) -> Option<R> {
        let mut tables = self.tables.borrow_mut();
        let Entry { cursor, state, .. } = tables.find(db, key)?;
        let (cursor, old) = (*cursor, state.get_schedule());
        let result = change(state);
        let new = state.get_schedule();
        if new != old {
            tables.reindex(cursor, [old, new]);
        }
        Some(result)
    }

    /// Replaces any entry for `key`.
    pub fn insert(&self, db: i32, key: &[u8], state: QueueState) {
        self.remove(db, key);
        let tables = &mut *self.tables.borrow_mut();
        tables.added_count += 1;
        let cursor = RegistryCursor(tables.get_keyspace(db), tables.added_count);
        let (hash, key) = (tables.hasher.hash_one(key), Str::new(key));
        tables.by_cursor.insert(cursor, key.clone());
        tables.reindex(cursor, [(None, false), state.get_schedule()]);
        let entry = Box::new(Entry { key, cursor, state });
        tables.entries.insert_unique(hash, (hash, entry), |(hash, _)| *hash);
    }

    pub fn remove(&self, db: i32, key: &[u8]) -> Option<QueueState> {
        let tables = &mut *self.tables.borrow_mut();
        let cursor = tables.find(db, key)?.cursor;
        let found =
            tables.entries.find_entry(tables.hasher.hash_one(key), |it| it.1.cursor == cursor);
        let ((_, entry), _) = found.ok()?.remove();
        tables.by_cursor.remove(&cursor);
        tables.reindex(cursor, [entry.state.get_schedule(), (None, false)]);
        Some(entry.state)
    }

    /// Releases memory after a burst of queues.
    pub fn shrink(&self) {
        let entries = &mut self.tables.borrow_mut().entries;
        if entries.capacity() > 4 * entries.len() {
            entries.shrink_to_fit(|(hash, _)| *hash);
        }
    }

    pub fn swap_databases(&self, one: i32, other: i32) {
        let keyspaces = &mut self.tables.borrow_mut().keyspaces;
        keyspaces.extend(keyspaces.len() as i32..=one.max(other));
        keyspaces.swap(one as usize, other as usize);
    }

    pub fn get_first_deadline(&self) -> Option<Deadline> {
        Some(self.tables.borrow().by_deadline.first()?.0)
    }

    /// The queue that has [`Registry::get_first_deadline`].
    pub fn get_first_scheduled(&self) -> Option<QueueId> {
        let tables = self.tables.borrow();
        let (_, cursor) = *tables.by_deadline.first()?;
        Some(tables.get_queue_id(cursor, tables.by_cursor.get(&cursor)?))
    }

    /// The key that follows `number` in the database, and its own number.
    pub fn get_next(&self, db: i32, number: u64) -> Option<(u64, Str)> {
        let tables = self.tables.borrow();
        let start = RegistryCursor(tables.get_keyspace(db), number);
        let (cursor, key) = tables.by_cursor.range((Excluded(start), Unbounded)).next()?;
        (cursor.0 == start.0).then(|| (cursor.1, key.clone()))
    }

    /// The queue that precedes `cursor`, in any database, and its own cursor.
    pub fn get_previous(&self, cursor: RegistryCursor) -> Option<(RegistryCursor, QueueId)> {
        let tables = self.tables.borrow();
        let (&cursor, key) = tables.by_cursor.range(..cursor).next_back()?;
        Some((cursor, tables.get_queue_id(cursor, key)))
    }
}
