use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tracing::Span;

use crate::hooks::Hooks;
use crate::transport::{Credentials, Settings, Transport, WriteQueues};
use crate::{Client, Endpoint, Headers, Job, Result, Settlement, protocol};

/// The settings of a [`Client`]. They override what its [`Endpoint`] says.
#[must_use]
pub struct ClientBuilder {
    endpoint: Endpoint,
    settings: Settings,
    hooks: Option<Hooks>,
}

impl Client {
    /// Connects with the default settings. Fails at once if the server is away or has no DQ.
    pub async fn connect(endpoint: impl Into<Endpoint>) -> Result<Self> {
        Self::builder(endpoint).connect().await
    }

    /// For other timing, credentials, certificates or addresses.
    pub fn builder(endpoint: impl Into<Endpoint>) -> ClientBuilder {
        ClientBuilder::new(endpoint.into())
    }
}

impl ClientBuilder {
    fn new(endpoint: Endpoint) -> Self {
        let builder = Self { endpoint, settings: Settings::default(), hooks: None };
        builder.timeout(Duration::from_secs(5)).retry_for(Duration::from_secs(60))
    }

    /// How long a connection may stay silent before it counts as dead. The default is 5 seconds.
    /// A large command or reply can take longer, for as long as its bytes keep moving.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// How long a call is retried, from its first failure, before it gives
    /// [`Unavailable`](crate::Error::Unavailable). The default of 60 seconds outlasts a failover.
    /// A worker retries without limit.
    pub fn retry_for(mut self, duration: Duration) -> Self {
        self.settings.retry_for = duration;
        self
    }

    /// The login for the servers that hold the data. For `requirepass`, `username` is `default`.
    pub fn credentials(mut self, username: impl AsRef<str>, password: impl AsRef<str>) -> Self {
        self.settings.credentials =
            Credentials::new(Some(username.as_ref()), Some(password.as_ref()));
        self
    }

    /// The login for the Sentinels. Without it, one that demands a login gets the primary's.
    pub fn sentinel_credentials(
        mut self,
        username: impl AsRef<str>,
        password: impl AsRef<str>,
    ) -> Self {
        self.settings.sentinel_credentials =
            Credentials::new(Some(username.as_ref()), Some(password.as_ref()));
        self
    }

    /// Connects to `reachable` wherever a URL, a Sentinel or a cluster names `announced`, as behind
    /// NAT or a tunnel. Each is a host and a port. Call it once for each server.
    pub fn map_address(mut self, announced: (&str, u16), reachable: (&str, u16)) -> Self {
        let [announced, reachable] = [announced, reachable].map(|(host, port)| (host.into(), port));
        self.settings.address_map.insert(announced, reachable);
        self
    }

    /// Fails at once if the server is away or has no DQ.
    pub async fn connect(self) -> Result<Client> {
        let transport = Transport::open(self.endpoint, self.settings).await?;
        protocol::check_module(&transport).await?;
        Ok(Client { writes: WriteQueues::new(transport), hooks: self.hooks.map(Arc::new) })
    }
}

/// Hooks apply to all the client's queues and workers. They must not block. One that panics is logged,
/// and harms no job.
impl ClientBuilder {
    /// Adds a hook that can give headers to every push, such as the current trace context. It runs in
    /// [`Queue::push`](crate::Queue::push), so a push's own headers replace its values.
    pub fn on_push(mut self, hook: impl Fn(&mut Headers) + Send + Sync + 'static) -> Self {
        self.hooks.get_or_insert_default().on_push.push(Box::new(hook));
        self
    }

    /// Makes the span that each job's handler runs in, in place of the span `job`. It has not been
    /// entered yet, so it can still get a parent or a link. A batch's span follows from those of its jobs.
    pub fn job_span(mut self, hook: impl Fn(&Job<()>) -> Span + Send + Sync + 'static) -> Self {
        self.hooks.get_or_insert_default().job_span = Some(Box::new(hook));
        self
    }

    /// Adds a hook that is called once, in the job's span, for each delivery that a worker starts.
    /// That includes timeouts, panics and payloads that do not decode.
    pub fn on_settlement(mut self, hook: impl Fn(&Settlement) + Send + Sync + 'static) -> Self {
        self.hooks.get_or_insert_default().on_settlement.push(Box::new(hook));
        self
    }
}

/// These need a `rediss` URL, and apply to every server and Sentinel.
#[cfg(feature = "tls-no-provider")]
impl ClientBuilder {
    /// Your own rustls configuration, in place of PEM files and the system's certificates.
    pub fn tls_config(mut self, config: impl Into<Arc<rustls::ClientConfig>>) -> Self {
        self.settings.tls.config = Some(config.into());
        self
    }

    /// A PEM file of the certificates to trust, in place of the system's.
    pub fn tls_ca_file(mut self, path: impl Into<std::path::PathBuf>) -> Self {
        self.settings.tls.ca_file = Some(path.into());
        self
    }

    /// The PEM files of the client's certificate chain and private key. Redis demands them unless
    /// its `tls-auth-clients` is changed.
    pub fn tls_identity_files(
        mut self,
        certificate_path: impl Into<std::path::PathBuf>,
        key_path: impl Into<std::path::PathBuf>,
    ) -> Self {
        self.settings.tls.identity_files = Some((certificate_path.into(), key_path.into()));
        self
    }

    /// The name to send as SNI and to verify certificates for, in place of each server's host.
    pub fn tls_server_name(mut self, name: impl Into<String>) -> Self {
        self.settings.tls.server_name = Some(name.into());
        self
    }
}

/// Leaves the credentials out.
impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("timeout", &self.settings.timeout)
            .field("retry_for", &self.settings.retry_for)
            .finish_non_exhaustive()
    }
}
