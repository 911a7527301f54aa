//! Normalised inputs to run a graph on.

use rayon::prelude::*;

use super::Interval;
use crate::batch::{Batch, LANES, interleave};
use crate::spec::InputSpec;

/// Samples in batches, each with one tensor for each input.
#[derive(Clone, Default)]
pub(crate) struct Samples {
    pub batches: Vec<Vec<Batch>>,
    pub count: usize,
}

impl Samples {
    pub fn new(samples: &[Vec<Vec<f64>>]) -> Self {
        let batch = |samples: &[Vec<Vec<f64>>]| {
            let input = |input: usize| interleave(&samples.iter().map(|sample| &sample[input][..]).collect::<Vec<_>>());
            (0..samples[0].len()).map(input).collect()
        };
        Self { batches: samples.par_chunks(LANES).map(batch).collect(), count: samples.len() }
    }

    /// Samples within the inputs' bounds. Most are uniform; the others go to the corners, where sums are largest, and
    /// close to the centre, where kinks and steep slopes usually lie.
    pub fn random(inputs: &[InputSpec], count: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut element = |sample: usize, bounds: Interval| {
            let position = match (sample, sample % 8) {
                (0, _) => -1.0,
                (1, _) => 1.0,
                (_, 2) => f64::from(rng.i8(0..2) * 2 - 1),
                (_, 3) => (2.0 * rng.f64() - 1.0) * (-8.0 * rng.f64()).exp2(),
                _ => 2.0 * rng.f64() - 1.0,
            };
            bounds.centre() + position * bounds.radius()
        };
        let mut tensor =
            |sample, input: &InputSpec| (0..input.size()).map(|e| element(sample, input.range(e))).collect();
        let samples: Vec<_> =
            (0..count).map(|sample| inputs.iter().map(|input| tensor(sample, input)).collect()).collect();
        Self::new(&samples)
    }
}
