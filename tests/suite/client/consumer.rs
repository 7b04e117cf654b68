use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use harness::{SLACK_MS, WAIT_TIMEOUT, now_ms};
use redis_dq::{Failure, State};
use tokio::time::{sleep, timeout};

use super::{HOUR, ms, soon, start, until};
use crate::support::{assert_on_time, push};

#[tokio::test(flavor = "multi_thread")]
async fn a_pop_outwaits_every_timeout_on_default_settings() {
    let (_server, mut c, q) = start().await;
    let due = push(&mut c, "q 1 DELAY 11s");
    assert_eq!(soon(q.pop()).await.unwrap().attempt, 1);
    assert_on_time(due);
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_waits_behind_a_blocked_pop() {
    let (server, _, q) = start().await;
    q.push(&1).await.unwrap();
    let held = soon(q.pop()).await.unwrap();
    let consumer = q.consumer();
    let _blocked = tokio::spawn(async move { consumer.pop().await });
    server.wait_for_blocked(1);

    let start = now_ms();
    assert!(held.extend(HOUR).await.unwrap());
    assert!(held.ack().await.unwrap());
    q.push(&2).delay(HOUR).await.unwrap();
    assert_on_time(start);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pop_that_is_dropped_a_hundred_times_eats_no_job() {
    let (server, _, q) = start().await;
    for _ in 0..100 {
        assert!(timeout(ms(2), q.pop()).await.is_err());
    }
    let start = now_ms();
    q.push(&1).await.unwrap();
    assert_eq!(soon(q.pop()).await.unwrap().attempt, 1);
    server.wait_for_blocked(0);
    assert_on_time(start);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_on_its_way_to_a_dropped_pop_is_handed_back() {
    let (server, mut c, q) = start().await;
    let mut pop = Box::pin(q.pop());
    tokio::select! {
        _ = &mut pop => panic!("there is no job yet"),
        () = until("it is blocked", || c.info::<u64>("blocked_clients") == 1) => {}
    }
    push(&mut c, "q 1 ATTEMPTS 1");
    server.wait_for_blocked(0);
    drop(pop);
    assert_eq!(c.pop_one(format!("q BLOCK {SLACK_MS}")).attempt, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_stream_loses_nothing_in_select() {
    let (_server, _, q) = start().await;
    q.push_all((0..200).map(|n| q.push(&n).delay(ms(n * 2)))).await.unwrap();
    let (mut jobs, mut seen) = (q.jobs(), HashSet::new());
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while seen.len() < 200 {
        assert!(Instant::now() < deadline, "only {} jobs came", seen.len());
        tokio::select! {
            lease = jobs.next() => {
                let lease = lease.unwrap().unwrap();
                assert!(lease.attempt == 1 && seen.insert(lease.payload));
                assert!(lease.ack().await.unwrap());
            }
            () = sleep(Duration::ZERO) => {}
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn several_queues_are_popped_in_priority_and_each_job_is_settled_in_its_own() {
    let (_server, mut c, q) = start().await;
    push(&mut c, "low 2 AT 1700000000");
    push(&mut c, "q 1");
    let leases = soon(q.consumer().or("low").pop_batch(9, HOUR)).await.unwrap();
    assert!(leases.iter().map(|job| (job.payload, &*job.queue)).eq([(1, "q"), (2, "low")]));
    for lease in leases {
        assert!(lease.ack().await.unwrap());
    }
    let start = now_ms();
    assert!(q.consumer().pop_batch(9, ms(100)).await.unwrap().is_empty());
    assert_on_time(start + 100);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lease_is_released_nacked_or_lost() {
    let (_server, _, q) = start().await;
    q.push(&1).id("a").await.unwrap();
    let pop = async || soon(q.pop()).await.unwrap();
    assert_eq!(pop().await.release(Duration::ZERO).await.unwrap(), Some(State::Due));
    let failure = Failure::retry_after(Duration::ZERO, "busy");
    assert_eq!(pop().await.nack(failure).await.unwrap(), Some(State::Due));
    let (lost, last) = (soon(q.consumer().lease(ms(1)).pop()).await.unwrap(), pop().await);
    assert_eq!((lost.attempt, last.attempt), (2, 3));
    assert!(!lost.extend(HOUR).await.unwrap() && !lost.ack().await.unwrap());
    assert_eq!(last.nack("boom").await.unwrap(), Some(State::Delayed));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pop_passes_over_a_payload_that_does_not_decode() {
    let (_server, mut c, q) = start().await;
    c.run("DQ.MPUSH q JOBS a 0 not-json b 0 7");
    assert_eq!(soon(q.pop()).await.unwrap().payload, 7);
    assert!(c.field::<String>("DQ.GET q a", "error").contains("does not decode"));
    // A later release may be able to read it.
    assert_eq!(q.stats().await.unwrap().dead, 0);
}
