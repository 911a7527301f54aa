//! Polynomials in the Chebyshev basis.

use std::ops::RangeInclusive;

use comte_ckks::circuit::{Circuit, MAX_DEGREE, Op, Plain, Wire};
use comte_math::chebyshev;

use super::evaluator::Outcome;
use super::range::{Interval, Range};
use super::runner::Shape;
use super::{Ciphertext, Evaluator};
use crate::{Error, ErrorKind, Result};

/// A real polynomial on an interval.
#[derive(Clone, Debug, PartialEq)]
pub struct Polynomial {
    pub(crate) interval: Interval,
    pub(crate) coefficients: Vec<f64>,
}

impl Polynomial {
    /// `sum coefficients[k] T_k(u)`, where `u` runs from -1 to 1 over `interval`.
    pub fn chebyshev(coefficients: &[f64], interval: RangeInclusive<f64>) -> Result<Self> {
        let interval = Interval::declared(interval)?;
        let refuse = |message: String| Err(Error::new(ErrorKind::Input, message));
        check_degree(coefficients.len().saturating_sub(1))?;
        if let Some(index) = coefficients.iter().position(|value| !value.is_finite()) {
            return refuse(format!(
                "coefficient {index} is {}; the function must be finite on {interval}",
                coefficients[index]
            ));
        }
        if !(2.0 / (interval.high - interval.low)).is_normal() {
            return refuse(format!("the interval {interval} has no usable width"));
        }
        let length = coefficients.iter().rposition(|&value| value != 0.0).map_or(0, |degree| degree + 1);
        Ok(Self { interval, coefficients: coefficients[..length].to_vec() })
    }

    /// The interpolant of a function at the Chebyshev nodes of an interval, which is close to the best of its degree.
    pub fn approximate(function: impl Fn(f64) -> f64, interval: RangeInclusive<f64>, degree: usize) -> Result<Self> {
        check_degree(degree)?;
        let Interval { low, high } = Interval::declared(interval.clone())?;
        let mut coefficients = chebyshev::interpolate(|u| function((low + high + u * (high - low)) / 2.0), degree);
        // What symmetry makes zero need not be computed.
        let negligible = 1e-14 * coefficients.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
        coefficients.iter_mut().filter(|value| value.abs() < negligible).for_each(|value| *value = 0.0);
        Self::chebyshev(&coefficients, interval)
    }

    /// Its value at a plain number.
    pub fn evaluate(&self, x: f64) -> f64 {
        let (slope, offset) = self.to_unit();
        chebyshev::evaluate(&self.coefficients, slope * x + offset)
    }

    /// The levels it takes: `ceil(log2(degree + 1))`, and one more unless the interval's width divides 2.
    pub fn depth(&self) -> usize {
        chebyshev::depth(self.coefficients.len().saturating_sub(1)) + usize::from(!self.maps_for_free())
    }

    /// The slope and offset that map its interval to `[-1, 1]`.
    fn to_unit(&self) -> (f64, f64) {
        let Interval { low, high } = self.interval;
        (2.0 / (high - low), -(high + low) / (high - low))
    }

    fn maps_for_free(&self) -> bool {
        let (slope, _) = self.to_unit();
        slope.fract() == 0.0 && slope < 1e15
    }

    /// Its range over part of its interval, from samples dense enough to follow each oscillation.
    fn range(&self, over: Interval) -> Range {
        let count = 32 * (self.coefficients.len() + 1);
        let node = |j: usize| {
            (over.low + over.high + (over.high - over.low) * (std::f64::consts::PI * j as f64 / count as f64).cos())
                / 2.0
        };
        Range { real: Interval::around((0..=count).map(|j| self.evaluate(node(j)))), imaginary: Interval::default() }
    }
}

fn check_degree(degree: usize) -> Result<()> {
    if degree > MAX_DEGREE {
        return Err(Error::new(ErrorKind::Input, format!("the degree is {degree}; at most {MAX_DEGREE} is supported")));
    }
    Ok(())
}

impl Evaluator {
    /// A polynomial of each real value, in [`Polynomial::depth`] levels. The operand's range must lie in its interval.
    pub fn polynomial(&self, a: &Ciphertext, polynomial: &Polynomial) -> Result<Ciphertext> {
        let (interval, over) = (polynomial.interval, a.range.real);
        let slack = 1e-9 * (interval.high - interval.low);
        if !a.is_real() || over.low < interval.low - slack || over.high > interval.high + slack {
            let found = if a.is_real() { format!("anywhere in {over}") } else { "complex".into() };
            let message = format!(
                "the polynomial holds for reals in {interval}, and values could be {found}; widen it, or call assume_bounds"
            );
            return Err(Error::new(ErrorKind::Range, message));
        }
        let a = self.with_depth(a, polynomial.depth())?;
        let (slope, offset) = polynomial.to_unit();
        let op = |circuit: &mut Circuit| {
            let offset = Some(Plain::Constant(offset)).filter(|_| offset != 0.0);
            let map = if polynomial.maps_for_free() {
                Op::Add { terms: vec![(slope as i64, Wire(0))], offset }
            } else {
                Op::Multiply { products: vec![], scaled: vec![(Plain::Constant(slope), Wire(0))], offset }
            };
            let coefficients =
                polynomial.coefficients.iter().map(|&value| (value != 0.0).then_some(Plain::Constant(value))).collect();
            Op::Polynomial { input: circuit.push(map, a.level), coefficients }
        };
        let numbers = [&interval.low, &interval.high].into_iter().chain(&polynomial.coefficients);
        let shape = Shape::Polynomial(numbers.map(|number| number.to_bits()).collect());
        let outcome = Outcome { length: a.length, range: polynomial.range(over) };
        self.apply(shape, &a, a.level - usize::from(!polynomial.maps_for_free()), outcome, op)
    }
}
