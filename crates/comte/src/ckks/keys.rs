//! Keys, encryption and decryption.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use comte_ckks::client::Wiped;
use comte_ckks::keys::{KeyKind, KeySpec, selection};
use comte_math::{Complex, Galois, Level, Slots};
use zeroize::Zeroizing;

use super::range::{Interval, Range};
use super::values::{show, slots_for};
use super::{Ciphertext, Matrix, Parameters, Values};
use crate::flooding::Release;
use crate::{Error, ErrorKind, Flooding, Result};

/// The key that decrypts. It stays on the host, is wiped when dropped and prints as redacted.
pub struct SecretKey(pub(crate) comte_ckks::client::SecretKey);

/// A key that only encrypts.
#[derive(Clone)]
pub struct PublicKey(pub(crate) comte_ckks::client::PublicKey);

/// The keys that an [`Evaluator`](super::Evaluator) or a [`Server`](crate::Server) needs, or
/// [master keys](crate::Client::master_keys), from which a server derives them. They do not reveal the secret key.
#[derive(Clone)]
pub struct EvaluationKeys(pub(crate) comte_ckks::keys::EvaluationKeys);

/// The operations to make keys for. Arithmetic and polynomials are always included.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct KeyRequest {
    rotations: BTreeSet<i64>,
    conjugation: bool,
    bootstraps: BTreeSet<usize>,
}

impl KeyRequest {
    /// Arithmetic alone.
    pub fn new() -> Self {
        Self::default()
    }

    /// Rotations by these steps. Others are composed from them, at the cost of one rotation a step.
    pub fn rotations(mut self, steps: impl IntoIterator<Item = i64>) -> Self {
        self.rotations.extend(steps);
        self
    }

    /// Complex conjugation.
    pub fn conjugation(self) -> Self {
        Self { conjugation: true, ..self }
    }

    /// Products with this matrix, or with any other that has the same diagonals.
    pub fn matrix(self, matrix: &Matrix) -> Self {
        self.rotations(matrix.key_steps())
    }

    /// Bootstrapping of vectors of up to `length` values.
    pub fn bootstrap(mut self, length: usize) -> Self {
        self.bootstraps.insert(length);
        self
    }

    fn specs(&self, parameters: &comte_ckks::Parameters) -> Result<Vec<KeySpec>> {
        let mut uses: BTreeSet<_> =
            (1..=parameters.top().0).map(|level| (KeyKind::Relinearization, Level(level))).collect();
        for &length in &self.bootstraps {
            let recipe = parameters.recipe().ok_or_else(super::bootstrap::not_offered)?;
            uses.extend(recipe.key_uses(parameters, slots_for(length, parameters.slots().count())?, false));
        }
        let mut specs: BTreeSet<KeySpec> = selection::for_uses(parameters, &uses)?.into_iter().collect();
        let rotations = self.rotations.iter().map(|&steps| Galois::rotation(steps, parameters.log_degree()));
        for galois in rotations.chain(self.conjugation.then(|| Galois::conjugation(parameters.log_degree()))) {
            if galois != Galois::IDENTITY {
                specs.insert(selection::for_all_levels(parameters, KeyKind::of(galois))?);
            }
        }
        Ok(specs.into_iter().collect())
    }
}

impl SecretKey {
    /// A new key, from the operating system's randomness.
    pub fn generate(parameters: &Parameters) -> Result<Self> {
        parameters.warn_if_insecure();
        Ok(Self(comte_ckks::client::SecretKey::generate(parameters.0.clone())?))
    }

    /// A key which, with everything made from it, anyone who knows `seed` can repeat. For tests.
    pub fn insecure_from_seed(parameters: &Parameters, seed: u64) -> Self {
        Self(comte_ckks::client::SecretKey::insecure_from_seed(parameters.0.clone(), seed))
    }

    /// Not part of the public interface: a copy, for Python, whose objects have any number of owners.
    #[doc(hidden)]
    pub fn duplicate(&self) -> Result<Self> {
        let coefficients = Zeroizing::new(self.0.expose_coefficients().to_vec());
        Ok(Self(comte_ckks::client::SecretKey::from_parts(
            self.0.parameters().clone(),
            self.0.key_set(),
            coefficients,
        )?))
    }

    /// The parameters it was made for.
    pub fn parameters(&self) -> Parameters {
        Parameters(self.0.parameters().clone())
    }

    /// Makes a key with which others can encrypt.
    pub fn public_key(&self) -> Result<PublicKey> {
        self.parameters().warn_if_insecure();
        Ok(PublicKey(self.0.public_key()?))
    }

    /// Makes the keys for some operations.
    pub fn evaluation_keys(&self, request: &KeyRequest) -> Result<EvaluationKeys> {
        self.parameters().warn_if_insecure();
        Ok(EvaluationKeys(self.0.evaluation_keys(&request.specs(self.0.parameters())?)?))
    }

    /// Encrypts real values. Their `range` is public, so it should not be taken from the values themselves.
    pub fn encrypt(&self, values: impl Into<Values>, range: RangeInclusive<f64>) -> Result<Ciphertext> {
        encrypt(self.parameters(), values.into(), range, true, |values, level| self.0.encrypt(values, level))
    }

    /// Encrypts complex values, with both parts in the public `range`.
    pub fn encrypt_complex(&self, values: impl Into<Values>, range: RangeInclusive<f64>) -> Result<Ciphertext> {
        encrypt(self.parameters(), values.into(), range, false, |values, level| self.0.encrypt(values, level))
    }

