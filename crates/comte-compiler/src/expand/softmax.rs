//! Softmax with no maximum (Cho, Hanrot, Kim, Park and Stehlé, 2024), for calibrated programs.
//!
//! Take `y = exp(s / 2^r)`; then, `r` times, divide each row by its norm and square it. The sums of the first round span only
//! the `2^(r - 1)`-th root of the range of `sum(exp(s))`, and those of later rounds lie between 1 and one over the row's length.
//! A factor that is common to a row cancels in the next round, so only the last division must be accurate.

use comte_graph::{Extent, Function, Interval, Masked, Value};

use super::Expansion;
use super::builder::{Builder, Operand};
use super::survey::Survey;
use crate::stage::Margin;
use crate::striped::Striped;

/// Enough for rows whose largest scores differ by thousands.
pub(super) const MOST_ROUNDS: usize = 10;

/// Beyond this many rounds, finding each row's largest score is cheaper, if no mask is encrypted.
const MOST_WORTHWHILE: usize = 6;

/// The factor by which a sum may exceed those of the samples, either way. Of 872 new sentences for DistilBERT, one needs 3.3
/// after 256 samples, for which this grows to 3.6.
const SUM_MARGIN: f64 = 2.8;

/// A single term varies more than a sum. Its margin is this power of the sums', where one half would match them.
const TERM_POWER: f64 = 0.75;

/// The widest ratio of the first round's sums, with their margins: if it is also the last, and otherwise. The inverse
/// root then needs a degree of about 100.
const WIDEST_ACCURATE: f64 = 1536.0;
const WIDEST_ROUGH: f64 = 12288.0;

/// The relative error of a rough division. It moves the next round's sums by four times as much; the slack also covers noise.
const ROUGH_ERROR: f64 = 1.0 / 12.0;
const SLACK: f64 = 1.6;

/// How one softmax is computed.
#[derive(Debug)]
pub(super) struct Rounds {
    pub count: usize,
    /// What is taken from each head's scores, which centres their first sums on 1.
    pub shifts: Striped<f64>,
    margin: f64,
}

impl Rounds {
    /// The fewest that will do. `log_sums` has the range of the first sums' logarithms, for each count and then each head.
    pub fn new(heads: Extent, log_sums: &[Interval], survey: &Survey) -> Self {
        let margin = survey.margin(SUM_MARGIN);
        let of_count = |count: usize| &log_sums[(count - 1) * heads.length..][..heads.length];
        let suffices = |&count: &usize| {
            let widest = if count == 1 { WIDEST_ACCURATE } else { WIDEST_ROUGH };
            of_count(count).iter().all(|sums| (2.0 * sums.radius()).exp() * margin * margin <= widest)
        };
        let count = (1..MOST_ROUNDS).find(suffices).unwrap_or(MOST_ROUNDS);
        let shifts = of_count(count).iter().map(|sums| sums.centre() * f64::from(1 << (count - 1)));
        Self { count, shifts: Striped::new(heads.stride, shifts.collect()), margin }
    }
}

/// The product of a softmax's encrypted masks, in the shape of its scores.
pub(super) struct Mask {
    encrypted: Vec<Value>,
    product: Operand,
}

impl Expansion<'_> {
    /// `None` leaves it to the general case, which takes no mask.
    pub(super) fn softmax(&mut self, input: Value, axis: usize) -> Option<Operand> {
        let shape = self.graph.shape(input);
        let Masked { scores, kept } = self.graph.masked(input);
        let scores = self.operand(scores);
        let constants = kept.iter().filter_map(|&kept| self.graph.as_constant(kept));
        let plain = constants.fold(Striped::one(), |all, kept| all.times(&Striped::broadcast(kept, shape)));
        let encrypted: Vec<Value> = kept.into_iter().filter(|&kept| self.graph.as_constant(kept).is_none()).collect();

        let rounds = self.survey.map(|survey| &survey.softmaxes[self.softmaxes]);
        self.softmaxes += 1;
        let Some(rounds) = rounds.filter(|rounds| rounds.count <= MOST_WORTHWHILE || !encrypted.is_empty()) else {
            let is_plainly_masked = encrypted.is_empty() && plain != Striped::one();
            return is_plainly_masked.then(|| self.builder.masked_softmax(&scores, axis, plain))?;
        };
        // A model learns no limit for scores that it never sees.
        let shifted = self.builder.subtract(&scores, &Operand::striped(shape, rounds.shifts.clone()));
        let factors = plain.map(|kept| kept / f64::from(1 << rounds.count));
        let exponents = self.builder.multiply(&shifted, &Operand::striped(shape, factors));
        let plain = (plain != Striped::one()).then(|| Operand::striped(shape, plain));
        let masks: Vec<Operand> = plain.into_iter().chain(self.mask(encrypted, shape)).collect();
        Some(self.builder.softmax_in_rounds(&exponents, axis, &masks, rounds))
    }

    /// Layers with the same masks share their product.
    fn mask(&mut self, encrypted: Vec<Value>, shape: &[usize]) -> Option<Operand> {
        if let Some(known) =
            self.masks.iter().find(|known| known.encrypted == encrypted && known.product.shape == shape)
        {
            return Some(known.product.clone());
        }
        let factors: Vec<Operand> = encrypted.iter().map(|&kept| self.operand(kept)).collect();
        let product = factors.into_iter().reduce(|product, factor| self.builder.multiply(&product, &factor))?;
        let product = self.builder.broadcast(&product, shape);
        self.masks.push(Mask { encrypted, product: product.clone() });
        Some(product)
    }
}

impl Builder {
    /// `exponents` are the scores, shifted and divided by two for each round.
    fn softmax_in_rounds(&mut self, exponents: &Operand, axis: usize, masks: &[Operand], rounds: &Rounds) -> Operand {
        let ratio = |factor: f64, low: f64, high: f64| Margin::Ratio { factor, limits: Interval::new(low, high) };
        self.set_margin(exponents, Margin::Above(TERM_POWER * rounds.margin.ln()));
        let mut terms = self.apply(Function::Exp, exponents, None);
        self.set_margin(&terms, Margin::Derived);
        for mask in masks {
            terms = self.multiply(&terms, mask);
            self.set_margin(&terms, ratio(rounds.margin.powf(TERM_POWER), 0.0, f64::INFINITY));
        }
        let mut of_sums = ratio(rounds.margin, 0.0, f64::INFINITY);
        for is_last in (1..=rounds.count).map(|round| round == rounds.count) {
            let squares = self.derived_square(&terms);
            let sums = self.sum(&squares, &[axis]);
            let factors = self.apply_relative(Function::Power(-0.5), &sums, of_sums, (!is_last).then_some(ROUGH_ERROR));
            let units = self.multiply(&terms, &factors);
            self.set_margin(&units, ratio(rounds.margin, 0.0, if is_last { 1.0 } else { SLACK.powf(0.25) }));
            terms = self.derived_square(&units);
            of_sums = ratio(rounds.margin * SLACK, (SLACK * exponents.shape[axis] as f64).recip(), SLACK);
        }
        terms
    }

    fn derived_square(&mut self, x: &Operand) -> Operand {
        let square = self.multiply(x, x);
        self.set_margin(&square, Margin::Derived);
        square
    }
}
