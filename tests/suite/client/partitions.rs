//! Partitioned queues, and a fair worker over many queues.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::TryStreamExt;
use harness::Cluster;
use redis_dq::{Consumer, Error, Failure, State};

use super::*;
use crate::support::calls;

async fn open(url: String, count: usize) -> (Client, Queue<u64>) {
    let client = Client::connect(url).await.unwrap();
    let queue = client.partitioned_queue("q", count).await.unwrap();
    (client, queue)
}

#[tokio::test]
async fn every_call_covers_all_partitions_and_finds_a_grouped_job_by_its_id() {
    let cluster = Cluster::start(3);
    let (_client, q) = open(cluster.url(), 16).await;
    let push = |number: u64| {
        let push = q.push(&number).id(number.to_string()).delay(HOUR + ms(1000 * number));
        if number < 50 { push.group(format!("g{}", number % 5)) } else { push }
    };
    let pushed = q.push_all((0..100).map(push)).await.unwrap();
    assert!(pushed.iter().zip(0..).all(|((id, _), number)| *id == &*number.to_string()));
    for (id, routing_key) in [("7", "g2"), ("77", "77")] {
        let key = format!("q:p{}", crc32fast::hash(routing_key.as_bytes()) % 16);
        assert_eq!(
            cluster.nodes[cluster.owner(&key)]
                .conn()
                .field::<String>(format!("DQ.GET {key} {id}"), "id"),
            id
        );
    }
    assert_eq!(q.stats().await.unwrap().delayed, 100);
    assert_eq!(q.due_within(&[HOUR + ms(49_500)]).await.unwrap().len(), 1);
    assert_eq!(q.scan().stream().try_collect::<Vec<_>>().await.unwrap().len(), 100);
    assert_eq!(q.groups().try_collect::<Vec<_>>().await.unwrap().len(), 5);
    assert_eq!(q.group("g1").stats().await.unwrap().waiting, 10);

    let job = q.get("7").await.unwrap().unwrap();
    assert!(matches!(q.if_match("7", "stale").promote().await, Err(Error::Conflict)));
    assert_eq!(q.if_match("7", &job.etag).promote().await.unwrap(), State::Delayed);
    assert_eq!(q.reschedule("8", ms(0)).await.unwrap(), Some(State::Delayed));
    for _ in 0..2 {
        let lease = soon(q.pop()).await.unwrap();
        assert_eq!(&*lease.queue, "q");
        lease.nack(Failure::permanent("gone")).await.unwrap();
    }
    assert_eq!(q.redrive_ids(&["7"]).await.unwrap(), 1);
    assert_eq!(q.redrive(5).await.unwrap(), 1);
    assert_eq!(
        q.cancel_all(&["7", "missing", "77"]).await.unwrap(),
        [Some(State::Due), None, Some(State::Delayed)]
    );
    assert_eq!(q.purge_ids(State::Due, &["8", "9"]).await.unwrap(), 1);
    assert_eq!(q.cancel_group("g0").await.unwrap(), 10);
    assert!(q.configure().paused(true).await.unwrap().paused);
    assert_eq!(q.drop_queue().await.unwrap(), 87);
    cluster.nodes.iter().for_each(|node| node.conn().expect("DBSIZE", "0"));
}

#[tokio::test]
async fn a_list_of_partitions_is_in_order_of_time_from_either_end() {
    let server = Server::start();
    let (_client, q) = open(server.url(), 5).await;
    let start = std::time::SystemTime::now() + HOUR;
    q.push_all((0..3000).map(|number| q.push(&number).at(start + ms(number)))).await.unwrap();
    for offset in [0, 1400, 2000, 2990, 5000] {
        let page = q.list(State::Delayed, offset, 20).await.unwrap();
        let expected = Vec::from_iter((offset as u64..3000).take(20));
        assert_eq!(Vec::from_iter(page.into_iter().map(|job| job.payload.unwrap())), expected);
    }
}

