//! DQ.SCAN's three ways through a queue: the whole set, one state, or one group.

use serde::{Deserialize, Serialize};

use super::groups::GroupCursor;
use super::score::Scores;
use super::{Row, Store};
use crate::error::{Result, invalid};
use crate::host::Str;
use crate::queue::State;

/// A member from ZADD can be of any size, so few are read ahead of the reply.
pub(super) const IDS_PER_READ: usize = 16;

/// Where a scan goes on.
#[derive(Serialize, Deserialize)]
pub enum ScanCursor {
    Set(SetCursor),
    /// After this score and id.
    State(f64, Vec<u8>),
    Group(GroupCursor),
}

/// A place in a ZSCAN, which misses no member however its score changes.
#[derive(Default, Serialize, Deserialize)]
pub struct SetCursor {
    at: u64,
    /// If a call stopped within one ZSCAN's ids: the cursor that followed them, and the last seen.
    partway: Option<(u64, Vec<u8>)>,
}

/// What a scan goes through.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub state: Option<State>,
    pub group: Option<&'a [u8]>,
}

impl Store<'_> {
    /// Shows about `count` jobs to `visit`, or fewer if that spends the budget's bytes. A cursor
    /// of `None` is the start, and the end.
    pub fn scan(
        &mut self,
        Scope { state, group }: Scope,
        cursor: Option<ScanCursor>,
        count: usize,
        visit: &mut dyn FnMut(&mut Self, &Row),
    ) -> Result<Option<ScanCursor>> {
        Ok(match (group, state, cursor) {
            (None, None, None) => self.scan_set(SetCursor::default(), count, visit),
            (None, None, Some(ScanCursor::Set(cursor))) => self.scan_set(cursor, count, visit),
            (None, Some(state), None) => self.scan_state(state, 0, count, visit),
            (None, Some(state), Some(ScanCursor::State(score, id))) if !score.is_nan() => {
                let rank = self.rank_after(score, &id);
                self.scan_state(state, rank, count, visit)
            }
            (Some(group), _, None) => self
                .scan_group(group, state, GroupCursor::default(), count, visit)
                .map(ScanCursor::Group),
            (Some(group), _, Some(ScanCursor::Group(cursor))) => {
                self.scan_group(group, state, cursor, count, visit).map(ScanCursor::Group)
            }
            _ => return Err(invalid!("the cursor is from a scan with another STATE or GROUP")),
        })
    }

    fn scan_set(
        &mut self,
        SetCursor { mut at, mut partway }: SetCursor,
        count: usize,
        visit: &mut dyn FnMut(&mut Self, &Row),
    ) -> Option<ScanCursor> {
        let mut seen = 0;
        let is_full = |store: &Self, seen| seen >= count || !store.budget.has_room_for_bytes();
        while !is_full(self, seen) {
            // A small set comes whole, whatever is asked for, and its payloads may be large.
            let (next, mut ids) = self.keys.scan_ids(at, IDS_PER_READ);
            ids.sort();
            if let Some((_, last)) = partway.take().filter(|(end, _)| *end == next) {
                ids.retain(|id| **id > *last);
            }
            seen += usize::from(ids.is_empty());
            for (index, id) in ids.iter().enumerate() {
                visit(self, &self.row(id.clone()));
                seen += 1;
                if is_full(self, seen) && index + 1 < ids.len() {
                    return Some(ScanCursor::Set(SetCursor {
                        at,
                        partway: Some((next, id.to_vec())),
                    }));
                }
            }
            if next == 0 {
                return None;
            }
            at = next;
        }
        Some(ScanCursor::Set(SetCursor { at, partway: None }))
    }

    fn scan_state(
        &mut self,
        state: State,
        from_rank: usize,
        mut count: usize,
        visit: &mut dyn FnMut(&mut Self, &Row),
    ) -> Option<ScanCursor> {
        let mut last: Option<Str> = None;
        for scores in self.scores_in(state) {
            let ranks = self.ranks_of(&scores);
            let mut rank = ranks.start.max(from_rank);
            while rank < ranks.end {
                let wanted = IDS_PER_READ.min(ranks.end - rank);
                for id in self.keys.ids_from_rank(rank, wanted) {
                    if count == 0 || !self.budget.has_room_for_bytes() {
                        let last = last?;
                        return Some(ScanCursor::State(self.keys.score(&last)?, last.to_vec()));
                    }
                    count -= 1;
                    visit(self, &self.row(last.insert(id).clone()));
                }
                rank += wanted;
            }
        }
        None
    }

    /// The rank of the first member after this one, which may be gone. Any number can share its
    /// score, so it is a binary search.
    fn rank_after(&mut self, score: f64, id: &[u8]) -> usize {
        let mut ties = self.ranks_of(&Scores::new(score, score));
        while !ties.is_empty() {
            let middle = ties.start.midpoint(ties.end);
            match self.keys.ids_from_rank(middle, 1).first() {
                Some(found) if **found <= *id => ties.start = middle + 1,
                _ => ties.end = middle,
            }
        }
        ties.start
    }
}
