//! What is wrong with a queue. `dq ls`, the dashboard and the alert rules all use this one verdict.

use std::time::{Duration, SystemTime};

use redis_dq::{GroupStatus, RecentFailures, Stats};

use super::{ErrorCounter, LIVE_STATES, Snapshot};
use crate::text;

/// A consumer that neither waits nor holds a job may be between two jobs for this long.
const CONSUMER_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LAG: Duration = Duration::from_mins(1);
/// A queue is failing at this many failures in its last 64 outcomes, if the last was recent.
const MIN_RECENT_FAILURES: u64 = 48;
const RECENT: Duration = Duration::from_mins(1);
/// It is also failing after this many failures in a row, and this long without an ack since.
const MIN_STREAK: u64 = 3;
const MIN_STREAK_AGE: Duration = Duration::from_secs(10);
/// A job that has run for this many leases may be hung.
const HUNG_AFTER_LEASES: u32 = 10;
/// How long a failed run is reported. Most series run at least daily.
const FAILED_RUN_RETENTION: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// It may well be intended.
    Notice,
    /// Some jobs need attention.
    Warning,
    /// Jobs are not getting done.
    Critical,
}

impl Severity {
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Notice => "notice",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }
}

pub struct Problem {
    pub severity: Severity,
    /// Its label in the metric `dq_problem`.
    pub kind: &'static str,
    pub description: String,
}

/// Sorted by severity.
pub fn find_problems(Snapshot { stats, oldest_running }: &Snapshot) -> Vec<Problem> {
    use Severity::*;
    let (settings, mut problems) = (&stats.settings, Vec::new());
    let mut report =
        |severity, kind, description| problems.push(Problem { severity, kind, description });
    let get_age = |time| get_age(stats, time);

    let has_consumer = stats.waiters + stats.leased > 0
        || stats.consumer_seen.is_some_and(|time| get_age(time) <= CONSUMER_TIMEOUT);
    if stats.due > 0 && !has_consumer && !settings.paused {
        report(Critical, "no_consumers", "no consumers".into());
    }
    if let Some(failures) = stats.failures.as_ref().filter(|it| is_failing(stats, it)) {
        report(Critical, "failing", describe_failures(failures));
    }
    if stats.overdue > MAX_LAG && !settings.paused {
        report(Critical, "behind", format!("behind by {}", text::roughly(stats.overdue)));
    }
    if settings.max_len.is_some_and(|limit| count_live(stats) + stats.parked >= limit) {
        report(Critical, "full", "full: pushes are refused".into());
    }
    if let Some(group) = stats.slowest_group.as_ref().filter(|_| !settings.paused) {
        let (name, lag) = (text::brief(&group.name, 60), text::roughly(group.lag));
        let cause =
            if group.status == GroupStatus::Retrying { ", held behind a retry" } else { "" };
        let description = format!("group {name} is {lag} behind{cause}");
        if group.lag > MAX_LAG {
            report(Warning, "group_behind", description);
        } else if !cause.is_empty() {
            report(Notice, "group_retrying", description);
        }
    }
    let running_time = oldest_running.as_ref().map(|job| get_age(job.since));
    if let Some(time) = running_time.filter(|&time| time > settings.lease * HUNG_AFTER_LEASES) {
        report(Warning, "hung", format!("a job may be hung: running for {}", text::roughly(time)));
    }
    let failed_run_age = stats.counters.last_failed_run.map(get_age);
    if let Some(age) = failed_run_age.filter(|&age| age < FAILED_RUN_RETENTION) {
        report(Warning, "series_failed", format!("a series failed {} ago", text::roughly(age)));
    }
    if stats.dead > 0 {
        report(Warning, "dead_jobs", text::counted(stats.dead, "dead job"));
    }
    if stats.parked > 0 {
        report(
            Warning,
            "parked",
            format!("{}, never due", text::counted(stats.parked, "parked member")),
        );
    }
    if let Some(time) = settings.resumes {
        let remaining = text::roughly(time.duration_since(stats.time).unwrap_or_default());
        report(Notice, "timed_pause", format!("paused, resumes in {remaining}"));
    } else if settings.paused {
        report(Notice, "paused", "paused".into());
    }
    problems.sort_by_key(|problem| std::cmp::Reverse(problem.severity));
    problems
}

/// By the server's clock, as this machine's may differ.
fn get_age(stats: &Stats, time: SystemTime) -> Duration {
    stats.time.duration_since(time).unwrap_or_default()
}

fn count_live(stats: &Stats) -> u64 {
    LIVE_STATES.iter().map(|&state| stats.count(state)).sum()
}

fn is_failing(stats: &Stats, failures: &RecentFailures) -> bool {
    let last_age = get_age(stats, failures.last);
    // The next failure may be a whole backoff away.
    let is_in_backoff =
        count_live(stats) > 0 && failures.retry_due.is_some_and(|due| get_age(stats, due) < RECENT);
    let max_delay = stats.settings.retry_delays.iter().max().unwrap_or(&stats.settings.max_backoff);
    let may_be_in_backoff = is_in_backoff && last_age < *max_delay + RECENT;
    let has_streak =
        failures.streak >= MIN_STREAK && get_age(stats, failures.streak_start) >= MIN_STREAK_AGE;
    let is_mostly_failing = failures.recent >= MIN_RECENT_FAILURES;
    last_age < RECENT && (has_streak || is_mostly_failing) || may_be_in_backoff && has_streak
}

fn describe_failures(failures: &RecentFailures) -> String {
    let mut counter = ErrorCounter::default();
    failures.errors.iter().for_each(|error| counter.add_error(error.clone()));
    let commonest = counter.into_rows().first().map(|row| row.describe(100));
    commonest.map_or("failing".into(), |error| format!("failing: {error}"))
}
