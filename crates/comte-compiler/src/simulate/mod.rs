//! Runs steps on plain numbers, with the same polynomials as under encryption and a model of its noise.

mod clenshaw;
mod lent;
mod noise;

use std::f64::consts::TAU;

use comte_graph::Figure;
use comte_graph::liveness::Liveness;
use comte_graph::shape::coordinates;

pub(crate) use self::lent::Lent;
use self::noise::Draws;
pub(crate) use self::noise::{Noise, Source};
use crate::batch::{Batch, sample, take_all, total};
use crate::matrix_vector;
use crate::scaling::OVERFLOW;
use crate::stage::{Id, Kind, Lowered, LoweredId, Polynomial, Scheduled, SplitRoute, StepId, Tensor};

/// How many times its bound a bootstrap's result may be before the sine has bent it too far.
pub(crate) const BOOTSTRAP_LIMIT: f64 = 1.25;

/// Polynomials below this degree get no more room outside their interval than one of this degree.
const LEAST_LIMITING_DEGREE: usize = 8;

/// The steps of either stage.
pub(crate) struct Simulation<'a, I, R> {
    steps: Vec<(&'a Kind<I, R>, &'a Tensor)>,
    results: &'a [I],
    lent: Vec<Lent<'a>>,
    noise: &'a Noise,
}

/// The results for a batch, and for each sample the first step that left its range.
pub(crate) struct Outcome {
    pub results: Vec<Batch>,
    pub failures: Vec<Option<String>>,
}

impl<'a> Simulation<'a, LoweredId, ()> {
    /// Without noise.
    pub fn lowered(lowered: &'a Lowered) -> Self {
        static SILENCE: Noise = Noise { steps: Vec::new(), rescale: 0.0, ratio: None };
        let steps = lowered.steps.iter().map(|step| (&step.kind, &step.tensor)).collect();
        Self { steps, results: &lowered.results, lent: Vec::new(), noise: &SILENCE }
    }
}

impl<'a> Simulation<'a, StepId, SplitRoute> {
    pub fn scheduled(scheduled: &'a Scheduled, noise: &'a Noise) -> Self {
        let steps = scheduled.steps.iter().map(|step| (&step.kind, &step.tensor)).collect();
        Self { steps, results: &scheduled.results, lent: Vec::new(), noise }
    }
}

impl<'a, I: Id, R> Simulation<'a, I, R> {
    /// The same, reading these inputs where they are.
    pub fn with_lent(self, lent: Vec<Lent<'a>>) -> Self {
        Self { lent, ..self }
    }

    /// `input` gives the slots of each input. `amend` may change the value of each step, by its index.
    pub fn run(
        &self,
        lanes: usize,
        seed: u64,
        input: impl Fn(usize) -> Batch,
        mut amend: impl FnMut(usize, &mut Batch),
    ) -> Outcome {
        let operands = |index: usize| self.steps[index].0.operands().into_iter().map(Id::index).collect();
        let liveness = Liveness::new(self.steps.len(), operands, self.results.iter().map(|result| result.index()));
        let mut run = Run {
            values: vec![Vec::new(); self.steps.len()],
            failures: vec![None; lanes],
            draws: Draws(fastrand::Rng::with_seed(seed)),
            noise: self.noise,
            lanes,
        };
        for index in liveness.needed() {
            let (kind, tensor) = self.steps[index];
            let expiring = liveness.expiring(index);
            let lent = |step: usize| self.lent.iter().find(|lent| lent.input == step);
            let mut value = match kind {
                Kind::Input(_) if lent(index).is_some() => continue,
                Kind::Input(index) => input(*index),
                Kind::MatrixVector([matrix, vector]) => match lent(matrix.index()) {
                    Some(matrix) => matrix.times(&run.values[vector.index()], lanes),
                    None => run.step(kind, tensor, expiring),
                },
                _ => run.step(kind, tensor, expiring),
            };
            run.disturb(index, &mut value);
            amend(index, &mut value);
            run.check_bound(kind, tensor, &value);
            run.values[index] = value;
            expiring.iter().for_each(|&expired| run.values[expired] = Vec::new());
        }
        let results = take_all(run.values, &self.results.iter().map(|result| result.index()).collect::<Vec<_>>());
        Outcome { results, failures: run.failures }
    }
}

/// The state of one batch.
struct Run<'a> {
    values: Vec<Batch>,
    failures: Vec<Option<String>>,
    draws: Draws,
    noise: &'a Noise,
    lanes: usize,
}

