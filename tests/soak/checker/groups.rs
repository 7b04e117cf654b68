//! No group ran two jobs at once, out of order, or beyond its rate. The soak pushes each group's jobs from one
//! producer and with one delay, so their versions are in the order of their line.

use std::collections::HashMap;

use super::{Facts, Life, SECOND, Violation};
use crate::history::Delivery;
use crate::producer::{GROUP_BURST, GROUP_RATE, QUEUES};

pub(super) fn check(lives: &HashMap<&str, Life>, facts: &Facts) -> Vec<Violation> {
    let mut groups = HashMap::<&str, Vec<&Life>>::new();
    for life in lives.values() {
        if let Some(group) = life.pushes.first().and_then(|push| push.group.as_deref()) {
            groups.entry(group).or_default().push(life);
        }
    }
    let find_faults = |(group, lives): (&str, Vec<&Life>)| {
        let over_rate = QUEUES[1..]
            .iter()
            .any(|queue| group.starts_with(queue))
            .then(|| find_excess_delivery(&lives, facts))
            .flatten();
        [over_rate, two_at_once(&lives, facts), out_of_order(lives, facts)]
    };
    groups.into_iter().flat_map(find_faults).flatten().collect()
}

/// Compares each run of up to two seconds' deliveries with the longest time that it can have taken.
fn find_excess_delivery(lives: &[&Life], facts: &Facts) -> Option<Violation> {
    let mut runs: Vec<&Delivery> = lives.iter().flat_map(|life| life.deliveries.clone()).collect();
    runs.sort_by_key(|run| run.got);
    (0..runs.len()).find_map(|last_index| {
        let (last, mut start) = (runs[last_index], u64::MAX);
        let is_excess =
            runs[..=last_index].iter().rev().zip(1..=2 * GROUP_RATE).any(|(first, count)| {
                start = start.min(first.not_before());
                let allowed_count = GROUP_BURST
                    + (last.got.saturating_sub(start) + SECOND / 100) * GROUP_RATE / SECOND;
                count > allowed_count && !facts.failed_over(start, last.got)
            });
        is_excess.then(|| Violation::OverGroupRate(last.id.clone()))
    })
}

fn two_at_once(lives: &[&Life], facts: &Facts) -> Option<Violation> {
    let mut runs: Vec<&Delivery> = lives.iter().flat_map(|life| life.deliveries.clone()).collect();
    runs.retain(|run| run.got < run.held_until());
    runs.sort_by_key(|run| run.got);
    let overlap = runs
        .array_windows()
        .find(|[one, next]| next.got < one.held_until() && !facts.failed_over_during(one, next));
    overlap.map(|[_, next]| Violation::TwoOfAGroup(next.id.clone()))
}

fn out_of_order(mut lives: Vec<&Life>, facts: &Facts) -> Option<Violation> {
    // A push that was sent again has replaced itself, and so lost its place.
    lives.retain(|life| matches!(life.pushes[..], [push] if push.confirmed.is_some() && !facts.may_have_undone(push)));
    lives.sort_by_key(|life| life.pushes[0].version);
    lives.array_windows().find_map(|[one, next]| {
        let earlier = &one.deliveries;
        let overtaker = next.deliveries.iter().find(|later| {
            let waited = earlier.iter().any(|run| run.ok && run.done <= later.got);
            // Only an ack that a failover undid can bring the earlier job back.
            let is_repeat = |run: &&Delivery| {
                run.not_before() > later.got && !facts.failed_over_during(run, later)
            };
            !waited || earlier.iter().any(is_repeat)
        });
        overtaker.map(|run| Violation::OutOfOrder(run.id.clone()))
    })
}
