//! General matrices, stored by rows.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Map, PAD, Selection};
use crate::batch::{Lanes, add_scaled};

/// Compressed sparse rows. A row's columns ascend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sparse {
    starts: Vec<usize>,
    columns: Vec<u32>,
    weights: Vec<f64>,
}

impl Sparse {
    /// The map whose rows `fill` lists. Entries in one place add up.
    pub fn collect(rows: usize, mut fill: impl FnMut(usize, &mut Vec<(usize, f64)>)) -> Map {
        let mut sparse = Self { starts: vec![0], columns: Vec::new(), weights: Vec::new() };
        let mut entries = Vec::new();
        for row in 0..rows {
            entries.clear();
            fill(row, &mut entries);
            entries.sort_by_key(|entry| entry.0);
            for same in entries.chunk_by(|a, b| a.0 == b.0) {
                let weight: f64 = same.iter().map(|entry| entry.1).sum();
                if weight != 0.0 {
                    sparse.columns.push(same[0].0 as u32);
                    sparse.weights.push(weight);
                }
            }
            sparse.starts.push(sparse.columns.len());
        }
        if sparse.starts.windows(2).any(|row| row[1] - row[0] > 1) {
            return Map::Sparse(Arc::new(sparse));
        }
        let only = |row| sparse.row(row).next();
        let spare = sparse.weights.first().copied().unwrap_or(0.0);
        let index = (0..rows).map(|row| only(row).map_or(PAD, |entry| entry.0 as u32)).collect();
        Map::Select(Selection::new(index, (0..rows).map(|row| only(row).map_or(spare, |entry| entry.1)).collect()))
    }

    /// Whether stored data makes a matrix with at most this many columns.
    pub fn is_well_formed(&self, columns: usize) -> bool {
        (self.starts.first(), self.starts.last()) == (Some(&0), Some(&self.columns.len()))
            && self.starts.is_sorted()
            && self.weights.len() == self.columns.len()
            && self.weights.iter().all(|weight| weight.is_finite())
            && self.columns.iter().all(|&column| (column as usize) < columns)
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn entries(&self) -> usize {
        self.columns.len()
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let range = self.starts[row]..self.starts[row + 1];
        self.columns[range.clone()].iter().zip(&self.weights[range]).map(|(&column, &weight)| (column as usize, weight))
    }

    pub fn entry(&self, row: usize, column: usize) -> f64 {
        let start = self.starts[row];
        let found = self.columns[start..self.starts[row + 1]].binary_search(&(column as u32));
        found.map_or(0.0, |index| self.weights[start + index])
    }

    pub fn accumulate(&self, x: &[Lanes], sum: &mut [Lanes]) {
        for (row, sum) in sum.iter_mut().enumerate() {
            self.row(row).for_each(|(column, weight)| add_scaled(sum, weight, &x[column]));
        }
    }
}
