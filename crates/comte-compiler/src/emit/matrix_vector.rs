//! The ciphertext operations of an encrypted matrix times an encrypted vector.

use comte_ckks::Level;
use comte_ckks::circuit::Wire;

use super::{Emitter, GROUP};
use crate::stage::{Step, StepId};

impl Emitter<'_> {
    pub(super) fn matrix_vector(&mut self, step: &Step, [matrix, vector]: [StepId; 2]) -> Vec<Wire> {
        let level = step.level + 1;
        let period = self.scheduled.layout(vector).period;
        let parts = self.wires[vector.0].clone();
        let rotations: Vec<Wire> = parts.into_iter().flat_map(|part| self.all_rotations(part, period, level)).collect();
        let bands: Vec<&[Wire]> = self.wires[matrix.0].chunks(rotations.len()).collect();
        bands.chunks(GROUP).flat_map(|bands| self.circuit.push_inner_products(bands, &rotations, level)).collect()
    }

    /// A ciphertext rotated by each amount below its period. A giant step and then a baby step need few keys.
    fn all_rotations(&mut self, input: Wire, period: usize, level: Level) -> Vec<Wire> {
        let babies = 1 << period.ilog2().div_ceil(2);
        let giants = self.rotations(input, (babies..period).step_by(babies), level);
        giants.into_iter().flat_map(|giant| self.rotations(giant, 1..babies, level)).collect()
    }

    /// A ciphertext, and its rotation by each amount.
    fn rotations(&mut self, input: Wire, amounts: impl Iterator<Item = usize>, level: Level) -> Vec<Wire> {
        let rotated = self.circuit.push_rotations(input, amounts.map(|amount| amount as i64), level);
        [input].into_iter().chain(rotated).collect()
    }
}
