//! One page of a [tree](super::tree), kept as the bytes that are stored, so reading parses nothing.
//!
//! The first byte is the page's height: 0 for a leaf. Then come its items, in order. Each is a
//! position in 16 bytes, the length of its value in 2, and the value, all big-endian.

use std::iter;

use crate::queue::{Position, Timestamp};

/// A larger page splits. Each change rewrites a page, and sends it to replicas and the AOF.
const MAX_BYTES: usize = 512;
/// Far above what any tree reaches. It bounds the recursion, whatever is stored.
const MAX_HEIGHT: u8 = 16;
const ITEM_HEAD: usize = 18;

#[derive(Clone, Debug, Default)]
pub struct Page {
    /// Empty if it has never had an item.
    bytes: Vec<u8>,
    pub has_changed: bool,
}

#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub position: Position,
    /// A job's id in a leaf, and otherwise a child's number.
    pub value: &'a [u8],
    start: usize,
}

impl Item<'_> {
    fn end(&self) -> usize {
        self.start + ITEM_HEAD + self.value.len()
    }
}

impl Page {
    pub fn new(height: u8) -> Self {
        Self { bytes: vec![height], has_changed: true }
    }

    /// `None` if the bytes are damaged. No stored page is empty.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let mut page = Self { bytes: Vec::with_capacity(bytes.len() + 64), has_changed: false };
        page.bytes.extend_from_slice(bytes);
        let mut items = page.items();
        let first = items.next()?;
        let last =
            items.try_fold(first, |last, item| (last.position < item.position).then_some(item))?;
        drop(items);
        (last.end() == bytes.len() && page.height() <= MAX_HEIGHT).then_some(page)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn height(&self) -> u8 {
        self.bytes.first().copied().unwrap_or(0)
    }

    pub fn is_leaf(&self) -> bool {
        self.height() == 0
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.len() <= 1
    }

    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        let mut start = 1;
        iter::from_fn(move || {
            let (time, rest) = self.bytes.get(start..)?.split_first_chunk()?;
            let (number, rest) = rest.split_first_chunk()?;
            let (length, rest) = rest.split_first_chunk()?;
            let time = Timestamp(u64::from_be_bytes(*time));
            let position = Position { time, number: u64::from_be_bytes(*number) };
            let value = rest.get(..u16::from_be_bytes(*length).into())?;
            let item = Item { position, value, start };
            start = item.end();
            Some(item)
        })
    }

    /// The last item that is not after `position`, or else the first.
    pub fn item_for(&self, position: Position) -> Option<Item<'_>> {
        let mut items = self.items();
        let first = items.next()?;
        Some(items.take_while(|item| item.position <= position).last().unwrap_or(first))
    }

    pub fn insert(&mut self, position: Position, value: &[u8]) {
        if self.bytes.is_empty() {
            self.bytes.push(0);
        }
        let next = self.items().find(|item| item.position > position);
        let start = next.map_or(self.bytes.len(), |next| next.start);
        self.bytes.reserve(ITEM_HEAD + value.len());
        self.bytes.extend(position.time.0.to_be_bytes());
        self.bytes.extend(position.number.to_be_bytes());
        self.bytes.extend((value.len() as u16).to_be_bytes());
        self.bytes.extend(value);
        self.bytes[start..].rotate_right(ITEM_HEAD + value.len());
        self.has_changed = true;
    }

    pub fn remove(&mut self, position: Position) {
        let found = self.items().find(|item| item.position == position);
        if let Some(span) = found.map(|item| item.start..item.end()) {
            self.bytes.drain(span);
            self.has_changed = true;
        }
    }

    /// If the page is too large, takes off its upper half. An index mostly grows at its end, so if
    /// the last item is the `added` one, that alone goes, and pages stay full.
    pub fn split(&mut self, added: Position) -> Option<Self> {
        if self.bytes.len() <= MAX_BYTES {
            return None;
        }
        let before = self.items().take_while(|item| item.position < added).count();
        let count = self.items().count();
        let kept = if before + 1 == count { before } else { count / 2 };
        let middle = self.items().nth(kept.max(1))?.start;
        let mut upper = Self::new(self.height());
        upper.bytes.extend(self.bytes.drain(middle..));
        self.has_changed = true;
        Some(upper)
    }
}
