//! The dashboard's URLs. Names go in the query, as any bytes can, and URLs are relative, so the
//! dashboard also works under a proxy's prefix.

use std::collections::BTreeMap;

use axum::extract::FromRequestParts;
use axum::http::Uri;
use axum::http::request::Parts;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use redis_dq::Name;

/// A URL's query. An empty value counts as none.
#[derive(Clone, Default)]
pub struct Query(BTreeMap<String, Name>);

impl Query {
    pub fn parse(uri: &Uri) -> Self {
        let pairs = uri.query().unwrap_or_default().split('&');
        let pairs = pairs.filter_map(|pair| pair.split_once('='));
        let decode = |value: &str| Vec::from_iter(percent_decode_str(&value.replace('+', " ")));
        pairs.fold(Self::default(), |query, (name, value)| query.with(name, decode(value)))
    }

    pub fn for_queue(key: impl AsRef<[u8]>) -> Self {
        Self::default().with("queue", key)
    }

    pub fn get_bytes(&self, name: &str) -> Option<&Name> {
        self.0.get(name)
    }

    pub fn get_text(&self, name: &str) -> Option<&str> {
        self.get_bytes(name)?.as_str()
    }

    pub fn get_number(&self, name: &str) -> Option<u64> {
        self.get_text(name)?.parse().ok()
    }

    /// An empty `value` removes the parameter.
    pub fn with(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        match value.as_ref() {
            [] => self.0.remove(name),
            value => self.0.insert(name.into(), Name::new(value)),
        };
        self
    }

    pub fn to_url(&self, path: &str) -> String {
        let encode =
            |bytes: &[u8]| percent_encode(bytes, NON_ALPHANUMERIC).to_string().replace("%5F", "_");
        let pairs = self.0.iter().map(|(name, value)| {
            format!("{}={}", encode(name.as_bytes()), encode(value.as_bytes()))
        });
        format!("{path}?{}", Vec::from_iter(pairs).join("&"))
    }

    /// The queue's page, scrolled to its jobs.
    pub fn to_jobs_url(&self) -> String {
        self.to_url("queue") + "#jobs"
    }
}

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = !;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, !> {
        Ok(Self::parse(&parts.uri))
    }
}

pub fn to_queue(key: impl AsRef<[u8]>) -> String {
    Query::for_queue(key).to_url("queue")
}

/// The queue's jobs that have this value of one filter.
pub fn to_jobs(key: &str, filter: &str, value: impl AsRef<[u8]>) -> String {
    Query::for_queue(key).with(filter, value).to_jobs_url()
}

pub fn to_job(key: &str, id: &Name) -> String {
    Query::for_queue(key).with("id", id).to_url("job")
}

pub fn to_group(key: &str, name: &Name) -> String {
    Query::for_queue(key).with("group", name).to_url("group")
}
