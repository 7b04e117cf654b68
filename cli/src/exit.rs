//! What the exit codes mean.

use std::process::ExitCode;
use std::{fmt, io};

use redis_dq::Error;

use crate::{terminal, text};

pub const HELP: &str = "Exit codes:
  0  done
  1  refused, declined or not wholly done
  2  a mistake in the command line or the input
  3  Redis is away, denies access or has no DQ
  4  no such job or queue";

/// A failure that has a code of its own.
#[derive(Debug)]
pub enum Failure {
    BadInput(String),
    NotFound(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self::BadInput(reason) | Self::NotFound(reason)) = self;
        f.write_str(reason)
    }
}

impl std::error::Error for Failure {}

/// For a line of a file to import.
pub fn reject_line(number: u64, reason: impl fmt::Display) -> Failure {
    Failure::BadInput(format!("line {number}: {reason}. Nothing was imported."))
}

/// For a command whose arguments are as the user typed them: the server's `ERR` is then their mistake.
pub fn blame_input(error: Error) -> anyhow::Error {
    match &error {
        Error::Refused(cause) if cause.code() == Some("ERR") => {
            Failure::BadInput(error.to_string()).into()
        }
        _ => error.into(),
    }
}

pub fn report(error: anyhow::Error) -> ExitCode {
    // The reader has all that it wanted, as with `dq jobs q | head`.
    if error.downcast_ref().is_some_and(|io: &io::Error| io.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    terminal::note(format!("dq: {}", text::line(format!("{error:#}"))));
    ExitCode::from(match (error.downcast_ref(), error.downcast_ref()) {
        (Some(Failure::BadInput(_)), _)
        | (_, Some(Error::Url(_) | Error::Config(_) | Error::Partitions(_) | Error::Clustered)) => {
            2
        }
        (_, Some(Error::Unavailable(_) | Error::Denied(_) | Error::NoModule)) => 3,
        (Some(Failure::NotFound(_)), _) => 4,
        _ => 1,
    })
}
