//! Repairs group indexes after native commands have changed the set or the hash.

use super::directory::{self, BACKLOGS, TIMERS};
use super::index::OpenIndex;
use crate::host::Str;
use crate::queue::{Job, Section};
use crate::store::tree::Page;
use crate::store::{Store, names, score};

/// What an event leaves for the next operation on its queue.
#[derive(PartialEq, Eq, Hash)]
pub enum Repair {
    /// A native command has changed the score of this member.
    Job(Str),
    /// This group has lost a job, so another may be ready.
    Group(Str),
}

impl Store<'_> {
    /// Whether the member's score disagrees with the index entry that its record names.
    pub fn is_index_entry_stale(&self, id: &Str) -> bool {
        let row = self.row(id.clone());
        let entry = row.entry(self.now);
        let expected = entry.job.as_ref().and_then(Job::get_index_entry);
        entry.concerns_a_group()
            && (expected.is_none() || expected.as_ref() != entry.get_index_entry())
    }

    pub fn apply_repairs(&mut self, repairs: &[Repair]) {
        for repair in repairs {
            match repair {
                Repair::Job(id) => self.repair_job(id),
                Repair::Group(group) => _ = self.open_index(group),
            }
        }
        self.balance_groups();
        self.budget.spend_maintenance(repairs.len());
    }

    /// Indexes a member where its score says that it belongs.
    pub(in crate::store) fn repair_job(&mut self, id: &Str) {
        let row = self.row(id.clone());
        let entry = row.entry(self.now);
        if entry.concerns_a_group() {
            self.save(entry);
        }
    }

    /// For a POP that finds nothing. No sweep reaches a held job that has neither a record nor an
    /// index entry, but such a job soon is the oldest. Returns whether it wrote anything.
    pub(in crate::store) fn repair_oldest_held(&mut self) -> bool {
        let Some((id, score)) = self.keys.members(score::HELD).next() else { return false };
        let writes = self.keys.writes();
        let row = self.row_at(id, score);
        let entry = row.entry(self.now);
        let group = entry.job.as_ref().and_then(|job| job.run.group);
        self.save(entry);
        // The oldest may be in a paused group, ahead of one that is stuck.
        let backlog =
            self.settings.has_group_limits().then(|| self.list_oldest_backlogs(1).pop()).flatten();
        for group in group.into_iter().chain(backlog.as_deref()) {
            for section in Section::ACTIVE {
                if let Some(item) = self.open_index(group).first(section) {
                    self.change_indexed_job(group, item, |_, _| {});
                }
            }
        }
        self.balance_groups();
        self.keys.writes() > writes
    }

    /// For a sweep that has come to a head.
    pub(in crate::store) fn repair_head(&mut self, group: &[u8]) {
        for root in self.open_index_or_directory(group).roots() {
            self.drop_stale_items(group, &root);
        }
        for section in [TIMERS, BACKLOGS] {
            let entry =
                *self.open_index_or_directory(group).index.head.get_directory_entry(section);
            if entry
                .is_some_and(|position| !self.open_directory().contains(section, position, group))
            {
                // Balancing then adds it again.
                let index = self.open_index(group).index;
                (*index.head.get_directory_entry(section), index.is_dirty) = (None, true);
            }
        }
    }

    /// For a sweep that has come to a page.
    pub(in crate::store) fn repair_page(&mut self, group: &[u8], number: u64) {
        let field = names::page_field(group, number);
        if !self.open_index_or_directory(group).may_own_page(number) {
            self.keys.remove_field(&field);
        } else if let Some(page) = self.keys.field(&field).and_then(|bytes| Page::read(&bytes)) {
            self.drop_stale_items(group, &page);
        }
    }

    fn open_index_or_directory<'i>(&'i mut self, group: &'i [u8]) -> OpenIndex<'i> {
        if group == directory::NAME { self.open_directory() } else { self.open_index(group) }
    }

    fn drop_stale_directory_entries(&mut self, page: &Page) {
        for item in page.items().filter(|item| page.is_leaf() && item.value != directory::NAME) {
            for section in [TIMERS, BACKLOGS] {
                if *self.open_index(item.value).index.head.get_directory_entry(section)
                    != Some(item.position)
                {
                    self.open_directory().remove(section, item.position, item.value);
                }
            }
        }
    }

    fn drop_stale_items(&mut self, group: &[u8], page: &Page) {
        if group == directory::NAME {
            return self.drop_stale_directory_entries(page);
        }
        for item in page.items().filter(|_| page.is_leaf()) {
            let row = self.row(Str::new(item.value));
            let index_entry = row.job(self.now).as_ref().and_then(Job::get_index_entry);
            if index_entry.is_some_and(|it| it.group == group && it.position == item.position) {
                continue;
            }
            // A job that ZADD has moved leaves this position as it is repaired.
            self.repair_job(&row.id);
            for section in Section::ALL {
                self.open_index(group).remove(section, item.position, item.value);
            }
        }
    }
}
