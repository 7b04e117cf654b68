//! What a push does to a series that is there already: registers it again, mends it or ends it.

use super::{
    DeferredPush, Job, JobOptions, Millis, Now, Outcome, Payload, Push, Rules, Run, State,
    StoredState, Timestamp, Timing,
};

/// A series that was planned this far ahead of the clock was planned by a wrong one. A smaller
/// step back is waited out, so that no occurrence runs twice.
const CLOCK_TOLERANCE: Millis = Millis(60_000);

fn has_begun(job: &Job, now: Now) -> bool {
    job.attempts > 0
        || matches!(job.stored_state.state(now), State::Due | State::Held | State::Leased)
}

impl<'a> Push<'a> {
    pub fn is_series(&self) -> bool {
        self.options.is_some_and(|options| options.schedule.is_some())
    }

    /// False for a series that has no run to come. `job` is the live job that has its id.
    pub(super) fn leaves_a_run(&self, job: Option<&Job>, now: Now) -> bool {
        let Some(options @ JobOptions { schedule: Some(schedule), .. }) = self.options else {
            return true;
        };
        let time = now.timestamp();
        let same_series = job.filter(|job| self.repeats(job.latest(), time));
        let next = match same_series.and_then(|job| Some((job, job.latest().policy.as_ref()?))) {
            Some((job, policy)) if job.deferred.is_none() && has_begun(job, now) => {
                schedule.next(policy.series_start, time.max(policy.first_due))
            }
            // The end is the same, so a run that RESCHEDULE moved past it stays too.
            Some((_, policy)) if policy.options.until == options.until => return true,
            Some((_, policy)) => Ok(Some(policy.first_due)),
            // A start in the past is no run to come, or each start-up would revive an ended series.
            None if self.due < time => schedule.next(self.due, time),
            None => Ok(Some(self.due)),
        };
        next.is_ok_and(|next| next.is_some_and(|next| options.allows_run_at(next)))
    }

    /// Whether it only registers `run`'s series again, as every instance does at start-up.
    pub(super) fn repeats(&self, run: &Run, now: Timestamp) -> bool {
        let schedule = self.options.and_then(|options| options.schedule.as_ref());
        let (Some(schedule), Some(policy)) = (schedule, &run.policy) else { return false };
        let start = policy.series_start;
        let both_have_begun = self.due.max(start) <= now;
        run.schedule() == Some(schedule)
            && match self.timing {
                Timing::Unsaid => true,
                Timing::Delay => false,
                Timing::At => {
                    self.due == start || both_have_begun && schedule.is_in_step(self.due, start)
                }
            }
    }

    /// Gives `run` this payload and these options, and leaves its times.
    fn refresh(&self, run: &mut Run<'a>) {
        if let (Some(policy), Some(options)) = (&mut run.policy, self.options) {
            policy.options = options.clone();
        }
        run.payload = Payload::Inline(self.payload);
        (run.group, run.headers) = (self.group, self.headers);
    }
}

impl Rules {
    /// Applies a push that [repeats](Push::repeats) the job's series.
    pub(super) fn register_again<'a>(
        &mut self,
        job: &mut Job<'a>,
        push: Push<'a>,
    ) -> (Outcome, Option<Timestamp>) {
        let mut outcome = Outcome::Replaced;
        if job.deferred.is_none() && job.run.group != push.group {
            if matches!(job.stored_state, StoredState::Leased(_)) {
                // A run ends in the group whose turn it has.
                let mut next = job.clone();
                push.refresh(&mut next.run);
                _ = self.recur(&mut next, self.now.timestamp());
                let next = next.stored_state.time().map(|due| DeferredPush { due, run: next.run });
                job.deferred = next.map(Box::new);
                outcome = Outcome::Deferred;
            } else {
                job.membership = None;
            }
        }
        let old_deadline = job.expires_at();
        push.refresh(job.latest_mut());
        // Its retry was after its TTL, and so is not stored. Another TTL would deliver it early.
        if let StoredState::Waiting(due) | StoredState::Held(due) = job.stored_state
            && old_deadline == Some(due)
            && job.expires_at() != old_deadline
        {
            self.give_up(job, job.error);
        }
        let due = job.deferred.as_ref().map(|next| next.due).or(job.stored_state.time());
        (outcome, self.mend_series(job, push.due).or(due))
    }

    /// Only a run that is due, leased or being retried still happens. A job that is no series is left alone.
    pub(super) fn end_series(&self, slot: &mut Option<Job>, until: Option<Timestamp>) {
        let is_series = |job: &&mut Job| job.is_live() && job.latest().schedule().is_some();
        let Some(job) = slot.as_mut().filter(is_series) else { return };
        if !has_begun(job, self.now) {
            *slot = None;
            return;
        }
        job.deferred = None;
        if let Some(policy) = job.run.policy.as_mut().filter(|it| it.options.schedule.is_some()) {
            let now = self.now.timestamp();
            policy.options.until = Some(until.unwrap_or(now).min(now));
        }
    }

    /// Plans a waiting series anew from `start`, if a clock that was ahead planned it. Returns its
    /// new due time.
    fn mend_series(&self, job: &mut Job, start: Timestamp) -> Option<Timestamp> {
        let now = self.now.timestamp();
        let policy = job.run.policy.as_mut()?;
        let is_waiting = matches!(job.stored_state, StoredState::Waiting(_) | StoredState::Held(_));
        if !is_waiting || policy.planned_at? <= now + CLOCK_TOLERANCE {
            return None;
        }
        let schedule = policy.options.schedule.as_ref()?;
        let due = if start > now { start } else { schedule.next(start, now).ok()?? };
        if !policy.options.allows_run_at(due) {
            return None;
        }
        policy.series_start = start;
        job.restart(StoredState::Waiting(due), self.now);
        Some(due)
    }
}
