//! Measures a candidate's error by simulating it on samples whose exact results are known.

use comte_graph::{Error, Figure, Interval, Result};
use rayon::prelude::*;

use super::cases::Case;
use super::edges::Argument;
use super::goal::Goal;
use super::study::Study;
use super::{advice, samples};
use crate::batch::Batch;
use crate::lower::Lowering;
use crate::simulate::{Lent, Noise, Simulation};
use crate::stage::{Id, LoweredId, NodeId, Scheduled};

/// The expected error is this many times the worst one seen, since other inputs will find worse.
const SAFETY: f64 = 2.0;
/// The same for a network fitted to samples. A few inputs in a thousand are ten times as sensitive as most.
const NETWORK_SAFETY: f64 = 3.0;
/// The same for a transformer whose class scores saturate, so that few samples show how sensitive they can be. DistilBERT's
/// worst error on 872 new sentences is 3.7 times that of its trials.
const SATURATED_SAFETY: f64 = 8.0;

/// Scores saturate if the median sample's lead is at least this share of their range's size.
const SATURATED_LEAD: f64 = 0.125;

/// The most approximations that are taken to be at their worst at once. Trials show what many of them do together.
const MOST_ALIGNED: usize = 8;

/// A quick measure takes up to this many batches; of a slow program, no more than one in so many.
const QUICK_BATCHES: usize = 4;
const QUICK_SHARE: usize = 4;

/// A full measure runs in this many rounds, of at least so many batches, and can stop after each.
const ROUNDS: usize = 4;
const LEAST_ROUND: usize = 4;

/// The first batches of random samples have those that are made to be awkward.
const AWKWARD_BATCHES: usize = 2;

pub(super) struct Trial<'a> {
    pub study: &'a Study<'a>,
    pub goal: &'a Goal,
    /// A few samples are tried several times, under different noise.
    least_runs: usize,
    /// So many more runs draw new noise for the samples that may be far more sensitive to it than the others.
    repeats: usize,
    safety: f64,
    watch: &'a (dyn Fn() + Sync),
}

/// The error to expect of each [watched](Study::watched) tensor, or why some sample failed.
pub(super) type Errors = Result<Vec<f64>>;

/// Lowered steps, and for each watched tensor what their approximations can add to its error at the worst.
pub(super) struct Subject {
    pub lowering: Lowering,
    pub worst_cases: Vec<f64>,
}

/// Scheduled steps with their noise, and the lowered step behind each.
#[derive(Clone, Copy)]
pub(super) struct Noisy<'a> {
    pub scheduled: &'a Scheduled,
    pub origins: &'a [LoweredId],
    pub noise: &'a Noise,
}

/// For each watched tensor, how far each of its numbers is from the exact one.
type Deviations = Vec<Batch>;

/// The deviations without noise, for the batches of a quick measure.
pub(super) struct Baseline(Vec<Result<Deviations>>);

impl<'a> Trial<'a> {
    pub fn new(study: &'a Study, goal: &'a Goal, watch: &'a (dyn Fn() + Sync)) -> Self {
        let lanes = study.cases.lanes;
        let least_runs = samples::least_runs(&study.primitives, lanes);
        let repeats =
            if study.calibration.is_none() { samples::affordable_batches(&study.primitives, lanes) } else { 0 };
        Self { study, goal, least_runs, repeats, safety: safety(study), watch }
    }

    /// What approximations with these worst errors can add to each watched tensor's, to first order. Calibrated programs
    /// promise nothing for the worst input, and get zeros.
    pub fn worst_cases(&self, worst_errors: &[(NodeId, f64)]) -> Vec<f64> {
        let tensors = self.study.influences.iter().zip(self.study.units()).map(|(influences, unit)| {
            let effects = worst_errors.iter().filter_map(|(node, error)| Some(influences.get(node)?.of_all * error));
            let mut effects: Vec<f64> = effects.filter(|_| self.study.calibration.is_none()).collect();
            effects.sort_by(|a, b| b.total_cmp(a));
            effects.iter().take(MOST_ALIGNED).sum::<f64>() / unit.magnitude()
        });
        tensors.collect()
    }

