//! Writes scheduled steps out as a circuit. Nothing is decided here, so a stored program always needs the same keys.

mod alarms;
mod linear;
mod matrix_product;
mod matrix_vector;
mod polynomial;
#[cfg(test)]
mod tests;

use comte_ckks::circuit::{Circuit, Op, Plain, Refresh, Wire};
use comte_ckks::{Level, Parameters, Slots};

use self::alarms::Total;
use self::matrix_product::LaneMasks;
use crate::layout::Empty;
use crate::stage::{Kind, Scheduled, Step, StepId};
use crate::striped::Striped;

/// The ciphertexts of an element-wise step that share launches. Equal groups share a plan.
const GROUP: usize = 8;

pub(crate) fn emit(scheduled: &Scheduled, parameters: &Parameters) -> Circuit {
    Emitter::write(scheduled, parameters, Values::True)
}

/// The circuit without its true plain values. It needs the same keys, and is far quicker to write.
pub(crate) fn outline(scheduled: &Scheduled, parameters: &Parameters) -> Circuit {
    Emitter::write(scheduled, parameters, Values::Placeholders)
}

#[derive(Clone, Copy, PartialEq)]
enum Values {
    True,
    Placeholders,
}

struct Emitter<'a> {
    circuit: Circuit,
    scheduled: &'a Scheduled,
    parameters: &'a Parameters,
    values: Values,
    /// The ciphertexts of each step so far.
    wires: Vec<Vec<Wire>>,
    /// For each layout that has needed them, a mask for each ciphertext.
    masks: Vec<Option<Vec<Plain>>>,
    lane_masks: LaneMasks,
    /// The alarms so far.
    ranges: Vec<Total>,
    counter: Option<Total>,
}

impl<'a> Emitter<'a> {
    fn write(scheduled: &'a Scheduled, parameters: &'a Parameters, values: Values) -> Circuit {
        let masks = vec![None; scheduled.layouts.len()];
        let mut emitter = Self {
            circuit: Circuit::default(),
            scheduled,
            parameters,
            values,
            wires: Vec::new(),
            masks,
            lane_masks: LaneMasks::new(),
            ranges: Vec::new(),
            counter: None,
        };
        emitter.circuit.share_keys(scheduled.key_sharing);
        for (index, step) in scheduled.steps.iter().enumerate() {
            // Small steps stay together in one function, where they fuse.
            let stands_alone = step.expands_weights || scheduled.layouts[step.layout.0].ciphertexts > GROUP / 2;
            emitter.circuit.set_tag(index);
            if stands_alone {
                emitter.cut(step);
            }
            let wires = emitter.step(StepId(index), step);
            emitter.wires.push(wires);
            emitter.sum_terms(false);
            if stands_alone {
                emitter.circuit.cut();
            }
        }
        for (&result, &level) in scheduled.results.iter().zip(&scheduled.result_levels) {
            emitter.output(result, level);
        }
        emitter.output_alarms();
        emitter.circuit
    }

    /// Starts a new function for a step.
    fn cut(&mut self, step: &Step) {
        self.circuit.cut();
        if step.expands_weights {
            self.circuit.expand_on_use();
        }
    }

    /// Adds the nodes for each ciphertext of a step, in groups.
    fn for_each_ciphertext(&mut self, step: &Step, mut write: impl FnMut(&mut Self, usize) -> Wire) -> Vec<Wire> {
        let count = self.scheduled.layouts[step.layout.0].ciphertexts;
        let wires = (0..count).map(|index| {
            if index > 0 && index.is_multiple_of(GROUP) {
                self.cut(step);
            }
            let wire = write(self, index);
            if count > GROUP / 2 && (index + 1 == count || (index + 1).is_multiple_of(GROUP)) {
                self.sum_terms(true);
            }
            wire
        });
        wires.collect()
    }

