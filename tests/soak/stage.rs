//! The servers, and what can befall them.

use std::thread::sleep;
use std::time::Duration;

use harness::{Cluster, Migration, Relay, Sentinel, Server, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use crate::history::{Failover, LEASE};
use crate::producer::QUEUES;
use crate::worker::Workers;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Topology {
    Server,
    Sentinel,
    Cluster,
    /// A cluster with a partitioned queue, which has a sequence of faults of its own.
    Partitions,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    KillWorker,
    /// For longer than a lease.
    FreezeWorker,
    /// Until its replica has taken over, if it has one.
    KillPrimary,
    FreezePrimary,
    /// For too short a time for a failover: a Sentinel, or else the primary.
    FreezeBriefly,
    /// The manual's procedure.
    PlannedFailover,
    Reshard,
    /// Breaks the clients' connections again and again, and on the relay in the middle of replies.
    CutReplies,
    /// Kills every connection each few milliseconds, so that kills race with reconnects.
    KillConnections,
    SlowLink,
}
use Fault::*;

impl Topology {
    pub fn faults(self) -> Vec<Fault> {
        let own: &[Fault] = match self {
            Self::Server => &[SlowLink],
            Self::Sentinel => &[FreezeBriefly, PlannedFailover],
            Self::Cluster | Self::Partitions => &[FreezeBriefly, PlannedFailover, Reshard],
        };
        [&[KillWorker, FreezeWorker, KillPrimary, FreezePrimary, CutReplies, KillConnections], own]
            .concat()
    }
}

pub enum Stage {
    /// The Rust clients reach it through the relay.
    Server(Box<[Server; 1]>, Relay),
    Sentinel(Box<Sentinel>),
    Cluster(Cluster),
}

impl Stage {
    pub fn start(topology: Topology) -> Self {
        let server = || {
            let durable = Server::builder().config("appendonly yes").config("appendfsync always");
            durable.config("cluster-node-timeout 3000").config("cluster-allow-replica-migration no")
        };
        match topology {
            Topology::Server => {
                let only = server().start();
                let relay = Relay::start(&only);
                Self::Server(Box::new([only]), relay)
            }
            Topology::Sentinel => Self::Sentinel(Box::new(Sentinel::start_with(1, server))),
            Topology::Cluster | Topology::Partitions => {
                Self::Cluster(Cluster::start_with(3, 1, server))
            }
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Server(_, relay) => relay.url(),
            Self::Sentinel(group) => group.url(),
            Self::Cluster(cluster) => cluster.url(),
        }
    }

    /// The second half are the partners of the first, if there are replicas.
    pub fn nodes(&self) -> &[Server] {
        match self {
            Self::Server(only, _) => &only[..],
            Self::Sentinel(group) => &group.servers,
            Self::Cluster(cluster) => &cluster.nodes,
        }
    }

    fn node_mut(&mut self, index: usize) -> &mut Server {
        match self {
            Self::Server(only, _) => &mut only[index],
            Self::Sentinel(group) => &mut group.servers[index],
            Self::Cluster(cluster) => &mut cluster.nodes[index],
        }
    }

    pub fn replicas(&self) -> u64 {
        u64::from(self.nodes().len() > 1)
    }

    fn partner(&self, node: usize) -> usize {
        (node + self.nodes().len() / 2) % self.nodes().len()
    }

    fn is_primary(&self, node: usize) -> bool {
        self.nodes()[node].is_primary()
    }

    /// Returns when all is well again, and says whether there was a failover.
    pub fn suffer(
        &mut self,
        fault: Fault,
        workers: &mut Workers,
        random: &mut fastrand::Rng,
    ) -> Option<Failover> {
        let (worker, queue) =
            (random.usize(..workers.processes.len()), QUEUES[random.usize(..QUEUES.len())]);
        let primary = match self {
            Self::Server(..) => 0,
            Self::Sentinel(group) => group.primary(),
            Self::Cluster(cluster) => cluster.owner(queue),
        };
        match (fault, &*self) {
            (KillWorker, _) => workers.replace(worker),
            (FreezeWorker, _) => {
                let pid = Pid::from_child(&workers.processes[worker]);
                kill_process(pid, Signal::STOP).unwrap();
                sleep(Duration::from_micros(LEASE * 5 / 4));
                kill_process(pid, Signal::CONT).unwrap();
            }
            (Reshard, Self::Cluster(cluster)) => {
                let others = (0..6).filter(|&node| node != primary && self.is_primary(node));
                let target = random.choice(others.collect::<Vec<_>>()).unwrap();
                let moving =
                    Migration::begin(&cluster.nodes[primary], &cluster.nodes[target], queue);
                let mut keys = [queue.to_owned(), format!("{queue}:dq")];
                random.shuffle(&mut keys);
                for key in keys {
                    moving.migrate(&key);
                    sleep(Duration::from_millis(100));
                }
                moving.end();
                self.nodes()[self.partner(target)].wait_in_step_with(&self.nodes()[target]);
            }
            (CutReplies, _) => self.cut_replies(primary, random),
            (KillConnections, _) => {
                let mut conn = self.nodes()[primary].conn();
                for _ in 0..300 {
                    conn.run("CLIENT KILL TYPE normal");
                    sleep(Duration::from_millis(3));
                }
            }
            (SlowLink, Self::Server(_, relay)) => {
                relay.throttle(30_000);
                sleep(Duration::from_micros(LEASE * 3 / 2));
                relay.throttle(0);
            }
            (FreezeBriefly, Self::Sentinel(group)) => freeze_briefly(&group.sentinels[0]),
            (FreezeBriefly, _) => freeze_briefly(&self.nodes()[primary]),
            (PlannedFailover, _) => {
                self.fail_over_without_loss(primary);
                return Some(Failover::Planned);
            }
            (KillPrimary | FreezePrimary, _) => {
                self.fail(primary, fault == KillPrimary);
                return (self.replicas() > 0).then_some(Failover::Unplanned);
            }
            (Reshard | SlowLink, _) => unreachable!("not a fault of this topology"),
        }
        None
    }

    fn cut_replies(&self, primary: usize, random: &mut fastrand::Rng) {
        for command in ["DQ.POP", "DQ.ACK", "DQ.PUSH"].repeat(3) {
            if let Self::Server(_, relay) = self {
                relay.cut_reply_to(command, random.usize(..40));
            }
            sleep(Duration::from_millis(100));
            self.nodes()[primary].conn().run("CLIENT KILL TYPE normal");
        }
    }

    fn fail_over_without_loss(&self, primary: usize) {
        let (old, heir) = (&self.nodes()[primary], &self.nodes()[self.partner(primary)]);
        match self {
            Self::Sentinel(group) => group.fail_over_without_loss(),
            // It pauses writes and waits for the replica by itself.
            _ => heir.conn().expect("CLUSTER FAILOVER", "OK"),
        }
        wait_until("the old primary is a replica", || heir.is_primary() && !old.is_primary());
        old.wait_in_step_with(heir);
        self.wait_settled();
    }

    fn fail(&mut self, primary: usize, kill: bool) {
        let heir = self.partner(primary);
        if kill {
            self.node_mut(primary).kill()
        } else {
            self.nodes()[primary].freeze()
        }
        match heir == primary {
            true => sleep(Duration::from_millis(if kill { 100 } else { 1500 })),
            false => wait_until("the replica takes over", || self.is_primary(heir)),
        }
        if kill {
            self.node_mut(primary).restart()
        } else {
            self.nodes()[primary].thaw()
        }
        if heir != primary {
            self.nodes()[primary].wait_in_step_with(&self.nodes()[heir]);
        }
        self.wait_settled();
    }

    fn wait_settled(&self) {
        match self {
            Self::Server(..) => {}
            Self::Sentinel(group) => group.wait_settled(),
            Self::Cluster(cluster) => cluster.wait_settled(3),
        }
    }

    pub fn keys(&self) -> u64 {
        let primaries = (0..self.nodes().len()).filter(|&node| self.is_primary(node));
        primaries.map(|node| self.nodes()[node].conn().get::<u64>("DBSIZE")).sum()
    }

    /// For each node, without the buffers of its connections and files.
    pub fn memory(&self) -> Vec<u64> {
        let buffers =
            ["total_replication_buffers", "clients_normal", "aof_buffer", "cluster_links"];
        let memory = |node: &Server| {
            let mut conn = node.conn();
            conn.run("CONFIG RESETSTAT");
            conn.run("SLOWLOG RESET");
            let info: redis::InfoDict = conn.get("INFO memory");
            let buffers =
                buffers.iter().map(|name| info.get::<u64>(&format!("mem_{name}")).unwrap());
            info.get::<u64>("used_memory").unwrap().saturating_sub(buffers.sum())
        };
        self.nodes().iter().map(memory).collect()
    }

    /// The most that any node has grown by.
    pub fn memory_over(&self, before: &[u64]) -> u64 {
        // Closed connections are freed in the server's next cron run.
        sleep(Duration::from_millis(500));
        self.memory()
            .iter()
            .zip(before)
            .map(|(now, before)| now.saturating_sub(*before))
            .max()
            .unwrap()
    }
}

/// For longer than the workers' clients wait for a reply.
fn freeze_briefly(server: &Server) {
    server.freeze();
    sleep(Duration::from_millis(1500));
    server.thaw();
}
