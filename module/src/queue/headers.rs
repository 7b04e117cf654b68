//! A run's headers, kept in their stored form: each name and value as a length and its bytes.

use std::iter;

use serde_bytes::Bytes;

use crate::error::{Result, invalid};
use crate::host::quote;

const MAX_COUNT: usize = 32;
/// Of all names and values together.
const MAX_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub struct Headers<'a>(pub &'a [u8]);

impl<'a> Headers<'a> {
    /// The bytes for `arguments`, which alternate between names and values.
    pub fn encode(arguments: &[impl std::ops::Deref<Target = [u8]>]) -> Result<Vec<u8>> {
        if arguments.is_empty() {
            return Ok(Vec::new());
        }
        let (pairs, _) = arguments.as_chunks::<2>();
        let byte_count: usize = arguments.iter().map(|it| it.len()).sum();
        if pairs.len() > MAX_COUNT || byte_count > MAX_BYTES {
            return Err(invalid!(
                "HEADERS takes at most {MAX_COUNT} pairs and {MAX_BYTES} bytes (got {} and {byte_count})",
                pairs.len()
            ));
        }
        let mut bytes = Vec::with_capacity(byte_count + 2 * arguments.len());
        for (index, [name, value]) in pairs.iter().enumerate() {
            if name.is_empty() || str::from_utf8(name).is_err() {
                return Err(invalid!("a header's name takes UTF-8 text (got {})", quote(name)));
            }
            if pairs[..index].iter().any(|[other, _]| **other == **name) {
                return Err(invalid!("the header {} is repeated: give it once", quote(name)));
            }
            postcard::to_io(&(Bytes::new(name), Bytes::new(value)), &mut bytes)
                .expect("memory takes any write");
        }
        Ok(bytes)
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// Each name with its value.
    pub fn iter(mut self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let take_pair = move || {
            let pair;
            (pair, self.0) = postcard::take_from_bytes(self.0).ok()?;
            Some(pair)
        };
        iter::from_fn(take_pair).take(MAX_COUNT)
    }
}
