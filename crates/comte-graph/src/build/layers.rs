//! Matrix products, convolution and pooling.

use crate::graph::check_finite;
use crate::shape::{broadcast, element_count};
use crate::{Array, Convolution, Graph, MAX_ELEMENTS, Op, Result, Sliding, SparseMatrix, Value, invalid};

/// How a kernel slides over the one or two spatial axes of `[batch, channels, ...]`. An empty list means the default.
#[derive(Clone, Debug, Default)]
pub struct Window {
    /// The step along each axis; 1 by default.
    pub strides: Vec<usize>,
    /// The distance between taps; 1 by default.
    pub dilations: Vec<usize>,
    /// Zeros before and after each axis; none by default.
    pub pads: Vec<(usize, usize)>,
    /// Whether a last window may hang over the end.
    pub ceil: bool,
}

impl Window {
    /// The two axes (the first has length 1 in one dimension), and the output's shape for `channels`.
    fn slide(&self, shape: &[usize], kernel: &[usize], channels: usize) -> Result<([Sliding; 2], Vec<usize>)> {
        let rank = kernel.len();
        let lists = [self.strides.len(), self.dilations.len(), self.pads.len()];
        if !(1..=2).contains(&rank) || shape.len() != rank + 2 || lists.iter().any(|&n| n != 0 && n != rank) {
            return Err(invalid!(
                "a kernel of {kernel:?} with {self:?} does not suit {shape:?}; give [batch, channels] and then 1 or 2 \
                 axes, with a kernel size, stride, dilation and padding for each"
            ));
        }
        let mut axes = [Sliding::pointwise(1); 2];
        let mut result = vec![shape[0], channels];
        for (a, axis) in axes[2 - rank..].iter_mut().enumerate() {
            let or_one = |list: &[usize]| list.get(a).copied().unwrap_or(1);
            let (input, kernel, stride, dilation) =
                (shape[2 + a], kernel[a], or_one(&self.strides), or_one(&self.dilations));
            let (padding, after) = self.pads.get(a).copied().unwrap_or((0, 0));
            let sane =
                [shape[0], shape[1], input, kernel, stride, dilation].iter().all(|n| (1..=MAX_ELEMENTS).contains(n))
                    && padding.max(after) <= MAX_ELEMENTS;
            let room = sane.then(|| (input + padding + after).checked_sub((kernel - 1) * dilation + 1)).flatten();
            let Some(room) = room else {
                return Err(invalid!(
                    "a kernel of {kernel} with stride {stride} and dilation {dilation} does not fit axis {} of {shape:?}; \
                     shrink it or pad the input",
                    a + 2
                ));
            };
            let overhang = self.ceil && room % stride != 0 && (room / stride + 1) * stride < input + padding;
            *axis =
                Sliding { input, output: room / stride + 1 + usize::from(overhang), kernel, stride, dilation, padding };
            result.push(axis.output);
        }
        element_count(&result)?;
        Ok((axes, result))
    }
}

impl Graph {
    /// The matrix product, by the rules of `numpy.matmul`. Either side may be encrypted, or both.
    pub fn matmul(&mut self, a: Value, b: Value) -> Result<Value> {
        let (left, right) = (self.shape(a).to_vec(), self.shape(b).to_vec());
        let mismatch = || invalid!("cannot multiply the matrices {left:?} and {right:?}; the inner lengths must agree");
        let (outer_a, m, k) = match left[..] {
            [] => return Err(mismatch()),
            [k] => (&[][..], None, k),
            [ref outer @ .., m, k] => (outer, Some(m), k),
        };
        let (outer_b, n) = match right[..] {
            [inner] if inner == k => (&[][..], None),
            [ref outer @ .., inner, n] if inner == k => (outer, Some(n)),
            _ => return Err(mismatch()),
        };
        let outer = broadcast(outer_a, outer_b)?;
        let shape: Vec<usize> = outer.iter().copied().chain(m).chain(n).collect();
        let [m, n] = [m, n].map(|length| length.unwrap_or(1));
        if k == 0 {
            let zero = self.scalar(0.0);
            return self.broadcast_to(zero, &shape);
        }
        let a = self.reshape(a, &[outer_a, &[m, k]].concat())?;
        let b = self.reshape(b, &[outer_b, &[k, n]].concat())?;
        let product = self.push(Op::MatrixProduct(a, b), [&outer[..], &[m, n]].concat())?;
        self.reshape(product, &shape)
    }

