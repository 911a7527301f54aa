//! Choosing parameters.

use std::sync::Arc;

use comte_ckks::bootstrap::BootstrapRequest;
use comte_ckks::{Request, Security};

use crate::{Error, ErrorKind, Result};

/// A ring, a chain of primes and perhaps a bootstrap. Clones are cheap.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameters(pub(crate) Arc<comte_ckks::Parameters>);

/// What a computation needs of its [`Parameters`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ParametersBuilder {
    depth: usize,
    scale_bits: u32,
    slots: usize,
    bootstrap_bits: Option<u32>,
    security_bits: u32,
    log_degree: Option<u32>,
    insecure: bool,
}

impl Parameters {
    /// Starts from one multiplication at scale 2^40, with 128-bit security and no bootstrap.
    pub fn builder() -> ParametersBuilder {
        ParametersBuilder {
            depth: 1,
            scale_bits: 40,
            slots: 1,
            bootstrap_bits: None,
            security_bits: 128,
            log_degree: None,
            insecure: false,
        }
    }

    /// Not part of the public interface: for the command's benchmarks.
    #[doc(hidden)]
    pub fn from_internal(parameters: Arc<comte_ckks::Parameters>) -> Self {
        Self(parameters)
    }

    /// log2 of the ring's degree N.
    pub fn log_degree(&self) -> u32 {
        self.0.log_degree()
    }

    /// The most values in one ciphertext: N/2.
    pub fn slots(&self) -> usize {
        self.0.slots().count()
    }

    /// log2 of the scale.
    pub fn scale_bits(&self) -> u32 {
        self.0.description().scale_bits
    }

    /// The level of fresh and of bootstrapped ciphertexts. Each multiplication goes down one, as far as 0.
    pub fn top_level(&self) -> usize {
        self.0.top().0
    }

    /// The lowest level from which a ciphertext can be bootstrapped, if these parameters have a bootstrap.
    pub fn bootstrap_level(&self) -> Option<usize> {
        self.0.bootstrap_level().map(|level| level.0)
    }

    /// The security level in bits, or `None` for parameters made with [`ParametersBuilder::insecure_ring`].
    pub fn security_bits(&self) -> Option<u32> {
        Some(self.0.security().bits()).filter(|&bits| bits > 0)
    }
}

impl ParametersBuilder {
    /// The multiplications that follow one another: after encryption, or between two bootstraps.
    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// log2 of the scale: 30, 35, 40, 45 or 50. Each operation's error is about `2^(log_degree - scale_bits)`.
    pub fn scale_bits(self, scale_bits: u32) -> Self {
        Self { scale_bits, ..self }
    }

    /// The length of the longest vector.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots, ..self }
    }

    /// Adds a bootstrap whose worst error is `2^-precision_bits` of the ciphertext's range. 20 suits scale 2^40.
    pub fn bootstrap(self, precision_bits: u32) -> Self {
        Self { bootstrap_bits: Some(precision_bits), ..self }
    }

    /// 128, 192 or 256.
    pub fn security_bits(self, security_bits: u32) -> Self {
        Self { security_bits, ..self }
    }

    /// Fixes log2 N, in place of the smallest that is secure.
    pub fn log_degree(self, log_degree: u32) -> Self {
        Self { log_degree: Some(log_degree), ..self }
    }

    /// Fixes log2 N and gives up all security. For tests.
    pub fn insecure_ring(self, log_degree: u32) -> Self {
        Self { log_degree: Some(log_degree), insecure: true, ..self }
    }

    /// Generates the parameters.
    pub fn build(self) -> Result<Parameters> {
        let refuse = |message: String| Err(Error::new(ErrorKind::Parameters, message));
        let security = match self.security_bits {
            _ if self.insecure => Security::Insecure,
            128 => Security::Bits128,
            192 => Security::Bits192,
            256 => Security::Bits256,
            other => return refuse(format!("{other}-bit security is not offered; choose 128, 192 or 256")),
        };
        let generate = |log_degree| {
            let bootstrap = self.bootstrap_bits.map(BootstrapRequest::with_precision);
            let request = Request { log_degree, scale_bits: self.scale_bits, depth: self.depth, bootstrap, security };
            let parameters = Parameters(comte_ckks::Parameters::generate(&request)?);
            if parameters.slots() < self.slots {
                return refuse(format!(
                    "{} slots are more than the {} of N = 2^{log_degree}; use a compiled program, which spreads them over ciphertexts",
                    self.slots,
                    parameters.slots()
                ));
            }
            Ok(parameters)
        };
        match self.log_degree {
            Some(log_degree) => generate(log_degree),
            None => (12..17).find_map(|log_degree| generate(log_degree).ok()).map_or_else(|| generate(17), Ok),
        }
    }
}
