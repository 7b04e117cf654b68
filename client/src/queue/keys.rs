//! The keys of a queue: its own, or those of its partitions. Every call goes through these methods,
//! so a plain queue is the case of one key.

use std::slice;
use std::sync::Arc;

use futures_util::future::{Either, join_all, ready};
use futures_util::stream::{self, BoxStream, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};

use crate::Result;
use crate::protocol::Key;

/// How many partitions one scan reads at a time. Each holds up to two pages.
const MAX_CONCURRENT_SCANS: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct Keys {
    /// The queue's name. If it has partitions, this key only records their count.
    pub main: Key,
    partitions: Option<Arc<[Key]>>,
}

impl Keys {
    pub fn new(main: Key, partition_count: Option<usize>) -> Self {
        let create_partition = |index| Key {
            parent: Some(main.name.clone()),
            ..main.with_name(format!("{}:p{index}", main.name).into())
        };
        Self {
            partitions: partition_count.map(|count| (0..count).map(create_partition).collect()),
            main,
        }
    }

    pub fn is_partitioned(&self) -> bool {
        self.partitions.is_some()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.main.is_same_as(&other.main) && self.list().len() == other.list().len()
    }

    /// Those that hold jobs.
    pub fn list(&self) -> &[Key] {
        self.partitions.as_deref().unwrap_or(slice::from_ref(&self.main))
    }

    /// Also the name of a partitioned queue, on which ZADD can put members.
    pub fn list_with_main(&self) -> impl Iterator<Item = &Key> {
        self.partitions.iter().flat_map(|keys| &**keys).chain([&self.main])
    }

    /// `routing_key` is a job's group, or else its id.
    pub fn get_index(&self, routing_key: &[u8]) -> usize {
        self.partitions
            .as_ref()
            .map_or(0, |keys| crc32fast::hash(routing_key) as usize % keys.len())
    }

    pub fn route(&self, routing_key: &[u8]) -> &Key {
        &self.list()[self.get_index(routing_key)]
    }

    /// Starts a call on each key. All take their positions in the write order now.
    pub fn start_all<'a, F: Future>(
        &'a self,
        call: impl FnMut(&'a Key) -> F,
    ) -> Vec<impl Future<Output = F::Output>> {
        let start = |reply: F| {
            let mut reply = Box::pin(reply);
            match (&mut reply).now_or_never() {
                Some(output) => Either::Left(ready(output)),
                None => Either::Right(reply),
            }
        };
        self.list().iter().map(call).map(start).collect()
    }

    /// Calls all keys concurrently. An error does not stop the other calls.
    pub async fn call_all<'a, R, F: Future<Output = Result<R>>>(
        &'a self,
        call: impl FnMut(&'a Key) -> F,
    ) -> Result<Vec<R>> {
        join_all(self.start_all(call)).await.into_iter().collect()
    }

    /// The sum of [`Keys::call_all`].
    pub async fn sum_all<'a, F: Future<Output = Result<u64>>>(
        &'a self,
        call: impl FnMut(&'a Key) -> F,
    ) -> Result<u64> {
        Ok(self.call_all(call).await?.into_iter().sum())
    }

    /// Returns the first result that is not `None`, and prefers any other to one that `is_done`, as
    /// another partition may have a live job with that id. A job's id does not tell its key, as it may
    /// have a group. Asking its likely key first would let later writes overtake the calls to the others.
    pub async fn find_job<'a, R, F: Future<Output = Result<Option<R>>>>(
        &'a self,
        call: impl FnMut(&'a Key) -> F,
        is_done: impl Fn(&R) -> bool,
    ) -> Result<Option<R>> {
        let mut replies = FuturesUnordered::from_iter(self.start_all(call));
        let (mut done_job, mut result) = (None, Ok(None));
        while let Some(reply) = replies.next().await {
            match reply {
                Ok(Some(job)) if is_done(&job) => done_job = Some(job),
                Ok(Some(_)) => return reply,
                Ok(None) => {}
                Err(_) => result = reply,
            }
        }
        done_job.map_or(result, |job| Ok(Some(job)))
    }
}

/// Interleaves the streams of several keys, and ends after the first error.
pub(super) fn merge_streams<R: Send + 'static>(
    streams: Vec<BoxStream<'static, Result<R>>>,
) -> BoxStream<'static, Result<R>> {
    let stop_after_error = |has_failed: &mut bool, item: Result<R>| {
        ready((!std::mem::replace(has_failed, item.is_err())).then_some(item))
    };
    stream::iter(streams)
        .flatten_unordered(MAX_CONCURRENT_SCANS)
        .scan(false, stop_after_error)
        .boxed()
}
