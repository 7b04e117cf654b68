//! Tagged fields, as in Protocol Buffers, and built from postcard's varints.
//!
//! First comes the number of fields, in one byte, so that a value that was cut short is noticed.
//! Each field is a tag and a value. The tag is a varint: the field's number times four, plus two
//! if the field is optional, plus one if the value is a length and bytes rather than a varint.
//! A reader skips an optional field that it does not know, and gives up at any other.

use serde::Serialize;

const IS_BYTES: u32 = 1;
const IS_OPTIONAL: u32 = 2;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

pub struct Field<'a> {
    pub number: u32,
    pub is_optional: bool,
    pub value: Value<'a>,
}

/// Gives each field to `take`. Fails if that does, or if the bytes are damaged.
pub fn read<'a>(bytes: &'a [u8], mut take: impl FnMut(Field<'a>) -> Option<()>) -> Option<()> {
    let (&count, mut rest) = bytes.split_first()?;
    for _ in 0..count {
        let tag: u32 = next(&mut rest)?;
        let value = match tag & IS_BYTES {
            0 => Value::Number(next(&mut rest)?),
            _ => Value::Bytes(next(&mut rest)?),
        };
        take(Field { number: tag >> 2, is_optional: tag & IS_OPTIONAL != 0, value })?;
    }
    rest.is_empty().then_some(())
}

/// For a field that this release does not know.
pub fn skip(field: Field) -> Option<()> {
    field.is_optional.then_some(())
}

fn next<'a, T: serde::Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(value)
}

/// Writes fields that a reader must know, unless the method says otherwise.
pub struct Writer {
    bytes: Vec<u8>,
    /// Where the number of fields is.
    count_index: usize,
}

impl Writer {
    pub fn new(version: u8) -> Self {
        let mut bytes = Vec::with_capacity(256);
        bytes.push(version);
        Self::after(bytes)
    }

    pub fn after(mut bytes: Vec<u8>) -> Self {
        bytes.push(0);
        Self { count_index: bytes.len() - 1, bytes }
    }

    /// Writes nothing for `None`.
    #[inline]
    pub fn number(&mut self, field: u32, value: impl Into<Option<u64>>) {
        if let Some(value) = value.into() {
            self.field((field << 2, value));
        }
    }

    /// For a number that the job runs rightly without.
    pub fn optional_number(&mut self, field: u32, value: Option<u64>) {
        if let Some(value) = value {
            self.field((field << 2 | IS_OPTIONAL, value));
        }
    }

    pub fn bytes(&mut self, field: u32, value: &[u8]) {
        self.field((field << 2 | IS_BYTES, serde_bytes::Bytes::new(value)));
    }

    /// For bytes that the job runs rightly without. Writes nothing if `value` is empty.
    pub fn optional_bytes(&mut self, field: u32, value: &[u8]) {
        if !value.is_empty() {
            self.field((field << 2 | IS_OPTIONAL | IS_BYTES, serde_bytes::Bytes::new(value)));
        }
    }

    fn field(&mut self, tag_and_value: impl Serialize) {
        self.bytes[self.count_index] += 1;
        postcard::to_io(&tag_and_value, &mut self.bytes).expect("memory takes any write");
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }
}