#[tokio::test]
async fn another_count_and_a_queue_wide_limit_are_errors_that_say_what_to_do() {
    let (server, mut c) = crate::support::start();
    let (client, q) = open(server.url(), 4).await;
    for _ in 0..2 {
        let error = client.partitioned_queue::<u64>("q", 8).await.unwrap_err().to_string();
        assert!(error.contains("records 4 partitions, but it was opened with 8"), "{error}");
        // The partitions alone still know.
        c.run("DQ.DROP q");
    }
    client.partitioned_queue::<u64>("q", 4).await.unwrap();
    let error = q.configure().attempts(2).rate((5, HOUR)).await.unwrap_err().to_string();
    assert!(
        error.contains("queue.partitions()") && q.stats().await.unwrap().settings.attempts != 2,
        "{error}"
    );
    q.partitions()[1].configure().rate((5, HOUR)).await.unwrap();

    for line in [
        "DQ.PUSH q x",
        "DQ.MPUSH q JOBS a 0 x",
        "DQ.POP q BLOCK 0",
        "DQ.POP r OR q",
        "DQ.GET q id",
        "DQ.CANCEL q id",
        "DQ.PURGE q ALL IDS id",
        "DQ.PURGE q ALL GROUP g",
        "DQ.REDRIVE q IDS id",
        "DQ.PROMOTE q id",
        "DQ.RESCHEDULE q id DELAY 1s",
        "DQ.CONFIG q attempts 3",
        "DQ.CONFIG q GROUP g paused yes",
        "DQ.CONFIG q partitions DEFAULT",
    ] {
        assert!(c.error(line).contains("'q:p0' to 'q:p3'"), "{line}");
    }
    assert!(c.error("DQ.CONFIG q partitions 8").contains("4 partitions, not 8"));
    assert!(c.error("DQ.CONFIG r partitions 1025").contains("(got '1025')"));
    let mut waiter = server.waiter("r BLOCK 0");
    c.run("DQ.CONFIG r partitions 2");
    assert!(waiter.receive().unwrap_err().contains("2 partitions"));
    c.run("DQ.PUSH mail:p1 x");
    let error = client.partitioned_queue::<u64>("mail", 4).await.unwrap_err().to_string();
    assert!(error.contains("mail:p1 is in use"), "{error}");
    c.run("DQ.PUSH plain x");
    assert!(
        client
            .partitioned_queue::<u64>("plain", 4)
            .await
            .unwrap_err()
            .to_string()
            .contains("without jobs")
    );
}

/// The queue of each of the first `job_count` jobs that one worker runs.
async fn record_order(
    consumer: Consumer<u64>,
    concurrency: usize,
    duration: Duration,
    job_count: usize,
) -> Vec<Arc<str>> {
    let order = Arc::new(Mutex::new(Vec::new()));
    let sink = order.clone();
    let worker = consumer.worker(async move |job| {
        sink.lock().unwrap().push(job.queue);
        if !duration.is_zero() {
            tokio::time::sleep(duration).await;
        }
        Ok(())
    });
    let is_done = until("enough have run", || order.lock().unwrap().len() >= job_count);
    worker.concurrency(concurrency).run_until(is_done).await.unwrap();
    order.lock().unwrap()[..job_count].to_vec()
}

#[tokio::test]
async fn each_queue_with_due_jobs_gets_an_equal_share_whatever_its_slot_or_partitions() {
    let cluster = Cluster::start(3);
    let (client, partitioned) = open(cluster.url(), 8).await;
    let plain =
        ["{a}1", "{a}2", "{a}3", "b", "{a}idle", "idle"].map(|name| client.queue::<u64>(name));
    for queue in plain[..4].iter().chain([&partitioned]) {
        queue.push_all((0..9000).map(|number| queue.push(&number))).await.unwrap();
    }
    // A queue's lead is at most a few pops, of one job without prefetch and of 200 with it.
    for (concurrency, duration, job_count, tolerance) in
        [(1, ms(11), 100, 7), (20, ms(0), 15_000, 1000)]
    {
        let consumer = Consumer::fair(plain.iter().chain([&partitioned]));
        let mut counts = HashMap::<_, usize>::new();
        for queue in record_order(consumer, concurrency, duration, job_count).await {
            *counts.entry(queue).or_default() += 1;
        }
        assert!(
            counts.len() == 5
                && counts.values().all(|count| count.abs_diff(job_count / 5) <= tolerance),
            "{counts:?}"
        );
    }
}

