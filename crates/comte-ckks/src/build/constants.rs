//! The plain values that a plan reads: where each lies in its buffer, and their encoding.

use comte_math::{Complex, PrimeIndex, Scale};
use comte_plan::{Limb, Operand, Term};
use rayon::prelude::*;

use super::{Binding, Builder};
use crate::circuit::Plain;
use crate::encoding::Coefficients;
use crate::{Error, Parameters, Result};

/// The largest plain value, so that it stays a finite float at any scale.
const LARGEST: f64 = 1e200;

/// A plain value modulo one prime.
#[derive(Clone, Copy)]
pub enum Weight {
    Constant(u32),
    Limb(Limb),
}

/// One vector, encoded at a scale over some primes, limb after limb.
struct Entry {
    plain: Plain,
    scale: Scale,
    /// Slot `j` takes the value of slot `j - delay`.
    delay: i64,
    primes: Vec<PrimeIndex>,
    offset: usize,
}

/// The contents of one buffer of plain values.
#[derive(Default)]
pub struct Constants {
    entries: Vec<Entry>,
    words: usize,
}

impl Constants {
    pub fn words(&self) -> usize {
        self.words
    }

    pub fn encode(&self, parameters: &Parameters, arguments: &[&[Complex]]) -> Result<Vec<u32>> {
        let mut words = comte_cpu::zeroed_words(self.words);
        let (mut rest, mut regions) = (words.as_mut_slice(), Vec::new());
        for entry in self.entries.iter().rev() {
            let region;
            (rest, region) = rest.split_at_mut(entry.offset);
            regions.push((entry, region));
        }
        regions.into_par_iter().try_for_each(|(entry, region)| {
            let count = entry.plain.slots().count();
            let mut values = match entry.plain {
                Plain::Argument { index, .. } => arguments.get(index).map(|values| values.to_vec()),
                _ => entry.plain.values(),
            }
            .filter(|values| values.len() == count)
            .ok_or_else(|| Error::Circuit(format!("a plain vector is missing or does not have its {count} values")))?;
            values.rotate_right(entry.delay.rem_euclid(count as i64) as usize);
            let coefficients = Coefficients::encode(parameters, values, entry.scale, LARGEST)?;
            let limbs = region.par_chunks_mut(2 * count).zip(&entry.primes).with_min_len((1 << 15) / count);
            limbs.for_each(|(limb, &prime)| coefficients.write(parameters, prime, limb));
            Ok::<_, Error>(())
        })?;
        Ok(words)
    }
}

impl Builder<'_> {
    /// A plain value at a scale, delayed by some slots, modulo each of `primes`.
    pub(super) fn weights(&mut self, plain: &Plain, scale: Scale, delay: i64, primes: &[PrimeIndex]) -> Vec<Weight> {
        if let Plain::Constant(value) = plain {
            return primes
                .iter()
                .map(|&prime| Weight::Constant(self.modulus(prime).reduce_float(value * scale.0)))
                .collect();
        }
        let is_argument = matches!(plain, Plain::Argument { .. });
        let buffer = self.buffer(if is_argument { Binding::Arguments } else { Binding::Constants });
        let constants = if is_argument { &mut self.arguments } else { &mut self.constants };
        let length = 2 * plain.slots().count();
        let offset = constants.words.next_multiple_of(length);
        constants.words = offset + length * primes.len();
        constants.entries.push(Entry { plain: plain.clone(), scale, delay, primes: primes.to_vec(), offset });
        let shift = self.parameters.log_degree() - length.ilog2();
        let limb = |(index, &prime)| Weight::Limb(self.plan.input(buffer, offset + index * length, prime, shift));
        primes.iter().enumerate().map(limb).collect()
    }

    /// `factor * weight * operand`.
    pub(super) fn weighted(&self, factor: u32, weight: Weight, operand: Operand) -> Term {
        match weight {
            Weight::Constant(constant) => {
                Term::scaled(self.modulus(self.plan.prime(operand.limb)).multiply(factor, constant), operand)
            }
            Weight::Limb(limb) => Term::product(factor, operand, limb),
        }
    }

    /// `terms + offset`.
    pub(super) fn offset_sum(&mut self, prime: PrimeIndex, mut terms: Vec<Term>, offset: Option<Weight>) -> Limb {
        let constant = match offset {
            Some(Weight::Constant(constant)) => constant,
            Some(Weight::Limb(limb)) => {
                terms.push(Term::scaled(1, limb));
                0
            }
            None => 0,
        };
        self.plan.sum(prime, constant, terms)
    }
}
