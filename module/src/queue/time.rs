//! Moments and durations, in whole milliseconds. Sums and differences saturate.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

/// A length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Millis(pub u64);

impl Millis {
    pub const ZERO: Self = Self(0);

    pub const fn years(years: u64) -> Self {
        Self(years * 31_557_600_000)
    }
}

/// A moment, as milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// For a deadline that has always come.
    pub const AT_ONCE: Self = Self(0);
    pub const NEVER: Self = Self(u64::MAX);
    /// Every earlier due time counts as this one, since a lower score would read as seconds.
    pub const EARLIEST: Self = Self(100_000_000_000);
    /// The lowest number that is a Unix timestamp.
    pub const LOWEST_NUMBER: f64 = 1e9;

    /// Reads a Unix timestamp in seconds or in milliseconds, rounding up.
    pub fn from_number(number: f64) -> Self {
        if number < Self::LOWEST_NUMBER {
            Self::EARLIEST
        } else if number < Self::EARLIEST.0 as f64 {
            // Rounding the product up would turn the float nearest to x.123 into 124 ms.
            let nearest = (number * 1000.0).round();
            Self(nearest as u64 + u64::from(nearest / 1000.0 < number))
        } else {
            Self(number.ceil() as u64)
        }
    }

    pub fn since(self, earlier: Self) -> Millis {
        Millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Millis> for Timestamp {
    type Output = Self;

    fn add(self, duration: Millis) -> Self {
        Self(self.0.saturating_add(duration.0))
    }
}

impl Sub<Millis> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Millis) -> Self {
        Self(self.0.saturating_sub(duration.0))
    }
}

impl From<Timestamp> for SystemTime {
    fn from(moment: Timestamp) -> Self {
        Self::UNIX_EPOCH + Duration::from_millis(moment.0)
    }
}

/// A reading of the wall clock.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub micros: u64,
}

impl Now {
    /// Rounded down: what is due by this has really come.
    pub fn timestamp(self) -> Timestamp {
        Timestamp(self.micros / 1000)
    }

    /// `None` for a score too low to be a time, which says nothing of how long its job waited.
    pub fn micros_since_due(self, due: Timestamp) -> Option<u64> {
        (due > Timestamp::EARLIEST).then(|| self.micros.saturating_sub(due.0 * 1000))
    }

    /// Counts from the clock rounded up, so that a delay is never short.
    pub fn after(self, delay: Millis) -> Timestamp {
        match delay {
            Millis::ZERO => self.timestamp(),
            _ => Timestamp(self.micros.div_ceil(1000)) + delay,
        }
    }
}

impl From<SystemTime> for Now {
    fn from(time: SystemTime) -> Self {
        let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self { micros: since_1970.as_micros() as u64 }
    }
}
