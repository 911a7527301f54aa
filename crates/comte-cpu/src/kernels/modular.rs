//! Arithmetic modulo a prime below 2^31 in every lane.

use comte_math::Modulus;

use crate::lanes::Vector;

/// A residue `w` with Shoup's quotient `floor(w 2^32 / q)`.
#[derive(Clone, Copy)]
pub(crate) struct Factor<T = u32> {
    pub value: T,
    pub quotient: T,
}

impl Factor {
    pub fn new(value: u32, modulus: Modulus) -> Self {
        Self { value, quotient: modulus.shoup_quotient(value) }
    }

    #[inline(always)]
    pub fn splat<V: Vector>(self) -> Factor<V> {
        Factor { value: V::splat(self.value), quotient: V::splat(self.quotient) }
    }
}

/// A prime in every lane.
#[derive(Clone, Copy)]
pub(crate) struct Field<V> {
    pub q: V,
    /// `1 / q` modulo 2^32.
    inverse: V,
}

impl<V: Vector> Field<V> {
    #[inline(always)]
    pub fn new(modulus: Modulus) -> Self {
        Self::with_inverse(modulus, modulus.word_inverse())
    }

    #[inline(always)]
    pub fn with_inverse(modulus: Modulus, inverse: u32) -> Self {
        Self { q: V::splat(modulus.value()), inverse: V::splat(inverse) }
    }

    /// The sum of canonical residues.
    #[inline(always)]
    pub fn add(self, a: V, b: V) -> V {
        a.add(b).correct(self.q)
    }

    /// The difference of canonical residues.
    #[inline(always)]
    pub fn subtract(self, a: V, b: V) -> V {
        a.subtract(b).lift(self.q)
    }

    /// `a w` in `[0, 2q)`, for any word `a`: the estimate of `a w / q` is short by less than 2.
    #[inline(always)]
    pub fn scale_lazy(self, a: V, w: Factor<V>) -> V {
        let estimate = a.multiply_high(w.quotient);
        a.multiply(w.value).subtract(estimate.multiply(self.q))
    }

    /// The canonical `a w`, for any word `a`.
    #[inline(always)]
    pub fn scale(self, a: V, w: Factor<V>) -> V {
        self.scale_lazy(a, w).correct(self.q)
    }

    /// A word congruent to `wide / 2^32`, for an unsigned `wide` whose high half is below `2^32 - q`.
    #[inline(always)]
    pub fn reduce_lazy(self, wide: V::Wide) -> V {
        V::high(wide).add(self.q).subtract(self.excess(wide))
    }

    /// The canonical `wide / 2^32`, for a signed `wide` of magnitude below `q 2^32`.
    #[inline(always)]
    pub fn reduce_signed(self, wide: V::Wide) -> V {
        self.subtract(V::high(wide).lift(self.q), self.excess(wide))
    }

    /// Montgomery's correction, in `[0, q)`: the high half of the multiple of `q` that has `wide`'s low half.
    #[inline(always)]
    fn excess(self, wide: V::Wide) -> V {
        V::low(wide).multiply(self.inverse).multiply_high(self.q)
    }
}
