//! What a program will cost, known before any key exists.

use std::fmt;

use comte_ckks::Parameters;
use comte_ckks::circuit::{Circuit, Op, Requirements};
use comte_plan::{Cost, Passes};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// Seconds on one AVX2 core: for each word of a transform's stage, and for each product of a conversion or a sum.
const CPU_BUTTERFLY: f64 = 0.12e-9;
const CPU_PRODUCT: f64 = 0.25e-9;

/// The scratch memory of one operation, in ciphertexts at the highest level.
const SCRATCH_CIPHERTEXTS: usize = 48;

/// A program's figures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
}

impl Report {
    pub(crate) fn new(
        parameters: &Parameters,
        circuit: &Circuit,
        needs: &Requirements,
        depth: usize,
        errors: Vec<f64>,
    ) -> comte_ckks::Result<Self> {
        let plans = circuit.plans(parameters, &needs.keys)?;
        let costs: Vec<(Cost, f64)> =
            plans.par_iter().map(|(plan, runs)| (Cost::of(plan, Passes::default()), *runs as f64)).collect();
        let butterflies = (parameters.degree() * parameters.log_degree() as usize) as f64;
        let cpu = |cost: &Cost| {
            cost.transforms as f64 * butterflies * CPU_BUTTERFLY
                + (cost.conversion_products + cost.products) as f64 * CPU_PRODUCT
        };
        let scratch = SCRATCH_CIPHERTEXTS * parameters.ciphertext_words(parameters.chain().highest());
        Ok(Self {
            log_degree: parameters.log_degree(),
            scale_bits: parameters.description().scale_bits,
            log_pq: needs.modulus_bits.max(parameters.key_bits(parameters.window(parameters.top()), 0)),
            security_bits: parameters.security().bits(),
            depth,
            levels: parameters.top().0 - parameters.bootstrap_level().unwrap_or_default().0,
            bootstraps: circuit.nodes.iter().filter(|node| matches!(node.op, Op::Bootstrap { .. })).count(),
            keys: needs.keys.len(),
            key_bytes: needs.key_bytes,
            memory_bytes: 2 * needs.key_bytes
                + needs.constant_bytes
                + 4 * (scratch + live_words(parameters, circuit)) as u64,
            gpu_seconds: costs.iter().map(|(cost, runs)| cost.seconds * runs).sum(),
            cpu_seconds: costs.iter().map(|(cost, runs)| cpu(cost) * runs).sum(),
            errors,
        })
    }

    /// The largest of [`Self::errors`].
    pub fn error(&self) -> f64 {
        self.errors.iter().copied().fold(0.0, f64::max)
    }
}

/// The most words in the ciphertexts that are alive at once.
fn live_words(parameters: &Parameters, circuit: &Circuit) -> usize {
    let operands: Vec<Vec<usize>> =
        circuit.nodes.iter().map(|node| node.op.operands().iter().map(|wire| wire.0).collect()).collect();
    let words = |wire: usize| parameters.ciphertext_words(circuit.nodes[wire].result_level(parameters));
    let (mut live, mut most) = (0, 0);
    for (wire, expired) in
        crate::batch::expiries(&operands, circuit.outputs.iter().map(|wire| wire.0)).iter().enumerate()
    {
        live += words(wire);
        most = most.max(live);
        live -= expired.iter().copied().map(words).sum::<usize>();
    }
    most
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let security =
            if self.security_bits == 0 { "INSECURE".into() } else { format!("{}-bit security", self.security_bits) };
        writeln!(
            f,
            "parameters  N = 2^{}, scale 2^{}, log2 PQ = {:.0}, {security}",
            self.log_degree, self.scale_bits, self.log_pq
        )?;
        match self.bootstraps {
            0 => writeln!(f, "depth       {}, with no bootstrap", self.depth)?,
            count => {
                writeln!(f, "depth       {}; bootstraps: {count}, each leaving {} levels", self.depth, self.levels)?
            }
        }
        writeln!(f, "keys        {}, {} as stored", self.keys, Bytes(self.key_bytes))?;
        writeln!(f, "memory      about {} on the server", Bytes(self.memory_bytes))?;
        let (gpu, cpu) = (Figure::rough(self.gpu_seconds), Figure::rough(self.cpu_seconds));
        writeln!(f, "time        about {gpu} s on an H100, {cpu} s on one CPU core")?;
        write!(f, "error       expected within {}", Figure::rough(self.error()))
    }
}

/// A number in a message, to six significant digits.
pub(crate) struct Figure(pub f64);

impl Figure {
    /// To two significant digits.
    pub fn rough(value: f64) -> Self {
        Self(format!("{value:.1e}").parse().unwrap_or(value))
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value: f64 = format!("{:.5e}", self.0).parse().unwrap_or(self.0);
        if value == 0.0 || (1e-3..1e7).contains(&value.abs()) { write!(f, "{value}") } else { write!(f, "{value:e}") }
    }
}

pub(crate) struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 as f64 {
            bytes @ 1e9.. => write!(f, "{:.2} GB", bytes / 1e9),
            bytes @ ..1e5 => write!(f, "{bytes} bytes"),
            bytes => write!(f, "{:.1} MB", bytes / 1e6),
        }
    }
}
