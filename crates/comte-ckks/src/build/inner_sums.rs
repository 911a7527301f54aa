//! The inner sums of a linear step: for each output and giant step, baby steps times diagonals.
//!
//! Modulo one prime they are a matrix product, with a row for each inner sum and a column for each baby step. It is
//! cut into tiles that a GPU's matrix task can take, and written a prime at a time, so that the baby steps which
//! several tiles read are stored for only a few primes at once.

use std::collections::BTreeMap;

use comte_math::Galois;
use comte_plan::task::Matrix as MatrixTask;
use comte_plan::{Limb, Term};

use super::key_switch::Switch;
use super::weights::Weights;
use super::{Builder, Cipher, Halves, Raised};
use crate::keys::KeyKind;

/// Where a baby step comes from.
pub enum Baby<'a> {
    Unrotated(&'a Cipher),
    Switched(KeyKind, &'a Raised),
}

/// For each giant step of one output, its diagonals, each after the index of its baby step and in that order.
pub type Giants = BTreeMap<Galois, Vec<(usize, Weights)>>;

/// Part of one inner sum.
#[derive(Clone, Copy)]
struct Row<'a> {
    /// Which, counting through the outputs and their giant steps.
    sum: usize,
    diagonals: &'a [(usize, Weights)],
}

/// Rows that are computed together, and the baby steps that they may read.
struct Tile<'a> {
    babies: Vec<usize>,
    rows: Vec<Row<'a>>,
}

/// Cuts the product into tiles. Neighbouring outputs that read the same baby steps share theirs.
///
/// A back end cuts a tile's rows as suits it. But a tile's diagonals are all alive at once if they are expanded on
/// use, and `few_rows` then limits their number.
fn tiles(outputs: &[Giants], few_rows: bool) -> Vec<Tile<'_>> {
    let mut bands: Vec<Tile> = Vec::new();
    let mut sums = 0..;
    for giants in outputs {
        let mut babies: Vec<usize> = giants.values().flatten().map(|diagonal| diagonal.0).collect();
        babies.sort_unstable();
        babies.dedup();
        let rows = giants.values().zip(&mut sums).map(|(diagonals, sum)| Row { sum, diagonals });
        match bands.last_mut() {
            Some(band) if band.babies == babies => band.rows.extend(rows),
            _ => bands.push(Tile { babies, rows: rows.collect() }),
        }
    }
    let mut tiles = Vec::new();
    for band in &bands {
        for babies in even_chunks(&band.babies, MatrixTask::MAX_BABIES) {
            let rows: Vec<Row> = band.rows.iter().filter_map(|row| row.within(babies)).collect();
            let most_rows = if few_rows { MatrixTask::giants_in_a_part(rows.len(), 0) } else { rows.len() };
            tiles.extend(rows.chunks(most_rows).map(|rows| Tile { babies: babies.to_vec(), rows: rows.to_vec() }));
        }
    }
    tiles
}

/// The fewest chunks of at most `most` items, all of about one size. There is at least one item.
fn even_chunks<T>(items: &[T], most: usize) -> impl Iterator<Item = &[T]> {
    items.chunks(items.len().div_ceil(items.len().div_ceil(most)))
}

impl Row<'_> {
    /// Its diagonals for an ascending run of baby steps, if it has any.
    fn within(self, babies: &[usize]) -> Option<Self> {
        let start = self.diagonals.partition_point(|diagonal| diagonal.0 < babies[0]);
        let end = self.diagonals.partition_point(|diagonal| diagonal.0 <= babies[babies.len() - 1]);
        (start < end).then(|| Self { sum: self.sum, diagonals: &self.diagonals[start..end] })
    }
}

impl Builder<'_> {
    /// P times the inner sums of each output, by giant step, over the switch's primes.
    pub(super) fn inner_sums(
        &mut self,
        switch: &Switch,
        babies: &[Baby],
        outputs: &[Giants],
    ) -> Vec<BTreeMap<Galois, Halves>> {
        let tiles = tiles(outputs, self.expands_on_use());
        let mut sums = vec![Halves::default(); outputs.iter().map(Giants::len).sum()];
        for (index, &prime) in switch.primes.iter().enumerate() {
            let mut rotated = vec![None; babies.len()];
            let mut parts = vec![Halves::default(); sums.len()];
            for tile in &tiles {
                self.baby_steps(switch, index, babies, &tile.babies, &mut rotated);
                let terms = tile.rows.iter().map(|row| self.row_terms(row, &rotated)).collect::<Vec<_>>();
                for (row, pair) in tile.rows.iter().zip(self.pairs(prime, terms)) {
                    parts[row.sum].iter_mut().zip(pair).for_each(|(parts, limb)| parts.push(limb));
                }
            }
            for (half, parts) in sums.iter_mut().flatten().zip(parts.into_iter().flatten()) {
                half.push(match parts[..] {
                    [only] => only,
                    _ => self.plan.sum(prime, 0, parts.into_iter().map(|part| Term::scaled(1, part)).collect()),
                });
            }
        }
        let mut sums = sums.into_iter();
        outputs.iter().map(|giants| giants.keys().copied().zip(&mut sums).collect()).collect()
    }

    /// Computes those of the `wanted` baby steps that `rotated` lacks, modulo the switch's prime at `index`.
    fn baby_steps(
        &mut self,
        switch: &Switch,
        index: usize,
        babies: &[Baby],
        wanted: &[usize],
        rotated: &mut [Option<[Limb; 2]>],
    ) {
        let missing: Vec<usize> = wanted.iter().copied().filter(|&baby| rotated[baby].is_none()).collect();
        let baby_terms = |&baby: &usize| match babies[baby] {
            Baby::Unrotated(x) => self.unswitched_terms(switch, x, index),
            Baby::Switched(kind, raised) => self.switched_terms(switch, kind, raised, index),
        };
        let terms: Vec<_> = missing.iter().map(baby_terms).collect();
        for (baby, pair) in missing.into_iter().zip(self.pairs(switch.primes[index], terms)) {
            rotated[baby] = Some(pair);
        }
    }

    fn row_terms(&mut self, row: &Row, rotated: &[Option<[Limb; 2]>]) -> [Vec<Term>; 2] {
        [0, 1].map(|half| {
            let term = |&(baby, weights): &(usize, Weights)| {
                let pair = rotated[baby].expect("a tile's baby steps come before it");
                self.weighted(1, weights, pair[half].into())
            };
            row.diagonals.iter().map(term).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An output with so many giant steps, each of which reads all these baby steps.
    fn output(giants: i64, babies: std::ops::Range<usize>) -> Giants {
        let diagonals: Vec<_> = babies.map(|baby| (baby, Weights::Constant(1.0))).collect();
        (0..giants).map(|giant| (Galois::rotation(giant, 10), diagonals.clone())).collect()
    }

    fn shapes(outputs: &[Giants], few_rows: bool) -> Vec<(usize, usize)> {
        tiles(outputs, few_rows).iter().map(|tile| (tile.rows.len(), tile.babies.len())).collect()
    }

    #[test]
    fn outputs_with_the_same_baby_steps_share_tiles_and_long_sums_are_cut_evenly() {
        let outputs = [output(4, 0..32), output(2, 0..32), output(20, 0..130)];
        assert_eq!(shapes(&outputs, false), [(6, 32), (20, 65), (20, 65)]);
        assert_eq!(shapes(&outputs[2..], true), [(7, 65), (7, 65), (6, 65), (7, 65), (7, 65), (6, 65)]);
    }
}
