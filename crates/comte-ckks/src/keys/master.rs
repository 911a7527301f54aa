//! Master keys, from which a server derives all others (Lee, Lee, Kim and No, "Hierarchical Galois Key Management
//! Systems for Privacy Preserving AIaaS with Homomorphic Encryption", 2023).
//!
//! A master key is a switching key one storey up. Its window T is the whole chain and the first auxiliary primes, and
//! its P is the auxiliary primes that follow. This module decides that shape, and which keys can be derived under it.

use std::sync::Arc;

use comte_math::Galois;
use comte_math::chain::Window;

use super::{Gadget, KeyKind, KeySpec};
use crate::parameters::{Description, MAX_AUXILIARY, Noise, require, unused_primes};
use crate::{Error, Parameters, Result};

/// A key is derived modulo this many more bits than it has, and then rescaled. That divides away the noise of a thousand
/// steps, and leaves the error of one rounding.
pub(super) const WORKING_MARGIN_BITS: f64 = 14.0;

/// The fewest auxiliary primes in T: one for the margin, and two for a P that is well above a digit.
const LEAST_WINDOW_AUXILIARY: usize = 3;

/// A derived key's error is a product with the secret, whose tails are heavier than a fresh error's.
const TAIL_BITS: f64 = 1.0;

/// The most of a bootstrap's noise that derived keys may cause. It adds 3 % to the deviation.
const RAISE_NOISE_SHARE: f64 = 0.25;

/// A larger T makes key switches faster and master keys larger. Twice their size must save 2^this of the work of the
/// highest switches, which are a third to a half of a program's.
const SIZE_PRICE: f64 = 0.25;

/// The rotations that master keys make, as steps, and whether each also conjugates. They are part of the file format.
///
/// They generate every automorphism, each in at most about `4 N^(1/3)` steps. The middle one goes backwards, because
/// short rotations to either side are the most common.
pub(super) fn generators(log_degree: u32) -> [(i64, bool); 3] {
    let slot_bits = log_degree - 1;
    [(1, false), (-(1 << (slot_bits / 3)), false), (1 << (2 * slot_bits / 3), true)]
}

pub(super) fn automorphism((steps, conjugates): (i64, bool), log_degree: u32) -> Galois {
    let rotation = Galois::rotation(steps, log_degree);
    if conjugates { rotation.then(Galois::conjugation(log_degree), log_degree) } else { rotation }
}

/// The bits by which P must exceed a digit for a derived key, beyond what a fresh key needs.
pub(super) fn headroom_bits(log_degree: u32) -> f64 {
    Noise::derived_key_growth(log_degree).log2() + TAIL_BITS
}

impl Parameters {
    /// The master keys, if these parameters leave room for them.
    pub fn master_keys(&self) -> Option<Vec<KeySpec>> {
        let gadget = self.description().master.as_ref()?;
        let log_degree = self.log_degree();
        let rotations = generators(log_degree).map(|generator| automorphism(generator, log_degree).exponent());
        let kinds = [KeyKind::MasterRelinearization].into_iter().chain(rotations.map(KeyKind::MasterAutomorphism));
        let mut specs: Vec<KeySpec> = kinds.map(|kind| KeySpec { kind, gadget: gadget.clone() }).collect();
        for kind in [KeyKind::ToSparse, KeyKind::MasterFromSparse] {
            let gadget = self.recipe().and_then(|recipe| recipe.gadget(self, kind));
            specs.extend(gadget.map(|gadget| KeySpec { kind, gadget }));
        }
        Some(specs)
    }

    /// Whether their master keys give this key, with no more noise than a fresh one causes.
    pub fn can_derive(&self, key: &KeySpec) -> bool {
        let Some(most_bits) = self.derivable_bits() else { return false };
        match key.kind {
            KeyKind::Relinearization | KeyKind::Automorphism(_) => {
                let room = Gadget::digit_room(self, key.gadget.auxiliary, true);
                key.modulus_bits(self) <= most_bits && key.gadget.digits().all(|digit| self.key_bits(digit, 0) <= room)
            }
            kind => !kind.is_master(),
        }
    }

