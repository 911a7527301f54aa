//! Operations that compare: maxima, softmax and sorting. Each rests on max(a, b) = (a + b + |a - b|) / 2.

use super::{Fact, Graph, Op, Value};
use crate::array::{Array, around};
use crate::error::{Result, invalid};
use crate::function::Function;

/// How far softmax's estimate of the largest element may be off. The result does not depend on it.
const SOFTMAX_SHIFT_ERROR: f64 = 0.5;

impl Graph {
    /// The larger of each pair of elements.
    pub fn maximum(&mut self, a: Value, b: Value) -> Result<Value> {
        self.extreme(a, b, true)
    }

    /// The smaller of each pair of elements.
    pub fn minimum(&mut self, a: Value, b: Value) -> Result<Value> {
        self.extreme(a, b, false)
    }

    /// 1 where `a > b`, 0 where `a < b`, and 1/2 where they are equal.
    pub fn greater(&mut self, a: Value, b: Value) -> Result<Value> {
        let difference = self.sub(a, b)?;
        let sign = self.apply(Function::Sign, difference)?;
        self.scale(sign, 0.5, 0.5)
    }

    /// The largest element along `axes`, which are left with length 1 if `keep`.
    pub fn max(&mut self, x: Value, axes: &[usize], keep: bool) -> Result<Value> {
        self.reduce(x, axes, keep, |graph, rows| graph.tournament(rows, None))
    }

    /// The smallest element along `axes`.
    pub fn min(&mut self, x: Value, axes: &[usize], keep: bool) -> Result<Value> {
        let negated = self.scale(x, -1.0, 0.0)?;
        let largest = self.max(negated, axes, keep)?;
        self.scale(largest, -1.0, 0.0)
    }

    /// Softmax along an axis.
    pub fn softmax(&mut self, x: Value, axis: usize) -> Result<Value> {
        let (_, exponentials, sum) = self.exponentials(x, axis)?;
        let shares = self.div(exponentials, sum)?;
        self.known(shares, Fact::Within(0.0, 1.0))
    }

    /// The logarithm of softmax along an axis.
    pub fn log_softmax(&mut self, x: Value, axis: usize) -> Result<Value> {
        let (shifted, _, sum) = self.exponentials(x, axis)?;
        let log = self.apply(Function::Log, sum)?;
        self.sub(shifted, log)
    }

    /// Sorts along an axis, smallest first, with a bitonic network. Each stage compares elements a fixed distance
    /// apart, which takes two rotations. Blocks are sorted up and down in turn, and the last always up: absent elements
    /// at the end then count as infinite and never move, so any length works.
    pub fn sort(&mut self, mut x: Value, axis: usize) -> Result<Value> {
        let (_, length, _) = around(self.shape(x), axis)?;
        let mut shape = vec![1; self.shape(x).len()];
        shape[axis] = length;
        for block in 1..=length.next_power_of_two().ilog2() {
            let upwards = |i: usize| (i ^ (length - 1)) >> block & 1 == 0;
            for distance in (0..block).rev().map(|bit| 1usize << bit) {
                let partner = |i: usize| if i ^ distance < length { i ^ distance } else { i };
                let other = self.along(x, axis, length, |i| Some(partner(i)))?;
                let side = |i: usize| if (i < partner(i)) == upwards(i) { -0.5 } else { 0.5 };
                let sides = self.constant(Array::new(&shape, (0..length).map(side).collect::<Vec<_>>())?);
                x = self.order(x, other, sides, None)?;
            }
        }
        Ok(x)
    }

    /// The largest element of each row of a matrix.
    pub(super) fn tournament(&mut self, mut rows: Value, tolerance: Option<f64>) -> Result<Value> {
        if self.shape(rows)[1] == 0 {
            return Err(invalid!("an empty axis has no largest element; reduce an axis of length 1 or more"));
        }
        let half = self.scalar(0.5);
        while let length @ 2.. = self.shape(rows)[1] {
            let a = self.along(rows, 1, length / 2, |i| Some(2 * i))?;
            let b = self.along(rows, 1, length / 2, |i| Some(2 * i + 1))?;
            let winners = self.order(a, b, half, tolerance)?;
            rows = match length % 2 {
                0 => winners,
                _ => self.take(rows, 1, &[length - 1]).and_then(|bye| self.concat(&[winners, bye], 1))?,
            };
        }
        Ok(rows)
    }

    /// `x` less its largest element along an axis, the exponentials of that, and their sum.
    fn exponentials(&mut self, x: Value, axis: usize) -> Result<(Value, Value, Value)> {
        let (_, length, _) = around(self.shape(x), axis)?;
        let tolerance = SOFTMAX_SHIFT_ERROR / f64::from(length.next_power_of_two().ilog2().max(1));
        let largest = self.reduce(x, &[axis], true, |graph, rows| graph.tournament(rows, Some(tolerance)))?;
        let shifted = self.sub(x, largest)?;
        let shifted = self.known(
            shifted,
            Fact::Shifted { low: f64::NEG_INFINITY, high: SOFTMAX_SHIFT_ERROR, by: SOFTMAX_SHIFT_ERROR },
        )?;
        let exponentials = self.apply(Function::Exp, shifted)?;
        let sum = self.sum(exponentials, &[axis], true)?;
        let slack = SOFTMAX_SHIFT_ERROR.exp();
        let fact = Fact::Shifted { low: 1.0 / slack, high: length as f64 * slack, by: length as f64 * (slack - 1.0) };
        Ok((shifted, exponentials, self.known(sum, fact)?))
    }

    fn extreme(&mut self, a: Value, b: Value, largest: bool) -> Result<Value> {
        let (a, b, _) = self.align(a, b)?;
        let (x, constant) = match (self.as_constant(a), self.as_constant(b)) {
            (Some(_), Some(_)) => return self.fold_pair(a, b, if largest { f64::max } else { f64::min }),
            (None, Some(_)) => (a, b),
            (Some(_), None) => (b, a),
            (None, None) => {
                let side = self.scalar(if largest { 0.5 } else { -0.5 });
                return self.order(a, b, side, None);
            }
        };
        let clip = |at| if largest { Function::Clip(at, f64::INFINITY) } else { Function::Clip(f64::NEG_INFINITY, at) };
        if let [bound] = *self.values(constant).stored() {
            return self.apply(clip(bound), x);
        }
        let excess = self.sub(x, constant)?;
        let excess = self.apply(clip(0.0), excess)?;
        self.add(constant, excess)
    }

    /// The larger of `a` and `b` where `side` is 1/2, and the smaller where it is -1/2.
    fn order(&mut self, a: Value, b: Value, side: Value, tolerance: Option<f64>) -> Result<Value> {
        let (input, middle) = (self.sub(a, b)?, self.combine(0.5, a, 0.5, b)?);
        let gap = self.push(Op::Apply { function: Function::Abs, input, tolerance }, self.shape(input).to_vec())?;
        let step = self.mul(gap, side)?;
        let chosen = self.add(middle, step)?;
        self.known(chosen, Fact::Between(a, b))
    }
}
