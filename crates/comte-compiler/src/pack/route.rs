//! How one linear map is carried out between two layouts.
//!
//! The map is a matrix over the slots, evaluated by its non-zero diagonals (Halevi and Shoup, 2014). Rotations count
//! modulo the shorter of the two periods. Where the output's is shorter, the products are spread over the input's and
//! then *folded* by rotations and sums (Juvekar et al., 2018).
//!
//! Sums and broadcasts would have a diagonal for each element that they touch. But their matrices do not change when a
//! certain bit of the input's (or the output's) slot index flips, and each such bit is one rotation and sum before (or
//! after) a matrix with half of the entries.

use std::collections::BTreeMap;

use comte_ckks::circuit::Split;
use serde::{Deserialize, Serialize};

use super::Layout;
use crate::map::{Lookup, Map, PAD};

/// The most rotations of one ciphertext that are made one by one in order to save a level.
const FREE_ROTATIONS: usize = 4;

/// What a level and a diagonal cost, in rotations.
const LEVEL_COST: f64 = 5.0;
const DIAGONAL_COST: f64 = 0.03;

/// The entries from which diagonals are estimated, and from which masks are guessed.
const SURVEYED: usize = 1 << 17;
const GLANCED: usize = 1 << 11;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Route {
    /// The bits of the input's slot index that are summed over first.
    pub summed: usize,
    /// The bits of the output's slot index over which the result is copied.
    pub copied: usize,
    /// Whether every diagonal is one whole number, so that no level is needed.
    pub whole: bool,
    pub blocks: Vec<Block>,
}

/// The diagonals from one ciphertext to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Block {
    pub output: usize,
    pub input: usize,
    pub rotations: Vec<i64>,
    /// The number on each diagonal, if the route is whole.
    pub factors: Vec<i64>,
    pub split: Split,
}

impl Route {
    /// A guess at the route, for counting levels before there are layouts. It never counts too many.
    pub fn hoped_for(map: &Map) -> Self {
        let whole = matches!(map, Map::Select(selection) if selection.scale.stored().iter().all(|&s| whole_number(s).is_some()));
        Self { whole, ..Self::default() }
    }

    pub fn depth(&self) -> usize {
        usize::from(!self.whole)
    }

    pub fn diagonals(&self) -> usize {
        self.blocks.iter().map(|block| block.rotations.len()).sum()
    }

    /// About how many rotations it is worth.
    pub fn rotations(&self, from: &Layout, to: &Layout) -> f64 {
        let folds = (from.period / to.period).max(1).ilog2() + self.copied.count_ones();
        let sums = self.summed.count_ones() as usize * from.ciphertexts + folds as usize * to.ciphertexts;
        let matrix = |block: &Block| {
            let moved = block.rotations.iter().filter(|&&rotation| rotation != 0).count() as f64;
            if self.whole { moved } else { moved.min(1.2 * moved.sqrt()) + DIAGONAL_COST * (moved + 1.0) }
        };
        sums as f64 + self.blocks.iter().map(matrix).sum::<f64>()
    }

    pub fn cost(&self, from: &Layout, to: &Layout) -> f64 {
        self.rotations(from, to) + LEVEL_COST * (self.depth() * to.ciphertexts) as f64
    }
}

fn whole_number(value: f64) -> Option<i64> {
    ((value - value.round()).abs() <= 1e-12 * value.abs() && value.abs() < 1e9).then(|| value.round() as i64)
}

/// What lies on one diagonal.
#[derive(Clone, Copy, Default)]
struct Tally {
    entries: usize,
    /// Their common value, or NaN.
    value: f64,
}

/// A map between two layouts.
pub(crate) struct Crossing<'a> {
    map: &'a Map,
    lookup: Lookup,
    from: &'a Layout,
    to: &'a Layout,
    /// Whether the input's empty slots can be summed and moved as zeros.
    clean: bool,
    /// Whether every row is looked at. If not, the result is only an estimate.
    exact: bool,
}

impl<'a> Crossing<'a> {
    pub fn new(map: &'a Map, from: &'a Layout, to: &'a Layout, clean: bool, exact: bool) -> Self {
        Self { map, lookup: Lookup::new(map, from.positions.len()), from, to, clean, exact }
    }

    pub fn route(&self) -> Route {
        let (inputs, outputs) = (self.from.elements(), self.to.elements());
        let summed = self.largest_mask(|mask, stride| self.can_sum(mask, stride, &inputs));
        let copied = self.largest_mask(|mask, stride| self.can_copy(mask, stride, &outputs));
        let factored = self.diagonals(summed, copied, &inputs);
        // One or two bits are no cheaper than their diagonals, and add noise.
        if (1..=2).contains(&(summed.count_ones() + copied.count_ones())) {
            self.diagonals(0, 0, &inputs)
        } else {
            factored
        }
    }

    /// Grows a set of bits below both periods for as long as `allowed` holds on the rows at some stride. A few rows
    /// nearly always give the right answer, which is then checked on all of them.
    fn largest_mask(&self, allowed: impl Fn(usize, usize) -> bool) -> usize {
        let bits = (0..self.from.period.min(self.to.period).ilog2()).map(|bit| 1 << bit);
        let grow =
            |stride| bits.clone().fold(0, |mask, bit| if allowed(mask | bit, stride) { mask | bit } else { mask });
        let guess = grow((self.map.entries() / GLANCED) | 1);
        if !self.exact || guess == 0 || allowed(guess, 1) { guess } else { grow(1) }
    }

