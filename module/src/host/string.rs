use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::{cmp, slice};

use redis_module::raw::RedisModuleString;

/// Bytes in a server string. A clone shares them, and the server takes them without a copy.
#[repr(transparent)]
pub struct Str(NonNull<RedisModuleString>);

impl Str {
    pub fn new(bytes: &[u8]) -> Self {
        // SAFETY: the server copies the bytes, and hands over the one reference.
        unsafe {
            let create = api!(RedisModule_CreateString);
            Self(NonNull::new_unchecked(create(
                ptr::null_mut(),
                bytes.as_ptr().cast(),
                bytes.len(),
            )))
        }
    }

    pub fn concat(parts: &[&[u8]]) -> Self {
        let mut bytes = smallvec::SmallVec::<u8, 128>::new();
        for part in parts {
            bytes.extend_from_slice_copy(part);
        }
        Self::new(&bytes)
    }

    /// # Safety
    /// `raw` is null, or a reference that the caller owns.
    pub(super) unsafe fn adopt(raw: *mut RedisModuleString) -> Option<Self> {
        NonNull::new(raw).map(Self)
    }

    /// # Safety
    /// `raw` points to `count` strings that live for `'a`.
    pub(super) unsafe fn borrow<'a>(
        raw: *const *mut RedisModuleString,
        count: usize,
    ) -> &'a [Self] {
        // SAFETY: `Str` is a transparent pointer, and a shared slice drops nothing.
        unsafe { slice::from_raw_parts(raw.cast(), count) }
    }

    pub(super) fn raw(&self) -> *mut RedisModuleString {
        self.0.as_ptr()
    }
}

/// Formats the start of a user's bytes for an error message.
pub fn quote(value: &[u8]) -> String {
    const MAX_BYTES: usize = 64;
    let ellipsis = if value.len() > MAX_BYTES { "..." } else { "" };
    format!("'{}{ellipsis}'", value[..value.len().min(MAX_BYTES)].escape_ascii())
}

impl Deref for Str {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let mut length = 0;
        // SAFETY: we hold a reference. The server moves the bytes only between commands, and no
        // borrow lasts that long.
        unsafe {
            let bytes = api!(RedisModule_StringPtrLen)(self.raw(), &mut length);
            slice::from_raw_parts(bytes.cast(), length)
        }
    }
}

impl Clone for Str {
    fn clone(&self) -> Self {
        // SAFETY: gives a new reference, to a copy if the string is on the server's stack.
        unsafe {
            Self(NonNull::new_unchecked(api!(RedisModule_HoldString)(ptr::null_mut(), self.raw())))
        }
    }
}

impl Drop for Str {
    fn drop(&mut self) {
        // SAFETY: gives up the reference that we own.
        unsafe { api!(RedisModule_FreeString)(ptr::null_mut(), self.raw()) }
    }
}

impl PartialEq for Str {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Str {}

impl PartialOrd for Str {
    fn partial_cmp(&self, other: &Self) -> Option<cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Str {
    fn cmp(&self, other: &Self) -> cmp::Ordering {
        (**self).cmp(other)
    }
}

impl Hash for Str {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self);
    }
}
