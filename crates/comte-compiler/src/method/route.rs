//! The form that every method gives a linear map between two layouts.
//!
//! The map is a matrix over the slots, evaluated by its non-zero diagonals (Halevi and Shoup, 2014). Rotations count
//! modulo the shorter of the two periods. Where the result's is shorter, the products are spread over the argument's
//! period and then *folded* by rotations and sums (Juvekar et al., 2018).
//!
//! A sum or a broadcast would have a diagonal for each element that it touches. It takes one rotation and sum for each
//! bit of its length instead, before or after a much smaller matrix.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::layout::Layout;

/// The most rotations of one ciphertext that are made one by one in order to save a level.
pub(super) const MOST_WHOLE_DIAGONALS: usize = 4;

/// Summing or copying over this many bits is no cheaper than their diagonals, and adds noise.
pub(super) const FEW_BITS: usize = 2;

/// The key switches that baby and giant steps take, over the root of the number of diagonals.
const STEPS_PER_ROOT: f64 = 1.2;

/// What multiplying by a diagonal costs, in key switches: the products, and reading a diagonal as long as the slots.
const PRODUCT_COST: f64 = 0.012;
const READING_COST: f64 = 0.018;

/// A way to compute a linear map. Each has a module of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Elementwise,
    Separable,
    /// The diagonals repeat after this many slots.
    Periodic(usize),
    /// The slots in a row. Its argument gains an imaginary part, and its result is added to its conjugate.
    Paired(usize),
    Rowwise,
    /// The slots in a row.
    Skewing(usize),
    Table,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Route {
    pub method: Method,
    /// First, a block's input ciphertext is added to those that come this many after it.
    pub added: Vec<usize>,
    /// Then that sum is added to its rotations by every subset of these.
    pub summed: Vec<usize>,
    pub blocks: Vec<Block>,
    /// After any folding, the result is copied forwards by every subset of these.
    pub copied: Vec<usize>,
    /// Whether every diagonal is one whole number, so that no level is needed.
    pub whole: bool,
    /// Whether it writes to slots that hold no element, which a mask must then clear.
    pub spills: bool,
    /// The distinct diagonals that are stored.
    pub stored_diagonals: usize,
}

/// The diagonals from one ciphertext to another.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Block {
    pub output: usize,
    pub input: usize,
    /// Signed, ascending and never empty. Equal blocks share them.
    pub rotations: Arc<[i64]>,
    /// The number on each diagonal, if the route is whole.
    pub factors: Vec<i64>,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Elementwise => "elementwise",
            Self::Separable => "separable",
            Self::Periodic(_) => "periodic",
            Self::Paired(_) => "paired",
            Self::Rowwise => "rowwise",
            Self::Skewing(_) => "skewing",
            Self::Table => "table",
        }
    }

    /// The slots after which its diagonals repeat, if that is sooner than the layouts do.
    pub fn period(self) -> Option<usize> {
        if let Self::Periodic(period) | Self::Paired(period) | Self::Skewing(period) = self {
            Some(period)
        } else {
            None
        }
    }
}

impl Route {
    /// A route that is all diagonals.
    pub(super) fn new(method: Method, blocks: Vec<Block>) -> Self {
        let stored_diagonals = blocks.iter().map(|block| block.rotations.len()).sum();
        let [added, summed, copied] = [vec![], vec![], vec![]];
        Self { method, added, summed, blocks, copied, whole: false, spills: false, stored_diagonals }
    }

    /// The levels that it takes.
    pub fn depth(&self) -> usize {
        usize::from(!self.whole)
    }

    /// Its products of a diagonal and a ciphertext.
    pub fn diagonals(&self) -> usize {
        self.blocks.iter().map(|block| block.rotations.len()).sum()
    }

    /// The slots after which its diagonals repeat.
    pub fn diagonal_period(&self, from: &Layout, to: &Layout) -> usize {
        self.method.period().unwrap_or(from.period.max(to.period))
    }

    /// The slots in all of its stored diagonals.
    pub fn stored_slots(&self, from: &Layout, to: &Layout) -> usize {
        if self.whole { 0 } else { self.stored_diagonals * self.diagonal_period(from, to) }
    }

    /// The rotations of each input that are summed over every subset.
    pub fn rotations_before(&self, from: &Layout) -> Vec<i64> {
        self.summed.iter().map(|&amount| self.shortest(amount, from)).collect()
    }

    /// The methods for rows write a short rotation the other way as nearly a whole period.
    fn shortest(&self, amount: usize, layout: &Layout) -> i64 {
        if matches!(self.method, Method::Rowwise | Method::Skewing(_)) {
            signed(amount, layout.period)
        } else {
            amount as i64
        }
    }

