//! Bootstrapping on request, or when levels run out.

use comte_ckks::circuit::{Op, Wire};
use comte_math::{Level, Slots};

use super::ciphertext::check_fits;
use super::evaluator::Outcome;
use super::runner::Shape;
use super::{Ciphertext, Evaluator};
use crate::{Error, ErrorKind, Result};

/// The most bootstraps that run as one plan. Each adds its own work space.
const SIDE_BY_SIDE: usize = 4;

/// What decides the circuit of a ciphertext's bootstrap.
#[derive(Clone, Copy, PartialEq)]
struct Kind {
    from: Level,
    slots: Slots,
    real: bool,
    bound: f64,
}

impl Evaluator {
    /// The same values at the top level.
    ///
    /// The error is relative to the ciphertext's [range](Ciphertext::range), rounded up to a power of two and at
    /// least 1, so keep that tight. Real vectors are faster.
    pub fn bootstrap(&self, a: &Ciphertext) -> Result<Ciphertext> {
        Ok(self.bootstrap_many(std::slice::from_ref(a))?.swap_remove(0))
    }

    /// The [bootstrap](Self::bootstrap) of each, which a GPU does in less time than one after another.
    ///
    /// Neighbours of one level, length and range run side by side, and read the keys once between them.
    pub fn bootstrap_many(&self, ciphertexts: &[Ciphertext]) -> Result<Vec<Ciphertext>> {
        let kinds = ciphertexts.iter().map(|a| self.bootstrap_kind(a)).collect::<Result<Vec<_>>>()?;
        let level = self.scheme().bootstrap_level().ok_or_else(not_offered)?;
        let mut results = Vec::new();
        for batch in kinds.chunk_by(|a, b| a == b).flat_map(|alike| alike.chunks(SIDE_BY_SIDE)) {
            let Kind { slots, real, bound, .. } = batch[0];
            let operands = &ciphertexts[results.len()..][..batch.len()];
            let op = Op::Bootstrap { input: Wire(0), slots, real, bound };
            let shape = Shape::Bootstrap(slots, real, bound.to_bits());
            let circuit = self.runner.circuit_for_each(shape, operands, level, op)?;
            for (a, buffer) in operands.iter().zip(self.runner.run(&circuit, operands, Vec::new())?) {
                results.push(self.computed(buffer, self.scheme().top(), Outcome { length: a.length, range: a.range }));
            }
        }
        Ok(results)
    }

    /// How a ciphertext is bootstrapped, or why it cannot be.
    fn bootstrap_kind(&self, a: &Ciphertext) -> Result<Kind> {
        self.check_keys(&[a])?;
        let level = self.scheme().bootstrap_level().ok_or_else(not_offered)?;
        if a.level < level {
            let message =
                format!("a bootstrap needs {level} levels, and the ciphertext has {} left; bootstrap earlier", a.level);
            return Err(Error::new(ErrorKind::Depth, message));
        }
        let slots = self.bootstrap_slots(a).ok_or_else(|| {
            Error::new(ErrorKind::Keys, format!("there are no keys to bootstrap {} values; request them", a.length))
        })?;
        let (real, largest) = (a.is_real(), a.range.real.magnitude().max(a.range.imaginary.magnitude()));
        let (bound, limit) = (largest.max(1.0).log2().ceil().exp2(), self.scheme().bootstrap_bound());
        if bound > limit {
            let message = format!(
                "values could reach {largest:.3e}, and a bootstrap takes {limit:.3e}; scale them down, or call assume_bounds"
            );
            return Err(Error::new(ErrorKind::Range, message));
        }
        check_fits(self.scheme(), a.range, self.scheme().top())?;
        Ok(Kind { from: a.level, slots, real, bound })
    }

    /// The fewest slots that hold a ciphertext and whose bootstrap has all its keys.
    pub(super) fn bootstrap_slots(&self, a: &Ciphertext) -> Option<Slots> {
        let (parameters, recipe) = (self.scheme(), self.scheme().recipe()?);
        (a.length.next_power_of_two().ilog2()..=parameters.slots().log()).map(Slots::from_log).find(|&slots| {
            recipe.key_uses(parameters, slots, a.is_real()).into_iter().all(|(kind, level)| self.has_key(kind, level))
        })
    }
}

pub(super) fn not_offered() -> Error {
    Error::new(ErrorKind::Parameters, "the parameters have no bootstrap; build them with one")
}
