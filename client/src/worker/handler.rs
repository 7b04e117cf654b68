//! The two kinds of handler, as one trait, and one call of a handler.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::observer::{Observer, create_default_span};
use crate::consumer::{create_job, decode};
use crate::failure::JobResult;
use crate::hooks::Hooks;
use crate::protocol::Delivery;
use crate::{Codec, Failure, Job};

/// What a [`Worker`](crate::Worker) runs: an async closure for one job, or a [`BatchHandler`].
pub trait Handler<T>: Clone + Send + 'static {
    /// Returns a result for each job, or one failure for them all.
    #[doc(hidden)]
    fn call(
        self,
        jobs: Vec<Job<T>>,
    ) -> impl Future<Output = Result<Vec<JobResult>, Failure>> + Send;
}

impl<T, H, F> Handler<T> for H
where
    H: FnOnce(Job<T>) -> F + Clone + Send + 'static,
    F: Future<Output = JobResult> + Send,
{
    fn call(self, mut jobs: Vec<Job<T>>) -> impl Future<Output = Result<Vec<JobResult>, Failure>> {
        self(jobs.swap_remove(0)).map(|result| Ok(vec![result]))
    }
}

/// The handler of a [batch worker](crate::Consumer::batch_worker).
#[derive(Clone)]
pub struct BatchHandler<H>(pub(super) H);

impl<H> fmt::Debug for BatchHandler<H> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("BatchHandler").finish_non_exhaustive()
    }
}

impl<T, H, F, R> Handler<T> for BatchHandler<H>
where
    H: FnOnce(Vec<Job<T>>) -> F + Clone + Send + 'static,
    F: Future<Output = Result<R, Failure>> + Send,
    R: BatchOutput,
{
    fn call(self, jobs: Vec<Job<T>>) -> impl Future<Output = Result<Vec<JobResult>, Failure>> {
        let job_count = jobs.len();
        self.0(jobs).map(move |output| match output?.into_results(job_count) {
            results if results.len() == job_count => Ok(results),
            results => Err(Failure::new(format_args!(
                "the handler returned {} results for a batch of {job_count} jobs",
                results.len()
            ))),
        })
    }
}

/// What a batch handler returns in `Ok`: `()` if every job succeeded, or a `Vec` with the result
/// of each job, in the order of the batch.
pub trait BatchOutput {
    /// The result of each of `job_count` jobs. Any other length fails the whole batch.
    fn into_results(self, job_count: usize) -> Vec<Result<(), Failure>>;
}

impl BatchOutput for () {
    fn into_results(self, job_count: usize) -> Vec<JobResult> {
        vec![Ok(()); job_count]
    }
}

impl BatchOutput for Vec<Result<(), Failure>> {
    fn into_results(self, _: usize) -> Vec<JobResult> {
        self
    }
}

/// What all calls of a worker's handler share.
pub(super) struct CallContext<T> {
    pub codec: Codec<T>,
    pub hooks: Option<Arc<Hooks>>,
    pub timeout: Option<Duration>,
    pub shutdown: CancellationToken,
}

pub(super) struct CallOutput {
    /// One for each delivery, in order.
    pub results: Vec<JobResult>,
    /// The same, if the client has hooks.
    pub observers: Vec<Option<Box<Observer>>>,
    /// The handler timed out or panicked, so the work that it has spawned must stop.
    pub is_aborted: bool,
}

impl<T> CallContext<T> {
    /// Calls the handler with the jobs whose payloads decode. Each of the others fails by itself.
    pub async fn call(
        &self,
        handler: impl Handler<T>,
        deliveries: Vec<(Delivery, CancellationToken)>,
    ) -> CallOutput {
        let mut span = match &deliveries[..] {
            [(Delivery { receipt, .. }, _)] if self.hooks.is_none() => create_default_span(receipt),
            [_] => Span::none(),
            _ => tracing::info_span!("batch", job_count = deliveries.len()),
        };
        let (mut jobs, mut decode_failures) = (Vec::with_capacity(deliveries.len()), Vec::new());
        let (mut observers, is_single) = (Vec::new(), deliveries.len() == 1);
        for (index, (delivery, stop)) in deliveries.into_iter().enumerate() {
            let (payload, job) = create_job(delivery, stop, self.shutdown.clone());
            if let Some(observer) =
                self.hooks.as_ref().and_then(|hooks| Observer::for_job(&job, hooks))
            {
                match is_single {
                    true => span = observer.span.clone(),
                    false => _ = span.follows_from(&observer.span),
                }
                observers.push(Some(observer));
            }
            match catch_unwind(AssertUnwindSafe(|| decode((payload, job), &self.codec))) {
                Ok(Ok(job)) => jobs.push(job),
                Ok(Err(error)) => decode_failures.push((index, error.into())),
                Err(panic) => decode_failures.push((index, describe_panic(panic))),
            }
        }

        let job_count = jobs.len();
        let call = async {
            match self.timeout {
                _ if job_count == 0 => Ok(Ok(Vec::new())),
                None => Ok(handler.call(jobs).await),
                Some(limit) => {
                    tokio::time::timeout(limit, handler.call(jobs)).await.map_err(|_| {
                        Failure::new(format_args!("the handler timed out after {limit:?}"))
                    })
                }
            }
        };
        let returned = AssertUnwindSafe(call).catch_unwind().instrument(span).await;
        let returned = returned.map_err(describe_panic).flatten();
        let is_aborted = returned.is_err();
        let mut results = returned.flatten().unwrap_or_else(|it| vec![Err(it); job_count]);
        for (index, failure) in decode_failures {
            results.insert(index, Err(failure));
        }
        for (observer, result) in observers.iter_mut().flatten().zip(&results) {
            observer.record_result(result);
        }
        CallOutput { results, observers, is_aborted }
    }
}

fn describe_panic(panic: Box<dyn Any + Send>) -> Failure {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    Failure::new(format_args!("the handler panicked: {}", text.unwrap_or_default()))
}
