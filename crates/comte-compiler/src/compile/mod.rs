//! The search that makes a program of a graph.
//!
//! Ranges come first. Then approximations are chosen, by simulating without noise, to use most of the target error.
//! Last, the scale and the bootstrap's precision rise from their cheapest until a simulation with noise meets it.

mod parameters;
mod trial;

use comte_ckks::Level;
use comte_ckks::bootstrap::BootstrapRequest;
use rayon::prelude::*;

use self::parameters::{Candidate, Chooser};
use self::trial::{Errors, Trial};
use crate::analysis::{Calibration, Ranges, Samples, sensitivities};
use crate::approximate::{Approximator, Choice, Ladder};
use crate::array::Array;
use crate::batch::{Batch, LANES};
use crate::emit::emit;
use crate::error::{Error, Result, invalid};
use crate::graph::{Graph, Op};
use crate::lower::{Lowered, lower};
use crate::options::Options;
use crate::program::Program;
use crate::report::{Bytes, Figure, Report};
use crate::simulate::Noise;
use crate::spec::{ClientSpec, InputSpec, OutputSpec, Packed};

/// The share of the target that approximations may use. Noise adds to it as a root of squares.
const APPROXIMATION_SHARE: f64 = 0.85;

/// The first guess at the expected error over its root mean square.
const PEAK_RATIO: f64 = 12.0;

/// The most batches that a candidate is tried on, and the work, in multiplications, that random ones may take.
const TRIAL_BATCHES: usize = 32;
const RANDOM_WORK: usize = 1 << 24;

const SCALES: [u32; 5] = [30, 35, 40, 45, 50];
const PRECISIONS: std::ops::RangeInclusive<u32> = 10..=24;

/// A target that the user did not set may be missed by this factor, if no parameters do better.
const DEFAULT_LENIENCE: f64 = 8.0;

/// Compiles a graph, or says why it cannot give the accuracy wanted.
pub fn compile(graph: &Graph, options: &Options) -> Result<Program> {
    options.validate()?;
    if graph.inputs().is_empty() || graph.outputs().is_empty() {
        return Err(invalid!("the model has no input or no output; give it at least one of each"));
    }
    let inputs = InputSpec::all(graph, options)?;
    let (calibration, batches) = calibrate(graph, &inputs, options)?;
    let ranges = Ranges::new(graph, &inputs, calibration.as_ref())?;
    let fitted = calibration.iter().flat_map(|calibration| &calibration.distributions).any(Option::is_some);
    let trial = Trial::new(graph, batches, options, fitted)?;

    let weights = sensitivities(graph, trial.first_batch(), &ranges, &trial.targets);
    let live = graph.live().into_iter().enumerate().filter_map(|(node, live)| live.then_some(node));
    let ladders = live
        .filter_map(|node| Some((Ladder::new(graph, node, &ranges, calibration.as_ref(), options)?, weights[node])));
    let search = Search { graph, options, ranges: &ranges, trial: &trial };
    let (lowered, excess) = search.approximate(Approximator::new(ladders.collect()))?;
    let (candidate, errors) = search.parameters(&lowered, excess)?;
    assemble(graph, options, inputs, &lowered, candidate, errors)
}

/// What the samples show, if there are any, and batches to measure errors on. Where the samples are many enough for
/// polynomials to be fitted to them, a quarter is held out for that.
fn calibrate(graph: &Graph, inputs: &[InputSpec], options: &Options) -> Result<(Option<Calibration>, Vec<Vec<Batch>>)> {
    let entries = |node: &crate::graph::Node| match &node.op {
        Op::Affine { terms, .. } => terms.iter().map(|term| term.1.entries()).sum(),
        Op::Apply { .. } => 32 * node.size(),
        _ => node.size(),
    };
    let affordable = (RANDOM_WORK / graph.nodes.iter().map(entries).sum::<usize>()).clamp(2, TRIAL_BATCHES);
    if options.samples.is_empty() {
        return Ok((None, Samples::random(inputs, affordable * LANES).batches));
    }
    let normalise = |(index, sample): (usize, &Vec<Array>)| {
        InputSpec::normalise_all(inputs, sample).map_err(|error| error.within(&format!("calibration sample {index}")))
    };
    let normalised: Vec<_> = options.samples.par_iter().enumerate().map(normalise).collect();
    let samples = Samples::new(&normalised.into_iter().collect::<Result<Vec<_>>>()?);
    let count = samples.batches.len();
    let fitting = if samples.count >= 2 * LANES { count - count.div_ceil(4).min(TRIAL_BATCHES) } else { 0 };
    let calibration = Calibration::new(graph, &samples, fitting)?;
    // A few samples are tried several times, under different noise.
    let batches =
        samples.batches[fitting..].iter().cycle().take((count - fitting).max(affordable.min(4))).cloned().collect();
    Ok((Some(calibration), batches))
}