impl Run<'_> {
    fn step<I: Id, R>(&mut self, kind: &Kind<I, R>, tensor: &Tensor, expiring: &[usize]) -> Batch {
        let is_read_once =
            |step: &usize| kind.operands().iter().filter(|operand| operand.index() == *step).count() == 1;
        let expiring = &expiring.iter().copied().filter(is_read_once).collect::<Vec<_>>();
        match kind {
            Kind::Input(_) => unreachable!("inputs are given"),
            Kind::Linear { terms, offset } => {
                let lanes = self.lanes;
                let mut sum = total(terms.iter().map(|term| match term.map.as_diagonal() {
                    Some(scale) => {
                        let mut image = self.take(term.source.index(), expiring);
                        scale.multiply(&mut image, lanes);
                        image
                    }
                    None => term.map.apply(&self.values[term.source.index()], lanes),
                }));
                offset.add_to(&mut sum, lanes);
                sum
            }
            Kind::Multiply { factor, operands: [a, b] } => {
                let mut product = self.take(a.index(), expiring);
                product.iter_mut().zip(&self.values[b.index()]).for_each(|(a, b)| *a *= *factor as f64 * b);
                product
            }
            Kind::MatrixVector([matrix, vector]) => {
                matrix_vector::product(&self.values[matrix.index()], &self.values[vector.index()], self.lanes)
            }
            Kind::MatrixProduct { contraction, factor, operands } => {
                let [a, b] = operands.map(|operand| &self.values[operand.index()]);
                let mut product = contraction.product(a, b, self.lanes);
                product.iter_mut().for_each(|x| *x *= factor);
                product
            }
            Kind::Polynomial { input, polynomial } => {
                let mut value = self.take(input.index(), expiring);
                self.check_interval(polynomial, tensor, &value);
                clenshaw::evaluate(polynomial, &mut value, self.lanes, self.noise.rescale, &mut self.draws);
                value
            }
            Kind::Mask(input) => self.take(input.index(), expiring),
            Kind::Bootstrap { input, .. } => {
                let mut value = self.take(input.index(), expiring);
                self.noise.ratio.into_iter().for_each(|ratio| bend(&mut value, ratio * tensor.bootstrap_bound()));
                value
            }
        }
    }

    /// A step's value, which is copied only if later steps read it.
    fn take(&mut self, step: usize, expiring: &[usize]) -> Batch {
        if expiring.contains(&step) { std::mem::take(&mut self.values[step]) } else { self.values[step].clone() }
    }

    fn disturb(&mut self, step: usize, value: &mut [f64]) {
        let Some(noise) = self.noise.steps.get(step) else { return };
        if noise.absolute > 0.0 {
            self.draws.disturb(value, noise.absolute);
        }
        for lane in (0..self.lanes).filter(|_| noise.relative > 0.0) {
            let mut own: Vec<f64> = sample(value, self.lanes, lane).collect();
            let largest = own.iter().fold(0.0, |largest, x| x.abs().max(largest));
            self.draws.disturb(&mut own, (noise.relative * largest).min(noise.most_relative));
            value[lane..].iter_mut().step_by(self.lanes).zip(own).for_each(|(number, own)| *number = own);
        }
    }

    fn check_interval(&mut self, polynomial: &Polynomial, tensor: &Tensor, argument: &[f64]) {
        self.check(argument, argument_limit(polynomial), |element, value| {
            let interval = polynomial.intervals[polynomial.channels.at(element) as usize];
            let value = Figure(interval.centre() + value * interval.radius());
            let at = coordinates(&tensor.shape, element);
            format!("{} receives {value} at {at:?}, outside the range {interval} that it was compiled for", tensor.name)
        });
    }

    fn check_bound<I, R>(&mut self, kind: &Kind<I, R>, tensor: &Tensor, value: &[f64]) {
        let bound = tensor.bound.max(1.0);
        let limit = match kind {
            Kind::Bootstrap { .. } => BOOTSTRAP_LIMIT * tensor.bootstrap_bound(),
            _ => OVERFLOW * bound,
        };
        self.check(value, limit, |element, value| {
            let times = Figure(value.abs() / bound);
            let at = coordinates(&tensor.shape, element);
            format!("{} reaches {times} times the range that it was compiled for, at {at:?}", tensor.name)
        });
    }

    /// Records, for each sample that has not failed yet, its first element beyond `limit`.
    fn check(&mut self, batch: &[f64], limit: f64, describe: impl Fn(usize, f64) -> String) {
        if batch.iter().fold(true, |within, value| within & (value.abs() <= limit)) {
            return;
        }
        for (lane, failure) in self.failures.iter_mut().enumerate().filter(|(_, failure)| failure.is_none()) {
            let beyond = sample(batch, self.lanes, lane).enumerate().find(|(_, x)| x.abs() > limit || x.is_nan());
            *failure = beyond.map(|(element, value)| describe(element, value));
        }
    }
}

/// The largest argument that a polynomial may have. That far beyond its interval, the highest term has doubled, or the
/// square of a higher power in its alarm.
pub(crate) fn argument_limit(polynomial: &Polynomial) -> f64 {
    1.0 + ((polynomial.degree().max(LEAST_LIMITING_DEGREE) << polynomial.doublings) as f64).powi(-2)
}

/// The bootstrap's sine of this period, by its series: the argument is small.
fn bend(values: &mut [f64], period: f64) {
    let curvature = (TAU / period).powi(2);
    for x in values {
        let square = curvature * *x * *x;
        *x *= 1.0 - square * (1.0 / 6.0) * (1.0 - square * (1.0 / 20.0) * (1.0 - square * (1.0 / 42.0)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{graph, lowered};

    #[test]
    fn only_the_sample_that_leaves_its_range_fails() {
        let lowered = lowered(&graph(&[2], |g, x| g.mul(x, x)));
        let outcome = Simulation::lowered(&lowered).run(2, 0, |_| vec![0.5, 0.0, -1.0, 3.0], |_, _| ());
        assert_eq!(outcome.results, [[0.25, 0.0, 1.0, 9.0]]);
        let messages = outcome.failures;
        assert!(
            matches!(&messages[..], [None, Some(text)] if text.contains("9 times") && text.contains("[1]")),
            "{messages:?}"
        );
    }
}
