//! PUSH, MPUSH, CANCEL, RESCHEDULE and PROMOTE.

use foldhash::HashSet;

use super::{Row, Store, score};
use crate::error::{Error, Result, invalid};
use crate::host::Str;
use crate::queue::{Outcome, Push, Pushed, Rules, State, StoredState, Timestamp};

impl Store<'_> {
    /// The row of a new id.
    pub fn fresh_row(&self) -> Row {
        loop {
            let id = self.shared.ids.borrow_mut().id(self.now);
            let row = self.row(Str::new(&id));
            if !row.exists() {
                return row;
            }
        }
    }

    /// Refuses the pushes unless every one may go ahead. A refusal changes nothing.
    pub fn admit<'p>(&mut self, pushes: impl Iterator<Item = (&'p Row, Push<'p>)>) -> Result<()> {
        self.check_keys_take_jobs()?;
        let (mut added, mut named) = (HashSet::default(), HashSet::default());
        let mut added_to_groups = HashSet::default();
        for (row, push) in pushes {
            let job = row.job(self.now);
            push.check(job.as_ref())?;
            if self.settings.max_len.is_some() {
                let ids =
                    if push.adds_a_job(job.as_ref(), self.now) { &mut added } else { &mut named };
                ids.insert(&row.id);
            }
            if let Some(group) = push.group
                && self.may_have_group_max_len()
                && push.adds_to_group(job, &mut Rules::new(self.now, self.rules.defaults.clone()))
            {
                added_to_groups.insert((group, &row.id));
            }
        }
        if !added_to_groups.is_empty() {
            self.check_group_lengths(added_to_groups)?;
        }
        self.make_room(added.len(), &named)
    }

    pub(super) fn check_keys_take_jobs(&self) -> Result<()> {
        self.check_is_not_partitioned()?;
        self.check_keys_last()?;
        if self.is_empty() { self.check_hash_is_own() } else { Ok(()) }
    }

    /// Fails unless `maxlen` allows `added_count` more jobs. It expires none of `named` for that.
    pub(super) fn make_room(&mut self, added_count: usize, named: &HashSet<&Str>) -> Result<()> {
        let Some(max_len) = self.settings.max_len.filter(|_| added_count > 0) else {
            return Ok(());
        };
        let mut excess = (self.keys.jobs() + added_count).saturating_sub(max_len as usize);
        // Counting the dead and the done is slower, and mostly not needed.
        if excess > 0 {
            excess = excess.saturating_sub(self.count(State::Dead) + self.keys.count(&score::DONE));
        }
        if excess > 0 && !self.expire_for_room(excess, named) {
            return Err(Error::Full(max_len));
        }
        Ok(())
    }

    /// A job that is confirmed must not vanish with its key.
    fn check_keys_last(&self) -> Result<()> {
        if self.keys.has_ttl() {
            return Err(invalid!(
                "this queue's key or its hash is set to expire, which would lose the job: \
                 PERSIST it, and limit a job's life with DQ.PUSH's TTL"
            ));
        }
        Ok(())
    }

    /// Applies a push that was admitted. `payload` is the argument that it carries.
    pub fn push(&mut self, row: &Row, push: Push, payload: &Str) -> Option<Pushed> {
        let mut entry = row.entry(self.now);
        entry.payload_argument = Some(payload);
        let resolved = entry.job.as_mut().is_some_and(|job| self.rules.resolve(job));
        let pushed = self.rules.push(&mut entry.job, push);
        let may_have_changed = match pushed {
            Some(pushed) => pushed.outcome != Outcome::Kept,
            // It may have ended a series.
            None => row.exists() && push.is_series(),
        };
        if resolved || may_have_changed {
            self.save(entry);
        }
        pushed
    }

    pub fn cancel(&mut self, id: &Str) -> Option<State> {
        let row = self.row(id.clone());
        let mut entry = row.entry(self.now);
        let state = self.rules.state_for_cancel(&entry.job.take()?);
        self.save(entry);
        Some(state)
    }

    /// Passes if there is no `etag` to compare.
    pub fn check_etag(&self, id: &Str, etag: Option<&Str>) -> Result<()> {
        let Some(etag) = etag else { return Ok(()) };
        let is_match =
            self.row(id.clone()).job(self.now).is_some_and(|job| job.get_etag() == **etag);
        if is_match { Ok(()) } else { Err(Error::Conflict) }
    }

    /// Returns the state that the job was found in. Only `force` takes a job from its holder.
    pub fn promote_job(&mut self, id: &Str, force: bool) -> Option<State> {
        let row = self.row(id.clone());
        let mut entry = row.entry(self.now);
        let job = entry.job.as_mut()?;
        let found = job.stored_state.state(self.now);
        if found == State::Delayed || force && found == State::Leased {
            self.rules.promote(job);
            self.save(entry);
        }
        Some(found)
    }

    /// Returns the state that the job was found in. Only `force` takes a job from its holder, or runs a
    /// retained one again.
    pub fn reschedule(&mut self, id: &Str, due: Timestamp, force: bool) -> Result<Option<State>> {
        self.check_keys_last()?;
        let now = self.now;
        let row = self.row(id.clone());
        let mut entry = row.entry(now);
        let Some(job) = &mut entry.job else { return Ok(None) };
        self.rules.resolve(job);
        let found = job.stored_state.state(now);
        let is_allowed = match found {
            State::Leased => force,
            State::Done => force && job.is_retained(),
            _ => true,
        };
        if is_allowed {
            job.restart(StoredState::Waiting(due.max(Timestamp::EARLIEST)), now);
            self.save(entry);
        }
        Ok(Some(found))
    }
}
