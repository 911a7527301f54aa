//! Trailing steps without weights, which the client applies to a decrypted result.

use crate::shape::{around, element_count, map_rows};
use crate::{Array, Pairwise, Result, invalid};

/// A step that the client applies after decryption.
#[derive(Clone, Debug, PartialEq)]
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
    /// The indices that sort each row along an axis, smallest first. Equal elements keep their order.
    Order(usize),
    /// Replaces each index with that entry of a table.
    Lookup(Vec<f64>),
    /// Changes the shape.
    Reshape(Vec<usize>),
    /// Along the last axis, raises to the largest element those that are within this of it, so that noise breaks no tie.
    Tie(f64),
    /// Along the last axis, turns a score for each pair of classes into one for each class.
    Pairwise(Pairwise),
    /// The square root, or zero where noise has made an element negative.
    Root,
    /// The logarithm of the sigmoid.
    LogSigmoid,
}

impl Finish {
    pub(crate) fn apply(&self, x: &Array) -> Result<Array> {
        let softmax = |row: Vec<f64>, finish: fn(f64) -> f64| {
            let largest = row.iter().copied().fold(f64::MIN, f64::max);
            let log_sum = row.iter().map(|v| (v - largest).exp()).sum::<f64>().ln();
            row.iter().map(|v| finish(v - largest - log_sum)).collect()
        };
        match *self {
            Self::Softmax(axis) => map_rows(x, axis, |row| softmax(row, f64::exp)),
            Self::LogSoftmax(axis) => map_rows(x, axis, |row| softmax(row, |v| v)),
            Self::Pick { axis, smallest, last } => map_rows(x, axis, |row| {
                let beats = |a: f64, b: f64| if a == b { last } else { (a < b) == smallest };
                vec![(0..row.len()).fold(0, |best, i| if beats(row[i], row[best]) { i } else { best }) as f64]
            }),
            Self::Order(axis) => map_rows(x, axis, |row| {
                let mut indices: Vec<usize> = (0..row.len()).collect();
                // Adding zero makes the two zeros one.
                indices.sort_by(|&a, &b| (row[a] + 0.0).total_cmp(&(row[b] + 0.0)));
                indices.into_iter().map(|index| index as f64).collect()
            }),
            Self::Lookup(ref table) => {
                let missing = |index| invalid!("there is no label {index} among {}; list every class", table.len());
                let entries = x.data().iter().map(|&i| table.get(i as usize).copied().ok_or_else(|| missing(i)));
                Array::new(x.shape(), entries.collect::<Result<Vec<_>>>()?)
            }
            Self::Reshape(ref shape) => x.reshape(shape),
            Self::Root => each(x, |v| v.max(0.0).sqrt()),
            Self::LogSigmoid => each(x, |v| v.min(0.0) - (-v.abs()).exp().ln_1p()),
            Self::Tie(tolerance) => map_rows(x, x.shape().len().saturating_sub(1), |row| {
                let largest = row.iter().copied().fold(f64::MIN, f64::max);
                row.iter().map(|&v| if largest - v <= tolerance { largest } else { v }).collect()
            }),
            Self::Pairwise(kind) => {
                let classes = paired_classes(x.shape())?;
                map_rows(x, x.shape().len() - 1, |row| kind.apply(&row, classes))
            }
        }
    }

    /// The shape that the steps make of a tensor's, without computing anything.
    pub fn shape_after(steps: &[Self], shape: &[usize]) -> Result<Vec<usize>> {
        let mut shape = shape.to_vec();
        for step in steps {
            match step {
                Self::Softmax(axis) | Self::LogSoftmax(axis) | Self::Order(axis) => _ = around(&shape, *axis)?,
                Self::Pick { axis, .. } => {
                    around(&shape, *axis)?;
                    shape[*axis] = 1;
                }
                Self::Lookup(table) if table.is_empty() => {
                    return Err(invalid!("there is no label to pick; list every class"));
                }
                Self::Lookup(_) | Self::Root | Self::LogSigmoid => {}
                Self::Tie(_) => _ = around(&shape, shape.len().saturating_sub(1))?,
                Self::Pairwise(_) => {
                    let classes = paired_classes(&shape)?;
                    shape.pop();
                    shape.push(classes);
                }
                Self::Reshape(other) if element_count(other)? == element_count(&shape)? => shape.clone_from(other),
                Self::Reshape(other) => {
                    return Err(invalid!("cannot reshape {shape:?} to {other:?}; the element counts must agree"));
                }
            }
        }
        Ok(shape)
    }

    /// Applies the steps in order.
    pub fn apply_all(steps: &[Self], x: Array) -> Result<Array> {
        steps.iter().try_fold(x, |x, step| step.apply(&x))
    }
}

fn each(x: &Array, function: fn(f64) -> f64) -> Result<Array> {
    Array::new(x.shape(), x.data().iter().copied().map(function).collect::<Vec<_>>())
}

/// The classes whose pairs lie along the last axis.
fn paired_classes(shape: &[usize]) -> Result<usize> {
    let classes = shape.last().and_then(|&pairs| Pairwise::classes(pairs));
    classes
        .ok_or_else(|| invalid!("the shape {shape:?} does not end in the pairs of some classes; give a score for each"))
}
