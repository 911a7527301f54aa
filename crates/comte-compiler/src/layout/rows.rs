//! Layouts of sequences: each token has a row of slots, and its channels lie in the row's lanes and across ciphertexts.
//!
//! All rows have one width, whatever the channels, so a layer of weights leaves each token in its row.

use comte_graph::Extent;

use super::skewed::cut;
use super::{Layout, Placement, Position};

/// Where the rows of a matrix lie, if each has some neighbouring slots to itself in each of a few ciphertexts.
pub(crate) struct RowPlaces {
    /// The first position of each row. Its slot is a multiple of `lanes`.
    pub starts: Vec<Position>,
    /// The slots that a row has in each ciphertext: a power of two.
    pub lanes: usize,
    /// How far each of a row's ciphertexts is from its first.
    pub parts: Vec<usize>,
}

impl Layout {
    /// The layout that has one axis along rows of `width` slots.
    pub fn in_rows(shape: &[usize], along: usize, width: usize, slots: usize) -> Self {
        let rows = shape[along].next_power_of_two().min(slots / width);
        let mut axes = Vec::new();
        let mut used_lanes = 1;
        let mut ciphertexts = 1;
        for &length in shape.iter().enumerate().rev().filter(|&(axis, _)| axis != along).map(|(_, length)| length) {
            let inside = length.next_power_of_two().min(width / used_lanes);
            axes.push(cut(length, inside, used_lanes, ciphertexts));
            used_lanes *= inside;
            ciphertexts *= length.div_ceil(inside);
        }
        axes.reverse();
        axes.insert(along, cut(shape[along], rows, width, ciphertexts));
        Self::tiled(axes, rows * width)
    }

    /// The places of the tensor's runs of `length` elements.
    pub fn row_places(&self, length: usize) -> Option<RowPlaces> {
        if length == 1 {
            let position =
                |&at: &u32| Position { ciphertext: at as usize / self.period, slot: at as usize % self.period };
            return Some(RowPlaces {
                starts: self.positions().iter().map(position).collect(),
                lanes: 1,
                parts: vec![0],
            });
        }
        if let Placement::Skewed(skewed) = self.placement {
            let parts = (0..skewed.parts()).collect();
            return (length == skewed.keys).then(|| RowPlaces {
                starts: skewed.starts().collect(),
                lanes: skewed.frame.lanes,
                parts,
            });
        }
        let rows = self.size() / length;
        let within = self.digits(Extent { stride: 1, length })?;
        let between = self.digits(Extent { stride: length, length: rows })?;
        let offsets: Vec<Position> = (0..length).map(|index| within.position(index)).collect();
        let lanes = (offsets.iter().map(|offset| offset.slot).max()? + 1).next_power_of_two();
        let mut parts: Vec<usize> = offsets.iter().map(|offset| offset.ciphertext).collect();
        parts.sort_unstable();
        parts.dedup();
        let starts = (0..rows).map(|row| Some(between.position(row)).filter(|start| start.slot.is_multiple_of(lanes)));
        Some(RowPlaces { starts: starts.collect::<Option<_>>()?, lanes, parts })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn channels_fill_a_row_and_then_further_ciphertexts() {
        let layout = |shape: &[usize], along| Layout::in_rows(shape, along, 256, 1 << 15).to_string();
        assert_eq!(layout(&[1, 77, 384], 1), "[77s256, 2c*256s1]/32768");
        assert_eq!(layout(&[12, 64, 32], 2), "[3c*4s64, 64s1, 32s256]/8192");
        assert_eq!(layout(&[300], 0), "[3c*128s256]/32768");
    }

    #[test]
    fn rows_that_interleave_have_no_places_of_their_own() {
        let places = Layout::in_rows(&[2, 6], 0, 4, 8).row_places(6).unwrap();
        assert_eq!((places.starts[1].slot, places.lanes, places.parts), (4, 4, vec![0, 1]));
        assert!(Layout::in_rows(&[2, 6], 1, 4, 32).row_places(6).is_none());
    }
}
