//! Splits the stream into replies, and reads them. The `redis` crate's parser would take most of the
//! time of a pop or a scan, so it gets only errors and rare types.

use std::io;

use redis::{RedisResult, Value};
use tokio_util::bytes::{Bytes, BytesMut};
use tokio_util::codec::Decoder;

/// Of nested arrays and maps.
const MAX_DEPTH: usize = 100;

/// The first line of a value.
struct Header<'a> {
    kind: u8,
    text: &'a [u8],
    line_size: usize,
    /// The length of a string, the items of an array, or the pairs of a map. `None` for nil.
    length: Option<usize>,
}

impl<'a> Header<'a> {
    /// `None` until the line is complete.
    #[inline(always)]
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let end = bytes.iter().position(|&byte| byte == b'\n')?;
        let (kind, text) = (bytes[0], bytes.get(1..end.saturating_sub(1)).unwrap_or_default());
        let has_length = matches!(kind, b'$' | b'*' | b'%' | b'=' | b'!' | b'~' | b'>');
        let length = has_length.then(|| parse_number(text)).flatten();
        let length = length.and_then(|length| Some(u32::try_from(length).ok()? as usize));
        Some(Self { kind, text, line_size: end + 1, length })
    }

    /// The bytes of the value without those that it contains, and the count of those.
    fn get_size(&self) -> (usize, usize) {
        match (self.kind, self.length) {
            (_, None) => (self.line_size, 0),
            (b'$' | b'=' | b'!', Some(length)) => (self.line_size + length + 2, 0),
            (b'%', Some(length)) => (self.line_size, 2 * length),
            (_, Some(length)) => (self.line_size, length),
        }
    }
}

pub(crate) fn parse_number(digits: &[u8]) -> Option<u64> {
    digits.iter().try_fold(0_u64, |number, &digit| {
        number.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    })
}

fn create_protocol_error() -> io::Error {
    io::Error::other("the reply is not in Redis's protocol")
}

pub(super) fn parse_reply(reply: RedisResult<Bytes>) -> RedisResult<Value> {
    Ok(ReplyReader(&reply?).read_value().ok_or_else(create_protocol_error)?)
}

#[derive(Default)]
pub(super) struct ReplyDecoder {
    /// The index in the buffer of the next value's header. It may not have arrived yet.
    index: usize,
    /// The values that the arrays and maps before `index` still lack.
    missing_count: usize,
}

impl Decoder for ReplyDecoder {
    type Item = Bytes;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        while self.index == 0 || self.missing_count > 0 {
            let Some(header) = buffer.get(self.index..).and_then(Header::parse) else {
                return Ok(None);
            };
            if !header.kind.is_ascii_punctuation() {
                return Err(create_protocol_error());
            }
            let (byte_count, value_count) = header.get_size();
            self.index += byte_count;
            self.missing_count = self.missing_count.saturating_sub(1) + value_count;
        }
        let is_complete = buffer.len() >= self.index;
        Ok(is_complete.then(|| buffer.split_to(std::mem::take(&mut self.index)).freeze()))
    }
}

/// Reads the values of a complete reply in order, without copying them.
pub(crate) struct ReplyReader<'a>(pub &'a [u8]);

impl<'a> ReplyReader<'a> {
    /// Enters an array or a map, and returns the count of its values. `None` for anything else.
    pub fn read_length(&mut self) -> Option<usize> {
        let header = Header::parse(self.0).filter(|it| matches!(it.kind, b'*' | b'%'))?;
        let (byte_count, value_count) = header.get_size();
        self.0.split_off(..byte_count)?;
        header.length.map(|_| value_count)
    }

    /// `None` if it is malformed.
    pub fn read_value(&mut self) -> Option<Value> {
        self.read_nested(MAX_DEPTH)
    }

    fn read_nested(&mut self, max_depth: usize) -> Option<Value> {
        let (start, header, max_depth) =
            (self.0, Header::parse(self.0)?, max_depth.checked_sub(1)?);
        Some(match (header.kind, header.length) {
            (b'*' | b'%', Some(length)) => {
                self.read_length()?;
                let mut read = || self.read_nested(max_depth);
                match header.kind {
                    b'*' => Value::Array(collect_exactly(length, read)?),
                    _ => Value::Map(collect_exactly(length, || Some((read()?, read()?)))?),
                }
            }
            (kind, _) => match (kind, self.read_bytes()) {
                (b'$', Some(bytes)) => Value::BulkString(bytes.into()),
                (b'+', Some(b"OK")) => Value::Okay,
                (b'+', Some(text)) => Value::SimpleString(String::from_utf8_lossy(text).into()),
                (b':', Some(digits)) => Value::Int(str::from_utf8(digits).ok()?.parse().ok()?),
                (b'$' | b'*' | b'_', None) => Value::Nil,
                _ => redis::parse_redis_value(start).ok()?,
            },
        })
    }

    /// Reads a string or the digits of a number. Any other value is skipped, and gives `None`.
    pub fn read_bytes(&mut self) -> Option<&'a [u8]> {
        let header = Header::parse(self.0)?;
        let (byte_count, value_count) = header.get_size();
        let value = self.0.split_off(..byte_count)?;
        (0..value_count).for_each(|_| _ = self.read_bytes());
        match header.kind {
            b'$' => value[header.line_size..].get(..header.length?),
            b'+' | b':' => Some(header.text),
            _ => None,
        }
    }
}

fn collect_exactly<T>(count: usize, mut read: impl FnMut() -> Option<T>) -> Option<Vec<T>> {
    (0..count).try_fold(Vec::with_capacity(count), |mut items, _| {
        items.push(read()?);
        Some(items)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reply_is_decoded_with_its_last_byte() {
        let (mut decoder, mut buffer) = (ReplyDecoder::default(), BytesMut::new());
        for reply in [
            "-ERR x",
            "+OK",
            "*3\r\n:-1\r\n-ERR x\r\n,1.5",
            "*-1",
            "$-1",
            "*0",
            "*2\r\n*1\r\n$3\r\n\n*9\r\n_",
            "%1\r\n:1\r\n$0\r\n",
        ] {
            for byte in reply.bytes().chain(*b"\r") {
                buffer.extend([byte]);
                assert_eq!(decoder.decode(&mut buffer).unwrap(), None, "{reply:?}");
            }
            buffer.extend(b"\n");
            let expected = buffer.clone().freeze();
            assert_eq!(parse_reply(Ok(expected.clone())), redis::parse_redis_value(&expected));
            assert_eq!(decoder.decode(&mut buffer).unwrap(), Some(expected), "{reply:?}");
            assert!(buffer.is_empty());
        }
    }

    #[test]
    fn the_reader_skips_nested_values_and_nil() {
        let mut reader = ReplyReader(b"%2\r\n$2\r\n\r\n\r\n*2\r\n:1\r\n*0\r\n_\r\n:42\r\n*-1\r\n");
        assert_eq!(reader.read_length(), Some(4));
        let values = [(); 4].map(|()| reader.read_bytes());
        assert_eq!(values, [Some(&b"\r\n"[..]), None, None, Some(b"42")]);
        assert_eq!(reader.read_length(), None);
    }
}