    /// The rotations of the result that are summed over every subset: the folds, and then the copies.
    pub fn rotations_after(&self, from: &Layout, to: &Layout) -> Vec<i64> {
        let folds = (to.period.ilog2()..from.period.ilog2()).map(|bit| 1 << bit);
        folds.chain(self.copied.iter().map(|&amount| -self.shortest(amount, to))).collect()
    }

    /// The ciphertexts that its blocks read, and those that they write.
    pub fn ends(&self) -> [usize; 2] {
        let count = |end: fn(&Block) -> usize| self.blocks.iter().map(end).collect::<HashSet<_>>().len();
        [count(|block| block.input), count(|block| block.output)]
    }

    /// The ciphertexts that it writes, counting once those that a rowwise broadcast makes alike.
    fn distinct_outputs(&self) -> usize {
        if self.method != Method::Rowwise {
            return self.ends()[1];
        }
        let outputs = self.blocks.chunk_by(|a, b| a.output == b.output);
        let sources =
            outputs.map(|blocks| blocks.iter().map(|block| (block.input, &block.rotations)).collect::<Vec<_>>());
        sources.collect::<HashSet<_>>().len()
    }

    /// The time of a step's routes, each from its own layout, in key switches on ciphertexts of `slots` slots. Routes
    /// that end in the same rotations and sums make them together.
    pub fn work(routes: &[(&Self, &Layout)], to: &Layout, slots: usize) -> f64 {
        let mut endings: BTreeMap<Vec<i64>, usize> = BTreeMap::new();
        for (route, from) in routes {
            let outputs = endings.entry(route.rotations_after(from, to)).or_default();
            *outputs = route.distinct_outputs().max(*outputs);
        }
        let shared: usize = endings.iter().map(|(rotations, outputs)| rotations.len() * outputs).sum();
        shared as f64 + routes.iter().map(|(route, from)| route.own_work(from, to, slots)).sum::<f64>()
    }

    fn own_work(&self, from: &Layout, to: &Layout, slots: usize) -> f64 {
        let [inputs, outputs] = self.ends();
        let pairing = if matches!(self.method, Method::Paired(_)) { inputs + outputs } else { 0 };
        let sums = (self.summed.len() * inputs + pairing) as f64;
        let of_inputs = self.distinct_rotations(|block| block.input) as f64;
        if self.whole {
            return sums + of_inputs;
        }
        let of_outputs = self.distinct_rotations(|block| block.output) as f64;
        let steps = of_inputs.min(of_outputs).min(STEPS_PER_ROOT * (inputs as f64 * of_outputs).sqrt());
        let length = self.diagonal_period(from, to) as f64 / slots as f64;
        sums + steps + self.diagonals() as f64 * (PRODUCT_COST + READING_COST * length)
    }

    /// The rotations other than zero, counted once for each ciphertext at one end.
    fn distinct_rotations(&self, end: fn(&Block) -> usize) -> usize {
        let mut lists: BTreeMap<usize, Vec<&Arc<[i64]>>> = BTreeMap::new();
        for block in &self.blocks {
            let known = lists.entry(end(block)).or_default();
            if known.last() != Some(&&block.rotations) {
                known.push(&block.rotations);
            }
        }
        lists.into_values().map(|lists| union(lists).iter().filter(|&&rotation| rotation != 0).count()).sum()
    }

    /// Every rotation of any block.
    pub fn rotations(&self) -> Vec<i64> {
        let mut lists: Vec<_> = self.blocks.iter().map(|block| &block.rotations).collect();
        lists.dedup();
        union(lists)
    }
}

fn union(lists: Vec<&Arc<[i64]>>) -> Vec<i64> {
    let mut all: Vec<i64> = lists.into_iter().flat_map(|list| list.iter().copied()).collect();
    all.sort();
    all.dedup();
    all
}

/// The rotation nearest to zero that equals `shift` modulo a power of two.
pub(super) fn signed(shift: usize, cycle: usize) -> i64 {
    let shift = shift & (cycle - 1);
    shift as i64 - if shift > cycle / 2 { cycle as i64 } else { 0 }
}

/// The amounts whose subsets reach each of so many lanes.
pub(super) fn forwards(lanes: usize) -> Vec<usize> {
    (0..lanes.ilog2()).map(|bit| 1 << bit).collect()
}

/// The same the other way round a period. A sum by these copies a lane to the later ones, and a copy sums them.
pub(super) fn backwards(lanes: usize, period: usize) -> Vec<usize> {
    forwards(lanes).into_iter().map(|amount| period - amount).collect()
}

/// The integer that a factor is, if it is one.
pub(crate) fn whole_number(value: f64) -> Option<i64> {
    ((value - value.round()).abs() <= 1e-12 * value.abs() && value.abs() < 1e9).then(|| value.round() as i64)
}
