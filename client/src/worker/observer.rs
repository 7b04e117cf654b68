//! Calls the client's hooks for one delivery: for its span, and once for its settlement.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::Span;

use crate::failure::JobResult;
use crate::hooks::{Hooks, call_hook};
use crate::protocol::Receipt;
use crate::{Job, Settlement, SettlementOutcome};

/// It reports when it is dropped, so that every way for a delivery to end reports exactly once.
pub(super) struct Observer {
    hooks: Arc<Hooks>,
    settlement: Settlement,
    pub span: Span,
    /// Until the handler has returned.
    started_at: Option<Instant>,
}

pub(super) fn create_default_span(receipt: &Receipt) -> Span {
    let queue = &*receipt.key.name;
    tracing::info_span!("job", queue, id = ?receipt.id, attempt = receipt.attempt)
}

impl Observer {
    pub fn for_job(job: &Job<()>, hooks: &Arc<Hooks>) -> Option<Box<Self>> {
        let receipt = job.receipt.as_ref()?;
        let hooks = hooks.clone();
        let span = hooks.job_span.as_ref().and_then(|hook| call_hook("job_span", || hook(job)));
        let span = span.unwrap_or_else(|| create_default_span(receipt));
        let (outcome, duration) = (SettlementOutcome::Lost, Duration::ZERO);
        let settlement = Settlement { job: job.clone(), outcome, duration, failure: None };
        Some(Box::new(Self { hooks, settlement, span, started_at: Some(Instant::now()) }))
    }

    pub fn record_result(&mut self, result: &JobResult) {
        self.stop_timer();
        self.settlement.failure = result.clone().err();
        // The worker's own ack will find the receipt used.
        if result.is_ok()
            && self.settlement.job.receipt.as_ref().is_some_and(Receipt::has_ack_command)
        {
            self.settlement.outcome = SettlementOutcome::Acked;
        }
    }

    pub fn report(mut self: Box<Self>, outcome: SettlementOutcome) {
        if outcome != SettlementOutcome::Lost {
            self.settlement.outcome = outcome;
        }
    }

    fn stop_timer(&mut self) {
        if let Some(start) = self.started_at.take() {
            self.settlement.duration = start.elapsed();
        }
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        self.stop_timer();
        let _entered = self.span.enter();
        for hook in &self.hooks.on_settlement {
            call_hook("on_settlement", || hook(&self.settlement));
        }
    }
}
