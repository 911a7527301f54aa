//! The operations of a circuit.

use std::sync::Arc;

use comte_math::{Slots, chebyshev};

use super::{Matrix, Plain};

/// The highest degree of a polynomial.
pub const MAX_DEGREE: usize = 4095;

/// One ciphertext of N/2 slots: the result of the node with this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Wire(pub usize);

/// One output of a linear step: a sum of matrix products.
#[derive(Clone, Debug)]
pub struct LinearSum {
    /// A wire may appear several times. A matrix that several terms or sums share is encoded once.
    pub terms: Vec<(Wire, Arc<Matrix>)>,
    /// Added to the result.
    pub offset: Option<Plain>,
}

/// One bootstrap of a real vector.
#[derive(Clone, Debug)]
pub struct Refresh {
    /// Its imaginary part is dropped.
    pub input: Wire,
    /// 0 or 1 in each slot. It multiplies the result, at no level. Where it is 0, the input may exceed the bound about
    /// 16 times.
    pub mask: Option<Plain>,
}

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
    /// The product with the imaginary unit, which is exact. No level.
    TimesI { input: Wire },
    /// A sum of products of ciphertexts, with integer weights, and of plain values and ciphertexts. One level, and
    /// one key switch however many products there are.
    Multiply { products: Vec<(i64, Wire, Wire)>, scaled: Vec<(Plain, Wire)>, offset: Option<Plain> },
    /// A sum of matrix products. One level.
    Linear { terms: Vec<(Wire, Matrix)>, offset: Option<Plain> },
    /// One output of [`Circuit::push_linear`](super::Circuit::push_linear). One level.
    LinearSum(LinearSum),
    /// A Chebyshev series on `[-1, 1]`, in `ceil(log2(degree + 1))` levels. `None` is zero, and costs nothing.
    Polynomial { input: Wire, coefficients: Vec<Option<Plain>> },
    /// The second output of [`Circuit::push_polynomial_and_power`](super::Circuit::push_polynomial_and_power).
    Power { input: Wire, exponent: usize, depth: usize },
    /// From the bootstrap's level to the top, for a vector of period `slots` with both parts within `bound`, which
    /// is rounded up to an integer. `real` keeps the real part alone, and is about twice as fast.
    Bootstrap { input: Wire, slots: Slots, real: bool, bound: f64 },
    /// One output of [`Circuit::push_bootstraps`](super::Circuit::push_bootstraps).
    Refresh { refresh: Refresh, slots: Slots, bound: f64 },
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
            Self::Linear { .. } | Self::LinearSum(_) => self.matrix_terms().iter().map(|term| term.0).collect(),
            Self::Rotate { input, .. }
            | Self::Conjugate { input }
            | Self::TimesI { input }
            | Self::Polynomial { input, .. }
            | Self::Power { input, .. }
            | Self::Bootstrap { input, .. }
            | Self::Refresh { refresh: Refresh { input, .. }, .. } => vec![*input],
        }
    }

    /// The levels it consumes.
    pub fn depth(&self) -> usize {
        match self {
            Self::Multiply { .. } | Self::Linear { .. } | Self::LinearSum(_) => 1,
            Self::Polynomial { coefficients, .. } => chebyshev::depth(coefficients.len().saturating_sub(1)),
            Self::Power { depth, .. } => *depth,
            _ => 0,
        }
    }

    /// Its matrices, each after the wire that it multiplies. A shared matrix has one address.
    pub(super) fn matrix_terms(&self) -> Vec<(Wire, &Matrix)> {
        match self {
            Self::Linear { terms, .. } => terms.iter().map(|(wire, matrix)| (*wire, matrix)).collect(),
            Self::LinearSum(sum) => sum.terms.iter().map(|(wire, matrix)| (*wire, &**matrix)).collect(),
            _ => vec![],
        }
    }

    /// What is added to its result.
    pub(super) fn offset(&self) -> Option<&Plain> {
        match self {
            Self::Add { offset, .. }
            | Self::Multiply { offset, .. }
            | Self::Linear { offset, .. }
            | Self::LinearSum(LinearSum { offset, .. }) => offset.as_ref(),
            _ => None,
        }
    }

    /// Its plain values, other than its matrices' diagonals.
    pub(super) fn plains(&self) -> Vec<&Plain> {
        let mut plains: Vec<&Plain> = match self {
            Self::Multiply { scaled, .. } => scaled.iter().map(|term| &term.0).collect(),
            Self::Polynomial { coefficients, .. } => coefficients.iter().flatten().collect(),
            Self::Refresh { refresh, .. } => refresh.mask.iter().collect(),
            _ => vec![],
        };
        plains.extend(self.offset());
        plains
    }
}

/// The bound that a bootstrap works with, which is a positive integer.
pub(super) fn whole_bound(bound: f64) -> f64 {
    bound.ceil().max(1.0)
}
