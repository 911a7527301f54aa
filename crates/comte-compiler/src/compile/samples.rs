//! Divides the calibration samples between fitting and trials, or draws trial samples within the bounds.

use comte_graph::{Array, Result};
use rayon::prelude::*;

use crate::analysis::{Calibration, RandomInput, Samples};
use crate::batch::{Batch, MOST_LANES, interleave, lanes_for};
use crate::program::InputSpec;
use crate::sizes::classes;
use crate::stage::Primitives;

/// The most samples that a candidate is tried on, and the fewest, unless even those would take too long.
const MOST_TRIALS: usize = 256;
const LEAST_TRIALS: usize = 16;

/// The fewest times that noise is drawn for a sample that is tried alone.
const LEAST_NOISY_RUNS: usize = 4;

/// The multiplications that a quick simulation does, and those that a trial on calibration samples may do.
const QUICK_WORK: usize = 1 << 27;
const CALIBRATED_WORK: usize = 1 << 36;

/// The most elements of any one tensor over all random samples. A tensor this large is its own variety of trials.
const RANDOM_ELEMENTS: usize = 1 << 23;

/// One calibration sample in this many is held out from fitting.
const HELD_OUT: usize = 4;

/// The samples in a batch. Where a large program has few calibration samples, no lane repeats one.
pub(super) fn lanes(primitives: &Primitives, calibration_samples: usize) -> usize {
    let lanes = lanes_for(primitives.largest());
    let is_large = affordable_batches(primitives, lanes) == 0;
    if is_large && calibration_samples > 0 { lanes.min(calibration_samples.next_power_of_two()) } else { lanes }
}

/// The fewest batches that are run with noise, which may repeat samples.
pub(super) fn least_runs(primitives: &Primitives, lanes: usize) -> usize {
    affordable_batches(primitives, lanes).max(LEAST_NOISY_RUNS.min(RANDOM_ELEMENTS / primitives.largest()) / lanes)
}

/// How many batches can be simulated quickly, and held in little memory.
pub(super) fn affordable_batches(primitives: &Primitives, lanes: usize) -> usize {
    (QUICK_WORK / primitives.work()).min(MOST_TRIALS).min(2 * RANDOM_ELEMENTS / primitives.largest()) / lanes
}

pub(super) fn random(primitives: &Primitives, inputs: &[InputSpec], lanes: usize) -> Samples {
    let least = LEAST_TRIALS.min(RANDOM_ELEMENTS / primitives.largest()).div_ceil(lanes).max(1);
    Samples::random(&random_inputs(inputs), lanes, affordable_batches(primitives, lanes).max(least))
}

pub(super) fn random_inputs(inputs: &[InputSpec]) -> Vec<RandomInput> {
    inputs
        .iter()
        .map(|input| RandomInput { size: input.size(), bounds: input.ranges(), grids: input.grids() })
        .collect()
}

/// Refuses a sample that a client would refuse.
pub(super) fn check(inputs: &[InputSpec], samples: &[Vec<Array>]) -> Result<()> {
    let checked = samples.par_iter().enumerate().map(|(index, sample)| {
        InputSpec::normalise_all(inputs, sample)
            .map(drop)
            .map_err(|error| error.within(&format!("calibration sample {index}")))
    });
    checked.collect::<Vec<_>>().into_iter().collect()
}

/// A sample that has been checked, as the graph takes it.
pub(super) fn normalised(inputs: &[InputSpec], sample: &[Array]) -> Vec<Array> {
    let values = InputSpec::normalise_all(inputs, sample).expect("it has been checked");
    let arrays = inputs.iter().zip(values).map(|(input, values)| Array::new(&input.shape, &values[..]));
    arrays.collect::<Result<_>>().expect("the shapes have been checked")
}

/// What the samples show, and some of them to measure errors on. Those are held out from the histograms, if the samples
/// are many enough for polynomials to be fitted to them.
pub(super) fn calibrate(
    primitives: &Primitives,
    inputs: &[InputSpec],
    samples: &[Vec<Array>],
    lanes: usize,
) -> Result<(Calibration, Samples)> {
    let count = samples.len().div_ceil(lanes);
    let trials = (CALIBRATED_WORK / primitives.work()).clamp(LEAST_TRIALS, MOST_TRIALS) / lanes;
    let fitting = if samples.len() >= 2 * MOST_LANES { count - count.div_ceil(HELD_OUT).min(trials) } else { 0 };
    let batch = |index: usize| batch(inputs, &samples[index * lanes..samples.len().min((index + 1) * lanes)], lanes);
    let has_unlike_inputs = inputs.iter().any(|input| classes(&input.ranges()).as_uniform().is_none());
    let calibration = Calibration::new(primitives, has_unlike_inputs, batch, lanes, samples.len(), fitting)?;
    let undecided = if primitives.normalises() && fitting > 0 { least_decided(&calibration.leads) } else { Vec::new() };
    let undecided: Vec<Vec<Array>> = undecided.into_iter().map(|index| samples[index].clone()).collect();
    let batches = undecided.chunks(lanes).map(|samples| self::batch(inputs, samples, lanes));
    // The spare lanes of the last batch only repeat a sample.
    let held_out = (fitting * lanes..count * lanes).map(|sample| sample < samples.len());
    let is_ordinary = undecided.iter().map(|_| false).chain(held_out).collect();
    Ok((calibration, Samples { batches: batches.chain((fitting..count).map(batch)).collect(), lanes, is_ordinary }))
}

/// The samples with the narrowest leads, which fill whole batches. A transformer's scores saturate for most inputs, and
/// are tens of times as sensitive for these few.
fn least_decided(leads: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..leads.len()).filter(|&sample| leads[sample].is_finite()).collect();
    order.sort_by(|&a, &b| leads[a].total_cmp(&leads[b]));
    order.truncate(MOST_LANES);
    order
}

fn batch(inputs: &[InputSpec], samples: &[Vec<Array>], lanes: usize) -> Vec<Batch> {
    let normalised =
        samples.iter().map(|sample| InputSpec::normalise_all(inputs, sample).expect("it has been checked"));
    let normalised: Vec<_> = normalised.collect();
    let input =
        |input: usize| interleave(&normalised.iter().map(|sample| &sample[input][..]).collect::<Vec<_>>(), lanes);
    (0..inputs.len()).map(input).collect()
}
