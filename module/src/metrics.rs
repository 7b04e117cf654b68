//! What this server has done since the module was loaded.

use std::cell::RefCell;
use std::ffi::CStr;

use hdrhistogram::Histogram;

use crate::queue::{Counters, Now, Timestamp};

const DAY_MICROS: u64 = 86_400_000_000;

pub struct Metrics {
    totals: RefCell<Counters>,
    /// From due time to delivery, in microseconds.
    lateness: RefCell<Histogram<u64>>,
}

impl Default for Metrics {
    fn default() -> Self {
        let lateness = Histogram::new_with_max(DAY_MICROS, 2).expect("the bounds are valid");
        Self { totals: RefCell::default(), lateness: RefCell::new(lateness) }
    }
}

impl Metrics {
    pub fn add_counters(&self, counters: Counters) {
        *self.totals.borrow_mut() += counters;
    }

    pub fn record_delivery(&self, due: Timestamp, now: Now) {
        if let Some(micros) = now.micros_since_due(due) {
            self.lateness.borrow_mut().saturating_record(micros);
        }
    }

    pub fn get_fields(&self) -> Vec<(&'static CStr, u64)> {
        let (totals, lateness) = (self.totals.borrow(), self.lateness.borrow());
        vec![
            (c"pushed", totals.pushed),
            (c"delivered", totals.delivered),
            (c"acked", totals.acked),
            (c"retried", totals.retried),
            (c"dead", totals.dead),
            (c"dead_dropped", totals.dropped_dead),
            (c"expired_leases", totals.expired_leases),
            (c"lateness_p50_usec", lateness.value_at_quantile(0.5)),
            (c"lateness_p99_usec", lateness.value_at_quantile(0.99)),
            (c"lateness_p999_usec", lateness.value_at_quantile(0.999)),
            (c"lateness_max_usec", lateness.value_at_quantile(1.0)),
        ]
    }
}
