//! What a service needs beside pushing and handling.

use std::fmt::Debug;

use redis::{FromRedisValue, Value};
use redis_dq::{Client, Codec, Failure, FailureKind, Job, Outcome, Pushed, State};
use serde_json::json;

use super::{HOUR, Running, ms, reports, soon, start, until};
use crate::support::{FAR, push};

#[tokio::test(flavor = "multi_thread")]
async fn a_postponed_job_spends_no_attempt_and_waits_its_delay() {
    let (_server, _, q) = start().await;
    q.push(&1).attempts(1).await.unwrap();
    let (report, mut runs) = reports();
    let worker = Running::new(q.worker(async move |job| {
        report.send((job.attempt, job.due))?;
        Err(Failure::postpone(ms(100)))
    }));
    let (_, first) = runs.next().await;
    for round in 1..3 {
        let (attempt, due) = runs.next().await;
        assert!(attempt == 1 && due >= first + ms(100) * round);
    }
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_that_is_postponed_for_ever_waits_as_long_as_it_can() {
    let (_server, mut c, q) = start().await;
    q.push(&1).id("a").attempts(1).await.unwrap();
    let worker = Running::new(q.worker(async |_| Err(Failure::postpone(std::time::Duration::MAX))));
    let decades_ahead = harness::now_ms() + 29 * 365 * 86_400_000;
    until("it is put off", || c.field::<i64>("DQ.GET q a", "due") > decades_ahead).await;
    worker.stop().await;
    assert_eq!(c.field::<u64>("DQ.GET q a", "attempts"), 0);
}

#[test]
fn a_failure_says_what_kind_it_is() {
    for (failure, kind) in [
        (Failure::from("x"), FailureKind::Retry),
        (Failure::retry_after(HOUR, "x"), FailureKind::RetryAfter(HOUR)),
        (Failure::postpone(HOUR), FailureKind::Postpone(HOUR)),
        (Failure::permanent("x"), FailureKind::Permanent),
    ] {
        assert_eq!(failure.kind(), kind);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn run_until_idle_waits_for_retries_and_for_jobs_that_handlers_push() {
    let (server, mut c, q) = start().await;
    let low = Client::connect(server.url()).await.unwrap().queue::<u64>("low");
    let queues = [q.clone(), low];
    let handler = async move |job: Job<u64>| {
        if job.attempt == 1 {
            return Err(Failure::retry_after(ms(5), "once more"));
        }
        if job.payload > 0 {
            queues[job.payload as usize % 2].push(&(job.payload - 1)).await?;
        }
        Ok(())
    };
    soon(q.worker(handler.clone()).run_until_idle()).await.unwrap();
    q.push(&19).await.unwrap();
    soon(q.consumer().or("low").worker(handler).run_until_idle()).await.unwrap();
    assert_eq!(c.info::<u64>("dq_acked"), 20);
}

#[tokio::test(flavor = "multi_thread")]
async fn cancel_reschedule_and_ack_join_the_users_own_transaction() {
    let (_server, mut c, q) = start().await;
    c.run("DQ.MPUSH q JOBS held 0 1 a 1h 2 b 1h 3 c 1h 4");
    let lease = soon(q.pop()).await.unwrap();
    let mut transaction = redis::pipe();
    transaction
        .atomic()
        .add_command(lease.ack_command())
        .add_command(q.cancel_command("a"))
        .add_command(q.reschedule_command("b", ms(0)))
        .add_command(q.reschedule_at_command("c", std::time::UNIX_EPOCH + ms(FAR as u64)));
    let replies: ([bool; 1], [Option<State>; 1], Option<State>, Option<State>) =
        transaction.query(&mut c.0).unwrap();
    let delayed = Some(State::Delayed);
    assert_eq!(replies, ([true], [delayed], delayed, delayed));
    assert_eq!(c.get::<i64>("ZSCORE q c"), FAR);
    assert_eq!(c.pop_one("q COUNT 9").id, "b");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handler_acks_in_its_own_transaction() {
    let (server, mut c, q) = start().await;
    let redis = redis::Client::open(server.url()).unwrap();
    let mut redis = redis.get_multiplexed_async_connection().await.unwrap();
    q.push(&7).await.unwrap();
    let worker = Running::new(q.worker(async move |job| {
        let ack = job.ack_command().unwrap();
        redis::pipe()
            .atomic()
            .incr("total", job.payload)
            .add_command(ack)
            .exec_async(&mut redis)
            .await?;
        Err("too late to matter".into())
    }));
    until("the job is done", || c.get::<Option<u64>>("GET total").is_some()).await;
    worker.stop().await;
    c.expect("ZCARD q", "0");
    assert!(Job::new("a", 1).ack_command().is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_codec_captures_a_key_and_a_lease_gives_up_its_payload() {
    let (server, mut c, _) = start().await;
    let key = std::hint::black_box(b' ');
    let codec = Codec::new(
        move |text: &String| Ok(text.bytes().map(|byte| byte ^ key).collect()),
        move |bytes| Ok(bytes.iter().map(|byte| char::from(byte ^ key)).collect()),
    );
    let q = Client::connect(server.url()).await.unwrap().queue_with("q", codec);
    q.push(&"secret".into()).id("a").await.unwrap();
    assert_eq!(c.field::<String>("DQ.GET q a", "payload"), "SECRET");
    let (payload, lease) = soon(q.pop()).await.unwrap().take_payload();
    assert_eq!((&*payload, lease.id.as_str()), ("secret", Some("a")));
    assert!(lease.ack().await.unwrap());
    assert_eq!(Job::new(b"\xff", ()).id.as_str(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn reports_serialize_with_times_in_milliseconds() {
    let (_server, mut c, q) = start().await;
    push(&mut c, format!("q 7 ID a AT {FAR} EVERY 1h TTL 2s"));
    let job = serde_json::to_value(q.get("a").await.unwrap()).unwrap();
    for (name, value) in [
        ("id", json!("a")),
        ("state", json!("delayed")),
        ("payload", json!(7)),
        ("due", json!(FAR)),
    ] {
        assert_eq!(job[name], value);
    }
    assert_eq!(job["options"]["ttl"], 2000);
    assert_eq!(job["options"]["schedule"], json!({ "every": 3_600_000 }));

    let stats = serde_json::to_value(q.stats().await.unwrap()).unwrap();
    let replied: std::collections::HashMap<String, Value> = c.get("DQ.STATS q");
    for (name, value) in replied {
        match value {
            Value::Int(number) if name != "time" => assert_eq!(stats[&name], number, "{name}"),
            _ => assert!(stats.get(&name).is_some(), "{name}"),
        }
    }
    let pushed = serde_json::to_value(q.push(&1).id("b").await.unwrap()).unwrap();
    assert_eq!(pushed["outcome"], "created");
    assert_eq!(format!("{:>8}", State::Leased), "  leased");
}

#[test]
fn a_word_from_a_later_server_is_no_error() {
    fn read<T: FromRedisValue + Debug>(reply: &str) -> T {
        T::from_redis_value(redis::parse_redis_value(reply.as_bytes()).unwrap()).unwrap()
    }
    assert_eq!(read::<State>("+frozen\r\n"), State::Unknown);
    assert_eq!(read::<Pushed>("*3\r\n$1\r\na\r\n+merged\r\n:5\r\n").outcome, Outcome::Unknown);
}
