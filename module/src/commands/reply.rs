//! The maps and pages that the commands for operators reply with.

use std::ffi::CStr;

use crate::host::{Ctx, Reply, Str};
use crate::queue::{Headers, Millis, Timestamp};
use crate::store::Bytes;

/// One value of a map.
pub enum Value {
    Nil,
    Number(u64),
    Word(&'static CStr),
    Text(Str),
    Payload(Bytes),
    /// The bytes of [`Headers`].
    Headers(Str),
    Map(Map),
    List(Vec<Value>),
}

pub type Entries = Vec<(&'static str, Value)>;

pub struct Map(pub Entries);

pub fn text(text: impl AsRef<[u8]>) -> Value {
    Value::Text(Str::new(text.as_ref()))
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl From<Millis> for Value {
    fn from(duration: Millis) -> Self {
        Self::Number(duration.0)
    }
}

impl From<Timestamp> for Value {
    fn from(time: Timestamp) -> Self {
        Self::Number(time.0)
    }
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Nil, T::into)
    }
}

impl Reply for Value {
    fn send(&self, ctx: &Ctx) {
        match self {
            Self::Nil => ctx.reply(None::<u64>),
            Self::Number(number) => ctx.reply(number),
            Self::Word(word) => ctx.reply(word),
            Self::Text(text) => ctx.reply(text),
            Self::Payload(bytes) => ctx.reply(&**bytes),
            Self::Headers(bytes) => ctx.reply(Headers(bytes)),
            Self::Map(map) => ctx.reply(map),
            Self::List(values) => ctx.reply(values),
        }
    }
}

impl Reply for Map {
    fn send(&self, ctx: &Ctx) {
        ctx.reply_map(self.0.len());
        for (name, value) in &self.0 {
            ctx.reply(name.as_bytes());
            ctx.reply(value);
        }
    }
}

impl Reply for Headers<'_> {
    fn send(&self, ctx: &Ctx) {
        ctx.reply_map(self.iter().count());
        for (name, value) in self.iter() {
            ctx.reply(name);
            ctx.reply(value);
        }
    }
}

impl Value {
    /// The bytes in it that users gave, payloads aside.
    fn count_text_bytes(&self) -> usize {
        match self {
            Self::Text(text) | Self::Headers(text) => text.len(),
            Self::Map(map) => map.count_text_bytes(),
            Self::List(values) => values.iter().map(Self::count_text_bytes).sum(),
            _ => 0,
        }
    }
}

impl Map {
    pub fn count_text_bytes(&self) -> usize {
        self.0.iter().map(|(_, value)| value.count_text_bytes()).sum()
    }
}

/// One call's share of a scan.
pub struct Page<T> {
    pub cursor: String,
    pub items: Vec<T>,
}

impl<T: Reply> Reply for Page<T> {
    fn send(&self, ctx: &Ctx) {
        ctx.reply_array(2);
        ctx.reply(self.cursor.as_bytes());
        ctx.reply(&self.items);
    }
}
