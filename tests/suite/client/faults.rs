//! Networks and servers that fail.

use harness::{Relay, Server, wait_until};
use redis_dq::{Client, Error};
use tokio::time::{sleep, timeout};

use super::{Running, connect, connect_impatiently, ms, reports, soon, start, start_call};
use crate::support::{push, start_with};

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_and_a_producer_leave_connections_that_have_gone_silent() {
    let (server, ..) = start().await;
    let relay = Relay::start(&server);
    let q = connect_impatiently(relay.url()).await;
    let worker = q.consumer().lease(ms(1000));
    let (report, mut jobs) = reports();
    let worker = Running::new(worker.worker(async move |job| Ok(report.send(job)?)));
    server.wait_for_blocked(1);
    relay.swallow();
    q.push(&1).await.unwrap();
    jobs.wait_for(&[1]).await;
    worker.stop().await;
    server.conn().expect("DBSIZE", "0");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stall_a_restart_a_panic_and_a_bad_payload_do_not_end_the_pool() {
    let (mut server, _, q) = start().await;
    let (report, mut done) = reports();
    let worker = Running::new(q.worker(async move |job| {
        assert_ne!(job.payload, 99);
        Ok(report.send(job.payload)?)
    }));
    server.wait_for_blocked(1);
    server.freeze();
    sleep(ms(3000)).await;
    server.thaw();
    server.restart();
    server.conn().run("DQ.MPUSH q ATTEMPTS 1 JOBS a 0 99 b 0 not-json");
    q.push_all((0..10).map(|n| q.push(&n).delay(ms(10)))).await.unwrap();
    for expected in 0..10 {
        assert_eq!(done.next().await, expected);
    }
    worker.stop().await;
    assert_eq!(q.stats().await.unwrap().dead, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_gives_up_in_the_end_but_a_worker_keeps_its_acks_until_the_server_is_back() {
    let (mut server, mut c) = start_with(&["appendonly yes", "appendfsync always"]);
    let client = Client::builder(server.url()).retry_for(ms(50)).connect().await.unwrap();
    let q = client.queue::<u64>("q");
    push(&mut c, "q 1");
    let (started, mut starts) = reports();
    let worker = q.worker(async move |job| {
        started.send(job.attempt)?;
        sleep(ms(300)).await;
        Ok(())
    });
    let worker = Running::new(worker.concurrency(2));
    starts.next().await;
    server.kill();
    assert!(matches!(q.push(&2).await, Err(Error::Unavailable(_))));
    sleep(ms(1000)).await;
    server.restart();
    wait_until("the ack arrives", || server.conn().get::<u64>("DBSIZE") == 0);
    worker.stop().await;
    assert!(starts.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_stops_while_the_server_is_away() {
    let (mut server, _, q) = start().await;
    let running = Running::reporting(&q).0;
    server.wait_for_blocked(1);
    server.kill();
    let starting = Running::reporting(&q).0;
    sleep(ms(100)).await;
    running.stop().await;
    starting.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_busy_script_is_waited_out_in_the_handshake_too() {
    let (server, mut c) = start_with(&["busy-reply-threshold 10"]);
    let q = connect(format!("{}/1", server.url())).await;
    let (worker, mut jobs) = Running::reporting(&q);
    server.wait_for_blocked(1);
    let script = "local start = redis.call('TIME')[1] \
        while redis.call('TIME')[1] - start < 2 do end";
    let mut pipeline = redis::pipe();
    pipeline.cmd("CLIENT").arg(&["KILL", "TYPE", "normal"]).cmd("EVAL").arg(script).arg(0);
    pipeline.exec(&mut c.0).unwrap();
    soon(q.push(&1)).await.unwrap();
    jobs.wait_for(&[1]).await;
    worker.stop().await;
    assert!(c.get::<String>("INFO errorstats").contains("BUSY"));
}

#[tokio::test(flavor = "multi_thread")]
async fn callers_that_give_up_early_do_not_hide_a_silent_connection() {
    let (server, ..) = start().await;
    let relay = Relay::start(&server);
    let q = connect_impatiently(relay.url()).await;
    q.push(&1).await.unwrap();
    q.stats().await.unwrap();
    relay.swallow();
    soon(async { while timeout(ms(200), q.stats()).await.is_err() {} }).await;
    soon(async { while timeout(ms(200), q.push(&1)).await.is_err() {} }).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn reads_are_answered_while_writes_are_refused() {
    let (_server, mut c, q) = start().await;
    c.run("CONFIG SET min-replicas-to-write 1");
    let producer = q.clone();
    let push = start_call(async move { producer.push(&1).await }).await;
    assert_eq!(soon(q.stats()).await.unwrap().due, 0);
    c.run("CONFIG SET min-replicas-to-write 0");
    soon(push).await.unwrap().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn loading_and_readonly_are_waited_out() {
    let slow_load = ["key-load-delay 4000", "loading-process-events-interval-bytes 1024"];
    let ((server, mut c), other) = (start_with(&slow_load), Server::start());
    let q = connect(server.url()).await;
    let (worker, mut jobs) = Running::reporting(&q);

    c.run("DEBUG POPULATE 500 key 200");
    c.run("CONFIG SET rdbcompression no");
    c.send("DEBUG RELOAD");
    wait_until("it is loading", || server.conn().info("loading"));
    soon(q.push(&1)).await.unwrap();
    jobs.wait_for(&[1]).await;
    c.receive().unwrap();
    assert!(c.get::<String>("INFO errorstats").contains("LOADING"));

    c.run(format!("REPLICAOF 127.0.0.1 {}", other.port()));
    let producer = tokio::spawn(async move { q.push(&2).await });
    wait_until("a write is refused", || c.get::<String>("INFO errorstats").contains("READONLY"));
    c.run("REPLICAOF NO ONE");
    soon(producer).await.unwrap().unwrap();
    jobs.wait_for(&[2]).await;
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_acks_while_its_pop_cannot_connect() {
    let (_server, mut c, q) = start().await;
    q.push(&1).await.unwrap();
    let (started, mut starts) = reports();
    let may_finish = redis_dq::CancellationToken::new();
    let token = may_finish.clone();
    let worker = Running::new(q.worker(async move |_| {
        started.send(())?;
        token.cancelled().await;
        Ok(())
    }));
    starts.next().await;
    // Opens the connection that acks use.
    q.stats().await.unwrap();
    let clients: String = c.get("CLIENT LIST");
    let pop_client = clients.lines().find(|line| line.to_lowercase().contains("cmd=dq.pop"));
    let id = pop_client.unwrap().split([' ', '=']).nth(1).unwrap();
    c.run("CONFIG SET maxclients 1");
    c.run(format!("CLIENT KILL ID {id}"));
    sleep(ms(100)).await;
    may_finish.cancel();
    super::until("the job is acked", || c.get::<u64>("DBSIZE") == 0).await;
    worker.stop().await;
}
