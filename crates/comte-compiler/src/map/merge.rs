//! Sums and compositions of maps. A merger saves a level, so it is made unless it would cost more work than it saves.

use comte_graph::{PAD, View};

use super::strand::joined_view;
use super::{Entries, Kernel, Layer, Map, Matrix, Sparse};

/// A merged map with at most this many entries is always worth its level.
const SMALL_MAP: usize = 1 << 17;

/// The most entries that a merger may write out as a sparse matrix, or leave without strands.
const LARGEST_TABLE: usize = 1 << 22;

/// The most multiplications spent on merging two maps.
const MERGE_WORK: usize = 1 << 26;

/// Unless a merged matrix has few places, no more than this many products are expected to add up in one of them.
const MOST_OVERLAP: usize = 4;

/// A view may repeat the rows of a matrix until it has this many entries.
const REPEATED_ENTRIES: usize = 1 << 20;

/// A layer of this many weights does not merge with a view that keeps less than this share of as many elements. Its
/// diagonals would be as long as the whole tensor.
const LARGE_LAYER: usize = 1 << 14;
const SMALL_PART: usize = 16;

impl Map {
    /// The one map that does `inner` and then this. There is always one if `inner` is diagonal.
    pub fn after(&self, inner: &Self) -> Option<Self> {
        let structured = match (&self.matrix, &inner.matrix) {
            (Matrix::View(view), _) if view.is_identity() => return Some(inner.scaled(&self.scale)),
            (Matrix::View(view), Matrix::View(_)) => return Some(self.view_after(view, inner)),
            (Matrix::View(view), _) => {
                let entries = inner.entry_count().div_ceil(inner.rows()).saturating_mul(self.rows());
                if entries > REPEATED_ENTRIES.max(2 * inner.entry_count()) {
                    return None;
                }
                self.view_after(view, inner)
            }
            (Matrix::Layer(layer), Matrix::View(view)) if view.is_injective() => {
                let input_scale = layer.input_scale.times(&inner.scale).before_view(view);
                let layer = Layer { input_scale, before: composed(&layer.before, view), ..layer.clone() };
                Self { matrix: Matrix::Layer(layer), scale: self.scale.clone() }
            }
            _ => return self.small_product(inner),
        };
        if structured.is_dense_on_a_part() && !self.is_dense_on_a_part() {
            return None;
        }
        // A large layer that lost its strands would fall to the table method, which costs far more than a level.
        let keeps_strands = structured.strands().is_some() || self.strands().and(inner.strands()).is_none();
        (keeps_strands || structured.entry_count() <= LARGEST_TABLE).then_some(structured)
    }

    /// The sum of two maps from one tensor, unless it would write out a large one.
    pub fn plus(&self, other: &Self) -> Option<Self> {
        if self.as_view().is_some() && self.matrix == other.matrix {
            return Some(Self { matrix: self.matrix.clone(), scale: self.scale.plus(&other.scale) });
        }
        if self.entry_count() + other.entry_count() > SMALL_MAP {
            return None;
        }
        let tables = [self, other].map(Entries::new);
        Some(Sparse::collect(self.rows(), self.columns(), |row, entries| {
            tables.iter().for_each(|table| table.row(row, |column, weight| entries.push((column, weight))));
        }))
    }

    /// Whether it is a large layer that reads a small part of its argument. A sum that is broadcast counts as a layer.
    fn is_dense_on_a_part(&self) -> bool {
        let Matrix::Layer(Layer { kernel, after, .. }) = &self.matrix else { return false };
        let weights = match *kernel {
            Kernel::Convolution(ref layer) => layer.weights.len(),
            Kernel::Sum { rows, length } if after.size() > rows => after.size() / rows * length,
            Kernel::Sum { .. } => 0,
        };
        weights >= LARGE_LAYER && self.columns() >= LARGE_LAYER.max(SMALL_PART * kernel.columns())
    }

