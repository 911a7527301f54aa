//! Cuts a circuit into segments and writes each as a plan. All bootstraps of one shape share a segment.

use std::collections::HashMap;
use std::ops::Range;

use comte_math::{Galois, Level, Slots};
use rayon::prelude::*;

use super::{Circuit, Node, Op, Plain, Wire};
use crate::build::{Builder, Built, Cipher, Combination};
use crate::keys::KeySpec;
use crate::{Error, Parameters, Result};

/// The most nodes in one plan, which bounds its size and its work space.
const SEGMENT_NODES: usize = 48;

/// One run of a segment.
#[derive(Clone)]
pub(super) struct Call {
    pub segment: usize,
    pub inputs: Vec<Wire>,
    pub outputs: Vec<Wire>,
    nodes: Range<usize>,
}

/// A circuit as a sequence of calls.
pub(super) struct Outline<'a> {
    circuit: &'a Circuit,
    parameters: &'a Parameters,
    pub levels: Vec<Level>,
    pub calls: Vec<Call>,
    /// For each segment, its first call.
    pub segments: Vec<usize>,
}

impl<'a> Outline<'a> {
    pub fn new(circuit: &'a Circuit, parameters: &'a Parameters) -> Result<Self> {
        let levels = circuit.validate(parameters)?;
        let nodes = &circuit.nodes;
        // The last node that needs each wire; `None` for those that no output depends on.
        let mut last_reader = vec![None; nodes.len()];
        circuit.outputs.iter().for_each(|wire| last_reader[wire.0] = Some(usize::MAX));
        for (index, node) in nodes.iter().enumerate().rev() {
            if last_reader[index].is_some() {
                node.op.operands().iter().for_each(|wire| _ = last_reader[wire.0].get_or_insert(index));
            }
        }
        let mut outline = Self { circuit, parameters, levels, calls: Vec::new(), segments: Vec::new() };
        let mut bootstraps: HashMap<(Level, Slots, bool, u64), usize> = HashMap::new();
        let is_bootstrap = |node: &Node| matches!(node.op, Op::Bootstrap { .. });
        let mut start = 0;
        while start < nodes.len() {
            let ordinary = nodes[start..].iter().take(SEGMENT_NODES).take_while(|node| !is_bootstrap(node)).count();
            let range = start..start + ordinary.max(1);
            start = range.end;
            let computed = |index: usize| {
                range.contains(&index) && last_reader[index].is_some() && !matches!(nodes[index].op, Op::Input)
            };
            let members = || range.clone().filter(|&index| computed(index));
            let mut inputs: Vec<Wire> =
                members().flat_map(|index| nodes[index].op.operands()).filter(|wire| !computed(wire.0)).collect();
            inputs.sort();
            inputs.dedup();
            let outputs: Vec<Wire> =
                members().filter(|&index| last_reader[index] >= Some(range.end)).map(Wire).collect();
            if outputs.is_empty() {
                continue;
            }
            let mut segment = outline.segments.len();
            if let Op::Bootstrap { input, slots, real, bound } = nodes[range.start].op {
                segment = *bootstraps
                    .entry((outline.levels[input.0], slots, real, bound.ceil().max(1.0) as u64))
                    .or_insert(segment);
            }
            if segment == outline.segments.len() {
                outline.segments.push(outline.calls.len());
            }
            outline.calls.push(Call { segment, inputs, outputs, nodes: range });
        }
        Ok(outline)
    }

    /// Writes the plan of one segment.
    pub fn build(&self, segment: usize, catalogue: &[KeySpec]) -> Result<Built> {
        let call = &self.calls[self.segments[segment]];
        let mut builder = Builder::new(self.parameters, catalogue);
        let wires = call.inputs.iter().map(|&wire| (wire, builder.input(self.levels[wire.0]))).collect();
        let mut lowering = Lowering { builder, wires, lowered: HashMap::new() };
        for wire in call.nodes.clone().map(Wire) {
            let node = &self.circuit.nodes[wire.0];
            // A node that no output depends on may lack its operands.
            if !matches!(node.op, Op::Input)
                && node.op.operands().iter().all(|operand| lowering.wires.contains_key(operand))
            {
                let result = lowering.node(node)?;
                lowering.wires.insert(wire, Cipher { scale: self.parameters.scale(result.level), ..result });
            }
        }
        call.outputs.iter().for_each(|wire| lowering.builder.output(&lowering.wires[wire]));
        Ok(lowering.builder.finish())
    }
}

struct Lowering<'a> {
    builder: Builder<'a>,
    wires: HashMap<Wire, Cipher>,
    lowered: HashMap<(Wire, Level), Cipher>,
}

