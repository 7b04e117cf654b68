//! Reads a hash in batches, and tells DQ's fields from those that it did not write.

use super::names::{self, Field};
use super::{Budget, format};
use crate::host::{Ctx, Cursor, Key, Kind, Mode, OpenKeys, Str};
use crate::queue::{Payload, StoredState};

/// A walk copies each value, so a field counts once more for every so many bytes.
const BYTES_PER_FIELD: usize = 4096;
/// Repairing a job of a group is as much work as this many fields, and a page as its bytes say.
const GROUPED_JOB_COST: usize = 4;
const INDEX_BYTES_PER_FIELD: usize = 16;
/// How many fields decide whose hash it is. A small hash is read whole.
pub(super) const SAMPLE: usize = 128;

/// Some fields of a hash, other than the settings.
#[derive(Default)]
pub(super) struct Fields {
    /// Those that DQ wrote.
    pub own: Vec<Str>,
    /// The ids of the records that name a group.
    pub grouped: Vec<Str>,
    pub has_foreign: bool,
    pub has_payloads: bool,
    /// The work of reading them, in fields.
    pub cost: usize,
}

impl Fields {
    /// Reads on until the cost reaches `limit`.
    pub fn read(hash: &Key, cursor: &mut Cursor, limit: usize) -> Self {
        let (mut read, mut batch) = (Self::default(), Vec::new());
        while !cursor.is_done() && read.cost < limit {
            hash.scan(cursor, &mut batch);
            read.cost += usize::from(batch.is_empty());
            for [name, value] in batch.drain(..) {
                read.cost += 1 + (name.len() + value.len()) / BYTES_PER_FIELD;
                read.add(name, &value);
            }
        }
        read
    }

    fn add(&mut self, name: Str, value: &[u8]) {
        match Field::of(&name) {
            Some(Field::Settings | Field::Overrides) => return,
            Some(Field::Marker) => {}
            Some(Field::Payload { .. }) => self.has_payloads = true,
            Some(Field::Head { .. } | Field::Page { .. }) => {
                self.cost += value.len() / INDEX_BYTES_PER_FIELD;
            }
            Some(Field::Record { id }) => {
                let Some(job) = format::decode_job(value, StoredState::Parked) else {
                    self.has_foreign = true;
                    return;
                };
                self.has_payloads |= job.run.payload != Payload::Id;
                if job.run.group.or(job.latest().group).is_some() {
                    self.cost += GROUPED_JOB_COST;
                    self.grouped.push(Str::new(id));
                }
            }
            None => {
                self.has_foreign = true;
                return;
            }
        }
        self.own.push(name);
    }

    pub fn sample(hash: &Key) -> Self {
        Self::read(hash, &mut Cursor::default(), SAMPLE)
    }
}

/// Whether someone else keeps a hash under a name that DQ would use.
pub(super) fn is_foreign(hash: &Key) -> bool {
    let sample = Fields::sample(hash);
    sample.has_foreign && sample.own.is_empty()
}

/// Whether the queue of this name has records or settings, going by its first few fields.
pub fn has_own_hash(ctx: &mut Ctx, key: &Str, budget: &mut Budget) -> bool {
    let Some(name) = names::hash_of(key) else { return false };
    let open = OpenKeys::open(ctx, [name], Mode::Write);
    let first = Fields::read(&open[0], &mut Cursor::default(), 4);
    budget.spend_jobs(first.cost / 4);
    open[0].kind() == Kind::Hash && !(first.has_foreign && is_foreign(&open[0]))
}

/// Whether a sample of `field_count` fields of the queue's hash includes a payload.
pub fn has_payloads(ctx: &mut Ctx, key: &Str, field_count: usize) -> bool {
    let Some(name) = names::hash_of(key) else { return false };
    let open = OpenKeys::open(ctx, [name], Mode::Write);
    Fields::read(&open[0], &mut Cursor::default(), field_count).has_payloads
}
