//! Matrix products and running totals.

use std::sync::Arc;

use comte_graph::shape::with_length;
use comte_graph::{Array, Convolution, PAD, Sliding, SparseMatrix, View};

use super::builder::{Builder, Operand};
use crate::map::{Kernel, Map, Sparse};

/// The longest running total that is one triangular matrix. A longer one is cut into blocks.
const LONGEST_TRIANGLE: usize = 1024;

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

    /// A plain matrix times each vector along the last axis.
    pub fn sparse_product(&mut self, matrix: &SparseMatrix, x: &Operand, shape: &[usize]) -> Operand {
        let rows = matrix.rows();
        let map = Sparse::collect(shape.iter().product(), x.size(), |row, entries| {
            let start = row / rows.len() * matrix.width();
            entries.extend(rows[row % rows.len()].iter().map(|&(column, weight)| (start + column, weight)));
        });
        self.affine(vec![(x.clone(), map)], shape)
    }

    /// The product of two encrypted matrices, which holds all `m k n` terms at once.
    pub fn encrypted_product(&mut self, a: &Operand, b: &Operand, shape: &[usize]) -> Operand {
        let a = self.reshape(a, &[&a.shape[..], &[1]].concat());
        let b = self.reshape(b, &[&b.shape[..b.shape.len() - 2], &[1], &last_two(&b.shape)].concat());
        let terms = self.multiply(&a, &b);
        let sums = self.sum(&terms, &[shape.len() - 1]);
        self.reshape(&sums, shape)
    }

    /// Running totals: within each block by a triangular matrix, and then across the blocks' own totals in the same way.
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
        let block = (length.isqrt().next_power_of_two() / 2).min(LONGEST_TRIANGLE);
        let count = length.div_ceil(block);
        let padded = self.take(x, axis, (0..length).chain(std::iter::repeat_n(PAD as usize, count * block - length)));
        let blocks = self.reshape(&padded, &[outer, count, block, inner]);
        let within = self.cumulative_sum(&blocks, 2);
        let totals = self.sum(&blocks, &[2]);
        let running = self.cumulative_sum(&totals, 1);
        let carried = self.take(&running, 1, [PAD as usize].into_iter().chain(0..count - 1));
        let sums = self.add(&within, &carried);
        let sums = self.reshape(&sums, &with_length(&x.shape, axis, count * block));
        self.take(&sums, axis, 0..length)
    }
}

fn last_two(shape: &[usize]) -> [usize; 2] {
    [shape[shape.len() - 2], shape[shape.len() - 1]]
}

/// The order that swaps the last two axes.
fn flipped(rank: usize) -> Vec<usize> {
    (0..rank - 2).chain([rank - 1, rank - 2]).collect()
}
