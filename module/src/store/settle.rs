//! ACK, NACK and EXTEND: what the holder of a receipt can do. A stale receipt changes nothing.

use super::entry::{Entry, Row};
use super::{Store, score};
use crate::host::Str;
use crate::queue::{Millis, Nack, Now, Receipt, State, StoredState};

fn settling<'a>(row: &'a Row, receipt: &Receipt, now: Now) -> Option<Entry<'a>> {
    let entry = row.entry(now);
    (entry.job.as_ref()?.token == Some(receipt.token)).then_some(entry)
}

impl Store<'_> {
    pub fn ack(&mut self, receipt: &Receipt) -> bool {
        let row = self.row(Str::new(receipt.id));
        let Some(mut entry) = settling(&row, receipt, self.now) else { return false };
        self.rules.ack(&mut entry.job);
        self.save(entry);
        true
    }

    /// Returns the job's new state.
    pub fn nack(&mut self, receipt: &Receipt, nack: Nack) -> Option<StoredState> {
        let row = self.row(Str::new(receipt.id));
        let mut entry = settling(&row, receipt, self.now)?;
        let job = entry.job.as_mut()?;
        self.rules.nack(job, nack);
        let state = self.save(entry);
        if !self.settings.has_group_limits() {
            return state;
        }
        // Its group's pause or rate may hold it.
        self.balance_groups();
        self.keys.score(&row.id).map(score::stored_state)
    }

    pub fn extend(&mut self, receipt: &Receipt, lease: Millis) -> bool {
        let row = self.row(Str::new(receipt.id));
        let Some(mut entry) = settling(&row, receipt, self.now) else { return false };
        let Some(job) = &mut entry.job else { return false };
        if job.stored_state.state(self.now) != State::Leased && self.free_leases() == 0 {
            return false;
        }
        self.rules.extend(job, lease);
        self.save(entry);
        true
    }
}
