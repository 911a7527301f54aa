//! The ciphertext operations of a polynomial step, with the coefficients for each of its ciphertexts.

use std::collections::HashMap;
use std::sync::Arc;

use comte_ckks::circuit::{Op, Plain, SlotVector, Wire};
use comte_ckks::{Complex, Slots};
use comte_graph::PAD;
use comte_math::chebyshev;

use super::alarms::TERM_LEVEL;
use super::{Emitter, Values};
use crate::layout::{Empty, Pattern, map_shared, vector};
use crate::stage::{Polynomial, Step, StepId, watched_power};

impl Emitter<'_> {
    pub(super) fn polynomial(&mut self, id: StepId, input: StepId, polynomial: &Arc<Polynomial>) -> Vec<Wire> {
        let step = &self.scheduled.steps[id.0];
        let mut coefficients = self.coefficients(step, polynomial);
        let is_watched = self.is_watched(id);
        let weights = self.counter_weights(id);
        self.for_each_ciphertext(step, |emitter, index| {
            let input = emitter.wires[input.0][index];
            let coefficients = std::mem::take(&mut coefficients[index]);
            let degree = coefficients.len() - 1;
            let level = step.level + chebyshev::depth(degree);
            let exponent = is_watched.then(|| watched_power(polynomial, degree, step.level));
            let result = match exponent {
                Some(exponent @ 2..) => {
                    let [result, power] =
                        emitter.circuit.push_polynomial_and_power(input, coefficients, level, exponent, TERM_LEVEL);
                    emitter.watch(power);
                    result
                }
                _ => {
                    exponent.into_iter().for_each(|_| emitter.watch(input));
                    emitter.circuit.push(Op::Polynomial { input, coefficients }, level)
                }
            };
            weights.iter().for_each(|weights| emitter.count(result, weights[index].clone()));
            result
        })
    }

    /// They take zero to zero in the empty slots. Only the constant term has to know where those are.
    fn coefficients(&self, step: &Step, polynomial: &Arc<Polynomial>) -> Vec<Vec<Option<Plain>>> {
        let layout = &self.scheduled.layouts[step.layout.0];
        let sizes = polynomial.sizes(layout);
        if self.values == Values::Placeholders {
            return sizes.iter().map(|size| vec![Some(Plain::Constant(1.0)); size.degree + 1]).collect();
        }
        let [channels, filled] =
            [Empty::Any, Empty::Zero].map(|empty| layout.patterns(polynomial.channels.extent(), empty));
        let higher = map_shared(&channels, |pattern| {
            let present = polynomial.indices_in(pattern);
            (1..=polynomial.degree()).map(|term| coefficient(polynomial, pattern, &present, term)).collect::<Vec<_>>()
        });
        let mut constants = HashMap::new();
        let all = channels.iter().zip(filled).zip(higher).zip(sizes).map(|(((channels, filled), mut higher), size)| {
            // The highest term sets the depth, even if it is zero.
            higher.truncate(size.degree);
            higher[size.degree - 1].get_or_insert(Plain::Constant(0.0));
            let constant =
                constants.entry(filled).or_insert_with_key(|filled| constant_term(polynomial, channels, filled));
            [constant.clone()].into_iter().chain(higher).collect()
        });
        all.collect()
    }
}

fn series(polynomial: &Polynomial, position: u32) -> &[f64] {
    &polynomial.series[polynomial.index_at(position)]
}

fn constant_term(polynomial: &Polynomial, channels: &Pattern, filled: &Pattern) -> Option<Plain> {
    let terms = channels.iter().map(|&position| series(polynomial, position));
    let mut at_zero: HashMap<*const f64, f64> = HashMap::new();
    let values = filled.iter().zip(terms.cycle()).map(|(&position, series)| match position {
        PAD => series[0] - *at_zero.entry(series.as_ptr()).or_insert_with(|| chebyshev::evaluate(series, 0.0)),
        _ => series[0],
    });
    Some(vector(values)).filter(|plain| !matches!(plain, Plain::Constant(0.0)))
}

/// `None` for zero. `present` has the indices of the pattern's series.
fn coefficient(polynomial: &Arc<Polynomial>, pattern: &Pattern, present: &[usize], term: usize) -> Option<Plain> {
    let first = polynomial.series[present[0]][term];
    if present.iter().all(|&index| polynomial.series[index][term] == first) {
        return (first != 0.0).then_some(Plain::Constant(first));
    }
    Some(Plain::Vector(Arc::new(Coefficient { polynomial: polynomial.clone(), pattern: pattern.clone(), term })))
}

struct Coefficient {
    polynomial: Arc<Polynomial>,
    pattern: Pattern,
    term: usize,
}

impl SlotVector for Coefficient {
    fn slots(&self) -> Slots {
        Slots::from_log(self.pattern.len().ilog2())
    }

    fn values(&self) -> Vec<Complex> {
        self.pattern.iter().map(|&position| series(&self.polynomial, position)[self.term].into()).collect()
    }
}
