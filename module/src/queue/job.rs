//! What a job is.

use std::ffi::CStr;

use super::parse::Parsed;
use super::{Headers, History, Millis, Now, Schedule, Timestamp, Token};

/// A job that starts afresh has none, and joins its group again.
#[derive(Clone, Debug, PartialEq)]
pub struct Membership {
    /// Counts up as jobs join the group.
    pub number: u64,
    pub has_permit: bool,
    /// The score that it got when it became ready, if it was due by then.
    pub promoted_at: Option<f64>,
}

/// Where a job stands, as its score says. With the time, it gives the [`State`] that users see.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum StoredState {
    /// With its due time, which may have passed.
    Waiting(Timestamp),
    /// Waits too, with its due time, but its group's limits hold it.
    Held(Timestamp),
    /// With the lease's end. It stays so after that, until a command or the timer resolves it.
    Leased(Timestamp),
    /// With the time of death.
    Dead(Timestamp),
    /// The job has run. It is retained, or its id is remembered, until this time.
    Done(Timestamp),
    Parked,
}

/// Where a job stands at a given time, as users see it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Delayed,
    Due,
    Held,
    Leased,
    Dead,
    Parked,
    Done,
}

impl State {
    pub const ALL: [Self; 7] =
        [Self::Delayed, Self::Due, Self::Held, Self::Leased, Self::Dead, Self::Parked, Self::Done];

    pub const fn name(self) -> &'static CStr {
        match self {
            Self::Delayed => c"delayed",
            Self::Due => c"due",
            Self::Held => c"held",
            Self::Leased => c"leased",
            Self::Dead => c"dead",
            Self::Parked => c"parked",
            Self::Done => c"done",
        }
    }
}

impl StoredState {
    pub fn state(self, now: Now) -> State {
        match self {
            Self::Waiting(time) | Self::Leased(time) if time <= now.timestamp() => State::Due,
            Self::Held(due) if due <= now.timestamp() => State::Held,
            Self::Waiting(_) | Self::Held(_) => State::Delayed,
            Self::Leased(_) => State::Leased,
            Self::Dead(_) => State::Dead,
            Self::Done(_) => State::Done,
            Self::Parked => State::Parked,
        }
    }

    /// When the job can next be delivered.
    pub fn wakes_at(self) -> Option<Timestamp> {
        self.time().filter(|_| matches!(self, Self::Waiting(_) | Self::Leased(_)))
    }

    pub fn is_live(self) -> bool {
        !matches!(self, Self::Dead(_) | Self::Done(_))
    }

    /// Such an id counts as absent, until the timer removes it.
    pub fn is_forgotten(self, now: Now) -> bool {
        matches!(self, Self::Done(end) if end <= now.timestamp())
    }

    pub fn time(self) -> Option<Timestamp> {
        match self {
            Self::Waiting(time)
            | Self::Held(time)
            | Self::Leased(time)
            | Self::Dead(time)
            | Self::Done(time) => Some(time),
            Self::Parked => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Payload<'a> {
    /// The job came from ZADD, and its id is its payload.
    Id,
    Inline(&'a [u8]),
    /// A large payload has a field of its own, which no delivery rewrites.
    External(PayloadSlot),
    /// The job's record, which makes no sense to this version. It is never rewritten.
    Unreadable(&'a [u8]),
}

/// A job has two fields for payloads, so that a deferred push's stays put when it takes over.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum PayloadSlot {
    A,
    B,
}

/// Indexed by `PayloadSlot as usize`.
pub type SlotsInUse = [bool; 2];

/// What a push may say about its job.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct JobOptions {
    pub attempts: Option<u64>,
    pub backoff: Option<Millis>,
    pub max_backoff: Option<Millis>,
    pub max_wait: Option<Millis>,
    pub ttl: Option<Millis>,
    /// How long the id is remembered.
    pub unique: Option<Millis>,
    pub schedule: Option<Schedule>,
    /// No run of the series is due after this.
    pub until: Option<Timestamp>,
}

impl JobOptions {
    pub fn allows_run_at(&self, time: Timestamp) -> bool {
        time != Timestamp::NEVER && self.until.is_none_or(|until| time <= until)
    }
}

/// A run's options, and the times that they count from.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub options: JobOptions,
    /// When this run was first due, for TTL.
    pub first_due: Timestamp,
    /// When the series was first due, for EVERY.
    pub series_start: Timestamp,
    /// When the burst of pushes began, for MAXWAIT.
    pub burst_start: Option<Timestamp>,
    /// What the clock said when a series got this run's time. If that is later than now, the
    /// clock was wrong.
    pub planned_at: Option<Timestamp>,
    /// Until when the id is remembered, for UNIQUE.
    pub remembered_until: Option<Timestamp>,
}

impl Policy {
    pub fn new(options: JobOptions, due: Timestamp) -> Self {
        Self {
            options,
            first_due: due,
            series_start: due,
            burst_start: None,
            planned_at: None,
            remembered_until: None,
        }
    }

