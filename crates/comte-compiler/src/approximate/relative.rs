//! Polynomials whose error is an even share of the function's value, for an inverse that multiplies a row.

use std::sync::Arc;

use comte_graph::{Function, Interval};
use comte_math::chebyshev;
use comte_math::fit::Grid;

use super::fitted;
use super::functions::FINEST;
use super::ladder::Candidates;
use super::rung::{DEGREES, Form, Rung};
use crate::stage::{MOST_DOUBLINGS, Polynomial};
use crate::striped::Striped;

/// No approximation errs by more than this share, however little that seems to matter, unless it has a tolerance.
const COARSEST: f64 = 1.0 / 128.0;

/// Between its interval and zero, a polynomial's error grows to no more than the whole value. One that starts above this has too
/// little room to grow for an ordinary alarm to see it.
const COARSE: f64 = 1e-3;

/// The fewest nodes of a fit. There are four for each coefficient.
const LEAST_NODES: usize = 1024;

/// Its errors and its tolerance are shares of the function's value.
pub(super) struct Relative<'a> {
    pub function: &'a Function,
    pub domains: &'a Striped<Interval>,
    pub tolerance: Option<f64>,
}

impl Candidates for Relative<'_> {
    fn candidate(&self, index: usize, depth: usize) -> Option<Rung> {
        let degree = *DEGREES.get(index).filter(|&&degree| chebyshev::depth(degree) <= depth)?;
        let grid = Grid::new(LEAST_NODES.max(4 * (degree + 1)));
        let (places, domains) = self.domains.indexed();
        let (series, errors): (_, Vec<f64>) =
            domains.iter().map(|&domain| fit(self.function, domain, &grid, degree)).unzip();
        let error = errors.into_iter().fold(0.0, f64::max);
        let doublings = if self.tolerance.is_none() && error > COARSE { MOST_DOUBLINGS } else { 0 };
        let polynomial = Polynomial { doublings, ..Polynomial::of_classes(places, series, domains) };
        Some(Rung::of_degree(degree, error).with_form(Form::Series(Arc::new(polynomial))))
    }

    fn coarsest(&self) -> f64 {
        self.tolerance.map_or(COARSEST, |tolerance| tolerance / 2.0)
    }

    fn finest(&self) -> f64 {
        self.tolerance.map_or(FINEST, |tolerance| tolerance / 2.0)
    }
}

/// The series by least squares, and half of its worst error.
fn fit(function: &Function, domain: Interval, grid: &Grid, degree: usize) -> (Vec<f64>, f64) {
    let values = fitted::values(function, domain, grid);
    let weights: Vec<f64> = values.iter().map(|value| (values[0] / value).powi(2)).collect();
    let series = grid.least_squares(&values, &weights, degree);
    let shares = grid.residuals(&values, &series).into_iter().zip(&values).map(|(residual, value)| residual / value);
    // No node lies on an end.
    let at_ends = [(domain.low, -1.0), (domain.high, 1.0)];
    let at_ends = at_ends.map(|(x, end)| 1.0 - chebyshev::evaluate(&series, end) / function.at(x));
    (series, Interval::of(shares.chain(at_ends)).magnitude() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inverse_root_keeps_its_digits_over_a_ratio_of_thousands() {
        let domain = Interval::new(0.5, 2000.0);
        let domains = &Striped::uniform(domain);
        let relative = Relative { function: &Function::Power(-0.5), domains, tolerance: None };
        let rung = relative.candidate(DEGREES.iter().position(|&degree| degree == 255).unwrap(), 8).unwrap();
        let Some(Form::Series(polynomial)) = rung.form.get() else { panic!("no series") };
        let share =
            |x: f64| chebyshev::evaluate(&polynomial.series[0], (x - domain.centre()) / domain.radius()) * x.sqrt();
        let worst =
            Interval::of((0..=4000).map(|step| share(0.5 * 4000f64.powf(f64::from(step) / 4000.0)) - 1.0)).magnitude();
        assert!(worst < 2.1 * rung.error && worst < 3e-4, "{worst}");
    }
}
