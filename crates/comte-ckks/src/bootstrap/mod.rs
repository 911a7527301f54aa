//! Bootstrapping, with SlotToCoeff first.
//!
//! 1. SlotToCoeff moves the slots into the coefficients, on the lowest few limbs, at `1/ratio` of the base modulus `q0`.
//! 2. The ciphertext switches to a secret of weight 32, and is lifted to the whole chain. It now holds `t = m + q0 I`,
//!    with a small overflow `I`.
//! 3. CoeffToSlot moves `t/q0` into the slots. Its first factor rotates the lifted ciphertext itself, whose
//!    coefficients are small enough to be one digit, and so switches back to the dense secret at no cost.
//! 4. EvalMod takes `sin(2 pi t/q0)`, which removes `I`: a cosine's polynomial, then double angles.
//!
//! EvalMod takes the real and the imaginary parts separately, so two real vectors can share the first three steps.

mod cosine;
mod design;
mod dft;
mod failure;
mod precision;
mod recipe;
#[cfg(test)]
mod tests;

use std::f64::consts::TAU;
use std::sync::LazyLock;

use comte_math::{Complex, Galois, Level, Scale, Slots};
use comte_plan::{Direction, Term};
pub use design::BootstrapRequest;
pub(crate) use design::Design;
pub(crate) use dft::DftMatrices;
use recipe::Placed;
pub use recipe::{Factor, Recipe};

use crate::build::{Blend, Builder, Cipher, Combination, MatrixSum, Raised};
use crate::circuit::Plain;
use crate::keys::KeyKind;
use crate::{Error, Parameters, Result};

/// The number of non-zero coefficients in the sparse secret.
pub const SPARSE_WEIGHT: usize = 32;

/// The most bootstraps in one plan. They share launches, keys and diagonals, and each adds its own work space.
pub(crate) const BATCH: usize = 2;

/// `i` and `-i` in every slot. At scale 1 they are monomials, so a product with them is exact and takes no level.
pub(crate) static I: LazyLock<Plain> = LazyLock::new(|| Plain::vector(vec![Complex::I]).expect("one slot"));
static MINUS_I: LazyLock<Plain> = LazyLock::new(|| Plain::vector(vec![-Complex::I]).expect("one slot"));

/// A real vector to bootstrap.
pub(crate) struct RealInput {
    pub cipher: Cipher,
    /// 0 or 1 in each slot, which multiplies the result.
    pub mask: Plain,
}

/// The real or the imaginary part of each slot.
#[derive(Clone, Copy)]
enum Part {
    Real,
    Imaginary,
}

struct Bootstrap<'b, 'a> {
    builder: &'b mut Builder<'a>,
    recipe: &'a Recipe,
    slots: Slots,
    real: bool,
    /// An integer.
    bound: f64,
    /// The scale at each of EvalMod's levels, from the top level up.
    scales: Vec<Scale>,
}

/// How many real vectors of this period one bootstrap takes.
pub(crate) fn real_inputs(parameters: &Parameters, slots: Slots) -> usize {
    if slots == parameters.slots() { 2 } else { 1 }
}

/// Adds the bootstrap of a ciphertext at the recipe's input level.
pub(crate) fn build(builder: &mut Builder, input: &Cipher, slots: Slots, real: bool, bound: f64) -> Result<Cipher> {
    let mut bootstrap = Bootstrap::new(builder, slots, real, bound)?;
    let overflowed = bootstrap.overflowed(vec![input.clone()])?;
    bootstrap.reduce(&overflowed[0])
}

/// Adds bootstraps that each take one real vector, or two at one scale, and returns every vector's result.
pub(crate) fn build_real(
    builder: &mut Builder,
    bootstraps: &[Vec<RealInput>],
    slots: Slots,
    bound: f64,
) -> Result<Vec<Cipher>> {
    let mut bootstrap = Bootstrap::new(builder, slots, true, bound)?;
    let joined = bootstraps.iter().map(|inputs| bootstrap.join(inputs)).collect::<Result<_>>()?;
    let mut results = Vec::new();
    for (x, inputs) in bootstrap.overflowed(joined)?.iter().zip(bootstraps) {
        let conjugate = bootstrap.conjugate(x)?;
        for (input, part) in inputs.iter().zip([Part::Real, Part::Imaginary]) {
            let part = bootstrap.part(x, &conjugate, part);
            results.push(bootstrap.eval_mod(&part, &|_| input.mask.clone())?);
        }
    }
    Ok(results)
}

impl<'b, 'a> Bootstrap<'b, 'a> {
    fn new(builder: &'b mut Builder<'a>, slots: Slots, real: bool, bound: f64) -> Result<Self> {
        let parameters = builder.parameters;
        let recipe = parameters.recipe().ok_or_else(|| Error::Parameters("they have no bootstrap".into()))?;
        // The sine's slope is part of the result's scale.
        let mut scales = vec![parameters.scale(parameters.top()) * f64::from(recipe.ratio_bits).exp2() / TAU];
        for level in (0..recipe.eval_mod_depth()).map(|above| parameters.top() + above) {
            scales.push(Scale((scales[scales.len() - 1].0 * parameters.chain().ratio(level + 1, level)).sqrt()));
        }
        Ok(Self { builder, recipe, slots, real, bound, scales })
    }

