//! Fitting Chebyshev series on `[-1, 1]`: by least squares under any weight, and by Remez's exchange for the least
//! worst error.

use std::f64::consts::PI;

use crate::chebyshev;

/// The Chebyshev nodes, on which sums integrate against the measure `dx / sqrt(1 - x^2)`.
pub struct Grid {
    /// `cos(i pi / 2n)` over a whole turn, for `n` nodes.
    cosines: Vec<f64>,
}

impl Grid {
    /// A grid of `count` nodes, rounded up to a power of two.
    pub fn new(count: usize) -> Self {
        let turn = 4 * count.next_power_of_two();
        Self { cosines: (0..turn).map(|i| (2.0 * PI * i as f64 / turn as f64).cos()).collect() }
    }

    /// The nodes, from 1 down to -1.
    pub fn nodes(&self) -> impl Iterator<Item = f64> {
        self.cosines[..self.cosines.len() / 2].iter().copied().skip(1).step_by(2)
    }

    /// The series nearest to `values` at the nodes. It is within a small factor of the minimax one.
    pub fn project(&self, values: &[f64], degree: usize) -> Vec<f64> {
        (0..=degree).map(|k| self.moment(values, k) * if k == 0 { 1.0 } else { 2.0 } / values.len() as f64).collect()
    }

    /// The series with the least sum of `weights` times squared error. Weights must be positive.
    pub fn least_squares(&self, values: &[f64], weights: &[f64], degree: usize) -> Vec<f64> {
        // T_j T_k = (T_(j+k) + T_|j-k|) / 2, so the weight's moments give the whole Gram matrix.
        let moments: Vec<f64> = (0..=2 * degree).map(|k| self.moment(weights, k)).collect();
        let weighted: Vec<f64> = values.iter().zip(weights).map(|(value, weight)| value * weight).collect();
        let equation = |j: usize| {
            let gram = (0..=degree).map(|k| (moments[j + k] + moments[j.abs_diff(k)]) / 2.0);
            gram.chain([self.moment(&weighted, j)]).collect()
        };
        solve((0..=degree).map(equation).collect())
    }

    /// `values` less the series, at each node.
    pub fn residuals(&self, values: &[f64], series: &[f64]) -> Vec<f64> {
        values.iter().enumerate().map(|(j, value)| value - self.dot(series, 0, 2 * j + 1)).collect()
    }

    /// The sum over the nodes of `values` times `T_k`.
    fn moment(&self, values: &[f64], k: usize) -> f64 {
        self.dot(values, k, 2 * k)
    }

    fn dot(&self, values: &[f64], start: usize, step: usize) -> f64 {
        let mask = self.cosines.len() - 1;
        let term = |i: usize, value: f64| value * self.cosines[(start + i * step) & mask];
        // Four sums, so that no addition waits for the one before it.
        let (fours, rest) = values.as_chunks::<4>();
        let add =
            |sums: [f64; 4], (i, four): (usize, &[f64; 4])| std::array::from_fn(|j| sums[j] + term(4 * i + j, four[j]));
        let sums = fours.iter().enumerate().fold([0.0; 4], add);
        sums.into_iter().chain(rest.iter().enumerate().map(|(j, &value)| term(4 * fours.len() + j, value))).sum()
    }
}

/// The series nearest to `function` on `[start, 1]` in the worst case, among those whose terms all have the parity of
/// `degree`, and that worst error. `start` is at least zero, and above it for an odd degree.
pub fn minimax(function: impl Fn(f64) -> f64, start: f64, degree: usize) -> (Vec<f64>, f64) {
    let terms: Vec<usize> = (degree % 2..=degree).step_by(2).collect();
    let count = terms.len();
    // The series is a polynomial in x^2, times x if odd: begin from the Chebyshev extrema in that variable.
    let extremum = |j: usize| start.hypot((1.0 - start * start).sqrt() * (PI * j as f64 / (2 * count) as f64).sin());
    let mut reference: Vec<f64> = (0..=count).map(|j| extremum(j).min(1.0)).collect();
    let mut best = (Vec::new(), f64::INFINITY);
    for _ in 0..40 {
        let equation = |(j, &x): (usize, &f64)| {
            let basis = terms.iter().map(|&k| (k as f64 * x.acos()).cos());
            basis.chain([alternating(j), function(x)]).collect()
        };
        let solution = solve(reference.iter().enumerate().map(equation).collect());
        let mut series = vec![0.0; degree + 1];
        terms.iter().zip(&solution).for_each(|(&k, &coefficient)| series[k] = coefficient);
        let level = solution[count];
        let error =
            |j: usize, x: f64| (function(x) - chebyshev::evaluate(&series, x)) * alternating(j) * level.signum();
        let roots = reference.windows(2).enumerate().map(|(j, pair)| bisect(|x| error(j, x) > 0.0, pair[0], pair[1]));
        let fences: Vec<f64> = [start].into_iter().chain(roots).chain([1.0]).collect();
        reference = fences.windows(2).enumerate().map(|(j, pair)| summit(|x| error(j, x), pair[0], pair[1])).collect();
        let worst = reference.iter().enumerate().map(|(j, &x)| error(j, x).abs()).fold(0.0, f64::max);
        if worst < best.1 {
            best = (series, worst);
        }
        // The true optimum lies between the two. Near 1, it is the distance from 1 that counts.
        if worst - level.abs() <= 1e-4 * worst.min((1.0 - worst).abs()) + 1e-14 {
            break;
        }
    }
    best
}

