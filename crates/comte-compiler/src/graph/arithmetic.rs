//! Arithmetic with broadcasting, and sums along axes.

use super::shape::broadcast;
use super::{Fact, Graph, Op, Value, check_finite};
use crate::array::{Array, Values, around};
use crate::error::{Result, invalid};
use crate::function::Function;
use crate::map::{Axis, Convolution, Map};

/// The largest whole power that is computed by multiplication.
const LARGEST_PRODUCT_POWER: f64 = 1024.0;

impl Graph {
    /// `a + b`.
    pub fn add(&mut self, a: Value, b: Value) -> Result<Value> {
        self.combine(1.0, a, 1.0, b)
    }

    /// `a - b`.
    pub fn sub(&mut self, a: Value, b: Value) -> Result<Value> {
        self.combine(1.0, a, -1.0, b)
    }

    /// `factor * x + offset`.
    pub fn scale(&mut self, x: Value, factor: f64, offset: f64) -> Result<Value> {
        check_finite(&[factor])?;
        let offset = self.scalar(offset);
        self.combine(factor, x, 1.0, offset)
    }

    /// `a * b`, element by element.
    pub fn mul(&mut self, a: Value, b: Value) -> Result<Value> {
        let (a, b, shape) = self.align(a, b)?;
        let (x, constant) = match (self.as_constant(a), self.as_constant(b)) {
            (None, Some(_)) => (a, self.values(b)),
            (Some(_), None) => (b, self.values(a)),
            _ => return self.push(Op::Product(a, b), shape),
        };
        check_finite(constant.stored())?;
        self.affine(vec![(x, Map::diagonal(self.size(x), constant))], shape)
    }

    /// `a / b`.
    pub fn div(&mut self, a: Value, b: Value) -> Result<Value> {
        if self.as_constant(a).is_some() && self.as_constant(b).is_some() {
            return self.fold_pair(a, b, |a, b| a / b);
        }
        if self.as_constant(b).is_some_and(|divisor| divisor.data().contains(&0.0)) {
            return Err(invalid!("an encrypted tensor is divided by a constant that holds 0; change the divisor"));
        }
        let inverse = self.apply(Function::Power(-1.0), b)?;
        self.mul(a, inverse)
    }

    /// `x` to a constant power. Whole positive powers are exact products.
    pub fn pow(&mut self, x: Value, exponent: f64) -> Result<Value> {
        if exponent == 0.0 {
            return self.scale(x, 0.0, 1.0);
        }
        if exponent.fract() != 0.0 || !(1.0..=LARGEST_PRODUCT_POWER).contains(&exponent) {
            return self.apply(Function::Power(exponent), x);
        }
        let (mut square, mut product, mut bits) = (x, None, exponent as u32);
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

    /// `a` where `condition` is 1 and `b` where it is 0.
    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Result<Value> {
        let difference = self.sub(a, b)?;
        let change = self.mul(condition, difference)?;
        let chosen = self.add(b, change)?;
        let shape = self.shape(chosen).to_vec();
        let fact = Fact::Between(self.broadcast_to(a, &shape)?, self.broadcast_to(b, &shape)?);
        self.known(chosen, fact)
    }

    /// The sum along `axes`, which are left with length 1 if `keep`.
    pub fn sum(&mut self, x: Value, axes: &[usize], keep: bool) -> Result<Value> {
        self.reduce(x, axes, keep, |graph, rows| {
            let (batch, inputs) = (graph.shape(rows)[0], graph.shape(rows)[1]);
            if inputs == 0 {
                return Ok(graph.constant(Array::new(&[batch], vec![0.0; batch])?));
            }
            let (y, x, weights) = (Axis::pointwise(1), Axis::pointwise(1), vec![1.0; inputs]);
            let sum = Convolution { batch, groups: 1, inputs, outputs: 1, y, x, weights };
            graph.affine(vec![(rows, Map::convolve(sum))], vec![batch])
        })
    }

    /// The mean along `axes`.
    pub fn mean(&mut self, x: Value, axes: &[usize], keep: bool) -> Result<Value> {
        let sum = self.sum(x, axes, keep)?;
        let count = self.scalar(axes.iter().map(|&axis| self.shape(x)[axis] as f64).product());
        self.div(sum, count)
    }

    /// The population variance along `axes`.
    pub fn variance(&mut self, x: Value, axes: &[usize], keep: bool) -> Result<Value> {
        // The mean square less the squared mean needs no broadcast, and a level less than centring first.
        let (squares, mean) = (self.mul(x, x)?, self.mean(x, axes, keep)?);
        let (mean_square, squared_mean) = (self.mean(squares, axes, keep)?, self.mul(mean, mean)?);
        let variance = self.sub(mean_square, squared_mean)?;
        self.known(variance, Fact::Within(0.0, f64::INFINITY))
    }

    /// Arranges `x` with a row for each result, has `reduce` make one element of each row, and restores the shape.
    pub(super) fn reduce(
        &mut self,
        x: Value,
        axes: &[usize],
        keep: bool,
        reduce: impl FnOnce(&mut Self, Value) -> Result<Value>,
    ) -> Result<Value> {
        let from = self.shape(x).to_vec();
        for (index, &axis) in axes.iter().enumerate() {
            around(&from, axis)?;
            if axes[..index].contains(&axis) {
                return Err(invalid!("axis {axis} is reduced twice; name it once"));
            }
        }
        let (reduced, kept): (Vec<usize>, Vec<usize>) = (0..from.len()).partition(|axis| axes.contains(axis));
        let count = |axes: &[usize]| axes.iter().map(|&axis| from[axis]).product();
        let moved = self.transpose(x, &[&kept[..], &reduced].concat())?;
        let rows = self.reshape(moved, &[count(&kept), count(&reduced)])?;
        let result = reduce(self, rows)?;
        let length = |axis| if axes.contains(&axis) { keep.then_some(1) } else { Some(from[axis]) };
        self.reshape(result, &(0..from.len()).filter_map(length).collect::<Vec<_>>())
    }

    pub(super) fn combine(&mut self, p: f64, a: Value, q: f64, b: Value) -> Result<Value> {
        let (a, b, shape) = self.align(a, b)?;
        let term = |x, factor| (x, Map::diagonal(self.size(x), Values::Uniform(factor)));
        self.affine(vec![term(a, p), term(b, q)], shape)
    }

    pub(super) fn align(&mut self, a: Value, b: Value) -> Result<(Value, Value, Vec<usize>)> {
        let shape = broadcast(self.shape(a), self.shape(b))?;
        Ok((self.broadcast_to(a, &shape)?, self.broadcast_to(b, &shape)?, shape))
    }

    /// Combines two constants exactly.
    pub(super) fn fold_pair(&mut self, a: Value, b: Value, f: fn(f64, f64) -> f64) -> Result<Value> {
        let (a, b, shape) = self.align(a, b)?;
        let offset = self.values(a).zip(&self.values(b), f);
        self.push(Op::Affine { terms: Vec::new(), offset }, shape)
    }
}
