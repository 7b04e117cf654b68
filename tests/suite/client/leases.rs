//! How a worker keeps its leases, and what it does when it cannot.

use std::future::pending;

use harness::{Relay, now_ms, wait_until};
use tokio::time::sleep;

use super::{HOUR, Running, connect, ms, reports, soon, start, until};

#[tokio::test(flavor = "multi_thread")]
async fn a_handler_whose_job_is_cancelled_is_told_and_left_to_finish() {
    let (_server, _, q) = start().await;
    q.push(&1).id("a").await.unwrap();
    let (report, mut reports) = reports();
    let worker = Running::new(q.consumer().lease(ms(2000)).worker(async move |job| {
        report.send("started")?;
        job.stop.cancelled().await;
        sleep(ms(50)).await;
        Ok(report.send("finished")?)
    }));
    assert_eq!(reports.next().await, "started");
    q.cancel("a").await.unwrap();
    assert_eq!(reports.next().await, "finished");
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handler_that_stops_early_on_a_lost_lease_does_not_ack() {
    let (server, _, q) = start().await;
    q.push(&1).await.unwrap();
    let (report, mut attempts) = reports();
    let worker = Running::new(q.consumer().lease(ms(1000)).worker(async move |job| {
        report.send(job.attempt)?;
        if job.attempt == 1 {
            job.stop.cancelled().await;
            report.send(0)?;
        }
        Ok(())
    }));
    assert_eq!(attempts.next().await, 1);
    server.freeze();
    assert_eq!(attempts.next().await, 0);
    server.thaw();
    assert_eq!(attempts.next().await, 2);
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn behind_a_cut_link_a_handler_is_told_to_stop_before_its_lease_ends() {
    let (server, mut c, _) = start().await;
    let relay = Relay::start(&server);
    let q = connect(relay.url()).await;
    let (started, mut starts) = reports();
    let worker = q.consumer().lease(ms(10_000)).worker(async move |job| {
        started.send(job.stop)?;
        pending().await
    });
    let _worker = Running::new(worker);
    // The lease begins some time after the pop was sent, and the worker cannot know when.
    server.wait_for_blocked(1);
    sleep(ms(700)).await;
    c.run("DQ.PUSH q 1 ID a");
    let stop = starts.next().await;
    relay.cut();
    soon(stop.cancelled()).await;
    let stopped = now_ms();
    let lease_end: i64 = c.field("DQ.GET q a", "due");
    assert!((lease_end - 5000..lease_end).contains(&stopped), "{}", stopped - lease_end);
}

#[tokio::test(flavor = "multi_thread")]
async fn stop_fires_when_a_handler_times_out_or_panics_or_its_worker_is_dropped() {
    let (_server, _, q) = start().await;
    q.configure().backoff(HOUR).await.unwrap();
    let (started, mut starts) = reports();
    let handler = async move |job: redis_dq::Job<u64>| {
        started.send(job.stop)?;
        assert_ne!(job.payload, 0);
        pending().await
    };
    let worker = Running::new(q.worker(handler.clone()).timeout(ms(100)));
    for payload in [0, 1] {
        q.push(&payload).await.unwrap();
        soon(starts.next().await.cancelled()).await;
    }
    worker.stop().await;

    q.push(&2).await.unwrap();
    let worker = tokio::spawn(q.worker(handler).run_until(pending::<()>()));
    let stop = starts.next().await;
    worker.abort();
    soon(stop.cancelled()).await;
}

async fn assert_a_blocking_handler_runs_once(slots: usize) {
    let (_server, mut c, q) = start().await;
    q.push(&1).attempts(3).await.unwrap();
    let worker = q.consumer().lease(ms(2000)).worker(async |_| {
        std::thread::sleep(ms(2500));
        Ok(())
    });
    let worker = Running::new(worker.concurrency(slots));
    until("the job is settled", || c.info::<u64>("dq_acked") + c.info::<u64>("dq_dead") > 0).await;
    worker.stop().await;
    assert_eq!(["dq_delivered", "dq_acked"].map(|name| c.info::<u64>(name)), [1, 1]);
}

#[tokio::test]
async fn a_handler_that_blocks_the_only_thread_past_its_lease_is_acked() {
    assert_a_blocking_handler_runs_once(1).await;
}

/// The second slot's pop would take the job if its lease ended.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_handler_that_blocks_one_of_several_threads_keeps_its_lease() {
    assert_a_blocking_handler_runs_once(2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_short_lease_is_whole_for_a_job_that_comes_late_in_a_wait() {
    let (server, mut c, q) = start().await;
    let worker = Running::new(q.consumer().lease(ms(2000)).worker(async |job| {
        sleep(ms(3000)).await;
        assert!(!job.stop.is_cancelled());
        Ok(())
    }));
    server.wait_for_blocked(1);
    c.run("DQ.PUSH q 1 DELAY 3s ATTEMPTS 1");
    wait_until("the job is acked", || c.info::<u64>("dq_acked") == 1);
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_job_is_renewed_with_the_lease_of_its_delivery() {
    let (server, mut c, q) = start().await;
    let worker = q.worker(async |_| pending().await).grace(ms(0));
    let worker = Running::new(worker.concurrency(3));
    let mut get_lease_end = |id: &str| c.field::<i64>(format!("DQ.GET q {id}"), "due");
    for (id, lease) in [("long", HOUR), ("short", ms(4000))] {
        server.wait_for_blocked(1);
        q.configure().lease(lease).await.unwrap();
        q.push(&1).id(id).await.unwrap();
    }
    let first_end = now_ms() + 4000;
    wait_until("the short lease is renewed", || get_lease_end("short") > first_end + 500);
    assert!(get_lease_end("short") <= now_ms() + 4001);
    assert!(get_lease_end("long") > now_ms() + 3_000_000);
    assert_eq!(crate::support::calls(&mut c, "dq.stats"), 0);
    worker.stop().await;
}

#[tokio::test]
async fn a_job_whose_lease_expired_behind_a_blocking_handler_does_not_start() {
    let (server, mut c, q) = start().await;
    q.push_all((0..100).map(|n| q.push(&n))).await.unwrap();
    let (server, (report, mut payloads)) = (std::sync::Arc::new(server), reports());
    let worker = q.consumer().lease(ms(1000)).worker(async move |job| {
        if job.payload == 50 {
            std::thread::sleep(ms(1100));
            server.conn().pop("q COUNT 100 LEASE 1h");
        }
        Ok(report.send(job.payload)?)
    });
    let worker = Running::new(worker.concurrency(100));
    while payloads.next().await != 50 {}
    sleep(ms(100)).await;
    assert!(payloads.is_empty(), "a job started after its redelivery");
    assert!(c.field::<u64>("DQ.STATS q", "leased") >= 49);
    worker.stop().await;
}
