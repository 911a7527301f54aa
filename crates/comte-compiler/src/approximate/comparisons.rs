//! Polynomials for a comparison: composite signs that rise within its gap or, on a small grid, one polynomial that passes
//! through the answer at every point.

use comte_math::chebyshev;
use comte_math::fit::gentlest_interpolant;
use comte_math::sign::Composite;

use super::functions::{COARSEST_UNFITTED, FINEST};
use super::ladder::Candidates;
use super::rung::{CORNER_DEGREES, DEGREES, Form, Part, Rung};
use crate::analysis::{GUARD, Gap, Occupancy};
use crate::stage::Test;

/// An interpolant must meet its points this closely, and the sizes of its coefficients may add up to no more than this.
const INTERPOLATION_ERROR: f64 = 1e-10;
const WILDEST_INTERPOLANT: f64 = 8.0;

pub(super) struct Comparisons<'a> {
    gap: &'a Gap,
    /// The only candidate, if it has no error.
    exact: Option<Part>,
}

impl<'a> Comparisons<'a> {
    /// An interpolant has a slope at its points, so it suits only an argument that no approximation has gone into.
    pub fn new(gap: &'a Gap, has_exact_argument: bool) -> Self {
        let exact = match gap.constant {
            Some(answer) => {
                let stages = vec![vec![if answer { 1.0 } else { -1.0 }, 0.0]];
                Some(Part { shift: 0.0, stages, error: 0.0, weight: 0.5 })
            }
            None if has_exact_argument && gap.occupancy == Occupancy::Impossible => interpolant(gap),
            None => None,
        };
        Self { gap, exact }
    }

    fn form(&self, parts: Vec<Part>) -> Form {
        let offset = if self.gap.test == Test::Zero { 0.0 } else { 0.5 };
        Form::Comparison { offset, parts, reach: self.gap.reach }
    }
}

impl Candidates for Comparisons<'_> {
    fn candidate(&self, index: usize, depth: usize) -> Option<Rung> {
        if let Some(part) = &self.exact {
            let rung = Rung::of_degree(part.stages[0].len() - 1, part.error / 2.0);
            return (index == 0).then(|| rung.with_form(self.form(vec![part.clone()])));
        }
        let levels = Some(index + 2).filter(|&levels| levels <= depth)?;
        let sign = Composite::sign(&Composite::degrees(levels), (1.0 - GUARD) / self.gap.reach);
        let part = |shift: f64, weight: f64| Part { shift, stages: sign.stages.clone(), error: sign.error, weight };
        let parts =
            if self.gap.test == Test::Zero { vec![part(0.0, -0.5), part(-2.0, 0.5)] } else { vec![part(0.0, 0.5)] };
        Some(Rung::of_composite(&sign, 0, parts.len() as f64 * sign.error / 4.0, self.form(parts)))
    }

    fn coarsest(&self) -> f64 {
        COARSEST_UNFITTED / 2.0
    }

    fn finest(&self) -> f64 {
        FINEST
    }
}

/// The sign at the odd numbers of half gaps from the gap's centre; or, for a test for zero, 1 at zero and 0 at the other even
/// numbers from there.
fn interpolant(gap: &Gap) -> Option<Part> {
    let is_even = gap.test == Test::Zero;
    let halves = (usize::from(!is_even)..=gap.reach as usize).step_by(2);
    // Equally spaced points take about three degrees for each one on either side of zero.
    let degrees = DEGREES[..CORNER_DEGREES].iter().filter(|&&degree| degree as f64 >= gap.reach);
    degrees.map(|&degree| degree - usize::from(is_even)).find_map(|degree| {
        let points = halves.clone().map(|half| (half as f64 / gap.reach, f64::from(!is_even || half == 0)));
        let points: Vec<(f64, f64)> = points.collect();
        let series = gentlest_interpolant(&points, degree);
        let misses = points.iter().map(|&(x, value)| (chebyshev::evaluate(&series, x) - value).abs());
        let error = misses.fold(0.0, f64::max);
        let is_tame = series.iter().map(|coefficient| coefficient.abs()).sum::<f64>() <= WILDEST_INTERPOLANT;
        let (shift, weight) = if is_even { (-1.0, 1.0) } else { (0.0, 0.5) };
        (is_tame && error <= INTERPOLATION_ERROR).then(|| Part { shift, stages: vec![series], error, weight })
    })
}

#[cfg(test)]
mod tests {
    use comte_graph::Interval;

    use super::*;
    use crate::grid::Grid;
    use crate::striped::Striped;

    fn degree(test: Test, radius: f64) -> Option<usize> {
        let ranges = Striped::uniform(Interval::around(0.0, radius));
        let gap = Gap::new(test, &ranges, &Striped::uniform(Some(Grid::WHOLE)), &Striped::zero(), None).unwrap();
        interpolant(&gap).map(|part| part.stages[0].len() - 1)
    }

    #[test]
    fn one_polynomial_decides_categories_and_ages_but_not_incomes() {
        assert_eq!(degree(Test::Zero, 9.0), Some(30));
        assert_eq!(degree(Test::NotNegative, 65.0), Some(255));
        assert_eq!(degree(Test::Positive, 1e5), None);
    }
}
