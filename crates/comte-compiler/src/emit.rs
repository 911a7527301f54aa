//! Writes scheduled steps out as a circuit. Nothing is decided here, so a stored program always gives the same one.

use std::collections::BTreeMap;
use std::sync::Arc;

use comte_ckks::circuit::{Circuit, Matrix, Op, Plain, SlotVector, Wire};
use comte_ckks::{Complex, Level, Parameters, Slots};
use comte_math::chebyshev;

use crate::array::Values;
use crate::map::{Lookup, PAD};
use crate::pack::{Block, Layout};
use crate::step::{Kind, Polynomial, Step, Steps, Term};

/// Up to this many diagonals are written out at once, which finds their shortest period. More are made on demand.
const STORED_DIAGONALS: usize = 4;

/// One period of slots, computed when asked for.
struct Lazy<F>(usize, F);

impl<F: Fn(usize) -> f64 + Send + Sync> SlotVector for Lazy<F> {
    fn slots(&self) -> Slots {
        Slots::from_log(self.0.ilog2())
    }

    fn values(&self) -> Vec<Complex> {
        (0..self.0).map(|slot| self.1(slot).into()).collect()
    }
}

fn plain(period: usize, store: bool, value: impl Fn(usize) -> f64 + Send + Sync + 'static) -> Plain {
    let stored = store.then(|| Plain::vector((0..period).map(&value).collect())).flatten();
    stored.unwrap_or_else(|| Plain::Vector(Arc::new(Lazy(period, value))))
}

/// The element in each slot of one ciphertext's period.
type Occupants = Arc<[u32]>;

struct Emitter<'a> {
    circuit: Circuit,
    steps: &'a [Step],
    layouts: &'a [Layout],
    /// For each layout and ciphertext.
    occupants: Vec<Vec<Occupants>>,
    /// The ciphertexts of each step so far.
    wires: Vec<Vec<Wire>>,
    /// The bits of a rotate-and-sum that one hoisted key switch covers.
    radix_bits: usize,
    /// Whether plain values are left out.
    bare: bool,
}

pub(crate) fn emit(steps: &Steps, layouts: &[Layout], parameters: &Parameters) -> Circuit {
    write(steps, layouts, parameters, false)
}

/// The circuit without its true plain values. It needs the same keys, and is far quicker to write.
pub(crate) fn outline(steps: &Steps, layouts: &[Layout], parameters: &Parameters) -> Circuit {
    write(steps, layouts, parameters, true)
}

fn write(steps: &Steps, layouts: &[Layout], parameters: &Parameters, bare: bool) -> Circuit {
    let occupants = |layout: &Layout| match bare {
        true => vec![Arc::from([PAD]); layout.ciphertexts],
        false => layout.elements().chunks(layout.period).map(Arc::from).collect(),
    };
    let occupants = layouts.iter().map(occupants).collect();
    // Two bits at a time are faster but take half as many keys again, which matters unless a bootstrap dwarfs them.
    let radix_bits = if parameters.recipe().is_some() { 2 } else { 1 };
    let mut emitter = Emitter {
        circuit: Circuit::default(),
        steps: &steps.list,
        layouts,
        occupants,
        wires: Vec::new(),
        radix_bits,
        bare,
    };
    // One shape of bootstrap needs one set of keys and diagonals.
    let bootstrapped = steps.list.iter().filter(|step| matches!(step.kind, Kind::Bootstrap(_)));
    let slots = Slots::from_log(bootstrapped.map(|step| layouts[step.layout].period.ilog2()).max().unwrap_or(0));
    for step in &steps.list {
        let wires = emitter.step(step, slots, parameters.bootstrap_level().unwrap_or_default());
        emitter.wires.push(wires);
    }
    for wire in steps.results.iter().flat_map(|&result| emitter.wires[result].clone()) {
        let lowest = emitter.circuit.nodes[wire.0].result_level(parameters) == Level::BASE;
        let output = if lowest {
            wire
        } else {
            emitter.circuit.push(Op::Add { terms: vec![(1, wire)], offset: None }, Level::BASE)
        };
        emitter.circuit.outputs.push(output);
    }
    emitter.circuit
}

