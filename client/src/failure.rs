use std::cell::RefCell;
use std::error::Error;
use std::fmt::{self, Display};
use std::iter;
use std::sync::Arc;
use std::time::Duration;

use crate::BoxError;

/// Why a delivery failed, and what should follow. The server keeps the text as the job's error.
///
/// Any error converts into one with `?`, and the job is retried after its backoff. If that error
/// wraps a `Failure`, as after `anyhow::bail!(Failure::permanent("no such user"))`, the inner one
/// decides what follows.
#[derive(Clone, Debug)]
pub struct Failure {
    text: String,
    kind: FailureKind,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

/// What follows a [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// From [`Failure::new`], or any error.
    Retry,
    /// From [`Failure::retry_after`].
    RetryAfter(Duration),
    /// From [`Failure::postpone`].
    Postpone(Duration),
    /// From [`Failure::permanent`].
    Permanent,
}

thread_local! {
    /// The last failure that was displayed during a conversion, and `None` outside one.
    ///
    /// A type that every error converts into cannot be an [`Error`] itself. So `anyhow` wraps a
    /// failure as an opaque message, which no downcast finds, and only its `Display` shows.
    static DISPLAYED: RefCell<Option<Option<Failure>>> = const { RefCell::new(None) };
}

impl Failure {
    /// The job is retried after its backoff, if it has attempts left. It keeps only the text of
    /// `message`; to keep an error as the source, use `?` or `Failure::from`.
    pub fn new(message: impl Display) -> Self {
        // The alternate form is how `anyhow` and its kin include the causes.
        Self { text: format!("{message:#}"), kind: FailureKind::Retry, source: None }
    }

    /// The job is retried after `delay`, if it has attempts left.
    pub fn retry_after(delay: Duration, error: impl Into<BoxError>) -> Self {
        Self { kind: FailureKind::RetryAfter(delay), ..error.into().into() }
    }

    /// Nothing is wrong with the job, but it cannot be done now, as after an HTTP 429.
    /// It comes back after `delay` without spending an attempt, and keeps any earlier error.
    pub fn postpone(delay: Duration) -> Self {
        Self { kind: FailureKind::Postpone(delay), ..Self::new("postponed") }
    }

    /// The job goes dead now.
    pub fn permanent(error: impl Into<BoxError>) -> Self {
        Self { kind: FailureKind::Permanent, ..error.into().into() }
    }

    /// Makes `reason` the text and the source. The server then records a postponement as an error.
    #[must_use]
    pub fn with_reason(self, reason: impl Into<BoxError>) -> Self {
        Self { kind: self.kind, ..reason.into().into() }
    }

    /// The error's text, with that of its causes.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// What follows, for a test of a handler to check.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    /// The error that it was made from.
    pub fn source(&self) -> Option<&(dyn Error + Send + Sync + 'static)> {
        self.source.as_deref()
    }

    pub(crate) fn limit_delay(&mut self, max_delay: Duration) {
        if let FailureKind::RetryAfter(delay) | FailureKind::Postpone(delay) = &mut self.kind {
            *delay = max_delay.min(*delay);
        }
    }
}

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let (mut text, mut inner) = display_error(&*error);
        for cause in iter::successors(error.source(), |&cause| cause.source()) {
            let cause_text;
            (cause_text, inner) = display_error(cause);
            // Many errors repeat their source in their own text.
            if !text.ends_with(&cause_text) {
                text = format!("{text}: {cause_text}");
            }
        }
        match inner {
            Some(inner) => Self { text, ..inner },
            None => Self { text, kind: FailureKind::Retry, source: Some(error.into()) },
        }
    }
}

/// The text of `error`, and the failure that it wraps, if the text is just that failure's.
fn display_error(error: &dyn Error) -> (String, Option<Failure>) {
    let outer = DISPLAYED.replace(Some(None));
    let text = error.to_string();
    let inner = DISPLAYED.replace(outer).flatten().filter(|failure| failure.text == text);
    (text, inner)
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        _ = DISPLAYED.try_with(|it| it.borrow_mut().as_mut().map(|it| it.replace(self.clone())));
        f.pad(&self.text)
    }
}

/// Compares the text and the kind.
impl PartialEq for Failure {
    fn eq(&self, other: &Self) -> bool {
        (&self.text, self.kind) == (&other.text, other.kind)
    }
}

pub(crate) type JobResult = Result<(), Failure>;
