//! Maps with at most one entry in a row.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::array::Values;
use crate::batch::{Lanes, add_scaled};

/// The index of no element: gathering it gives zero.
pub const PAD: u32 = u32::MAX;

/// `out[row] = scale[row] * in[index[row]]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Selection {
    pub rows: usize,
    /// `None` stands for 0, 1, 2 ...
    pub index: Option<Arc<[u32]>>,
    pub scale: Values,
}

impl Selection {
    pub fn diagonal(rows: usize, scale: Values) -> Self {
        Self { rows, index: None, scale }
    }

    pub fn new(index: Vec<u32>, scale: Values) -> Self {
        let in_order = index.iter().enumerate().all(|(row, &column)| row == column as usize);
        Self { rows: index.len(), index: (!in_order).then(|| index.into()), scale }
    }

    #[inline(always)]
    pub fn source(&self, row: usize) -> Option<usize> {
        match &self.index {
            None => Some(row),
            Some(index) => (index[row] != PAD).then_some(index[row] as usize),
        }
    }

    /// The column and weight of a row's entry, unless it is zero.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<(usize, f64)> {
        Some((self.source(row)?, self.scale.at(row))).filter(|entry| entry.1 != 0.0)
    }

    pub fn after(&self, inner: &Self) -> Self {
        if self.index.is_none() && self.rows == inner.rows {
            return Self { scale: self.scale.zip(&inner.scale, |a, b| a * b), ..inner.clone() };
        }
        let column = |row| self.source(row).and_then(|middle| inner.source(middle)).map_or(PAD, |column| column as u32);
        let scale = |row| self.scale.at(row) * inner.scale.at(self.source(row).unwrap_or(0));
        Self::new((0..self.rows).map(column).collect(), (0..self.rows).map(scale).collect())
    }

    pub fn repeated(&self, count: usize, columns: usize) -> Self {
        let column =
            |row: usize| self.source(row % self.rows).map_or(PAD, |column| (row / self.rows * columns + column) as u32);
        Self::new((0..count * self.rows).map(column).collect(), self.scale.repeated(count))
    }

    pub fn is_injective(&self) -> bool {
        let mut columns: Vec<usize> = (0..self.rows).filter_map(|row| self.source(row)).collect();
        columns.sort_unstable();
        columns.windows(2).all(|pair| pair[0] != pair[1])
    }

    /// The row that picks each column, or [`PAD`].
    pub fn inverse(&self, columns: usize) -> Vec<u32> {
        let mut inverse = vec![PAD; columns];
        for row in 0..self.rows {
            if let Some(column) = self.source(row) {
                inverse[column] = row as u32;
            }
        }
        inverse
    }

    pub fn accumulate(&self, x: &[Lanes], sum: &mut [Lanes]) {
        for (row, sum) in sum.iter_mut().enumerate() {
            if let Some((column, weight)) = self.get(row) {
                add_scaled(sum, weight, &x[column]);
            }
        }
    }
}
