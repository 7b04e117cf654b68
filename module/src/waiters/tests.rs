use super::*;

const NOW: Timestamp = Timestamp(100);
const LEASE: WaitKind = WaitKind::Lease;

type Named = Waiters<char, &'static str>;

/// Waiters in order of arrival, each with the letters of its queues, which have nothing.
fn waiters(all: &[(&'static str, &str, WaitKind)]) -> Named {
    let waiters = Named::default();
    for &(name, queues, kind) in all {
        let queues = queues.chars().map(|queue| (queue, NextWake::default())).collect();
        let arrival = waiters.next_arrival();
        waiters.add(arrival, queues, kind, name);
    }
    waiters
}

/// Gives each waiter one of `jobs`, which are the letters of their queues, in a round that starts
/// from the queues `first`. Says who got which.
fn serve(waiters: &Named, jobs: &str, first: &str) -> Vec<String> {
    let mut jobs = jobs.to_owned();
    let mut round = Round::new(NOW);
    for queue in first.chars() {
        round.include(waiters, &queue);
    }
    let mut served = Vec::new();
    while let Some(turn) = round.next_turn(waiters) {
        for queue in &turn.queues {
            if let Some(index) = jobs.find(*queue) {
                served.push(format!("{} {}", turn.waiter.client, jobs.remove(index)));
                waiters.remove(turn.waiter.arrival);
                break;
            }
            waiters.set_next_wake(queue, NextWake::default());
        }
        for queue in &turn.queues {
            round.include(waiters, queue);
        }
    }
    served
}

fn wake_all(waiters: &Named) {
    waiters.request_recheck(|_| true);
    while waiters.process_pending().is_some() {}
}

#[test]
fn waiters_are_served_in_order_of_arrival_until_the_jobs_run_out() {
    let all = waiters(&[("one", "a", LEASE), ("two", "a", WaitKind::NoAck), ("three", "a", LEASE)]);
    all.wake(&'a', NOW);
    assert_eq!(serve(&all, "aa", "a"), ["one a", "two a"]);
    assert_eq!((all.count_on(&'a'), all.get_next_wake()), (1, None));
}

#[test]
fn nobody_is_served_before_the_time_and_a_wake_only_brings_that_forward() {
    let all = waiters(&[("one", "a", LEASE)]);
    all.wake(&'a', Timestamp(101));
    all.wake(&'a', Timestamp(500));
    assert!(serve(&all, "a", "a").is_empty());
    assert_eq!(all.get_next_wake(), Some(Timestamp(101)));
}

#[test]
fn a_waiter_takes_from_its_first_queue_that_has_a_job_left_after_earlier_waiters() {
    for (jobs, expected) in [("aab", ["one a", "two a"]), ("ab", ["one a", "two b"])] {
        let all = waiters(&[("one", "a", LEASE), ("two", "ab", LEASE)]);
        wake_all(&all);
        assert_eq!(serve(&all, jobs, "b"), expected);
        assert_eq!((all.count(), all.get_next_wake()), (0, None));
    }
}

#[test]
fn at_the_concurrency_limit_noack_passes_those_who_need_a_lease() {
    let full =
        NextWake { due: Some(NOW), lease_end: Some(Timestamp(200)), is_at_concurrency: true };
    let all = waiters(&[("one", "a", LEASE), ("two", "a", WaitKind::NoAck)]);
    all.set_next_wake(&'a', full);
    assert_eq!(serve(&all, "aa", "a"), ["two a"]);
    assert_eq!(all.get_next_wake(), full.lease_end);

    all.wake(&'a', Timestamp::NEVER);
    assert_eq!(serve(&all, "a", "a"), ["one a"]);
}

#[test]
fn a_waiter_that_has_left_is_passed_over() {
    let all = waiters(&[("one", "ab", LEASE), ("two", "b", LEASE)]);
    wake_all(&all);
    all.remove(1);
    assert_eq!(serve(&all, "ab", "ab"), ["two b"]);
}

#[test]
fn a_lazily_removed_waiter_gets_no_job_and_is_unlinked_later() {
    let all = waiters(&[("one", "abc", LEASE), ("two", "b", LEASE)]);
    wake_all(&all);
    all.remove_lazily(1);
    assert!(serve(&all, "ab", "ab").is_empty());
    assert!(all.process_pending().is_some_and(|(_, is_waiting)| !is_waiting));
    assert_eq!(serve(&all, "ab", "ab"), ["two b"]);
    assert_eq!((all.count_on(&'c'), all.get_next_wake()), (0, None));
}
