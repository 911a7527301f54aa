//! The prime chain of the 25-30 system (Choi, Kim and Ahn, 2026).
//!
//! There are two ordered lists: *main* primes near 2^30 and a few *terminal* primes near 2^25. A level is the first
//! `m` of one and the first `t` of the other, so that any multiple of five bits can lie between two levels. The lists
//! are laid out as `T(t-1) .. T0 Q0 .. Q(m-1)`, the *inverted-terminal layout*, in which each level is one window.

use serde::{Deserialize, Serialize};

use crate::{Level, PrimeIndex, Scale, primes};

/// The primes of one level: how many of each list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Counts {
    pub main: usize,
    pub terminal: usize,
}

impl Counts {
    /// The solution of `30 main + 25 terminal = bits` with the fewest terminal primes.
    pub fn for_bits(bits: u32) -> Option<Self> {
        let terminal = (0..6).find(|t| bits >= 25 * t && (bits - 25 * t).is_multiple_of(30))?;
        Some(Self { main: ((bits - 25 * terminal) / 30) as usize, terminal: terminal as usize })
    }
}

/// Consecutive primes of the inverted-terminal layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Window {
    pub start: u16,
    pub end: u16,
}

impl Window {
    /// Its primes, in order.
    pub fn primes(self) -> impl DoubleEndedIterator<Item = PrimeIndex> + Clone {
        (self.start..self.end).map(PrimeIndex)
    }

    /// How many primes it holds.
    pub fn limbs(self) -> usize {
        usize::from(self.end.saturating_sub(self.start))
    }

    /// Where a prime lies within it.
    pub fn position(self, prime: PrimeIndex) -> Option<usize> {
        (self.start..self.end).contains(&prime.0).then(|| usize::from(prime.0 - self.start))
    }

    /// Whether it holds every prime of `other`.
    pub fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The smallest window that covers both.
    pub fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// The primes of both, which may be none.
    pub fn intersection(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }
}

/// The largest size to aim for, which leaves the primes just below 2^31 to P.
const LARGEST_BITS: f64 = 30.9;

/// Why a chain cannot be made.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum ChainError {
    #[error("no level of {0} bits can be made of 25- and 30-bit primes; use steps that are multiples of 5 bits")]
    Unreachable(u32),
    #[error(
        "too few primes near 2^{bits:.0} are 1 modulo 2N at N = 2^{log_degree}; use a smaller N or a shorter chain"
    )]
    TooFewPrimes { bits: f64, log_degree: u32 },
    #[error("level {level} of the prime chain {reason}")]
    Level { level: usize, reason: &'static str },
}

/// One level to generate: its primes, and the bits that it adds to the level below.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Rung {
    pub counts: Counts,
    pub bits: f64,
}

impl Rung {
    /// The rungs for a base and steps that are multiples of five bits.
    pub fn ladder(base_bits: u32, steps: impl IntoIterator<Item = u32>) -> Result<Vec<Self>, ChainError> {
        let mut total = 0;
        let rung = |bits: u32| {
            total += bits;
            Ok(Self { counts: Counts::for_bits(total).ok_or(ChainError::Unreachable(total))?, bits: bits.into() })
        };
        std::iter::once(base_bits).chain(steps).map(rung).collect()
    }
}

/// Two lists of primes and the levels made of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Chain {
    /// The primes near 2^25.
    pub terminal: Vec<u32>,
    /// The primes near 2^30.
    pub main: Vec<u32>,
    /// The levels, from the base up.
    pub levels: Vec<Counts>,
}

impl Chain {
    /// Chooses primes for the rungs.
    ///
    /// Terminal primes are scarce, so they are taken as they come. Each count of main primes belongs to at most one
    /// of the levels that trade terminal primes, so the plentiful main primes can then correct every level's size,
    /// with no error carried upwards. The levels above those only add main primes.
    pub fn generate(log_degree: u32, rungs: &[Rung]) -> Result<Self, ChainError> {
        let mut taken = Vec::new();
        let mut take = |bits: f64| {
            let prime =
                primes::nearest(log_degree, bits, &taken).ok_or(ChainError::TooFewPrimes { bits, log_degree })?;
            taken.push(prime);
            Ok(prime)
        };
        let mut terminal = Vec::new();
        for count in 1..=rungs.iter().map(|rung| rung.counts.terminal).max().unwrap_or(0) {
            terminal.push(take(25.0 * count as f64 - bits_of(&terminal))?);
        }
        let changes_terminals = |index: usize| rungs[index].counts.terminal != rungs[index - 1].counts.terminal;
        let (cycling, nested) = rungs.split_at((1..rungs.len()).rfind(|&index| changes_terminals(index)).unwrap_or(0));
        let mut targets = Vec::new();
        let mut total = 0.0;
        for (index, rung) in cycling.iter().chain(nested.first()).enumerate() {
            let terminal_bits = bits_of(&terminal[..rung.counts.terminal]);
            total = if index == 0 && rung.counts.main == 0 { terminal_bits } else { total + rung.bits };
            targets.push((rung.counts.main, total - terminal_bits));
        }
        let mut wanted = targets.last().map_or(0.0, |target| target.1);
        targets.sort_by_key(|&(count, _)| count);
        let mut main = Vec::new();
        let mut reach = |main: &mut Vec<u32>, count: usize, bits: f64| {
            while main.len() < count {
                main.push(take(((bits - bits_of(main)) / (count - main.len()) as f64).min(LARGEST_BITS))?);
            }
            Ok(())
        };
        targets.into_iter().try_for_each(|(count, bits)| reach(&mut main, count, bits))?;
        let shared = main.len();
        for pair in nested.windows(2) {
            let (below, rung) = (pair[0].counts.main, pair[1]);
            // A lower level may have chosen some of these primes, and what they lack cannot be made up above.
            wanted = rung.bits
                + if below <= shared && nested[0].counts.main < shared { bits_of(&main[..below]) } else { wanted };
            reach(&mut main, rung.counts.main, wanted)?;
        }
        Ok(Self { terminal, main, levels: rungs.iter().map(|rung| rung.counts).collect() })
    }

