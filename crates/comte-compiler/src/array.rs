//! Plain row-major arrays, and the index arithmetic of shapes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Result, invalid};

/// The most elements that one tensor may have.
pub const MAX_ELEMENTS: usize = 1 << 28;

/// A plain row-major array. Cloning shares the data.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    shape: Vec<usize>,
    data: Arc<[f64]>,
}

impl Array {
    /// Fails unless `data` has exactly the elements of `shape`.
    pub fn new(shape: &[usize], data: impl Into<Arc<[f64]>>) -> Result<Self> {
        let data = data.into();
        if shape.iter().try_fold(1usize, |count, &n| count.checked_mul(n)) != Some(data.len()) {
            return Err(invalid!("{} values do not fill the shape {shape:?}; give one for each element", data.len()));
        }
        Ok(Self { shape: shape.to_vec(), data })
    }

    /// An array with no axes.
    pub fn scalar(value: f64) -> Self {
        Self { shape: Vec::new(), data: [value].into() }
    }

    /// An array with one axis.
    pub fn vector(values: Vec<f64>) -> Self {
        Self { shape: vec![values.len()], data: values.into() }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, last axis fastest.
    pub fn data(&self) -> &[f64] {
        &self.data
    }

    /// The same elements under another shape.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        Self::new(shape, self.data.clone())
    }
}

/// One number for each element of a tensor, stored once if they are all equal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Values {
    Uniform(f64),
    Each(Arc<[f64]>),
}

impl Values {
    pub const ZERO: Self = Self::Uniform(0.0);
    pub const ONE: Self = Self::Uniform(1.0);

    #[inline(always)]
    pub fn at(&self, element: usize) -> f64 {
        match self {
            Self::Uniform(value) => *value,
            Self::Each(values) => values[element],
        }
    }

    /// The distinct storage: one number, or one for each element.
    pub fn stored(&self) -> &[f64] {
        match self {
            Self::Uniform(value) => std::slice::from_ref(value),
            Self::Each(values) => values,
        }
    }

    pub fn map(&self, f: impl Fn(f64) -> f64) -> Self {
        self.stored().iter().map(|&value| f(value)).collect()
    }

    pub fn zip(&self, other: &Self, f: impl Fn(f64, f64) -> f64) -> Self {
        (0..self.stored().len().max(other.stored().len())).map(|e| f(self.at(e), other.at(e))).collect()
    }

    /// The numbers for `count` tensors, one after another.
    pub fn repeated(&self, count: usize) -> Self {
        match self {
            Self::Uniform(_) => self.clone(),
            Self::Each(values) => Self::Each(values.repeat(count).into()),
        }
    }

    pub fn magnitude(&self) -> f64 {
        self.stored().iter().fold(0.0, |largest, value| value.abs().max(largest))
    }
}

impl FromIterator<f64> for Values {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let values: Vec<f64> = values.into_iter().collect();
        let first = values.first().copied().unwrap_or(0.0);
        if values.iter().all(|&value| value == first) { Self::Uniform(first) } else { Self::Each(values.into()) }
    }
}

/// The number of elements of `shape`, within [`MAX_ELEMENTS`].
pub(crate) fn element_count(shape: &[usize]) -> Result<usize> {
    match shape.iter().try_fold(1usize, |count, &n| count.checked_mul(n.max(1))) {
        Some(count) if count <= MAX_ELEMENTS => Ok(shape.iter().product()),
        _ => Err(invalid!("the shape {shape:?} exceeds the limit of {MAX_ELEMENTS} elements a tensor; split the data")),
    }
}

/// The row-major distance between neighbours along each axis.
pub(crate) fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// The sum of coordinate times stride, for each element of `shape` in row-major order.
pub(crate) fn offsets(shape: &[usize], strides: &[usize]) -> Vec<u32> {
    shape.iter().zip(strides).fold(vec![0], |outer, (&length, &stride)| {
        outer.iter().flat_map(|&base| (0..length).map(move |i| base + (i * stride) as u32)).collect()
    })
}

/// The coordinates of a row-major element, for messages.
pub(crate) fn coordinates(shape: &[usize], element: usize) -> Vec<usize> {
    strides(shape).iter().zip(shape).map(|(stride, length)| element / stride % length).collect()
}

/// The elements before, along and after `axis`.
pub(crate) fn around(shape: &[usize], axis: usize) -> Result<(usize, usize, usize)> {
    match shape.get(axis) {
        Some(&length) => Ok((shape[..axis].iter().product(), length, shape[axis + 1..].iter().product())),
        None => Err(invalid!("the shape {shape:?} has no axis {axis}; axes count from 0")),
    }
}
