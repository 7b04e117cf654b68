//! `dq`: see and steer the queues of DQ. It stands only on the client's public API.
//!
//! | part | job |
//! |---|---|
//! | `args`, `parsers`, `connection`, `exit` | the command line, and what the exit codes mean |
//! | `commands` | a file for each subcommand |
//! | `serve` | the metrics and the dashboard |
//! | `work` | a worker that passes jobs to an HTTP endpoint or a command |
//! | `inspect` | what `commands` and `serve` ask of the queues |
//! | `terminal`, `text`, `json` | how values are shown to a person, and to a program |

mod args;
mod commands;
mod connection;
mod exit;
mod inspect;
mod json;
mod parsers;
mod serve;
mod terminal;
mod text;
#[cfg(unix)]
mod work;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::CommandFactory;
use redis_dq::{Client, Codec, Error, Stats};

use args::{Args, Command};
use inspect::{Scope, Watcher};
use terminal::Output;

/// How long a call waits out an outage. Someone is watching, and can run it again.
const RETRY_FOR: Duration = Duration::from_secs(10);

/// A queue whose payloads are whatever bytes they are.
type Queue = redis_dq::Queue<Vec<u8>>;
type Job = redis_dq::JobInfo<Vec<u8>>;

#[tokio::main]
async fn main() -> ExitCode {
    run(Args::read()).await.map_or_else(exit::report, |()| ExitCode::SUCCESS)
}

async fn run(Args { connection, json, command }: Args) -> Result<()> {
    let out = &mut Output::new(json);
    let client = async || connection.create_builder().retry_for(RETRY_FOR).connect().await;
    let open = async |key: &str| open_queue(&client().await?, key, false).await;
    let require = async |key: &str| open_queue(&client().await?, key, true).await;
    match command {
        Command::Ls { watch, queues } => {
            let watcher = &Watcher::new(&connection, queues);
            if watch {
                commands::watch(watcher, out).await
            } else {
                commands::ls(watcher, out).await
            }
        }
        Command::Jobs { key, filter } => commands::jobs(&open(&key).await?, &filter, out).await,
        Command::Show { key, id } => commands::show(&open(&key).await?, &id, out).await,
        Command::Errors { key, state, limit } => {
            commands::errors(&open(&key).await?, state, limit, out).await
        }
        Command::Push { key, options } => {
            commands::push(&find_queue(&client().await?, &key).await?, *options, out).await
        }
        Command::Cancel { key, ids } => {
            commands::cancel(&find_queue(&client().await?, &key).await?, &ids, out).await
        }
        Command::Promote { key, filter, yes } => {
            commands::promote(&open(&key).await?, filter, yes, out).await
        }
        Command::Groups { key, options } => {
            commands::groups(&open(&key).await?, options, out).await
        }
        Command::Config { key, changes, group, yes } => {
            let client = &client().await?;
            let queue = &match changes.is_empty() {
                true => open_queue(client, &key, true).await?,
                false => find_queue(client, &key).await?,
            };
            commands::config(client, Scope { queue, group: group.as_ref() }, &changes, yes, out)
                .await
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "dq", &mut script);
            Ok(out.line(String::from_utf8(script)?)?)
        }
        Command::Redrive { key, filter, yes } => {
            commands::redrive(&open(&key).await?, filter, yes, out).await
        }
        Command::Purge { key, filter, yes } => {
            commands::purge(&open(&key).await?, &filter, yes, out).await
        }
        Command::Export { key, filter } => commands::export(&open(&key).await?, &filter, out).await,
        Command::Import { key, file, as_due, partitions } => {
            let client = &client().await?;
            commands::import(
                client,
                find_queue(client, &key).await?,
                file.as_deref(),
                as_due,
                partitions,
                out,
            )
            .await
        }
        Command::Partitions { key } => {
            let client = &client().await?;
            commands::partitions(client, &open_queue(client, &key, true).await?, out).await
        }
        Command::Pause { key, duration, group } => {
            let scope = Scope { queue: &require(&key).await?, group: group.as_ref() };
            commands::set_pause(scope, duration.as_deref().unwrap_or("yes"), out).await
        }
        Command::Resume { key, group } => {
            commands::set_pause(
                Scope { queue: &require(&key).await?, group: group.as_ref() },
                "no",
                out,
            )
            .await
        }
        #[cfg(unix)]
        Command::Work(options) => work::run(&connection, options).await,
        Command::Serve(options) => serve::run(&connection, options).await,
    }?;
    Ok(out.flush()?)
}

/// With its partitions. If its settings cannot be read, the command's own calls may still work.
async fn find_queue(client: &Client, key: &str) -> redis_dq::Result<Queue> {
    match client.open_queue_with(key, Codec::bytes()).await {
        Err(Error::Denied(_) | Error::Refused(_)) => Ok(client.queue_with(key, Codec::bytes())),
        result => result,
    }
}

fn is_unknown(stats: &Stats) -> bool {
    stats.counters.counted_since.is_none() && !stats.is_in_use()
}

/// Any name is an empty queue, so without a note a typing mistake would look like success.
async fn open_queue(client: &Client, key: &str, must_exist: bool) -> Result<Queue> {
    let queue = find_queue(client, key).await?;
    let stats = match client.stats(key).await {
        // Without the count of partitions, the queue would seem empty.
        Err(error @ Error::Denied(_)) => bail!(error),
        stats => stats,
    };
    if stats.is_ok_and(|stats| is_unknown(&stats)) {
        if must_exist {
            bail!(exit::Failure::NotFound(format!(
                "there is no queue {key}: give one exact name, as dq ls lists it"
            )));
        }
        terminal::note(format!("There is no queue {}: is its name right?", text::line(key)));
    }
    Ok(queue)
}
