//! The rules as tables of (time, input, result).

use super::backoff::{add_jitter, get_backoff};
use super::*;

/// 2027-01-02T17:00:00Z
const T: u64 = 1_798_909_200_000;

fn at(millis: u64) -> Now {
    Now { micros: (T + millis) * 1000 }
}

fn rules(millis: u64) -> Rules {
    let (lease, backoff, max_backoff) = (Millis(100), Millis(1000), Millis(60_000));
    Rules::new(
        at(millis),
        Defaults { lease, attempts: 3, backoff, max_backoff, ..Defaults::default() },
    )
}

fn waiting(millis: u64) -> StoredState {
    StoredState::Waiting(Timestamp(T + millis))
}

fn push<'a>(payload: &'a str, due: u64, options: Option<&'a JobOptions>) -> Push<'a> {
    let (payload, due) = (payload.as_bytes(), Timestamp(T + due));
    Push {
        payload,
        due,
        timing: Timing::Delay,
        condition: Condition::Always,
        options,
        group: None,
        headers: Headers::default(),
    }
}

/// A job that was due at 0.
fn job(options: Option<&JobOptions>) -> Job<'_> {
    let mut slot = None;
    rules(0).push(&mut slot, push("old", 0, options));
    slot.unwrap()
}

/// A job that was delivered at 0, with a lease until 100.
fn leased(options: Option<&JobOptions>) -> Job<'_> {
    let mut job = job(options);
    rules(0).lease(&mut job, Token(1), b"worker", Millis(100));
    job
}

fn nack(verdict: Verdict) -> Nack<'static> {
    Nack { verdict, error: Some(b"boom") }
}

fn release(delay: u64) -> Verdict {
    Verdict::Release { delay: Millis(delay), due: Timestamp(T) }
}

fn every(interval: u64) -> JobOptions {
    JobOptions { schedule: Some(Schedule::Every(Millis(interval))), ..JobOptions::default() }
}

#[test]
fn a_delay_counts_from_the_clock_rounded_up() {
    for (micros, delay, due) in [(5000, 10, 15), (5001, 10, 16), (5999, 1, 7), (5999, 0, 5)] {
        assert_eq!(Now { micros }.after(Millis(delay)), Timestamp(due));
    }
}

#[test]
fn a_push_has_the_outcome_of_its_condition_and_the_state_it_finds() {
    use Condition::*;
    use Outcome::*;
    let dead = Job { stored_state: StoredState::Dead(Timestamp(T)), ..job(None) };
    let parked = Job { stored_state: StoredState::Parked, ..job(None) };
    for (found, expected) in [
        (None, [Some((Created, Some(50))), Some((Created, Some(50))), None]),
        (Some(dead), [Some((Created, Some(50))), Some((Created, Some(50))), None]),
        (Some(job(None)), [(Replaced, Some(50)), (Kept, Some(0)), (Replaced, Some(50))].map(Some)),
        (Some(parked), [(Replaced, Some(50)), (Kept, None), (Replaced, Some(50))].map(Some)),
        (
            Some(leased(None)),
            [(Deferred, Some(50)), (Kept, Some(100)), (Deferred, Some(50))].map(Some),
        ),
    ] {
        for (condition, expected) in [Always, IfAbsent, IfPresent].into_iter().zip(expected) {
            let pushed =
                rules(1).push(&mut found.clone(), Push { condition, ..push("new", 50, None) });
            let got = pushed.map(|pushed| (pushed.outcome, pushed.due.map(|due| due.0 - T)));
            assert_eq!(got, expected, "{condition:?} on {found:?}");
        }
    }
}

#[test]
fn a_deferred_push_takes_over_however_the_delivery_ends() {
    let endings: [fn(&mut Option<Job>); 5] = [
        |slot| rules(10).ack(slot),
        |slot| rules(10).nack(slot.as_mut().unwrap(), nack(Verdict::Retry(None))),
        |slot| rules(10).nack(slot.as_mut().unwrap(), nack(Verdict::Dead)),
        |slot| rules(10).nack(slot.as_mut().unwrap(), nack(release(0))),
        |slot| assert!(rules(100).resolve(slot.as_mut().unwrap())),
    ];
    for end in endings {
        let mut slot = Some(leased(None));
        rules(1).push(&mut slot, push("lost", 400, None));
        rules(2).push(&mut slot, push("last", 500, None));
        end(&mut slot);
        let run = Run::plain(Payload::Inline(b"last"));
        let job = slot.map(|job| Job { error: None, history: None, ..job });
        assert_eq!(job, Some(Job::new(waiting(500), run)));
    }
}

