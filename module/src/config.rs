//! The `dq.*` server settings, and those of the server's own that DQ minds.

use std::cell::RefCell;
use std::ffi::c_int;
use std::rc::Rc;

use crate::error::{Result, invalid};
use crate::host::{Ctx, Loader, Setting, TextSetting};
use crate::queue::parse::{duration, positive_count, positive_duration};
use crate::queue::{Defaults, Millis};

const DEFAULT_MAX_BACKOFF: Millis = Millis(3_600_000);

pub struct Config {
    lease: Rc<TextSetting<Millis>>,
    attempts: Rc<TextSetting<u64>>,
    backoff: Rc<TextSetting<Millis>>,
    max_backoff: Rc<TextSetting<Millis>>,
    max_payload: Setting<i64>,
    allow_eviction: Setting<c_int>,
    pub is_cluster: bool,
    /// Kept until the server's settings change, as asking is too slow for every push.
    eviction: RefCell<Option<Eviction>>,
}

enum Eviction {
    SparesQueues,
    /// Under the policy of this name.
    MayDropQueues(String),
}

impl Config {
    pub fn register(loader: &mut Loader) -> std::result::Result<Self, &'static str> {
        let config = Self {
            lease: loader.text_setting(c"lease", c"30s", positive_duration),
            attempts: loader.text_setting(c"attempts", c"20", positive_count),
            backoff: loader.text_setting(c"backoff", c"1s", duration),
            max_backoff: loader.text_setting(c"maxbackoff", c"1h", duration),
            max_payload: loader.bytes_setting(c"max-payload", 16 << 20, 512 << 20),
            allow_eviction: loader.switch_setting(c"allow-eviction"),
            is_cluster: loader.ctx.is_cluster(),
            eviction: RefCell::default(),
        };
        loader.load_settings()?;
        Ok(config)
    }

    pub fn defaults(&self) -> Defaults {
        let (backoff, cap) = (self.backoff.get(), self.max_backoff.get());
        Defaults {
            lease: self.lease.get(),
            attempts: self.attempts.get(),
            backoff,
            // The server does not tell whether a setting was given, so the default counts as not.
            max_backoff: if cap == DEFAULT_MAX_BACKOFF { cap.max(backoff) } else { cap },
            ..Defaults::default()
        }
    }

    pub fn check_payload(&self, payload: &[u8]) -> Result<()> {
        let length = payload.len();
        let limit = self.max_payload.get();
        if length > limit as usize {
            return Err(invalid!(
                "payload is {length} bytes, over the limit of {limit}: \
                 push a reference to it, or raise dq.max-payload"
            ));
        }
        Ok(())
    }

    pub fn forget_server_settings(&self) {
        self.eviction.take();
    }

    /// Refuses to take on jobs that the server may silently drop.
    pub fn check_eviction(&self, ctx: &Ctx) -> Result<()> {
        let ask = || match ctx.eviction_policy() {
            Some(policy) if policy.starts_with("allkeys") => Eviction::MayDropQueues(policy),
            _ => Eviction::SparesQueues,
        };
        match self.eviction.borrow_mut().get_or_insert_with(ask) {
            Eviction::MayDropQueues(policy) if self.allow_eviction.get() == 0 => Err(invalid!(
                "maxmemory-policy {policy} may evict this queue: \
                 use noeviction or a volatile-* policy, or set dq.allow-eviction yes"
            )),
            _ => Ok(()),
        }
    }
}
