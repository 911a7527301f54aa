//! Views: operations that only move elements, as one rule for each axis.
//!
//! Reshapes, transpositions, broadcasts, slices, rolls and paddings are all views. An irregular gather is the view that
//! has a single axis, with every index listed.

use std::sync::Arc;

use rayon::prelude::*;

use crate::shape::{Extent, with_rank};

/// The numbers in a result that is worth sharing among threads.
const LEAST_SHARED: usize = 1 << 22;

/// The index of no element: gathering it gives zero.
pub const PAD: u32 = u32::MAX;

/// Which position of its source each position along an axis shows.
#[derive(Clone, Debug, PartialEq)]
pub enum Picks {
    /// The same one.
    Same,
    /// The only one: the source has length 1.
    Repeat,
    /// The one listed, or none for [`PAD`].
    Listed(Arc<[u32]>),
}

/// One axis of a view's result.
#[derive(Clone, Debug, PartialEq)]
pub struct ViewAxis {
    /// Its length.
    pub length: usize,
    /// The part of the viewed tensor that it runs along.
    pub source: Extent,
    /// How it does so.
    pub picks: Picks,
}

impl ViewAxis {
    /// An axis that shows its source as it is.
    pub fn same(source: Extent) -> Self {
        Self { length: source.length, source, picks: Picks::Same }
    }

    /// An axis that shows the listed positions of its source.
    pub fn listed(source: Extent, positions: Vec<u32>) -> Self {
        let length = positions.len();
        if length == source.length && positions.iter().enumerate().all(|(i, &position)| i == position as usize) {
            return Self::same(source);
        }
        let repeats = source.length == 1 && !positions.contains(&PAD);
        Self { length, source, picks: if repeats { Picks::Repeat } else { Picks::Listed(positions.into()) } }
    }

    /// The position of the source that a position shows.
    #[inline(always)]
    pub fn pick(&self, position: usize) -> Option<usize> {
        match &self.picks {
            Picks::Same => Some(position),
            Picks::Repeat => Some(0),
            Picks::Listed(positions) => (positions[position] != PAD).then_some(positions[position] as usize),
        }
    }
}

/// A rearrangement of a flattened tensor. The sources of its axes cover that tensor without overlapping.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    axes: Vec<ViewAxis>,
}

impl View {
    /// The view with these axes, slowest first. Neighbours that show neighbouring sources unchanged become one axis.
    pub fn new(axes: impl IntoIterator<Item = ViewAxis>) -> Self {
        let mut merged: Vec<ViewAxis> = Vec::new();
        for axis in axes.into_iter().filter(|axis| axis.picks != Picks::Same || axis.length != 1) {
            match merged.last_mut() {
                Some(last)
                    if last.picks == Picks::Same
                        && axis.picks == Picks::Same
                        && last.source.stride == axis.source.span() =>
                {
                    *last = ViewAxis::same(Extent { stride: axis.source.stride, length: last.length * axis.length });
                }
                _ => merged.push(axis),
            }
        }
        Self { axes: merged }
    }

    /// The view that changes nothing.
    pub fn identity(size: usize) -> Self {
        Self::new([ViewAxis::same(Extent { stride: 1, length: size })])
    }

    /// The view of the listed elements of a tensor of `size`.
    pub fn listed(size: usize, elements: Vec<u32>) -> Self {
        Self::new([ViewAxis::listed(Extent { stride: 1, length: size }, elements)])
    }

    /// Axis `i` of the result is axis `order[i]` of a tensor of `shape`.
    pub fn transposition(shape: &[usize], order: &[usize]) -> Self {
        let extents = Extent::all(shape);
        Self::new(order.iter().map(|&axis| ViewAxis::same(extents[axis])))
    }

    /// Repeats a tensor to fill a shape that its own broadcasts to.
    pub fn broadcast(from: &[usize], to: &[usize]) -> Self {
        let sources = Extent::all(&with_rank(from, to.len()));
        Self::new(sources.into_iter().zip(to).map(|(source, &length)| match source.length == length {
            true => ViewAxis::same(source),
            false => ViewAxis { length, source: Extent::POINT, picks: Picks::Repeat },
        }))
    }

