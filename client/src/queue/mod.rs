//! A typed queue: everything but consuming.

mod advance;
mod bulk;
mod configure;
mod group;
mod if_match;
mod keys;
mod list;
mod partitions;
mod push;
mod restore;
mod scan;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use configure::Configure;
pub use group::{ConfigureGroup, Group};
pub use if_match::IfMatch;
pub(crate) use keys::Keys;
pub use push::Push;
pub use scan::Scan;

use crate::hooks::Hooks;
use crate::protocol::{Cancelled, Key, MAX_JOBS, ScanRequest, When};
use crate::transport::run_in_background;
use crate::{Client, Codec, Error, JobInfo, Name, Result, State, Stats};

/// A queue whose payloads are `T`. It is cheap to make and to clone, and needs no declaring.
pub struct Queue<T> {
    pub(crate) keys: Keys,
    pub(crate) codec: Codec<T>,
    pub(crate) hooks: Option<Arc<Hooks>>,
}

impl Client {
    /// The queue at the key `name`, with payloads as JSON.
    pub fn queue<T: Serialize + DeserializeOwned>(&self, name: impl AsRef<str>) -> Queue<T> {
        self.queue_with(name, Codec::json())
    }

    /// The queue at the key `name`, with payloads in another form, such as [`Codec::text`].
    pub fn queue_with<T>(&self, name: impl AsRef<str>, codec: Codec<T>) -> Queue<T> {
        Queue {
            keys: Keys::new(self.create_key(name.as_ref()), None),
            codec,
            hooks: self.hooks.clone(),
        }
    }
}

impl<T> Queue<T> {
    /// Its key.
    pub fn name(&self) -> &str {
        &self.keys.main.name
    }

    /// Removes a job, and says which state it was in. [`State::Leased`] means that the cancel lost
    /// the race: a handler has the job, though it is never retried.
    ///
    /// # Errors
    /// [`Error::StateUnknown`] if the job is gone, but the reply that gave its state was lost.
    pub async fn cancel(&self, id: impl AsRef<[u8]>) -> Result<Option<State>> {
        Ok(cancel(&self.keys, &[id.as_ref()]).await?.pop().flatten())
    }

    /// [`Queue::cancel`] for any number of jobs, a thousand a command.
    pub async fn cancel_all(&self, ids: &[impl AsRef<[u8]>]) -> Result<Vec<Option<State>>> {
        cancel(&self.keys, &as_bytes(ids)).await
    }

    /// [`Queue::cancel`] as a command for your own pipeline or transaction.
    /// Its reply reads as `[Option<State>; 1]`. For a grouped job of a partitioned queue, take this and the
    /// other commands from [`Queue::partition_for`] its group.
    pub fn cancel_command(&self, id: impl AsRef<[u8]>) -> redis::Cmd {
        self.keys.route(id.as_ref()).cancel_command(&[id.as_ref()])
    }

    /// Makes a waiting or dead job due after `delay`, with its attempts starting over.
    /// Says which state it was in; a leased job is left as it is.
    pub async fn reschedule(&self, id: impl AsRef<[u8]>, delay: Duration) -> Result<Option<State>> {
        self.keys.reschedule(id.as_ref(), When::Delay(delay), false, None).await
    }

    /// [`Queue::reschedule`] to a given time.
    pub async fn reschedule_at(
        &self,
        id: impl AsRef<[u8]>,
        time: SystemTime,
    ) -> Result<Option<State>> {
        self.keys.reschedule(id.as_ref(), When::At(time), false, None).await
    }

    /// [`Queue::reschedule`] that also takes a leased job from its holder, as for a hung handler.
    /// The job can then run twice at once, until that holder notices. It runs a retained job again.
    pub async fn force_reschedule(
        &self,
        id: impl AsRef<[u8]>,
        delay: Duration,
    ) -> Result<Option<State>> {
        self.keys.reschedule(id.as_ref(), When::Delay(delay), true, None).await
    }

    /// Makes a delayed job due now, and says which state it was in. Unlike [`Queue::reschedule`],
    /// it keeps a retry's attempts and its position in its group. It is not sent again if its reply
    /// is lost.
    pub async fn promote(&self, id: impl AsRef<[u8]>) -> Result<Option<State>> {
        self.keys.promote(id.as_ref(), false, None).await
    }

    /// [`Queue::promote`] that also takes a leased job from its holder, and spends no attempt.
    pub async fn force_promote(&self, id: impl AsRef<[u8]>) -> Result<Option<State>> {
        self.keys.promote(id.as_ref(), true, None).await
    }

    /// [`Queue::reschedule`] as a command for your own pipeline or transaction.
    /// Its reply reads as `Option<State>`.
    pub fn reschedule_command(&self, id: impl AsRef<[u8]>, delay: Duration) -> redis::Cmd {
        self.keys.route(id.as_ref()).reschedule_command(id.as_ref(), When::Delay(delay))
    }

