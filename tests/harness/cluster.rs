use std::process::Command;
use std::sync::LazyLock;

use crate::{Builder, Server, cli_program, wait_until};

const SLOTS: usize = 16384;

/// Redis 8.12 starts a node without TLS only with this off. Earlier servers do not know it.
const PROTECTED_BUS: &str = "cluster-bus-port-protected-mode";

fn start_node(node: Builder) -> Server {
    static HAS_PROTECTED_BUS: LazyLock<bool> = LazyLock::new(|| {
        let settings: Vec<String> =
            Server::start().conn().get(format!("CONFIG GET {PROTECTED_BUS}"));
        !settings.is_empty()
    });
    let node = node.config("cluster-enabled yes");
    if *HAS_PROTECTED_BUS { node.config(format!("{PROTECTED_BUS} no")) } else { node }.start()
}

/// A Redis Cluster on loopback.
pub struct Cluster {
    /// The primaries as started, then their replicas, if any, in the same order.
    pub nodes: Vec<Server>,
}

impl Cluster {
    pub fn start(primaries: usize) -> Self {
        Self::start_with(primaries, 0, Server::builder)
    }

    /// Gives each primary `replicas` replicas, and starts every node from `node`.
    pub fn start_with(primaries: usize, replicas: usize, node: impl Fn() -> Builder) -> Self {
        let nodes: Vec<_> = (0..primaries * (1 + replicas)).map(|_| start_node(node())).collect();
        for (index, node) in nodes.iter().enumerate() {
            let mut conn = node.conn();
            conn.run(format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            if index < primaries {
                let (first, end) = (SLOTS * index / primaries, SLOTS * (index + 1) / primaries);
                conn.run(format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1));
            }
            for other in &nodes[..index] {
                let bus: u16 = other.conn().field("CONFIG GET cluster-port", "cluster-port");
                conn.run(format!("CLUSTER MEET 127.0.0.1 {} {bus}", other.port()));
            }
        }
        let cluster = Self { nodes };
        for (index, replica) in cluster.nodes.iter().enumerate().skip(primaries) {
            let follow = format!("CLUSTER REPLICATE {}", cluster.id(index % primaries));
            wait_until("the replica knows its primary", || {
                replica.conn().try_get::<()>(&follow).is_ok()
            });
            replica.wait_in_step_with(&cluster.nodes[index % primaries]);
        }
        cluster.wait_settled(primaries * replicas);
        cluster
    }

    /// Returns once every node sees all others as healthy, and this many of them as replicas.
    pub fn wait_settled(&self, replicas: usize) {
        for node in &self.nodes {
            let mut conn = node.conn();
            wait_until("every node knows the whole cluster", || {
                let known: String = conn.get("CLUSTER NODES");
                let info: String = conn.get("CLUSTER INFO");
                info.contains("cluster_state:ok")
                    && info.contains(&format!("cluster_slots_assigned:{SLOTS}"))
                    && !known.contains("handshake")
                    && !known.contains("fail")
                    && known.lines().count() == self.nodes.len()
                    && known.matches("slave").count() == replicas
            });
        }
    }

    /// Names the first node alone.
    pub fn url(&self) -> String {
        format!("redis+cluster://{}", self.nodes[0].address())
    }

    pub fn id(&self, node: usize) -> String {
        self.nodes[node].conn().get("CLUSTER MYID")
    }

    /// Moves the first `slots` slots of one primary to another, as an operator does.
    pub fn reshard(&self, from: usize, to: usize, slots: usize) {
        let output = Command::new(cli_program())
            .args(["--cluster", "reshard", &self.nodes[from].address(), "--cluster-yes"])
            .args(["--cluster-from", &self.id(from), "--cluster-to", &self.id(to)])
            .args(["--cluster-slots", &slots.to_string()])
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }

    /// Starts a node that has no slots yet.
    pub fn add_primary(&self, node: Builder) -> Server {
        let node = start_node(node);
        let bus: u16 = self.nodes[0].conn().field("CONFIG GET cluster-port", "cluster-port");
        node.conn().run(format!("CLUSTER MEET 127.0.0.1 {} {bus}", self.nodes[0].port()));
        for known in self.nodes.iter().chain([&node]) {
            wait_until("every node knows the others and their roles", || {
                let nodes: String = known.conn().get("CLUSTER NODES");
                let replica_count = self.nodes.iter().filter(|it| !it.is_primary()).count();
                nodes.lines().count() == self.nodes.len() + 1
                    && !nodes.contains("handshake")
                    && nodes.matches("slave").count() == replica_count
                    && known.conn().get::<String>("CLUSTER INFO").contains("cluster_state:ok")
            });
        }
        node
    }

    /// Gives each primary an equal share of the slots, as an operator does.
    pub fn rebalance(&self) {
        let output = Command::new(cli_program())
            .args([
                "--cluster",
                "rebalance",
                &self.nodes[0].address(),
                "--cluster-use-empty-masters",
            ])
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }

    /// The name of a queue that this node serves.
    pub fn queue_on(&self, node: usize) -> String {
        (0..).map(|n| format!("q{n}")).find(|name| self.owner(name) == node).unwrap()
    }

    /// The index of the running node that serves `key`.
    pub fn owner(&self, key: &str) -> usize {
        let serves = |node: &Server| {
            crate::Conn::open(&node.url())
                .and_then(|mut conn| redis::cmd("EXISTS").arg(key).exec(&mut conn.0))
                .is_ok()
        };
        self.nodes.iter().position(serves).expect("no node serves the key")
    }
}