impl Lowering<'_> {
    /// A wire at a level and at that level's scale.
    fn exact(&mut self, wire: Wire, level: Level) -> Cipher {
        let (cipher, scale) = (&self.wires[&wire], self.builder.parameters.scale(level));
        if cipher.level == level {
            return cipher.clone();
        }
        if !self.lowered.contains_key(&(wire, level)) {
            self.lowered.insert((wire, level), Cipher { scale, ..self.builder.lower(cipher, level, scale) });
        }
        self.lowered[&(wire, level)].clone()
    }

    /// A wire at a level, at any scale.
    fn loose(&mut self, wire: Wire, level: Level) -> Cipher {
        self.builder.truncate(&self.wires[&wire], level).unwrap_or_else(|| self.exact(wire, level))
    }

    fn node(&mut self, node: &Node) -> Result<Cipher> {
        let (parameters, level) = (self.builder.parameters, node.level);
        let product_scale = || parameters.scale(level - 1) * parameters.chain().ratio(level, level - 1);
        self.builder.plan.phase(match node.op {
            Op::Linear { .. } => "linear",
            Op::Polynomial { .. } => "polynomial",
            Op::Rotate { .. } | Op::Conjugate { .. } => "rotation",
            _ => "arithmetic",
        });
        match &node.op {
            Op::Input => Err(Error::Circuit("an input is not computed".into())),
            Op::Add { terms, offset } => {
                let operands = terms.iter().map(|term| self.exact(term.1, level)).collect::<Vec<_>>();
                let terms: Vec<_> = terms.iter().map(|term| Plain::Constant(term.0 as f64)).zip(&operands).collect();
                Ok(self.builder.add(&terms, offset.as_ref()))
            }
            Op::Rotate { input, steps } => {
                let automorphisms: Vec<_> =
                    steps.iter().map(|&steps| Galois::rotation(steps, parameters.log_degree())).collect();
                let x = self.exact(*input, level);
                self.builder.automorphisms(&x, &automorphisms)
            }
            Op::Conjugate { input } => {
                let x = self.exact(*input, level);
                self.builder.automorphisms(&x, &[Galois::conjugation(parameters.log_degree())])
            }
            Op::Multiply { products, scaled, offset } => {
                let mut combination =
                    Combination { offset: offset.clone(), ..Combination::new(level, product_scale()) };
                for &(weight, a, b) in products {
                    combination.products.push((weight as f64, self.exact(a, level), self.exact(b, level)));
                }
                for (plain, wire) in scaled {
                    combination.scaled.push((plain.clone(), self.loose(*wire, level)));
                }
                self.builder.combine(&combination, level - 1)
            }
            Op::Linear { terms, offset } => {
                let terms = terms.iter().map(|(wire, matrix)| (self.loose(*wire, level), matrix)).collect::<Vec<_>>();
                self.builder.linear(&terms, product_scale(), level - 1, offset.as_ref())
            }
            Op::Polynomial { input, coefficients } => {
                let mut x = self.loose(*input, level);
                // A scale's deviation doubles with each squaring.
                if (x.scale / parameters.scale(level)).bits().abs() * coefficients.len() as f64 > 2.0 {
                    x = self.exact(*input, level);
                }
                let series = coefficients.iter().map(|plain| plain.as_ref().and_then(Plain::values)).collect();
                self.builder.polynomial(&x, series, &|level| parameters.scale(level))
            }
            Op::Bootstrap { input, slots, real, bound } => {
                let x = self.loose(*input, level);
                crate::bootstrap::build(&mut self.builder, &x, *slots, *real, bound.ceil().max(1.0))
            }
        }
    }
}

/// What a circuit needs, known before any key exists.
#[derive(Clone, Debug)]
pub struct Requirements {
    /// Exactly its keys.
    pub keys: Vec<KeySpec>,
    /// Their size as stored. On a device they take twice as much.
    pub key_bytes: u64,
    /// The size of its encoded plain values.
    pub constant_bytes: u64,
    /// The largest log2(PQ) of any key.
    pub modulus_bits: f64,
}

impl Circuit {
    /// Writes out its plans, without encoding anything, to find what it needs.
    pub fn requirements(&self, parameters: &Parameters) -> Result<Requirements> {
        let keys = self.keys(parameters)?;
        let outline = Outline::new(self, parameters)?;
        let words = (0..outline.segments.len())
            .into_par_iter()
            .map(|segment| Ok(outline.build(segment, &keys)?.constants.words() as u64));
        Ok(Requirements {
            constant_bytes: 4 * words.sum::<Result<u64>>()?,
            key_bytes: keys.iter().map(|key| key.stored_bytes(parameters)).sum(),
            modulus_bits: keys.iter().map(|key| key.modulus_bits(parameters)).fold(0.0, f64::max),
            keys,
        })
    }

    /// Its plans, each with the number of times that it runs.
    pub fn plans(&self, parameters: &Parameters, keys: &[KeySpec]) -> Result<Vec<(comte_plan::Plan, usize)>> {
        let outline = Outline::new(self, parameters)?;
        let runs = |segment| outline.calls.iter().filter(|call| call.segment == segment).count();
        (0..outline.segments.len())
            .into_par_iter()
            .map(|segment| Ok((outline.build(segment, keys)?.plan, runs(segment))))
            .collect()
    }
}
