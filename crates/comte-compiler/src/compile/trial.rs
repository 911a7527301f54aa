//! Measures a candidate's error by simulating it on samples whose exact results are known.

use std::collections::HashMap;

use rayon::prelude::*;

use crate::analysis::Interval;
use crate::batch::{Batch, LANES, Lanes, lanes};
use crate::error::{Error, Result};
use crate::function::Function;
use crate::graph::{Graph, Op};
use crate::lower::Lowered;
use crate::options::Options;
use crate::simulate::{Noise, simulate};
use crate::step::Steps;

/// The expected error is this many times the worst one seen, since other inputs will find worse.
const SAFETY: f64 = 2.0;
/// The same for a network fitted to samples. A few inputs in a thousand are ten times as sensitive as most.
const NETWORK_SAFETY: f64 = 3.0;

/// The default target, as a share of each output's largest size: the least and the most for a network whose kinks are
/// fitted to samples, for other programs with kinks or steps, and for smooth ones.
const NETWORK_SHARES: (f64, f64) = (1.0 / 256.0, 1.0 / 16.0);
const KINKED_SHARE: f64 = 1e-3;
const SMOOTH_SHARE: f64 = 1e-4;

/// Between those limits, class scores may be off by this share of a narrow lead. About one top class in 1,000 changes.
const LEAD_SHARE: f64 = 0.25;

/// The batches that a quick measure takes.
const QUICK_BATCHES: usize = 4;

struct Case {
    inputs: Vec<Batch>,
    outputs: Vec<Batch>,
    /// The argument of each sign, by its node.
    arguments: HashMap<usize, Batch>,
}

pub(super) struct Trial<'a> {
    graph: &'a Graph,
    cases: Vec<Case>,
    /// A few samples are tried several times, under different noise.
    least_runs: usize,
    /// The error that each output may have.
    pub targets: Vec<f64>,
    pub fitted_to_samples: bool,
    watch: &'a (dyn Fn() + Sync),
}

/// The error to expect of each output, or why some sample failed.
pub(super) type Errors = Result<Vec<f64>>;

