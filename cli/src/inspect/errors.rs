//! Counts a queue's jobs by error. It reads no payload.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::mem::replace;
use std::time::SystemTime;

use futures_util::stream;
use redis_dq::{BoxStream, Name, Result, State, StreamExt};

use super::LIVE_STATES;
use super::error_patterns::{ErrorPattern, WILDCARD, find_patterns};
use crate::{Job, Queue};

/// Past this much memory, a new error is stored without its numbers. Past twice as much, as `*`.
const MAX_BYTES: usize = 64 << 20;
const BYTES_PER_ERROR: usize = 150;
/// Each is compared with every distinct error.
const MAX_PATTERN_COUNT: usize = 200;
/// Patterns are found in samples of this size, each from the errors that have none yet.
const SAMPLE_BYTES: usize = 2 << 20;
const MAX_SAMPLE_COUNT: usize = 4;

/// The jobs whose error `pattern` matches.
pub struct ErrorRow {
    pub pattern: ErrorPattern,
    pub tally: Tally,
}

#[derive(Clone, Default)]
pub struct Tally {
    pub dead_count: u64,
    /// Jobs that have the error, and will run again.
    pub retrying_count: u64,
    /// The latest of them to die and when, or else one that is retrying.
    pub last: Option<(Option<SystemTime>, Name)>,
}

#[derive(Default)]
pub struct ErrorCounter {
    /// Its order is the same in every scan, so that the samples are.
    tallies: HashMap<String, Tally, BuildHasherDefault<DefaultHasher>>,
    byte_count: usize,
}

/// The dead jobs, and then the live ones that have an error. With `only_state`, those in that state.
pub fn scan_errors(
    queue: &Queue,
    only_state: Option<State>,
) -> BoxStream<'static, Result<Vec<Job>>> {
    let states = [State::Dead].into_iter().chain(LIVE_STATES);
    let scans = states.filter(|&state| only_state.is_none_or(|only| only == state)).map(|state| {
        let scan = queue.scan().state(state).payload_limit(0);
        if state == State::Dead { scan.pages() } else { scan.error("*").pages() }
    });
    stream::iter(Vec::from_iter(scans)).flatten().boxed()
}

impl ErrorCounter {
    pub fn add_job(&mut self, job: Job) {
        let is_dead = job.state == State::Dead;
        let tally = self.get_tally(job.error.unwrap_or_default());
        *if is_dead { &mut tally.dead_count } else { &mut tally.retrying_count } += 1;
        if is_dead || tally.last.is_none() {
            tally.last = Some((job.due.filter(|_| is_dead), job.id));
        }
    }

    /// For an error whose job is unknown.
    pub fn add_error(&mut self, error: String) {
        self.get_tally(error).retrying_count += 1;
    }

    fn get_tally(&mut self, mut error: String) -> &mut Tally {
        if error.contains(WILDCARD) {
            error = error.replace(WILDCARD, "\u{FFFD}");
        }
        if self.byte_count > MAX_BYTES && !self.tallies.contains_key(&error) {
            error = ErrorPattern::without_numbers(&error).0;
            if self.byte_count > 2 * MAX_BYTES && !self.tallies.contains_key(&error) {
                error = WILDCARD.into();
            }
        }
        self.tallies.entry(error).or_insert_with_key(|error| {
            self.byte_count += error.len() + BYTES_PER_ERROR;
            Tally::default()
        })
    }

    /// The commonest first. A row counts every job that its pattern matches, so two can overlap.
    pub fn into_rows(self) -> Vec<ErrorRow> {
        let errors = Vec::from_iter(self.tallies);
        let create_row = |pattern: ErrorPattern, indexes: &[usize]| {
            let tallies = || indexes.iter().map(|&index| &errors[index].1);
            let tally = Tally {
                dead_count: tallies().map(|tally| tally.dead_count).sum(),
                retrying_count: tallies().map(|tally| tally.retrying_count).sum(),
                last: tallies().filter_map(|tally| tally.last.as_ref()).max().cloned(),
            };
            ErrorRow { pattern, tally }
        };
        let find_matches = |pattern: ErrorPattern| {
            let indexes = (0..errors.len()).filter(|&index| pattern.matches(&errors[index].0));
            (indexes.collect::<Vec<_>>(), pattern)
        };

        let (mut rows, mut is_covered) = (Vec::new(), vec![false; errors.len()]);
        let mut remaining_count = MAX_PATTERN_COUNT;
        for _ in 0..MAX_SAMPLE_COUNT {
            let uncovered = errors.iter().zip(&is_covered).filter(|(_, is_covered)| !**is_covered);
            let mut byte_count = 0;
            let sample = uncovered.map(|((error, _), _)| error.as_str()).take_while(|error| {
                byte_count += error.len() + BYTES_PER_ERROR;
                byte_count <= SAMPLE_BYTES
            });
            let patterns = find_patterns(sample).into_iter().take(remaining_count);
            let mut matches = Vec::from_iter(patterns.map(find_matches));
            matches.sort_by_key(|(indexes, _)| Reverse(indexes.len()));
            remaining_count -= matches.len();
            let is_last = matches.is_empty() || byte_count <= SAMPLE_BYTES;
            for (indexes, pattern) in matches {
                let variants =
                    indexes.iter().filter(|&&index| pattern.has_variant(&errors[index].0));
                if variants.filter(|&&index| !replace(&mut is_covered[index], true)).count() > 0 {
                    rows.push(create_row(pattern, &indexes));
                }
            }
            if is_last {
                break;
            }
        }
        if let Some(index) = errors.iter().position(|(error, _)| error.chars().eq([WILDCARD])) {
            let (indexes, pattern) = find_matches(ErrorPattern(WILDCARD.into()));
            rows.push(create_row(pattern, &indexes));
            is_covered[index] = true;
        }
        let uncovered = errors.into_iter().zip(is_covered).filter(|(_, is_covered)| !is_covered);
        rows.extend(
            uncovered.map(|((error, tally), _)| ErrorRow { pattern: ErrorPattern(error), tally }),
        );
        let get_rank = |row: &ErrorRow| Reverse(row.tally.dead_count + row.tally.retrying_count);
        rows.sort_by(|one, other| {
            (get_rank(one), &one.pattern).cmp(&(get_rank(other), &other.pattern))
        });
        rows
    }
}

impl ErrorRow {
    /// At most `max_letters` long. Errors that start alike often differ at their end.
    pub fn describe(&self, max_letters: usize) -> String {
        match self.pattern.0.is_empty() {
            true => "(none given)".into(),
            false => crate::text::elide_middle(&self.pattern.to_string(), max_letters),
        }
    }

    pub fn get_last_death(&self) -> Option<SystemTime> {
        self.tally.last.as_ref()?.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_stay_exact_past_the_memory_limit() {
        let mut counter = ErrorCounter::default();
        for id in 0..40_000 {
            counter.byte_count += usize::from(id == 30_000) * MAX_BYTES;
            counter.add_error(format!("order {id} got {}", [410, 503][id % 2]));
        }
        (0..20).for_each(|id| counter.add_error(format!("user {id} is rare")));
        let rows = counter.into_rows().into_iter();
        assert_eq!(
            Vec::from_iter(
                rows.map(|row| format!("{}: {}", row.pattern, row.tally.retrying_count))
            ),
            ["order * got 410: 20000", "order * got 503: 20000", "user * is rare: 20"]
        );
    }
}
