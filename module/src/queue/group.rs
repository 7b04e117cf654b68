//! A job's membership of its group.
//!
//! A job takes one of its group's permits at its first delivery, and keeps it until its run is
//! over. A waiting job is ready if the group's limits allow its delivery, and otherwise held.

use super::{DeferredPush, Job, Membership, State, StoredState, Timestamp};

/// The lists of a group's index. Their order is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Section {
    /// Without a permit, and held.
    Held,
    /// Without a permit, and one is free for it.
    Ready,
    Leased,
    /// With a permit, and ready for another delivery.
    Retrying,
    Dead,
    Parked,
    /// With a permit, and held by a pause or a rate.
    HeldRetry,
    /// Done, and kept by `retention`.
    Retained,
}

/// Selects the jobs of a section by their times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Times {
    All,
    Past,
    Future,
}

impl Section {
    pub const ALL: [Self; 8] = {
        use Section::*;
        [Held, Ready, Leased, Retrying, Dead, Parked, HeldRetry, Retained]
    };
    /// Those that count towards `maxlen`.
    pub const LIVE: [Self; 6] =
        [Self::Held, Self::Ready, Self::Leased, Self::Retrying, Self::Parked, Self::HeldRetry];
    pub const WAITING: [Self; 4] = [Self::Held, Self::HeldRetry, Self::Ready, Self::Retrying];
    /// Those whose size the group's concurrency bounds.
    pub const ACTIVE: [Self; 4] = [Self::Ready, Self::Leased, Self::Retrying, Self::HeldRetry];

    /// Where an index has its jobs in `state`, or with `None` all of them.
    pub fn with_state(state: Option<State>) -> Vec<(Self, Times)> {
        let (sections, times): (&[Self], _) = match state {
            None => (&Self::ALL, Times::All),
            Some(State::Delayed) => (&Self::WAITING, Times::Future),
            Some(State::Held) => (&[Self::Held, Self::HeldRetry], Times::Past),
            Some(State::Due) => (&[Self::Ready, Self::Leased, Self::Retrying], Times::Past),
            Some(State::Leased) => (&[Self::Leased], Times::Future),
            Some(State::Dead) => (&[Self::Dead], Times::All),
            Some(State::Parked) => (&[Self::Parked], Times::All),
            Some(State::Done) => (&[Self::Retained], Times::Future),
        };
        sections.iter().map(|&section| (section, times)).collect()
    }
}

/// The sort key of a section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub time: Timestamp,
    pub number: u64,
}

impl Position {
    pub const FIRST: Self = Self { time: Timestamp::AT_ONCE, number: 0 };
    pub const LAST: Self = Self::last_at(Timestamp::NEVER);

    pub const fn last_at(time: Timestamp) -> Self {
        Self { time, number: u64::MAX }
    }
}

/// Where a group's index has a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IndexEntry<'a> {
    pub group: &'a [u8],
    pub section: Section,
    pub position: Position,
}

impl<'a> Job<'a> {
    /// `None` for a job that has no group, or has yet to join it.
    pub fn get_index_entry(&self) -> Option<IndexEntry<'a>> {
        let membership = self.membership.as_ref()?;
        let section = match (self.stored_state, membership.has_permit) {
            (StoredState::Held(_), false) => Section::Held,
            (StoredState::Held(_), true) => Section::HeldRetry,
            (StoredState::Waiting(_), false) => Section::Ready,
            (StoredState::Waiting(_), true) => Section::Retrying,
            (StoredState::Leased(_), _) => Section::Leased,
            (StoredState::Dead(_), _) => Section::Dead,
            (StoredState::Parked, _) => Section::Parked,
            (StoredState::Done(_), _) if self.is_retained() => Section::Retained,
            (StoredState::Done(_), _) => return None,
        };
        let time = self.stored_state.time().unwrap_or(Timestamp::AT_ONCE);
        let position = Position { time, number: membership.number };
        Some(IndexEntry { group: self.run.group?, section, position })
    }

    /// A job that waits is held at first.
    pub fn join_group(&mut self, number: u64) {
        let has_permit = matches!(self.stored_state, StoredState::Leased(_));
        self.membership = Some(Box::new(Membership { number, has_permit, promoted_at: None }));
        self.hold();
    }

    pub fn hold(&mut self) {
        if let (StoredState::Waiting(due), Some(membership)) =
            (self.stored_state, &mut self.membership)
        {
            self.stored_state = StoredState::Held(due);
            // The holder of an expired lease must not resume it without a permit.
            self.token = self.token.filter(|_| membership.has_permit);
            membership.promoted_at = None;
        }
    }

    /// Makes a held job ready. With a `score`, it waits there rather than at its due time.
    pub fn promote(&mut self, score: Option<f64>) {
        if let StoredState::Held(due) = self.stored_state {
            self.stored_state = StoredState::Waiting(due);
        }
        if let Some(membership) = &mut self.membership {
            membership.promoted_at = score;
        }
    }

    pub fn promoted_at(&self) -> Option<f64> {
        let is_waiting = matches!(self.stored_state, StoredState::Waiting(_));
        self.membership.as_ref().filter(|_| is_waiting)?.promoted_at
    }

    /// Replaces the job by its deferred `push`, which inherits the permit if it is of the same group.
    pub fn retry_as(&mut self, push: DeferredPush<'a>) {
        let membership = self.membership.take().filter(|_| push.run.group == self.run.group);
        self.continue_as(Self { membership, ..push.into_job() });
        self.promote(None);
    }
}