    /// A series' first occurrence after `time`. That is never the one that has just run, even if
    /// the clock has stepped back since.
    pub fn next_occurrence(&self, time: Timestamp) -> Parsed<Option<Timestamp>> {
        let Some(schedule) = &self.options.schedule else { return Ok(None) };
        let next = schedule.next(self.series_start, time.max(self.first_due))?;
        Ok(next.filter(|&next| self.options.allows_run_at(next)))
    }
}

/// What one push asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct Run<'a> {
    pub payload: Payload<'a>,
    /// Boxed, like all that is rare, to keep the plain job small and quick to move.
    pub policy: Option<Box<Policy>>,
    pub group: Option<&'a [u8]>,
    pub headers: Headers<'a>,
    /// For the etag. It tells apart the runs of a series, and large payloads. Otherwise it is zero.
    pub revision: u32,
}

impl<'a> Run<'a> {
    /// With no options and no group.
    pub fn plain(payload: Payload<'a>) -> Self {
        Self { payload, policy: None, group: None, headers: Headers::default(), revision: 0 }
    }

    pub fn options(&self) -> Option<&JobOptions> {
        self.policy.as_ref().map(|policy| &policy.options)
    }

    pub fn schedule(&self) -> Option<&Schedule> {
        self.options()?.schedule.as_ref()
    }
}

/// A push that came while the job was leased.
#[derive(Clone, Debug, PartialEq)]
pub struct DeferredPush<'a> {
    pub due: Timestamp,
    pub run: Run<'a>,
}

impl<'a> DeferredPush<'a> {
    /// The job, once the delivery that the push waited for has ended.
    pub fn into_job(self) -> Job<'a> {
        Job::new(StoredState::Waiting(self.due), self.run)
    }
}

/// Who got a delivery, and when.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Holder<'a> {
    pub name: &'a [u8],
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Job<'a> {
    pub stored_state: StoredState,
    pub run: Run<'a>,
    /// Deliveries so far.
    pub attempts: u64,
    /// How many of the latest deliveries in a row ended without a word from their holder.
    pub ended_leases: u64,
    /// The delivery whose receipt still works, even past its lease.
    pub token: Option<Token>,
    /// That delivery's. It is stored only with a token.
    pub holder: Option<Holder<'a>>,
    pub error: Option<&'a [u8]>,
    pub deferred: Option<Box<DeferredPush<'a>>>,
    pub membership: Option<Box<Membership>>,
    pub history: Option<Box<History<'a>>>,
}

impl<'a> Job<'a> {
    pub fn new(stored_state: StoredState, run: Run<'a>) -> Self {
        Self {
            stored_state,
            run,
            attempts: 0,
            ended_leases: 0,
            token: None,
            holder: None,
            error: None,
            deferred: None,
            membership: None,
            history: None,
        }
    }

    /// The run that was pushed last.
    pub fn latest(&self) -> &Run<'a> {
        self.deferred.as_ref().map_or(&self.run, |push| &push.run)
    }

    pub fn latest_mut(&mut self) -> &mut Run<'a> {
        self.deferred.as_mut().map_or(&mut self.run, |push| &mut push.run)
    }

    /// The payload fields that it uses.
    pub fn payload_slots(&self) -> SlotsInUse {
        let payloads = [self.run.payload, self.latest().payload];
        [PayloadSlot::A, PayloadSlot::B].map(|slot| payloads.contains(&Payload::External(slot)))
    }

    /// Until when UNIQUE still remembers its id.
    pub fn remembered_until(&self, now: Now) -> Option<Timestamp> {
        let end = match self.stored_state {
            StoredState::Done(end) if !self.is_retained() => end,
            _ => self.run.policy.as_ref()?.remembered_until?,
        };
        (end > now.timestamp()).then_some(end)
    }

    pub fn is_live(&self) -> bool {
        self.stored_state.is_live()
    }

    pub fn is_unreadable(&self) -> bool {
        matches!(self.run.payload, Payload::Unreadable(_))
    }

    /// When its TTL passes.
    pub fn expires_at(&self) -> Option<Timestamp> {
        let policy = self.run.policy.as_ref()?;
        Some(policy.first_due + policy.options.ttl?)
    }

    /// A job that holds up its group waits no longer than it can still run.
    pub fn wait_for_retry(&mut self, due: Timestamp) {
        let deadline = self.expires_at().filter(|_| self.membership.is_some());
        self.stored_state = StoredState::Waiting(due.min(deadline.unwrap_or(Timestamp::NEVER)));
        self.promote(None);
    }

    /// Starts the latest run afresh, as RESCHEDULE, REDRIVE and ZADD do.
    pub fn restart(&mut self, state: StoredState, now: Now) {
        let mut run = self.latest().clone();
        if let Some(policy) = &mut run.policy {
            // A score too low to be a time means "now".
            policy.first_due =
                state.time().filter(|&due| due > Timestamp::EARLIEST).unwrap_or(now.timestamp());
            policy.burst_start = None;
            policy.planned_at = policy.options.schedule.as_ref().map(|_| now.timestamp());
        }
        self.continue_as(Self::new(state, run));
    }
}
