//! The shape of a hybrid key switch: digits and auxiliary primes, chosen for each level.
//!
//! Digits are fixed ranges of the inverted-terminal layout. Digit `j` of a key encrypts `P s'` on its own primes and
//! 0 on the others, so the key serves every window that it covers. A switch costs about
//! `(digits + 2)(limbs + auxiliary)` transforms, so a low level spends its unused modulus on fewer digits.

use comte_math::PrimeIndex;
use comte_math::chain::Window;
use serde::{Deserialize, Serialize};

use super::master;
use crate::parameters::Costs;
use crate::{Error, Parameters, Result};

/// How much further the digits stay below P when some of its primes are left out. A key's error is then a tenth of the
/// rounding's, and adds half a percent to the noise.
const TRIMMED_MARGIN_BITS: f64 = 5.0;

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

    /// The cheapest secure gadget for a window. If the parameters leave room for master keys, it can be derived.
    pub fn best(parameters: &Parameters, window: Window) -> Result<Self> {
        let smallest = parameters.key_bits(window, 1);
        parameters.security().check(parameters.log_degree(), smallest, false)?;
        let derivable = parameters.derivable_bits();
        let limit = derivable.unwrap_or_else(|| parameters.modulus_limit().max(smallest));
        Self::cheapest(parameters, window, limit, derivable.is_some())
            .ok_or_else(|| Error::Parameters("their master keys are too small for the chain".into()))
    }

    /// The gadget of least work whose modulus has at most `limit` bits.
    pub(super) fn cheapest(parameters: &Parameters, window: Window, limit: f64, is_derived: bool) -> Option<Self> {
        // One prime is hardly larger than a digit, which only a fresh key bears.
        let counts = 1 + usize::from(is_derived)..=parameters.description().auxiliary.len();
        let gadgets =
            counts.take_while(|&auxiliary| parameters.key_bits(window, auxiliary) <= limit).map(|auxiliary| {
                Self::packed(parameters, window, auxiliary, Self::digit_room(parameters, auxiliary, is_derived))
            });
        gadgets.min_by(|a, b| a.work().total_cmp(&b.work()))
    }

    /// The most bits of a digit: a few below P, which keeps the key's error near that of rounding.
    pub(super) fn digit_room(parameters: &Parameters, auxiliary: usize, is_derived: bool) -> f64 {
        let headroom = if is_derived { master::headroom_bits(parameters.log_degree()) } else { 0.0 };
        parameters.key_bits(parameters.auxiliary(auxiliary), 0) - 0.6 * auxiliary.min(5) as f64 - headroom
    }

    /// The fewest digits of at most `room` bits.
    pub(super) fn packed(parameters: &Parameters, window: Window, auxiliary: usize, room: f64) -> Self {
        let bits = |prime: PrimeIndex| parameters.ring().modulus(prime).bits();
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

    /// How many of its auxiliary primes keep the key's error negligible, in a result that is then divided by `divisor`.
    pub(crate) fn auxiliary_needed(&self, parameters: &Parameters, divisor: f64) -> usize {
        let largest_digit = self.digits().map(|digit| parameters.key_bits(digit, 0)).fold(0.0, f64::max);
        let needed = largest_digit + TRIMMED_MARGIN_BITS - divisor.log2();
        let is_derived = parameters.derivable_bits().is_some();
        let suffices = |&count: &usize| Self::digit_room(parameters, count, is_derived) >= needed;
        (1..self.auxiliary).find(suffices).unwrap_or(self.auxiliary)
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
        self.window().primes().chain(self.auxiliary_primes(parameters).primes()).collect()
    }

    /// The primes of P: the first auxiliary ones that its window leaves. Only a master key's window takes any.
    pub(crate) fn auxiliary_primes(&self, parameters: &Parameters) -> Window {
        let start = parameters.chain_primes().end.max(self.window().end);
        Window { start, end: start + self.auxiliary as u16 }
    }

    /// The limbs of one half of a key.
    pub(super) fn stored_limbs(&self) -> usize {
        self.digits().len() * (self.window().limbs() + self.auxiliary)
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
