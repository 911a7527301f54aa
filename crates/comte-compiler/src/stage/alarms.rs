//! What a server computes beside the results, so that a client without the model can tell when they are wrong.
//!
//! A *range alarm* adds up squares. For a polynomial it takes `T_k(x)`, the highest power that the evaluation forms anyway:
//! that stays within 1 on the interval, and outside it grows as the polynomial's error does. Beyond the end of an inverse's
//! interval that error grows slowly, so programs with normalisations double `k` once or twice more. For a bootstrap it takes a
//! power of the input over its limit. The *counter* adds up `1 - s^2` for the sign `s` in each comparison, which is near zero only where that is decided.

use comte_ckks::Level;
use comte_math::chebyshev;

use super::{Polynomial, Scheduled, StepId};

/// The levels that the counter needs of a sign: one to square it, and one to clear the empty slots.
pub(crate) const COUNTER_LEVELS: usize = 2;

/// With one, a polynomial whose error is 30 times its usual one outweighs a thousand other terms of an alarm; with two, one whose
/// error is 4 times that. Each also doubles the alarm's response to imaginary noise.
pub(crate) const MOST_DOUBLINGS: usize = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Alarms {
    /// The polynomials and the bootstraps whose arguments may leave their ranges, in order.
    pub watched: Vec<StepId>,
    /// How many of their ciphertexts one range alarm takes, before the next one starts.
    pub terms: usize,
    /// The comparisons in whose gaps values can fall.
    pub comparisons: Vec<Counted>,
    /// Whether the server counts those values. Simulation always does.
    pub has_counter: bool,
    /// How many of them the stated error allows for.
    pub allowance: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Counted {
    pub argument: StepId,
    /// An element of the argument that is nearer to zero than this is undecided.
    pub radius: f64,
    pub sign: StepId,
}

impl Scheduled {
    /// The counter's terms: the ciphertexts of all the signs. Each is divided by this, so that the sum stays within 1.
    pub fn counter_terms(&self) -> usize {
        self.alarms.comparisons.iter().map(|counted| self.layout(counted.sign).ciphertexts).sum()
    }
}

/// The `k` of the `T_k` that an alarm takes from a ciphertext whose series have this degree, and whose result has this level.
/// It needs one level to reach its exact scale, and another to be squared.
pub(crate) fn watched_power(polynomial: &Polynomial, degree: usize, level: Level) -> usize {
    let depth = chebyshev::depth(degree);
    1 << (depth - 1 + polynomial.doublings).min((depth + level.0).saturating_sub(2))
}
