//! A ciphertext on the host.

use std::sync::Arc;

use comte_math::{Level, PrimeIndex};
use comte_plan::{Backend, Buffer};
use rayon::prelude::*;

use crate::keys::KeySetId;
use crate::mask::Seed;
use crate::{Error, Parameters, Result};

/// `(c0, c1)` with `c0 + c1 s` the message times its level's scale: the limbs of `c0` over the level's window, then
/// those of `c1`, in evaluation form.
#[derive(Clone)]
pub struct Ciphertext {
    pub(crate) parameters: Arc<Parameters>,
    pub(crate) key_set: KeySetId,
    pub(crate) level: Level,
    pub(crate) words: Vec<u32>,
    pub(crate) seed: Option<Seed>,
}

impl Ciphertext {
    /// Checks a ciphertext's parts. With a seed, `words` holds `c0` alone and `c1` is expanded as digit 0.
    pub fn from_parts(
        parameters: Arc<Parameters>,
        key_set: KeySetId,
        level: Level,
        mut words: Vec<u32>,
        seed: Option<Seed>,
    ) -> Result<Self> {
        if level > parameters.top() {
            return Err(Error::Malformed(
                "a ciphertext",
                format!("level {level} is above the top, {}", parameters.top()),
            ));
        }
        let primes: Vec<PrimeIndex> = parameters.window(level).primes().collect();
        check_residues("a ciphertext", &parameters, &primes.repeat(if seed.is_some() { 1 } else { 2 }), &words)?;
        if let Some(seed) = seed {
            let half = words.len();
            words.resize(2 * half, 0);
            let limbs = words[half..].par_chunks_mut(parameters.degree()).zip(primes);
            limbs.for_each(|(limb, prime)| seed.expand(0, parameters.ring().modulus(prime), limb));
        }
        Ok(Self { parameters, key_set, level, words, seed })
    }

    /// Fetches a circuit's result from its device.
    pub fn download(
        parameters: Arc<Parameters>,
        key_set: KeySetId,
        level: Level,
        backend: &dyn Backend,
        buffer: &Buffer,
    ) -> Result<Self> {
        Self::from_parts(parameters, key_set, level, backend.download(buffer)?, None)
    }

    /// Copies it to a device.
    pub fn upload(&self, backend: &dyn Backend) -> Result<Buffer> {
        Ok(backend.upload_copy(&self.words)?)
    }

    /// The parameters it was made for.
    pub fn parameters(&self) -> &Arc<Parameters> {
        &self.parameters
    }

    /// The key set that can decrypt it.
    pub fn key_set(&self) -> KeySetId {
        self.key_set
    }

    /// Its level.
    pub fn level(&self) -> Level {
        self.level
    }

    /// The seed of `c1`, if it is a fresh secret-key encryption.
    pub fn seed(&self) -> Option<&Seed> {
        self.seed.as_ref()
    }

    /// The residues that [`Self::from_parts`] needs beside [`Self::seed`].
    pub fn stored_words(&self) -> &[u32] {
        &self.words[..self.words.len() / if self.seed.is_some() { 2 } else { 1 }]
    }
}

/// Checks that `words` is one limb of canonical residues for each of `primes`.
pub(crate) fn check_residues(
    what: &'static str,
    parameters: &Parameters,
    primes: &[PrimeIndex],
    words: &[u32],
) -> Result<()> {
    let expected = primes.len() * parameters.degree();
    if words.len() != expected {
        return Err(Error::Malformed(what, format!("it has {} residues, not {expected}", words.len())));
    }
    for (limb, &prime) in words.chunks(parameters.degree()).zip(primes) {
        let (largest, q) =
            (limb.iter().fold(0, |largest, &word| word.max(largest)), parameters.ring().modulus(prime).value());
        if largest >= q {
            return Err(Error::Malformed(what, format!("the residue {largest} is not below its prime {q}")));
        }
    }
    Ok(())
}
