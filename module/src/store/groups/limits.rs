//! What a group's limits allow.
//!
//! The rule of a group: of the waiting jobs that have a permit or can get one, the earliest are
//! ready, as many as the group has tokens. The others are held.

use super::index::{Item, OpenIndex};
use crate::queue::{Position, Rate, Section, Timestamp};

#[derive(Clone, Copy, PartialEq)]
pub enum GroupStatus {
    Paused,
    /// A due job waits for a token.
    Limited,
    /// Nothing runs or is due but for jobs behind one that is in backoff.
    Retrying,
    Active,
    Idle,
}

pub enum Move {
    Promote(Item),
    Hold(Item),
}

impl OpenIndex<'_> {
    pub fn count_used_permits(&self) -> u64 {
        [Section::Leased, Section::Retrying, Section::HeldRetry]
            .iter()
            .fold(0, |sum, &it| sum.saturating_add(self.len(it)))
    }

    pub fn count_free_permits(&self) -> u64 {
        self.index.limits.concurrency.saturating_sub(self.count_used_permits())
    }

    fn count_ready(&self) -> u64 {
        self.len(Section::Ready).saturating_add(self.len(Section::Retrying))
    }

    /// Its jobs that count towards `maxlen`.
    pub fn count_live(&self) -> u64 {
        Section::LIVE.into_iter().fold(0, |sum, section| sum.saturating_add(self.len(section)))
    }

    fn get_rate(&self) -> Option<Rate> {
        let mut rate =
            Rate { next_token_nanos: self.index.head.next_token_nanos, ..self.index.limits.rate? };
        rate.follow_clock(self.now);
        Some(rate)
    }

    #[inline]
    pub fn count_tokens(&self) -> u64 {
        match self.get_rate() {
            _ if self.index.limits.is_paused => 0,
            Some(rate) => rate.count_tokens(self.now, self.index.limits.burst),
            None => u64::MAX,
        }
    }

    pub fn spend_token(&mut self) {
        if let Some(mut rate) = self.get_rate() {
            rate.spend_tokens(1, self.now, self.index.limits.burst);
            (self.index.head.next_token_nanos, self.index.is_dirty) = (rate.next_token_nanos, true);
        }
    }

    /// `None` if its state has expired.
    pub fn get_rate_in_use(&self) -> Option<Rate> {
        let is_in_use = |rate: &Rate| {
            rate.next_token_nanos > 0
                && rate.get_expiry(self.index.limits.burst) > self.now.timestamp()
        };
        self.get_rate().filter(is_in_use)
    }

    /// Drops the expired rate state of an empty group, and moves back one that is ahead of the clock.
    pub fn update_rate_state(&mut self) {
        let rate =
            if self.index.head.has_jobs() { self.get_rate() } else { self.get_rate_in_use() };
        let nanos = rate.map_or(0, |rate| rate.next_token_nanos);
        self.index.is_dirty |=
            std::mem::replace(&mut self.index.head.next_token_nanos, nanos) != nanos;
    }

    /// Whether a job that joins at `position` is ready at once.
    pub fn is_ready_at(&mut self, position: Position) -> bool {
        if self.len(Section::Ready) < self.count_free_permits()
            && self.count_ready() < self.count_tokens()
        {
            self.first(Section::Held).is_none_or(|held| position < held.position)
        } else {
            self.last_position(Section::Ready).is_some_and(|last| position < last)
        }
    }

    /// The earliest held job that lacks at most a token.
    fn find_candidate(&mut self) -> Option<Item> {
        let has_permit = self.len(Section::Ready) < self.count_free_permits();
        let fresh = if has_permit { self.first(Section::Held) } else { None };
        match self.len(Section::HeldRetry) {
            0 => fresh,
            _ => {
                fresh.into_iter().chain(self.first(Section::HeldRetry)).min_by_key(|it| it.position)
            }
        }
    }

    fn find_last_ready(&mut self) -> Option<Item> {
        [Section::Ready, Section::Retrying]
            .into_iter()
            .filter_map(|it| self.last(it))
            .max_by_key(|it| it.position)
    }

    /// The next change towards the rule of a group. `None` if that holds.
    pub fn find_move(&mut self) -> Option<Move> {
        let (ready_count, token_count) = (self.count_ready(), self.count_tokens());
        if self.len(Section::Ready) > self.count_free_permits() {
            return self.last(Section::Ready).map(Move::Hold);
        }
        if ready_count > token_count {
            return self.find_last_ready().map(Move::Hold);
        }
        if token_count == 0 {
            return None;
        }
        let candidate = self.find_candidate()?;
        let is_allowed =
            ready_count < token_count || candidate.position < self.find_last_ready()?.position;
        is_allowed.then_some(Move::Promote(candidate))
    }

    /// When time alone next changes what the group needs: a token, a pause or its rate's state.
    pub fn get_timer_time(&mut self) -> Option<Timestamp> {
        let (limits, rate) = (self.index.limits, self.get_rate());
        let rate_time = rate.and_then(|rate| {
            if !self.index.head.has_jobs() {
                return (rate.next_token_nanos > 0).then(|| rate.get_expiry(limits.burst));
            }
            let has_free_permit = self.len(Section::Ready) < self.count_free_permits();
            let needs_token =
                self.len(Section::HeldRetry) > 0 || has_free_permit && self.len(Section::Held) > 0;
            rate.get_next_token_time(self.now, limits.burst)
                .filter(|_| needs_token && !limits.is_paused)
        });
        limits.resumes.into_iter().chain(rate_time).min()
    }

    /// From when its oldest held job is both due and allowed by the rate. `None` during a pause.
    pub fn get_backlog_time(&mut self) -> Option<Timestamp> {
        if self.index.limits.is_paused {
            return None;
        }
        let due = self.first(Section::Held)?.position.time;
        Some(self.get_rate().map_or(due, |rate| rate.get_first_token_time().max(due)))
    }

    pub fn get_status(&mut self) -> GroupStatus {
        let ready =
            [self.first(Section::Ready), self.first(Section::Retrying), self.find_candidate()];
        let has_due_job =
            ready.iter().flatten().any(|item| item.position.time <= self.now.timestamp());
        if self.index.limits.is_paused {
            GroupStatus::Paused
        } else if has_due_job && self.count_tokens() == 0 {
            GroupStatus::Limited
        } else if has_due_job || self.len(Section::Leased) > 0 {
            GroupStatus::Active
        } else if self.count_used_permits() > 0 {
            GroupStatus::Retrying
        } else {
            GroupStatus::Idle
        }
    }
}
