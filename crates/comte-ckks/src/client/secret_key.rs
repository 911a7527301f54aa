//! The secret key, with encryption and decryption under it.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use comte_cpu::zeroed_words;
use comte_math::{Complex, Level, PrimeIndex, Slots};
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::Sampler;
use crate::encoding::{self, Coefficients};
use crate::keys::KeySetId;
use crate::mask::Seed;
use crate::{Ciphertext, Error, Parameters, Result};

/// A ternary secret `s`. Its limbs are made when first needed and hold `-s`, since every mask is multiplied by that.
pub(super) struct Secret {
    parameters: Arc<Parameters>,
    coefficients: Zeroizing<Vec<i64>>,
    negated: Vec<OnceLock<Zeroizing<Vec<u32>>>>,
}

impl Secret {
    pub fn new(parameters: Arc<Parameters>, coefficients: Zeroizing<Vec<i64>>) -> Self {
        Self { negated: parameters.ring().primes().map(|_| OnceLock::new()).collect(), parameters, coefficients }
    }

    /// `-s` in evaluation form.
    pub fn negated(&self, prime: PrimeIndex) -> &[u32] {
        self.negated[usize::from(prime.0)].get_or_init(|| {
            let (arithmetic, q) = (self.parameters.arithmetic(), self.parameters.ring().modulus(prime));
            let mut limb = Zeroizing::new(vec![0; self.coefficients.len()]);
            arithmetic.reduce_add(prime, &mut limb, &self.coefficients, q.negate(1));
            arithmetic.forward(prime, &mut limb);
            limb
        })
    }

    /// One limb of the sample `(b, a)` with `b = m + error - a s`, and `a` expanded from the seed. `b` starts as the
    /// coefficients of `m`.
    pub fn sample(&self, error: &[i64], seed: &Seed, digit: usize, prime: PrimeIndex, b: &mut [u32], a: &mut [u32]) {
        self.parameters.arithmetic().reduce_add(prime, b, error, 1);
        self.parameters.arithmetic().forward(prime, b);
        seed.expand(digit, self.parameters.ring().modulus(prime), a);
        self.parameters.arithmetic().multiply_add(prime, b, a, self.negated(prime));
    }
}

/// The N coefficients of a message that is to be encrypted at a level.
pub(super) fn message(parameters: &Parameters, values: &[Complex], level: Level) -> Result<Coefficients> {
    if level > parameters.top() {
        return Err(Error::Parameters(format!("level {level} is above the top level, {}", parameters.top())));
    }
    let encoded =
        Coefficients::encode(parameters, values.to_vec(), parameters.scale(level), parameters.capacity(level));
    Ok(encoded?.widened(parameters.degree()))
}

/// A uniform ternary secret key. It is wiped when dropped and prints as redacted.
pub struct SecretKey {
    pub(super) secret: Secret,
    key_set: KeySetId,
    insecure_stream: Option<Mutex<Sampler>>,
}

impl SecretKey {
    /// A new key, from the operating system's randomness.
    pub fn generate(parameters: Arc<Parameters>) -> Result<Self> {
        Ok(Self::sampled(parameters, &mut Sampler::new()?))
    }

    /// A key which, with everything made from it, anyone who knows `seed` can repeat.
    pub fn insecure_from_seed(parameters: Arc<Parameters>, seed: u64) -> Self {
        let mut sampler = Sampler::insecure_from_seed(seed);
        let key = Self::sampled(parameters, &mut sampler);
        Self { insecure_stream: Some(Mutex::new(sampler)), ..key }
    }

    fn sampled(parameters: Arc<Parameters>, sampler: &mut Sampler) -> Self {
        let coefficients = sampler.ternary(parameters.degree());
        Self {
            secret: Secret::new(parameters, coefficients),
            key_set: KeySetId(sampler.bytes()),
            insecure_stream: None,
        }
    }

