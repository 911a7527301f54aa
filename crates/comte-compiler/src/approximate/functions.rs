//! Polynomials for an element-wise function.

use std::sync::{Arc, OnceLock};

use comte_graph::{Corner, Function, Interval, PiecewiseLinear};
use comte_math::chebyshev;
use comte_math::fit::{Grid, minimax};
use comte_math::sign::Composite;

use super::fitted::{self, Fitting};
use super::ladder::Candidates;
use super::rung::{CORNER_DEGREES, DEGREES, EVEN_DEGREES, Form, Rung, cost};
use crate::analysis::Distribution;
use crate::options::Relu;
use crate::sizes::{hull, shares};
use crate::stage::Polynomial;
use crate::striped::Striped;

/// The levels of the shallowest and of the deepest composite sign that is used for corners.
const COMPOSITE_LEVELS: std::ops::Range<usize> = 10..25;

/// The degrees of the composite sign in the Cheddar paper's ReLU.
const PAPER_DEGREES: [usize; 3] = [15, 15, 27];

/// No approximation errs by more than this share of its function's range, however little that seems to matter.
const COARSEST: f64 = 1.0 / 32.0;
/// The same without histograms, whose margin is wide: the worst error must fit in the slack of the next interval.
pub(super) const COARSEST_UNFITTED: f64 = 1.0 / 512.0;
/// Below this share of its range, an error is that of the arithmetic.
pub(super) const FINEST: f64 = 1e-12;

/// A function, and what is known of its argument.
pub(super) struct Task<'a> {
    pub function: &'a Function,
    /// For each element: the interval to cover, and the range of the result.
    pub domains: &'a Striped<Interval>,
    pub ranges: &'a Striped<Interval>,
    /// What the argument stays within for every accepted input, if that is known.
    pub proven: Option<Interval>,
    pub distribution: Option<&'a Distribution>,
    /// An absolute error that does no harm.
    pub tolerance: Option<f64>,
}

/// Elements that share a series.
#[derive(Clone, Copy, PartialEq)]
struct Class {
    domain: Interval,
    /// The size of their results, as a share of the largest.
    share: f64,
}

/// A series for one class, with the interval that it covers and its typical error.
struct Fit {
    series: Vec<f64>,
    interval: Interval,
    error: f64,
}

pub(super) struct Polynomials<'a> {
    task: Task<'a>,
    /// Each element's index in `classes`.
    places: Striped<u32>,
    classes: Vec<Class>,
    /// The function on its domain, if it has corners there.
    corners: Option<PiecewiseLinear>,
    /// The function, if no argument can pass a corner.
    line: Option<PiecewiseLinear>,
    fitting: Option<Fitting<'a>>,
    /// Whether the only candidate is the Cheddar paper's.
    follows_the_paper: bool,
}

impl<'a> Polynomials<'a> {
    pub fn new(mut task: Task<'a>, relu: Relu) -> Self {
        let classes = task.domains.zip(&shares(task.ranges), |domain, share| Class { domain, share });
        let (places, classes) = classes.indexed();
        task.distribution.take_if(|_| task.tolerance.is_some() || classes.len() > 1);
        let corners = task.function.piecewise_linear().map(|function| function.restricted(hull(task.domains)));
        let corners = corners.filter(|function| function.corners.iter().any(|corner| corner.weight != 0.0));
        let fitting =
            corners.as_ref().zip(task.distribution).map(|(line, samples)| Fitting::new(task.function, line, samples));
        let follows_the_paper = relu == Relu::Composite && task.tolerance.is_none() && corners.is_some();
        let line =
            task.function.piecewise_linear().zip(task.proven).map(|(function, range)| function.restricted(range));
        let line = line.filter(|line| line.corners.is_empty() && task.tolerance.is_none());
        Self { task, places, classes, corners, line, fitting, follows_the_paper }
    }

    fn series(&self, degree: usize, fit: impl Fn(Interval) -> Fit) -> Rung {
        let fits: Vec<Fit> = self.classes.iter().map(|class| fit(class.domain)).collect();
        let error = fits.iter().zip(&self.classes).map(|(fit, class)| fit.error / class.share).fold(0.0, f64::max);
        let (series, intervals) = fits.into_iter().map(|fit| (fit.series, fit.interval)).unzip();
        let polynomial = Polynomial::of_classes(self.places.clone(), series, intervals);
        Rung::of_degree(degree, error).with_form(Form::Series(Arc::new(polynomial)))
    }

    fn composite_corners(&self, function: &PiecewiseLinear, sign: &Arc<Composite>) -> Rung {
        // The error for each unit of error in |x| on [-1, 1].
        let gain = |interval: &Interval| -> f64 {
            function.corners.iter().map(|corner| corner.weight.abs() * interval.radius_about(corner.position)).sum()
        };
        let (intervals, gain) = match self.task.distribution {
            Some(Distribution { channels, histograms }) => {
                let intervals: Vec<Interval> = histograms.iter().map(|histogram| histogram.interval).collect();
                let squares: f64 = intervals.iter().map(|interval| gain(interval).powi(2)).sum();
                (Striped::new(channels.stride, intervals), (squares / histograms.len() as f64).sqrt())
            }
            None => {
                let gains = self.classes.iter().map(|class| gain(&class.domain) / class.share);
                (self.task.domains.clone(), gains.fold(0.0, f64::max))
            }
        };
        let form = Form::Corners { sign: sign.clone(), function: function.clone(), intervals };
        Rung::of_composite(sign, 1, sign.error * gain / 2.0, form)
    }
}

