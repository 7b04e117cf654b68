//! How a job moves from its delivery to its end.

use std::ops::AddAssign;

use super::backoff::{add_jitter, get_backoff};
use super::outcome::MAX_HOLDER_BYTES;
use super::parse::Parsed;
use super::{Defaults, Holder, Job, Millis, Now, State, StoredState, Timestamp, Token};

pub const LEASE_EXPIRED: &[u8] = b"lease expired";
const EXPIRED: &[u8] = b"expired";
const BAD_SCHEDULE: &[u8] = b"the schedule cannot be read";

/// What has happened to jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    pub pushed: u64,
    pub delivered: u64,
    pub acked: u64,
    pub retried: u64,
    pub dead: u64,
    pub expired_leases: u64,
    pub dropped_dead: u64,
    /// From due time to delivery, summed.
    pub lateness_micros: u64,
    /// Runs of a series that failed for good. They count as `dead` too, but mostly leave no dead job.
    pub failed_runs: u64,
    /// In milliseconds since 1970, or zero.
    pub last_failed_run: u64,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, more: Self) {
        self.pushed += more.pushed;
        self.delivered += more.delivered;
        self.acked += more.acked;
        self.retried += more.retried;
        self.dead += more.dead;
        self.expired_leases += more.expired_leases;
        self.dropped_dead += more.dropped_dead;
        self.lateness_micros = self.lateness_micros.saturating_add(more.lateness_micros);
        self.failed_runs += more.failed_runs;
        self.last_failed_run = self.last_failed_run.max(more.last_failed_run);
    }
}

/// A holder's word that its delivery failed.
#[derive(Clone, Copy, Debug)]
pub struct Nack<'a> {
    pub verdict: Verdict,
    pub error: Option<&'a [u8]>,
}

impl Nack<'_> {
    /// A release is a failure only if it gives an error.
    pub fn is_failure(&self) -> bool {
        self.error.is_some() || !matches!(self.verdict, Verdict::Release { .. })
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    /// After this delay, or else the backoff.
    Retry(Option<Millis>),
    /// With the attempt given back. Without a delay the job keeps its place, which is `due`.
    Release {
        delay: Millis,
        due: Timestamp,
    },
    Dead,
}

/// The rules of one queue at one moment.
pub struct Rules {
    pub now: Now,
    pub defaults: Defaults,
    pub counters: Counters,
}

impl Rules {
    pub fn new(now: Now, defaults: Defaults) -> Self {
        Self { now, defaults, counters: Counters::default() }
    }

    /// Catches up with what time alone has done: an ended lease, a passed TTL. Also sends an
    /// unreadable job dead. Returns whether the job changed.
    pub fn resolve(&mut self, job: &mut Job) -> bool {
        let now = self.now.timestamp();
        let before = job.stored_state;
        match job.stored_state {
            StoredState::Dead(_) | StoredState::Done(_) | StoredState::Parked => {}
            _ if job.is_unreadable() => self.bury(job, job.error),
            StoredState::Leased(end) if end <= now => self.end_lease(job, end),
            _ => {}
        }
        if matches!(job.stored_state, StoredState::Waiting(_)) && self.is_expired(job) {
            self.expire(job);
            return true;
        }
        job.stored_state != before
    }

    fn end_lease(&mut self, job: &mut Job, end: Timestamp) {
        self.counters.expired_leases += 1;
        job.record_failure(end, LEASE_EXPIRED);
        if self.is_on_last_attempt(job) {
            return self.give_up(job, Some(LEASE_EXPIRED));
        }
        if let Some(push) = job.deferred.take() {
            return job.retry_as(*push);
        }
        job.ended_leases = job.ended_leases.saturating_add(1);
        // A job that kills workers takes its batch with it. Jitter parts it from the others.
        let due = if job.ended_leases > 1 { self.after_backoff(job, end, true) } else { Some(end) };
        match due {
            Some(due) => job.wait_for_retry(due),
            None => self.give_up(job, Some(LEASE_EXPIRED)),
        }
    }

    /// Whether the job loses nothing if its consumer releases it unstarted, or crashes.
    pub fn is_safe_to_prefetch(&self, job: &Job, lease: Millis) -> bool {
        job.attempts.saturating_add(1) < self.max_attempts(job)
            // A delivery ends a run of a series, and restarts MAXWAIT.
            && job.run.options().is_none_or(|it| it.schedule.is_none() && it.max_wait.is_none())
            && job.expires_at().is_none_or(|deadline| deadline > self.now.after(lease))
    }

