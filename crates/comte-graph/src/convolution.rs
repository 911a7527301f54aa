//! Grouped two-dimensional convolution. A product with a plain matrix is the case of a 1 x 1 kernel.
//!
//! Plain evaluation unfolds the windows of a few rows into a matrix, and leaves the products to a matrix library.

use std::ops::Range;
use std::sync::Arc;

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, Axis};

/// The columns that are unfolded at once: enough to repay packing the weights, and few enough to stay in the cache.
const UNFOLDED_COLUMNS: usize = 256;

/// How a kernel slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Sliding {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Zeros before the first input.
    pub padding: usize,
}

impl Sliding {
    /// An axis of this length that the kernel leaves alone.
    pub fn pointwise(length: usize) -> Self {
        Self { input: length, output: length, kernel: 1, stride: 1, dilation: 1, padding: 0 }
    }

    /// Whether the kernel leaves this axis alone.
    pub fn is_pointwise(&self) -> bool {
        *self == Self::pointwise(self.input)
    }

    /// The input that a tap reads for an output, unless it is padding.
    #[inline(always)]
    pub fn source(&self, output: usize, tap: usize) -> Option<usize> {
        (output * self.stride + tap * self.dilation).checked_sub(self.padding).filter(|&input| input < self.input)
    }

    /// The tap through which an output reads an input.
    #[inline(always)]
    pub fn tap(&self, output: usize, input: usize) -> Option<usize> {
        let reach = (input + self.padding).checked_sub(output * self.stride)?;
        let tap = if self.dilation == 1 { reach } else { reach / self.dilation };
        (tap < self.kernel && tap * self.dilation == reach).then_some(tap)
    }

    /// The input nearest to the kernel's centre.
    pub fn centre(&self, output: usize) -> usize {
        (output * self.stride + (self.kernel - 1) / 2 * self.dilation).saturating_sub(self.padding).min(self.input - 1)
    }

    /// The outputs for which a tap reads no padding.
    fn inside(&self, tap: usize) -> Range<usize> {
        let first_reaching = |padded: usize| padded.saturating_sub(tap * self.dilation).div_ceil(self.stride);
        first_reaching(self.padding).min(self.output)..first_reaching(self.padding + self.input).min(self.output)
    }
}

/// A linear map from `[batch, groups, inputs, y, x]` to `[batch, groups, outputs, y, x]`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Convolution {
    pub batch: usize,
    pub groups: usize,
    /// Input channels in a group.
    pub inputs: usize,
    /// Output channels in a group.
    pub outputs: usize,
    pub y: Sliding,
    pub x: Sliding,
    /// `[groups, outputs, inputs, y, x]`.
    pub weights: Arc<[f64]>,
}

impl Convolution {
    /// The elements of its result.
    pub fn rows(&self) -> usize {
        self.batch * self.groups * self.outputs * self.y.output * self.x.output
    }

    /// The elements of its argument.
    pub fn columns(&self) -> usize {
        self.batch * self.groups * self.inputs * self.y.input * self.x.input
    }

    /// The weights for one output.
    pub fn taps(&self) -> usize {
        self.inputs * self.y.kernel * self.x.kernel
    }

    /// The result for a tensor whose every element is `lanes` numbers.
    pub fn apply(&self, argument: &[f64], lanes: usize) -> Vec<f64> {
        let unfolding = Unfolding { convolution: self, lanes };
        let width = self.y.output * self.x.output * lanes;
        let mut result = vec![0.0; self.rows() * lanes];
        let mut unfolded = Vec::new();
        let images = argument.chunks(self.inputs * self.y.input * self.x.input * lanes);
        for (index, (image, products)) in images.zip(result.chunks_mut(self.outputs * width)).enumerate() {
            let weights = self.group_weights(index % self.groups);
            if self.is_a_filter() {
                unfolding.for_each_term(|tap, to, from, length| {
                    add_multiple(&mut products[to..][..length], weights[[0, tap]], &image[from..]);
                });
                continue;
            }
            let mut products = matrix_mut(self.outputs, products);
            if self.y.is_pointwise() && self.x.is_pointwise() {
                multiply(weights, matrix(self.inputs, image), products);
                continue;
            }
            for rows in unfolding.blocks() {
                let columns = unfolding.columns(&rows);
                unfolded.clear();
                unfolded.resize(self.taps() * columns.len(), 0.0);
                unfolding.for_each_run(rows, |to, from, length| {
                    unfolded[to..][..length].copy_from_slice(&image[from..][..length]);
                });
                multiply(weights, matrix(self.taps(), &unfolded), products.slice_axis_mut(Axis(1), columns.into()));
            }
        }
        result
    }

