//! Tasks: the units of work that a GPU runs, which the passes make from a plan's steps.
//!
//! View a limb as a matrix with rows of [`ROW_WORDS`] positions. A forward transform is a few stages down each
//! column and then the rest along each row; an inverse one goes the other way. Between its halves a limb is
//! *halfway*. Sums work along rows, since automorphisms map rows to rows, and conversions work down columns, so
//! each fuses with the halves beside it. A key switch is then five launches: rows, columns, rows, columns, rows.

use std::sync::Arc;

use comte_math::PrimeIndex;

use crate::{Conversion, Direction, Limb, Operand};

/// The length of a row.
pub const ROW_WORDS: usize = 4096;

/// Some work, and the phase of the plan that it came from.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Task {
    pub phase: &'static str,
    pub work: Work,
}

/// The kinds of task.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Work {
    Rows(Rows),
    Columns(Columns),
    Convert(ColumnConvert),
    Matrix(Matrix),
}

/// One or two sums over a prime, with the row halves of transforms before and after.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Rows {
    pub prime: PrimeIndex,
    pub terms: Vec<RowTerm>,
    pub results: Vec<RowResult>,
}

impl Rows {
    /// The most terms in a scheduled task.
    pub const MAX_TERMS: usize = 64;
}

/// `constant * operand`, and what each sum does with it.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct RowTerm {
    pub constant: u32,
    pub operand: Operand,
    /// The operand is halfway: its forward transform is finished first, and then permuted. No other term reads it.
    pub forward: bool,
    pub action: Action,
}

impl RowTerm {
    /// Adds a limb to one of the sums.
    pub(crate) fn plain(limb: Limb, sum: usize) -> Self {
        Self { constant: 1, operand: limb.into(), forward: false, action: Action::Add([sum == 0, sum == 1]) }
    }

    /// The operand and the factors.
    pub fn operands(&self) -> impl Iterator<Item = Operand> + use<> {
        std::iter::once(self.operand).chain(self.factors().into_iter().flatten())
    }

    /// What the term is multiplied by, for each sum.
    pub fn factors(&self) -> [Option<Operand>; 2] {
        match self.action {
            Action::Add(_) => [None; 2],
            Action::Multiply(factors) => factors,
        }
    }
}

/// How a term enters each of two sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// As it is.
    Add([bool; 2]),
    /// Times another operand.
    Multiply([Option<Operand>; 2]),
}

impl Action {
    /// An action on the first sum alone, moved to some of the two.
    pub(crate) fn moved(self, sums: [bool; 2]) -> Self {
        match self {
            Self::Add(_) => Self::Add(sums),
            Self::Multiply([factor, _]) => Self::Multiply(sums.map(|wanted| factor.filter(|_| wanted))),
        }
    }
}

/// One sum of a [`Rows`] task.
#[derive(Clone, Copy, Debug)]
pub struct RowResult {
    /// What it starts from.
    pub constant: u32,
    /// Where it is stored.
    pub output: Option<Limb>,
    /// Where it is stored after the row half of an inverse transform.
    pub inverse: Option<Limb>,
}

impl RowResult {
    pub(crate) fn stored(limb: Limb) -> Self {
        Self { constant: 0, output: Some(limb), inverse: None }
    }
}

/// The column half of a transform, times a constant. The inverse one divides by N.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Columns {
    pub direction: Direction,
    pub input: Limb,
    pub output: Limb,
    pub scale: u32,
}

/// A base conversion, with the column halves of transforms before and after.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct ColumnConvert {
    pub inputs: Vec<ConvertInput>,
    pub outputs: Vec<Limb>,
    /// The outputs are taken halfway through forward transforms.
    pub forward: bool,
    pub conversion: Arc<Conversion>,
}

/// One input of a conversion.
#[derive(Clone, Copy, Debug)]
pub struct ConvertInput {
    /// What is read.
    pub limb: Limb,
    /// If there is one, the limb is halfway: its inverse transform is finished and multiplied by this.
    pub scale: Option<u32>,
    /// What is then added, and its constant: an output of another conversion, which nothing else reads.
    pub addend: Option<(Limb, u32)>,
}

