//! Plain row-major arrays.

use std::borrow::Cow;
use std::sync::Arc;

use crate::{Result, View, invalid};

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

    /// The elements, without copying them.
    pub fn shared(&self) -> Arc<[f64]> {
        self.data.clone()
    }

    /// The elements of its broadcast to a shape, which must be possible.
    pub fn broadcast_to(&self, shape: &[usize]) -> Cow<'_, [f64]> {
        let view = View::broadcast(&self.shape, shape);
        if view.is_identity() { self.data().into() } else { view.gather(&self.data, 1).into() }
    }

    /// The same elements under another shape.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        Self::new(shape, self.data.clone())
    }
}
