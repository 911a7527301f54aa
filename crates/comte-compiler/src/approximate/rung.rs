//! One approximation, with its error and its cost.

use std::sync::{Arc, OnceLock};

use comte_graph::{Interval, PiecewiseLinear};
use comte_math::chebyshev;
use comte_math::sign::Composite;

use crate::price::polynomial_work;
use crate::stage::Polynomial;
use crate::striped::Striped;

/// The degrees that are tried.
pub(super) const DEGREES: [usize; 19] =
    [1, 3, 7, 11, 15, 23, 31, 47, 63, 95, 127, 191, 255, 383, 511, 767, 1023, 1535, 2047];

/// How many of [`DEGREES`] suit a function with corners. Beyond them a composite sign is cheaper, and less noisy.
pub(super) const CORNER_DEGREES: usize = 13;
/// The same for even series that are fitted to samples, which cost as much as others of half the degree.
pub(super) const EVEN_DEGREES: usize = 15;

#[derive(Clone)]
pub(crate) enum Form {
    /// Its series are in the function's own units.
    Series(Arc<Polynomial>),
    /// Each corner's absolute value, as `x sign(x)`, for elements within these intervals.
    Corners { sign: Arc<Composite>, function: PiecewiseLinear, intervals: Striped<Interval> },
    /// A comparison, as `offset` plus its parts. Their arguments are divided by `reach` halves of the gap.
    Comparison { offset: f64, parts: Vec<Part>, reach: f64 },
}

/// Series that are applied in turn to a comparison's argument, and whose result is multiplied by `weight`.
#[derive(Clone)]
pub(crate) struct Part {
    /// Where its argument is zero, in halves of the gap from that gap's centre.
    pub shift: f64,
    pub stages: Vec<Vec<f64>>,
    /// The worst error of the last stage.
    pub error: f64,
    pub weight: f64,
}

pub(super) struct Rung {
    /// The typical error: the root mean square on the samples, or half of the worst. Where elements are of unlike sizes,
    /// it is that of the largest, if they erred by the same share as the worst.
    pub error: f64,
    /// Roughly its key switches.
    pub cost: f64,
    pub depth: usize,
    pub degree: usize,
    /// Empty until a polynomial of `degree` is fitted to every channel.
    pub form: OnceLock<Form>,
}

impl Rung {
    pub fn of_degree(degree: usize, error: f64) -> Self {
        Self { error, cost: cost(degree, degree), depth: chebyshev::depth(degree), degree, form: OnceLock::new() }
    }

    pub fn with_form(self, form: Form) -> Self {
        Self { form: form.into(), ..self }
    }

    /// It is dearer than any single polynomial that comes before it on a ladder.
    pub fn of_composite(sign: &Composite, products: usize, error: f64, form: Form) -> Self {
        let depth = sign.stages.iter().map(|stage| chebyshev::depth(stage.len() - 1)).sum::<usize>() + products;
        let cost = cost(DEGREES[CORNER_DEGREES - 1], DEGREES[EVEN_DEGREES - 1]) + 4.0 * depth as f64;
        Self { error, cost, depth, degree: 0, form: form.into() }
    }
}

/// Of a series with so many terms that are not zero.
pub(super) fn cost(terms: usize, degree: usize) -> f64 {
    polynomial_work(terms) + chebyshev::depth(degree) as f64
}
