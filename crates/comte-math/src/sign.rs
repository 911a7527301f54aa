//! The sign function as a composition of minimax polynomials (Lee, Lee, No and Kim, 2021).
//!
//! Each stage is the odd polynomial nearest to 1 on `[gap, 1]`. Its values there lie within its error of 1, so the next
//! stage has a much wider gap. A few small stages reach what one polynomial would need thousands of terms for.

use crate::chebyshev;
use crate::fit::{bisect, minimax, summit};

/// The share of each stage's interval, at both ends, that is left free for noise.
const SLACK: f64 = 1.0 / 128.0;

/// Odd Chebyshev series to apply in order. All but the last stay within `[-1, 1]`.
#[derive(Clone, Debug)]
pub struct Composite {
    /// The series.
    pub stages: Vec<Vec<f64>>,
    /// The worst error, of whatever was asked for.
    pub error: f64,
}

impl Composite {
    /// Approximates sign(x) for `gap <= |x| <= 1`.
    pub fn sign(degrees: &[usize], mut gap: f64) -> Self {
        let mut composite = Self { stages: Vec::new(), error: 1.0 };
        for (stage, &degree) in degrees.iter().enumerate() {
            // A wider gap than this would leave errors below the arithmetic's own.
            let (mut series, error) = minimax(|_| 1.0, gap.min((21.0 / degree as f64).tanh()), degree);
            if stage + 1 < degrees.len() {
                let shrink = (1.0 - SLACK) / (1.0 + error);
                series.iter_mut().for_each(|coefficient| *coefficient *= shrink);
                gap = (1.0 - error) * shrink * (1.0 - SLACK);
            }
            composite.stages.push(series);
            composite.error = error;
        }
        composite
    }

    /// The sign for which `x sign(x)` is nearest to `|x|` on all of `[-1, 1]`.
    pub fn abs(degrees: &[usize]) -> Self {
        // Narrowing the gap lessens the error within it and adds to the error beyond it: balance the two.
        let errors = |log_gap: f64| {
            let sign = Self::sign(degrees, log_gap.exp2());
            let shortfall = |x: f64| x * (1.0 - sign.at(x));
            (shortfall(summit(shortfall, 0.0, log_gap.exp2())), sign)
        };
        let reach: f64 = degrees.iter().map(|&degree| (degree as f64).log2()).sum();
        let too_narrow = |log_gap: f64| matches!(errors(log_gap), (within, sign) if within < sign.error);
        let (within, sign) = errors(bisect(too_narrow, -reach, (8.0 - reach).min(-1.0)));
        Self { error: within.max(sign.error), ..sign }
    }

    /// Degrees that use `depth` levels well: stages of at most five levels, the larger ones last.
    pub fn degrees(depth: usize) -> Vec<usize> {
        let stages = depth.div_ceil(5);
        (0..stages).map(|stage| (1 << ((depth + stage) / stages)) - 1).collect()
    }

    /// The composition's value.
    pub fn at(&self, x: f64) -> f64 {
        self.stages.iter().fold(x, |x, series| chebyshev::evaluate(series, x))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn points() -> impl Iterator<Item = f64> {
        (0..=20_000).map(|i| (f64::from(i) / 2e4).powi(4))
    }

    #[test]
    fn the_papers_degrees_give_relu_thirteen_bits() {
        let sign = Composite::abs(&[15, 15, 27]);
        assert!(sign.error / 2.0 < 2f64.powf(-12.9), "{}", sign.error.log2());
        assert!(points().all(|x| (x * sign.at(x) - x).abs() < 1.01 * sign.error));
    }

    #[test]
    fn each_level_improves_the_sign_until_it_is_exact() {
        let gap = 2f64.powi(-10);
        let signs: Vec<Composite> = (9..=18).map(|depth| Composite::sign(&Composite::degrees(depth), gap)).collect();
        assert!(signs.windows(2).all(|pair| pair[1].error < pair[0].error.max(1e-9)));
        for sign in &signs {
            assert!(points().filter(|&x| x >= gap).all(|x| (sign.at(x) - 1.0).abs() < 1.01 * sign.error + 1e-12));
            assert!(points().all(|x| sign.at(x).abs() < 1.0 + 1.01 * sign.error + 1e-12));
        }
        assert!(signs[9].error < 1e-9);
    }
}
