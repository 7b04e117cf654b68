use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Serialize, Serializer};

/// A job's id.
pub type JobId = Name;

/// An id, or the name of a group, a queue or a holder: any bytes, and usually text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(pub(crate) Vec<u8>);

impl Name {
    /// From text or bytes.
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self(bytes.as_ref().into())
    }

    /// As text, or `None` if it is not UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(&self.0).ok()
    }

    /// As bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Starts like the server's ids, with the time in microseconds, so ties go in push order.
    pub(crate) fn generate() -> Self {
        static LATEST: AtomicU64 = AtomicU64::new(0);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        LATEST.fetch_max(now, Relaxed);
        // Seeded by the system: an application may give `fastrand` the same seed in every process.
        let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), now);
        Self(format!("{:014x}{random:016x}", LATEST.fetch_add(1, Relaxed)).into())
    }
}

impl From<Vec<u8>> for Name {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

impl AsRef<[u8]> for Name {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl PartialEq<&str> for Name {
    fn eq(&self, text: &&str) -> bool {
        self.0 == text.as_bytes()
    }
}

/// Bytes that are not UTF-8 show as U+FFFD.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\"{}\"", self.0.escape_ascii())
    }
}

/// A string. If it is not UTF-8, `{"base64": "..."}` in a format such as JSON, and else bytes.
impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.as_str() {
            Some(text) => serializer.serialize_str(text),
            None if serializer.is_human_readable() => {
                serializer.collect_map([("base64", BASE64_STANDARD.encode(&self.0))])
            }
            None => serializer.serialize_bytes(&self.0),
        }
    }
}
