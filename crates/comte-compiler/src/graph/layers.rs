//! Matrix products, convolution and pooling.

use super::shape::broadcast;
use super::{Graph, PAD, Value, check_finite};
use crate::array::{Array, MAX_ELEMENTS, element_count};
use crate::error::{Result, invalid};
use crate::map::{Axis, Convolution, Map};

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
    fn slide(&self, shape: &[usize], kernel: &[usize], channels: usize) -> Result<([Axis; 2], Vec<usize>)> {
        let rank = kernel.len();
        let lists = [self.strides.len(), self.dilations.len(), self.pads.len()];
        if !(1..=2).contains(&rank) || shape.len() != rank + 2 || lists.iter().any(|&n| n != 0 && n != rank) {
            return Err(invalid!(
                "a kernel of {kernel:?} with {self:?} does not suit {shape:?}; give [batch, channels] and then 1 or 2 \
                 axes, with a kernel size, stride, dilation and padding for each"
            ));
        }
        let mut axes = [Axis::pointwise(1); 2];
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
                Axis { input, output: room / stride + 1 + usize::from(overhang), kernel, stride, dilation, padding };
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
        let (m, n) = (m.unwrap_or(1), n.unwrap_or(1));
        let (a, b) = (self.reshape(a, &[outer_a, &[m, k]].concat())?, self.reshape(b, &[outer_b, &[k, n]].concat())?);
        let product = match (self.as_constant(a), self.as_constant(b)) {
            _ if element_count(&shape)? == 0 || k == 0 => self.scalar(0.0),
            (Some(_), _) => self.plain_times(a, b, &outer)?,
            (None, Some(_)) => {
                let (a, b) = (self.flip(a)?, self.flip(b)?);
                let flipped = self.plain_times(b, a, &outer)?;
                self.flip(flipped)?
            }
            (None, None) => {
                let a = self.reshape(a, &[outer_a, &[m, k, 1]].concat())?;
                let b = self.reshape(b, &[outer_b, &[1, k, n]].concat())?;
                let products = self.mul(a, b)?;
                self.sum(products, &[outer.len() + 1], false)?
            }
        };
        let product = self.broadcast_to(product, &[&outer[..], &[m, n]].concat())?;
        self.reshape(product, &shape)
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
        let (inputs, outputs, weights) = (*inputs, outputs / groups, weights.data().to_vec());
        let convolution = Convolution { batch: *batch, groups, inputs, outputs, y: down, x: across, weights };
        self.affine(vec![(x, Map::convolve(convolution))], shape)
    }

    /// The mean of each window. Padding counts towards the divisor if `count_padding`.
    pub fn average_pool(&mut self, x: Value, kernel: &[usize], window: &Window, count_padding: bool) -> Result<Value> {
        let (pool, shape) = self.pool(x, kernel, window)?;
        let count = |axis: Axis, after: usize, output: usize| {
            let padded = Axis { input: axis.input + axis.padding + after, padding: 0, ..axis };
            (0..axis.kernel).filter_map(|tap| if count_padding { padded } else { axis }.source(output, tap)).count()
        };
        let after = |from_end: usize| window.pads.iter().rev().nth(from_end).map_or(0, |pad| pad.1);
        let share = |pixel: usize| {
            let count = count(pool.y, after(1), pixel / pool.x.output) * count(pool.x, after(0), pixel % pool.x.output);
            1.0 / count.max(1) as f64
        };
        let shares: Vec<f64> = (0..pool.y.output * pool.x.output).map(share).collect();
        let shares = self.constant(Array::new(&shape[2..], shares)?);
        let sums = self.affine(vec![(x, Map::convolve(pool))], shape)?;
        self.mul(sums, shares)
    }

    /// The largest element of each window. Padding is ignored.
    pub fn max_pool(&mut self, x: Value, kernel: &[usize], window: &Window) -> Result<Value> {
        let (pool, shape) = self.pool(x, kernel, window)?;
        let windows = [pool.rows(), pool.taps()];
        let mut indices = Vec::with_capacity(element_count(&windows)?);
        for row in 0..pool.rows() {
            let ((plane, _, y, x), start) = (pool.locate(row), indices.len());
            indices.resize(start + pool.taps(), PAD);
            pool.window(y, x, |pixel, tap| indices[start + tap] = (plane * pool.y.input * pool.x.input + pixel) as u32);
            // A repeated element leaves the maximum as it is.
            let inside = indices[start..].iter().copied().min().unwrap_or(PAD);
            indices[start..].iter_mut().filter(|index| **index == PAD).for_each(|index| *index = inside);
        }
        let windows = self.gather(x, &windows, indices)?;
        let largest = self.tournament(windows, None)?;
        self.reshape(largest, &shape)
    }

    /// The sum of each window, channel by channel.
    fn pool(&self, x: Value, kernel: &[usize], window: &Window) -> Result<(Convolution, Vec<usize>)> {
        let from = self.shape(x);
        let ([y, x], shape) = window.slide(from, kernel, from.get(1).copied().unwrap_or(0))?;
        let weights = vec![1.0; element_count(&[from[1], y.kernel, x.kernel])?];
        Ok((Convolution { batch: from[0], groups: from[1], inputs: 1, outputs: 1, y, x, weights }, shape))
    }

    /// Swaps the last two axes.
    fn flip(&mut self, x: Value) -> Result<Value> {
        let rank = self.shape(x).len();
        self.transpose(x, &(0..rank - 2).chain([rank - 1, rank - 2]).collect::<Vec<_>>())
    }

    /// `[.., m, k]` of constants times `[.., k, n]`, as a convolution with a 1 x 1 kernel over `n` pixels.
    fn plain_times(&mut self, weights: Value, x: Value, outer: &[usize]) -> Result<Value> {
        let last = |value: Value, back: usize| self.shape(value)[self.shape(value).len() - back];
        let (m, k, n, count) = (last(weights, 2), last(weights, 1), last(x, 1), outer.iter().product());
        let shared = self.size(weights) == m * k;
        let weights = if shared { weights } else { self.broadcast_to(weights, &[outer, &[m, k]].concat())? };
        let weights = self.as_constant(weights).map_or(Vec::new(), |array| array.data().to_vec());
        check_finite(&weights)?;
        let input = self.broadcast_to(x, &[outer, &[k, n]].concat())?;
        let (batch, groups) = if shared { (count, 1) } else { (1, count) };
        let (y, x) = (Axis::pointwise(1), Axis::pointwise(n));
        let convolution = Convolution { batch, groups, inputs: k, outputs: m, y, x, weights };
        self.affine(vec![(input, Map::convolve(convolution))], [outer, &[m, n]].concat())
    }
}
