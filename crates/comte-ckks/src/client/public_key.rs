//! Encryption by anyone.
//!
//! The key is an encryption of zero modulo `Q p`, with `p` the first auxiliary prime. Encryption randomises it there
//! and divides by `p`, which leaves only the noise of rounding: four bits less than encrypting modulo `Q`.

use std::sync::Arc;

use comte_cpu::zeroed_words;
use comte_math::{Complex, Level, PrimeIndex};
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::secret_key::message;
use super::{Sampler, SecretKey};
use crate::ciphertext::check_residues;
use crate::keys::KeySetId;
use crate::mask::Seed;
use crate::{Ciphertext, Parameters, Result};

/// `(b, a)` with `b = e - a s`, over the primes of every level up to the top and then `p`.
#[derive(Clone)]
pub struct PublicKey {
    parameters: Arc<Parameters>,
    key_set: KeySetId,
    seed: Seed,
    halves: [Vec<u32>; 2],
}

fn key_primes(parameters: &Parameters) -> Vec<PrimeIndex> {
    parameters.extended(parameters.windows_between(Level::BASE, parameters.top()), 1)
}

impl SecretKey {
    /// Makes a public key.
    pub fn public_key(&self) -> Result<PublicKey> {
        let (parameters, mut sampler) = (self.parameters().clone(), self.sampler()?);
        let (primes, degree) = (key_primes(&parameters), parameters.degree());
        let (seed, error) = (sampler.seed(), sampler.errors(degree));
        let [mut b, mut a] = [(); 2].map(|()| zeroed_words(primes.len() * degree));
        let limbs = b.par_chunks_mut(degree).zip(a.par_chunks_mut(degree)).zip(primes);
        limbs.for_each(|((b, a), prime)| self.secret.sample(&error, &seed, 0, prime, b, a));
        Ok(PublicKey { parameters, key_set: self.key_set(), seed, halves: [b, a] })
    }
}

impl PublicKey {
    /// The number of residues in `b`.
    pub fn stored_words(parameters: &Parameters) -> usize {
        key_primes(parameters).len() * parameters.degree()
    }

    /// Checks a stored key. `words` is `b` in evaluation form, and `a` expands from the seed as digit 0.
    pub fn from_parts(parameters: Arc<Parameters>, key_set: KeySetId, seed: Seed, words: Vec<u32>) -> Result<Self> {
        let primes = key_primes(&parameters);
        check_residues("a public key", &parameters, &primes, &words)?;
        let mut mask = zeroed_words(words.len());
        let limbs = mask.par_chunks_mut(parameters.degree()).zip(primes);
        limbs.for_each(|(limb, prime)| seed.expand(0, parameters.ring().modulus(prime), limb));
        Ok(Self { parameters, key_set, seed, halves: [words, mask] })
    }

    /// The parameters it was made for.
    pub fn parameters(&self) -> &Arc<Parameters> {
        &self.parameters
    }

    /// The key set that can decrypt its encryptions.
    pub fn key_set(&self) -> KeySetId {
        self.key_set
    }

    /// The seed of `a`.
    pub fn seed(&self) -> &Seed {
        &self.seed
    }

    /// The residues of `b`.
    pub fn words(&self) -> &[u32] {
        &self.halves[0]
    }

    /// Encrypts a power-of-two number of values, which repeat to fill the slots.
    pub fn encrypt(&self, values: &[Complex], level: Level) -> Result<Ciphertext> {
        let parameters = &self.parameters;
        let message = message(parameters, values, level)?;
        let (degree, arithmetic, key_primes) = (parameters.degree(), parameters.arithmetic(), key_primes(parameters));
        let mut sampler = Sampler::new()?;
        let ephemeral = sampler.ternary(degree);
        let key = |half: usize, prime: PrimeIndex| {
            &self.halves[half][key_primes.partition_point(|&other| other < prime) * degree..][..degree]
        };
        let scaled_ephemeral = |prime: PrimeIndex, constant: u32, limb: &mut [u32]| {
            limb.fill(0);
            arithmetic.reduce_add(prime, limb, &ephemeral, constant);
            arithmetic.forward(prime, limb);
        };
        // For each half, the error less the centred remainder of (key * ephemeral + error) modulo p.
        let (last, scratch) = (key_primes[key_primes.len() - 1], || Zeroizing::new(vec![0; degree]));
        let (p, mut factor) = (parameters.ring().modulus(last), scratch());
        scaled_ephemeral(last, 1, &mut factor);
        let corrections = [0, 1].map(|half| {
            let (mut error, mut limb) = (sampler.errors(degree), scratch());
            arithmetic.multiply_add(last, &mut limb, key(half, last), &factor);
            arithmetic.inverse(last, &mut limb);
            arithmetic.reduce_add(last, &mut limb, &error, 1);
            error.iter_mut().zip(limb.iter()).for_each(|(error, &word)| *error -= i64::from(p.centre(word)));
            error
        });
        let primes: Vec<PrimeIndex> = parameters.window(level).primes().collect();
        let mut words = zeroed_words(parameters.ciphertext_words(level));
        let (first, second) = words.split_at_mut(primes.len() * degree);
        let limbs = first.par_chunks_mut(degree).zip(second.par_chunks_mut(degree)).zip(primes);
        limbs.for_each_init(scratch, |factor, ((c0, c1), prime)| {
            let inverse = parameters.ring().modulus(prime).invert(p.value());
            scaled_ephemeral(prime, inverse, factor);
            message.add_to(parameters, prime, c0);
            for (half, limb) in [c0, c1].into_iter().enumerate() {
                arithmetic.reduce_add(prime, limb, &corrections[half], inverse);
                arithmetic.forward(prime, limb);
                arithmetic.multiply_add(prime, limb, key(half, prime), factor);
            }
        });
        Ok(Ciphertext { parameters: parameters.clone(), key_set: self.key_set, level, words, seed: None })
    }
}
