//! A panic that reached the server would abort it, so every way in goes through [`guard`].

use std::panic::{self, AssertUnwindSafe};

/// The panic's message is in the server's log.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("ERR the module hit an internal error: see the server's log")]
pub struct Panicked;

pub(super) fn log_panics() {
    panic::set_hook(Box::new(|panic| super::log(&panic.to_string())));
}

/// Runs `work`, and turns its panic into an error.
pub fn guard<T>(work: impl FnOnce() -> T) -> Result<T, Panicked> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| Panicked)
}
