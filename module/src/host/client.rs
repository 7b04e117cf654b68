//! What the server knows of a client: its name, its address and its user.

use std::ffi::{CStr, c_int};
use std::sync::LazyLock;
use std::{mem, ptr};

use redis_module::raw::{self, RedisModuleClientInfo, RedisModuleUser};

use super::{Ctx, OK, Str};

/// An ACL user.
pub struct User(*mut RedisModuleUser);

impl Ctx {
    pub fn client(&self) -> u64 {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_GetClientId)(self.0) }
    }

    /// From CLIENT SETNAME. Redis tells it from 7.0.3 on.
    pub fn client_name(&self, client: u64) -> Option<Str> {
        // SAFETY: the context is live; a null one would crash. We own any reference that it gives.
        unsafe { Str::adopt(raw::RedisModule_GetClientNameById?(self.0, client)) }
    }

    /// As CLIENT LIST shows it. A script or another module has none. It takes a system call.
    pub fn client_address(&self, client: u64) -> Option<Str> {
        // Valkey 9.1 crashes if asked about a client without a connection. Those have no user.
        self.user_name(client)?;
        // SAFETY: the struct is integers, for which zero is valid.
        let mut info = RedisModuleClientInfo { version: 1, ..unsafe { mem::zeroed() } };
        // SAFETY: the server fills in a struct of the version that it names.
        if unsafe { api!(RedisModule_GetClientInfoById)((&raw mut info).cast(), client) } != OK {
            return None;
        }
        let host = info.addr.map(|byte| byte as u8);
        let host = CStr::from_bytes_until_nul(&host).ok()?.to_string_lossy();
        let address = match host.contains(':') {
            true => format!("[{host}]:{}", info.port),
            false => format!("{host}:{}", info.port),
        };
        Some(Str::new(address.as_bytes()))
    }

    /// `None` for a client without a user, such as another module.
    pub fn user_of(&self, client: u64) -> Option<User> {
        let name = self.user_name(client)?;
        // SAFETY: the string is live. The lookup gives null, or a handle that we own.
        let user = unsafe { api!(RedisModule_GetModuleUserFromUserName)(name.raw()) };
        (!user.is_null()).then(|| User(user))
    }

    fn user_name(&self, client: u64) -> Option<Str> {
        // SAFETY: the context is live. The lookup gives null, or a string that we own.
        unsafe { Str::adopt(api!(RedisModule_GetClientUserNameById)(self.0, client)) }
    }
}

/// Valkey's `ACLCheckPermissions`, from 9.1. There the older function denies every command to a
/// user that is limited to some databases.
static CHECK_IN_DATABASE: LazyLock<Option<CheckInDatabase>> = LazyLock::new(|| {
    let mut function = None;
    let name = c"ValkeyModule_ACLCheckPermissions";
    // SAFETY: the server stores a pointer to a function of this type, or leaves it null.
    unsafe { api!(RedisModule_GetApi)(name.as_ptr(), (&raw mut function).cast()) };
    function
});

type CheckInDatabase =
    unsafe extern "C" fn(*mut RedisModuleUser, *const Str, c_int, c_int, *mut c_int) -> c_int;

impl User {
    pub fn may_read(&self, key: &Str) -> bool {
        let access = raw::REDISMODULE_CMD_KEY_ACCESS as c_int;
        // SAFETY: the user and the string are live.
        unsafe { api!(RedisModule_ACLCheckKeyPermissions)(self.0, key.raw(), access) == OK }
    }

    /// Whether the user may run this command line, with its keys, in the database `db`.
    pub fn may_run(&self, command: &[Str], db: c_int) -> bool {
        let (args, count) = (command.as_ptr(), command.len() as c_int);
        // SAFETY: the user and the strings are live, and the server only reads them.
        OK == unsafe {
            match *CHECK_IN_DATABASE {
                Some(check) => check(self.0, args, count, db, ptr::null_mut()),
                None => api!(RedisModule_ACLCheckCommandPermissions)(self.0, args as _, count),
            }
        }
    }
}

impl Drop for User {
    fn drop(&mut self) {
        // SAFETY: we own the handle, and freeing it leaves the server's user.
        unsafe { api!(RedisModule_FreeModuleUser)(self.0) };
    }
}
