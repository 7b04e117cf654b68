use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::keys::{Keys, merge_streams};
use crate::protocol::{Key, MAX_JOBS, Setting};
use crate::transport::run_in_background;
use crate::{Error, GroupCancellation, GroupSettings, GroupStats, Name, Queue, Result};

/// One [group](crate::Push::group) of a queue, which need not have jobs.
///
/// ```no_run
/// # async fn run(hooks: redis_dq::Queue<String>) -> redis_dq::Result<()> {
/// let tenant = hooks.group("tenant:7");
/// tenant.configure().rate((100, std::time::Duration::from_secs(1))).burst(20).await?;
/// tenant.pause().await?;
/// println!("{} jobs wait", tenant.stats().await?.waiting);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Group<'a> {
    key: &'a Key,
    name: Name,
}

/// Changes to a group's overrides of its queue's settings. Await it to make them all at once. `None`
/// clears an override.
#[derive(Debug)]
#[must_use = "the changes are sent when this is awaited"]
pub struct ConfigureGroup<'a> {
    group: Group<'a>,
    changes: Vec<Setting>,
}

impl<T> Queue<T> {
    /// The group of this name.
    pub fn group(&self, name: impl AsRef<[u8]>) -> Group<'_> {
        Group { key: self.keys.route(name.as_ref()), name: Name::new(name) }
    }

    /// Each group that has jobs or overrides, in no order. One may come twice. An error ends the stream.
    pub fn groups(&self) -> BoxStream<'static, Result<GroupStats>> {
        scan_all_groups(&self.keys, None)
    }

    /// Those of [`Queue::groups`] whose name matches a pattern as in Redis's SCAN.
    pub fn groups_matching(
        &self,
        pattern: impl AsRef<[u8]>,
    ) -> BoxStream<'static, Result<GroupStats>> {
        scan_all_groups(&self.keys, Some(Name::new(pattern)))
    }
}

fn scan_all_groups(keys: &Keys, pattern: Option<Name>) -> BoxStream<'static, Result<GroupStats>> {
    merge_streams(keys.list().iter().map(|key| scan_groups(key.clone(), pattern.clone())).collect())
}

fn scan_groups(key: Key, pattern: Option<Name>) -> BoxStream<'static, Result<GroupStats>> {
    let fetch_page = |(key, pattern, cursor): (Key, Option<Name>, Option<u64>)| async move {
        let Some(cursor) = cursor else { return Ok::<_, Error>(None) };
        let (cursor, page) = key.scan_groups(cursor, pattern.as_ref()).await?;
        Ok(Some((stream::iter(page).map(Ok), (key, pattern, (cursor != 0).then_some(cursor)))))
    };
    stream::try_unfold((key, pattern, Some(0)), fetch_page).try_flatten().boxed()
}

impl<'a> Group<'a> {
    /// Its counts, status and settings.
    pub async fn stats(&self) -> Result<GroupStats> {
        self.key.get_group_stats(&self.name).await
    }

    /// Starts a change of its overrides, which last until they are cleared or the queue is dropped.
    pub fn configure(&self) -> ConfigureGroup<'a> {
        ConfigureGroup { group: self.clone(), changes: Vec::new() }
    }

    /// Stops its deliveries. Running jobs finish, and pushes go on.
    pub async fn pause(&self) -> Result<GroupSettings> {
        self.configure().with(Setting::Paused(true)).await
    }

    /// Stops its deliveries for this long. It never shortens a pause that is in force.
    pub async fn pause_for(&self, duration: Duration) -> Result<GroupSettings> {
        self.configure().with(Setting::PausedFor(duration)).await
    }

    /// Ends its pause.
    pub async fn resume(&self) -> Result<GroupSettings> {
        self.configure().with(Setting::Paused(false)).await
    }

    /// [`Queue::cancel_group`] that also says whether a job was running. It fails rather than give a
    /// wrong answer, if a reply is lost.
    pub async fn cancel(&self) -> Result<GroupCancellation> {
        let (writer, name) = (self.key.exclusive_writer(), self.name.clone());
        run_in_background(async move {
            let (removed, left, leased) = writer.cancel_group(&name).await?;
            let mut total = GroupCancellation { removed, leased };
            // Bounded by what was there, however fast producers refill the group.
            for _ in 0..left.div_ceil(MAX_JOBS as u64) {
                let (removed, _, leased) = writer.cancel_group(&name).await?;
                (total.removed, total.leased) = (total.removed + removed, total.leased + leased);
            }
            Ok(total)
        })
        .await
    }
}

impl ConfigureGroup<'_> {
    fn with(mut self, change: Setting) -> Self {
        self.changes.push(change);
        self
    }

    /// A setting as DQ.CONFIG takes it, for text that a user has typed.
    pub fn set(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(Setting::Text(name.into(), value.into()))
    }

    /// How many of its jobs may be under way at once. Only 1 keeps them in order.
    pub fn concurrency(self, jobs: impl Into<Option<u64>>) -> Self {
        self.with(Setting::Concurrency(jobs.into()))
    }

    /// So many deliveries in a period, over all consumers. A retry counts too.
    pub fn rate(self, jobs_per_period: impl Into<Option<(u64, Duration)>>) -> Self {
        self.with(Setting::Rate(jobs_per_period.into()))
    }

    /// How many deliveries its rate allows at once, after an idle time.
    pub fn burst(self, jobs: impl Into<Option<u64>>) -> Self {
        self.with(Setting::Burst(jobs.into()))
    }

    /// A push that would add a live job beyond this gives [`Full`](crate::Error::Full).
    pub fn max_len(self, jobs: impl Into<Option<u64>>) -> Self {
        self.with(Setting::MaxLen(jobs.into()))
    }

    /// Lifts the queue's `groupconcurrency`.
    pub fn unlimited_concurrency(self) -> Self {
        self.with(Setting::Unlimited("concurrency"))
    }

    /// Lifts the queue's `grouprate`.
    pub fn unlimited_rate(self) -> Self {
        self.with(Setting::Unlimited("rate"))
    }

    /// Lifts the queue's `groupmaxlen`.
    pub fn unlimited_max_len(self) -> Self {
        self.with(Setting::Unlimited("maxlen"))
    }
}

impl<'a> IntoFuture for ConfigureGroup<'a> {
    type Output = Result<GroupSettings>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { group: Group { key, name }, changes } = self;
        Box::pin(async move { key.writer().configure_group(&name, &changes).await })
    }
}
