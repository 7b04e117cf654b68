//! A queue's index of its groups, which only a queue with group limits has. It is stored as the
//! index of the group with the empty name, and its items are the names of groups.
//!
//! So a group that waits costs nothing until its timer is due, and a group that is stuck is found
//! without passing the jobs of those that are paused.

use super::index::{GroupIndex, OpenIndex};
use crate::host::Str;
use crate::queue::{Millis, Position, Section, Times, Timestamp};
use crate::store::Store;
use crate::store::format::Head;

pub const NAME: &[u8] = b"";
/// By the time at which each must be balanced.
pub const TIMERS: Section = Section::Held;
/// By [`OpenIndex::get_backlog_time`].
pub const BACKLOGS: Section = Section::Ready;
/// A backlog's entry is moved only once it is this far behind.
const BACKLOG_RESOLUTION: Millis = Millis(30_000);
/// Maintenance runs a timer this late, as a consumer's POP mostly has done so by then.
const MAINTENANCE_LAG: Millis = Millis(100);
/// After a larger jump back of the clock, timers are set anew.
const MAX_CLOCK_JUMP: Millis = Millis(1000);

impl Head {
    pub(super) fn get_directory_entry(&mut self, section: Section) -> &mut Option<Position> {
        if section == TIMERS { &mut self.timer } else { &mut self.backlog }
    }
}

impl Store<'_> {
    pub(super) fn open_directory(&mut self) -> OpenIndex<'_> {
        let (hash, now) = (self.keys.hash(), self.now);
        let index = self.directory.get_or_insert_with(|| {
            let mut index = GroupIndex::read(hash, NAME, self.settings.get_group_limits(None), now);
            index.is_dirty = index.head.written_at > Some(now.timestamp() + MAX_CLOCK_JUMP);
            self.needs_sweep |= index.is_dirty;
            Box::new(index)
        });
        OpenIndex { index, hash, group: NAME, now }
    }

    /// For a group that has just been balanced, as far as `is_complete` says.
    pub(super) fn update_directory(&mut self, group: &[u8], is_complete: bool) {
        let has_limits = self.settings.has_group_limits();
        let mut open = self.open_index(group);
        open.update_rate_state();
        let timer = if is_complete { open.get_timer_time() } else { Some(Timestamp::AT_ONCE) };
        let backlog = open.get_backlog_time().filter(|_| has_limits);
        let Head { timer: old_timer, backlog: old_backlog, .. } = open.index.head;
        if timer != old_timer.map(|it| it.time) {
            self.move_directory_entry(group, TIMERS, timer);
            self.earliest_written = self.earliest_written.min(timer.unwrap_or(Timestamp::NEVER));
        }
        let is_backlog_current = match (old_backlog, backlog) {
            (Some(old), Some(new)) => (old.time..old.time + BACKLOG_RESOLUTION).contains(&new),
            (old, new) => old.is_none() && new.is_none(),
        };
        if !is_backlog_current {
            self.move_directory_entry(group, BACKLOGS, backlog);
        }
    }

    fn move_directory_entry(&mut self, group: &[u8], section: Section, time: Option<Timestamp>) {
        let old = *self.open_index(group).index.head.get_directory_entry(section);
        let mut directory = self.open_directory();
        if let Some(old) = old {
            directory.remove(section, old, group);
        }
        let new = time.map(|time| Position { time, number: directory.next_number() });
        if let Some(new) = new {
            directory.insert(section, new, group);
        }
        let index = self.open_index(group).index;
        (*index.head.get_directory_entry(section), index.is_dirty) = (new, true);
    }

    /// Balances up to `limit` groups whose timers are due, from `start` on. Returns how many.
    fn run_timers(&mut self, start: Timestamp, limit: usize) -> usize {
        let (limit, mut due) = (limit.min(self.budget.maintenance_left()), Vec::new());
        self.open_directory().visit(
            (TIMERS, Times::Past),
            Position { time: start, number: 0 },
            |position, group| {
                due.push((position, Str::new(group)));
                due.len() < limit
            },
        );
        due.truncate(limit);
        for (position, group) in &due {
            let mut directory = self.open_directory();
            if !directory.remove(TIMERS, *position, group) {
                directory.index.reset();
            }
            let index = self.open_index(group).index;
            index.head.timer.take_if(|timer| timer == position);
            index.change_count += 1;
        }
        self.budget.spend_maintenance(due.len());
        self.balance_groups();
        due.len()
    }

    /// For a POP. It leaves the groups that ran out of budget, whose time is zero, to maintenance.
    #[inline]
    pub(in crate::store) fn run_timers_for_pop(&mut self, limit: usize) -> usize {
        if self.settings.has_group_limits() { self.run_timers(Timestamp(1), limit) } else { 0 }
    }

    pub(in crate::store) fn run_due_timers(&mut self) {
        self.run_timers(Timestamp::AT_ONCE, usize::MAX);
    }

    /// When a POP next has a timer to run.
    pub(in crate::store) fn get_next_timer(&mut self) -> Option<Timestamp> {
        let mut next = None;
        if self.settings.has_group_limits() {
            self.open_directory().visit(
                (TIMERS, Times::All),
                Position::last_at(Timestamp::AT_ONCE),
                |position, _| {
                    next = Some(position.time);
                    false
                },
            );
        }
        next
    }

    /// Also schedules the maintenance for its first timer.
    #[cold]
    pub(in crate::store) fn write_directory(&mut self) {
        let now = self.now.timestamp();
        if let Some(first) = self.open_directory().first(TIMERS) {
            self.maintenance_at =
                self.maintenance_at.min((first.position.time + MAINTENANCE_LAG).max(now));
        }
        let Some(mut directory) = self.directory.take() else { return };
        directory.head.written_at = Some(now);
        self.needs_sweep |= directory.was_damaged;
        directory.write(&mut self.keys, NAME);
    }
}
