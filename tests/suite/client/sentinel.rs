//! Planned failovers, and Sentinels that fail.

use std::collections::HashSet;

use harness::{Relay, SLACK_MS, Sentinel, Server, now_ms};
use redis_dq::{Client, Endpoint};
use tokio::time::sleep;

use super::{HOUR, Log, Running, connect, ms, soon};

/// A second after `fail_over` returns, the client must push to and pop from the new primary.
async fn assert_has_moved(endpoint: impl Into<Endpoint>, group: &Sentinel, fail_over: impl Fn()) {
    let q = connect(endpoint).await;
    let (worker, mut jobs) = Running::reporting(&q);
    q.push(&0).await.unwrap();
    jobs.wait_for(&[0]).await;
    tokio::task::block_in_place(fail_over);
    sleep(ms(SLACK_MS as u64)).await;

    q.push(&1).id("a").delay(HOUR).await.unwrap();
    let mut new = group.servers[1].conn();
    new.expect("DQ.RESCHEDULE q a DELAY 0", "delayed");
    let due = now_ms();
    jobs.wait_for(&[1]).await;
    crate::support::assert_on_time(due);
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_follows_within_a_second_of_the_first_sentinel_to_know() {
    let group = Sentinel::start_with(3, Server::builder);
    assert_has_moved(group.url(), &group, || group.fail_over()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn so_does_one_whose_connection_to_sentinel_was_silent_at_the_time() {
    let group = Sentinel::start();
    let relay = Relay::start(&group.sentinels[0]);
    let url = format!("redis+sentinel://{}/{}", relay.address(), Sentinel::SERVICE);
    assert_has_moved(url, &group, || {
        relay.cut();
        group.fail_over();
        relay.swallow();
        // Closes the connections that the relay holds silent.
        group.sentinels[0].conn().run("CLIENT KILL TYPE normal");
    })
    .await;
}

#[tokio::test]
async fn a_failover_after_a_pause_of_writes_loses_no_confirmed_push_and_is_logged() {
    let log = Log::capture(tracing::Level::WARN);
    let group = Sentinel::start();
    let q = connect(group.url()).await;
    let mut confirmed = HashSet::new();
    let group = std::sync::Arc::new(group);
    let operator = tokio::task::spawn_blocking({
        let group = group.clone();
        move || {
            std::thread::sleep(ms(200));
            group.fail_over_without_loss();
            now_ms()
        }
    });
    while !operator.is_finished() {
        confirmed.insert(soon(q.push(&1).delay(HOUR)).await.unwrap().id.to_string());
        sleep(ms(2)).await;
    }
    confirmed.insert(soon(q.push(&1).delay(HOUR)).await.unwrap().id.to_string());
    assert!(now_ms() - operator.await.unwrap() <= 1000 + SLACK_MS);
    assert_eq!(group.servers[1].conn().get::<HashSet<String>>("ZRANGE q 0 -1"), confirmed);
    assert_eq!(log.lines_with(&["new primary", &group.servers[1].address()]).len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_first_sentinel_holds_up_no_reconnect_and_no_new_client() {
    let group = Sentinel::start_with(3, Server::builder);
    let client = Client::connect(group.url()).await.unwrap();
    let queues: Vec<_> = (0..50).map(|n| client.queue::<u64>(format!("q{n}"))).collect();
    let mut workers: Vec<_> = queues.iter().map(Running::reporting).collect();
    group.servers[0].wait_for_blocked(50);
    group.sentinels[0].freeze();
    group.servers[0].conn().run("CLIENT KILL TYPE normal");

    let dropped = now_ms();
    for (queue, (_, jobs)) in queues.iter().zip(&mut workers) {
        soon(queue.push(&1)).await.unwrap();
        jobs.wait_for(&[1]).await;
    }
    super::assert_works(group.url()).await;
    assert!(now_ms() - dropped <= 2000 + SLACK_MS);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_any_sentinel_a_client_stays_with_the_primary_that_it_knows() {
    let mut group = Sentinel::start();
    let q = connect(group.url()).await;
    group.sentinels[0].kill();
    group.servers[0].conn().run("CLIENT KILL TYPE normal");
    soon(q.push(&1)).await.unwrap();
    assert!(Client::connect(group.url()).await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_service_that_sentinel_does_not_know_is_an_error_at_once() {
    let group = Sentinel::start();
    let url = group.url().replace(Sentinel::SERVICE, "other");
    let error = soon(Client::connect(url)).await.unwrap_err().to_string();
    assert!(error.contains("name"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sentinel_that_demands_credentials_gets_the_primarys() {
    let primary = Server::builder().config("requirepass secret").start();
    let sentinel = Sentinel::watching(primary.port(), 1)
        .config(format!("requirepass secret\nsentinel auth-pass {} secret", Sentinel::SERVICE))
        .start();
    let url = format!("redis+sentinel://:secret@{}/{}", sentinel.address(), Sentinel::SERVICE);
    super::assert_works(url).await;
}