    /// The largest log2(PQ) of a derived key, if they leave room for master keys.
    pub(super) fn derivable_bits(&self) -> Option<f64> {
        let gadget = self.description().master.as_ref()?;
        Some(self.key_bits(gadget.window(), 0) - WORKING_MARGIN_BITS)
    }

    /// The same chain with room for master keys. [`Gadget::best`] then keeps to keys that can be derived.
    pub fn with_room_for_master_keys(&self) -> Result<Arc<Self>> {
        let mut description = self.description().clone();
        // A P longer than the chain gains nothing, and nor does a master key's P longer than its window.
        let useful = (3 * self.chain_primes().limbs()).min(MAX_AUXILIARY);
        description.auxiliary = unused_primes(self.log_degree(), self.chain()).take(useful).collect();
        if let Some(recipe) = &mut description.bootstrap {
            while !recipe.bears_derived_keys(self) {
                recipe.raise_auxiliary += 1;
            }
        }
        let widened = Self::new(description)?;
        let gadget = widened.best_master_gadget().ok_or_else(|| {
            Error::Parameters(format!("N = 2^{} leaves no room for master keys beside the chain", self.log_degree()))
        })?;
        Self::new(Description { master: Some(gadget), ..widened.description().clone() })
    }

    /// Shares the auxiliary primes that security allows between T and the master keys' own P.
    fn best_master_gadget(&self) -> Option<Gadget> {
        let chain = self.chain_primes();
        let counts = 1..=self.description().auxiliary.len();
        let secure = counts.take_while(|&count| self.key_bits(chain, count) <= self.modulus_limit()).last()?;
        let highest = self.window(self.chain().highest());
        let priced = (self.least_window_auxiliary()..secure).filter_map(|in_window| {
            let window = Window { start: chain.start, end: self.auxiliary(in_window).end };
            let gadgets = (1..=secure - in_window).map(|auxiliary| master_gadget(self, window, auxiliary));
            let smallest = gadgets.min_by_key(Gadget::stored_limbs)?;
            let limit = self.key_bits(window, 0) - WORKING_MARGIN_BITS;
            let work = Gadget::cheapest(self, highest, limit, true)?.work();
            Some((work * (smallest.stored_limbs() as f64).powf(SIZE_PRICE), smallest))
        });
        priced.min_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(_, gadget)| gadget)
    }

    /// T must also hold the master key from the sparse secret.
    fn least_window_auxiliary(&self) -> usize {
        self.recipe().map_or(0, |recipe| recipe.raise_auxiliary + 1).max(LEAST_WINDOW_AUXILIARY)
    }

    /// Checks the room that a description claims, once all else in it is valid.
    pub(crate) fn validate_master_keys(&self) -> Result<()> {
        let Some(specs) = self.master_keys() else { return Ok(()) };
        specs.iter().try_for_each(|spec| spec.validate(self))?;
        let gadget = &specs[0].gadget;
        let room = master_digit_room(self, gadget.window(), gadget.auxiliary);
        let holds = gadget.window().start == 0
            && gadget.window().end >= self.auxiliary(self.least_window_auxiliary()).end
            && gadget.digits().all(|digit| self.key_bits(digit, 0) <= room)
            && self.window(self.chain().highest()).end == self.chain_primes().end
            && self.recipe().is_none_or(|recipe| recipe.bears_derived_keys(self));
        require(holds, || "their master keys would not give precise keys".into())
    }
}

impl crate::bootstrap::Recipe {
    /// Whether its keys from the sparse secret may be derived ones.
    fn bears_derived_keys(&self, parameters: &Parameters) -> bool {
        let derived = Noise::derived_key_growth(parameters.log_degree()) * self.raise_noise(parameters);
        derived <= RAISE_NOISE_SHARE * self.noise(parameters)
    }
}

fn master_gadget(parameters: &Parameters, window: Window, auxiliary: usize) -> Gadget {
    Gadget::packed(parameters, window, auxiliary, master_digit_room(parameters, window, auxiliary))
}

/// A master key's digit may be as large as its P, since the working margin takes the noise. Auxiliary primes descend, so
/// one more bit lets a digit have as many of them as P has.
fn master_digit_room(parameters: &Parameters, window: Window, auxiliary: usize) -> f64 {
    parameters.key_bits(Gadget::whole(window, auxiliary).auxiliary_primes(parameters), 0) + 1.0
}
