//! Matrix products, convolution and pooling.

use comte_graph::Graph;

use super::{Operand, Tensor};

/// How a kernel slides over the one or two spatial axes of `[batch, channels, ...]`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Window(comte_graph::Window);

impl Window {
    /// Steps of 1, with no padding.
    pub fn new() -> Self {
        Self::default()
    }

    /// The step along each spatial axis.
    pub fn strides(mut self, strides: &[usize]) -> Self {
        self.0.strides = strides.into();
        self
    }

    /// The distance between taps along each.
    pub fn dilations(mut self, dilations: &[usize]) -> Self {
        self.0.dilations = dilations.into();
        self
    }

    /// The padding before and after each.
    pub fn padding(mut self, padding: &[(usize, usize)]) -> Self {
        self.0.pads = padding.into();
        self
    }
}

impl Tensor {
    /// The matrix product, as NumPy's `@`; for two vectors, their dot product. Either side may be encrypted, or both.
    /// For plain weights on the left, start from [`Trace::constant`](super::Trace::constant).
    #[track_caller]
    pub fn matmul(&self, other: impl Into<Operand>) -> Self {
        self.binary(other, Graph::matmul)
    }

    /// The sum that `subscripts` describes, as NumPy's `einsum`. This tensor is the first operand, and `others` follow.
    /// A plain one comes from [`Trace::constant`](super::Trace::constant).
    #[track_caller]
    pub fn einsum(&self, subscripts: &str, others: &[&Self]) -> Self {
        let operands = [&self].into_iter().chain(others).map(|&tensor| tensor.into()).collect();
        self.trace.combine(operands, |graph, operands| graph.einsum(subscripts, operands))
    }

    /// Convolves `[batch, channels, ...]` with plain weights `[outputs, channels / groups, ...]`, as PyTorch does. The
    /// two shapes give the number of groups.
    #[track_caller]
    pub fn conv(&self, weights: impl Into<Operand>, window: &Window) -> Self {
        self.binary(weights, |graph, x, weights| {
            let channels = |value| graph.shape(value).get(1).copied().unwrap_or(1).max(1);
            graph.conv(x, weights, (channels(x) / channels(weights)).max(1), &window.0)
        })
    }

    /// The mean of each window of size `kernel`. Padding counts as zeros, as in PyTorch.
    #[track_caller]
    pub fn average_pool(&self, kernel: &[usize], window: &Window) -> Self {
        self.unary(|graph, x| graph.average_pool(x, kernel, &window.0, true))
    }

    /// The largest element of each window. Padding is ignored.
    #[track_caller]
    pub fn max_pool(&self, kernel: &[usize], window: &Window) -> Self {
        self.unary(|graph, x| graph.max_pool(x, kernel, &window.0))
    }
}
