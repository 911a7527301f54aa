//! Circuits: ciphertext operations with their levels decided. Scales never show, as each level has its own.

mod lower;
mod matrix;
mod plain;
mod prepared;

use std::collections::BTreeSet;

use comte_math::{Galois, Level, Slots, chebyshev};
pub use lower::Requirements;
pub use matrix::{Matrix, Split};
pub use plain::{Plain, SlotVector};
pub use prepared::PreparedCircuit;

use crate::keys::{KeyKind, KeySpec, selection};
use crate::{Error, Parameters, Result};

/// The highest degree of a polynomial.
pub const MAX_DEGREE: usize = 4095;

/// One ciphertext of N/2 slots: the result of the node with this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Wire(pub usize);

/// A ciphertext operation. An `offset` is added to the result.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Op {
    /// The circuit's next input.
    Input,
    /// A sum with integer weights. No level; one term of weight 1 only lowers its operand.
    Add { terms: Vec<(i64, Wire)>, offset: Option<Plain> },
    /// The sum of hoisted rotations, each moving slot `j + step` to slot `j`. No level.
    Rotate { input: Wire, steps: Vec<i64> },
    /// No level.
    Conjugate { input: Wire },
    /// A sum of products of ciphertexts, with integer weights, and of plain values and ciphertexts. One level, and
    /// one key switch however many products there are.
    Multiply { products: Vec<(i64, Wire, Wire)>, scaled: Vec<(Plain, Wire)>, offset: Option<Plain> },
    /// A sum of matrix products. One level.
    Linear { terms: Vec<(Wire, Matrix)>, offset: Option<Plain> },
    /// A Chebyshev series on `[-1, 1]`, in `ceil(log2(degree + 1))` levels. `None` is zero, and costs nothing.
    Polynomial { input: Wire, coefficients: Vec<Option<Plain>> },
    /// From the bootstrap's level to the top, for a vector of period `slots` with both parts within `bound`, which
    /// is rounded up to an integer. `real` keeps the real part alone, and is about twice as fast.
    Bootstrap { input: Wire, slots: Slots, real: bool, bound: f64 },
}

impl Op {
    /// The wires it reads, with repeats.
    pub fn operands(&self) -> Vec<Wire> {
        match self {
            Self::Input => vec![],
            Self::Add { terms, .. } => terms.iter().map(|term| term.1).collect(),
            Self::Multiply { products, scaled, .. } => {
                products.iter().flat_map(|&(_, a, b)| [a, b]).chain(scaled.iter().map(|term| term.1)).collect()
            }
            Self::Linear { terms, .. } => terms.iter().map(|term| term.0).collect(),
            Self::Rotate { input, .. }
            | Self::Conjugate { input }
            | Self::Polynomial { input, .. }
            | Self::Bootstrap { input, .. } => vec![*input],
        }
    }

    /// The levels it consumes.
    pub fn depth(&self) -> usize {
        match self {
            Self::Multiply { .. } | Self::Linear { .. } => 1,
            Self::Polynomial { coefficients, .. } => chebyshev::depth(coefficients.len().saturating_sub(1)),
            _ => 0,
        }
    }

    fn plains(&self) -> Vec<&Plain> {
        match self {
            Self::Add { offset, .. } => offset.iter().collect(),
            Self::Multiply { scaled, offset, .. } => scaled.iter().map(|term| &term.0).chain(offset).collect(),
            Self::Linear { terms, offset } => {
                terms.iter().flat_map(|term| &term.1.diagonals).map(|diagonal| &diagonal.1).chain(offset).collect()
            }
            Self::Polynomial { coefficients, .. } => coefficients.iter().flatten().collect(),
            _ => vec![],
        }
    }
}

/// An operation, and the level at which it consumes its operands. Those that are higher are lowered to it: at no cost
/// for a plain product, a matrix, a polynomial or a bootstrap where the levels' primes are nested, and otherwise by
/// one rescaling.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Node {
    pub op: Op,
    pub level: Level,
}

impl Node {
    /// The level of its result.
    pub fn result_level(&self, parameters: &Parameters) -> Level {
        match self.op {
            Op::Bootstrap { .. } => parameters.top(),
            _ => Level(self.level.0.saturating_sub(self.op.depth())),
        }
    }

