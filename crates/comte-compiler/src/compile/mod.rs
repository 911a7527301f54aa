//! The search that makes a program of a graph.
//!
//! Ranges come first. Then approximations are chosen, by simulating without noise, to use most of the target error.
//! Last, the scale and the bootstrap's precision rise from their cheapest until a simulation with noise meets it.

mod parameters;
mod precision;
mod trial;

use comte_ckks::Level;
use rayon::prelude::*;

use self::parameters::Candidate;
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

/// Approximations that use less than this share are worth another search for cheaper ones.
const WASTEFUL: f64 = 0.25;

/// The first guess at the expected error over its root mean square.
const PEAK_RATIO: f64 = 16.0;

/// The most batches that a candidate is tried on, and the work, in multiplications, that random ones may take.
const TRIAL_BATCHES: usize = 32;
const RANDOM_WORK: usize = 1 << 24;

/// A longer chain needs fewer bootstraps but larger keys, which every client must make and send. It is taken only
/// while they stay within this many bytes.
const KEY_BUDGET: f64 = 2.4e9;

/// A target that the user did not set may be missed by this factor, if no parameters do better.
const DEFAULT_LENIENCE: f64 = 8.0;

/// Compiles a graph, or says why it cannot give the accuracy wanted.
pub fn compile(graph: &Graph, options: &Options) -> Result<Program> {
    compile_watched(graph, options, &|| ())
}

/// The same, calling `watch` before each trial run.
pub fn compile_watched(graph: &Graph, options: &Options, watch: &(dyn Fn() + Sync)) -> Result<Program> {
    options.validate()?;
    if graph.inputs().is_empty() || graph.outputs().is_empty() {
        return Err(invalid!("the model has no input or no output; give it at least one of each"));
    }
    let inputs = InputSpec::all(graph, options)?;
    let (calibration, batches) = calibrate(graph, &inputs, options)?;
    let ranges = Ranges::new(graph, &inputs, calibration.as_ref())?;
    let fitted = calibration.iter().flat_map(|calibration| &calibration.distributions).any(Option::is_some);
    let trial = Trial::new(graph, batches, options, fitted, watch)?;

    let weights = sensitivities(graph, trial.first_batch(), &ranges, &trial.targets);
    let live = graph.live().into_iter().enumerate().filter_map(|(node, live)| live.then_some(node));
    let ladders = live
        .filter_map(|node| Some((Ladder::new(graph, node, &ranges, calibration.as_ref(), options)?, weights[node])));
    let search = Search { graph, options, ranges: &ranges, trial: &trial };
    let (lowered, excess) = search.approximate(Approximator::new(ladders.collect()))?;
    let within = |key_budget| {
        let (candidate, errors) = search.precision(&lowered, excess, key_budget)?;
        assemble(graph, options, inputs.clone(), &lowered, candidate, errors)
    };
    // Where memory is short, small keys count for as much as speed.
    within(KEY_BUDGET).or_else(|error| if matches!(error, Error::TooLarge(_)) { within(0.0) } else { Err(error) })
}

/// What the samples show, if there are any, and batches to measure errors on. Where the samples are many enough for
/// polynomials to be fitted to them, a quarter is held out for that.
fn calibrate(graph: &Graph, inputs: &[InputSpec], options: &Options) -> Result<(Option<Calibration>, Vec<Vec<Batch>>)> {
    if options.samples.is_empty() {
        return Ok((None, Samples::random(inputs, affordable_batches(graph).max(2) * LANES).batches));
    }
    let normalise = |(index, sample): (usize, &Vec<Array>)| {
        InputSpec::normalise_all(inputs, sample).map_err(|error| error.within(&format!("calibration sample {index}")))
    };
    let normalised: Vec<_> = options.samples.par_iter().enumerate().map(normalise).collect();
    let mut samples = Samples::new(&normalised.into_iter().collect::<Result<Vec<_>>>()?);
    let count = samples.batches.len();
    let fitting = if samples.count >= 2 * LANES { count - count.div_ceil(4).min(TRIAL_BATCHES) } else { 0 };
    let calibration = Calibration::new(graph, &samples, fitting)?;
    Ok((Some(calibration), samples.batches.split_off(fitting)))
}

/// How many batches can be simulated in a moment.
fn affordable_batches(graph: &Graph) -> usize {
    let work = |node: &crate::graph::Node| match &node.op {
        Op::Affine { terms, .. } => terms.iter().map(|term| term.1.entries()).sum(),
        Op::Apply { .. } => 32 * node.size(),
        _ => node.size(),
    };
    (RANDOM_WORK / graph.nodes.iter().map(work).sum::<usize>()).min(TRIAL_BATCHES)
}

/// A choice of approximations, tried without noise.
struct Attempt {
    choice: Choice,
    lowered: Lowered,
    errors: Errors,
    excess: f64,
}

impl Attempt {
    fn passes(&self) -> bool {
        self.excess <= APPROXIMATION_SHARE
    }

    /// The predicted error at which the measured one should just pass.
    fn budget(&self) -> f64 {
        self.choice.error * (APPROXIMATION_SHARE / self.excess).clamp(1.0 / 16.0, 16.0)
    }

    /// The same, but no more than halfway to a predicted error that has failed.
    fn budget_below(&self, ceiling: f64) -> f64 {
        self.budget().min((self.choice.error * ceiling).sqrt())
    }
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
        let attempt = |approximator: &Approximator, choice: Choice| {
            let lowered = lower(self.graph, self.ranges, &approximator.chosen(&choice).collect());
            let errors = self.trial.measure(&lowered, &lowered.steps, &Noise::default());
            Attempt { excess: self.trial.excess(&errors), choice, lowered, errors }
        };
        let choice = approximator.shallowest(APPROXIMATION_SHARE / PEAK_RATIO);
        let mut best = attempt(&approximator, choice);
        // The least predicted error that is known to be too much.
        let (mut budget, mut ceiling) = (best.budget(), f64::INFINITY);
        for _ in 0..12 {
            let choice = approximator.shallowest(budget);
            // Errors rarely add up as predicted, so the budget follows what was measured, in either direction.
            if choice == best.choice && (best.passes() || budget < 1e-3 * best.choice.error) {
                break;
            } else if choice == best.choice {
                budget /= 4.0;
                continue;
            }
            let other = attempt(&approximator, choice);
            if best.passes() && !other.passes() {
                if best.excess > WASTEFUL || other.choice.error >= ceiling {
                    break;
                }
                ceiling = other.choice.error;
                budget = best.budget_below(ceiling);
                continue;
            }
            let settled = other.passes() && (!best.passes() || other.choice.error <= best.choice.error);
            (budget, best) = (other.budget_below(ceiling), other);
            if settled {
                break;
            }
        }
        // Whatever is left of the target goes on lower degrees.
        let spare = if best.passes() { 0.9 * best.budget_below(ceiling) - best.choice.error } else { 0.0 };
        for share in [1.0, 0.4] {
            let choice = approximator.relaxed(&best.choice, best.choice.error + share * spare.max(0.0));
            if let Some(relaxed) =
                (choice != best.choice).then(|| attempt(&approximator, choice)).filter(Attempt::passes)
            {
                best = relaxed;
                break;
            }
        }
        if best.excess >= self.lenience() {
            let polynomial = |node| format!("the best polynomial for {}", self.graph.describe(node));
            let cause = approximator.worst(&best.choice).map_or("64-bit floating point".into(), polynomial);
            return Err(self.shortfall(best.errors, &cause));
        }
        Ok((best.lowered, best.excess))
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
