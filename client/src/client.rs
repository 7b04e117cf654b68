use std::fmt;
use std::sync::Arc;

use crate::hooks::Hooks;
use crate::protocol::{self, Change, Key};
use crate::transport::{Progress, RetryLimit, WriteQueues};
use crate::{Error, Name, Result, Stats};

/// A handle on a server, a Sentinel service or a cluster. Clones share their connections.
///
/// A call that finds the server away or not ready is sent again, for [`ClientBuilder::retry_for`](crate::ClientBuilder::retry_for).
/// One client's changes to a queue take effect in the order in which they were first polled, also
/// across such retries. Pops, renewals, acks and reads may overtake them.
///
/// Unless bytes are moving or a pop is waiting, every call ends within [`ClientBuilder::timeout`](crate::ClientBuilder::timeout)
/// plus `retry_for`. That holds on any runtime or thread, and whatever other futures are doing.
#[derive(Clone)]
pub struct Client {
    pub(crate) writes: Arc<WriteQueues<Change>>,
    pub(crate) hooks: Option<Arc<Hooks>>,
}

impl Client {
    /// The names of all queues that the user may read, sorted, from every primary of a cluster.
    pub async fn queues(&self) -> Result<Vec<Name>> {
        self.list_queues(None).await
    }

    /// [`Client::queues`] whose names match a pattern as in Redis's SCAN, such as `mail:*`.
    pub async fn queues_matching(&self, pattern: impl AsRef<[u8]>) -> Result<Vec<Name>> {
        self.list_queues(Some(pattern.as_ref())).await
    }

    /// [`Client::queues`] without waiting out an outage: those of the primaries that answer, and
    /// why each of the others did not. It fails if none answers.
    pub async fn reachable_queues(&self) -> Result<(Vec<Name>, Vec<Error>)> {
        self.list_once(None, Progress::default()).await
    }

    /// [`Client::reachable_queues`] whose names match a pattern.
    pub async fn reachable_queues_matching(
        &self,
        pattern: impl AsRef<[u8]>,
    ) -> Result<(Vec<Name>, Vec<Error>)> {
        self.list_once(Some(pattern.as_ref()), Progress::default()).await
    }

    async fn list_queues(&self, pattern: Option<&[u8]>) -> Result<Vec<Name>> {
        let whole = |progress| async move {
            let (names, mut failures) = self.list_once(pattern, progress).await?;
            failures.pop().map_or(Ok(names), Err)
        };
        self.writes.transport.run_listing(whole).await
    }

    async fn list_once(
        &self,
        pattern: Option<&[u8]>,
        progress: Progress,
    ) -> Result<(Vec<Name>, Vec<Error>)> {
        let answers = protocol::queues(&self.writes.transport, pattern, &progress).await?;
        let (primaries, mut names, mut failures) = (answers.len(), Vec::new(), Vec::new());
        for answer in answers {
            match answer {
                Ok(own) => names.extend(own),
                Err(error) if failures.len() + 1 == primaries => return Err(error),
                Err(error) => failures.push(error),
            }
        }
        names.sort();
        names.dedup();
        Ok((names, failures))
    }

    pub(crate) fn create_key(&self, name: &str) -> Key {
        Key::new(self.writes.clone(), name.into())
    }

    /// [`Queue::stats`](crate::Queue::stats) of one key, without any partitions. Calls that are awaited together are pipelined.
    pub async fn stats(&self, queue: impl AsRef<[u8]>) -> Result<Stats> {
        protocol::stats(&self.writes.transport, queue.as_ref(), RetryLimit::Configured).await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
