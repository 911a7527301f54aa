//! Grouped two-dimensional convolution. A matrix product is the case of one pixel, or of a 1 x 1 kernel.

use pulp::{Simd, WithSimd};
use serde::{Deserialize, Serialize};

use crate::batch::{Batch, LANES, Lanes, as_pairs, as_pairs_mut, pairs};

/// Output channels that the evaluator accumulates at once.
const BLOCK: usize = 4;

/// How a kernel slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Axis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Zeros before the first input.
    pub padding: usize,
}

impl Axis {
    /// An axis of this length that the kernel leaves alone.
    pub fn pointwise(length: usize) -> Self {
        Self { input: length, output: length, kernel: 1, stride: 1, dilation: 1, padding: 0 }
    }

    /// The input that a tap reads for an output, unless it is padding.
    #[inline(always)]
    pub fn source(&self, output: usize, tap: usize) -> Option<usize> {
        (output * self.stride + tap * self.dilation).checked_sub(self.padding).filter(|&input| input < self.input)
    }

    #[inline(always)]
    fn tap(&self, output: usize, input: usize) -> Option<usize> {
        let reach = (input + self.padding).checked_sub(output * self.stride)?;
        let tap = if self.dilation == 1 { reach } else { reach / self.dilation };
        (tap < self.kernel && tap * self.dilation == reach).then_some(tap)
    }

    fn centre(&self, output: usize) -> usize {
        (output * self.stride + (self.kernel - 1) / 2 * self.dilation).saturating_sub(self.padding).min(self.input - 1)
    }
}

/// From `[batch, groups, inputs, y, x]` to `[batch, groups, outputs, y, x]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Convolution {
    pub batch: usize,
    pub groups: usize,
    /// Input channels in a group.
    pub inputs: usize,
    /// Output channels in a group.
    pub outputs: usize,
    pub y: Axis,
    pub x: Axis,
    /// `[groups, outputs, inputs, y, x]`.
    pub weights: Vec<f64>,
}

impl Convolution {
    pub fn rows(&self) -> usize {
        self.batch * self.groups * self.outputs * self.y.output * self.x.output
    }

    pub fn columns(&self) -> usize {
        self.batch * self.groups * self.inputs * self.y.input * self.x.input
    }

    /// Weights for one output.
    pub fn taps(&self) -> usize {
        self.inputs * self.y.kernel * self.x.kernel
    }

    /// A row's first input plane, output channel, y and x.
    #[inline(always)]
    pub fn locate(&self, row: usize) -> (usize, usize, usize, usize) {
        let (line, x) = (row / self.x.output, row % self.x.output);
        let (plane, y) = (line / self.y.output, line % self.y.output);
        (plane / self.outputs * self.inputs, plane % (self.groups * self.outputs), y, x)
    }

    #[inline]
    pub fn row(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        let (first, channel, y, x) = self.locate(row);
        let (plane, area) = (self.y.input * self.x.input, self.y.kernel * self.x.kernel);
        let weights = &self.weights[channel * self.taps()..][..self.taps()];
        self.window(y, x, |pixel, tap| {
            for input in 0..self.inputs {
                let weight = weights[input * area + tap];
                if weight != 0.0 {
                    visit((first + input) * plane + pixel, weight);
                }
            }
        });
    }

    /// Visits the input pixel and the tap of each place under the kernel.
    #[inline(always)]
    pub fn window(&self, y: usize, x: usize, mut visit: impl FnMut(usize, usize)) {
        for tap_y in 0..self.y.kernel {
            let Some(y) = self.y.source(y, tap_y) else { continue };
            for tap_x in 0..self.x.kernel {
                if let Some(x) = self.x.source(x, tap_x) {
                    visit(y * self.x.input + x, tap_y * self.x.kernel + tap_x);
                }
            }
        }
    }

