//! Where and how a client connects: its [`Endpoint`], overridden by the builder's [`Settings`].

#[cfg(feature = "tls-no-provider")]
pub(crate) mod tls;
mod url;

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use redis::{ConnectionAddr, ConnectionInfo};

use crate::{Error, Result};

/// Where a [`Client`](crate::Client) connects. A mistake in it shows when it does.
///
/// | from | for |
/// |---|---|
/// | `redis://[[user][:password]@]host[:port][/db][?protocol=resp3]` | one server |
/// | `redis+unix:///path/to/redis.sock[?db=1&user=name&pass=password]` | a Unix socket |
/// | `redis+sentinel://[[user][:password]@]host[:port][,host...]/service[/db]` | a primary that Sentinel watches |
/// | `redis+cluster://[[user][:password]@]host[:port][,host...]` | a cluster, from any of its nodes |
/// | a [`redis::Client`] | its address, credentials, database and protocol |
///
/// With the feature `tls`, write `rediss` in place of `redis` for TLS. Sentinels that have their
/// own credentials take `?sentinel_username=name&sentinel_password=password`.
pub struct Endpoint(pub(super) Result<Target>);

impl From<redis::Client> for Endpoint {
    fn from(client: redis::Client) -> Self {
        Self(Target::new(client.get_connection_info()))
    }
}

impl From<&str> for Endpoint {
    fn from(url: &str) -> Self {
        Self(url::parse(url))
    }
}

impl From<&String> for Endpoint {
    fn from(url: &String) -> Self {
        url.as_str().into()
    }
}

impl From<String> for Endpoint {
    fn from(url: String) -> Self {
        url.as_str().into()
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Endpoint").finish_non_exhaustive()
    }
}

/// A host and a port.
pub(crate) type TcpAddress = (String, u16);

#[derive(Clone)]
pub(crate) struct Credentials {
    pub username: Option<String>,
    pub password: String,
}

impl Credentials {
    /// A user without a password logs in with an empty one, as `nopass` accepts any.
    pub fn new(username: Option<&str>, password: Option<&str>) -> Option<Self> {
        let (username, password) = (username.map(String::from), password.map(String::from));
        (username.is_some() || password.is_some())
            .then(|| Self { username, password: password.unwrap_or_default() })
    }
}

#[derive(Debug)]
pub(super) enum Deployment {
    Server,
    Sentinel { service: String },
    Cluster,
}

/// What an [`Endpoint`] says.
pub(super) struct Target {
    pub deployment: Deployment,
    /// The server, the Sentinels or the cluster's seeds: at least one, each `Tcp` or `Unix`.
    pub addresses: Vec<ConnectionAddr>,
    pub credentials: Option<Credentials>,
    pub sentinel_credentials: Option<Credentials>,
    pub db: i64,
    pub is_resp3: bool,
    pub is_tls: bool,
    /// A `redis::Client` has certificates, which that crate keeps private.
    has_private_certificates: bool,
}

impl Target {
    fn new(info: &ConnectionInfo) -> Result<Self> {
        let (address, is_tls, has_private_certificates) = match info.addr().clone() {
            ConnectionAddr::TcpTls { insecure: true, .. } => {
                return Err(Error::Url(
                    "#insecure is not supported: give the CA and the server name",
                ));
            }
            ConnectionAddr::TcpTls { host, port, tls_params, .. } => {
                (ConnectionAddr::Tcp(host, port), true, tls_params.is_some())
            }
            address => (address, false, false),
        };
        let redis = info.redis_settings();
        Ok(Self {
            deployment: Deployment::Server,
            addresses: vec![address],
            credentials: Credentials::new(redis.username(), redis.password()),
            sentinel_credentials: None,
            db: redis.db(),
            is_resp3: redis.protocol().supports_resp3(),
            is_tls,
            has_private_certificates,
        })
    }
}

/// What a `ClientBuilder` sets.
#[derive(Default)]
pub(crate) struct Settings {
    /// How long a connection may be unresponsive while a reply is awaited.
    pub timeout: Duration,
    /// How long a call is retried.
    pub retry_for: Duration,
    pub credentials: Option<Credentials>,
    pub sentinel_credentials: Option<Credentials>,
    pub address_map: HashMap<TcpAddress, TcpAddress>,
    #[cfg(feature = "tls-no-provider")]
    pub tls: tls::TlsSettings,
}

pub(super) struct Config {
    pub target: Target,
    pub timeout: Duration,
    pub retry_for: Duration,
    pub address_map: HashMap<TcpAddress, TcpAddress>,
    #[cfg(feature = "tls-no-provider")]
    pub tls: Option<tls::TlsConnector>,
}

impl Config {
    pub fn new(mut target: Target, settings: Settings) -> Result<Self> {
        target.credentials = settings.credentials.or(target.credentials);
        target.sentinel_credentials = settings.sentinel_credentials.or(target.sentinel_credentials);
        #[cfg(not(feature = "tls-no-provider"))]
        if target.is_tls || target.has_private_certificates {
            return Err(Error::Url(url::NEEDS_TLS_FEATURE));
        }
        Ok(Self {
            #[cfg(feature = "tls-no-provider")]
            tls: settings.tls.build(&target)?,
            target,
            timeout: settings.timeout,
            retry_for: settings.retry_for,
            address_map: settings.address_map,
        })
    }
}
