//! Finds the cheapest scale and bootstrap under which noise keeps the error within the target.
//!
//! There are three sources of error, each with its own remedy: rounding (a larger scale), the bootstrap's noise (more
//! precision) and the curvature of its sine (a larger ratio). Each is simulated alone on a few samples, and shrinks by
//! a known law as its remedy is applied. A setting that looks good enough is then tried in full.

use std::sync::Arc;

use comte_ckks::Parameters;
use comte_ckks::bootstrap::BootstrapRequest;
use comte_graph::{Error, Result};
use rayon::prelude::*;

use super::parameters::{Candidate, Chooser};
use super::polynomials::{APPROXIMATION_SHARE, Approximated};
use super::study::Study;
use super::trial::{Errors, Noisy, Trial};
use crate::schedule::RESULT_ROOM;
use crate::simulate::{Noise, Source};
use crate::stage::{LoweredId, Scheduled};

/// The bits from one scale that the primes allow to the next.
const SCALE_STEP: u32 = 5;

/// A bootstrap's precision stays this many bits below the scale, or rounding would swamp it.
const ROUNDING_BITS: u32 = 16;

/// When a source pushed a value out of range, its error could not be measured. Assume this many times the budget, so
/// that it is reduced first.
const UNMEASURED: f64 = 8.0;

/// An error far above the budget has often been magnified, as when it flips a comparison, and will shrink faster than
/// its law says. No more than this many times the budget is remedied before it is measured again.
const MOST_BELIEVED: f64 = 64.0;

/// A source below this share of the budget is not worth reducing.
const NEGLIGIBLE: f64 = 1e-3;

/// The sources seldom peak together, so a setting is tried in full if they exceed the budget by no more than this. That
/// does not hold for a network: a quick measure misses the few inputs to which it is sensitive.
const PEAK_ALLOWANCE: f64 = 1.5;

/// A source whose instability is above this share of what is safe counts as that share of the budget.
const NOTABLE: f64 = 0.5;

/// A value that is carried without a bootstrap is a total, which gathers the rounding of every run. Where a scale allows,
/// it stays within the target for this many, even if each adds the same ciphertext and so the same noise.
const ACCUMULATED_RUNS: f64 = 1000.0;

/// A divisor is wide if the ends of its range are this ratio apart.
const WIDE_RATIO: f64 = 1024.0;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Setting {
    scale_bits: u32,
    bootstrap_bits: u32,
    ratio_bits: u32,
}

impl Setting {
    const CHEAPEST: Self = Self { scale_bits: 30, bootstrap_bits: 8, ratio_bits: 4 };

    /// Under anything cheaper, noise takes a [wide](WIDE_RATIO) divisor out of its interval, which leaves nothing to measure.
    const CHEAPEST_IF_WIDE: Self = Self { scale_bits: 35, bootstrap_bits: 12, ratio_bits: 5 };

    /// The next setting against a source, and the factor by which that shrinks its error.
    fn remedy(self, source: Source) -> Option<(Self, f64)> {
        match source {
            Source::Rounding if self.scale_bits < 50 => {
                Some((Self { scale_bits: self.scale_bits + SCALE_STEP, ..self }, f64::from(1 << SCALE_STEP)))
            }
            Source::Bootstrap if self.bootstrap_bits < 24 => {
                Some((Self { bootstrap_bits: self.bootstrap_bits + 1, ..self }, 2.0))
            }
            Source::Curvature if self.ratio_bits < 15 => Some((Self { ratio_bits: self.ratio_bits + 1, ..self }, 4.0)),
            _ => None,
        }
    }

