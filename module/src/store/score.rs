//! How a score says where a job stands.
//!
//! The scores are cut into bands, one for each stored state, and within a band a score is the
//! band's base plus a time. A waiting job's base is zero, so its score is just its due time, as in
//! a hand-made queue. Since a sorted set is ordered by score, the jobs of one state are neighbours
//! and in order of time: counting them, or finding the earliest, is one range query.
//!
//! A job that its group lets go must come behind all that is due, even in this very millisecond.
//! So its score is the millisecond plus a tiny fraction, which grows with each such promotion.

use std::ops::RangeInclusive;

use crate::queue::{Now, State, StoredState, Timestamp};

pub type Scores = RangeInclusive<f64>;

/// Below this a timestamp is in seconds.
pub const MILLIS: f64 = Timestamp::EARLIEST.0 as f64;
/// The width of each band of times.
const BAND: f64 = 1e13;
const LEASE_BASE: f64 = 1e14;
const DEATH_BASE: f64 = 2e14;
const HELD_BASE: f64 = 3e14;
const DONE_BASE: f64 = 4e14;

const fn band(base: f64) -> Scores {
    base..=(base + BAND).next_down()
}

pub const WAITING: Scores = f64::NEG_INFINITY..=BAND.next_down();
pub const WAITING_IN_MILLIS: Scores = MILLIS..=BAND.next_down();
pub const LEASED: Scores = band(LEASE_BASE);
pub const DEAD: Scores = band(DEATH_BASE);
/// With the jobs that are not due yet.
pub const HELD: Scores = band(HELD_BASE);
/// With the ids whose time is up.
pub const DONE: Scores = band(DONE_BASE);

pub fn stored_state(score: f64) -> StoredState {
    let since = |base: f64| Timestamp((score - base).ceil() as u64);
    if score < BAND {
        StoredState::Waiting(Timestamp::from_number(score))
    } else if LEASED.contains(&score) {
        StoredState::Leased(since(LEASE_BASE))
    } else if DEAD.contains(&score) {
        StoredState::Dead(since(DEATH_BASE))
    } else if HELD.contains(&score) {
        StoredState::Held(since(HELD_BASE))
    } else if DONE.contains(&score) {
        StoredState::Done(since(DONE_BASE))
    } else {
        StoredState::Parked
    }
}

/// The score that DQ writes. It never parks a job.
pub fn of(state: StoredState) -> Option<u64> {
    let last = BAND as u64 - 1;
    match state {
        // Only a ZADD in seconds is due so far ahead, and only seconds can say so.
        StoredState::Waiting(due) if due.0 > last => {
            Some(due.0.div_ceil(1000).min(MILLIS as u64 - 1))
        }
        StoredState::Waiting(due) => Some(due.max(Timestamp::EARLIEST).0),
        StoredState::Held(due) => Some(HELD_BASE as u64 + due.0.min(last)),
        StoredState::Leased(end) => Some(LEASE_BASE as u64 + end.0.min(last)),
        StoredState::Dead(since) => Some(DEATH_BASE as u64 + since.0.min(last)),
        StoredState::Done(end) => Some(DONE_BASE as u64 + end.0.min(last)),
        StoredState::Parked => None,
    }
}

/// The scores of jobs due by `time`: those in seconds or too low to be a time, those in
/// milliseconds, and ended leases.
pub fn due_by(time: Timestamp) -> [Scores; 3] {
    let time = time.0 as f64;
    [f64::NEG_INFINITY..=time / 1000.0, MILLIS..=time, LEASE_BASE..=LEASE_BASE + time]
}

/// The scores of held jobs that are due by `time`, without those that were too low to be a time.
pub fn get_overdue_held(time: Timestamp) -> Scores {
    (HELD_BASE + MILLIS).next_up()..=HELD_BASE + time.0 as f64
}

/// The highest score in milliseconds that is due, where `last_promotion` is the latest given out.
pub fn last_due(now: Now, last_promotion: f64) -> f64 {
    let millis = now.timestamp().0 as f64;
    if (millis..millis + 1.0).contains(&last_promotion) { last_promotion } else { millis }
}