#[test]
fn ended_leases_redeliver_then_back_off_then_go_dead() {
    let mut job = leased(None);
    assert!(!rules(99).resolve(&mut job));
    assert!(rules(150).resolve(&mut job));
    assert_eq!((job.stored_state, job.token), (waiting(100), Some(Token(1))));

    rules(200).lease(&mut job, Token(2), b"worker", Millis(100));
    rules(300).resolve(&mut job);
    assert!(
        (300 + 1500..=300 + 2000).contains(&(job.stored_state.time().unwrap().0 - T)),
        "{job:?}"
    );

    rules(3000).lease(&mut job, Token(3), b"worker", Millis(100));
    rules(3500).resolve(&mut job);
    assert_eq!((job.stored_state, job.token), (StoredState::Dead(Timestamp(T + 3500)), None));
    assert_eq!(job.error, Some(&b"lease expired"[..]));
}

#[test]
fn a_nack_retries_releases_or_gives_up() {
    let dead = StoredState::Dead(Timestamp(T + 10));
    for (attempts, verdict, stage, attempts_after) in [
        (1, Verdict::Retry(Some(Millis(70))), waiting(80), 1),
        (3, Verdict::Retry(Some(Millis(70))), dead, 3),
        (3, Verdict::Retry(None), dead, 3),
        (1, Verdict::Dead, dead, 1),
        (3, release(0), waiting(0), 2),
        (1, release(5), waiting(15), 0),
    ] {
        let mut job = Job { attempts, ..leased(None) };
        rules(10).nack(&mut job, nack(verdict));
        assert_eq!((job.stored_state, job.attempts, job.token), (stage, attempts_after, None));
        assert_eq!(job.error, Some(&b"boom"[..]));
    }
}

#[test]
fn backoff_doubles_to_its_cap_less_up_to_a_quarter() {
    for (attempt, full) in
        [(1, 1000), (2, 2000), (6, 32_000), (7, 60_000), (100, 60_000), (u64::MAX, 60_000)]
    {
        let waits: Vec<_> = (0..500)
            .map(|n| {
                add_jitter(get_backoff(attempt, Millis(1000), Millis(60_000)), Some(Token(n))).0
            })
            .collect();
        let (least, most) = (*waits.iter().min().unwrap(), *waits.iter().max().unwrap());
        assert!((full * 75 / 100..full * 77 / 100).contains(&least), "{attempt}: {least}");
        assert!((full * 98 / 100..=full).contains(&most), "{attempt}: {most}");
    }
}

#[test]
fn maxwait_caps_a_burst_until_a_delivery_ends_it() {
    let bounded = JobOptions { max_wait: Some(Millis(300)), ..JobOptions::default() };
    let mut slot = None;
    for (now, options, asked, due) in [
        (0, Some(&bounded), 1000, 1000),
        (100, Some(&bounded), 250, 250),
        (200, Some(&bounded), 450, 300),
        (210, None, 900, 900),
        (220, Some(&bounded), 900, 300),
    ] {
        let pushed = rules(now).push(&mut slot, push("x", asked, options)).unwrap();
        assert_eq!(pushed.due, Some(Timestamp(T + due)), "at {now}");
    }
    rules(300).lease(slot.as_mut().unwrap(), Token(1), b"worker", Millis(100));
    for (now, asked, due) in [(310, 500, 500), (390, 900, 610)] {
        let pushed = rules(now).push(&mut slot, push("x", asked, Some(&bounded))).unwrap();
        assert_eq!(pushed.due, Some(Timestamp(T + due)), "at {now}");
    }
}

#[test]
fn a_ttl_stops_deliveries_and_retries_but_no_live_lease() {
    let options = JobOptions { ttl: Some(Millis(50)), ..JobOptions::default() };
    assert!(!rules(49).resolve(&mut job(Some(&options))));
    assert!(!rules(99).resolve(&mut leased(Some(&options))));

    let [mut undelivered, mut ended, mut failed] =
        [job(Some(&options)), leased(Some(&options)), leased(Some(&options))];
    rules(50).resolve(&mut undelivered);
    rules(100).resolve(&mut ended);
    rules(60).nack(&mut failed, nack(Verdict::Retry(None)));
    for mut job in [undelivered, ended, failed] {
        assert_eq!(
            (job.stored_state.state(at(100)), job.error),
            (State::Dead, Some(&b"expired"[..]))
        );
        job.restart(waiting(200), at(200));
        assert!(!rules(249).resolve(&mut job));
    }
}

