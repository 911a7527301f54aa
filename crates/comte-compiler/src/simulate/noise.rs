//! The noise that each step adds under encryption.

use std::f64::consts::SQRT_2;
use std::sync::OnceLock;

use comte_ckks::{Parameters, Slots};

use crate::contraction::{Contraction, Form};
use crate::layout::{Layout, Skewed};
use crate::map::{Kernel, Map, Matrix};
use crate::method::Method;
use crate::stage::{Kind, Polynomial, Scheduled, SplitRoute, Step, StepId, Term};
use crate::striped::Striped;

/// Above this degree a polynomial bends noise too much for it to average out.
const GENTLE_DEGREE: usize = 63;

/// The size of a typical slot, as a share of its step's bound.
const TYPICAL_SLOT: f64 = 0.5;

/// Factors that differ by more than this ratio are uneven.
const UNEVEN: f64 = 64.0;

/// How many times the variance of a route's rounding grows if it is paired.
const PAIRED_SPREAD: f64 = 8.0;

/// A polynomial diverges once its degree times an imaginary part is about 10. Noise of this deviation gets there in one slot of 10^9.
const SAFE_IMAGINARY: f64 = 2.0 / 3.0;

/// Up to this degree, noise that is too large leaves the interval before it makes a polynomial diverge, and simulation sees that.
const TAME_DEGREE: usize = 15;

/// How many times as fast as at zero a sign's stages oscillate near the end of their interval, which has a slack of 1/64.
const STEEPNESS_AT_ENDS: f64 = 4.0;

/// A cause of error beyond the approximations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    /// Encryption, rescaling, key switching and the encoding of weights.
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
    /// Empty for none.
    pub steps: Vec<StepNoise>,
    pub(super) rescale: f64,
    /// The base modulus over the message, if the bootstrap's sine is simulated.
    pub(super) ratio: Option<f64>,
}

/// The deviation that a step adds to each element.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct StepNoise {
    pub absolute: f64,
    /// As a share of the largest element, up to `most_relative` in all. This is the rounding of a small weight that
    /// multiplies a large partial sum.
    pub(super) relative: f64,
    pub(super) most_relative: f64,
}

impl Noise {
    pub fn new(scheduled: &Scheduled, parameters: &Parameters, sources: &[Source]) -> Self {
        let rounds = f64::from(sources.contains(&Source::Rounding));
        let noise = parameters.noise();
        let share = rounds * averaging(scheduled, parameters);
        let bootstrap = noise.bootstrap().filter(|_| sources.contains(&Source::Bootstrap)).unwrap_or(0.0);
        let model = Model {
            scheduled,
            rescale: share * noise.rescale(),
            rotation: share * noise.rotation(),
            encoding: rounds * noise.encoding(Slots::ONE),
            bootstrap,
        };
        let recipe = parameters.recipe().filter(|_| sources.contains(&Source::Curvature));
        Self {
            steps: model.steps(),
            rescale: model.rescale,
            ratio: recipe.map(|recipe| f64::from(recipe.ratio_bits).exp2()),
        }
    }

    /// How near the imaginary part of the noise comes to making a polynomial diverge, as a share of what is safe.
    ///
    /// Simulation has no imaginary parts. A polynomial is bounded only along the real axis: off it, it grows the faster the
    /// higher its degree, and the nearer to the end of its interval. Each stage of a composite sign also magnifies the
    /// imaginary part for the next. `reaches_ends` says whether arguments may come as near to those ends as their slack allows.
    pub fn instability(&self, scheduled: &Scheduled, reaches_ends: bool) -> f64 {
        let steepness = if reaches_ends { STEEPNESS_AT_ENDS } else { 1.0 };
        // For each step, the deviation of an ordinary slot's imaginary part, and what that of the worst slot amounts to.
        let mut ordinary: Vec<f64> = Vec::new();
        let mut worst: Vec<f64> = Vec::new();
        let mut largest: f64 = 0.0;
        for (step, noise) in scheduled.steps.iter().zip(&self.steps) {
            let inherited = match &step.kind {
                Kind::Linear { terms, .. } => {
                    let variances =
                        terms.iter().map(|term| Row::of(&term.map).squares * ordinary[term.source.0].powi(2));
                    variances.sum::<f64>().sqrt()
                }
                Kind::Bootstrap { .. } => 0.0,
                kind => kind.operands().iter().map(|operand| ordinary[operand.0]).fold(0.0, f64::max),
            };
            let own = inherited.hypot(noise.absolute);
            let mut magnified = 0.0;
            if let Kind::Polynomial { input, polynomial } = &step.kind {
                if polynomial.degree() > TAME_DEGREE || polynomial.is_steep() {
                    largest = largest.max(polynomial.degree() as f64 * worst[input.0]);
                }
                magnified = polynomial.slope_at_zero() * worst[input.0];
            }
            ordinary.push(own);
            worst.push(magnified.max(steepness * own));
        }
        largest / SAFE_IMAGINARY
    }

