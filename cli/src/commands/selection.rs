//! Jobs that were counted before a write, so that it changes only those, and none that has changed since.

use anyhow::Result;
use futures_util::TryStreamExt;
use futures_util::future::join_all;
use redis_dq::{Error, IfMatch, State};

use super::spool::Spool;
use crate::inspect::Filter;
use crate::{Job, Queue, terminal};

pub struct Selection {
    /// The key, the id and the etag of each. The first list is written first.
    records: [Spool; 2],
    pub count: u64,
}

impl Selection {
    /// The jobs that `filter` finds and `is_selected` accepts, each group's in their order. Held jobs go
    /// first, so that removing a group's first job lets none of them start.
    pub async fn collect(
        queue: &Queue,
        filter: &Filter,
        mut is_selected: impl FnMut(&Job) -> bool,
    ) -> Result<Self> {
        let (mut records, progress) =
            ([Spool::new()?, Spool::new()?], terminal::progress("counting"));
        let mut pages = filter.pages_in_group_order(queue, 0);
        while let Some(page) = pages.try_next().await? {
            for job in page.iter().filter(|job| is_selected(job)) {
                progress.inc(1);
                let record = postcard::to_vec(&(&*job.key, job.id.as_bytes(), &job.etag))?;
                records[usize::from(job.state != State::Held)].push(record)?;
            }
        }
        Ok(Self { records, count: progress.position() })
    }

    /// Returns for how many jobs `write` returned true.
    pub async fn apply(
        mut self,
        queue: &Queue,
        progress_label: &'static str,
        write: impl AsyncFn(IfMatch) -> redis_dq::Result<bool>,
    ) -> Result<u64> {
        let progress = terminal::progress(progress_label);
        let write_record = async |record: Vec<u8>| {
            let (key, id, etag): (&str, &[u8], &str) = postcard::from_bytes(&record)?;
            match write(queue.open_key(key).if_match(id, etag)).await {
                Err(Error::Conflict) => Ok(false),
                result => Ok::<_, anyhow::Error>(result?),
            }
        };
        for records in &mut self.records {
            for batch in records.read_batches(1000)? {
                for has_changed in join_all(batch?.into_iter().map(&write_record)).await {
                    progress.inc(has_changed?.into());
                }
            }
        }
        Ok(progress.position())
    }
}
