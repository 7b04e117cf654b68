//! A job as GET, LIST and SCAN show it.

use super::history::show_history;
use super::options::Options;
use super::reply::{Entries, Map, Value, text};
use super::{job_fields, job_options};
use crate::error::Result;
use crate::host::{Arg, Str};
use crate::queue::parse::count;
use crate::queue::{Job, Run, State};
use crate::store::{Row, Store};

pub const PAYLOAD: Arg = Arg::integer(c"bytes").after(c"PAYLOAD").optional();

pub const DETAILS: Arg = Arg::keyword(c"DETAILS").optional();

/// What to show of each job.
#[derive(Clone, Copy)]
pub struct View {
    payload_limit: usize,
    has_details: bool,
}

pub fn parse_view(given: &Options) -> Result<View> {
    let payload_limit = given.get(&PAYLOAD, count)?.map_or(usize::MAX, |limit| limit as usize);
    Ok(View { payload_limit, has_details: given.has(&DETAILS) })
}

/// Spends the budget for all that it reads.
pub fn show(store: &mut Store, row: &Row, job: &Job, view: View) -> Map {
    let View { payload_limit, has_details } = view;
    let wrap_details =
        |details: Entries| (!details.is_empty()).then(|| ("details", Value::Map(Map(details))));
    let state = job.stored_state.state(store.now);
    let has_payload = state != State::Done || job.is_retained();
    let show_headers = |run: &Run| {
        (!run.headers.is_empty()).then(|| ("headers", Value::Headers(Str::new(run.headers.0))))
    };
    let mut describe = |run: &Run| -> [Entries; 3] {
        let found = store.payload_start(row, run.payload, payload_limit);
        let (payload, size) = found.filter(|_| has_payload).unzip();
        [
            vec![("payload", payload.map(Value::Payload).into())],
            run.options().map(job_options::show).unwrap_or_default(),
            vec![
                ("size", size.map(|size| size as u64).into()),
                ("group", run.group.map(text).into()),
            ],
        ]
    };

    let [payload, options, end] = describe(&job.run);
    let is_damaged =
        job.is_unreadable() || state != State::Done && matches!(payload[..], [(_, Value::Nil)]);
    let mut entries: Entries =
        vec![("id", Value::Text(row.id.clone())), ("state", Value::Word(state.name()))];
    entries.extend(payload);
    entries.extend([
        ("due", job.stored_state.time().into()),
        ("attempts", job.attempts.into()),
        ("error", job.error.map(text).into()),
    ]);
    entries.extend(options);
    if let Some(push) = &job.deferred {
        let [mut next, options, end] = describe(&push.run);
        next.push(("due", push.due.into()));
        next.extend(options.into_iter().chain(end).chain(show_headers(&push.run)));
        next.extend(
            has_details
                .then(|| job_fields::show_run_details(&push.run, Some(push.due)))
                .and_then(wrap_details),
        );
        entries.push(("next", Value::Map(Map(next))));
    }
    entries.extend(end);
    if let Some(holder) = job.holder.filter(|_| state == State::Leased) {
        entries.extend([("holder", text(holder.name)), ("leased_at", holder.since.into())]);
    }
    entries.push(("etag", text(job.get_etag())));
    entries.extend(show_headers(&job.run).into_iter().chain(show_history(job)));
    entries.extend(
        has_details
            .then(|| job_fields::show_details(store, row, job, is_damaged))
            .and_then(wrap_details),
    );
    let map = Map(entries);
    store.budget.spend_bytes(map.count_text_bytes());
    map
}