/// A millisecond has room for some thousands. Any more share the last.
pub fn next_promotion(now: Now, last_promotion: f64) -> f64 {
    last_due(now, last_promotion).next_up().min((now.timestamp().0 as f64 + 1.0).next_down())
}

/// The scores of done ids whose time is up.
pub fn forgotten(now: Now) -> Scores {
    DONE_BASE..=DONE_BASE + now.timestamp().0 as f64
}

/// The scores of jobs in `state`, lowest first.
pub fn in_state(state: State, now: Now, last_promotion: f64) -> Vec<Scores> {
    let [seconds, _, ended] = due_by(now.timestamp());
    let millis = MILLIS..=last_due(now, last_promotion);
    let held = HELD_BASE..=HELD_BASE + now.timestamp().0 as f64;
    let past = |range: &Scores, end: f64| range.end().next_up()..=end;
    match state {
        State::Due => vec![seconds, millis, ended],
        State::Delayed => vec![
            past(&seconds, MILLIS.next_down()),
            past(&millis, *WAITING.end()),
            past(&held, *HELD.end()),
        ],
        State::Held => vec![held],
        State::Leased => vec![past(&ended, *LEASED.end())],
        State::Dead => vec![DEAD],
        State::Parked => vec![
            past(&WAITING, LEASE_BASE.next_down()),
            past(&LEASED, DEATH_BASE.next_down()),
            past(&DEAD, HELD_BASE.next_down()),
            past(&HELD, DONE_BASE.next_down()),
            past(&DONE, f64::INFINITY),
        ],
        State::Done => vec![past(&forgotten(now), *DONE.end())],
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NOW: Now = Now { micros: 1_798_909_200_123_456 };

    #[test]
    fn a_score_says_where_a_job_stands() {
        let waiting = |millis| StoredState::Waiting(Timestamp(millis));
        for (score, expected) in [
            (f64::NEG_INFINITY, StoredState::Waiting(Timestamp::EARLIEST)),
            (999_999_999.0, StoredState::Waiting(Timestamp::EARLIEST)),
            (1e9, waiting(1_000_000_000_000)),
            (1_798_909_200.123, waiting(1_798_909_200_123)),
            (1_798_909_200.123_1, waiting(1_798_909_200_124)),
            (1_798_909_200_123.2, waiting(1_798_909_200_124)),
            (1e13, StoredState::Parked),
            (1e14 + 5.0, StoredState::Leased(Timestamp(5))),
            (1.1e14, StoredState::Parked),
            (2e14 + 5.0, StoredState::Dead(Timestamp(5))),
            (2.1e14, StoredState::Parked),
            (3e14 + 5.0, StoredState::Held(Timestamp(5))),
            (f64::INFINITY, StoredState::Parked),
        ] {
            assert_eq!(stored_state(score), expected, "{score}");
        }
    }

    #[test]
    fn promotions_keep_their_order_and_are_due_at_once() {
        let millis = NOW.timestamp().0 as f64;
        // The last one was given before the clock stepped back.
        let first = next_promotion(NOW, millis + 5000.5);
        let second = next_promotion(NOW, first);
        assert!(millis < first && first < second && second < millis + 0.001);
        assert_eq!(last_due(NOW, second), second);
        let last = (0..10_000).fold(second, |last, _| next_promotion(NOW, last));
        assert_eq!((last_due(NOW, last), last.floor()), (last, millis));
    }

    proptest! {
        #[test]
        fn ranges_and_states_agree_on_every_score(
            edge in prop::sample::select(vec![
                0.0, 1e9, 1_798_909_200.123, 1e11, 1_798_909_200_123.0, 1e13, 1e14,
                1e14 + 1_798_909_200_123.0, 1.1e14, 2e14, 2.1e14, 3e14,
                3e14 + 1_798_909_200_123.0, 3.1e14, 4e14,
                4e14 + 1_798_909_200_123.0, 4.1e14,
            ]),
            floats_away in -3..=3_i64,
        ) {
            let score = f64::from_bits(f64::to_bits(edge).saturating_add_signed(floats_away));
            for state in State::ALL {
                let listed = in_state(state, NOW, 0.0).iter().any(|range| range.contains(&score));
                let stored = stored_state(score);
                prop_assert_eq!(listed, stored.state(NOW) == state && !stored.is_forgotten(NOW));
            }
        }
    }
}
