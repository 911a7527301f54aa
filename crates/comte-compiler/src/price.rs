//! The time and the memory of each step in closed form, for choosing among many programs and for explaining one.

use std::borrow::Borrow;

use comte_ckks::{Level, Parameters, Slots};

use crate::contraction::{Contraction, Form};
use crate::layout::{Empty, Layout, Shifts, Skewed};
use crate::method::Route;
use crate::stage::{Id, Kind, Scheduled, StepId};

/// The key switches in a polynomial, over the root of its number of terms.
const PRODUCTS_PER_ROOT: f64 = 2.0;

/// A product with a plain vector and its rescaling, in key switches.
const MASK_WORK: f64 = 0.3;

/// A product of ciphertexts that is only added to others, in key switches.
const SUMMED_PRODUCT_WORK: f64 = 0.06;

/// A rotation that shares its raised input with others, in key switches.
const HOISTED_WORK: f64 = 0.8;

/// A rotated diagonal is encoded over the primes of P too, which are about as many again as the level's own.
const AUXILIARY_FACTOR: f64 = 1.8;

/// A step's time in key switches, apart from any bootstrap. `layout_of` gives the layouts of its operands.
pub(crate) fn work<'a, I: Id, R: Borrow<Route>>(
    kind: &Kind<I, R>,
    layout: &Layout,
    layout_of: impl Fn(I) -> &'a Layout,
    slots: usize,
) -> f64 {
    let for_each_ciphertext = match kind {
        Kind::Linear { terms, .. } => {
            let routes: Vec<_> = terms.iter().map(|term| (term.route.borrow(), layout_of(term.source))).collect();
            return Route::work(&routes, layout, slots);
        }
        Kind::MatrixVector([_, vector]) => {
            let rotations = layout_of(*vector).capacity() as f64 / 2.0;
            return rotations + (2.0 + SUMMED_PRODUCT_WORK * rotations) * layout.ciphertexts as f64;
        }
        Kind::MatrixProduct { contraction, operands, .. } => {
            return matrix_product_work(*contraction, Skewed::of(*contraction, layout_of(operands[0]), layout));
        }
        Kind::Input(_) | Kind::Bootstrap { .. } => 0.0,
        Kind::Multiply { .. } => 1.0,
        Kind::Polynomial { polynomial, .. } => {
            return polynomial.sizes(layout).iter().map(|size| polynomial_work(size.terms)).sum();
        }
        Kind::Mask(_) => MASK_WORK,
    };
    for_each_ciphertext * layout.ciphertexts as f64
}

/// Each copy of an operand takes a hoisted rotation. Each sum of products is relinearized, and then rotated.
fn matrix_product_work(contraction: Contraction, skewed: Skewed) -> f64 {
    let [groups, query_blocks, key_blocks, bands] = skewed.counts();
    let Shifts { span, query_rows } = skewed.frame.shifts();
    let [turns, blocks] = [skewed.frame.lanes / span, contraction.channels.div_ceil(skewed.frame.lanes)];
    let of_queries = (query_blocks * blocks * turns * query_rows) as f64;
    let of_keys = (key_blocks * blocks * turns * (bands * span / query_rows + 1)) as f64;
    let of_scores = (query_blocks * key_blocks * bands * span) as f64;
    let sums = if contraction.form == Form::Scores { of_scores } else { of_queries };
    let products = of_scores * (blocks * turns) as f64;
    groups as f64 * (HOISTED_WORK * (of_queries + of_keys + of_scores) + sums + SUMMED_PRODUCT_WORK * products)
}

pub(crate) fn polynomial_work(terms: usize) -> f64 {
    PRODUCTS_PER_ROOT * (terms as f64).sqrt()
}

/// The times on an H100 under one set of parameters.
pub(crate) struct Prices<'a> {
    parameters: &'a Parameters,
    /// Of a key switch at each level.
    switches: Vec<f64>,
}

impl<'a> Prices<'a> {
    pub fn new(parameters: &'a Parameters) -> Self {
        let switches = (0..=parameters.top().0).map(|level| parameters.costs().key_switch(Level(level)));
        Self { parameters, switches: switches.collect() }
    }

    /// The seconds for a key switch of a step whose result is at `level`: a polynomial's are halfway up its depth.
    pub fn key_switch<I, R>(&self, kind: &Kind<I, R>, level: usize) -> f64 {
        let above = match kind {
            Kind::Polynomial { polynomial, .. } => polynomial.depth().div_ceil(2),
            Kind::MatrixProduct { .. } => 2,
            _ => 1,
        };
        self.switches[(level + above).min(self.switches.len() - 1)]
    }

    /// The seconds to bootstrap a tensor, if the parameters can.
    pub fn bootstraps(&self, layout: &Layout) -> Option<f64> {
        self.parameters.costs().bootstraps(layout.ciphertexts, Slots::from_log(layout.period.ilog2()))
    }

    pub fn seconds(&self, scheduled: &Scheduled, id: StepId) -> f64 {
        let step = &scheduled.steps[id.0];
        let layout = scheduled.layout(id);
        if matches!(step.kind, Kind::Bootstrap { .. }) {
            return self.bootstraps(layout).unwrap_or(0.0);
        }
        let work = work(&step.kind, layout, |operand| scheduled.layout(operand), self.parameters.slots().count());
        work * self.key_switch(&step.kind, step.level.0)
    }

    /// The bytes of a step's encoded diagonals or coefficients. A slot takes two words of four bytes in each limb.
    pub fn weight_bytes(&self, scheduled: &Scheduled, id: StepId) -> f64 {
        let step = &scheduled.steps[id.0];
        let layout = scheduled.layout(id);
        let (slots, levels_above) = match &step.kind {
            Kind::Linear { terms, .. } => {
                let slots =
                    terms.iter().map(|term| term.route.route.stored_slots(scheduled.layout(term.source), layout));
                (AUXILIARY_FACTOR * slots.sum::<usize>() as f64, 1)
            }
            Kind::Polynomial { polynomial, .. } if polynomial.series.windows(2).any(|pair| pair[0] != pair[1]) => {
                let mut patterns = layout.patterns(polynomial.channels.extent(), Empty::Any);
                patterns.sort();
                patterns.dedup();
                let slots = patterns.iter().map(|pattern| pattern.len()).sum::<usize>() * polynomial.terms();
                (slots as f64, polynomial.depth().div_ceil(2))
            }
            _ => (0.0, 0),
        };
        let level = self.parameters.top().min(step.level + levels_above);
        8.0 * slots * if step.expands_weights { 1.0 } else { self.parameters.window(level).limbs() as f64 }
    }
}
