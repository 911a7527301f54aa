//! Matrix products and running totals.

use std::sync::Arc;

use comte_graph::{Array, Convolution, Sliding, SparseMatrix, View};

use super::builder::{Builder, Operand};
use crate::map::{Kernel, Map, Sparse};

/// The longest running total that is one triangular matrix.
const LONGEST_TRIANGLE: usize = 1024;

/// The terms in each round of a longer one.
const TAPS: usize = 16;

impl Builder {
    /// Plain `[.., m, k]` times `[.., k, n]`, as a convolution with a 1 x 1 kernel over `n` pixels.
    pub fn plain_times(&mut self, weights: &Array, x: &Operand, outer: &[usize]) -> Operand {
        let [m, k] = last_two(weights.shape());
        let [_, n] = last_two(&x.shape);
        let count = outer.iter().product();
        let (batch, groups, weights) = if weights.data().len() == m * k {
            (count, 1, weights.shared())
        } else {
            (1, count, View::broadcast(weights.shape(), &[outer, &[m, k]].concat()).gather(weights.data(), 1).into())
        };
        let [down, across] = [1, n].map(Sliding::pointwise);
        let convolution = Convolution { batch, groups, inputs: k, outputs: m, y: down, x: across, weights };
        let x = self.broadcast(x, &[outer, &[k, n]].concat());
        self.affine(vec![(x, Map::kernel(Kernel::Convolution(Arc::new(convolution))))], &[outer, &[m, n]].concat())
    }

    /// `[.., m, k]` times plain `[.., k, n]`.
    pub fn times_plain(&mut self, x: &Operand, weights: &Array, outer: &[usize]) -> Operand {
        let order = flipped(weights.shape().len());
        let shape: Vec<usize> = order.iter().map(|&axis| weights.shape()[axis]).collect();
        let weights = Array::new(&shape, View::transposition(weights.shape(), &order).gather(weights.data(), 1));
        let x = self.transpose(x, &flipped(x.shape.len()));
        let product = self.plain_times(&weights.expect("a transposition keeps every element"), &x, outer);
        self.transpose(&product, &flipped(product.shape.len()))
    }

    /// A convolution whose windows tile the image, as a matrix times each window. The result has this shape.
    pub fn patch_product(&mut self, convolution: &Convolution, x: &Operand, shape: &[usize]) -> Option<Operand> {
        let &Convolution { batch, groups, inputs, outputs, y: down, x: across, .. } = convolution;
        let tiles = |axis: Sliding| {
            (axis.stride, axis.dilation, axis.padding, axis.input) == (axis.kernel, 1, 0, axis.output * axis.kernel)
        };
        (groups == 1 && tiles(down) && tiles(across)).then_some(())?;
        let (taps, patches) = (convolution.taps(), down.output * across.output);
        let split = [batch, inputs, down.output, down.kernel, across.output, across.kernel];
        let windows = self.view(x, View::transposition(&split, &[0, 1, 3, 5, 2, 4]), &[batch, taps, patches]);
        let weights = Array::new(&[outputs, taps], convolution.weights.to_vec()).ok()?;
        let product = self.plain_times(&weights, &windows, &[batch]);
        Some(self.reshape(&product, shape))
    }

    /// A plain matrix times each vector along the last axis.
    pub fn sparse_product(&mut self, matrix: &SparseMatrix, x: &Operand, shape: &[usize]) -> Operand {
        let rows = matrix.rows();
        let map = Sparse::collect(shape.iter().product(), x.size(), |row, entries| {
            let start = row / rows.len() * matrix.width();
            entries.extend(rows[row % rows.len()].iter().map(|&(column, weight)| (start + column, weight)));
        });
        self.affine(vec![(x.clone(), map)], shape)
    }

    /// The product of two encrypted matrices. A small or a thin one holds all its `m k n` terms at once.
    pub fn encrypted_product(&mut self, a: &Operand, b: &Operand, shape: &[usize]) -> Operand {
        if let Some(product) = self.contraction(a, b, shape) {
            return product;
        }
        let a = self.reshape(a, &[&a.shape[..], &[1]].concat());
        let b = self.reshape(b, &[&b.shape[..b.shape.len() - 2], &[1], &last_two(&b.shape)].concat());
        let terms = self.multiply(&a, &b);
        let sums = self.sum(&terms, &[shape.len() - 1]);
        self.reshape(&sums, shape)
    }

    /// Running totals, by a triangular matrix if they are short. Otherwise each round adds up the totals of [`TAPS`]
    /// adjoining stretches, and so reaches that many times as far back (Hillis and Steele, 1986).
    pub fn cumulative_sum(&mut self, x: &Operand, axis: usize) -> Operand {
        let length = x.shape[axis];
        let outer: usize = x.shape[..axis].iter().product();
        let inner = x.size() / outer / length;
        if length <= LONGEST_TRIANGLE {
            let triangle = (0..length * length).map(|at| f64::from(at % length <= at / length));
            let triangle = Array::new(&[length, length], triangle.collect::<Vec<_>>()).expect("it is square");
            let columns = self.reshape(x, &[outer, length, inner]);
            let totals = self.plain_times(&triangle, &columns, &[outer]);
            return self.reshape(&totals, &x.shape);
        }
        let mut totals = self.reshape(x, &[outer, 1, length, inner]);
        for dilation in std::iter::successors(Some(1), |reach| Some(reach * TAPS)).take_while(|&reach| reach < length) {
            let kernel = TAPS.min(length.div_ceil(dilation));
            let along = Sliding { kernel, dilation, padding: (kernel - 1) * dilation, ..Sliding::pointwise(length) };
            // The last axis is the one that plain evaluation runs along.
            let [y, x] = if inner == 1 { [Sliding::pointwise(1), along] } else { [along, Sliding::pointwise(inner)] };
            let weights = vec![1.0; kernel].into();
            let sum = Convolution { batch: outer, groups: 1, inputs: 1, outputs: 1, y, x, weights };
            let shape = totals.shape.clone();
            totals = self.affine(vec![(totals, Map::kernel(Kernel::Convolution(Arc::new(sum))))], &shape);
        }
        self.reshape(&totals, &x.shape)
    }
}

pub(super) fn last_two(shape: &[usize]) -> [usize; 2] {
    [shape[shape.len() - 2], shape[shape.len() - 1]]
}

/// The order that swaps the last two axes.
fn flipped(rank: usize) -> Vec<usize> {
    (0..rank - 2).chain([rank - 1, rank - 2]).collect()
}
