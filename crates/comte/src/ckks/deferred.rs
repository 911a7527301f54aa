//! Results that wait until they are needed, so that a sum can be computed together with its terms.
//!
//! A deferred result is a tree of sums whose leaves are products and rotations. When it is needed, each part that
//! nothing else refers to is merged into it. Factors, and parts that the caller or another result still holds, stay
//! results of their own, so no work is done twice. They run in one [`Batch`] with the result that needs them.

use std::sync::{Arc, Mutex};

use comte_math::{Complex, Level};

use super::batch::Batch;
use super::ciphertext::Residues;
use super::fused::FusedSum;
use super::runner::Runner;
use super::{Ciphertext, lock};
use crate::Result;

/// The most calls that wait in one result, which bounds its plan, and the most ciphertexts and plain values that they
/// keep alive.
const MAX_CALLS: usize = 512;
const MAX_OPERANDS: usize = 24;
const MAX_VALUES: usize = 1 << 18;

/// The most results in a batch, which are all on the device at once.
const MAX_SUMS: usize = 32;

/// The most plain values that multiply a rotation before its division by P. That encodes them for about twice as many
/// primes, which for more of them takes the host longer than a GPU saves.
const LONGEST_DIAGONAL: usize = 1 << 10;

/// The largest integer whose product costs no level.
pub(super) const LARGEST_WEIGHT: i64 = 1 << 40;

/// One call. Plain values fill a power of two of slots.
pub(super) enum Expression {
    Sum {
        terms: Vec<(i64, Ciphertext)>,
        offset: Option<Arc<[Complex]>>,
    },
    Product([Ciphertext; 2]),
    Scaled {
        operand: Ciphertext,
        values: Arc<[Complex]>,
    },
    /// By steps for which there is a key.
    Rotation {
        operand: Ciphertext,
        steps: i64,
    },
}

impl Expression {
    fn operands(&self) -> impl Iterator<Item = &Ciphertext> {
        let (terms, others): (&[(i64, Ciphertext)], &[Ciphertext]) = match self {
            Self::Sum { terms, .. } => (terms, &[]),
            Self::Product(factors) => (&[], factors),
            Self::Scaled { operand, .. } | Self::Rotation { operand, .. } => (&[], std::slice::from_ref(operand)),
        };
        terms.iter().map(|term| &term.1).chain(others)
    }

    /// Whether it can take in an operand that waits as this call.
    fn merges(&self, part: &Self) -> bool {
        match (self, part) {
            (Self::Sum { .. }, _) => true,
            (Self::Scaled { values, .. }, Self::Rotation { .. }) => values.len() <= LONGEST_DIAGONAL,
            _ => false,
        }
    }

    fn values(&self) -> &[Complex] {
        match self {
            Self::Sum { offset: Some(values), .. } | Self::Scaled { values, .. } => values,
            _ => &[],
        }
    }
}

/// A call that waits, and an account of all that waits in it.
pub(super) struct Deferred {
    runner: Arc<Runner>,
    expression: Expression,
    level: Level,
    calls: usize,
    values: usize,
    /// The address of each ciphertext that it reads and cannot take in.
    operands: Vec<usize>,
}

impl Deferred {
    pub fn new(runner: Arc<Runner>, expression: Expression, level: Level) -> Self {
        let mut calls = 1;
        let mut values = expression.values().len();
        let mut operands = Vec::new();
        for operand in expression.operands() {
            let residues = lock(&operand.residues);
            if let Some(part) = &residues.deferred {
                calls += part.calls;
                values += part.values;
                operands.extend(&part.operands);
            }
            if !residues.deferred.as_ref().is_some_and(|part| expression.merges(&part.expression)) {
                operands.push(Arc::as_ptr(&operand.residues).addr());
            }
        }
        operands.sort_unstable();
        operands.dedup();
        Self { runner, expression, level, calls, values, operands }
    }

    /// The ciphertexts that the call itself was given.
    pub fn arguments(&self) -> impl Iterator<Item = &Ciphertext> {
        self.expression.operands()
    }

    /// Whether it is within the limits on what waits.
    pub fn may_wait(&self) -> bool {
        self.calls < MAX_CALLS && self.operands.len() < MAX_OPERANDS && self.values < MAX_VALUES
    }

