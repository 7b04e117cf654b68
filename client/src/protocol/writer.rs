//! Sends the changes to a queue that keep their order: all but a consumer's.

use std::borrow::Cow;
use std::sync::Arc;

use redis::Cmd;

use super::new_job::{encode_mpush, encode_push};
use super::{Key, NewJob};
use crate::Result;
use crate::transport::{Reply, Reservation, Write};

/// Merging spares a push with a larger payload little.
const MAX_MERGED_PAYLOAD: usize = 2048;

pub(crate) enum Change {
    /// Those that wait together share an MPUSH with EACH.
    Push(Arc<NewJob>),
    /// It may be sent again after its reply is lost.
    Repeatable(Cmd),
    AtMostOnce(Cmd),
}

impl Change {
    fn as_push(&self) -> Option<&NewJob> {
        if let Self::Push(job) = self { Some(job) } else { None }
    }
}

impl Write for Change {
    fn can_repeat(&self) -> bool {
        !matches!(self, Self::AtMostOnce(_))
    }

    fn can_merge(&self, next: &Self) -> bool {
        let is_mergeable = |job: &&NewJob| {
            job.options.schedule.is_none()
                && !job.id.0.is_empty()
                && job.count_bytes() <= MAX_MERGED_PAYLOAD
        };
        let jobs = self.as_push().filter(is_mergeable).zip(next.as_push().filter(is_mergeable));
        jobs.is_some_and(|(first, next)| first.has_same_options(next))
    }

    fn encode(key: &str, changes: &[&Self]) -> Cmd {
        match changes {
            [Self::Push(job)] => encode_push(key, job),
            [Self::Repeatable(command) | Self::AtMostOnce(command)] => command.clone(),
            _ => encode_mpush(key, changes.iter().filter_map(|change| change.as_push()), true),
        }
    }
}

/// A method that is not `async` takes its position in the write order when it is called.
pub(crate) struct Writer<'a> {
    pub key: Cow<'a, Key>,
    reservation: Option<Reservation<Change>>,
}

impl Key {
    /// Writes at the end of the write order.
    pub fn writer(&self) -> Writer<'_> {
        Writer { key: Cow::Borrowed(self), reservation: None }
    }

    /// For a change whose commands depend on earlier replies. Later changes wait until the result is
    /// dropped, so it must go to [`run_in_background`](crate::transport::run_in_background).
    pub fn exclusive_writer(&self) -> Writer<'static> {
        Writer { key: Cow::Owned(self.clone()), reservation: Some(self.writes.reserve(&self.name)) }
    }
}

impl Writer<'_> {
    pub fn into_owned(self) -> Writer<'static> {
        Writer { key: Cow::Owned(self.key.into_owned()), reservation: self.reservation }
    }

    pub(super) fn send(&self, change: Change) -> impl Future<Output = Result<Reply>> {
        self.key.writes.send(&self.key.name, change, self.reservation.as_ref())
    }
}
