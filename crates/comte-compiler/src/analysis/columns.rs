//! Bounds for an input from its samples, with their own for columns that are far smaller than the others.

use comte_graph::{Extent, Interval};

use crate::sizes::MOST_COLUMNS;
use crate::striped::Striped;

/// The share of their width by which the samples' range is widened on each side.
const MARGIN: f64 = 0.25;
/// The same for smaller columns, which stay within the bounds of the whole input.
const SMALLER_MARGIN: f64 = 1.0;

/// A column this many times smaller than the first of its class may start another.
const UNLIKE_SIZE: f64 = 16.0;

/// It does so only if chance would make any column look that small less often than this. A border pixel that is
/// seldom lit stays with the other pixels.
const CHANCE: f64 = 0.01;

/// The values that are drawn to tell how often a class has small ones.
const DRAWS: usize = 4096;

/// What the samples show of one column.
#[derive(Clone, Copy)]
struct Column {
    seen: Interval,
    /// Its values other than zero.
    observations: usize,
    is_flag: bool,
}

/// Columns lie along the last axis, or else along the second. Each sample has the elements of `shape`.
pub(crate) fn bounds_from_samples(shape: &[usize], samples: &[&[f64]]) -> Striped<Interval> {
    let values = samples.iter().flat_map(|sample| sample.iter().copied());
    let whole = widened(Interval::of(values.filter(|value| value.is_finite())), MARGIN);
    let axes = Extent::all(shape);
    let candidates = axes.last().into_iter().chain(axes.get(1).filter(|_| axes.len() > 2));
    let candidates = candidates.filter(|axis| (2..=MOST_COLUMNS).contains(&axis.length));
    let mut divided = candidates.map(|&axis| bounds_along(axis, samples, whole));
    divided.find(|bounds| bounds.as_uniform().is_none()).unwrap_or_else(|| Striped::uniform(whole))
}

fn widened(seen: Interval, margin: f64) -> Interval {
    seen.widened(margin * if seen.radius() > 0.0 { 2.0 * seen.radius() } else { seen.magnitude() })
}

fn bounds_along(axis: Extent, samples: &[&[f64]], whole: Interval) -> Striped<Interval> {
    let columns = columns(axis, samples);
    let mut classes = classes(&columns, &draws(axis, samples));
    let mut hulls = vec![Interval::new(0.0, 0.0); columns.len()];
    for (&class, column) in classes.iter().zip(&columns) {
        hulls[class] = hulls[class].union(column.seen);
    }
    // A category that is rare or absent in the samples belongs with the other flags.
    if let Some(flags) = hulls.iter().rposition(|hull| (1.0..=UNLIKE_SIZE).contains(&hull.high)) {
        classes.iter_mut().zip(&columns).filter(|(_, column)| column.is_flag).for_each(|(class, _)| *class = flags);
    }
    let bounds = |class: usize| if class == 0 { whole } else { widened(hulls[class], SMALLER_MARGIN).within(whole) };
    Striped::new(axis.stride, classes.into_iter().map(bounds).collect())
}

fn columns(axis: Extent, samples: &[&[f64]]) -> Vec<Column> {
    let mut columns = vec![Column { seen: Interval::new(0.0, 0.0), observations: 0, is_flag: true }; axis.length];
    let runs = samples.iter().flat_map(|sample| sample.chunks(axis.stride).zip((0..axis.length).cycle()));
    for (run, index) in runs {
        let column = &mut columns[index];
        for &value in run.iter().filter(|&&value| value != 0.0 && value.is_finite()) {
            column.seen = column.seen.union(Interval { low: value, high: value });
            column.observations += 1;
            column.is_flag &= value == 1.0;
        }
    }
    columns
}

/// Some values other than zero, each as its column and its size.
fn draws(axis: Extent, samples: &[&[f64]]) -> Vec<(usize, f64)> {
    let size = samples[0].len();
    let total = samples.len() * size;
    let mut rng = fastrand::Rng::with_seed(0);
    let places = (0..total.min(DRAWS)).map(|place| if total <= DRAWS { place } else { rng.usize(..total) });
    let draws = places.map(|place| (axis.index(place % size), samples[place / size][place % size].abs()));
    draws.filter(|&(_, size)| size > 0.0).collect()
}

/// The class of each column. They are numbered from the largest, which also has the columns that are always zero.
fn classes(columns: &[Column], draws: &[(usize, f64)]) -> Vec<usize> {
    let size = |column: usize| columns[column].seen.magnitude();
    let mut order: Vec<usize> = (0..columns.len()).filter(|&column| size(column) > 0.0).collect();
    order.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
    let mut classes: Vec<Option<usize>> = vec![None; columns.len()];
    let mut class = 0;
    let mut largest = order.first().map_or(0.0, |&first| size(first));
    for column in order {
        if UNLIKE_SIZE * size(column) < largest {
            let others = draws.iter().filter(|&&(other, _)| classes[other] == Some(class));
            let as_small = others.clone().filter(|&&(_, other)| other <= size(column)).count();
            let chance_of_one = (as_small + 1) as f64 / (others.count() + 2) as f64;
            if columns.len() as f64 * chance_of_one.powf(columns[column].observations as f64) < CHANCE {
                class += 1;
                largest = size(column);
            }
        }
        classes[column] = Some(class);
    }
    classes.into_iter().map(|class| class.unwrap_or(0)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn highs(columns: usize, rows: usize, value: impl FnMut(usize) -> f64) -> Vec<f64> {
        let table: Vec<f64> = (0..columns * rows).map(value).collect();
        let bounds = bounds_from_samples(&[columns], &table.chunks(columns).collect::<Vec<_>>());
        bounds.values().iter().map(|bounds| bounds.high).collect()
    }

    #[test]
    fn a_flag_has_its_own_bounds_beside_an_income_and_shares_them_with_an_absent_one() {
        let row = |at: usize| [8e4 * ((at / 3 % 2) as f64), (at / 3 % 2) as f64, 0.0][at % 3];
        assert_eq!(highs(3, 40, row), [1e5, 2.0, 2.0]);
    }

    #[test]
    fn a_pixel_that_is_seldom_lit_and_columns_with_long_tails_share_one_range() {
        let pixel = |at: usize| if at.is_multiple_of(100) { f64::from(at == 0) * 3.0 } else { (at % 256) as f64 };
        assert_eq!(highs(100, 50, pixel).len(), 1);
        let mut rng = fastrand::Rng::with_seed(1);
        assert_eq!(highs(2000, 8, |_| rng.f64().powi(-2)).len(), 1);
    }
}
