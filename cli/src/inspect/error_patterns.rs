//! Finds the variants of one error, such as `order 48001 not found`, and describes them as a glob.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::range::Range;

/// A noncharacter, which Unicode reserves for a program's own use.
pub const WILDCARD: char = '\u{FFFF}';
/// A token with digits becomes a wildcard once it has this many values, and any other word at this.
const MIN_NUMBER_VARIANTS: usize = 5;
const MIN_WORD_VARIANTS: usize = 12;
/// Up to this many HTTP status codes stay apart.
const MAX_STATUS_COUNT: usize = 30;
/// A pattern with fewer letters would match unrelated errors.
const MIN_LETTER_COUNT: usize = 3;
const MAX_WORD_COUNT: usize = 30;

/// An error's text, in which a wildcard matches any text. The empty one is for jobs with no error.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ErrorPattern(pub String);

impl ErrorPattern {
    /// `error` with a wildcard for each token that has a digit, other than an HTTP status code.
    pub fn without_numbers(error: &str) -> Self {
        let numbers = find_numbers(error).into_iter().filter(|&token| !is_status(&error[token]));
        Self(replace_tokens(error, numbers))
    }

    /// Whether each wildcard stands for a part of one word in `error`, which it matches.
    pub fn has_variant(&self, error: &str) -> bool {
        let count_spaces = |text: &str| text.bytes().filter(|&byte| byte == b' ').count();
        count_spaces(&self.0) == count_spaces(error)
    }

    pub fn matches(&self, error: &str) -> bool {
        let mut literals = self.0.split(WILDCARD);
        let Some(rest) = literals.next().and_then(|first| error.strip_prefix(first)) else {
            return false;
        };
        let Some(last) = literals.next_back() else { return rest.is_empty() };
        let skip_past = |rest: &'_ str, literal| Some(rest.find(literal)? + str::len(literal));
        let Some(mut middle) = rest.strip_suffix(last) else { return false };
        literals
            .all(|literal| skip_past(middle, literal).map(|end| middle = &middle[end..]).is_some())
    }

    /// In the syntax of `--error`. `None` if the error had bytes that are not UTF-8, and so unknown, or
    /// if it is too long for a glob.
    pub fn to_glob(&self) -> Option<String> {
        let escape = |letter| match letter {
            WILDCARD => [None, Some('*')],
            _ => ["*?[]\\".contains(letter).then_some('\\'), Some(letter)],
        };
        let is_known = !self.0.contains(char::REPLACEMENT_CHARACTER);
        let glob = is_known.then(|| String::from_iter(self.0.chars().flat_map(escape).flatten()));
        glob.filter(|glob| glob.len() <= crate::parsers::MAX_NAME_BYTES)
    }
}

impl fmt::Display for ErrorPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.replace(WILDCARD, "*"))
    }
}

/// The patterns that have several of the distinct `errors` as variants, those with the most first.
pub fn find_patterns<'a>(errors: impl Iterator<Item = &'a str>) -> Vec<ErrorPattern> {
    let by_numbers = generalize_numbers(errors);
    let mut variant_counts = HashMap::<String, usize>::new();
    let mut context_counts = HashMap::<_, usize>::new();
    for text in by_numbers.keys() {
        for word in find_words(text) {
            *context_counts.entry(get_context(text, &word)).or_default() += 1;
        }
    }
    for (text, count) in &by_numbers {
        let varies = |word: &_| context_counts[&get_context(text, word)] >= MIN_WORD_VARIANTS;
        let word = find_words(text).into_iter().find(varies);
        *variant_counts.entry(replace_tokens(text, word)).or_default() += count;
    }
    let count_letters = |text: &str| text.chars().filter(|it| it.is_alphanumeric()).count();
    let mut patterns = Vec::from_iter(variant_counts);
    patterns.retain(|(text, count)| *count > 1 && count_letters(text) >= MIN_LETTER_COUNT);
    patterns.sort_unstable_by(|one, other| (other.1, &one.0).cmp(&(one.1, &other.0)));
    patterns.into_iter().map(|(text, _)| ErrorPattern(text)).collect()
}

