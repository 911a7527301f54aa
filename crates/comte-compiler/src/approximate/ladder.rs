//! The approximations of one function, from the cheapest up, each fitted when it is first asked for.

use std::sync::{Arc, OnceLock};

use comte_math::chebyshev;
use comte_math::fit::{Grid, minimax};
use comte_math::sign::Composite;
use rayon::prelude::*;

use super::DEEPEST;
use crate::analysis::{Calibration, Channels, Histogram, Interval, Ranges};
use crate::function::Function;
use crate::graph::{Graph, Op};
use crate::options::{Options, Relu};

const DEGREES: [usize; 19] = [1, 3, 7, 11, 15, 23, 31, 47, 63, 95, 127, 191, 255, 383, 511, 767, 1023, 1535, 2047];

/// How many of [`DEGREES`] suit a kink. Beyond them a composition is cheaper, and less noisy.
const KINK_DEGREES: usize = 13;

/// The degrees of the composite sign in the Cheddar paper's ReLU.
const PAPER_DEGREES: [usize; 3] = [15, 15, 27];

/// The share of a fit's weight that is spread over its whole interval, to keep it tame where no sample fell.
const BACKGROUND: f64 = 0.01;

/// No approximation errs by more than this share of its function's range, however little that seems to matter.
const COARSEST: f64 = 1.0 / 32.0;
/// The same without histograms, whose margin is wide: the worst error must fit in the slack of the next interval.
const COARSEST_UNFITTED: f64 = 1.0 / 512.0;

/// The share of its argument's range within which a sign may be undecided, unless the options say otherwise.
const RESOLUTION: f64 = 1.0 / 1024.0;

pub(crate) enum Form {
    /// One Chebyshev series for each channel, over that channel's interval.
    Series { channels: Option<Channels>, intervals: Vec<Interval>, series: Vec<Vec<f64>> },
    /// A composite sign, used as it is or to make absolute values. It is undecided within `gap` of zero.
    Composite { sign: Arc<Composite>, gap: f64 },
}

pub(crate) struct Approximation {
    pub form: Form,
    /// The typical error: the root mean square on the samples, or half of the worst.
    pub error: f64,
    /// Roughly its key switches.
    pub cost: f64,
    depth: usize,
}

impl Approximation {
    fn series(channels: Option<Channels>, intervals: Vec<Interval>, series: Vec<Vec<f64>>, error: f64) -> Self {
        let degree = series[0].len() - 1;
        let (depth, cost) = (chebyshev::depth(degree), cost(degree));
        Self { form: Form::Series { channels, intervals, series }, error, cost, depth }
    }

    fn composite(sign: Arc<Composite>, gap: f64, error: f64, products: usize) -> Self {
        let degrees = || sign.stages.iter().map(|stage| stage.len() - 1);
        let depth = degrees().map(chebyshev::depth).sum::<usize>() + products;
        // Dearer than any single polynomial that comes before it on a ladder.
        let cost = cost(DEGREES[KINK_DEGREES - 1]) + 4.0 * depth as f64;
        Self { form: Form::Composite { sign, gap }, error, cost, depth }
    }
}

fn cost(degree: usize) -> f64 {
    2.0 * (degree as f64).sqrt() + chebyshev::depth(degree) as f64
}

pub(crate) struct Ladder<'a> {
    pub node: usize,
    function: &'a Function,
    domain: Interval,
    histograms: Option<(&'a Option<Channels>, &'a [Histogram])>,
    gap: f64,
    /// The error that even the lowest rung in use must meet, and the one below which nothing is gained.
    coarsest: f64,
    finest: f64,
    rungs: Vec<Approximation>,
    tried: usize,
}

impl<'a> Ladder<'a> {
    /// The ladder of a node, if it is a function.
    pub fn new(
        graph: &'a Graph,
        node: usize,
        ranges: &Ranges,
        calibration: Option<&'a Calibration>,
        options: &Options,
    ) -> Option<Self> {
        let Op::Apply { function, input, tolerance } = &graph.nodes[node].op else { return None };
        let (domain, range) = (ranges.domains[node], ranges.values[node]);
        let distribution = calibration.and_then(|calibration| calibration.distributions[input.0].as_ref());
        let histograms = distribution.filter(|_| tolerance.is_none()).map(|d| (&d.channels, &d.histograms[..]));
        let gap = options.resolution.map_or(RESOLUTION, |size| (size / domain.magnitude()).clamp(1e-7, 0.25));
        let (coarsest, finest) = match tolerance {
            Some(tolerance) => (tolerance / 2.0, tolerance / 2.0),
            None => (
                if histograms.is_some() { COARSEST } else { COARSEST_UNFITTED } * range.radius(),
                1e-12 * range.magnitude(),
            ),
        };
        let mut ladder =
            Self { node, function, domain, histograms, gap, coarsest, finest, rungs: Vec::new(), tried: 0 };
        if options.relu == Relu::Composite && tolerance.is_none() && ladder.kink_size() > 0.0 {
            static PAPER: OnceLock<Arc<Composite>> = OnceLock::new();
            ladder.rungs.push(ladder.kinked(PAPER.get_or_init(|| Composite::abs(&PAPER_DEGREES).into()).clone()));
            ladder.finest = f64::INFINITY;
        }
        Some(ladder)
    }

    pub fn rung(&self, rung: usize) -> &Approximation {
        &self.rungs[rung]
    }

    /// The next cheaper rung, if it is good enough to use.
    pub fn below(&self, rung: usize) -> Option<usize> {
        rung.checked_sub(1).filter(|&lower| self.rungs[lower].error <= self.coarsest)
    }

