//! The noise that operations add: the standard deviation of one part (real or imaginary) of a slot.
//!
//! Coefficients of deviation `d` give each part the deviation `d sqrt(N/2)`. Noise that has been multiplied by the
//! secret has heavy tails: the worst of 2^15 slots is about 8 deviations.

use comte_math::{Level, Slots};

use super::Parameters;

/// The deviation of the centred binomial errors.
const ERROR_DEVIATION: f64 = 3.24;

/// Estimates of noise under one set of parameters.
#[derive(Clone, Copy)]
pub struct Noise<'a>(pub(super) &'a Parameters);

impl Noise<'_> {
    /// What rounding both halves of a ciphertext adds, before dividing by the scale.
    pub(crate) fn rounding(log_degree: u32) -> f64 {
        let degree = f64::from(log_degree).exp2();
        ((1.0 + degree * 2.0 / 3.0) / 12.0 * degree / 2.0).sqrt()
    }

    /// How many times a fresh key's error a derived key has, which is that of rounding both its halves.
    pub(crate) fn derived_key_growth(log_degree: u32) -> f64 {
        let in_a_slot = ERROR_DEVIATION * f64::from(log_degree - 1).exp2().sqrt();
        (Self::rounding(log_degree) / in_a_slot).max(1.0)
    }

    /// Added by a rescaling, with or without a key switch, and by public-key encryption.
    pub fn rescale(self) -> f64 {
        Self::rounding(self.0.log_degree()) / self.0.scale(Level::BASE).0
    }

    /// Added by a rotation or a conjugation, whose key's own error is not divided away by a rescaling.
    pub fn rotation(self) -> f64 {
        4.0 * self.rescale()
    }

    /// In a fresh secret-key encryption.
    pub fn encryption(self) -> f64 {
        ERROR_DEVIATION * (self.0.slots().count() as f64).sqrt() / self.0.scale(Level::BASE).0
    }

    /// The least to expect in the decryption of anything but a fresh secret-key encryption: that of one rescaling,
    /// averaged over the repeats of a vector of this period.
    pub fn least(self, period: Slots) -> f64 {
        let repeats = self.0.slots().count() / period.count();
        (self.rescale() / (repeats as f64).sqrt()).max(self.encryption())
    }

    /// In a plain vector of this period, from rounding its coefficients.
    pub fn encoding(self, period: Slots) -> f64 {
        (period.count() as f64 / 12.0).sqrt() / self.0.scale(Level::BASE).0
    }

    /// Added by a bootstrap with a bound of 1, in the slots where it is largest. It comes on top of the sine's
    /// curvature: see [`BootstrapRequest::ratio_bits`](crate::bootstrap::BootstrapRequest::ratio_bits).
    pub fn bootstrap(self) -> Option<f64> {
        self.0.recipe().map(|recipe| recipe.noise(self.0).hypot(2.0 * self.rescale()))
    }
}