/// Compares the errors that differ only in their numbers. Returns each result with its variant count.
fn generalize_numbers<'a>(errors: impl Iterator<Item = &'a str>) -> HashMap<String, usize> {
    let mut by_template = HashMap::<(String, usize), Vec<(&str, Vec<Range<usize>>)>>::new();
    for error in errors {
        let numbers = find_numbers(error);
        let template = (replace_tokens(error, numbers.iter().copied()), numbers.len());
        by_template.entry(template).or_default().push((error, numbers));
    }
    let mut variant_counts = HashMap::new();
    for ((_, number_count), variants) in by_template {
        let varies = Vec::from_iter((0..number_count).map(|index| {
            is_variable(variants.iter().map(|(error, numbers)| &error[numbers[index]]))
        }));
        for (error, numbers) in variants {
            let variables = numbers.into_iter().zip(&varies).filter(|(_, varies)| **varies);
            *variant_counts.entry(replace_tokens(error, variables.map(|it| it.0))).or_default() +=
                1;
        }
    }
    variant_counts
}

fn is_variable<'a>(mut values: impl Iterator<Item = &'a str>) -> bool {
    let mut distinct = HashSet::new();
    let has_many = values.any(|value| distinct.insert(value) && distinct.len() > MAX_STATUS_COUNT);
    has_many || distinct.len() >= MIN_NUMBER_VARIANTS && !distinct.into_iter().all(is_status)
}

fn is_status(token: &str) -> bool {
    token.parse().is_ok_and(|code: u16| (300..600).contains(&code))
}

/// The tokens that have a digit, such as `48001`, `30ms` or a UUID.
fn find_numbers(text: &str) -> Vec<Range<usize>> {
    let tokens =
        text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-_".contains(letter));
    tokens.filter(|token| has_digit(token)).filter_map(|token| text.substr_range(token)).collect()
}

/// The words without a digit, if the text has enough others to tell it from another error.
fn find_words(text: &str) -> Vec<Range<usize>> {
    let words = Vec::from_iter(text.split(' ').take(MAX_WORD_COUNT + 1));
    if !(3..=MAX_WORD_COUNT).contains(&words.len()) {
        return Vec::new();
    }
    words
        .into_iter()
        .filter(|word| !has_digit(word))
        .filter_map(|word| text.substr_range(word))
        .collect()
}

fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

fn get_context<'a>(text: &'a str, word: &Range<usize>) -> (&'a str, &'a str) {
    (&text[..word.start], &text[word.end..])
}

fn replace_tokens(text: &str, tokens: impl IntoIterator<Item = Range<usize>>) -> String {
    let (mut result, mut start) = (String::with_capacity(text.len()), 0);
    for token in tokens {
        result.push_str(&text[start..token.start]);
        result.push(WILDCARD);
        start = token.end;
    }
    result + &text[start..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_globs(errors: impl Iterator<Item = String>) -> Vec<String> {
        let errors = Vec::from_iter(errors);
        let patterns = find_patterns(errors.iter().map(String::as_str));
        assert!(patterns.iter().all(|it| errors.iter().any(|error| it.matches(error))));
        patterns.iter().filter_map(ErrorPattern::to_glob).collect()
    }

    #[test]
    fn ids_and_names_become_wildcards_and_status_codes_do_not() {
        let orders = (0..97).map(|id| format!("order[{id}] got {}", [410, 503][id % 2]));
        assert_eq!(find_globs(orders), [r"order\[*\] got 410", r"order\[*\] got 503"]);
        assert_eq!(find_globs(('a'..='z').map(|name| format!("no user {name}"))), ["no user *"]);
        assert!(find_globs((400..412).map(|status| format!("HTTP {status}"))).is_empty());
        assert!(find_globs((0..99).map(|id| id.to_string())).is_empty());
    }

    #[test]
    fn literals_match_in_order_without_overlap() {
        let pattern = ErrorPattern::without_numbers("ab 1 ba 2 b");
        let results = ["ab  ba  b", "ab x ba y ba z b", "ab ba b", "ab 1 ba 2 bc"]
            .map(|it| pattern.matches(it));
        assert_eq!(results, [true, true, false, false]);
    }
}
