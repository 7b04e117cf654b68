//! Registers a command, and is the way into it.

mod arg;
mod docs;

use std::ffi::{CStr, CString, c_int};
use std::io;

use redis_module::raw::{self, RedisModuleCtx, RedisModuleString};

use super::context::Caller;
use super::module::enter;
use super::{Ctx, Loader, Module, OK, Str};
pub use arg::{Arg, ArgKind};

pub trait Command {
    type Module: Module;
    const SPEC: Spec;

    /// Replies once, or blocks the client. Without a key, `key` is the first argument.
    fn run(module: &Self::Module, ctx: &mut Ctx, key: &Str, args: &[Str]);
}

/// All that the server is told about a command. Its first argument is its key, if it has one.
pub struct Spec {
    pub name: &'static CStr,
    /// The version that brought it.
    pub since: &'static CStr,
    pub summary: &'static CStr,
    pub complexity: &'static CStr,
    /// Beyond `write` or `readonly`, which follow from `rights`.
    pub flags: &'static str,
    pub rights: Rights,
    /// As in COMMAND INFO: counts the name, and is negative for "at least".
    pub arity: c_int,
    /// The arguments that follow the key, in this order.
    pub positional: &'static [Arg],
    /// The arguments after those, which each start with a keyword.
    pub options: &'static [Arg],
}

/// What a user needs on the command's keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Rights {
    /// It names no key, and changes nothing.
    NoKey,
    Read,
    Write,
    ReadWrite,
}

impl Rights {
    fn writes(self) -> bool {
        matches!(self, Self::Write | Self::ReadWrite)
    }

    fn key_flags(self) -> u32 {
        let write = raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_UPDATE;
        match self {
            Self::NoKey => 0,
            Self::Read => raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_ACCESS,
            Self::Write => write,
            Self::ReadWrite => write | raw::REDISMODULE_CMD_KEY_ACCESS,
        }
    }
}

impl Spec {
    /// The keyword after which every argument is a key. ACLs cover those keys, but the command must
    /// check their cluster slots: Valkey would run a `getkeys-api` callback on its I/O threads.
    const fn keys_after(&self) -> Option<&'static CStr> {
        match self.options.last() {
            Some(Arg { kind: ArgKind::Key, token, .. }) => *token,
            _ => None,
        }
    }

    fn all_flags(&self) -> CString {
        let effect = if self.rights.writes() { "write" } else { "readonly" };
        words([effect, self.flags])
    }

    fn acl_categories(&self, own_category: Option<&CStr>) -> CString {
        words([
            if self.rights.writes() { "write" } else { "read" },
            if self.flags.contains("fast") { "fast" } else { "slow" },
            if self.flags.contains("blocking") { "blocking" } else { "" },
            "sortedset",
            own_category.and_then(|name| name.to_str().ok()).unwrap_or_default(),
        ])
    }
}

fn words<const N: usize>(words: [&str; N]) -> CString {
    let words: Vec<_> = words.into_iter().filter(|word| !word.is_empty()).collect();
    CString::new(words.join(" ")).expect("words hold no NUL")
}

impl Loader {
    /// Adds an ACL category and gives its name back, where the server can.
    pub fn add_acl_category<'a>(&mut self, name: &'a CStr) -> Option<&'a CStr> {
        // SAFETY: the context is the one of OnLoad.
        let status = unsafe { raw::RedisModule_AddACLCategory?(self.ctx.0, name.as_ptr()) };
        // The category remains from a MODULE LOADEX that the server rolled back.
        let exists = || io::Error::last_os_error().kind() == io::ErrorKind::ResourceBusy;
        (status == OK || exists()).then_some(name)
    }

    pub fn add_command<C: Command>(&mut self, own_category: Option<&CStr>) -> Result<(), String> {
        let spec = C::SPEC;
        let ctx = self.ctx.0;
        let name = spec.name.as_ptr();
        let flags = spec.all_flags();
        let key = c_int::from(spec.rights != Rights::NoKey);
        let categories = spec.acl_categories(own_category);
        // SAFETY: the context is the one of OnLoad, and the server copies every string.
        let is_added = unsafe {
            let create = api!(RedisModule_CreateCommand);
            create(ctx, name, Some(run::<C>), flags.as_ptr(), key, key, key) == OK && {
                let command = api!(RedisModule_GetCommand)(ctx, name);
                docs::describe(command, &spec)
                    && raw::RedisModule_SetCommandACLCategories
                        .is_none_or(|set| set(command, categories.as_ptr()) == OK)
            }
        };
        if is_added { Ok(()) } else { Err(format!("the server refused {:?}", spec.name)) }
    }
}

unsafe extern "C" fn run<C: Command>(
    ctx: *mut RedisModuleCtx,
    argv: *mut *mut RedisModuleString,
    argc: c_int,
) -> c_int {
    let mut ctx = Ctx(ctx, Caller::Client);
    // SAFETY: the arguments live through the command.
    let argv = unsafe { Str::borrow(argv, argc as usize) };
    // The server has checked the arity.
    let work = |module: &C::Module| C::run(module, &mut ctx, &argv[1], &argv[2..]);
    // SAFETY: this is a callback.
    if let Err(panicked) = unsafe { enter(work) } {
        ctx.reply_error(panicked);
    }
    OK
}