impl Emitter<'_> {
    fn step(&mut self, step: &Step, slots: Slots, bootstrap_level: Level) -> Vec<Wire> {
        let level = Level(step.level);
        let node = |index: usize| match &step.kind {
            Kind::Input(_) => Some((Op::Input, level)),
            Kind::Linear { .. } => None,
            Kind::Multiply { factor, operands: [a, b] } => {
                let products = vec![(*factor, self.wires[*a][index], self.wires[*b][index])];
                Some((Op::Multiply { products, scaled: Vec::new(), offset: None }, level + 1))
            }
            Kind::Polynomial { input, polynomial } => {
                let coefficients = coefficients(polynomial, &self.occupants[step.layout][index]);
                Some((
                    Op::Polynomial { input: self.wires[*input][index], coefficients },
                    level + chebyshev::depth(polynomial.degree()),
                ))
            }
            Kind::Bootstrap(input) => {
                let input = self.wires[*input][index];
                Some((Op::Bootstrap { input, slots, real: true, bound: step.bootstrap_bound() }, bootstrap_level))
            }
        };
        let nodes: Vec<_> = (0..self.layouts[step.layout].ciphertexts).filter_map(node).collect();
        match &step.kind {
            Kind::Linear { terms, offset } => self.linear(step, terms, offset),
            _ => nodes.into_iter().map(|(op, level)| self.circuit.push(op, level)).collect(),
        }
    }

    fn linear(&mut self, step: &Step, terms: &[Term], offset: &Values) -> Vec<Wire> {
        let (to, level) = (&self.layouts[step.layout], Level(step.level));
        // For each output, the parts that are followed by the same rotations and sums.
        let mut outputs: Vec<BTreeMap<Vec<i64>, Part>> = vec![BTreeMap::new(); to.ciphertexts];
        for term in terms {
            let source = &self.steps[term.source];
            let period = self.layouts[source.layout].period;
            let folds = bits(period.saturating_sub(to.period));
            let after: Vec<i64> = folds.chain(bits(term.route.copied).map(|bit| -bit)).collect();
            let before: Vec<i64> = bits(term.route.summed).collect();
            let lookup = (!self.bare).then(|| Arc::new(Lookup::new(&term.map, source.size())));
            let mut inputs = BTreeMap::new();
            for block in &term.route.blocks {
                let input = self.wires[term.source][block.input];
                let input =
                    *inputs.entry(block.input).or_insert_with(|| self.rotate_and_sum(input, &before, level + 1));
                let part = outputs[block.output].entry(after.clone()).or_default();
                if term.route.whole {
                    for (&rotation, &factor) in block.rotations.iter().zip(&block.factors) {
                        let rotate = Op::Rotate { input, steps: vec![rotation] };
                        part.wires.push((factor, if rotation == 0 { input } else { self.circuit.push(rotate, level) }));
                    }
                } else {
                    part.matrices.push((input, self.matrix(step, term, block, lookup.as_ref())));
                }
            }
        }
        let output = |(index, parts): (usize, BTreeMap<Vec<i64>, Part>)| {
            let occupants = &self.occupants[step.layout][index];
            let values = occupants.iter().map(|&e| if e == PAD { 0.0 } else { offset.at(e as usize) }).collect();
            let mut offset = Plain::vector(values).filter(|offset| !matches!(offset, Plain::Constant(0.0)));
            let mut sum = Vec::new();
            for (after, Part { mut wires, matrices }) in parts {
                if !matrices.is_empty() {
                    let offset = offset.take_if(|_| after.is_empty());
                    wires.push((1, self.circuit.push(Op::Linear { terms: matrices, offset }, level + 1)));
                }
                if after.is_empty() {
                    sum.extend(wires);
                } else {
                    let part = self.add(wires, None, level);
                    sum.push((1, self.rotate_and_sum(part, &after, level)));
                }
            }
            if sum.is_empty() {
                sum.push((0, self.wires[terms[0].source][0]));
            }
            self.add(sum, offset, level)
        };
        outputs.into_iter().enumerate().map(output).collect()
    }

    fn matrix(&self, step: &Step, term: &Term, block: &Block, lookup: Option<&Arc<Lookup>>) -> Matrix {
        let diagonal = |&rotation: &i64| {
            let Some(lookup) = lookup else { return (rotation, Plain::Constant(1.0)) };
            let inputs = self.occupants[self.steps[term.source].layout][block.input].clone();
            let (outputs, lookup) = (self.occupants[step.layout][block.output].clone(), lookup.clone());
            let (summed, copied) = (term.route.summed, term.route.copied);
            let period = inputs.len().max(outputs.len());
            let value = move |slot: usize| {
                let source = slot.wrapping_add_signed(rotation as isize) & (inputs.len() - 1);
                match (outputs[slot & (outputs.len() - 1)], inputs[source]) {
                    (PAD, _) | (_, PAD) => 0.0,
                    _ if slot & copied != 0 || source & summed != 0 => 0.0,
                    (row, column) => lookup.entry(row as usize, column as usize),
                }
            };
            (rotation, plain(period, block.rotations.len() <= STORED_DIAGONALS, value))
        };
        Matrix { diagonals: block.rotations.iter().map(diagonal).collect(), split: block.split }
    }

    fn add(&mut self, terms: Vec<(i64, Wire)>, offset: Option<Plain>, level: Level) -> Wire {
        match (&terms[..], &offset) {
            (&[(1, wire)], None) => wire,
            _ => self.circuit.push(Op::Add { terms, offset }, level),
        }
    }

    /// The sum of the rotations by every subset of `amounts`.
    fn rotate_and_sum(&mut self, input: Wire, amounts: &[i64], level: Level) -> Wire {
        amounts.chunks(self.radix_bits).fold(input, |input, amounts| {
            let with = |steps: Vec<i64>, amount: &i64| steps.iter().flat_map(|step| [*step, step + amount]).collect();
            self.circuit.push(Op::Rotate { input, steps: amounts.iter().fold(vec![0], with) }, level)
        })
    }
}

