//! What a client's work on one node of a cluster means for the others.

use harness::{Cluster, SLACK_MS, Server, now_ms, wait_until};
use redis_dq::Client;
use tokio::time::sleep;

use super::{Running, ms, soon};
use crate::support::assert_on_time;

#[tokio::test(flavor = "multi_thread")]
async fn queues_on_other_nodes_do_not_notice_a_frozen_one() {
    let cluster = Cluster::start(3);
    let client = Client::builder(cluster.url()).timeout(ms(2000)).connect().await.unwrap();
    let [frozen, healthy] = [0, 1].map(|node| client.queue::<u64>(cluster.queue_on(node)));
    let worker = healthy.consumer().lease(ms(3000)).worker(async |_| {
        sleep(ms(3500)).await;
        Ok(())
    });
    let worker = Running::new(worker.concurrency(100));
    frozen.push(&0).await.unwrap();
    cluster.nodes[0].freeze();

    let mut stuck = Vec::new();
    for payload in 0..50 {
        let frozen = frozen.clone();
        stuck.push(tokio::spawn(async move { frozen.push(&payload).await }));
        let start = now_ms();
        soon(healthy.push(&payload).attempts(1)).await.unwrap();
        assert_on_time(start);
        sleep(ms(100)).await;
    }
    let mut c = cluster.nodes[1].conn();
    wait_until("all are settled", || c.info::<u64>("dq_acked") + c.info::<u64>("dq_dead") == 50);
    assert_eq!(c.info::<u64>("dq_acked"), 50);
    worker.stop().await;

    cluster.nodes[0].thaw();
    for push in stuck {
        soon(push).await.unwrap().unwrap();
    }
    assert_eq!(frozen.stats().await.unwrap().due, 51);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_seed_holds_up_no_new_client() {
    let cluster = Cluster::start(2);
    let name = cluster.queue_on(1);
    let url = format!("{},{}", cluster.url(), cluster.nodes[1].address());
    cluster.nodes[0].freeze();
    let start = now_ms();
    soon(Client::connect(url)).await.unwrap().queue::<u64>(name).push(&1).await.unwrap();
    assert!(now_ms() - start <= 500 + SLACK_MS);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pop_connects_to_its_node_alone_and_idle_connections_close() {
    let cluster = Cluster::start(3);
    let client = Client::connect(cluster.url()).await.unwrap();
    let q = client.queue::<u64>(cluster.queue_on(1));
    let workers: Vec<_> = (0..100).map(|_| Running::reporting(&q).0).collect();
    cluster.nodes[1].wait_for_blocked(100);
    let clients = [0, 1, 2].map(|node| cluster.nodes[node].clients());
    assert!(clients[0] <= 3 && clients[1] <= 103 && clients[2] <= 3, "{clients:?}");

    for worker in workers {
        worker.stop().await;
    }
    wait_until("all are closed", || cluster.nodes.iter().all(|node| node.clients() == 0));
    q.push(&1).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_builder_can_map_the_addresses_that_nodes_announce() {
    let cluster = Cluster::start(1);
    let (node, unused) = (&cluster.nodes[0], harness::Port::reserve());
    node.conn().run(format!("CONFIG SET cluster-announce-port {}", unused.number));
    node.conn().run("CONFIG SET cluster-announce-ip 127.0.0.1");
    let [announced, reachable] = [unused.number, node.port()].map(|port| ("127.0.0.1", port));
    super::assert_builder_works(Client::builder(cluster.url()).map_address(announced, reachable))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_seed_that_was_removed_from_its_cluster_does_not_hide_the_others() {
    let cluster = Cluster::start(2);
    let [removed, remaining] = [0, 1].map(|index| &cluster.nodes[index]);
    let name = cluster.queue_on(0);
    let client = Client::connect(cluster.url()).await.unwrap();
    // What `redis-cli --cluster del-node` does, once the slots have moved.
    remaining.conn().run(format!("CLUSTER FORGET {}", cluster.id(0)));
    removed.conn().run("CLUSTER RESET SOFT");
    remaining.conn().run("CLUSTER ADDSLOTSRANGE 0 8191");

    soon(client.queue::<u64>(&name).push(&1)).await.unwrap();
    let both_seeds = format!("{},{}", cluster.url(), remaining.address());
    for _ in 0..10 {
        for client in [&client, &Client::connect(&both_seeds).await.unwrap()] {
            assert_eq!(soon(client.queues()).await.unwrap(), [name.as_str()]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn slots_without_an_owner_are_reported_as_a_gap() {
    let cluster =
        Cluster::start_with(1, 0, || Server::builder().config("cluster-require-full-coverage no"));
    let builder = Client::builder(cluster.url()).retry_for(ms(100));
    let client = builder.connect().await.unwrap();
    client.queue::<u64>("q").push(&1).await.unwrap();
    cluster.nodes[0].conn().run("CLUSTER DELSLOTSRANGE 0 9");

    let (names, errors) = client.reachable_queues().await.unwrap();
    assert_eq!(names, ["q"]);
    assert!(matches!(&errors[..], [gap] if gap.to_string().contains("10 slots")), "{errors:?}");
    assert!(client.queues().await.is_err());
}
