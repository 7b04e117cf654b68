//! Producers and workers follow a new primary, whether the old one is dead or only frozen.

use harness::{Cluster, Sentinel, Server};
use redis_dq::{Client, Endpoint};

use crate::client::{Running, ms, soon};

async fn assert_follows(
    endpoint: impl Into<Endpoint>,
    name: &str,
    old: &mut Server,
    new: &Server,
    fail: fn(&mut Server),
) {
    let client = Client::builder(endpoint).timeout(ms(1000)).connect().await.unwrap();
    let q = client.queue::<u64>(name);
    let (worker, mut jobs) = Running::reporting(&q);
    old.wait_for_blocked(1);
    q.push(&1).delay(ms(2000)).await.unwrap();
    new.wait_in_step_with(old);

    fail(old);
    soon(q.push(&2).delay(ms(10))).await.unwrap();
    jobs.wait_for(&[1, 2]).await;
    worker.stop().await;
    new.conn().expect("DBSIZE", "0");
}

#[tokio::test(flavor = "multi_thread")]
async fn under_sentinel_from_a_primary_that_died() {
    let mut group = Sentinel::start();
    let (url, [old, new]) = (group.url(), &mut group.servers);
    assert_follows(url, "q", old, new, Server::kill).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn under_sentinel_from_a_primary_that_froze() {
    let mut group = Sentinel::start();
    let (url, [old, new]) = (group.url(), &mut group.servers);
    assert_follows(url, "q", old, new, |old| old.freeze()).await;
}

/// The client is only told of the node that fails.
async fn assert_follows_in_a_cluster(fail: fn(&mut Server)) {
    let mut cluster =
        Cluster::start_with(3, 1, || Server::builder().config("cluster-node-timeout 2000"));
    let name = cluster.queue_on(0);
    let (url, [old, new]) = (cluster.url(), cluster.nodes.get_disjoint_mut([0, 3]).unwrap());
    assert_follows(url, &name, old, new, fail).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_cluster_from_a_primary_that_died() {
    assert_follows_in_a_cluster(Server::kill).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_cluster_from_a_primary_that_froze() {
    assert_follows_in_a_cluster(|old| old.freeze()).await;
}
