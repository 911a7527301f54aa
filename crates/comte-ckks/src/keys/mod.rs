//! Evaluation keys: what they switch, their shape, and their residues on the host and on a device.

mod derive;
mod gadget;
mod master;
pub mod selection;
mod tree;

use std::collections::BTreeMap;
use std::sync::Arc;

use comte_math::Galois;
use comte_plan::{Backend, Buffer};
pub use gadget::Gadget;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::ciphertext::check_residues;
use crate::jobs::in_parallel;
use crate::mask::Seed;
use crate::{Error, Parameters, Result};

/// The random name that a secret key shares with all that is made from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeySetId(pub [u8; 16]);

/// What a key switches. Automorphisms are named by their exponent `g` in `X -> X^g`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum KeyKind {
    /// From `s^2` to `s`.
    Relinearization,
    /// From an automorphism of `s` to `s`.
    Automorphism(u32),
    /// From `s` to the bootstrap's sparse secret. It is the only key encrypted under that secret.
    ToSparse,
    /// From an automorphism of the sparse secret to `s`.
    FromSparse(u32),
    /// From `s^2` to `s`, for deriving keys.
    MasterRelinearization,
    /// From an automorphism of `s` to `s`, for deriving keys.
    MasterAutomorphism(u32),
    /// From the sparse secret to `s`, for deriving keys.
    MasterFromSparse,
}

impl KeyKind {
    /// The key of an automorphism.
    pub fn of(galois: Galois) -> Self {
        Self::Automorphism(galois.exponent())
    }

    /// The automorphism that is applied to the secret it switches from, if its exponent is valid.
    pub fn galois(self, log_degree: u32) -> Option<Galois> {
        match self {
            Self::Automorphism(exponent) | Self::FromSparse(exponent) | Self::MasterAutomorphism(exponent) => {
                Galois::new(exponent, log_degree)
            }
            _ => Some(Galois::IDENTITY),
        }
    }

    /// Whether it serves only to derive other keys.
    pub fn is_master(self) -> bool {
        matches!(self, Self::MasterRelinearization | Self::MasterAutomorphism(_) | Self::MasterFromSparse)
    }

    /// Its name in a message.
    pub fn describe(self, log_degree: u32) -> String {
        match self {
            Self::Relinearization => "relinearization key".into(),
            Self::Automorphism(_) => self
                .galois(log_degree)
                .and_then(|galois| galois.steps(log_degree))
                .map_or("conjugation key".into(), |steps| format!("key for rotation by {steps}")),
            Self::ToSparse | Self::FromSparse(_) => "bootstrapping key".into(),
            Self::MasterRelinearization | Self::MasterAutomorphism(_) | Self::MasterFromSparse => "master key".into(),
        }
    }
}

/// A key's kind and shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct KeySpec {
    pub kind: KeyKind,
    pub gadget: Gadget,
}

impl KeySpec {
    /// Checks that such a key is well formed and that its modulus is within the security bound.
    pub fn validate(&self, parameters: &Parameters) -> Result<()> {
        let malformed = |reason: &str| Err(Error::Malformed("a key's description", reason.into()));
        let Gadget { cuts, auxiliary } = &self.gadget;
        let listed = parameters.description().auxiliary.len();
        let end = parameters.auxiliary(if self.kind.is_master() { listed } else { 0 }).end;
        if cuts.len() < 2 || !cuts.is_sorted_by(|a, b| a < b) || self.gadget.window().end > end {
            return malformed("its digits are not ranges of the prime chain");
        }
        let in_window = self.gadget.window().end.saturating_sub(parameters.chain_primes().end);
        if !(1..=listed - usize::from(in_window)).contains(auxiliary) {
            return malformed("it counts auxiliary primes that are not listed");
        }
        if self.kind.galois(parameters.log_degree()).is_none() {
            return malformed("its automorphism does not exist in this ring");
        }
        if matches!(self.kind, KeyKind::ToSparse | KeyKind::FromSparse(_) | KeyKind::MasterFromSparse) {
            if parameters.recipe().and_then(|recipe| recipe.gadget(parameters, self.kind)).as_ref()
                != Some(&self.gadget)
            {
                return malformed("it is a bootstrapping key at another modulus than the recipe's");
            }
        } else if self.gadget.digits().any(|digit| digit.limbs() > comte_plan::Convert::MAX_INPUTS) {
            return malformed("a digit has too many primes");
        }
        parameters.security().check(
            parameters.log_degree(),
            self.modulus_bits(parameters),
            self.kind == KeyKind::ToSparse,
        )
    }

    /// log2(PQ).
    pub fn modulus_bits(&self, parameters: &Parameters) -> f64 {
        self.gadget.primes(parameters).into_iter().map(|prime| parameters.ring().modulus(prime).bits()).sum()
    }

    /// The words of the half that is stored. The other half expands from a seed.
    pub fn stored_words(&self, parameters: &Parameters) -> usize {
        self.gadget.stored_limbs() * parameters.degree()
    }

