//! Makes evaluation keys, one at a time, so that they can be streamed.

use comte_math::PrimeIndex;
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::SecretKey;
use super::secret_key::Secret;
use crate::bootstrap::SPARSE_WEIGHT;
use crate::keys::{EvaluationKeys, KeyKind, KeySpec, SwitchingKey};
use crate::{Error, Result};

/// The source of one set of evaluation keys.
///
/// It holds the bootstrap's sparse secret, which is wiped with it. Bootstrapping keys work only with those from the
/// same maker.
pub struct KeyMaker<'a> {
    key: &'a SecretKey,
    sparse: Secret,
}

impl SecretKey {
    /// Starts a set of evaluation keys.
    pub fn key_maker(&self) -> Result<KeyMaker<'_>> {
        let coefficients = self.sampler()?.sparse(self.parameters().degree(), SPARSE_WEIGHT);
        Ok(KeyMaker { key: self, sparse: Secret::new(self.parameters().clone(), coefficients) })
    }

    /// Makes a whole set of evaluation keys.
    pub fn evaluation_keys(&self, specs: &[KeySpec]) -> Result<EvaluationKeys> {
        let maker = self.key_maker()?;
        let samplers = specs.iter().map(|_| self.sampler()).collect::<Result<Vec<_>>>()?;
        let keys = specs.par_iter().zip(samplers).map(|(spec, sampler)| maker.make_with(spec, sampler));
        Ok(EvaluationKeys {
            parameters: self.parameters().clone(),
            key_set: self.key_set(),
            keys: keys.collect::<Result<_>>()?,
        })
    }
}

impl KeyMaker<'_> {
    /// Makes one key, after checking its modulus against the security bound.
    pub fn make(&self, spec: &KeySpec) -> Result<SwitchingKey> {
        self.make_with(spec, self.key.sampler()?)
    }

    #[cfg(test)]
    pub(crate) fn negated_sparse_secret(&self, prime: PrimeIndex) -> &[u32] {
        self.sparse.negated(prime)
    }

    fn make_with(&self, spec: &KeySpec, mut sampler: super::Sampler) -> Result<SwitchingKey> {
        let parameters = self.key.parameters();
        spec.validate(parameters)?;
        let (degree, log_degree, arithmetic) = (parameters.degree(), parameters.log_degree(), parameters.arithmetic());
        let galois = spec.kind.galois(log_degree).ok_or(Error::KeySet("an automorphism"))?;
        let sources: Vec<u32> = (0..degree).map(|position| galois.source(position, log_degree) as u32).collect();
        let (from, to) = match spec.kind {
            KeyKind::ToSparse => (&self.key.secret, &self.sparse),
            KeyKind::FromSparse(_) | KeyKind::MasterFromSparse => (&self.sparse, &self.key.secret),
            _ => (&self.key.secret, &self.key.secret),
        };
        let add_message = |prime: PrimeIndex, limb: &mut [u32], message: &mut [u32]| {
            let negated = from.negated(prime);
            let p = parameters.product(spec.gadget.auxiliary_primes(parameters).primes(), prime);
            if matches!(spec.kind, KeyKind::Relinearization | KeyKind::MasterRelinearization) {
                message.fill(0);
                arithmetic.multiply_add(prime, message, negated, negated);
                arithmetic.scale_add(prime, limb, message, p);
            } else {
                message.iter_mut().zip(&sources).for_each(|(word, &source)| *word = negated[source as usize]);
                arithmetic.scale_add(prime, limb, message, parameters.ring().modulus(prime).negate(p));
            }
        };
        let (seed, primes) = (sampler.seed(), spec.gadget.primes(parameters));
        let mut words = comte_cpu::zeroed_words(spec.stored_words(parameters));
        for (digit, (own, words)) in spec.gadget.digits().zip(words.chunks_mut(primes.len() * degree)).enumerate() {
            let error = sampler.errors(degree);
            words.par_chunks_mut(degree).zip(&primes).for_each_init(
                || Zeroizing::new(vec![0; degree]),
                |scratch, (limb, &prime)| {
                    to.sample(&error, &seed, digit, prime, limb, scratch);
                    if own.position(prime).is_some() {
                        add_message(prime, limb, scratch);
                    }
                },
            );
        }
        SwitchingKey::from_parts(parameters, spec.clone(), seed, words)
    }
}
