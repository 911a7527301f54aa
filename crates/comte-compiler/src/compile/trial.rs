//! Measures a candidate's error by simulating it on samples whose exact results are known.

use std::collections::HashMap;

use rayon::prelude::*;

use crate::analysis::Interval;
use crate::batch::{Batch, lanes};
use crate::error::{Error, Result};
use crate::function::Function;
use crate::graph::{Graph, Op};
use crate::lower::Lowered;
use crate::options::Options;
use crate::simulate::{Noise, simulate};
use crate::step::Steps;

/// The expected error is this many times the worst one seen, since other inputs will find worse.
const SAFETY: f64 = 2.0;

/// The default target, as a share of each output's largest size: for a network whose kinks are fitted to samples, for
/// other programs with kinks or steps, and for smooth ones.
const NETWORK_SHARE: f64 = 1.0 / 16.0;
const KINKED_SHARE: f64 = 1e-3;
const SMOOTH_SHARE: f64 = 1e-4;

struct Case {
    inputs: Vec<Batch>,
    outputs: Vec<Batch>,
    /// The argument of each sign, by its node.
    arguments: HashMap<usize, Batch>,
}

pub(super) struct Trial<'a> {
    graph: &'a Graph,
    cases: Vec<Case>,
    /// The error that each output may have.
    pub targets: Vec<f64>,
}

/// The error to expect of each output, or why some sample failed.
pub(super) type Errors = Result<Vec<f64>>;

impl<'a> Trial<'a> {
    pub fn new(graph: &'a Graph, batches: Vec<Vec<Batch>>, options: &Options, fitted_to_samples: bool) -> Result<Self> {
        let functions = || {
            graph.nodes.iter().filter_map(|node| {
                if let Op::Apply { function, input, .. } = &node.op { Some((function, input.0)) } else { None }
            })
        };
        let signs: Vec<usize> =
            functions().filter(|(function, _)| matches!(function, Function::Sign)).map(|sign| sign.1).collect();
        let case = |inputs: Vec<Batch>| {
            let mut arguments = HashMap::new();
            let outputs = graph
                .run(&inputs, |node, value| arguments.extend(signs.contains(&node).then(|| (node, value.to_vec()))));
            Case { inputs, outputs, arguments }
        };
        let cases: Vec<Case> = batches.into_par_iter().map(case).collect();
        let kinked = !signs.is_empty() || functions().any(|(function, _)| function.kinks().is_some());
        let share = if fitted_to_samples {
            NETWORK_SHARE
        } else if kinked {
            KINKED_SHARE
        } else {
            SMOOTH_SHARE
        };
        let target = |(index, output): (usize, &crate::Output)| {
            let seen = Interval::of(cases.iter().flat_map(|case| case.outputs[index].as_flattened()).copied());
            if !seen.is_finite() {
                let name = &output.name;
                return Err(Error::Range(format!(
                    "output {name:?} is not finite for some inputs within the bounds; narrow them"
                )));
            }
            let size =
                [seen.radius_about(seen.useful_offset()), 1.0].into_iter().find(|&size| size > 0.0).unwrap_or(1.0);
            Ok(options.target_error.unwrap_or(share * size))
        };
        let targets = graph.outputs().iter().enumerate().map(target).collect::<Result<_>>()?;
        Ok(Self { graph, cases, targets })
    }

    pub fn first_batch(&self) -> &[Batch] {
        &self.cases[0].inputs
    }

    /// `steps` are those of `lowered`, perhaps with bootstraps.
    pub fn measure(&self, lowered: &Lowered, steps: &Steps, noise: &Noise) -> Errors {
        let case = |(seed, case): (usize, &Case)| {
            let slots = |(batch, scaling): (&Batch, &crate::spec::Scaling)| {
                batch.iter().map(|x| x.map(|x| scaling.slot(x))).collect()
            };
            let inputs: Vec<Batch> = case.inputs.iter().zip(&lowered.inputs).map(slots).collect();
            // What a sign does within its gap is not promised, so it is not held against the program.
            let settle_ties = |step: usize, values: &mut Batch| {
                for sign in lowered.signs.iter().filter(|sign| sign.step == step) {
                    for (value, x) in values.iter_mut().zip(&case.arguments[&sign.argument]) {
                        *value = lanes(|l| if x[l].abs() < sign.gap { Function::Sign.at(x[l]) } else { value[l] });
                    }
                }
            };
            let outcome = simulate(steps, noise, &inputs, seed as u64, settle_ties);
            outcome.failures.into_iter().flatten().next().map_or(Ok(()), Err)?;
            let error = |(output, exact): (&crate::Output, &Batch)| {
                let result = lowered.result_of(output);
                let values =
                    outcome.results[result].as_flattened().iter().map(|&slot| lowered.results[result].1.value(slot));
                SAFETY * Interval::of(values.zip(exact.as_flattened()).map(|(value, exact)| value - exact)).magnitude()
            };
            Ok(self.graph.outputs().iter().zip(&case.outputs).map(error).collect())
        };
        let worse = |a: Vec<f64>, b: Vec<f64>| Ok(a.iter().zip(b).map(|(a, b)| a.max(b)).collect());
        self.cases.par_iter().enumerate().map(case).try_reduce(|| vec![0.0; self.targets.len()], worse)
    }

    /// The worst ratio of error to target.
    pub fn excess(&self, errors: &Errors) -> f64 {
        let ratios = |errors: &Vec<f64>| {
            errors.iter().zip(&self.targets).map(|(error, target)| error / target).fold(0.0, f64::max)
        };
        errors.as_ref().map_or(f64::INFINITY, ratios)
    }
}
