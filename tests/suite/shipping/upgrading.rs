//! Follows `docs/upgrading.md`. The release to start from is this one, or the library in
//! `DQ_OLD_MODULE`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use harness::{Builder, Cluster, Job, Sentinel, Server, module_path, wait_until};
use redis_dq::Client;
use tempfile::TempDir;
use tokio::sync::watch;

use super::procedure::Procedure;
use crate::support::*;

/// Where every node of a test loads the library from.
struct Installation(TempDir);

fn old_module() -> PathBuf {
    std::env::var_os("DQ_OLD_MODULE").map_or_else(|| module_path().into(), PathBuf::from)
}

impl Installation {
    fn of(library: &Path) -> Self {
        let installation = Self(TempDir::new().unwrap());
        installation.install(library);
        installation
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("libdq.so")
    }

    fn install(&self, library: &Path) {
        output_of(Command::new("install").args(["-m", "755"]).arg(library).arg(self.path()));
    }

    /// With neither AOF nor snapshots, which is the hardest case.
    fn node(&self) -> Builder {
        Server::builder().without_module().config(format!("loadmodule {:?}", self.path()))
    }
}

fn restart(node: &mut Server, manual: &Procedure) {
    let error = node.conn().try_get::<()>(manual.line("SHUTDOWN SAVE", &[])).unwrap_err();
    assert!(error.is_connection_dropped(), "{error}");
    node.restart();
}

fn assert_upgraded(node: &Server) {
    let commands: Vec<String> = node.conn().get("COMMAND LIST FILTERBY MODULE dq");
    assert!(commands.contains(&"dq.queues".into()));
    #[cfg(target_os = "linux")]
    {
        let mapped = std::fs::read_to_string(format!("/proc/{}/maps", node.pid())).unwrap();
        assert!(mapped.contains("libdq.so") && !mapped.contains("libdq.so (deleted)"));
    }
}

/// Pushes one job after another, through the Rust client, until it is stopped.
struct Producer {
    state: Arc<ProducerState>,
    thread: JoinHandle<()>,
    /// Leased before the upgrade.
    running: Job,
}

#[derive(Default)]
struct ProducerState {
    queue: String,
    /// Changing it stands for a host name that now leads to another server.
    url: watch::Sender<String>,
    confirmed: AtomicUsize,
    stop: AtomicBool,
}

impl Producer {
    fn start(url: String, primary: &Server, queue: &str) -> Self {
        let mut c = primary.conn();
        push(&mut c, format!("{queue} x ID running ATTEMPTS 3"));
        let running = c.pop_one(format!("{queue} LEASE 1h"));
        let url = watch::Sender::new(url);
        let state = Arc::new(ProducerState { queue: queue.into(), url, ..Default::default() });
        let shared = state.clone();
        let producer = Self { state, thread: thread::spawn(move || produce(&shared)), running };
        producer.wait_for_more();
        producer
    }

    fn wait_for_more(&self) {
        let goal = self.state.confirmed.load(SeqCst) + 20;
        wait_until("the producer goes on", || self.state.confirmed.load(SeqCst) >= goal);
    }

    fn assert_nothing_is_lost(self, primary: &Server) {
        self.wait_for_more();
        self.state.stop.store(true, SeqCst);
        self.thread.join().unwrap();
        let (mut c, queue) = (primary.conn(), &self.state.queue);
        c.expect(format!("DQ.ACK {queue} {}", self.running.receipt), "1");
        let batches = std::iter::repeat_with(|| c.pop(format!("{queue} COUNT 1000")));
        let jobs = batches.take_while(|jobs| !jobs.is_empty()).flatten();
        let mut found: Vec<usize> = jobs.map(|job| job.payload.parse().unwrap()).collect();
        found.sort();
        assert!(found.into_iter().eq(0..self.state.confirmed.load(SeqCst)));
    }
}

