//! Walks a database or a hash a few entries at a time, as SCAN does.

use std::ffi::c_void;

use redis_module::raw::{self, RedisModuleCtx, RedisModuleKey, RedisModuleString};

use super::{Ctx, Key, Kind, Str};

/// How far a walk has come. It stays safe to use whatever happens to the keys.
pub struct Cursor {
    raw: *mut raw::RedisModuleScanCursor,
    is_done: bool,
}

impl Cursor {
    pub fn is_done(&self) -> bool {
        self.is_done
    }
}

impl Default for Cursor {
    fn default() -> Self {
        // SAFETY: takes no arguments, and `drop` frees the result.
        Self { raw: unsafe { api!(RedisModule_ScanCursorCreate)() }, is_done: false }
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        // SAFETY: we own the cursor.
        unsafe { api!(RedisModule_ScanCursorDestroy)(self.raw) }
    }
}

impl Ctx {
    /// Adds the names of the selected database's next few keys to `names`. There may be none.
    pub fn scan(&self, cursor: &mut Cursor, names: &mut Vec<Str>) {
        unsafe extern "C" fn add(
            _: *mut RedisModuleCtx,
            name: *mut RedisModuleString,
            _: *mut RedisModuleKey,
            names: *mut c_void,
        ) {
            // SAFETY: the name lives through this call, and `names` is the vector from below.
            unsafe { (*names.cast::<Vec<Str>>()).push(Str::borrow(&name, 1)[0].clone()) }
        }
        let names = (&raw mut *names).cast();
        // SAFETY: the context and the cursor are live.
        let more = unsafe { api!(RedisModule_Scan)(self.0, cursor.raw, Some(add), names) };
        cursor.is_done = more == 0;
    }
}

impl Key {
    /// Adds copies of a hash's next few fields and their values to `fields`. There may be none.
    pub fn scan(&self, cursor: &mut Cursor, fields: &mut Vec<[Str; 2]>) {
        unsafe extern "C" fn add(
            _: *mut RedisModuleKey,
            name: *mut RedisModuleString,
            value: *mut RedisModuleString,
            fields: *mut c_void,
        ) {
            // SAFETY: both strings live through this call, and `fields` is the vector from below.
            unsafe {
                let field = [name, value].map(|raw| Str::borrow(&raw, 1)[0].clone());
                (*fields.cast::<Vec<[Str; 2]>>()).push(field);
            }
        }
        let fields = (&raw mut *fields).cast();
        cursor.is_done = self.handle().filter(|_| self.kind() == Kind::Hash).is_none_or(|key| {
            // SAFETY: the key is open and the cursor is live. Every field of a hash has a value.
            unsafe { api!(RedisModule_ScanKey)(key, cursor.raw, Some(add), fields) == 0 }
        });
    }
}