    /// Applies the remedy for the largest source, at least once and until all should fit in `budget`. `parts` has the
    /// error from each of [`Source::ALL`]. `None` if nothing can be improved.
    fn improved(self, parts: [f64; 3], budget: f64) -> Option<Self> {
        let mut parts =
            parts.map(|part| if part.is_finite() { part.min(MOST_BELIEVED * budget) } else { UNMEASURED * budget });
        let mut setting = self;
        while setting == self || together(parts) > budget {
            let treatable = Source::ALL.into_iter().filter(|&source| parts[source as usize] > NEGLIGIBLE * budget);
            let treatable = treatable.filter(|&source| setting.remedy(source).is_some());
            let Some(source) = treatable.max_by(|&a, &b| parts[a as usize].total_cmp(&parts[b as usize])) else {
                break;
            };
            setting.treat(source, &mut parts);
            if setting.bootstrap_bits + ROUNDING_BITS > setting.scale_bits {
                setting.treat(Source::Rounding, &mut parts);
            }
        }
        (setting != self).then_some(setting)
    }

    /// The same, with a scale at most one step above another's. A network magnifies large noise, so one step often does the
    /// work of two.
    fn near(self, other: Self) -> Self {
        let scale_bits = self.scale_bits.min(other.scale_bits + SCALE_STEP);
        Self { scale_bits, bootstrap_bits: self.bootstrap_bits.min(scale_bits - ROUNDING_BITS), ..self }
    }

    fn treat(&mut self, source: Source, parts: &mut [f64; 3]) {
        if let Some((next, gain)) = self.remedy(source) {
            *self = next;
            parts[source as usize] /= gain;
        }
    }
}

fn together(parts: [f64; 3]) -> f64 {
    parts.iter().map(|part| part * part).sum::<f64>().sqrt()
}

/// Steps with everything decided.
pub(super) struct Decided {
    pub parameters: Arc<Parameters>,
    pub scheduled: Scheduled,
    pub origins: Vec<LoweredId>,
    /// Whether a value is carried without a bootstrap.
    has_a_total: bool,
}

impl Decided {
    fn new(candidate: &Candidate) -> Self {
        let (scheduled, origins) = candidate.schedule();
        Self { parameters: candidate.parameters.clone(), scheduled, origins, has_a_total: candidate.has_a_total() }
    }

    /// Whether a result that left its range might wrap around its modulus before decryption sees the overflow.
    pub fn may_wrap(&self) -> bool {
        let Scheduled { steps, results, result_levels, .. } = &self.scheduled;
        let mut results = results.iter().zip(result_levels);
        results.any(|(result, &level)| RESULT_ROOM * steps[result.0].tensor.bound > self.parameters.capacity(level))
    }

    pub fn noise(&self, sources: &[Source]) -> Noise {
        Noise::new(&self.scheduled, &self.parameters, sources)
    }

    fn noisy<'a>(&'a self, noise: &'a Noise) -> Noisy<'a> {
        Noisy { scheduled: &self.scheduled, origins: &self.origins, noise }
    }

    /// How near the imaginary part of some noise comes to making a polynomial diverge, as a share of what is safe.
    fn instability(&self, noise: &Noise, study: &Study, approximated: &Approximated) -> f64 {
        // A network's arguments stay within half of their intervals on the samples.
        noise.instability(&self.scheduled, !study.is_network()).max(approximated.strictness.share(noise, &self.origins))
    }

    fn measure(&self, trial: &Trial, approximated: &Approximated, stop_above: f64) -> Errors {
        let noise = self.noise(&Source::ALL);
        if self.instability(&noise, trial.study, approximated) > 1.0 {
            return Err(Error::Range("noise could make a polynomial diverge".into()));
        }
        trial.measure(&approximated.subject, Some(self.noisy(&noise)), stop_above)
    }
}

