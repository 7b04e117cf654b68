//! Batch handlers.

use std::future::pending;
use std::time::Duration;

use harness::now_ms;
use redis_dq::{Failure, Job};
use tokio::time::sleep;

use super::{HOUR, Running, ms, reports, soon, start, until};
use crate::support::{assert_on_time, push};

fn get_payloads(jobs: &[Job<u64>]) -> Vec<u64> {
    jobs.iter().map(|job| job.payload).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_starts_when_it_is_full_or_its_wait_is_over() {
    let (_server, _, q) = start().await;
    q.push_all((0..2503).map(|n| q.push(&n))).await.unwrap();
    let ((report, mut batches), started_at) = (reports(), now_ms());
    let handler = async move |jobs: Vec<_>| Ok(report.send(get_payloads(&jobs))?);
    let worker = Running::new(q.batch_worker(1250, ms(2000), handler));
    for expected in [0..1250, 1250..2500] {
        assert_eq!(batches.next().await, Vec::from_iter(expected));
    }
    q.push(&2503).await.unwrap();
    assert_eq!(batches.next().await, [2500, 2501, 2502, 2503]);
    assert!(now_ms() >= started_at + 2000);

    let pushed_at = now_ms();
    q.push(&7).await.unwrap();
    assert_eq!(batches.next().await, [7]);
    assert_on_time(pushed_at + 2000);
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_takes_one_slot_and_a_busy_worker_leases_no_more() {
    let (server, mut c, q) = start().await;
    let (report, mut sizes) = reports();
    let worker = q.batch_worker(10, ms(50), async move |jobs| {
        report.send(jobs.len())?;
        pending::<Result<(), _>>().await
    });
    let worker = Running::new(worker.concurrency(2).grace(ms(0)));
    for job_count in [10, 3] {
        server.wait_for_blocked(1);
        q.push_all((0..job_count).map(|n| q.push(&n))).await.unwrap();
        assert_eq!(sizes.next().await, job_count as usize);
    }
    assert_eq!(c.info::<u64>("blocked_clients"), 0);
    worker.stop().await;
    assert_eq!(c.pop("q COUNT 99").iter().filter(|job| job.attempt == 1).count(), 13);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handler_fails_single_jobs_or_its_whole_batch() {
    let (_server, mut c, q) = start().await;
    q.configure().backoff(HOUR).await.unwrap();
    for id in 10..25 {
        push(
            &mut c,
            format!("q {} ID {id}", if id == 11 { "text".into() } else { id.to_string() }),
        );
    }
    let worker = q.batch_worker(3, HOUR, async |jobs| match jobs[0].payload {
        10 => Ok(vec![Ok(()), Err(Failure::permanent(jobs[1].id.to_string()))]),
        13 => Err("all".into()),
        16 => Ok(vec![Ok(())]),
        19 => panic!("on purpose"),
        _ => pending().await,
    });
    let worker = Running::new(worker.timeout(ms(300)));
    until("all have failed", || c.info::<u64>("dq_retried") == 13).await;
    worker.stop().await;

    c.expect("ZSCORE q 10", "nil");
    for (ids, state, error) in [
        (11..12, "delayed", "the payload does not decode"),
        (12..13, "dead", "12"),
        (13..16, "delayed", "all"),
        (16..19, "delayed", "the handler returned 1 results for a batch of 3 jobs"),
        (19..22, "delayed", "the handler panicked: on purpose"),
        (22..25, "delayed", "the handler timed out"),
    ] {
        for get in ids.map(|id| format!("DQ.GET q {id}")) {
            assert_eq!(c.field::<String>(&get, "state"), state, "{get}");
            assert!(c.field::<String>(&get, "error").starts_with(error), "{get}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn leases_are_renewed_while_a_batch_fills_and_runs_and_a_cancelled_job_is_left_out() {
    let (_server, mut c, q) = start().await;
    q.configure().lease(ms(2000)).await.unwrap();
    q.push_all((0..3).map(|n| q.push(&n).id(n.to_string()))).await.unwrap();
    let (report, mut batches) = reports();
    let worker = Running::new(q.batch_worker(10, ms(2500), async move |jobs| {
        report.send(get_payloads(&jobs))?;
        sleep(ms(2500)).await;
        Ok(())
    }));
    until("all are leased", || c.info::<u64>("dq_delivered") == 3).await;
    q.cancel("1").await.unwrap();
    assert_eq!(batches.next().await, [0, 2]);
    worker.stop().await;
    assert_eq!(["dq_delivered", "dq_acked"].map(|name| c.info::<u64>(name)), [3, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn shutdown_releases_a_batch_that_is_still_filling() {
    let (_server, mut c, q) = start().await;
    q.push(&1).await.unwrap();
    let worker = q.batch_worker(10, Duration::MAX, async |_| Err::<(), _>("it ran".into()));
    let is_leased = until("the job is leased", || c.info::<u64>("dq_delivered") == 1);
    soon(worker.run_until(is_leased)).await.unwrap();
    assert_eq!(c.pop_one("q").attempt, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_on_its_last_attempt_does_not_wait_in_a_batch() {
    let (_server, _, q) = start().await;
    q.push(&1).await.unwrap();
    let (report, mut batches) = reports();
    let handler = async move |jobs: Vec<_>| Ok(report.send(get_payloads(&jobs))?);
    let worker = Running::new(q.batch_worker(10, HOUR, handler));
    q.push(&2).attempts(1).await.unwrap();
    assert_eq!(batches.next().await, [1, 2]);
    worker.stop().await;
}
