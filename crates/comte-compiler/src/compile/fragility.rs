//! Around a normalisation, noise matters thousands of times as much in some steps as in others. The scheduler learns which,
//! so that it bootstraps the others.
//!
//! Most of that shows in the results' sensitivities. The sums of a softmax's rough rounds are the exception: an error in
//! one cancels in the next round, but only its real part. The imaginary part, which simulation lacks, takes the next
//! polynomial off the real axis and may stay in the row. So the noise in such a sum has a limit of its own.

use crate::analysis::Sensitivity;
use crate::lower::{Lowering, Meaning};
use crate::simulate::Noise;
use crate::stage::{Kind, LoweredId, Primitive, Primitives};

/// The deviation of a rough sum, as a share of the lower end of its interval. Six deviations in the lowest row of the samples
/// then turn the next sum by 0.04 radians, which an alarm of degree 64 tolerates.
const ROUGH_NOISE: f64 = 0.01;

/// For each lowered step, one over the most noise that it may have for the sake of a rough sum; or zero.
#[derive(Clone)]
pub(super) struct Strictness(Vec<f64>);

impl Strictness {
    pub fn new(primitives: &Primitives, lowering: &Lowering) -> Self {
        let steps = &lowering.lowered.steps;
        let mut all = vec![0.0; steps.len()];
        for (step, meaning) in steps.iter().zip(&lowering.meanings) {
            if let Primitive::Apply { tolerance: Some(_), is_relative: true, .. } = primitives[meaning.node].primitive
                && let Kind::Polynomial { input, polynomial } = &step.kind
            {
                let ratios = polynomial.intervals.iter().map(|interval| interval.radius() / interval.low);
                all[input.0] = ratios.fold(0.0, f64::max) / ROUGH_NOISE;
                let Kind::Linear { terms, .. } = &steps[input.0].kind else { continue };
                for term in terms {
                    let summands = term.map.entry_count() as f64 / term.map.rows() as f64;
                    all[term.source.0] = all[input.0] * term.map.largest_entry() * summands.sqrt();
                }
            }
        }
        Self(all)
    }

    /// How near some noise comes to the limits, as a share of them. `origins` has the lowered step behind each of its own.
    pub fn share(&self, noise: &Noise, origins: &[LoweredId]) -> f64 {
        noise.steps.iter().zip(origins).map(|(own, origin)| own.absolute * self.0[origin.0]).fold(0.0, f64::max)
    }

    /// Gives the steps their fragilities. `peak_ratio` takes a root mean square error to the one that is expected at worst.
    pub fn mark(&self, lowering: &mut Lowering, sensitivities: &[Sensitivity], peak_ratio: f64) {
        let steps = lowering.lowered.steps.iter_mut().zip(&lowering.meanings).zip(&self.0);
        for ((step, Meaning { node, scale, .. }), strictness) in steps {
            let to_results = peak_ratio * sensitivities[node.0].to(scale);
            step.fragility = step.tensor.bootstrap_bound() * to_results.hypot(*strictness);
        }
    }
}