    /// Decrypts real values.
    ///
    /// Keep the result private: together with its ciphertext, an exact decryption reveals the secret key.
    pub fn decrypt(&self, ciphertext: &Ciphertext) -> Result<Vec<f64>> {
        if !ciphertext.is_real() {
            return Err(Error::new(ErrorKind::Input, "the ciphertext may hold complex values; use decrypt_complex"));
        }
        Ok(self.slots(ciphertext)?[..ciphertext.length].iter().map(|value| value.re).collect())
    }

    /// Decrypts complex values. Keep the result private, as for [`Self::decrypt`].
    pub fn decrypt_complex(&self, ciphertext: &Ciphertext) -> Result<Vec<Complex>> {
        Ok(self.slots(ciphertext)?[..ciphertext.length].to_vec())
    }

    /// Decrypts real values and floods them with noise, so that they can be shared. It refuses if no precision would
    /// remain.
    pub fn decrypt_for_sharing(&self, ciphertext: &Ciphertext, flooding: &Flooding) -> Result<Vec<f64>> {
        let mut values = Zeroizing::new(self.decrypt(ciphertext)?);
        flooding.apply(values.iter_mut(), &release(ciphertext, ciphertext.length)?)?;
        Ok(values.to_vec())
    }

    /// As [`Self::decrypt_for_sharing`], for complex values. Each counts as two real numbers.
    pub fn decrypt_complex_for_sharing(&self, ciphertext: &Ciphertext, flooding: &Flooding) -> Result<Vec<Complex>> {
        let mut values = Wiped(self.decrypt_complex(ciphertext)?);
        let parts = values.iter_mut().flat_map(|value| [&mut value.re, &mut value.im]);
        flooding.apply(parts, &release(ciphertext, 2 * ciphertext.length)?)?;
        Ok(values.to_vec())
    }

    fn slots(&self, ciphertext: &Ciphertext) -> Result<Wiped<Vec<Complex>>> {
        Ok(Wiped(self.0.decrypt(&*ciphertext.host()?, period(ciphertext)?)?))
    }
}

impl PublicKey {
    /// The parameters it was made for.
    pub fn parameters(&self) -> Parameters {
        Parameters(self.0.parameters().clone())
    }

    /// As [`SecretKey::encrypt`].
    pub fn encrypt(&self, values: impl Into<Values>, range: RangeInclusive<f64>) -> Result<Ciphertext> {
        encrypt(self.parameters(), values.into(), range, true, |values, level| self.0.encrypt(values, level))
    }

    /// As [`SecretKey::encrypt_complex`].
    pub fn encrypt_complex(&self, values: impl Into<Values>, range: RangeInclusive<f64>) -> Result<Ciphertext> {
        encrypt(self.parameters(), values.into(), range, false, |values, level| self.0.encrypt(values, level))
    }
}

impl EvaluationKeys {
    /// The parameters they were made for.
    pub fn parameters(&self) -> Parameters {
        Parameters(self.0.parameters.clone())
    }

    /// Their size as stored. On a device they take twice as much.
    pub fn stored_bytes(&self) -> u64 {
        self.0.stored_bytes()
    }

    /// Whether they are master keys.
    pub fn is_master(&self) -> bool {
        self.0.keys.iter().any(|key| key.spec().kind.is_master())
    }

    /// Not part of the public interface: for the command's benchmarks.
    #[doc(hidden)]
    pub fn specs(&self) -> Vec<KeySpec> {
        self.0.keys.iter().map(|key| key.spec().clone()).collect()
    }

    /// The largest log2(PQ) of any of them, which is what the security bound limits.
    pub fn log_pq(&self) -> f64 {
        self.0.keys.iter().map(|key| key.spec().modulus_bits(&self.0.parameters)).fold(0.0, f64::max)
    }
}

impl std::fmt::Debug for SecretKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::fmt::Debug for PublicKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("PublicKey").finish_non_exhaustive()
    }
}

impl std::fmt::Debug for EvaluationKeys {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("EvaluationKeys")
            .field("keys", &self.0.keys.len())
            .field("stored_bytes", &self.stored_bytes())
            .finish()
    }
}

fn period(ciphertext: &Ciphertext) -> Result<Slots> {
    slots_for(ciphertext.length, ciphertext.parameters.slots().count())
}

fn release(ciphertext: &Ciphertext, reals: usize) -> Result<Release> {
    let range = ciphertext.range();
    let noise = ciphertext.parameters.noise();
    // Only a fresh secret-key ciphertext has a seed.
    let least_noise = if ciphertext.is_seeded() { noise.encryption() } else { noise.least(period(ciphertext)?) };
    Ok(Release { reals, radius: (range.end() - range.start()) / 2.0, least_noise })
}

fn encrypt(
    parameters: Parameters,
    values: Values,
    range: RangeInclusive<f64>,
    real: bool,
    encrypt: impl FnOnce(&[Complex], Level) -> comte_ckks::Result<comte_ckks::Ciphertext>,
) -> Result<Ciphertext> {
    parameters.warn_if_insecure();
    let wiped = Wiped(values);
    let values: &Values = &wiped;
    let declared = Interval::declared(range)?;
    let range = Range { real: declared, imaginary: if real { Interval::default() } else { declared } };
    values.check_finite()?;
    if let Some(index) =
        values.0.iter().position(|value| !range.real.contains(value.re) || !range.imaginary.contains(value.im))
    {
        let remedy = if real && values.0[index].im != 0.0 { "use encrypt_complex" } else { "declare a wider one" };
        let message =
            format!("value {index} is {}, outside the declared range {declared}; {remedy}", show(values.0[index]));
        return Err(Error::new(ErrorKind::Range, message));
    }
    let slots = Wiped(values.padded::<Vec<_>>(parameters.slots())?);
    Ciphertext::from_host(encrypt(&slots, parameters.0.top())?, values.0.len(), range)
}