impl<'a> Trial<'a> {
    pub fn new(
        graph: &'a Graph,
        batches: Vec<Vec<Batch>>,
        options: &Options,
        fitted_to_samples: bool,
        watch: &'a (dyn Fn() + Sync),
    ) -> Result<Self> {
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
        let share = if kinked { KINKED_SHARE } else { SMOOTH_SHARE };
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
            let for_network = || {
                let lead = narrow_lead(graph.shape(output.value), cases.iter().map(|case| &case.outputs[index]));
                (LEAD_SHARE * lead).clamp(NETWORK_SHARES.0 * size, NETWORK_SHARES.1 * size)
            };
            Ok(options.target_error.unwrap_or_else(|| if fitted_to_samples { for_network() } else { share * size }))
        };
        let targets = graph.outputs().iter().enumerate().map(target).collect::<Result<_>>()?;
        Ok(Self { graph, cases, least_runs: super::affordable_batches(graph), targets, fitted_to_samples, watch })
    }

    pub fn first_batch(&self) -> &[Batch] {
        &self.cases[0].inputs
    }

    /// `steps` are those of `lowered`, perhaps with bootstraps.
    pub fn measure(&self, lowered: &Lowered, steps: &Steps, noise: &Noise) -> Errors {
        let runs = if noise.is_silent() { self.cases.len() } else { self.cases.len().max(self.least_runs) };
        let run = |run: usize| {
            let case = &self.cases[run % self.cases.len()];
            Ok(self.errors(&self.simulate(case, lowered, steps, noise, run)?, &case.outputs))
        };
        (0..runs).into_par_iter().map(run).try_reduce(|| vec![0.0; self.targets.len()], |a, b| Ok(worse(&a, &b)))
    }

    /// A quick measure of how far each noise moves the outputs, as a share of their targets.
    pub fn disturbances<const N: usize>(&self, lowered: &Lowered, steps: &Steps, noises: [Noise; N]) -> [f64; N] {
        let case = |(seed, case): (usize, &Case)| {
            let quiet = self.simulate(case, lowered, steps, &Noise::default(), seed);
            let moved = |noise: &Noise| {
                Ok(self
                    .errors(&self.simulate(case, lowered, steps, noise, seed)?, quiet.as_ref().map_err(Error::clone)?))
            };
            let excess = |noise: &Noise| if noise.is_silent() { 0.0 } else { self.excess(&moved(noise)) };
            let excesses: Vec<f64> = noises.par_iter().map(excess).collect();
            std::array::from_fn(|source| excesses[source])
        };
        let worst = |a: [f64; N], b: [f64; N]| std::array::from_fn(|source| a[source].max(b[source]));
        self.cases.par_iter().take(QUICK_BATCHES).enumerate().map(case).reduce(|| [0.0; N], worst)
    }

    fn simulate(
        &self,
        case: &Case,
        lowered: &Lowered,
        steps: &Steps,
        noise: &Noise,
        seed: usize,
    ) -> Result<Vec<Batch>> {
        (self.watch)();
        let input =
            |input: usize| case.inputs[input].iter().map(|x| x.map(|x| lowered.inputs[input].slot(x))).collect();
        // What a sign does within its gap is not promised, so it is not held against the program.
        let settle_ties = |step: usize, values: &mut Batch| {
            for sign in lowered.signs.iter().filter(|sign| sign.step == step) {
                for (value, x) in values.iter_mut().zip(&case.arguments[&sign.argument]) {
                    *value = lanes(|l| if x[l].abs() < sign.gap { Function::Sign.at(x[l]) } else { value[l] });
                }
            }
        };
        let outcome = simulate(steps, noise, input, seed as u64, settle_ties);
        outcome.failures.into_iter().flatten().next().map_or(Ok(()), Err)?;
        let output = |output: &crate::Output| {
            let result = lowered.result_of(output);
            outcome.results[result]
                .iter()
                .map(|slots| slots.map(|slot| lowered.results[result].1.value(slot)))
                .collect()
        };
        Ok(self.graph.outputs().iter().map(output).collect())
    }

    fn errors(&self, found: &[Batch], exact: &[Batch]) -> Vec<f64> {
        let safety = if self.fitted_to_samples { NETWORK_SAFETY } else { SAFETY };
        let error = |(found, exact): (&Batch, &Batch)| {
            safety * Interval::of(found.as_flattened().iter().zip(exact.as_flattened()).map(|(a, b)| a - b)).magnitude()
        };
        found.iter().zip(exact).map(error).collect()
    }

    /// The worst ratio of error to target.
    pub fn excess(&self, errors: &Errors) -> f64 {
        let ratios = |errors: &Vec<f64>| {
            errors.iter().zip(&self.targets).map(|(error, target)| error / target).fold(0.0, f64::max)
        };
        errors.as_ref().map_or(f64::INFINITY, ratios)
    }
}

/// The lead of the highest score over the next that nine rows in ten exceed. Zero unless the shape is that of scores.
fn narrow_lead<'a>(shape: &[usize], batches: impl Iterator<Item = &'a Batch>) -> f64 {
    let classes = match shape {
        [classes @ (2..)] | [_, classes @ (2..)] | [_, classes @ (2..), 1, 1] => *classes,
        _ => return 0.0,
    };
    let lead = |row: &[Lanes], lane: usize| {
        let two_best = |(best, next): (f64, f64), score: f64| (best.max(score), next.max(best.min(score)));
        let (best, next) = row.iter().map(|scores| scores[lane]).fold((f64::MIN, f64::MIN), two_best);
        best - next
    };
    let rows = batches.flat_map(|batch| batch.chunks(classes));
    let mut leads: Vec<f64> = rows.flat_map(|row| (0..LANES).map(move |lane| lead(row, lane))).collect();
    leads.sort_by(f64::total_cmp);
    leads[leads.len() / 10]
}

fn worse(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a.max(*b)).collect()
}
