//! Comparisons, as tests of a difference.

use comte_graph::Comparison;

use super::builder::{Builder, Operand, common_shape};
use crate::grid::is_absent;
use crate::stage::{Primitive, Test};

impl Builder {
    pub fn compare(&mut self, comparison: Comparison, a: &Operand, b: &Operand) -> Operand {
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
    /// there, so it moves half a step further.
    fn threshold(&self, own: &Operand, other: &Operand) -> Operand {
        let shape = common_shape([own, other]);
        let grids = self.grids(other, &shape);
        let Some(values) = own.as_plain(&shape).filter(|_| !is_absent(&grids)) else { return own.clone() };
        let moved = values.zip(&grids, |value, grid| {
            let near = grid.filter(|grid| grid.is_certain).and_then(|grid| Some((grid.point(value)?, grid.step)));
            near.filter(|&(point, _)| point != value)
                .map_or(value, |(point, step)| point + step.copysign(value - point) / 2.0)
        });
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
