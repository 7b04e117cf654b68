//! Keeps the writes to one key in the order in which they were made.
//!
//! If each call retried by itself, whichever woke first after an outage would go first, and a
//! cancel could overtake its push. So while a key has pending writes, one task sends them all.

mod queue;
mod sender;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use redis::{Cmd, FromRedisValue, Value};
use tokio::sync::Notify;

use super::{Progress, Transport, runtime};
use crate::Result;
use queue::{Position, Queue};

pub(crate) trait Write: Send + Sync + 'static {
    /// Whether it may be sent again after it may have taken effect.
    fn can_repeat(&self) -> bool;
    /// Whether `next` can share a command with this.
    fn can_merge(&self, next: &Self) -> bool;
    /// The command for one write, or for several that can merge. That must do what each would on its
    /// own, and reply with an array of their replies.
    fn encode(key: &str, writes: &[&Self]) -> Cmd;
}

pub(crate) struct Reply {
    value: Value,
    /// An earlier attempt may have taken effect, so this may describe what that one left.
    pub is_repeated: bool,
}

impl Reply {
    pub fn parse<R: FromRedisValue>(self) -> Result<R> {
        Ok(R::from_redis_value(self.value)?)
    }
}

pub(crate) struct WriteQueues<W> {
    pub transport: Arc<Transport>,
    /// The keys that have a sender's task.
    by_key: Mutex<HashMap<Arc<str>, Arc<SharedQueue<W>>>>,
    /// Only the reply to a merged command shows whether the user may send one.
    is_merging_allowed: AtomicBool,
    is_merging_denied: AtomicBool,
}

struct SharedQueue<W> {
    queue: Mutex<Queue<W>>,
    changed: Notify,
    /// Extends the deadline of every write in the queue.
    progress: Progress,
}

impl<W> SharedQueue<W> {
    fn lock(&self) -> MutexGuard<'_, Queue<W>> {
        self.queue.lock().expect("no holder panics")
    }
}

/// A position for several commands. Later writes to its key wait until it is dropped, so its holder
/// must be a task that no caller has to poll.
pub(crate) struct Reservation<W: Write> {
    shared: Arc<SharedQueue<W>>,
    position: Position,
}

impl<W: Write> Drop for Reservation<W> {
    fn drop(&mut self) {
        self.shared.lock().release(self.position);
        self.shared.changed.notify_one();
    }
}

impl<W: Write> WriteQueues<W> {
    pub fn new(transport: Arc<Transport>) -> Arc<Self> {
        let (by_key, is_merging_allowed, is_merging_denied) = Default::default();
        Arc::new(Self { transport, by_key, is_merging_allowed, is_merging_denied })
    }

    pub fn reserve(self: &Arc<Self>, key: &Arc<str>) -> Reservation<W> {
        let (shared, position) = self.update(key, Queue::reserve);
        Reservation { shared, position }
    }

    /// Takes its position now, at the end or in `reservation`. If the future is dropped, the write
    /// is not sent again.
    pub fn send<'a>(
        self: &'a Arc<Self>,
        key: &'a Arc<str>,
        write: W,
        reservation: Option<&Reservation<W>>,
    ) -> impl Future<Output = Result<Reply>> + use<'a, W> {
        let (shared, reply) =
            self.update(key, |queue| queue.push(write, reservation.map(|it| it.position)));
        let reply = async { reply.await.expect("the sender's task finishes every write") };
        async move { self.transport.with_deadline(Duration::ZERO, &shared.progress, reply).await }
    }

    /// Changes the key's queue, and makes sure that a task serves it.
    fn update<R>(
        self: &Arc<Self>,
        key: &Arc<str>,
        change: impl FnOnce(&mut Queue<W>) -> R,
    ) -> (Arc<SharedQueue<W>>, R) {
        let mut by_key = self.by_key.lock().expect("no holder panics");
        let mut is_new = false;
        let shared = by_key.entry(key.clone()).or_insert_with(|| {
            is_new = true;
            Arc::new(SharedQueue {
                queue: Mutex::new(Queue::new()),
                changed: Notify::new(),
                progress: Progress::default(),
            })
        });
        let (shared, result) = (shared.clone(), change(&mut shared.lock()));
        drop(by_key);
        match is_new {
            true => runtime::spawn(sender::run(self.clone(), key.clone(), shared.clone())),
            false => shared.changed.notify_one(),
        }
        (shared, result)
    }
}
