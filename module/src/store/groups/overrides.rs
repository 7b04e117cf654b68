//! The settings that single groups override.
//!
//! They are hashed by name into a fixed number of fields. So a removal of all jobs, which unlinks the
//! hash, can keep them with a bounded number of writes.

use serde_bytes::Bytes;

use crate::error::{Result, invalid};
use crate::host::Str;
use crate::queue::{OverrideTotals, Settings, Timestamp};
use crate::store::{Store, format, names};

const BUCKET_COUNT: u16 = 1024;
const MAX_GROUP_COUNT: u64 = 100_000;
const MAX_BYTES: u64 = 8 << 20;

/// The name and the encoded overrides of each group.
pub type Bucket<'a> = Vec<(&'a Bytes, &'a Bytes)>;

pub fn decode_bucket(bytes: &[u8]) -> Option<Bucket<'_>> {
    postcard::from_bytes(bytes).ok()
}

fn get_field(group: &[u8]) -> Str {
    names::overrides_field(crc16::State::<crc16::XMODEM>::calculate(group) % BUCKET_COUNT)
}

impl Store<'_> {
    /// `None` if the group has none. Those that cannot be read may have paused it, and so do.
    pub(super) fn read_stored_overrides(&self, group: &[u8]) -> Option<Settings> {
        if self.settings.overrides.field_count == 0 {
            return None;
        }
        let bytes = self.keys.field(&get_field(group))?;
        let overrides = match decode_bucket(&bytes) {
            Some(bucket) => {
                format::decode_settings(bucket.iter().find(|(name, _)| ***name == *group)?.1)
            }
            None => None,
        };
        Some(overrides.unwrap_or(Settings { paused: true, ..Settings::default() }))
    }

    /// Without a pause that is over.
    pub fn read_overrides(&self, group: &[u8]) -> Settings {
        let mut overrides = self.read_stored_overrides(group).unwrap_or_default();
        overrides.resume_if_due(self.now.timestamp());
        overrides
    }

    /// `next_token` can only postpone the group's next token.
    pub fn configure_group(
        &mut self,
        group: &[u8],
        overrides: &Settings,
        next_token: Option<Timestamp>,
    ) -> Result<()> {
        if *overrides != self.read_overrides(group) {
            self.write_overrides(group, overrides)?;
        }
        let limits = self.settings.get_group_limits(Some(overrides));
        let index = self.open_index(group).index;
        index.limits = limits;
        if let Some(time) = next_token.filter(|_| limits.rate.is_some()) {
            let nanos = index.head.next_token_nanos.max(time.0.saturating_mul(1_000_000));
            (index.head.next_token_nanos, index.is_dirty) = (nanos, true);
        }
        self.balance_groups();
        Ok(())
    }

    /// It fails only if the overrides grow past a limit.
    pub(super) fn write_overrides(&mut self, group: &[u8], overrides: &Settings) -> Result<()> {
        let (field, totals) = (get_field(group), self.settings.overrides);
        let old = self.keys.field(&field).filter(|_| totals.field_count > 0);
        let mut bucket = old.as_deref().and_then(decode_bucket).unwrap_or_default();
        let old_group_count = bucket.len() as u64;
        // The timer that ends a pause is lost when all jobs are removed.
        let is_over =
            |mut it: Settings| it.resume_if_due(self.now.timestamp()) && it == Settings::default();
        bucket.retain(|(name, bytes)| {
            ***name != *group && !format::decode_settings(bytes).is_some_and(is_over)
        });
        let encoded = format::encode_settings(overrides);
        if *overrides != Settings::default() {
            bucket.push((Bytes::new(group), Bytes::new(&encoded)));
        }
        let new = (!bucket.is_empty())
            .then(|| postcard::to_stdvec(&bucket).expect("memory takes any write"));

        let measure = |bytes: Option<&[u8]>| bytes.map_or((0, 0), |bytes| (1, bytes.len() as u64));
        let ((old_fields, old_bytes), (new_fields, new_bytes)) =
            (measure(old.as_deref()), measure(new.as_deref()));
        let new_totals = OverrideTotals {
            group_count: totals
                .group_count
                .saturating_sub(old_group_count)
                .saturating_add(bucket.len() as u64),
            field_count: totals.field_count.saturating_sub(old_fields).saturating_add(new_fields),
            byte_count: totals.byte_count.saturating_sub(old_bytes).saturating_add(new_bytes),
        };
        if new_bytes > old_bytes
            && (new_totals.group_count > MAX_GROUP_COUNT || new_totals.byte_count > MAX_BYTES)
        {
            return Err(invalid!(
                "a queue holds the overrides of at most {MAX_GROUP_COUNT} groups, in {} MiB: clear some with DEFAULT",
                MAX_BYTES >> 20
            ));
        }

        if totals.field_count == 0 && self.keys.fields() > 0 {
            // Any that are left lost their meaning when the settings were deleted.
            (0..BUCKET_COUNT)
                .for_each(|bucket| self.keys.remove_field(&names::overrides_field(bucket)));
        }
        match new {
            Some(bytes) => _ = self.keys.set_field(&field, Str::new(&bytes)),
            None => self.keys.remove_field(&field),
        }
        let had_limits = self.settings.has_group_limits();
        self.settings.overrides =
            if new_totals.field_count > 0 { new_totals } else { OverrideTotals::default() };
        // Every group's backlog must enter the directory, or leave it.
        self.needs_sweep |= had_limits != self.settings.has_group_limits() && !self.is_empty();
        self.write_settings();
        Ok(())
    }

    /// The name and the value of each field that has overrides.
    pub(in crate::store) fn read_override_fields(&self) -> Vec<(Str, Str)> {
        let fields = (0..BUCKET_COUNT).map(names::overrides_field);
        let found = fields.filter_map(|name| self.keys.field(&name).map(|value| (name, value)));
        found.take(self.settings.overrides.field_count as usize).collect()
    }
}
