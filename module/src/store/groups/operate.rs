//! What commands ask of a whole group.

use foldhash::{HashMap, HashSet};

use super::index::Item;
use crate::error::{Error, Result};
use crate::host::{Str, quote};
use crate::queue::{Job, Position, Section, State};
use crate::store::Store;

impl Store<'_> {
    /// Removes a group's jobs in `state`, or with `None` in any, within the budget. Held jobs go
    /// first, so that none starts between two calls. Returns how many, and how many of them had a holder.
    /// A retained job counts only if `state` asks for it, and leaves its id while UNIQUE remembers that.
    pub fn purge_group(&mut self, group: &[u8], state: Option<State>) -> (usize, usize) {
        let limit = self.budget.maintenance_left();
        let mut items = Vec::new();
        for part @ (section, _) in Section::with_state(state) {
            self.open_index(group).visit(part, Position::FIRST, |position, id| {
                items.push(Item { section, position, id: Str::new(id) });
                items.len() < limit
            });
        }
        items.truncate(limit);
        self.budget.spend_maintenance(items.len());
        let (mut removed_count, mut leased_count) = (0, 0);
        for item in items {
            let is_counted = state.is_some() || item.section != Section::Retained;
            let was_found = self.change_indexed_job(group, item, |store, slot| {
                leased_count += usize::from(slot.as_ref().is_some_and(|job| job.token.is_some()));
                *slot = slot
                    .take()
                    .filter(Job::is_retained)
                    .and_then(|job| job.to_remembered_id(store.now));
            });
            removed_count += usize::from(was_found && is_counted);
        }
        self.balance_groups();
        (removed_count, leased_count)
    }

    /// The id of the group's job that died first, unless native commands have moved that.
    pub(in crate::store) fn first_dead(&mut self, group: &[u8]) -> Option<Str> {
        let item = self.open_index(group).first(Section::Dead)?;
        let id = item.id.clone();
        self.change_indexed_job(group, item, |_, _| {}).then_some(id)
    }

    /// Whether more of its jobs have a permit than its limit, which was lowered since.
    pub fn is_group_over_limit(&mut self, group: &[u8]) -> bool {
        let open = self.open_index(group);
        open.count_used_permits() > open.index.limits.concurrency
    }

    pub(in crate::store) fn has_free_permit(&mut self, group: &[u8]) -> bool {
        self.open_index(group).count_free_permits() > 0
    }

    pub fn count_in_group(&mut self, group: &[u8], state: Option<State>) -> usize {
        Section::with_state(state)
            .into_iter()
            .map(|part| self.open_index(group).count(part) as usize)
            .sum()
    }

    pub(in crate::store) fn may_have_group_max_len(&self) -> bool {
        self.settings.group_max_len.is_some() || self.settings.overrides.field_count > 0
    }

    /// Fails unless each group's `maxlen` allows its additions, which are groups with ids.
    pub(in crate::store) fn check_group_lengths(
        &mut self,
        additions: HashSet<(&[u8], &Str)>,
    ) -> Result<()> {
        let mut counts = HashMap::default();
        for (group, _) in additions {
            let (open, count) = (self.open_index(group), counts.entry(group).or_insert(0_u64));
            *count += 1;
            if let Some(max_len) = open
                .index
                .limits
                .max_len
                .filter(|&it| open.count_live().saturating_add(*count) > it)
            {
                return Err(Error::GroupFull(quote(group), max_len));
            }
        }
        Ok(())
    }
}
