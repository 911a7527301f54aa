//! A program's figures.

use std::fmt;

/// What a program will cost and how accurate it should be, known before any key exists. It displays as a short table.
#[derive(Clone, Debug, PartialEq)]
pub struct Report(pub(super) comte_compiler::Report, pub(super) Option<u64>, pub(super) Vec<String>);

impl Report {
    /// log2 N.
    pub fn log_degree(&self) -> u32 {
        self.0.log_degree
    }

    /// log2 of the scale.
    pub fn scale_bits(&self) -> u32 {
        self.0.scale_bits
    }

    /// The largest log2(PQ), which is what the security bound limits.
    pub fn log_pq(&self) -> f64 {
        self.0.log_pq
    }

    /// Bits of security: 0 for an insecure ring.
    pub fn security_bits(&self) -> u32 {
        self.0.security_bits
    }

    /// The levels of multiplication on the longest path.
    pub fn depth(&self) -> usize {
        self.0.depth
    }

    /// The ciphertexts bootstrapped in one run.
    pub fn bootstraps(&self) -> usize {
        self.0.bootstraps
    }

    /// The number of evaluation keys.
    pub fn keys(&self) -> usize {
        self.0.keys
    }

    /// Their size as stored.
    pub fn key_bytes(&self) -> u64 {
        self.0.key_bytes
    }

    /// The size of the [master keys](super::Client::master_keys) that can stand for them, if there is room for any.
    pub fn master_key_bytes(&self) -> Option<u64> {
        self.1
    }

    /// An estimate of the server's memory: expanded keys, encoded constants and ciphertexts.
    pub fn memory_bytes(&self) -> u64 {
        self.0.memory_bytes
    }

    /// An estimate of one run on an H100.
    pub fn gpu_seconds(&self) -> f64 {
        self.0.gpu_seconds
    }

    /// An estimate of one run on one CPU core.
    pub fn cpu_seconds(&self) -> f64 {
        self.0.cpu_seconds
    }

    /// The absolute error that every output should stay within, before the client rounds it to its grid.
    pub fn expected_error(&self) -> f64 {
        self.0.error()
    }

    /// The same for each output.
    pub fn expected_errors(&self) -> &[f64] {
        &self.0.errors
    }

    /// What the client's steps tell every client about the model, as phrases to read. It is empty without such steps.
    pub fn shared(&self) -> &[String] {
        &self.2
    }

    /// Each comparison's name, and its gap: the largest difference of its operands that it may leave undecided. That is 0
    /// for one that is exact.
    pub fn gaps(&self) -> Vec<(&str, f64)> {
        self.0.gaps.iter().map(|gap| (gap.name.as_str(), gap.widest)).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.write(formatter, self.master_key_bytes())?;
        self.shared().iter().try_for_each(|phrase| write!(formatter, "\nshared      {phrase}"))
    }
}
