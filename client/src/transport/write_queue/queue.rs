//! The unsent writes to one key, in order. It does no I/O.

use std::collections::VecDeque;
use std::time::Instant;

use redis::{RedisResult, Value};
use tokio::sync::oneshot;

use super::{Reply, Write};
use crate::transport::connection::is_lost_reply;
use crate::{Error, Result};

/// So that no merged command stalls the server.
const MAX_MERGED: usize = 500;

/// Counts up. A reservation's writes share its position.
pub(super) type Position = u64;

pub(super) struct Pending<W> {
    pub write: W,
    pub created_at: Instant,
    position: Position,
    is_repeated: bool,
    caller: oneshot::Sender<Result<Reply>>,
}

impl<W> Pending<W> {
    pub fn finish(self, result: Result<Value>) {
        let is_repeated = self.is_repeated;
        // The caller may have stopped waiting.
        _ = self.caller.send(match result {
            Ok(value) => Ok(Reply { value, is_repeated }),
            // These would tell the caller that nothing changed.
            Err(Error::Refused(cause) | Error::Denied(cause)) if is_repeated => {
                Err(Error::Unavailable(cause))
            }
            Err(error) => Err(error),
        });
    }
}

pub(super) struct Queue<W> {
    /// Sorted by position.
    writes: VecDeque<Pending<W>>,
    /// Sorted. No write behind the first is sent.
    reservations: VecDeque<Position>,
    last_position: Position,
}

impl<W: Write> Queue<W> {
    pub fn new() -> Self {
        Self { writes: VecDeque::new(), reservations: VecDeque::new(), last_position: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.reservations.is_empty()
    }

    /// Adds a write at the position of a reservation, or else at the end.
    pub fn push(
        &mut self,
        write: W,
        reservation: Option<Position>,
    ) -> oneshot::Receiver<Result<Reply>> {
        self.last_position += 1;
        let (position, (caller, reply)) =
            (reservation.unwrap_or(self.last_position), oneshot::channel());
        let pending =
            Pending { write, created_at: Instant::now(), position, is_repeated: false, caller };
        match reservation {
            Some(_) => {
                self.writes
                    .insert(self.writes.partition_point(|it| it.position <= position), pending);
            }
            None => self.writes.push_back(pending),
        }
        reply
    }

    pub fn reserve(&mut self) -> Position {
        self.last_position += 1;
        self.reservations.push_back(self.last_position);
        self.last_position
    }

    pub fn release(&mut self, reservation: Position) {
        if let Ok(index) = self.reservations.binary_search(&reservation) {
            self.reservations.remove(index);
        }
    }

    /// The next write that may be sent. Those whose callers have stopped waiting are discarded.
    pub fn peek(&mut self) -> Option<&Pending<W>> {
        while self.writes.pop_front_if(|pending| pending.caller.is_closed()).is_some() {}
        let limit = self.reservations.front().copied().unwrap_or(Position::MAX);
        self.writes.front().filter(|pending| pending.position <= limit)
    }

    /// Removes the writes of the next command. It is empty if none may be sent.
    pub fn take_batch(&mut self, may_merge: bool) -> Vec<Pending<W>> {
        let mut batch: Vec<Pending<W>> = Vec::new();
        while batch.len() < if may_merge { MAX_MERGED } else { 1 }
            && let Some(next) = self.peek()
            && batch.first().is_none_or(|first| first.write.can_merge(&next.write))
        {
            batch.extend(self.writes.pop_front());
        }
        batch
    }

    /// Puts a batch that was sent back at the front, given its `reply`.
    pub fn requeue(&mut self, batch: Vec<Pending<W>>, reply: &RedisResult<Value>) {
        let may_have_run = reply.as_ref().map_or_else(is_lost_reply, |_| true);
        for mut pending in batch.into_iter().rev() {
            if may_have_run && !pending.write.can_repeat() {
                pending.finish(reply.clone().map_err(Error::Unavailable));
            } else {
                pending.is_repeated |= may_have_run;
                self.writes.push_front(pending);
            }
        }
    }

    /// Fails the writes that satisfy `predicate`.
    pub fn fail(&mut self, predicate: impl Fn(&Pending<W>) -> bool, error: impl Fn() -> Error) {
        for pending in std::mem::take(&mut self.writes) {
            match predicate(&pending) {
                true => pending.finish(Err(error())),
                false => self.writes.push_back(pending),
            }
        }
    }
}
