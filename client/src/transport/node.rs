//! The connections to one server. Each is opened when it is needed.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use redis::{Cmd, ConnectionAddr, FromRedisValue, RedisResult};
use tokio_util::sync::CancellationToken;

use super::config::Config;
use super::connection::{ConnectOptions, Connection, Role};
use super::runtime;

/// Which connection a call uses. A reply waits for all before it on its connection, so what can be
/// large or slow is kept apart from what cannot wait.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ConnectionClass {
    /// Small commands with small replies, such as renewals and acks.
    Urgent,
    /// Commands that can be large, and keep their order.
    Writes,
    /// Reads whose replies can be large.
    Reads,
    /// Pops that do not block. Those of one consumer keep their order.
    Pops,
    /// Commands that go to every primary. It runs in the background.
    Listing,
    /// Queries of the topology. It runs in the background, so that no busy runtime delays those.
    Topology,
    /// A connection for each call.
    Blocking,
}

const CLASS_COUNT: usize = ConnectionClass::Blocking as usize + 1;

pub(super) struct Node {
    pub address: ConnectionAddr,
    config: Arc<Config>,
    role: Role,
    /// By class: the one shared connection, or for `Blocking` those that are not in use. The latest
    /// is used first, so that the others become idle and close.
    connections: Mutex<[Vec<Connection>; CLASS_COUNT]>,
    retired: CancellationToken,
}

impl Node {
    pub fn new(config: &Arc<Config>, address: ConnectionAddr, role: Role) -> Arc<Self> {
        let (connections, retired) = Default::default();
        Arc::new(Self { address, config: config.clone(), role, connections, retired })
    }

    fn lock(&self) -> MutexGuard<'_, [Vec<Connection>; CLASS_COUNT]> {
        self.connections.lock().expect("no holder panics")
    }

    /// Returns a connection that is ready. One of the class `Blocking` is the caller's alone.
    pub async fn connect(&self, class: ConnectionClass) -> RedisResult<Connection> {
        let (connection, task) = {
            let connections = &mut self.lock()[class as usize];
            let open = std::iter::from_fn(|| connections.pop()).find(Connection::claim);
            let (connection, task) = open.map(|open| (open, None)).unwrap_or_else(|| {
                let options = ConnectOptions {
                    config: self.config.clone(),
                    address: self.address.clone(),
                    role: self.role,
                };
                let (connection, task) = Connection::open(options, self.retired.child_token());
                (connection, Some(Box::pin(task)))
            });
            connections.extend((class != ConnectionClass::Blocking).then(|| connection.clone()));
            (connection, task)
        };
        match (task, class) {
            (Some(task), ConnectionClass::Listing | ConnectionClass::Topology) => {
                runtime::spawn_in_background(task);
            }
            (Some(task), _) => runtime::spawn(task),
            (None, _) => {}
        }
        connection.wait_until_ready().await?;
        Ok(connection)
    }

    /// Keeps a connection of the class `Blocking` for the next such call.
    pub fn release(&self, connection: Connection) {
        self.lock()[ConnectionClass::Blocking as usize].push(connection);
    }

    /// Sends a small command once.
    pub async fn query<R: FromRedisValue>(&self, command: Cmd) -> RedisResult<R> {
        let connection = self.connect(ConnectionClass::Topology).await?;
        Ok(R::from_redis_value(connection.send(&command, Duration::ZERO).await?)?)
    }

    /// Makes later calls connect anew. Calls that are in progress finish.
    pub fn discard_connections(&self) {
        self.lock().iter_mut().for_each(|class| class.retain(Connection::is_connecting));
    }

    /// Resets every connection at once, and opens no more.
    pub fn retire(&self) {
        self.retired.cancel();
    }
}
