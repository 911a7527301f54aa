//! Normalised inputs to run a program on.

use comte_graph::Interval;
use fastrand::Rng;

use crate::batch::Batch;
use crate::grid::Grids;
use crate::striped::Striped;

/// A sample near the centre of the bounds, or near zero, has elements up to 2^this times smaller than they allow.
const SMALL_BITS: f64 = 8.0;

/// An ordinary sample takes up at least this share of the bounds.
const LEAST_AMPLITUDE: f64 = 0.25;

/// Samples in batches, each with one tensor for each input.
#[derive(Clone)]
pub(crate) struct Samples {
    pub batches: Vec<Vec<Batch>>,
    pub lanes: usize,
    /// For each sample, whether it is like real data, and not made to be awkward.
    pub is_ordinary: Vec<bool>,
}

/// What the elements of an input may be.
pub(crate) struct RandomInput {
    pub size: usize,
    pub bounds: Striped<Interval>,
    pub grids: Grids,
}

/// Where within their bounds the elements of a sample are drawn.
#[derive(Clone, Copy)]
enum Draw {
    /// All at one position between -1 and 1. Sums are largest at the ends, and equal values make errors add up.
    Equal(f64),
    EitherEnd,
    /// Close to the centre, where corners and steep slopes usually lie.
    NearCentre,
    /// As near to zero as the bounds allow, and then this share of the way to the further end.
    NearZero(f64),
    /// Zero, except for one element in so many, which is at an end.
    Spikes(usize),
    /// Uniform, and then drawn towards zero until it has this amplitude.
    Ordinary(f64),
}

impl Draw {
    /// The first eight samples have the kinds that matter most. After the first sixteen, the inputs' ends vary.
    fn of_sample(sample: usize, size: usize, rng: &mut Rng) -> Self {
        match sample % 16 {
            0 if sample == 0 => Self::Equal(-1.0),
            1 if sample == 1 => Self::Equal(1.0),
            0 | 1 => Self::Equal(either_end(rng)),
            2 => Self::Ordinary(1.0),
            3 => Self::NearZero(0.0),
            4 => Self::EitherEnd,
            5 => Self::NearCentre,
            6 | 10 => Self::Equal(2.0 * rng.f64() - 1.0),
            8 => Self::Spikes(size),
            9 => Self::NearZero((-2.0 * SMALL_BITS * rng.f64()).exp2()),
            _ => Self::Ordinary(LEAST_AMPLITUDE + (1.0 - LEAST_AMPLITUDE) * rng.f64()),
        }
    }

    /// Where there are too few samples for each to be of one kind, the elements of the later ones are of all kinds.
    fn of_element(element: usize, sample: usize, bounds: Interval, rng: &mut Rng) -> Self {
        match sample {
            2.. => Self::of_sample(2 + element % 14, 1, rng),
            _ if element.is_multiple_of(8) => Self::of_sample(element / 8 % 17, 1, rng),
            // The first lies mostly at the larger end.
            0 => Self::Equal(bounds.centre().signum()),
            1 => Self::Equal(-bounds.centre().signum()),
        }
    }

    fn value(self, bounds: Interval, rng: &mut Rng) -> f64 {
        let at = |position: f64| bounds.centre() + position * bounds.radius();
        let zero = 0f64.max(bounds.low).min(bounds.high);
        match self {
            Self::Equal(position) => at(position),
            Self::EitherEnd => at(either_end(rng)),
            Self::NearCentre => at((2.0 * rng.f64() - 1.0) * (-SMALL_BITS * rng.f64()).exp2()),
            Self::NearZero(share) => zero + share * (at(bounds.centre().signum()) - zero),
            Self::Spikes(spacing) if rng.usize(..spacing) == 0 => at(either_end(rng)),
            Self::Spikes(_) => zero,
            Self::Ordinary(amplitude) => zero + amplitude * (at(2.0 * rng.f64() - 1.0) - zero),
        }
    }
}

fn either_end(rng: &mut Rng) -> f64 {
    if rng.bool() { 1.0 } else { -1.0 }
}

impl Samples {
    /// Batches of samples within the inputs' bounds, and on their grids.
    pub fn random(inputs: &[RandomInput], lanes: usize, batches: usize) -> Self {
        let count = lanes * batches;
        let is_of_one_kind = |sample: usize| count >= 8 || (count > 2 && sample < 2);
        let mut rng = Rng::with_seed(0);
        let blank = |_| inputs.iter().map(|input| vec![0.0; input.size * lanes]).collect();
        let mut all: Vec<Vec<Batch>> = (0..batches).map(blank).collect();
        for sample in 0..count {
            for (input, batch) in inputs.iter().zip(&mut all[sample / lanes]) {
                let draw = is_of_one_kind(sample).then(|| Draw::of_sample(sample, input.size, &mut rng));
                for (element, number) in batch[sample % lanes..].iter_mut().step_by(lanes).enumerate() {
                    let bounds = input.bounds.at(element);
                    let draw = draw.unwrap_or_else(|| Draw::of_element(element, sample, bounds, &mut rng));
                    let value = draw.value(bounds, &mut rng);
                    *number = input.grids.at(element).map_or(value, |grid| grid.nearest(value));
                    *number = number.max(bounds.low).min(bounds.high);
                }
            }
        }
        let is_ordinary = (0..count)
            .map(|sample| !is_of_one_kind(sample) || matches!(Draw::of_sample(sample, 1, &mut rng), Draw::Ordinary(_)));
        Self { batches: all, lanes, is_ordinary: is_ordinary.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_samples_reach_both_ends_and_stay_within_them() {
        let inputs = [RandomInput {
            size: 100,
            bounds: Striped::uniform(Interval::new(2.0, 6.0)),
            grids: Striped::uniform(None),
        }];
        for lanes in [1, 2, 4, 8] {
            let batch = &Samples::random(&inputs, lanes, 1).batches[0][0];
            assert_eq!(Interval::of(batch.iter().copied()), Interval::new(2.0, 6.0));
            assert!(batch.iter().any(|x| (2.5..3.5).contains(x) || (4.5..5.5).contains(x)), "{lanes} samples");
        }
    }
}
