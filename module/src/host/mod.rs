//! Safe wrappers for the server's API. All `unsafe` is here, and nothing here knows of queues.
//!
//! Every wrapper leans on three facts. The server runs module code on one thread at a time.
//! Only a callback from the server gets a [`Ctx`], which cannot leave its thread. And [`module`]
//! refuses a server older than the functions that [`api`] names.
//!
//! What can run other code or change a key behind an open handle takes `&mut Ctx`. [`OpenKeys`]
//! holds that borrow, so the compiler checks that no key is open then.

#![allow(unsafe_code)]

/// The server's function of that name. Reading it is unsafe, as is calling it.
macro_rules! api {
    ($name:ident) => {{ redis_module::raw::$name }.expect(stringify!($name))};
}

mod alarm;
mod blocked;
mod call;
mod client;
mod command;
mod config;
mod context;
mod db_guard;
mod events;
mod filter;
mod info;
mod key;
pub mod module;
mod panic;
mod reply;
mod scan;
mod string;

pub use blocked::{Blocked, Waiting};
pub use command::{Arg, ArgKind, Command, Rights, Spec};
pub use config::{Setting, TextSetting};
pub use context::{Ctx, is_paused, log, random};
pub use events::{KeyEvent, ServerEvent};
pub use filter::Incoming;
pub use key::{Key, Kind, Mode, OpenKeys};
pub use module::{Loader, Module};
pub use panic::{Panicked, guard};
pub use reply::{ArrayOrNil, Reply};
pub use scan::Cursor;
pub use string::{Str, quote};

use std::ffi::c_int;

const OK: c_int = redis_module::raw::REDISMODULE_OK as c_int;
const ERR: c_int = redis_module::raw::REDISMODULE_ERR as c_int;
