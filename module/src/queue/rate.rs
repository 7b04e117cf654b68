//! Limits deliveries with the generic cell rate algorithm (GCRA).
//!
//! It keeps one time: that of the next token. A delivery needs a token whose time has come, and
//! moves the next one on by the spacing, which at 100 a second is 10 ms. Unused tokens accumulate
//! only up to the burst and 10 ms more, which lets a late timer catch up.

use std::fmt;
use std::num::NonZeroU64;
use std::time::Duration;

use super::parse::{self, Parsed};
use super::{Millis, Now, Timestamp};
use jiff::fmt::friendly::{Spacing, SpanPrinter};

/// How far in the past the next token can be, beyond the burst.
const TOLERANCE_NANOS: u64 = 10_000_000;

/// `count` deliveries in each `period`, evenly spaced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub count: NonZeroU64,
    pub period: Millis,
    /// Since 1970. In nanoseconds, as tokens can be much less than a millisecond apart.
    pub next_token_nanos: u64,
}

impl Rate {
    /// In a group's overrides, it lifts the queue's `grouprate`.
    pub const UNLIMITED: Self =
        Self { count: NonZeroU64::MAX, period: Millis(1), next_token_nanos: 0 };

    pub fn parse(bytes: &[u8]) -> Parsed<Self> {
        const FORM: &str = "takes a count above zero and a period with a unit, such as 100/1s";
        let (count, period) =
            parse::text(bytes).and_then(|text| text.split_once('/')).ok_or(FORM)?;
        let count = count.trim().parse().map_err(|_| FORM)?;
        // `100/s` leaves out the 1. `100/60` could mean seconds or milliseconds.
        let one = if period.trim().starts_with(char::is_alphabetic) { "1" } else { "" };
        if !period.contains(char::is_alphabetic) {
            return Err(FORM);
        }
        let period = parse::positive_duration(format!("{one}{period}").as_bytes())?;
        Ok(Self { count, period, next_token_nanos: 0 })
    }

    /// This pace, counted from the last delivery under `old`: a change grants no extra token.
    pub fn following(self, old: &Self) -> Self {
        let Some(last_token) = old.next_token_nanos.checked_sub(old.spacing()) else { return self };
        Self { next_token_nanos: last_token.saturating_add(self.spacing()), ..self }
    }

    /// The next token is at most one spacing away, unless the clock has stepped back. Then this
    /// brings it back too, and returns true.
    pub fn follow_clock(&mut self, now: Now) -> bool {
        let latest = (now.micros * 1000).saturating_add(self.spacing());
        let is_ahead = self.next_token_nanos > latest;
        self.next_token_nanos = self.next_token_nanos.min(latest);
        is_ahead
    }

    fn spacing(&self) -> u64 {
        self.period.0.saturating_mul(1_000_000).div_ceil(self.count.get()).max(1)
    }

    /// How long tokens accumulate.
    fn get_window_nanos(&self, burst: u64) -> u64 {
        (burst - 1).saturating_mul(self.spacing()).saturating_add(TOLERANCE_NANOS - 1)
    }

    fn get_oldest_token(&self, now: Now, burst: u64) -> u64 {
        self.next_token_nanos.max((now.micros * 1000).saturating_sub(self.get_window_nanos(burst)))
    }

    /// How many jobs may be delivered now.
    pub fn count_tokens(&self, now: Now, burst: u64) -> u64 {
        let age = (now.micros * 1000).checked_sub(self.get_oldest_token(now, burst));
        age.map_or(0, |age| age / self.spacing() + 1)
    }

    pub fn spend_tokens(&mut self, count: u64, now: Now, burst: u64) {
        self.next_token_nanos =
            self.get_oldest_token(now, burst).saturating_add(count.saturating_mul(self.spacing()));
    }

    /// When there is at least one token.
    pub fn get_first_token_time(&self) -> Timestamp {
        to_timestamp(self.next_token_nanos)
    }

    /// When there is one token more than now. `None` if no more can accumulate.
    pub fn get_next_token_time(&self, now: Now, burst: u64) -> Option<Timestamp> {
        let offset = self.count_tokens(now, burst).saturating_mul(self.spacing());
        let time = self.get_oldest_token(now, burst).saturating_add(offset);
        (offset <= self.get_window_nanos(burst)).then(|| to_timestamp(time))
    }

    /// From this time on, it allows as much as if nothing had ever been delivered.
    pub fn get_expiry(&self, burst: u64) -> Timestamp {
        to_timestamp(self.next_token_nanos.saturating_add(self.get_window_nanos(burst)))
    }
}

fn to_timestamp(nanos: u64) -> Timestamp {
    Timestamp(nanos.div_ceil(1_000_000))
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let printer = SpanPrinter::new().spacing(Spacing::None);
        let period = printer.unsigned_duration_to_string(&Duration::from_millis(self.period.0));
        write!(f, "{}/{period}", self.count)
    }
}
