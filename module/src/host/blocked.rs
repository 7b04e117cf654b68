//! Blocks a client until the module releases it.
//!
//! The client blocks on a key that never exists, so that a cluster redirects it when its slot
//! moves, and yet no write makes the server walk all waiters. Releasing such a client runs its
//! timeout callback, so one callback gives every reply, and a release cannot race a timeout.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use redis_module::raw::{RedisModuleBlockedClient, RedisModuleCtx, RedisModuleString};

use super::context::Caller;
use super::module::enter;
use super::{Ctx, ERR, Module, OK, Str, guard};

/// What the module keeps for a blocked client, and what happens when its wait ends.
pub trait Waiting: 'static {
    type Module: Module;

    /// The wait is over, for whatever cause.
    fn leave(&self, module: &Self::Module);
    /// The client is still there and needs its reply.
    fn reply(&self, ctx: &Ctx);
}

/// A client that was blocked, and may still be.
pub struct Blocked<W>(Rc<Shared<W>>);

struct Shared<W> {
    /// Until the wait ends, after which the server frees it.
    client: Cell<Option<NonNull<RedisModuleBlockedClient>>>,
    waiting: W,
}

impl Ctx {
    /// Blocks the client of the running command. A timeout of zero is none.
    ///
    /// # Panics
    /// Unless [`Ctx::may_block`].
    pub fn block<W: Waiting>(&mut self, key: &Str, timeout_ms: u64, waiting: W) -> Blocked<W> {
        assert!(self.may_block(), "the client cannot block here");
        self.1 = Caller::Other;
        let shared = Rc::new(Shared { client: Cell::new(None), waiting });
        // SAFETY: the server copies the one key, and keeps our reference until it calls `free`.
        unsafe {
            let client = api!(RedisModule_BlockClientOnKeys)(
                self.0,
                Some(decline),
                Some(reply::<W>),
                Some(free::<W>),
                timeout_ms as i64,
                &mut key.raw(),
                1,
                Rc::into_raw(shared.clone()).cast_mut().cast(),
            );
            api!(RedisModule_SetDisconnectCallback)(client, Some(disconnected::<W>));
            shared.client.set(NonNull::new(client));
        }
        Blocked(shared)
    }
}

impl<W> Blocked<W> {
    /// Ends the wait, unless it has ended. Up to Redis 7.2 the callbacks run inside this call.
    pub fn release(&self, _: &mut Ctx) {
        if let Some(client) = self.0.client.take() {
            // SAFETY: the handle is valid, as no callback has said that the wait is over.
            unsafe { api!(RedisModule_UnblockClient)(client.as_ptr(), ptr::null_mut()) };
        }
    }
}

impl<W> Deref for Blocked<W> {
    type Target = W;

    fn deref(&self) -> &W {
        &self.0.waiting
    }
}

/// Tells the module that the wait is over.
///
/// # Safety
/// Only from a callback that [`Ctx::block`] set up for `W`, with its context.
unsafe fn end_wait<W: Waiting>(ctx: &Ctx) -> &W {
    // SAFETY: the context carries the reference that `block` gave the server.
    unsafe {
        let shared: &Shared<W> = &*api!(RedisModule_GetBlockedClientPrivateData)(ctx.0).cast();
        shared.client.set(None);
        _ = enter(|module| shared.waiting.leave(module));
        &shared.waiting
    }
}

extern "C" fn decline(_: *mut RedisModuleCtx, _: *mut *mut RedisModuleString, _: c_int) -> c_int {
    ERR
}

unsafe extern "C" fn reply<W: Waiting>(
    ctx: *mut RedisModuleCtx,
    _: *mut *mut RedisModuleString,
    _: c_int,
) -> c_int {
    let ctx = Ctx::new(ctx);
    // SAFETY: `block` set this up.
    let waiting = unsafe { end_wait::<W>(&ctx) };
    if let Err(panicked) = guard(|| waiting.reply(&ctx)) {
        ctx.reply_error(panicked);
    }
    OK
}

/// Also the only callback after `CLIENT UNBLOCK ... ERROR`, a redirection and REPLICAOF.
unsafe extern "C" fn disconnected<W: Waiting>(
    ctx: *mut RedisModuleCtx,
    _: *mut RedisModuleBlockedClient,
) {
    // SAFETY: `block` set this up.
    unsafe { end_wait::<W>(&Ctx::new(ctx)) };
}

unsafe extern "C" fn free<W>(_: *mut RedisModuleCtx, shared: *mut c_void) {
    // SAFETY: the server returns the reference from `block`, once, after every other callback.
    let shared = unsafe { Rc::<Shared<W>>::from_raw(shared.cast()) };
    shared.client.set(None);
    _ = guard(|| drop(shared));
}
