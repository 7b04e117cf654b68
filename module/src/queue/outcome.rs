//! Records a failure or a finish in a job's history.

use super::{
    Failure, Finish, FinishKind, History, Job, MAX_FAILURE_COUNT, Millis, Now, Payload, Run,
    StoredState, Timestamp,
};

const MAX_ERROR_BYTES: usize = 512;
pub const MAX_HOLDER_BYTES: usize = 64;

/// At most `max_length` bytes, and no part of a UTF-8 character.
fn truncate(bytes: &[u8], max_length: usize) -> &[u8] {
    match str::from_utf8(bytes) {
        Ok(text) => &bytes[..text.floor_char_boundary(max_length)],
        Err(_) => &bytes[..bytes.len().min(max_length)],
    }
}

impl<'a> Job<'a> {
    pub fn get_failures(&self) -> &[Failure<'a>] {
        self.history.as_ref().map_or(&[], |history| &history.failures)
    }

    pub fn get_finish(&self) -> Option<Finish> {
        self.history.as_ref()?.finish
    }

    pub fn is_retained(&self) -> bool {
        self.get_finish().is_some_and(|finish| finish.kind == FinishKind::Retained)
    }

    pub fn add_failure(&mut self, failure: Failure<'a>) {
        let failures = &mut self.history.get_or_insert_default().failures;
        failures.drain(..failures.len().saturating_sub(MAX_FAILURE_COUNT - 1));
        failures.push(Failure {
            holder: &failure.holder[..failure.holder.len().min(MAX_HOLDER_BYTES)],
            error: truncate(failure.error, MAX_ERROR_BYTES),
            ..failure
        });
    }

    /// Adds a failure of the current delivery, if there is one.
    pub fn record_failure(&mut self, time: Timestamp, error: &'a [u8]) {
        let holder = self.token.and(self.holder).map_or(&[][..], |holder| holder.name);
        self.add_failure(Failure { attempt: self.attempts, time, holder, error });
    }

    /// Becomes `next`, and keeps its failures.
    pub fn continue_as(&mut self, next: Self) {
        let mut history = std::mem::replace(self, next).history;
        history.iter_mut().for_each(|history| history.finish = None);
        self.history = history.filter(|history| !history.failures.is_empty());
    }

    /// Keeps an acked job whole for `retention`.
    pub fn retain(&mut self, retention: Millis, now: Now) {
        self.stored_state = StoredState::Done(now.after(retention));
        (self.token, self.ended_leases) = (None, 0);
        self.membership.iter_mut().for_each(|membership| membership.has_permit = false);
        self.history.get_or_insert_default().finish =
            Some(Finish { time: now.timestamp(), kind: FinishKind::Retained });
    }

    /// What stays of a job that is over: its id, while UNIQUE remembers that.
    #[inline]
    pub fn to_remembered_id(&self, now: Now) -> Option<Self> {
        let end = self.remembered_until(now)?;
        let (time, kind) = match self.stored_state {
            StoredState::Done(_) if !self.is_retained() => return Some(self.clone()),
            StoredState::Dead(time) => (time, FinishKind::Dropped),
            _ => (self.get_finish().map_or(now.timestamp(), |it| it.time), FinishKind::Acked),
        };
        let history = History { failures: Vec::new(), finish: Some(Finish { time, kind }) };
        Some(Self {
            attempts: self.attempts,
            history: Some(Box::new(history)),
            ..Self::new(StoredState::Done(end), Run::plain(Payload::Id))
        })
    }
}