    /// The whole result as one sum.
    fn fuse(&self) -> FusedSum {
        let mut sum = FusedSum::new(self.level);
        let mut parts = Vec::new();
        self.add_to(&mut sum, 1, &mut parts);
        while let Some((weight, part)) = parts.pop() {
            let residues = lock(&part.residues);
            match &residues.deferred {
                Some(deferred) => deferred.add_to(&mut sum, weight, &mut parts),
                None => sum.add_operand(weight, &part),
            }
        }
        sum
    }

    /// Adds a multiple of this call to `sum`, but for the terms that can be merged in turn, which go to `parts`.
    fn add_to(&self, sum: &mut FusedSum, weight: i64, parts: &mut Vec<(i64, Ciphertext)>) {
        match &self.expression {
            Expression::Sum { terms, offset } => {
                offset.iter().for_each(|values| sum.add_offset(weight, values));
                for (inner, term) in terms {
                    if self.inspect_part(term, |part| part.takes_weight(weight * inner)) == Some(true) {
                        parts.push((weight * inner, term.clone()));
                    } else {
                        sum.add_operand(weight * inner, term);
                    }
                }
            }
            Expression::Product(factors) => sum.add_product(weight, factors),
            Expression::Rotation { operand, steps } => sum.add_rotation(weight, operand, *steps),
            Expression::Scaled { operand, values } => {
                let rotated = self.inspect_part(operand, |part| match &part.expression {
                    Expression::Rotation { operand, steps } => Some((operand.clone(), *steps)),
                    _ => None,
                });
                let (source, steps) = rotated.flatten().unwrap_or_else(|| (operand.clone(), 0));
                sum.add_diagonal(weight, &source, steps, values);
            }
        }
    }

    /// Looks at an operand that this call can take in: it waits for the same evaluator, and nothing else refers to it.
    fn inspect_part<T>(&self, operand: &Ciphertext, inspect: impl FnOnce(&Self) -> T) -> Option<T> {
        let is_private = Arc::strong_count(&operand.residues) == 1;
        let residues = lock(&operand.residues);
        let merges = |part: &&Self| Arc::ptr_eq(&part.runner, &self.runner) && self.expression.merges(&part.expression);
        residues.deferred.as_ref().filter(|part| is_private && merges(part)).map(inspect)
    }

    /// Whether its own weights stay within the limit when they are multiplied by another.
    fn takes_weight(&self, weight: i64) -> bool {
        let Expression::Sum { terms, .. } = &self.expression else { return true };
        terms.iter().all(|term| (i128::from(term.0) * i128::from(weight)).abs() <= i128::from(LARGEST_WEIGHT))
    }
}

/// Starts the work of a result, if it waits, after that of the results which it needs.
///
/// No lock is held meanwhile: a thread of a pool that waits for other work may take up a task that needs this result.
pub(super) fn compute(result: &Arc<Mutex<Residues>>) -> Result<()> {
    let mut wanted = vec![result.clone()];
    let mut batch: Option<Batch> = None;
    while let Some(result) = wanted.pop() {
        let is_batched = |result: &Arc<Mutex<Residues>>| batch.as_ref().is_some_and(|batch| batch.contains(result));
        let fused = |deferred: &Deferred| (deferred.runner.clone(), deferred.fuse());
        let Some((runner, sum)) = lock(&result).deferred.as_ref().filter(|_| !is_batched(&result)).map(fused) else {
            continue;
        };
        let operands = sum.operands().iter().map(|operand| &operand.residues);
        let waiting: Vec<_> = operands.filter(|own| lock(own).deferred.is_some() && !is_batched(own)).collect();
        if waiting.is_empty() {
            let is_closed = |batch: &mut Batch| batch.sums() == MAX_SUMS || !Arc::ptr_eq(&batch.runner, &runner);
            batch.take_if(is_closed).map(Batch::run).transpose()?;
            batch.get_or_insert_with(|| Batch::new(runner)).push(result, sum);
        } else {
            wanted.push(result);
            wanted.extend(waiting.into_iter().cloned());
        }
    }
    batch.map_or(Ok(()), Batch::run)
}
