//! An encrypted vector, on the host or on a device.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use comte_ckks::keys::KeySetId;
use comte_math::Level;
use comte_plan::{Backend, Buffer};

use super::deferred::{self, Deferred};
use super::lock;
use super::range::{Interval, Range};
use crate::{Error, ErrorKind, Result};

/// An encrypted vector. Its length, level and range are public. Clones are cheap.
///
/// Results stay on their evaluator's device until they are decrypted or stored.
#[derive(Clone)]
pub struct Ciphertext {
    pub(crate) parameters: Arc<comte_ckks::Parameters>,
    pub(crate) key_set: KeySetId,
    pub(crate) level: Level,
    pub(crate) length: usize,
    pub(crate) range: Range,
    pub(super) residues: Arc<Mutex<Residues>>,
}

/// They are on the host, on a device or both, or else they have yet to be computed.
#[derive(Default)]
pub(super) struct Residues {
    host: Option<Arc<comte_ckks::Ciphertext>>,
    device: Option<(Arc<dyn Backend>, Buffer)>,
    pub deferred: Option<Deferred>,
}

impl Residues {
    pub fn on_device(backend: Arc<dyn Backend>, buffer: Buffer) -> Self {
        Self { device: Some((backend, buffer)), ..Self::default() }
    }

    pub fn deferred(deferred: Deferred) -> Self {
        Self { deferred: Some(deferred), ..Self::default() }
    }
}

impl Ciphertext {
    pub(crate) fn from_host(host: comte_ckks::Ciphertext, length: usize, range: Range) -> Result<Self> {
        let (parameters, key_set, level) = (host.parameters().clone(), host.key_set(), host.level());
        check_fits(&parameters, range, level)?;
        let residues = Arc::new(Mutex::new(Residues { host: Some(Arc::new(host)), ..Residues::default() }));
        Ok(Self { parameters, key_set, level, length, range, residues })
    }

    /// The number of values.
    pub fn length(&self) -> usize {
        self.length
    }

    /// The multiplications that it can still take without a bootstrap.
    pub fn level(&self) -> usize {
        self.level.0
    }

    /// The range of its values, or of both parts of complex ones, in the worst case.
    pub fn range(&self) -> RangeInclusive<f64> {
        let Range { real, imaginary } = self.range;
        let other = if self.is_real() { real } else { imaginary };
        real.low.min(other.low)..=real.high.max(other.high)
    }

    /// Whether its values are known to be real.
    pub fn is_real(&self) -> bool {
        self.range.is_real()
    }

    /// The same ciphertext with a range that the caller vouches for, where the worst case is too pessimistic.
    ///
    /// Nothing can check it: values outside it may give wrong results.
    pub fn assume_bounds(&self, bounds: RangeInclusive<f64>) -> Result<Self> {
        let real = Interval::declared(bounds)?;
        let range = Range { real, imaginary: if self.is_real() { Interval::default() } else { real } };
        check_fits(&self.parameters, range, self.level)?;
        Ok(Self { range, ..self.clone() })
    }

    /// Another name for [`Self::assume_bounds`].
    pub fn assume_range(&self, range: RangeInclusive<f64>) -> Result<Self> {
        self.assume_bounds(range)
    }

    /// Whether a seed stands for its second half.
    pub(crate) fn is_seeded(&self) -> bool {
        let residues = lock(&self.residues);
        residues.host.as_ref().is_some_and(|host| host.seed().is_some())
    }

    /// Starts its computation, if that was deferred.
    pub(super) fn compute(&self) -> Result<()> {
        deferred::compute(&self.residues)
    }

    /// Its residues on the host.
    pub(crate) fn host(&self) -> Result<Arc<comte_ckks::Ciphertext>> {
        self.compute()?;
        self.fetch(&lock(&self.residues))
    }

    /// Its residues on a device, where they are kept for the next operation.
    pub(super) fn buffer(&self, backend: &Arc<dyn Backend>) -> Result<Buffer> {
        self.compute()?;
        let mut residues = lock(&self.residues);
        if let Some((_, buffer)) = residues.device.as_ref().filter(|held| Arc::ptr_eq(&held.0, backend)) {
            return Ok(buffer.clone());
        }
        let buffer = self.fetch(&residues)?.upload(&**backend)?;
        residues.device = Some((backend.clone(), buffer.clone()));
        Ok(buffer)
    }

    fn fetch(&self, residues: &Residues) -> Result<Arc<comte_ckks::Ciphertext>> {
        if let Some(host) = &residues.host {
            return Ok(host.clone());
        }
        let (backend, buffer) = residues.device.as_ref().expect("residues are on the host or a device");
        Ok(Arc::new(comte_ckks::Ciphertext::download(
            self.parameters.clone(),
            self.key_set,
            self.level,
            &**backend,
            buffer,
        )?))
    }
}

/// Refuses a range that a level cannot hold.
pub(super) fn check_fits(parameters: &comte_ckks::Parameters, range: Range, level: Level) -> Result<()> {
    let (magnitude, capacity) = (range.magnitude(), parameters.capacity(level));
    if magnitude <= capacity {
        return Ok(());
    }
    let remedy = "use more depth, declare smaller ranges, or call assume_bounds";
    Err(Error::new(
        ErrorKind::Range,
        format!("values could reach {magnitude:.3e}, and level {level} holds {capacity:.3e}; {remedy}"),
    ))
}

impl fmt::Debug for Ciphertext {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Ciphertext")
            .field("length", &self.length)
            .field("level", &self.level.0)
            .field("range", &self.range())
            .finish()
    }
}