/// Summands of one output ciphertext.
#[derive(Clone, Default)]
struct Part {
    wires: Vec<(i64, Wire)>,
    matrices: Vec<(Wire, Matrix)>,
}

/// The powers of two that make up a mask.
fn bits(mask: usize) -> impl Iterator<Item = i64> {
    (0..usize::BITS - mask.leading_zeros()).map(|bit| 1 << bit).filter(move |bit| mask as i64 & bit != 0)
}

/// The coefficients for one ciphertext. They take zero to zero in its empty slots.
fn coefficients(polynomial: &Arc<Polynomial>, occupants: &Occupants) -> Vec<Option<Plain>> {
    let coefficient = |k: usize| {
        let shared = polynomial.channels.is_none();
        let first = polynomial.series[0][k];
        if shared && k > 0 {
            return (first != 0.0 || k == polynomial.degree()).then_some(Plain::Constant(first));
        }
        let empty = if shared { first - chebyshev::evaluate(&polynomial.series[0], 0.0) } else { 0.0 };
        let (polynomial, occupants) = (polynomial.clone(), occupants.clone());
        let value = plain(occupants.len(), shared, move |slot| match occupants[slot] {
            PAD => empty,
            element => polynomial.series[polynomial.channel(element as usize)][k],
        });
        Some(value).filter(|value| !matches!(value, Plain::Constant(0.0)))
    };
    (0..=polynomial.degree()).map(coefficient).collect()
}
