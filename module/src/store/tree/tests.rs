use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Page, Pages, Result, Tree};
use crate::queue::{Position, Timestamp};

/// Keeps only what a page says has changed, as the hash does.
#[derive(Default)]
struct Stored {
    pages: HashMap<u64, Vec<u8>>,
    last_number: u64,
}

impl Pages for Stored {
    fn take(&mut self, number: u64) -> Option<Page> {
        Page::read(self.pages.get(&number)?)
    }

    fn put(&mut self, number: u64, page: Page) {
        if page.has_changed && page.is_empty() {
            self.pages.remove(&number);
        } else if page.has_changed {
            self.pages.insert(number, page.bytes().into());
        }
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

fn at(time: u64, number: u64) -> Position {
    Position { time: Timestamp(time), number }
}

fn items(tree: &Tree, pages: &mut Stored, from: Position) -> Result<Vec<(Position, Vec<u8>)>> {
    let mut found = Vec::new();
    tree.walk(pages, from, |position, id| {
        found.push((position, id.to_vec()));
        ControlFlow::Continue(())
    })?;
    Ok(found)
}

fn filled(count: u64) -> (Tree, Stored) {
    let (mut tree, mut pages) = (Tree::default(), Stored::default());
    for number in 0..count {
        tree.insert(&mut pages, at(1, number), b"an id of 22 bytes.....").unwrap();
    }
    (tree, pages)
}

#[test]
fn a_tree_stays_shallow() {
    assert_eq!(filled(12).0.root.height(), 0);
    assert_eq!(filled(100_000).0.root.height(), 4);
}

#[test]
fn a_count_is_exact_in_a_large_tree() {
    let (mut tree, mut pages) = filled(300_000);
    for number in (0..300_000).step_by(7) {
        assert!(tree.remove(&mut pages, at(1, number), b"an id of 22 bytes.....").unwrap());
    }
    for end in [0, 150_001, 299_999] {
        assert_eq!(tree.count_up_to(&mut pages, at(1, end)).unwrap(), Some(end - end / 7));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_tree_acts_as_an_ordered_map_and_leaves_no_page(
        steps in prop::collection::vec((0..4_u8, 0..50_u64, prop_oneof![1..30_usize, Just(1024)]), 0..600),
    ) {
        let (mut tree, mut pages) = filled(0);
        let mut model = BTreeMap::new();
        for ((action, time, length), number) in steps.into_iter().zip(0..) {
            let next = model.range(at(time, 0)..).next().map(|(&position, _)| position);
            match next.filter(|_| action == 0).and_then(|position| model.remove_entry(&position)) {
                Some((position, id)) => {
                    prop_assert!(!tree.remove(&mut pages, position, b"another id").unwrap());
                    prop_assert!(tree.remove(&mut pages, position, Vec::as_slice(&id)).unwrap());
                }
                None => {
                    let id = vec![number as u8; length];
                    tree.insert(&mut pages, at(time, number), &id).unwrap();
                    model.insert(at(time, number), id);
                }
            }
            prop_assert_eq!(tree.len, model.len() as u64);
            let expected = model.range(..=at(time, 99)).count() as u64;
            prop_assert_eq!(tree.count_up_to(&mut pages, at(time, 99)).unwrap(), Some(expected));
            prop_assert_eq!(tree.last(&mut pages).unwrap(), model.keys().last().copied());
        }
        for from in [0, 25, 49].map(|time| at(time, 0)) {
            let expected: Vec<_> = model.clone().split_off(&from).into_iter().collect();
            prop_assert_eq!(items(&tree, &mut pages, from).unwrap(), expected);
        }
        for (position, id) in model {
            prop_assert!(tree.remove(&mut pages, position, &id).unwrap());
        }
        prop_assert!(pages.pages.is_empty() && tree.root.is_empty());
    }

    #[test]
    fn a_page_that_is_lost_or_cut_is_noticed(page in 1..40_u64, cut in 1..18_usize, is_lost: bool) {
        let (tree, mut pages) = filled(500);
        let bytes = pages.pages.get_mut(&page).unwrap();
        bytes.truncate(if is_lost { 0 } else { bytes.len() - cut });
        prop_assert!(items(&tree, &mut pages, Position::FIRST).is_err());
    }
}
