use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use redis_dq::{Name, State};

use crate::commands::{GroupsOptions, PushOptions};
use crate::connection::ConnectionOptions;
use crate::inspect::{Filter, QueueMatch};
use crate::parsers::{name, parse_partition_count, state};
use crate::{exit, serve};

const REDIS_CLI_FLAGS: [&str; 8] = ["-h", "-p", "-a", "-n", "-s", "-u", "--host", "--port"];

/// See and steer the queues of DQ, the delay queue for Redis.
#[derive(Parser)]
#[command(name = "dq", version, after_help = exit::HELP)]
pub struct Args {
    /// Print a JSON object a line
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub connection: ConnectionOptions,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// List every queue with what is wrong with it, sorted by severity
    Ls {
        /// Refresh every two seconds
        #[arg(long)]
        watch: bool,
        #[command(flatten)]
        queues: QueueMatch,
    },
    /// List a queue's jobs
    Jobs {
        key: String,
        #[command(flatten)]
        filter: Filter,
    },
    /// Show one job whole, with its holder
    Show {
        key: String,
        #[arg(value_parser = name())]
        id: Name,
    },
    /// Count dead and retrying jobs by error
    Errors {
        key: String,
        /// Only jobs in this state
        #[arg(long, value_parser = state(), ignore_case = true)]
        state: Option<State>,
        /// Only this many of the commonest errors
        #[arg(long, value_name = "COUNT")]
        limit: Option<NonZero<usize>>,
    },
    /// List a queue's groups with their status, the largest first
    Groups {
        key: String,
        #[command(flatten)]
        options: GroupsOptions,
    },
    /// Add a job
    Push {
        key: String,
        #[command(flatten)]
        options: Box<PushOptions>,
    },
    /// Remove jobs by id, in any state
    Cancel {
        key: String,
        #[arg(required = true, value_parser = name())]
        ids: Vec<Name>,
    },
    /// Make delayed jobs due now, such as those in backoff
    Promote {
        key: String,
        #[command(flatten)]
        filter: Filter,
        /// Do not ask before jobs that are no retries run early
        #[arg(long, short)]
        yes: bool,
    },
    /// Make dead jobs due again, or with --state done, retained ones
    Redrive {
        key: String,
        #[command(flatten)]
        filter: Filter,
        /// Run done jobs again without asking
        #[arg(short, long)]
        yes: bool,
    },
    /// Remove jobs, after saying how many and asking
    Purge {
        key: String,
        #[command(flatten)]
        filter: Filter,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Write jobs to standard output as JSON lines
    Export {
        key: String,
        #[command(flatten)]
        filter: Filter,
    },
    /// Add the jobs of an export or of other JSON lines, and keep those that are there already
    Import {
        key: String,
        /// By default, standard input
        file: Option<PathBuf>,
        /// Replace dead jobs and make them due, and apply no settings
        #[arg(long)]
        as_due: bool,
        /// First give the queue, which must be empty, this many partitions, or none
        #[arg(long, value_name = "COUNT", value_parser = parse_partition_count)]
        partitions: Option<usize>,
    },
    /// List a queue's partitions with their nodes and health
    Partitions { key: String },
    /// Show a queue's settings, or change them
    Config {
        key: String,
        /// Such as: attempts 5 rate 100/1s. The value DEFAULT clears one
        #[arg(value_name = "NAME VALUE")]
        changes: Vec<String>,
        /// Of this group only
        #[arg(long, value_name = "NAME", value_parser = name())]
        group: Option<Name>,
        /// Do not ask before a lower maxdead deletes jobs
        #[arg(long, short)]
        yes: bool,
    },
    /// Stop deliveries; pushes go on
    Pause {
        key: String,
        /// Resume by itself after this long, such as 30s or 1h30m
        #[arg(value_parser = duration)]
        duration: Option<String>,
        /// Of this group only
        #[arg(long, value_name = "NAME", value_parser = name())]
        group: Option<Name>,
    },
    /// End a pause
    Resume {
        key: String,
        /// Of this group only
        #[arg(long, value_name = "NAME", value_parser = name())]
        group: Option<Name>,
    },
    /// Run a worker that passes each job to an HTTP endpoint or a command
    #[cfg(unix)]
    Work(crate::work::Options),
    /// Serve /metrics and the dashboard
    Serve(serve::Options),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Args {
    /// Exits after help or a mistake.
    pub fn read() -> Self {
        Self::try_parse().unwrap_or_else(|error| {
            reject_redis_cli_flags();
            // The error would quote a URL that stands in the wrong place, so it is made anew.
            let error =
                Self::try_parse_from(std::env::args_os().map(without_login)).err().unwrap_or(error);
            error.exit()
        })
    }
}

fn without_login(arg: OsString) -> OsString {
    match arg.to_string_lossy().split_once("://") {
        Some((scheme, _)) => format!("{scheme}://...").into(),
        None => arg,
    }
}

/// The server parses it, but would also take words such as `no`.
fn duration(text: &str) -> Result<String, &'static str> {
    let is_duration =
        text.contains(|it: char| it.is_ascii_digit()) && text.contains(char::is_alphabetic);
    is_duration.then(|| text.into()).ok_or("give a duration with a unit, such as 30s or 1h30m")
}

/// `-h HOST` would print the help, and exit as if it had worked.
fn reject_redis_cli_flags() {
    let args = Vec::from_iter(std::env::args_os().take_while(|arg| arg != "--"));
    let is_address_flag = |[flag, value]: &&[OsString; 2]| {
        REDIS_CLI_FLAGS.iter().any(|name| flag == name)
            && !value.as_encoded_bytes().starts_with(b"-")
    };
    if let Some([flag, _]) = args.array_windows().find(is_address_flag) {
        let remedy = "give the server as --url redis://HOST:PORT, or in REDIS_URL";
        let reason = format!("dq does not take redis-cli's {}: {remedy}", flag.display());
        Args::command().error(ErrorKind::UnknownArgument, reason).exit();
    }
}
