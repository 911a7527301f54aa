//! Polynomials for piecewise-linear functions that are best where each channel's samples lie: least squares, weighted
//! by its histogram.

use comte_graph::{Corner, Function, Interval, PiecewiseLinear};
use comte_math::fit::Grid;
use rayon::prelude::*;

use crate::analysis::{Distribution, Histogram};
use crate::stage::Polynomial;

/// The share of a fit's weight that is spread over its whole interval, to keep it tame where no sample fell.
const BACKGROUND: f64 = 0.01;

/// The channels that are fitted in order to estimate the error of all of them.
const ESTIMATING_CHANNELS: usize = 8;

/// Intervals are centred on a corner if that makes them at most this many times as wide.
const MOST_WIDENING: f64 = 1.4;

/// The fewest nodes of a fit over a whole interval, which resolve a histogram. There are four for each coefficient.
const LEAST_NODES: usize = 1024;

/// One function, with the histograms of its argument.
pub(super) struct Fitting<'a> {
    function: &'a Function,
    distribution: &'a Distribution,
    /// The function, if it has one corner and the intervals are centred there.
    ///
    /// It is then a line plus an even function. An even series is one of half the degree in `T_2(x)`, so it takes the
    /// root of half the products, and half the coefficients.
    centred: Option<PiecewiseLinear>,
}

/// A least-squares problem on the nodes of a grid.
struct Problem {
    values: Vec<f64>,
    weights: Vec<f64>,
}

impl<'a> Fitting<'a> {
    /// `line` is the function within its domain.
    pub fn new(function: &'a Function, line: &PiecewiseLinear, distribution: &'a Distribution) -> Self {
        let plain = Self { function, distribution, centred: None };
        let has_one_corner = line.corners.len() == 1 && function.piecewise_linear().as_ref() == Some(line);
        let centred = Self { centred: has_one_corner.then(|| line.clone()), ..plain };
        let [narrow, wide] =
            [&plain, &centred].map(|fitting| fitting.mean_square_radius(distribution.histograms.iter()));
        if wide <= MOST_WIDENING.powi(2) * narrow { centred } else { plain }
    }

    pub fn is_even(&self) -> bool {
        self.centred.is_some()
    }

    pub fn polynomial(&self, degree: usize) -> Polynomial {
        let Distribution { channels, histograms } = self.distribution;
        let (grid, own_degree) = self.grid(degree);
        let series = histograms.par_iter().map(|histogram| {
            let Problem { values, weights } = self.problem(histogram, &grid);
            self.whole_series(histogram, grid.least_squares(&values, &weights, own_degree))
        });
        Polynomial::new(
            *channels,
            series.collect(),
            histograms.iter().map(|histogram| self.interval(histogram)).collect(),
        )
    }

    /// The root mean square error that [`Self::polynomial`] will have on the samples.
    pub fn error(&self, degree: usize) -> f64 {
        let histograms = &self.distribution.histograms;
        let (grid, own_degree) = self.grid(degree);
        let chosen = histograms.iter().step_by(histograms.len().div_ceil(ESTIMATING_CHANNELS));
        let variances = chosen.clone().map(|histogram| {
            let Problem { values, weights } = self.problem(histogram, &grid);
            let residuals = grid.residuals(&values, &grid.least_squares(&values, &weights, own_degree));
            residuals.iter().zip(&weights).map(|(residual, weight)| residual * residual * weight).sum::<f64>()
        });
        // A channel's error grows with its interval, which is known for all of them.
        let variance = variances.sum::<f64>() / chosen.len() as f64;
        (variance / self.mean_square_radius(chosen) * self.mean_square_radius(histograms.iter())).sqrt()
    }

    fn corner(&self) -> Option<Corner> {
        self.centred.as_ref().map(|line| line.corners[0])
    }

    fn interval(&self, Histogram { interval, .. }: &Histogram) -> Interval {
        self.corner()
            .map_or(*interval, |Corner { position, .. }| Interval::around(position, interval.radius_about(position)))
    }