#[test]
fn a_series_moves_to_its_first_slot_after_now() {
    let options = every(1000);
    for (acked, next) in [(0, 1000), (999, 1000), (1000, 2000), (7500, 8000)] {
        let mut slot = Some(leased(Some(&options)));
        rules(acked).ack(&mut slot);
        assert_eq!(slot.map(|job| (job.stored_state, job.attempts)), Some((waiting(next), 0)));
    }
}

#[test]
fn a_series_outlives_a_failed_run_and_keeps_the_error() {
    let (options, mut rules) = (every(1000), rules(10));
    let mut job = leased(Some(&options));
    rules.nack(&mut job, nack(Verdict::Dead));
    assert_eq!(
        (job.stored_state, job.error, rules.counters.dead),
        (waiting(1000), Some(&b"boom"[..]), 1)
    );
}

#[test]
fn the_same_schedule_again_changes_only_the_payload() {
    let options = every(1000);
    for before in [job(Some(&options)), leased(Some(&options))] {
        let mut slot = Some(before.clone());
        let again = Push { timing: Timing::Unsaid, ..push("new", 1010, Some(&options)) };
        assert_eq!(rules(10).push(&mut slot, again).unwrap().outcome, Outcome::Replaced);
        let run = Run { payload: Payload::Inline(b"new"), ..before.run.clone() };
        assert!(push("plain", 0, None).check(Some(&before)).is_err());
        assert_eq!(slot, Some(Job { run, ..before }));
    }
}

#[test]
fn a_rate_spaces_tokens_and_keeps_ten_milliseconds_of_them() {
    let mut rate = Rate::parse(b"1000/s").unwrap();
    for (now, token_count, spent) in [(0, 10, 10), (0, 0, 0), (3, 3, 1), (3, 2, 2), (500, 10, 10)] {
        assert_eq!(rate.count_tokens(at(now), 1), token_count, "at {now}");
        rate.spend_tokens(spent, at(now), 1);
    }
    let mut slow = Rate::parse(b"2/1m").unwrap();
    slow.spend_tokens(1, at(0), 1);
    assert_eq!(
        (slow.count_tokens(at(29_990), 1), slow.get_first_token_time()),
        (0, Timestamp(T + 29_991))
    );
    assert_eq!((rate.to_string(), slow.to_string()), ("1000/1s".into(), "2/1m".into()));
    for bad in ["100", "0/1s", "100/0s", "100/60", "-1/s", "/s", "5/month"] {
        assert!(Rate::parse(bad.as_bytes()).is_err(), "{bad}");
    }
}

#[test]
fn ids_sort_in_order_even_when_the_clock_steps_back() {
    let mut source = IdSource::new(|| 7);
    let ids = [500, 500, 0, 501].map(|millis| source.id(at(millis)));
    assert!(ids.is_sorted_by(|a, b| a < b));
    assert_ne!(ids[0], IdSource::new(|| 8).id(at(500)));
    assert_eq!(Receipt::parse(&ids[0]), None);
}

#[test]
fn a_receipt_holds_any_id() {
    for id in [&b""[..], b"order:42", b"\0\xff.r"] {
        let receipt = Receipt { token: Token(u64::MAX - 5), due: Timestamp(T), id };
        assert_eq!(Receipt::parse(&receipt.to_bytes()), Some(receipt));
        assert_eq!(Receipt::parse(id), None);
    }
}

#[test]
fn a_receipt_with_another_due_time_is_stale() {
    let mut text = Receipt { token: Token(255), due: Timestamp(T), id: b"a" }.to_bytes();
    text[20] = b'0';
    assert_ne!(Receipt::parse(&text).unwrap().token, Token(255));
}

#[test]
fn a_series_whose_last_year_is_over_ends_like_a_plain_job() {
    let schedule = Schedule::cron(b"0 0 0 1 1 ? 2027", None).ok();
    let options = JobOptions { schedule, ..JobOptions::default() };
    let mut slot = Some(leased(Some(&options)));
    rules(10).ack(&mut slot);
    assert_eq!(slot, None);
}

#[test]
fn tokens_accumulate_up_to_the_burst() {
    let mut rate = Rate::parse(b"1/s").unwrap();
    assert_eq!((rate.count_tokens(at(0), 3), rate.get_next_token_time(at(0), 3)), (3, None));
    rate.spend_tokens(3, at(0), 3);
    for (now, count, next) in
        [(0, 0, Some(991)), (991, 1, Some(1991)), (2991, 3, None), (9999, 3, None)]
    {
        let found = (rate.count_tokens(at(now), 3), rate.get_next_token_time(at(now), 3));
        assert_eq!(found, (count, next.map(|time| Timestamp(T + time))), "at {now}");
    }
    assert_eq!(rate.get_expiry(3), Timestamp(T + 3000));
}
