//! The expressions that were parsed lately. Parsing one costs more than all the rest of a job's
//! life, and many series share a few. It changes no result, so the rules may keep it to themselves.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::Cron;
use crate::queue::parse::Parsed;

/// At this many it starts over.
const MAX_EXPRESSIONS: usize = 256;

static PARSED: Mutex<BTreeMap<String, Arc<Cron>>> = Mutex::new(BTreeMap::new());

pub fn parse(expression: &str) -> Parsed<Arc<Cron>> {
    let mut parsed = PARSED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(cron) = parsed.get(expression) {
        return Ok(cron.clone());
    }
    if parsed.len() == MAX_EXPRESSIONS {
        parsed.clear();
    }
    let cron = Arc::new(Cron::parse(expression)?);
    parsed.insert(expression.into(), cron.clone());
    Ok(cron)
}
