//! The head of a group's index. Every operation on a job rewrites it, so what each group needs is
//! in postcard, the quickest to read and write. That alone is format 2. In format 3,
//! [tagged fields](super::fields) follow it, for what only some groups need.

use serde::{Deserialize, Serialize};

use super::fields::Value::{Bytes, Number};
use super::fields::{self, Writer, skip};
use crate::queue::{Position, Section, Timestamp};
use crate::store::tree::{Page, Tree};

const FIXED_VERSION: u8 = 2;
const TAGGED_VERSION: u8 = 3;

const NEXT_TOKEN: u32 = 1;
/// Each time must come before its number, and the length before the root.
const TIMER_TIME: u32 = 2;
const TIMER_NUMBER: u32 = 3;
const BACKLOG_TIME: u32 = 4;
const BACKLOG_NUMBER: u32 = 5;
const HELD_RETRY_LEN: u32 = 6;
const HELD_RETRY_ROOT: u32 = 7;
const WRITTEN_AT: u32 = 8;
const RETAINED_LEN: u32 = 9;
const RETAINED_ROOT: u32 = 10;
/// Each with the fields of its length and its root.
const TAGGED_SECTIONS: [(Section, u32, u32); 2] = [
    (Section::HeldRetry, HELD_RETRY_LEN, HELD_RETRY_ROOT),
    (Section::Retained, RETAINED_LEN, RETAINED_ROOT),
];

/// A small index needs no other field.
#[derive(Default)]
pub struct Head {
    /// Jobs and pages are numbered from here. It is the clock in microseconds when the index was
    /// created, so a page with a lower number is left from an index that was damaged.
    pub first_number: u64,
    pub next_number: u64,
    /// Indexed by `Section as usize`.
    pub trees: [Tree; Section::ALL.len()],
    /// The state of the group's rate. Zero if it has none.
    pub next_token_nanos: u64,
    /// The group's entries in the directory of groups.
    pub timer: Option<Position>,
    pub backlog: Option<Position>,
    /// Only the directory has this.
    pub written_at: Option<Timestamp>,
}

impl Head {
    pub fn new(first_number: u64) -> Self {
        Self { first_number, next_number: first_number, ..Self::default() }
    }

    pub fn has_items(&self) -> bool {
        self.trees.iter().any(|tree| !tree.root.is_empty())
    }

    /// Other than retained ones.
    pub fn has_jobs(&self) -> bool {
        self.trees[..Section::Retained as usize].iter().any(|tree| !tree.root.is_empty())
    }

    pub fn has_limit_state(&self) -> bool {
        self.next_token_nanos > 0 || self.timer.is_some() || self.backlog.is_some()
    }
}

#[derive(Serialize, Deserialize)]
struct Fixed<'a> {
    version: u8,
    #[serde(with = "postcard::fixint::le")]
    first_number: u64,
    numbers_used: u64,
    /// The length and the root page of each of the first sections. An empty one has no bytes.
    #[serde(borrow)]
    trees: [(u64, &'a serde_bytes::Bytes); 6],
}

pub fn encode(head: &Head) -> Vec<u8> {
    let mut tagged_trees = TAGGED_SECTIONS
        .into_iter()
        .filter(|(section, ..)| !head.trees[*section as usize].root.is_empty())
        .peekable();
    let is_tagged =
        head.has_limit_state() || tagged_trees.peek().is_some() || head.written_at.is_some();
    let fixed = Fixed {
        version: if is_tagged { TAGGED_VERSION } else { FIXED_VERSION },
        first_number: head.first_number,
        numbers_used: head.next_number.wrapping_sub(head.first_number),
        trees: std::array::from_fn(|index| {
            (head.trees[index].len, head.trees[index].root.bytes().into())
        }),
    };
    let bytes = postcard::to_io(&fixed, Vec::with_capacity(768)).expect("memory takes any write");
    if !is_tagged {
        return bytes;
    }
    let mut out = Writer::after(bytes);
    out.number(NEXT_TOKEN, (head.next_token_nanos > 0).then_some(head.next_token_nanos));
    out.number(TIMER_TIME, head.timer.map(|it| it.time.0));
    out.number(TIMER_NUMBER, head.timer.map(|it| it.number));
    out.number(BACKLOG_TIME, head.backlog.map(|it| it.time.0));
    out.number(BACKLOG_NUMBER, head.backlog.map(|it| it.number));
    out.number(WRITTEN_AT, head.written_at.map(|time| time.0));
    for (section, length_field, root_field) in tagged_trees {
        out.number(length_field, head.trees[section as usize].len);
        out.bytes(root_field, head.trees[section as usize].root.bytes());
    }
    out.finish()
}

pub fn decode(bytes: &[u8]) -> Option<Head> {
    let (fixed, rest): (Fixed, _) = postcard::take_from_bytes(bytes).ok()?;
    let mut head = Head::new(fixed.first_number);
    head.next_number = fixed.first_number.wrapping_add(fixed.numbers_used);
    for (tree, (len, root)) in head.trees.iter_mut().zip(fixed.trees) {
        if !root.is_empty() {
            *tree = Tree { len, root: Page::read(root)? };
        }
    }
    match (fixed.version, rest) {
        (FIXED_VERSION, []) => {}
        (TAGGED_VERSION, _) => decode_fields(rest, &mut head)?,
        _ => return None,
    }
    Some(head)
}

fn decode_fields(bytes: &[u8], head: &mut Head) -> Option<()> {
    let mut len = 0;
    fields::read(bytes, |field| {
        match (field.number, field.value) {
            (NEXT_TOKEN, Number(nanos)) => head.next_token_nanos = nanos,
            (TIMER_TIME, Number(time)) => head.timer = Some(Position::last_at(Timestamp(time))),
            (TIMER_NUMBER, Number(number)) => head.timer.as_mut()?.number = number,
            (BACKLOG_TIME, Number(time)) => head.backlog = Some(Position::last_at(Timestamp(time))),
            (BACKLOG_NUMBER, Number(number)) => head.backlog.as_mut()?.number = number,
            (WRITTEN_AT, Number(time)) => head.written_at = Some(Timestamp(time)),
            (HELD_RETRY_LEN | RETAINED_LEN, Number(count)) => len = count,
            (HELD_RETRY_ROOT | RETAINED_ROOT, Bytes(root)) => {
                let (section, ..) = TAGGED_SECTIONS.into_iter().find(|it| it.2 == field.number)?;
                head.trees[section as usize] = Tree { len, root: Page::read(root)? };
            }
            _ => skip(field)?,
        }
        Some(())
    })
}
