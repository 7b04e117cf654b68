//! What the hash and its fields are called.

use core::fmt::NumBuffer;
use std::borrow::Cow;
use std::cell::RefCell;

use crate::error::{Error, Result, invalid};
use crate::host::{Str, quote};
use crate::queue::PayloadSlot;

/// A job's record is in the field named by its id. Every other field starts with this byte, so
/// an id that does too gets a prefix.
const MARK: u8 = b'~';
const RECORD: &[u8] = b"~r:";
const SLOT_A: &[u8] = b"~a:";
const SLOT_B: &[u8] = b"~b:";
const HEAD: &[u8] = b"~g:";
const PAGE: &[u8] = b"~p:";
const OVERRIDES: &[u8] = b"~o:";
const SETTINGS: &[u8] = b"~settings";
const MARKER: &[u8] = b"~queue";

const BAD_NAME: &str =
    "key must not be empty, and may hold braces only around a hash tag, as in {t}mail";

/// The hash's name in parts. It starts with the key, for ACL patterns, and is in the same slot.
fn hash_parts(key: &[u8]) -> Option<[&[u8]; 4]> {
    match key.iter().position(|&byte| byte == b'{') {
        None if key.is_empty() || key.contains(&b'}') => None,
        None => Some([key, b":dq{", key, b"}"]),
        Some(open) => {
            let tag_length = key[open + 1..].iter().position(|&byte| byte == b'}')?;
            (tag_length > 0).then_some([key, b":dq", b"", b""])
        }
    }
}

/// `None` if `key` cannot name a queue.
pub fn hash_of(key: &[u8]) -> Option<Str> {
    hash_parts(key).map(|parts| Str::concat(&parts))
}

fn hash_or_error(key: &[u8]) -> Result<Str> {
    hash_of(key).ok_or_else(|| invalid!("{BAD_NAME}, but is {}", quote(key)))
}

/// The names that are kept between commands, rather than made for each.
pub struct Names {
    pub settings_field: Str,
    pub marker_field: Str,
    /// A queue and its hash. Commands mostly come for the same queue as the one before.
    latest: RefCell<Option<(Str, Str)>>,
}

impl Names {
    pub fn new() -> Self {
        Self {
            settings_field: Str::new(SETTINGS),
            marker_field: Str::new(MARKER),
            latest: RefCell::default(),
        }
    }

    pub fn hash_of(&self, key: &Str) -> Result<Str> {
        match &mut *self.latest.borrow_mut() {
            Some((queue, hash)) if queue == key => Ok(hash.clone()),
            latest => {
                let hash = hash_or_error(key)?;
                *latest = Some((key.clone(), hash.clone()));
                Ok(hash)
            }
        }
    }
}

/// The queue whose hash has this name.
pub fn queue_of_hash(name: &[u8]) -> Option<&[u8]> {
    let key = match name.strip_suffix(b"}") {
        Some(_) => name.get(..name.len().checked_sub(5)? / 2)?,
        None => name.strip_suffix(b":dq")?,
    };
    hash_parts(key)?.into_iter().flatten().eq(name).then_some(key)
}

/// Rejects queues that a cluster keeps in different slots.
pub fn check_same_slot(keys: &[&Str]) -> Result<()> {
    let get_slot = |key: &&Str| {
        let tag = key.splitn(2, |&byte| byte == b'{').last().unwrap_or_default();
        let tag = tag.split(|&byte| byte == b'}').next().unwrap_or_default();
        crc16::State::<crc16::XMODEM>::calculate(tag) % 16384
    };
    let first = keys.first().map(get_slot);
    if keys.iter().all(|key| Some(get_slot(key)) == first) { Ok(()) } else { Err(Error::CrossSlot) }
}

/// A key in the queue's slot that DQ never creates.
pub fn unused_key(key: &Str) -> Result<Str> {
    Ok(Str::concat(&[&hash_or_error(key)?, b":wait"]))
}

pub fn record_field(id: &Str) -> Cow<'_, Str> {
    match id.first() {
        Some(&MARK) => Cow::Owned(Str::concat(&[RECORD, id])),
        _ => Cow::Borrowed(id),
    }
}

pub fn payload_field(id: &[u8], slot: PayloadSlot) -> Str {
    Str::concat(&[if slot == PayloadSlot::A { SLOT_A } else { SLOT_B }, id])
}

pub fn head_field(group: &[u8]) -> Str {
    Str::concat(&[HEAD, group])
}

pub fn page_field(group: &[u8], number: u64) -> Str {
    Str::concat(&[PAGE, number.format_into(&mut NumBuffer::new()).as_bytes(), b":", group])
}

pub fn overrides_field(bucket: u16) -> Str {
    Str::concat(&[OVERRIDES, bucket.format_into(&mut NumBuffer::new()).as_bytes()])
}

/// Matches the fields of heads and of overrides.
pub const GROUPS_PATTERN: &str = "~[go]:*";

/// What a field of the hash holds, going by its name.
pub enum Field<'a> {
    Record { id: &'a [u8] },
    Payload { id: &'a [u8] },
    Head { group: &'a [u8] },
    Page { group: &'a [u8], number: u64 },
    Overrides,
    Settings,
    Marker,
}

impl<'a> Field<'a> {
    /// `None` for a name that DQ never gives.
    pub fn of(name: &'a [u8]) -> Option<Self> {
        if name.first() != Some(&MARK) {
            return Some(Self::Record { id: name });
        }
        match name.split_at_checked(RECORD.len())? {
            (RECORD, id) => Some(Self::Record { id }),
            (SLOT_A | SLOT_B, id) => Some(Self::Payload { id }),
            (HEAD, group) => Some(Self::Head { group }),
            (OVERRIDES, _) => Some(Self::Overrides),
            (PAGE, rest) => {
                let (digits, group) = rest.split_at(rest.iter().position(|&byte| byte == b':')?);
                Some(Self::Page {
                    group: &group[1..],
                    number: str::from_utf8(digits).ok()?.parse().ok()?,
                })
            }
            _ if name == MARKER => Some(Self::Marker),
            _ => (name == SETTINGS).then_some(Self::Settings),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_is_named_after_its_queue_and_back() {
        for (key, hash) in [
            ("mail", Some("mail:dq{mail}")),
            ("mail:dq", Some("mail:dq:dq{mail:dq}")),
            ("{t}mail", Some("{t}mail:dq")),
            ("{mail}", Some("{mail}:dq")),
            ("a}{t}", Some("a}{t}:dq")),
            ("", None),
            ("{}mail", None),
            ("{}{t}", None),
            ("ma{il", None),
            ("ma}il", None),
        ] {
            let name = hash_parts(key.as_bytes()).map(|parts| parts.concat());
            assert_eq!(name.as_deref(), hash.map(str::as_bytes), "{key}");
            assert_eq!(name.as_deref().and_then(queue_of_hash), hash.map(|_| key.as_bytes()));
        }
        assert_eq!(queue_of_hash(b"mail:dq"), None);
        assert_eq!(queue_of_hash(b"mail:dq{post}"), None);
    }
}
