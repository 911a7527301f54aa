//! A matrix over the slots, given by its diagonals, and their division into baby and giant steps.

use std::collections::BTreeSet;

use comte_math::Level;
use serde::{Deserialize, Serialize};

use super::Plain;
use crate::Parameters;

/// Writes each rotation as a baby step in `[-offset, modulus - offset)` plus a giant step, a multiple of `modulus`.
///
/// Baby steps share one raised input and cost little more than reading their keys. Each giant step is a whole key switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Split {
    pub modulus: u32,
    pub offset: u32,
}

impl Split {
    /// Every rotation is a baby step.
    pub const BABIES_ONLY: Self = Self { modulus: 1 << 20, offset: 1 << 19 };

    /// The cheapest split of these signed rotations at a level.
    pub fn choose(parameters: &Parameters, level: Level, rotations: &[i64]) -> Self {
        Self::cheapest(rotations, parameters.slots().count(), Self::giant_cost(parameters, level))
    }

    /// The same among the splits that need keys only for `keyed` rotations, which include all of these.
    pub fn choose_among(
        parameters: &Parameters,
        level: Level,
        rotations: &[i64],
        keyed: impl IntoIterator<Item = i64>,
    ) -> Self {
        let slots = parameters.slots().count();
        let keyed: BTreeSet<i64> = keyed.into_iter().map(|steps| steps.rem_euclid(slots as i64)).collect();
        Self::cheapest_usable(rotations, slots, Self::giant_cost(parameters, level), |steps| steps.is_subset(&keyed))
    }

    /// What a giant step costs at a level, in baby steps.
    pub fn giant_cost(parameters: &Parameters, level: Level) -> f64 {
        let costs = parameters.costs();
        let base = costs.linear(level, 0, 1, 0, 0);
        (costs.linear(level, 0, 2, 0, 0) - base) / (costs.linear(level, 1, 1, 0, 0) - base)
    }

    /// The split with the least `babies + giant_cost * giants`, among `slots` slots.
    pub fn cheapest(rotations: &[i64], slots: usize, giant_cost: f64) -> Self {
        Self::cheapest_usable(rotations, slots, giant_cost, |_| true)
    }

    /// The split with the fewest steps among those whose modulus is a power of two, which other matrices are likely to share.
    pub fn fewest_keys(rotations: &[i64], slots: usize) -> Self {
        let candidates = (0..=slots.ilog2()).rev().map(|log| Self { modulus: 1 << log, offset: 0 });
        let keys =
            |split: &Self| split.steps(rotations.iter().copied(), slots).iter().map(BTreeSet::len).sum::<usize>();
        candidates.min_by_key(keys).expect("there is a modulus")
    }

    fn cheapest_usable(
        rotations: &[i64],
        slots: usize,
        giant_cost: f64,
        are_usable: impl Fn(&BTreeSet<i64>) -> bool,
    ) -> Self {
        // Multiples of the rotations' common power of two, times 1 to 16, and then powers of two.
        let stride = 1u32 << rotations.iter().map(|steps| steps.trailing_zeros()).min().unwrap_or(0).min(slots.ilog2());
        let moduli = (1..16).chain((4..=17).map(|log| 1 << log)).filter_map(|factor| stride.checked_mul(factor));
        let candidates = moduli
            .filter(|&modulus| modulus as usize <= 2 * slots)
            .flat_map(|modulus| [0, modulus / stride / 2 * stride].map(|offset| Self { modulus, offset }));
        let cost = |split: &Self| {
            let [babies, giants] = split.steps(rotations.iter().copied(), slots);
            // A small charge for each key breaks ties towards fewer of them.
            let cost = 1.2 * babies.len() as f64 + (giant_cost + 0.2) * giants.len() as f64;
            (are_usable(&babies) && are_usable(&giants)).then_some(cost)
        };
        let priced = candidates.filter_map(|split| Some((cost(&split)?, split)));
        priced.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(Self::BABIES_ONLY, |best| best.1)
    }

    /// The baby and the giant step of a rotation.
    pub fn apply(self, rotation: i64) -> (i64, i64) {
        let baby = (rotation + i64::from(self.offset)).rem_euclid(self.modulus.max(1).into()) - i64::from(self.offset);
        (baby, rotation - baby)
    }

    /// The distinct non-zero baby steps and giant steps, modulo the number of slots.
    pub fn steps(self, rotations: impl IntoIterator<Item = i64>, slots: usize) -> [BTreeSet<i64>; 2] {
        let mut steps = [Vec::new(), Vec::new()];
        for rotation in rotations {
            let parts: [i64; 2] = self.apply(rotation).into();
            for (list, part) in steps.iter_mut().zip(parts) {
                let part = part.rem_euclid(slots as i64);
                if part != 0 && list.last() != Some(&part) {
                    list.push(part);
                }
            }
        }
        steps.map(BTreeSet::from_iter)
    }
}

/// Slot `j` of the result is the sum, over the diagonals `(k, d)`, of `d[j]` times slot `j + k` of the input.
#[derive(Clone, Debug)]
pub struct Matrix {
    /// Each diagonal's signed rotation, at most 2^17 in size, and its values.
    pub diagonals: Vec<(i64, Plain)>,
    /// How the rotations are made. It decides the keys.
    pub split: Split,
}

impl Matrix {
    /// The rotations that need a key, modulo the number of slots.
    pub fn key_steps(&self, slots: usize) -> impl Iterator<Item = i64> + use<> {
        self.split.steps(self.diagonals.iter().map(|diagonal| diagonal.0), slots).into_iter().flatten()
    }
}
