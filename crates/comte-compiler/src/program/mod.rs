//! A compiled program, as plain data.

mod explain;
mod input;
mod label;
mod report;
mod spec;

use comte_ckks::Parameters;
use comte_ckks::circuit::Circuit;
use comte_graph::{Array, Result};
use rayon::prelude::*;

pub use self::explain::Operation;
pub(crate) use self::explain::shares;
pub use self::input::InputSpec;
pub use self::label::Label;
pub use self::report::Report;
pub(crate) use self::spec::Encoding;
pub use self::spec::{ClientSpec, OutputSpec, StoredSteps, overflow};
use crate::batch::{interleave, lanes_for, sample};
use crate::emit::emit;
use crate::simulate::{Noise, Simulation, Source};
use crate::stage::Scheduled;

/// Everything that decides what a server does: weights, layouts, polynomials, levels, bootstraps and keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    /// The client's part.
    pub spec: ClientSpec,
    /// Its figures.
    pub report: Report,
    pub(crate) scheduled: Scheduled,
}

impl Program {
    /// The ciphertext operations. `parameters` are those that [`ClientSpec::parameters`] describes.
    pub fn circuit(&self, parameters: &Parameters) -> Circuit {
        emit(&self.scheduled, parameters)
    }

    /// The outputs for each sample, with modelled noise, or why it would fail.
    pub fn simulate(&self, parameters: &Parameters, samples: &[Vec<Array>]) -> Vec<Result<Vec<Array>>> {
        let noise = Noise::new(&self.scheduled, parameters, &Source::ALL);
        let largest = self.scheduled.steps.iter().map(|step| step.tensor.size()).max().unwrap_or(1);
        let batches = samples.par_chunks(lanes_for(largest)).enumerate();
        batches.flat_map_iter(|(index, samples)| self.simulate_batch(&noise, samples, !(index as u64))).collect()
    }

    fn simulate_batch(&self, noise: &Noise, samples: &[Vec<Array>], seed: u64) -> Vec<Result<Vec<Array>>> {
        let checked: Vec<_> =
            samples.iter().map(|arrays| InputSpec::normalise_all(&self.spec.inputs, arrays)).collect();
        let accepted: Vec<_> = checked.iter().flatten().collect();
        let lanes = accepted.len();
        let input = |index: usize| {
            let mut batch = interleave(&accepted.iter().map(|sample| &sample[index][..]).collect::<Vec<_>>(), lanes);
            self.spec.arguments[index].scaling.to_slots(&mut batch, lanes);
            batch
        };
        let outcome =
            (lanes > 0).then(|| Simulation::scheduled(&self.scheduled, noise).run(lanes, seed, input, |_, _| ()));
        let mut outputs = outcome.iter().flat_map(|outcome| {
            outcome.failures.iter().enumerate().map(|(lane, failure)| {
                failure.clone().map_or(Ok(()), Err)?;
                let results = outcome.results.iter().map(|result| sample(result, lanes, lane).collect::<Vec<f64>>());
                self.spec.finish(&mut results.collect::<Vec<_>>())
            })
        });
        let results = checked.iter().map(|checked| match checked {
            Ok(_) => outputs.next().expect("each accepted sample has a lane"),
            Err(refusal) => Err(refusal.clone()),
        });
        results.collect()
    }
}
