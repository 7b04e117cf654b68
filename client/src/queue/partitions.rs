//! Opens a partitioned queue, and checks its count against what the servers have recorded.

use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{Either, select};
use futures_util::stream::FuturesUnordered;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Keys;
use crate::protocol::{Key, Setting};
use crate::transport::sleep;
use crate::{Client, Codec, Error, Queue, Result};

const MAX_PARTITION_COUNT: usize = 1024;
/// Once one key has confirmed the count, the others have this long, so that a node that is down does
/// not keep a service from starting.
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);

impl Client {
    /// A queue of JSON payloads that is spread over `count` keys, `name:p0` and on, and so over the
    /// nodes of a cluster. A job goes to the partition of its group, or else of its id.
    ///
    /// The first call records `count`, which is 2 to 1,024 and needs these keys to have no jobs or settings.
    ///
    /// # Errors
    /// [`Error::Partitions`] if another count is recorded.
    pub async fn partitioned_queue<T: Serialize + DeserializeOwned>(
        &self,
        name: impl AsRef<str>,
        count: usize,
    ) -> Result<Queue<T>> {
        self.partitioned_queue_with(name, count, Codec::json()).await
    }

    /// [`Client::partitioned_queue`] with payloads in another form.
    pub async fn partitioned_queue_with<T>(
        &self,
        name: impl AsRef<str>,
        count: usize,
        codec: Codec<T>,
    ) -> Result<Queue<T>> {
        if !(2..=MAX_PARTITION_COUNT).contains(&count) {
            return Err(Error::Partitions(format!(
                "a queue takes 2 to {MAX_PARTITION_COUNT} partitions, got {count}"
            )));
        }
        let keys = Keys::new(self.create_key(name.as_ref()), Some(count));
        record_count(&keys, count).await?;
        Ok(Queue { keys, codec, hooks: self.hooks.clone() })
    }

    /// The queue `name` with the partitions that the server has recorded for it, if any. It is for
    /// tools, and writes nothing.
    pub async fn open_queue_with<T>(
        &self,
        name: impl AsRef<str>,
        codec: Codec<T>,
    ) -> Result<Queue<T>> {
        let key = self.create_key(name.as_ref());
        let count = key.stats().await?.settings.partitions;
        Ok(Queue {
            keys: Keys::new(key, count.map(|count| count as usize)),
            codec,
            hooks: self.hooks.clone(),
        })
    }
}

impl<T> Queue<T> {
    /// Each of its partitions as a plain queue. A plain queue has only itself.
    pub fn partitions(&self) -> Vec<Self> {
        self.keys.list().iter().map(|key| self.with_key(key)).collect()
    }

    /// The plain queue at `key`, such as a job's [`key`](crate::JobInfo::key), with this one's client and codec.
    pub fn open_key(&self, key: &str) -> Self {
        self.with_key(&self.keys.main.with_name(key.into()))
    }

    /// The partition that has this group, or the job with this id if that has no group.
    pub fn partition_for(&self, group_or_id: impl AsRef<[u8]>) -> Self {
        self.with_key(self.keys.route(group_or_id.as_ref()))
    }

    /// The address of the server that has its key, as far as the client knows.
    pub fn node_address(&self) -> String {
        self.keys.main.get_node_address()
    }

    fn with_key(&self, key: &Key) -> Self {
        Self {
            keys: Keys::new(key.clone(), None),
            codec: self.codec.clone(),
            hooks: self.hooks.clone(),
        }
    }
}

/// Writes `count` to the keys that lack it, unless any has another.
async fn record_count(keys: &Keys, count: usize) -> Result<()> {
    let mut replies = FuturesUnordered::new();
    for key in keys.list_with_main() {
        replies.push(async move { (key, key.stats().await) });
    }
    let (mut is_confirmed, mut missing, mut timeout) =
        (false, Vec::new(), pin!(sleep(Duration::MAX)));
    while let Either::Left((Some((key, reply)), _)) = select(replies.next(), timeout.as_mut()).await
    {
        let stats = match reply {
            Err(Error::Unavailable(_)) if is_confirmed => continue,
            reply => reply?,
        };
        let settings = &stats.settings;
        match if key.parent.is_some() { settings.partition_of } else { settings.partitions } {
            None => missing.push((key, stats.is_in_use())),
            Some(recorded) if recorded != count as u64 => {
                return Err(Error::Partitions(format!(
                    "{} records {recorded} partitions, but it was opened with {count}: open it with {recorded}, or change the count with dq export and dq import",
                    key.name
                )));
            }
            Some(_) if is_confirmed => {}
            Some(_) => {
                is_confirmed = true;
                timeout.set(sleep(CHECK_TIMEOUT));
            }
        }
    }

    if !is_confirmed && let Some((key, _)) = missing.iter().find(|(_, is_in_use)| *is_in_use) {
        return Err(Error::Partitions(format!(
            "{} is in use, and partitions need keys without jobs or settings: move those with dq export and dq import. If they are this queue's partitions, run DQ.CONFIG {} partitions {count}",
            key.name, keys.main.name
        )));
    }

    // The main key goes first, as it decides between two clients that give different counts.
    let write = async |key: &Key, name: &str| {
        key.writer().configure(&[Setting::Text(name.into(), count.to_string())]).await.map(drop)
    };
    if missing.iter().any(|(key, _)| key.parent.is_none()) {
        write(&keys.main, "partitions").await?;
    }
    let mut writes = FuturesUnordered::new();
    for (key, _) in missing.into_iter().filter(|(key, _)| key.parent.is_some()) {
        writes.push(write(key, "partitionof"));
    }
    while writes.next().await.transpose()?.is_some() {}
    Ok(())
}
