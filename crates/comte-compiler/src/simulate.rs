//! Runs steps on plain numbers, with the same polynomials as under encryption and a model of its noise.

use std::f64::consts::TAU;
use std::sync::OnceLock;

use comte_ckks::Parameters;
use comte_ckks::bootstrap::Recipe;
use pulp::{Simd, WithSimd};

use crate::array::coordinates;
use crate::batch::{Batch, LANES, Lanes, add_scaled, as_pairs, as_pairs_mut, expiries, lanes, pairs};
use crate::error::Error;
use crate::pack::Layout;
use crate::report::Figure;
use crate::step::{Kind, Polynomial, Step, Steps, Term};

/// How many times its bound a result may be before decryption takes it for an overflow. Simulation holds every step to
/// this, which is well within the modulus of any level.
pub(crate) const OVERFLOW: f64 = 8.0;

/// A cause of error beyond the approximations.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    /// Encryption, rescaling and key switching.
    Rounding,
    Bootstrap,
    /// The bootstrap's sine, which is not quite a straight line.
    Curvature,
}

impl Source {
    pub const ALL: [Self; 3] = [Self::Rounding, Self::Bootstrap, Self::Curvature];
}

/// The noise in one simulation.
#[derive(Clone, Default)]
pub(crate) struct Noise {
    /// The deviation that each step adds to its result.
    deviations: Vec<f64>,
    rescale: f64,
    recipe: Option<Recipe>,
}

impl Noise {
    pub fn new(steps: &Steps, layouts: &[Layout], parameters: &Parameters, sources: &[Source]) -> Self {
        let model = parameters.noise();
        // Decryption averages the copies of a short vector, and with them whatever noise acted linearly.
        let steep = |step: &Step| matches!(&step.kind, Kind::Polynomial { polynomial, .. } if polynomial.degree() > 63 || polynomial.is_steep());
        let period = layouts.iter().map(|layout| layout.period).max().unwrap_or(1);
        let averaged = parameters.recipe().is_none() && !steps.list.iter().any(steep);
        let share = if averaged { (period as f64 / parameters.slots().count() as f64).sqrt() } else { 1.0 };
        let share = if sources.contains(&Source::Rounding) { share } else { 0.0 };
        let (rescale, rotation) = (share * model.rescale(), share * model.rotation());
        let variance = |Term { source, map, route }: &Term, to: &Layout| {
            let from = &layouts[steps.list[*source].layout];
            let spread = ((from.period / to.period).max(1) << route.copied.count_ones()) as f64;
            let moved =
                route.blocks.iter().flat_map(|block| &block.rotations).filter(|&&rotation| rotation != 0).count();
            let mut weights = 0.0;
            map.row(map.rows() / 2, |_, weight| weights += weight * weight);
            // An operand that is lowered is rescaled, and one that is rotated gets a key's noise.
            let switched = if moved > 0 || route.summed != 0 { rotation } else { rescale };
            let own = if route.whole { 0.0 } else { rescale * rescale * spread };
            own + rotation * rotation * (spread - 1.0)
                + switched * switched * weights * if route.summed != 0 { 2.0 } else { 1.0 }
        };
        let deviation = |step: &Step| match &step.kind {
            Kind::Input(_) => rescale,
            Kind::Linear { terms, .. } => {
                // Even where every term vanishes, the offset is rounded and the result may be lowered.
                terms.iter().map(|term| variance(term, &layouts[step.layout])).sum::<f64>().sqrt().max(rescale)
            }
            Kind::Multiply { factor, .. } => rescale * (2.0 + *factor as f64).sqrt(),
            Kind::Polynomial { polynomial, .. } => {
                // Noise in an early power of x reaches T_k magnified about k times.
                let gain =
                    |series: &Vec<f64>| series.iter().enumerate().map(|(k, c)| (c * k as f64).powi(2)).sum::<f64>();
                rescale
                    * (4.0 + polynomial.series.iter().map(gain).sum::<f64>() / (4 * polynomial.series.len()) as f64)
                        .sqrt()
            }
            Kind::Bootstrap(_) => {
                model.bootstrap().filter(|_| sources.contains(&Source::Bootstrap)).unwrap_or(0.0)
                    * step.bootstrap_bound()
            }
        };
        Self {
            deviations: steps.list.iter().map(deviation).collect(),
            rescale,
            recipe: parameters.recipe().filter(|_| sources.contains(&Source::Curvature)).cloned(),
        }
    }