    #[inline]
    pub fn entry(&self, row: usize, column: usize) -> f64 {
        let (first, channel, y, x) = self.locate(row);
        let line = column / self.x.input;
        let weight = || {
            let tap_x = self.x.tap(x, column % self.x.input)?;
            let tap_y = self.y.tap(y, line % self.y.input)?;
            let input = (line / self.y.input).checked_sub(first).filter(|&input| input < self.inputs)?;
            Some(self.weights[channel * self.taps() + (input * self.y.kernel + tap_y) * self.x.kernel + tap_x])
        };
        weight().unwrap_or(0.0)
    }

    /// The column under the kernel's centre, in the first channel of a row's group.
    pub fn anchor(&self, row: usize) -> usize {
        let (first, _, y, x) = self.locate(row);
        (first * self.y.input + self.y.centre(y)) * self.x.input + self.x.centre(x)
    }

    pub fn apply(&self, input: &[Lanes]) -> Batch {
        pulp::Arch::new().dispatch(Application(self, input))
    }

    /// The weights as `[groups, blocks, y, x, inputs]`, so that the innermost loop reads them in order.
    fn blocked_weights(&self) -> Vec<[f64; BLOCK]> {
        let (area, blocks) = (self.y.kernel * self.x.kernel, self.outputs.div_ceil(BLOCK));
        let mut blocked = vec![[0.0; BLOCK]; self.groups * blocks * self.taps()];
        for (channel, weights) in self.weights.chunks(self.taps()).enumerate() {
            let (group, output) = (channel / self.outputs, channel % self.outputs);
            let block = &mut blocked[(group * blocks + output / BLOCK) * self.taps()..];
            for (input, weights) in weights.chunks(area).enumerate() {
                weights
                    .iter()
                    .enumerate()
                    .for_each(|(tap, &weight)| block[tap * self.inputs + input][output % BLOCK] = weight);
            }
        }
        blocked
    }
}

struct Application<'a>(&'a Convolution, &'a [Lanes]);

impl WithSimd for Application<'_> {
    type Output = Batch;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Batch {
        let Self(convolution, input) = self;
        let &Convolution { groups, inputs, outputs, y, x, .. } = convolution;
        let (plane, pixels, blocks) = (y.input * x.input, y.output * x.output, outputs.div_ceil(BLOCK));
        let (blocked, zeros) = (convolution.blocked_weights(), [simd.splat_f64s(0.0); 2]);
        let (mut result, mut by_pixel, mut window) =
            (vec![[0.0; LANES]; convolution.rows()], vec![zeros; inputs * plane], Vec::new());
        for (image, (input, result)) in
            input.chunks(inputs * plane).zip(result.chunks_mut(outputs * pixels)).enumerate()
        {
            let (input, result) = (as_pairs::<S>(input), as_pairs_mut::<S>(result));
            for pair in 0..pairs::<S>() {
                for (pixel, channels) in by_pixel.chunks_mut(inputs).enumerate() {
                    for (channel, value) in channels.iter_mut().enumerate() {
                        *value = input[(channel * plane + pixel) * pairs::<S>() + pair];
                    }
                }
                for pixel in 0..pixels {
                    window.clear();
                    convolution.window(pixel / x.output, pixel % x.output, |pixel, tap| window.push((pixel, tap)));
                    for block in 0..blocks {
                        let weights = &blocked[(image % groups * blocks + block) * convolution.taps()..];
                        let mut sums = [zeros; BLOCK];
                        for &(pixel, tap) in &window {
                            for (value, weights) in
                                by_pixel[pixel * inputs..][..inputs].iter().zip(&weights[tap * inputs..])
                            {
                                for output in 0..BLOCK {
                                    let (weight, [a, b]) = (simd.splat_f64s(weights[output]), sums[output]);
                                    sums[output] = [
                                        simd.mul_add_e_f64s(weight, value[0], a),
                                        simd.mul_add_e_f64s(weight, value[1], b),
                                    ];
                                }
                            }
                        }
                        for (output, sum) in (block * BLOCK..outputs).zip(sums) {
                            result[(output * pixels + pixel) * pairs::<S>() + pair] = sum;
                        }
                    }
                }
            }
        }
        result
    }
}
