//! Trailing steps without weights, which the client applies to a decrypted result.

use serde::{Deserialize, Serialize};

use crate::array::{Array, around};
use crate::error::{Result, invalid};

/// A step that the client applies after decryption.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Finish {
    /// Softmax along an axis.
    Softmax(usize),
    /// The logarithm of softmax along an axis.
    LogSoftmax(usize),
    /// The index of the extreme element along an axis, which is left with length 1.
    Pick {
        /// The axis to search.
        axis: usize,
        /// Whether to find the smallest element, not the largest.
        smallest: bool,
        /// Whether a tie goes to the last element, not the first.
        last: bool,
    },
    /// Replaces each index with that entry of a table.
    Lookup(Vec<f64>),
    /// Changes the shape.
    Reshape(Vec<usize>),
}

impl Finish {
    pub(crate) fn apply(&self, x: &Array) -> Result<Array> {
        let softmax = |row: Vec<f64>, finish: fn(f64) -> f64| {
            let largest = row.iter().copied().fold(f64::MIN, f64::max);
            let log_sum = row.iter().map(|v| (v - largest).exp()).sum::<f64>().ln();
            row.iter().map(|v| finish(v - largest - log_sum)).collect()
        };
        match *self {
            Self::Softmax(axis) => along(x, axis, |row| softmax(row, f64::exp)),
            Self::LogSoftmax(axis) => along(x, axis, |row| softmax(row, |v| v)),
            Self::Pick { axis, smallest, last } => along(x, axis, |row| {
                let beats = |a: f64, b: f64| if a == b { last } else { (a < b) == smallest };
                vec![(0..row.len()).fold(0, |best, i| if beats(row[i], row[best]) { i } else { best }) as f64]
            }),
            Self::Lookup(ref table) => {
                let missing = |index| invalid!("there is no label {index} among {}; list every class", table.len());
                let entries = x.data().iter().map(|&i| table.get(i as usize).copied().ok_or_else(|| missing(i)));
                Array::new(x.shape(), entries.collect::<Result<Vec<_>>>()?)
            }
            Self::Reshape(ref shape) => x.reshape(shape),
        }
    }

    pub(crate) fn apply_all(steps: &[Self], x: Array) -> Result<Array> {
        steps.iter().try_fold(x, |x, step| step.apply(&x))
    }
}

fn along(x: &Array, axis: usize, f: impl Fn(Vec<f64>) -> Vec<f64>) -> Result<Array> {
    let (outer, length, inner) = around(x.shape(), axis)?;
    let row = |r: usize| (0..length).map(|i| x.data()[(r / inner * length + i) * inner + r % inner]).collect();
    let rows: Vec<Vec<f64>> = (0..outer * inner).map(|r| f(row(r))).collect();
    let mut shape = x.shape().to_vec();
    let length = rows.first().map_or(0, Vec::len);
    shape[axis] = length;
    let element = |e: usize| rows[e / (length * inner) * inner + e % inner][e / inner % length];
    Array::new(&shape, (0..outer * length * inner).map(element).collect::<Vec<_>>())
}
