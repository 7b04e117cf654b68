//! Log lines about one job.

use crate::protocol::Receipt;
use crate::{Failure, FailureKind, Result, SettlementOutcome, State};

/// Logs an event that names its job, as a filter that lets it through may drop the job's span.
macro_rules! log_job {
    ($level:ident, $receipt:expr, $($rest:tt)*) => {{
        let receipt = &$receipt;
        let queue = &*receipt.key.name;
        tracing::$level!(queue, id = ?receipt.id, attempt = receipt.attempt, $($rest)*)
    }};
}
pub(crate) use log_job;

/// Nacks a job, and logs and returns what became of it, which only the server knows.
pub(crate) async fn fail_and_log(
    receipt: &Receipt,
    failure: &Failure,
) -> Result<SettlementOutcome> {
    use SettlementOutcome::*;
    let state = receipt.nack(failure).await?;
    let error = failure.text();
    Ok(match (failure.kind(), state) {
        (_, Some((State::Dead, _))) => {
            log_job!(error, receipt, error, "the job failed, and is dead");
            Dead
        }
        (_, Some((_, true))) => {
            log_job!(error, receipt, error, "the job failed for good, and its next run follows");
            Dead
        }
        (FailureKind::Postpone(delay), _) => {
            log_job!(debug, receipt, ?delay, "the job is put off");
            state.map_or(Lost, |_| Postponed)
        }
        (_, Some(_)) => {
            log_job!(warn, receipt, error, "the job failed, and will be retried");
            Retried
        }
        (_, None) => {
            log_job!(warn, receipt, error, "the job failed, and is no longer held");
            Lost
        }
    })
}
