//! Loads a module, keeps its one value, and passes that to each callback.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_int};
use std::ptr;
use std::rc::Rc;
use std::time::SystemTime;

use redis_module::raw::{self, RedisModuleCtx};

use super::alarm::Alarm;
use super::db_guard::DbGuard;
use super::panic::log_panics;
use super::{
    Ctx, ERR, Incoming, KeyEvent, OK, Panicked, ServerEvent, Str, events, filter, guard, info, log,
};

/// Our memory counts towards `maxmemory`. Unit tests have no server to ask for it.
#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: redis_module::alloc::RedisAlloc = redis_module::alloc::RedisAlloc;

/// Opening a key to write must not abort a WATCH: the module signals what it really changes.
const NO_IMPLICIT_SIGNAL: c_int = raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED as c_int;
/// The module stores no type of its own, so a replica may load in the background.
const ASYNC_LOAD: c_int = raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD as c_int;
/// Valkey refuses atomic slot migration without this bit. Redis ignores it.
const ATOMIC_SLOT_MIGRATION: c_int = 1 << 5;

/// All that a module keeps in memory.
///
/// Callbacks get `&self`, as they nest: the server can call back in from any call into it that
/// takes `&mut Ctx`.
pub trait Module: Any {
    fn load(loader: &mut Loader) -> Result<Self, String>
    where
        Self: Sized;

