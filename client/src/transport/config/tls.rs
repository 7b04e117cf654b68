//! Builds the rustls configuration, and runs TLS over a socket.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::client::TlsStream;

use super::Target;
use crate::{BoxError, Error, Result};

#[derive(Default)]
pub(crate) struct TlsSettings {
    pub config: Option<Arc<ClientConfig>>,
    pub ca_file: Option<PathBuf>,
    /// The certificate chain and its private key.
    pub identity_files: Option<(PathBuf, PathBuf)>,
    pub server_name: Option<String>,
}

pub(in crate::transport) struct TlsConnector {
    connector: tokio_rustls::TlsConnector,
    server_name: Option<ServerName<'static>>,
}

impl TlsSettings {
    /// `None` if `target` does not use TLS.
    pub(super) fn build(self, target: &Target) -> Result<Option<TlsConnector>> {
        let has_files = self.ca_file.is_some() || self.identity_files.is_some();
        let has_certificates = has_files || self.config.is_some();
        let conflict = match target.is_tls {
            false if !has_certificates && self.server_name.is_none() => return Ok(None),
            false => Some("TLS settings need a URL that starts with rediss"),
            true if has_files && self.config.is_some() => {
                Some("give either tls_config or PEM files, not both")
            }
            true => (target.has_private_certificates && !has_certificates).then_some(
                "the certificates of a redis::Client cannot be read: give them to \
                 ClientBuilder::tls_config, or to tls_ca_file and tls_identity_files",
            ),
        };
        if let Some(conflict) = conflict {
            return Err(Error::Config(conflict.into()));
        }
        let server_name = self.server_name.as_deref().map(|name| {
            let invalid = |_| Error::Config(format!("invalid TLS server name {name:?}"));
            ServerName::try_from(name.to_owned()).map_err(invalid)
        });
        let config = self.config.clone().map_or_else(|| self.load_files().map(Arc::new), Ok)?;
        Ok(Some(TlsConnector { connector: config.into(), server_name: server_name.transpose()? }))
    }

    fn load_files(&self) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca_file {
            Some(path) => read_pem(path, "certificates")?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let builder = create_config_builder()?.with_root_certificates(roots);
        let Some((chain, key)) = &self.identity_files else {
            return Ok(builder.with_no_client_auth());
        };
        let certificates = read_pem(chain, "certificates")?;
        let private_key = read_pem(key, "unencrypted private key")?.remove(0);
        builder.with_client_auth_cert(certificates, private_key).map_err(|error| {
            Error::Config(format!(
                "cannot use the TLS certificate {chain:?} with the key {key:?}: {error}"
            ))
        })
    }
}

/// Uses the provider that the application has installed, or else `ring`, and installs none.
// rustls prefers aws-lc-rs, but `ring` is much lighter to build. Only `builder` finds a provider that
// the application has selected through rustls's features.
#[allow(deprecated)]
fn create_config_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    #[cfg(feature = "tls")]
    if rustls::crypto::CryptoProvider::get_default().is_none() {
        return ClientConfig::builder_with_provider(
            rustls::crypto::ring::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::Config(error.to_string()));
    }
    Ok(ClientConfig::builder())
}

/// Returns at least one item. `content` names them in an error.
fn read_pem<T: PemObject>(path: &Path, content: &str) -> Result<Vec<T>> {
    let read = || -> Result<_, BoxError> {
        let bytes = std::fs::read(path)?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let items: Vec<_> = T::pem_slice_iter(bytes).collect::<Result<_, _>>()?;
        Ok(Some(items).filter(|items| !items.is_empty()).ok_or("it has none in PEM format")?)
    };
    read().map_err(|error| {
        Error::Config(format!("cannot load the TLS {content} from {path:?}: {error}"))
    })
}

impl TlsConnector {
    /// Verifies the certificate for the configured server name, or else for `host`.
    pub async fn connect<S>(&self, host: &str, socket: S) -> io::Result<TlsStream<S>>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let name = self.server_name.clone().map_or_else(|| host.to_owned().try_into(), Ok);
        self.connector.connect(name.map_err(io::Error::other)?, socket).await
    }
}
