//! Evaluates Chebyshev series on many numbers at once.
//!
//! The even and the odd terms are series in `y = T_2(x)`, each evaluated by Clenshaw's recurrence. The noise in `y` is
//! the noise that matters most, since near `x = 0` everything above is steep in it.

use pulp::{Simd, WithSimd};

use super::noise::Draws;
use crate::stage::Polynomial;

/// The vectors that go through the recurrence together: independent chains, which nearly fit sixteen registers.
const VECTORS: usize = 6;

/// The most numbers in so many vectors.
const WIDEST_BLOCK: usize = 8 * VECTORS;

/// Replaces each number of a batch with its channel's polynomial there, with noise of this deviation in `y`.
pub(super) fn evaluate(polynomial: &Polynomial, batch: &mut [f64], lanes: usize, noise: f64, draws: &mut Draws) {
    pulp::Arch::new().dispatch(Evaluation { polynomial, batch, lanes, noise, draws });
}

struct Evaluation<'a> {
    polynomial: &'a Polynomial,
    batch: &'a mut [f64],
    lanes: usize,
    noise: f64,
    draws: &'a mut Draws,
}

impl WithSimd for Evaluation<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { polynomial: Polynomial { channels, series, .. }, batch, lanes, noise, draws } = self;
        let width = VECTORS * size_of::<S::f64s>() / size_of::<f64>();
        let run = if channels.as_uniform().is_some() { batch.len() } else { channels.extent().stride * lanes };
        let lengths: Vec<[usize; 2]> = series.iter().map(|series| lengths(series)).collect();
        let mut unused: &[f64] = &[];
        let mut rest = batch;
        for alike in channels.values().chunk_by(|a, b| a == b).collect::<Vec<_>>().iter().cycle() {
            let Some(run) = rest.split_off_mut(..run * alike.len()).filter(|run| !run.is_empty()) else { break };
            let channel = alike[0];
            let series = &series[channel as usize];
            let lengths = lengths[channel as usize];
            for numbers in run.chunks_mut(width) {
                if unused.len() < WIDEST_BLOCK {
                    unused = draws.run();
                }
                let mut x = [0.0; WIDEST_BLOCK];
                x[..numbers.len()].copy_from_slice(numbers);
                let mut twice_y = [0.0; WIDEST_BLOCK];
                for index in 0..width {
                    twice_y[index] = 4.0 * x[index] * x[index] - 2.0 + 2.0 * noise * unused[index];
                }
                unused = &unused[width..];
                block(simd, series, lengths, S::as_mut_simd_f64s(&mut x).0, S::as_simd_f64s(&twice_y).0);
                numbers.copy_from_slice(&x[..numbers.len()]);
            }
        }
    }
}

/// Replaces the first [`VECTORS`] of `x`. The even and the odd terms end at `lengths`.
#[inline(always)]
fn block<S: Simd>(simd: S, series: &[f64], lengths: [usize; 2], x: &mut [S::f64s], twice_y: &[S::f64s]) {
    let twice_y = &twice_y[..VECTORS];
    let [even, even_before] = recurrence(simd, &series[..lengths[0]], twice_y);
    let [odd, odd_before] = recurrence(simd, &series[1..lengths[1].min(series.len())], twice_y);
    for v in 0..VECTORS {
        let even = simd.mul_add_e_f64s(simd.mul_f64s(simd.splat_f64s(-0.5), twice_y[v]), even_before[v], even[v]);
        x[v] = simd.mul_add_e_f64s(x[v], simd.sub_f64s(odd[v], odd_before[v]), even);
    }
}

/// The last two values of the recurrence over every second term, the last of which is one of them.
#[inline(always)]
fn recurrence<S: Simd>(simd: S, terms: &[f64], twice_y: &[S::f64s]) -> [[S::f64s; VECTORS]; 2] {
    let [mut now, mut before] = [[simd.splat_f64s(0.0); VECTORS]; 2];
    for &term in terms.iter().rev().step_by(2) {
        for v in 0..VECTORS {
            let rest = simd.sub_f64s(simd.splat_f64s(term), before[v]);
            before[v] = now[v];
            now[v] = simd.mul_add_e_f64s(twice_y[v], now[v], rest);
        }
    }
    [now, before]
}

/// The length of a series up to its last even term that is not zero, and up to its last such odd one.
fn lengths(series: &[f64]) -> [usize; 2] {
    [0, 1].map(|parity| (parity..series.len()).step_by(2).rfind(|&term| series[term] != 0.0).unwrap_or(parity) + 1)
}

#[cfg(test)]
mod tests {
    use comte_graph::{Extent, Interval};
    use comte_math::chebyshev;

    use super::*;
    use crate::testing::{assert_close, random_values};

    #[test]
    fn each_channel_gets_its_own_series() {
        let mut rng = fastrand::Rng::with_seed(1);
        for terms in [2, 7, 64] {
            let series = vec![random_values(&mut rng, terms), random_values(&mut rng, terms)];
            let polynomial = Polynomial::new(Extent { stride: 7, length: 2 }, series.clone(), vec![Interval::ALL; 2]);
            let mut batch = random_values(&mut rng, 2 * 28);
            let expected: Vec<f64> = (0..56).map(|at| chebyshev::evaluate(&series[at / 14 % 2], batch[at])).collect();
            evaluate(&polynomial, &mut batch, 2, 0.0, &mut Draws(rng.fork()));
            assert_close(&batch, &expected, 1e-11, 1);
        }
    }
}
