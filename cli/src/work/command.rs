//! Delivers a job to a command, which runs in a process group of its own.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::join;
use redis_dq::Failure;
use rustix::process::{
    Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, waitpgid,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::{sleep, timeout};

use super::environment::{list_inherited, list_job_variables};
use super::log::Log;
use super::{DeliveryError, Job, POSTPONE_DELAY, describe_failure};
use crate::exit::Failure::BadInput;

/// From SIGTERM to SIGKILL.
pub const KILL_DELAY: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long standard error is read once the group has ended, in case a process has left the group with it.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);
/// A service manager can signal the command just before this process.
const SHUTDOWN_RACE_TIMEOUT: Duration = Duration::from_millis(200);
/// With the status before it, this fits into an entry of a job's `errors`.
const MAX_ERROR_BYTES: usize = 490;
/// `EX_DATAERR` and `EX_TEMPFAIL` of `sysexits.h`.
const EXIT_DEAD: i32 = 65;
const EXIT_POSTPONE: i32 = 75;

pub struct CommandTarget {
    program: PathBuf,
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    log: Log,
}

impl CommandTarget {
    pub fn new(mut arguments: Vec<OsString>, redis_url: &str, log: Log) -> Result<Self> {
        let name = arguments.remove(0);
        let program = which::which(&name)
            .map_err(|_| "it does not exist, or is not executable".into())
            .and_then(|program| check_interpreter(&program).map(|()| program))
            .map_err(|reason| BadInput(format!("cannot run {}: {reason}", name.display())))?;
        Ok(Self { program, arguments, environment: list_inherited(redis_url), log })
    }

    /// Returns only when the process group has ended. If `interruption` resolves first, that is the failure.
    pub async fn deliver(
        &self,
        job: Job,
        interruption: impl Future<Output = Failure>,
    ) -> Result<(), DeliveryError> {
        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            .env_clear()
            .envs(self.environment.iter().cloned())
            .envs(list_job_variables(&job));
        let child = command.process_group(0).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child
            .with_context(|| format!("cannot run {}", self.program.display()))
            .map_err(DeliveryError::Unavailable)?;
        let group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id as i32)));
        let (mut stdin, stderr) =
            child.stdin.take().zip(child.stderr.take()).expect("both are piped");

        let (mut error_tail, shutdown) = (Vec::new(), job.shutdown.clone());
        let ending = {
            // A command need not read its input.
            let write_input = async move { _ = stdin.write_all(&job.payload).await };
            let mut pipes = pin!(futures_util::future::maybe_done(join(
                write_input,
                forward_stderr(stderr, &self.log, &mut error_tail)
            )));
            let mut supervise = pin!(async {
                let ending = tokio::select! {
                    status = child.wait() => status.map_err(Failure::from),
                    failure = interruption => Err(failure),
                };
                group.terminate(&mut child).await;
                ending
            });
            let ending = tokio::select! {
                ending = &mut supervise => ending,
                () = &mut pipes => supervise.await,
            };
            _ = timeout(DRAIN_TIMEOUT, pipes).await;
            ending
        };

        let status = ending.map_err(DeliveryError::Failed)?;
        // A shell reports a signal as 128 plus its number.
        let signal = status.signal().or(status.code().map(|code| code - 128));
        if signal == Some(Signal::TERM.as_raw())
            && timeout(SHUTDOWN_RACE_TIMEOUT, shutdown.cancelled()).await.is_ok()
        {
            return Err(DeliveryError::Failed(Failure::postpone(Duration::ZERO)));
        }
        Err(DeliveryError::Failed(match status.code() {
            Some(0) => return Ok(()),
            Some(EXIT_DEAD) => Failure::permanent(describe_failure("exit 65", &error_tail)),
            Some(EXIT_POSTPONE) => Failure::postpone(POSTPONE_DELAY)
                .with_reason(describe_failure("exit 75", &error_tail)),
            Some(code) => Failure::new(describe_failure(format_args!("exit {code}"), &error_tail)),
            None => Failure::new(describe_failure(
                format_args!("signal {}", status.signal().unwrap_or(0)),
                &error_tail,
            )),
        }))
    }
}

/// Fails for a text file that the kernel cannot run. To that, a carriage return is part of the path.
fn check_interpreter(program: &Path) -> Result<(), String> {
    let mut head = Vec::new();
    let is_read =
        File::open(program).and_then(|file| file.take(256).read_to_end(&mut head)).is_ok();
    let text = String::from_utf8_lossy(&head);
    let Some(line) = text.split('\n').next().and_then(|line| line.strip_prefix("#!")) else {
        let is_text = is_read && !head.contains(&0);
        return if is_text { Err("it has no #! line".into()) } else { Ok(()) };
    };
    let mut words = line.split([' ', '\t']).filter(|word| !word.is_empty());
    let first = words.next().unwrap_or_default();
    let through_env = words.next().filter(|word| first.ends_with("/env") && !word.starts_with('-'));
    let interpreter = through_env.unwrap_or(first);
    which::which(interpreter)
        .map(drop)
        .map_err(|_| format!("its interpreter {interpreter:?} does not exist"))
}

/// Copies it to `log`, and keeps its end in `tail`: whole lines, if several fit.
async fn forward_stderr(mut stderr: ChildStderr, log: &Log, tail: &mut Vec<u8>) {
    let mut buffer = vec![0; 8192];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        tail.extend(&buffer[..length]);
        if let excess @ 1.. = tail.len().saturating_sub(MAX_ERROR_BYTES) {
            let line_end = tail[excess..].trim_ascii_end().iter().position(|&byte| byte == b'\n');
            tail.drain(..excess + line_end.unwrap_or(0));
        }
        log.send(buffer[..length].into()).await;
    }
}

/// It is killed if this is dropped before it has ended.
struct ProcessGroup(Option<Pid>);

impl ProcessGroup {
    /// Also ends what `leader` has left running.
    async fn terminate(mut self, leader: &mut Child) {
        let Some(id) = self.0 else { return };
        _ = kill_process_group(id, Signal::TERM);
        let wait_for_end = async {
            _ = leader.wait().await;
            while test_kill_process_group(id).is_ok() {
                sleep(POLL_INTERVAL).await;
                // As a container's first process, this one inherits the group's orphans.
                while let Ok(Some(_)) = waitpgid(id, WaitOptions::NOHANG) {}
            }
        };
        if timeout(KILL_DELAY, wait_for_end).await.is_ok() {
            self.0 = None;
        }
        drop(self);
        _ = leader.wait().await;
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(id) = self.0 {
            _ = kill_process_group(id, Signal::KILL);
        }
    }
}
