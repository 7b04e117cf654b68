//! STATS with GROUP, GROUPS, and the group that is furthest behind.

use super::directory::{self, BACKLOGS};
use super::limits::GroupStatus;
use super::overrides::decode_bucket;
use crate::host::Str;
use crate::queue::{Glob, GroupLimits, Millis, Position, Section, Settings, Times, Timestamp};
use crate::store::names::{self, Field};
use crate::store::{Store, score};

/// One call of GROUPS examines this many fields for each group of its COUNT, up to a limit.
const FIELDS_PER_GROUP: usize = 100;
const MAX_FIELDS: usize = 10_000;
const MAX_BATCH_SIZE: usize = 250;
const MAX_PATTERN_BYTES_PER_BATCH: usize = 4096;
/// The order of backlogs is coarse, so this many of the first are compared.
const MAX_BACKLOG_COUNT: usize = 16;

pub struct GroupStats {
    pub name: Str,
    pub waiting_count: u64,
    pub leased_count: u64,
    pub dead_count: u64,
    /// How long its oldest waiting job is past its due time.
    pub lag: Millis,
    pub status: GroupStatus,
    pub limits: GroupLimits,
    pub overrides: Settings,
    /// The time of its oldest unused token, unless it has all that its burst allows.
    pub next_token: Option<Timestamp>,
}

impl Store<'_> {
    pub fn get_group_stats(&mut self, group: &[u8]) -> GroupStats {
        let (now, overrides) = (self.now.timestamp(), self.read_overrides(group));
        let mut index = self.open_index(group);
        let leased_count = index.count((Section::Leased, Times::Future));
        let not_waiting_count = leased_count.saturating_add(index.len(Section::Parked));
        let mut oldest = now;
        for section in Section::WAITING.into_iter().chain([Section::Leased]) {
            // A score too low to be a time says nothing of how long its job has waited.
            index.visit(
                (section, Times::Past),
                Position::last_at(Timestamp::EARLIEST),
                |position, _| {
                    oldest = oldest.min(position.time);
                    false
                },
            );
        }
        GroupStats {
            name: Str::new(group),
            waiting_count: index.count_live().saturating_sub(not_waiting_count),
            leased_count,
            dead_count: index.len(Section::Dead),
            lag: now.since(oldest),
            status: index.get_status(),
            limits: index.index.limits,
            overrides,
            next_token: index.get_rate_in_use().map(|rate| rate.get_first_token_time()),
        }
    }

    /// Finds about `count` groups that have jobs or overrides. Returns the next cursor too.
    pub fn scan_groups(
        &mut self,
        mut cursor: u64,
        count: usize,
        pattern: Option<Glob>,
    ) -> (u64, Vec<Str>) {
        // The work of a match grows with its pattern, and the budget is checked between batches.
        let max_batch_size =
            MAX_PATTERN_BYTES_PER_BATCH / pattern.map_or(1, |it| it.count_bytes().max(1));
        // One field can have the overrides of a hundred groups.
        let override_count = self.settings.overrides.group_count.max(1) as usize;
        let max_group_count = count.min(max_batch_size);
        let batch_size = (max_group_count * self.keys.fields() / override_count)
            .clamp(1, max_batch_size.min(MAX_BATCH_SIZE));
        let (mut groups, mut matches, mut group_count) = (Vec::new(), Vec::new(), 0);
        for _ in 0..(count * FIELDS_PER_GROUP).min(MAX_FIELDS).div_ceil(batch_size) {
            let fields;
            (cursor, fields) = self.keys.scan_fields(cursor, names::GROUPS_PATTERN, batch_size);
            for [name, value] in fields.as_chunks().0 {
                self.budget.spend_bytes(name.len() + value.len());
                match Field::of(name) {
                    Some(Field::Head { group }) if group != directory::NAME => {
                        let is_listed = self.read_stored_overrides(group).is_none()
                            && self.open_index(group).index.head.has_jobs();
                        groups.extend(is_listed.then(|| Str::new(group)));
                    }
                    Some(Field::Overrides) if self.settings.overrides.field_count > 0 => {
                        groups.extend(
                            decode_bucket(value)
                                .into_iter()
                                .flatten()
                                .map(|(group, _)| Str::new(group)),
                        );
                    }
                    _ => {}
                }
            }
            group_count += groups.len();
            matches.extend(
                groups
                    .drain(..)
                    .filter(|group| pattern.is_none_or(|it| self.budget.matches(it, group))),
            );
            if cursor == 0 || group_count >= count || !self.budget.has_room_for_bytes() {
                break;
            }
        }
        (cursor, matches)
    }

    /// The group with held jobs and the largest lag, without the part that a pause or a rate explains.
    pub fn find_slowest_group(&mut self) -> Option<GroupStats> {
        let now = self.now.timestamp();
        let (id, score) = self.keys.members(score::get_overdue_held(now)).next()?;
        let row = self.row_at(id, score);
        let mut groups =
            Vec::from_iter(row.job(self.now).and_then(|job| job.run.group).map(Str::new));
        if self.settings.has_group_limits() {
            groups.extend(self.list_oldest_backlogs(MAX_BACKLOG_COUNT));
        }
        let stats = groups.iter().filter_map(|group| {
            let start = self.open_index(group).get_backlog_time().filter(|&time| time <= now)?;
            let stats = self.get_group_stats(group);
            let max_lag = stats.limits.rate.map_or(stats.lag, |_| now.since(start));
            Some(GroupStats { lag: stats.lag.min(max_lag), ..stats })
        });
        stats.max_by_key(|it| it.lag)
    }

    pub(super) fn list_oldest_backlogs(&mut self, count: usize) -> Vec<Str> {
        let mut groups = Vec::new();
        self.open_directory().visit((BACKLOGS, Times::Past), Position::FIRST, |_, group| {
            groups.push(Str::new(group));
            groups.len() < count
        });
        groups
    }
}
