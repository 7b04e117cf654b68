//! Keeps each group's index in step with its jobs, and the right jobs ready.
//!
//! Saving a job moves only that job in its index. Afterwards [`Store::balance_groups`] restores the
//! [rule of a group](limits). Held jobs have scores in a band of their own, so POP never passes them.

mod directory;
mod index;
mod limits;
mod operate;
mod overrides;
mod repair;
mod scan;
mod stats;

use std::rc::Rc;

use indexmap::IndexMap;

pub use index::GroupIndex;
pub use limits::GroupStatus;
pub use repair::Repair;
pub use scan::GroupCursor;
pub use stats::GroupStats;

use super::{Origin, Store, score};
use crate::host::Str;
use crate::queue::{IndexEntry, Job, Position, Section, StoredState};
use index::{Item, OpenIndex};
use limits::Move;

/// The indexes that an operation has read, and has yet to balance and write back.
pub type Indexes = IndexMap<Rc<[u8]>, Box<GroupIndex>, foldhash::fast::RandomState>;

impl Store<'_> {
    fn open_index<'i>(&'i mut self, group: &'i [u8]) -> OpenIndex<'i> {
        let indexes = self.indexes.get_or_insert_default();
        let position = match indexes.last() {
            Some((last, _)) if **last == *group => Some(indexes.len() - 1),
            _ => indexes.get_index_of(group),
        };
        let position = position.unwrap_or_else(|| self.read_index(group));
        let index = &mut self.indexes.get_or_insert_default()[position];
        OpenIndex { index, hash: self.keys.hash(), group, now: self.now }
    }

    /// Returns its position among those that are open.
    fn read_index(&mut self, group: &[u8]) -> usize {
        let mut overrides = self.read_stored_overrides(group);
        let has_resumed =
            overrides.as_mut().is_some_and(|it| it.resume_if_due(self.now.timestamp()));
        let limits = self.settings.get_group_limits(overrides.as_ref());
        let mut index = Box::new(GroupIndex::read(self.keys.hash(), group, limits, self.now));
        index.has_resumed = has_resumed;
        self.indexes.get_or_insert_default().insert_full(group.into(), index).0
    }

    fn has_index_entry(&mut self, id: &Str, entry: &IndexEntry) -> bool {
        self.open_index(entry.group).contains(entry.section, entry.position, id)
    }

    /// Returns whether it was there.
    pub(super) fn remove_index_entry(&mut self, id: &Str, entry: &IndexEntry) -> bool {
        self.open_index(entry.group).remove(entry.section, entry.position, id)
    }

    /// Moves a job that is about to be saved from its `old` entry to where it now belongs. That
    /// decides whether a job that joins a group is held.
    pub(super) fn reindex_job(
        &mut self,
        id: &Str,
        old: Option<&IndexEntry>,
        job: Option<&mut Job>,
    ) {
        let new = job.as_ref().and_then(|job| job.get_index_entry());
        if old.is_some_and(|old| new == Some(*old) && self.has_index_entry(id, old)) {
            return;
        }
        let was_indexed = old.is_some_and(|old| self.remove_index_entry(id, old));
        let Some(job) = job else { return };
        let Some(group) = job.run.group else {
            // Only a group can hold a job.
            return job.promote(None);
        };
        if new.is_none() || !was_indexed {
            // If the index has lost this job, it may have lost others.
            self.needs_sweep |= new.is_some();
            let has_just_run = old.is_some_and(|old| old.section == Section::Leased);
            self.join_group(group, job, has_just_run);
        }
        if let Some(IndexEntry { section, position, .. }) = job.get_index_entry() {
            self.open_index(group).insert(section, position, id);
        }
    }

    fn join_group(&mut self, group: &[u8], job: &mut Job, has_just_run: bool) {
        let mut index = self.open_index(group);
        let number = job.membership.as_ref().map_or_else(|| index.next_number(), |it| it.number);
        job.join_group(number);
        let StoredState::Held(time) = job.stored_state else { return };
        match (index.is_ready_at(Position { time, number }), has_just_run) {
            (true, true) => self.promote_behind_others(job),
            (true, false) => job.promote(None),
            (false, _) => {}
        }
    }

    /// This is what makes groups alternate: the job goes behind all that is already due.
    fn promote_behind_others(&self, job: &mut Job) {
        let is_due = job.stored_state.time() <= Some(self.now.timestamp());
        if is_due {
            let last = &self.shared.last_promotion;
            last.set(score::next_promotion(self.now, last.get()));
        }
        job.promote(is_due.then(|| self.shared.last_promotion.get()));
    }

    /// Whether its group lets a due job be delivered. If not, saving it and balancing will repair
    /// what a ZADD or a lowered limit left.
    pub(super) fn may_deliver(&mut self, id: &Str, job: &Job) -> bool {
        let Some(entry) = job.get_index_entry() else { return job.run.group.is_none() };
        let index = self.open_index(entry.group);
        let lacks_permit = entry.section == Section::Ready
            && index.len(Section::Ready) > index.count_free_permits();
        !lacks_permit && index.count_tokens() > 0 && self.has_index_entry(id, &entry)
    }

    pub(super) fn has_group_rate(&mut self, group: &[u8]) -> bool {
        self.settings.has_group_limits() && self.open_index(group).index.limits.rate.is_some()
    }

    pub(super) fn spend_group_token(&mut self, group: &[u8]) {
        self.open_index(group).spend_token();
    }

    /// Balances each index that was read, and writes it back. It changes other jobs of those groups,
    /// so no row or score that was read before may be used after.
    #[inline]
    pub(super) fn balance_groups(&mut self) {
        if self.indexes.as_ref().is_some_and(|indexes| !indexes.is_empty()) {
            self.balance_open_indexes();
        }
    }

    fn balance_open_indexes(&mut self) {
        // They are taken from the end, and the group that freed a permit first should go first.
        self.indexes.get_or_insert_default().reverse();
        while let Some((group, index)) = self.indexes.get_or_insert_default().last() {
            let (group, has_limit_state, has_resumed) =
                (group.clone(), index.head.has_limit_state(), index.has_resumed);
            // An event must change no score, so it records a `Repair::Group` instead.
            if self.origin != Origin::Event {
                // Without its set, the hash may be half of a move.
                let is_complete =
                    self.is_empty() && self.jobs_at_start == 0 || self.balance_group(&group);
                if has_limit_state || self.settings.has_group_limits() {
                    if has_resumed {
                        _ = self.write_overrides(&group, &self.read_overrides(&group));
                    }
                    self.update_directory(&group, is_complete);
                } else {
                    self.needs_sweep |= !is_complete;
                }
            }
            let index =
                self.indexes.get_or_insert_default().swap_remove(&group).expect("it is open");
            self.needs_sweep |= index.was_damaged;
            index.write(&mut self.keys, &group);
        }
    }

    /// Returns false if the budget did not suffice.
    fn balance_group(&mut self, group: &[u8]) -> bool {
        // Each job that came or went may displace one other, whatever the budget says.
        let mut free_move_count = self.open_index(group).index.change_count;
        while let Some(next) = self.open_index(group).find_move() {
            if free_move_count > 0 {
                free_move_count -= 1;
            } else if self.budget.maintenance_left() > 0 {
                self.budget.spend_maintenance(1);
            } else {
                return false;
            }
            let is_promotion = matches!(next, Move::Promote(_));
            let (Move::Promote(item) | Move::Hold(item)) = next;
            self.change_indexed_job(group, item, |store, slot| match slot {
                Some(job) if is_promotion => store.promote_behind_others(job),
                Some(job) => job.hold(),
                None => {}
            });
        }
        true
    }

    /// Changes the job of an item. If native commands have removed or moved that job since, this
    /// repairs the index instead, and returns false.
    fn change_indexed_job(
        &mut self,
        group: &[u8],
        Item { section, position, id }: Item,
        change: impl FnOnce(&Self, &mut Option<Job>),
    ) -> bool {
        let expected = IndexEntry { group, section, position };
        let row = self.row(id);
        let mut entry = row.entry(self.now);
        if entry.get_index_entry() != Some(&expected) {
            if !self.remove_index_entry(&row.id, &expected) {
                // `remove` cannot find a misordered item. Reset the index to avoid an infinite loop.
                self.open_index(group).index.reset();
            }
            return false;
        }
        let is_current = entry.job.as_ref().and_then(Job::get_index_entry) == Some(expected);
        if is_current {
            change(self, &mut entry.job);
        }
        self.save(entry);
        is_current
    }
}
