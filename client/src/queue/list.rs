//! A page of the jobs in one state, which for partitions is merged by due time.

use futures_util::future::try_join_all;

use crate::protocol::{Key, MAX_JOBS};
use crate::{Codec, JobId, JobInfo, Queue, Result, State};

impl<T> Queue<T> {
    /// A page of the jobs in `state`, earliest first. It ends at 1,000 jobs or past 16 MiB. With
    /// partitions, its cost grows with the page's distance from the nearer end.
    pub async fn list(&self, state: State, offset: usize, count: usize) -> Result<Vec<JobInfo<T>>> {
        self.list_page(state, offset, count, None).await
    }

    /// [`Queue::list`] with at most so many bytes of each payload, as in [`Scan::payload_limit`](crate::Scan::payload_limit).
    pub async fn list_truncated(
        &self,
        state: State,
        offset: usize,
        count: usize,
        bytes: usize,
    ) -> Result<Vec<JobInfo<T>>> {
        self.list_page(state, offset, count, Some(bytes)).await
    }

    async fn list_page(
        &self,
        state: State,
        offset: usize,
        count: usize,
        payload_limit: Option<usize>,
    ) -> Result<Vec<JobInfo<T>>> {
        if !self.keys.is_partitioned() {
            return self.keys.main.list(state, (offset, count), payload_limit, &self.codec).await;
        }
        let lengths =
            self.keys.call_all(async |key| Ok(key.stats().await?.count(state) as usize)).await?;
        let total: usize = lengths.iter().sum();
        let (start, end) =
            (offset.min(total), offset.saturating_add(count.min(MAX_JOBS)).min(total));
        // No partition has more of the jobs before the page's end, or after its start, than there are.
        let is_near_start = end <= total - start;
        let mut reads = Vec::new();
        for (key, length) in self.keys.list().iter().zip(lengths) {
            let ranks = if is_near_start {
                0..length.min(end)
            } else {
                length.saturating_sub(total - start)..length
            };
            reads.push(list_ids(key, state, ranks));
        }
        let mut jobs = Vec::from_iter(try_join_all(reads).await?.into_iter().flatten());
        jobs.sort_by_key(|(due, ..)| *due);
        let first = if is_near_start { start } else { jobs.len().saturating_sub(total - start) };

        let (mut page, mut byte_count) = (Vec::new(), 0);
        for batch in
            Vec::from_iter(jobs.iter().skip(first).take(end - start)).chunks(GETS_PER_BATCH)
        {
            let mut reads = Vec::new();
            for (_, key, id) in batch {
                reads.push(key.get(id.as_bytes(), payload_limit, &self.codec));
            }
            for job in
                try_join_all(reads).await?.into_iter().flatten().filter(|job| job.state == state)
            {
                byte_count +=
                    (job.size.unwrap_or(0) as usize).min(payload_limit.unwrap_or(usize::MAX));
                page.push(job);
            }
            if byte_count > MAX_PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }
}

const GETS_PER_BATCH: usize = 16;
const MAX_PAGE_BYTES: usize = 16 << 20;

/// The due time, the key and the id of each job at `ranks`.
async fn list_ids(
    key: &Key,
    state: State,
    mut ranks: std::ops::Range<usize>,
) -> Result<Vec<(Option<std::time::SystemTime>, &Key, JobId)>> {
    let mut jobs = Vec::new();
    while !ranks.is_empty() {
        let page = key.list(state, (ranks.start, ranks.len()), Some(0), &Codec::bytes()).await?;
        ranks.start = if page.is_empty() { ranks.end } else { ranks.start + page.len() };
        jobs.extend(page.into_iter().map(|job| (job.due, key, job.id)));
    }
    Ok(jobs)
}
