//! A partitioned queue on a cluster that gains a node, is rebalanced and loses a primary, with no
//! change to its clients.

use std::time::Duration;

use anyhow::{Result, ensure};
use harness::{Migration, Server, wait_until};
use redis_dq::{CancellationToken, Client, Queue};
use tokio::task::{JoinSet, block_in_place};

use crate::client_producer::push_job;
use crate::history::{Event, Failover, History, micros};
use crate::stage::{Stage, Topology};
use crate::worker::Workers;

const GROUP_COUNT: usize = 16;
const PUSH_INTERVAL: Duration = Duration::from_millis(40);

pub async fn open_queue(client: &Client) -> Result<Queue<u64>> {
    Ok(client.partitioned_queue("soak", 16).await?)
}

/// If `is_short`, only the slots of four partitions move, rather than a quarter of all.
pub async fn soak(is_short: bool) -> Result<Vec<Event>> {
    let Stage::Cluster(mut cluster) = Stage::start(Topology::Cluster) else { unreachable!() };
    let (history, stop) = (History::default(), CancellationToken::new());
    let queue = open_queue(&Client::connect(cluster.url()).await?).await?;
    let workers =
        Workers::start(&["--work-for", &cluster.url(), "--topology", "partitions"], &history);
    // One task for each group, so that its versions are in its order, and as many without a group.
    let groups = (0..GROUP_COUNT).flat_map(|number| [Some(format!("group:{number}")), None]);
    let producers = JoinSet::from_iter(
        groups.map(|group| produce(queue.clone(), group, history.clone(), stop.clone())),
    );

    let from = micros();
    let added = block_in_place(|| {
        let added = cluster.add_primary(Server::builder().config("cluster-node-timeout 3000"));
        if !is_short {
            cluster.rebalance();
            return added;
        }
        for partition in queue.partitions().iter().step_by(4) {
            let migration = Migration::begin(
                &cluster.nodes[cluster.owner(partition.name())],
                &added,
                partition.name(),
            );
            migration.migrate_all();
            migration.end();
        }
        added
    });
    history.add(Event::Fault { from, to: micros(), failover: None });
    let count_acks = || added.conn().info::<u64>("dq_acked");
    block_in_place(|| wait_until("the new node has work", || count_acks() > 100));

    let from = micros();
    block_in_place(|| {
        cluster.nodes[0].kill();
        wait_until("its replica takes over", || cluster.nodes[3].is_primary());
        wait_until("that has work", || cluster.nodes[3].conn().info::<u64>("dq_acked") > 100);
    });
    history.add(Event::Fault { from, to: micros(), failover: Some(Failover::Unplanned) });

    stop.cancel();
    producers.join_all().await.into_iter().collect::<Result<()>>()?;
    // A job that stays is for the checker to report.
    for _ in 0..600 {
        let stats = queue.stats().await?;
        ensure!(stats.dead == 0, "a job is dead");
        if stats.delayed + stats.due + stats.held + stats.leased == 0 {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    drop(workers);
    Ok(history.take())
}

async fn produce(
    queue: Queue<u64>,
    group: Option<String>,
    history: History,
    stop: CancellationToken,
) -> Result<()> {
    while !stop.is_cancelled() {
        push_job(&queue, group.clone(), &history).await?;
        tokio::time::sleep(PUSH_INTERVAL).await;
    }
    Ok(())
}
