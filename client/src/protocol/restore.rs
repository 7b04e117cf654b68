//! RESTORE, and PUSH with options that the server parses.

use std::borrow::Cow;

use super::{Change, Key};
use crate::{Error, Outcome, Pushed, Result};

/// A job as DQ.RESTORE takes it: the names and values of its fields.
#[derive(Clone, Debug, Default)]
pub struct JobFields<'a>(pub Vec<(Cow<'a, str>, Cow<'a, [u8]>)>);

impl Key {
    pub fn restore(
        &self,
        jobs: Vec<&JobFields>,
        is_dry_run: bool,
    ) -> impl Future<Output = Result<Vec<Outcome>>> + use<'_> {
        let mut command = self.command("DQ.RESTORE");
        command.arg(is_dry_run.then_some("DRYRUN")).arg("JOBS");
        for job in jobs {
            command.arg(job.0.len());
            job.0.iter().for_each(|(name, value)| _ = command.arg(&**name).arg(&**value));
        }
        let reply = self.writes.send(&self.name, Change::Repeatable(command), None);
        async { reply.await.map_err(find_invalid_job)?.parse() }
    }

    pub async fn push_with_arguments(
        &self,
        payload: &[u8],
        arguments: &[&[u8]],
    ) -> Result<Option<Pushed>> {
        let command = self.command("DQ.PUSH").arg(payload).arg(arguments).take();
        self.writer().send(Change::AtMostOnce(command)).await?.parse()
    }
}

fn find_invalid_job(error: Error) -> Error {
    let parse = || {
        let Error::Refused(cause) = &error else { return None };
        let (number, reason) = cause.detail()?.strip_prefix("job ")?.split_once(": ")?;
        Some(Error::InvalidJob {
            index: number.parse::<usize>().ok()?.checked_sub(1)?,
            reason: reason.into(),
        })
    };
    parse().unwrap_or(error)
}
