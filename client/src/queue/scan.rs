use std::sync::Arc;

use futures_util::future::{self, BoxFuture};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};

use super::keys::merge_streams;
use crate::protocol::{Key, ScanPage, ScanRequest};
use crate::transport::run_in_background;
use crate::{Codec, Error, JobInfo, Name, Queue, Result, State};

/// A search through a queue's jobs, a bounded command at a time. Each filter narrows it.
///
/// A job that matches from start to end comes at least once, and may come twice. With a
/// [`state`](Scan::state) or a [`group`](Scan::group) the jobs come in order, the cost follows
/// their number rather than the queue's size, and one that gets an earlier time meanwhile can be
/// missed. The pages of a queue's partitions are interleaved.
///
/// ```no_run
/// # async fn run(hooks: redis_dq::Queue<String>) -> redis_dq::Result<()> {
/// use redis_dq::{State, StreamExt};
///
/// let mut timeouts = hooks.scan().state(State::Dead).error("*timeout*").stream();
/// while let Some(job) = timeouts.next().await {
///     println!("{}", job?.id);
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "a scan does nothing until its stream is polled"]
pub struct Scan<T> {
    queue: Queue<T>,
    request: ScanRequest,
}

impl<T> Queue<T> {
    /// Starts a search that finds every job.
    pub fn scan(&self) -> Scan<T> {
        Scan { queue: self.clone(), request: ScanRequest::default() }
    }
}

impl<T: Send + 'static> Scan<T> {
    /// Only jobs in this state.
    pub fn state(mut self, state: State) -> Self {
        self.request.state = Some(state);
        self
    }

    /// Only jobs whose id matches a pattern as in Redis's SCAN, such as `order:*`.
    pub fn id(mut self, pattern: impl AsRef<[u8]>) -> Self {
        self.request.id = Some(Name::new(pattern));
        self
    }

    /// Only jobs that have an error, which matches this pattern.
    pub fn error(mut self, pattern: impl AsRef<[u8]>) -> Self {
        self.request.error = Some(Name::new(pattern));
        self
    }

    /// Only the jobs of this group.
    pub fn group(mut self, name: impl AsRef<[u8]>) -> Self {
        self.request.group = Some(Name::new(name));
        self
    }

    /// Only recurring jobs.
    pub fn series(mut self) -> Self {
        self.request.only_series = true;
        self
    }

    /// Also fetches each job's [`details`](JobInfo::details).
    pub fn details(mut self) -> Self {
        self.request.has_details = true;
        self
    }

    /// Fetches at most so many bytes of each payload. One that is cut will seldom decode, so use
    /// [`Codec::bytes`](crate::Codec::bytes), or 0 if you need no payloads.
    pub fn payload_limit(mut self, bytes: usize) -> Self {
        self.request.payload_limit = Some(bytes);
        self
    }

    /// The jobs, one by one. An error ends the stream.
    pub fn stream(self) -> BoxStream<'static, Result<JobInfo<T>>> {
        self.pages().map_ok(|page| stream::iter(page).map(Ok)).try_flatten().boxed()
    }

    /// The jobs that each command finds, which may be none. It looks at up to 1,000. The next command
    /// is sent before a page is returned.
    pub fn pages(self) -> BoxStream<'static, Result<Vec<JobInfo<T>>>> {
        let Self { queue: Queue { keys, codec, .. }, request } = self;
        let keys = match &request.group {
            Some(group) => vec![keys.route(group.as_bytes())],
            None => keys.list_with_main().collect(),
        };
        match keys[..] {
            [key] => Self::scan_key(key.clone(), request, codec),
            _ => merge_streams(
                keys.into_iter()
                    .map(|key| Self::scan_key(key.clone(), request.clone(), codec.clone()))
                    .collect(),
            ),
        }
    }

    fn scan_key(
        key: Key,
        request: ScanRequest,
        codec: Codec<T>,
    ) -> BoxStream<'static, Result<Vec<JobInfo<T>>>> {
        let scan = Arc::new((key, request));
        let fetch_page = move |cursor: Vec<u8>| {
            let scan = scan.clone();
            // The call's deadline must not pass while the caller works on the previous page.
            let call = async move { scan.0.scan(&cursor, &scan.1).await };
            run_in_background(call).boxed()
        };
        let first_page = future::lazy({
            let fetch_page = fetch_page.clone();
            move |_| fetch_page(b"0".to_vec())
        });
        let next_page = move |reply: Option<BoxFuture<'static, _>>| {
            let (fetch_page, codec) = (fetch_page.clone(), codec.clone());
            async move {
                let Some(reply) = reply else { return Ok::<_, Error>(None) };
                let reply: Result<(Option<Vec<u8>>, ScanPage)> = reply.await;
                let (cursor, page) = reply?;
                let next_reply = cursor.map(fetch_page);
                Ok(Some((page.parse(&codec)?, next_reply)))
            }
        };
        stream::try_unfold(Some(first_page.flatten().boxed()), next_page).boxed()
    }
}
