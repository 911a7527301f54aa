//! Runs a program on plain numbers, with the checks and the warnings of a client.

use comte_ckks::Parameters;
use comte_graph::{Array, Error, Result};
use rayon::prelude::*;

use super::alarm::undecided;
use super::{Answer, InputSpec, Program};
use crate::batch::{Batch, interleave, lanes_for, sample};
use crate::simulate::{Noise, Simulation, Source};
use crate::stage::{Scheduled, StepId};

impl Program {
    /// The outputs for each sample, with modelled noise, or why it would fail.
    pub fn simulate(&self, parameters: &Parameters, samples: &[Vec<Array>]) -> Vec<Result<Answer>> {
        let noise = Noise::new(&self.scheduled, parameters, &Source::ALL);
        let largest = self.scheduled.steps.iter().map(|step| step.tensor.size()).max().unwrap_or(1);
        let batches = samples.par_chunks(lanes_for(largest)).enumerate();
        batches.flat_map_iter(|(index, samples)| self.simulate_batch(&noise, samples, !(index as u64))).collect()
    }

    fn simulate_batch(&self, noise: &Noise, samples: &[Vec<Array>], seed: u64) -> Vec<Result<Answer>> {
        let inputs = &self.spec.inputs;
        let checked: Vec<_> = samples.iter().map(|arrays| InputSpec::normalise_all(inputs, arrays)).collect();
        let accepted: Vec<_> = checked.iter().flatten().collect();
        let lanes = accepted.len();
        let input = |index: usize| {
            let mut batch = interleave(&accepted.iter().map(|sample| &sample[index][..]).collect::<Vec<_>>(), lanes);
            self.spec.arguments[index].scaling.to_slots(&mut batch, lanes);
            batch
        };
        let mut answers = if lanes == 0 { Vec::new() } else { self.answers(noise, lanes, seed, input) }.into_iter();
        let results = checked.iter().zip(samples).map(|(checked, arrays)| {
            checked.as_ref().map_err(Error::clone)?;
            let mut answer = answers.next().expect("each accepted sample has a lane")?;
            answer.warnings.extend(inputs.iter().zip(arrays).filter_map(|(input, array)| input.warning(array)));
            Ok(answer)
        });
        results.collect()
    }

    fn answers(&self, noise: &Noise, lanes: usize, seed: u64, input: impl Fn(usize) -> Batch) -> Vec<Result<Answer>> {
        let mut tallies = vec![Tally::default(); lanes];
        let count = |step: usize, values: &mut Batch| {
            for comparison in self.scheduled.alarms.comparisons.iter().filter(|counted| counted.argument.0 == step) {
                for (lane, tally) in tallies.iter_mut().enumerate() {
                    let within = sample(values, lanes, lane).filter(|x| x.abs() < comparison.radius);
                    tally.add(within.count(), comparison.sign);
                }
            }
        };
        let outcome = Simulation::scheduled(&self.scheduled, noise).run(lanes, seed, input, count);
        let answers = outcome.failures.iter().zip(tallies).enumerate().map(|(lane, (failure, tally))| {
            if let Some(cause) = failure {
                let remedy = "add inputs like this one to the calibration samples, or declare wider bounds";
                return Err(Error::Range(format!("{cause}; {remedy}")));
            }
            let results = outcome.results.iter().map(|result| sample(result, lanes, lane).collect::<Vec<f64>>());
            self.spec.finish(&mut results.collect::<Vec<_>>(), tally.warning(&self.scheduled))
        });
        answers.collect()
    }
}

/// The values of one sample that fell in gaps.
#[derive(Clone, Default)]
struct Tally {
    count: usize,
    /// The first comparison that had any.
    first: Option<StepId>,
}

impl Tally {
    fn add(&mut self, count: usize, comparison: StepId) {
        self.count += count;
        self.first = self.first.or((count > 0).then_some(comparison));
    }

    fn warning(&self, scheduled: &Scheduled) -> Option<String> {
        let first = self.first.filter(|_| self.count > scheduled.alarms.allowance)?;
        Some(undecided(&scheduled.steps[first.0].tensor.name))
    }
}
