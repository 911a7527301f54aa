//! The ring `Z[X] / (X^N + 1)` modulo a list of primes, and its automorphisms.
//!
//! A *limb* is a polynomial modulo one prime. In *evaluation form*, position `i` holds its value at
//! `root^(2 bit_reverse(i) + 1)`. Two things follow from that order. An automorphism maps aligned blocks of
//! positions to aligned blocks. A polynomial in `X^k` is constant on aligned runs of `k` positions, so one word
//! for each run stores it.

use crate::{Modulus, primes};

/// The low `bits` bits of `index`, reversed.
#[inline]
pub fn bit_reverse(index: usize, bits: u32) -> usize {
    index.reverse_bits().checked_shr(usize::BITS - bits).unwrap_or(0)
}

/// The position of a prime in its [`Ring`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PrimeIndex(pub u16);

/// Why a degree and a list of primes make no ring.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum RingError {
    #[error("the ring degree is 2^{0}; choose one from 2^4 to 2^17")]
    Degree(u32),
    #[error("{value} is not a prime between 2^22 and 2^31 that is 1 modulo 2N = {order}")]
    Prime { value: u32, order: u32 },
    #[error("the prime {0} is listed twice")]
    Repeated(u32),
    #[error("{0} primes are listed; at most 512 are supported")]
    TooMany(usize),
}

/// A degree N and distinct primes that are 1 modulo 2N, each with its root of unity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ring {
    log_degree: u32,
    moduli: Vec<Modulus>,
    roots: Vec<u32>,
}

impl Ring {
    /// Checks the primes and finds their roots.
    pub fn new(log_degree: u32, values: &[u32]) -> Result<Self, RingError> {
        if !(4..=17).contains(&log_degree) {
            return Err(RingError::Degree(log_degree));
        }
        if values.len() > 512 {
            return Err(RingError::TooMany(values.len()));
        }
        let order = 2 << log_degree;
        let mut moduli = Vec::new();
        for &value in values {
            let usable = value > primes::SMALLEST && value % order == 1 && primes::is_prime(value);
            let modulus = Modulus::new(value).filter(|_| usable).ok_or(RingError::Prime { value, order })?;
            if moduli.contains(&modulus) {
                return Err(RingError::Repeated(value));
            }
            moduli.push(modulus);
        }
        let roots = moduli.iter().map(|&q| primes::smallest_root(q, log_degree)).collect();
        Ok(Self { log_degree, moduli, roots })
    }

    /// log2 N.
    #[inline]
    pub fn log_degree(&self) -> u32 {
        self.log_degree
    }

    /// N.
    #[inline]
    pub fn degree(&self) -> usize {
        1 << self.log_degree
    }

    /// Every prime's index, in order.
    pub fn primes(&self) -> impl ExactSizeIterator<Item = PrimeIndex> + use<> {
        (0..self.moduli.len() as u16).map(PrimeIndex)
    }

    /// One prime.
    #[inline]
    pub fn modulus(&self, prime: PrimeIndex) -> Modulus {
        self.moduli[usize::from(prime.0)]
    }

    /// The smallest primitive 2N-th root of unity modulo one prime.
    pub fn root(&self, prime: PrimeIndex) -> u32 {
        self.roots[usize::from(prime.0)]
    }

    /// `root^bit_reverse(i)` for `i` below N. The first `n` entries are the table of the subring of degree `n`.
    pub fn twiddles(&self, prime: PrimeIndex) -> Vec<u32> {
        self.reversed_powers(prime, self.root(prime))
    }

    /// The inverse of each of [`Self::twiddles`].
    pub fn inverse_twiddles(&self, prime: PrimeIndex) -> Vec<u32> {
        self.reversed_powers(prime, self.modulus(prime).invert(self.root(prime)))
    }

    fn reversed_powers(&self, prime: PrimeIndex, base: u32) -> Vec<u32> {
        let q = self.modulus(prime);
        let mut table = vec![1; self.degree()];
        for bit in 0..self.log_degree {
            let factor = q.power(base, 1 << (self.log_degree - 1 - bit));
            let (known, next) = table.split_at_mut(1 << bit);
            known.iter().zip(next).for_each(|(&power, entry)| *entry = q.multiply(power, factor));
        }
        table
    }
}

/// The automorphism `X -> X^g`, for an odd `g` below 2N.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Galois(u32);

impl Galois {
    /// `X -> X`.
    pub const IDENTITY: Self = Self(1);

    /// Returns `None` unless `exponent` is odd and below 2N.
    pub fn new(exponent: u32, log_degree: u32) -> Option<Self> {
        (exponent % 2 == 1 && exponent < 2 << log_degree).then_some(Self(exponent))
    }

    /// Moves slot `j + steps` to slot `j`: `g = 5^steps`.
    pub fn rotation(steps: i64, log_degree: u32) -> Self {
        Self(5u32.wrapping_pow(steps.rem_euclid(1 << (log_degree - 1)) as u32) % (2 << log_degree))
    }

    /// The steps of the rotation that this is, in `(-N/4, N/4]`, unless it conjugates.
    pub fn steps(self, log_degree: u32) -> Option<i64> {
        // 5^(2^k) is 1 modulo 2^(k + 2) and no further, so each bit of the steps fixes one more bit of the exponent.
        let mut steps = 0;
        for bit in 0..log_degree - 1 {
            steps |= i64::from((Self::rotation(steps, log_degree).0 ^ self.0) >> (bit + 2) & 1) << bit;
        }
        (self.0 % 4 == 1).then(|| if steps > 1 << (log_degree - 2) { steps - (1 << (log_degree - 1)) } else { steps })
    }

    /// Conjugates every slot: `g = -1`.
    pub fn conjugation(log_degree: u32) -> Self {
        Self((2 << log_degree) - 1)
    }

    /// Both automorphisms, which commute.
    pub fn then(self, other: Self, log_degree: u32) -> Self {
        Self(self.0.wrapping_mul(other.0) % (2 << log_degree))
    }

    /// `g`.
    #[inline]
    pub fn exponent(self) -> u32 {
        self.0
    }

    /// In evaluation form, the position of the argument that `position` of the result is read from.
    #[inline]
    pub fn source(self, position: usize, log_degree: u32) -> usize {
        let point = (2 * bit_reverse(position, log_degree) + 1).wrapping_mul(self.0 as usize);
        bit_reverse(point >> 1, log_degree)
    }
}
