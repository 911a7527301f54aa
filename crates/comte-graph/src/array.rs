//! Plain row-major arrays.

use std::borrow::Cow;
use std::sync::Arc;

use crate::{Result, View, invalid};

/// A plain row-major array. Cloning shares the data.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    shape: Vec<usize>,
    data: Arc<[f64]>,
    texts: Option<Arc<[String]>>,
}

impl Array {
    /// Fails unless `data` has exactly the elements of `shape`.
    pub fn new(shape: &[usize], data: impl Into<Arc<[f64]>>) -> Result<Self> {
        let data = data.into();
        if shape.iter().try_fold(1usize, |count, &n| count.checked_mul(n)) != Some(data.len()) {
            return Err(invalid!("{} values do not fill the shape {shape:?}; give one for each element", data.len()));
        }
        Ok(Self { shape: shape.to_vec(), data, texts: None })
    }

    /// An array of text, which only steps on the client can take. `None` is a missing value.
    pub fn of_text(shape: &[usize], cells: impl IntoIterator<Item = Option<String>>) -> Result<Self> {
        let mut texts = Vec::new();
        let mut place = |text| {
            texts.push(text);
            (texts.len() - 1) as f64
        };
        let places: Vec<f64> = cells.into_iter().map(|cell| cell.map_or(f64::NAN, &mut place)).collect();
        Ok(Self { texts: Some(texts.into()), ..Self::new(shape, places)? })
    }

    /// For an array of text, the list in which its elements are places. A missing element is NaN.
    pub fn texts(&self) -> Option<&[String]> {
        self.texts.as_deref()
    }

    /// An array with no axes.
    pub fn scalar(value: f64) -> Self {
        Self { shape: Vec::new(), data: [value].into(), texts: None }
    }

    /// An array with one axis.
    pub fn vector(values: Vec<f64>) -> Self {
        Self { shape: vec![values.len()], data: values.into(), texts: None }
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
        Ok(Self { texts: self.texts.clone(), ..Self::new(shape, self.data.clone())? })
    }
}
