//! A circuit as a sequence of calls, and the functions that they share.

use std::collections::HashMap;

use comte_math::Level;

use super::partition::partition;
use super::signature::{Description, Signature, describe};
use super::{Circuit, Op, Plain, Wire, lower};
use crate::build::{Builder, Built, Storage};
use crate::keys::KeySpec;
use crate::{Parameters, Result};

/// One run of a function.
pub(super) struct Call<'a> {
    /// An index into [`Outline::functions`].
    pub function: usize,
    pub nodes: Vec<Wire>,
    pub inputs: Vec<Wire>,
    pub outputs: Vec<Wire>,
    /// The inputs that no later call reads, and that are not outputs of the circuit.
    pub expiring: Vec<Wire>,
    /// Its plain vectors. All calls of a function list theirs in the same order.
    pub vectors: Vec<&'a Plain>,
}

/// The calls that share a plan, which is written for the first of them.
#[derive(Default)]
pub(super) struct Function {
    /// Indices into [`Outline::calls`].
    pub calls: Vec<usize>,
}

/// A circuit as a sequence of calls.
pub(super) struct Outline<'a> {
    pub circuit: &'a Circuit,
    pub parameters: &'a Parameters,
    /// The level of each wire.
    pub levels: Vec<Level>,
    pub calls: Vec<Call<'a>>,
    pub functions: Vec<Function>,
}

impl<'a> Outline<'a> {
    pub fn new(circuit: &'a Circuit, parameters: &'a Parameters) -> Result<Self> {
        let levels = circuit.validate(parameters)?;
        let last_readers = last_readers(circuit);
        let is_computed = |wire: &Wire| last_readers[wire.0].is_some() && !matches!(circuit.node(*wire).op, Op::Input);
        let computed: Vec<Wire> = (0..circuit.nodes.len()).map(Wire).filter(is_computed).collect();
        let mut outline = Self { circuit, parameters, levels, calls: Vec::new(), functions: Vec::new() };
        let mut numbers: HashMap<Signature, usize> = HashMap::new();
        for nodes in partition(circuit, parameters, &computed)? {
            let outlives = |wire: &Wire| last_readers[wire.0].as_ref() > nodes.last();
            let outputs: Vec<Wire> = nodes.iter().copied().filter(outlives).collect();
            let Description { signature, inputs, vectors } = describe(circuit, &outline.levels, nodes, &outputs);
            let function = *numbers.entry(signature).or_insert_with(|| {
                outline.functions.push(Function::default());
                outline.functions.len() - 1
            });
            let expiring = inputs.iter().copied().filter(|wire| !outlives(wire)).collect();
            outline.functions[function].calls.push(outline.calls.len());
            outline.calls.push(Call { function, nodes: nodes.to_vec(), inputs, outputs, expiring, vectors });
        }
        Ok(outline)
    }

    /// The circuit's inputs.
    pub fn inputs(&self) -> impl Iterator<Item = Wire> {
        (0..self.levels.len()).map(Wire).filter(|&wire| matches!(self.circuit.node(wire).op, Op::Input))
    }

    /// The call for which a function's plan is written.
    pub fn first_call(&self, function: usize) -> &Call<'a> {
        &self.calls[self.functions[function].calls[0]]
    }

    /// Writes the plan of a function, for key sets that hold `catalogue`.
    pub fn build(&self, function: usize, catalogue: &[KeySpec]) -> Result<Built> {
        let call = self.first_call(function);
        let mut builder = Builder::new(self.parameters, catalogue, self.storage(function));
        let inputs = call.inputs.iter().map(|&wire| (wire, builder.input(self.levels[wire.0]))).collect();
        let results = lower::nodes(&mut builder, self.circuit, inputs, &call.nodes)?;
        call.outputs.iter().for_each(|wire| builder.output(&results[wire]));
        Ok(builder.finish())
    }

    /// A compact form must hold the largest vector that any call binds in its place.
    fn storage(&self, function: usize) -> Storage {
        let first = self.first_call(function);
        let largest = |position: usize| {
            let vectors = self.functions[function].calls.iter().map(|&call| self.calls[call].vectors[position]);
            vectors.filter_map(Plain::magnitude).fold(0.0, f64::max)
        };
        let magnitudes =
            first.vectors.iter().enumerate().map(|(position, plain)| (plain.identity(), largest(position)));
        Storage {
            expand_on_use: self.circuit.expanded_on_use.contains(&self.circuit.node(first.nodes[0]).section),
            magnitudes: magnitudes.collect(),
        }
    }
}

/// The last node that needs each wire: one beyond all nodes for an output, and `None` if no output depends on it.
fn last_readers(circuit: &Circuit) -> Vec<Option<Wire>> {
    let mut last_readers = vec![None; circuit.nodes.len()];
    circuit.outputs.iter().for_each(|wire| last_readers[wire.0] = Some(Wire(circuit.nodes.len())));
    for (index, node) in circuit.nodes.iter().enumerate().rev() {
        if last_readers[index].is_some() {
            // A power is formed while its polynomial is evaluated.
            let polynomial = matches!(node.op, Op::Power { .. }).then_some(node.step);
            for wire in node.op.operands().into_iter().chain(polynomial) {
                last_readers[wire.0].get_or_insert(Wire(index));
            }
        }
    }
    last_readers
}
