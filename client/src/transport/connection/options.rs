//! Where a connection goes, and what it expects there.

use std::sync::Arc;

use redis::ConnectionAddr;

use crate::transport::config::Config;

#[derive(Clone)]
pub(in crate::transport) struct ConnectOptions {
    pub config: Arc<Config>,
    pub address: ConnectionAddr,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::transport) enum Role {
    Any,
    /// A Sentinel's answer can be out of date, and a replica may be set to accept writes.
    Primary,
    Sentinel,
}
