//! The only part that spells DQ's commands and reads their replies.

mod consume;
mod groups;
mod inspect;
mod job_options;
mod new_job;
mod operate;
mod produce;
mod restore;
mod values;
mod writer;

use std::fmt;
use std::sync::Arc;

use redis::{Cmd, FromRedisValue, Value};

pub(crate) use consume::{
    Delivery, Hold, PopRequest, Receipt, ack, ack_command, extend, parse_deliveries, pop_name,
};
pub(crate) use inspect::{ScanPage, ScanRequest, queues, stats};
pub(crate) use new_job::{Condition, NewJob, When, encode_push};
pub(crate) use operate::Setting;
pub(crate) use produce::Cancelled;
pub use restore::JobFields;
pub(crate) use writer::{Change, Writer};

use crate::transport::{Call, ConnectionClass, RetryLimit, Slot, Transport, WriteQueues};
use crate::{Error, Result};

/// The most jobs that the server takes or gives in one command.
pub(crate) const MAX_JOBS: usize = 1000;

/// One queue on the server, with its payloads as bytes.
#[derive(Clone)]
pub(crate) struct Key {
    pub writes: Arc<WriteQueues<Change>>,
    pub name: Arc<str>,
    /// The name of the queue that it is a partition of.
    pub parent: Option<Arc<str>>,
    pub slot: Slot,
    /// For the calls that a consumer makes.
    pub retry_limit: RetryLimit,
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.name.fmt(f)
    }
}

impl Key {
    pub fn new(writes: Arc<WriteQueues<Change>>, name: Arc<str>) -> Self {
        let slot = writes.transport.get_slot(name.as_bytes());
        Self { writes, name, parent: None, slot, retry_limit: RetryLimit::Configured }
    }

    /// Another key of the same client.
    pub fn with_name(&self, name: Arc<str>) -> Self {
        Self::new(self.writes.clone(), name)
    }

    pub fn get_node_address(&self) -> String {
        self.writes.transport.get_node_address(self.name.as_bytes())
    }

    fn command(&self, name: &str) -> Cmd {
        let mut command = Cmd::with_capacity(16, 256);
        command.arg(name).arg(&*self.name);
        command
    }

    async fn call<R: FromRedisValue>(&self, class: ConnectionClass, command: Cmd) -> Result<R> {
        let call = Call::new(self.name.as_bytes(), class, self.retry_limit);
        self.writes.transport.call(call, command).await
    }

    /// Whether both are the same queue of the same client.
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.writes, &other.writes) && self.name == other.name
    }
}

pub(crate) async fn check_module(transport: &Transport) -> Result<()> {
    match transport.query_any_node(redis::cmd("COMMAND").arg("INFO").arg("DQ.POP").take()).await {
        Ok((Value::Nil,)) => Err(Error::NoModule),
        // A user who may not ask finds out with the first call.
        Err(Error::Denied(error)) if error.code() == Some("NOPERM") => Ok(()),
        other => other.map(drop),
    }
}
