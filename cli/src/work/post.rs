//! Delivers a job as an HTTP POST. It follows no redirect, and uses no proxy.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_encode};
use redis_dq::{Failure, rustls};

use super::{DeliveryError, Job, POSTPONE_DELAY, describe_failure, list_metadata};
use crate::exit::Failure::BadInput;

const HEADER_VARIABLE: &str = "DQ_POST_HEADER";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Below the keep-alive time of common servers, so that none closes a connection under a request.
const IDLE_TIMEOUT: Duration = Duration::from_millis(1500);
/// The status has decided the outcome by then. The body is read for its text, and to keep the connection.
const BODY_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_BODY_BYTES: usize = 64 << 10;
const MAX_ERROR_BYTES: usize = 1024;
/// A Retry-After of zero would make a busy loop.
const MIN_RETRY_AFTER: Duration = Duration::from_secs(1);
/// A longer one is probably a timestamp, and would stop the job's group for years.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(24);
const MAX_BROKEN_ATTEMPTS: usize = 100_000;

/// Form decoders read `+` as a space.
const ESCAPED_IN_VALUES: &AsciiSet = &CONTROLS.add(b'%').add(b' ').add(b'+');
const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub struct PostTarget {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    url: Uri,
    headers: HeaderMap,
    /// The hashes of the attempts whose connection has broken once.
    broken_attempts: Mutex<HashSet<u64>>,
}

