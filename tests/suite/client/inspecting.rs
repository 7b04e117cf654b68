use futures_util::TryStreamExt;
use harness::Cluster;
use redis_dq::{Client, Codec, State};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_conditional_write_applies_once() {
    use redis_dq::{Error, State};
    let (_server, _, q) = start().await;
    q.push(&1).id("a").delay(super::HOUR).await.unwrap();
    let get_etag = async || q.get("a").await.unwrap().unwrap().etag;
    let delayed = get_etag().await;
    assert_eq!(q.if_match("a", &delayed).promote().await.unwrap(), State::Delayed);
    assert!(matches!(q.if_match("a", &delayed).remove().await, Err(Error::Conflict)));

    let lease = q.pop().await.unwrap();
    assert_eq!(q.promote("a").await.unwrap(), Some(State::Leased));
    assert_eq!(q.force_promote("a").await.unwrap(), Some(State::Leased));
    assert!(!lease.ack().await.unwrap());
    assert_eq!(
        q.if_match("a", &get_etag().await).reschedule(super::HOUR).await.unwrap(),
        State::Due
    );
    q.if_match("a", &get_etag().await).remove().await.unwrap();
    assert!(q.get("a").await.unwrap().is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn queues_come_from_every_primary_and_once_after_a_move() {
    let cluster = Cluster::start(3);
    let client = Client::connect(cluster.url()).await.unwrap();
    let mut names: Vec<_> = (0..1500).map(|n| format!("q{n}")).collect();
    for name in &names {
        client.queue(name).push(&1).await.unwrap();
    }
    names.sort();
    cluster.reshard(0, 1, 50);
    let listed = client.queues().await.unwrap();
    assert_eq!(listed.iter().map(ToString::to_string).collect::<Vec<_>>(), names);
    assert_eq!(client.queues_matching("q14?").await.unwrap().len(), 10);
    assert_eq!(client.stats(&listed[0]).await.unwrap().due, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scan_streams_any_number_of_jobs_and_they_can_be_steered_by_id() {
    let (server, mut c, q) = start().await;
    c.fill("q", 2500, "AT TTL 1", "1700000000");
    while c.run("DQ.POP q") != redis::Value::Nil {}
    let raw = Client::connect(server.url()).await.unwrap().queue_with("q", Codec::bytes());
    let scan = raw.scan().state(State::Dead).error("exp*").id("*[0-7]").payload_limit(3);
    let jobs: Vec<_> = scan.stream().try_collect().await.unwrap();
    assert_eq!(
        (jobs.len(), jobs[0].size, jobs[0].payload.as_ref().unwrap().len()),
        (2000, Some(100), 3)
    );

    let ids: Vec<_> = jobs.into_iter().map(|job| job.id).collect();
    assert_eq!(q.redrive_ids(&ids[..1200]).await.unwrap(), 1200);
    assert_eq!(q.purge_ids(State::Dead, &ids).await.unwrap(), 800);
    assert_eq!(q.stats().await.unwrap().counters.died, 2500);
    assert_eq!(q.drop_queue().await.unwrap(), 1700);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_holder_starts_with_the_host_and_the_process_and_can_be_overruled() {
    let (_server, _, q) = start().await;
    q.push(&1).id("a").await.unwrap();
    let lease = soon(q.pop()).await.unwrap();
    let job = q.get_truncated("a", 0).await.unwrap().unwrap();
    let host = crate::support::output_of(std::process::Command::new("uname").arg("-n"));
    let start = format!("{}:{}:", host.trim(), std::process::id());
    assert!(job.holder.unwrap().to_string().starts_with(&start[..start.len().min(64)]));
    assert!(job.leased_at.is_some());
    assert_eq!(q.force_reschedule("a", HOUR).await.unwrap(), Some(State::Leased));
    assert!(!lease.ack().await.unwrap());
    assert_eq!(q.due_within(&[ms(1), 2 * HOUR]).await.unwrap(), [0, 1]);
    assert!(q.configure().paused_for(HOUR).await.unwrap().resumes.is_some());
}
