//! Frees the records of members that native commands removed, and nothing that DQ did not write.
//!
//! Where the members are known, their records go at once. Otherwise a sweep scans the whole hash in
//! batches, and removes what has no member. It also repairs and balances every group.

use super::hash_fields::{Fields, SAMPLE, is_foreign};
use super::names::{self, Field};
use super::{Store, format};
use crate::error::{Result, invalid};
use crate::host::{Cursor, Str, quote};
use crate::queue::{SlotsInUse, StoredState};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SweepScope {
    /// Repairs the groups, and keeps records that have no member.
    Groups,
    Full,
}

impl Store<'_> {
    fn has_records(&self) -> bool {
        match self.keys.fields().saturating_sub(self.settings.overrides.field_count as usize) {
            1 => self.keys.field(&self.shared.names.settings_field).is_none(),
            fields => fields > 0,
        }
    }

    /// Refuses to write into someone else's hash.
    pub(super) fn check_hash_is_own(&self) -> Result<()> {
        if self.has_records() && is_foreign(self.keys.hash()) {
            return Err(invalid!(
                "the key for this queue's records, {}, is a hash that DQ did not write: rename \
                 it, or use another name for the queue",
                quote(self.keys.hash().name())
            ));
        }
        Ok(())
    }

    /// Frees all that the hash holds for jobs, in the background. The settings and overrides stay.
    pub fn clear_records(&mut self) {
        if !self.has_records() {
            return;
        }
        let sample = Fields::sample(self.keys.hash());
        self.budget.spend_jobs(sample.cost.min(SAMPLE));
        if sample.has_foreign {
            self.has_orphans = !sample.own.is_empty();
            return sample.own.iter().for_each(|name| self.keys.remove_field(name));
        }
        let (field, mut kept) = (&self.shared.names.settings_field, self.read_override_fields());
        kept.extend(self.keys.field(field).map(|settings| (field.clone(), settings)));
        self.keys.unlink_hash();
        self.directory = None;
        for (name, value) in kept {
            self.keys.set_field(&name, value);
        }
    }

    /// If `id` is no member, frees its record, payloads and index entry, and passes any group to
    /// `on_group`. Returns whether it freed a record.
    pub fn free_if_removed(&mut self, id: &Str, on_group: impl FnOnce(&[u8])) -> bool {
        if self.keys.score(id).is_some() {
            return false;
        }
        let field = names::record_field(id);
        let Some(record) = self.keys.field(&field) else { return false };
        let Some(job) = format::decode_job(&record, StoredState::Parked) else { return false };
        self.keys.remove_field(&field);
        self.free_payloads(id, job.payload_slots(), SlotsInUse::default());
        if let Some(index_entry) = job.get_index_entry() {
            self.remove_index_entry(id, &index_entry);
            on_group(index_entry.group);
        }
        true
    }

    /// Sweeps one batch: a field for each job left in the budget, plus `extra_fields`. Returns the
    /// cost, in fields, of those that were in use.
    pub fn sweep(&mut self, cursor: &mut Cursor, scope: SweepScope, extra_fields: usize) -> usize {
        let limit = self.budget.jobs_left() + extra_fields;
        let fields = Fields::read(self.keys.hash(), cursor, limit);
        let (frees_orphans, mut freed_count) = (scope == SweepScope::Full, 0);
        self.has_payloads |= fields.has_payloads;
        for id in &fields.grouped {
            if !(frees_orphans && self.free_if_removed(id, |_| {})) {
                self.repair_job(id);
            }
        }
        for name in &fields.own {
            match Field::of(name) {
                Some(Field::Record { id } | Field::Payload { id }) => {
                    if frees_orphans && self.keys.score(&Str::new(id)).is_none() {
                        self.keys.remove_field(name);
                        freed_count += 1;
                    }
                }
                Some(Field::Head { group }) => self.repair_head(group),
                Some(Field::Page { group, number }) => self.repair_page(group, number),
                Some(Field::Settings | Field::Overrides | Field::Marker) | None => {}
            }
        }
        self.balance_groups();
        self.budget.spend_jobs(fields.cost);
        fields.cost - fields.cost * freed_count / fields.own.len().max(1)
    }

    /// Sweeps a small queue at once, and leaves a larger one to the timer.
    pub(super) fn start_sweep(&mut self) {
        let mut cursor = Cursor::default();
        self.sweep(&mut cursor, SweepScope::Full, 0);
        self.needs_sweep |= !cursor.is_done();
    }
}