    /// When [`Module::on_timer`] has work next. It is queried after each callback.
    fn next_wake(&self) -> Option<SystemTime>;
    /// Never runs while writes are paused, or the server is loading.
    fn on_timer(&self, ctx: &mut Ctx);
    /// Must not change [`Module::next_wake`].
    fn on_command(&self, command: &Incoming);
    /// Returns false if it ignored the event, so that [`Module::next_wake`] is unchanged.
    fn on_key_event(&self, ctx: &mut Ctx, event: KeyEvent, key: &Str) -> bool;
    fn on_server_event(&self, event: ServerEvent);
    /// Its section of INFO. The server prefixes each field with the module's name.
    fn info(&self) -> Vec<(&'static CStr, u64)>;
}

/// What can only be done while the module loads.
pub struct Loader {
    pub ctx: Ctx,
    pub(super) settings: Vec<Rc<dyn Any>>,
}

pub(super) struct Instance {
    pub module: Box<dyn Module>,
    pub alarm: RefCell<Alarm>,
    pub db_guard: Option<RefCell<DbGuard>>,
    /// A callback has run, so the server has accepted the module. Directly after loading it can
    /// still unload it, as for an unknown setting in MODULE LOADEX, and crashes if a timer is pending.
    is_accepted: Cell<bool>,
    /// The server holds pointers to these.
    _settings: Vec<Rc<dyn Any>>,
}

impl Instance {
    pub fn update_alarm(&self) {
        if let Some(time) = self.module.next_wake() {
            self.alarm.borrow_mut().ring_by(time);
        }
    }
}

/// A thread-local would miss commands that other modules call from their own threads.
static INSTANCE: Slot = Slot(Cell::new(ptr::null_mut()));

/// Null, or from `Box::into_raw`.
struct Slot(Cell<*mut Instance>);

// SAFETY: only the unsafe functions below reach it, and their callers hold the server's lock.
unsafe impl Sync for Slot {}

/// Runs `work` with panics caught. Returns `None` if the module is not loaded yet.
///
/// # Safety
/// Only from a callback of the server's.
pub(super) unsafe fn with_instance<R>(
    work: impl FnOnce(&Instance) -> R,
) -> Result<Option<R>, Panicked> {
    // SAFETY: only `unload` frees the instance, and never inside another callback.
    let Some(instance) = (unsafe { INSTANCE.0.get().as_ref() }) else { return Ok(None) };
    instance.is_accepted.set(true);
    guard(|| Some(work(instance)))
}

/// Runs a callback of the module's with panics caught, and then updates the alarm.
///
/// # Safety
/// Only from a callback of the server's.
pub(super) unsafe fn enter<M: Module>(work: impl FnOnce(&M)) -> Result<(), Panicked> {
    let run = |instance: &Instance| {
        let module = &*instance.module as &dyn Any;
        let outcome = guard(|| work(module.downcast_ref().expect("a library holds one module")));
        instance.update_alarm();
        outcome
    };
    // SAFETY: the caller's promise.
    unsafe { with_instance(run) }?.unwrap_or(Ok(()))
}

/// Exports the library's two symbols. `redis_module!` would call into the server before that
/// could be refused as too old, and would let a panic through.
macro_rules! export_module {
    ($name:literal, $module:ty) => {
        #[allow(unsafe_code)]
        const _: () = {
            use std::ffi::{c_int, c_void};

            #[unsafe(no_mangle)]
            extern "C" fn RedisModule_OnLoad(
                ctx: *mut c_void,
                _: *mut c_void,
                argc: c_int,
            ) -> c_int {
                // SAFETY: the server calls this, once, with a live context.
                unsafe { $crate::host::module::load::<$module>(ctx.cast(), $name, argc) }
            }

            #[unsafe(no_mangle)]
            extern "C" fn RedisModule_OnUnload(_: *mut c_void) -> c_int {
                // SAFETY: the server calls this.
                unsafe { $crate::host::module::unload() }
            }
        };
    };
}
pub(crate) use export_module;

/// As MODULE LIST shows it: 1.2.3 is 10203.
fn version() -> c_int {
    env!("CARGO_PKG_VERSION").split('.').fold(0, |sum, part| sum * 100 + part.parse().unwrap_or(0))
}

/// # Safety
/// Only from `RedisModule_OnLoad`, with its context.
pub unsafe fn load<M: Module>(ctx: *mut RedisModuleCtx, name: &CStr, argc: c_int) -> c_int {
    let api_version = raw::REDISMODULE_APIVER_1 as c_int;
    // SAFETY: fills in the server's functions. Nothing has allocated yet, which needs them.
    if unsafe { raw::Export_RedisModule_Init(ctx, name.as_ptr(), version(), api_version) } != OK {
        return ERR;
    }
    match guard(|| start::<M>(Ctx::new(ctx), argc)).unwrap_or_else(|panic| Err(panic.to_string())) {
        Ok(instance) => {
            INSTANCE.0.set(Box::into_raw(Box::new(instance)));
            OK
        }
        Err(reason) => {
            log(&format!("not loaded: {reason}"));
            ERR
        }
    }
}

fn start<M: Module>(ctx: Ctx, argc: c_int) -> Result<Instance, String> {
    log_panics();
    // SAFETY: copies a pointer that is not written again. The function came with Redis 7.0.
    if unsafe { raw::RedisModule_RegisterStringConfig }.is_none() {
        return Err("this server is too old: DQ needs Redis 7.0 or later, or Valkey".into());
    }
    if argc > 0 {
        return Err("loadmodule takes no arguments: use the module's settings".into());
    }
    let options = NO_IMPLICIT_SIGNAL | ASYNC_LOAD | ATOMIC_SLOT_MIGRATION;
    // SAFETY: the context is live.
    unsafe { api!(RedisModule_SetModuleOptions)(ctx.0, options) };

    let mut loader = Loader { ctx, settings: Vec::new() };
    let module = Box::new(M::load(&mut loader)?);
    let Loader { ctx, settings } = loader;
    let db_guard = DbGuard::if_needed(&ctx).map(RefCell::new);
    if db_guard.is_none() {
        events::subscribe_to_generic(&ctx);
        events::subscribe_to_loaded(&ctx);
    }
    events::subscribe(&ctx);
    filter::register(&ctx);
    info::register(&ctx);
    let alarm = Alarm::new(&ctx).map_err(|error| format!("it cannot make a timer: {error}"))?;
    let (alarm, is_accepted) = (RefCell::new(alarm), Cell::new(false));
    Ok(Instance { module, alarm, db_guard, is_accepted, _settings: settings })
}

/// Rejects MODULE UNLOAD. The server would free the module's commands while ACL rules,
/// transactions, pipelines and I/O threads still point to them.
///
/// # Safety
/// Only from `RedisModule_OnUnload`.
pub unsafe fn unload() -> c_int {
    // SAFETY: the pointer is null, or live until the end of this function.
    if unsafe { INSTANCE.0.get().as_ref() }.is_none_or(|instance| instance.is_accepted.get()) {
        log("not unloaded: remove the loadmodule line and restart the server instead");
        return ERR;
    }
    // SAFETY: `load` stored this pointer, and no other callback is running.
    _ = guard(|| drop(unsafe { Box::from_raw(INSTANCE.0.replace(ptr::null_mut())) }));
    OK
}
