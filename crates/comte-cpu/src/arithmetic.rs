//! The kernels, for a client that works on its own memory.

use std::sync::Arc;

use comte_math::{PrimeIndex, Ring};
use comte_plan::Direction;

use crate::InstructionSet;
use crate::kernels::ntt::Ntt;
use crate::kernels::slices::{Slices, Update};
use crate::lanes::MAX_WIDTH;
use crate::tables::Tables;

/// Arithmetic on slices of canonical residues, on the calling thread.
///
/// It works in place and keeps no copy, and no branch or address depends on the data. The slices of one call must be
/// equally long.
#[derive(Clone)]
pub struct Arithmetic {
    tables: Arc<Tables>,
    instructions: InstructionSet,
}

impl Arithmetic {
    /// Builds no table until a prime is transformed.
    pub fn new(ring: Arc<Ring>) -> Self {
        Self::with_instructions(ring, InstructionSet::best())
    }

    /// The same, with a chosen instruction set.
    pub fn with_instructions(ring: Arc<Ring>, instructions: InstructionSet) -> Self {
        Self { tables: Tables::shared(&ring), instructions }
    }

    /// From coefficients to evaluation form, in the subring whose degree is the length: a power of two up to N.
    pub fn forward(&self, prime: PrimeIndex, words: &mut [u32]) {
        self.transform(prime, Direction::Forward, words, 1);
    }

    /// Undoes [`Self::forward`].
    pub fn inverse(&self, prime: PrimeIndex, words: &mut [u32]) {
        self.transform(prime, Direction::Inverse, words, self.tables.ring.modulus(prime).invert(words.len() as u32));
    }

    /// `total += a b`.
    pub fn multiply_add(&self, prime: PrimeIndex, total: &mut [u32], a: &[u32], b: &[u32]) {
        assert_eq!([a.len(), b.len()], [total.len(); 2]);
        self.update(prime, total, Update::MultiplyAdd(a, b));
    }

    /// `total += constant a`. The words of `a` may be any at all.
    pub fn scale_add(&self, prime: PrimeIndex, total: &mut [u32], a: &[u32], constant: u32) {
        assert_eq!(a.len(), total.len());
        self.update(prime, total, Update::ScaleAdd(a, constant));
    }

    /// The residues of values of magnitude under 2^62.
    pub fn reduce(&self, prime: PrimeIndex, out: &mut [u32], values: &[i64]) {
        assert_eq!(values.len(), out.len());
        self.update(prime, out, Update::Reduce { values, constant: 1, keep: false });
    }

    /// `total += constant values`, for values of magnitude under 2^62.
    pub fn reduce_add(&self, prime: PrimeIndex, total: &mut [u32], values: &[i64], constant: u32) {
        assert_eq!(values.len(), total.len());
        self.update(prime, total, Update::Reduce { values, constant, keep: true });
    }

    fn transform(&self, prime: PrimeIndex, direction: Direction, words: &mut [u32], scale: u32) {
        let (twiddles, length, words) = (self.tables.twiddles(prime, direction), words.len(), words.as_mut_ptr());
        // SAFETY: the slice is ours, and `for_length` keeps short ones from wide lanes.
        self.instructions.for_length(length).run(unsafe { Ntt::new(twiddles, words, words, length, scale) });
    }

    fn update(&self, prime: PrimeIndex, words: &mut [u32], update: Update) {
        let (modulus, whole) = (self.tables.ring.modulus(prime), words.len() / MAX_WIDTH * MAX_WIDTH);
        self.instructions.run(Slices { modulus, words: &mut words[..whole], first: 0, update });
        InstructionSet::SCALAR.run(Slices { modulus, words, first: whole, update });
    }
}
