//! DQ.SCAN with GROUP.

use serde::{Deserialize, Serialize};

use crate::host::Str;
use crate::queue::{Position, Section, State, Timestamp};
use crate::store::{MAX_JOBS, Row, Store};

/// The order in which the jobs will run. Held jobs move up between calls, so a scan that stopped
/// among them looks at the active sections again.
const ROUTE: [Section; 12] = {
    use Section::*;
    [
        Leased, Retrying, HeldRetry, Ready, Held, Ready, HeldRetry, Retrying, Leased, Dead, Parked,
        Retained,
    ]
};
const HELD_STOP: usize = 4;
const DEAD_STOP: usize = 9;

/// A stop on the route, and the first position there that is yet to be seen.
#[derive(Default, Serialize, Deserialize)]
pub struct GroupCursor {
    stop: usize,
    time: u64,
    number: u64,
}

impl Store<'_> {
    pub(in crate::store) fn scan_group(
        &mut self,
        group: &[u8],
        state: Option<State>,
        cursor: GroupCursor,
        count: usize,
        visit: &mut dyn FnMut(&mut Self, &Row),
    ) -> Option<GroupCursor> {
        let parts = Section::with_state(state);
        let mut from = Position { time: Timestamp(cursor.time), number: cursor.number };
        let mut seen = 0;
        for (stop, &section) in ROUTE.iter().enumerate().skip(cursor.stop) {
            let is_repeat = (HELD_STOP + 1..DEAD_STOP).contains(&stop);
            let part = parts.iter().find(|(wanted, _)| *wanted == section);
            let start = std::mem::replace(&mut from, Position::FIRST);
            let Some(&part) = part.filter(|_| !is_repeat || cursor.stop >= HELD_STOP) else {
                continue;
            };
            // Jobs move between the active sections, so those are read in one call.
            let limit = if Section::ACTIVE.contains(&section) { MAX_JOBS } else { count };
            let mut items = Vec::new();
            self.open_index(group).visit(part, start, |position, id| {
                items.push((position, Str::new(id)));
                items.len() <= limit.saturating_sub(seen)
            });
            for (Position { time, number }, id) in items {
                if seen >= limit || !self.budget.has_room_for_bytes() {
                    return Some(GroupCursor { stop, time: time.0, number });
                }
                seen += 1;
                visit(self, &self.row(id));
            }
        }
        None
    }
}
