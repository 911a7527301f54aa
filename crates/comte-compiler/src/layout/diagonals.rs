//! The layout of a matrix by its generalised diagonals (Halevi and Shoup, 2014).
//!
//! Each row keeps one slot, and rows beyond a period go to further *bands* of ciphertexts. Within a band, ciphertext `k`
//! holds in each slot the column that a rotation of the vector by `k` brings there. Where the vector fills several
//! ciphertexts, a band has such diagonals for each.

use super::{Layout, Order, Placement};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Diagonals {
    /// At least as many as the columns.
    pub rows: usize,
    pub columns: usize,
}

impl Diagonals {
    /// The layouts of the matrix, of the vector and of their product, in ciphertexts of `slots` slots.
    pub fn layouts(self, slots: usize) -> [Layout; 3] {
        let [vector, product] = [self.columns, self.rows].map(|length| Order::Compact.layout(&[length], slots));
        let ciphertexts = product.ciphertexts * vector.capacity();
        [Layout { period: product.period, ciphertexts, placement: Placement::Diagonals(self) }, vector, product]
    }

    /// For each element, its ciphertext times the period, plus its slot.
    pub(super) fn positions(self, period: usize) -> impl Iterator<Item = u32> {
        let width = self.columns.next_power_of_two().min(period);
        let band = self.columns.next_multiple_of(width);
        (0..self.rows).flat_map(move |row| {
            let (first, slot) = (row / period * band, row % period);
            (0..self.columns).map(move |column| {
                let diagonal = (column & !(width - 1)) + (column.wrapping_sub(slot) & (width - 1));
                ((first + diagonal) * period + slot) as u32
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use comte_graph::PAD;

    use super::*;

    #[test]
    fn a_ciphertext_holds_the_columns_that_one_rotation_brings_to_its_rows() {
        let [matrix, ..] = Diagonals { rows: 5, columns: 2 }.layouts(4);
        let expected = [[0, 3, 4, 7], [1, 2, 5, 6], [8, PAD, PAD, PAD], [9, PAD, PAD, PAD]];
        assert_eq!(matrix.occupants(), expected.map(Arc::from));
    }

    #[test]
    fn a_vector_longer_than_the_slots_has_diagonals_for_each_of_its_ciphertexts() {
        let [matrix, vector, product] = Diagonals { rows: 3, columns: 3 }.layouts(2);
        assert_eq!([matrix.ciphertexts, vector.ciphertexts, product.ciphertexts], [8, 2, 2]);
        assert_eq!(matrix.occupants()[..4], [[0, 4], [1, 3], [2, PAD], [PAD, 5]].map(Arc::from));
    }
}
