//! The usual error of each output, for a user who has not stated a target.

use comte_graph::{Error, Interval, Result};

use super::cases::{ROUNDING, Variation};
use super::study::{Study, is_ranked};
use crate::analysis::leads;
use crate::batch::sample;
use crate::grid::{Grid, shared};

/// The coarse target as a share of each output's size: for a smooth program, and for one with corners or steps.
const SMOOTH_SHARE: f64 = 1e-4;
const CORNERED_SHARE: f64 = 1e-3;

/// The least and the most share for a network.
const NETWORK_SHARES: Interval = Interval { low: 1.0 / 256.0, high: 1.0 / 16.0 };

/// A sample's *lead* is its highest score less its second highest. Between the limits above, scores may be off by this
/// share of the lead that 90 % of the samples exceed. About one top class in 1,000 then changes.
const LEAD_SHARE: f64 = 0.25;

/// The usual target is at most this share of an output's large differences, which is a tenth of its deviation.
const VARIATION_SHARE: f64 = 1.0 / 24.0;

/// The same for a network, whose stated error is far above what most inputs get.
const NETWORK_VARIATION_SHARE: f64 = 1.0 / 12.0;

/// An output is taken to vary by at least this share of its size.
const LEAST_VARIATION: f64 = 1.0 / 4096.0;

/// In the last resort, an error may be this share of its output's size.
const LARGEST_SHARE: f64 = 0.25;

/// The units in the last place by which an exact result is taken to be uncertain.
const ROUNDINGS: f64 = 8.0;

/// No result is made exact whose half step is below this share of its size, since 64-bit floats could not confirm it.
const FINEST_GRID: f64 = 1.0 / (1u64 << 45) as f64;

/// What the trial samples show of an output.
pub(super) struct Profile {
    /// Its largest value, or distance from its centre if it stays far from zero.
    pub size: f64,
    pub variation: Option<Variation>,
    variation_share: f64,
    /// A target from its size alone.
    pub coarse: f64,
    /// How far two ways to compute it in 64-bit floats may differ.
    pub rounding: f64,
    /// Beyond this error a program is refused.
    pub tolerable: f64,
    /// The grid that it lies on for every accepted input; or a likely one, if that decides ties on the client.
    pub grid: Option<Grid>,
}

impl Profile {
    pub fn all(study: &Study) -> Result<Vec<Self>> {
        (0..study.primitives.outputs.len()).map(|output| Self::new(study, output)).collect()
    }

    fn new(study: &Study, index: usize) -> Result<Self> {
        let node = study.primitives.outputs[index];
        let batches = study.cases.all.iter().map(|case| &case.outputs[index]);
        let seen = Interval::of(batches.flatten().copied());
        if !seen.is_finite() {
            let name = &study.graph.outputs()[index].name;
            return Err(Error::Range(format!(
                "output {name:?} is not finite for some inputs within the bounds; narrow them"
            )));
        }
        let size = size(seen, study.ranges.of(node));
        let coarse = if study.is_network() {
            let scores =
                study.cases.ordinary().map(|(case, lane)| sample(&case.outputs[index], study.cases.lanes, lane));
            let lead = narrow_lead(scores.flat_map(|scores| leads(&study.primitives[node].shape, scores)).collect());
            (LEAD_SHARE * lead).clamp(NETWORK_SHARES.low * size, NETWORK_SHARES.high * size)
        } else {
            size * if is_cornered(study) { CORNERED_SHARE } else { SMOOTH_SHARE }
        };
        let mut readers = study.graph.outputs().iter().zip(&study.primitives.outputs).filter(|&(_, &own)| own == node);
        let is_only_ranked = readers.all(|(output, _)| is_ranked(output));
        // A constant is as well served by any grid that has it.
        let grid = shared(&study.primitives[node].grids)
            .and_then(|grid| if grid.step == 0.0 { grid.plus(Grid::WHOLE) } else { Some(grid) })
            .filter(|grid| (grid.is_certain || is_only_ranked) && grid.step / 2.0 > FINEST_GRID * seen.magnitude());
        let is_constant = seen.radius() <= ROUNDING * size;
        let tolerable = LARGEST_SHARE * if is_constant { size.max(study.ranges.of(node).magnitude()) } else { size };
        let rounding = ROUNDINGS * f64::EPSILON * seen.magnitude();
        let variation_share = if study.is_network() { NETWORK_VARIATION_SHARE } else { VARIATION_SHARE };
        Ok(Self { size, rounding, tolerable, variation: study.cases.variation(index), variation_share, coarse, grid })
    }

    /// How much it varies, if that is less than its size.
    pub fn spread(&self) -> f64 {
        self.variation.map_or(self.size, |variation| variation.large.clamp(LEAST_VARIATION * self.size, self.size))
    }

    /// The coarse target, or less if that would blur the differences between ordinary results.
    pub fn usual(&self) -> f64 {
        self.variation.map_or(self.coarse, |variation| {
            self.coarse.min(self.variation_share * variation.large.max(LEAST_VARIATION * self.size))
        })
    }
}

pub(super) fn is_cornered(study: &Study) -> bool {
    !study.comparisons.is_empty() || has_corners(study)
}

/// Whether it has a piecewise-linear function.
pub(super) fn has_corners(study: &Study) -> bool {
    study.primitives.functions().any(|(_, function, _)| function.piecewise_linear().is_some())
}

/// A constant that is computed, such as `x / (2 * x)`, varies by rounding errors. They are no measure of its size.
fn size(seen: Interval, range: Interval) -> f64 {
    match seen.magnitude() {
        0.0 => 1.0,
        largest if largest < ROUNDING * range.magnitude().min(1.0) => range.magnitude().min(1.0),
        largest if seen.radius() <= ROUNDING * largest => largest,
        _ => seen.radius_about(seen.useful_offset()),
    }
}

/// The lead that 90 % of the rows exceed, or zero if there are none.
fn narrow_lead(mut leads: Vec<f64>) -> f64 {
    leads.sort_by(f64::total_cmp);
    leads.get(leads.len() / 10).copied().unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_narrow_lead_ignores_the_closest_tenth_of_the_rows() {
        assert_eq!(narrow_lead((0..20).rev().map(f64::from).collect()), 2.0);
        assert_eq!(narrow_lead(Vec::new()), 0.0);
    }

    #[test]
    fn a_constant_has_its_own_size_and_a_narrow_range_that_of_its_radius() {
        let range = Interval::new(-200.0, 200.0);
        let seen = [(0.5, 0.5 + 1e-16), (-1e-17, 1e-17), (99.0, 101.0)];
        assert_eq!(seen.map(|(low, high)| size(Interval::new(low, high), range)), [0.5 + 1e-16, 1.0, 1.0]);
    }
}
