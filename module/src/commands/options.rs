//! Reads a command's options by its grammar, the same list that gives redis-cli its hints.
//!
//! Keywords take any letter case, and options any order. Each may be given once, and of the
//! alternatives in a `one_of` only one.

use std::ffi::CStr;
use std::ops::Deref;

use smallvec::SmallVec;

use crate::error::{Error, Result, invalid};
use crate::host::{Arg, ArgKind, Str, quote};
use crate::queue::parse::{Parsed, count};

/// The options that a command was given. `A` is an argument.
pub struct Options<'a, A = Str>(SmallVec<Given<'a, A>, 4>);

struct Given<'a, A> {
    keyword: &'static CStr,
    /// The name of the `one_of` that it is an alternative of.
    choice: Option<&'static CStr>,
    values: &'a [A],
}

impl<'a, A: Deref<Target = [u8]>> Options<'a, A> {
    /// `hint` ends the error for an unknown option.
    pub fn parse(mut args: &'a [A], grammar: &'static [Arg], hint: &str) -> Result<Self> {
        let mut all: SmallVec<Given<A>, 4> = SmallVec::new();
        while let Some(word) = args.split_off_first() {
            let word: &[u8] = word;
            let (option, choice) =
                find(grammar, word, None).ok_or_else(|| unknown(word, grammar, hint))?;
            let keyword = keyword(option);
            for earlier in &all {
                if earlier.keyword == keyword {
                    return Err(invalid!("{} is repeated: give it once", name(option)));
                }
                if choice.is_some() && earlier.choice == choice {
                    return Err(conflict(&earlier.keyword.to_string_lossy(), name(option)));
                }
            }
            let count = match option.kind {
                _ if option.is_repeated => args.len(),
                ArgKind::Keyword => 0,
                ArgKind::AllOf => match option.parts {
                    [_, item] if item.is_repeated => {
                        split_off_count(&mut args, name(option), item.parts.len())?
                    }
                    parts => parts.len(),
                },
                _ => 1,
            };
            let values = args.split_off(..count).ok_or_else(|| match count {
                1 => invalid!("{} needs a value after it", name(option)),
                _ => invalid!("{} needs {count} values after it", name(option)),
            })?;
            all.push(Given { keyword, choice, values });
        }
        Ok(Self(all))
    }

    /// The arguments after the option's keyword, if it was given.
    #[inline(always)]
    pub fn values(&self, option: &Arg) -> Option<&'a [A]> {
        self.0.iter().find(|given| given.keyword == keyword(option)).map(|given| given.values)
    }

    #[inline(always)]
    pub fn has(&self, option: &Arg) -> bool {
        self.values(option).is_some()
    }

    /// The option's value as it was sent.
    #[inline(always)]
    pub fn raw(&self, option: &Arg) -> Option<&'a A> {
        self.values(option)?.first()
    }

    #[inline(always)]
    pub fn get<T>(
        &self,
        option: &Arg,
        parse: impl FnOnce(&'a [u8]) -> Parsed<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.raw(option) else { return Ok(None) };
        parse(value).map(Some).map_err(|reason| reject_value(name(option), value, reason))
    }
}

/// For a list that starts with its count of items, each of `item_width` arguments. Returns how many
/// arguments follow that count.
pub fn split_off_count<A: Deref<Target = [u8]>>(
    args: &mut &[A],
    name: &str,
    item_width: usize,
) -> Result<usize> {
    let word = args.split_off_first().map_or(&[][..], |word| word);
    let item_count =
        count(word).map_err(|_| reject_value(name, word, "takes the count of its items first"))?;
    Ok((item_count as usize).saturating_mul(item_width))
}

pub fn parse_argument<'a, T>(
    name: &str,
    value: &'a [u8],
    parse: impl FnOnce(&'a [u8]) -> Parsed<T>,
) -> Result<T> {
    parse(value).map_err(|reason| reject_value(name, value, reason))
}

/// `reason` continues a sentence that starts with the argument's name.
#[cold]
pub fn reject_value(name: &str, value: &[u8], reason: &str) -> Error {
    invalid!("{name} {reason} (got {})", quote(value))
}

pub fn conflict(one: &str, other: &str) -> Error {
    invalid!("{one} and {other} conflict: give only one of them")
}