    /// Checks that the levels exist and that each is 20 to 200 bits larger than the one below.
    pub fn validate(&self) -> Result<(), ChainError> {
        if self.levels.is_empty() {
            return Err(ChainError::Level { level: 0, reason: "is missing" });
        }
        let mut below = 0.0;
        for (level, counts) in self.levels.iter().enumerate() {
            if counts.main > self.main.len() || counts.terminal > self.terminal.len() {
                return Err(ChainError::Level { level, reason: "counts more primes than are listed" });
            }
            let bits = self.bits(self.window(Level(level)));
            if !(20.0..=200.0).contains(&(bits - below)) {
                return Err(ChainError::Level { level, reason: "does not add 20 to 200 bits to the one below" });
            }
            below = bits;
        }
        Ok(())
    }

    /// Every prime, in the inverted-terminal layout.
    pub fn layout(&self) -> impl Iterator<Item = u32> {
        self.terminal.iter().rev().chain(&self.main).copied()
    }

    /// The highest level.
    pub fn highest(&self) -> Level {
        Level(self.levels.len() - 1)
    }

    /// The primes of a level.
    pub fn window(&self, level: Level) -> Window {
        let (counts, middle) = (self.levels[level.0], self.terminal.len());
        Window { start: (middle - counts.terminal) as u16, end: (middle + counts.main) as u16 }
    }

    /// log2 of the product of a window's primes.
    pub fn bits(&self, window: Window) -> f64 {
        window.primes().map(|prime| self.value(prime).log2()).sum()
    }

    /// What rescaling from one level to another divides by.
    pub fn ratio(&self, from: Level, to: Level) -> f64 {
        let only = |a: Window, b: Window| -> f64 {
            a.primes().filter(|&prime| b.position(prime).is_none()).map(|prime| self.value(prime)).product()
        };
        only(self.window(from), self.window(to)) / only(self.window(to), self.window(from))
    }

    /// A scale for each level, such that a product at one level, times an integer, rescales exactly to the next.
    ///
    /// Going down, `s' = k s^2 / ratio` doubles a deviation, so the table is made going up, where it halves. `k` is 1
    /// unless a level is much larger than the nominal scale, as a bootstrap's are.
    pub fn scales(&self, nominal: Scale) -> Vec<Scale> {
        let mut scales = vec![nominal];
        for level in (1..self.levels.len()).map(Level) {
            let product = scales[level.0 - 1] * self.ratio(level, level - 1);
            scales.push(Scale((product.0 / (nominal * nominal).boost_towards(product)).sqrt()));
        }
        scales
    }

    fn value(&self, prime: PrimeIndex) -> f64 {
        let (index, middle) = (usize::from(prime.0), self.terminal.len());
        f64::from(if index < middle { self.terminal[middle - 1 - index] } else { self.main[index - middle] })
    }
}

fn bits_of(primes: &[u32]) -> f64 {
    primes.iter().map(|&prime| f64::from(prime).log2()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Ring;

    #[test]
    fn forty_bit_steps_cycle_through_the_terminal_primes() {
        let counts =
            Rung::ladder(50, [40; 5]).unwrap().into_iter().map(|rung| (rung.counts.main, rung.counts.terminal));
        assert_eq!(counts.collect::<Vec<_>>(), [(0, 2), (3, 0), (1, 4), (4, 2), (7, 0), (5, 4)]);
    }

    #[test]
    fn every_scale_stays_within_a_tenth_of_a_bit_in_every_ring() {
        for log_degree in 12..=17 {
            for (base, bits) in [(50, 30), (50, 35), (50, 40), (60, 45)] {
                let chain = Chain::generate(log_degree, &Rung::ladder(base, [bits; 36]).unwrap()).unwrap();
                chain.validate().unwrap();
                Ring::new(log_degree, &chain.layout().collect::<Vec<_>>()).unwrap();
                for scale in chain.scales(Scale::from_bits(bits.into())) {
                    assert!((scale.bits() - f64::from(bits)).abs() < 0.1, "2^{log_degree}: {}", scale.bits());
                }
            }
        }
    }

    #[test]
    fn running_out_of_small_primes_is_an_error_that_says_so() {
        let rung = Rung { counts: Counts { main: 0, terminal: 60 }, bits: 1500.0 };
        assert!(Chain::generate(17, &[rung]).unwrap_err().to_string().starts_with("too few primes near 2^2"));
    }
}