impl PostTarget {
    pub fn new(url: &str, mut headers: Vec<String>, timeout: Option<Duration>) -> Result<Self> {
        let is_valid = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                // `Uri` takes a port beyond 65,535 for none.
                && (url.port().is_some() || url.authority().map(|it| it.as_str()) == url.host() || url.to_string().contains('@'))
                && url.host().is_some_and(|it| !it.is_empty())
        };
        let url = url.trim().parse().ok().filter(is_valid);
        let url: Uri = url.ok_or(BadInput(
            "--post takes an http:// or https:// URL, with a valid host and port".into(),
        ))?;
        if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            return Err(BadInput(
                "--post takes no login in its URL: give an Authorization header with --header"
                    .into(),
            )
            .into());
        }
        headers.extend(std::env::var(HEADER_VARIABLE));
        let mut all_headers = HeaderMap::new();
        for header in headers.iter().filter(|header| !header.is_empty()) {
            // The error leaves the text out, as it may be a secret.
            let (name, value) = parse_header(header).ok_or(BadInput(format!(
                "--header and {HEADER_VARIABLE} take NAME: VALUE, on one line"
            )))?;
            all_headers.append(name, value);
        }
        all_headers
            .entry(CONTENT_TYPE)
            .or_insert(HeaderValue::from_static("application/octet-stream"));

        // rustls prefers aws-lc-rs, but the client already has `ring`.
        #[allow(deprecated)]
        let (mut tcp, provider) = (HttpConnector::new(), rustls::crypto::ring::default_provider());
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // It ends before the job's timeout, which would spend an attempt.
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT.min(timeout.unwrap_or(Duration::MAX) / 2)));
        let tls = match url.scheme_str() {
            Some("https") => HttpsConnectorBuilder::new()
                .with_provider_and_native_roots(provider)
                .context("cannot load the system's certificates")?,
            _ => {
                let config = rustls::ClientConfig::builder_with_provider(provider.into())
                    .with_safe_default_protocol_versions()?;
                HttpsConnectorBuilder::new().with_tls_config(
                    config
                        .with_root_certificates(rustls::RootCertStore::empty())
                        .with_no_client_auth(),
                )
            }
        };
        let mut builder = Client::builder(TokioExecutor::new());
        builder.pool_idle_timeout(IDLE_TIMEOUT).pool_timer(TokioTimer::new());
        Ok(Self {
            client: builder.build(tls.https_or_http().enable_http1().wrap_connector(tcp)),
            url,
            headers: all_headers,
            broken_attempts: Mutex::default(),
        })
    }

    /// If `interruption` resolves before the response's status, that is the failure.
    pub async fn deliver(
        &self,
        job: Job,
        interruption: impl Future<Output = Failure>,
    ) -> Result<(), DeliveryError> {
        let attempt = (job.queue.clone(), job.id.clone(), job.attempt);
        let reply = tokio::select! {
            reply = self.client.request(self.create_request(job)) => reply,
            failure = interruption => return Err(DeliveryError::Failed(failure)),
        };
        let (response, mut body) = match reply {
            Ok(response) => response.into_parts(),
            Err(error) if error.is_connect() || self.record_broken_connection(attempt) => {
                let context = format!(
                    "no response from {}",
                    self.url.authority().map_or("", |it| it.as_str())
                );
                return Err(DeliveryError::Unavailable(
                    anyhow::Error::from(error).context(context),
                ));
            }
            Err(error) => return Err(DeliveryError::Failed(error.into())),
        };
        let mut text = Vec::new();
        let read_body = async {
            while text.len() < MAX_BODY_BYTES
                && let Some(Ok(frame)) = body.frame().await
            {
                text.extend(frame.into_data().unwrap_or_default());
            }
        };
        _ = tokio::time::timeout(BODY_TIMEOUT, read_body).await;

        let describe = || {
            describe_failure(
                format_args!("HTTP {}", response.status.as_u16()),
                &text[..text.len().min(MAX_ERROR_BYTES)],
            )
        };
        let retry_after = response.headers.get(RETRY_AFTER).and_then(parse_retry_after);
        let retry_after = retry_after.map(|delay| delay.clamp(MIN_RETRY_AFTER, MAX_RETRY_AFTER));
        Err(DeliveryError::Failed(match (response.status, retry_after) {
            (status, _) if status.is_success() => return Ok(()),
            (StatusCode::TOO_MANY_REQUESTS, delay) => {
                Failure::postpone(delay.unwrap_or(POSTPONE_DELAY)).with_reason(describe())
            }
            (StatusCode::UNPROCESSABLE_ENTITY, _) => Failure::permanent(describe()),
            (StatusCode::SERVICE_UNAVAILABLE, Some(delay)) => {
                Failure::retry_after(delay, describe())
            }
            _ => Failure::new(describe()),
        }))
    }

    /// Returns whether it is the attempt's first. A deploy breaks a job's connection once, and a job
    /// that crashes the application does so each time.
    fn record_broken_connection(&self, attempt: impl std::hash::Hash) -> bool {
        let mut attempts = self.broken_attempts.lock().expect("no holder panics");
        if attempts.len() >= MAX_BROKEN_ATTEMPTS {
            attempts.clear();
        }
        let hash = attempts.hasher().hash_one(attempt);
        !attempts.remove(&hash) && attempts.insert(hash)
    }

    fn create_request(&self, job: Job) -> Request<Full<Bytes>> {
        let mut headers = self.headers.clone();
        let mut append = |name: String, value: &[u8]| {
            let value = percent_encode(value, ESCAPED_IN_VALUES).to_string();
            headers.append(
                HeaderName::try_from(name).expect("the name is encoded"),
                value.try_into().expect("the value is encoded"),
            );
        };
        for (name, value) in list_metadata(&job) {
            append(format!("dq-{}", name.replace('_', "-")), &value);
        }
        for (name, value) in job.headers.iter() {
            append(
                format!("dq-header-{}", percent_encode(name.as_bytes(), ESCAPED_IN_NAMES)),
                value,
            );
        }
        let mut request = Request::new(job.payload.into());
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (Method::POST, self.url.clone(), headers);
        request
    }
}

fn parse_header(text: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':')?;
    name.trim().parse().ok().zip(value.trim().parse().ok())
}

/// It is seconds, or an HTTP date.
fn parse_retry_after(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(
            httpdate::parse_http_date(text)
                .ok()?
                .duration_since(SystemTime::now())
                .unwrap_or_default(),
        ),
    }
}