/// The steps under the cheapest setting that suffices, and the errors to expect.
pub(super) fn decide(trial: &Trial, approximated: &Approximated, mut chooser: Chooser) -> Result<(Decided, Vec<f64>)> {
    let lowering = &approximated.subject.lowering;
    // Where the approximations alone miss the target, noise may add a little to their error.
    let allowed = (approximated.excess / APPROXIMATION_SHARE).clamp(1.0, trial.goal.lenience);
    let budget = (allowed * allowed - approximated.excess.powi(2)).sqrt();
    let allowance = if trial.study.is_fitted() { 1.0 } else { PEAK_ALLOWANCE };
    let baseline = trial.baseline(lowering);
    let mut closest: Option<(Decided, f64)> = None;
    let first = if has_a_wide_divisor(trial.study) { Setting::CHEAPEST_IF_WIDE } else { Setting::CHEAPEST };
    let mut next = Some(Setting { scale_bits: first.scale_bits.max(trial.goal.least_scale_bits()), ..first });
    while let Some(setting) = next {
        let bootstrap =
            BootstrapRequest { precision_bits: setting.bootstrap_bits, ratio_bits: Some(setting.ratio_bits) };
        let decided = match chooser.best(setting.scale_bits, &bootstrap) {
            Ok(candidate) => Decided::new(&candidate),
            Err(error) if closest.is_none() => return Err(error),
            Err(_) => {
                next = setting.remedy(Source::Rounding).map(|(larger, _)| larger);
                continue;
            }
        };
        let parts = Source::ALL.par_iter().map(|&source| {
            let noise = decided.noise(&[source]);
            let instability = Some(decided.instability(&noise, trial.study, approximated))
                .filter(|&share| share > NOTABLE)
                .unwrap_or(0.0);
            trial.disturbance(lowering, &baseline, decided.noisy(&noise)).max(instability * budget)
        });
        let mut parts: [f64; 3] = parts.collect::<Vec<_>>().try_into().expect("there are three sources");
        if decided.has_a_total {
            parts[Source::Rounding as usize] *= ACCUMULATED_RUNS;
        }
        let is_promising = together(parts) <= allowance * budget;
        let ratio_bits = decided.parameters.recipe().map_or(setting.ratio_bits, |recipe| recipe.ratio_bits);
        next =
            Setting { ratio_bits, ..setting }.improved(parts, if is_promising { allowance * budget } else { budget });
        next = next.filter(|_| chooser.has_a_choice());
        if trial.study.is_network() {
            next = next.map(|next| next.near(setting));
        }
        let mut excess = parts.iter().sum();
        if is_promising || next.is_none() {
            let errors = decided.measure(trial, approximated, if next.is_some() { allowed } else { f64::INFINITY });
            excess = trial.excess(&errors);
            if excess <= allowed {
                tracing::debug!(?setting, ?parts, excess, "chose a precision");
                return Ok((decided, errors?));
            }
        }
        tracing::debug!(?setting, ?parts, excess, "too noisy");
        if closest.as_ref().is_none_or(|&(_, least)| excess <= least) {
            closest = Some((decided, excess));
        }
    }
    let (decided, _) = closest.expect("the first setting gave a candidate");
    let errors = decided.measure(trial, approximated, f64::INFINITY);
    if trial.excess(&errors) > trial.goal.lenience {
        let best = if chooser.has_a_choice() { "the least noisy parameters" } else { "the given parameters" };
        return Err(trial.shortfall(errors, best));
    }
    Ok((decided, errors?))
}

fn has_a_wide_divisor(Study { primitives, ranges, .. }: &Study) -> bool {
    let mut classes = primitives.divisors().flat_map(|(divisor, _)| ranges.classes(divisor).values());
    classes.any(|range| range.low > 0.0 && range.high > WIDE_RATIO * range.low)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_source_gets_as_much_of_its_remedy_as_it_needs() {
        let improved = |parts| Setting::CHEAPEST.improved(parts, 1.0);
        assert_eq!(improved([0.0, 7.0, 0.1]), Some(Setting { bootstrap_bits: 11, ..Setting::CHEAPEST }));
        assert_eq!(improved([3.0, 0.0, 9.0]), Some(Setting { scale_bits: 35, bootstrap_bits: 8, ratio_bits: 6 }));
        assert_eq!(improved([0.0, 5000.0, 0.0]), Some(Setting { bootstrap_bits: 14, ..Setting::CHEAPEST }));
        assert_eq!(improved([0.0; 3]), None);
    }
}
