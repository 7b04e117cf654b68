//! Low-level access to a sorted set or a hash. No write here replicates or notifies by itself.

use std::ffi::{CStr, c_int};
use std::ops::{Index, IndexMut, RangeInclusive};
use std::{iter, ptr};

use redis_module::raw;

use super::{Ctx, OK, Str};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Read,
    Write,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Missing,
    ZSet,
    Hash,
    Other,
}

/// Keys that are open together. A native command, another module or a second handle could free
/// a value that is open, and all of those need the `&mut Ctx` that this holds.
/// Opening a key can still expire it, so a handler of that event must open no key.
pub struct OpenKeys<'a, const N: usize> {
    ctx: &'a mut Ctx,
    mode: Mode,
    keys: [Key; N],
}

impl<'a, const N: usize> OpenKeys<'a, N> {
    /// # Panics
    /// If two names are the same.
    pub fn open(ctx: &'a mut Ctx, names: [Str; N], mode: Mode) -> Self {
        assert!((1..N).all(|index| !names[..index].contains(&names[index])));
        let mut open =
            Self { ctx, mode, keys: names.map(|name| Key { raw: ptr::null_mut(), name }) };
        open.open_all();
        open
    }

    pub fn ctx(&self) -> &Ctx {
        self.ctx
    }

    /// [`Ctx::replicate`] for one of the keys. It runs nothing, so they can stay open.
    pub fn replicate(&mut self, command: &CStr, key: usize, args: &[Str]) {
        self.ctx.replicate(command, &self.keys[key].name, args);
    }

    /// Closes the keys for the time of `work`, which gets their names.
    pub fn while_closed<R>(&mut self, work: impl FnOnce(&mut Ctx, [&Str; N]) -> R) -> R {
        self.close_all();
        let result = work(self.ctx, self.keys.each_ref().map(Key::name));
        self.open_all();
        result
    }

    fn open_all(&mut self) {
        let mode = match self.mode {
            Mode::Read => raw::REDISMODULE_READ,
            Mode::Write => raw::REDISMODULE_READ | raw::REDISMODULE_WRITE,
        };
        for key in &mut self.keys {
            // SAFETY: the context outlives the key, which takes its own reference to the name.
            key.raw =
                unsafe { api!(RedisModule_OpenKey)(self.ctx.0, key.name.raw(), mode as c_int) };
        }
    }

    fn close_all(&mut self) {
        for key in &mut self.keys {
            if let Some(handle) = key.handle() {
                // SAFETY: the key is open, and the pointer is not used again.
                unsafe { api!(RedisModule_CloseKey)(handle) };
                key.raw = ptr::null_mut();
            }
        }
    }
}

impl<const N: usize> Index<usize> for OpenKeys<'_, N> {
    type Output = Key;

    fn index(&self, index: usize) -> &Key {
        &self.keys[index]
    }
}

impl<const N: usize> IndexMut<usize> for OpenKeys<'_, N> {
    fn index_mut(&mut self, index: usize) -> &mut Key {
        &mut self.keys[index]
    }
}

impl<const N: usize> Drop for OpenKeys<'_, N> {
    fn drop(&mut self) {
        self.close_all();
    }
}

/// One of [`OpenKeys`]. The server checks the type and the mode in every call.
pub struct Key {
    /// Null when closed, or missing and opened to read.
    raw: *mut raw::RedisModuleKey,
    name: Str,
}

const END: *mut raw::RedisModuleString = ptr::null_mut();
const DELETE: *mut raw::RedisModuleString = ptr::without_provenance_mut(1);

impl Key {
    pub fn name(&self) -> &Str {
        &self.name
    }

    pub(super) fn handle(&self) -> Option<*mut raw::RedisModuleKey> {
        (!self.raw.is_null()).then_some(self.raw)
    }

    fn writable(&mut self) -> *mut raw::RedisModuleKey {
        self.handle().expect("the key is open to write")
    }

