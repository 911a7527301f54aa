//! Finds the cheapest approximations whose error, simulated without noise, leaves some of the target for noise.
//!
//! Errors rarely add up as the approximator predicts, so each budget for it is corrected by the last measurement.

use std::collections::HashMap;

use comte_graph::{Error, Result};

use super::fragility::Strictness;
use super::study::Study;
use super::trial::{Errors, Subject, Trial};
use crate::analysis::{Sensitivity, sensitivities};
use crate::approximate::{Approximator, Choice, Form};
use crate::lower::{Gain, Lowering, lower};
use crate::stage::NodeId;
use crate::striped::Striped;

/// The share of the target that approximations may use. Noise adds to it as a root of squares.
pub(super) const APPROXIMATION_SHARE: f64 = 0.85;

/// Approximations that use less than this share are worth another search for cheaper ones, even after one has failed.
const WASTEFUL: f64 = 0.25;

/// The first guess at the expected error over its root mean square.
const PEAK_RATIO: f64 = 16.0;

/// The most by which one measurement corrects the budget, and the most measurements in either direction.
const LARGEST_CORRECTION: f64 = 16.0;
const MOST_ATTEMPTS: usize = 12;

/// If no budget down to this share of a choice's error gives another choice, there is no better one.
const SMALLEST_BUDGET: f64 = 1e-3;

/// Of the budget that seems to be left, the shares that are tried on lower degrees, after keeping a tenth back.
const SPARE_SHARES: [f64; 2] = [1.0, 0.4];
const USABLE_BUDGET: f64 = 0.9;

/// The lowered steps, with what their approximations take of the target.
pub(super) struct Approximated {
    pub subject: Subject,
    pub excess: f64,
    /// What each function adds to the mean square error.
    pub variances: Vec<(NodeId, f64)>,
    /// For each node, in units of the targets.
    pub sensitivities: Vec<Sensitivity>,
    pub strictness: Strictness,
    forms: HashMap<NodeId, Form>,
}

impl Approximated {
    /// The same, with results no larger than other steps.
    pub fn without_gain(&self, study: &Study) -> Self {
        let mut lowering = lowered(study, &self.forms, Gain::None);
        let strictness = mark_fragile_steps(study, &mut lowering, &self.sensitivities);
        Self {
            subject: Subject { lowering, worst_cases: self.subject.worst_cases.clone() },
            excess: self.excess,
            variances: self.variances.clone(),
            sensitivities: self.sensitivities.clone(),
            strictness,
            forms: self.forms.clone(),
        }
    }
}

fn lowered(study: &Study, forms: &HashMap<NodeId, Form>, gain: Gain) -> Lowering {
    lower(&study.primitives, &study.ranges, forms, gain, !study.options.omits_alarms)
}

fn mark_fragile_steps(study: &Study, lowering: &mut Lowering, sensitivities: &[Sensitivity]) -> Strictness {
    let strictness = Strictness::new(&study.primitives, lowering);
    if study.primitives.normalises() {
        strictness.mark(lowering, sensitivities, PEAK_RATIO);
    }
    strictness
}

pub(super) fn approximate(trial: &Trial) -> Result<Approximated> {
    let Study { primitives, ranges, calibration, options, .. } = trial.study;
    let sensitivities = node_sensitivities(trial);
    let approximator = Approximator::new(primitives, ranges, calibration.as_ref(), &sensitivities, options);
    let mut search = Search { trial, approximator, ceiling: f64::INFINITY };
    let choice = search.approximator.shallowest(APPROXIMATION_SHARE / PEAK_RATIO);
    let first = search.attempt(choice, APPROXIMATION_SHARE);
    let best = if first.passes() { search.loosen(first) } else { search.tighten(first) };
    let mut best = if best.passes() { search.spend_the_rest(best) } else { search.attempt(best.choice, f64::INFINITY) };
    // One level of an inverse root can change a transformer's error a thousandfold, which is more than one correction undoes.
    if trial.study.is_transformer() && best.excess < WASTEFUL {
        best = search.spend_the_rest(best);
    }
    let variances = search.approximator.variances(&best.choice);
    if best.excess >= trial.goal.lenience {
        let cause = match variances.iter().max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some(&(node, _)) => format!("the best polynomial for {}", primitives[node].describe()),
            None => "64-bit floating point".into(),
        };
        return Err(trial.shortfall(best.errors, &cause));
    }
    let forms = search.approximator.forms(&best.choice);
    let strictness = mark_fragile_steps(trial.study, &mut best.subject.lowering, &sensitivities);
    Ok(Approximated { subject: best.subject, excess: best.excess, variances, sensitivities, strictness, forms })
}

