//! The shape of a hybrid key switch: digits and auxiliary primes, chosen for each level.
//!
//! Digits are fixed ranges of the inverted-terminal layout. Digit `j` of a key encrypts `P s'` on its own primes and
//! 0 on the others, so the key serves every window that it covers. A switch costs about
//! `(digits + 2)(limbs + auxiliary)` transforms, so a low level spends its unused modulus on fewer digits.

use comte_math::PrimeIndex;
use comte_math::chain::Window;
use serde::{Deserialize, Serialize};

use crate::parameters::Costs;
use crate::{Parameters, Result, Security};

/// How a key cuts its window into digits, and the size of its P.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Gadget {
    /// Ascending prime indices: digit `j` runs from cut `j` up to cut `j + 1`.
    pub cuts: Vec<u16>,
    /// P is the product of this many auxiliary primes.
    pub auxiliary: usize,
}

impl Gadget {
    /// One digit over a whole window.
    pub fn whole(window: Window, auxiliary: usize) -> Self {
        Self { cuts: vec![window.start, window.end], auxiliary }
    }

    /// The cheapest secure gadget for a window.
    pub fn best(parameters: &Parameters, window: Window) -> Result<Self> {
        // Without a bound, follow that of N = 2^16, so that small rings exercise the same shapes.
        let imitated =
            || f64::from(Security::Bits128.modulus_limit(16).unwrap_or(0)).max(parameters.key_bits(window, 1));
        let limit = parameters.security().modulus_limit(parameters.log_degree()).map_or_else(imitated, f64::from);
        let smallest = parameters.key_bits(window, 1);
        parameters.security().check(parameters.log_degree(), smallest, false)?;
        let larger = (2..=parameters.description().auxiliary.len())
            .take_while(|&auxiliary| parameters.key_bits(window, auxiliary) <= limit)
            .map(|auxiliary| Self::packed(parameters, window, auxiliary));
        Ok(larger.fold(
            Self::packed(parameters, window, 1),
            |best, next| if next.work() < best.work() { next } else { best },
        ))
    }

    /// The fewest digits that stay a few bits below P, which keeps the key's error near that of rounding.
    fn packed(parameters: &Parameters, window: Window, auxiliary: usize) -> Self {
        let bits = |prime: PrimeIndex| parameters.ring().modulus(prime).bits();
        let room = parameters.auxiliary(auxiliary).primes().map(bits).sum::<f64>() - 0.6 * auxiliary.min(5) as f64;
        let (mut cuts, mut used, mut limbs) = (vec![], f64::INFINITY, 0);
        for prime in window.primes() {
            if used + bits(prime) > room || limbs == 32 {
                cuts.push(prime.0);
                (used, limbs) = (0.0, 0);
            }
            (used, limbs) = (used + bits(prime), limbs + 1);
        }
        cuts.push(window.end);
        Self { cuts, auxiliary }
    }

    /// The chain primes that it covers.
    pub fn window(&self) -> Window {
        Window { start: self.cuts[0], end: self.cuts[self.cuts.len() - 1] }
    }

    /// Each digit's primes.
    pub fn digits(&self) -> impl ExactSizeIterator<Item = Window> {
        self.cuts.windows(2).map(|pair| Window { start: pair[0], end: pair[1] })
    }

    /// Its window's primes and then those of P.
    pub fn primes(&self, parameters: &Parameters) -> Vec<PrimeIndex> {
        parameters.extended(self.window(), self.auxiliary)
    }

    /// The same digits, cut down to a window that it covers.
    pub fn restrict(&self, window: Window) -> Self {
        let inner = self.cuts.iter().copied().filter(|&cut| window.start < cut && cut < window.end);
        Self { cuts: [window.start].into_iter().chain(inner).chain([window.end]).collect(), auxiliary: self.auxiliary }
    }

    /// The estimated work of one switch over its whole window.
    pub(crate) fn work(&self) -> f64 {
        Costs::switching_work(self.window().limbs(), self.auxiliary, self.digits().len())
    }
}
