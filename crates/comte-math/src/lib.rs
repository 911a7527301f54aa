//! The mathematics below the CKKS scheme. Internal to Comte: use the `comte` crate.
#![forbid(unsafe_code)]

mod modulus;
pub mod primes;
mod ring;

pub use modulus::Modulus;
pub use ring::{Galois, PrimeIndex, Ring, RingError, bit_reverse};

/// The value of one slot.
pub type Complex = num_complex::Complex64;