struct Search<'a> {
    graph: &'a Graph,
    options: &'a Options,
    ranges: &'a Ranges,
    trial: &'a Trial<'a>,
}

impl Search<'_> {
    fn lenience(&self) -> f64 {
        if self.options.target_error.is_some() { 1.0 } else { DEFAULT_LENIENCE }
    }

    /// The steps with the cheapest approximations that suffice, and the share of the target that their error takes.
    fn approximate(&self, mut approximator: Approximator) -> Result<(Lowered, f64)> {
        let mut tried: Vec<(Choice, Lowered, Errors, f64)> = Vec::new();
        let mut budget = APPROXIMATION_SHARE / PEAK_RATIO;
        for _ in 0..12 {
            let choice = approximator.choose(budget);
            if tried.iter().any(|earlier| earlier.0 == choice) {
                break;
            }
            let lowered = lower(self.graph, self.ranges, &approximator.chosen(&choice).collect());
            let errors = self.trial.measure(&lowered, &lowered.steps, &Noise::default());
            let (excess, first) = (self.trial.excess(&errors), tried.is_empty());
            // Only a first guess that was far too careful is worth relaxing.
            let done = excess <= APPROXIMATION_SHARE && !(first && excess < APPROXIMATION_SHARE / 1.5);
            budget = choice.error * (0.85 * APPROXIMATION_SHARE / excess).clamp(1.0 / 16.0, 16.0);
            tried.push((choice, lowered, errors, excess));
            if done {
                break;
            }
        }
        let passing = tried.iter().rposition(|attempt| attempt.3 <= APPROXIMATION_SHARE);
        let closest = (0..tried.len()).min_by(|&a, &b| tried[a].3.total_cmp(&tried[b].3));
        let (choice, lowered, errors, excess) = tried.swap_remove(passing.or(closest).unwrap_or(0));
        if excess > self.lenience() {
            let culprit = approximator.worst(&choice).map_or("rounding".into(), |node| self.graph.describe(node));
            return Err(self.shortfall(errors, &format!("the best polynomial for {culprit}")));
        }
        Ok((lowered, excess))
    }

    /// The cheapest parameters under which noise keeps the error within the target, and that error.
    fn parameters(&self, lowered: &Lowered, approximation: f64) -> Result<(Candidate, Vec<f64>)> {
        let mut chooser = Chooser::new(&lowered.steps, self.options);
        // Where the approximations alone miss the target, noise may add a little to their error.
        let allowed = if approximation > APPROXIMATION_SHARE {
            (approximation / APPROXIMATION_SHARE).min(self.lenience())
        } else {
            1.0
        };
        let (mut scale, mut precision) = (0, *PRECISIONS.start());
        let mut closest: Option<(Candidate, Errors, f64)> = None;
        while scale < SCALES.len() {
            let candidate = match chooser.best(SCALES[scale], &BootstrapRequest::with_precision(precision)) {
                Ok(candidate) => candidate,
                Err(error) if closest.is_none() => return Err(error),
                Err(_) => {
                    scale += 1;
                    continue;
                }
            };
            let measure = |bootstraps| {
                let noise = Noise::new(&candidate.steps, &candidate.layouts, &candidate.parameters, bootstraps);
                self.trial.measure(lowered, &candidate.steps, &noise)
            };
            let errors = measure(true);
            let excess = self.trial.excess(&errors);
            if excess <= allowed {
                return Ok((candidate, errors?));
            }
            // Bootstraps are to blame if the error is well within the target without their noise.
            let improvable = candidate.parameters.recipe().is_some() && precision < *PRECISIONS.end();
            let rest = if improvable { self.trial.excess(&measure(false)) } else { f64::INFINITY };
            if rest <= 0.97 * allowed && precision + 14 < SCALES[scale] + 3 {
                let needed = ((excess * excess - rest * rest) / (allowed * allowed - rest * rest)).log2() / 2.0;
                precision = (precision + needed.ceil().clamp(1.0, 4.0) as u32).min(*PRECISIONS.end());
            } else {
                scale += 1;
            }
            if closest.as_ref().is_none_or(|closest| excess < closest.2) {
                closest = Some((candidate, errors, excess));
            }
        }
        match closest {
            Some((candidate, Ok(errors), excess)) if excess <= self.lenience() => Ok((candidate, errors)),
            closest => {
                Err(self.shortfall(closest.map_or(Ok(Vec::new()), |closest| closest.1), "the least noisy parameters"))
            }
        }
    }

    fn shortfall(&self, errors: Errors, best: &str) -> Error {
        let errors = match errors {
            Ok(errors) => errors,
            Err(error) => return error.within(&format!("even with {best}")),
        };
        let outputs = self.graph.outputs().iter().zip(errors).zip(&self.trial.targets);
        let worst = outputs.max_by(|a, b| (a.0.1 / a.1).total_cmp(&(b.0.1 / b.1)));
        let (name, error, target) =
            worst.map_or(("", 0.0, 0.0), |((output, error), target)| (&output.name, error, *target));
        Error::Infeasible(format!(
            "with {best}, output {name:?} may be off by {}, above the target of {}; allow a larger error, narrow the \
             bounds, or calibrate with samples",
            Figure::rough(error),
            Figure::rough(target)
        ))
    }
}