    /// The transpose of [`Self::apply`].
    pub fn apply_transposed(&self, gradient: &[f64], lanes: usize) -> Vec<f64> {
        let unfolding = Unfolding { convolution: self, lanes };
        let mut result = vec![0.0; self.columns() * lanes];
        let images = result.chunks_mut(self.inputs * self.y.input * self.x.input * lanes);
        let gradients = gradient.chunks(self.outputs * self.y.output * self.x.output * lanes);
        for (index, (image, gradient)) in images.zip(gradients).enumerate() {
            let weights = self.group_weights(index % self.groups).reversed_axes();
            if self.is_a_filter() {
                unfolding.for_each_term(|tap, to, from, length| {
                    add_multiple(&mut image[from..][..length], weights[[tap, 0]], &gradient[to..]);
                });
                continue;
            }
            let gradient = matrix(self.outputs, gradient);
            for rows in unfolding.blocks() {
                let columns = unfolding.columns(&rows);
                let mut unfolded = vec![0.0; self.taps() * columns.len()];
                multiply(weights, gradient.slice_axis(Axis(1), columns.into()), matrix_mut(self.taps(), &mut unfolded));
                unfolding.for_each_run(rows, |to, from, length| {
                    image[from..][..length].iter_mut().zip(&unfolded[to..]).for_each(|(sum, part)| *sum += part);
                });
            }
        }
        result
    }

    /// Whether each group has one sliding kernel, as in a depthwise layer or a running total. Unfolding would not pay.
    fn is_a_filter(&self) -> bool {
        self.outputs == 1 && !(self.y.is_pointwise() && self.x.is_pointwise())
    }

    fn group_weights(&self, group: usize) -> ArrayView2<'_, f64> {
        let size = self.outputs * self.taps();
        matrix(self.outputs, &self.weights[group * size..][..size])
    }
}

/// The matrix that has a row for each tap and a column for each output pixel and lane.
struct Unfolding<'a> {
    convolution: &'a Convolution,
    lanes: usize,
}

impl Unfolding<'_> {
    fn row_width(&self) -> usize {
        self.convolution.x.output * self.lanes
    }

    /// The ranges of output rows that are unfolded together.
    fn blocks(&self) -> impl Iterator<Item = Range<usize>> {
        let height = self.convolution.y.output;
        let step = UNFOLDED_COLUMNS.div_ceil(self.row_width());
        (0..height).step_by(step).map(move |start| start..height.min(start + step))
    }

    fn columns(&self, rows: &Range<usize>) -> Range<usize> {
        rows.start * self.row_width()..rows.end * self.row_width()
    }

    /// Visits each stretch of one output plane that a tap reads from a stretch of the image: the tap, both starts, and the length.
    fn for_each_term(&self, mut visit: impl FnMut(usize, usize, usize, usize)) {
        let height = self.convolution.y.output;
        let width = height * self.row_width();
        self.for_each_run(0..height, |to, from, length| visit(to / width, to % width, from, length));
    }

    /// Visits each stretch of the block's matrix that is a copy of the image: its start in both, and its length.
    fn for_each_run(&self, rows: Range<usize>, mut visit: impl FnMut(usize, usize, usize)) {
        let Convolution { inputs, y, x, .. } = *self.convolution;
        for tap_x in 0..x.kernel {
            let inside = x.inside(tap_x);
            let Some(first) = x.source(inside.start, tap_x).filter(|_| !inside.is_empty()) else { continue };
            let run = if x.stride == 1 { inside.len() } else { 1 };
            for (channel, tap_y) in (0..inputs).flat_map(|channel| (0..y.kernel).map(move |tap| (channel, tap))) {
                let tap = (channel * y.kernel + tap_y) * x.kernel + tap_x;
                for row in rows.clone() {
                    let Some(line) = y.source(row, tap_y) else { continue };
                    let to = (tap * rows.len() + row - rows.start) * x.output + inside.start;
                    let from = (channel * y.input + line) * x.input + first;
                    for pixel in (0..inside.len()).step_by(run) {
                        visit((to + pixel) * self.lanes, (from + pixel * x.stride) * self.lanes, run * self.lanes);
                    }
                }
            }
        }
    }
}