    pub fn is_silent(&self) -> bool {
        self.recipe.is_none() && self.deviations.iter().all(|&deviation| deviation == 0.0)
    }
}

/// Noise of deviation 1. Most of it is a product with the secret key, which gives it the tails of a Laplace law.
struct Draws(fastrand::Rng);

impl Draws {
    const TABLE: usize = 1 << 13;

    /// An endless run of draws. It starts at a random place in a fixed table, which is far quicker than fresh draws.
    fn run(&mut self) -> impl Iterator<Item = &'static Lanes> {
        static TABLE: OnceLock<Batch> = OnceLock::new();
        let table = TABLE.get_or_init(|| {
            let mut rng = fastrand::Rng::with_seed(0);
            let mut draw = |_| (1.0 - rng.f64()).ln() * if rng.bool() { 1.0 } else { -1.0 } / 2f64.sqrt();
            (0..Self::TABLE).map(|_| std::array::from_fn(&mut draw)).collect()
        });
        std::iter::repeat_with(|| &table[self.0.usize(..Self::TABLE / 2)..]).flatten()
    }
}

/// The results for a batch, and for each sample the first step that left its range.
pub(crate) struct Outcome {
    pub results: Vec<Batch>,
    pub failures: [Option<Error>; LANES],
}

/// `amend` may change the value of each step but the bootstraps, which it does not count.
pub(crate) fn simulate(
    steps: &Steps,
    noise: &Noise,
    input: impl Fn(usize) -> Batch,
    seed: u64,
    amend: impl Fn(usize, &mut Batch),
) -> Outcome {
    let operands: Vec<Vec<usize>> =
        steps.list.iter().map(|step| step.operands().iter().map(|o| o.0).collect()).collect();
    let expiries = expiries(&operands, steps.results.iter().copied());
    let (mut draws, mut failures) = (Draws(fastrand::Rng::with_seed(seed)), [const { None }; LANES]);
    let (mut values, mut counted) = (Vec::<Batch>::with_capacity(steps.list.len()), 0);
    for (index, step) in steps.list.iter().enumerate() {
        let mut value = match &step.kind {
            Kind::Input(index) => input(*index),
            Kind::Linear { terms, offset } => {
                let mut sum: Batch = (0..step.size()).map(|e| [offset.at(e); LANES]).collect();
                terms.iter().for_each(|term| term.map.accumulate(&values[term.source], &mut sum));
                sum
            }
            Kind::Multiply { factor, operands: [a, b] } => {
                values[*a].iter().zip(&values[*b]).map(|(a, b)| lanes(|l| *factor as f64 * a[l] * b[l])).collect()
            }
            Kind::Polynomial { input, polynomial } => {
                // This far beyond the interval, the highest term has doubled.
                let limit = 1.0 + (polynomial.degree().max(8) as f64).powi(-2);
                check(&values[*input], limit, &mut failures, |element, value| {
                    let interval = polynomial.intervals[polynomial.channel(element)];
                    let (value, at) =
                        (Figure(interval.centre() + value * interval.radius()), coordinates(&step.shape, element));
                    format!(
                        "{} receives {value} at {at:?}, outside the range {interval} that it was compiled for",
                        step.name
                    )
                });
                Clenshaw::evaluate(polynomial, &values[*input], noise.rescale, &mut draws)
            }
            Kind::Bootstrap(input) => match &noise.recipe {
                Some(recipe) => distort(&values[*input], recipe, step.bootstrap_bound()),
                None => values[*input].clone(),
            },
        };
        if let Some(&deviation) = noise.deviations.get(index).filter(|&&deviation| deviation > 0.0) {
            value.iter_mut().zip(draws.run()).for_each(|(value, draw)| add_scaled(value, deviation, draw));
        }
        if !matches!(step.kind, Kind::Bootstrap(_)) {
            amend(counted, &mut value);
            counted += 1;
        }
        let bound = step.bound.max(1.0);
        let limit =
            if matches!(step.kind, Kind::Bootstrap(_)) { 1.25 * step.bootstrap_bound() } else { OVERFLOW * bound };
        check(&value, limit, &mut failures, |element, value| {
            let (times, at) = (Figure(value.abs() / bound), coordinates(&step.shape, element));
            format!("{} reaches {times} times the range that it was compiled for, at {at:?}", step.name)
        });
        values.push(value);
        expiries[index].iter().for_each(|&expired| values[expired] = Vec::new());
    }
    Outcome { results: steps.results.iter().map(|&result| values[result].clone()).collect(), failures }
}