/// The inner loop of a linear transform over one prime: each giant step is a sum of baby steps times diagonals.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Matrix {
    pub prime: PrimeIndex,
    pub babies: Vec<Baby>,
    pub giants: Vec<Giant>,
}

impl Matrix {
    /// The most giant steps in a task, whose sums all stay in registers.
    pub const MAX_GIANTS: usize = 16;
    /// The most baby steps in a task.
    pub const MAX_BABIES: usize = 128;
    /// The most key products in a baby step.
    pub const MAX_PRODUCTS: usize = 6;
    /// The most giant steps in each task on integer cores, when they are too many for one.
    const GIANTS_IN_A_PART: usize = 8;

    /// The least shift of the diagonals, and the fewest giant steps, at which a task runs on tensor cores.
    const TENSOR_SHIFT: u32 = 6;
    const TENSOR_GIANTS: usize = 4;

    /// Whether diagonals of at least this shift stay the same for long enough, and have enough giant steps between
    /// them, for their products with the baby steps to pay as products of matrices.
    pub fn suits_tensor_cores(giants: usize, shift: u32) -> bool {
        giants >= Self::TENSOR_GIANTS && shift >= Self::TENSOR_SHIFT
    }

    /// The giant steps that each task takes out of so many, of which there is at least one, given the least shift of
    /// their diagonals.
    pub fn giants_in_a_part(giants: usize, shift: u32) -> usize {
        let whole = giants <= Self::MAX_GIANTS || Self::suits_tensor_cores(giants, shift);
        giants.div_ceil(giants.div_ceil(if whole { Self::MAX_GIANTS } else { Self::GIANTS_IN_A_PART }))
    }
}

/// Two sums that are never stored. None of their operands is periodic.
#[derive(Clone, Debug, Default)]
pub struct Baby {
    /// Digits, each with its key limb for either sum.
    pub products: Vec<(Operand, [Limb; 2])>,
    /// An operand and its constant, for either sum.
    pub scaled: [Option<(Operand, u32)>; 2],
}

/// Two sums of a [`Matrix`] task.
#[derive(Clone, Debug)]
pub struct Giant {
    /// What multiplies each baby step.
    pub diagonals: Vec<Option<Limb>>,
    /// Where the sums are stored.
    pub outputs: [Limb; 2],
}

impl Work {
    /// Every limb it reads, once for each time it does.
    pub fn reads(&self) -> Vec<Limb> {
        match self {
            Self::Rows(rows) => rows.terms.iter().flat_map(RowTerm::operands).map(|operand| operand.limb).collect(),
            Self::Columns(columns) => vec![columns.input],
            Self::Convert(convert) => {
                let limbs = |input: &ConvertInput| [Some(input.limb), input.addend.map(|(limb, _)| limb)];
                convert.inputs.iter().flat_map(limbs).flatten().collect()
            }
            Self::Matrix(Matrix { babies, giants, .. }) => {
                let products = babies.iter().flat_map(|baby| &baby.products);
                let scaled = babies.iter().flat_map(|baby| baby.scaled).flatten();
                let diagonals = giants.iter().flat_map(|giant| &giant.diagonals).flatten().copied();
                let products = products.flat_map(|&(digit, keys)| [digit.limb, keys[0], keys[1]]);
                products.chain(scaled.map(|(operand, _)| operand.limb)).chain(diagonals).collect()
            }
        }
    }

    /// Every limb it writes.
    pub fn writes(&self) -> Vec<Limb> {
        match self {
            Self::Rows(rows) => rows.results.iter().flat_map(|sum| [sum.output, sum.inverse]).flatten().collect(),
            Self::Columns(columns) => vec![columns.output],
            Self::Convert(convert) => convert.outputs.clone(),
            Self::Matrix(matrix) => matrix.giants.iter().flat_map(|giant| giant.outputs).collect(),
        }
    }
}
