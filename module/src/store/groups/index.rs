//! One group's index: a tree for each section, under a head that is one field of the hash.
//!
//! Changes stay in memory until the index is written back, so an operation writes each page once.

use std::ops::ControlFlow::{self, Break, Continue};

use foldhash::HashMap;

use crate::host::{Key, Str};
use crate::queue::{GroupLimits, Now, Position, Section, Times};
use crate::store::format::Head;
use crate::store::keys::Keys;
use crate::store::tree::{self, Page, Pages, Tree};
use crate::store::{format, names};

pub struct Item {
    pub section: Section,
    pub position: Position,
    pub id: Str,
}

/// An index that an operation has read.
pub struct GroupIndex {
    field: Str,
    pub head: Head,
    pub limits: GroupLimits,
    /// The stored overrides still have a pause that is over.
    pub has_resumed: bool,
    pages: HashMap<u64, Page>,
    /// How many items were added or removed.
    pub change_count: usize,
    /// Something other than its items has changed.
    pub is_dirty: bool,
    /// It was reset, so a sweep must index its jobs again.
    pub was_damaged: bool,
}

impl GroupIndex {
    pub fn read(hash: &Key, group: &[u8], limits: GroupLimits, now: Now) -> Self {
        let field = names::head_field(group);
        let stored = hash.field(&field).map(|bytes| format::decode_group_head(&bytes));
        let was_damaged = matches!(stored, Some(None));
        let head = stored.flatten().unwrap_or_else(|| Head::new(now.micros));
        Self {
            field,
            head,
            limits,
            has_resumed: false,
            pages: HashMap::default(),
            change_count: 0,
            is_dirty: false,
            was_damaged,
        }
    }

    /// Forgets every item.
    pub fn reset(&mut self) {
        (self.head.first_number, self.head.trees) = (self.head.next_number, Default::default());
        self.pages.clear();
        self.was_damaged = true;
    }

    pub fn has_changed(&self) -> bool {
        self.change_count > 0 || self.is_dirty || self.was_damaged
    }

    pub fn write(&self, keys: &mut Keys, group: &[u8]) {
        if !self.has_changed() {
            return;
        }
        for (number, page) in self.pages.iter().filter(|(_, page)| page.has_changed) {
            let field = names::page_field(group, *number);
            if page.is_empty() {
                keys.remove_field(&field);
            } else {
                keys.set_field(&field, Str::new(page.bytes()));
            }
        }
        if self.head.has_items() || self.head.has_limit_state() {
            keys.set_field(&self.field, Str::new(&format::encode_group_head(&self.head)));
        } else {
            keys.remove_field(&self.field);
        }
    }
}

/// An index, with the hash to read its pages from.
pub struct OpenIndex<'a> {
    pub index: &'a mut GroupIndex,
    pub hash: &'a Key,
    pub group: &'a [u8],
    pub now: Now,
}

struct PageCache<'a> {
    pages: &'a mut HashMap<u64, Page>,
    next_number: &'a mut u64,
    hash: &'a Key,
    group: &'a [u8],
}

impl Pages for PageCache<'_> {
    fn take(&mut self, number: u64) -> Option<Page> {
        let read = || Page::read(&self.hash.field(&names::page_field(self.group, number))?);
        self.pages.remove(&number).or_else(read)
    }

    fn put(&mut self, number: u64, page: Page) {
        self.pages.insert(number, page);
    }

    fn next_number(&mut self) -> u64 {
        count_up(self.next_number)
    }
}

fn count_up(next: &mut u64) -> u64 {
    std::mem::replace(next, next.wrapping_add(1))
}

impl OpenIndex<'_> {
    /// If the tree turns out to be damaged, the whole index is reset.
    fn with_tree<R: Default>(
        &mut self,
        section: Section,
        work: impl FnOnce(&mut Tree, &mut PageCache) -> tree::Result<R>,
    ) -> R {
        let GroupIndex { head, pages, .. } = &mut *self.index;
        let Head { next_number, trees, .. } = head;
        let mut cache = PageCache { pages, next_number, hash: self.hash, group: self.group };
        work(&mut trees[section as usize], &mut cache).unwrap_or_else(|tree::Damaged| {
            self.index.reset();
            R::default()
        })
    }

    fn walk(
        &mut self,
        section: Section,
        from: Position,
        visit: impl FnMut(Position, &[u8]) -> ControlFlow<()>,
    ) {
        self.with_tree(section, |tree, pages| tree.walk(pages, from, visit));
    }

    pub fn next_number(&mut self) -> u64 {
        count_up(&mut self.index.head.next_number)
    }

    pub fn may_own_page(&self, number: u64) -> bool {
        (self.index.head.first_number..self.index.head.next_number).contains(&number)
    }

    /// The pages that are part of the head.
    pub fn roots(&self) -> Vec<Page> {
        self.index.head.trees.iter().map(|tree| tree.root.clone()).collect()
    }

    pub fn len(&self, section: Section) -> u64 {
        self.index.head.trees[section as usize].len
    }

    pub fn insert(&mut self, section: Section, position: Position, id: &[u8]) {
        self.index.change_count += 1;
        self.with_tree(section, |tree, pages| tree.insert(pages, position, id));
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, section: Section, position: Position, id: &[u8]) -> bool {
        let was_there = self.with_tree(section, |tree, pages| tree.remove(pages, position, id));
        self.index.change_count += usize::from(was_there);
        was_there
    }

    pub fn contains(&mut self, section: Section, position: Position, id: &[u8]) -> bool {
        let mut is_there = false;
        self.walk(section, position, |found, found_id| {
            is_there = found == position && found_id == id;
            Break(())
        });
        is_there
    }

    fn item_from(&mut self, section: Section, from: Position) -> Option<Item> {
        let mut item = None;
        self.walk(section, from, |position, id| {
            item = Some(Item { section, position, id: Str::new(id) });
            Break(())
        });
        item
    }

    pub fn first(&mut self, section: Section) -> Option<Item> {
        self.item_from(section, Position::FIRST)
    }

    pub fn last(&mut self, section: Section) -> Option<Item> {
        let position = self.last_position(section)?;
        self.item_from(section, position)
    }

    pub fn last_position(&mut self, section: Section) -> Option<Position> {
        self.with_tree(section, |tree, pages| tree.last(pages))
    }

    /// Visits the items with such times, starting at `from`, until `visit` returns false.
    pub fn visit(
        &mut self,
        (section, times): (Section, Times),
        from: Position,
        mut visit: impl FnMut(Position, &[u8]) -> bool,
    ) {
        let future = Position::last_at(self.now.timestamp());
        let from = if times == Times::Future { future.max(from) } else { from };
        self.walk(section, from, |position, id| {
            let is_in_range = times != Times::Past || position <= future;
            if is_in_range && visit(position, id) { Continue(()) } else { Break(()) }
        });
    }

    /// For a large section from format 2, the first few calls can give its whole length.
    pub fn count(&mut self, (section, times): (Section, Times)) -> u64 {
        let (len, end) = (self.len(section), Position::last_at(self.now.timestamp()));
        if times == Times::All {
            return len;
        }
        let past_count = self.with_tree(section, |tree, pages| tree.count_up_to(pages, end));
        let GroupIndex { head, pages, is_dirty, .. } = &mut *self.index;
        *is_dirty |= head.trees[section as usize].root.has_changed
            || pages.values().any(|it| it.has_changed);
        past_count.map_or(
            len,
            |count| if times == Times::Past { count } else { len.saturating_sub(count) },
        )
    }
}
