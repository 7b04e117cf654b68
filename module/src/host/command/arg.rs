//! A command's grammar, in the terms of COMMAND DOCS.

use std::ffi::CStr;
use std::slice;

/// One argument of a command's synopsis.
#[derive(Clone, Copy)]
pub struct Arg {
    pub name: &'static CStr,
    pub kind: ArgKind,
    /// The keyword that comes before it.
    pub token: Option<&'static CStr>,
    pub is_optional: bool,
    pub is_repeated: bool,
    pub parts: &'static [Arg],
}

#[derive(Clone, Copy, PartialEq)]
pub enum ArgKind {
    Text,
    Integer,
    Key,
    /// A token with no value.
    Keyword,
    OneOf,
    AllOf,
    /// Stands for its parts, so that commands can share a list of options.
    Splice,
}

impl Arg {
    const fn new(name: &'static CStr, kind: ArgKind) -> Self {
        Self { name, kind, token: None, is_optional: false, is_repeated: false, parts: &[] }
    }

    pub const fn text(name: &'static CStr) -> Self {
        Self::new(name, ArgKind::Text)
    }

    pub const fn integer(name: &'static CStr) -> Self {
        Self::new(name, ArgKind::Integer)
    }

    pub const fn key() -> Self {
        Self::new(c"key", ArgKind::Key)
    }

    pub const fn keyword(token: &'static CStr) -> Self {
        Self::new(token, ArgKind::Keyword).after(token)
    }

    pub const fn one_of(name: &'static CStr, parts: &'static [Arg]) -> Self {
        Self { parts, ..Self::new(name, ArgKind::OneOf) }
    }

    pub const fn all_of(name: &'static CStr, parts: &'static [Arg]) -> Self {
        Self { parts, ..Self::new(name, ArgKind::AllOf) }
    }

    pub const fn splice(parts: &'static [Arg]) -> Self {
        Self { parts, ..Self::new(c"", ArgKind::Splice) }
    }

    pub const fn after(self, token: &'static CStr) -> Self {
        Self { token: Some(token), ..self }
    }

    pub const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// Up to the end of the command.
    pub const fn repeated(self) -> Self {
        Self { is_repeated: true, ..self }
    }

    pub(super) fn spliced(&self) -> &[Arg] {
        if self.kind == ArgKind::Splice { self.parts } else { slice::from_ref(self) }
    }
}