    fn base_modulus(&self) -> f64 {
        let parameters = self.builder.parameters;
        parameters
            .window(Level::BASE)
            .primes()
            .map(|prime| f64::from(parameters.ring().modulus(prime).value()))
            .product()
    }

    /// One direction's factors, each with the scale of its diagonals, such that the scale goes from `from` to `to`.
    fn factors(&self, towards_slots: bool, from: Scale, to: Scale) -> Vec<(Placed, Scale)> {
        let parameters = self.builder.parameters;
        let placed = self.recipe.placed(parameters, towards_slots, self.slots, self.real);
        let factors: Vec<Factor> = placed.iter().map(|placed| placed.factor).collect();
        let end = placed[0].level - factors.iter().map(|factor| factor.levels).sum();
        let total = to / from * parameters.chain().ratio(placed[0].level, end);
        let (bits, _) = precision::share(total.bits(), &factors, parameters.slots().log(), towards_slots);
        // Whole scales keep a trace's diagonals of ones exact. The factor with the lowest stages, which is no trace
        // unless there is one slot, takes what is left.
        let mut scales: Vec<Scale> = bits.into_iter().map(|bits| Scale(bits.exp2().ceil())).collect();
        let lowest = if towards_slots { scales.len() - 1 } else { 0 };
        scales[lowest] = scales.iter().fold(total * scales[lowest], |rest, &scale| rest / scale);
        placed.into_iter().zip(scales).collect()
    }

    /// Multiplies by each factor in turn. The first one's diagonals make up for any input's departure from `scale`.
    fn apply(&mut self, mut xs: Vec<Cipher>, mut scale: Scale, factors: &[(Placed, Scale)]) -> Result<Vec<Cipher>> {
        for (Placed { factor, dft, level }, plain_scale) in factors {
            let matrix = self.builder.parameters.dft_matrices().get(dft, factor.split);
            let sums: Vec<_> =
                (0..xs.len()).map(|input| MatrixSum { terms: vec![(input, &*matrix)], offset: None }).collect();
            xs = self.builder.linear(&xs, &sums, scale * *plain_scale, *level - factor.levels)?;
            scale = xs[0].scale;
        }
        Ok(xs)
    }

    /// One input as it is, or the real parts of two as the parts of one: `(a + ib) + conj(a - ib)`, at twice the scale.
    /// Noise in either one's imaginary part would otherwise land in the other.
    fn join(&mut self, inputs: &[RealInput]) -> Result<Cipher> {
        let [RealInput { cipher: a, .. }, RealInput { cipher: b, .. }] = inputs else {
            return Ok(inputs[0].cipher.clone());
        };
        self.builder.plan.phase("slots to coefficients");
        let one = Plain::Constant(1.0);
        let difference = self.builder.add(&[(one.clone(), a), (MINUS_I.clone(), b)], None);
        let conjugate = self.conjugate(&difference)?;
        let sum = self.builder.add(&[(one.clone(), a), (I.clone(), b), (one, &conjugate)], None);
        Ok(Cipher { scale: sum.scale * 2.0, ..sum })
    }

    /// Everything before EvalMod.
    fn overflowed(&mut self, inputs: Vec<Cipher>) -> Result<Vec<Cipher>> {
        let coefficients = self.slots_to_coefficients(inputs)?;
        let lifted = coefficients.iter().map(|x| self.raise(x)).collect::<Result<Vec<_>>>()?;
        self.coefficients_to_slots(&lifted)
    }

    /// The diagonals' scales follow from the level's scale and not from the inputs', so that all bootstraps with one
    /// bound share them. Only the first factor differs, whose period is the shortest.
    fn slots_to_coefficients(&mut self, inputs: Vec<Cipher>) -> Result<Vec<Cipher>> {
        self.builder.plan.phase("slots to coefficients");
        let from = self.builder.parameters.scale(self.recipe.input_level());
        let to = Scale(self.base_modulus() / f64::from(self.recipe.ratio_bits).exp2() / self.bound);
        self.apply(inputs, from, &self.factors(false, from, to))
    }

    /// Switches to the sparse secret and lifts each coefficient to its centred representative.
    fn raise(&mut self, x: &Cipher) -> Result<Raised> {
        self.builder.plan.phase("raise");
        let parameters = self.builder.parameters;
        let sparse = self.builder.switched_sum(x, &[KeyKind::ToSparse], 0)?;
        let window = parameters.window(parameters.chain().highest());
        let [first, second] = [0, 1].map(|half| {
            let inverse = |&limb| vec![Term::scaled(1, self.builder.plan.transform(Direction::Inverse, limb))];
            let coefficients = sparse.halves[half].iter().map(inverse).collect();
            let target = parameters.extended(window, half * self.recipe.raise_auxiliary);
            self.builder.extend(coefficients, parameters.window(Level::BASE), &target, true)
        });
        Ok(Raised { first, digits: vec![second] })
    }

