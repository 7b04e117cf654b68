use super::Violation::*;
use super::*;

const FAILOVER: Event = Event::Fault { from: 0, to: 999, failover: Some(Failover::Unplanned) };
const PLANNED: Event = Event::Fault { from: 0, to: 999, failover: Some(Failover::Planned) };

/// The job `a`, due at 100.
fn push(version: u64) -> Push {
    Push { id: "a".into(), version, earliest: 100, confirmed: Some(100), ..Push::default() }
}

fn delivery(attempt: u64, got: u64) -> Delivery {
    let (id, done) = ("a".into(), got + 10);
    Delivery {
        id,
        version: 1,
        attempt,
        due: 100,
        asked: got - 1,
        got,
        done,
        ok: true,
        limited: false,
    }
}

fn check_job(pushes: &[Push], deliveries: &[Delivery], more: &[Event]) -> Vec<Violation> {
    let pushes = pushes.iter().cloned().map(Event::Push);
    let deliveries = deliveries.iter().cloned().map(Event::Delivery);
    check(&pushes.chain(deliveries).chain(more.iter().cloned()).collect::<Vec<_>>())
}

#[test]
fn a_good_history_passes() {
    let ends = [Event::Ack { version: 1, attempt: 2 }, Event::End { keys: 0, bytes: 0 }];
    assert_eq!(check_job(&[push(1)], &[delivery(1, 100), delivery(2, 200)], &ends), []);
}

#[test]
fn a_lost_early_or_invented_job_is_caught_even_across_a_failover() {
    let a = || "a".to_owned();
    let failed = Delivery { ok: false, ..delivery(1, 100) };
    assert_eq!(check_job(&[push(1)], &[failed], &[FAILOVER]), [Lost(a())]);
    assert_eq!(check_job(&[push(1), push(2)], &[delivery(1, 100)], &[FAILOVER]), [Lost(a())]);
    assert_eq!(check_job(&[push(1)], &[delivery(1, 99)], &[FAILOVER]), [Early(a())]);
    assert_eq!(check_job(&[], &[delivery(1, 100)], &[FAILOVER]), [NeverPushed(a())]);
}

#[test]
fn only_an_unplanned_failover_at_the_time_explains_the_loss_of_a_push_without_wait() {
    let at = |time| [Push { without_wait: Some((time, time + 5)), ..push(1) }];
    assert_eq!(check_job(&at(50), &[], &[FAILOVER]), []);
    assert_eq!(check_job(&at(50), &[], &[PLANNED]), [Lost("a".into())]);
    assert_eq!(check_job(&at(1000), &[], &[FAILOVER]), [Lost("a".into())]);
}

#[test]
fn a_job_that_runs_when_it_should_not_is_caught_unless_a_failover_explains_it() {
    let series = Push { every: Some(50), ..push(1) };
    let cancel = Event::Cancel { id: "a".into(), confirmed: Some(150) };
    for (push, second, event, kind) in [
        (
            push(1),
            delivery(2, 200),
            Some(Event::Ack { version: 1, attempt: 1 }),
            BackAfterAck as Kind,
        ),
        (push(1), delivery(2, 200), Some(cancel), BackAfterCancel),
        (push(1), delivery(2, 105), None, TwoLeases),
        (series, delivery(1, 200), None, OffSchedule),
    ] {
        let (pushes, deliveries, mut events) =
            ([push], [delivery(1, 100), second], Vec::from_iter(event));
        events.push(PLANNED);
        assert_eq!(check_job(&pushes, &deliveries, &events), [kind("a".into())]);
        events.push(FAILOVER);
        assert_eq!(check_job(&pushes, &deliveries, &events), []);
    }
}

#[test]
fn a_group_that_overlaps_or_is_overtaken_is_caught() {
    let pushes = [("a", 1), ("b", 2)].map(|(id, version)| Push {
        id: id.into(),
        group: Some("g".into()),
        ..push(version)
    });
    let b = |got| Delivery { id: "b".into(), version: 2, ..delivery(1, got) };
    let failed = Delivery { ok: false, ..delivery(1, 100) };
    let overtaken = || OutOfOrder("b".into());
    assert_eq!(check_job(&pushes, &[delivery(1, 100), b(110)], &[]), []);
    let both = [TwoOfAGroup("b".into()), overtaken()];
    assert_eq!(check_job(&pushes, &[delivery(1, 100), b(105)], &[PLANNED]), both);
    assert_eq!(check_job(&pushes, &[failed, b(150), delivery(2, 200)], &[FAILOVER]), [overtaken()]);
    let repeated = [delivery(1, 100), b(150), delivery(2, 200)];
    assert_eq!(check_job(&pushes, &repeated, &[PLANNED]), [overtaken()]);
    assert_eq!(check_job(&pushes, &repeated, &[FAILOVER]), []);
}

#[test]
fn drift_and_a_passed_ttl_are_caught() {
    let drifted = Delivery { due: 151, ..delivery(1, 200) };
    let (series, brief) = (Push { every: Some(50), ..push(1) }, Push { ttl: Some(50), ..push(1) });
    assert_eq!(check_job(&[series], &[drifted], &[]), [OffSchedule("a".into())]);
    assert_eq!(check_job(&[brief], &[delivery(1, 200)], &[]), [PastTtl("a".into())]);
}

#[test]
fn broken_limits_are_caught() {
    let at_once = vec![delivery(1, 100); CONCURRENCY as usize + 1];
    let at_once: Vec<_> = at_once.iter().collect();
    assert_eq!(over_concurrency(&at_once), Some(OverConcurrency { at: 100 }));
    assert_eq!(over_concurrency(&at_once[1..]), None);
    assert_eq!(over_rate(&at_once[..1].repeat(2 * RATE as usize)), Some(OverRate { second: 0 }));
    assert_eq!(over_rate(&at_once[..1].repeat(RATE as usize)), None);
}

#[test]
fn a_leak_is_caught() {
    for (keys, bytes) in [(1, 0), (0, MEMORY_SLACK + 1)] {
        assert_eq!(check(&[Event::End { keys, bytes }]), [Leak { keys, bytes }]);
    }
}

#[test]
fn a_group_beyond_its_burst_is_caught() {
    let pushes = [Push { group: Some(crate::producer::QUEUES[1].into()), ..push(1) }];
    let deliveries = Vec::from_iter(
        (1..=6).map(|attempt| Delivery { ok: attempt == 6, ..delivery(attempt, 100 * attempt) }),
    );
    assert_eq!(check_job(&pushes, &deliveries, &[]), [OverGroupRate("a".into())]);
    assert_eq!(check_job(&pushes, &deliveries[1..], &[]), []);
}
