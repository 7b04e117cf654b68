//! How a worker stops.

use std::future::pending;

use harness::{SLACK_MS, now_ms};
use redis_dq::Error;
use tokio::time::sleep;

use super::{Running, ms, reports, soon, start, until};
use crate::support::assert_on_time;

#[tokio::test(flavor = "multi_thread")]
async fn shutdown_keeps_renewing_a_running_job_and_takes_no_other() {
    let (server, mut c, q) = start().await;
    q.configure().lease(ms(2000)).await.unwrap();
    q.push(&1).await.unwrap();
    let (started, mut starts) = reports();
    let worker = q.worker(async move |_| {
        started.send(())?;
        sleep(ms(4000)).await;
        Ok(())
    });
    let worker = Running::new(worker.concurrency(2));
    starts.next().await;
    server.wait_for_blocked(1);
    let stopped = tokio::spawn(worker.stop());
    server.wait_for_blocked(0);
    q.push(&2).id("new").await.unwrap();
    stopped.await.unwrap();
    assert_eq!(["dq_delivered", "dq_acked"].map(|name| c.info::<u64>(name)), [1, 1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn past_the_grace_period_a_job_is_handed_back_with_its_attempt() {
    let (_server, mut c, q) = start().await;
    q.push(&1).attempts(1).await.unwrap();
    let (started, mut starts) = reports();
    let worker = q.worker(async move |job| {
        started.send(job.stop)?;
        pending().await
    });
    let worker = Running::new(worker.grace(ms(200)));
    let (stop, stopping) = (starts.next().await, now_ms());
    worker.stop().await;
    assert_on_time(stopping + 200);
    assert!(stop.is_cancelled());
    assert_eq!(c.pop_one("q").attempt, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn stopping_at_any_moment_leaves_no_job_leased() {
    let (_server, mut c, q) = start().await;
    q.push_all((0..3000).map(|n| q.push(&n).attempts(1).delay(ms(n / 4)))).await.unwrap();
    for round in 0..100 {
        let worker = q.worker(async |_| Ok(())).concurrency(4);
        worker.run_until(sleep(ms(round % 5))).await.unwrap();
        assert_eq!(c.field::<u64>("DQ.STATS q", "leased"), 0);
    }
    assert_eq!(c.info::<u64>("dq_acked") + c.get::<u64>("ZCARD q"), 3000);
    assert_eq!(c.info::<u64>("dq_dead"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_server_holds_a_shutdown_up_for_three_seconds_past_the_grace_period() {
    let (server, _, q) = start().await;
    q.push(&1).await.unwrap();
    let (started, mut starts) = reports();
    let worker = q.worker(async move |_| {
        started.send(())?;
        pending().await
    });
    let mut stopping = 0;
    let shutdown = async {
        starts.next().await;
        // The worker runs in this task, so the wait must not block it.
        until("it is blocked", || server.conn().info::<u64>("blocked_clients") == 1).await;
        server.freeze();
        stopping = now_ms();
    };
    let ended = soon(worker.concurrency(2).grace(ms(500)).run_until(shutdown)).await;
    assert!(matches!(ended, Err(Error::Unavailable(_))), "the job was not handed back: {ended:?}");
    assert!(now_ms() - stopping <= 3500 + SLACK_MS);
}
