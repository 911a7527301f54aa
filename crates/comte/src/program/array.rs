//! Plain arrays.

use crate::Result;

/// A plain array of any shape, last axis fastest. Clones share the data.
#[derive(Clone, PartialEq)]
pub struct Array(pub(crate) comte_graph::Array);

impl Array {
    /// Fails unless `data` has exactly the elements of `shape`.
    pub fn new(shape: &[usize], data: impl Into<Vec<f64>>) -> Result<Self> {
        Ok(Self(comte_graph::Array::new(shape, data.into())?))
    }

    /// An array of text, for an input that [`Port::is_text`](super::Port::is_text). `None` is a missing value, as NaN
    /// is among numbers.
    pub fn of_text(shape: &[usize], cells: &[Option<&str>]) -> Result<Self> {
        Ok(Self(comte_graph::Array::of_text(shape, cells.iter().map(|cell| cell.map(String::from)))?))
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The elements. Those of an array of text have no meaning.
    pub fn data(&self) -> &[f64] {
        self.0.data()
    }

    /// The same elements under another shape.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        Ok(Self(self.0.reshape(shape)?))
    }

    pub(crate) fn unwrap_all(arrays: &[Self]) -> Vec<comte_graph::Array> {
        arrays.iter().map(|array| array.0.clone()).collect()
    }

    pub(crate) fn wrap_all(arrays: comte_graph::Result<Vec<comte_graph::Array>>) -> Result<Vec<Self>> {
        Ok(arrays?.into_iter().map(Self).collect())
    }
}

/// An array with no axes.
impl From<f64> for Array {
    fn from(value: f64) -> Self {
        Self(comte_graph::Array::scalar(value))
    }
}

/// An array with one axis.
impl From<Vec<f64>> for Array {
    fn from(values: Vec<f64>) -> Self {
        Self(comte_graph::Array::vector(values))
    }
}

impl<const N: usize> From<[f64; N]> for Array {
    fn from(values: [f64; N]) -> Self {
        values.to_vec().into()
    }
}

impl std::fmt::Debug for Array {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}
