use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{BoxError, Error, JobId, Result};

type Encode<T> = dyn Fn(&T) -> Result<Vec<u8>, BoxError> + Send + Sync;
type Decode<T> = dyn Fn(Vec<u8>) -> Result<T, BoxError> + Send + Sync;

/// How a queue's payloads become bytes and back. It is cheap to clone.
pub struct Codec<T> {
    encode: Arc<Encode<T>>,
    decode: Arc<Decode<T>>,
}

impl<T> Codec<T> {
    /// A format of your own. The closures can capture what they need, such as a key or a schema.
    pub fn new(
        encode: impl Fn(&T) -> Result<Vec<u8>, BoxError> + Send + Sync + 'static,
        decode: impl Fn(Vec<u8>) -> Result<T, BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self { encode: Arc::new(encode), decode: Arc::new(decode) }
    }

    pub(crate) fn encode(&self, payload: &T) -> Result<Vec<u8>> {
        (self.encode)(payload).map_err(Error::Encode)
    }

    pub(crate) fn decode(&self, id: &JobId, bytes: Vec<u8>) -> Result<T> {
        (self.decode)(bytes).map_err(|reason| Error::Decode { id: id.clone(), reason })
    }
}

impl<T: Serialize + DeserializeOwned> Codec<T> {
    /// JSON, through serde.
    pub fn json() -> Self {
        Self::new(|value| Ok(serde_json::to_vec(value)?), |json| Ok(serde_json::from_slice(&json)?))
    }
}

impl Codec<String> {
    /// UTF-8 text as it is, such as the members that a ZADD producer writes.
    pub fn text() -> Self {
        Self::new(|text| Ok(text.clone().into()), |bytes| Ok(String::from_utf8(bytes)?))
    }
}

impl Codec<Vec<u8>> {
    /// Bytes as they are.
    pub fn bytes() -> Self {
        Self::new(|bytes| Ok(bytes.clone()), Ok)
    }
}

impl<T> Clone for Codec<T> {
    fn clone(&self) -> Self {
        Self { encode: self.encode.clone(), decode: self.decode.clone() }
    }
}

impl<T> fmt::Debug for Codec<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Codec").finish_non_exhaustive()
    }
}
