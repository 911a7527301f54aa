//! A sum of products, rotations and plain multiples of ciphertexts, and the fewest circuit operations that give it.

use std::collections::BTreeMap;
use std::sync::Arc;

use comte_ckks::circuit::{Circuit, Matrix, Op, Plain, Split, Wire};
use comte_ckks::keys::Gadget;
use comte_math::{Complex, Level, Slots};

use super::Ciphertext;
use super::runner::Runner;

/// One term of a sum. Operands and plain values are numbered, so that many sums share a circuit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Term {
    Operand { weight: i64, operand: usize },
    Product { weight: i64, factors: [usize; 2] },
    Rotation { weight: i64, operand: usize, steps: i64 },
    // Plain values times a rotation, which may be by no steps.
    Diagonal { values: Argument, operand: usize, steps: i64 },
    Offset(Argument),
}

/// One of a sum's plain vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Argument {
    index: usize,
    slots: Slots,
}

/// A sum, without its operands and plain values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Formula {
    /// Of its result.
    pub level: Level,
    terms: Vec<Term>,
}

/// A sum that is being collected.
pub(super) struct FusedSum {
    formula: Formula,
    operands: Vec<Ciphertext>,
    values: Vec<Arc<[Complex]>>,
    /// The sum of the plain terms, if there are any.
    offset: Vec<Complex>,
}

impl FusedSum {
    /// An empty sum, whose result will be at `level`.
    pub fn new(level: Level) -> Self {
        let formula = Formula { level, terms: Vec::new() };
        Self { formula, operands: Vec::new(), values: Vec::new(), offset: Vec::new() }
    }

    pub fn operands(&self) -> &[Ciphertext] {
        &self.operands
    }

    pub fn add_operand(&mut self, weight: i64, operand: &Ciphertext) {
        let operand = self.number(operand);
        self.formula.terms.push(Term::Operand { weight, operand });
    }

    pub fn add_product(&mut self, weight: i64, factors: &[Ciphertext; 2]) {
        let factors = factors.each_ref().map(|factor| self.number(factor));
        self.formula.terms.push(Term::Product { weight, factors });
    }

    pub fn add_rotation(&mut self, weight: i64, operand: &Ciphertext, steps: i64) {
        let operand = self.number(operand);
        self.formula.terms.push(Term::Rotation { weight, operand, steps });
    }

    pub fn add_diagonal(&mut self, weight: i64, operand: &Ciphertext, steps: i64, values: &Arc<[Complex]>) {
        let weighted = || values.iter().map(|value| value * weight as f64).collect();
        let values = self.argument(if weight == 1 { values.clone() } else { weighted() });
        let operand = self.number(operand);
        self.formula.terms.push(Term::Diagonal { values, operand, steps });
    }

    pub fn add_offset(&mut self, weight: i64, values: &[Complex]) {
        let known = |slot: usize| slot.checked_rem(self.offset.len()).map_or(Complex::ZERO, |slot| self.offset[slot]);
        let slots = 0..values.len().max(self.offset.len());
        self.offset = slots.map(|slot| known(slot) + values[slot % values.len()] * weight as f64).collect();
    }

    /// Its formula, and the operands and plain values that the formula numbers.
    pub fn finish(mut self) -> (Formula, Vec<Ciphertext>, Vec<Arc<[Complex]>>) {
        if !self.offset.is_empty() {
            let offset = self.argument(self.offset.as_slice().into());
            self.formula.terms.push(Term::Offset(offset));
        }
        (self.formula, self.operands, self.values)
    }

    fn number(&mut self, operand: &Ciphertext) -> usize {
        let known = self.operands.iter().position(|known| Arc::ptr_eq(&known.residues, &operand.residues));
        known.unwrap_or_else(|| {
            self.operands.push(operand.clone());
            self.operands.len() - 1
        })
    }

    fn argument(&mut self, values: Arc<[Complex]>) -> Argument {
        let slots = Slots::new(values.len()).expect("plain values are padded to a power of two");
        self.values.push(values);
        Argument { index: self.values.len() - 1, slots }
    }
}

impl Formula {
    /// Adds the sum to a circuit, given its operands' wires and the number of its first argument. Returns its result.
    pub fn write(&self, runner: &Runner, circuit: &mut Circuit, operands: &[Wire], first_argument: usize) -> Wire {
        let mut writer = Writer { runner, circuit, groups: Groups::default() };
        self.terms.iter().for_each(|&term| writer.classify(term, operands, first_argument));
        writer.finish(self.level)
    }
}

/// A sum's terms, by the operation that takes them. Rotations are hoisted together only if their keys share a gadget.
#[derive(Default)]
struct Groups {
    addends: Vec<(i64, Wire)>,
    /// The steps, by operand, gadget and weight.
    rotations: BTreeMap<(Wire, Gadget, i64), Vec<i64>>,
    /// The diagonals, by operand and gadget.
    matrices: BTreeMap<(Wire, Gadget), Vec<(i64, Plain)>>,
    /// By the level of their factors.
    products: BTreeMap<Level, Vec<(i64, Wire, Wire)>>,
    scaled: Vec<(Plain, Wire)>,
    offset: Option<Plain>,
}