/// The series with the least sum of squared coefficients that passes through some points, among those whose terms all have
/// the parity of `degree`. The points are distinct, not below zero, and no more than the terms.
pub fn gentlest_interpolant(points: &[(f64, f64)], degree: usize) -> Vec<f64> {
    let basis =
        |x: f64| (0..=degree).map(|k| if k % 2 == degree % 2 { (k as f64 * x.acos()).cos() } else { 0.0 }).collect();
    let rows: Vec<Vec<f64>> = points.iter().map(|&(x, _)| basis(x)).collect();
    let equations = rows.iter().zip(points).map(|(row, &(_, value))| {
        let products = rows.iter().map(|other| row.iter().zip(other).map(|(a, b)| a * b).sum());
        products.chain([value]).collect()
    });
    let weights = solve(equations.collect());
    (0..=degree).map(|k| rows.iter().zip(&weights).map(|(row, weight)| row[k] * weight).sum()).collect()
}

fn alternating(j: usize) -> f64 {
    if j.is_multiple_of(2) { 1.0 } else { -1.0 }
}

/// Where `holds` stops holding, between `low` and `high`.
pub(crate) fn bisect(holds: impl Fn(f64) -> bool, mut low: f64, mut high: f64) -> f64 {
    for _ in 0..14 {
        let middle = (low + high) / 2.0;
        *(if holds(middle) { &mut low } else { &mut high }) = middle;
    }
    (low + high) / 2.0
}

/// Where a function with one peak is highest, by golden-section search.
pub(crate) fn summit(height: impl Fn(f64) -> f64, start: f64, end: f64) -> f64 {
    let ratio = (5f64.sqrt() - 1.0) / 2.0;
    let probe = |x: f64| (x, height(x));
    // `top` stays at the golden section nearer to `near`.
    let (mut near, mut far) = (start, end);
    let mut top = probe(far + ratio * (near - far));
    for _ in 0..32 {
        let other = probe(near + ratio * (far - near));
        (near, far, top) = if other.1 > top.1 { (top.0, far, other) } else { (other.0, near, top) };
    }
    [probe(start), probe(end)].into_iter().fold(top, |top, end| if end.1 > top.1 { end } else { top }).0
}

/// Solves a square system by Gaussian elimination. Each equation ends with its right-hand side.
fn solve(mut equations: Vec<Vec<f64>>) -> Vec<f64> {
    let size = equations.len();
    for column in 0..size {
        let pivot = (column..size).max_by(|&a, &b| equations[a][column].abs().total_cmp(&equations[b][column].abs()));
        equations.swap(column, pivot.unwrap_or(column));
        let (done, rest) = equations.split_at_mut(column + 1);
        let pivot = &done[column][column..];
        for equation in rest {
            let factor = equation[column] / pivot[0];
            equation[column..].iter_mut().zip(pivot).for_each(|(entry, above)| *entry -= factor * above);
        }
    }
    let mut solution = vec![0.0; size];
    for (row, equation) in equations.iter().enumerate().rev() {
        let known: f64 = (row + 1..size).map(|column| equation[column] * solution[column]).sum();
        solution[row] = (equation[size] - known) / equation[row];
    }
    solution
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn minimax_of_abs_meets_bernsteins_constant() {
        for degree in [30, 254] {
            let (series, error) = minimax(|x| x, 0.0, degree);
            assert!((error * degree as f64 - 0.2802).abs() < 1e-3, "{error}");
            let at = |i: i32| f64::from(i) / 5e3;
            assert!((-5000..=5000).all(|i| (chebyshev::evaluate(&series, at(i)) - at(i).abs()).abs() < 1.001 * error));
        }
    }

    #[test]
    fn weight_moves_the_error_elsewhere() {
        let grid = Grid::new(256);
        let values: Vec<f64> = grid.nodes().map(f64::abs).collect();
        let weights: Vec<f64> = grid.nodes().map(|x| if x.abs() < 0.1 { 1.0 } else { 1e-3 }).collect();
        let at_kink = |series: Vec<f64>| chebyshev::evaluate(&series, 0.0).abs();
        assert!(at_kink(grid.least_squares(&values, &weights, 31)) < 0.7 * at_kink(grid.project(&values, 31)));
        let uniform = grid.least_squares(&values, &vec![1.0; 256], 31);
        assert!(uniform.iter().zip(grid.project(&values, 31)).all(|(a, b)| (a - b).abs() < 1e-12));
    }
}
