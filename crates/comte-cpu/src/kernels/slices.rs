//! Element-wise work on the client's own slices.

use comte_math::Modulus;

use super::modular::{Factor, Field};
use crate::lanes::{Kernel, Lanes};

/// What is done to each word `x`.
#[derive(Clone, Copy)]
pub(crate) enum Update<'a> {
    /// `x += a b`.
    MultiplyAdd(&'a [u32], &'a [u32]),
    /// `x += a constant`.
    ScaleAdd(&'a [u32], u32),
    /// `x = constant value`, plus `x` if it is kept, for a value of magnitude below 2^62.
    Reduce { values: &'a [i64], constant: u32, keep: bool },
}

/// An update of `words[first..]`, which must be whole vectors.
pub(crate) struct Slices<'a> {
    pub modulus: Modulus,
    pub words: &'a mut [u32],
    pub first: usize,
    pub update: Update<'a>,
}

impl Kernel for Slices<'_> {
    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { modulus, words, first, update } = self;
        let (field, radix) = (Field::<L>::new(modulus), Factor::new(modulus.to_montgomery(1), modulus).splat());
        let vectors = words[first..].chunks_exact_mut(L::WIDTH);
        match update {
            Update::MultiplyAdd(a, b) => {
                let operands = a[first..].chunks_exact(L::WIDTH).zip(b[first..].chunks_exact(L::WIDTH));
                for (x, (a, b)) in vectors.zip(operands) {
                    let product = field.reduce_lazy(L::multiply_add(L::wide_zero(), L::read(a), L::read(b)));
                    field.add(L::read(x), field.scale(product, radix)).write(x);
                }
            }
            Update::ScaleAdd(a, constant) => {
                let factor = Factor::new(constant % modulus.value(), modulus).splat();
                for (x, a) in vectors.zip(a[first..].chunks_exact(L::WIDTH)) {
                    field.add(L::read(x), field.scale(L::read(a), factor)).write(x);
                }
            }
            Update::Reduce { values, constant, keep } => {
                // A multiple of q that makes every high half a natural number.
                let bias = L::splat((1u32 << 30).next_multiple_of(modulus.value()));
                let for_low = Factor::new(constant % modulus.value(), modulus).splat();
                let for_high = Factor::new(modulus.to_montgomery(constant), modulus).splat();
                for (x, values) in vectors.zip(values[first..].chunks_exact(L::WIDTH)) {
                    let halves = values.as_ptr().cast::<u32>();
                    // SAFETY: `WIDTH` values are `2 WIDTH` words.
                    let (even, odd) = unsafe { L::deinterleave(L::load(halves), L::load(halves.add(L::WIDTH))) };
                    let (low, high) = if cfg!(target_endian = "little") { (even, odd) } else { (odd, even) };
                    let value = field.add(field.scale(low, for_low), field.scale(high.add(bias), for_high));
                    if keep { field.add(value, L::read(x)) } else { value }.write(x);
                }
            }
        }
    }
}