    pub fn is_silent(&self) -> bool {
        self.ratio.is_none() && self.steps.iter().all(|&step| step == StepNoise::default())
    }
}

/// Decryption averages the copies of a short vector, and with them whatever noise acted linearly. This is what is left.
fn averaging(scheduled: &Scheduled, parameters: &Parameters) -> f64 {
    let bends = scheduled.steps.iter().any(|step| match &step.kind {
        Kind::Polynomial { polynomial, .. } => polynomial.degree() > GENTLE_DEGREE || polynomial.is_steep(),
        _ => false,
    });
    let period = scheduled.layouts.iter().map(|layout| layout.period).max().unwrap_or(1);
    if bends || parameters.recipe().is_some() {
        1.0
    } else {
        (period as f64 / parameters.slots().count() as f64).sqrt()
    }
}

/// The deviation of each cause.
struct Model<'a> {
    scheduled: &'a Scheduled,
    rescale: f64,
    rotation: f64,
    /// Of a plain vector of period 1. It grows as the root of the period.
    encoding: f64,
    bootstrap: f64,
}

impl Model<'_> {
    fn steps(&self) -> Vec<StepNoise> {
        let mut noises: Vec<StepNoise> = self.scheduled.steps.iter().map(|step| self.step(step)).collect();
        // A vector is rotated three times before it meets a matrix, and its imaginary part counts too. The rows magnify that noise by their real size.
        for step in &self.scheduled.steps {
            if let Kind::MatrixVector([_, vector]) = step.kind {
                noises[vector.0].absolute = (SQRT_2 * noises[vector.0].absolute).hypot(3f64.sqrt() * self.rotation);
            }
        }
        for (index, step) in self.scheduled.steps.iter().enumerate() {
            let gathered = self.gathered(step, &noises);
            noises[index].absolute = noises[index].absolute.hypot(gathered);
        }
        // The copies of a product's operands have noise of their own, which the other operand magnifies likewise.
        for step in &self.scheduled.steps {
            if let Kind::MatrixProduct { contraction, operands, .. } = step.kind {
                for (operand, copied) in operands.into_iter().zip(self.of_copies(step, contraction, operands[0])) {
                    noises[operand.0].absolute = noises[operand.0].absolute.hypot(copied);
                }
            }
        }
        noises
    }

    /// The noise that a linear step takes from where simulation has none: the paired method from its argument's imaginary
    /// parts, and a broadcast that sums lanes from the empty ones.
    fn gathered(&self, step: &Step, noises: &[StepNoise]) -> f64 {
        let Kind::Linear { terms, .. } = &step.kind else { return 0.0 };
        let variances = terms.iter().map(|Term { source, map, route }| {
            let others = match route.route.method {
                Method::Paired(_) => 1.0,
                Method::Rowwise | Method::Skewing(_) if map.as_view().is_some() => {
                    (route.route.summed.len() as f64).exp2() - 1.0
                }
                _ => return 0.0,
            };
            others * Row::of(map).squares * (noises[source.0].absolute.powi(2) + self.rotation.powi(2))
        });
        variances.sum::<f64>().sqrt()
    }

    fn skewed(&self, step: &Step, contraction: Contraction, first: StepId) -> Skewed {
        Skewed::of(contraction, self.scheduled.layout(first), &self.scheduled.layouts[step.layout.0])
    }

    /// The deviation that a product adds to each copy of its operands. Every slot of every mask is rounded.
    fn of_copies(&self, step: &Step, contraction: Contraction, first: StepId) -> [f64; 2] {
        let frame = self.skewed(step, contraction, first).frame;
        let mask = (self.encoding * TYPICAL_SLOT).powi(2) * frame.lanes as f64;
        let turn = self.rescale.powi(2) + 2.0 * self.rotation.powi(2) + 2.0 * mask;
        let skew = self.rescale.powi(2) + frame.bands() as f64 * self.rotation.powi(2) + frame.lanes as f64 * mask;
        [turn.sqrt(), (turn + skew).sqrt()]
    }

    /// The deviation that a product adds once it has multiplied: each of the result's partial sums is rescaled, rotated
    /// and masked.
    fn matrix_product(&self, step: &Step, contraction: Contraction, factor: f64, first: StepId) -> f64 {
        let frame = self.skewed(step, contraction, first).frame;
        let shifts = frame.shifts();
        let sums = match contraction.form {
            Form::Scores => shifts.span,
            Form::Mixtures => frame.lanes / shifts.span * shifts.query_rows,
        };
        let switched = sums as f64 * factor.powi(2) * (self.rescale.powi(2) + self.rotation.powi(2));
        // Before the factor, the partial sums together are about as large as the result.
        let size = (TYPICAL_SLOT * step.tensor.bound / factor.abs()).min(contraction.summands() as f64);
        let masks = 2.0 * frame.lanes as f64 * (self.encoding * size).powi(2);
        (switched + masks + self.rescale.powi(2)).sqrt()
    }

    fn step(&self, step: &Step) -> StepNoise {
        let layout = &self.scheduled.layouts[step.layout.0];
        let absolute = match &step.kind {
            Kind::Input(_) | Kind::Mask(_) => self.rescale,
            Kind::Linear { terms, .. } => return self.linear(terms, layout),
            Kind::Multiply { factor, .. } => self.rescale * (2.0 + *factor as f64).sqrt(),
            Kind::MatrixVector([_, vector]) => {
                // Each term has the noise of the matrix's encryption, and the sum with the conjugate doubles all of it.
                let terms = self.scheduled.layout(*vector).size() as f64;
                (2.0 * self.rescale * (1.0 + terms * TYPICAL_SLOT.powi(2)).sqrt()).hypot(self.rotation)
            }
            Kind::MatrixProduct { contraction, factor, operands } => {
                self.matrix_product(step, *contraction, *factor, operands[0])
            }
            Kind::Polynomial { polynomial, .. } => self.rescale * polynomial_gain(polynomial),
            Kind::Bootstrap { .. } => {
                // A pair is separated by a conjugation, and halved.
                let is_paired = self.scheduled.pairs_bootstraps && layout.ciphertexts > 1;
                (self.bootstrap * step.tensor.bootstrap_bound()).hypot(if is_paired {
                    self.rotation / 2.0
                } else {
                    0.0
                })
            }
        };
        StepNoise { absolute, ..StepNoise::default() }
    }

    fn linear(&self, terms: &[Term<StepId, SplitRoute>], to: &Layout) -> StepNoise {
        let total = terms.iter().map(|term| self.term(term, to)).fold(StepNoise::default(), |a, b| StepNoise {
            absolute: a.absolute.hypot(b.absolute),
            relative: a.relative.hypot(b.relative),
            most_relative: a.most_relative.hypot(b.most_relative),
        });
        // Even where every term vanishes, the offset is rounded and the result may be lowered.
        StepNoise { absolute: total.absolute.max(self.rescale), ..total }
    }

    fn term(&self, Term { source, map, route }: &Term<StepId, SplitRoute>, to: &Layout) -> StepNoise {
        let route = &route.route;
        let from = self.scheduled.layout(*source);
        let row = Row::of(map);
        let spread = match route.method {
            // A sum with the conjugate doubles the noise, and both parts of the argument meet each weight's rounding.
            Method::Paired(_) => PAIRED_SPREAD,
            _ => (route.rotations_after(from, to).len() as f64).exp2(),
        };
        let mut rotations = route.blocks.iter().flat_map(|block| block.rotations.iter());
        // An operand that is lowered is rescaled, and one that is rotated gets a key's noise.
        let switched = match (route.summed.is_empty(), rotations.any(|&rotation| rotation != 0)) {
            (false, _) => 2.0 * self.rotation.powi(2),
            (true, true) => self.rotation.powi(2),
            (true, false) => self.rescale.powi(2),
        };
        let after = self.rotation.powi(2) * (spread - 1.0);
        let variance = (switched / (route.added.len() + 1) as f64).max(self.rescale.powi(2)) * row.squares + after;
        if route.whole {
            return StepNoise { absolute: variance.sqrt(), ..StepNoise::default() };
        }
        // Every slot of every diagonal is rounded, even one that should be zero.
        let period = if map.as_diagonal().is_some_and(|scale| scale.as_uniform().is_some()) {
            1
        } else {
            route.diagonal_period(from, to)
        };
        let diagonals = route.diagonals() as f64 / to.ciphertexts as f64 * spread;
        let encoding = self.encoding * (period as f64 * diagonals).sqrt();
        let bound = self.scheduled.steps[source.0].tensor.bound;
        let summed = (route.summed.len() as f64).exp2() * (route.added.len() + 1) as f64;
        let variance = variance + self.rescale.powi(2) * spread + (encoding * TYPICAL_SLOT * bound).powi(2) * summed;
        let weight = (row.squares / row.entries as f64).sqrt();
        let relative =
            if summed > 1.0 && weight > 0.0 { encoding * (summed / row.entries as f64).min(1.0) / weight } else { 0.0 };
        StepNoise { absolute: variance.sqrt(), relative, most_relative: encoding * summed * bound }
    }
}

