//! The scales within a bootstrap, and the noise that follows from them. Sizes here are in bits.

use std::f64::consts::TAU;

use comte_math::Level;

use super::recipe::{Factor, Recipe, stage_ranges};
use crate::Parameters;
use crate::parameters::Noise;

/// The deviation of the overflow `t/q0` under the sparse secret: `sqrt((weight + 1) / 12)`.
const OVERFLOW_DEVIATION: f64 = 1.66;

/// The sizes that decide a bootstrap's precision.
pub(super) struct Sizes {
    pub log_degree: u32,
    pub scale: f64,
    pub base: f64,
    /// The levels of SlotToCoeff, together.
    pub below: f64,
    /// Each level of EvalMod, from the lowest.
    pub eval_mod: Vec<f64>,
    /// The levels of CoeffToSlot, together.
    pub above: f64,
}

/// Shares `total` bits among the factors' diagonals so that each has the same relative error, which grows as the root
/// of its period. Returns each factor's bits, and the bits that a period of one would get.
pub(super) fn share(total: f64, factors: &[Factor], log_slots: u32, towards_slots: bool) -> (Vec<f64>, f64) {
    let extra: Vec<f64> =
        stage_ranges(factors, log_slots, towards_slots).map(|stages| f64::from(stages.end) / 2.0).collect();
    let common = (total - extra.iter().sum::<f64>()) / factors.len() as f64;
    (extra.into_iter().map(|extra| common + extra).collect(), common)
}

impl Sizes {
    pub fn of(parameters: &Parameters, recipe: &Recipe) -> Self {
        let bits = |level: Level| parameters.chain().bits(parameters.window(level));
        let (top, depth) = (parameters.top(), recipe.eval_mod_depth());
        Self {
            log_degree: parameters.log_degree(),
            scale: parameters.scale(top).bits(),
            base: bits(Level::BASE),
            below: bits(recipe.input_level()) - bits(Level::BASE),
            eval_mod: (0..depth).map(|above| bits(top + above + 1) - bits(top + above)).collect(),
            above: bits(parameters.chain().highest()) - bits(top + depth),
        }
    }

    /// The scale at each of EvalMod's levels, from the result up to the input.
    pub fn eval_mod_scales(&self, recipe: &Recipe) -> Vec<f64> {
        let mut scales = vec![self.scale + f64::from(recipe.ratio_bits) - TAU.log2()];
        self.eval_mod.iter().for_each(|step| scales.push((scales[scales.len() - 1] + step) / 2.0));
        scales
    }

    /// The bits of all the diagonals of one direction.
    pub fn diagonal_bits(&self, recipe: &Recipe, towards_slots: bool) -> f64 {
        if towards_slots {
            let raised = f64::from(self.log_degree) + self.base + f64::from(recipe.interval).log2();
            self.eval_mod_scales(recipe)[self.eval_mod.len()] + self.above - raised
        } else {
            self.base - f64::from(recipe.ratio_bits) + self.below - self.scale
        }
    }

    /// The error from rounding one direction's diagonals, for a message of full size.
    pub fn diagonal_noise(&self, recipe: &Recipe, towards_slots: bool) -> f64 {
        let (factors, signal) = if towards_slots {
            (&recipe.to_slots, OVERFLOW_DEVIATION * f64::from(recipe.ratio_bits).exp2())
        } else {
            (&recipe.to_coefficients, 0.6)
        };
        let (_, common) = share(self.diagonal_bits(recipe, towards_slots), factors, self.log_degree - 1, towards_slots);
        signal * (factors.len() as f64 / 3.0).sqrt() / common.exp2()
    }

    /// The error from EvalMod's rescalings in slots with no overflow, where the cosine is flattest and the
    /// double-angle steps magnify most.
    pub fn eval_mod_noise(&self, recipe: &Recipe) -> f64 {
        let (interval, turn) = (f64::from(recipe.interval), (recipe.doublings as f64).exp2());
        let angle = |steps_left: usize| TAU / 4.0 / (steps_left as f64).exp2();
        let doubling_gain = |steps_left: usize| (steps_left as f64).exp2() / angle(steps_left).sin();
        let (depth, cosine) = (self.eval_mod.len(), doubling_gain(recipe.doublings));
        let gain = |level: usize| match depth - level {
            0 => 4.0 * TAU * interval,
            1 => cosine * (TAU * interval / turn).powi(2) / 4.0,
            2 => 8.0 * cosine,
            _ if level > recipe.doublings => 4.0 * cosine,
            _ => doubling_gain(level),
        };
        let variance: f64 = self
            .eval_mod_scales(recipe)
            .iter()
            .enumerate()
            .map(|(level, bits)| (gain(level) / bits.exp2()).powi(2))
            .sum();
        variance.sqrt() * Noise::rounding(self.log_degree) * f64::from(recipe.ratio_bits).exp2() / TAU
    }

    /// The error from the keys that switch back from the sparse secret, whose single digit is as large as the base.
    pub fn raise_noise(&self, recipe: &Recipe) -> f64 {
        (f64::from(self.log_degree) / 2.0 + f64::from(recipe.ratio_bits) - 31.0 * recipe.raise_auxiliary as f64).exp2()
    }

    /// All of them together.
    pub fn noise(&self, recipe: &Recipe) -> f64 {
        let diagonals = self.diagonal_noise(recipe, false).hypot(self.diagonal_noise(recipe, true));
        diagonals.hypot(self.eval_mod_noise(recipe)).hypot(self.raise_noise(recipe))
    }
}