    /// Hands a due job to the holder of `token`.
    pub fn lease<'a>(&mut self, job: &mut Job<'a>, token: Token, holder: &'a [u8], lease: Millis) {
        self.counters.delivered += 1;
        let lateness = job.stored_state.time().and_then(|due| self.now.micros_since_due(due));
        self.counters.lateness_micros =
            self.counters.lateness_micros.saturating_add(lateness.unwrap_or(0));
        let name = &holder[..holder.len().min(MAX_HOLDER_BYTES)];
        job.holder = Some(Holder { name, since: self.now.timestamp() });
        job.stored_state = StoredState::Leased(self.now.after(lease));
        job.attempts = job.attempts.saturating_add(1);
        job.token = Some(token);
        if let Some(membership) = &mut job.membership {
            membership.has_permit = true;
            membership.promoted_at = None;
        }
        if let Some(policy) = &mut job.run.policy {
            policy.burst_start = None;
        }
    }

    pub fn extend(&self, job: &mut Job, lease: Millis) {
        if matches!(job.stored_state, StoredState::Waiting(_) | StoredState::Held(_)) {
            // The lease had been counted as ended, but its holder is alive after all.
            job.ended_leases = job.ended_leases.saturating_sub(1);
        }
        job.stored_state = StoredState::Leased(self.now.after(lease));
    }

    /// The run is done. The job is gone, unless another run follows, it is retained or its id is remembered.
    pub fn ack(&mut self, slot: &mut Option<Job>) {
        let Some(job) = slot else { return };
        self.counters.acked += 1;
        if let Some(push) = job.deferred.take() {
            *job = push.into_job();
            return;
        }
        match (self.recur(job, self.now.timestamp()), self.defaults.retention) {
            (Ok(true), _) => job.history = None,
            (Ok(false), Some(retention)) => job.retain(retention, self.now),
            (Ok(false), None) => *slot = job.to_remembered_id(self.now),
            (Err(_), _) => self.bury(job, Some(BAD_SCHEDULE)),
        }
    }

    pub fn nack<'a>(&mut self, job: &mut Job<'a>, nack: Nack<'a>) {
        let error = nack.error.or(job.error);
        if nack.is_failure() {
            job.record_failure(self.now.timestamp(), nack.error.unwrap_or_default());
        }
        let (delay, is_final) = match nack.verdict {
            Verdict::Dead => (None, true),
            Verdict::Retry(delay) => (delay, self.is_on_last_attempt(job)),
            Verdict::Release { delay, .. } => (Some(delay), false),
        };
        // The next run calls the same service, so it too heeds a delay such as a 429's.
        if let (Some(push), Some(delay @ Millis(1..))) = (&mut job.deferred, delay) {
            push.due = push.due.max(self.now.after(delay));
        }
        if is_final {
            return self.give_up(job, error);
        }
        if let Some(push) = job.deferred.take() {
            match nack.verdict {
                // This is no retry: the job may never have started.
                Verdict::Release { delay: Millis::ZERO, .. } => job.continue_as(push.into_job()),
                _ => job.retry_as(*push),
            }
            job.error = error;
            return;
        }
        if self.is_expired(job) {
            self.record_expiry(job);
            return self.give_up(job, Some(EXPIRED));
        }

        let now = self.now.timestamp();
        let due = match (nack.verdict, delay) {
            (Verdict::Release { delay: Millis::ZERO, due }, _) => Some(due.min(now)),
            (_, Some(delay)) => Some(self.now.after(delay)),
            (_, None) => self.after_backoff(job, now, false),
        };
        let Some(due) = due else { return self.give_up(job, error) };
        match nack.verdict {
            Verdict::Release { .. } => job.attempts = job.attempts.saturating_sub(1),
            _ => self.counters.retried += 1,
        }
        job.wait_for_retry(due);
        job.token = None;
        job.ended_leases = 0;
        job.error = error;
    }

    /// Makes a delayed or leased job due now. One that has been delivered keeps its group's permit.
    pub fn promote(&self, job: &mut Job) {
        let due = StoredState::Waiting(self.now.timestamp());
        let has_permit = job.membership.as_ref().is_some_and(|membership| membership.has_permit);
        // A released job has no attempts either, but its TTL has started.
        let has_started_ttl = job.run.policy.as_ref().is_some_and(|policy| {
            policy.options.ttl.is_some() && policy.first_due <= self.now.timestamp()
        });
        let is_undelivered = job.attempts == 0 && !has_permit && !has_started_ttl;
        if job.deferred.is_some() || is_undelivered {
            return job.restart(due, self.now);
        }
        if matches!(job.stored_state, StoredState::Leased(_)) {
            (job.attempts, job.token) = (job.attempts.saturating_sub(1), None);
        }
        job.stored_state = due;
        job.promote(None);
    }

    /// What CANCEL reports: a holder whose receipt works may be running the job, lease or no lease.
    pub fn state_for_cancel(&self, job: &Job) -> State {
        if job.token.is_some() { State::Leased } else { job.stored_state.state(self.now) }
    }

    /// The run has failed for good. A deferred push or a series goes on, and keeps the error.
    pub(super) fn give_up<'a>(&mut self, job: &mut Job<'a>, error: Option<&'a [u8]>) {
        self.bury(job, error);
        match job.deferred.take() {
            Some(push) => job.continue_as(push.into_job()),
            None => _ = self.recur(job, self.now.timestamp()),
        }
        job.error = error;
    }

    /// A waiting run is past its TTL. A series goes on with the first occurrence that is not.
    fn expire(&mut self, job: &mut Job) {
        self.record_expiry(job);
        self.bury(job, Some(EXPIRED));
        let ttl = job.run.options().and_then(|options| options.ttl).unwrap_or_default();
        _ = self.recur(job, self.now.timestamp() - ttl);
        job.error = Some(EXPIRED);
    }

    fn record_expiry(&self, job: &mut Job) {
        job.token = None;
        job.record_failure(self.now.timestamp(), EXPIRED);
    }

    pub fn bury<'a>(&mut self, job: &mut Job<'a>, error: Option<&'a [u8]>) {
        self.counters.dead += 1;
        if job.run.schedule().is_some() {
            self.counters.failed_runs += 1;
            self.counters.last_failed_run = self.now.timestamp().0;
        }
        job.stored_state = StoredState::Dead(self.now.timestamp());
        job.token = None;
        job.error = error;
    }

    /// Moves a series to its first occurrence after `time`. Returns whether there is one.
    pub(super) fn recur(&self, job: &mut Job, time: Timestamp) -> Parsed<bool> {
        let Some(policy) = &job.run.policy else { return Ok(false) };
        let planned_at = self.now.timestamp().max(policy.first_due);
        let Some(due) = policy.next_occurrence(time)? else { return Ok(false) };
        job.restart(StoredState::Waiting(due), self.now);
        job.run.revision = job.run.revision.wrapping_add(1);
        if let Some(policy) = &mut job.run.policy {
            policy.planned_at = Some(planned_at);
        }
        Ok(true)
    }

    pub fn max_attempts(&self, job: &Job) -> u64 {
        job.run.options().and_then(|options| options.attempts).unwrap_or(self.defaults.attempts)
    }

    fn is_on_last_attempt(&self, job: &Job) -> bool {
        job.attempts >= self.max_attempts(job)
    }

    fn is_expired(&self, job: &Job) -> bool {
        job.expires_at().is_some_and(|deadline| deadline <= self.now.timestamp())
    }

    /// When to retry an attempt that failed at `time`. `None` if a series runs again by then.
    fn after_backoff(
        &self,
        job: &Job,
        time: Timestamp,
        is_lease_expired: bool,
    ) -> Option<Timestamp> {
        let (first, cap) =
            job.run.options().map_or((None, None), |it| (it.backoff, it.max_backoff));
        let wait = match self.defaults.retry_delays.as_deref().filter(|_| first.is_none()) {
            Some(delays) => {
                let delay = delays[(job.attempts as usize).clamp(1, delays.len()) - 1];
                let delay = cap.map_or(delay, |cap| delay.min(cap));
                if is_lease_expired { add_jitter(delay, job.token) } else { delay }
            }
            None => {
                let (first, cap) = self.defaults.resolve_backoff(first, cap);
                add_jitter(get_backoff(job.attempts, first, cap), job.token)
            }
        };
        let now = self.now.timestamp();
        let due = if time == now { self.now.after(wait) } else { time + wait };
        let next = job.run.policy.as_ref().and_then(|policy| policy.next_occurrence(now).ok()?);
        next.is_none_or(|next| due < next).then_some(due)
    }
}
