//! Linear maps between tensors, each seen as a flat vector.
//!
//! Every plain linear operation is one of three kinds: a scaled selection (all shape operations, and products with
//! constants), a convolution between two selections (also matrix products, pooling and sums), or a sparse matrix (what
//! is left when maps are merged). The first two stay compact however large the tensors are.

mod convolution;
mod selection;
mod sparse;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use self::convolution::{Axis, Convolution};
pub use self::selection::PAD;
pub(crate) use self::selection::Selection;
pub(crate) use self::sparse::Sparse;
use crate::array::Values;
use crate::batch::{Batch, LANES, Lanes};

/// Merging two maps saves a level. It is done whenever the result has at most this many entries, or does not grow.
const SMALL_PRODUCT: usize = 1 << 17;

/// The most multiplications spent on merging two maps.
const MERGE_WORK: usize = 1 << 26;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Map {
    Select(Selection),
    Sparse(Arc<Sparse>),
    /// `before` picks no column twice.
    Convolve {
        before: Selection,
        convolution: Arc<Convolution>,
        after: Selection,
    },
}

impl Map {
    pub fn diagonal(size: usize, scale: Values) -> Self {
        Self::Select(Selection::diagonal(size, scale))
    }

    pub fn convolve(convolution: Convolution) -> Self {
        let before = Selection::diagonal(convolution.columns(), Values::ONE);
        let after = Selection::diagonal(convolution.rows(), Values::ONE);
        Self::Convolve { before, convolution: Arc::new(convolution), after }
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Select(last) | Self::Convolve { after: last, .. } => last.rows,
            Self::Sparse(sparse) => sparse.rows(),
        }
    }

    /// The entries, or slightly more.
    pub fn entries(&self) -> usize {
        match self {
            Self::Select(selection) => selection.rows,
            Self::Sparse(sparse) => sparse.entries(),
            Self::Convolve { convolution, after, .. } => after.rows * convolution.taps(),
        }
    }

    /// The scale of each element, if the map does nothing else to a tensor of `columns` elements.
    pub fn as_diagonal(&self, columns: usize) -> Option<&Values> {
        match self {
            Self::Select(Selection { rows, index: None, scale }) if *rows == columns => Some(scale),
            _ => None,
        }
    }

    /// Visits the column and weight of each non-zero entry of a row.
    #[inline]
    pub fn row(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::Select(selection) => {
                selection.get(row).into_iter().for_each(|(column, weight)| visit(column, weight))
            }
            Self::Sparse(sparse) => sparse.row(row).for_each(|(column, weight)| visit(column, weight)),
            Self::Convolve { before, convolution, after } => {
                let Some((row, outer)) = after.get(row) else { return };
                convolution.row(row, |column, weight| {
                    if let Some((column, inner)) = before.get(column) {
                        visit(column, outer * weight * inner);
                    }
                });
            }
        }
    }

    /// The column near which a row is best placed, so that the matrix has few diagonals.
    pub fn anchor(&self, row: usize) -> Option<usize> {
        match self {
            Self::Select(selection) => selection.source(row),
            Self::Sparse(sparse) => sparse.row(row).next().map(|entry| entry.0),
            Self::Convolve { before, convolution, after } => before.source(convolution.anchor(after.source(row)?)),
        }
    }

    /// Adds the image of `x` to `sum`.
    pub fn accumulate(&self, x: &[Lanes], sum: &mut [Lanes]) {
        match self {
            Self::Select(selection) => selection.accumulate(x, sum),
            Self::Sparse(sparse) => sparse.accumulate(x, sum),
            Self::Convolve { before, convolution, after } => {
                if before.index.is_none() && before.scale == Values::ONE {
                    return after.accumulate(&convolution.apply(x), sum);
                }
                let mut selected: Batch = vec![[0.0; LANES]; before.rows];
                before.accumulate(x, &mut selected);
                after.accumulate(&convolution.apply(&selected), sum);
            }
        }
    }

    /// The image of one plain vector.
    pub fn apply(&self, x: &Values) -> Values {
        if *x == Values::ZERO {
            return Values::ZERO;
        }
        let row = |row| {
            let mut sum = 0.0;
            self.row(row, |column, weight| sum += weight * x.at(column));
            sum
        };
        (0..self.rows()).map(row).collect()
    }

    /// This map, followed by a selection.
    pub fn select(&self, outer: &Selection) -> Self {
        match self {
            Self::Select(inner) => Self::Select(outer.after(inner)),
            Self::Convolve { before, convolution, after } => {
                Self::Convolve { before: before.clone(), convolution: convolution.clone(), after: outer.after(after) }
            }
            Self::Sparse(_) => Self::Select(outer.clone()).product(self),
        }
    }

    /// This map with each row scaled.
    pub fn scaled(&self, scale: &Values) -> Self {
        self.select(&Selection::diagonal(self.rows(), scale.clone()))
    }

    /// The same map on each of `count` tensors of `columns` elements.
    pub fn repeated(&self, count: usize, columns: usize) -> Self {
        match self {
            Self::Select(selection) => Self::Select(selection.repeated(count, columns)),
            Self::Sparse(sparse) => Sparse::collect(count * sparse.rows(), |row, entries| {
                let start = row / sparse.rows() * columns;
                entries.extend(sparse.row(row % sparse.rows()).map(|(column, weight)| (start + column, weight)));
            }),
            Self::Convolve { before, convolution, after } => Self::Convolve {
                before: before.repeated(count, columns),
                convolution: Arc::new(Convolution {
                    batch: count * convolution.batch,
                    ..Convolution::clone(convolution)
                }),
                after: after.repeated(count, convolution.rows()),
            },
        }
    }

    /// The one map that does `inner` and then this, unless it would be much larger than the two.
    pub fn after(&self, inner: &Self) -> Option<Self> {
        match (self, inner) {
            (Self::Select(outer), _) => return Some(inner.select(outer)),
            (Self::Convolve { before, convolution, after }, Self::Select(inner)) => {
                let before = before.after(inner);
                if before.is_injective() {
                    return Some(Self::Convolve { before, convolution: convolution.clone(), after: after.clone() });
                }
            }
            _ => {}
        }
        if self.entries().saturating_mul(inner.entries().div_ceil(inner.rows().max(1))) > MERGE_WORK {
            return None;
        }
        let product = self.product(inner);
        (product.entries() <= SMALL_PRODUCT.max(self.entries() + inner.entries())).then_some(product)
    }

    /// The sum of two maps from one tensor, unless it would expand a large convolution.
    pub fn plus(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Select(a), Self::Select(b)) if a.index == b.index => {
                Some(Self::Select(Selection { scale: a.scale.zip(&b.scale, |a, b| a + b), ..a.clone() }))
            }
            (Self::Convolve { .. }, _) | (_, Self::Convolve { .. })
                if self.entries() + other.entries() > SMALL_PRODUCT =>
            {
                None
            }
            _ => Some(Sparse::collect(self.rows(), |row, entries| {
                [self, other].iter().for_each(|map| map.row(row, |column, weight| entries.push((column, weight))));
            })),
        }
    }

    fn product(&self, inner: &Self) -> Self {
        Sparse::collect(self.rows(), |row, entries| {
            self.row(row, |middle, outer| inner.row(middle, |column, weight| entries.push((column, outer * weight))));
        })
    }
}

/// A map prepared for reading single entries.
pub(crate) struct Lookup {
    map: Map,
    /// The convolution's column for each of the map's.
    columns: Vec<u32>,
}

impl Lookup {
    pub fn new(map: &Map, columns: usize) -> Self {
        let columns = match map {
            Map::Convolve { before, .. } => before.inverse(columns),
            _ => Vec::new(),
        };
        Self { map: map.clone(), columns }
    }

    #[inline]
    pub fn entry(&self, row: usize, column: usize) -> f64 {
        match &self.map {
            Map::Select(selection) => selection.get(row).filter(|entry| entry.0 == column).map_or(0.0, |entry| entry.1),
            Map::Sparse(sparse) => sparse.entry(row, column),
            Map::Convolve { before, convolution, after } => match (after.get(row), self.columns[column]) {
                (None, _) | (_, PAD) => 0.0,
                (Some((row, outer)), column) => {
                    outer * convolution.entry(row, column as usize) * before.scale.at(column as usize)
                }
            },
        }
    }
}
