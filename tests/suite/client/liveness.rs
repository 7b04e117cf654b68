//! Every call ends, whichever runtime makes it, and whatever other futures are doing.

use std::pin::pin;
use std::time::Instant;

use futures_util::{StreamExt, poll, stream};
use harness::{Cluster, SLACK_MS, Sentinel, Server};
use redis_dq::{CancellationToken, Client, Codec, Error, State};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{HOUR, connect, ms, soon, start};
use crate::support::heavy;

/// One that runs only inside `block_on`, and one that has worker threads.
fn create_runtimes() -> [Runtime; 2] {
    [Builder::new_current_thread(), Builder::new_multi_thread()]
        .map(|mut builder| builder.enable_all().build().unwrap())
}

#[test]
fn calls_end_while_connections_are_killed() {
    let _guard = heavy();
    let runtime = Builder::new_multi_thread().worker_threads(8).enable_all().build().unwrap();
    runtime.block_on(push_while_killing_connections());
}

async fn push_while_killing_connections() {
    let server = Server::start();
    let client = Client::connect(server.url()).await.unwrap();
    let (stop, mut producers) = (CancellationToken::new(), JoinSet::new());
    for index in 0..32 {
        let (queue, stop) = (client.queue::<u64>(format!("q{index}")), stop.clone());
        producers.spawn(async move {
            let mut pushed_count = 0;
            while !stop.is_cancelled() {
                let id = queue.push(&1).delay(HOUR).await.unwrap().id;
                assert!(queue.get(&id).await.unwrap().is_some());
                pushed_count += 1;
            }
            assert_eq!(queue.stats().await.unwrap().delayed, pushed_count);
        });
    }
    let (mut c, start_time) = (server.conn(), Instant::now());
    while start_time.elapsed() < ms(10_000) {
        c.run("CLIENT KILL TYPE normal");
        std::thread::sleep(ms(3));
    }
    stop.cancel();
    soon(producers.join_all()).await;
}

#[test]
fn a_client_follows_a_failover_after_its_first_runtime_is_dropped() {
    for first_runtime in create_runtimes() {
        let group = Sentinel::start();
        let q = first_runtime.block_on(connect(group.url()));
        first_runtime.block_on(q.push(&0).into_future()).unwrap();
        drop(first_runtime);
        Runtime::new().unwrap().block_on(async {
            soon(q.push(&1)).await.unwrap();
            group.fail_over();
            sleep(ms(SLACK_MS as u64)).await;
            for number in 0..100 {
                soon(q.push(&number).delay(HOUR)).await.unwrap();
            }
        });
        let mut primary = group.servers[group.primary()].conn();
        assert_eq!(primary.field::<u64>("DQ.STATS q", "delayed"), 100);
    }
}

#[test]
fn a_client_works_while_its_first_runtime_is_idle() {
    let server = Server::start();
    let [idle_runtime, runtime] = create_runtimes();
    let q = idle_runtime.block_on(connect(server.url()));
    for runtime in [&idle_runtime, &runtime] {
        runtime.block_on(async {
            soon(q.push(&1)).await.unwrap();
            assert!(soon(q.pop()).await.unwrap().ack().await.unwrap());
        });
    }
}

#[tokio::test]
async fn a_push_between_buffered_bulk_pushes_ends() {
    let (_server, mut c, q) = start().await;
    let push_batch = |_| q.push_all((0..2500).map(|number| q.push(&number)));
    let mut results = stream::iter(0..4).map(push_batch).buffered(2);
    while let Some(result) = soon(results.next()).await {
        assert_eq!(result.unwrap().len(), 2500);
        soon(q.push(&1)).await.unwrap();
    }
    c.expect("ZCARD q", "10004");
}

