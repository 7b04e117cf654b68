//! Values as a user types them.

use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use redis_dq::{Name, State};

/// DQ's limit on an id, a group's name and a glob.
pub const MAX_NAME_BYTES: usize = 1024;

/// Takes any bytes.
pub fn name() -> impl TypedValueParser<Value = Name> {
    OsStringValueParser::new().map(|arg| Name::new(arg.as_encoded_bytes()))
}

pub fn state() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(State::KNOWN.iter().map(|state| state.as_str()))
        .try_map(|word| state_named(&word).ok_or("no such state"))
}

pub fn state_named(word: &str) -> Option<State> {
    State::KNOWN.iter().copied().find(|state| state.as_str().eq_ignore_ascii_case(word))
}

/// For a count as a user types it. A plain queue has 1.
pub fn parse_partition_count(text: &str) -> Result<usize, String> {
    if ["none", "default"].iter().any(|word| word.eq_ignore_ascii_case(text)) {
        return Ok(1);
    }
    let count = text.parse().ok().filter(|count| (1..=1024).contains(count));
    count.ok_or_else(|| {
        format!("partitions takes 2 to 1024, or none for a plain queue (got '{text}')")
    })
}
