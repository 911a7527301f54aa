//! Where a tensor's elements lie among the slots of its ciphertexts.
//!
//! A layout is a short list of tiles, as in HElayers (Aharoni et al., 2023) and HEIR. Each tile is one digit of an
//! axis's index, and moves an element by some slots or by some ciphertexts. A small tensor may instead list every
//! element's position.

mod anchored;
mod canvas;
mod diagonals;
mod ordered;
mod pattern;
mod rows;
mod skewed;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use comte_ckks::Complex;
use comte_graph::{Extent, PAD};

pub(crate) use self::anchored::anchored;
pub(crate) use self::canvas::Canvas;
pub(crate) use self::diagonals::Diagonals;
pub(crate) use self::ordered::Order;
pub(crate) use self::pattern::{Empty, Pattern, map_shared, vector};
pub(crate) use self::rows::RowPlaces;
pub(crate) use self::skewed::{Frame, Shifts, Skewed};

/// The most elements whose positions are listed in order to compare two layouts.
const MOST_COMPARED: usize = 1 << 16;

/// A tensor smaller than a ciphertext repeats with a power-of-two period. A larger one fills several ciphertexts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub period: usize,
    pub ciphertexts: usize,
    pub placement: Placement,
}

/// No two elements share a position, except as the two parts of a slot in [`Diagonals`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Placement {
    /// The axes cover the tensor, slowest first. An element's position is the sum over their tiles.
    Tiled(Vec<TiledAxis>),
    /// For each element, its ciphertext times the period, plus its slot.
    Listed(Arc<[u32]>),
    Diagonals(Diagonals),
    Skewed(Skewed),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TiledAxis {
    pub length: usize,
    /// The digits of an index along it, lowest first. The last may reach beyond the length.
    pub tiles: Vec<Tile>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tile {
    /// The values of its digit.
    pub size: usize,
    /// How far each unit of the digit moves an element.
    pub step: Step,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Slots(usize),
    Ciphertexts(usize),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Position {
    pub ciphertext: usize,
    pub slot: usize,
}

impl Position {
    fn moved(self, step: Step, times: usize) -> Self {
        match step {
            Step::Slots(slots) => Self { slot: self.slot + times * slots, ..self },
            Step::Ciphertexts(ciphertexts) => Self { ciphertext: self.ciphertext + times * ciphertexts, ..self },
        }
    }
}

/// A tile, or the part of one, that lies within some extent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Digit {
    /// Where it lies in an index along that extent.
    pub place: Extent,
    pub step: Step,
}

impl Digit {
    /// The values that it takes in a ciphertext, and the slots from one to the next.
    fn within(self, ciphertext: usize) -> (Range<usize>, usize) {
        match self.step {
            Step::Slots(slots) => (0..self.place.length, slots),
            Step::Ciphertexts(stride) => {
                let value = ciphertext / stride % self.place.length;
                (value..value + 1, 0)
            }
        }
    }
}

impl TiledAxis {
    /// Each tile, with its place in an index along the axis.
    fn digits(&self) -> impl Iterator<Item = Digit> {
        self.tiles.iter().scan(1, |stride, tile| {
            let place = Extent { stride: *stride, length: tile.size };
            *stride = place.span();
            Some(Digit { place, step: tile.step })
        })
    }

    fn position(&self, index: usize) -> Position {
        self.digits().fold(Position::default(), |at, digit| at.moved(digit.step, digit.place.index(index)))
    }

    /// The indices that can lie in a ciphertext, each with its slot.
    fn within(&self, ciphertext: usize) -> Vec<(usize, usize)> {
        let mut found = vec![(0, 0)];
        for digit @ Digit { place, .. } in self.digits() {
            let (values, slots) = digit.within(ciphertext);
            let lower = &found;
            let all = values
                .flat_map(|v| lower.iter().map(move |(index, slot)| (index + v * place.stride, slot + v * slots)));
            found = all.filter(|&(index, _)| index < self.length).collect();
        }
        found
    }

    /// How many those are.
    fn count_within(&self, ciphertext: usize) -> usize {
        // Over the digits so far: all their values, and those that are at most the last index's.
        let (mut all, mut up_to_last) = (1, 1);
        for digit in self.digits() {
            let (values, last) = (digit.within(ciphertext).0, digit.place.index(self.length - 1));
            let smaller = values.start..values.end.min(last);
            up_to_last = smaller.len() * all + if values.contains(&last) { up_to_last } else { 0 };
            all *= values.len();
        }
        up_to_last
    }
}

impl Layout {
    /// The layout with these axes, whose ciphertext steps count through the ciphertexts without gaps.
    pub fn tiled(mut axes: Vec<TiledAxis>, period: usize) -> Self {
        axes.retain(|axis| axis.length > 1);
        axes.iter_mut().for_each(|axis| axis.tiles.retain(|tile| tile.size > 1));
        let tiles = axes.iter().flat_map(|axis| &axis.tiles);
        let across = tiles.filter(|tile| matches!(tile.step, Step::Ciphertexts(_)));
        Self { period, ciphertexts: across.map(|tile| tile.size).product(), placement: Placement::Tiled(axes) }
    }

    /// The elements of its tensor.
    pub fn size(&self) -> usize {
        match &self.placement {
            Placement::Tiled(axes) => axes.iter().map(|axis| axis.length).product(),
            Placement::Listed(positions) => positions.len(),
            Placement::Diagonals(Diagonals { rows, columns }) => rows * columns,
            Placement::Skewed(Skewed { heads, queries, keys, .. }) => heads * queries * keys,
        }
    }

    /// The slots in one period of all its ciphertexts.
    pub fn capacity(&self) -> usize {
        self.period * self.ciphertexts
    }

    /// Whether every slot holds an element.
    pub fn is_full(&self) -> bool {
        self.size() == self.capacity()
    }

    /// Whether it puts every element where another layout does. Large ones must have the same tiles too.
    pub fn places_like(&self, other: &Self) -> bool {
        let are_alike = (self.period, self.ciphertexts) == (other.period, other.ciphertexts);
        self == other || (are_alike && self.size() <= MOST_COMPARED && self.positions() == other.positions())
    }

    /// For each element, its ciphertext times the period, plus its slot.
    pub fn positions(&self) -> Arc<[u32]> {
        let axes = match &self.placement {
            Placement::Tiled(axes) => axes,
            Placement::Listed(positions) => return positions.clone(),
            Placement::Diagonals(diagonals) => return diagonals.positions(self.period).collect(),
            Placement::Skewed(skewed) => return skewed.positions().collect(),
        };
        let mut positions = vec![0];
        for axis in axes {
            let along = (0..axis.length).map(|index| axis.position(index));
            let along: Vec<u32> = along.map(|at| (at.ciphertext * self.period + at.slot) as u32).collect();
            positions = positions.iter().flat_map(|start| along.iter().map(move |offset| start + offset)).collect();
        }
        positions.into()
    }

    /// Adds a tensor to one period of each of its ciphertexts.
    pub fn place(&self, values: &[f64], slots: &mut [Complex]) {
        let positions = self.positions();
        let placed = values.iter().zip(&*positions);
        match self.placement {
            Placement::Diagonals(diagonals) => {
                placed
                    .zip(diagonals.factors())
                    .for_each(|((&value, &at), factor)| slots[at as usize] += factor * value);
            }
            _ => placed.for_each(|(&value, &at)| slots[at as usize].re += value),
        }
    }

    /// For each ciphertext, the element in each slot of its period, or [`PAD`].
    pub fn occupants(&self) -> Vec<Arc<[u32]>> {
        let mut elements = vec![PAD; self.capacity()];
        self.positions().iter().zip(0..).for_each(|(&position, element)| elements[position as usize] = element);
        elements.chunks(self.period).map(Arc::from).collect()
    }

    /// The elements in one ciphertext.
    pub fn filled(&self, ciphertext: usize) -> usize {
        match &self.placement {
            Placement::Tiled(axes) => axes.iter().map(|axis| axis.count_within(ciphertext)).product(),
            _ => self.positions().iter().filter(|&&at| at as usize / self.period == ciphertext).count(),
        }
    }

    /// The digits of an index along an extent, lowest first.
    ///
    /// `None` unless the layout is *additive* there: the index adds an offset of its own to an element's position,
    /// whatever the rest of the element's index is.
    pub fn digits(&self, extent: Extent) -> Option<Digits> {
        let Placement::Tiled(axes) = &self.placement else { return None };
        let mut parts = Vec::new();
        let mut stride = 1;
        for axis in axes.iter().rev() {
            let own = Extent { stride, length: axis.length };
            stride = own.span();
            if !own.meets(extent) {
                continue;
            }
            let start = extent.stride.max(own.stride);
            let end = extent.span().min(own.span());
            let nested = [own.stride, start, end, own.span()].windows(2).all(|pair| pair[1].is_multiple_of(pair[0]));
            if !nested || !start.is_multiple_of(extent.stride) || !extent.span().is_multiple_of(end) {
                return None;
            }
            let place = Extent { stride: start / extent.stride, length: end / start };
            parts.push((place, slice(axis, start / own.stride, end / own.stride)?));
        }
        Some(Digits(parts))
    }
}

/// The tiles of an extent: for each part of a layout's axis within it, its place in an index, and its own tiles.
pub(crate) struct Digits(Vec<(Extent, TiledAxis)>);

impl Digits {
    /// What an index adds to an element's position.
    pub fn position(&self, index: usize) -> Position {
        self.0.iter().fold(Position::default(), |sum, (place, axis)| {
            let at = axis.position(place.index(index));
            Position { ciphertext: sum.ciphertext + at.ciphertext, slot: sum.slot + at.slot }
        })
    }

    /// What the indices that add this offset among ciphertexts add to the slot.
    pub fn slots(&self, ciphertext: usize) -> Vec<usize> {
        self.0.iter().fold(vec![0], |lower, (_, axis)| {
            axis.within(ciphertext).iter().flat_map(|(_, slot)| lower.iter().map(move |lower| lower + slot)).collect()
        })
    }

    /// The extent as axes of a layout, slowest first.
    pub fn into_axes(self) -> impl Iterator<Item = TiledAxis> {
        self.0.into_iter().rev().map(|(_, axis)| axis)
    }

    pub fn tiles(&self) -> impl Iterator<Item = Tile> {
        self.0.iter().flat_map(|(_, axis)| axis.tiles.iter().copied())
    }

    /// The indices at which each tile's digit is a multiple of what `spacing` gives for it.
    pub fn indices(&self, spacing: impl Fn(Tile) -> usize) -> Vec<usize> {
        let mut indices = vec![0];
        for (place, axis) in &self.0 {
            let mut along = vec![0];
            for (digit, &tile) in axis.digits().zip(&axis.tiles) {
                let values = (0..tile.size).step_by(spacing(tile));
                let all = values.flat_map(|value| along.iter().map(move |lower| lower + value * digit.place.stride));
                along = all.filter(|&index| index < axis.length).collect();
            }
            indices =
                along.iter().flat_map(|index| indices.iter().map(move |low| low + index * place.stride)).collect();
        }
        indices
    }
}

/// The part of an axis that counts in units of `start` up to `end`, unless a tile straddles either end unevenly.
fn slice(axis: &TiledAxis, start: usize, end: usize) -> Option<TiledAxis> {
    let mut tiles = Vec::new();
    for Digit { place, step } in axis.digits() {
        let is_last = place.span() >= axis.length;
        for cut in [start, end].into_iter().filter(|&cut| place.stride < cut && cut < axis.length) {
            let even = if cut < place.span() {
                is_last || place.span().is_multiple_of(cut)
            } else {
                cut.is_multiple_of(place.span())
            };
            (even && cut.is_multiple_of(place.stride)).then_some(())?;
        }
        let low = start.max(place.stride);
        let high = end.min(place.span());
        if low < high {
            let step = match step {
                Step::Slots(slots) => Step::Slots(slots * (low / place.stride)),
                Step::Ciphertexts(ciphertexts) => Step::Ciphertexts(ciphertexts * (low / place.stride)),
            };
            tiles.push(Tile { size: high.div_ceil(low), step });
        }
    }
    Some(TiledAxis { length: end / start, tiles })
}

/// Each axis as the sizes of its tiles, highest digit first: `s` with its step in slots, or `c` across ciphertexts.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = match &self.placement {
            Placement::Tiled(axes) => axes,
            Placement::Listed(_) => return write!(f, "listed/{}", self.period),
            Placement::Diagonals(_) => return write!(f, "diagonals/{}", self.period),
            Placement::Skewed(_) => return write!(f, "skewed/{}", self.period),
        };
        let describe = |tile: &Tile| match tile.step {
            Step::Slots(slots) => format!("{}s{slots}", tile.size),
            Step::Ciphertexts(_) => format!("{}c", tile.size),
        };
        let axes = axes.iter().map(|axis| axis.tiles.iter().rev().map(describe).collect::<Vec<_>>().join("*"));
        write!(f, "[{}]/{}", axes.collect::<Vec<_>>().join(", "), self.period)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{random_layout, random_shape};

    #[test]
    fn rows_can_be_dealt_among_ciphertexts() {
        let rows = vec![Tile { size: 2, step: Step::Ciphertexts(1) }, Tile { size: 2, step: Step::Slots(2) }];
        let columns = vec![Tile { size: 2, step: Step::Slots(1) }];
        let axes = vec![TiledAxis { length: 3, tiles: rows }, TiledAxis { length: 2, tiles: columns }];
        let layout = Layout::tiled(axes, 4);
        assert_eq!(layout.occupants(), [[0, 1, 4, 5], [2, 3, PAD, PAD]].map(Arc::from));
        assert_eq!([0, 1].map(|ciphertext| layout.filled(ciphertext)), [4, 2]);
        assert_eq!(layout.to_string(), "[2s2*2c, 2s1]/4");
    }

    #[test]
    fn wherever_a_layout_has_digits_they_add_up_to_its_positions() {
        let mut additive = 0;
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let shape = random_shape(&mut rng);
            let layout = random_layout(&mut rng, &shape, 16);
            let size = layout.size();
            let cut = rng.choice((1..=size).filter(|&cut| size.is_multiple_of(cut)).collect::<Vec<_>>()).unwrap();
            let extents = Extent::all(&[size / cut, cut]);
            let Some([high, low]) = layout.digits(extents[0]).zip(layout.digits(extents[1])).map(<[Digits; 2]>::from)
            else {
                continue;
            };
            additive += 1;
            for (element, &position) in layout.positions().iter().enumerate() {
                let [a, b] = [high.position(element / cut), low.position(element % cut)];
                assert_eq!(
                    (a.ciphertext + b.ciphertext) * layout.period + a.slot + b.slot,
                    position as usize,
                    "{seed}"
                );
            }
        }
        assert!(additive > 200, "{additive}");
    }
}