/// Noise in an early power of x reaches T_k magnified about k times.
fn polynomial_gain(polynomial: &Polynomial) -> f64 {
    let terms = polynomial.series.iter().flat_map(|series| series.iter().enumerate());
    let magnified: f64 = terms.map(|(k, coefficient)| (coefficient * k as f64).powi(2)).sum();
    (4.0 + magnified / (4 * polynomial.series.len()) as f64).sqrt()
}

/// A typical row of a map.
struct Row {
    entries: usize,
    /// The sum of their squares.
    squares: f64,
}

impl Row {
    fn of(map: &Map) -> Self {
        let estimate = Self::estimated(map);
        let input_scale = if let Matrix::Layer(layer) = &map.matrix { &layer.input_scale } else { &Striped::one() };
        if map.as_view().is_some() || [input_scale, &map.scale].into_iter().all(is_even) {
            return estimate;
        }
        // Scales of unlike sizes usually undo each other or the weights, so their means say nothing.
        let squares = map.with_entries(|entry| entry * entry).image(&Striped::one());
        let mean = squares.values().iter().sum::<f64>() / squares.values().len() as f64;
        Self { squares: mean.max(squares.magnitude() / UNEVEN.sqrt()), ..estimate }
    }

    fn estimated(map: &Map) -> Self {
        let (entries, squares) = match &map.matrix {
            Matrix::View(_) => (1, 1.0),
            Matrix::Sparse(sparse) => {
                let row = || sparse.row(sparse.rows() / 2);
                (row().count().max(1), row().map(|(_, weight)| weight * weight).sum())
            }
            Matrix::Layer(layer) => {
                let taps = layer.kernel.taps();
                let squares = match &layer.kernel {
                    Kernel::Sum { .. } => taps as f64,
                    Kernel::Convolution(c) => {
                        c.weights[c.groups * c.outputs / 2 * taps..][..taps].iter().map(|w| w * w).sum()
                    }
                };
                (taps, squares * mean_square(&layer.input_scale))
            }
        };
        Self { entries, squares: squares * mean_square(&map.scale) }
    }
}

