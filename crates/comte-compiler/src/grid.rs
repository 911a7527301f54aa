//! Values that lie on a grid: whole numbers, cents, booleans. Sums, products and selections keep that knowledge.

use comte_graph::shape::greatest_common_divisor;

use crate::map::{Entries, Kernel, Map, Matrix};
use crate::striped::Striped;

/// Numbers that differ by no more than this share of their size are taken to differ only by rounding.
const ROUNDING: f64 = 16.0 * f64::EPSILON;

/// A value within this share of a step from a point of its grid stands for that point.
const NEARNESS: f64 = 1e-6;

/// Numbers with up to six decimals have a common divisor, however large they are.
const DECIMAL_UNITS: f64 = 1e6;

/// Sums of two whole numbers up to this are exact.
const EXACT_WHOLES: f64 = (1u64 << 52) as f64;

/// Others have one only if the smaller holds it at most this many times. Weights that were fitted hardly ever do.
const MOST_PARTS: f64 = (1 << 14) as f64;

/// No number is taken for a multiple of something this many times smaller, since all large floats are whole.
const LARGEST_MULTIPLE: f64 = (1u64 << 44) as f64;

/// The most entries of a map that are looked at one by one.
const MOST_ENTRIES: usize = 1 << 24;

/// The numbers `origin + k step`, for every whole `k`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Grid {
    /// Zero for a constant.
    pub step: f64,
    /// At least zero and below the step, if there is one.
    pub origin: f64,
    /// Whether it follows from declared steps alone. Otherwise a value may be off it, with a warning.
    pub is_certain: bool,
}

/// The grid of each element of a tensor that has one.
pub(crate) type Grids = Striped<Option<Grid>>;

impl Grid {
    pub const WHOLE: Self = Self { step: 1.0, origin: 0.0, is_certain: true };

    pub fn constant(value: f64) -> Self {
        Self { step: 0.0, origin: value, is_certain: true }
    }

    /// `size` is that of the numbers that `origin` was computed from.
    fn new(step: f64, origin: f64, size: f64, is_certain: bool) -> Self {
        if step == 0.0 {
            return Self { step, origin, is_certain };
        }
        let origin = origin.rem_euclid(step);
        let is_multiple = origin.min(step - origin) <= ROUNDING * size.max(step);
        Self { step, origin: if is_multiple { 0.0 } else { origin }, is_certain }
    }

    pub fn scaled(self, factor: f64) -> Self {
        let origin = self.origin * factor;
        Self::new(self.step * factor.abs(), origin, origin.abs(), self.is_certain)
    }

    pub fn plus(self, other: Self) -> Option<Self> {
        let size = self.origin.abs().max(other.origin.abs());
        let step = common_divisor(self.step, other.step)?;
        Some(Self::new(step, self.origin + other.origin, size, self.is_certain && other.is_certain))
    }

    pub fn times(self, other: Self) -> Option<Self> {
        let steps = [self.step * other.step, self.step * other.origin, self.origin * other.step];
        let origin = self.origin * other.origin;
        let step = steps.into_iter().try_fold(0.0, common_divisor)?;
        Some(Self::new(step, origin, origin.abs(), self.is_certain && other.is_certain))
    }

    /// The coarsest grid that has the points of both.
    pub fn union(self, other: Self) -> Option<Self> {
        let step = [other.step, self.origin - other.origin].into_iter().try_fold(self.step, common_divisor)?;
        Some(Self::new(step, self.origin, self.origin.abs(), self.is_certain && other.is_certain))
    }

    /// The point nearest to a value. With a step of 0.03 it is the number that "0.09" is read as.
    pub fn nearest(self, value: f64) -> f64 {
        if self.step == 0.0 {
            return self.origin;
        }
        let steps = ((value - self.origin) / self.step).round();
        match [self.origin, self.step].map(|number| whole(number * DECIMAL_UNITS)) {
            [Some(origin), Some(step)] if (steps * step).abs() <= EXACT_WHOLES => {
                (origin + steps * step) / DECIMAL_UNITS
            }
            _ => self.origin + whole(self.step.recip()).map_or(steps * self.step, |in_one| steps / in_one),
        }
    }

    /// The point whose 32-bit float a value is, if any.
    pub fn point_in_single_precision(self, value: f64) -> Option<f64> {
        Some(self.nearest(value)).filter(|&point| f64::from(point as f32) == value)
    }

    /// The point that a value stands for, unless it is further from it than rounding explains.
    pub fn point(self, value: f64) -> Option<f64> {
        let point = self.nearest(value);
        ((value - point).abs() <= NEARNESS * self.step + ROUNDING * value.abs()).then_some(point)
    }
}

/// The whole number that a positive one is, but for rounding.
fn whole(number: f64) -> Option<f64> {
    let nearest = number.round();
    (number <= LARGEST_MULTIPLE && (number - nearest).abs() <= ROUNDING * number).then_some(nearest)
}

/// The largest number of which both are whole multiples.
fn common_divisor(a: f64, b: f64) -> Option<f64> {
    let smaller = a.abs().min(b.abs());
    let larger = a.abs().max(b.abs());
    if smaller == 0.0 || smaller == larger {
        return Some(larger);
    }
    if let Some((a, b)) = whole(smaller * DECIMAL_UNITS).zip(whole(larger * DECIMAL_UNITS)) {
        return Some(greatest_common_divisor(a as usize, b as usize) as f64 / DECIMAL_UNITS);
    }
    // The denominators of the ratio's continued fraction.
    let ratio = larger / smaller;
    let mut rest = ratio.fract();
    let mut parts = 1.0;
    let mut earlier = 0.0;
    while parts <= MOST_PARTS {
        if whole(ratio * parts).is_some() {
            return Some(smaller / parts);
        }
        (earlier, parts) = (parts, rest.recip().floor() * parts + earlier);
        rest = rest.recip().fract();
    }
    None
}

