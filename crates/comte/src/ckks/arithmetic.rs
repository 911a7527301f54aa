//! Sums and products, slot by slot.

use comte_ckks::circuit::{Op, Plain, Wire};
use comte_math::{Complex, Level, Slots};

use super::evaluator::{Outcome, Shape};
use super::range::Range;
use super::values::{broadcast, slots_for};
use super::{Ciphertext, Evaluator, Values};
use crate::{Error, ErrorKind, Result};

/// The largest integer whose product costs no level.
const LARGEST_FREE_FACTOR: f64 = (1u64 << 40) as f64;

impl Evaluator {
    /// `a + b`.
    pub fn add(&self, a: &Ciphertext, b: &Ciphertext) -> Result<Ciphertext> {
        self.sum(&[a, b], vec![1, 1], a.level.min(b.level))
    }

    /// `a - b`.
    pub fn subtract(&self, a: &Ciphertext, b: &Ciphertext) -> Result<Ciphertext> {
        self.sum(&[a, b], vec![1, -1], a.level.min(b.level))
    }

    /// `-a`.
    pub fn negate(&self, a: &Ciphertext) -> Result<Ciphertext> {
        self.sum(&[a], vec![-1], a.level)
    }

    /// `a + values`.
    pub fn add_plain(&self, a: &Ciphertext, values: impl Into<Values>) -> Result<Ciphertext> {
        let (length, slots, values) = self.plain_operand(a, &values.into())?;
        let outcome = Outcome { length, range: a.range + Range::around(&values) };
        let op = |_: &mut _| Op::Add { terms: vec![(1, Wire(0))], offset: Some(Plain::Argument { index: 0, slots }) };
        self.apply(Shape::AddPlain(slots), &[a], a.level, &[&values], outcome, op)
    }

    /// `a b`, in one level.
    pub fn multiply(&self, a: &Ciphertext, b: &Ciphertext) -> Result<Ciphertext> {
        let length = broadcast(a.length, b.length)?;
        let square = std::sync::Arc::ptr_eq(&a.residues, &b.residues);
        let outcome = Outcome { length, range: if square { a.range.squared() } else { a.range * b.range } };
        let a = self.with_depth(a, 1)?;
        let b = if square { None } else { Some(self.with_depth(b, 1)?) };
        let operands: Vec<&Ciphertext> = [&a].into_iter().chain(&b).collect();
        let level = b.as_ref().map_or(a.level, |b| b.level.min(a.level));
        let op = |_: &mut _| Op::Multiply {
            products: vec![(1, Wire(0), Wire(operands.len() - 1))],
            scaled: vec![],
            offset: None,
        };
        self.apply(Shape::Multiply, &operands, level, &[], outcome, op)
    }

    /// `a values`, in one level, or in none for a single integer.
    pub fn multiply_plain(&self, a: &Ciphertext, values: impl Into<Values>) -> Result<Ciphertext> {
        let (length, slots, values) = self.plain_operand(a, &values.into())?;
        if let [Complex { re, im: 0.0 }] = values[..]
            && re.fract() == 0.0
            && re.abs() <= LARGEST_FREE_FACTOR
        {
            return self.sum(&[a], vec![re as i64], a.level);
        }
        let outcome = Outcome { length, range: a.range * Range::around(&values) };
        let a = self.with_depth(a, 1)?;
        let op = |_: &mut _| Op::Multiply {
            products: vec![],
            scaled: vec![(Plain::Argument { index: 0, slots }, Wire(0))],
            offset: None,
        };
        self.apply(Shape::MultiplyPlain(slots), &[&a], a.level, &[&values], outcome, op)
    }

    /// The same values at a lower level, where the ciphertext is smaller and operations are faster.
    pub fn lower(&self, a: &Ciphertext, level: usize) -> Result<Ciphertext> {
        if level > a.level.0 {
            return Err(Error::new(
                ErrorKind::Depth,
                format!("level {level} is above the ciphertext's, {}; only a bootstrap goes up", a.level),
            ));
        }
        self.sum(&[a], vec![1], Level(level))
    }

    fn sum(&self, operands: &[&Ciphertext], weights: Vec<i64>, level: Level) -> Result<Ciphertext> {
        let mut outcome = Outcome { length: 1, range: Range::default() };
        for (operand, &weight) in operands.iter().zip(&weights) {
            outcome = Outcome {
                length: broadcast(outcome.length, operand.length)?,
                range: outcome.range + operand.range * Range::of(weight as f64),
            };
        }
        let op = |_: &mut _| Op::Add { terms: weights.iter().copied().zip((0..).map(Wire)).collect(), offset: None };
        self.apply(Shape::Sum(weights.clone()), operands, level, &[], outcome, op)
    }

    /// The result's length, and the plain values over their slots.
    fn plain_operand(&self, a: &Ciphertext, values: &Values) -> Result<(usize, Slots, Vec<Complex>)> {
        values.check_finite()?;
        let most = self.scheme().slots().count();
        Ok((broadcast(a.length, values.0.len())?, slots_for(values.0.len(), most)?, values.padded(most)?))
    }
}
