//! A job's etag: a hash of all that a user could have based a decision on.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;

use super::receipt::write_hex;
use super::{Job, Run, StoredState, Timestamp};

impl Job<'_> {
    /// It does not change when a lease is renewed, or as the job moves up in its group.
    pub fn get_etag(&self) -> [u8; 16] {
        let mut hasher = FixedState::default().build_hasher();
        let state = match self.stored_state {
            StoredState::Held(due) => StoredState::Waiting(due),
            StoredState::Leased(_) => StoredState::Leased(Timestamp::AT_ONCE),
            other => other,
        };
        (state, self.attempts, self.token, self.error).hash(&mut hasher);
        hash_run(&self.run, &mut hasher);
        if let Some(push) = &self.deferred {
            push.due.hash(&mut hasher);
            hash_run(&push.run, &mut hasher);
        }
        let mut etag = [0; 16];
        write_hex(hasher.finish(), &mut etag);
        etag
    }
}

fn hash_run(run: &Run, hasher: &mut impl Hasher) {
    (run.payload, run.revision, run.group, run.headers, run.options()).hash(hasher);
    run.policy.as_ref().map(|policy| policy.series_start).hash(hasher);
}
