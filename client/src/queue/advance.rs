//! Lets a test skip the wait for a queue's delayed jobs.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;
use futures_util::future::{join_all, ready};

use super::Keys;
use crate::transport::sleep;
use crate::{Codec, Error, JobInfo, Name, Queue, Result, State};

const MAX_STEP_COUNT: usize = 500;

impl<T> Queue<T> {
    /// For tests: makes due the jobs and retries that would fall due within `duration`. Returns how
    /// many. They keep their order within each group, and overall for up to 500 due times.
    ///
    /// No clock moves, so each call counts from the real time. Later jobs, leases, TTLs, pauses and rates
    /// are unchanged, and a series gains one run.
    pub fn advance(&self, duration: Duration) -> impl Future<Output = Result<u64>> + Send + '_ {
        advance(&self.keys, duration)
    }
}

async fn advance(keys: &Keys, duration: Duration) -> Result<u64> {
    let end = keys.main.stats().await?.time.checked_add(duration);
    let (mut jobs, mut by_group) = (Vec::new(), HashMap::new());
    for job in list_delayed(keys, None, end).await? {
        // Only a scan of its group has the order of jobs with the same due time.
        jobs.extend(match job.group.clone().map(|group| by_group.entry(group)) {
            None => Some(job),
            Some(Entry::Occupied(entry)) => Iterator::next(entry.into_mut()),
            Some(Entry::Vacant(entry)) => {
                let group_jobs = list_delayed(keys, Some(entry.key()), end).await?;
                entry.insert(group_jobs.into_iter()).next()
            }
        });
    }

    // Jobs that are promoted in one millisecond run in the order of their ids, so each due time gets
    // a step of its own, as far as there are steps.
    let by_due_time = Vec::from_iter(jobs.chunk_by(|one, next| one.due == next.due));
    let mut count = 0;
    for step in by_due_time.chunks(by_due_time.len().div_ceil(MAX_STEP_COUNT).max(1)) {
        sleep(Duration::from_millis(1)).await;
        let mut replies = Vec::new();
        for job in step.iter().copied().flatten() {
            let writer = keys.route(job.group.as_ref().unwrap_or(&job.id).as_bytes()).writer();
            replies.push(
                async move { writer.promote(job.id.as_bytes(), false, Some(&job.etag)).await },
            );
        }
        for result in join_all(replies).await {
            match result {
                Ok(_) => count += 1,
                Err(Error::Conflict) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(count)
}

/// Those that fall due by `end`, earliest first.
async fn list_delayed(
    keys: &Keys,
    group: Option<&Name>,
    end: Option<SystemTime>,
) -> Result<Vec<JobInfo<Vec<u8>>>> {
    let queue = Queue { keys: keys.clone(), codec: Codec::bytes(), hooks: None };
    let scan = group.into_iter().fold(queue.scan(), |scan, group| scan.group(group));
    let all = scan.state(State::Delayed).payload_limit(0).stream();
    let mut jobs: Vec<_> =
        all.try_filter(|job| ready(end.is_none() || job.due <= end)).try_collect().await?;
    // A scan can give a job twice.
    let mut ids = HashSet::new();
    jobs.retain(|job| ids.insert(job.id.clone()));
    jobs.sort_by_key(|job| job.due);
    Ok(jobs)
}