fn keyword(option: &Arg) -> &'static CStr {
    option.token.expect("an option starts with a keyword")
}

pub fn name(option: &Arg) -> &'static str {
    keyword(option).to_str().expect("keywords are ASCII")
}

/// The option that `word` starts, and the `one_of` that it is an alternative of.
fn find(
    grammar: &'static [Arg],
    word: &[u8],
    choice: Option<&'static CStr>,
) -> Option<(&'static Arg, Option<&'static CStr>)> {
    grammar.iter().find_map(|arg| match (arg.token, arg.kind) {
        (Some(token), _) => word.eq_ignore_ascii_case(token.to_bytes()).then_some((arg, choice)),
        (None, ArgKind::OneOf) => find(arg.parts, word, Some(arg.name)),
        // In an alternative such as `CRON expression [TZ zone]`, the first part stands for all.
        (None, _) => {
            let (first, rest) = arg.parts.split_at_checked(1)?;
            find(first, word, choice).or_else(|| find(rest, word, None))
        }
    })
}

fn unknown(word: &[u8], grammar: &[Arg], hint: &str) -> Error {
    let usage = match grammar.split_last() {
        // An option that takes all the remaining arguments has to come last.
        Some((last, others @ [_, ..])) if last.is_repeated => {
            format!("{}, and last {}", alternatives(others), name(last))
        }
        _ => alternatives(grammar),
    };
    invalid!("unknown option {}: use {usage}{hint}", quote(word))
}

/// The grammar's keywords, as in "A, B or C".
pub fn alternatives(grammar: &[Arg]) -> String {
    fn names(grammar: &[Arg]) -> Vec<&'static str> {
        let own = |arg: &Arg| if arg.token.is_some() { vec![name(arg)] } else { names(arg.parts) };
        grammar.iter().flat_map(own).collect()
    }
    match names(grammar).split_last() {
        Some((last, [])) => (*last).into(),
        Some((last, others)) => format!("{} or {last}", others.join(", ")),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAST: Arg = Arg::keyword(c"FAST");
    const SIZE: Arg = Arg::integer(c"n").after(c"SIZE");
    const UNIT: Arg = Arg::text(c"unit").after(c"UNIT");
    const PAIR: Arg = Arg::all_of(c"pair", &[Arg::text(c"a"), Arg::text(c"b")]).after(c"PAIR");
    const REST: Arg = Arg::key().after(c"REST").repeated();
    const GRAMMAR: &[Arg] = &[
        Arg::one_of(c"how", &[FAST, Arg::all_of(c"sized", &[SIZE, UNIT])]),
        Arg::splice(&[PAIR]),
        REST,
    ];

    fn words(line: &str) -> Vec<&[u8]> {
        line.split(' ').map(str::as_bytes).collect()
    }

    #[test]
    fn options_come_in_any_order_and_case_and_a_value_is_never_a_keyword() {
        let args = words("unit FAST Pair SIZE y size 7 rest FAST z");
        let options = Options::parse(&args, GRAMMAR, "").unwrap();
        assert_eq!(options.get(&SIZE, count), Ok(Some(7)));
        assert_eq!(options.raw(&UNIT), Some(&&b"FAST"[..]));
        assert_eq!(options.values(&PAIR).unwrap(), words("SIZE y"));
        assert_eq!(options.values(&REST).unwrap(), words("FAST z"));
        assert!(!options.has(&FAST));
    }

    #[test]
    fn an_error_names_the_option() {
        for (line, expected) in [
            (
                "slow\n",
                "ERR unknown option 'slow\\n': use FAST, SIZE, UNIT or PAIR, and last REST!",
            ),
            ("fast FAST", "ERR FAST is repeated: give it once"),
            ("size 1 fast", "ERR SIZE and FAST conflict: give only one of them"),
            ("size", "ERR SIZE needs a value after it"),
            ("pair x", "ERR PAIR needs 2 values after it"),
            ("size big", "ERR SIZE takes a whole number, 0 or more (got 'big')"),
        ] {
            let args = words(line);
            let size =
                Options::parse(&args, GRAMMAR, "!").and_then(|given| given.get(&SIZE, count));
            assert_eq!(size.unwrap_err().to_string(), expected);
        }
    }
}
