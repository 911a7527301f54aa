//! Base conversion: a constant matrix times each position's centred residues.
//!
//! Constants are centred too, and carry Montgomery's factor. Their sizes are known, so each row is cut into the
//! longest runs whose signed sums take one reduction: about 32 terms for 30-bit inputs.

use std::ops::Range;

use comte_math::Modulus;
use comte_plan::{Conversion, Convert, Limb};

use super::modular::Field;
use crate::lanes::{Kernel, Lanes, Strip, Vector, prefetch};
use crate::memory::Addresses;

/// The positions converted at once.
pub(crate) const TILE: usize = 256;

/// The words of scratch space that a conversion needs.
pub(crate) const SCRATCH: usize = TILE * (Convert::MAX_INPUTS + 1);

/// A conversion's constants, ready for its primes.
pub(crate) struct Matrix {
    /// Each input's prime and its [`Conversion::reciprocal`].
    inputs: Vec<(Modulus, u32)>,
    rounded: bool,
    rows: Vec<Row>,
}

struct Row {
    modulus: Modulus,
    inverse: u32,
    /// One for each input and, last, one for the overflow.
    constants: Vec<u32>,
    /// Where each run of terms ends.
    ends: Vec<usize>,
}

impl Matrix {
    pub fn new(conversion: &Conversion, inputs: &[Modulus], outputs: &[Modulus]) -> Self {
        assert!((1..=Convert::MAX_INPUTS).contains(&inputs.len()));
        assert_eq!(conversion.matrix.len(), inputs.len() * outputs.len());
        let magnitudes = inputs.iter().map(|q| q.value() / 2).chain([Convert::MAX_INPUTS as u32]);
        let row = |(index, (&modulus, row)): (usize, (&Modulus, &[u32]))| {
            let row = row.iter().chain(conversion.rounding.as_ref().map(|rounding| &rounding[index]));
            let constants: Vec<u32> = row.map(|&c| modulus.centre(modulus.to_montgomery(c)) as u32).collect();
            let (mut ends, mut total) = (Vec::new(), 0);
            for (term, (&constant, magnitude)) in constants.iter().zip(magnitudes.clone()).enumerate() {
                let largest = u64::from((constant as i32).unsigned_abs()) * u64::from(magnitude);
                total += largest;
                if total >= u64::from(modulus.value()) << 32 {
                    ends.push(term);
                    total = largest;
                }
            }
            ends.push(constants.len());
            Row { modulus, inverse: modulus.word_inverse(), constants, ends }
        };
        Self {
            inputs: inputs.iter().map(|&q| (q, Conversion::reciprocal(q) as u32)).collect(),
            rounded: conversion.rounding.is_some(),
            rows: outputs.iter().zip(conversion.matrix.chunks(inputs.len())).enumerate().map(row).collect(),
        }
    }
}

/// A conversion of some positions.
pub(crate) struct ConvertTiles<'a> {
    pub matrix: &'a Matrix,
    pub inputs: &'a [Limb],
    pub outputs: &'a [Limb],
    pub addresses: Addresses<'a>,
    /// Whole strips.
    pub positions: Range<usize>,
    pub scratch: &'a mut [u32],
}

impl Kernel for ConvertTiles<'_> {
    #[inline(always)]
    fn run<L: Lanes>(self) {
        self.convert::<Strip<L>>();
    }
}

impl ConvertTiles<'_> {
    #[inline(always)]
    fn convert<V: Vector>(self) {
        let Self { matrix, addresses, inputs, .. } = self;
        // In scratch, each vector is followed by the same vector of the next column.
        let centred = self.scratch[..SCRATCH].as_mut_ptr();
        let columns = inputs.len() + usize::from(matrix.rounded);
        for start in self.positions.clone().step_by(TILE) {
            let vectors = (0..TILE.min(self.positions.end - start)).step_by(V::WIDTH);
            // SAFETY: `Addresses` vouches for the limbs, and scratch holds a tile of every column.
            unsafe {
                for (column, (&limb, &(modulus, _))) in inputs.iter().zip(&matrix.inputs).enumerate() {
                    let (from, to) = (addresses.get(limb).add(start), centred.add(column * V::WIDTH));
                    let (field, half) = (Field::<V>::new(modulus), V::splat(modulus.value() / 2));
                    for at in vectors.clone() {
                        field.add(V::load(from.add(at)), half).subtract(half).store(to.add(at * columns));
                    }
                }
                if matrix.rounded {
                    for at in vectors.clone() {
                        overflow::<V>(centred.add(at * columns), &matrix.inputs);
                    }
                }
                for (index, (&limb, row)) in self.outputs.iter().zip(&matrix.rows).enumerate() {
                    // While a row is computed, its own next tile and that of one input are fetched.
                    let input = addresses.get(inputs[index.min(inputs.len() - 1)]).add(start);
                    let (to, field) = (addresses.get(limb).add(start), Field::with_inverse(row.modulus, row.inverse));
                    for at in vectors.clone() {
                        prefetch(to.wrapping_add(at + TILE), V::WIDTH);
                        prefetch(input.wrapping_add(at + TILE), V::WIDTH);
                        multiply_row::<V>(to.add(at), centred.add(at * columns), row, field);
                    }
                }
            }
        }
    }
}

/// Appends a vector of [`Conversion::overflow`] to those of the inputs.
#[inline(always)]
unsafe fn overflow<V: Vector>(mut column: *mut u32, inputs: &[(Modulus, u32)]) {
    let mut total = V::splat(1 << (Conversion::FRACTION_BITS - 1));
    // SAFETY: the caller's.
    unsafe {
        for &(_, reciprocal) in inputs {
            total = total.add(V::high(V::multiply_add_signed(V::wide_zero(), V::load(column), V::splat(reciprocal))));
            column = column.add(V::WIDTH);
        }
        total.shift_right(Conversion::FRACTION_BITS).store(column);
    }
}

/// One vector of one output, from a vector for each of the row's constants.
#[inline(always)]
unsafe fn multiply_row<V: Vector>(to: *mut u32, mut column: *const u32, row: &Row, field: Field<V>) {
    let mut first = 0;
    // SAFETY: the caller's; runs end within the constants.
    unsafe {
        for &end in &row.ends {
            let mut total = V::wide_zero();
            for &constant in row.constants.get_unchecked(first..end) {
                total = V::multiply_add_signed(total, V::load(column), V::splat(constant));
                column = column.add(V::WIDTH);
            }
            let value = field.reduce_signed(total);
            if first == 0 { value } else { field.add(value, V::load(to)) }.store(to);
            first = end;
        }
    }
}
