//! Reads one job, and writes back what changed.

use std::ops::{Deref, Range};
use std::ptr;

use super::expire::FORGET_LAG;
use super::record::Footprint;
use super::{Store, format, names, record, score};
use crate::host::Str;
use crate::queue::{IndexEntry, Job, Now, Payload, PayloadSlot, SlotsInUse, StoredState};

/// A longer payload gets a field of its own.
const MAX_INLINE: usize = 256;

/// What the keys hold for one id.
pub struct Row {
    pub id: Str,
    score: Option<f64>,
    record: Option<Str>,
}

/// A row as a job, to change and then [`Store::save`].
pub(super) struct Entry<'a> {
    row: &'a Row,
    pub job: Option<Job<'a>>,
    /// The argument that a pushed payload is in, which saves copying a large one.
    pub payload_argument: Option<&'a Str>,
    footprint: Footprint<'a>,
}

impl Entry<'_> {
    /// Where its record says that it is listed.
    pub fn get_index_entry(&self) -> Option<&IndexEntry<'_>> {
        self.footprint.index_entry.as_deref()
    }

    pub fn concerns_a_group(&self) -> bool {
        let is_held = |job: &Job| matches!(job.stored_state, StoredState::Held(_));
        self.get_index_entry().is_some()
            || self.job.as_ref().is_some_and(|job| job.run.group.is_some() || is_held(job))
    }
}

/// Some bytes of a server string.
pub struct Bytes(Str, Range<usize>);

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

impl Row {
    pub fn exists(&self) -> bool {
        self.score.is_some()
    }

    pub fn get_score(&self) -> Option<f64> {
        self.score
    }

    /// Whether ZADD gave `job` a score that DQ would write differently.
    pub fn has_foreign_score(&self, job: &Job) -> bool {
        job.promoted_at().or(score::of(job.stored_state).map(|score| score as f64)) != self.score
    }

    /// The bytes that were read for it.
    pub fn size(&self) -> usize {
        self.id.len() + self.record.as_ref().map_or(0, |record| record.len())
    }

    pub fn job(&self, now: Now) -> Option<Job<'_>> {
        self.entry(now).job
    }

    pub(super) fn entry(&self, now: Now) -> Entry<'_> {
        #[cfg(feature = "panic-probe")]
        assert!(self.record.as_deref() != Some(b"panic"), "the probe was hit");
        let read = |score| record::job(self.record.as_deref(), score, now);
        let (mut job, footprint) = self.score.map(read).unzip();
        if let Some(expired) = job.take_if(|job| job.stored_state.is_forgotten(now)) {
            job = expired.to_remembered_id(now);
        }
        Entry { row: self, job, payload_argument: None, footprint: footprint.unwrap_or_default() }
    }
}