fn assemble(
    graph: &Graph,
    options: &Options,
    inputs: Vec<InputSpec>,
    lowered: &Lowered,
    mut candidate: Candidate,
    errors: Vec<f64>,
) -> Result<Program> {
    candidate.split();
    let Candidate { parameters, steps, layouts, .. } = candidate;
    let circuit = emit(&steps, &layouts, &parameters);
    let infeasible = |error: comte_ckks::Error| Error::Infeasible(error.to_string());
    let needs = circuit.requirements(&parameters).map_err(infeasible)?;
    let report = Report::new(&parameters, &circuit, &needs, steps.depth(), errors).map_err(infeasible)?;
    if let Some(limit) = options.memory_limit.filter(|&limit| report.memory_bytes > limit) {
        let [total, keys, constants, limit] =
            [report.memory_bytes, 2 * needs.key_bytes, needs.constant_bytes, limit].map(Bytes);
        return Err(Error::TooLarge(format!(
            "the program needs about {total} of memory ({keys} of keys and {constants} of constants), above the limit \
             of {limit}; raise the limit, allow a larger error, or use smaller tensors"
        )));
    }
    let packed = |step: usize, shape: &[usize], scaling, level| {
        let step = &steps.list[step];
        Packed {
            shape: shape.to_vec(),
            layout: layouts[step.layout].clone(),
            scaling,
            level,
            bound: step.bound.max(1.0),
        }
    };
    let argument = |(step, (input, scaling)): (usize, (&InputSpec, _))| {
        packed(step, &input.shape, scaling, Level(steps.list[step].level))
    };
    let arguments = inputs.iter().zip(lowered.inputs.iter().copied()).enumerate().map(argument).collect();
    let result =
        |(&step, &(node, scaling)): (&usize, &(usize, _))| packed(step, &graph.nodes[node].shape, scaling, Level::BASE);
    let results = steps.results.iter().zip(&lowered.results).map(result).collect();
    let output = |output: &crate::Output| {
        let crate::Output { name, finish, classes, .. } = output.clone();
        Ok(OutputSpec {
            name,
            shape: graph.finished_shape(output)?,
            finish,
            classes,
            result: lowered.result_of(output),
        })
    };
    let outputs = graph.outputs().iter().map(output).collect::<Result<_>>()?;
    let parameters = parameters.description().clone();
    let spec = ClientSpec { parameters, keys: needs.keys, inputs, outputs, columns: Vec::new(), arguments, results };
    Ok(Program { spec, report, steps, layouts: layouts.to_vec() })
}
