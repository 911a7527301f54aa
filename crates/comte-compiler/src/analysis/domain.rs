//! The interval on which a function is approximated.

use comte_graph::{Function, Interval};

/// The share of its radius by which a function's interval exceeds its argument's range, for noise and earlier errors.
const SLACK: f64 = 1.0 / 64.0;

/// The same as a share of each end, for an argument of one sign.
const RATIO_SLACK: f64 = 1.0 / 32.0;

/// The least slack, as a share of the range's size.
const LEAST_SLACK: f64 = 1e-6;

/// A range whose radius is at most this share of its size is a constant. Its noise comes from the wider ranges before it,
/// so its slack is [`SLACK`] of its size, or of 1 if that is less.
const CONSTANT_RADIUS: f64 = 1e-12;

/// The most that a margin on a function's argument may multiply the size of its result.
const GROWTH: f64 = 32.0;

/// The interval on which to fit a function: as much of the range and its slack as the function behaves well on.
pub(super) fn domain(function: &Function, range: Interval, seen: Option<Interval>) -> Option<Interval> {
    let mut core = seen.map_or(range, |seen| seen.within(range));
    // Rounding can take a range that starts at zero slightly below it.
    if function.needs_positive() && core.low < 0.0 && core.low > -1e-9 * core.high {
        core.low = 0.0;
    }
    let size = function.image(core).magnitude();
    if !size.is_finite() {
        return None;
    }
    let magnitude = if range.magnitude() == 0.0 { 1.0 } else { range.magnitude() };
    let is_constant = range.radius() <= CONSTANT_RADIUS * range.magnitude();
    let least_slack = (LEAST_SLACK * magnitude).max(if is_constant { SLACK * magnitude.min(1.0) } else { 0.0 });
    let mut wanted = range.widened((SLACK * range.radius()).max(least_slack));
    if function.has_pole() || function.needs_positive() {
        if core.low >= 0.0 {
            wanted.low = wanted.low.max(nearest_to_zero(range.low, core.low));
        } else {
            wanted.high = wanted.high.min(-nearest_to_zero(-range.high, -core.high));
        }
    } else if matches!(function, Function::Exp | Function::Power(_) | Function::Custom(..)) {
        let [low, high] =
            [(core.low, wanted.low), (core.high, wanted.high)].map(|(from, to)| reach(function, from, to, size));
        wanted = Interval::new(low, high);
    }
    (wanted.radius() > 0.0).then_some(wanted)
}

/// The interval on which to fit an inverse whose argument's margins are ratios already.
pub(super) fn ratio_domain(range: Interval) -> Option<Interval> {
    let ends =
        [range.low, range.high].into_iter().flat_map(|end| [end / (1.0 + RATIO_SLACK), end * (1.0 + RATIO_SLACK)]);
    (range.low > 0.0 || range.high < 0.0).then(|| Interval::of(ends))
}

/// Towards a pole at zero, a margin is a ratio: an eighth of the range's end, or three quarters of the least value seen.
fn nearest_to_zero(range: f64, seen: f64) -> f64 {
    (0.875 * range).max(seen / 4.0)
}

/// How far a margin can go from `from` towards `to` before the function outgrows its size on the samples.
fn reach(function: &Function, from: f64, to: f64, size: f64) -> f64 {
    let mut ends = (0..16).map(|halvings| from + (to - from) * 0.5f64.powi(halvings));
    ends.find(|&end| function.image(Interval::of([from, end])).magnitude() <= GROWTH * size).unwrap_or(from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_functions_interval_has_slack_except_towards_its_pole() {
        assert_eq!(domain(&Function::Tanh, Interval::new(-64.0, 64.0), None), Some(Interval::new(-65.0, 65.0)));
        assert_eq!(domain(&Function::Log, Interval::new(1.0, 129.0), None), Some(Interval::new(0.875, 130.0)));
        assert_eq!(domain(&Function::Log, Interval::new(0.0, 1.0), None), None);
    }
}
