use std::fmt;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;

use super::Keys;
use crate::hooks::call_hook;
use crate::protocol::{Condition, NewJob, When, encode_push};
use crate::{Headers, JobId, JobOptions, Name, Pushed, Queue, Result, Schedule};

/// A push that is being put together. Await it to send it.
#[must_use = "a push is sent when it is awaited"]
pub struct Push<'a> {
    pub(super) keys: &'a Keys,
    payload: Result<Vec<u8>>,
    id: Option<JobId>,
    when: Option<When>,
    condition: Option<Condition>,
    options: JobOptions,
    group: Option<Name>,
    headers: Headers,
}

impl<T> Queue<T> {
    /// Starts a push of a job that is due now and has a generated id.
    pub fn push(&self, payload: &T) -> Push<'_> {
        let mut headers = Headers::default();
        for hook in self.hooks.iter().flat_map(|hooks| &hooks.on_push) {
            call_hook("on_push", || hook(&mut headers));
        }
        Push {
            keys: &self.keys,
            payload: self.codec.encode(payload),
            id: None,
            when: None,
            condition: None,
            options: JobOptions::default(),
            group: None,
            headers,
        }
    }
}

impl Push<'_> {
    /// The id to cancel or replace the job by. A push with the id of a waiting job replaces it.
    pub fn id(self, id: impl AsRef<[u8]>) -> Self {
        Self { id: Some(Name::new(id)), ..self }
    }

    /// Due after this long, by the server's clock.
    pub fn delay(self, delay: Duration) -> Self {
        Self { when: Some(When::Delay(delay)), ..self }
    }

    /// Due at this time.
    pub fn at(self, time: SystemTime) -> Self {
        Self { when: Some(When::At(time)), ..self }
    }

    /// The jobs of a group run one at a time, in order of due time and then of push. A job that is
    /// retried or postponed holds up the rest of its group, and no other. Groups take turns.
    pub fn group(self, name: impl AsRef<[u8]>) -> Self {
        Self { group: Some(Name::new(name)), ..self }
    }

    /// Adds a [header](Headers), which the handler reads from [`Job::headers`](crate::Job::headers).
    pub fn header(mut self, name: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// Leaves a live job that has the id as it is (NX).
    pub fn if_absent(self) -> Self {
        Self { condition: Some(Condition::IfAbsent), ..self }
    }

    /// Only replaces a live job that has the id (XX).
    pub fn if_present(self) -> Self {
        Self { condition: Some(Condition::IfPresent), ..self }
    }

    /// Deliveries before the job goes dead, in place of the queue's setting.
    pub fn attempts(mut self, attempts: u64) -> Self {
        self.options.attempts = Some(attempts);
        self
    }

    /// The wait before the first retry, which doubles with each, in place of the queue's setting.
    pub fn backoff(mut self, first: Duration) -> Self {
        self.options.backoff = Some(first);
        self
    }

    /// The longest wait before a retry, in place of the queue's setting.
    pub fn max_backoff(mut self, cap: Duration) -> Self {
        self.options.max_backoff = Some(cap);
        self
    }

    /// Bounds a debounce: replacing pushes cannot put the job later than this after the first.
    pub fn max_wait(mut self, longest: Duration) -> Self {
        self.options.max_wait = Some(longest);
        self
    }

    /// From this long after its due time, the job goes dead instead of being delivered.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.options.ttl = Some(ttl);
        self
    }

    /// Adds nothing while the id is live, nor for this long after the push that created it, even
    /// if that job has run or is dead. Needs an id.
    pub fn unique(mut self, duration: Duration) -> Self {
        self.options.unique = Some(duration);
        self
    }

    /// Recurs at this interval until it is cancelled. Needs an id.
    /// Pushing the same schedule again does not move the next run.
    pub fn every(mut self, interval: Duration) -> Self {
        self.options.schedule = Some(Schedule::Every(interval));
        self
    }

    /// Recurs at each match of a cron expression, such as `30 9 * * MON-FRI`. Needs an id.
    /// It is in UTC, unless it starts with a zone such as `CRON_TZ=Asia/Tokyo`.
    pub fn cron(self, expression: impl Into<String>) -> Self {
        self.cron_in(expression, "UTC")
    }

    /// [`Push::cron`] in a time zone, such as `Europe/Paris`.
    pub fn cron_in(mut self, expression: impl Into<String>, zone: impl Into<String>) -> Self {
        let (expression, zone) = (expression.into(), zone.into());
        self.options.schedule = Some(Schedule::Cron { expression, zone });
        self
    }

    /// Ends a series: no run is due after this time. If that leaves none to come, the outcome is
    /// [`Outcome::Absent`](crate::Outcome::Absent), and no error.
    pub fn until(mut self, time: SystemTime) -> Self {
        self.options.until = Some(time);
        self
    }

    /// The push as a command for your own pipeline or transaction. Its reply reads as [`Pushed`].
    ///
    /// ```no_run
    /// # async fn run(orders: redis_dq::Queue<u64>, mut redis: redis::aio::MultiplexedConnection)
    /// # -> Result<(), redis_dq::BoxError> {
    /// let (pushed,): (redis_dq::Pushed,) = redis::pipe()
    ///     .atomic()
    ///     .set("order:42", "unpaid").ignore()
    ///     .add_command(orders.push(&42).id("order:42").into_command()?)
    ///     .query_async(&mut redis)
    ///     .await?;
    /// # Ok(()) }
    /// ```
    pub fn into_command(self) -> Result<redis::Cmd> {
        let (keys, job) = (self.keys, self.finish()?);
        Ok(encode_push(&keys.route(job.get_routing_key()).name, &job))
    }

    pub(super) fn finish(self) -> Result<NewJob> {
        let Self { payload, id, when, condition, options, group, headers, .. } = self;
        let named = id.is_some();
        let id = id.unwrap_or(Name(Vec::new()));
        let job = NewJob {
            id,
            generated: false,
            payload: payload?,
            when,
            condition,
            options,
            group,
            headers,
        };
        if named || job.needs_id() {
            return Ok(job);
        }
        // With NX, sending it again after a lost reply adds nothing.
        let condition = Some(Condition::IfAbsent);
        Ok(NewJob { id: JobId::generate(), generated: true, condition, ..job })
    }
}

impl<'a> IntoFuture for Push<'a> {
    type Output = Result<Pushed>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let keys = self.keys;
        let job = self.finish();
        Box::pin(async move {
            let job = job?;
            keys.route(job.get_routing_key()).writer().push(job).await
        })
    }
}

/// Leaves the payload and the headers out, which may be large or secret.
impl fmt::Debug for Push<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Push")
            .field("queue", &self.keys.main)
            .field("id", &self.id)
            .field("when", &self.when)
            .field("condition", &self.condition)
            .field("options", &self.options)
            .field("group", &self.group)
            .finish_non_exhaustive()
    }
}