struct Writer<'a> {
    runner: &'a Runner,
    circuit: &'a mut Circuit,
    groups: Groups,
}

impl Writer<'_> {
    fn classify(&mut self, term: Term, wires: &[Wire], first_argument: usize) {
        let plain = |Argument { index, slots }| Plain::Argument { index: first_argument + index, slots };
        match term {
            Term::Operand { weight, operand } => self.groups.addends.push((weight, wires[operand])),
            Term::Product { weight, factors } => {
                let [a, b] = factors.map(|factor| wires[factor]);
                let level = self.level_of(a).min(self.level_of(b));
                self.groups.products.entry(level).or_default().push((weight, a, b));
            }
            Term::Rotation { weight, operand, steps } => {
                let gadget = self.gadget(wires[operand], steps);
                self.groups.rotations.entry((wires[operand], gadget, weight)).or_default().push(steps);
            }
            Term::Diagonal { values, operand, steps: 0 } => self.groups.scaled.push((plain(values), wires[operand])),
            Term::Diagonal { values, operand, steps } => {
                let gadget = self.gadget(wires[operand], steps);
                self.groups.matrices.entry((wires[operand], gadget)).or_default().push((steps, plain(values)));
            }
            Term::Offset(values) => self.groups.offset = Some(plain(values)),
        }
    }

    /// Pushes an operation for each group, and then their sum at `level`.
    fn finish(mut self, level: Level) -> Wire {
        let Groups { mut addends, rotations, mut matrices, mut products, mut scaled, offset } =
            std::mem::take(&mut self.groups);
        // An operand's plain multiple is one more diagonal of its matrix, if it has one.
        for ((source, _), diagonals) in &mut matrices {
            diagonals.extend(scaled.extract_if(.., |term| term.1 == *source).map(|(values, _)| (0, values)));
        }
        for ((input, _, weight), steps) in rotations {
            addends.push((weight, self.circuit.push(Op::Rotate { input, steps }, self.level_of(input))));
        }
        for ((input, gadget), diagonals) in matrices {
            let own = self.level_of(input);
            let matrix = Matrix { split: self.split(&diagonals, &gadget, own), diagonals };
            addends.push((1, self.circuit.push(Op::Linear { terms: vec![(input, matrix)], offset: None }, own)));
        }
        let last_products = products.remove(&(level + 1)).unwrap_or_default();
        for (own, products) in products {
            addends.push((1, self.circuit.push(Op::Multiply { products, scaled: vec![], offset: None }, own)));
        }
        let higher = addends.extract_if(.., |term| self.level_of(term.1) > level).collect();
        let higher = self.sum_by_level(higher);
        if last_products.is_empty() && scaled.is_empty() {
            addends.extend(higher);
        } else {
            // What is still at a higher level shares this rescaling.
            scaled.extend(higher.into_iter().map(|(weight, wire)| (Plain::Constant(weight as f64), wire)));
            let op = Op::Multiply { products: last_products, scaled, offset: None };
            addends.push((1, self.circuit.push(op, level + 1)));
        }
        match addends[..] {
            [(1, only)] if offset.is_none() && self.level_of(only) == level => only,
            _ => self.circuit.push(Op::Add { terms: addends, offset }, level),
        }
    }

    /// One term for each level. Lowering adds an error in proportion to the values, so those that may cancel do so first.
    fn sum_by_level(&mut self, mut terms: Vec<(i64, Wire)>) -> Vec<(i64, Wire)> {
        terms.sort_by_key(|term| self.level_of(term.1));
        let groups: Vec<_> = terms.chunk_by(|a, b| self.level_of(a.1) == self.level_of(b.1)).collect();
        let sums = groups.into_iter().map(|group| match *group {
            [only] => only,
            _ => (1, self.circuit.push(Op::Add { terms: group.to_vec(), offset: None }, self.level_of(group[0].1))),
        });
        sums.collect()
    }

    fn level_of(&self, wire: Wire) -> Level {
        self.circuit.nodes[wire.0].result_level(self.runner.keys.parameters())
    }

    fn gadget(&self, operand: Wire, steps: i64) -> Gadget {
        let mut keys = self.runner.rotations.at(self.runner.keys.parameters().window(self.level_of(operand)));
        keys.find(|key| key.0 == steps).expect("a rotation is deferred only if it has a key").1
    }

    /// The cheapest baby and giant steps among the keys that have this gadget.
    fn split(&self, diagonals: &[(i64, Plain)], gadget: &Gadget, level: Level) -> Split {
        let parameters = self.runner.keys.parameters();
        let keys = self.runner.rotations.at(parameters.window(level)).filter(|key| key.1 == *gadget);
        let rotations: Vec<i64> = diagonals.iter().map(|diagonal| diagonal.0).collect();
        Split::choose_among(parameters, level, &rotations, keys.map(|key| key.0))
    }
}
