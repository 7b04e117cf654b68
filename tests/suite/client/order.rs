//! One client's changes to a queue take effect in the order in which they were made.

use futures_util::future::join_all;
use harness::{Cluster, Migration, Server};
use redis_dq::{Client, Error, Queue, State};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::{HOUR, connect, ms, soon, start, start_call};

const JOBS: usize = 200;

/// Pushes jobs, and a while later cancels each from another task. Every cancel must find its job.
async fn push_then_cancel(q: &Queue<u64>) -> JoinHandle<()> {
    let (mut pushes, mut cancels) = (Vec::new(), Vec::new());
    for id in 0..JOBS {
        let q = q.clone();
        pushes
            .push(start_call(async move { q.push(&1).id(id.to_string()).delay(HOUR).await }).await);
    }
    sleep(ms(1000)).await;
    for id in 0..JOBS {
        let q = q.clone();
        cancels.push(start_call(async move { q.cancel(id.to_string()).await }).await);
    }
    let q = q.clone();
    tokio::spawn(async move {
        for push in join_all(pushes).await {
            push.unwrap().unwrap();
        }
        for cancel in join_all(cancels).await {
            assert_eq!(cancel.unwrap().unwrap(), Some(State::Delayed));
        }
        assert_eq!(q.stats().await.unwrap().delayed, 0);
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn across_a_restart() {
    let (mut server, _, q) = start().await;
    server.kill();
    let checked = push_then_cancel(&q).await;
    server.restart();
    soon(checked).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn while_the_server_refuses_writes() {
    let (_server, mut c, q) = start().await;
    c.run("CONFIG SET min-replicas-to-write 1");
    let checked = push_then_cancel(&q).await;
    c.run("CONFIG SET min-replicas-to-write 0");
    soon(checked).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn while_the_queue_moves_to_another_node() {
    let cluster = Cluster::start(2);
    let q = connect(cluster.url()).await;
    let owner = cluster.owner("q");
    q.configure().attempts(3).await.unwrap();
    let moving = Migration::begin(&cluster.nodes[owner], &cluster.nodes[1 - owner], "q");
    let checked = push_then_cancel(&q).await;
    moving.migrate("q:dq{q}");
    moving.end();
    soon(checked).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bulk_push_keeps_its_place_for_all_its_commands() {
    let (mut server, _, q) = start().await;
    server.kill();
    let producer = q.clone();
    let bulk = start_call(async move {
        let pushes = (0..2500).map(|n| producer.push(&n).id(n.to_string()).delay(HOUR));
        producer.push_all(pushes).await
    })
    .await;
    let cancel = start_call(async move { q.cancel("2499").await }).await;
    server.restart();
    soon(bulk).await.unwrap().unwrap();
    assert_eq!(soon(cancel).await.unwrap().unwrap(), Some(State::Delayed));
}

#[tokio::test(flavor = "multi_thread")]
async fn settings_keep_their_place_among_pushes() {
    let (mut server, _, q) = start().await;
    server.kill();
    let mut pushes = Vec::new();
    for max_len in [0, 100].repeat(10) {
        let (setter, producer) = (q.clone(), q.clone());
        start_call(async move { setter.configure().max_len(max_len).await }).await;
        pushes.push((max_len, start_call(async move { producer.push(&1).await }).await));
    }
    server.restart();
    for (max_len, push) in pushes {
        assert_eq!(matches!(soon(push).await.unwrap(), Err(Error::Full)), max_len == 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_failed_or_was_dropped_in_an_outage_is_not_sent_later() {
    let mut server = Server::start();
    let client = Client::builder(server.url()).retry_for(ms(1000)).connect().await.unwrap();
    let q = client.queue::<u64>("q");
    server.kill();
    assert!(matches!(soon(q.push(&1)).await, Err(Error::Unavailable(_))));
    assert!(timeout(ms(100), q.push(&2)).await.is_err());
    server.restart();
    q.push(&3).await.unwrap();
    server.conn().expect("ZCARD q", "1");
}