#[tokio::test]
async fn an_idle_fair_worker_has_one_blocked_pop_and_a_busy_one_names_few_idle_queues() {
    let (server, mut c) = crate::support::start();
    let client = Client::connect(server.url()).await.unwrap();
    let queues = Vec::from_iter((0..500).map(|tenant| client.queue::<u64>(format!("q{tenant}"))));
    let (report, mut jobs) = reports();
    let worker =
        Running::new(Consumer::fair(&queues).worker(async move |job| Ok(report.send(job)?)));
    until("it is idle", || c.field::<u64>("DQ.STATS q250", "waiters") == 1).await;
    let pop_count = calls(&mut c, "dq.pop");
    tokio::time::sleep(ms(500)).await;
    assert!(calls(&mut c, "dq.pop") <= pop_count + 1 && c.info::<u64>("blocked_clients") <= 1);

    let mut run_jobs = async |tenant: usize, job_count: u64| {
        until("it is idle", || c.field::<u64>(format!("DQ.STATS q{tenant}"), "waiters") == 1).await;
        let start_bytes = c.info::<u64>("total_net_input_bytes");
        for _ in 0..job_count {
            queues[tenant].push(&0).delay(ms(5)).await.unwrap();
            let job = jobs.next().await;
            assert!(*job.queue == format!("q{tenant}") && job.due <= std::time::SystemTime::now());
        }
        (c.info::<u64>("total_net_input_bytes") - start_bytes) / job_count
    };
    for (tenant, job_count) in [(499, 1), (0, 5), (250, 20)] {
        run_jobs(tenant, job_count).await;
    }
    // Naming all 500 queues once takes 5,000 bytes.
    let bytes_per_job = run_jobs(250, 20).await;
    assert!(bytes_per_job < 2500, "{bytes_per_job}");
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_is_down_holds_up_only_its_own_partitions() {
    let cluster =
        Cluster::start_with(3, 0, || Server::builder().config("cluster-require-full-coverage no"));
    let (client, q) = open(cluster.url(), 16).await;
    q.configure().lease(ms(2000)).await.unwrap();
    q.push_all((0..400).map(|number| q.push(&number))).await.unwrap();
    let (down, healthy): (Vec<_>, Vec<_>) =
        q.partitions().into_iter().partition(|it| cluster.owner(it.name()) == 1);
    let (report, mut jobs) = reports();
    let worker = Running::new(q.worker(async move |job| {
        // This one outlasts its lease, so it needs renewals.
        tokio::time::sleep(ms(if job.payload == 1000 { 3000 } else { 1 })).await;
        Ok(report.send(job)?)
    }));
    let mut seen = vec![jobs.next().await.payload];
    cluster.nodes[1].freeze();
    healthy[0].push(&1000).await.unwrap();
    for partition in &healthy {
        while soon(partition.stats()).await.is_ok_and(|stats| stats.due + stats.leased > 0) {
            assert!(partition.stats().await.unwrap().counters.expired_leases == 0);
            tokio::time::sleep(ms(20)).await;
        }
    }
    soon(client.partitioned_queue::<u64>("q", 16)).await.unwrap();
    cluster.nodes[1].thaw();
    while !jobs.is_empty() {
        seen.push(jobs.next().await.payload);
    }
    assert!(!down.is_empty() && seen.len() < 400);
    jobs.wait_for(&Vec::from_iter((0..400).filter(|number| !seen.contains(number)))).await;
    worker.stop().await;
}

#[tokio::test]
async fn a_call_by_id_does_not_overtake_a_later_push() {
    let server = Server::start();
    let (_client, q) = open(server.url(), 16).await;
    for id in (0..20).map(|number| number.to_string()) {
        let push = || q.push(&0).id(&id).group("g").delay(HOUR).into_future();
        push().await.unwrap();
        tokio::try_join!(biased; q.cancel(&id), push()).unwrap();
        tokio::try_join!(biased; q.purge_ids(State::Delayed, std::slice::from_ref(&id)), push())
            .unwrap();
        tokio::try_join!(biased; q.reschedule(&id, ms(0)), push()).unwrap();
    }
    assert_eq!(q.partition_for("g").stats().await.unwrap().delayed, 20);
    assert_eq!(q.stats().await.unwrap().due, 0);
}

#[tokio::test]
async fn popping_by_hand_gives_a_plain_queue_the_share_of_a_partitioned_one() {
    let server = Server::start();
    let (client, partitioned) = open(server.url(), 32).await;
    let plain = client.queue::<u64>("plain");
    for queue in [&plain, &partitioned] {
        queue.push_all((0..400).map(|number| queue.push(&number))).await.unwrap();
    }
    let consumer = Consumer::fair([&plain, &partitioned]);
    for _ in 0..200 {
        consumer.pop().await.unwrap().ack().await.unwrap();
    }
    // The mean is 300, and the standard deviation 7.
    assert!((250..350).contains(&plain.stats().await.unwrap().due));
}

#[tokio::test]
async fn a_huge_error_is_cut_before_it_is_sent_and_a_group_lifts_its_limits() {
    let (server, _c) = crate::support::start_with(&["client-query-buffer-limit 1mb"]);
    let (_client, q) = open(server.url(), 2).await;
    q.push(&0).await.unwrap();
    let lease = q.pop().await.unwrap();
    assert_eq!(
        soon(lease.nack(Failure::permanent("é".repeat(1 << 20)))).await.unwrap(),
        Some(State::Dead)
    );
    assert!(q.due_within(&[]).await.unwrap().is_empty());

    q.configure().group_rate((1, HOUR)).group_max_len(1).await.unwrap();
    q.group("g")
        .configure()
        .unlimited_rate()
        .unlimited_max_len()
        .unlimited_concurrency()
        .await
        .unwrap();
    let settings = q.group("g").pause_for(HOUR).await.unwrap();
    assert!(
        settings.paused
            && settings.rate.is_none()
            && settings.max_len.is_none()
            && settings.concurrency.is_none()
    );
}

#[tokio::test]
async fn a_call_by_id_prefers_a_live_job_to_a_done_id_in_another_partition() {
    let server = Server::start();
    let (_client, q) = open(server.url(), 4).await;
    for (done_group, live_group) in [("d", "e"), ("e", "d")] {
        q.push(&0).id("a").group(done_group).unique(HOUR).await.unwrap();
        soon(q.pop()).await.unwrap().ack().await.unwrap();
        q.push(&0).id("a").group(live_group).delay(HOUR).await.unwrap();
        assert_eq!(q.get("a").await.unwrap().unwrap().state, State::Delayed);
        assert_eq!(q.reschedule("a", HOUR).await.unwrap(), Some(State::Delayed));
        assert_eq!(q.cancel("a").await.unwrap(), Some(State::Delayed));
    }
}
