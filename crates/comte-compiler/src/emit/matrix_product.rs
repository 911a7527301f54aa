//! The ciphertext operations of a product of two encrypted matrices.
//!
//! This is Cannon's algorithm as Jiang, Kim, Lauter and Song (2018) encrypt it, with its shifts divided among all three
//! tensors, so that each takes about the 2/3 power of their number. A shift is `a + b + g + lanes * band`, where `a` is a
//! multiple of the *span*, and `b + g` is below it. Row `t` and lane `l` of a product hold the term of
//!
//! | | query | key | channel |
//! | --- | --- | --- | --- |
//! | scores | `t + g` | `t + l - b + lanes * band` | `l + a` modulo the lanes |
//! | mixtures | `t - g` | `t + l + b + lanes * band` | the same |
//!
//! So the queries' place depends on `a` and `g`, the keys' on `a`, `b` and the band, and the scores' on all but `a`.
//! Terms that differ only in what the result does not depend on are added before they are relinearized. The opposite
//! signs let both forms use the same keys. Rows go round by themselves; lanes do so by two rotations and masks.

use std::collections::HashMap;
use std::sync::Arc;

use comte_ckks::Level;
use comte_ckks::circuit::{Circuit, LinearSum, Matrix, Op, Plain, Split, Wire};
use comte_ckks::keys::selection::Sharing;

use super::Emitter;
use crate::contraction::{Contraction, Form};
use crate::layout::{Frame, Shifts, Skewed, vector};
use crate::stage::{Step, StepId};

impl Emitter<'_> {
    pub(super) fn matrix_product(
        &mut self,
        step: &Step,
        contraction: Contraction,
        factor: f64,
        operands: [StepId; 2],
    ) -> Vec<Wire> {
        let layout = &self.scheduled.layouts[step.layout.0];
        let skewed = Skewed::of(contraction, self.scheduled.layout(operands[0]), layout);
        let [groups, query_blocks, key_blocks, bands] = skewed.counts();
        let channel_blocks = contraction.channels.div_ceil(skewed.frame.lanes);
        // Its rotations come again in each layer, at whatever level that layer has reached.
        self.circuit.share_keys(Sharing::Wide);
        let [first, keys] = operands.map(|operand| &self.wires[operand.0]);
        let mut writer = Writer {
            circuit: &mut self.circuit,
            masks: &mut self.lane_masks,
            frame: skewed.frame,
            shifts: skewed.frame.shifts(),
            level: step.level,
            factor,
        };
        let mut results = vec![Wire(0); layout.ciphertexts];
        for group in 0..groups {
            let channels = |block: usize| (block * groups + group) * channel_blocks..;
            let scores = |block: usize| (group * query_blocks + block) * key_blocks * bands..;
            let keys = (0..key_blocks).map(|block| &keys[channels(block)][..channel_blocks]);
            let keys: Vec<Vec<KeyCopies>> =
                keys.map(|keys| keys.iter().map(|&key| writer.key_copies(key, contraction.form)).collect()).collect();
            for block in 0..query_blocks {
                let (places, own) = match contraction.form {
                    Form::Scores => (scores(block), writer.scores(&first[channels(block)][..channel_blocks], &keys)),
                    Form::Mixtures => {
                        (channels(block), writer.mixtures(&first[scores(block)][..key_blocks * bands], &keys))
                    }
                };
                results[places][..own.len()].copy_from_slice(&own);
            }
        }
        results
    }
}

/// The masks so far, by their lanes, the range of them that they keep, and the bits of their factor.
pub(super) type LaneMasks = HashMap<(usize, std::ops::Range<usize>, u64), Plain>;

/// One ciphertext of keys, by band and `b` together, and then by `a`.
type KeyCopies = Vec<Vec<Wire>>;

/// A matrix, after the wire that it multiplies.
type Term = (Wire, Arc<Matrix>);

struct Writer<'a> {
    circuit: &'a mut Circuit,
    masks: &'a mut LaneMasks,
    frame: Frame,
    shifts: Shifts,
    /// Of the result.
    level: Level,
    factor: f64,
}

