//! The layout of a matrix by its generalised diagonals (Halevi and Shoup, 2014).
//!
//! Each row keeps one slot, and rows beyond a period go to further *bands* of ciphertexts. Diagonal `k` holds in each slot
//! the column that a rotation of the vector by `k` brings there. Ciphertext `j` of a band has half of diagonal `2j` as its
//! real part, and half of diagonal `2j + 1` as its imaginary part. Where the vector fills several ciphertexts, a band has
//! such diagonals for each.

use comte_ckks::Complex;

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
        let ciphertexts = product.ciphertexts * vector.capacity() / 2;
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
                ((first + diagonal) / 2 * period + slot) as u32
            })
        })
    }

    /// For each element, what it is multiplied by in its slot.
    pub(super) fn factors(self) -> impl Iterator<Item = Complex> {
        let halves = [Complex::new(0.5, 0.0), Complex::new(0.0, 0.5)];
        (0..self.rows).flat_map(move |row| (0..self.columns).map(move |column| halves[(row + column) % 2]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Twice the parts of each slot, for a matrix whose elements count from 1.
    fn parts(layout: &Layout) -> Vec<[f64; 2]> {
        let mut slots = vec![Complex::ZERO; layout.capacity()];
        layout.place(&(1..=layout.size()).map(|element| element as f64).collect::<Vec<_>>(), &mut slots);
        slots.iter().map(|slot| [2.0 * slot.re, 2.0 * slot.im]).collect()
    }

    #[test]
    fn a_ciphertext_holds_the_columns_that_two_rotations_bring_to_its_rows() {
        let [matrix, ..] = Diagonals { rows: 5, columns: 2 }.layouts(4);
        assert_eq!(parts(&matrix)[..6], [[1.0, 2.0], [4.0, 3.0], [5.0, 6.0], [8.0, 7.0], [9.0, 10.0], [0.0, 0.0]]);
    }

    #[test]
    fn a_vector_longer_than_the_slots_has_diagonals_for_each_of_its_ciphertexts() {
        let [matrix, vector, product] = Diagonals { rows: 3, columns: 3 }.layouts(2);
        assert_eq!([matrix.ciphertexts, vector.ciphertexts, product.ciphertexts], [4, 2, 2]);
        assert_eq!(parts(&matrix)[..4], [[1.0, 2.0], [5.0, 4.0], [3.0, 0.0], [0.0, 6.0]]);
    }
}