/// How much an error in each node matters: on the first batch of samples, or for a program with bounds, in the worst case.
fn node_sensitivities(Trial { study, goal, .. }: &Trial) -> Vec<Sensitivity> {
    let tolerances = study.units().into_iter().zip(&goal.targets).map(|(unit, &target)| unit.map(|unit| unit * target));
    let tolerances: Vec<(NodeId, Striped<f64>)> = study.watched().into_iter().zip(tolerances).collect();
    let first = &study.cases.all[0].inputs;
    let mut all = sensitivities(&study.primitives, first, study.cases.lanes, &study.ranges, &tolerances);
    for (influences, (_, tolerance)) in study.influences.iter().zip(&tolerances).filter(|_| study.calibration.is_none())
    {
        for (node, influence) in influences {
            // An approximation's worst error is twice its typical one.
            let typical = &mut all[node.0].typical;
            *typical = typical.max(2.0 * influence.of_all / tolerance.magnitude() / PEAK_RATIO);
        }
    }
    all
}

/// A choice of approximations, tried without noise.
struct Attempt {
    choice: Choice,
    subject: Subject,
    errors: Errors,
    excess: f64,
}

impl Attempt {
    fn passes(&self) -> bool {
        self.excess <= APPROXIMATION_SHARE
    }
}

struct Search<'a> {
    trial: &'a Trial<'a>,
    approximator: Approximator<'a>,
    /// The least predicted error that has failed, after a smaller one had passed.
    ceiling: f64,
}

impl Search<'_> {
    /// The measure stops early above an excess of `stop_above`.
    fn attempt(&self, choice: Choice, stop_above: f64) -> Attempt {
        let trial = self.trial;
        let lowering = lowered(trial.study, &self.approximator.forms(&choice), trial.goal.gain);
        let depth = lowering.lowered.depth();
        let subject = Subject { lowering, worst_cases: trial.worst_cases(&self.approximator.worst_errors(&choice)) };
        let errors = match self.is_too_deep(&subject) {
            true => Err(Error::Infeasible(format!("a depth of {depth} is more than the goal is worth"))),
            false => trial.measure(&subject, None, stop_above),
        };
        let excess = trial.excess(&errors);
        tracing::debug!(predicted = choice.error, excess, depth, "tried polynomials");
        Attempt { choice, subject, errors, excess }
    }

    fn is_too_deep(&self, subject: &Subject) -> bool {
        subject.lowering.lowered.depth() > self.trial.goal.most_depth()
    }

    /// The predicted error at which the measured one should just pass, but no more than halfway to the ceiling.
    fn budget(&self, attempt: &Attempt) -> f64 {
        let correction = (APPROXIMATION_SHARE / attempt.excess).clamp(LARGEST_CORRECTION.recip(), LARGEST_CORRECTION);
        (attempt.choice.error * correction).min((attempt.choice.error * self.ceiling).sqrt())
    }

    /// Takes better polynomials until they pass, or there are none.
    fn tighten(&mut self, mut best: Attempt) -> Attempt {
        let mut tried = Vec::new();
        while tried.len() < MOST_ATTEMPTS && !self.is_too_deep(&best.subject) {
            tried.push(best.choice.clone());
            let budgets = std::iter::successors(Some(self.budget(&best)), |budget| Some(budget / 4.0));
            let budgets = budgets.take_while(|&budget| budget > SMALLEST_BUDGET * best.choice.error);
            let mut choices = budgets.map(|budget| self.approximator.shallowest(budget));
            let Some(choice) = choices.find(|choice| !tried.contains(choice)) else { break };
            best = self.attempt(choice, APPROXIMATION_SHARE);
            if best.passes() {
                break;
            }
        }
        best
    }

    /// Takes cheaper polynomials for as long as they pass.
    fn loosen(&mut self, mut best: Attempt) -> Attempt {
        for _ in 0..MOST_ATTEMPTS {
            let choice = self.approximator.shallowest(self.budget(&best));
            if choice.error <= best.choice.error || choice.error >= self.ceiling {
                break;
            }
            let other = self.attempt(choice, APPROXIMATION_SHARE);
            if other.passes() {
                best = other;
            } else if best.excess > WASTEFUL {
                break;
            } else {
                self.ceiling = other.choice.error;
            }
        }
        best
    }

    /// Spends whatever is left of the target on lower degrees, at the same depth.
    fn spend_the_rest(&self, best: Attempt) -> Attempt {
        let spare = USABLE_BUDGET * self.budget(&best) - best.choice.error;
        if spare <= 0.0 {
            return best;
        }
        let choices =
            SPARE_SHARES.map(|share| self.approximator.relaxed(&best.choice, best.choice.error + share * spare));
        let mut attempts = choices
            .into_iter()
            .filter(|choice| *choice != best.choice)
            .map(|choice| self.attempt(choice, APPROXIMATION_SHARE));
        attempts.find(Attempt::passes).unwrap_or(best)
    }
}
