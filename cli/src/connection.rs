//! The options that say where and how `dq` connects.

use std::ffi::OsString;

use redis_dq::{Client, ClientBuilder};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionOptions {
    /// The server, Sentinel service or cluster
    #[arg(
        long,
        global = true,
        env = "REDIS_URL",
        hide_env_values = true,
        default_value = "redis://127.0.0.1"
    )]
    pub url: String,
    /// A PEM file of the certificates to trust, in place of the system's
    #[arg(long, global = true, env = "DQ_CACERT", value_name = "FILE")]
    cacert: Option<OsString>,
    /// A PEM file of the client's certificate
    #[arg(long, global = true, env = "DQ_CERT", value_name = "FILE")]
    cert: Option<OsString>,
    /// A PEM file of the client's private key, unless that is in the file of --cert
    #[arg(long = "key", global = true, env = "DQ_KEY", value_name = "FILE")]
    private_key: Option<OsString>,
    /// The server name to send, and to verify certificates for
    #[arg(long, global = true, env = "DQ_SNI", value_name = "HOST")]
    sni: Option<OsString>,
}

impl ConnectionOptions {
    pub fn create_builder(&self) -> ClientBuilder {
        let mut builder = Client::builder(&self.url);
        // Container manifests often set a variable that is not used to the empty string.
        let [cacert, cert, key, sni] = [&self.cacert, &self.cert, &self.private_key, &self.sni]
            .map(|option| option.as_ref().filter(|value| !value.is_empty()));
        if let Some(path) = cacert {
            builder = builder.tls_ca_file(path);
        }
        // One file can hold both. If it does not, the error names what it lacks.
        if let Some((cert, key)) = cert.or(key).zip(key.or(cert)) {
            builder = builder.tls_identity_files(cert, key);
        }
        if let Some(name) = sni {
            builder = builder.tls_server_name(name.to_string_lossy());
        }
        builder
    }
}