fn is_even(factors: &Striped<f64>) -> bool {
    let largest = factors.magnitude();
    factors.values().iter().all(|&factor| factor == 0.0 || UNEVEN * factor.abs() >= largest)
}

fn mean_square(factors: &Striped<f64>) -> f64 {
    factors.values().iter().map(|factor| factor * factor).sum::<f64>() / factors.values().len() as f64
}

/// Noise of deviation 1. Most of it is a product with the secret key, which gives it the tails of a Laplace law.
pub(super) struct Draws(pub fastrand::Rng);

impl Draws {
    /// The most draws that are taken at once.
    pub const RUN: usize = 1 << 14;

    /// [`Self::RUN`] draws. They start at a random place in a fixed table, which is far quicker than fresh draws.
    pub fn run(&mut self) -> &'static [f64] {
        static TABLE: OnceLock<Vec<f64>> = OnceLock::new();
        let table = TABLE.get_or_init(|| {
            let mut rng = fastrand::Rng::with_seed(0);
            (0..4 * Self::RUN)
                .map(|_| (1.0 - rng.f64()).ln() * if rng.bool() { 1.0 } else { -1.0 } / 2f64.sqrt())
                .collect()
        });
        &table[self.0.usize(..3 * Self::RUN)..][..Self::RUN]
    }

    /// Adds noise of this deviation to each number.
    pub fn disturb(&mut self, values: &mut [f64], deviation: f64) {
        for run in values.chunks_mut(Self::RUN) {
            run.iter_mut().zip(self.run()).for_each(|(value, draw)| *value += deviation * draw);
        }
    }
}