    pub fn kind(&self) -> Kind {
        // SAFETY: takes null too.
        match unsafe { api!(RedisModule_KeyType)(self.raw) } as isize {
            raw::REDISMODULE_KEYTYPE_EMPTY => Kind::Missing,
            raw::REDISMODULE_KEYTYPE_ZSET => Kind::ZSet,
            raw::REDISMODULE_KEYTYPE_HASH => Kind::Hash,
            _ => Kind::Other,
        }
    }

    pub fn len(&self) -> usize {
        // SAFETY: takes null too.
        unsafe { api!(RedisModule_ValueLength)(self.raw) }
    }

    pub fn has_ttl(&self) -> bool {
        // SAFETY: the key is open and exists. On a missing one, Redis 8 would crash.
        self.kind() != Kind::Missing && unsafe { api!(RedisModule_GetExpire)(self.raw) } >= 0
    }

    /// Removes the key, and frees its memory in the background.
    pub fn unlink(&mut self) {
        // SAFETY: the key is open.
        unsafe { api!(RedisModule_UnlinkKey)(self.writable()) };
    }

    pub fn score(&self, member: &Str) -> Option<f64> {
        let mut score = 0.0;
        // SAFETY: the key is open and the string is live.
        let status =
            unsafe { api!(RedisModule_ZsetScore)(self.handle()?, member.raw(), &mut score) };
        (status == OK).then_some(score)
    }

    pub fn add_member(&mut self, member: &Str, score: f64) {
        // SAFETY: the key is open and the string is live; the flags are optional.
        unsafe { api!(RedisModule_ZsetAdd)(self.writable(), score, member.raw(), ptr::null_mut()) };
    }

    pub fn remove_member(&mut self, member: &Str) {
        // SAFETY: the key is open and the string is live; the result is optional.
        unsafe { api!(RedisModule_ZsetRem)(self.writable(), member.raw(), ptr::null_mut()) };
    }

    /// The members within `scores`, lowest first. A key has one cursor, hence `&mut`.
    pub fn members(&mut self, scores: RangeInclusive<f64>) -> impl Iterator<Item = (Str, f64)> {
        let (min, max) = scores.into_inner();
        let mut started = false;
        iter::from_fn(move || {
            let key = self.handle()?;
            let mut score = 0.0;
            // SAFETY: the key is open, and the borrow keeps it unchanged under the cursor.
            unsafe {
                let found = match std::mem::replace(&mut started, true) {
                    false => api!(RedisModule_ZsetFirstInScoreRange)(key, min, max, 0, 0) == OK,
                    true => api!(RedisModule_ZsetRangeNext)(key) != 0,
                };
                if !found {
                    return None;
                }
                let member = api!(RedisModule_ZsetRangeCurrentElement)(key, &mut score);
                Some((Str::adopt(member)?, score))
            }
        })
    }

    pub fn field(&self, name: &Str) -> Option<Str> {
        let mut value = ptr::null_mut();
        // SAFETY: the arguments are a name, a place for a new reference, and the end mark.
        unsafe {
            api!(RedisModule_HashGet)(self.handle()?, 0, name.raw(), &raw mut value, END);
            Str::adopt(value)
        }
    }

    /// Returns whether the field was there before.
    pub fn set_field(&mut self, name: &Str, value: &Str) -> bool {
        // SAFETY: the arguments are a name, a value and the end mark.
        unsafe { api!(RedisModule_HashSet)(self.writable(), 0, name.raw(), value.raw(), END) != 0 }
    }

    /// Returns whether the field was there.
    pub fn remove_field(&mut self, name: &Str) -> bool {
        // On a missing key the server would create a hash, only to delete it.
        if self.kind() != Kind::Hash {
            return false;
        }
        // SAFETY: the arguments are a name, the delete mark and the end mark.
        unsafe { api!(RedisModule_HashSet)(self.writable(), 0, name.raw(), DELETE, END) != 0 }
    }
}
