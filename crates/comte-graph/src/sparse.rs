//! Plain matrices with few entries in each row.

use crate::graph::check_finite;
use crate::{Result, invalid};

/// A plain matrix, as the columns and weights of each row's entries. Entries in one place add up.
#[derive(Clone, Debug, PartialEq)]
pub struct SparseMatrix {
    width: usize,
    rows: Vec<Vec<(usize, f64)>>,
}

impl SparseMatrix {
    /// Fails unless it has a column, and each entry is finite and in one of its `width` columns.
    pub fn new(width: usize, rows: Vec<Vec<(usize, f64)>>) -> Result<Self> {
        if width == 0 || rows.iter().flatten().any(|&(column, _)| column >= width) {
            return Err(invalid!("an entry is outside a matrix of {width} columns; columns count from 0"));
        }
        rows.iter().flatten().try_for_each(|&(_, weight)| check_finite(&[weight]))?;
        Ok(Self { width, rows })
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The entries of each row.
    pub fn rows(&self) -> &[Vec<(usize, f64)>] {
        &self.rows
    }

    /// The products with several vectors, which lie one after another.
    pub(crate) fn apply(&self, vectors: &[f64]) -> Vec<f64> {
        let dot = |row: &[(usize, f64)], x: &[f64]| row.iter().map(|&(column, weight)| weight * x[column]).sum();
        vectors.chunks(self.width).flat_map(|x| self.rows.iter().map(move |row| dot(row, x))).collect()
    }
}
