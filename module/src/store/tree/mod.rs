//! A B+ tree from positions to ids, whose pages are fields of the queue's hash.
//!
//! A sorted set would do the same, but as a third key, which could be moved, restored or deleted
//! apart from the records that it lists. In the hash it travels with them.
//!
//! A leaf holds ids. A page above holds, for each child, its number and a position that nothing in
//! that child is below. A page splits when it grows too large, and goes when it is empty. Pages
//! are never merged: in a queue they empty soon enough.
//!
//! A child that is no leaf can also have its count of ids cached there. The first and the last child
//! have none, so that a queue's usual changes, at its two ends, rewrite no page in between.

mod page;
#[cfg(test)]
mod tests;

use std::mem;
use std::ops::ControlFlow;

use page::Item;
pub use page::Page;

use crate::queue::Position;

/// The most pages that one count reads. Only a tree from format 2, which has no counts, needs more.
const MAX_COUNT_READS: usize = 2000;

/// A page is missing, or is not what its parent says.
#[derive(Debug)]
pub struct Damaged;

pub type Result<T> = std::result::Result<T, Damaged>;

/// Where the pages other than the root are kept.
pub trait Pages {
    fn take(&mut self, number: u64) -> Option<Page>;
    /// An empty page is freed.
    fn put(&mut self, number: u64, page: Page);
    fn next_number(&mut self) -> u64;
}

#[derive(Clone, Debug, Default)]
pub struct Tree {
    pub len: u64,
    pub root: Page,
}

/// What a page says of one of its children.
#[derive(Clone, Copy, PartialEq)]
struct Child {
    bound: Position,
    number: u64,
    height: u8,
    count: Option<u64>,
}

impl Child {
    fn of(parent: &Page, item: Option<Item>) -> Result<Self> {
        let item = item.ok_or(Damaged)?;
        let (number, count) = match item.value.as_chunks() {
            (&[number], []) => (number, None),
            (&[number, count], []) => (number, Some(u64::from_be_bytes(count))),
            _ => return Err(Damaged),
        };
        Ok(Self {
            bound: item.position,
            number: u64::from_be_bytes(number),
            height: parent.height() - 1,
            count,
        })
    }

    /// Stores it in `parent`, in place of `old`.
    fn replace(self, old: Self, parent: &mut Page) {
        if self != old {
            let value = [self.number, self.count.unwrap_or(0)].map(u64::to_be_bytes);
            parent.remove(old.bound);
            parent
                .insert(self.bound, value[..1 + usize::from(self.count.is_some())].as_flattened());
        }
    }

    /// Its cached count once it has gained `change` ids.
    fn add_to_count(self, change: i64, parent: &Page) -> Option<u64> {
        let is_first = || parent.items().next().is_some_and(|it| it.position == self.bound);
        self.count.filter(|_| !is_first())?.checked_add_signed(change)
    }

    fn open<P: Pages, R>(
        self,
        pages: &mut P,
        work: impl FnOnce(&mut Page, &mut P) -> Result<R>,
    ) -> Result<R> {
        let is_right = |page: &Page| page.height() == self.height && !page.is_empty();
        let mut page = pages.take(self.number).filter(is_right).ok_or(Damaged)?;
        let result = work(&mut page, pages);
        pages.put(self.number, page);
        result
    }
}

impl Tree {
    /// The position must not be in the tree.
    pub fn insert(&mut self, pages: &mut impl Pages, position: Position, id: &[u8]) -> Result<()> {
        if let Some(upper) = insert(&mut self.root, pages, position, id)? {
            let lower = mem::replace(&mut self.root, Page::new(upper.height() + 1));
            adopt(&mut self.root, pages, lower)?;
            adopt(&mut self.root, pages, upper)?;
        }
        self.len = self.len.saturating_add(1);
        Ok(())
    }

    /// Returns whether this id was at this position.
    pub fn remove(
        &mut self,
        pages: &mut impl Pages,
        position: Position,
        id: &[u8],
    ) -> Result<bool> {
        if !remove(&mut self.root, pages, position, id)? {
            return Ok(false);
        }
        self.len = self.len.saturating_sub(1);
        while !self.root.is_leaf() && self.root.items().count() == 1 {
            let only = Child::of(&self.root, self.root.items().next())?;
            self.root = only.open(pages, |page, _| Ok(mem::replace(page, Page::new(0))))?;
        }
        if self.root.is_empty() {
            *self = Self::default();
        }
        Ok(true)
    }