#[tokio::test]
async fn a_bulk_call_that_was_polled_once_keeps_its_position_and_blocks_no_other() {
    let (_server, _, q) = start().await;
    let ids: Vec<_> = (0..2500).map(|id| id.to_string()).collect();
    let push_all = || q.push_all(ids.iter().map(|id| q.push(&1).id(id).delay(HOUR)));

    let mut pushes = pin!(push_all());
    _ = poll!(&mut pushes);
    assert_eq!(soon(q.cancel("2499")).await.unwrap(), Some(State::Delayed));
    let mut cancels = pin!(q.cancel_all(&ids));
    _ = poll!(&mut cancels);
    assert_eq!(soon(q.cancel("2498")).await.unwrap(), None);

    soon(push_all()).await.unwrap();
    let mut purge = pin!(q.purge(State::Delayed));
    _ = poll!(&mut purge);
    assert_eq!(soon(q.cancel("2499")).await.unwrap(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_to_a_frozen_server_ends_within_timeout_plus_retry_for() {
    let server = Server::start();
    let builder = Client::builder(server.url()).timeout(ms(2000)).retry_for(ms(100));
    let client = builder.connect().await.unwrap();
    let (q, start_time) = (client.queue::<u64>("q"), Instant::now());
    let consumer = q.consumer();
    server.freeze();
    let errors = tokio::join!(
        async { q.push(&1).await.err() },
        async { q.push_all((0..2500).map(|number| q.push(&number))).await.err() },
        async { q.get("a").await.err() },
        async { q.purge(State::Dead).await.err() },
        async { consumer.pop_batch(1, ms(0)).await.err() },
        async { client.queues().await.err() },
    );
    assert!(start_time.elapsed() < ms(2100 + SLACK_MS as u64), "{:?}", start_time.elapsed());
    for error in <[_; 6]>::from(errors) {
        assert!(matches!(error, Some(Error::Unavailable(_))), "{error:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_push_above_the_query_buffer_limit_fails_alone() {
    let server = Server::builder().config("client-query-buffer-limit 1mb").start();
    let client = Client::builder(server.url()).retry_for(HOUR).connect().await.unwrap();
    let q = client.queue_with("q", Codec::bytes());
    let (large, small) = (q.push(&vec![0; 4 << 20]), q.push(&vec![0]));
    let (large, small) = soon(async { tokio::join!(large, small) }).await;
    assert!(large.unwrap_err().to_string().contains("client-query-buffer-limit"));
    small.unwrap();
    server.conn().expect("ZCARD q", "1");
}

/// Fails unless `call` ends within `limit_ms` and the slack.
async fn assert_ends_within<R>(limit_ms: u64, call: impl IntoFuture<Output = R>) -> R {
    let start_time = Instant::now();
    let result = soon(call).await;
    assert!(start_time.elapsed() < ms(limit_ms + SLACK_MS as u64), "{:?}", start_time.elapsed());
    result
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_push_ends_while_a_task_blocks_its_thread_and_other_queues_are_busy() {
    let server = Server::start();
    let builder = Client::builder(server.url()).timeout(ms(500)).retry_for(ms(500));
    let client = builder.connect().await.unwrap();
    let [q, busy_queue] = ["q", "busy"].map(|name| client.queue::<u64>(name));
    busy_queue.push(&1).await.unwrap();
    tokio::spawn(async move {
        while busy_queue.push(&1).await.is_ok() {
            sleep(ms(20)).await;
        }
    });
    let (blocking_queue, (polled, was_polled)) = (q.clone(), std::sync::mpsc::channel());
    tokio::spawn(async move {
        let mut push = blocking_queue.push(&1).into_future();
        _ = poll!(&mut push);
        polled.send(()).unwrap();
        std::thread::sleep(ms(4000));
    });
    was_polled.recv().unwrap();
    _ = assert_ends_within(1000, q.push(&2)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_push_behind_a_bulk_push_ends_while_the_server_rejects_writes() {
    let server = Server::builder().config("min-replicas-to-write 1").start();
    let builder = Client::builder(server.url()).timeout(ms(200)).retry_for(ms(3000));
    let q = builder.connect().await.unwrap().queue::<u64>("q");
    let mut pushes = pin!(q.push_all((0..3000).map(|number| q.push(&number))));
    _ = poll!(&mut pushes);
    sleep(ms(600)).await;
    let error = assert_ends_within(3200, q.push(&1)).await.unwrap_err();
    assert!(matches!(error, Error::Unavailable(_)), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_listing_ends_while_one_node_is_frozen() {
    let cluster = Cluster::start(2);
    let builder = Client::builder(cluster.url()).timeout(ms(2000)).retry_for(ms(50));
    let client = builder.connect().await.unwrap();
    let responsive_index = cluster.owner("");
    let name = cluster.queue_on(responsive_index);
    client.queue::<u64>(&name).push(&1).await.unwrap();
    cluster.nodes[1 - responsive_index].freeze();
    let (whole, partial) = tokio::join!(
        assert_ends_within(2050, client.queues()),
        assert_ends_within(2050, client.reachable_queues()),
    );
    assert!(matches!(whole, Err(Error::Unavailable(_))));
    let (names, errors) = partial.unwrap();
    assert!(names == [name.as_str()] && errors.len() == 1, "{names:?} {errors:?}");
}

#[test]
fn a_client_recovers_from_a_runtime_without_io() {
    let (server, runtime) = (Server::start(), Runtime::new().unwrap());
    let builder = Client::builder(server.url()).timeout(ms(500)).retry_for(ms(100));
    let q = runtime.block_on(builder.connect()).unwrap().queue::<u64>("q");
    _ = Builder::new_multi_thread().build().unwrap().block_on(q.get("a"));
    assert!(runtime.block_on(q.get("a")).unwrap().is_none());
}

#[test]
fn a_pop_ends_while_tokio_time_is_paused() {
    let server = Server::start();
    let runtime = Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    let (sender, receiver) = std::sync::mpsc::channel();
    let url = server.url();
    std::thread::spawn(move || {
        let pop = async { connect(url).await.consumer().pop_batch(1, ms(300)).await };
        sender.send(runtime.block_on(pop).unwrap().len())
    });
    assert_eq!(receiver.recv_timeout(ms(5000)), Ok(0));
}
