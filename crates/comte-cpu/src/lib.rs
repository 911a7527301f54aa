//! Runs plans on the processor. Internal to Comte: use the `comte` crate.

use std::sync::{Arc, OnceLock};

use comte_math::{PrimeIndex, Ring};
use comte_plan::{Backend, BackendError, Buffer, Executable, MemoryUse, Plan, Reference};

/// The CPU back end.
pub struct Cpu(());

impl Cpu {
    /// A back end with so many threads, or one for each core.
    pub fn new(_threads: Option<usize>) -> Result<Self, BackendError> {
        Ok(Self(()))
    }
}

impl Backend for Cpu {
    fn name(&self) -> String {
        "CPU".into()
    }

    fn upload(&self, words: Vec<u32>) -> Result<Buffer, BackendError> {
        Reference.upload(words)
    }

    fn download(&self, buffer: &Buffer) -> Result<Vec<u32>, BackendError> {
        Reference.download(buffer)
    }

    fn prepare(&self, plan: Plan) -> Result<Box<dyn Executable>, BackendError> {
        Reference.prepare(plan)
    }

    fn synchronize(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn memory(&self) -> MemoryUse {
        MemoryUse::default()
    }
}

/// Arithmetic on the caller's own slices of canonical residues.
pub struct Arithmetic {
    ring: Arc<Ring>,
    tables: Vec<OnceLock<[Vec<u32>; 2]>>,
}

impl Arithmetic {
    /// Builds nothing until a prime is used.
    pub fn new(ring: Arc<Ring>) -> Self {
        Self { tables: ring.primes().map(|_| OnceLock::new()).collect(), ring }
    }

    fn twiddles(&self, prime: PrimeIndex) -> &[Vec<u32>; 2] {
        self.tables[usize::from(prime.0)].get_or_init(|| [self.ring.twiddles(prime), self.ring.inverse_twiddles(prime)])
    }

    /// From coefficients to evaluation form, in the subring whose degree is the slice's length.
    pub fn forward(&self, prime: PrimeIndex, words: &mut [u32]) {
        let (q, twiddles, n) = (self.ring.modulus(prime), &self.twiddles(prime)[0], words.len());
        for stage in 0..n.ilog2() {
            for (block, &w) in words.chunks_mut(n >> stage).zip(&twiddles[1 << stage..]) {
                let (low, high) = block.split_at_mut(block.len() / 2);
                for (x, y) in low.iter_mut().zip(high) {
                    let product = q.multiply(*y, w);
                    (*x, *y) = (q.add(*x, product), q.subtract(*x, product));
                }
            }
        }
    }

    /// Undoes [`Self::forward`].
    pub fn inverse(&self, prime: PrimeIndex, words: &mut [u32]) {
        let (q, twiddles, n) = (self.ring.modulus(prime), &self.twiddles(prime)[1], words.len());
        for stage in (0..n.ilog2()).rev() {
            for (block, &w) in words.chunks_mut(n >> stage).zip(&twiddles[1 << stage..]) {
                let (low, high) = block.split_at_mut(block.len() / 2);
                for (x, y) in low.iter_mut().zip(high) {
                    (*x, *y) = (q.add(*x, *y), q.multiply(q.subtract(*x, *y), w));
                }
            }
        }
        let scale = q.invert(n as u32);
        words.iter_mut().for_each(|x| *x = q.multiply(*x, scale));
    }

    /// `total += a b`.
    pub fn multiply_add(&self, prime: PrimeIndex, total: &mut [u32], a: &[u32], b: &[u32]) {
        let q = self.ring.modulus(prime);
        total.iter_mut().zip(a).zip(b).for_each(|((x, &a), &b)| *x = q.add(*x, q.multiply(a, b)));
    }

    /// `total += constant a`.
    pub fn scale_add(&self, prime: PrimeIndex, total: &mut [u32], a: &[u32], constant: u32) {
        let q = self.ring.modulus(prime);
        total.iter_mut().zip(a).for_each(|(x, &a)| *x = q.add(*x, q.multiply(a, constant)));
    }

    /// The residues of values of magnitude under 2^62.
    pub fn reduce(&self, prime: PrimeIndex, out: &mut [u32], values: &[i64]) {
        let q = self.ring.modulus(prime);
        out.iter_mut().zip(values).for_each(|(x, &value)| *x = q.reduce(value));
    }
}
