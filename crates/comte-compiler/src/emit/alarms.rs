//! The ciphertext operations of the alarms, which `stage::alarms` describes. All of them run on the lowest levels.

use comte_ckks::Level;
use comte_ckks::circuit::{Op, Plain, Wire};

use super::Emitter;
use crate::layout::Empty;
use crate::simulate::BOOTSTRAP_LIMIT;
use crate::stage::{COUNTER_LEVELS, Step, StepId};
use crate::striped::Striped;

/// The level from which the terms of an alarm are multiplied, which takes them to the lowest.
pub(super) const TERM_LEVEL: Level = Level(1);

/// The level from which a bootstrap's input can be cubed on its way there. One large cube stands out from many others.
const CUBE_LEVEL: Level = Level(3);

/// The terms of small steps wait, so that they share a key switch, until there are this many.
const MOST_WAITING: usize = 64;

/// One alarm, as far as it has been written.
#[derive(Default)]
pub(super) struct Total {
    terms: usize,
    /// The terms that wait: wires to square, and wires to multiply by plain values.
    squares: Vec<(i64, Wire, Wire)>,
    scaled: Vec<(Plain, Wire)>,
    /// The sums of the others.
    parts: Vec<(i64, Wire)>,
}

impl Emitter<'_> {
    pub(super) fn is_watched(&self, step: StepId) -> bool {
        self.scheduled.alarms.watched.binary_search(&step).is_ok()
    }

    /// Adds a wire's square to the current range alarm.
    pub(super) fn watch(&mut self, wire: Wire) {
        if self.ranges.last().is_none_or(|total| total.terms >= self.scheduled.alarms.terms) {
            self.ranges.push(Total::default());
        }
        let total = self.ranges.last_mut().expect("there is one now");
        total.terms += 1;
        total.squares.push((1, wire, wire));
    }

    /// Watches the input of a bootstrap, or its result if the input is too low or has yet to be masked.
    pub(super) fn watch_bootstrap(&mut self, step: &Step, inputs: &[Wire], results: &[Wire], masks: bool) {
        let input_level = self.parameters.bootstrap_level().unwrap_or_default();
        let (wires, level) =
            if masks || input_level < CUBE_LEVEL { (results, self.parameters.top()) } else { (inputs, input_level) };
        let inverse = (BOOTSTRAP_LIMIT * step.tensor.bootstrap_bound()).recip();
        let (series, level) = match level >= CUBE_LEVEL {
            true => (vec![0.0, 0.75 * inverse.powi(3), 0.0, 0.25 * inverse.powi(3)], CUBE_LEVEL),
            false => (vec![0.0, inverse], TERM_LEVEL + 1),
        };
        let coefficients: Vec<_> =
            series.into_iter().map(|term| (term != 0.0).then_some(Plain::Constant(term))).collect();
        self.for_each_ciphertext(step, |emitter, index| {
            let power = Op::Polynomial { input: wires[index], coefficients: coefficients.clone() };
            let power = emitter.circuit.push(power, level);
            emitter.watch(power);
            power
        });
    }

    /// For each ciphertext of a step, what its `1 - s^2` is multiplied by in the counter. `None` unless it is counted.
    pub(super) fn counter_weights(&self, id: StepId) -> Option<Vec<Plain>> {
        let alarms = &self.scheduled.alarms;
        let is_counted = alarms.has_counter && alarms.comparisons.iter().any(|counted| counted.sign == id);
        is_counted.then(|| {
            let weight = Striped::uniform((self.scheduled.counter_terms() as f64).recip());
            self.vectors(&self.scheduled.steps[id.0], &weight, Empty::Zero)
        })
    }

    pub(super) fn count(&mut self, sign: Wire, weight: Plain) {
        let offset = Some(Plain::Constant(1.0));
        let doubt = Op::Multiply { products: vec![(-1, sign, sign)], scaled: Vec::new(), offset };
        let doubt = self.circuit.push(doubt, Level(COUNTER_LEVELS));
        self.counter.get_or_insert_default().scaled.push((weight, doubt));
    }

    /// Sums the waiting terms: all of them, or only where they are many.
    pub(super) fn sum_terms(&mut self, all: bool) {
        for total in self.ranges.iter_mut().chain(&mut self.counter) {
            if total.squares.len() + total.scaled.len() >= if all { 1 } else { MOST_WAITING } {
                let products = std::mem::take(&mut total.squares);
                let part = Op::Multiply { products, scaled: std::mem::take(&mut total.scaled), offset: None };
                total.parts.push((1, self.circuit.push(part, TERM_LEVEL)));
            }
        }
    }

    /// Sends the range alarms to the client, and then the counter.
    pub(super) fn output_alarms(&mut self) {
        self.sum_terms(true);
        for total in std::mem::take(&mut self.ranges).into_iter().chain(self.counter.take()) {
            let sum = self.add(total.parts, None, Level::BASE);
            self.circuit.outputs.push(sum);
        }
    }
}
