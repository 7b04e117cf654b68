//! Reads a history and finds every broken promise.
//!
//! An unplanned failover can undo whatever was not followed by WAIT: pops, acks, and the Rust
//! client's pushes. Around one, repeated deliveries, overlapping leases and the loss of such a push
//! are allowed. Any other loss is a violation, also in a planned failover, and so is an early job.

mod groups;

use std::collections::{HashMap, HashSet};

use crate::history::{Delivery, Event, Failover, Push};
use crate::producer::{CONCURRENCY, RATE};

/// What a server may have grown by: buffers and statistics that it makes on first use.
pub const MEMORY_SLACK: u64 = 1 << 20;
const SECOND: u64 = 1_000_000;
/// How far a replica can be behind when its primary fails.
const MAX_REPLICA_LAG: u64 = 2 * SECOND;

#[derive(Debug, PartialEq)]
pub enum Violation {
    Lost(String),
    NeverPushed(String),
    Early(String),
    BackAfterAck(String),
    BackAfterCancel(String),
    TwoLeases(String),
    TwoOfAGroup(String),
    OutOfOrder(String),
    OverGroupRate(String),
    PastTtl(String),
    OffSchedule(String),
    OverConcurrency { at: u64 },
    OverRate { second: u64 },
    Leak { keys: u64, bytes: u64 },
}

/// The events of one id.
#[derive(Default)]
struct Life<'a> {
    pushes: Vec<&'a Push>,
    cancels: Vec<Option<u64>>,
    deliveries: Vec<&'a Delivery>,
}

#[derive(Default)]
struct Facts<'a> {
    acks: HashSet<(u64, u64)>,
    deaths: HashMap<u64, &'a str>,
    /// The unplanned ones.
    failovers: Vec<(u64, u64)>,
}

impl Facts<'_> {
    fn failed_over(&self, from: u64, to: u64) -> bool {
        self.failovers.iter().any(|&(start, end)| start <= to && from <= end)
    }

    fn may_have_undone(&self, push: &Push) -> bool {
        push.without_wait
            .is_some_and(|(made, answered)| self.failed_over(made, answered + MAX_REPLICA_LAG))
    }

    fn failed_over_during(&self, one: &Delivery, other: &Delivery) -> bool {
        self.failed_over(one.not_before().min(other.not_before()), one.done.max(other.done))
    }
}

pub fn check(history: &[Event]) -> Vec<Violation> {
    let (mut lives, mut facts) = (HashMap::<&str, Life>::new(), Facts::default());
    let (mut found, mut limited) = (Vec::new(), Vec::new());
    for event in history {
        match event {
            Event::Push(push) => lives.entry(&push.id).or_default().pushes.push(push),
            Event::Cancel { id, confirmed } => {
                lives.entry(id).or_default().cancels.push(*confirmed)
            }
            Event::Delivery(delivery) => {
                lives.entry(&delivery.id).or_default().deliveries.push(delivery);
                limited.extend(delivery.limited.then_some(delivery));
            }
            Event::Ack { version, attempt } => _ = facts.acks.insert((*version, *attempt)),
            Event::Dead { version, error } => _ = facts.deaths.insert(*version, error),
            &Event::Fault { from, to, failover } => {
                if failover == Some(Failover::Unplanned) {
                    facts.failovers.push((from, to));
                }
            }
            &Event::End { keys, bytes } => {
                found.extend(
                    (keys > 0 || bytes > MEMORY_SLACK).then_some(Violation::Leak { keys, bytes }),
                );
            }
        }
    }
    // A cancel ends a lease without its holder's knowing.
    limited.retain(|delivery| lives[&*delivery.id].cancels.is_empty());
    found.extend(groups::check(&lives, &facts));
    for (id, life) in lives {
        let kinds = life.deliveries.iter().filter_map(|delivery| life.fault_of(delivery, &facts));
        let lost = life.is_lost(&facts).then_some(Violation::Lost as Kind);
        found.extend(lost.into_iter().chain(kinds).take(1).map(|kind| kind(id.into())));
    }
    limited.retain(|delivery| !facts.failed_over(delivery.not_before(), delivery.done));
    found.extend(over_concurrency(&limited).into_iter().chain(over_rate(&limited)));
    found
}

