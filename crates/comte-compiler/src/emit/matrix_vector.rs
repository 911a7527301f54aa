//! The ciphertext operations of an encrypted matrix times an encrypted vector.
//!
//! Two diagonals `a` and `b` share a ciphertext, as `(a + ib) / 2`. If `u` and `v` are the rotations that they should meet, its
//! product with `u - iv` has the real part `(au + bv) / 2`, and a sum with the conjugate doubles that.

use comte_ckks::Level;
use comte_ckks::circuit::{Op, Wire};

use super::{Emitter, GROUP};
use crate::stage::{Step, StepId};

impl Emitter<'_> {
    pub(super) fn matrix_vector(&mut self, step: &Step, [matrix, vector]: [StepId; 2]) -> Vec<Wire> {
        let level = step.level + 1;
        let period = self.scheduled.layout(vector).period;
        let parts = self.wires[vector.0].clone();
        let rotations: Vec<Wire> = parts.into_iter().flat_map(|part| self.all_rotations(part, period, level)).collect();
        let bands: Vec<&[Wire]> = self.wires[matrix.0].chunks(rotations.len()).collect();
        let sums = bands.chunks(GROUP).flat_map(|bands| self.circuit.push_inner_products(bands, &rotations, level));
        let sums: Vec<Wire> = sums.collect();
        self.for_each_ciphertext(step, |emitter, index| {
            let conjugate = emitter.circuit.push(Op::Conjugate { input: sums[index] }, step.level);
            emitter.add(vec![(1, sums[index]), (1, conjugate)], None, step.level)
        })
    }

    /// `u - iv`, rotated by each even amount below the period. A giant step and then a baby step need few keys.
    fn all_rotations(&mut self, input: Wire, period: usize, level: Level) -> Vec<Wire> {
        let ahead = self.circuit.push(Op::Rotate { input, steps: vec![1] }, level);
        let imaginary = self.circuit.push(Op::TimesI { input: ahead }, level);
        let pair = self.add(vec![(1, input), (-1, imaginary)], None, level);
        let giant = 2 << (period.ilog2() / 2);
        let giants = self.rotations(pair, (giant..period).step_by(giant), level);
        giants.into_iter().flat_map(|start| self.rotations(start, (2..giant).step_by(2), level)).collect()
    }

    /// A ciphertext, and its rotation by each amount.
    fn rotations(&mut self, input: Wire, amounts: impl Iterator<Item = usize>, level: Level) -> Vec<Wire> {
        let rotated = self.circuit.push_rotations(input, amounts.map(|amount| amount as i64), level);
        [input].into_iter().chain(rotated).collect()
    }
}