    fn step(&mut self, id: StepId, step: &Step) -> Vec<Wire> {
        let level = step.level;
        match &step.kind {
            Kind::Input(_) => self.for_each_ciphertext(step, |emitter, _| emitter.circuit.push(Op::Input, level)),
            Kind::Linear { terms, offset } => self.linear(step, terms, offset),
            Kind::Multiply { factor, operands } => self.for_each_ciphertext(step, |emitter, index| {
                let [a, b] = operands.map(|operand| emitter.wires[operand.0][index]);
                let product = Op::Multiply { products: vec![(*factor, a, b)], scaled: Vec::new(), offset: None };
                emitter.circuit.push(product, level + 1)
            }),
            Kind::MatrixVector(operands) => self.matrix_vector(step, *operands),
            Kind::MatrixProduct { contraction, factor, operands } => {
                self.matrix_product(step, *contraction, *factor, *operands)
            }
            Kind::Polynomial { input, polynomial } => self.polynomial(id, *input, polynomial),
            Kind::Mask(input) => {
                let masks = self.masks(step);
                self.for_each_ciphertext(step, |emitter, index| {
                    let scaled = vec![(masks[index].clone(), emitter.wires[input.0][index])];
                    emitter.circuit.push(Op::Multiply { products: Vec::new(), scaled, offset: None }, level + 1)
                })
            }
            Kind::Bootstrap { input, masks } => {
                let results = self.bootstrap(step, *input, *masks);
                if self.is_watched(id) {
                    self.watch_bootstrap(step, &self.wires[input.0].clone(), &results, *masks);
                }
                results
            }
        }
    }

    fn bootstrap(&mut self, step: &Step, input: StepId, masks: bool) -> Vec<Wire> {
        // The repeats of a carried input would drift apart from run to run. Its own period makes them equal again.
        let is_carried = masks && matches!(self.scheduled.steps[input.0].kind, Kind::Input(_));
        let period = if is_carried { self.scheduled.layout(input).period } else { self.scheduled.bootstrap_period };
        let masks = masks.then(|| self.masks(step));
        let inputs = self.wires[input.0].iter().enumerate();
        let inputs =
            inputs.map(|(index, &input)| Refresh { input, mask: masks.as_ref().map(|masks| masks[index].clone()) });
        let inputs: Vec<Refresh> = inputs.collect();
        let slots = Slots::from_log(period.ilog2());
        let level = self.parameters.bootstrap_level().unwrap_or_default();
        let together = inputs.chunks(if self.scheduled.pairs_bootstraps { inputs.len() } else { 1 });
        let bound = step.tensor.bootstrap_bound();
        together.flat_map(|inputs| self.circuit.push_bootstraps(inputs.to_vec(), slots, bound, level)).collect()
    }

    /// For each ciphertext of a step, the vector that is 1 where there is an element and 0 elsewhere.
    fn masks(&mut self, step: &Step) -> Vec<Plain> {
        if self.masks[step.layout.0].is_none() {
            self.masks[step.layout.0] = Some(self.vectors(step, &Striped::one(), Empty::Zero));
        }
        self.masks[step.layout.0].clone().unwrap_or_default()
    }

    fn vectors(&self, step: &Step, values: &Striped<f64>, empty: Empty) -> Vec<Plain> {
        let layout = &self.scheduled.layouts[step.layout.0];
        match self.values {
            Values::True => layout.vectors(values, empty),
            Values::Placeholders => vec![Plain::Constant(1.0); layout.ciphertexts],
        }
    }

    /// Sends a step's ciphertexts to the client, at a level.
    fn output(&mut self, result: StepId, level: Level) {
        let step = &self.scheduled.steps[result.0];
        let wires = self.for_each_ciphertext(step, |emitter, index| {
            let wire = emitter.wires[result.0][index];
            if emitter.circuit.nodes[wire.0].result_level(emitter.parameters) == level {
                return wire;
            }
            emitter.circuit.push(Op::Add { terms: vec![(1, wire)], offset: None }, level)
        });
        self.circuit.outputs.extend(wires);
    }
}