    /// The keys it switches with, each with the level at which it does.
    pub fn key_uses(&self, parameters: &Parameters) -> Vec<(KeyKind, Level)> {
        let (log_degree, level) = (parameters.log_degree(), self.level);
        let rotations = |steps: &mut dyn Iterator<Item = i64>| {
            let automorphisms = steps.map(|steps| Galois::rotation(steps, log_degree));
            automorphisms
                .filter(|&galois| galois != Galois::IDENTITY)
                .map(|galois| (KeyKind::of(galois), level))
                .collect()
        };
        match &self.op {
            Op::Input | Op::Add { .. } => vec![],
            Op::Rotate { steps, .. } => rotations(&mut steps.iter().copied()),
            Op::Conjugate { .. } => vec![(KeyKind::of(Galois::conjugation(log_degree)), level)],
            Op::Multiply { products, .. } if products.is_empty() => vec![],
            Op::Polynomial { coefficients, .. } if coefficients.len() <= 2 => vec![],
            Op::Multiply { .. } | Op::Polynomial { .. } => {
                (0..self.op.depth()).map(|below| (KeyKind::Relinearization, level - below)).collect()
            }
            Op::Linear { terms, .. } => {
                rotations(&mut terms.iter().flat_map(|term| term.1.key_steps(parameters.slots().count())))
            }
            Op::Bootstrap { slots, real, .. } => {
                parameters.recipe().map_or_else(Vec::new, |recipe| recipe.key_uses(parameters, *slots, *real))
            }
        }
    }

    /// What is wrong with it, given the levels of the wires before it.
    fn fault(&self, parameters: &Parameters, levels: &[Level]) -> Option<String> {
        let (operands, level) = (self.op.operands(), self.level);
        let small = |steps: i64| steps.unsigned_abs() <= 1 << 17;
        let checks = [
            (level <= parameters.top(), "is above the top level"),
            (level.0 >= self.op.depth(), "needs more levels than are left"),
            (matches!(self.op, Op::Input) || !operands.is_empty(), "has no operand"),
            (operands.iter().all(|wire| levels.get(wire.0) >= Some(&level)), "reads a later or a lower wire"),
            (
                self.op.plains().iter().all(|plain| plain.slots() <= parameters.slots()),
                "has a vector longer than the slots",
            ),
            (
                self.op
                    .plains()
                    .iter()
                    .all(|plain| !matches!(plain, Plain::Constant(value) if value.is_nan() || value.abs() > 1e200)),
                "has a constant that is not finite",
            ),
            match &self.op {
                Op::Rotate { steps, .. } => (!steps.is_empty(), "has no step"),
                Op::Linear { terms, .. } => (
                    terms.iter().flat_map(|term| &term.1.diagonals).all(|diagonal| small(diagonal.0)),
                    "rotates too far",
                ),
                Op::Polynomial { coefficients, .. } => (
                    coefficients.len() <= MAX_DEGREE + 1
                        && !coefficients.iter().flatten().any(|plain| matches!(plain, Plain::Argument { .. })),
                    "is a polynomial of too high a degree, or of arguments",
                ),
                Op::Bootstrap { slots, bound, .. } => (
                    parameters.bootstrap_level() == Some(level)
                        && *slots <= parameters.slots()
                        && (0.0..=parameters.bootstrap_bound()).contains(bound),
                    "is a bootstrap at a level, slot count or bound that the parameters do not allow",
                ),
                _ => (true, ""),
            },
        ];
        checks.into_iter().find(|check| !check.0).map(|check| format!("at level {level} {}", check.1))
    }
}

/// Operations, each after those whose results it reads.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Circuit {
    pub nodes: Vec<Node>,
    pub outputs: Vec<Wire>,
}

impl Circuit {
    /// Appends a node and returns its result.
    pub fn push(&mut self, op: Op, level: Level) -> Wire {
        self.nodes.push(Node { op, level });
        Wire(self.nodes.len() - 1)
    }

    /// Checks it against the parameters and returns the level of each wire.
    pub fn validate(&self, parameters: &Parameters) -> Result<Vec<Level>> {
        let mut levels = Vec::with_capacity(self.nodes.len());
        for (index, node) in self.nodes.iter().enumerate() {
            if let Some(fault) = node.fault(parameters, &levels) {
                return Err(Error::Circuit(format!("operation {index} {fault}")));
            }
            levels.push(node.result_level(parameters));
        }
        match self.outputs.iter().find(|wire| wire.0 >= levels.len()) {
            Some(wire) => Err(Error::Circuit(format!("its output {} does not exist", wire.0))),
            None => Ok(levels),
        }
    }

    /// Exactly the keys that it needs.
    pub fn keys(&self, parameters: &Parameters) -> Result<Vec<KeySpec>> {
        self.validate(parameters)?;
        let mut bootstraps = BTreeSet::new();
        let distinct = self.nodes.iter().filter(|node| match node.op {
            Op::Bootstrap { slots, real, .. } => bootstraps.insert((slots, real)),
            _ => true,
        });
        selection::for_uses(parameters, &distinct.flat_map(|node| node.key_uses(parameters)).collect())
    }
}
