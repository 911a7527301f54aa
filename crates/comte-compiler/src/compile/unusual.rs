//! The error of a calibrated formula on inputs that are unlike its samples, but stay within all its ranges.
//!
//! No alarm sees those, so the stated error covers them. Layers of weights are left out, since the corners of their inputs'
//! bounds are far from any data that they were trained for.

use super::cases::Cases;
use super::precision::Decided;
use super::samples;
use super::study::Study;
use crate::batch::{Batch, sample};
use crate::lower::Lowering;
use crate::simulate::{Simulation, Source};
use crate::stage::Node;

/// The batches that are tried. Inputs of every awkward kind come among the first two.
const BATCHES: usize = 4;

/// The worst error of each output, or `None` for a program that this does not apply to. Its alarms must be installed.
pub(super) fn errors(study: &Study, lowering: &Lowering, decided: &Decided) -> Option<Vec<f64>> {
    let (primitives, lanes) = (&study.primitives, study.cases.lanes);
    let is_formula = !primitives.has_weights() && primitives.nodes.iter().any(Node::is_approximated);
    let is_small = samples::affordable_batches(primitives, lanes) >= BATCHES;
    let has_free_inputs = !primitives.exempt().contains(&true);
    (study.calibration.is_some() && is_formula && is_small && has_free_inputs).then_some(())?;

    let mut samples = samples::random(primitives, &study.inputs, lanes);
    samples.batches.truncate(BATCHES);
    let noise = decided.noise(&Source::ALL);
    let mut worst = vec![0.0_f64; primitives.outputs.len()];
    for (seed, case) in Cases::new(primitives, samples, &[]).all.iter().enumerate() {
        let input = |input: usize| lowering.slots(input, &case.inputs[input], lanes);
        let mut is_warned_of = vec![false; lanes];
        let watch = |step: usize, slots: &mut Batch| {
            for counted in decided.scheduled.alarms.comparisons.iter().filter(|counted| counted.argument.0 == step) {
                for (lane, is_warned_of) in is_warned_of.iter_mut().enumerate() {
                    *is_warned_of |= sample(slots, lanes, lane).any(|x| x.abs() < counted.radius);
                }
            }
        };
        let outcome = Simulation::scheduled(&decided.scheduled, &noise).run(lanes, seed as u64, input, watch);
        let outputs = lowering.outputs(outcome.results, &primitives.outputs, lanes);
        for ((worst, values), exact) in worst.iter_mut().zip(outputs).zip(&case.outputs) {
            for lane in (0..lanes).filter(|&lane| outcome.failures[lane].is_none() && !is_warned_of[lane]) {
                let errors = sample(&values, lanes, lane).zip(sample(exact, lanes, lane)).map(|(a, b)| (a - b).abs());
                *worst = errors.filter(|error| error.is_finite()).fold(*worst, f64::max);
            }
        }
    }
    Some(worst)
}