    /// The listed positions along one axis of `shape`.
    pub fn along(shape: &[usize], axis: usize, positions: Vec<u32>) -> Self {
        let mut axes: Vec<ViewAxis> = Extent::all(shape).into_iter().map(ViewAxis::same).collect();
        axes[axis] = ViewAxis::listed(axes[axis].source, positions);
        Self::new(axes)
    }

    /// The same view of each of `count` tensors that lie one after another.
    pub fn repeated(&self, count: usize) -> Self {
        let tensors = ViewAxis::same(Extent { stride: self.source_size(), length: count });
        Self::new([tensors].into_iter().chain(self.axes.iter().cloned()))
    }

    /// Its axes, slowest first.
    pub fn axes(&self) -> &[ViewAxis] {
        &self.axes
    }

    /// Where each axis lies in the result.
    pub fn extents(&self) -> Vec<Extent> {
        Extent::all(&self.axes.iter().map(|axis| axis.length).collect::<Vec<_>>())
    }

    /// The elements of the result.
    pub fn size(&self) -> usize {
        self.axes.iter().map(|axis| axis.length).product()
    }

    /// The elements of the viewed tensor.
    pub fn source_size(&self) -> usize {
        self.axes.iter().map(|axis| axis.source.length).product()
    }

    /// Whether it changes nothing.
    pub fn is_identity(&self) -> bool {
        matches!(self.axes[..], [] | [ViewAxis { picks: Picks::Same, .. }])
    }

    /// Whether it shows no element twice.
    pub fn is_injective(&self) -> bool {
        self.axes.iter().all(|axis| match &axis.picks {
            Picks::Same => true,
            Picks::Repeat => axis.length == 1,
            Picks::Listed(_) => {
                let mut shown = vec![false; axis.source.length];
                (0..axis.length).filter_map(|i| axis.pick(i)).all(|i| !std::mem::replace(&mut shown[i], true))
            }
        })
    }

    /// The viewed element that an element of the result shows.
    #[inline]
    pub fn source(&self, mut element: usize) -> Option<usize> {
        let Some((slowest, others)) = self.axes.split_first() else { return Some(0) };
        let mut source = 0;
        for axis in others.iter().rev() {
            source += axis.pick(element % axis.length)? * axis.source.stride;
            element /= axis.length;
        }
        Some(source + slowest.pick(element)? * slowest.source.stride)
    }

    /// [`Self::source`] for every element, with [`PAD`] for none.
    pub fn sources(&self) -> Vec<u32> {
        let mut sources = vec![PAD; self.size()];
        self.for_each_run(|start, source, length| {
            sources[start..][..length].iter_mut().zip(source as u32..).for_each(|(entry, source)| *entry = source);
        });
        sources
    }

    /// The result for a tensor whose every element is `lanes` numbers.
    pub fn gather(&self, x: &[f64], lanes: usize) -> Vec<f64> {
        let mut result = vec![0.0; self.size() * lanes];
        match self.axes.split_first() {
            Some((slowest, faster @ [_, ..])) if result.len() >= LEAST_SHARED => {
                let part = Self { axes: faster.to_vec() };
                result.par_chunks_mut(part.size() * lanes).enumerate().for_each(|(position, result)| {
                    if let Some(pick) = slowest.pick(position) {
                        part.copy(&x[pick * slowest.source.stride * lanes..], lanes, result);
                    }
                });
            }
            _ => self.copy(x, lanes, &mut result),
        }
        result
    }

    fn copy(&self, x: &[f64], lanes: usize, result: &mut [f64]) {
        match self.runs().1 * lanes {
            1 => self.copy_short_runs::<1>(x, lanes, result),
            2 => self.copy_short_runs::<2>(x, lanes, result),
            4 => self.copy_short_runs::<4>(x, lanes, result),
            8 => self.copy_short_runs::<8>(x, lanes, result),
            numbers => self.for_each_run(|start, source, _| {
                result[start * lanes..][..numbers].copy_from_slice(&x[source * lanes..][..numbers]);
            }),
        }
    }

