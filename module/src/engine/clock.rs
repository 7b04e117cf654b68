//! The wall clock, and a time scale for maintenance that never goes back.

use std::cell::Cell;
use std::ops::Add;
use std::time::SystemTime;

use crate::queue::{Millis, Now, Timestamp};

/// A wall-clock time plus all backward jumps so far. So a jump delays no maintenance task, and
/// none has to be rescheduled. A task that runs early for it finds nothing to do.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(u64);

impl Deadline {
    pub const AT_ONCE: Self = Self(0);
}

impl Add<Millis> for Deadline {
    type Output = Self;

    fn add(self, duration: Millis) -> Self {
        Self(self.0.saturating_add(duration.0))
    }
}

#[derive(Default)]
pub struct Clock {
    last_millis: Cell<u64>,
    backward_jumps: Cell<Millis>,
}

impl Clock {
    /// Returns the time, and whether it is earlier than the previous reading.
    pub(super) fn read(&self) -> (Now, bool) {
        let now = Now::from(SystemTime::now());
        let jump = Timestamp(self.last_millis.replace(now.timestamp().0)).since(now.timestamp());
        self.backward_jumps.update(|sum| Millis(sum.0 + jump.0));
        (now, jump > Millis::ZERO)
    }

    pub fn to_deadline(&self, time: Timestamp) -> Deadline {
        Deadline(time.0) + self.backward_jumps.get()
    }

    pub fn to_timestamp(&self, deadline: Deadline) -> Timestamp {
        Timestamp(deadline.0) - self.backward_jumps.get()
    }
}