    /// [`Queue::reschedule_command`] to a given time.
    pub fn reschedule_at_command(&self, id: impl AsRef<[u8]>, time: SystemTime) -> redis::Cmd {
        self.keys.route(id.as_ref()).reschedule_command(id.as_ref(), When::At(time))
    }

    /// The job that has this id.
    pub async fn get(&self, id: impl AsRef<[u8]>) -> Result<Option<JobInfo<T>>> {
        self.get_job(id.as_ref(), None).await
    }

    /// [`Queue::get`] with at most so many bytes of the payload, as in [`Scan::payload_limit`].
    pub async fn get_truncated(
        &self,
        id: impl AsRef<[u8]>,
        bytes: usize,
    ) -> Result<Option<JobInfo<T>>> {
        self.get_job(id.as_ref(), Some(bytes)).await
    }

    async fn get_job(&self, id: &[u8], payload_limit: Option<usize>) -> Result<Option<JobInfo<T>>> {
        self.keys
            .find_job(|key| key.get(id, payload_limit, &self.codec), |job| is_done(&job.state))
            .await
    }

    /// Counts the jobs by state.
    pub async fn stats(&self) -> Result<Stats> {
        Ok(self
            .keys
            .call_all(Key::stats)
            .await?
            .into_iter()
            .reduce(Stats::merge)
            .expect("a queue has a key"))
    }

    /// For each of up to 100 durations, how many delayed jobs fall due within it.
    pub async fn due_within(&self, durations: &[Duration]) -> Result<Vec<u64>> {
        let counts = self.keys.call_all(|key| key.due_within(durations)).await?;
        Ok((0..durations.len())
            .map(|index| counts.iter().filter_map(|it| it.get(index)).sum())
            .collect())
    }

    /// Makes up to `limit` dead jobs due again with all their attempts, the oldest first, and with
    /// partitions one after another. Returns how many. It fails rather than go past its limit, if a reply is lost.
    pub async fn redrive(&self, limit: u64) -> Result<u64> {
        let mut total = 0;
        for key in self.keys.list() {
            total += redrive(key, Some(limit - total)).await?;
        }
        Ok(total)
    }

    /// [`Queue::redrive`] for as many jobs as are dead now.
    pub async fn redrive_all(&self) -> Result<u64> {
        self.keys.sum_all(|key| redrive(key, None)).await
    }

    /// [`Queue::redrive`] for those of these jobs that are still dead.
    pub async fn redrive_ids(&self, ids: &[impl AsRef<[u8]>]) -> Result<u64> {
        let ids = &as_bytes(ids);
        self.keys.sum_all(|key| async { key.writer().redrive_ids(ids).await }).await
    }

    /// Removes the jobs in `state`. Returns how many.
    pub async fn purge(&self, state: State) -> Result<u64> {
        self.keys.sum_all(|key| purge(key, Some(state), None)).await
    }

    /// Removes those of these jobs that are still in `state`. Returns how many.
    pub async fn purge_ids(&self, state: State, ids: &[impl AsRef<[u8]>]) -> Result<u64> {
        let ids = &as_bytes(ids);
        self.keys.sum_all(|key| async move { key.writer().purge_ids(state, ids).await }).await
    }

    /// Removes a group's jobs in `state`. Returns how many.
    pub async fn purge_group(&self, group: impl AsRef<[u8]>, state: State) -> Result<u64> {
        purge(self.keys.route(group.as_ref()), Some(state), Some(group.as_ref())).await
    }

    /// Removes a group's jobs in every state, running and dead ones too. Returns how many.
    pub async fn cancel_group(&self, group: impl AsRef<[u8]>) -> Result<u64> {
        purge(self.keys.route(group.as_ref()), None, Some(group.as_ref())).await
    }

    /// Removes every job at once, and keeps the settings. Returns how many.
    pub async fn purge_all(&self) -> Result<u64> {
        let purges =
            self.keys.list_with_main().map(async |key| key.writer().purge(None, None).await);
        join_all(Vec::from_iter(purges)).await.into_iter().map(|reply| Ok(reply?.0)).sum()
    }

    /// Removes the queue whole, with its settings, counters and partitions. Returns how many jobs it had.
    pub async fn drop_queue(&self) -> Result<u64> {
        let mut count = self.keys.sum_all(|key| async { key.writer().drop_queue().await }).await?;
        if self.keys.is_partitioned() {
            count += self.keys.main.writer().drop_queue().await?;
        }
        Ok(count)
    }
}

fn as_bytes(ids: &[impl AsRef<[u8]>]) -> Vec<&[u8]> {
    ids.iter().map(AsRef::as_ref).collect()
}

