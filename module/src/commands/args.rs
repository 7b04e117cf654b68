//! Arguments that several commands take.

use smallvec::SmallVec;

use super::options::{Options, alternatives};
use crate::error::{Error, Result, invalid};
use crate::host::{Arg, Str, quote};
use crate::queue::{Now, Receipt, State, Timestamp, Timing, parse};
use crate::store::MAX_JOBS;

pub fn receipt(arg: &Str) -> Result<Receipt<'_>> {
    Receipt::parse(arg).ok_or_else(|| {
        invalid!(
            "{} is not a receipt: give the third item of the job from DQ.POP, not its id",
            quote(arg)
        )
    })
}

pub fn receipts(args: &[Str]) -> Result<SmallVec<Receipt<'_>, 4>> {
    args.iter().map(receipt).collect()
}

pub const STATE: Arg = Arg::one_of(c"state", &STATES);

const STATES: [Arg; State::ALL.len()] = {
    let mut keywords = [Arg::keyword(c""); State::ALL.len()];
    let mut index = 0;
    while index < keywords.len() {
        keywords[index] = Arg::keyword(State::ALL[index].name());
        index += 1;
    }
    keywords
};

/// `grammar` lists the accepted words, for the error.
pub fn parse_state(arg: &[u8], grammar: &[Arg]) -> Result<State> {
    let state = State::ALL.into_iter().find(|it| arg.eq_ignore_ascii_case(it.name().to_bytes()));
    state
        .ok_or_else(|| invalid!("invalid state {}: expected {}", quote(arg), alternatives(grammar)))
}

pub fn invalid_cursor(arg: &[u8]) -> Error {
    invalid!("invalid cursor {}: expected 0, or the cursor of the previous reply", quote(arg))
}

const DELAY: Arg = Arg::text(c"duration").after(c"DELAY");
const AT: Arg = Arg::text(c"time").after(c"AT");
pub const WHEN: Arg = Arg::one_of(c"when", &[DELAY, AT]);

/// The due time that [`WHEN`] gives.
pub fn due(options: &Options, now: Now) -> Result<Option<(Timestamp, Timing)>> {
    Ok(match options.get(&DELAY, parse::delay)? {
        Some(delay) => Some((now.after(delay), Timing::Delay)),
        None => options.get(&AT, |time| parse::time(time, now))?.map(|time| (time, Timing::At)),
    })
}

pub const CURSOR: Arg = Arg::text(c"cursor");
pub const MATCH: Arg = Arg::text(c"pattern").after(c"MATCH").optional();
pub const COUNT_HINT: Arg = Arg::integer(c"count").after(c"COUNT").optional();

/// How many items one call of a scan looks at.
pub fn count_hint(options: &Options) -> Result<usize> {
    Ok(options
        .get(&COUNT_HINT, parse::positive_count)?
        .map_or(100, |count| MAX_JOBS.min(count as usize)))
}

pub const IF_MATCH: Arg = Arg::text(c"etag").after(c"IFMATCH").optional();
pub const FORCE: Arg = Arg::keyword(c"FORCE").optional();

pub const IDS: Arg = Arg::text(c"id").after(c"IDS").repeated();

pub fn ids<'a>(options: &Options<'a>) -> Result<Option<&'a [Str]>> {
    match options.values(&IDS) {
        Some([]) => Err(invalid!("IDS needs at least one id after it")),
        ids => Ok(ids),
    }
}
