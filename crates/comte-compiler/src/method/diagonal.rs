//! What all methods take and give.

use std::collections::BTreeMap;
use std::sync::Arc;

use comte_ckks::circuit::{Plain, SlotVector};
use comte_ckks::{Complex, Slots};

use super::route::{Block, Route};
use crate::layout::{Layout, vector};
use crate::map::Map;

/// A block of up to this many diagonals is written out at once, which finds their shortest period.
const EAGER_DIAGONALS: usize = 4;

/// A map between two layouts.
#[derive(Clone, Copy)]
pub(crate) struct Crossing<'a> {
    pub map: &'a Map,
    pub from: &'a Layout,
    pub to: &'a Layout,
    /// Whether the argument's empty slots, if it has any, can be summed and moved as zeros.
    pub clean: bool,
}

/// The values for each of a block's rotations, in order.
pub(crate) type Diagonals = Arc<[Plain]>;

/// A block's diagonals, given a function from a rotation to one period of values. Many are computed on demand.
pub(super) fn block_diagonals(
    rotations: &[i64],
    period: usize,
    values: impl Fn(i64) -> Vec<f64> + Send + Sync + 'static,
) -> Diagonals {
    if rotations.len() <= EAGER_DIAGONALS {
        return rotations.iter().map(|&rotation| vector(values(rotation).into_iter())).collect();
    }
    let values = Arc::new(values);
    let diagonals = rotations.iter().map(|&rotation| OnDemand { period, rotation, values: values.clone() });
    diagonals.map(|diagonal| Plain::Vector(Arc::new(diagonal))).collect()
}

/// A few diagonals that are written out entry by entry: by output and input ciphertext, and then by rotation.
#[derive(Default)]
pub(super) struct Listing(BTreeMap<[usize; 2], BTreeMap<i64, Listed>>);

/// The slot and the value of each entry of a diagonal.
type Listed = Vec<(usize, f64)>;

impl Listing {
    /// Adds an entry, and returns the number of diagonals that its block now has.
    pub fn add(&mut self, block: [usize; 2], rotation: i64, slot: usize, value: f64) -> usize {
        let diagonals = self.0.entry(block).or_default();
        diagonals.entry(rotation).or_default().push((slot, value));
        diagonals.len()
    }

    pub fn blocks(&self) -> Vec<Block> {
        let blocks = self.0.iter().map(|(&[output, input], diagonals)| Block {
            output,
            input,
            rotations: diagonals.keys().copied().collect(),
            factors: Vec::new(),
        });
        blocks.collect()
    }

    /// The diagonals of a route's blocks, at their shortest period. Equal blocks share them.
    pub fn diagonals(&self, route: &Route, period: usize) -> Vec<Diagonals> {
        let mut known: Vec<(_, Diagonals)> = Vec::new();
        let diagonals = route.blocks.iter().map(|block| {
            let listed = self.0.get(&[block.output, block.input]);
            let content = (&block.rotations, listed);
            if let Some((_, shared)) = known.iter().find(|(other, _)| *other == content) {
                return shared.clone();
            }
            let own = block.rotations.iter().map(|rotation| {
                let mut values = vec![0.0; period];
                let entries = listed.and_then(|listed| listed.get(rotation)).into_iter().flatten();
                entries.for_each(|&(slot, value)| values[slot] = value);
                vector(values.into_iter())
            });
            let own: Diagonals = own.collect();
            known.push((content, own.clone()));
            own
        });
        diagonals.collect()
    }
}

struct OnDemand<F> {
    period: usize,
    rotation: i64,
    values: Arc<F>,
}

impl<F: Fn(i64) -> Vec<f64> + Send + Sync> SlotVector for OnDemand<F> {
    fn slots(&self) -> Slots {
        Slots::from_log(self.period.ilog2())
    }

    fn values(&self) -> Vec<Complex> {
        (self.values)(self.rotation).into_iter().map(Complex::from).collect()
    }
}
