//! Where evaluation runs.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use comte_plan::Backend;

use crate::ckks::Backlog;
use crate::program::DerivedKeys;
use crate::{Error, ErrorKind, Result};

/// A GPU or the CPU. Every device gives the same results, bit for bit. Clones share the device.
///
/// Keys are always made, and data encrypted and decrypted, on the CPU.
#[derive(Clone)]
pub struct Device {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) derived: Arc<DerivedKeys>,
    pub(crate) backlog: Backlog,
    fallback_reason: Option<String>,
}

impl Device {
    /// The first GPU if it works, and otherwise the CPU; [`Self::fallback_reason`] then says why.
    pub fn auto() -> Result<Self> {
        Self::cuda(0).or_else(|error| Ok(Self { fallback_reason: Some(error.to_string()), ..Self::cpu()? }))
    }

    /// The CPU, with a thread for each core.
    pub fn cpu() -> Result<Self> {
        Ok(Self::from_backend(Arc::new(comte_cpu::Cpu::new(None)?)))
    }

    /// The CPU, with so many threads.
    pub fn cpu_with_threads(threads: usize) -> Result<Self> {
        Ok(Self::from_backend(Arc::new(comte_cpu::Cpu::new(Some(threads))?)))
    }

    /// An NVIDIA GPU, counted from 0. It never falls back to the CPU.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        Ok(Self::from_backend(Arc::new(comte_cuda::Cuda::new(ordinal, comte_cuda::Options::default())?)))
    }

    /// Not part of the public interface: for the command's benchmarks.
    #[doc(hidden)]
    pub fn from_backend(backend: Arc<dyn Backend>) -> Self {
        Self { backend, derived: Arc::default(), backlog: Backlog::default(), fallback_reason: None }
    }

    /// Not part of the public interface: for the command's benchmarks.
    #[doc(hidden)]
    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.backend
    }

    /// Its name, such as the GPU's model.
    pub fn name(&self) -> String {
        self.backend.name()
    }

    /// Why [`Self::auto`] did not take a GPU.
    pub fn fallback_reason(&self) -> Option<&str> {
        self.fallback_reason.as_deref()
    }

    /// The bytes that keys, ciphertexts and work space now take on it.
    pub fn used_bytes(&self) -> u64 {
        self.backend.memory().used
    }

    /// The bytes that could still be allocated on it, where that is known.
    pub fn free_bytes(&self) -> Option<u64> {
        self.backend.memory().free
    }

    /// The most memory that this process has held on it.
    pub fn peak_bytes(&self) -> u64 {
        self.backend.memory().peak
    }

    /// Not part of the public interface: for the command's benchmarks, it starts all deferred work without waiting.
    #[doc(hidden)]
    pub fn flush(&self) -> Result<()> {
        self.backlog.flush()
    }

    /// Waits for all work, including what [evaluators](crate::ckks::Evaluator) have deferred for results that are still
    /// alive. Only timing needs this: results wait for themselves.
    pub fn synchronize(&self) -> Result<()> {
        self.flush()?;
        Ok(self.backend.synchronize()?)
    }
}

/// Not part of the public interface: a device's name, parsed without opening the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum DeviceName {
    Auto,
    Cpu,
    Cuda(usize),
}

impl FromStr for DeviceName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match (name, name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok())) {
            ("auto", _) => Ok(Self::Auto),
            ("cpu", _) => Ok(Self::Cpu),
            ("cuda", _) => Ok(Self::Cuda(0)),
            (_, Some(ordinal)) => Ok(Self::Cuda(ordinal)),
            _ => Err(Error::new(ErrorKind::Input, format!("{name:?} is not a device; use auto, cpu, cuda or cuda:N"))),
        }
    }
}

/// Opens `auto`, `cpu`, `cuda` or `cuda:N`.
impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.parse()? {
            DeviceName::Auto => Self::auto(),
            DeviceName::Cpu => Self::cpu(),
            DeviceName::Cuda(ordinal) => Self::cuda(ordinal),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Device").field(&self.name()).finish()
    }
}