    /// The errors of the lowered steps, or of scheduled ones with their noise. It may stop early, with errors that are too
    /// small, once their excess is above `stop_above`.
    pub fn measure(&self, subject: &Subject, noisy: Option<Noisy>, stop_above: f64) -> Errors {
        let count = self.study.cases.all.len();
        let runs = if noisy.is_some() { count.max(self.least_runs) } else { count };
        let run = |case: usize, seed: usize| Ok(magnitudes(&self.simulate(case, &subject.lowering, noisy, seed)?));
        let mut seen: Vec<Errors> = Vec::new();
        for round in (0..runs).collect::<Vec<_>>().chunks(runs.div_ceil(ROUNDS).max(LEAST_ROUND)) {
            seen.par_extend(round.par_iter().map(|&seed| run(seed % count, seed)));
            let errors = self.expected(&seen, &subject.worst_cases);
            if self.excess(&errors) > stop_above {
                return errors;
            }
        }
        if noisy.is_some() {
            let worst = (0..count).max_by(|&a, &b| self.excess(&seen[a]).total_cmp(&self.excess(&seen[b])));
            let cases = worst.into_iter().chain(0..AWKWARD_BATCHES.min(count));
            let repeats: Vec<(usize, usize)> = cases.flat_map(|case| vec![case; self.repeats]).zip(runs..).collect();
            seen.par_extend(repeats.into_par_iter().map(|(case, seed)| run(case, seed)));
        }
        self.expected(&seen, &subject.worst_cases)
    }

    pub fn baseline(&self, lowering: &Lowering) -> Baseline {
        let cases = self.study.cases.all.len();
        let count = cases.div_ceil(QUICK_SHARE).max(self.least_runs).min(QUICK_BATCHES).min(cases);
        Baseline((0..count).into_par_iter().map(|case| self.simulate(case, lowering, None, case)).collect())
    }

    /// A quick measure of how far some noise moves the watched tensors, as a share of their targets.
    pub fn disturbance(&self, lowering: &Lowering, baseline: &Baseline, noisy: Noisy) -> f64 {
        if noisy.noise.is_silent() {
            return 0.0;
        }
        let seen = baseline.0.par_iter().enumerate().map(|(case, quiet)| {
            let mut deviations = self.simulate(case, lowering, Some(noisy), case)?;
            deviations
                .iter_mut()
                .zip(quiet.as_ref().map_err(Error::clone)?)
                .for_each(|(own, quiet)| subtract(own, quiet));
            Ok(magnitudes(&deviations))
        });
        self.excess(&self.expected(&seen.collect::<Vec<_>>(), &vec![0.0; self.goal.targets.len()]))
    }

    /// The worst ratio of error to target.
    pub fn excess(&self, errors: &Errors) -> f64 {
        let Ok(errors) = errors else { return f64::INFINITY };
        errors.iter().zip(&self.goal.targets).map(|(error, target)| error / target).fold(0.0, f64::max)
    }

    /// The refusal for errors that `best`, a description of the best that there is, leaves above their targets.
    pub fn shortfall(&self, errors: Errors, best: &str) -> Error {
        let study = self.study;
        let remedy = advice::remedy(study);
        let errors = match errors {
            Ok(errors) => errors,
            Err(Error::Range(cause)) => return Error::Range(format!("even with {best}: {cause}; {remedy}")),
            Err(error) => return error,
        };
        let excess = |tensor: usize| errors[tensor] / self.goal.targets[tensor];
        let worst = (0..errors.len()).max_by(|&a, &b| excess(a).total_cmp(&excess(b))).unwrap_or(0);
        let Some(output) = study.graph.outputs().get(worst) else {
            let name = study.primitives[study.comparisons[worst - study.graph.outputs().len()].node].describe();
            let message =
                format!("with {best}, the operands of {name} are too inexact for it; give a larger resolution");
            return Error::Infeasible(message);
        };
        Error::Infeasible(format!(
            "with {best}, output {:?} may be off by {}, above the target of {}; allow a larger error, or else {remedy}",
            output.name,
            Figure::rough(errors[worst]),
            Figure::rough(study.options.target_error.unwrap_or(self.goal.targets[worst]))
        ))
    }

