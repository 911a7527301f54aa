//! Recognition takes a very negative number before a softmax for a mask. It may be a bias that large scores make up for, so
//! the recognised graph is compared with the model.

use comte_graph::{Array, Graph, Interval, Op, Result};

use super::samples;
use crate::analysis::Samples;
use crate::program::InputSpec;

/// The most inputs that are tried. A large graph gets fewer, so that they make about this many elements in all.
const MOST_TRIALS: usize = 16;
const ELEMENTS: usize = 1 << 24;

/// The share of an output's size by which recognition may move it. Constants such as GELU's come rounded to 32 bits.
const TOLERANCE: f64 = 1e-5;

/// Whether the masks of a recognised graph leave its results as the model's, on samples or else within the bounds.
pub(super) fn are_sound(model: &Graph, recognised: &Graph, inputs: &[InputSpec], given: &[Vec<Array>]) -> Result<bool> {
    let is_masked =
        |value| matches!(*recognised.op(value), Op::Softmax { input, .. } if !recognised.masked(input).kept.is_empty());
    if !recognised.live().any(is_masked) {
        return Ok(true);
    }
    let elements: usize = model.live().map(|value| model.shape(value).iter().product::<usize>()).sum();
    let count = (ELEMENTS / elements).clamp(1, MOST_TRIALS);
    let trials: Vec<Vec<Array>> = match given {
        [] => within_bounds(inputs, count)?,
        _ => given.iter().take(count).map(|sample| samples::normalised(inputs, sample)).collect(),
    };
    let [exact, found] = [model.evaluate_many(&trials)?, recognised.evaluate_many(&trials)?];
    Ok(exact.iter().flatten().zip(found.iter().flatten()).all(|(exact, found)| !differ(exact.data(), found.data())))
}

fn within_bounds(inputs: &[InputSpec], count: usize) -> Result<Vec<Vec<Array>>> {
    let drawn = Samples::random(&samples::random_inputs(inputs), 1, count).batches;
    let arrays = |sample: Vec<Vec<f64>>| {
        inputs.iter().zip(sample).map(|(input, values)| Array::new(&input.shape, values)).collect()
    };
    drawn.into_iter().map(arrays).collect()
}

/// A row that is wholly masked gives NaN, which is dealt with later and is no difference here.
fn differ(exact: &[f64], found: &[f64]) -> bool {
    let tolerance = TOLERANCE * Interval::of(exact.iter().copied()).magnitude();
    exact.iter().zip(found).any(|(exact, found)| (exact - found).abs() > tolerance)
}
