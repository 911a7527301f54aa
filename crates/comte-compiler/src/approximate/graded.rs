//! Polynomials for an activation whose channels have ranges of their own. Each class of channels has its own degree, so
//! ciphertexts without any wide channel stay cheap.

use std::sync::Arc;

use comte_graph::{Function, Interval};
use comte_math::chebyshev;
use comte_math::fit::Grid;

use super::fitted;
use super::functions::{COARSEST_UNFITTED, FINEST};
use super::ladder::Candidates;
use super::rung::{DEGREES, Form, Rung, cost};
use crate::analysis::Sensitivity;
use crate::sizes::hull;
use crate::stage::Polynomial;
use crate::striped::Striped;

/// An interval is centred on zero if that makes it at most this many times as wide. GELU and SiLU are then a line plus an
/// even function, which has half the terms.
const MOST_WIDENING: f64 = 1.25;

/// The nodes on which a series is found, which is twice its highest degree.
const NODES: usize = 4096;

pub(super) struct Graded {
    /// Each element's index in `classes`.
    places: Striped<u32>,
    classes: Vec<Class>,
    /// Of the results.
    range: Interval,
}

struct Class {
    interval: Interval,
    /// To the highest degree that is ever tried. A lower one is its beginning.
    series: Vec<f64>,
    /// Its shares of the elements, and of the mean square error that an equal error in all of them gives the outputs.
    share: f64,
    weight: f64,
}

impl Class {
    /// Half of the worst error, which the omitted terms reach together where the function bends.
    fn error(&self, degree: usize) -> f64 {
        self.series[degree + 1..].iter().map(|coefficient| coefficient.abs()).sum::<f64>() / 2.0
    }

    fn variance(&self, degree: usize) -> f64 {
        self.weight * self.error(degree).powi(2)
    }
}

impl Graded {
    /// `domains` has the interval to cover and `ranges` that of the result, for each element.
    pub fn new(
        function: &Function,
        domains: &Striped<Interval>,
        ranges: &Striped<Interval>,
        sensitivity: &Sensitivity,
    ) -> Self {
        let (places, pairs) = domains.zip(ranges, |domain, range| (domain, range)).indexed();
        let grid = Grid::new(NODES);
        let classes = pairs.into_iter().zip(0..).map(|((domain, _), index)| {
            let centred = Interval::around(0.0, domain.magnitude());
            let is_centred =
                !matches!(function, Function::Custom(..)) && centred.radius() <= MOST_WIDENING * domain.radius();
            let interval = if is_centred { centred } else { domain };
            let members = places.map(|place| f64::from(place == index));
            let share = members.values().iter().sum::<f64>() / members.values().len() as f64;
            let weight = (sensitivity.to(&members) / sensitivity.to(&Striped::one())).powi(2);
            let series = fitted::projection(&fitted::values(function, interval, &grid), &grid, NODES / 2);
            Class { interval, series, share, weight: if weight.is_finite() { weight } else { share } }
        });
        Self { classes: classes.collect(), places, range: hull(ranges) }
    }
}

impl Candidates for Graded {
    /// The classes that need less than the highest degree may together add as much error again as those that have it.
    fn candidate(&self, index: usize, depth: usize) -> Option<Rung> {
        let highest = *DEGREES.get(index).filter(|&&degree| chebyshev::depth(degree) <= depth)?;
        let least: f64 = self.classes.iter().map(|class| class.variance(highest)).sum();
        let degrees = self.classes.iter().map(|class| {
            let allowed = least * (class.share + (self.classes.len() as f64).recip()) / 2.0;
            DEGREES[..index].iter().copied().find(|&degree| class.variance(degree) <= allowed).unwrap_or(highest)
        });
        let chosen: Vec<(&Class, usize)> = self.classes.iter().zip(degrees).collect();
        let error = chosen.iter().map(|(class, degree)| class.variance(*degree)).sum::<f64>().sqrt();
        let cost = chosen.iter().map(|(class, degree)| class.share * cost(*degree, highest)).sum();
        let (series, intervals) =
            chosen.iter().map(|(class, degree)| (class.series[..=*degree].to_vec(), class.interval)).unzip();
        let polynomial = Polynomial::of_classes(self.places.clone(), series, intervals);
        Some(Rung { cost, ..Rung::of_degree(highest, error) }.with_form(Form::Series(Arc::new(polynomial))))
    }

    fn coarsest(&self) -> f64 {
        COARSEST_UNFITTED * self.range.radius()
    }

    fn finest(&self) -> f64 {
        FINEST * self.range.magnitude()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_channels_get_a_low_even_series_beside_a_wide_one() {
        let [narrow, wide] = [Interval::new(-8.0, 7.0), Interval::new(-40.0, 120.0)];
        let domains = Striped::new(1, [vec![narrow; 99], vec![wide]].concat());
        let graded = Graded::new(&Function::Gelu, &domains, &domains, &Sensitivity::uniform(1.0));
        let rung = graded.candidate(DEGREES.iter().position(|&degree| degree == 255).unwrap(), 8).unwrap();
        let Some(Form::Series(polynomial)) = rung.form.get() else { panic!("no series") };
        let sizes = [0, 1].map(|class| polynomial.size_among(class..=class));
        assert_eq!(sizes.map(|size| [size.degree, size.terms]), [[30, 15], [255, 255]]);
        for (series, interval) in polynomial.series.iter().zip(&polynomial.intervals) {
            let error =
                |x: f64| chebyshev::evaluate(series, x) - Function::Gelu.at(interval.centre() + x * interval.radius());
            assert!((-1000..=1000).all(|x| error(f64::from(x) / 1000.0).abs() < 1e-3));
        }
    }
}
