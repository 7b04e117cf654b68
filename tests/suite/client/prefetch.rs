//! A worker's buffer.

use std::future::pending;
use std::sync::Arc;

use harness::{Conn, now_ms};
use redis_dq::{Job, Queue};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::{Reports, Running, ms, reports, soon, start, until};
use crate::support::{assert_on_time, calls};

const JOB_COUNT: u64 = 3000;
/// By this job the buffer is in use.
const SLOW_JOB: u64 = 1500;

async fn push_in_order(queue: &Queue<u64>) {
    queue.push_all((0..JOB_COUNT).map(|n| queue.push(&n).id(format!("{n:04}")))).await.unwrap();
}

fn count_leased(conn: &mut Conn) -> u64 {
    conn.field("DQ.STATS q", "leased")
}

async fn wait_for_slow_job(jobs: &mut Reports<Job<u64>>) {
    for expected in 0..=SLOW_JOB {
        assert_eq!(jobs.next().await.payload, expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn jobs_behind_a_slow_job_are_released_once_with_their_attempt_and_order() {
    let (_server, mut c, q) = start().await;
    push_in_order(&q).await;
    let (gate, (report, mut jobs)) = (Arc::new(Semaphore::new(0)), reports());
    let handler_gate = gate.clone();
    let worker = Running::new(q.worker(async move |job| {
        report.send(job.clone())?;
        if job.payload == SLOW_JOB {
            drop(handler_gate.acquire().await?);
        }
        Ok(())
    }));
    wait_for_slow_job(&mut jobs).await;
    let blocked_at = now_ms();
    sleep(ms(100)).await;
    until("the buffer is released", || count_leased(&mut c) == 1).await;
    assert_on_time(blocked_at + 100);
    let pop_count = calls(&mut c, "dq.pop");
    assert!(pop_count < SLOW_JOB / 2, "{pop_count} pops");
    sleep(ms(300)).await;
    assert_eq!(calls(&mut c, "dq.pop"), pop_count);

    gate.add_permits(1);
    for expected in SLOW_JOB + 1..JOB_COUNT {
        let job = jobs.next().await;
        assert_eq!((job.payload, job.attempt), (expected, 1));
    }
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_handler_that_blocks_its_thread_does_not_hold_the_buffer_or_earlier_acks() {
    let (_server, mut c, q) = start().await;
    push_in_order(&q).await;
    let (gate, (report, mut jobs)) = (Arc::new(std::sync::Barrier::new(2)), reports());
    let handler_gate = gate.clone();
    let worker = Running::new(q.worker(async move |job| {
        report.send(job.clone())?;
        if job.payload == SLOW_JOB {
            handler_gate.wait();
        }
        Ok(())
    }));
    wait_for_slow_job(&mut jobs).await;
    let blocked_at = now_ms();
    harness::wait_until("only the slow job is leased", || count_leased(&mut c) == 1);
    let acked_count: u64 = c.info("dq_acked");
    gate.wait();
    assert_on_time(blocked_at);
    assert_eq!(acked_count, SLOW_JOB);
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_stops_or_is_dropped_releases_its_buffer() {
    for is_dropped in [false, true] {
        let (_server, mut c, q) = start().await;
        push_in_order(&q).await;
        let (report, mut jobs) = reports();
        let worker = q.worker(async move |job| {
            report.send(job.clone())?;
            if job.payload == SLOW_JOB { pending().await } else { Ok(()) }
        });
        let Running { stop, task } = Running::new(worker);
        wait_for_slow_job(&mut jobs).await;
        match is_dropped {
            true => task.abort(),
            false => stop.send(()).unwrap(),
        }
        let stopped_at = now_ms();
        let due_count = JOB_COUNT - SLOW_JOB - 1;
        until("the buffer is released", || c.field::<u64>("DQ.STATS q", "due") == due_count).await;
        assert_on_time(stopped_at);
        assert!(c.pop("q COUNT 1000").iter().all(|job| job.attempt == 1) && jobs.is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn prefetch_stays_within_its_cap_and_is_off_for_slow_handlers() {
    for (max_prefetch, handler_millis, job_count, expected_max) in
        [(0, 0, 300, 0), (3, 0, 300, 3), (usize::MAX, 30, 10, 0)]
    {
        let (server, mut c, q) = start().await;
        q.push_all((0..job_count).map(|n| q.push(&n))).await.unwrap();
        let mut monitor = server.conn();
        monitor.run("MONITOR");
        let worker = q.worker(async move |_| {
            if handler_millis > 0 {
                sleep(ms(handler_millis)).await;
            }
            Ok(())
        });
        soon(worker.prefetch(max_prefetch).run_until_idle()).await.unwrap();
        c.run("ECHO end-of-test");
        let lines = std::iter::repeat_with(|| harness::words(&monitor.receive().unwrap()).concat());
        let depths = lines.take_while(|line| !line.contains("end-of-test")).filter_map(|line| {
            line.split_once("\"PREFETCH\" \"")?.1.split('"').next()?.parse::<usize>().ok()
        });
        assert_eq!(depths.max().unwrap_or(0), expected_max);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn groups_keep_their_order_across_prefetching_workers() {
    const GROUP_COUNT: u64 = 50;
    let (_server, _, q) = start().await;
    let push = |n: u64| q.push(&n).group((n % GROUP_COUNT).to_string());
    q.push_all((0..JOB_COUNT).map(push)).await.unwrap();
    let (report, mut payloads) = reports();
    let handler = async move |job: Job<u64>| {
        if job.payload % 400 == 399 {
            sleep(ms(60)).await;
        }
        Ok(report.send(job.payload)?)
    };
    let workers = [1, 2].map(|slots| Running::new(q.worker(handler.clone()).concurrency(slots)));
    let mut expected = Vec::from_iter(0..GROUP_COUNT);
    for _ in 0..JOB_COUNT {
        let payload = payloads.next().await;
        assert_eq!(payload, expected[(payload % GROUP_COUNT) as usize]);
        expected[(payload % GROUP_COUNT) as usize] += GROUP_COUNT;
    }
    for worker in workers {
        worker.stop().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_slot_keeps_the_order_while_pipelined_pops_are_retried() {
    const JOB_COUNT: u64 = 20_000;
    let (server, _, q) = start().await;
    q.push_all((0..JOB_COUNT).map(|n| q.push(&n))).await.unwrap();
    let (report, mut payloads) = reports();
    let worker = Running::new(q.worker(async move |job| Ok(report.send(job.payload)?)));
    let mut c = server.conn();
    for expected in 0..JOB_COUNT {
        assert_eq!(payloads.next().await, expected);
        if expected % 2000 == 1000 {
            c.run("CONFIG SET min-replicas-to-write 1");
            sleep(ms(100)).await;
            c.run("CONFIG SET min-replicas-to-write 0");
        }
    }
    worker.stop().await;
}