/// Records, for each sample that has not failed yet, its first element beyond `limit`.
fn check(values: &[Lanes], limit: f64, failures: &mut [Option<Error>; LANES], describe: impl Fn(usize, f64) -> String) {
    if values.as_flattened().iter().fold(true, |within, value| within & (value.abs() <= limit)) {
        return;
    }
    for (lane, failure) in failures.iter_mut().enumerate().filter(|(_, failure)| failure.is_none()) {
        *failure = values.iter().position(|value| value[lane].abs() > limit || value[lane].is_nan()).map(|element| {
            let cause = describe(element, values[element][lane]);
            Error::Range(format!("{cause}; calibrate with samples like this one, or declare wider bounds"))
        });
    }
}

/// The bootstrap's sine, by its series: the argument is small.
fn distort(values: &[Lanes], recipe: &Recipe, bound: f64) -> Batch {
    let curvature = (TAU / (f64::from(recipe.ratio_bits).exp2() * bound)).powi(2);
    let sine = |x: f64, square: f64| x * (1.0 - square / 6.0 * (1.0 - square / 20.0 * (1.0 - square / 42.0)));
    values.iter().map(|x| lanes(|l| sine(x[l], curvature * x[l] * x[l]))).collect()
}

/// Evaluates the even and the odd terms as series in `y = T_2(x)`, by Clenshaw's recurrence. The noise in `y` is the
/// noise that matters most, since near `x = 0` everything above is steep in it.
struct Clenshaw<'a> {
    polynomial: &'a Polynomial,
    x: &'a [Lanes],
    /// `2y`, which the result replaces.
    twice_y: Batch,
}

impl<'a> Clenshaw<'a> {
    fn evaluate(polynomial: &'a Polynomial, x: &'a [Lanes], noise: f64, draws: &mut Draws) -> Batch {
        let twice_y =
            x.iter().zip(draws.run()).map(|(x, draw)| lanes(|l| 4.0 * x[l] * x[l] - 2.0 + 2.0 * noise * draw[l]));
        pulp::Arch::new().dispatch(Self { polynomial, x, twice_y: twice_y.collect() })
    }
}

impl WithSimd for Clenshaw<'_> {
    type Output = Batch;

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) -> Batch {
        let zeros = [simd.splat_f64s(0.0); 2];
        for (index, (y, x)) in as_pairs_mut::<S>(&mut self.twice_y).iter_mut().zip(as_pairs::<S>(self.x)).enumerate() {
            let (terms, last) = self.polynomial.series[self.polynomial.channel(index / pairs::<S>())].as_chunks::<2>();
            // By parity, then by vector.
            let mut now = [[simd.splat_f64s(last.first().copied().unwrap_or(0.0)); 2], zeros];
            let mut before = [zeros; 2];
            for terms in terms.iter().rev() {
                for parity in 0..2 {
                    for v in 0..2 {
                        let rest = simd.sub_f64s(simd.splat_f64s(terms[parity]), before[parity][v]);
                        (now[parity][v], before[parity][v]) =
                            (simd.mul_add_e_f64s(y[v], now[parity][v], rest), now[parity][v]);
                    }
                }
            }
            for v in 0..2 {
                let even = simd.mul_add_e_f64s(simd.mul_f64s(simd.splat_f64s(-0.5), y[v]), before[0][v], now[0][v]);
                y[v] = simd.mul_add_e_f64s(x[v], simd.sub_f64s(now[1][v], before[1][v]), even);
            }
        }
        self.twice_y
    }
}