impl Keys {
    async fn reschedule(
        &self,
        id: &[u8],
        when: When,
        force: bool,
        etag: Option<&str>,
    ) -> Result<Option<State>> {
        self.find_job(|key| async move {
            conflict_as_none(key.writer().reschedule(id, when, force, etag).await)
        }, is_done)
        .await
    }

    async fn promote(&self, id: &[u8], force: bool, etag: Option<&str>) -> Result<Option<State>> {
        self.find_job(
            |key| async move { conflict_as_none(key.writer().promote(id, force, etag).await) },
            is_done,
        )
        .await
    }
}

fn is_done(state: &State) -> bool {
    *state == State::Done
}

/// A partition that lacks the job of a conditional write reports a conflict.
fn conflict_as_none<R>(result: Result<Option<R>>) -> Result<Option<R>> {
    if let Err(Error::Conflict) = result { Ok(None) } else { result }
}

async fn redrive(key: &Key, limit: Option<u64>) -> Result<u64> {
    let writer = key.exclusive_writer();
    run_in_background(async move {
        let mut goal = limit.unwrap_or(u64::MAX);
        let mut total = 0;
        while total < goal {
            let (moved, left) = writer.redrive(limit.and(Some(goal - total))).await?;
            total += moved;
            // Jobs that die again meanwhile must not keep this going.
            goal = goal.min(total + left);
        }
        Ok(total)
    })
    .await
}

async fn purge(key: &Key, state: Option<State>, group: Option<&[u8]>) -> Result<u64> {
    let (writer, group) = (key.exclusive_writer(), group.map(<[u8]>::to_vec));
    run_in_background(async move {
        let group = group.as_deref();
        if state == Some(State::Due) {
            // Each removal can make a held job due, which must stay.
            let ids = list_due_ids(&writer.key, group).await?;
            return writer.purge_ids(State::Due, &as_bytes(&ids)).await;
        }
        let (mut total, left) = writer.purge(state, group).await?;
        // Bounded by what was there, however fast producers refill the queue.
        for _ in 0..left.div_ceil(MAX_JOBS as u64) {
            total += writer.purge(state, group).await?.0;
        }
        Ok(total)
    })
    .await
}

async fn list_due_ids(key: &Key, group: Option<&[u8]>) -> Result<Vec<Name>> {
    let (state, group, payload_limit) = (Some(State::Due), group.map(Name::new), Some(0));
    let request = ScanRequest { state, group, payload_limit, ..ScanRequest::default() };
    let (mut ids, mut next_cursor) = (Vec::new(), Some(b"0".to_vec()));
    // Bounded by what was there, however fast producers refill the queue.
    let max_count = key.stats().await?.due as usize;
    while let Some(cursor) = next_cursor.filter(|_| ids.len() < max_count) {
        let page;
        (next_cursor, page) = key.scan(&cursor, &request).await?;
        ids.extend(page.parse(&Codec::bytes())?.into_iter().map(|job| job.id));
    }
    Ok(ids)
}

async fn cancel(keys: &Keys, ids: &[&[u8]]) -> Result<Vec<Option<State>>> {
    let mut found = vec![Cancelled::Was(None); ids.len()];
    let (writers, mut replies) =
        (Vec::from_iter(keys.list().iter().map(Key::writer)), FuturesUnordered::new());
    // All take their positions now, as in `Keys::find_job`.
    for writer in &writers {
        for (index, batch) in ids.chunks(MAX_JOBS).enumerate() {
            let reply = writer.cancel(batch);
            replies.push(async move { (index * MAX_JOBS, reply.await) });
        }
    }
    // Beside a done id, another partition may have a live job.
    let is_found = |it: &Cancelled| matches!(it, Cancelled::Was(Some(state)) if !is_done(state));
    let (mut missing_count, mut failure) = (ids.len(), None);
    // So a node that is down delays no call whose jobs are on others.
    while missing_count > 0
        && let Some((start, reply)) = replies.next().await
    {
        let results = reply.unwrap_or_else(|error| {
            failure = Some(error);
            Vec::new()
        });
        for (old, new) in found[start..].iter_mut().zip(results) {
            if new != Cancelled::Was(None) && !is_found(old) {
                missing_count -= usize::from(is_found(&new));
                *old = new;
            }
        }
    }
    failure.filter(|_| missing_count > 0).map_or(Ok(()), Err)?;
    let (mut states, mut unknown) = (Vec::with_capacity(ids.len()), Vec::new());
    for (id, cancelled) in ids.iter().zip(found) {
        match cancelled {
            Cancelled::Was(state) => states.push(state),
            Cancelled::StateUnknown => unknown.push(Name::new(id)),
        }
    }
    if unknown.is_empty() { Ok(states) } else { Err(Error::StateUnknown { ids: unknown }) }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self { keys: self.keys.clone(), codec: self.codec.clone(), hooks: self.hooks.clone() }
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.name()).finish()
    }
}