    /// The best rung within `depth` levels, or the first whose error is at most `enough`.
    pub fn climb(&mut self, depth: usize, enough: f64) -> usize {
        let enough = enough.min(self.coarsest).max(self.finest);
        let mut rung = 0;
        while self.reach(rung, usize::MAX) && self.rungs[rung].error > enough {
            let depth = if self.rungs[rung].error > self.coarsest { usize::MAX } else { depth };
            if !self.reach(rung + 1, depth) || self.rungs[rung + 1].depth > depth {
                break;
            }
            rung += 1;
        }
        rung
    }

    /// Fits candidates of up to `depth` levels until the ladder has this rung. Each rung improves on the one below.
    fn reach(&mut self, rung: usize, depth: usize) -> bool {
        while self.rungs.len() <= rung {
            let Some(candidate) = self.candidate(self.tried, depth) else { return false };
            self.tried += 1;
            if self.rungs.last().is_none_or(|last| candidate.error < last.error) {
                self.rungs.push(candidate);
            }
        }
        true
    }

    fn candidate(&self, index: usize, depth: usize) -> Option<Approximation> {
        let depth = depth.min(DEEPEST);
        if matches!(self.function, Function::Sign) && self.domain.low < 0.0 && self.domain.high > 0.0 {
            let sign =
                (index + 2 <= depth).then(|| Arc::new(Composite::sign(&Composite::degrees(index + 2), self.gap)))?;
            let error = sign.error / 2.0;
            return Some(Approximation::composite(sign, self.gap, error, 0));
        }
        if self.kink_size() > 0.0 && index >= KINK_DEGREES {
            static SIGNS: [OnceLock<Arc<Composite>>; DEEPEST] = [const { OnceLock::new() }; DEEPEST];
            let levels = index - KINK_DEGREES + 10;
            let fit = || Composite::abs(&Composite::degrees(levels)).into();
            return (levels < depth.min(25)).then(|| self.kinked(SIGNS[levels].get_or_init(fit).clone()));
        }
        let degree = *DEGREES.get(index).filter(|&&degree| chebyshev::depth(degree) <= depth)?;
        Some(match (self.histograms, self.function.kinks()) {
            (Some((channels, histograms)), Some(_)) if self.kink_size() > 0.0 => {
                self.weighted(channels, histograms, degree)
            }
            (_, Some(kinks)) if kinks.kinks.len() == 1 && self.kink_size() > 0.0 && degree > 1 => {
                static FITS: [OnceLock<(Vec<f64>, f64)>; KINK_DEGREES] = [const { OnceLock::new() }; KINK_DEGREES];
                let (abs, error) = FITS[index].get_or_init(|| minimax(|x| x, 0.0, degree - 1));
                let (position, weight) = kinks.kinks[0];
                let radius = self.domain.radius_about(position);
                let mut series: Vec<f64> = abs.iter().map(|coefficient| coefficient * weight * radius).collect();
                series[0] += kinks.slope * position + kinks.offset;
                series[1] += kinks.slope * radius;
                Approximation::series(
                    None,
                    vec![Interval::around(position, radius)],
                    vec![series],
                    error * self.kink_size() / 2.0,
                )
            }
            _ => self.projected(degree),
        })
    }

    /// The error in the function for each unit of error in `|x|` on `[-1, 1]`. Zero if it has no kink in its domain.
    fn kink_size(&self) -> f64 {
        let kinks = self.function.kinks().map_or(Vec::new(), |kinks| kinks.kinks);
        let inside = kinks.iter().filter(|kink| self.domain.low < kink.0 && kink.0 < self.domain.high);
        inside.map(|&(position, weight)| weight.abs() * self.domain.radius_about(position)).sum()
    }

    fn kinked(&self, sign: Arc<Composite>) -> Approximation {
        let error = sign.error * self.kink_size() / 2.0;
        Approximation::composite(sign, 0.0, error, 1)
    }

    fn values(&self, grid: &Grid, interval: Interval) -> Vec<f64> {
        grid.nodes().map(|x| self.function.at(interval.centre() + x * interval.radius())).collect()
    }

    fn projected(&self, degree: usize) -> Approximation {
        let grid = Grid::new(4096.max(4 * (degree + 1)));
        let values = self.values(&grid, self.domain);
        let mut series = grid.project(&values, degree);
        // Symmetry leaves every other coefficient at rounding level, and a zero costs nothing to evaluate.
        let rounding = 1e-13 * Interval::of(values.iter().copied()).magnitude();
        series.iter_mut().filter(|coefficient| coefficient.abs() < rounding).for_each(|coefficient| *coefficient = 0.0);
        let worst = Interval::of(grid.residuals(&values, &series)).magnitude();
        Approximation::series(None, vec![self.domain], vec![series], worst / 2.0)
    }

    fn weighted(&self, channels: &Option<Channels>, histograms: &[Histogram], degree: usize) -> Approximation {
        let grid = Grid::new(1024);
        let fit = |histogram: &Histogram| {
            let values = self.values(&grid, histogram.interval);
            let shares: Vec<f64> = grid.nodes().map(|x| histogram.density(x) * (1.0 - x * x).sqrt()).collect();
            let total = shares.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            let weights: Vec<f64> =
                shares.iter().map(|share| share / total + BACKGROUND / shares.len() as f64).collect();
            let series = grid.least_squares(&values, &weights, degree);
            let variance: f64 = grid.residuals(&values, &series).iter().zip(&weights).map(|(r, w)| r * r * w).sum();
            (series, variance)
        };
        let (series, variances): (Vec<_>, Vec<f64>) = histograms.par_iter().map(fit).unzip();
        let error = (variances.iter().sum::<f64>() / variances.len() as f64).sqrt();
        Approximation::series(channels.clone(), histograms.iter().map(|h| h.interval).collect(), series, error)
    }
}
