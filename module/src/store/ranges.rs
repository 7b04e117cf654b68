//! Finds jobs by their scores.

use std::ops::Range;

use smallvec::SmallVec;

use super::Store;
use super::budget::MAX_BYTES;
use super::score::{self, Scores};
use crate::host::Str;
use crate::queue::{Millis, Now, State, Timestamp};

pub type Members = SmallVec<(Str, f64), 2>;

fn time_of(score: f64) -> Option<Timestamp> {
    score::stored_state(score).time()
}

/// Up to `limit` members. ZADD takes members of any size, so their bytes are bounded too.
fn bounded(members: impl Iterator<Item = (Str, f64)>, limit: usize) -> Members {
    let mut found = Members::new();
    let mut bytes = 0;
    for member in members.take(limit) {
        bytes += member.0.len();
        found.push(member);
        if bytes > MAX_BYTES {
            break;
        }
    }
    found
}

impl Store<'_> {
    pub(super) fn lowest(&mut self, scores: Scores, limit: usize) -> Members {
        bounded(self.keys.members(scores), limit)
    }

    pub(super) fn scores_in(&self, state: State) -> Vec<Scores> {
        score::in_state(state, self.now, self.shared.last_promotion.get())
    }

    fn last_due(&self) -> f64 {
        score::last_due(self.now, self.shared.last_promotion.get())
    }

    /// The waiting jobs that are due by `time`, in the order of delivery.
    pub(super) fn due_by(&mut self, time: Timestamp, limit: usize) -> Members {
        let [seconds, mut millis, _] = score::due_by(time);
        if time == self.now.timestamp() {
            millis = score::MILLIS..=self.last_due();
        }
        {
            // Most queues hold no score in seconds, and one look at the front shows it.
            let mut all = self.keys.members(*seconds.start()..=*millis.end()).peekable();
            if all.peek().is_none_or(|(_, score)| millis.contains(score)) {
                return bounded(all, limit);
            }
        }
        let mut members = self.lowest(seconds, limit);
        members.extend(self.lowest(millis, limit));
        // Scores too low to be a time share a due time, and keep their order.
        let order = |(id, score): &(Str, f64)| {
            (time_of(*score), (*score >= Timestamp::LOWEST_NUMBER).then(|| id.clone()))
        };
        members.sort_by_cached_key(order);
        members.truncate(limit);
        members
    }

    /// The earliest due time of a waiting job.
    pub(super) fn first_due(&mut self) -> Option<Timestamp> {
        let (_, first) = self.keys.members(score::WAITING).next()?;
        let mut due = time_of(first)?;
        let in_millis = match first < score::MILLIS {
            true => self.keys.members(score::WAITING_IN_MILLIS).next().map(|(_, score)| score),
            false => Some(first),
        };
        if let Some(score) = in_millis {
            due = due.min(time_of(score)?);
            if score <= self.last_due() {
                // A promotion's fraction does not put it off to the next millisecond.
                due = due.min(self.now.timestamp());
            }
        }
        Some(due)
    }

    pub(super) fn first_lease_end(&mut self) -> Option<Timestamp> {
        self.first_time(score::LEASED)
    }

    pub(super) fn first_time(&mut self, scores: Scores) -> Option<Timestamp> {
        time_of(self.keys.members(scores).next()?.1)
    }

    /// When the job that is next in line is, or was, due.
    pub fn next_due(&mut self) -> Option<Timestamp> {
        let ended_lease = self.first_lease_end().filter(|&end| end <= self.now.timestamp());
        self.first_due().into_iter().chain(ended_lease).min()
    }

    /// How long the job that has waited longest has been due. A score that is too low to be a time
    /// tells nothing of that.
    pub fn overdue(&mut self) -> Millis {
        let now = self.now.timestamp();
        let [seconds, millis, ended] = score::due_by(now);
        let times = [
            Timestamp::LOWEST_NUMBER..=*seconds.end(),
            millis.start().next_up()..=*millis.end(),
            ended,
        ];
        now.since(
            times.into_iter().filter_map(|scores| self.first_time(scores)).min().unwrap_or(now),
        )
    }

    pub fn count(&mut self, state: State) -> usize {
        self.scores_in(state).iter().map(|scores| self.keys.count(scores)).sum()
    }

    /// How many delayed jobs fall due within `time` from now.
    pub fn count_due_within(&mut self, time: Millis) -> usize {
        let later = Now { micros: self.now.micros + time.0 * 1000 };
        let still_delayed =
            score::in_state(State::Delayed, later, self.shared.last_promotion.get());
        let still_delayed: usize = still_delayed.iter().map(|scores| self.keys.count(scores)).sum();
        self.count(State::Delayed).saturating_sub(still_delayed)
    }

    /// Where the members with these scores stand in the set.
    pub(super) fn ranks_of(&mut self, scores: &Scores) -> Range<usize> {
        let end = self.keys.count(&(f64::NEG_INFINITY..=*scores.end()));
        end.saturating_sub(self.keys.count(scores))..end
    }
}
