//! One connection. Requests are written in the order of [`Connection::send`], and each is resolved
//! by its reply or by the end of the connection. The `redis` crate encodes and parses.

mod decoder;
mod driver;
mod handshake;
mod options;
mod socket;
mod watchdog;

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::FutureExt;
use redis::{Cmd, RedisError, RedisResult, Value};
use tokio::sync::{Notify, SetOnce, oneshot};
use tokio_util::bytes::Bytes;
use tokio_util::sync::{CancellationToken, DropGuard};

use decoder::parse_reply;
pub(crate) use decoder::{ReplyReader, parse_number};
pub(super) use options::{ConnectOptions, Role};
pub(crate) use watchdog::Progress;
use watchdog::Watchdog;

/// A handle on a connection, which closes when the last is dropped.
#[derive(Clone)]
pub(crate) struct Connection {
    shared: Arc<Shared>,
    _close_on_drop: Arc<DropGuard>,
    /// Whether ASKING precedes each command that is sent through this handle.
    pub(super) is_asking: bool,
    /// Of the call that uses this handle.
    pub(super) progress: Option<Progress>,
}

/// What the handles share with the driver's task.
#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_output: Notify,
    /// The result of connecting and of the handshake.
    ready: SetOnce<RedisResult<()>>,
}

#[derive(Default)]
struct State {
    /// Encoded requests that the driver has not taken yet.
    output: Vec<u8>,
    /// One for each reply that is due, in order. `None` discards the reply.
    receivers: VecDeque<Option<Receiver>>,
    watchdog: Watchdog,
    close_reason: Option<RedisError>,
}

struct Receiver {
    sender: oneshot::Sender<RedisResult<Bytes>>,
    progress: Option<Progress>,
    /// It was pending at the watchdog's last check.
    is_checked: bool,
}

/// Whether an error leaves it open if the command ran. Only the server's own errors have a code,
/// and they mean that it did not.
pub(super) fn is_lost_reply(error: &RedisError) -> bool {
    error.code().is_none()
}

/// A proxy can lack a command, and `rename-command` can hide one.
pub(super) fn is_unknown_command(error: &RedisError) -> bool {
    error.detail().is_some_and(|detail| detail.starts_with("unknown command"))
}

impl Connection {
    /// Returns the handle, and the task that connects and then drives it until `close` is cancelled.
    pub(super) fn open(
        options: ConnectOptions,
        close: CancellationToken,
    ) -> (Self, impl Future<Output = ()>) {
        let shared = Arc::<Shared>::default();
        let task = driver::run(driver::CloseOnDrop(shared.clone()), options, close.clone());
        (
            Self {
                shared,
                _close_on_drop: Arc::new(close.drop_guard()),
                is_asking: false,
                progress: None,
            },
            task,
        )
    }

    pub(super) async fn wait_until_ready(&self) -> RedisResult<()> {
        self.shared.ready.wait().await.clone()
    }

    pub(super) fn is_connecting(&self) -> bool {
        !self.shared.ready.initialized()
    }

    /// Whether it is open or opening. If so, it does not close as idle before the caller uses it.
    pub(super) fn claim(&self) -> bool {
        let mut state = self.shared.lock();
        if !self.is_connecting() {
            state.restart_watchdog_if_idle();
        }
        state.close_reason.is_none()
    }

    /// Queues the command now. The server may hold its reply back for `block`. An error reply is
    /// an `Err`.
    pub fn send(
        &self,
        command: &Cmd,
        block: Duration,
    ) -> impl Future<Output = RedisResult<Value>> + Unpin + use<> {
        self.send_unparsed(command, block).map(parse_reply)
    }

    /// [`Connection::send`] with the reply as it came, for a [`ReplyReader`].
    pub fn send_unparsed(
        &self,
        command: &Cmd,
        block: Duration,
    ) -> impl Future<Output = RedisResult<Bytes>> + Unpin + use<> {
        let (reply, connection) =
            (self.shared.send(command, block, self.is_asking, self.progress.clone()), self.clone());
        reply.inspect(move |_| drop(connection))
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    fn send(
        &self,
        command: &Cmd,
        block: Duration,
        is_asking: bool,
        progress: Option<Progress>,
    ) -> impl Future<Output = RedisResult<Bytes>> + Unpin + use<> {
        let (sender, receiver) = oneshot::channel();
        let mut state = self.lock();
        if let Some(reason) = &state.close_reason {
            _ = sender.send(Err(reason.clone()));
        } else {
            state.restart_watchdog_if_idle();
            let start = state.output.len();
            if is_asking {
                // If the user may not send it, the command is redirected until the slot has moved.
                redis::cmd("ASKING").write_packed_command(&mut state.output);
                state.receivers.push_back(None);
            }
            command.write_packed_command(&mut state.output);
            state.receivers.push_back(Some(Receiver { sender, progress, is_checked: false }));
            let byte_count = state.output.len() - start;
            state.watchdog.allow_for(byte_count, block);
            drop(state);
            self.has_output.notify_one();
        }
        receiver.map(|reply| reply.map_err(io::Error::other)?)
    }
}

impl State {
    /// New requests must not keep an unresponsive connection open.
    fn restart_watchdog_if_idle(&mut self) {
        if self.receivers.is_empty() {
            self.watchdog = Watchdog::default();
        }
    }

    /// Fails every request that is pending, and all later ones. The first reason stays.
    fn close(&mut self, reason: RedisError) -> RedisError {
        let reason = self.close_reason.get_or_insert(reason);
        for receiver in self.receivers.drain(..).flatten() {
            _ = receiver.sender.send(Err(reason.clone()));
        }
        reason.clone()
    }
}
