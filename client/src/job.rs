use std::sync::Arc;
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

use crate::protocol::Receipt;
use crate::{Headers, JobId, Name};

/// One delivery of a job.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job<T> {
    /// The id that it was pushed with.
    pub id: JobId,
    /// What was pushed.
    pub payload: T,
    /// Counts deliveries from 1.
    pub attempt: u64,
    /// If this attempt fails, the job goes dead. See [`Job::is_last_attempt`].
    pub max_attempts: u64,
    /// See [`Push::group`](crate::Push::group).
    pub group: Option<Name>,
    /// See [`Push::header`](crate::Push::header).
    pub headers: Headers,
    /// When this delivery became due.
    pub due: SystemTime,
    /// The queue that it came from, without the suffix of a partition.
    pub queue: Arc<str>,
    /// A [`Worker`](crate::Worker) cancels this once the job is no longer its own: the job was
    /// cancelled, its lease is about to end unrenewed, or the handler timed out, panicked or was
    /// dropped. Await `job.stop.cancelled()` to stop early. From then on the handler's result is
    /// ignored.
    pub stop: CancellationToken,
    /// A [`Worker`](crate::Worker) cancels this when it begins to shut down. The job is still the
    /// handler's, for the grace period. A long one can save its progress and return
    /// [`Failure::postpone`](crate::Failure::postpone).
    pub shutdown: CancellationToken,
    pub(crate) receipt: Option<Receipt>,
}

impl<T> Job<T> {
    /// The first of 20 attempts, which is due now, to test a handler without Redis.
    ///
    /// ```
    /// let mut job = redis_dq::Job::new("order:42", 42);
    /// job.attempt = 3;
    /// assert_eq!(job.id, "order:42");
    /// ```
    pub fn new(id: impl AsRef<[u8]>, payload: T) -> Self {
        Self {
            id: Name::new(id),
            payload,
            attempt: 1,
            max_attempts: 20,
            group: None,
            headers: Headers::default(),
            due: SystemTime::now(),
            queue: "".into(),
            stop: CancellationToken::new(),
            shutdown: CancellationToken::new(),
            receipt: None,
        }
    }

    /// Whether a failure now would be final, rather than retried.
    pub fn is_last_attempt(&self) -> bool {
        self.attempt >= self.max_attempts
    }

    /// The ack as a command for your own transaction, as the last thing that a handler does.
    /// Its reply reads as `[bool; 1]`. If that is `false` the job was no longer yours, and your
    /// other writes have still been made. `None` for a job that needs no ack: from [`Job::new`],
    /// or settled when popped.
    pub fn ack_command(&self) -> Option<redis::Cmd> {
        self.receipt.as_ref().map(Receipt::ack_command)
    }

    /// Returns its payload, and the same job with `payload`.
    pub(crate) fn replace_payload<U>(self, payload: U) -> (T, Job<U>) {
        let Self {
            id,
            attempt,
            max_attempts,
            group,
            headers,
            due,
            queue,
            stop,
            shutdown,
            receipt,
            ..
        } = self;
        (
            self.payload,
            Job {
                id,
                payload,
                attempt,
                max_attempts,
                group,
                headers,
                due,
                queue,
                stop,
                shutdown,
                receipt,
            },
        )
    }
}
