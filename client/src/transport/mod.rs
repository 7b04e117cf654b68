//! Gets a command to the node that serves its key, and its reply back, through outages.
//! Nothing here knows DQ's commands.
//!
//! | part | responsibility |
//! |---|---|
//! | `write_queue` | keeps the writes to one key in order across retries, and merges them |
//! | `retry` | the one retry loop, and the deadline of a call |
//! | `topology` | which node serves a key: one server, Sentinel's primary, or a cluster's slot |
//! | `node` | the connections to one server |
//! | `connection` | one connection, which closes when it is unresponsive or idle |
//! | `config` | the URL, credentials, TLS and timing |
//! | `runtime` | where tasks and timers run |

mod config;
mod connection;
mod node;
mod retry;
mod runtime;
mod topology;
mod write_queue;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use redis::{Cmd, FromRedisValue};

pub use config::Endpoint;
pub(crate) use config::{Credentials, Settings};
pub(crate) use connection::{Connection, Progress, ReplyReader, parse_number};
pub(crate) use node::ConnectionClass;
pub(crate) use retry::{Attempt, Call, RetryLimit};
pub(crate) use runtime::{run_in_background, sleep, spawn};
pub(crate) use write_queue::{Reply, Reservation, Write, WriteQueues};

use crate::{Error, Result};
use config::Config;
use retry::LogLimiter;
use topology::Topology;

/// Any key would do: a listing needs every primary, and so that key's too.
const LISTING: Call = Call::new(b"", ConnectionClass::Listing, RetryLimit::Configured);

/// Keys with the same one can share a command, and are on one node. It is `None` outside a cluster.
pub(crate) type Slot = Option<redis::cluster_routing::Slot>;

pub(crate) struct Transport {
    config: Arc<Config>,
    topology: Topology,
    outage_log: LogLimiter,
}

impl Transport {
    /// Finds the servers, without retries.
    pub async fn open(endpoint: Endpoint, settings: Settings) -> Result<Arc<Self>> {
        let config = Arc::new(Config::new(endpoint.0?, settings)?);
        let topology = Topology::discover(&config).await.map_err(|cause| match cause.into() {
            error @ Error::Refused(_) => {
                let expected = &config.target.deployment;
                Error::Config(format!("the server does not match the URL ({expected:?}): {error}"))
            }
            error => error,
        })?;
        Ok(Arc::new(Self { config, topology, outage_log: LogLimiter::default() }))
    }

    pub fn get_slot(&self, key: &[u8]) -> Slot {
        self.topology.is_cluster().then(|| redis::cluster_routing::Slot::for_key(key))
    }

    pub fn get_node_address(&self, key: &[u8]) -> String {
        self.topology.get_node(key).address.to_string()
    }

    /// Sends a command that needs no order, until a server that is ready has answered.
    pub async fn call<R: FromRedisValue>(&self, call: Call<'_>, command: Cmd) -> Result<R> {
        let send = |attempt: Attempt| attempt.connection.send(&command, Duration::ZERO);
        Ok(R::from_redis_value(self.run(call, send).await?)?)
    }

    /// Retries `attempt`, which queries every primary, as [`Transport::run`] does for one node.
    pub async fn run_listing<R, F: Future<Output = Result<R>>>(
        &self,
        attempt: impl Fn(Progress) -> F,
    ) -> Result<R> {
        self.run(LISTING, |it| attempt(it.connection.progress.unwrap_or_default())).await
    }

    /// Sends a command that has no key, once, to a node that was last known to be up.
    pub async fn query_any_node<R: FromRedisValue>(&self, command: Cmd) -> Result<R> {
        Ok(self.topology.get_any_node().query(command).await?)
    }

    /// Runs `query` on every primary concurrently, once. Slots without a primary are one more error.
    pub async fn query_primaries<R, F: Future<Output = Result<R>>>(
        &self,
        progress: &Progress,
        query: impl Fn(Connection) -> F,
    ) -> Result<Vec<Result<R>>> {
        let listing = self.with_deadline(Duration::ZERO, progress, self.topology.list_primaries());
        let ((primaries, gap), query) = (listing.await?, &query);
        let queries = primaries.into_iter().map(|node| {
            self.with_deadline(Duration::ZERO, progress, async move {
                let mut connection = node.connect(ConnectionClass::Listing).await?;
                connection.progress = Some(progress.clone());
                query(connection).await
            })
        });
        Ok(join_all(queries).await.into_iter().chain(gap.map(Err)).collect())
    }
}
