//! Interval arithmetic on what a ciphertext's slots may hold.

use std::ops::{Add, Mul, RangeInclusive};

use comte_math::Complex;

use crate::{Error, ErrorKind, Result};

/// The reals from `low` to `high`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };

    /// Checks a caller's range.
    pub fn declared(range: RangeInclusive<f64>) -> Result<Self> {
        let (low, high) = range.into_inner();
        if low.is_finite() && high.is_finite() && low <= high {
            return Ok(Self { low, high });
        }
        Err(Error::new(ErrorKind::Input, format!("[{low}, {high}] is not a range; give finite ends, the lower first")))
    }

    /// The smallest interval around some values. A NaN, which only overflow makes, gives the whole line.
    pub fn around(values: impl IntoIterator<Item = f64>) -> Self {
        values.into_iter().fold(Self::EMPTY, Self::including)
    }

    fn including(self, value: f64) -> Self {
        if value.is_nan() {
            return Self { low: f64::NEG_INFINITY, high: f64::INFINITY };
        }
        // Plain comparisons are quicker than `min` and `max`, which look for NaN again.
        let low = if value < self.low { value } else { self.low };
        Self { low, high: if value > self.high { value } else { self.high } }
    }

    pub fn contains(self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    pub fn magnitude(self) -> f64 {
        self.low.abs().max(self.high.abs())
    }

    fn negated(self) -> Self {
        Self { low: -self.high, high: -self.low }
    }

    fn squared(self) -> Self {
        let nearest = 0f64.max(self.low).min(self.high);
        Self::around([nearest * nearest, self.magnitude().powi(2)])
    }
}

impl std::fmt::Display for Interval {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "[{:?}, {:?}]", self.low, self.high)
    }
}

impl Add for Interval {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::around([self.low + other.low, self.high + other.high])
    }
}

impl Mul for Interval {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self::around([self.low * other.low, self.low * other.high, self.high * other.low, self.high * other.high])
    }
}

/// A rectangle of complex numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Range {
    pub real: Interval,
    pub imaginary: Interval,
}

impl Range {
    /// The smallest rectangle around some values.
    pub fn around(values: &[Complex]) -> Self {
        values.iter().fold(Self { real: Interval::EMPTY, imaginary: Interval::EMPTY }, |known, value| Self {
            real: known.real.including(value.re),
            imaginary: known.imaginary.including(value.im),
        })
    }

    pub fn of(value: impl Into<Complex>) -> Self {
        Self::around(&[value.into()])
    }

    pub fn union(self, other: Self) -> Self {
        let both = |a: Interval, b: Interval| Interval::around([a.low, a.high, b.low, b.high]);
        Self { real: both(self.real, other.real), imaginary: both(self.imaginary, other.imaginary) }
    }

    pub fn is_real(self) -> bool {
        self.imaginary == Interval::default()
    }

    /// The largest absolute value.
    pub fn magnitude(self) -> f64 {
        self.real.magnitude().hypot(self.imaginary.magnitude())
    }

    pub fn conjugated(self) -> Self {
        Self { imaginary: self.imaginary.negated(), ..self }
    }

    pub fn squared(self) -> Self {
        Self { real: self.real.squared() + self.imaginary.squared().negated(), ..self * self }
    }
}

impl Add for Range {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { real: self.real + other.real, imaginary: self.imaginary + other.imaginary }
    }
}

impl Mul for Range {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self {
            real: self.real * other.real + (self.imaginary * other.imaginary).negated(),
            imaginary: self.real * other.imaginary + self.imaginary * other.real,
        }
    }
}
