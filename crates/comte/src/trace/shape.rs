//! Operations that move elements, and reductions. Axes count from 0.

use std::ops::Range;

use comte_graph::{Finish, PAD};

use super::{Operand, Tensor};

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, axes: &[usize]) -> Self {
            self.unary(|graph, x| graph.$name(x, axes, false))
        }
    )*};
}

impl Tensor {
    reductions! {
        /// The sum along `axes`, which are removed. [`Self::insert_axis`] puts one back.
        sum;
        /// The mean along `axes`.
        mean;
        /// The population variance along `axes`.
        variance;
        /// The largest element along `axes`.
        max;
        /// The smallest element along `axes`.
        min;
    }

    /// The running totals along an axis.
    #[track_caller]
    pub fn cumsum(&self, axis: usize) -> Self {
        self.unary(|graph, x| graph.cumsum(x, axis))
    }

    /// The same elements under another shape.
    #[track_caller]
    pub fn reshape(&self, shape: &[usize]) -> Self {
        if !self.finish.is_empty() {
            return self.finished(Finish::Reshape(shape.into()));
        }
        self.unary(|graph, x| graph.reshape(x, shape))
    }

    /// The same elements, with a new axis of length 1 at this place.
    #[track_caller]
    pub fn insert_axis(&self, axis: usize) -> Self {
        self.unary(|graph, x| graph.insert_axis(x, axis))
    }

    /// Axis `i` of the result is axis `axes[i]` of this.
    #[track_caller]
    pub fn transpose(&self, axes: &[usize]) -> Self {
        self.unary(|graph, x| graph.transpose(x, axes))
    }

    /// Repeats it to fill `shape`.
    #[track_caller]
    pub fn broadcast_to(&self, shape: &[usize]) -> Self {
        self.unary(|graph, x| graph.broadcast_to(x, shape))
    }

    /// A range of positions along an axis.
    #[track_caller]
    pub fn slice(&self, axis: usize, positions: Range<usize>) -> Self {
        // One position beyond any tensor is enough to be refused.
        self.unary(|graph, x| graph.take(x, axis, &positions.take(graph.size(x) + 1).collect::<Vec<_>>()))
    }

    /// Any positions along an axis, in any order, with repeats.
    #[track_caller]
    pub fn take(&self, axis: usize, positions: &[usize]) -> Self {
        self.unary(|graph, x| graph.take(x, axis, positions))
    }

    /// A tensor of `shape` that holds the elements of this one, flattened, at `indices`.
    #[track_caller]
    pub fn gather(&self, shape: &[usize], indices: &[usize]) -> Self {
        let indices = indices.iter().map(|&index| index.min(PAD as usize - 1) as u32).collect();
        self.unary(|graph, x| graph.gather(x, shape, indices))
    }

    /// Moves each element `shift` places up an axis, cyclically.
    #[track_caller]
    pub fn roll(&self, axis: usize, shift: i64) -> Self {
        self.unary(|graph, x| graph.roll(x, axis, shift))
    }

    /// Puts `value` before and after the elements along each axis, as often as `widths` says.
    #[track_caller]
    pub fn pad(&self, widths: &[(usize, usize)], value: f64) -> Self {
        self.unary(|graph, x| graph.pad(x, widths, value))
    }

    /// This tensor and then the others, joined along an axis.
    #[track_caller]
    pub fn concatenate<T: Into<Operand>>(&self, axis: usize, others: impl IntoIterator<Item = T>) -> Self {
        let parts = std::iter::once(self.into()).chain(others.into_iter().map(Into::into)).collect();
        self.trace.combine(parts, |graph, parts| graph.concat(parts, axis))
    }
}