    /// Whether each row weighs all the elements of each window alike, and the highest bit joins any two of them.
    fn can_sum(&self, mask: usize, stride: usize, inputs: &[u32]) -> bool {
        let mut useful = false;
        let agrees = (0..self.map.rows()).step_by(stride).all(|row| {
            let (mut entries, mut covered, mut alike) = (0, 0, true);
            self.map.row(row, |column, weight| {
                entries += 1;
                let start = self.from.positions[column] as usize;
                if start & mask == 0 && alike {
                    alike = subsets(mask).all(|bits| match inputs[start | bits] {
                        PAD => self.clean,
                        other => {
                            covered += 1;
                            useful |= bits >> mask.ilog2() == 1;
                            close(self.lookup.entry(row, other as usize), weight)
                        }
                    });
                }
            });
            alike && covered == entries
        });
        agrees && useful
    }

    /// Whether every non-zero row has a twin wherever a bit of the mask is flipped.
    fn can_copy(&self, mask: usize, stride: usize, outputs: &[u32]) -> bool {
        let twins = |row: usize, bit: usize| {
            let (twin, mut same) = (outputs[self.to.positions[row] as usize ^ bit], true);
            self.map.row(row, |column, weight| {
                same = same && twin != PAD && close(self.lookup.entry(twin as usize, column), weight);
            });
            same
        };
        let mut bits = (0..=mask.ilog2()).rev().map(|bit| 1 << bit).filter(|bit| mask & bit != 0);
        bits.all(|bit| (0..self.map.rows()).step_by(stride).all(|row| twins(row, bit)))
    }

    fn diagonals(&self, summed: usize, copied: usize, inputs: &[u32]) -> Route {
        let (from, to) = (self.from, self.to);
        let (cycle, shift) = (from.period.min(to.period), from.period.ilog2());
        let mut rows = vec![Vec::new(); to.ciphertexts];
        let sampled = !self.exact && !matches!(self.map, Map::Select(_));
        let stride = if sampled { ((self.map.entries() >> copied.count_ones()) / SURVEYED) | 1 } else { 1 };
        let kept = to.positions.iter().map(|&position| position as usize).enumerate();
        let kept = kept.filter(|(_, position)| position & copied == 0).step_by(stride);
        kept.for_each(|(row, position)| rows[position / to.period].push((row, position)));
        let mut found: BTreeMap<(usize, usize), Vec<(i64, Tally)>> = BTreeMap::new();
        let (mut tallies, mut touched) = (vec![Tally::default(); from.ciphertexts * cycle], Vec::new());
        for (output, rows) in rows.into_iter().enumerate() {
            for (row, position) in rows {
                self.map.row(row, |column, weight| {
                    let source = from.positions[column] as usize;
                    if source & summed == 0 {
                        let index = (source >> shift) * cycle + (source.wrapping_sub(position) & (cycle - 1));
                        let tally = &mut tallies[index];
                        if tally.entries == 0 {
                            touched.push(index);
                            tally.value = weight;
                        }
                        *tally = Tally {
                            entries: tally.entries + 1,
                            value: if close(tally.value, weight) { weight } else { f64::NAN },
                        };
                    }
                });
            }
            touched.sort_unstable();
            for index in touched.drain(..) {
                let rotation = (index % cycle) as i64 - if index % cycle > cycle / 2 { cycle as i64 } else { 0 };
                found.entry((output, index / cycle)).or_default().push((rotation, std::mem::take(&mut tallies[index])));
            }
        }
        // A rotation moves every element, so a whole diagonal must have an entry for each of them.
        let filled: Vec<usize> =
            inputs.chunks(from.period).map(|slots| slots.iter().filter(|&&e| e != PAD).count()).collect();
        let factor = |input: usize, tally: &Tally| {
            let complete =
                tally.entries == filled[input] * (to.period / cycle) && (self.clean || filled[input] == from.period);
            whole_number(tally.value).filter(|_| complete)
        };
        let whole = summed == 0
            && found.iter().all(|(&(_, input), diagonals)| {
                diagonals.len() <= FREE_ROTATIONS && diagonals.iter().all(|(_, tally)| factor(input, tally).is_some())
            });
        let block = |((output, input), diagonals): ((usize, usize), Vec<(i64, Tally)>)| Block {
            output,
            input,
            rotations: diagonals.iter().map(|diagonal| diagonal.0).collect(),
            factors: diagonals.iter().filter(|_| whole).filter_map(|(_, tally)| factor(input, tally)).collect(),
            split: Split::BABIES_ONLY,
        };
        let (summed, copied) = if found.is_empty() { (0, 0) } else { (summed, copied) };
        Route { summed, copied, whole, blocks: found.into_iter().map(block).collect() }
    }
}

fn close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-13 * b.abs()
}

/// Every number whose bits are among the mask's.
fn subsets(mask: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(mask), move |&bits| (bits != 0).then(|| (bits - 1) & mask))
}
