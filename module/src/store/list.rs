//! DQ.LIST. A state can span several ranges of scores, which are merged in order of time.

use std::collections::VecDeque;
use std::ops::Range;

use super::scan::IDS_PER_READ;
use super::{Row, Store, score};
use crate::host::Str;
use crate::queue::{State, Timestamp};

/// The members of one range that are still to come.
struct Run {
    ids: VecDeque<Str>,
    /// Of those after `ids`.
    ranks: Range<usize>,
}

impl Store<'_> {
    /// Passes the jobs in `state` to `visit`, from `offset` on and until that returns false.
    pub fn list(
        &mut self,
        state: State,
        offset: usize,
        mut visit: impl FnMut(&mut Self, &Row) -> bool,
    ) {
        let ranges = self.scores_in(state).iter().map(|scores| self.ranks_of(scores)).collect();
        let create_run = |ranks| Run { ids: VecDeque::new(), ranks };
        let mut runs =
            Vec::from_iter(self.skip_earliest(ranges, offset).into_iter().map(create_run));
        loop {
            for Run { ids, ranks } in &mut runs {
                if ids.is_empty() && ranks.start < ranks.end {
                    let count = IDS_PER_READ.min(ranks.len());
                    ids.extend(self.keys.ids_from_rank(ranks.start, count));
                    ranks.start += count;
                }
            }
            runs.retain(|run| !run.ids.is_empty());
            let earliest = runs.iter_mut().min_by_key(|run| self.get_time(&run.ids[0]));
            let Some(id) = earliest.and_then(|run| run.ids.pop_front()) else { return };
            if !visit(self, &self.row(id)) {
                return;
            }
        }
    }

    /// Removes the `count` earliest members from the ranges, with O(log count) reads.
    fn skip_earliest(
        &mut self,
        mut ranges: Vec<Range<usize>>,
        mut count: usize,
    ) -> Vec<Range<usize>> {
        loop {
            ranges.retain(|ranks| !ranks.is_empty());
            if count == 0 || ranges.is_empty() {
                return ranges;
            }
            // Of equal strides through each range, the one that ends first is within `count`.
            let stride = (count / ranges.len()).max(1);
            let get_end_time = |ranks: &&mut Range<usize>| {
                let rank = ranks.start + stride.min(ranks.len()) - 1;
                self.keys.ids_from_rank(rank, 1).first().and_then(|id| self.get_time(id))
            };
            if let Some(ranks) = ranges.iter_mut().min_by_key(get_end_time) {
                let skipped_count = stride.min(ranks.len());
                (ranks.start, count) = (ranks.start + skipped_count, count - skipped_count);
            }
        }
    }

    fn get_time(&self, id: &Str) -> Option<Timestamp> {
        score::stored_state(self.keys.score(id)?).time()
    }
}
