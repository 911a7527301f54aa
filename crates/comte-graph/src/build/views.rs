//! Operations that only move elements.

use crate::shape::{around, broadcast, element_count, with_length};
use crate::{Graph, Op, PAD, Result, Value, View, invalid};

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
        self.view(x, View::listed(size, indices), shape.to_vec())
    }

    /// The same elements under another shape.
    pub fn reshape(&mut self, x: Value, shape: &[usize]) -> Result<Value> {
        if element_count(shape)? != self.size(x) {
            return Err(invalid!("cannot reshape {:?} to {shape:?}; the element counts must agree", self.shape(x)));
        }
        self.view(x, View::identity(self.size(x)), shape.to_vec())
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
        self.view(x, View::transposition(from, axes), axes.iter().map(|&axis| from[axis]).collect())
    }

    /// Repeats `x` to fill `shape`, by NumPy's rule.
    pub fn broadcast_to(&mut self, x: Value, shape: &[usize]) -> Result<Value> {
        let from = self.shape(x);
        if broadcast(from, shape)? != shape {
            return Err(invalid!("cannot broadcast {from:?} to {shape:?}; only axes of length 1 can grow"));
        }
        self.view(x, View::broadcast(from, shape), shape.to_vec())
    }

    /// The given positions along an axis: any slice, reversal or repetition.
    pub fn take(&mut self, x: Value, axis: usize, positions: &[usize]) -> Result<Value> {
        self.spread(x, axis, positions.iter().copied().map(Some))
    }

    /// Gives an axis a position for each of `sources`, which holds a copy of that position or zeros.
    pub fn spread(
        &mut self,
        x: Value,
        axis: usize,
        sources: impl ExactSizeIterator<Item = Option<usize>>,
    ) -> Result<Value> {
        let from = self.shape(x);
        let (_, length, _) = around(from, axis)?;
        let shape = with_length(from, axis, sources.len());
        let positions = sources.map(|source| match source {
            None => Ok(PAD),
            Some(position) if position < length => Ok(position as u32),
            Some(position) => Err(invalid!("position {position} is outside axis {axis} of {from:?}; count from 0")),
        });
        let view = View::along(from, axis, positions.collect::<Result<_>>()?);
        self.view(x, view, shape)
    }

    /// Moves each element `shift` places up an axis, cyclically, as `numpy.roll` does.
    pub fn roll(&mut self, x: Value, axis: usize, shift: i64) -> Result<Value> {
        let (_, length, _) = around(self.shape(x), axis)?;
        let shift = shift.rem_euclid(length.max(1) as i64) as usize;
        self.spread(x, axis, (0..length).map(|i| Some((i + length - shift) % length)))
    }

    /// Puts `value` before and after the elements along each axis, as often as `widths` says.
    pub fn pad(&mut self, mut x: Value, widths: &[(usize, usize)], value: f64) -> Result<Value> {
        if widths.len() != self.shape(x).len() {
            return Err(invalid!("cannot pad {:?} by {widths:?}; give a pair for each axis", self.shape(x)));
        }
        let filling = self.scalar(value);
        for (axis, &(before, after)) in widths.iter().enumerate().filter(|(_, width)| **width != (0, 0)) {
            let shape = self.shape(x).to_vec();
            let before = self.broadcast_to(filling, &with_length(&shape, axis, before))?;
            let after = self.broadcast_to(filling, &with_length(&shape, axis, after))?;
            x = self.concat(&[before, x, after], axis)?;
        }
        Ok(x)
    }

    /// Joins tensors along an axis.
    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        let first = parts.first().ok_or_else(|| invalid!("there is nothing to concatenate; give a tensor or more"))?;
        let first = self.shape(*first);
        around(first, axis)?;
        let mut shape = with_length(first, axis, 0);
        for &part in parts {
            let other = self.shape(part);
            if other.len() != shape.len() || (0..shape.len()).any(|a| a != axis && other[a] != shape[a]) {
                return Err(invalid!("cannot join {first:?} and {other:?} along axis {axis}; other axes must agree"));
            }
            shape[axis] += other[axis];
        }
        let parts = parts.iter().copied().filter(|&part| self.size(part) > 0).collect();
        self.push(Op::Concatenate { parts, axis }, shape)
    }

    pub(crate) fn view(&mut self, input: Value, view: View, shape: Vec<usize>) -> Result<Value> {
        if view.is_identity() && shape == self.shape(input) {
            return Ok(input);
        }
        self.push(Op::View { input, view }, shape)
    }
}