    /// Checks a stored key: N coefficients in {-1, 0, 1}.
    pub fn from_parts(
        parameters: Arc<Parameters>,
        key_set: KeySetId,
        coefficients: Zeroizing<Vec<i64>>,
    ) -> Result<Self> {
        let largest = coefficients.iter().fold(0, |largest, value| largest | value.unsigned_abs());
        if coefficients.len() != parameters.degree() || largest > 1 {
            return Err(Error::Malformed("a secret key", "it is not N coefficients of -1, 0 or 1".into()));
        }
        Ok(Self { secret: Secret::new(parameters, coefficients), key_set, insecure_stream: None })
    }

    /// The secret itself, for storing it.
    pub fn expose_coefficients(&self) -> &[i64] {
        &self.secret.coefficients
    }

    /// The parameters it was made for.
    pub fn parameters(&self) -> &Arc<Parameters> {
        &self.secret.parameters
    }

    /// The name of its key set.
    pub fn key_set(&self) -> KeySetId {
        self.key_set
    }

    /// Fresh randomness for one operation.
    pub fn sampler(&self) -> Result<Sampler> {
        match &self.insecure_stream {
            Some(stream) => Ok(stream.lock().unwrap_or_else(PoisonError::into_inner).fork()),
            None => Sampler::new(),
        }
    }

    /// Encrypts a power-of-two number of values, which repeat to fill the slots.
    pub fn encrypt(&self, values: &[Complex], level: Level) -> Result<Ciphertext> {
        let parameters = self.parameters();
        let mut sampler = self.sampler()?;
        let (seed, error) = (sampler.seed(), sampler.errors(parameters.degree()));
        let message = message(parameters, values, level)?;
        let primes: Vec<PrimeIndex> = parameters.window(level).primes().collect();
        let mut words = zeroed_words(parameters.ciphertext_words(level));
        let (first, second) = words.split_at_mut(primes.len() * parameters.degree());
        let limbs = first.par_chunks_mut(parameters.degree()).zip(second.par_chunks_mut(parameters.degree()));
        limbs.zip(primes).for_each(|((b, a), prime)| {
            message.add_to(parameters, prime, b);
            self.secret.sample(&error, &seed, 0, prime, b, a);
        });
        Ok(Ciphertext { parameters: parameters.clone(), key_set: self.key_set, level, words, seed: Some(seed) })
    }

    /// Decrypts as a vector of period `slots`: each value is the mean of its repeats.
    pub fn decrypt(&self, ciphertext: &Ciphertext, slots: Slots) -> Result<Vec<Complex>> {
        let (parameters, level) = (self.parameters(), ciphertext.level);
        if ciphertext.key_set != self.key_set || ciphertext.parameters.fingerprint() != parameters.fingerprint() {
            return Err(Error::KeySet("the ciphertext"));
        }
        if slots > parameters.slots() {
            return Err(Error::SlotCount { given: slots.count(), most: parameters.slots().count() });
        }
        let (window, degree, arithmetic) = (parameters.window(level), parameters.degree(), parameters.arithmetic());
        let primes: Vec<PrimeIndex> = window.primes().collect();
        let negated = encoding::compose(parameters, &primes, |prime| {
            let at = usize::from(prime.0 - window.start);
            let half = |half: usize| &ciphertext.words[(half * primes.len() + at) * degree..][..degree];
            let mut limb = Zeroizing::new(vec![0; degree]);
            arithmetic.scale_add(prime, &mut limb, half(0), parameters.ring().modulus(prime).negate(1));
            arithmetic.multiply_add(prime, &mut limb, half(1), self.secret.negated(prime));
            arithmetic.inverse(prime, &mut limb);
            limb
        });
        // No coefficient exceeds the largest slot, so one beyond the capacity proves an overflow.
        let (limit, scale) = (parameters.capacity(level), parameters.scale(level));
        if negated.iter().any(|value| value.abs() > 1.001 * limit * scale.0) {
            return Err(Error::Overflow { level, limit });
        }
        let gap = parameters.slots().count() / slots.count();
        let coefficients = Zeroizing::new(negated.iter().step_by(gap).map(|value| -value).collect::<Vec<_>>());
        Ok(encoding::decode(&coefficients, scale))
    }
}

impl std::fmt::Debug for SecretKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("SecretKey(<redacted>)")
    }
}
