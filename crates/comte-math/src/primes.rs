//! Primes that have a negacyclic transform of length N: those that are 1 modulo 2N.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use crate::Modulus;

/// Every prime exceeds this, so that the reciprocals of a rounded conversion fit a signed word.
pub const SMALLEST: u32 = 1 << 22;

/// Miller-Rabin with the bases 2, 7 and 61, which is exact below 2^32.
pub fn is_prime(n: u32) -> bool {
    let Some(modulus) = Modulus::new(n) else { return n == 2 };
    let twos = (n - 1).trailing_zeros();
    [2, 7, 61].into_iter().filter(|base| base % n != 0).all(|base| {
        let start = modulus.power(base, u64::from((n - 1) >> twos));
        let squares = std::iter::successors(Some(start), |&x| Some(modulus.multiply(x, x)));
        start == 1 || squares.take(twos as usize).any(|x| x == n - 1)
    })
}

/// The primes in `[low, high)` that are 1 modulo 2N, ascending. `high` is at most 2^31.
pub fn between(log_degree: u32, low: u32, high: u32) -> impl DoubleEndedIterator<Item = u32> {
    let step = 2u32 << log_degree;
    (low.saturating_sub(1).div_ceil(step)..(high - 1).div_ceil(step))
        .map(move |k| k * step + 1)
        .filter(|&q| is_prime(q))
}

/// The prime nearest to `2^bits` that is 1 modulo 2N and not `taken`, if there is one within a bit of it.
pub fn nearest(log_degree: u32, bits: f64, taken: &[u32]) -> Option<u32> {
    let bound = |bits: f64| (bits.exp2() as u32).clamp(SMALLEST + 1, 1 << 31);
    let free = |prime: &u32| !taken.contains(prime);
    let below = between(log_degree, bound(bits - 1.0), bound(bits)).rfind(free);
    let above = between(log_degree, bound(bits), bound(bits + 1.0)).find(free);
    let distance = |prime: &u32| (f64::from(*prime).log2() - bits).abs();
    below.into_iter().chain(above).min_by(|a, b| distance(a).total_cmp(&distance(b)))
}

/// The smallest primitive 2N-th root of unity modulo a prime that is 1 modulo 2N. Stored data depends on this choice.
///
/// Roots are remembered, because a search for parameters makes many rings of the same primes.
pub(crate) fn smallest_root(modulus: Modulus, log_degree: u32) -> u32 {
    const MOST_KNOWN: usize = 1 << 14;
    static KNOWN: Mutex<BTreeMap<(u32, u32), u32>> = Mutex::new(BTreeMap::new());
    let (known, key) = (|| KNOWN.lock().unwrap_or_else(PoisonError::into_inner), (modulus.value(), log_degree));
    if let Some(&root) = known().get(&key) {
        return root;
    }
    let root = search_root(modulus, log_degree);
    let mut known = known();
    if known.len() < MOST_KNOWN {
        known.insert(key, root);
    }
    root
}

fn search_root(modulus: Modulus, log_degree: u32) -> u32 {
    let q = modulus.value();
    let non_residue = (2..q).find(|&g| modulus.power(g, u64::from(q / 2)) == q - 1).expect("half of all residues");
    let root = modulus.power(non_residue, u64::from(q >> (log_degree + 1)));
    let square = modulus.multiply(root, root);
    let odd_powers = std::iter::successors(Some(root), |&x| Some(modulus.multiply(x, square)));
    odd_powers.take(1 << log_degree).fold(root, u32::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn primality_agrees_with_trial_division() {
        for n in (0..3000).chain((1 << 31) - 300..1 << 31) {
            let by_division = n > 1 && (2..=u32::isqrt(n)).all(|d| n % d != 0);
            assert_eq!(is_prime(n), by_division, "{n}");
        }
    }

    #[test]
    fn twelve_primes_lie_within_a_quarter_bit_of_two_to_the_25_at_degree_two_to_the_16() {
        assert_eq!(between(16, 2f64.powf(24.75) as u32, 2f64.powf(25.25) as u32).count(), 12);
    }
}
