//! A cluster's slot map.
//!
//! The `redis` crate's cluster connection is not used: it connects to every node, and resends
//! commands by itself, out of order and without reporting it.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::select_ok;
use redis::cluster_routing::Slot;
use redis::{ConnectionAddr, FromRedisValue, RedisError, RedisResult, Value};

use crate::Error;
use crate::transport::config::Config;
use crate::transport::connection::Role;
use crate::transport::node::Node;
use crate::transport::runtime::{sleep, spawn_in_background};

const SLOT_COUNT: usize = 16384;
/// How long a node has to return the map before the next is queried as well.
const HEDGE_DELAY: Duration = Duration::from_millis(200);
const MIN_REFRESH_INTERVAL: Duration = Duration::from_millis(100);

pub(in crate::transport) struct Cluster {
    config: Arc<Config>,
    map: Mutex<SlotMap>,
    /// Held by the one task that refreshes the map after a failure.
    refresh_lock: Arc<tokio::sync::Mutex<()>>,
}

struct SlotMap {
    /// By address: the seeds, and every primary and replica. Any may be the last that answers.
    nodes: HashMap<String, Arc<Node>>,
    owners: HashMap<Slot, Arc<Node>>,
    /// The node that returned the map.
    source: Arc<Node>,
}

impl Cluster {
    pub async fn discover(config: &Arc<Config>) -> RedisResult<Arc<Self>> {
        let seeds = config.target.addresses.iter();
        let nodes: HashMap<_, _> = seeds
            .map(|seed| (seed.to_string(), Node::new(config, seed.clone(), Role::Any)))
            .collect();
        let source = nodes[&config.target.addresses[0].to_string()].clone();
        let map = Mutex::new(SlotMap { nodes, owners: HashMap::new(), source });
        let cluster = Arc::new(Self { config: config.clone(), map, refresh_lock: Arc::default() });
        cluster.refresh().await?;
        Ok(cluster)
    }

    fn lock(&self) -> MutexGuard<'_, SlotMap> {
        self.map.lock().expect("no holder panics")
    }

    pub fn get_node(&self, key: &[u8]) -> Arc<Node> {
        let map = self.lock();
        // For a slot that has no owner here, any node redirects the call or reports it as down.
        map.owners.get(&Slot::for_key(key)).unwrap_or(&map.source).clone()
    }

    pub fn get_any_node(&self) -> Arc<Node> {
        self.lock().source.clone()
    }

    pub async fn list_primaries(&self) -> RedisResult<(Vec<Arc<Node>>, Option<Error>)> {
        self.refresh().await?;
        let map = self.lock();
        let primaries: HashMap<_, _> =
            map.owners.values().map(|it| (Arc::as_ptr(it), it)).collect();
        let gap = (map.owners.len() < SLOT_COUNT).then(|| {
            let missing_count = SLOT_COUNT - map.owners.len();
            let message = format!("{missing_count} slots have no primary with a known address");
            Error::Unavailable(io::Error::other(message).into())
        });
        Ok((primaries.into_values().cloned().collect(), gap))
    }

    /// After an ASK, returns the importing node.
    pub fn record_failure(self: &Arc<Self>, node: &Node, cause: &RedisError) -> Option<Arc<Node>> {
        if let Some((slot, target)) = self.parse_redirect(node, cause) {
            if cause.code() == Some("ASK") {
                return Some(target);
            }
            self.lock().owners.insert(slot, target);
        }
        if let Ok(guard) = self.refresh_lock.clone().try_lock_owned() {
            let cluster = self.clone();
            spawn_in_background(async move {
                // If this fails, the next call that fails starts another.
                _ = cluster.refresh().await;
                drop(cluster);
                sleep(MIN_REFRESH_INTERVAL).await;
                drop(guard);
            });
        }
        None
    }

    fn parse_redirect(&self, source: &Node, cause: &RedisError) -> Option<(Slot, Arc<Node>)> {
        let (address, slot) = cause.redirect_node()?;
        let (host, port) = address.rsplit_once(':')?;
        Some((Slot::new(slot)?, self.get_node_at(parse_address(host, port.parse().ok()?, source)?)))
    }

    fn get_node_at(&self, address: ConnectionAddr) -> Arc<Node> {
        let name = address.to_string();
        let create = || Node::new(&self.config, address, Role::Any);
        self.lock().nodes.entry(name).or_insert_with(create).clone()
    }

    /// Queries the nodes in random order, without waiting for one that is unresponsive.
    async fn refresh(&self) -> RedisResult<()> {
        let mut nodes: Vec<_> = self.lock().nodes.values().cloned().collect();
        fastrand::shuffle(&mut nodes);
        let queries = nodes.into_iter().zip(0..).map(|(node, index)| {
            Box::pin(async move {
                sleep(HEDGE_DELAY * index).await;
                self.query_map(node).await
            })
        });
        let map = select_ok(queries).await?.0;
        // The old map is freed once the lock is released.
        let _old = std::mem::replace(&mut *self.lock(), map);
        Ok(())
    }

    async fn query_map(&self, source: Arc<Node>) -> RedisResult<SlotMap> {
        let ranges: Vec<Vec<Value>> =
            source.query(redis::cmd("CLUSTER").arg("SLOTS").take()).await?;
        let seeds = self.config.target.addresses.iter();
        let mut nodes: Vec<_> = seeds.map(|seed| self.get_node_at(seed.clone())).collect();
        let mut owners = HashMap::new();
        for range in ranges {
            // A range is its first and last slot, its primary, and then its replicas.
            let [first, last, servers @ ..] = &range[..] else { continue };
            let slots = u16::from_redis_value_ref(first)?..=u16::from_redis_value_ref(last)?;
            let addresses = servers.iter().map(|server| parse_server(server, &source));
            let servers: Vec<_> = addresses.map(|it| Some(self.get_node_at(it?))).collect();
            if let Some(Some(primary)) = servers.first() {
                owners.extend(slots.filter_map(Slot::new).map(|slot| (slot, primary.clone())));
            }
            nodes.extend(servers.into_iter().flatten());
        }
        // A node that was removed from its cluster keeps running, with an empty map.
        if owners.is_empty() {
            let message = format!("{} knows no node that serves a slot", source.address);
            return Err(io::Error::other(message).into());
        }
        let nodes = nodes.into_iter().map(|node| (node.address.to_string(), node)).collect();
        Ok(SlotMap { nodes, owners, source })
    }
}

/// Parses a server of a CLUSTER SLOTS reply, which starts with its host and port.
fn parse_server(server: &Value, source: &Node) -> Option<ConnectionAddr> {
    let [host, port, ..] = server.as_sequence()? else { return None };
    let host = Option::<String>::from_redis_value_ref(host).ok()?.unwrap_or_default();
    parse_address(&host, u16::from_redis_value_ref(port).ok()?, source)
}

/// An empty host is that of `source`, and `?` or the port 0 an address that is not known.
fn parse_address(host: &str, port: u16, source: &Node) -> Option<ConnectionAddr> {
    match (host, port, &source.address) {
        ("?", ..) | (_, 0, _) => None,
        ("", _, ConnectionAddr::Tcp(host, _)) => Some(ConnectionAddr::Tcp(host.clone(), port)),
        _ => Some(ConnectionAddr::Tcp(host.trim_matches(['[', ']']).into(), port)),
    }
}