#[tokio::main(flavor = "current_thread")]
async fn produce(state: &ProducerState) {
    let connect = async || {
        let url = state.url.borrow().clone();
        Client::connect(url).await.unwrap().queue::<usize>(&state.queue)
    };
    let (mut moves, mut queue) = (state.url.subscribe(), connect().await);
    while !state.stop.load(SeqCst) && state.confirmed.load(SeqCst) < 100_000 {
        let number = state.confirmed.load(SeqCst);
        tokio::select! {
            pushed = queue.push(&number).id(number.to_string()).into_future() => {
                pushed.unwrap();
                state.confirmed.fetch_add(1, SeqCst);
            }
            _ = moves.changed() => queue = connect().await,
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

#[test]
fn a_single_server() {
    let manual = Procedure::of("upgrading.md", "A single server");
    let installation = Installation::of(&old_module());
    let mut server = installation.node().start();
    let producer = Producer::start(server.url(), &server, "q");
    installation.install(module_path());
    producer.wait_for_more();
    restart(&mut server, &manual);
    assert_upgraded(&server);
    producer.assert_nothing_is_lost(&server);
}

#[test]
fn a_primary_with_replicas_by_a_restart_or_by_a_failover() {
    let manual = Procedure::of("upgrading.md", "A primary with replicas");
    for fails_over in [false, true] {
        let installation = Installation::of(&old_module());
        let mut primary = installation.node().start();
        let mut replicas = [(); 2].map(|()| primary.replica(installation.node()));
        let producer = Producer::start(primary.url(), &primary, "q");
        installation.install(module_path());
        for replica in &mut replicas {
            restart(replica, &manual);
            replica.wait_in_step_with(&primary);
        }
        let [heir, other] = &replicas;
        if fails_over {
            let port = heir.port().to_string();
            let address = [("<host>", "127.0.0.1"), ("<port>", &port)];
            // A replica counts as online only once it has acknowledged something.
            let failover = manual.line("FAILOVER TO <host> <port>", &address);
            wait_until("it fails over", || primary.conn().try_get::<()>(&failover).is_ok());
            wait_until("the roles are swapped", || heir.is_primary());
            producer.state.url.send_replace(heir.url());
            other.conn().run(manual.line("REPLICAOF <host> <port>", &address));
            for node in [&primary, heir, other] {
                manual.run(&mut node.conn(), "CONFIG REWRITE");
            }
        }
        restart(&mut primary, &manual);

        let (leader, follower) = if fails_over { (heir, &primary) } else { (&primary, heir) };
        producer.assert_nothing_is_lost(leader);
        for node in [follower, other] {
            node.wait_in_step_with(leader);
            assert_eq!(node.conn().digest(), leader.conn().digest());
        }
        [&primary, heir, other].into_iter().for_each(assert_upgraded);
    }
}

/// Pushes as most Sentinel clients do, which stay with a server until it gives an error. Returns
/// how many pushes that server confirmed.
fn push_until_refused(server: &Server) -> JoinHandle<usize> {
    let mut c = server.conn();
    thread::spawn(move || {
        let is_confirmed = |_: &usize| {
            thread::sleep(Duration::from_millis(2));
            c.try_get::<()>("DQ.PUSH other x").is_ok()
        };
        (0..100_000).take_while(is_confirmed).count()
    })
}

#[test]
fn under_sentinel() {
    let manual = Procedure::of("upgrading.md", "Sentinel");
    let installation = Installation::of(&old_module());
    let mut group = Sentinel::start_with(1, || installation.node());
    let producer = Producer::start(group.url(), &group.servers[0], "q");
    installation.install(module_path());
    restart(&mut group.servers[1], &manual);
    group.wait_settled();

    let other_producer = push_until_refused(&group.servers[0]);
    let failover = manual.line("SENTINEL FAILOVER <service>", &[("<service>", Sentinel::SERVICE)]);
    let [old, heir] = &group.servers;
    wait_until("Sentinel fails over", || {
        manual.run(&mut old.conn(), "CLIENT PAUSE 30000 WRITE");
        heir.wait_in_step_with(old);
        group.sentinels[0].conn().try_get::<()>(&failover).is_ok()
    });
    wait_until("Sentinel names the new primary", || group.primary() == 1);
    let port = heir.port().to_string();
    let follow =
        manual.line("REPLICAOF <host> <port>", &[("<host>", "127.0.0.1"), ("<port>", &port)]);
    for line in [&follow, &manual.line("CLIENT UNPAUSE", &[]), &manual.line("CONFIG REWRITE", &[])]
    {
        // Sentinel closes every connection to a server whose role it changes.
        wait_until("the old primary takes it", || old.conn().try_get::<()>(line).is_ok());
    }
    let [old, heir] = &mut group.servers;
    old.wait_in_step_with(heir);
    restart(old, &manual);

    let confirmed = other_producer.join().unwrap();
    assert!(heir.conn().field::<usize>("DQ.STATS other", "due") >= confirmed);
    producer.assert_nothing_is_lost(heir);
    old.wait_in_step_with(heir);
    group.servers.iter().for_each(assert_upgraded);
}

#[test]
fn a_cluster() {
    let manual = Procedure::of("upgrading.md", "A cluster");
    let installation = Installation::of(&old_module());
    let mut cluster = Cluster::start_with(3, 1, || installation.node());
    let producers = [0, 1, 2]
        .map(|node| Producer::start(cluster.url(), &cluster.nodes[node], &cluster.queue_on(node)));
    installation.install(module_path());
    for shard in 0..3 {
        restart(&mut cluster.nodes[shard + 3], &manual);
        cluster.nodes[shard + 3].wait_in_step_with(&cluster.nodes[shard]);
        cluster.wait_settled(3);
        wait_until("every node is linked to every other", || {
            let known =
                |node: &Server| node.conn().get::<String>(manual.line("CLUSTER NODES", &[]));
            !cluster.nodes.iter().any(|node| known(node).contains("disconnected"))
        });
        let [old, heir] = cluster.nodes.get_disjoint_mut([shard, shard + 3]).unwrap();
        manual.run(&mut heir.conn(), "CLUSTER FAILOVER");
        wait_until("the roles are swapped", || heir.is_primary());
        old.wait_in_step_with(heir);
        restart(old, &manual);
        cluster.wait_settled(3);
    }
    for (producer, primary) in producers.into_iter().zip(&cluster.nodes[3..]) {
        producer.assert_nothing_is_lost(primary);
    }
    cluster.nodes.iter().for_each(assert_upgraded);
}
