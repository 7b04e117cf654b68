//! Which node serves a key.

mod cluster;
mod sentinel;

use std::collections::HashMap;
use std::sync::Arc;

use redis::{RedisError, RedisResult, Value};
use tokio::sync::watch;

use super::config::{Config, Deployment};
use super::connection::{Role, is_unknown_command};
use super::node::Node;
use crate::{Error, Result};
use cluster::Cluster;

pub(super) enum Topology {
    Server(Arc<Node>),
    /// The current primary.
    Sentinel(watch::Receiver<Arc<Node>>),
    Cluster(Arc<Cluster>),
}

impl Topology {
    pub async fn discover(config: &Arc<Config>) -> RedisResult<Self> {
        Ok(match &config.target.deployment {
            Deployment::Server => {
                Self::Server(Node::new(config, config.target.addresses[0].clone(), Role::Any))
            }
            Deployment::Sentinel { service } => {
                Self::Sentinel(sentinel::follow_primary(config, service).await?)
            }
            Deployment::Cluster => Self::Cluster(Cluster::discover(config).await?),
        })
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self, Self::Cluster(_))
    }

    /// As far as is known now. It never waits, so one node's outage delays no other's calls.
    pub fn get_node(&self, key: &[u8]) -> Arc<Node> {
        match self {
            Self::Cluster(cluster) => cluster.get_node(key),
            _ => self.get_any_node(),
        }
    }

    /// A node that was last known to be up.
    pub fn get_any_node(&self) -> Arc<Node> {
        match self {
            Self::Server(node) => node.clone(),
            Self::Sentinel(primary) => primary.borrow().clone(),
            Self::Cluster(cluster) => cluster.get_any_node(),
        }
    }

    /// Returns the primaries, and an error if some slots have none. In a cluster it queries the slot
    /// map, as no redirect would report a new primary.
    pub async fn list_primaries(&self) -> Result<(Vec<Arc<Node>>, Option<Error>)> {
        if let Self::Cluster(cluster) = self {
            return Ok(cluster.list_primaries().await?);
        }
        // Nor would one report that this server is only part of a cluster.
        let node = self.get_any_node();
        let hello: RedisResult<HashMap<String, Value>> = node.query(redis::cmd("HELLO")).await;
        let hello = hello
            .or_else(|it| if is_unknown_command(&it) { Ok(HashMap::new()) } else { Err(it) })?;
        if hello.get("mode") == Some(&Value::BulkString(b"cluster".into())) {
            return Err(Error::Clustered);
        }
        Ok((vec![node], None))
    }

    /// Learns from a call that failed on `node`. After an ASK, returns the importing node.
    pub fn record_failure(&self, node: &Node, cause: &RedisError) -> Option<Arc<Node>> {
        match self {
            Self::Cluster(cluster) => cluster.record_failure(node, cause),
            // The Sentinels are polled anyway.
            _ => None,
        }
    }
}
