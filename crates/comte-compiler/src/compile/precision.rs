//! Finds the cheapest scale and bootstrap under which noise keeps the error within the target.
//!
//! There are three sources of error, each with its own remedy: rounding (a larger scale), the bootstrap's noise (more
//! precision) and the curvature of its sine (a larger ratio). Each is simulated alone on a few samples, and shrinks by
//! a known law as its remedy is applied. A setting that looks good enough is then tried in full.

use comte_ckks::bootstrap::BootstrapRequest;

use super::Search;
use super::parameters::{Candidate, Chooser};
use super::trial::Errors;
use crate::error::Result;
use crate::lower::Lowered;
use crate::simulate::{Noise, Source};

/// The bits of each source's remedy, in the order of [`Source::ALL`]: the least, the step, and the most.
const FIRST: [u32; 3] = [30, 8, 4];
const STEP: [u32; 3] = [5, 1, 1];
const LAST: [u32; 3] = [50, 24, 15];

/// The bits by which each bit of a remedy shrinks its source's error.
const GAIN: [f64; 3] = [1.0, 1.0, 2.0];

/// A bootstrap's precision stays this many bits below the scale, or rounding would swamp it.
const ROUNDING_BITS: u32 = 16;

impl Search<'_> {
    /// `approximation` is the share of the target that the approximations take. Returns the errors to expect as well.
    pub(super) fn precision(
        &self,
        lowered: &Lowered,
        approximation: f64,
        key_budget: f64,
    ) -> Result<(Candidate, Vec<f64>)> {
        let mut chooser = Chooser::new(&lowered.steps, self.options, key_budget);
        // Where the approximations alone miss the target, noise may add a little to their error.
        let allowed = (approximation / super::APPROXIMATION_SHARE).clamp(1.0, self.lenience());
        let room = (allowed * allowed - approximation * approximation).sqrt();
        // The sources seldom peak together. But a quick measure misses the few inputs to which a network is sensitive.
        let hope = if self.trial.fitted_to_samples { 1.0 } else { 1.5 };
        let mut closest: Option<(Candidate, Errors, f64)> = None;
        let mut bits = FIRST;
        loop {
            let bootstrap = BootstrapRequest { precision_bits: bits[1], ratio_bits: Some(bits[2]) };
            let candidate = match chooser.best(bits[0], &bootstrap) {
                Ok(candidate) => candidate,
                Err(error) if closest.is_none() => return Err(error),
                Err(_) if bits[0] < LAST[0] => {
                    bits[0] += STEP[0];
                    continue;
                }
                Err(_) => break,
            };
            let noise =
                |sources: &[Source]| Noise::new(&candidate.steps, &candidate.layouts, &candidate.parameters, sources);
            let parts = self.trial.disturbances(lowered, &candidate.steps, Source::ALL.map(|source| noise(&[source])));
            let hopeful = parts.iter().map(|part| part * part).sum::<f64>().sqrt() <= hope * room;
            let next = improved(bits, parts, room, hopeful);
            let errors = match hopeful || next.is_none() {
                true => self.trial.measure(lowered, &candidate.steps, &noise(&Source::ALL)),
                false => Ok(self.trial.targets.iter().map(|target| target * parts.iter().sum::<f64>()).collect()),
            };
            let excess = self.trial.excess(&errors);
            if excess <= allowed && (hopeful || next.is_none()) {
                return Ok((candidate, errors?));
            }
            if closest.as_ref().is_none_or(|closest| excess <= closest.2) {
                closest = Some((candidate, errors, excess));
            }
            let Some(next) = next else { break };
            bits = next;
        }
        let (candidate, ..) = closest.expect("the first setting gave a candidate");
        let noise = Noise::new(&candidate.steps, &candidate.layouts, &candidate.parameters, &Source::ALL);
        let errors = self.trial.measure(lowered, &candidate.steps, &noise);
        if self.trial.excess(&errors) > self.lenience() {
            return Err(self.shortfall(errors, "the least noisy parameters"));
        }
        Ok((candidate, errors?))
    }
}

/// The next setting to try: the largest source is treated, again and again, until all should fit in `room`.
fn improved(mut bits: [u32; 3], mut parts: [f64; 3], room: f64, once: bool) -> Option<[u32; 3]> {
    let before = bits;
    // A source that drove a value out of its range is large, by an unknown amount.
    parts = parts.map(|part| if part.is_finite() { part } else { 8.0 * room });
    let treatable = |bits: &[u32; 3], parts: &[f64; 3]| {
        (0..3).filter(|&s| bits[s] < LAST[s] && parts[s] > 1e-3 * room).collect::<Vec<_>>()
    };
    while let Some(source) = treatable(&bits, &parts).into_iter().max_by(|&a, &b| parts[a].total_cmp(&parts[b])) {
        bits[source] += STEP[source];
        parts[source] /= (GAIN[source] * f64::from(STEP[source])).exp2();
        if bits[1] + ROUNDING_BITS > bits[0] {
            bits[0] += STEP[0];
            parts[0] /= f64::from(STEP[0]).exp2();
        }
        if once || parts.iter().map(|part| part * part).sum::<f64>().sqrt() <= room {
            break;
        }
    }
    (bits != before).then_some(bits)
}
