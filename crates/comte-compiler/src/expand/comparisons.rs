//! Comparisons, as tests of a difference.

use comte_graph::Comparison;

use super::builder::{Builder, Operand, common_shape};
use crate::grid::{Grid, is_absent};
use crate::stage::{Primitive, Test};
use crate::striped::Striped;

impl Builder {
    /// A comparison with an infinite threshold has the same answer for any encrypted value.
    pub fn compare(&mut self, comparison: Comparison, a: &Operand, b: &Operand) -> Operand {
        let shape = common_shape([a, b]);
        let [left, right] = [a, b].map(|side| side.as_plain(&shape).unwrap_or_else(Striped::zero));
        let is_open = left.zip(&right, |left, right| f64::from(!left.is_infinite() && !right.is_infinite()));
        if is_open.as_uniform() == Some(1.0) {
            return self.compare_finite(comparison, a, b);
        }
        let known = left.zip(&right, |left, right| {
            f64::from((left.is_infinite() || right.is_infinite()) && comparison.holds(left, right))
        });
        let [a, b] = [a, b].map(|side| match side.as_plain(&shape) {
            Some(values) => Operand::striped(&shape, values.map(|value| if value.is_infinite() { 0.0 } else { value })),
            None => side.clone(),
        });
        if is_open.as_uniform() == Some(0.0) {
            return Operand::striped(&shape, known);
        }
        let answers = self.compare_finite(comparison, &a, &b);
        let open = self.multiply(&answers, &Operand::striped(&shape, is_open));
        self.add(&open, &Operand::striped(&shape, known))
    }

    fn compare_finite(&mut self, comparison: Comparison, a: &Operand, b: &Operand) -> Operand {
        let (a, b) = (&self.threshold(a, b), &self.threshold(b, a));
        match comparison {
            Comparison::Greater => self.test(Test::Positive, a, b),
            Comparison::GreaterOrEqual => self.test(Test::NotNegative, a, b),
            Comparison::Less => self.test(Test::Positive, b, a),
            Comparison::LessOrEqual => self.test(Test::NotNegative, b, a),
            Comparison::Equal => self.equal(a, b),
            Comparison::NotEqual => {
                let equal = self.equal(a, b);
                self.subtract(&Operand::number(1.0), &equal)
            }
        }
    }

    /// A plain threshold such as `0.1 * 3` misses a point of the other operand's grid by a rounding error. NumPy sees no tie
    /// there, so it moves half a step further. One that is a point's 32-bit float is that point, as an input's value is.
    fn threshold(&self, own: &Operand, other: &Operand) -> Operand {
        let shape = common_shape([own, other]);
        let grids = self.grids(other, &shape);
        let Some(values) = own.as_plain(&shape).filter(|_| !is_absent(&grids)) else { return own.clone() };
        let moved = values
            .zip(&grids, |value, grid| grid.filter(|grid| grid.is_certain).map_or(value, |grid| meant(value, grid)));
        if moved == values { own.clone() } else { Operand::striped(&shape, moved) }
    }

    /// Zero has a sign of its own, so it takes two comparisons.
    pub fn sign(&mut self, x: &Operand) -> Operand {
        let zero = Operand::number(0.0);
        let positive = self.test(Test::Positive, x, &zero);
        let negative = self.test(Test::Positive, &zero, x);
        self.subtract(&positive, &negative)
    }

    fn test(&mut self, test: Test, a: &Operand, b: &Operand) -> Operand {
        let difference = self.subtract(a, b);
        let input = self.node(&difference);
        self.push(Primitive::Compare(input, test), &difference.shape)
    }

    /// Where the difference's grid misses zero, the answer is known. The test gets a difference on a grid that has zero.
    fn equal(&mut self, a: &Operand, b: &Operand) -> Operand {
        let difference = self.subtract(a, b);
        let origins = self.grids(&difference, &difference.shape).map(|grid| grid.map_or(0.0, |grid| grid.origin));
        let is_possible = Operand::striped(&difference.shape, origins.map(|origin| f64::from(origin == 0.0)));
        let tested = self.multiply(&difference, &is_possible);
        let is_zero = self.test(Test::Zero, &tested, &Operand::number(0.0));
        self.multiply(&is_zero, &is_possible)
    }
}

fn meant(threshold: f64, grid: Grid) -> f64 {
    // A 32-bit float that is coarser than the grid stands for no one point.
    let single = grid.point_in_single_precision(threshold).filter(|point| (point - threshold).abs() < grid.step / 4.0);
    match (single, grid.point(threshold)) {
        (Some(point), _) => point,
        (None, Some(point)) if point != threshold => point + grid.step.copysign(threshold - point) / 2.0,
        _ => threshold,
    }
}
