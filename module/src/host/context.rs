use std::ffi::{CStr, c_int};
use std::ptr;

use redis_module::{Context, ContextFlags, raw};

use super::{OK, Str};

/// The server, for the length of one command or callback.
pub struct Ctx(pub(super) *mut raw::RedisModuleCtx, pub(super) Caller);

#[derive(PartialEq)]
pub(super) enum Caller {
    /// A client whose command is running, and has not blocked.
    Client,
    Other,
}

impl Ctx {
    pub(super) fn new(raw: *mut raw::RedisModuleCtx) -> Self {
        Self(raw, Caller::Other)
    }

    fn inner(&self) -> Context {
        Context::new(self.0)
    }

    fn has(&self, any_of: ContextFlags) -> bool {
        self.inner().get_flags().intersects(any_of)
    }

    pub fn is_cluster(&self) -> bool {
        self.has(ContextFlags::CLUSTER)
    }

    pub fn is_over_maxmemory(&self) -> bool {
        self.has(ContextFlags::OOM)
    }

    pub fn is_replica(&self) -> bool {
        self.has(ContextFlags::SLAVE)
    }

    pub(super) fn is_loading(&self) -> bool {
        self.has(ContextFlags::LOADING | ContextFlags::ASYNC_LOADING)
    }

    /// Whether writes come from a primary, a file or the source of a slot migration. Those streams
    /// already contain the module's own writes.
    pub fn is_replaying(&self) -> bool {
        let loading = ContextFlags::LOADING | ContextFlags::ASYNC_LOADING;
        self.has(ContextFlags::SLAVE | ContextFlags::REPLICATED | loading)
    }

    /// True inside MIGRATE, and for ten seconds after it, as the server caches its connection. Slow.
    pub fn has_migrate_connection(&self) -> bool {
        self.info_field(c"stats", c"migrate_cached_sockets").is_none_or(|count| count != "0")
    }

    /// Whether EXEC is running.
    pub fn is_in_transaction(&self) -> bool {
        self.has(ContextFlags::MULTI)
    }

    /// Only in a command, only once, and not in MULTI or a script.
    pub fn may_block(&self) -> bool {
        self.1 == Caller::Client
            && !self.has(ContextFlags::DENY_BLOCKING | ContextFlags::MULTI | ContextFlags::LUA)
    }

    /// The eviction policy, if the server has a memory limit and evicts. Slow.
    pub fn eviction_policy(&self) -> Option<String> {
        self.has(ContextFlags::EVICTED).then(|| self.info_field(c"memory", c"maxmemory_policy"))?
    }

    /// A field of INFO. The crate's wrapper leaks it.
    pub(super) fn info_field(&self, section: &CStr, field: &CStr) -> Option<String> {
        // SAFETY: the context is live. We own the string, which outlives the data that we free.
        let value = unsafe {
            let data = api!(RedisModule_GetServerInfo)(self.0, section.as_ptr());
            let value = api!(RedisModule_ServerInfoGetField)(ptr::null_mut(), data, field.as_ptr());
            api!(RedisModule_FreeServerInfo)(self.0, data);
            Str::adopt(value)?
        };
        Some(String::from_utf8_lossy(&value).into())
    }

    pub fn db(&self) -> c_int {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_GetSelectedDb)(self.0) }
    }

    /// Returns whether there is such a database.
    pub fn select(&mut self, db: c_int) -> bool {
        // SAFETY: the context is live, and the server checks the number.
        unsafe { api!(RedisModule_SelectDb)(self.0, db) == OK }
    }

    /// Tells WATCH and client-side caches that `key` changed.
    pub fn signal_modified(&self, key: &Str) {
        // SAFETY: the context and the string are live.
        unsafe { api!(RedisModule_SignalModifiedKey)(self.0, key.raw()) };
    }

    /// Publishes a keyspace event, which runs other modules' handlers.
    pub fn notify(&mut self, event: &CStr, key: &Str) {
        let class = raw::REDISMODULE_NOTIFY_MODULE;
        // SAFETY: the context and both strings are live.
        unsafe { api!(RedisModule_NotifyKeyspaceEvent)(self.0, class, event.as_ptr(), key.raw()) };
    }
}

/// Whether CLIENT PAUSE or FAILOVER holds writes back.
pub fn is_paused() -> bool {
    // SAFETY: takes no arguments.
    unsafe { api!(RedisModule_AvoidReplicaTraffic)() != 0 }
}

/// Writes one warning line. The crate's logger would take `message` for a printf format.
pub fn log(message: &str) {
    let line = format!("DQ: {}\0", message.replace(char::is_control, " "));
    // SAFETY: the format takes one C string, and the line ends in NUL.
    unsafe {
        api!(RedisModule_Log)(ptr::null_mut(), c"warning".as_ptr(), c"%s".as_ptr(), line.as_ptr());
    }
}

pub fn random() -> u64 {
    let mut bytes = [0; 8];
    // SAFETY: the server fills exactly the buffer.
    unsafe { api!(RedisModule_GetRandomBytes)(bytes.as_mut_ptr(), bytes.len()) };
    u64::from_ne_bytes(bytes)
}