    /// Visits the ids in order, starting at `from`, until `visit` breaks.
    pub fn walk(
        &self,
        pages: &mut impl Pages,
        from: Position,
        mut visit: impl FnMut(Position, &[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        walk(&self.root, pages, from, &mut visit).map(drop)
    }

    /// How many ids are at or before `end`. `None` if that takes too many reads, which the counts
    /// that this has cached then save the next call.
    pub fn count_up_to(&mut self, pages: &mut impl Pages, end: Position) -> Result<Option<u64>> {
        count(&mut self.root, pages, end, &mut { MAX_COUNT_READS })
    }

    pub fn last(&self, pages: &mut impl Pages) -> Result<Option<Position>> {
        last(&self.root, pages)
    }
}

fn adopt(parent: &mut Page, pages: &mut impl Pages, child: Page) -> Result<()> {
    let number = pages.next_number();
    parent.insert(child.items().next().ok_or(Damaged)?.position, &number.to_be_bytes());
    pages.put(number, child);
    Ok(())
}

/// Returns the page's upper half, if it had to split.
fn insert(
    page: &mut Page,
    pages: &mut impl Pages,
    position: Position,
    id: &[u8],
) -> Result<Option<Page>> {
    if page.is_leaf() {
        page.insert(position, id);
        return Ok(page.split(position));
    }
    let child = Child::of(page, page.item_for(position))?;
    let upper = child.open(pages, |child, pages| insert(child, pages, position, id))?;
    let new_count = child.add_to_count(1, page).filter(|_| upper.is_none());
    Child { bound: child.bound.min(position), count: new_count, ..child }.replace(child, page);
    if let Some(upper) = upper {
        adopt(page, pages, upper)?;
        if child.height > 0 {
            count(page, pages, Position::LAST, &mut (MAX_COUNT_READS / 4))?;
        }
    }
    Ok(page.split(position))
}

fn remove(page: &mut Page, pages: &mut impl Pages, position: Position, id: &[u8]) -> Result<bool> {
    let item = page.item_for(position);
    if page.is_leaf() {
        let is_there = item.is_some_and(|item| item.position == position && item.value == id);
        if is_there {
            page.remove(position);
        }
        return Ok(is_there);
    }
    let child = Child::of(page, item)?;
    let (was_there, is_emptied) = child
        .open(pages, |child, pages| Ok((remove(child, pages, position, id)?, child.is_empty())))?;
    if is_emptied {
        page.remove(child.bound);
    } else if was_there {
        Child { count: child.add_to_count(-1, page), ..child }.replace(child, page);
    }
    Ok(was_there)
}

fn count(
    page: &mut Page,
    pages: &mut impl Pages,
    end: Position,
    reads_left: &mut usize,
) -> Result<Option<u64>> {
    if page.is_leaf() {
        return Ok(Some(page.items().take_while(|item| item.position <= end).count() as u64));
    }
    let children: Vec<_> =
        page.items().map(|item| Child::of(page, Some(item))).collect::<Result<_>>()?;
    let mut total = 0_u64;
    for (index, &child) in children.iter().enumerate().take_while(|(_, child)| child.bound <= end) {
        let next = children.get(index + 1);
        let end = if next.is_some_and(|next| next.bound <= end) { Position::LAST } else { end };
        let mut found = child.count.filter(|_| end == Position::LAST);
        if found.is_none() && *reads_left > 0 {
            *reads_left -= 1;
            found = child.open(pages, |child, pages| count(child, pages, end, reads_left))?;
            if end == Position::LAST && child.height > 0 && index > 0 && next.is_some() {
                Child { count: found, ..child }.replace(child, page);
            }
        }
        let Some(found) = found else { return Ok(None) };
        total = total.saturating_add(found);
    }
    Ok(Some(total))
}

fn walk(
    page: &Page,
    pages: &mut impl Pages,
    from: Position,
    visit: &mut impl FnMut(Position, &[u8]) -> ControlFlow<()>,
) -> Result<ControlFlow<()>> {
    let start = page.item_for(from).filter(|_| !page.is_leaf()).map_or(from, |item| item.position);
    for item in page.items().skip_while(|item| item.position < start) {
        let flow = if page.is_leaf() {
            visit(item.position, item.value)
        } else {
            Child::of(page, Some(item))?
                .open(pages, |child, pages| walk(child, pages, from, visit))?
        };
        if flow.is_break() {
            return Ok(flow);
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn last(page: &Page, pages: &mut impl Pages) -> Result<Option<Position>> {
    let item = page.items().last();
    if page.is_leaf() {
        return Ok(item.map(|item| item.position));
    }
    Child::of(page, item)?.open(pages, |child, pages| last(child, pages))
}
