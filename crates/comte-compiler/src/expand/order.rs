//! Maxima, softmax and sorting. Each rests on max(a, b) = (a + b + |a - b|) / 2.

use comte_graph::shape::with_length;
use comte_graph::{Function, Interval, PAD, Sliding};

use super::builder::{Builder, Operand};
use crate::grid::{Grid, combined};
use crate::stage::Fact;
use crate::striped::Striped;

/// How far softmax's estimate of the largest element may be off. The result does not depend on it.
const SOFTMAX_SHIFT_ERROR: f64 = 0.5;

/// A pooling window up to this long is compared tap by tap, which leaves the pixels where they are.
const SHORT_WINDOW: usize = 3;

impl Builder {
    /// The larger of `a` and `b` where `side` is 1/2, and the smaller where it is -1/2.
    pub fn order(&mut self, a: &Operand, b: &Operand, side: &Operand, tolerance: Option<f64>) -> Operand {
        let difference = self.subtract(a, b);
        let middle = self.combine(&[(0.5, a), (0.5, b)]);
        let gap = self.apply(Function::Abs, &difference, tolerance);
        let step = self.multiply(&gap, side);
        let chosen = self.add(&middle, &step);
        let [of_a, of_b] = [a, b].map(|operand| self.grids(operand, &chosen.shape));
        let grids = if tolerance.is_none() { combined(&of_a, &of_b, Grid::union) } else { Striped::uniform(None) };
        self.between(&chosen, [a, b], grids)
    }

    /// The larger or the smaller of an encrypted operand and a plain one.
    pub fn limit(&mut self, x: &Operand, limits: &Operand, largest: bool) -> Operand {
        let function =
            if largest { Function::Clip(0.0, f64::INFINITY) } else { Function::Clip(f64::NEG_INFINITY, 0.0) };
        let difference = self.subtract(x, limits);
        let excess = self.apply(function, &difference, None);
        self.add(limits, &excess)
    }

    /// The largest elements along ascending axes, which are left with length 1.
    pub fn max(&mut self, x: &Operand, axes: &[usize], tolerance: Option<f64>) -> Operand {
        let (mut rows, shape) = self.rows(x, axes);
        while let length @ 2.. = rows.shape[1] {
            let [a, b] = [0, 1].map(|parity| self.take(&rows, 1, (0..length / 2).map(|pair| 2 * pair + parity)));
            let winners = self.order(&a, &b, &Operand::number(0.5), tolerance);
            rows = if length % 2 == 0 {
                winners
            } else {
                let unpaired = self.take(&rows, 1, [length - 1]);
                self.concatenate(&[winners, unpaired], 1)
            };
        }
        self.reshape(&rows, &shape)
    }

    /// The largest element of each window along one axis.
    pub fn max_pool(&mut self, x: &Operand, axis: usize, sliding: &Sliding) -> Operand {
        // A tap in the padding repeats one that is not, which leaves the maximum as it is.
        let source = |output: usize, tap: usize| {
            let mut taps = [tap].into_iter().chain((0..sliding.kernel).rev());
            taps.find_map(|tap| sliding.source(output, tap)).unwrap_or(PAD as usize)
        };
        if sliding.kernel > SHORT_WINDOW {
            let windows =
                (0..sliding.output * sliding.kernel).map(|at| source(at / sliding.kernel, at % sliding.kernel));
            let windows = self.take(x, axis, windows);
            let shape = [&x.shape[..axis], &[sliding.output, sliding.kernel], &x.shape[axis + 1..]].concat();
            let windows = self.reshape(&windows, &shape);
            let largest = self.max(&windows, &[axis + 1], None);
            return self.reshape(&largest, &with_length(&x.shape, axis, sliding.output));
        }
        let taps =
            (0..sliding.kernel).rev().map(|tap| self.take(x, axis, (0..sliding.output).map(|at| source(at, tap))));
        let taps: Vec<Operand> = taps.collect();
        taps[1..].iter().fold(taps[0].clone(), |largest, tap| self.order(&largest, tap, &Operand::number(0.5), None))
    }

    /// Softmax, or its logarithm, after taking away a rough estimate of the largest element. `kept` is 0 for the
    /// elements that take no part, each of which must equal one that does.
    pub fn softmax(&mut self, x: &Operand, axis: usize, logarithm: bool, kept: Option<&Operand>) -> Operand {
        let length = x.shape[axis];
        let rounds = length.next_power_of_two().ilog2().max(1);
        let largest = self.max(x, &[axis], Some(SOFTMAX_SHIFT_ERROR / f64::from(rounds)));
        let shifted = self.subtract(x, &largest);
        let within = Interval::new(f64::NEG_INFINITY, SOFTMAX_SHIFT_ERROR);
        let shifted = self.known(&shifted, Fact::Shifted { within, by: SOFTMAX_SHIFT_ERROR });
        let exponentials = self.apply(Function::Exp, &shifted, None);
        let exponentials = kept.map_or(exponentials.clone(), |kept| self.multiply(&exponentials, kept));

        let sum = self.sum(&exponentials, &[axis]);
        let slack = SOFTMAX_SHIFT_ERROR.exp();
        let within = Interval::new(1.0 / slack, length as f64 * slack);
        let sum = self.known(&sum, Fact::Shifted { within, by: length as f64 * (slack - 1.0) });
        if logarithm {
            let log = self.apply(Function::Log, &sum, None);
            return self.subtract(&shifted, &log);
        }
        let inverse = self.apply(Function::Power(-1.0), &sum, None);
        let shares = self.multiply(&exponentials, &inverse);
        self.known(&shares, Fact::Within(Interval::new(0.0, 1.0)))
    }

    /// A bitonic network. Each stage compares elements a fixed distance apart, which takes two rotations.
    ///
    /// Blocks are sorted up and down in turn, and the last always up. Absent elements at the end then count as infinite
    /// and never move, so any length works.
    pub fn sort(&mut self, x: &Operand, axis: usize) -> Operand {
        let length = x.shape[axis];
        let along_axis = with_length(&vec![1; x.shape.len()], axis, length);
        let mut x = x.clone();
        for block in 1..=length.next_power_of_two().ilog2() {
            for distance in (0..block).rev().map(|bit| 1usize << bit) {
                let partners = (0..length).map(|i| if i ^ distance < length { i ^ distance } else { i });
                let sides = partners.clone().enumerate().map(|(i, partner)| {
                    let is_upwards = (i ^ (length - 1)) >> block & 1 == 0;
                    if (i < partner) == is_upwards { -0.5 } else { 0.5 }
                });
                let other = self.take(&x, axis, partners);
                x = self.order(&x, &other, &Operand::plain(&along_axis, sides.collect()), None);
            }
        }
        x
    }
}
