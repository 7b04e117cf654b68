use std::time::Duration;

use redis_dq::{Name, Result, State};

use crate::serve::error_page::{ErrorPage, Page};
use crate::serve::links::Query;
use crate::serve::search::Match;
use crate::{Queue, text};

/// What a button does to a job.
#[derive(Clone, Copy, PartialEq)]
pub enum JobAction {
    /// Starts a dead or parked job over.
    Retry,
    /// Makes a delayed job due.
    Run,
    /// Takes a leased job from its holder.
    Restart,
    /// Runs a retained job again.
    Rerun,
    Remove,
}

impl JobAction {
    pub fn parse(query: &Query) -> Page<Self> {
        let mut actions =
            [Self::Retry, Self::Run, Self::Restart, Self::Rerun, Self::Remove].into_iter();
        let action = actions.find(|action| query.get_text("action") == Some(&action.get_name()));
        action.ok_or_else(|| ErrorPage::not_found("There is no such action."))
    }

    pub fn get_verb(self) -> &'static str {
        match self {
            Self::Retry => "Retry",
            Self::Run => "Run",
            Self::Restart => "Restart",
            Self::Rerun => "Rerun",
            Self::Remove => "Remove",
        }
    }

    pub fn get_name(self) -> String {
        self.get_verb().to_lowercase()
    }

    pub async fn apply(self, queue: &Queue, id: &Name, etag: &str) -> Result<()> {
        let job = queue.if_match(id, etag);
        match self {
            Self::Retry => job.reschedule(Duration::ZERO).await.map(drop),
            Self::Run => job.promote().await.map(drop),
            Self::Restart => job.force_promote().await.map(drop),
            Self::Rerun => job.force_reschedule(Duration::ZERO).await.map(drop),
            Self::Remove => job.remove().await,
        }
    }

    pub fn describe_result(self, subject: &str) -> String {
        match self {
            Self::Retry => format!("Retried {subject}."),
            Self::Run => format!("Made {subject} due now."),
            Self::Restart => format!("Restarted {subject}."),
            Self::Rerun => format!("Made {subject} due again."),
            Self::Remove => format!("Removed {subject}."),
        }
    }

    /// A sentence for each thing that it would do to some of `jobs`.
    pub fn describe_effects(self, jobs: &[Match]) -> Vec<String> {
        type Effect = (fn(&Match) -> bool, &'static str);
        #[rustfmt::skip]
        let effects: &[Effect] = match self {
            Self::Retry => &[(|_| true, "It becomes due now, with all its attempts.")],
            Self::Run => &[
                (|_| true, "It becomes due now."),
                (|job| job.is_series, "Unless it is being retried, the series gains a run and keeps its scheduled one."),
            ],
            Self::Restart => &[
                (|_| true, "It is taken from its holder, who may still be running it."),
                (|job| !job.has_deferred_push, "It runs again at once, and spends no attempt."),
                (|job| job.has_deferred_push, "The running payload is discarded, and the deferred push runs at once."),
            ],
            Self::Rerun => &[(|_| true, "It has succeeded already, and its work is done a second time.")],
            Self::Remove => &[
                (|job| job.has_payload, "It is deleted with its payload. This cannot be undone."),
                (|job| job.state == State::Leased, "It is running: its holder may finish it, but it is never retried."),
                (|job| job.has_deferred_push, "Its deferred push is deleted too, and never runs."),
                (|job| job.is_series, "The series ends: no later run happens."),
                (|job| job.state == State::Done && !job.has_payload, "It has run already, and only its id is stored."),
                (|job| job.is_unique, "Its id is forgotten, so a duplicate push will run."),
            ],
        };
        let describe =
            |(applies, sentence): &Effect| match jobs.iter().filter(|job| applies(job)).count() {
                0 => None,
                _ if jobs.len() == 1 => Some((*sentence).into()),
                count => {
                    Some(format!("For each of {}: {sentence}", text::counted(count as u64, "job")))
                }
            };
        effects.iter().filter_map(describe).collect()
    }
}