impl Store<'_> {
    pub fn row(&self, id: Str) -> Row {
        match self.keys.score(&id) {
            Some(score) => self.row_at(id, score),
            None => Row { id, score: None, record: None },
        }
    }

    pub(super) fn row_at(&self, id: Str, score: f64) -> Row {
        let record = self.keys.field(&names::record_field(&id));
        Row { id, score: Some(score), record }
    }

    /// The bytes of a payload that was read from `row`. `None` if its field is gone.
    pub fn payload(&self, row: &Row, payload: Payload) -> Option<Bytes> {
        let whole = |all: Str| Bytes(all.clone(), 0..all.len());
        match payload {
            Payload::Id => Some(whole(row.id.clone())),
            Payload::External(slot) => {
                self.keys.field(&names::payload_field(&row.id, slot)).map(whole)
            }
            Payload::Inline(bytes) | Payload::Unreadable(bytes) => {
                let record = row.record.clone()?;
                let start = bytes.as_ptr().addr() - record.as_ptr().addr();
                Some(Bytes(record, start..start + bytes.len()))
            }
        }
    }

    /// Up to `limit` bytes of a payload, and its whole size. Spends the budget for what it reads.
    pub fn payload_start(
        &mut self,
        row: &Row,
        payload: Payload,
        limit: usize,
    ) -> Option<(Bytes, usize)> {
        if let (Payload::External(slot), 0) = (payload, limit) {
            let size = self.keys.field_len(&names::payload_field(&row.id, slot));
            return (size > 0).then(|| (Bytes(row.id.clone(), 0..0), size));
        }
        let Bytes(all, span) = self.payload(row, payload)?;
        self.budget.spend_bytes(span.len());
        Some((Bytes(all, span.start..span.start + span.len().min(limit)), span.len()))
    }

    /// Returns where the job now stands, which its group can have a say in.
    pub(super) fn save(&mut self, mut entry: Entry) -> Option<StoredState> {
        if entry.concerns_a_group() {
            self.reindex_job(
                &entry.row.id,
                entry.footprint.index_entry.as_deref(),
                entry.job.as_mut(),
            );
        }
        let Entry { row, mut job, payload_argument, footprint } = entry;
        let Footprint { mut slots, failure_count, .. } = footprint;
        // A nack is allowed at `maxmemory`, so there a new failure replaces the oldest.
        if let Some(history) = job.as_mut().and_then(|job| job.history.as_mut())
            && let excess @ 1.. = history.failures.len().saturating_sub(failure_count.max(1))
            && self.keys.is_over_maxmemory()
        {
            history.failures.drain(..excess);
        }
        // The record is encoded before the first write, so that a panic leaves the job unchanged.
        let record = match &mut job {
            Some(job) if job.is_unreadable() => {
                self.save_score(row, job);
                return Some(job.stored_state);
            }
            Some(job) => {
                let large_payload = payload_argument.and_then(|it| assign_payload_slot(job, it));
                if large_payload.is_some() {
                    job.latest_mut().revision = self.shared.ids.borrow_mut().token().0 as u32;
                }
                let record = format::encode_job(job, Str::new);
                self.save_score(row, job);
                if let Some((slot, payload)) = large_payload.zip(payload_argument) {
                    self.keys.set_field(&names::payload_field(&row.id, slot), payload.clone());
                }
                record
            }
            None => {
                self.keys.remove_member(&row.id);
                None
            }
        };

        let field = names::record_field(&row.id);
        match record {
            record if record == row.record => {}
            None => self.keys.remove_field(&field),
            Some(record) => {
                let existed = self.keys.set_field(&field, record);
                if existed && !row.exists() {
                    // A removal left a record behind, and perhaps its payloads.
                    slots = [true; 2];
                }
            }
        }

        let in_use = job.as_ref().map(Job::payload_slots).unwrap_or_default();
        self.free_payloads(&row.id, slots, in_use);
        job.map(|job| job.stored_state)
    }

    /// Removes the payload fields in `slots`, except those `in_use`.
    pub(super) fn free_payloads(&mut self, id: &Str, slots: SlotsInUse, in_use: SlotsInUse) {
        for slot in [PayloadSlot::A, PayloadSlot::B] {
            if slots[slot as usize] && !in_use[slot as usize] {
                self.keys.remove_field(&names::payload_field(id, slot));
            }
        }
    }

    fn save_score(&mut self, row: &Row, job: &Job) {
        let Some(score) = score::of(job.stored_state) else { return };
        let score = job.promoted_at().unwrap_or(score as f64);
        if Some(score) != row.score {
            self.keys.set_score(&row.id, score);
            if let Some(time) = job.stored_state.wakes_at() {
                self.earliest_written = self.earliest_written.min(time);
            }
            if let StoredState::Done(end) = job.stored_state {
                self.maintenance_at = self.maintenance_at.min(end + FORGET_LAG);
            }
        }
    }
}

/// Assigns a field of its own to a large payload that was just pushed, in `argument`.
fn assign_payload_slot(job: &mut Job, argument: &Str) -> Option<PayloadSlot> {
    let Payload::Inline(bytes) = job.latest().payload else { return None };
    if bytes.len() <= MAX_INLINE || !ptr::eq(bytes, &**argument) {
        return None;
    }
    let [is_a_used, _] = job.payload_slots();
    let slot = if is_a_used { PayloadSlot::B } else { PayloadSlot::A };
    job.latest_mut().payload = Payload::External(slot);
    Some(slot)
}
