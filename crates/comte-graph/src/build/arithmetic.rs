//! Element-wise arithmetic, with broadcasting.

use crate::graph::check_finite;
use crate::shape::broadcast;
use crate::{Array, Function, Graph, Interval, Op, Result, Value, View, invalid};

/// The largest whole power that is computed by multiplication.
const LARGEST_PRODUCT_POWER: f64 = 1024.0;

impl Graph {
    /// `a + b`.
    pub fn add(&mut self, a: Value, b: Value) -> Result<Value> {
        self.elementwise(Op::Combine(vec![(1.0, a), (1.0, b)]))
    }

    /// `a - b`.
    pub fn sub(&mut self, a: Value, b: Value) -> Result<Value> {
        self.elementwise(Op::Combine(vec![(1.0, a), (-1.0, b)]))
    }

    /// `factor * x + offset`.
    pub fn scale(&mut self, x: Value, factor: f64, offset: f64) -> Result<Value> {
        check_finite(&[factor])?;
        let offset = self.scalar(offset);
        self.elementwise(Op::Combine(vec![(factor, x), (1.0, offset)]))
    }

    /// `a * b`, element by element.
    pub fn mul(&mut self, a: Value, b: Value) -> Result<Value> {
        self.elementwise(Op::Multiply(a, b))
    }

    /// `a / b`.
    pub fn div(&mut self, a: Value, b: Value) -> Result<Value> {
        match (self.as_constant(a), self.as_constant(b)) {
            (Some(a), Some(b)) => {
                let shape = broadcast(a.shape(), b.shape())?;
                let [a, b] = [a, b].map(|x| View::broadcast(x.shape(), &shape).gather(x.data(), 1));
                let quotients: Vec<f64> = a.iter().zip(b).map(|(a, b)| a / b).collect();
                Ok(self.constant(Array::new(&shape, quotients)?))
            }
            (None, Some(divisor)) if divisor.data().contains(&0.0) => {
                Err(invalid!("an encrypted tensor is divided by a constant that holds 0; change the divisor"))
            }
            _ => {
                let inverse = self.apply(Function::Power(-1.0), b)?;
                self.mul(a, inverse)
            }
        }
    }

    /// `x` to a constant power. Whole positive powers are exact products.
    pub fn pow(&mut self, x: Value, exponent: f64) -> Result<Value> {
        if exponent == 0.0 {
            return self.scale(x, 0.0, 1.0);
        }
        if exponent.fract() != 0.0 || !(1.0..=LARGEST_PRODUCT_POWER).contains(&exponent) {
            return self.apply(Function::Power(exponent), x);
        }
        let mut square = x;
        let mut product = None;
        let mut bits = exponent as u32;
        loop {
            if bits & 1 == 1 {
                product = Some(product.map_or(Ok(square), |product| self.mul(product, square))?);
            }
            bits >>= 1;
            match product {
                Some(product) if bits == 0 => return Ok(product),
                _ => square = self.mul(square, square)?,
            }
        }
    }

    /// `chosen` where `condition` is 1 and `otherwise` where it is 0.
    pub fn select(&mut self, condition: Value, chosen: Value, otherwise: Value) -> Result<Value> {
        self.elementwise(Op::Select { condition, chosen, otherwise })
    }

    /// Applies a function to each element.
    pub fn apply(&mut self, function: Function, input: Value) -> Result<Value> {
        match function {
            Function::Clip(low, high) if low.is_nan() || high.is_nan() => {
                Err(invalid!("a bound of clip is NaN; give a number or an infinity"))
            }
            Function::Clip(low, high) if low > high => self.apply(Function::Clip(high, high), input),
            Function::LeakyRelu(number) | Function::Power(number) if !number.is_finite() => {
                Err(invalid!("the parameter of {function} is {number}; give a finite number"))
            }
            _ => self.elementwise(Op::Apply { function, input }),
        }
    }

    /// Promises that every element lies in `[low, high]`. Simulation names the operation that a broken promise harms.
    pub fn assume(&mut self, input: Value, low: f64, high: f64) -> Result<Value> {
        self.elementwise(Op::Assume { input, bounds: Interval::checked(low, high)? })
    }

    /// Adds an operation whose result has the shape that its operands broadcast to.
    pub(crate) fn elementwise(&mut self, op: Op) -> Result<Value> {
        let shape = op.operands().into_iter().try_fold(Vec::new(), |shape, x| broadcast(&shape, self.shape(x)))?;
        self.push(op, shape)
    }
}
