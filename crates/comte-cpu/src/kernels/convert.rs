//! Base conversion: a constant matrix times each position's centred residues.
//!
//! Constants are centred too, and carry Montgomery's factor. Their sizes are known, so each row is cut into the
//! longest runs whose signed sums take one reduction: about 32 terms for 30-bit inputs.

use std::ops::Range;

use comte_math::Modulus;
use comte_plan::{Conversion, Convert, Limb};

use super::STRIP;
use super::modular::Field;
use crate::lanes::{Kernel, Lanes, prefetch};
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
        let Self { matrix, addresses, .. } = self;
        // Each strip of scratch is followed by the same strip of the next input.
        let (strip, centred) = (STRIP * L::WIDTH, self.scratch[..SCRATCH].as_mut_ptr());
        let columns = matrix.inputs.len() + usize::from(matrix.rounded);
        for start in self.positions.clone().step_by(TILE) {
            let length = TILE.min(self.positions.end - start);
            // SAFETY: `Addresses` vouches for the limbs, and scratch holds a tile of every column.
            unsafe {
                for (column, (&limb, &(modulus, _))) in self.inputs.iter().zip(&matrix.inputs).enumerate() {
                    let (from, to) = (addresses.get(limb).add(start), centred.add(column * strip));
                    let (field, half) = (Field::<L>::new(modulus), L::splat(modulus.value() / 2));
                    for at in (0..length).step_by(strip) {
                        for k in 0..STRIP {
                            let y = field.add(L::load(from.add(at + k * L::WIDTH)), half).subtract(half);
                            y.store(to.add(at * columns + k * L::WIDTH));
                        }
                    }
                }
                for at in (0..if matrix.rounded { length } else { 0 }).step_by(strip) {
                    overflow::<L>(centred.add(at * columns), &matrix.inputs);
                }
                for (index, (&limb, row)) in self.outputs.iter().zip(&matrix.rows).enumerate() {
                    // While a row is computed, its own next tile and that of one input are fetched.
                    let next = addresses.get(self.inputs[index.min(self.inputs.len() - 1)]).wrapping_add(start + TILE);
                    let (to, field) = (addresses.get(limb).add(start), Field::with_inverse(row.modulus, row.inverse));
                    for at in (0..length).step_by(strip) {
                        prefetch(to.wrapping_add(at + TILE), strip);
                        prefetch(next.wrapping_add(at), strip);
                        multiply_row::<L>(to.add(at), centred.add(at * columns), row, field);
                    }
                }
            }
        }
    }
}

/// Appends the strip of [`Conversion::overflow`] to those of the inputs.
#[inline(always)]
unsafe fn overflow<L: Lanes>(mut strips: *mut u32, inputs: &[(Modulus, u32)]) {
    let mut total = [L::splat(1 << (Conversion::FRACTION_BITS - 1)); STRIP];
    // SAFETY: the caller's.
    unsafe {
        for &(_, reciprocal) in inputs {
            for k in 0..STRIP {
                let y = L::load(strips.add(k * L::WIDTH));
                total[k] = total[k].add(L::high(L::multiply_add_signed(L::wide_zero(), y, L::splat(reciprocal))));
            }
            strips = strips.add(STRIP * L::WIDTH);
        }
        for k in 0..STRIP {
            total[k].shift_right(Conversion::FRACTION_BITS).store(strips.add(k * L::WIDTH));
        }
    }
}

/// One strip of one output, from a strip for each of the row's constants.
#[inline(always)]
unsafe fn multiply_row<L: Lanes>(to: *mut u32, mut strips: *const u32, row: &Row, field: Field<L>) {
    let mut first = 0;
    // SAFETY: the caller's; runs end within the constants.
    unsafe {
        for &end in &row.ends {
            let mut total = [L::wide_zero(); STRIP];
            for &constant in row.constants.get_unchecked(first..end) {
                for k in 0..STRIP {
                    total[k] = L::multiply_add_signed(total[k], L::load(strips.add(k * L::WIDTH)), L::splat(constant));
                }
                strips = strips.add(STRIP * L::WIDTH);
            }
            for k in 0..STRIP {
                let (value, to) = (field.reduce_signed(total[k]), to.add(k * L::WIDTH));
                if first == 0 { value } else { field.add(value, L::load(to)) }.store(to);
            }
            first = end;
        }
    }
}
