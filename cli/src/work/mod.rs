//! `dq work`: the Rust worker, with a handler that passes each job to an HTTP endpoint or a command.

mod backoff;
mod command;
mod environment;
mod log;
mod post;
mod signals;

use std::ffi::OsString;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::get;
use futures_util::future::try_join_all;
use redis_dq::{CancellationToken, Consumer, Failure};
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::connection::ConnectionOptions;
use crate::parsers::MAX_NAME_BYTES;
use crate::{RETRY_FOR, find_queue, text};
use backoff::Backoff;
use command::CommandTarget;
use log::Log;
use post::PostTarget;

/// For an HTTP 429 without Retry-After, and for the exit code 75.
const POSTPONE_DELAY: Duration = Duration::from_secs(30);

type Job = redis_dq::Job<Vec<u8>>;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("target").required(true).args(["post", "command"])))]
#[command(override_usage = "dq work <KEY>... [OPTIONS] (--post <URL> | -- <COMMAND> [ARG]...)")]
pub struct Options {
    /// The queues, which get equal shares
    #[arg(required = true, value_name = "KEY")]
    keys: Vec<String>,
    /// How many jobs run at once
    #[arg(long, value_name = "COUNT", default_value = "1")]
    concurrency: NonZero<usize>,
    /// End a job that runs longer, and fail its attempt
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// How long running jobs may go on after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "25s", value_parser = parse_duration)]
    grace: Duration,
    /// POST each job to this URL
    #[arg(long, value_name = "URL")]
    post: Option<String>,
    /// Add an HTTP header; can be repeated. Give a secret as DQ_POST_HEADER, which `ps` does not show
    #[arg(long = "header", value_name = "NAME: VALUE", conflicts_with = "command")]
    headers: Vec<String>,
    /// Serve /healthz for a liveness probe, as at 0.0.0.0:9738
    #[arg(long, value_name = "HOST:PORT")]
    probe: Option<String>,
    /// Run this for each job
    #[arg(last = true)]
    command: Vec<OsString>,
}

fn parse_duration(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(&text.to_lowercase())
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = parse_duration(text).map_err(|error| error.to_string())?;
    if timeout.is_zero() { Err("expected a duration above zero".into()) } else { Ok(timeout) }
}

enum Target {
    Post(Box<PostTarget>),
    Command(CommandTarget),
}

/// Why a job was not done.
enum DeliveryError {
    /// The application has probably not seen the job.
    Unavailable(anyhow::Error),
    Failed(Failure),
}

struct Handler {
    target: Target,
    backoff: Backoff,
    timeout: Option<Duration>,
    grace: Duration,
    second_signal: CancellationToken,
}

pub async fn run(connection: &ConnectionOptions, options: Options) -> Result<()> {
    let log = Log::install();
    let result = run_worker(connection, options, &log).await;
    log.wait_until_written().await;
    result
}

async fn run_worker(connection: &ConnectionOptions, options: Options, log: &Log) -> Result<()> {
    let Options { keys, concurrency, timeout, grace, post, headers, probe, command } = options;
    let target = match post {
        Some(url) => Target::Post(PostTarget::new(&url, headers, timeout)?.into()),
        None => Target::Command(CommandTarget::new(command, &connection.url, log.clone())?),
    };
    let client = connection.create_builder().retry_for(RETRY_FOR).connect().await?;
    let queues = try_join_all(keys.iter().map(|key| find_queue(&client, key))).await?;
    let [first_signal, second_signal] = signals::listen_for_signals()?;
    if let Some(address) = probe {
        let listener = TcpListener::bind(&address)
            .await
            .with_context(|| format!("--probe takes HOST:PORT, and cannot listen on {address}"))?;
        tracing::info!("the probe is at http://{}/healthz", listener.local_addr()?);
        let routes = Router::new().route("/healthz", get("ok\n"));
        tokio::spawn(axum::serve(listener, routes).into_future());
    }

    let backoff = Backoff::default();
    let handler = Arc::new(Handler { target, backoff, timeout, grace, second_signal });
    let worker = Consumer::fair(&queues).worker(async move |job| handler.handle_job(job).await);
    // The handler ends its job after `grace` itself, so that no process runs on after its job's release.
    let worker =
        worker.concurrency(concurrency.get()).grace(grace.saturating_add(2 * command::KILL_DELAY));
    tracing::info!(
        queues = text::brief(keys.join(", "), 500),
        concurrency,
        "the worker has started"
    );
    let wait_for_signal = async {
        first_signal.cancelled().await;
        let grace = humantime::format_duration(grace);
        tracing::info!("shutting down: running jobs have {grace}, or until another signal");
    };
    Ok(worker.run_until(wait_for_signal).await?)
}

impl Handler {
    async fn handle_job(&self, job: Job) -> Result<(), Failure> {
        let (stop, shutdown) = (job.stop.clone(), job.shutdown.clone());
        let wait_out_grace = async {
            shutdown.cancelled().await;
            self.second_signal.run_until_cancelled(sleep(self.grace)).await;
        };
        let interruption = async {
            tokio::select! {
                () = stop.cancelled() => Failure::new("the job is no longer this worker's"),
                () = wait_out_grace => Failure::postpone(Duration::ZERO),
                () = sleep(self.timeout.unwrap_or(Duration::MAX)) => {
                    Failure::new(format_args!("timed out after {}", humantime::format_duration(self.timeout.unwrap_or_default())))
                }
            }
        };
        let result = match &self.target {
            Target::Post(target) => target.deliver(job, interruption).await,
            Target::Command(target) => target.deliver(job, interruption).await,
        };
        let result = match result {
            Ok(()) => Ok(()),
            Err(DeliveryError::Failed(failure)) => Err(failure),
            Err(DeliveryError::Unavailable(error)) => {
                // The job keeps its slot meanwhile, which is what slows the worker down.
                shutdown.run_until_cancelled(sleep(self.backoff.record_failure(&error))).await;
                return Err(Failure::postpone(Duration::ZERO).with_reason(error));
            }
        };
        self.backoff.reset();
        result
    }
}

/// Each without its prefix, in upper case with underscores. Those that the job lacks are left out, as is
/// a long id, which is a member from ZADD and so also the payload.
fn list_metadata(job: &Job) -> impl Iterator<Item = (&'static str, Vec<u8>)> {
    let fields = [
        ("JOB_ID", Some(job.id.as_bytes().to_vec()).filter(|id| id.len() <= MAX_NAME_BYTES)),
        ("QUEUE", Some(job.queue.as_bytes().into())),
        ("ATTEMPT", Some(job.attempt.to_string().into())),
        ("MAX_ATTEMPTS", Some(job.max_attempts.to_string().into())),
        ("GROUP", job.group.as_ref().map(|name| name.as_bytes().into())),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

/// `status`, and then what the application has said, if anything.
fn describe_failure(status: impl std::fmt::Display, output: &[u8]) -> String {
    match String::from_utf8_lossy(output).trim() {
        "" => status.to_string(),
        text => format!("{status}: {text}"),
    }
}
