//! The factors of the homomorphic slot transform, as periodic diagonals.
//!
//! A factor is several consecutive stages of [`slot_fft`], without the bit reversal, which cancels between the two
//! directions. Its entries depend only on the low bits of their row, so all but the highest factor have a short period.
//!
//! With `n` slots the stages from `log2 n` up have no butterflies. Towards slots they become the trace, which sums
//! the repeats; towards coefficients they vanish. Every slot count therefore uses a subset of the same keys.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use comte_math::{Complex, Slots, slot_fft};

use crate::circuit::{Matrix, Plain, SlotVector, Split};

/// A trace's diagonal. As a vector, unlike a constant, it makes a matrix task, which never stores its baby steps.
static ONES: LazyLock<Plain> = LazyLock::new(|| Plain::Vector(Arc::new(Ones)));

struct Ones;

impl SlotVector for Ones {
    fn slots(&self) -> Slots {
        Slots::ONE
    }

    fn values(&self) -> Vec<Complex> {
        vec![Complex::ONE]
    }
}

/// The matrix of each factor that has been asked for. Every plan then names the same vectors, so they are encoded once.
#[derive(Default)]
pub(crate) struct DftMatrices(Mutex<HashMap<(DftFactor, Split), Arc<Matrix>>>);

impl DftMatrices {
    pub(super) fn get(&self, factor: &DftFactor, split: Split) -> Arc<Matrix> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let matrix = || Arc::new(Matrix { diagonals: factor.diagonals(), split });
        known.entry((factor.clone(), split)).or_insert_with(matrix).clone()
    }
}

/// One factor, for one slot count.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct DftFactor {
    pub stages: Range<u32>,
    pub slots: Slots,
    /// The conjugate transpose, which is the inverse but for a constant.
    pub towards_slots: bool,
    /// Multiplies every second repeat by `-i`, so that the real parts of `2n` slots hold both parts of `n`.
    pub unpack: bool,
}

impl DftFactor {
    /// The stages that have butterflies.
    fn butterflies(&self) -> Range<u32> {
        self.stages.start..self.slots.log().clamp(self.stages.start, self.stages.end)
    }

    /// Whether its input repeats within its span, so that diagonals wrap around.
    fn is_cyclic(&self) -> bool {
        self.slots.log() <= self.stages.end
    }

    /// The rotation of each diagonal.
    pub fn rotations(&self) -> impl Iterator<Item = i64> + use<> {
        let Range { start, end } = if self.towards_slots { self.stages.clone() } else { self.butterflies() };
        let radix = 1i64 << (end - start);
        (if self.is_cyclic() { 0 } else { 1 - radix }..radix).map(move |multiple| multiple << start)
    }

    fn diagonals(&self) -> Vec<(i64, Plain)> {
        let is_trace = self.butterflies().is_empty() && !self.unpack;
        let diagonal = |rotation| match (is_trace, self.towards_slots) {
            (true, true) => (rotation, ONES.clone()),
            (true, false) => (rotation, Plain::Constant(1.0)),
            (false, _) => (rotation, Plain::Vector(Arc::new(Diagonal { factor: self.clone(), rotation }))),
        };
        self.rotations().map(diagonal).collect()
    }

    /// The entry of the forward factor: each stage whose bit is set in the column contributes its signed twiddle.
    fn entry(&self, row: usize, column: usize) -> Complex {
        let twiddle = |stage: u32| {
            let twiddle = slot_fft::twiddles(stage)[row % (1 << stage)];
            if row >> stage & 1 == 1 { -twiddle } else { twiddle }
        };
        self.butterflies().filter(|stage| column >> stage & 1 == 1).map(twiddle).product()
    }
}

struct Diagonal {
    factor: DftFactor,
    rotation: i64,
}

impl SlotVector for Diagonal {
    fn slots(&self) -> Slots {
        Slots::from_log(if self.factor.unpack { self.factor.slots.log() + 1 } else { self.factor.butterflies().end })
    }

    fn values(&self) -> Vec<Complex> {
        let (factor, span) = (&self.factor, 1i64 << self.factor.butterflies().end);
        let value = |slot: usize| {
            let row = slot as i64 % span;
            if !factor.is_cyclic() && !(0..span).contains(&(row + self.rotation)) {
                return Complex::ZERO;
            }
            let (row, column) = (row as usize, (row + self.rotation).rem_euclid(span) as usize);
            let entry = if factor.towards_slots { factor.entry(column, row).conj() } else { factor.entry(row, column) };
            if factor.unpack && slot >= factor.slots.count() { -Complex::I * entry } else { entry }
        };
        (0..self.slots().count()).map(value).collect()
    }
}
