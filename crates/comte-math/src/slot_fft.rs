//! The map between a vector of `n` slots and the `2n` real coefficients of its polynomial `m`.
//!
//! Slot `j` is `m(z^(5^j))`, with `z = exp(2 pi i / 4n)`. Since `z^(5^j n) = i`, that is the value of the complex
//! polynomial `w_k = m_k + i m_(k+n)`. Evaluating it is a bit reversal and then `log2 n` stages of butterflies; the
//! bootstrap runs the same stages under encryption.

use std::f64::consts::TAU;
use std::sync::OnceLock;

use crate::{Complex, bit_reverse};

/// The twiddles of the stage whose butterflies span `2^stage` slots: `exp(2 pi i 5^j / 2^(stage + 3))`.
pub fn twiddles(stage: u32) -> &'static [Complex] {
    static TABLES: [OnceLock<Vec<Complex>>; 16] = [const { OnceLock::new() }; 16];
    TABLES[stage as usize].get_or_init(|| {
        let order = 8usize << stage;
        let powers = std::iter::successors(Some(1), |power| Some(power * 5 % order));
        powers.take(1 << stage).map(|power| Complex::cis(TAU * power as f64 / order as f64)).collect()
    })
}

/// Turns the `w_k` into slot values. The length is a power of two up to 2^16.
pub fn to_slots(values: &mut [Complex]) {
    reverse_order(values);
    for stage in 0..values.len().ilog2() {
        butterflies(values, stage, |x, y, twiddle| {
            let product = y * twiddle;
            (x + product, x - product)
        });
    }
}

/// The inverse of [`to_slots`].
pub fn to_coefficients(values: &mut [Complex]) {
    let inverse_count = 1.0 / values.len() as f64;
    values.iter_mut().for_each(|value| *value *= inverse_count);
    for stage in (0..values.len().ilog2()).rev() {
        butterflies(values, stage, |x, y, twiddle| (x + y, (x - y) * twiddle.conj()));
    }
    reverse_order(values);
}

fn butterflies(
    values: &mut [Complex],
    stage: u32,
    butterfly: impl Fn(Complex, Complex, Complex) -> (Complex, Complex),
) {
    let twiddles = twiddles(stage);
    for block in values.chunks_exact_mut(2 << stage) {
        let (low, high) = block.split_at_mut(1 << stage);
        for ((x, y), &twiddle) in low.iter_mut().zip(high).zip(twiddles) {
            (*x, *y) = butterfly(*x, *y, twiddle);
        }
    }
}

fn reverse_order(values: &mut [Complex]) {
    let bits = values.len().ilog2();
    for index in 0..values.len() {
        let reversed = bit_reverse(index, bits);
        if index < reversed {
            values.swap(index, reversed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_the_values_at_powers_of_five_and_the_inverse_restores_the_coefficients() {
        for count in [1usize, 2, 16] {
            let coefficients: Vec<Complex> =
                (0..count).map(|k| Complex::new(1.0 + k as f64, -0.3 * k as f64)).collect();
            let mut values = coefficients.clone();
            to_slots(&mut values);
            for (j, value) in values.iter().enumerate() {
                let point = Complex::cis(TAU * (5usize.pow(j as u32) % (4 * count)) as f64 / (4 * count) as f64);
                let expected = coefficients.iter().rev().fold(Complex::ZERO, |sum, c| sum * point + c);
                assert!((value - expected).norm() < 1e-12);
            }
            to_coefficients(&mut values);
            assert!(values.iter().zip(&coefficients).all(|(a, b)| (a - b).norm() < 1e-13));
        }
    }
}