impl Writer<'_> {
    /// The scores of one block of queries with each block of keys, by band. Both come in blocks of channels.
    fn scores(&mut self, queries: &[Wire], keys: &[Vec<KeyCopies>]) -> Vec<Wire> {
        let mut sums = Vec::new();
        for &query in queries {
            sums.extend(self.turns().map(|a| self.turned([query; 2], [0, 0], a, 1.0, Split::BABIES_ONLY)));
        }
        let turned = self.linear(sums, self.level + 3);
        let by_g = self.by_rows(&turned, (0..self.shifts.query_rows as i64).collect(), self.level + 2);
        let (bands, per_band) = (self.frame.bands(), self.key_rows().count());
        let mut results = Vec::new();
        for keys in keys {
            let rows: Vec<Vec<Wire>> =
                (0..bands * per_band).map(|row| keys.iter().flat_map(|copies| copies[row].clone()).collect()).collect();
            let products: Vec<Vec<Wire>> = by_g.iter().map(|column| self.inner_products(&rows, column)).collect();
            let mut sums = vec![Vec::new(); bands];
            for (band, sum) in sums.iter_mut().enumerate() {
                for (g, products) in products.iter().enumerate() {
                    for (index, b) in self.key_rows().enumerate() {
                        let sources = [band, (band + 1) % bands].map(|band| products[band * per_band + index]);
                        sum.extend(self.turned(sources, [-(g as i64); 2], b + g, self.factor, Split::BABIES_ONLY));
                    }
                }
            }
            results.extend(self.linear(sums, self.level + 1));
        }
        results
    }

    /// For each block of channels, the mixtures by the scores of one block of queries.
    fn mixtures(&mut self, scores: &[Wire], keys: &[Vec<KeyCopies>]) -> Vec<Wire> {
        let bands = self.frame.bands();
        let mut sums = Vec::new();
        for g in 0..self.shifts.query_rows {
            for (scores, band) in scores.chunks(bands).flat_map(|block| (0..bands).map(move |band| (block, band))) {
                let sources = [scores[band], scores[(band + 1) % bands]];
                let copies =
                    self.key_rows().map(|b| self.turned(sources, [-(g as i64); 2], b + g, 1.0, Split::BABIES_ONLY));
                sums.extend(copies);
            }
        }
        let copies = self.linear(sums, self.level + 3);
        let by_g: Vec<&[Wire]> = copies.chunks(copies.len() / self.shifts.query_rows).collect();
        // The products of one `g` share a giant step.
        let split = Split { modulus: self.frame.width as u32, offset: self.frame.width as u32 / 2 };
        let mut results = Vec::new();
        for block in 0..keys[0].len() {
            let of_turn = |turn: usize| keys.iter().flat_map(|keys| keys[block].iter().map(|row| row[turn])).collect();
            let rows: Vec<Vec<Wire>> = (0..self.turns().count()).map(of_turn).collect();
            let mut sum = Vec::new();
            for (g, column) in by_g.iter().enumerate() {
                for (product, a) in self.inner_products(&rows, column).into_iter().zip(self.turns()) {
                    let back = (self.frame.lanes - a) % self.frame.lanes;
                    sum.extend(self.turned([product; 2], [g as i64; 2], back, self.factor, split));
                }
            }
            results.extend(self.linear(vec![sum], self.level + 1));
        }
        results
    }

    fn key_copies(&mut self, keys: Wire, form: Form) -> KeyCopies {
        let Frame { width, lanes, .. } = self.frame;
        let skew = (0..lanes).map(|lane| (self.frame.rotation(lane as i64, 0), self.mask(lane..lane + 1, 1.0)));
        let diagonals = skew.collect();
        let matrix = Matrix { diagonals, split: Split { modulus: (self.shifts.span * width) as u32, offset: 0 } };
        let mut skewed = self.linear(vec![vec![(keys, matrix.into())]], self.level + 4)[0];
        let mut copies = Vec::new();
        for band in 0..self.frame.bands() {
            if band > 0 {
                let steps = vec![self.frame.rotation(lanes as i64, 0)];
                skewed = self.circuit.push(Op::Rotate { input: skewed, steps }, self.level + 3);
            }
            // A lane keeps its key when it takes another's channel, so it undoes the difference in their skews.
            let rows = |a: usize| [-(a as i64), (lanes - a) as i64];
            let sums = self.turns().map(|a| self.turned([skewed; 2], rows(a), a, 1.0, Split::BABIES_ONLY)).collect();
            let turned = self.linear(sums, self.level + 3);
            let sign = if form == Form::Scores { -1 } else { 1 };
            copies.extend(self.by_rows(&turned, self.key_rows().map(|b| sign * b as i64).collect(), self.level + 2));
        }
        copies
    }

    /// The values of `a`.
    fn turns(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.frame.lanes).step_by(self.shifts.span)
    }

    /// The values of `b`.
    fn key_rows(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.shifts.span).step_by(self.shifts.query_rows)
    }

    /// The terms that give each lane the one that comes `turn` after it. Lanes that stay within their head read the first
    /// source, and those that go round read the second. Each source is also rotated by its `rows`.
    fn turned(&mut self, sources: [Wire; 2], rows: [i64; 2], turn: usize, factor: f64, split: Split) -> Vec<Term> {
        let lanes = self.frame.lanes;
        let parts = [(0..lanes - turn, turn as i64), (lanes - turn..lanes, turn as i64 - lanes as i64)];
        let parts = parts.into_iter().zip(sources).zip(rows).filter(|(((kept, _), _), _)| !kept.is_empty());
        let terms = parts.map(|(((kept, turn), source), rows)| {
            let diagonals = vec![(self.frame.rotation(rows, turn), self.mask(kept, factor))];
            (source, Arc::new(Matrix { diagonals, split }))
        });
        terms.collect()
    }

    fn mask(&mut self, kept: std::ops::Range<usize>, factor: f64) -> Plain {
        let lanes = self.frame.lanes;
        let values = (0..lanes).map(|lane| if kept.contains(&lane) { factor } else { 0.0 });
        self.masks.entry((lanes, kept.clone(), factor.to_bits())).or_insert_with(|| vector(values)).clone()
    }

    fn linear(&mut self, sums: Vec<Vec<Term>>, level: Level) -> Vec<Wire> {
        self.circuit.push_linear(sums.into_iter().map(|terms| LinearSum { terms, offset: None }).collect(), level)
    }

    /// For each number of rows, of which the first is 0, all the wires rotated by it.
    fn by_rows(&mut self, wires: &[Wire], rows: Vec<i64>, level: Level) -> Vec<Vec<Wire>> {
        let steps: Vec<i64> = rows[1..].iter().map(|&rows| self.frame.rotation(rows, 0)).collect();
        [wires.to_vec()].into_iter().chain(self.circuit.push_rotations_of_each(wires, &steps, level)).collect()
    }

    fn inner_products(&mut self, rows: &[Vec<Wire>], column: &[Wire]) -> Vec<Wire> {
        let rows: Vec<&[Wire]> = rows.iter().map(Vec::as_slice).collect();
        self.circuit.push_inner_products(&rows, column, self.level + 2)
    }
}
