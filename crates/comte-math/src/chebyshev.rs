//! Series in the Chebyshev polynomials `T_k(cos t) = cos(k t)`, on `[-1, 1]`.

use std::f64::consts::PI;

/// `sum_k coefficients[k] T_k(x)`, by Clenshaw's recurrence.
pub fn evaluate(coefficients: &[f64], x: f64) -> f64 {
    let (next, after) =
        coefficients.iter().rev().fold((0.0, 0.0), |(next, after), c| (c + 2.0 * x * next - after, next));
    next - x * after
}

/// The series of the given degree that equals `function` at the Chebyshev nodes.
pub fn interpolate(function: impl Fn(f64) -> f64, degree: usize) -> Vec<f64> {
    let count = (degree + 1) as f64;
    let samples: Vec<(f64, f64)> =
        (0..=degree).map(|j| PI * (j as f64 + 0.5) / count).map(|angle| (angle, function(angle.cos()))).collect();
    let coefficient = |k: usize| {
        let sum: f64 = samples.iter().map(|(angle, value)| value * (k as f64 * angle).cos()).sum();
        sum * if k == 0 { 1.0 } else { 2.0 } / count
    };
    (0..=degree).map(coefficient).collect()
}

/// The levels that a series of this degree takes: `ceil(log2(degree + 1))`, and at least one.
pub fn depth(degree: usize) -> usize {
    degree.max(1).ilog2() as usize + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interpolating_a_smooth_function_converges() {
        let series = interpolate(f64::exp, 15);
        assert!([-1.0, -0.3, 0.0, 0.9f64].iter().all(|&x| (evaluate(&series, x) - x.exp()).abs() < 1e-13));
        assert_eq!([0, 1, 2, 3, 4, 127, 128].map(depth), [1, 1, 2, 2, 3, 7, 8]);
    }
}
