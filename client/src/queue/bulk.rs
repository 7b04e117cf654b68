use std::collections::BTreeMap;
use std::iter::Peekable;

use futures_util::future::join_all;

use super::Keys;
use crate::protocol::{Key, NewJob, Writer};
use crate::transport::run_in_background;
use crate::{Error, JobId, Outcome, Push, Queue, Result};

/// A batch is closed once its payloads pass this, so that no command stalls the server.
const MAX_BATCH_BYTES: usize = 1 << 20;
/// The most memory for jobs that are encoded and not yet sent.
const MAX_WINDOW_BYTES: usize = 32 << 20;

impl<T> Queue<T> {
    /// Sends any number of pushes in order, and returns each one's id and outcome.
    ///
    /// Neighbours with the same options share a command, up to 1,000 of them. Each command is all
    /// or nothing, but the whole is not: a failure after the first gives [`Error::Partial`].
    /// A partitioned queue has a command for each partition, and those go side by side.
    /// Recurring jobs take a command each, and go a hundred at a time.
    ///
    /// It reads `pushes` in windows of 32 MiB, or about 100,000 small jobs. The client's later
    /// changes to the queue wait for the window that is being sent. If `pushes` has several queues,
    /// that holds for each later queue only once its pushes are reached.
    ///
    /// ```no_run
    /// # async fn run(reminders: redis_dq::Queue<u64>) -> redis_dq::Result<()> {
    /// let tomorrow = std::time::Duration::from_hours(24);
    /// reminders.push_all((0..50_000).map(|user| reminders.push(&user).delay(tomorrow))).await?;
    /// # Ok(()) }
    /// ```
    pub fn push_all<'a>(
        &self,
        pushes: impl IntoIterator<Item = Push<'a>, IntoIter: Send>,
    ) -> impl Future<Output = Result<Vec<(JobId, Outcome)>>> + Send {
        let pushes = pushes.into_iter();
        async move {
            let mut progress = Progress::default();
            match send_in_windows(pushes.peekable(), &mut progress).await {
                Ok(()) => Ok(progress.results.into_iter().flatten().collect()),
                Err(error) if progress.results.iter().all(Option::is_none) => Err(error),
                Err(cause) => {
                    let pushed = progress.results.iter().take_while(|it| it.is_some()).count();
                    Err(Error::Partial { pushed, cause: cause.into() })
                }
            }
        }
    }
}

#[derive(Default)]
struct Progress {
    /// One for each push that has been read. It is `None` until that has succeeded.
    results: Vec<Option<(JobId, Outcome)>>,
}

/// The pushes of one round trip.
#[derive(Default)]
struct Batch {
    jobs: Vec<NewJob>,
    /// Of each job, among all pushes.
    indexes: Vec<usize>,
    byte_count: usize,
}

/// Consecutive pushes to one queue.
struct Segment {
    keys: Keys,
    /// By the index of their partition.
    batches: BTreeMap<usize, Vec<Batch>>,
}

/// The pushes that have succeeded, each with its index, and what stopped the others.
type Sent = (Vec<(usize, (JobId, Outcome))>, Result<()>);

async fn send_in_windows<'a>(
    mut pushes: Peekable<impl Iterator<Item = Push<'a>>>,
    progress: &mut Progress,
) -> Result<()> {
    while pushes.peek().is_some() {
        let mut window = Vec::new();
        let encoded = read_window(&mut pushes, &mut window, progress);
        let mut segments = window.into_iter();
        if let Some(first) = segments.next() {
            let is_one_command =
                segments.len() == 0 && first.batches.values().all(|it| it.len() == 1);
            let sending = send_window(first.start(!is_one_command), segments);
            let (results, result) =
                if is_one_command { sending.await } else { run_in_background(sending).await };
            results.into_iter().for_each(|(index, result)| progress.results[index] = Some(result));
            result?;
        }
        encoded?;
    }
    Ok(())
}

/// After an error, `window` lacks the batches that the failed push may have belonged to.
fn read_window<'a>(
    pushes: &mut impl Iterator<Item = Push<'a>>,
    window: &mut Vec<Segment>,
    progress: &mut Progress,
) -> Result<()> {
    let mut byte_count = 0;
    while byte_count < MAX_WINDOW_BYTES
        && let Some(push) = pushes.next()
    {
        let keys = push.keys;
        if window.last().is_none_or(|segment| !segment.keys.is_same_as(keys)) {
            window.push(Segment { keys: keys.clone(), batches: BTreeMap::new() });
        }
        let by_partition = &mut window.last_mut().expect("it has a segment").batches;
        let job =
            push.finish().inspect_err(|_| by_partition.values_mut().for_each(|it| _ = it.pop()))?;
        byte_count += size_of::<NewJob>() + job.id.0.len() + job.count_bytes();
        let batches = by_partition.entry(keys.get_index(job.get_routing_key())).or_default();
        if batches
            .last()
            .is_none_or(|it| it.byte_count >= MAX_BATCH_BYTES || !job.goes_with(&it.jobs))
        {
            batches.push(Batch::default());
        }
        let batch = batches.last_mut().expect("it has a batch");
        batch.byte_count += job.count_bytes();
        batch.indexes.push(progress.results.len());
        batch.jobs.push(job);
        progress.results.push(None);
    }
    Ok(())
}

/// The writer and the batches of each partition.
type StartedSegment = Vec<(Writer<'static>, Vec<Batch>)>;

impl Segment {
    /// If `is_exclusive`, it takes its position in the write order of each partition now.
    fn start(self, is_exclusive: bool) -> StartedSegment {
        let create_writer = |key: &Key| {
            if is_exclusive { key.exclusive_writer() } else { key.writer().into_owned() }
        };
        self.batches
            .into_iter()
            .map(|(index, batches)| (create_writer(&self.keys.list()[index]), batches))
            .collect()
    }
}

/// No partition is held while it waits for another, so that two such calls cannot wait for each other.
async fn send_window(first: StartedSegment, mut later: std::vec::IntoIter<Segment>) -> Sent {
    let (mut results, mut next) = (Vec::new(), Some(first));
    while let Some(segment) = next {
        let mut result = Ok(());
        for (own_results, own_result) in join_all(segment.into_iter().map(send_batches)).await {
            results.extend(own_results);
            result = result.and(own_result);
        }
        if result.is_err() {
            return (results, result);
        }
        next = later.next().map(|segment| segment.start(true));
    }
    (results, Ok(()))
}

async fn send_batches((writer, batches): (Writer<'static>, Vec<Batch>)) -> Sent {
    let (mut results, mut result) = (Vec::new(), Ok(()));
    for Batch { jobs, indexes, .. } in batches {
        let replies: Vec<Result<_>> = if jobs.len() == 1 || jobs[0].options.schedule.is_some() {
            let replies = join_all(jobs.into_iter().map(|job| writer.push(job))).await;
            replies
                .into_iter()
                .map(|reply| reply.map(|pushed| (pushed.id, pushed.outcome)))
                .collect()
        } else {
            writer
                .mpush(jobs)
                .await
                .map_or_else(|error| vec![Err(error)], |all| all.into_iter().map(Ok).collect())
        };
        for (index, reply) in indexes.into_iter().zip(replies) {
            result = result.and(reply.map(|reply| results.push((index, reply))));
        }
        if result.is_err() {
            break;
        }
    }
    (results, result)
}