type Kind = fn(String) -> Violation;

impl Life<'_> {
    /// The last confirmed push must run, unless a cancel or an unconfirmed push, which may have
    /// reached the server late, took its place.
    fn is_lost(&self, facts: &Facts) -> bool {
        let Some(last) = self.pushes.iter().rfind(|push| push.confirmed.is_some()) else {
            return false;
        };
        if facts.may_have_undone(last) {
            return false;
        }
        let has_run = |push: &&Push| {
            self.deliveries.iter().any(|delivery| delivery.version == push.version && delivery.ok)
                || push.ttl.is_some() && facts.deaths.get(&push.version) == Some(&"expired")
        };
        let unconfirmed = self.pushes.iter().filter(|push| push.confirmed.is_none());
        self.cancels.is_empty() && !unconfirmed.chain([last]).any(has_run)
    }

    fn fault_of(&self, this: &Delivery, facts: &Facts) -> Option<Kind> {
        let Some(push) = self.pushes.iter().find(|push| push.version == this.version) else {
            return Some(Violation::NeverPushed);
        };
        let start = this.not_before();
        let others = || {
            let apart = |other: &&&Delivery| {
                !std::ptr::eq(**other, this) && !facts.failed_over_during(this, other)
            };
            self.deliveries.iter().filter(apart)
        };
        let same_push = || others().filter(|other| other.version == this.version);

        // The client may have sent a push twice, and then the first sending's job can run too,
        // before the due time that the second was given.
        let is_sent_once = push.without_wait.is_none();
        let confirmed_due = push.confirmed.filter(|_| is_sent_once).unwrap_or(0);

        if this.got < push.earliest.max(this.due).max(confirmed_due) {
            Some(Violation::Early)
        } else if others()
            .any(|other| other.got < this.held_until() && this.got < other.held_until())
        {
            Some(Violation::TwoLeases)
        } else if let (Some(every), Some(first)) = (push.every, push.confirmed) {
            let repeats = same_push().any(|other| (other.due, other.attempt) == (this.due, 1));
            (this.attempt == 1 && (repeats || !this.due.abs_diff(first).is_multiple_of(every)))
                .then_some(Violation::OffSchedule)
        } else if push.ttl.zip(push.confirmed).is_some_and(|(ttl, due)| start >= due + ttl) {
            Some(Violation::PastTtl)
        } else if is_sent_once
            && same_push().any(|other| {
                other.attempt <= this.attempt
                    && facts.acks.contains(&(other.version, other.attempt))
            })
        {
            Some(Violation::BackAfterAck)
        } else {
            let cancelled = self.cancels.iter().flatten().any(|&confirmed| confirmed < start);
            (cancelled && push.confirmed.is_some() && !facts.failed_over(start, this.got))
                .then_some(Violation::BackAfterCancel)
        }
    }
}

fn over_concurrency(deliveries: &[&Delivery]) -> Option<Violation> {
    let held = deliveries.iter().filter(|delivery| delivery.got < delivery.held_until());
    let mut changes: Vec<_> =
        held.flat_map(|held| [(held.got, 1), (held.held_until(), -1)]).collect();
    changes.sort_unstable();
    let mut leases = 0;
    let over = changes.into_iter().find(|(_, change)| {
        leases += change;
        leases > CONCURRENCY as i64
    });
    over.map(|(at, _)| Violation::OverConcurrency { at })
}

fn over_rate(deliveries: &[&Delivery]) -> Option<Violation> {
    let mut counts = HashMap::<u64, u64>::new();
    for within in deliveries.iter().filter(|one| one.not_before() / SECOND == one.got / SECOND) {
        *counts.entry(within.got / SECOND).or_default() += 1;
    }
    // Unused turns keep for a hundredth of a second.
    let over = counts.into_iter().find(|&(_, count)| count > RATE + RATE / 100 + 1);
    over.map(|(second, _)| Violation::OverRate { second })
}

#[cfg(test)]
mod tests;
