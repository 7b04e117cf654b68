use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::Command;
use super::args::{self, COUNT_HINT, CURSOR, MATCH};
use super::job_map::{self, DETAILS, PAYLOAD};
use super::job_options::{self, GROUP};
use super::options::Options;
use super::reply::{Map, Page};
use crate::engine::Operation;
use crate::error::Result;
use crate::host::{Arg, Rights, Spec, Str};
use crate::queue::Glob;
use crate::store::{Row, ScanCursor, Scope, Store};

const STATE: Arg = args::STATE.after(c"STATE").optional();
const ERROR: Arg = Arg::text(c"pattern").after(c"ERROR").optional();
const SERIES: Arg = Arg::keyword(c"SERIES").optional();

pub struct Scan;

impl Command for Scan {
    const SPEC: Spec = Spec {
        name: c"dq.scan",
        since: c"0.2.0",
        summary: c"Goes through a queue's jobs a page at a time, by state, id, error or group.",
        complexity: c"O(log N + COUNT) a call, for N jobs in the queue",
        flags: "",
        rights: Rights::Read,
        arity: -3,
        positional: &[CURSOR],
        options: &[STATE, MATCH, ERROR, GROUP.optional(), SERIES, PAYLOAD, DETAILS, COUNT_HINT],
    };
    type Reply = Page<Map>;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let cursor = read_cursor(&args[0])?;
        let given = Options::parse(&args[1..], Self::SPEC.options, "")?;
        let state = |word: &Str| args::parse_state(word, STATE.parts);
        let scope = Scope {
            state: given.raw(&STATE).map(state).transpose()?,
            group: given.get(&GROUP, job_options::name)?,
        };
        let id_pattern = given.get(&MATCH, Glob::parse)?;
        let error_pattern = given.get(&ERROR, Glob::parse)?;
        let only_series = given.has(&SERIES);
        let view = job_map::parse_view(&given)?;
        let count = args::count_hint(&given)?;

        let mut jobs = Vec::new();
        let mut visit = |store: &mut Store, row: &Row| {
            store.budget.spend_bytes(row.size());
            let Some(job) = row.job(store.now) else { return };
            // An index can have a job that a native command has moved.
            let is_wanted =
                scope.state.is_none_or(|state| job.stored_state.state(store.now) == state)
                    && scope.group.is_none_or(|group| job.run.group == Some(group))
                    && (!only_series || job.latest().schedule().is_some())
                    && id_pattern.is_none_or(|pattern| store.budget.matches(pattern, &row.id))
                    && error_pattern.is_none_or(|pattern| {
                        job.error.is_some_and(|error| store.budget.matches(pattern, error))
                    });
            if is_wanted {
                jobs.push(job_map::show(store, row, &job, view));
            }
        };
        let next = operation.read(key, |store| store.scan(scope, cursor, count, &mut visit))??;
        Ok(Page { cursor: write_cursor(next), items: jobs })
    }
}

fn write_cursor(cursor: Option<ScanCursor>) -> String {
    let Some(cursor) = cursor else { return "0".into() };
    BASE64_URL_SAFE_NO_PAD.encode(postcard::to_stdvec(&cursor).expect("memory takes any write"))
}

fn read_cursor(text: &[u8]) -> Result<Option<ScanCursor>> {
    if text == b"0" {
        return Ok(None);
    }
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
    match postcard::take_from_bytes(&bytes) {
        Ok((cursor, [])) => Ok(Some(cursor)),
        _ => Err(args::invalid_cursor(text)),
    }
}