    fn mean_square_radius<'h>(&self, histograms: impl ExactSizeIterator<Item = &'h Histogram>) -> f64 {
        let count = histograms.len() as f64;
        histograms.map(|histogram| self.interval(histogram).radius().powi(2)).sum::<f64>() / count
    }

    /// The grid and the degree of the series that is fitted: in `T_2(x)` if it is even.
    fn grid(&self, degree: usize) -> (Grid, usize) {
        let divisor = if self.is_even() { 2 } else { 1 };
        (Grid::new((4 * (degree + 1)).max(LEAST_NODES) / divisor), degree / divisor)
    }

    fn problem(&self, histogram: &Histogram, grid: &Grid) -> Problem {
        let interval = self.interval(histogram);
        let density = |x: f64| histogram.density(interval.centre() + x * interval.radius()) * (1.0 - x * x).sqrt();
        let (values, shares): (Vec<f64>, Vec<f64>) = match self.corner() {
            None => (values(self.function, interval, grid), grid.nodes().map(density).collect()),
            Some(Corner { weight, .. }) => {
                let distances = grid.nodes().map(|y| ((1.0 + y) / 2.0).sqrt());
                distances.map(|x| (weight * interval.radius() * x, density(x) + density(-x))).unzip()
            }
        };
        let total = shares.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let weights = shares.iter().map(|share| share / total + BACKGROUND / shares.len() as f64).collect();
        Problem { values, weights }
    }

    /// The series in x of the whole function, from the one that was fitted.
    fn whole_series(&self, histogram: &Histogram, fitted: Vec<f64>) -> Vec<f64> {
        let Some(line) = &self.centred else { return fitted };
        let interval = self.interval(histogram);
        let mut series: Vec<f64> = fitted.into_iter().flat_map(|coefficient| [coefficient, 0.0]).collect();
        series[0] += line.offset + line.slope * interval.centre();
        series[1] = line.slope * interval.radius();
        series
    }
}

/// The function's values at the nodes of a grid over an interval.
pub(super) fn values(function: &Function, interval: Interval, grid: &Grid) -> Vec<f64> {
    grid.nodes().map(|x| function.at(interval.centre() + x * interval.radius())).collect()
}

/// The series nearest to those values. Symmetry leaves every other coefficient at rounding level, and those become zeros,
/// which cost nothing to evaluate.
pub(super) fn projection(values: &[f64], grid: &Grid, degree: usize) -> Vec<f64> {
    let rounding = 1e-13 * Interval::of(values.iter().copied()).magnitude();
    grid.project(values, degree).into_iter().map(|term| if term.abs() < rounding { 0.0 } else { term }).collect()
}

#[cfg(test)]
mod tests {
    use comte_graph::Extent;
    use comte_math::chebyshev;

    use super::*;

    #[test]
    fn a_relu_is_even_unless_its_samples_lie_far_to_one_side_and_has_the_error_that_it_claims() {
        for (centre, is_even) in [(0.2, true), (0.9, false)] {
            let samples: Vec<f64> = (0..9999).map(|i| centre + (f64::from(i) / 5000.0 - 1.0).powi(3)).collect();
            let histograms = vec![Histogram::new(Interval::around(centre, 2.0))];
            let mut distribution = Distribution { channels: Extent::POINT, histograms };
            distribution.count(&samples, 1);
            let fitting = Fitting::new(&Function::Relu, &Function::Relu.piecewise_linear().unwrap(), &distribution);
            let Polynomial { series, intervals, .. } = fitting.polynomial(63);
            assert_eq!(series[0][3] == 0.0, is_even);
            let slot = |x: f64| (x - intervals[0].centre()) / intervals[0].radius();
            let squares = samples.iter().map(|&x| (chebyshev::evaluate(&series[0], slot(x)) - x.max(0.0)).powi(2));
            let ratio = (squares.sum::<f64>() / 9999.0).sqrt() / fitting.error(63);
            assert!((0.8..1.1).contains(&ratio), "{ratio}");
        }
    }
}
