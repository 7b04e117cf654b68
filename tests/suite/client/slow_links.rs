//! A link that is slow is not a link that is dead.

use futures_util::future::try_join_all;
use harness::{Conn, Relay, Server, wait_until};
use redis_dq::Queue;
use tokio::time::sleep;

use super::{Running, connect_for_bytes, ms, reports, soon};
use crate::support::{calls, start};

const MB: usize = 1_000_000;

async fn start_behind_link(bytes_per_second: usize) -> (Server, Conn, Relay, Queue<Vec<u8>>) {
    let (server, conn) = start();
    let relay = Relay::start(&server);
    relay.throttle(bytes_per_second as u64);
    let queue = connect_for_bytes(relay.url()).await;
    (server, conn, relay, queue)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_push_and_many_small_ones_are_each_sent_once() {
    let (_server, mut c, _relay, q) = start_behind_link(4 * MB).await;
    soon(q.push(&vec![0; 12 * MB])).await.unwrap();
    let small = vec![0; 10_000];
    soon(try_join_all((0..1000).map(|_| q.push(&small).into_future()))).await.unwrap();
    assert_eq!(calls(&mut c, "dq.push"), 1001);
}

#[tokio::test(flavor = "multi_thread")]
async fn large_jobs_all_run_though_together_they_take_longer_than_a_lease_to_arrive() {
    let (server, mut c, _relay, q) = start_behind_link(2 * MB).await;
    let direct = connect_for_bytes(server.url()).await;
    direct.configure().attempts(1).lease(ms(5000)).await.unwrap();
    let payload = vec![0; MB / 2];
    direct.push_all((0..30).map(|_| direct.push(&payload))).await.unwrap();
    // Each would take a job from the other whose lease had ended on the way.
    let workers = [(); 2].map(|()| Running::new(q.worker(async |_| Ok(())).concurrency(32)));
    wait_until("all are settled", || c.info::<u64>("dq_acked") + c.info::<u64>("dq_dead") == 30);
    assert_eq!(c.info::<u64>("dq_acked"), 30);
    for worker in workers {
        worker.stop().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_push_does_not_cost_a_running_job_its_lease() {
    let (_server, mut c, _relay, q) = start_behind_link(2 * MB).await;
    q.push(&vec![1]).await.unwrap();
    let (report, mut stopped) = reports();
    let worker = Running::new(q.consumer().lease(ms(3000)).worker(async move |job| {
        report.send(false)?;
        sleep(ms(5000)).await;
        Ok(report.send(job.stop.is_cancelled())?)
    }));
    stopped.next().await;
    soon(q.push(&vec![0; 10 * MB]).delay(super::HOUR)).await.unwrap();
    assert!(!stopped.next().await);
    worker.stop().await;
    assert_eq!(["dq_delivered", "dq_acked"].map(|name| c.info::<u64>(name)), [1, 1]);
}
