//! Fits EvalMod's cosine where it matters: near the integers (Han and Ki, 2020).

use std::f64::consts::TAU;

use comte_math::chebyshev;

/// Overflows up to this get full weight. Each further step, which is thousands of times rarer, gets half as much.
const LIKELY_OVERFLOW: i32 = 12;

/// A least-squares fit with `terms` even Chebyshev terms, and its worst error in the message for likely overflows.
pub(super) fn fit(terms: usize, interval: u32, doublings: usize, ratio_bits: u32) -> (Vec<f64>, f64) {
    let (ratio, turn, reach) = (f64::from(ratio_bits).exp2(), (doublings as f64).exp2(), interval as i32 - 1);
    // Each point: the overflow, x, the cosine, and the gain from an error in it to one in the message.
    let points: Vec<(i32, f64, f64, f64)> = (-reach..=reach)
        .flat_map(|overflow| {
            (-3..=3).map(move |message| (overflow, f64::from(overflow) + f64::from(message) / 3.0 / ratio - 0.25))
        })
        .map(|(overflow, u)| {
            let (sine, cosine) = (TAU * u / turn).sin_cos();
            (overflow, u / f64::from(interval), cosine, turn / sine.abs().max(0.05) * ratio / TAU)
        })
        .collect();
    let weight = |point: &(i32, f64, f64, f64)| point.3 / f64::from((point.0.abs() - LIKELY_OVERFLOW).max(0)).exp2();
    let column =
        |term: usize| points.iter().map(|point| weight(point) * (2.0 * term as f64 * point.1.acos()).cos()).collect();
    let coefficients =
        least_squares((0..terms).map(column).collect(), points.iter().map(|point| weight(point) * point.2).collect());
    let error = |&(_, x, cosine, gain): &(i32, f64, f64, f64)| {
        gain * (chebyshev::evaluate(&coefficients, 2.0 * x * x - 1.0) - cosine).abs()
    };
    let worst = points.iter().filter(|point| point.0.abs() <= LIKELY_OVERFLOW).map(error).fold(0.0, f64::max);
    (coefficients, worst)
}

/// Minimises `|columns x - target|` by modified Gram-Schmidt, which keeps the last digits that normal equations lose.
fn least_squares(mut columns: Vec<Vec<f64>>, target: Vec<f64>) -> Vec<f64> {
    let count = columns.len();
    columns.push(target);
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut projections = vec![vec![0.0; count + 1]; count];
    for (index, row) in projections.iter_mut().enumerate() {
        let (done, rest) = columns.split_at_mut(index + 1);
        let basis = &done[index];
        for (column, projection) in rest.iter_mut().zip(&mut row[index + 1..]) {
            *projection = dot(basis, column) / dot(basis, basis);
            column.iter_mut().zip(basis).for_each(|(value, part)| *value -= *projection * part);
        }
    }
    let mut solution = vec![0.0; count];
    for (index, row) in projections.iter().enumerate().rev() {
        solution[index] = row[count] - dot(&row[index + 1..count], &solution[index + 1..]);
    }
    solution
}