    /// A plain matrix times each vector along the last axis of `x`.
    pub fn sparse_product(&mut self, matrix: SparseMatrix, x: Value) -> Result<Value> {
        let (from, width) = (self.shape(x), matrix.width());
        let Some(outer) = from.strip_suffix(&[width]) else {
            return Err(invalid!("a matrix of {width} columns cannot multiply {from:?}; the lengths must agree"));
        };
        let shape = [outer, &[matrix.rows().len()]].concat();
        self.push(Op::SparseProduct { input: x, matrix: matrix.into() }, shape)
    }

    /// Cross-correlates `[batch, channels, ...]` with constant `[outputs, channels / groups, ...]`, as ONNX's Conv does.
    pub fn conv(&mut self, x: Value, weights: Value, groups: usize, window: &Window) -> Result<Value> {
        let Some(weights) = self.as_constant(weights) else {
            return Err(invalid!(
                "a convolution's weights are encrypted; make them constants, or use a matrix product"
            ));
        };
        let (from, kernel) = (self.shape(x), weights.shape());
        let ([batch, channels, ..], [outputs @ (1..), inputs, size @ ..]) = (from, kernel) else {
            return Err(invalid!(
                "cannot convolve {from:?} with {kernel:?}; each needs two axes before its spatial ones"
            ));
        };
        if groups == 0 || inputs.checked_mul(groups) != Some(*channels) || outputs % groups != 0 {
            return Err(invalid!(
                "cannot convolve {from:?} with {kernel:?} in {groups} groups; weights are [outputs, channels / groups, ...]"
            ));
        }
        check_finite(weights.data())?;
        let ([down, across], shape) = window.slide(from, size, *outputs)?;
        let convolution = Convolution {
            batch: *batch,
            groups,
            inputs: *inputs,
            outputs: outputs / groups,
            y: down,
            x: across,
            weights: weights.shared(),
        };
        self.push(Op::Convolve { input: x, convolution: convolution.into() }, shape)
    }

    /// The mean of each window. Padding counts towards the divisor if `count_padding`.
    pub fn average_pool(
        &mut self,
        input: Value,
        kernel: &[usize],
        window: &Window,
        count_padding: bool,
    ) -> Result<Value> {
        let from = self.shape(input);
        let ([y, x], shape) = window.slide(from, kernel, from.get(1).copied().unwrap_or(0))?;
        let weights = vec![1.0; element_count(&[from[1], y.kernel, x.kernel])?].into();
        let convolution = Convolution { batch: from[0], groups: from[1], inputs: 1, outputs: 1, y, x, weights };

        let [after_x, after_y] = [0, 1].map(|back| window.pads.iter().rev().nth(back).map_or(0, |pad| pad.1));
        let [down, across] = match count_padding {
            true => [with_padding_as_input(y, after_y), with_padding_as_input(x, after_x)],
            false => [y, x],
        };
        let counts = (0..y.output * x.output).map(|at| covered(down, at / x.output) * covered(across, at % x.output));
        let shares: Vec<f64> = counts.map(|count| 1.0 / count.max(1) as f64).collect();
        let shares = self.constant(Array::new(&shape[2..], shares)?);
        let sums = self.push(Op::Convolve { input, convolution: convolution.into() }, shape)?;
        self.mul(sums, shares)
    }

    /// The largest element of each window. Padding is ignored.
    pub fn max_pool(&mut self, input: Value, kernel: &[usize], window: &Window) -> Result<Value> {
        let from = self.shape(input);
        let ([y, x], shape) = window.slide(from, kernel, from.get(1).copied().unwrap_or(0))?;
        element_count(&[element_count(&shape)?, y.kernel, x.kernel])?;
        self.push(Op::MaxPool { input, y, x }, shape)
    }
}

fn with_padding_as_input(axis: Sliding, after: usize) -> Sliding {
    Sliding { input: axis.padding + axis.input + after, padding: 0, ..axis }
}

/// The inputs under the kernel, for one output.
fn covered(axis: Sliding, output: usize) -> usize {
    (0..axis.kernel).filter_map(|tap| axis.source(output, tap)).count()
}
