//! Secret randomness: ChaCha20 keyed from the operating system. No branch or index here depends on a secret.

use chacha20::ChaCha20;
use chacha20::cipher::{KeyIvInit, StreamCipher};
use zeroize::Zeroizing;

use crate::mask::Seed;
use crate::{Error, Result};

/// A secret stream. Each operation keys its own, so a forked process repeats nothing.
pub struct Sampler(ChaCha20);

impl Sampler {
    /// A stream keyed by the operating system.
    pub fn new() -> Result<Self> {
        let mut key = Zeroizing::new([0; 32]);
        getrandom::fill(key.as_mut()).map_err(|error| Error::Randomness(error.to_string()))?;
        Ok(Self::keyed(&key))
    }

    /// A stream that anyone who knows `seed` can repeat.
    pub fn insecure_from_seed(seed: u64) -> Self {
        Self::keyed(&blake3::derive_key("comte insecure seed", &seed.to_le_bytes()))
    }

    fn keyed(key: &[u8; 32]) -> Self {
        Self(ChaCha20::new(key.into(), &[0; 12].into()))
    }

    /// An independent stream.
    pub fn fork(&mut self) -> Self {
        Self::keyed(&Zeroizing::new(self.bytes()))
    }

    /// Uniform bytes.
    pub fn bytes<const COUNT: usize>(&mut self) -> [u8; COUNT] {
        let mut bytes = [0; COUNT];
        self.0.apply_keystream(&mut bytes);
        bytes
    }

    /// A seed to publish. It reveals nothing of the rest of the stream.
    pub fn seed(&mut self) -> Seed {
        Seed(self.bytes())
    }

    /// One integer from each of `count` uniform 64-bit words.
    pub fn map_words(&mut self, count: usize, mut map: impl FnMut(u64) -> i64) -> Zeroizing<Vec<i64>> {
        let mut values = Zeroizing::new(vec![0; count]);
        let mut bytes = Zeroizing::new([0; 4096]);
        for chunk in values.chunks_mut(bytes.len() / 8) {
            bytes.fill(0);
            self.0.apply_keystream(bytes.as_mut());
            chunk.iter_mut().zip(bytes.as_chunks().0).for_each(|(value, &word)| *value = map(u64::from_le_bytes(word)));
        }
        values
    }

    /// Centred binomial errors: 21 coins against 21, of deviation 3.24.
    pub fn errors(&mut self, count: usize) -> Zeroizing<Vec<i64>> {
        const COINS: u64 = (1 << 21) - 1;
        self.map_words(count, |word| i64::from((word & (COINS << 32 | COINS)).count_ones()) - 21)
    }

    /// Uniform values in {-1, 0, 1}, to within 2^-64.
    pub fn ternary(&mut self, count: usize) -> Zeroizing<Vec<i64>> {
        self.map_words(count, |word| below(word, 3) - 1)
    }

    /// Exactly `weight` values of -1 or 1, at uniform places among `count`.
    pub fn sparse(&mut self, count: usize, weight: usize) -> Zeroizing<Vec<i64>> {
        // Selection sampling: each place is taken with probability (still wanted) / (places left).
        let (mut wanted, mut left) = (weight.min(count) as i64, count as u64);
        self.map_words(count, |word| {
            let taken = (below(word & !1, left) - wanted) >> 63;
            wanted += taken;
            left -= 1;
            taken & (2 * (word & 1) as i64 - 1)
        })
    }
}

/// Maps a uniform word to `[0, bound)`.
fn below(word: u64, bound: u64) -> i64 {
    ((u128::from(word) * u128::from(bound)) >> 64) as i64
}

#[cfg(test)]
mod tests {
    use comte_math::Modulus;

    use super::*;

    /// Pearson's statistic over its degrees of freedom, for the cells that expect at least ten samples.
    fn misfit(samples: impl IntoIterator<Item = i64>, lowest: i64, weights: &[f64]) -> f64 {
        let mut counts = vec![0.0; weights.len()];
        samples.into_iter().for_each(|sample| counts[(sample - lowest) as usize] += 1.0);
        let unit = counts.iter().sum::<f64>() / weights.iter().sum::<f64>();
        let cells = counts.iter().zip(weights).map(|(count, weight)| (count, weight * unit));
        let terms: Vec<f64> =
            cells.filter(|cell| cell.1 >= 10.0).map(|(seen, due)| (seen - due).powi(2) / due).collect();
        terms.iter().sum::<f64>() / (terms.len() - 1) as f64
    }

    #[test]
    fn errors_are_binomial_and_secrets_uniform() {
        let mut sampler = Sampler::insecure_from_seed(1);
        let binomial: Vec<f64> =
            (0..=42).map(|k| (0..k).map(|i| f64::from(42 - i) / f64::from(i + 1)).product()).collect();
        assert!(misfit(sampler.errors(1 << 18).to_vec(), -21, &binomial) < 2.0);
        assert!(misfit(sampler.ternary(1 << 18).to_vec(), -1, &[1.0; 3]) < 5.0);
    }

    #[test]
    fn sparse_secrets_have_their_exact_weight_at_uniform_places_with_either_sign() {
        let mut sampler = Sampler::insecure_from_seed(2);
        let mut cells = Vec::new();
        for _ in 0..1000 {
            let secret = sampler.sparse(128, 32);
            assert_eq!(secret.iter().map(|value| value.abs()).sum::<i64>(), 32);
            cells
                .extend((0..).zip(secret.iter()).filter(|cell| *cell.1 != 0).map(|(at, sign)| 2 * at + (sign + 1) / 2));
        }
        assert!(misfit(cells, 0, &[1.0; 256]) < 1.2);
    }

    #[test]
    fn masks_are_uniform_where_reduction_would_be_biased_and_differ_by_digit() {
        let (seed, q) = (Sampler::insecure_from_seed(3).seed(), Modulus::new(1_226_309_633).unwrap());
        let [first, second] = [0, 1].map(|digit| {
            let mut limb = vec![0; 1 << 17];
            seed.expand(digit, q, &mut limb);
            limb
        });
        assert!(misfit(first.iter().map(|&word| i64::from(word) * 64 / i64::from(q.value())), 0, &[1.0; 64]) < 1.6);
        assert!(misfit(first.iter().map(|&word| i64::from(word % 2)), 0, &[1.0; 2]) < 9.0);
        assert!(first.iter().zip(&second).all(|(a, b)| a != b));
    }

    #[test]
    fn streams_from_the_operating_system_differ() {
        assert_ne!(Sampler::new().unwrap().seed(), Sampler::new().unwrap().seed());
    }
}
