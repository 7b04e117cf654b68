//! TLS in every topology. In these tests rustls cannot choose a provider by itself, just as in an
//! application that has compiled two in: see `custom-provider` in `Cargo.toml`.

use std::cell::RefCell;

use harness::{Cluster, Port, Relay, Sentinel, Server};
use redis_dq::{Client, ClientBuilder, Codec, Endpoint, Error};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{assert_builder_works, ms, soon};
use crate::support::{TLS_IDENTITY, calls, with_tls};

/// With the PEM files that [`with_tls`] gave `server`.
fn create_builder(endpoint: impl Into<Endpoint>, server: &Server) -> ClientBuilder {
    let [certificate, key] = ["cert.pem", "key.pem"].map(|name| server.dir().join(name));
    Client::builder(endpoint).tls_ca_file(&certificate).tls_identity_files(certificate, key)
}

async fn get_error(builder: ClientBuilder) -> String {
    builder.connect().await.unwrap_err().to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn to_one_server_with_a_trusted_certificate_and_only_then() {
    let port = Port::reserve();
    let server = with_tls(Server::builder(), &port).start();
    let [url, other_name] =
        ["127.0.0.1", "localhost"].map(|host| format!("rediss://{host}:{}", port.number));
    let [certificate, missing] = ["cert.pem", "missing.pem"].map(|name| server.dir().join(name));
    for (builder, cause) in [
        (Client::builder(&url), "certificate"),
        (create_builder(&other_name, &server), "not valid for name"),
        (Client::builder(&url).tls_ca_file(&certificate), "client certificate"),
        (Client::builder(&url).tls_ca_file(&missing), "missing.pem"),
        (Client::builder(&url).tls_identity_files(&certificate, &certificate), "private key"),
        (Client::builder(url.replace("rediss", "redis")), "rediss://"),
        (create_builder(server.url(), &server), "rediss"),
    ] {
        let error = get_error(builder).await;
        assert!(error.contains(cause), "expected {cause:?} in {error:?}");
    }
    assert_builder_works(create_builder(&url, &server)).await;
    assert_builder_works(create_builder(&other_name, &server).tls_server_name("127.0.0.1")).await;
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn with_a_rustls_configuration() {
    let port = Port::reserve();
    let _server = with_tls(Server::builder(), &port).start();
    let certificate = CertificateDer::from_pem_slice(TLS_IDENTITY.0.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(TLS_IDENTITY.1.as_bytes()).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();
    #[allow(deprecated)]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_client_auth_cert(vec![certificate], key);
    let url = format!("rediss://127.0.0.1:{}", port.number);
    assert_builder_works(Client::builder(url).tls_config(config.unwrap())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_certificates_of_a_redis_client_need_the_builder() {
    let port = Port::reserve();
    let server = with_tls(Server::builder(), &port).start();
    let root_cert = Some(TLS_IDENTITY.0.clone().into());
    let certificates = redis::TlsCertificates { client_tls: None, root_cert };
    let url = format!("rediss://127.0.0.1:{}", port.number);
    let client = redis::Client::build_with_tls(url, certificates).unwrap();
    let error = Client::connect(client.clone()).await.unwrap_err();
    assert!(matches!(&error, Error::Config(text) if text.contains("tls_config")), "{error}");
    assert_builder_works(create_builder(client, &server)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_link_is_waited_for_and_a_silent_one_is_left() {
    let port = Port::reserve();
    let server = with_tls(Server::builder(), &port).start();
    let relay = Relay::to_port(port.number);
    let builder = create_builder(format!("rediss://{}", relay.address()), &server);
    let q = builder.timeout(ms(1000)).connect().await.unwrap().queue_with("q", Codec::bytes());
    relay.throttle(4_000_000);
    soon(q.push(&vec![0; 10_000_000])).await.unwrap();
    assert_eq!(soon(q.consumer().pop_batch(1, ms(0))).await.unwrap()[0].attempt, 1);
    assert_eq!(calls(&mut server.conn(), "dq.push"), 1);
    relay.swallow();
    soon(q.push(&vec![1])).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn under_sentinel_with_passwords() {
    let ports = [Port::reserve(), Port::reserve()];
    let primary = with_tls(Server::builder(), &ports[0]).config("requirepass data").start();
    let _sentinel = with_tls(Sentinel::watching(ports[0].number, 1), &ports[1])
        .config(format!("requirepass watch\nsentinel auth-pass {} data", Sentinel::SERVICE))
        .start();
    let url = format!("rediss+sentinel://127.0.0.1:{}/{}", ports[1].number, Sentinel::SERVICE);
    let create_builder = |url: &str| create_builder(url, &primary).credentials("default", "data");
    assert!(matches!(create_builder(&url).connect().await, Err(Error::Denied(_))));
    assert_builder_works(create_builder(&url).sentinel_credentials("default", "watch")).await;
    assert_builder_works(create_builder(&format!("{url}?sentinel_password=watch"))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_cluster_with_a_password() {
    let ports = [Port::reserve(), Port::reserve()];
    let unused = RefCell::new(ports.iter());
    let cluster = Cluster::start_with(2, 0, || {
        with_tls(Server::builder(), unused.borrow_mut().next().unwrap())
            .config("user app on >secret ~* +@all")
    });
    // The client must find the queue's node by itself.
    let seed = format!("rediss+cluster://127.0.0.1:{}", ports[1 - cluster.owner("q")].number);
    assert_builder_works(create_builder(seed, &cluster.nodes[0]).credentials("app", "secret"))
        .await;
}
