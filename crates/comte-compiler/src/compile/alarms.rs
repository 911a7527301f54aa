//! Decides what the server watches, and what the client accepts. `stage::alarms` describes the method.

use comte_ckks::Level;

use super::precision::Decided;
use super::study::Study;
use crate::analysis::GUARD;
use crate::lower::{Lowering, Sign};
use crate::program::{Alarm, GapWidth, Subject};
use crate::simulate::{Source, argument_limit};
use crate::stage::{Alarms, Counted, Kind, LoweredId, StepId, watched_power};

/// The noise of so many rescalings is taken to widen a polynomial's interval. Beyond them lies one slot in 10^14.
const NOISY_RESCALINGS: f64 = 6.0;

/// What a range alarm's limit has on top of its terms'.
const RANGE_SLACK: f64 = 0.1;

/// An alarm's limit takes at most this share of what the lowest modulus holds.
const CAPACITY_SHARE: f64 = 0.5;

/// A decided sign is taken to be off by up to so many times its polynomial's error, and so many deviations of its noise.
const SIGN_ERRORS: f64 = 2.0;
const SIGN_DEVIATIONS: f64 = 16.0;

/// Gives the steps their alarms, and returns the client's side of them. `errors` has the error of each comparison's
/// argument, in halves of its gap.
pub(super) fn install(
    study: &Study,
    lowering: &Lowering,
    decided: &mut Decided,
    errors: &[f64],
    allowance: usize,
) -> Vec<Alarm> {
    let is_wanted = !study.options.omits_alarms;
    let signs =
        study.comparisons.iter().zip(errors).filter(|(comparison, _)| study.ranges.gap(comparison.node).is_counted());
    let signs: Vec<(&Sign, f64)> = signs.map(|(comparison, &error)| (lowering.sign(comparison.node), error)).collect();
    let watched = if is_wanted { watched(lowering, decided) } else { Vec::new() };
    let limits: Vec<f64> = watched.iter().flat_map(|&step| term_limits(decided, step)).collect();
    let capacity = CAPACITY_SHARE * decided.parameters.capacity(Level::BASE);
    let terms = ((capacity / limits.iter().copied().fold(1.0, f64::max)) as usize).clamp(1, limits.len().max(1));
    let period = longest_period(decided, watched.iter().copied());
    let ranges = limits.chunks(terms).map(|limits| Alarm {
        period,
        limit: limits.iter().sum::<f64>() + RANGE_SLACK,
        subject: Subject::Ranges,
    });

    let comparisons: Vec<Counted> = signs.iter().map(|&(sign, error)| counted(decided, sign, error)).collect();
    let has_counter = is_wanted && !comparisons.is_empty();
    decided.scheduled.alarms = Alarms { watched, terms, comparisons, has_counter, allowance };
    ranges.chain(has_counter.then(|| counter(decided, signs.iter().map(|&(sign, _)| sign)))).collect()
}

/// The polynomials and the bootstraps that some accepted input might take out of range. A bootstrap that masks can only
/// be watched by its result, which is needless if a polynomial reads that.
fn watched(lowering: &Lowering, Decided { scheduled, origins, .. }: &Decided) -> Vec<StepId> {
    let may_leave_range = |step: StepId| lowering.meanings[origins[step.0].0].may_leave_range;
    let mut is_watched = vec![false; scheduled.steps.len()];
    for (index, step) in scheduled.steps.iter().enumerate() {
        match step.kind {
            Kind::Bootstrap { input, .. } => is_watched[index] = may_leave_range(input),
            Kind::Polynomial { input, .. } => {
                is_watched[index] = may_leave_range(input);
                is_watched[input.0] &= !matches!(scheduled.steps[input.0].kind, Kind::Bootstrap { masks: true, .. });
            }
            _ => {}
        }
    }
    (0..is_watched.len()).filter(|&index| is_watched[index]).map(StepId).collect()
}

/// For each ciphertext of a watched step, the most that it adds to an alarm while simulation would accept it.
fn term_limits(Decided { scheduled, parameters, .. }: &Decided, id: StepId) -> Vec<f64> {
    let step = &scheduled.steps[id.0];
    let layout = scheduled.layout(id);
    let Kind::Polynomial { polynomial, .. } = &step.kind else { return vec![1.0; layout.ciphertexts] };
    let argument = argument_limit(polynomial) + NOISY_RESCALINGS * parameters.noise().rescale();
    let powers = polynomial.sizes(layout).into_iter().map(|size| watched_power(polynomial, size.degree, step.level));
    powers.map(|power| (power as f64 * argument.acosh()).cosh().powi(2)).collect()
}

fn longest_period(decided: &Decided, steps: impl Iterator<Item = StepId>) -> usize {
    steps.map(|step| decided.scheduled.layout(step).period).max().unwrap_or(1)
}

/// An argument that is accurate enough for ties leaves them outside the radius. Any other may be wrong that far beyond
/// the gap.
fn counted(decided: &Decided, sign: &Sign, error: f64) -> Counted {
    let first = |origin: LoweredId| {
        StepId(decided.origins.iter().position(|&other| other == origin).expect("every step is scheduled"))
    };
    let halves = if error <= GUARD { 1.0 - (2.0 * error).min(GUARD) } else { 1.0 + error - GUARD };
    Counted { argument: first(sign.argument), radius: halves / sign.reach, sign: first(sign.step) }
}

/// Its limit is the mean of `1 - s^2` over its terms, when every sign is decided.
fn counter<'a>(decided: &Decided, signs: impl Iterator<Item = &'a Sign>) -> Alarm {
    let scheduled = &decided.scheduled;
    let noise = decided.noise(&Source::ALL);
    let unit = (scheduled.counter_terms() as f64).recip();
    let doubts = signs.zip(&scheduled.alarms.comparisons).map(|(sign, counted)| {
        let error = SIGN_ERRORS * sign.error + SIGN_DEVIATIONS * noise.steps[counted.sign.0].absolute;
        2.0 * error * scheduled.layout(counted.sign).ciphertexts as f64
    });
    Alarm {
        period: longest_period(decided, scheduled.alarms.comparisons.iter().map(|counted| counted.sign)),
        limit: unit * doubts.sum::<f64>() + SIGN_DEVIATIONS * decided.parameters.noise().rescale(),
        subject: Subject::Gaps { unit, allowance: scheduled.alarms.allowance },
    }
}

/// The gap of each comparison, widened by its argument's error. Those of one name are listed as one.
pub(super) fn gap_widths(study: &Study, errors: &[f64]) -> Vec<GapWidth> {
    let mut all: Vec<GapWidth> = Vec::new();
    for (comparison, error) in study.comparisons.iter().zip(errors) {
        let gap = study.ranges.gap(comparison.node);
        let halves = if gap.is_counted() { 2.0 + 2.0 * (error - GUARD).max(0.0) } else { 0.0 };
        let widths = comte_graph::Interval::of(gap.intervals.values().iter().map(|gap| halves * gap.radius()));
        let name = study.primitives[comparison.node].describe();
        match all.iter_mut().find(|known| known.name == name) {
            Some(known) => {
                (known.narrowest, known.widest) = (known.narrowest.min(widths.low), known.widest.max(widths.high))
            }
            None => all.push(GapWidth { name, narrowest: widths.low, widest: widths.high }),
        }
    }
    all
}
