//! Operations that compare: maxima, softmax and sorting.

use crate::shape::{around, broadcast};
use crate::{Comparison, Function, Graph, Op, Result, Value};

impl Graph {
    /// The larger of each pair of elements.
    pub fn maximum(&mut self, a: Value, b: Value) -> Result<Value> {
        self.extreme(a, b, true)
    }

    /// The smaller of each pair of elements.
    pub fn minimum(&mut self, a: Value, b: Value) -> Result<Value> {
        self.extreme(a, b, false)
    }

    /// 1 where the comparison of `a` with `b` holds, and 0 elsewhere. Equality compiles only for values on a grid.
    pub fn compare(&mut self, comparison: Comparison, a: Value, b: Value) -> Result<Value> {
        self.elementwise(Op::Compare { comparison, operands: [a, b] })
    }

    /// Softmax along an axis.
    pub fn softmax(&mut self, input: Value, axis: usize) -> Result<Value> {
        self.along_axis(Op::Softmax { input, axis, logarithm: false }, input, axis)
    }

    /// The logarithm of softmax along an axis.
    pub fn log_softmax(&mut self, input: Value, axis: usize) -> Result<Value> {
        self.along_axis(Op::Softmax { input, axis, logarithm: true }, input, axis)
    }

    /// Sorts along an axis, smallest first.
    pub fn sort(&mut self, input: Value, axis: usize) -> Result<Value> {
        self.along_axis(Op::Sort { input, axis }, input, axis)
    }

    fn along_axis(&mut self, op: Op, input: Value, axis: usize) -> Result<Value> {
        around(self.shape(input), axis)?;
        self.push(op, self.shape(input).to_vec())
    }

    /// Against a single number, which may be infinite, an extreme is a function of the other operand.
    fn extreme(&mut self, a: Value, b: Value, largest: bool) -> Result<Value> {
        let shape = broadcast(self.shape(a), self.shape(b))?;
        for (x, other) in [(a, b), (b, a)] {
            if self.as_constant(x).is_none()
                && let Some(&[bound, ref rest @ ..]) = self.as_constant(other).map(|array| array.data())
                && rest.iter().all(|&value| value == bound)
            {
                let function = match largest {
                    true => Function::Clip(bound, f64::INFINITY),
                    false => Function::Clip(f64::NEG_INFINITY, bound),
                };
                let clipped = self.apply(function, x)?;
                return self.broadcast_to(clipped, &shape);
            }
        }
        self.push(Op::Extreme { operands: [a, b], largest }, shape)
    }
}
