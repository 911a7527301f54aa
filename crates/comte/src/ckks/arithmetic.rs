//! Sums and products, slot by slot.

use std::sync::Arc;

use comte_ckks::keys::KeyKind;
use comte_math::{Complex, Level};

use super::deferred::{Expression, LARGEST_WEIGHT};
use super::evaluator::Outcome;
use super::range::Range;
use super::values::broadcast;
use super::{Ciphertext, Evaluator, Values};
use crate::{Error, ErrorKind, Result};

/// The largest plain factor that waits. It can be encoded whatever weights and other values are merged with it.
const LARGEST_FACTOR: f64 = 1e180;

/// The largest plain term that waits. A larger one may cancel most of its operand, which must happen before a change of
/// level adds an error in proportion to that operand's size.
const LARGEST_OFFSET: f64 = 1024.0;

impl Evaluator {
    /// `a + b`.
    pub fn add(&self, a: &Ciphertext, b: &Ciphertext) -> Result<Ciphertext> {
        self.sum(&[a, b], &[1, 1], a.level.min(b.level))
    }

    /// `a - b`.
    pub fn subtract(&self, a: &Ciphertext, b: &Ciphertext) -> Result<Ciphertext> {
        self.sum(&[a, b], &[1, -1], a.level.min(b.level))
    }

    /// `-a`.
    pub fn negate(&self, a: &Ciphertext) -> Result<Ciphertext> {
        self.sum(&[a], &[-1], a.level)
    }

    /// `a + values`.
    pub fn add_plain(&self, a: &Ciphertext, values: impl Into<Values>) -> Result<Ciphertext> {
        let (length, values, range) = self.plain_operand(a, &values.into())?;
        self.check_keys(&[a])?;
        let outcome = Outcome { length, range: a.range + range };
        let sum =
            self.defer(Expression::Sum { terms: vec![(1, a.clone())], offset: Some(values) }, a.level, outcome)?;
        computed_if(range.magnitude() > LARGEST_OFFSET, sum)
    }

    /// `a b`, in one level.
    pub fn multiply(&self, a: &Ciphertext, b: &Ciphertext) -> Result<Ciphertext> {
        let length = broadcast(a.length, b.length)?;
        let square = Arc::ptr_eq(&a.residues, &b.residues);
        let outcome = Outcome { length, range: if square { a.range.squared() } else { a.range * b.range } };
        let a = self.with_depth(a, 1)?;
        let b = if square { a.clone() } else { self.with_depth(b, 1)? };
        let level = a.level.min(b.level);
        if !self.has_key(KeyKind::Relinearization, level) {
            let key = KeyKind::Relinearization.describe(self.scheme().log_degree());
            return Err(comte_ckks::Error::MissingKey { key, level }.into());
        }
        self.defer(Expression::Product([a, b]), level - 1, outcome)
    }

    /// `a values`, in one level, or in none for a single integer.
    pub fn multiply_plain(&self, a: &Ciphertext, values: impl Into<Values>) -> Result<Ciphertext> {
        let (length, values, range) = self.plain_operand(a, &values.into())?;
        if let [Complex { re, im: 0.0 }] = values[..]
            && re.fract() == 0.0
            && re.abs() <= LARGEST_WEIGHT as f64
        {
            return self.sum(&[a], &[re as i64], a.level);
        }
        let outcome = Outcome { length, range: a.range * range };
        let operand = self.with_depth(a, 1)?;
        let level = operand.level - 1;
        let product = self.defer(Expression::Scaled { operand, values }, level, outcome)?;
        computed_if(range.magnitude() > LARGEST_FACTOR, product)
    }

    /// The same values at a lower level, where the ciphertext is smaller and operations are faster.
    pub fn lower(&self, a: &Ciphertext, level: usize) -> Result<Ciphertext> {
        if level > a.level.0 {
            return Err(Error::new(
                ErrorKind::Depth,
                format!("level {level} is above the ciphertext's, {}; only a bootstrap goes up", a.level),
            ));
        }
        self.sum(&[a], &[1], Level(level))
    }

    fn sum(&self, operands: &[&Ciphertext], weights: &[i64], level: Level) -> Result<Ciphertext> {
        let mut outcome = Outcome { length: 1, range: Range::default() };
        for (operand, &weight) in operands.iter().zip(weights) {
            outcome = Outcome {
                length: broadcast(outcome.length, operand.length)?,
                range: outcome.range + operand.range * Range::of(weight as f64),
            };
        }
        self.check_keys(operands)?;
        let terms = weights.iter().copied().zip(operands.iter().copied().cloned()).collect();
        self.defer(Expression::Sum { terms, offset: None }, level, outcome)
    }

    /// The result's length, the plain values over their slots, and their range.
    fn plain_operand(&self, a: &Ciphertext, values: &Values) -> Result<(usize, Arc<[Complex]>, Range)> {
        let range = Range::around(&values.0);
        if range.magnitude() > LARGEST_FACTOR {
            values.check_finite()?;
        }
        let most = self.scheme().slots().count();
        Ok((broadcast(a.length, values.0.len())?, values.padded(most)?, range))
    }
}

fn computed_if(at_once: bool, result: Ciphertext) -> Result<Ciphertext> {
    if at_once {
        result.compute()?;
    }
    Ok(result)
}