    /// Its size as stored. It is twice as large in use.
    pub fn stored_bytes(&self, parameters: &Parameters) -> u64 {
        4 * self.stored_words(parameters) as u64 + size_of::<Seed>() as u64
    }
}

/// One key on the host: for each digit, `b = -a s + e + P s'`, with `a` expanded from the seed.
#[derive(Clone)]
pub struct SwitchingKey {
    spec: KeySpec,
    seed: Seed,
    words: Vec<u32>,
}

impl SwitchingKey {
    /// Checks a key's parts. `words` is `b`: digit after digit, each over [`Gadget::primes`], in evaluation form.
    pub fn from_parts(parameters: &Parameters, spec: KeySpec, seed: Seed, words: Vec<u32>) -> Result<Self> {
        spec.validate(parameters)?;
        check_residues(
            "a key",
            parameters,
            &spec.gadget.primes(parameters).repeat(spec.gadget.digits().len()),
            &words,
        )?;
        Ok(Self { spec, seed, words })
    }

    /// Its kind and shape.
    pub fn spec(&self) -> &KeySpec {
        &self.spec
    }

    /// The seed of `a`.
    pub fn seed(&self) -> &Seed {
        &self.seed
    }

    /// The residues of `b`.
    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// Expands it onto a device: all of `b`, then all of `a`.
    pub fn upload(&self, parameters: &Parameters, backend: &dyn Backend) -> Result<Buffer> {
        let (primes, degree) = (self.spec.gadget.primes(parameters), parameters.degree());
        let mut words = comte_cpu::zeroed_words(2 * self.words.len());
        let (stored, masks) = words.split_at_mut(self.words.len());
        let limbs = stored.par_chunks_mut(degree).zip(masks.par_chunks_mut(degree)).zip(self.words.par_chunks(degree));
        limbs.enumerate().for_each(|(index, ((copy, mask), original))| {
            copy.copy_from_slice(original);
            self.seed.expand(index / primes.len(), parameters.ring().modulus(primes[index % primes.len()]), mask);
        });
        Ok(backend.upload(words)?)
    }
}

/// The keys that a client hands to a server.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct EvaluationKeys {
    pub parameters: Arc<Parameters>,
    pub key_set: KeySetId,
    pub keys: Vec<SwitchingKey>,
}

impl EvaluationKeys {
    /// Their size as stored.
    pub fn stored_bytes(&self) -> u64 {
        self.keys.iter().map(|key| key.spec.stored_bytes(&self.parameters)).sum()
    }

    /// Expands them onto a device. If they cannot fit, it says so before moving any.
    pub fn upload(&self, backend: &dyn Backend) -> Result<DeviceKeys> {
        check_memory(backend, 2 * self.stored_bytes())?;
        let mut uploaded = DeviceKeys::new(self.parameters.clone(), self.key_set);
        let buffers = in_parallel(self.keys.len(), |index| self.keys[index].upload(&self.parameters, backend))?;
        self.keys.iter().zip(buffers).for_each(|(key, buffer)| uploaded.insert(key.spec.clone(), buffer));
        Ok(uploaded)
    }
}

/// Refuses a need that is more than a device has free.
pub fn check_memory(backend: &dyn Backend, needed: u64) -> Result<()> {
    match backend.memory().free {
        Some(free) if free < needed => {
            Err(comte_plan::BackendError::OutOfMemory { device: backend.name(), needed, free }.into())
        }
        _ => Ok(()),
    }
}

/// Evaluation keys, expanded on a device.
#[derive(Clone)]
pub struct DeviceKeys {
    parameters: Arc<Parameters>,
    key_set: KeySetId,
    buffers: BTreeMap<KeySpec, Buffer>,
}

impl DeviceKeys {
    /// No keys yet.
    pub fn new(parameters: Arc<Parameters>, key_set: KeySetId) -> Self {
        Self { parameters, key_set, buffers: BTreeMap::new() }
    }

    /// Adds a key of this set, from [`SwitchingKey::upload`].
    pub fn insert(&mut self, spec: KeySpec, buffer: Buffer) {
        self.buffers.insert(spec, buffer);
    }

    /// Takes those of `wanted` that `other` has, without copying them. Both must come from the same master keys.
    pub fn share(&mut self, other: &Self, wanted: &[KeySpec]) {
        self.buffers.extend(wanted.iter().filter_map(|spec| Some((spec.clone(), other.buffer(spec)?.clone()))));
    }

    /// The parameters they were made for.
    pub fn parameters(&self) -> &Arc<Parameters> {
        &self.parameters
    }

    /// The set they belong to.
    pub fn key_set(&self) -> KeySetId {
        self.key_set
    }

    /// Which keys there are.
    pub fn specs(&self) -> Vec<KeySpec> {
        self.buffers.keys().cloned().collect()
    }

    /// The device memory that they take.
    pub fn bytes(&self) -> u64 {
        self.buffers.values().map(|buffer| 4 * buffer.words() as u64).sum()
    }

    pub(crate) fn buffer(&self, spec: &KeySpec) -> Option<&Buffer> {
        self.buffers.get(spec)
    }
}