    /// A copy of a known length takes no call.
    fn copy_short_runs<const NUMBERS: usize>(&self, x: &[f64], lanes: usize, result: &mut [f64]) {
        self.for_each_run(|start, source, _| {
            result[start * lanes..][..NUMBERS].copy_from_slice(&x[source * lanes..][..NUMBERS]);
        });
    }

    /// The transpose of [`Self::gather`]: adds each element of `y` to the one that it shows.
    pub fn scatter(&self, y: &[f64], lanes: usize) -> Vec<f64> {
        let mut result = vec![0.0; self.source_size() * lanes];
        self.for_each_run(|start, source, length| {
            let sums = &mut result[source * lanes..][..length * lanes];
            sums.iter_mut().zip(&y[start * lanes..]).for_each(|(sum, y)| *sum += y);
        });
        result
    }

    /// Visits the first element, its source and the length of each stretch that is contiguous on both sides.
    fn for_each_run(&self, mut visit: impl FnMut(usize, usize, usize)) {
        let (axes, run) = self.runs();
        if self.size() > 0 {
            walk(axes, 0, 0, &mut |index, source| visit(index * run, source, run));
        }
    }

    /// The axes that count those stretches, and the length of one.
    fn runs(&self) -> (&[ViewAxis], usize) {
        match self.axes.split_last() {
            Some((last, others)) if last.picks == Picks::Same && last.source.stride == 1 => (others, last.length),
            _ => (&self.axes, 1),
        }
    }
}

/// Visits each index over `axes` that shows an element, and that element. Both continue from the slower axes' own.
fn walk(axes: &[ViewAxis], index: usize, source: usize, visit: &mut impl FnMut(usize, usize)) {
    let Some((axis, faster)) = axes.split_first() else { return visit(index, source) };
    for position in 0..axis.length {
        let Some(pick) = axis.pick(position) else { continue };
        let index = index * axis.length + position;
        let source = source + pick * axis.source.stride;
        if faster.is_empty() { visit(index, source) } else { walk(faster, index, source, visit) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_view_shows_the_right_elements() {
        assert_eq!(View::transposition(&[2, 3], &[1, 0]).sources(), [0, 3, 1, 4, 2, 5]);
        assert_eq!(View::broadcast(&[2, 1], &[2, 2, 2]).sources(), [0, 0, 1, 1, 0, 0, 1, 1]);
        assert_eq!(View::along(&[2, 3], 1, vec![2, PAD]).sources(), [2, PAD, 5, PAD]);
        assert_eq!(View::listed(3, vec![2, 0]).repeated(2).sources(), [2, 0, 5, 3]);
    }

    #[test]
    fn a_large_result_is_the_same_for_being_shared_among_threads() {
        let view = View::new([
            ViewAxis::listed(Extent { stride: 1, length: 3 }, vec![2, PAD, 0, 2]),
            ViewAxis::same(Extent { stride: 3, length: LEAST_SHARED / 8 }),
        ]);
        let x: Vec<f64> = (0..2 * view.source_size()).map(|number| number as f64).collect();
        let elements =
            view.sources().into_iter().map(|source| x.get(2 * source as usize..).map_or(&[0.0; 2][..], |x| &x[..2]));
        assert!(view.gather(&x, 2).chunks(2).eq(elements));
    }

    #[test]
    fn a_view_that_moves_nothing_is_the_identity() {
        assert!(View::transposition(&[4, 1, 5], &[1, 0, 2]).is_identity());
        assert!(View::along(&[4, 3], 1, vec![0, 1, 2]).is_identity());
        assert!(!View::along(&[4, 3], 1, vec![0, 1]).is_identity());
    }

    #[test]
    fn scattering_a_broadcast_sums_its_copies() {
        let view = View::broadcast(&[2, 1], &[2, 3]);
        assert_eq!(view.scatter(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 1), [6.0, 15.0]);
        assert!(!view.is_injective());
    }
}