fn add_multiple(sums: &mut [f64], factor: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

pub(crate) fn matrix(rows: usize, data: &[f64]) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape((rows, data.len() / rows), data).expect("the rows fill the data")
}

pub(crate) fn matrix_mut(rows: usize, data: &mut [f64]) -> ArrayViewMut2<'_, f64> {
    ArrayViewMut2::from_shape((rows, data.len() / rows), data).expect("the rows fill the data")
}

/// Writes `a b` to a product that holds zeros. A single row is not worth the library's packing.
pub(crate) fn multiply(a: ArrayView2<f64>, b: ArrayView2<f64>, mut product: ArrayViewMut2<f64>) {
    if a.nrows() > 1 || b.ncols() == 1 {
        return general_mat_mul(1.0, &a, &b, 0.0, &mut product);
    }
    for (&weight, row) in a.iter().zip(b.rows()) {
        product.row_mut(0).scaled_add(weight, &row);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(rng: &mut fastrand::Rng, count: usize) -> Vec<f64> {
        (0..count).map(|_| rng.f64() - 0.5).collect()
    }

    fn sliding(rng: &mut fastrand::Rng) -> Sliding {
        let [kernel, stride, dilation] = [(); 3].map(|()| rng.usize(1..4));
        let padding = rng.usize(..4);
        let input = rng.usize(7..40);
        let output = (input + 2 * padding - (kernel - 1) * dilation - 1) / stride + 1;
        Sliding { input, output, kernel, stride, dilation, padding }
    }

    /// The definition, for one lane.
    fn naive(c: &Convolution, x: &[f64], row: usize) -> f64 {
        let plane = row / (c.y.output * c.x.output);
        let term = |tap: usize| {
            let line = c.y.source(row / c.x.output % c.y.output, tap / c.x.kernel % c.y.kernel)?;
            let column = c.x.source(row % c.x.output, tap % c.x.kernel)?;
            let channel = plane / c.outputs * c.inputs + tap / (c.y.kernel * c.x.kernel);
            let weight = c.weights[plane % (c.groups * c.outputs) * c.taps() + tap];
            Some(weight * x[(channel * c.y.input + line) * c.x.input + column])
        };
        (0..c.taps()).filter_map(term).sum()
    }

    #[test]
    fn random_convolutions_follow_the_definition_and_have_their_transpose() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..40 {
            let [batch, groups, inputs, outputs, lanes] = [(); 5].map(|()| rng.usize(1..4));
            let [y, x] = [(); 2].map(|()| sliding(&mut rng));
            let weights = random(&mut rng, groups * outputs * inputs * y.kernel * x.kernel).into();
            let convolution = Convolution { batch, groups, inputs, outputs, y, x, weights };
            let argument = random(&mut rng, convolution.columns() * lanes);
            let result = convolution.apply(&argument, lanes);
            let last_lane: Vec<f64> = argument.chunks(lanes).map(|element| element[lanes - 1]).collect();
            for (row, element) in result.chunks(lanes).enumerate() {
                assert!((element[lanes - 1] - naive(&convolution, &last_lane, row)).abs() < 1e-12);
            }
            let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
            let back = convolution.apply_transposed(&result, lanes);
            assert!((dot(&result, &result) - dot(&back, &argument)).abs() < 1e-8);
        }
    }
}
