//! RESTORE: adds jobs in any state, and keeps those that the queue has.

use foldhash::HashSet;

use super::{Row, Store};
use crate::error::Result;
use crate::host::Str;
use crate::queue::{
    Condition, DeferredPush, Headers, Job, JobOptions, Millis, Nack, Outcome, Push, StoredState,
    Timestamp, Timing, Verdict,
};

pub struct NewJob<'a> {
    pub id: &'a Str,
    pub run: NewRun<'a>,
    /// `None` for a job without a state, which is pushed.
    pub progress: Option<Box<Progress<'a>>>,
}

/// What a push would say.
pub struct NewRun<'a> {
    pub payload: &'a Str,
    pub due: Timestamp,
    pub timing: Timing,
    pub options: Option<JobOptions>,
    pub group: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

/// How far a job had got.
pub struct Progress<'a> {
    pub job: Job<'a>,
    /// If DQ would not write it so.
    pub score: Option<f64>,
    /// Whether it has its group's permit. If `None`, a job that has run gets one that is free.
    pub has_permit: Option<bool>,
    /// The due time of a job that was leased.
    pub released_at: Option<Timestamp>,
    /// With the argument that has its payload.
    pub next: Option<(&'a Str, DeferredPush<'a>)>,
}

impl Store<'_> {
    /// The outcome is `None` for a series that has no run to come, and a done id whose time is up.
    pub fn restore_jobs(&mut self, jobs: Vec<NewJob>) -> Result<Vec<Option<Outcome>>> {
        self.check_keys_take_jobs()?;
        if self.settings.max_len.is_some() || self.may_have_group_max_len() {
            let is_live = |new: &NewJob| new.progress.as_ref().is_none_or(|it| it.job.is_live());
            let added = Vec::from_iter(
                jobs.iter()
                    .filter(|new| is_live(new) && !self.is_kept(&self.row(new.id.clone()), new)),
            );
            self.check_group_lengths(
                added.iter().filter_map(|new| Some((new.run.group?, new.id))).collect(),
            )?;
            let added_count = HashSet::from_iter(added.iter().map(|new| new.id)).len();
            self.make_room(added_count, &jobs.iter().map(|new| new.id).collect())?;
        }
        let restore = |new: NewJob| {
            let row = self.row(new.id.clone());
            match new.progress {
                _ if self.is_kept(&row, &new) => Some(Outcome::Kept),
                Some(mut progress) => {
                    if progress.job.stored_state.is_forgotten(self.now) {
                        (progress.job, progress.score) =
                            (progress.job.to_remembered_id(self.now)?, None);
                    }
                    self.insert_job(&row, new.run.payload, *progress);
                    Some(Outcome::Created)
                }
                None => self.push_afresh(row, new.run),
            }
        };
        let outcomes = jobs.into_iter().map(restore).collect();
        self.drop_excess_dead();
        Ok(outcomes)
    }

    fn is_kept(&self, row: &Row, new: &NewJob) -> bool {
        row.job(self.now).is_some_and(|job| job.is_live() || new.progress.is_some())
    }

    /// It replaces a dead job even within its UNIQUE window, as that job has not succeeded.
    fn push_afresh(&mut self, mut row: Row, run: NewRun) -> Option<Outcome> {
        if row.job(self.now).is_some_and(|job| matches!(job.stored_state, StoredState::Dead(_))) {
            self.cancel(&row.id);
            row = self.row(row.id);
        }
        let NewRun { payload, due, timing, options, group, headers } = run;
        let push = Push {
            payload,
            due,
            timing,
            condition: Condition::IfAbsent,
            options: options.as_ref(),
            group,
            headers,
        };
        let mut pushed = self.push(&row, push, payload);
        if pushed.is_none() && timing != Timing::Unsaid {
            // No push starts a series that has no run to come, but this run is still owed.
            let options = options.clone().map(|options| JobOptions {
                schedule: None,
                until: None,
                ..options
            });
            pushed = self.push(&row, Push { options: options.as_ref(), ..push }, payload);
        }
        pushed.map(|pushed| pushed.outcome)
    }

    fn insert_job(&mut self, row: &Row, payload: &Str, progress: Progress) {
        let Progress { mut job, score, has_permit, released_at, next } = progress;
        let (state, is_grouped) = (job.stored_state, job.run.group.is_some());
        let has_permit = has_permit.unwrap_or_else(|| {
            let has_run = job.attempts > 0 || matches!(state, StoredState::Leased(_));
            has_run && job.run.group.is_some_and(|group| self.has_free_permit(group))
        });
        // A job gets a permit only by joining its group as leased.
        let needs_permit = has_permit && is_grouped && matches!(state, StoredState::Waiting(_));
        if needs_permit {
            job.stored_state = StoredState::Leased(self.now.timestamp());
        }
        let mut entry = row.entry(self.now);
        (entry.job, entry.payload_argument) = (Some(job), Some(payload));
        self.save(entry);
        self.rules.counters.pushed += 1;
        // A group decides the score of its waiting jobs.
        if let Some(score) = score.filter(|_| !is_grouped || state == StoredState::Parked) {
            self.keys.set_score(&row.id, score);
        }
        if !needs_permit && released_at.is_none() && next.is_none() {
            return;
        }

        let row = self.row(row.id.clone());
        let mut entry = row.entry(self.now);
        let Some(job) = &mut entry.job else { return };
        job.stored_state = state;
        if let Some((payload, push)) = next {
            (job.deferred, entry.payload_argument) = (Some(Box::new(push)), Some(payload));
        }
        if let Some(due) = released_at {
            self.rules.nack(
                job,
                Nack { verdict: Verdict::Release { delay: Millis::ZERO, due }, error: None },
            );
            job.membership.take_if(|_| !has_permit);
        }
        self.save(entry);
    }
}
