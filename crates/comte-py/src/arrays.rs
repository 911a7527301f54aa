//! Arrays cross as a shape and the bytes of their doubles, since Python 3.10's stable ABI has no buffers.

use comte::Array;
use comte::ckks::Complex;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyByteArray;

use crate::calls::raise;

#[derive(FromPyObject)]
pub enum Elements {
    Numbers(PyBackedBytes),
    /// `None` is a missing value.
    Texts(Vec<Option<String>>),
}

pub type Given = (Vec<usize>, Elements);
pub type Returned = (Vec<usize>, Py<PyByteArray>);

pub fn reals(bytes: &[u8]) -> Vec<f64> {
    bytes.as_chunks().0.iter().map(|&word| f64::from_ne_bytes(word)).collect()
}

pub fn indices(bytes: &[u8]) -> Vec<usize> {
    bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word)).collect()
}

pub fn complexes(bytes: &[u8]) -> Vec<Complex> {
    reals(bytes).as_chunks().0.iter().map(|&[re, im]| Complex::new(re, im)).collect()
}

pub fn take((shape, elements): &Given) -> PyResult<Array> {
    let array = match elements {
        Elements::Numbers(bytes) => Array::new(shape, reals(bytes)),
        Elements::Texts(cells) => Array::of_text(shape, &cells.iter().map(Option::as_deref).collect::<Vec<_>>()),
    };
    array.map_err(raise)
}

pub fn take_all(arrays: &[Given]) -> PyResult<Vec<Array>> {
    arrays.iter().map(take).collect()
}

pub fn give(py: Python<'_>, shape: &[usize], values: &[f64]) -> Returned {
    let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_ne_bytes()).collect();
    (shape.to_vec(), PyByteArray::new(py, &bytes).unbind())
}

pub fn give_all(py: Python<'_>, arrays: &[Array]) -> Vec<Returned> {
    arrays.iter().map(|array| give(py, array.shape(), array.data())).collect()
}
