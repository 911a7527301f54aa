//! Scalar arithmetic modulo one odd number below 2^31, for tables and constants.
//!
//! Bulk arithmetic belongs to the back ends. Residues here are always canonical: in `[0, q)`.

/// An odd modulus below 2^31.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Modulus(u32);

impl Modulus {
    /// Returns `None` unless `value` is odd and in `[3, 2^31)`.
    pub fn new(value: u32) -> Option<Self> {
        (value % 2 == 1 && (3..1 << 31).contains(&value)).then_some(Self(value))
    }

    /// The modulus itself.
    #[inline]
    pub fn value(self) -> u32 {
        self.0
    }

    /// Its base-2 logarithm.
    pub fn bits(self) -> f64 {
        f64::from(self.0).log2()
    }

    /// `a + b`.
    #[inline]
    pub fn add(self, a: u32, b: u32) -> u32 {
        let sum = a + b;
        sum.min(sum.wrapping_sub(self.0))
    }

    /// `a - b`.
    #[inline]
    pub fn subtract(self, a: u32, b: u32) -> u32 {
        let difference = a.wrapping_sub(b);
        difference.min(difference.wrapping_add(self.0))
    }

    /// `-a`.
    #[inline]
    pub fn negate(self, a: u32) -> u32 {
        self.subtract(0, a)
    }

    /// `a b`, for any two words.
    #[inline]
    pub fn multiply(self, a: u32, b: u32) -> u32 {
        (u64::from(a) * u64::from(b) % u64::from(self.0)) as u32
    }

    /// The product of any words.
    pub fn product(self, factors: impl IntoIterator<Item = u32>) -> u32 {
        factors.into_iter().fold(1, |product, factor| self.multiply(product, factor))
    }

    /// `base` to the power `exponent`.
    pub fn power(self, mut base: u32, mut exponent: u64) -> u32 {
        let mut result = 1;
        while exponent > 0 {
            if exponent & 1 == 1 {
                result = self.multiply(result, base);
            }
            base = self.multiply(base, base);
            exponent >>= 1;
        }
        result
    }

    /// `1 / a`, for a prime modulus that does not divide `a`.
    pub fn invert(self, a: u32) -> u32 {
        self.power(a, u64::from(self.0) - 2)
    }

    /// The residue of a signed integer.
    #[inline]
    pub fn reduce(self, value: i64) -> u32 {
        value.rem_euclid(i64::from(self.0)) as u32
    }

    /// The residue of the integer nearest to a finite `value` of any size.
    pub fn reduce_float(self, value: f64) -> u32 {
        if value.abs() < (1u64 << 62) as f64 {
            return self.reduce(value.round() as i64);
        }
        let exponent = (value.to_bits() >> 52 & 0x7ff) - 1075;
        let mantissa = (value.to_bits() & ((1 << 52) - 1) | 1 << 52) as i64;
        self.multiply(self.reduce(if value < 0.0 { -mantissa } else { mantissa }), self.power(2, exponent))
    }

    /// The representative of `a` in `(-q/2, q/2)`.
    #[inline]
    pub fn centre(self, a: u32) -> i32 {
        (if a > self.0 / 2 { a.wrapping_sub(self.0) } else { a }) as i32
    }

    /// Shoup's quotient `floor(w 2^32 / q)` for a residue `w`.
    #[inline]
    pub fn shoup_quotient(self, w: u32) -> u32 {
        ((u64::from(w) << 32) / u64::from(self.0)) as u32
    }

    /// `a 2^32`, the Montgomery form of `a`.
    #[inline]
    pub fn to_montgomery(self, a: u32) -> u32 {
        ((u64::from(a) << 32) % u64::from(self.0)) as u32
    }

    /// `1 / q` modulo 2^32, by Newton's iteration: `q` is its own inverse to 3 bits, and each step doubles them.
    pub fn word_inverse(self) -> u32 {
        (0..4).fold(self.0, |x, _| x.wrapping_mul(2u32.wrapping_sub(self.0.wrapping_mul(x))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extreme_residues_under_a_31_bit_prime_match_wide_arithmetic() {
        let q = Modulus::new(2_147_352_577).unwrap();
        let edges = [0, 1, q.value() / 2, q.value() / 2 + 1, q.value() - 1];
        for a in edges {
            assert_eq!(q.reduce(q.centre(a).into()), a);
            assert!(q.centre(a).unsigned_abs() <= q.value() / 2);
            for b in edges {
                assert_eq!(q.add(a, b), q.reduce(i64::from(a) + i64::from(b)));
                assert_eq!(q.subtract(a, b), q.reduce(i64::from(a) - i64::from(b)));
            }
        }
        assert_eq!(q.multiply(q.invert(12345), 12345), 1);
        assert_eq!(q.word_inverse().wrapping_mul(q.value()), 1);
    }

    #[test]
    fn floats_beyond_64_bits_reduce_exactly() {
        let q = Modulus::new(998_244_353).unwrap();
        for value in [1e9 * 2f64.powi(40), -3.0 * 2f64.powi(100), -2.4, 2f64.powi(62)] {
            assert_eq!(i128::from(q.reduce_float(value)), (value.round() as i128).rem_euclid(q.value().into()));
        }
    }
}
