//! Operations that only move elements. Each is a gather.

use super::{Graph, PAD, Value};
use crate::array::{Values, around, element_count, offsets, strides};
use crate::error::{Result, invalid};
use crate::map::{Map, Selection};

impl Graph {
    /// A tensor of `shape` whose elements are those of the flattened `x` at `indices`, or zero at [`PAD`].
    pub fn gather(&mut self, x: Value, shape: &[usize], indices: Vec<u32>) -> Result<Value> {
        let size = self.size(x);
        if indices.len() != element_count(shape)? {
            return Err(invalid!(
                "{} indices do not fill the shape {shape:?}; give one for each element",
                indices.len()
            ));
        }
        if let Some(index) = indices.iter().find(|&&index| index != PAD && index as usize >= size) {
            return Err(invalid!("index {index} is outside a tensor of {size} elements; indices count from 0"));
        }
        self.affine(vec![(x, Map::Select(Selection::new(indices, Values::ONE)))], shape.to_vec())
    }

    /// The same elements under another shape.
    pub fn reshape(&mut self, x: Value, shape: &[usize]) -> Result<Value> {
        if element_count(shape)? != self.size(x) {
            return Err(invalid!("cannot reshape {:?} to {shape:?}; the element counts must agree", self.shape(x)));
        }
        if shape == self.shape(x) {
            return Ok(x);
        }
        self.affine(vec![(x, Map::diagonal(self.size(x), Values::ONE))], shape.to_vec())
    }

    /// The same elements, with a new axis of length 1.
    pub fn insert_axis(&mut self, x: Value, axis: usize) -> Result<Value> {
        let Some((before, after)) = self.shape(x).split_at_checked(axis) else {
            return Err(invalid!("the shape {:?} has no place {axis} for a new axis; count from 0", self.shape(x)));
        };
        self.reshape(x, &[before, &[1], after].concat())
    }

    /// Axis `i` of the result is axis `axes[i]` of `x`.
    pub fn transpose(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let from = self.shape(x);
        if axes.len() != from.len() || (0..from.len()).any(|axis| !axes.contains(&axis)) {
            return Err(invalid!("cannot transpose {from:?} by {axes:?}; name each axis once"));
        }
        let permuted = |values: &[usize]| axes.iter().map(|&axis| values[axis]).collect::<Vec<_>>();
        let shape = permuted(from);
        self.gather(x, &shape, offsets(&shape, &permuted(&strides(from))))
    }

    /// Repeats `x` to fill `shape`, by NumPy's rule.
    pub fn broadcast_to(&mut self, x: Value, shape: &[usize]) -> Result<Value> {
        let from = self.shape(x);
        if from == shape {
            return Ok(x);
        }
        if broadcast(from, shape)? != shape {
            return Err(invalid!("cannot broadcast {from:?} to {shape:?}; only axes of length 1 can grow"));
        }
        let mut steps = vec![0; shape.len() - from.len()];
        steps.extend(strides(from).iter().zip(from).map(|(&stride, &length)| if length == 1 { 0 } else { stride }));
        self.gather(x, shape, offsets(shape, &steps))
    }

    /// The given positions along an axis: any slice, reversal or repetition.
    pub fn take(&mut self, x: Value, axis: usize, positions: &[usize]) -> Result<Value> {
        let (_, length, _) = around(self.shape(x), axis)?;
        if let Some(position) = positions.iter().find(|&&position| position >= length) {
            return Err(invalid!("position {position} is outside axis {axis} of {:?}; count from 0", self.shape(x)));
        }
        self.along(x, axis, positions.len(), |i| Some(positions[i]))
    }

    /// Moves each element `shift` places up an axis, cyclically, as `numpy.roll` does.
    pub fn roll(&mut self, x: Value, axis: usize, shift: i64) -> Result<Value> {
        let (_, length, _) = around(self.shape(x), axis)?;
        let shift = shift.rem_euclid(length.max(1) as i64) as usize;
        self.along(x, axis, length, |i| Some((i + length - shift) % length))
    }

    /// Puts `value` before and after the elements along each axis, as often as `widths` says.
    pub fn pad(&mut self, x: Value, widths: &[(usize, usize)], value: f64) -> Result<Value> {
        if widths.len() != self.shape(x).len() {
            return Err(invalid!("cannot pad {:?} by {widths:?}; give a pair for each axis", self.shape(x)));
        }
        let padded = |mut x: Value, (axis, &(before, after)): (usize, &(usize, usize))| {
            let mut shape = self.shape(x).to_vec();
            let value = self.scalar(value);
            let mut parts = Vec::new();
            for width in [before, after] {
                shape[axis] = width;
                parts.push(self.broadcast_to(value, &shape)?);
            }
            if (before, after) != (0, 0) {
                x = self.concat(&[parts[0], x, parts[1]], axis)?;
            }
            Ok(x)
        };
        widths.iter().enumerate().try_fold(x, padded)
    }

    /// Joins tensors along an axis.
    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        let first = parts.first().ok_or_else(|| invalid!("there is nothing to concatenate; give a tensor or more"))?;
        let mut shape = self.shape(*first).to_vec();
        let (outer, _, inner) = around(&shape, axis)?;
        shape[axis] = 0;
        for &part in parts {
            let other = self.shape(part);
            if other.len() != shape.len() || (0..shape.len()).any(|a| a != axis && other[a] != shape[a]) {
                let first = self.shape(*first);
                return Err(invalid!("cannot join {first:?} and {other:?} along axis {axis}; other axes must agree"));
            }
            shape[axis] += other[axis];
        }
        element_count(&shape)?;
        let (mut terms, mut start) = (Vec::new(), 0usize);
        for &part in parts {
            let length = self.shape(part)[axis];
            let source = |i: usize| i.checked_sub(start).filter(|&i| i < length);
            let index = indices((outer, length, inner), shape[axis], source);
            terms.push((part, Map::Select(Selection::new(index, Values::ONE))));
            start += length;
        }
        self.affine(terms, shape)
    }

    /// Gives an axis `length` positions, each a copy of its `source` or zero.
    pub(super) fn along(
        &mut self,
        x: Value,
        axis: usize,
        length: usize,
        source: impl Fn(usize) -> Option<usize>,
    ) -> Result<Value> {
        let mut shape = self.shape(x).to_vec();
        let from = around(&shape, axis)?;
        shape[axis] = length;
        element_count(&shape)?;
        self.gather(x, &shape, indices(from, length, source))
    }
}

fn indices(from: (usize, usize, usize), length: usize, source: impl Fn(usize) -> Option<usize>) -> Vec<u32> {
    let (outer, old, inner) = from;
    let index = |e: usize| source(e / inner % length).map(|i| (e / (inner * length) * old + i) * inner + e % inner);
    (0..outer * length * inner).map(|e| index(e).map_or(PAD, |index| index as u32)).collect()
}

/// The shape that two broadcast to.
pub(super) fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let rank = a.len().max(b.len());
    let length = |shape: &[usize], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis]);
    let axis = |axis| match (length(a, axis), length(b, axis)) {
        (1, n) | (n, 1) => Ok(n),
        (m, n) if m == n => Ok(n),
        _ => Err(invalid!("the shapes {a:?} and {b:?} do not broadcast; from the right, lengths must agree or be 1")),
    };
    let shape = (0..rank).map(axis).collect::<Result<Vec<_>>>()?;
    element_count(&shape)?;
    Ok(shape)
}
