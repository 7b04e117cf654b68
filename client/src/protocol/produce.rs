//! PUSH, MPUSH, CANCEL and RESCHEDULE.

use std::sync::Arc;

use redis::Cmd;

use super::new_job::encode_mpush;
use super::{Change, Key, NewJob, When, Writer};
use crate::{JobId, Outcome, Pushed, Result, State};

impl Key {
    pub fn cancel_command(&self, ids: &[&[u8]]) -> Cmd {
        self.command("DQ.CANCEL").arg(ids).take()
    }

    pub fn reschedule_command(&self, id: &[u8], when: When) -> Cmd {
        self.command("DQ.RESCHEDULE").arg(id).arg(when.option()).take()
    }
}

/// What a cancel found of one job.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cancelled {
    Was(Option<State>),
    /// It is gone, perhaps through a first sending whose reply was lost.
    StateUnknown,
}

impl Writer<'_> {
    pub fn push(&self, job: NewJob) -> impl Future<Output = Result<Pushed>> {
        let job = Arc::new(job);
        let reply = self.send(Change::Push(job.clone()));
        async move {
            Ok(match reply.await?.parse::<Option<Pushed>>()? {
                Some(pushed) => Pushed { outcome: job.outcome(pushed.outcome), ..pushed },
                None => Pushed { id: job.id.clone(), outcome: Outcome::Absent, due: None },
            })
        }
    }

    /// Pushes jobs that go with each other and have no schedule, all or none.
    pub async fn mpush(&self, jobs: Vec<NewJob>) -> Result<Vec<(JobId, Outcome)>> {
        let command = encode_mpush(&self.key.name, jobs.iter(), false);
        let outcomes: Vec<Outcome> = self.send(Change::Repeatable(command)).await?.parse()?;
        let results = jobs.into_iter().zip(outcomes).map(|(job, outcome)| {
            let outcome = job.outcome(outcome);
            (job.id, outcome)
        });
        Ok(results.collect())
    }

    pub fn cancel(&self, ids: &[&[u8]]) -> impl Future<Output = Result<Vec<Cancelled>>> + use<'_> {
        let reply = self.send(Change::Repeatable(self.key.cancel_command(ids)));
        async {
            let reply = reply.await?;
            let is_repeated = reply.is_repeated;
            let found = reply.parse::<Vec<Option<State>>>()?.into_iter().map(|state| match state {
                None if is_repeated => Cancelled::StateUnknown,
                state => Cancelled::Was(state),
            });
            Ok(found.collect())
        }
    }

    pub async fn reschedule(
        &self,
        id: &[u8],
        when: When,
        force: bool,
        etag: Option<&str>,
    ) -> Result<Option<State>> {
        let mut command = self.key.reschedule_command(id, when);
        command.arg(force.then_some("FORCE")).arg(etag.map(|etag| ("IFMATCH", etag)));
        self.send(Change::Repeatable(command)).await?.parse()
    }

    pub async fn promote(
        &self,
        id: &[u8],
        force: bool,
        etag: Option<&str>,
    ) -> Result<Option<State>> {
        let mut command = self.key.command("DQ.PROMOTE");
        command.arg(id).arg(force.then_some("FORCE")).arg(etag.map(|etag| ("IFMATCH", etag)));
        // Without an etag, a repeat could promote the job's next run too.
        let create_change = if etag.is_some() { Change::Repeatable } else { Change::AtMostOnce };
        self.send(create_change(command)).await?.parse()
    }
}
