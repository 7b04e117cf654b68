//! Values as arguments and in replies.

use std::time::{Duration, SystemTime};

use redis::{FromRedisValue, ParsingError, Value};

use crate::{FinalOutcome, Headers, Name, Outcome, State};

pub(super) type Parsed<T> = Result<T, ParsingError>;

/// The server would read a lower timestamp as seconds.
const EARLIEST_MILLIS: u64 = 100_000_000_000;

/// Rounded up, so that nothing is early.
pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}

pub(super) fn timestamp(time: SystemTime) -> u64 {
    millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()).max(EARLIEST_MILLIS)
}

pub(super) fn time(millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis)
}

/// A word that this client does not know must not fail a call that has taken effect.
impl FromRedisValue for State {
    fn from_redis_value(value: Value) -> Parsed<Self> {
        let word = String::from_redis_value(value)?;
        Ok(Self::KNOWN
            .iter()
            .copied()
            .find(|state| state.as_str() == word)
            .unwrap_or(Self::Unknown))
    }
}

impl FromRedisValue for Name {
    fn from_redis_value(value: Value) -> Parsed<Self> {
        Vec::from_redis_value(value).map(Self)
    }
}

impl FromRedisValue for Headers {
    fn from_redis_value(value: Value) -> Parsed<Self> {
        Vec::from_redis_value(value).map(Self)
    }
}

impl FromRedisValue for FinalOutcome {
    fn from_redis_value(value: Value) -> Parsed<Self> {
        let word = String::from_redis_value(value)?;
        Ok([Self::Acked, Self::Dead]
            .into_iter()
            .find(|it| it.as_str() == word)
            .unwrap_or(Self::Unknown))
    }
}

impl FromRedisValue for Outcome {
    fn from_redis_value(value: Value) -> Parsed<Self> {
        Ok(match Option::<String>::from_redis_value(value)?.as_deref() {
            None => Self::Absent,
            Some("created") => Self::Created,
            Some("replaced") => Self::Replaced,
            Some("deferred") => Self::Deferred,
            Some("kept") => Self::Kept,
            Some(_) => Self::Unknown,
        })
    }
}

/// A map reply. A name that it lacks reads as nil. It is short, so a list is quicker than hashing.
pub(super) struct Map(Vec<Value>);

impl Map {
    pub fn take<T: FromRedisValue>(&mut self, name: &str) -> Parsed<T> {
        let (entries, _) = self.0.as_chunks_mut();
        let entry = entries
            .iter_mut()
            .find(|[key, _]| matches!(key, Value::BulkString(key) if key == name.as_bytes()));
        T::from_redis_value(
            entry.map_or(Value::Nil, |[_, value]| std::mem::replace(value, Value::Nil)),
        )
    }

    pub fn duration(&mut self, name: &str) -> Parsed<Duration> {
        self.take(name).map(Duration::from_millis)
    }

    pub fn optional_duration(&mut self, name: &str) -> Parsed<Option<Duration>> {
        Ok(self.take::<Option<u64>>(name)?.map(Duration::from_millis))
    }

    pub fn optional_time(&mut self, name: &str) -> Parsed<Option<SystemTime>> {
        Ok(self.take::<Option<u64>>(name)?.map(time))
    }
}

impl FromRedisValue for Map {
    fn from_redis_value(value: Value) -> Parsed<Self> {
        match value {
            Value::Array(names_and_values) => Ok(Self(names_and_values)),
            Value::Map(entries) => Ok(Self(entries.into_iter().flat_map(<[_; 2]>::from).collect())),
            _ => Err("not a map".into()),
        }
    }
}