impl Candidates for Polynomials<'_> {
    fn candidate(&self, index: usize, depth: usize) -> Option<Rung> {
        if let Some(PiecewiseLinear { slope, offset, .. }) = self.line {
            let series = |domain: Interval| vec![offset + slope * domain.centre(), slope * domain.radius()];
            return (index == 0)
                .then(|| self.series(1, |interval| Fit { series: series(interval), interval, error: 0.0 }));
        }
        if let Some(corners) = self.corners.as_ref().filter(|_| self.follows_the_paper) {
            static PAPER: OnceLock<Arc<Composite>> = OnceLock::new();
            let sign = PAPER.get_or_init(|| Composite::abs(&PAPER_DEGREES).into());
            return (index == 0).then(|| self.composite_corners(corners, sign));
        }
        let series = if self.fitting.as_ref().is_some_and(Fitting::is_even) { EVEN_DEGREES } else { CORNER_DEGREES };
        if let Some(corners) = self.corners.as_ref().filter(|_| index >= series) {
            static SIGNS: [OnceLock<Arc<Composite>>; COMPOSITE_LEVELS.end] =
                [const { OnceLock::new() }; COMPOSITE_LEVELS.end];
            let levels = COMPOSITE_LEVELS.clone().nth(index - series).filter(|&levels| levels < depth)?;
            let sign = SIGNS[levels].get_or_init(|| Composite::abs(&Composite::degrees(levels)).into());
            return Some(self.composite_corners(corners, sign));
        }
        let degree = *DEGREES.get(index).filter(|&&degree| chebyshev::depth(degree) <= depth)?;
        Some(match (&self.corners, &self.fitting) {
            (_, Some(fitting)) => {
                let cost = cost(if fitting.is_even() { degree / 2 } else { degree }, degree);
                Rung { cost, ..Rung::of_degree(degree, fitting.error(degree)) }
            }
            (Some(line), None) if line.corners.len() == 1 && degree > 1 => {
                self.series(degree, |domain| one_corner(line, domain, index))
            }
            _ => self.series(degree, |domain| projected(self.task.function, domain, degree)),
        })
    }

    fn fitted(&self, degree: usize) -> Form {
        let fitting = self.fitting.as_ref().expect("only fitted rungs wait for their form");
        Form::Series(Arc::new(fitting.polynomial(degree)))
    }

    fn coarsest(&self) -> f64 {
        let share = if self.task.distribution.is_some() { COARSEST } else { COARSEST_UNFITTED };
        // A function that is flat on its argument's range may have its corner in the slack beside that.
        let beside = self.corners.as_ref().map_or(0.0, |_| self.task.function.image(hull(self.task.domains)).radius());
        let radius = hull(self.task.ranges).radius().max(if self.task.distribution.is_some() { 0.0 } else { beside });
        self.task.tolerance.map_or(share * radius, |tolerance| tolerance / 2.0)
    }

    fn finest(&self) -> f64 {
        self.task.tolerance.map_or(FINEST * hull(self.task.ranges).magnitude(), |tolerance| tolerance / 2.0)
    }
}

/// The minimax polynomial of `|x|`, moved to the corner.
fn one_corner(line: &PiecewiseLinear, domain: Interval, index: usize) -> Fit {
    static FITS: [OnceLock<(Vec<f64>, f64)>; CORNER_DEGREES] = [const { OnceLock::new() }; CORNER_DEGREES];
    let (abs, error) = FITS[index].get_or_init(|| minimax(|x| x, 0.0, DEGREES[index] - 1));
    let Corner { position, weight } = line.corners[0];
    let radius = domain.radius_about(position);
    let mut series: Vec<f64> = abs.iter().map(|coefficient| coefficient * weight * radius).collect();
    series[0] += line.slope * position + line.offset;
    series[1] += line.slope * radius;
    Fit { series, interval: Interval::around(position, radius), error: error * weight.abs() * radius / 2.0 }
}

fn projected(function: &Function, domain: Interval, degree: usize) -> Fit {
    let grid = Grid::new(4096.max(4 * (degree + 1)));
    let values = fitted::values(function, domain, &grid);
    let series = fitted::projection(&values, &grid, degree);
    // No node lies on an end, where a root is hardest.
    let at_ends =
        [(domain.low, -1.0), (domain.high, 1.0)].map(|(x, end)| function.at(x) - chebyshev::evaluate(&series, end));
    let residuals =
        grid.residuals(&values, &series).into_iter().chain(at_ends.into_iter().filter(|error| error.is_finite()));
    Fit { error: Interval::of(residuals).magnitude() / 2.0, series, interval: domain }
}