/// Combines two tensors' grids, element by element.
pub(crate) fn combined(a: &Grids, b: &Grids, combine: fn(Grid, Grid) -> Option<Grid>) -> Grids {
    if is_absent(a) || is_absent(b) {
        return Striped::uniform(None);
    }
    a.zip(b, |a, b| combine(a?, b?))
}

pub(crate) fn is_absent(grids: &Grids) -> bool {
    grids.as_uniform() == Some(None)
}

/// Moves each number of a batch to the point that it stands for, so that a tie is one however it has been rounded.
pub(crate) fn snap(grids: &Grids, batch: &mut [f64], lanes: usize) {
    grids.for_each_run(batch, lanes, |grid, run| {
        grid.into_iter().for_each(|grid| run.iter_mut().for_each(|x| *x = grid.point(*x).unwrap_or(*x)));
    });
}

/// The one grid on which all the elements lie.
pub(crate) fn shared(grids: &Grids) -> Option<Grid> {
    grids.values().iter().try_fold(grids.values()[0]?, |all, &own| all.union(own?))
}

/// The grids of a tensor's image under a map.
pub(crate) fn image(map: &Map, grids: &Grids) -> Grids {
    if is_absent(grids) {
        return grids.clone();
    }
    if let Some(view) = map.as_view() {
        let scaled = |grid: Option<Grid>, factor: f64| match factor {
            0.0 => Some(Grid::constant(0.0)),
            _ => Some(grid?.scaled(factor)),
        };
        return grids.viewed(view, Some(Some(Grid::constant(0.0)))).zip(&map.scale, scaled);
    }
    let at_once = grids.as_uniform().flatten().and_then(|grid| image_of_multiples(map, grid));
    if at_once.is_some() || map.entry_count() > MOST_ENTRIES {
        return at_once.unwrap_or_else(|| Striped::uniform(None));
    }
    let entries = Entries::new(map);
    let rows = (0..map.rows()).map(|row| {
        let mut sum = Some(Grid::constant(0.0));
        entries.row(row, |column, weight| {
            if weight != 0.0 {
                sum = sum.and_then(|sum| sum.plus(grids.at(column)?.scaled(weight)));
            }
        });
        sum
    });
    Striped::new(1, rows.collect())
}

/// The same from a layer's weights alone, for elements that are all multiples of one step.
fn image_of_multiples(map: &Map, grid: Grid) -> Option<Grids> {
    let Matrix::Layer(layer) = &map.matrix else { return None };
    let weight = match &layer.kernel {
        Kernel::Sum { .. } => 1.0,
        Kernel::Convolution(convolution) => convolution.weights.iter().copied().try_fold(0.0, common_divisor)?,
    };
    let factor = weight * layer.input_scale.as_uniform()?;
    (grid.origin == 0.0).then(|| map.scale.map(|scale| Some(grid.scaled(scale * factor))))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CENTS: Grid = Grid { step: 0.01, ..Grid::WHOLE };

    #[test]
    fn prices_and_fractions_have_common_divisors_and_fitted_weights_have_none() {
        assert_eq!(common_divisor(2000.01, -3000.07), Some(0.01));
        assert_eq!(common_divisor(2.0 / 3.0, 1.0), Some(1.0 / 3.0));
        assert_eq!(common_divisor(0.0, 7.0), Some(7.0));
        assert_eq!(common_divisor(f64::from(0.123_456_7_f32), f64::from(0.765_432_1_f32)), None);
    }

    #[test]
    fn a_threshold_on_the_grid_leaves_no_origin_and_one_off_it_does() {
        assert_eq!(CENTS.plus(Grid::constant(-12_345.67)), Some(CENTS));
        assert_eq!(Grid::WHOLE.plus(Grid::constant(-64.75)).unwrap().origin, 0.25);
        assert!(Grid::WHOLE.plus(Grid::constant(1e-9 - 5.0)).unwrap().origin > 0.0);
    }

    #[test]
    fn odd_numbers_times_odd_numbers_are_odd() {
        let odd = Grid { step: 2.0, origin: 1.0, is_certain: true };
        assert_eq!(odd.times(odd), Some(odd));
        assert_eq!(odd.union(Grid::constant(0.0)), Some(Grid::WHOLE));
    }

    #[test]
    fn points_are_the_numbers_that_people_write() {
        assert_eq!([0.0700001, 0.1 + 0.2].map(|value| CENTS.nearest(value)), [0.07, 0.3]);
        assert_eq!([0.3, 0.15, 0.03].map(|step| Grid { step, ..CENTS }.nearest(0.9)), [0.9; 3]);
        assert_eq!([0.1 + 0.2, 0.305].map(|value| CENTS.point(value)), [Some(0.3), None]);
    }

    #[test]
    fn each_sum_has_the_grid_of_its_own_column() {
        let columns = Striped::new(3, vec![Some(CENTS), None]);
        assert_eq!(image(&Map::kernel(Kernel::Sum { rows: 2, length: 3 }), &columns).values(), [Some(CENTS), None]);
    }
}
