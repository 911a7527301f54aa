//! Gives each comparison and each leaf of a forest its element, in tensors that the server can work on cheaply.
//!
//! The matrix from comparisons to leaves is irregular, so it has about as many diagonals as it is wide. Leaves that
//! share their comparisons need few elements but a wide matrix. Groups of leaves with comparisons of their own need more
//! elements, but only a band of diagonals. The cheapest size of group is taken.

use std::collections::{BTreeMap, BTreeSet};

use super::digits::{BASE, Key};
use super::forest::{Forest, Keys, Leaf};

/// The slots of a ciphertext in the ring that a forest usually gets, for estimates.
const SLOTS: usize = 1 << 13;

/// What one digit of a ciphertext of comparisons costs, in diagonals of the matrix to the leaves: two maps of 31
/// diagonals at the highest level, their rotations, and an input to send.
const DIGIT_COST: usize = 200;

/// The test whether a feature's key is at most a threshold.
pub type Comparison = (usize, Key);

/// Neighbouring leaves, and the comparisons that they need.
pub struct Group<'a> {
    pub leaves: Vec<&'a Leaf>,
    /// Each feature's start at a multiple of [`BASE`], and `None` fills the gaps.
    pub comparisons: Vec<Option<Comparison>>,
}

impl Keys {
    /// Its indicator as a constant, plus comparisons with these thresholds, each with a sign.
    pub fn indicator(&self, largest: Key) -> (f64, impl Iterator<Item = (Key, f64)>) {
        let ends = self.0.iter().flat_map(move |&(first, last)| {
            [first.checked_sub(1).map(|before| (before, -1.0)), (last < largest).then_some((last, 1.0))]
        });
        (f64::from(self.0.last().is_some_and(|&(_, last)| last == largest)), ends.flatten())
    }
}

impl<'a> Group<'a> {
    fn new(leaves: &[&'a Leaf], largest: Key) -> Self {
        let mut thresholds: BTreeMap<usize, BTreeSet<Key>> = BTreeMap::new();
        for (&feature, keys) in leaves.iter().flat_map(|leaf| &leaf.conditions) {
            thresholds.entry(feature).or_default().extend(keys.indicator(largest).1.map(|(threshold, _)| threshold));
        }
        let mut comparisons = Vec::new();
        for (feature, thresholds) in thresholds {
            comparisons.extend(thresholds.into_iter().map(|threshold| Some((feature, threshold))));
            comparisons.resize(comparisons.len().next_multiple_of(BASE), None);
        }
        Self { leaves: leaves.to_vec(), comparisons }
    }

    /// The elements that it takes among other groups, for its comparisons and its leaves alike.
    pub fn width(&self) -> usize {
        self.comparisons.len().max(self.leaves.len()).next_multiple_of(BASE)
    }
}

pub fn cheapest(forest: &Forest) -> Vec<Group<'_>> {
    let adds_something = |leaf: &&Leaf| leaf.weights.iter().any(|&(_, weight)| weight != 0.0);
    let leaves: Vec<&Leaf> = forest.trees.iter().flatten().filter(adds_something).collect();
    let sizes = (BASE.ilog2()..=leaves.len().max(BASE).next_power_of_two().ilog2()).rev().map(|bits| 1 << bits);
    let grouping = |size| leaves.chunks(size).map(|own| Group::new(own, forest.precision.largest_key())).collect();
    sizes.map(grouping).min_by_key(|groups: &Vec<Group>| cost(groups, forest.precision.digits())).unwrap_or_default()
}

/// In diagonals.
fn cost(groups: &[Group], digits: usize) -> usize {
    if let [Group { leaves, comparisons }] = groups {
        let diagonals = comparisons.len().next_power_of_two().min(SLOTS) * leaves.len().div_ceil(SLOTS);
        return comparisons.len().div_ceil(SLOTS) * (digits * DIGIT_COST + diagonals);
    }
    let band = 2 * groups.iter().map(Group::width).max().unwrap_or(0);
    groups.iter().map(Group::width).sum::<usize>().div_ceil(SLOTS) * (digits * DIGIT_COST + band)
}