    /// This map, which is `view` with a scale, after any other.
    fn view_after(&self, view: &View, inner: &Self) -> Self {
        let matrix = match &inner.matrix {
            Matrix::View(first) => Matrix::View(composed(view, first)),
            Matrix::Layer(layer) => Matrix::Layer(Layer { after: composed(view, &layer.after), ..layer.clone() }),
            Matrix::Sparse(_) => return self.product(inner),
        };
        Self { matrix, scale: inner.scale.viewed(view, None).times(&self.scale) }
    }

    fn small_product(&self, inner: &Self) -> Option<Self> {
        let entries_in_a_row = inner.entry_count().div_ceil(inner.rows());
        let apart = self.entry_count() + inner.entry_count();
        let is_narrow = self.rows().saturating_mul(inner.columns()) <= LARGEST_TABLE;
        let most_work = if is_narrow { MERGE_WORK } else { (MOST_OVERLAP * apart.max(SMALL_MAP)).min(MERGE_WORK) };
        if self.entry_count() > LARGEST_TABLE || self.entry_count().saturating_mul(entries_in_a_row) > most_work {
            return None;
        }
        let product = self.product(inner);
        (product.entry_count() <= apart.clamp(SMALL_MAP, LARGEST_TABLE)).then_some(product)
    }

    fn product(&self, inner: &Self) -> Self {
        let [second, first] = [self, inner].map(Entries::new);
        Sparse::collect(self.rows(), inner.columns(), |row, entries| {
            second.row(row, |middle, outer| first.row(middle, |column, weight| entries.push((column, outer * weight))));
        })
    }
}

/// The view that does `inner` and then `outer`.
fn composed(outer: &View, inner: &View) -> View {
    joined_view(outer, inner).unwrap_or_else(|| {
        let middle = inner.sources();
        let sources = outer.sources().into_iter().map(|index| if index == PAD { PAD } else { middle[index as usize] });
        View::listed(inner.source_size(), sources.collect())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::striped::Striped;
    use crate::testing::{assert_close, random_chain, random_values};

    #[test]
    fn a_merged_map_does_what_its_parts_do_in_turn() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (chain, _) = random_chain(&mut rng);
            let x = random_values(&mut rng, chain[0].columns());
            let expected = chain.iter().fold(x.clone(), |x, map| map.apply(&x, 1));
            let merged = chain[1..].iter().try_fold(chain[0].clone(), |inner, outer| outer.after(&inner));
            let Some(merged) = merged else { continue };
            assert_close(&merged.apply(&x, 1), &expected, 1e-9, seed);
            assert_close(&merged.image(&Striped::new(1, x.clone())).expanded(merged.rows()), &expected, 1e-9, seed);

            let entries = Entries::new(&merged);
            let by_entry = |row| (0..x.len()).map(|column| entries.entry(row, column) * x[column]).sum();
            assert_close(&(0..merged.rows()).map(by_entry).collect::<Vec<f64>>(), &expected, 1e-9, seed);

            let back = merged.apply_transposed(expected.clone(), 1);
            let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
            assert_close(&[dot(&back, &x)], &[dot(&expected, &expected)], 1e-7, seed);
        }
    }

    #[test]
    fn the_mean_of_one_token_is_not_broadcast_from_among_all_tokens() {
        let first_row = Map::view(View::along(&[128, 256], 0, vec![0]));
        let [sum, copies] =
            [Map::kernel(Kernel::Sum { rows: 1, length: 256 }), Map::view(View::broadcast(&[1], &[256]))];
        assert!(copies.after(&sum).is_some());
        assert!(copies.after(&sum.after(&first_row).unwrap()).is_none());
    }

    #[test]
    fn large_views_of_one_tensor_stay_apart_and_small_ones_add_up() {
        let shifted = |size: u32| Map::view(View::listed(size as usize, (1..size).chain([0]).collect()));
        let sum = |size: u32| shifted(size).plus(&Map::diagonal(size as usize, Striped::one()));
        assert_eq!(sum(3).unwrap().apply(&[1.0, 2.0, 4.0], 1), [3.0, 6.0, 5.0]);
        assert!(sum(100_000).is_none());
    }
}
