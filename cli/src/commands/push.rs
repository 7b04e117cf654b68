use std::ffi::OsString;
use std::io::{self, Read};

use anyhow::Result;
use redis_dq::Outcome;
use serde_json::json;

use crate::exit::blame_input;
use crate::terminal::Output;
use crate::{Queue, text};

/// The options of DQ.PUSH. The server parses their values.
#[derive(clap::Args)]
pub struct PushOptions {
    /// By default, standard input
    payload: Option<OsString>,
    /// Replaces the job that has this id
    #[arg(long)]
    id: Option<OsString>,
    /// Due after this long, such as 30m
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    delay: Option<OsString>,
    /// Due at this time, such as 2027-03-01T09:00:00+08:00
    #[arg(long, value_name = "TIME")]
    at: Option<OsString>,
    /// Runs in order with the other jobs of this group
    #[arg(long, value_name = "NAME")]
    group: Option<OsString>,
    /// Adds a header; can be repeated
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = parse_header)]
    headers: Vec<[String; 2]>,
    /// Deliveries before it goes dead
    #[arg(long, value_name = "COUNT")]
    attempts: Option<OsString>,
    /// The wait before its first retry
    #[arg(long, value_name = "DURATION")]
    backoff: Option<OsString>,
    /// The longest wait before a retry
    #[arg(long, value_name = "DURATION")]
    maxbackoff: Option<OsString>,
    /// The longest that further pushes may put it off
    #[arg(long, value_name = "DURATION")]
    maxwait: Option<OsString>,
    /// Goes dead if it is not delivered this long after it is due
    #[arg(long, value_name = "DURATION")]
    ttl: Option<OsString>,
    /// Ignores further pushes of its id for this long
    #[arg(long, value_name = "DURATION")]
    unique: Option<OsString>,
    /// Recurs at this interval
    #[arg(long, value_name = "DURATION")]
    every: Option<OsString>,
    /// Recurs at each match of this expression
    #[arg(long, value_name = "EXPRESSION")]
    cron: Option<OsString>,
    /// The time zone of --cron
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    tz: Option<OsString>,
    /// Recurs no later than this
    #[arg(long, value_name = "TIME")]
    until: Option<OsString>,
    /// Only if the queue has no job with this id
    #[arg(long)]
    nx: bool,
    /// Only if the queue has a job with this id
    #[arg(long)]
    xx: bool,
}

/// Also takes HTTP's `name: value`.
fn parse_header(text: &str) -> Result<[String; 2], &'static str> {
    let (name, value) = text.split_once(['=', ':']).ok_or("expected NAME=VALUE")?;
    Ok([name.trim().into(), value.trim_start().into()])
}

pub async fn push(queue: &Queue, options: PushOptions, out: &mut Output) -> Result<()> {
    let mut payload = Vec::new();
    match options.payload {
        Some(given) => payload = given.into_encoded_bytes(),
        None => _ = io::stdin().read_to_end(&mut payload)?,
    }
    let values = [
        ("ID", options.id),
        ("DELAY", options.delay),
        ("AT", options.at),
        ("GROUP", options.group),
        ("ATTEMPTS", options.attempts),
        ("BACKOFF", options.backoff),
        ("MAXBACKOFF", options.maxbackoff),
        ("MAXWAIT", options.maxwait),
        ("TTL", options.ttl),
        ("UNIQUE", options.unique),
        ("EVERY", options.every),
        ("CRON", options.cron),
        ("TZ", options.tz),
        ("UNTIL", options.until),
    ];
    let values = values
        .into_iter()
        .filter_map(|(name, value)| Some([name.into(), value?.into_encoded_bytes()]));
    let flags = [options.nx.then_some("NX"), options.xx.then_some("XX")]
        .into_iter()
        .flatten()
        .map(Vec::from);
    let headers = ["HEADERS".into(), options.headers.len().to_string()];
    let headers = headers.into_iter().chain(options.headers.into_iter().flatten()).map(Vec::from);
    let arguments = Vec::from_iter(values.flatten().chain(flags).chain(headers));
    let Some(pushed) =
        queue.push_with_arguments(&payload, &arguments).await.map_err(blame_input)?
    else {
        let text = "Nothing was added: --xx found no job, or the series has no run to come.";
        return Ok(out.result(text, json!({ "outcome": Outcome::Absent }))?);
    };
    let due = pushed.due.map(|time| format!(", due {}", text::moment(time))).unwrap_or_default();
    Ok(out
        .result(format!("{:?} {}{due}.", pushed.outcome, text::line(&pushed.id)), json!(pushed))?)
}
