//! Twiddle tables, built when a prime is first transformed and shared by every user of the same ring.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use comte_math::{Modulus, PrimeIndex, Ring};
use comte_plan::Direction;

use crate::memory::LINE;

/// One prime's twiddles for one direction, with their Shoup quotients.
pub(crate) struct Twiddles {
    pub modulus: Modulus,
    pub direction: Direction,
    /// Padding up to a cache line, the values, and the quotients.
    words: Vec<u32>,
    padding: usize,
}

impl Twiddles {
    fn new(ring: &Ring, prime: PrimeIndex, direction: Direction) -> Self {
        let modulus = ring.modulus(prime);
        let values = match direction {
            Direction::Forward => ring.twiddles(prime),
            Direction::Inverse => ring.inverse_twiddles(prime),
        };
        let mut words: Vec<u32> = Vec::with_capacity(LINE + 2 * values.len());
        let padding = words.as_ptr().align_offset(4 * LINE).min(LINE);
        words.resize(padding, 0);
        words.extend(&values);
        words.extend(values.iter().map(|&value| modulus.shoup_quotient(value)));
        Self { modulus, direction, words, padding }
    }

    pub fn values(&self) -> &[u32] {
        &self.words[self.padding..self.words.len().midpoint(self.padding)]
    }

    pub fn quotients(&self) -> &[u32] {
        &self.words[self.words.len().midpoint(self.padding)..]
    }
}

/// The tables of one ring.
pub(crate) struct Tables {
    pub ring: Arc<Ring>,
    twiddles: Vec<[OnceLock<Twiddles>; 2]>,
}

impl Tables {
    /// The tables that an equal ring already has, or new ones.
    pub fn shared(ring: &Arc<Ring>) -> Arc<Self> {
        static LIVING: Mutex<Vec<Weak<Tables>>> = Mutex::new(Vec::new());
        let mut living = LIVING.lock().unwrap_or_else(PoisonError::into_inner);
        living.retain(|tables| tables.strong_count() > 0);
        living.iter().filter_map(Weak::upgrade).find(|tables| tables.ring == *ring).unwrap_or_else(|| {
            let twiddles = ring.primes().map(|_| Default::default()).collect();
            let tables = Arc::new(Self { ring: ring.clone(), twiddles });
            living.push(Arc::downgrade(&tables));
            tables
        })
    }

    pub fn twiddles(&self, prime: PrimeIndex, direction: Direction) -> &Twiddles {
        let cell = &self.twiddles[usize::from(prime.0)][usize::from(direction == Direction::Inverse)];
        cell.get_or_init(|| Twiddles::new(&self.ring, prime, direction))
    }
}
