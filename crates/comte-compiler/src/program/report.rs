//! What a program will cost, known before any key exists.

use std::fmt;

use comte_graph::Figure;
use comte_math::Bytes;

/// The comparisons that a report shows. It only counts the others.
const SHOWN_GAPS: usize = 3;

/// The differences that a comparison leaves undecided, in the units of its operands. They are 0 if it is exact.
#[derive(Clone, Debug, PartialEq)]
pub struct GapWidth {
    /// The comparison, as messages call it.
    pub name: String,
    /// Of the elements that it decides best.
    pub narrowest: f64,
    /// Of those that it decides worst.
    pub widest: f64,
}

impl fmt::Display for GapWidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [narrowest, widest] = [self.narrowest, self.widest].map(|width| Figure::rough(width).to_string());
        match &self.name {
            name if self.widest == 0.0 => write!(f, "{name} is exact"),
            name if narrowest == widest => write!(f, "{name} cannot decide differences under {widest}"),
            name => write!(f, "{name} cannot decide differences under {narrowest} to {widest}, by column"),
        }
    }
}

/// A program's figures.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// log2 N.
    pub log_degree: u32,
    /// log2 of the scale.
    pub scale_bits: u32,
    /// The largest log2(PQ) of any key, or of a ciphertext if there is no key.
    pub log_pq: f64,
    /// Bits of security; 0 if the bounds were ignored.
    pub security_bits: u32,
    /// The multiplications on the longest path.
    pub depth: usize,
    /// The multiplications that follow encryption or a bootstrap.
    pub levels: usize,
    /// Ciphertexts bootstrapped in one run.
    pub bootstraps: usize,
    /// Evaluation keys.
    pub keys: usize,
    /// Their size as stored.
    pub key_bytes: u64,
    /// An estimate of the server's memory: expanded keys, encoded constants and ciphertexts.
    pub memory_bytes: u64,
    /// An estimate of one run on an H100.
    pub gpu_seconds: f64,
    /// An estimate of one run on one CPU core.
    pub cpu_seconds: f64,
    /// For each output, the absolute error that it should stay within.
    pub errors: Vec<f64>,
    /// For each comparison, in order.
    pub gaps: Vec<GapWidth>,
    /// Why the program may not be what its author wants.
    pub warnings: Vec<String>,
    /// For each step, its share of the variance of the outputs' error. Empty if that is not known.
    pub(crate) error_shares: Vec<f64>,
}

impl Report {
    /// The largest of [`Self::errors`].
    pub fn error(&self) -> f64 {
        self.errors.iter().copied().fold(0.0, f64::max)
    }

    /// Writes it as a short table, with the size of the master keys if there is room for them.
    pub fn write(&self, f: &mut fmt::Formatter<'_>, master_key_bytes: Option<u64>) -> fmt::Result {
        let Self { log_degree, scale_bits, log_pq, depth, levels, keys, .. } = self;
        let security = match self.security_bits {
            0 => "INSECURE".into(),
            bits => format!("{bits}-bit security"),
        };
        writeln!(f, "parameters  N = 2^{log_degree}, scale 2^{scale_bits}, log2 PQ = {log_pq:.0}, {security}")?;
        match self.bootstraps {
            0 => writeln!(f, "depth       {depth}, with no bootstrap")?,
            count => writeln!(f, "depth       {depth}; bootstraps: {count}, each leaving {levels} levels")?,
        }
        let master = master_key_bytes.map(|bytes| format!("; or {} of master keys", Bytes(bytes))).unwrap_or_default();
        writeln!(f, "keys        {keys}, {} as stored{master}", Bytes(self.key_bytes))?;
        writeln!(f, "memory      about {} on the server", Bytes(self.memory_bytes))?;
        let [gpu, cpu] = [self.gpu_seconds, self.cpu_seconds].map(RoughTime);
        writeln!(f, "time        {gpu} on an H100, {cpu} on one CPU core")?;
        write!(f, "error       expected within {}", Figure::rough(self.error()))?;
        self.gaps.iter().take(SHOWN_GAPS).try_for_each(|gap| write!(f, "\ngap         {gap}"))?;
        match self.gaps.len().saturating_sub(SHOWN_GAPS) {
            0 => Ok(()),
            more => write!(f, "\ngap         and {more} more"),
        }
    }
}

/// An estimate in seconds.
struct RoughTime(f64);

impl fmt::Display for RoughTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ..1e-4 => f.write_str("under 1 ms"),
            seconds @ ..1e-3 => write!(f, "about {:.1} ms", 1e3 * seconds),
            seconds @ ..0.1 => write!(f, "about {} ms", Figure::rough(1e3 * seconds)),
            seconds => write!(f, "about {} s", Figure::rough(seconds)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_as_a_person_would_say_them() {
        let texts = [-0.0, 8.6e-4, 0.0623, 31.7].map(|seconds| RoughTime(seconds).to_string());
        assert_eq!(texts, ["under 1 ms", "about 0.9 ms", "about 62 ms", "about 32 s"]);
    }
}
