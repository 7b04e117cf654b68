use super::*;
use crate::queue::*;

const WAITING: StoredState = StoredState::Waiting(Timestamp(5));
/// A record holds no lease's end.
const LEASED: StoredState = StoredState::Leased(Timestamp(0));

fn plain(state: StoredState) -> Job<'static> {
    Job::new(state, Run::plain(Payload::Inline(b"hi")))
}

fn retried() -> Job<'static> {
    Job { attempts: 2, token: Some(Token(7)), error: Some(b"e"), ..plain(LEASED) }
}

fn bytes_of(job: &Job) -> Vec<u8> {
    encode_job(job, <[u8]>::to_vec).unwrap_or_default()
}

/// With one more field at its end.
fn with_field(bytes: &[u8], field: &[u8]) -> Vec<u8> {
    [&[bytes[0], bytes[1] + 1], &bytes[2..], field].concat()
}

#[test]
fn the_bytes_of_each_form_are_fixed() {
    let old_lease = Job { attempts: 1, error: None, ..retried() };
    let old_bytes = b"\x01\x01\x07\0\0\0\0\0\0\0\x01\x02hi";
    assert_eq!(decode_job(old_bytes, LEASED).as_ref(), Some(&old_lease));
    let first_lease = Job { holder: Some(Holder { name: b"w", since: Timestamp(9) }), ..old_lease };
    for (job, bytes) in [
        (plain(WAITING), &b"\x01\0\x01\x02hi"[..]),
        (first_lease, b"\x02\xff\x07\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0\x01w\x01\x02hi"),
        (retried(), b"\x02\x05\x08\x01\x10\x02\x19\x08\x07\0\0\0\0\0\0\0\x1d\x01e\x25\x02hi"),
    ] {
        assert_eq!(bytes_of(&job), bytes);
        assert_eq!(decode_job(bytes, job.stored_state), Some(job));
    }
    assert!(bytes_of(&Job::new(WAITING, Run::plain(Payload::Id))).is_empty());
}

#[test]
fn a_full_record_of_format_1_is_read_and_grows_no_larger() {
    let old = b"\x01\x02\x01\0\x01\x02hi\0\x02\0\x01\x07\0\0\0\0\0\0\0\x01\x01e\0";
    assert_eq!(decode_job(old, LEASED), Some(retried()));
    assert!(bytes_of(&retried()).len() <= old.len());
}

#[test]
fn every_field_makes_the_round_trip_and_a_cut_record_is_unreadable() {
    let run = |payload, schedule| {
        let options = JobOptions {
            attempts: Some(1),
            backoff: Some(Millis(2)),
            max_backoff: Some(Millis(3)),
            max_wait: Some(Millis(4)),
            ttl: Some(Millis(5)),
            schedule: Some(schedule),
            unique: Some(Millis(13)),
            until: Some(Timestamp(12)),
        };
        let mut policy = Policy::new(options, Timestamp(6));
        policy.series_start = Timestamp(7);
        policy.burst_start = Some(Timestamp(8));
        policy.remembered_until = Some(Timestamp(14));
        policy.planned_at = Some(Timestamp(11));
        Run {
            payload,
            policy: Some(Box::new(policy)),
            group: Some(b"g"),
            headers: Headers(b"\x01a\x01b"),
            revision: 7,
        }
    };
    let cron = Schedule::Cron { expression: "@daily".into(), zone: "Asia/Tokyo".into() };
    let deferred =
        DeferredPush { due: Timestamp(9), run: run(Payload::External(PayloadSlot::B), cron) };
    for stored_state in [
        WAITING,
        StoredState::Held(Timestamp(2)),
        StoredState::Leased(Timestamp(1)),
        StoredState::Dead(Timestamp(3)),
        StoredState::Done(Timestamp(4)),
        StoredState::Parked,
    ] {
        let job = Job {
            stored_state,
            run: run(Payload::Id, Schedule::Every(Millis(10))),
            ended_leases: 3,
            holder: Some(Holder { name: b"w", since: Timestamp(17) }),
            membership: Some(Box::new(Membership {
                number: 15,
                has_permit: true,
                promoted_at: Some(16.5),
            })),
            deferred: Some(Box::new(deferred.clone())),
            history: Some(Box::new(History {
                failures: vec![
                    Failure {
                        attempt: 1,
                        time: Timestamp(18),
                        holder: b"v",
                        error: b"f"
                    };
                    10
                ],
                finish: Some(Finish { time: Timestamp(19), kind: FinishKind::Retained }),
            })),
            ..retried()
        };
        let bytes = bytes_of(&job);
        assert_eq!(decode_job(&bytes, WAITING), Some(job));
        assert!((0..bytes.len()).all(|end| decode_job(&bytes[..end], WAITING).is_none()));
    }
}

#[test]
fn an_unknown_field_is_skipped_only_if_it_is_optional() {
    let record = bytes_of(&retried());
    let settings = b"\x02\x02\x14\x01\x18\x09";
    let paused = Settings { paused: true, max_len: Some(9), ..Settings::default() };
    // Field 1000 as a number and as bytes.
    for (field, is_optional) in [
        (&b"\xa2\x1f\x07"[..], true),
        (b"\xa3\x1f\x02ab", true),
        (b"\xa0\x1f\x07", false),
        (b"\xa1\x1f\x02ab", false),
    ] {
        assert_eq!(decode_job(&with_field(&record, field), LEASED), is_optional.then(retried));
        assert_eq!(
            decode_settings(&with_field(settings, field)),
            is_optional.then(|| paused.clone())
        );
    }
}

#[test]
fn settings_in_format_1_are_readable() {
    let rate = Some(Rate::parse(b"3/4ms").unwrap());
    let settings = Settings { lease: Some(Millis(2)), paused: true, rate, ..Settings::default() };
    let bytes = b"\x01\x01\x02\0\0\0\x01\0\0\x01\x03\x04\0\0";
    assert_eq!(decode_settings(bytes), Some(settings));
}

#[test]
fn every_setting_makes_the_round_trip_in_format_2() {
    let settings = Settings {
        lease: Some(Millis(1)),
        attempts: Some(2),
        backoff: Some(Millis(3)),
        max_backoff: Some(Millis(4)),
        paused: true,
        resumes: Some(Timestamp(11)),
        max_len: Some(5),
        max_dead: Some(6),
        rate: Some(Rate { next_token_nanos: 9, ..Rate::parse(b"7/8ms").unwrap() }),
        concurrency: Some(10),
        group_concurrency: Some(Settings::UNLIMITED),
        burst: Some(12),
        group_rate: Rate::parse(b"13/14ms").ok(),
        group_burst: Some(15),
        group_max_len: Some(16),
        retention: Some(Millis(30)),
        retry_delays: Some([Millis(31), Millis(0)].into()),
        partitions: Some(32),
        partition_of: Some(33),
        overrides: OverrideTotals { group_count: 17, field_count: 18, byte_count: 19 },
    };
    assert_eq!(decode_settings(&encode_settings(&settings)), Some(settings));
}
