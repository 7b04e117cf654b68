//! Patterns as in KEYS and SCAN: `*`, `?`, `[a-c]`, `[^a]`, and `\` before a byte that stands for
//! itself. The server keeps its own matcher from modules.

use super::parse::Parsed;

/// Matching can take the pattern's length times the text's.
const MAX_PATTERN: usize = 1024;

#[derive(Clone, Copy)]
pub struct Glob<'a>(&'a [u8]);

impl<'a> Glob<'a> {
    pub fn count_bytes(self) -> usize {
        self.0.len()
    }

    pub fn parse(pattern: &'a [u8]) -> Parsed<Self> {
        if pattern.len() > MAX_PATTERN {
            Err("takes at most 1024 bytes")
        } else {
            Ok(Self(pattern))
        }
    }

    /// Also says how many bytes of the pattern it went through, for the caller's budget.
    pub fn matches(self, mut text: &[u8]) -> (bool, usize) {
        let (mut pattern, mut work) = (self.0, 0);
        // Only the last star ever needs to take more, so there is no deeper backtracking.
        let mut after_star = None;
        loop {
            if let [b'*', rest @ ..] = pattern {
                (pattern, after_star) = (rest, Some((rest, text)));
                work += 1;
                continue;
            }
            let [byte, text_left @ ..] = text else { return (pattern.is_empty(), work) };
            let (is_match, pattern_left) = match_one(pattern, *byte);
            work += 1 + pattern.len() - pattern_left.len();
            match after_star {
                _ if is_match => (pattern, text) = (pattern_left, text_left),
                Some(([], _)) => return (true, work),
                Some((rest, [_, later @ ..])) => {
                    (pattern, text, after_star) = (rest, later, Some((rest, later)));
                }
                _ => return (false, work),
            }
        }
    }
}

/// Whether the pattern's first item takes the byte, and the pattern after that item.
fn match_one(pattern: &[u8], byte: u8) -> (bool, &[u8]) {
    match pattern {
        [] => (false, pattern),
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (is_in, rest) = match_class(class, byte);
            (!is_in, rest)
        }
        [b'[', class @ ..] => match_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    }
}

fn match_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut is_in = false;
    loop {
        let (from, to, rest) = match class {
            [] => return (is_in, class),
            [b']', rest @ ..] => return (is_in, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        is_in |= (*from..=*to).contains(&byte);
        class = rest;
    }
}
