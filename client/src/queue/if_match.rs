use std::time::{Duration, SystemTime};

use super::{Keys, conflict_as_none};
use crate::protocol::When;
use crate::{Error, Queue, Result, State};

/// A write that takes effect only if the job is still as it was read.
///
/// Each method fails with [`Error::Conflict`] if the job has changed or is
/// gone. That includes a change by the same call, if its reply was lost.
///
/// ```no_run
/// # async fn run(reports: redis_dq::Queue<String>) -> redis_dq::Result<()> {
/// if let Some(job) = reports.get("monthly").await? {
///     reports.if_match(&job.id, &job.etag).promote().await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "it does nothing until one of its methods is awaited"]
pub struct IfMatch<'a> {
    keys: &'a Keys,
    id: &'a [u8],
    etag: &'a str,
}

impl<T> Queue<T> {
    /// Starts a write to the job `id`, on condition that its [etag](crate::JobInfo::etag) is `etag`.
    pub fn if_match<'a>(
        &'a self,
        id: &'a (impl AsRef<[u8]> + ?Sized),
        etag: &'a str,
    ) -> IfMatch<'a> {
        IfMatch { keys: &self.keys, id: id.as_ref(), etag }
    }
}

impl IfMatch<'_> {
    /// See [`Queue::promote`].
    pub async fn promote(self) -> Result<State> {
        self.keys.promote(self.id, false, Some(self.etag)).await?.ok_or(Error::Conflict)
    }

    /// See [`Queue::force_promote`].
    pub async fn force_promote(self) -> Result<State> {
        self.keys.promote(self.id, true, Some(self.etag)).await?.ok_or(Error::Conflict)
    }

    /// See [`Queue::reschedule`].
    pub async fn reschedule(self, delay: Duration) -> Result<State> {
        self.keys
            .reschedule(self.id, When::Delay(delay), false, Some(self.etag))
            .await?
            .ok_or(Error::Conflict)
    }

    /// See [`Queue::force_reschedule`].
    pub async fn force_reschedule(self, delay: Duration) -> Result<State> {
        self.keys
            .reschedule(self.id, When::Delay(delay), true, Some(self.etag))
            .await?
            .ok_or(Error::Conflict)
    }

    /// See [`Queue::reschedule_at`].
    pub async fn reschedule_at(self, time: SystemTime) -> Result<State> {
        self.keys
            .reschedule(self.id, When::At(time), false, Some(self.etag))
            .await?
            .ok_or(Error::Conflict)
    }

    /// Removes the job, in any state.
    pub async fn remove(self) -> Result<()> {
        self.purge(None).await.map(drop)
    }

    /// Removes the job if it is in `state`, or with `None` in any, and returns whether it was. An etag
    /// does not change when a job falls due.
    pub async fn purge(self, state: Option<State>) -> Result<bool> {
        let Self { keys, id, etag } = self;
        let removed = keys.find_job(
            |key| async move {
                conflict_as_none(key.writer().purge_if_match(id, etag, state).await.map(Some))
            },
            |_| false,
        );
        removed.await?.map(|count| count > 0).ok_or(Error::Conflict)
    }
}