    /// From the largest deviations in each run: the worst of them with a margin, or on top of the worst case.
    fn expected(&self, runs: &[Errors], worst_cases: &[f64]) -> Errors {
        let mut worst = vec![0.0_f64; worst_cases.len()];
        for run in runs {
            let errors = run.as_ref().map_err(Error::clone)?;
            worst.iter_mut().zip(errors).for_each(|(worst, error)| *worst = worst.max(*error));
        }
        Ok(worst.iter().zip(worst_cases).map(|(seen, bound)| (self.safety * seen).max(seen + bound)).collect())
    }

    fn simulate(&self, case: usize, lowering: &Lowering, noisy: Option<Noisy>, seed: usize) -> Result<Deviations> {
        (self.watch)();
        let case = &self.study.cases.all[case];
        match noisy {
            None => self.run(Simulation::lowered(&lowering.lowered), case, lowering, LoweredId, seed),
            Some(Noisy { scheduled, origins, noise }) => {
                self.run(Simulation::scheduled(scheduled, noise), case, lowering, |step| origins[step], seed)
            }
        }
    }

    fn run<'s, I: Id, R>(
        &self,
        simulation: Simulation<'s, I, R>,
        case: &'s Case,
        lowering: &'s Lowering,
        origin: impl Fn(usize) -> LoweredId,
        seed: usize,
    ) -> Result<Deviations> {
        let study = self.study;
        let lanes = study.cases.lanes;
        let outputs = &study.primitives.outputs;
        let input = |input: usize| lowering.slots(input, &case.inputs[input], lanes);
        let arguments =
            study.comparisons.iter().zip(&self.goal.targets[outputs.len()..]).map(|(comparison, &target)| {
                let gap = study.ranges.gap(comparison.node);
                Argument::new(
                    lowering.sign(comparison.node),
                    gap,
                    &case.arguments[&comparison.argument],
                    lanes,
                    target,
                    seed,
                )
            });
        let mut arguments: Vec<Argument> = arguments.collect();
        let simulation = simulation.with_lent(Lent::all(lowering, &case.inputs));
        let outcome = simulation.run(lanes, seed as u64, input, |step, values| {
            arguments.iter_mut().for_each(|argument| argument.visit(origin(step), values));
        });
        if let Some(cause) = outcome.failures.into_iter().flatten().next() {
            return Err(Error::Range(cause));
        }
        let deviations = lowering.outputs(outcome.results, outputs, lanes).into_iter().zip(&case.outputs).map(
            |(mut values, exact)| {
                subtract(&mut values, exact);
                values
            },
        );
        Ok(deviations.chain(arguments.into_iter().map(Argument::into_deviations)).collect())
    }
}

fn safety(study: &Study) -> f64 {
    let leads = study.calibration.as_ref().map_or(&[][..], |calibration| &calibration.leads);
    let least_lead = SATURATED_LEAD * study.ranges.of(study.primitives.outputs[0]).magnitude();
    let clear = leads.iter().filter(|lead| lead.is_finite() && **lead >= least_lead).count();
    if study.is_transformer() && 2 * clear > leads.len() {
        SATURATED_SAFETY
    } else if study.is_fitted() {
        NETWORK_SAFETY
    } else {
        SAFETY
    }
}

fn subtract(values: &mut [f64], others: &[f64]) {
    values.iter_mut().zip(others).for_each(|(value, other)| *value -= other);
}

fn magnitudes(deviations: &Deviations) -> Vec<f64> {
    deviations.iter().map(|batch| Interval::of(batch.iter().copied()).magnitude()).collect()
}
