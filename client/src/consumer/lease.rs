use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use crate::protocol::{self, Receipt};
use crate::{Failure, Job, Result, State};

/// A [`Job`] that you hold, and should settle. Nothing renews it: if the lease ends first, or this
/// is dropped, the job is delivered again.
///
/// Settling consumes the lease, so it cannot happen twice:
///
/// ```compile_fail,E0382
/// # async fn run(lease: redis_dq::Lease<u64>) {
/// lease.ack().await;
/// lease.ack().await;
/// # }
/// ```
#[must_use = "a job that is not settled is delivered again"]
pub struct Lease<T> {
    job: Job<T>,
    receipt: Receipt,
}

impl<T> Lease<T> {
    pub(super) fn new(job: Job<T>, receipt: Receipt) -> Self {
        Self { job, receipt }
    }

    /// The job is done. `false` if it was no longer yours: cancelled, delivered again, or acked by
    /// a first sending whose reply was lost.
    pub async fn ack(self) -> Result<bool> {
        Ok(protocol::ack(&[self.receipt]).await? == [true])
    }

    /// [`Lease::ack`] as a command for your own pipeline or transaction.
    /// Its reply reads as `[bool; 1]`.
    pub fn ack_command(&self) -> redis::Cmd {
        self.receipt.ack_command()
    }

    /// The delivery failed. Returns the job's new state, or `None` if it was no longer yours.
    pub async fn nack(self, failure: impl Into<Failure>) -> Result<Option<State>> {
        Ok(self.receipt.nack(&failure.into()).await?.map(|(state, _)| state))
    }

    /// Hands the job back without spending the attempt, to be due after `delay`.
    /// Returns its new state, or `None` if it was no longer yours.
    pub async fn release(self, delay: Duration) -> Result<Option<State>> {
        self.nack(Failure::postpone(delay)).await
    }

    /// Makes the lease end this long from now. `false` if the job is no longer yours.
    pub async fn extend(&self, lease: Duration) -> Result<bool> {
        Ok(protocol::extend(Some(lease), std::slice::from_ref(&self.receipt)).await? == [true])
    }

    /// Gives the payload up, and keeps the lease to settle the job with.
    ///
    /// ```no_run
    /// # async fn send(_: String) {}
    /// # async fn run(mails: redis_dq::Queue<String>) -> redis_dq::Result<()> {
    /// let (mail, lease) = mails.pop().await?.take_payload();
    /// send(mail).await;
    /// lease.ack().await?;
    /// # Ok(()) }
    /// ```
    pub fn take_payload(self) -> (T, Lease<()>) {
        let (payload, job) = self.job.replace_payload(());
        (payload, Lease { job, receipt: self.receipt })
    }
}

impl<T> Deref for Lease<T> {
    type Target = Job<T>;

    fn deref(&self) -> &Job<T> {
        &self.job
    }
}

impl<T: fmt::Debug> fmt::Debug for Lease<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Lease").field(&self.job).finish()
    }
}
