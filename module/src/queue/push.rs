//! What a push does to the job that has its id.

use std::ffi::CStr;

use super::{
    DeferredPush, Headers, Job, JobOptions, Now, Payload, Policy, Rules, Run, StoredState,
    Timestamp,
};
use crate::error::{Result, invalid};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    Always,
    /// NX
    IfAbsent,
    /// XX
    IfPresent,
}

/// Where a push's due time came from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    /// It is now, or the schedule's first run.
    Unsaid,
    Delay,
    At,
}

#[derive(Clone, Copy, Debug)]
pub struct Push<'a> {
    pub payload: &'a [u8],
    /// [`Timestamp::NEVER`] for a schedule whose last year is over.
    pub due: Timestamp,
    pub timing: Timing,
    pub condition: Condition,
    pub options: Option<&'a JobOptions>,
    pub group: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Created,
    Replaced,
    Deferred,
    Kept,
}

impl Outcome {
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Created => c"created",
            Self::Replaced => c"replaced",
            Self::Deferred => c"deferred",
            Self::Kept => c"kept",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pushed {
    pub outcome: Outcome,
    /// A parked job has none.
    pub due: Option<Timestamp>,
}

impl<'a> Push<'a> {
    /// Whether it would count towards `maxlen`, where its id has this job.
    pub fn adds_a_job(&self, job: Option<&Job>, now: Now) -> bool {
        !job.is_some_and(Job::is_live)
            && self.condition != Condition::IfPresent
            && self.leaves_a_run(None, now)
            && !job.is_some_and(|job| self.yields_to(job, now))
    }

    /// Whether it would count towards its group's `maxlen`. `trial` resolves `job`, as the push will.
    pub fn adds_to_group(&self, mut job: Option<Job>, trial: &mut Rules) -> bool {
        if let Some(job) = job.as_mut().filter(|job| job.is_live()) {
            if [job.run.group, job.latest().group].contains(&self.group) {
                return false;
            }
            trial.resolve(job);
        }
        self.adds_a_job(job.as_ref(), trial.now)
            || job.is_some_and(|job| job.is_live() && !self.yields_to(&job, trial.now))
    }

    /// Whether it leaves `job` as it is, for NX or UNIQUE.
    fn yields_to(&self, job: &Job, now: Now) -> bool {
        if self.options.is_some_and(|options| options.unique.is_some()) {
            job.is_live() || job.remembered_until(now).is_some()
        } else {
            job.is_live() && self.condition == Condition::IfAbsent
        }
    }

    /// Refuses a push that may not land on `job`.
    pub fn check(&self, job: Option<&Job>) -> Result<()> {
        let Some(job) = job.filter(|job| job.is_live()) else { return Ok(()) };
        if job.latest().schedule().is_some() && !self.is_series() {
            return Err(invalid!(
                "this ID is a recurring job: push it with EVERY or CRON, or DQ.CANCEL it first"
            ));
        }
        Ok(())
    }

    fn run(&self, due: Timestamp, burst_start: Option<Timestamp>, now: Now) -> Run<'a> {
        let policy = (self.options.is_some() || burst_start.is_some()).then(|| {
            let options = self.options.cloned().unwrap_or_default();
            let planned_at = options.schedule.as_ref().map(|_| now.timestamp());
            let remembered_until = options.unique.map(|duration| now.after(duration));
            // A start that is too early to be a due time still sets the series' phase.
            let series_start = due.min(self.due);
            Box::new(Policy {
                series_start,
                burst_start,
                planned_at,
                remembered_until,
                ..Policy::new(options, due)
            })
        });
        Run {
            payload: Payload::Inline(self.payload),
            policy,
            group: self.group,
            headers: self.headers,
            revision: 0,
        }
    }
}

impl Rules {
    /// Applies a push that [`Push::check`] let through to a resolved job. `None` if XX finds none,
    /// or if a series has no run to come.
    pub fn push<'a>(&mut self, slot: &mut Option<Job<'a>>, push: Push<'a>) -> Option<Pushed> {
        if let Some(job) = slot.as_ref().filter(|job| push.yields_to(job, self.now)) {
            let due = if job.is_retained() {
                job.remembered_until(self.now)
            } else {
                job.stored_state.time()
            };
            return Some(Pushed { outcome: Outcome::Kept, due });
        }
        let (outcome, due) = match (slot.as_mut().filter(|job| job.is_live()), push.condition) {
            (None, Condition::IfPresent) => return None,
            (job, _) if !push.leaves_a_run(job.as_deref(), self.now) => {
                self.end_series(slot, push.options.and_then(|options| options.until));
                return None;
            }
            (Some(job), _) => self.push_onto(job, push),
            (None, _) => {
                let job = slot.insert(self.plan(push, None).into_job());
                (Outcome::Created, job.stored_state.time())
            }
        };
        self.counters.pushed += 1;
        Some(Pushed { outcome, due })
    }

    fn push_onto<'a>(&mut self, job: &mut Job<'a>, push: Push<'a>) -> (Outcome, Option<Timestamp>) {
        if push.repeats(job.latest(), self.now.timestamp()) {
            self.register_again(job, push)
        } else if matches!(job.stored_state, StoredState::Leased(_)) {
            let next = self.plan(push, job.deferred.as_ref().map(|next| &next.run));
            (Outcome::Deferred, Some(job.deferred.insert(Box::new(next)).due))
        } else {
            *job = self.plan(push, Some(&job.run)).into_job();
            (Outcome::Replaced, job.stored_state.time())
        }
    }

    /// The run that `push` makes in place of `replaced`, and its time under MAXWAIT.
    fn plan<'a>(&self, push: Push<'a>, replaced: Option<&Run>) -> DeferredPush<'a> {
        let max_wait = push.options.and_then(|options| options.max_wait);
        let ongoing = replaced.and_then(|run| run.policy.as_ref()?.burst_start);
        let burst = ongoing.or(max_wait.map(|_| self.now.timestamp()));
        let due = match (replaced, burst, max_wait) {
            (Some(_), Some(burst), Some(max_wait)) => push.due.min(burst + max_wait),
            _ => push.due,
        };
        let due = due.max(Timestamp::EARLIEST);
        DeferredPush { due, run: push.run(due, burst, self.now) }
    }
}
