//! Saving and loading.

mod container;
mod exercise;
mod fixtures;
mod mutant;
mod mutation;
mod programs;
mod refusals;
mod saving;
mod version_2;

use crate::programs::assert_refused;

#[track_caller]
fn assert_close(values: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(values.len(), expected.len());
    assert!(values.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance), "{values:?} is not {expected:?}");
}