    /// Half of `t / (q0 K)` in each part of each slot.
    fn coefficients_to_slots(&mut self, lifted: &[Raised]) -> Result<Vec<Cipher>> {
        self.builder.plan.phase("coefficients to slots");
        let parameters = self.builder.parameters;
        // The factors multiply by N/2.
        let from = Scale(parameters.degree() as f64 * self.base_modulus() * f64::from(self.recipe.interval));
        let scale = self.scales[self.scales.len() - 1];
        let factors = self.factors(true, from, scale);
        let (Placed { factor, dft, level }, plain_scale) = &factors[0];
        let matrix = parameters.dft_matrices().get(dft, factor.split);
        let products = self.builder.linear_from_sparse(lifted, *level, &matrix, *plain_scale)?;
        let to = *level - factor.levels;
        let first_scale = from * *plain_scale / parameters.chain().ratio(*level, to);
        let xs = products.iter().map(|product| self.builder.divide(product, to, first_scale, None)).collect();
        Ok(self.apply(xs, first_scale, &factors[1..])?.into_iter().map(|x| Cipher { scale, ..x }).collect())
    }

    fn conjugate(&mut self, x: &Cipher) -> Result<Cipher> {
        self.builder.automorphisms(x, &[Galois::conjugation(self.builder.parameters.log_degree())])
    }

    /// Twice one part of `x`, shifted so that EvalMod's cosine gives a sine.
    fn part(&mut self, x: &Cipher, conjugate: &Cipher, part: Part) -> Cipher {
        self.builder.plan.phase("modular reduction");
        self.builder.start_group();
        let shift = Blend::constant(-0.25 / f64::from(self.recipe.interval));
        let terms = match part {
            Part::Real => [(Plain::Constant(1.0), x), (Plain::Constant(1.0), conjugate)],
            Part::Imaginary => [(MINUS_I.clone(), x), (I.clone(), conjugate)],
        };
        self.builder.add(&terms, Some(&shift))
    }

    /// Separates the parts, runs EvalMod on them and joins them again.
    fn reduce(&mut self, x: &Cipher) -> Result<Cipher> {
        let parameters = self.builder.parameters;
        let one = |_| Plain::Constant(1.0);
        let conjugate = self.conjugate(x)?;
        let real_part = self.part(x, &conjugate, Part::Real);
        if self.real {
            return self.eval_mod(&real_part, &one);
        }
        if self.slots < parameters.slots() {
            // Every second repeat holds the imaginary parts. They come out times i, and one rotation adds them in.
            let count = self.slots.count();
            let phases = |steps_left: usize| {
                let root = Complex::cis(TAU / 4.0 / (steps_left as f64).exp2());
                Plain::vector([vec![Complex::ONE; count], vec![root; count]].concat()).expect("a power of two")
            };
            let parts = self.eval_mod(&real_part, &phases)?;
            let rotation = Galois::rotation(count as i64, parameters.log_degree());
            return self.builder.automorphisms(&parts, &[Galois::IDENTITY, rotation]);
        }
        let imaginary_part = self.part(x, &conjugate, Part::Imaginary);
        let real_result = self.eval_mod(&real_part, &one)?;
        let imaginary_result = self.eval_mod(&imaginary_part, &one)?;
        Ok(self.builder.add(&[(Plain::Constant(1.0), &real_result), (I.clone(), &imaginary_result)], None))
    }

    /// The message, at the top level and its scale, times a plain factor. `root(k)` is that factor's `2^k`-th root.
    ///
    /// If `y = u cos(a)`, then `2 y^2 - u^2 = u^2 cos(2a)`, so the factor costs nothing: a phase, or a mask, which is
    /// its own root. Nor does the bound, which multiplies the last step.
    fn eval_mod(&mut self, x: &Cipher, root: &dyn Fn(usize) -> Plain) -> Result<Cipher> {
        let (parameters, scales) = (self.builder.parameters, &self.scales);
        self.builder.start_group();
        let factor = Blend::from(&root(self.recipe.doublings));
        let even = self.recipe.cosine.iter().flat_map(|&coefficient| [None, Some(factor.times(coefficient))]);
        let mut y =
            self.builder.polynomial(x, even.skip(1).collect(), &|level| scales[level.0 - parameters.top().0])?;
        for steps_left in (0..self.recipe.doublings).rev() {
            let weight = if steps_left == 0 { self.bound } else { 1.0 };
            let mut square = Combination::new(y.level, y.scale * y.scale);
            square.offset = Some(Blend::from(&root(steps_left)).times(-weight));
            square.products.push((2.0 * weight, y.clone(), y));
            y = self.builder.combine(&square, square.level - 1)?;
        }
        Ok(Cipher { scale: parameters.scale(y.level), ..y })
    }
}
