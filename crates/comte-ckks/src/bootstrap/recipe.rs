//! The recipe of a bootstrap: the data that decides its keys and its result.

use std::ops::Range;

use comte_math::{Galois, Level, Slots, chebyshev};
use serde::{Deserialize, Serialize};

use super::dft::DftFactor;
use super::precision::Sizes;
use crate::circuit::Split;
use crate::keys::{Gadget, KeyKind};
use crate::parameters::require;
use crate::{Parameters, Result};

/// One matrix product of a slot transform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Factor {
    /// How many stages of butterflies it merges.
    pub stages: u32,
    /// How many levels it goes down: 0, 1 or 2.
    pub levels: usize,
    /// Its baby and giant steps. The first factor towards slots has baby steps only.
    pub split: Split,
}

/// How to bootstrap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// The message is scaled to `2^-ratio_bits` of the base modulus.
    pub ratio_bits: u32,
    /// SlotToCoeff, from the lowest stages up. It ends at the base.
    pub to_coefficients: Vec<Factor>,
    /// The auxiliary primes of the keys that switch back from the sparse secret.
    pub raise_auxiliary: usize,
    /// CoeffToSlot, from the highest stages down. It starts at the chain's highest level.
    pub to_slots: Vec<Factor>,
    /// K: EvalMod's polynomial takes `x = (t/q0 - 1/4) / K`.
    pub interval: u32,
    /// The coefficients of `T_0, T_2, T_4 ..` in the approximation of `cos(2 pi K x / 2^doublings)`.
    pub cosine: Vec<f64>,
    /// The double-angle steps that follow.
    pub doublings: usize,
}

/// A factor in its place.
pub(super) struct Placed {
    pub factor: Factor,
    pub dft: DftFactor,
    pub level: Level,
}

/// The stages of each factor, in the order they are applied, out of `total`.
pub(super) fn stage_ranges(factors: &[Factor], total: u32, towards_slots: bool) -> impl Iterator<Item = Range<u32>> {
    factors.iter().scan(0, move |done, factor| {
        let (start, end) = (*done, *done + factor.stages);
        *done = end;
        Some(if towards_slots { total - end..total - start } else { start..end })
    })
}

impl Recipe {
    /// The lowest level from which it can start.
    pub fn input_level(&self) -> Level {
        Level(self.to_coefficients.iter().map(|factor| factor.levels).sum())
    }

    /// The levels that EvalMod takes.
    pub fn eval_mod_depth(&self) -> usize {
        chebyshev::depth(2 * self.cosine.len() - 2) + self.doublings
    }

    pub(crate) fn noise(&self, parameters: &Parameters) -> f64 {
        Sizes::of(parameters, self).noise(self)
    }

    /// The part of its noise that fresh keys from the sparse secret cause.
    pub(crate) fn raise_noise(&self, parameters: &Parameters) -> f64 {
        Sizes::of(parameters, self).raise_noise(self)
    }

    /// A bound takes its bits from SlotToCoeff's diagonals, whose error may grow to twice that of everything else.
    pub(crate) fn largest_bound(&self, parameters: &Parameters) -> f64 {
        let spare = 2.0 * self.noise(parameters) / Sizes::of(parameters, self).diagonal_noise(self, false);
        let fitting = parameters.capacity(self.input_level()).min(spare.powi(self.to_coefficients.len() as i32));
        fitting.log2().floor().clamp(0.0, 40.0).exp2()
    }

    /// The only gadget that a key to or from the sparse secret may have; `None` for other kinds.
    pub(crate) fn gadget(&self, parameters: &Parameters, kind: KeyKind) -> Option<Gadget> {
        let base = parameters.window(Level::BASE);
        let highest = parameters.window(parameters.chain().highest());
        match kind {
            KeyKind::ToSparse => Some(Gadget::whole(base, base.limbs())),
            KeyKind::FromSparse(_) => Some(Gadget::whole(highest, self.raise_auxiliary)),
            KeyKind::MasterFromSparse => Some(Gadget::whole(highest, self.raise_auxiliary + 1)),
            _ => None,
        }
    }

    /// The factors of one direction, for a slot count.
    pub(super) fn placed(&self, parameters: &Parameters, towards_slots: bool, slots: Slots, real: bool) -> Vec<Placed> {
        let (factors, mut level) = if towards_slots {
            (&self.to_slots, parameters.chain().highest())
        } else {
            (&self.to_coefficients, self.input_level())
        };
        let ranges = stage_ranges(factors, parameters.slots().log(), towards_slots);
        let place = |(index, (&factor, stages)): (usize, (&Factor, _))| {
            let unpack = towards_slots && index == factors.len() - 1 && !real && slots < parameters.slots();
            level = level - factor.levels;
            Placed { factor, dft: DftFactor { stages, slots, towards_slots, unpack }, level: level + factor.levels }
        };
        factors.iter().zip(ranges).enumerate().map(place).collect()
    }

    /// Every factor, with the level at which it starts.
    pub(crate) fn factor_levels(&self, parameters: &Parameters) -> impl Iterator<Item = (Level, Factor)> {
        let placed = [false, true]
            .into_iter()
            .flat_map(|towards_slots| self.placed(parameters, towards_slots, parameters.slots(), true));
        placed.map(|placed| (placed.level, placed.factor))
    }

    /// The keys that one shape of bootstrap switches with, each with its level.
    pub fn key_uses(&self, parameters: &Parameters, slots: Slots, real: bool) -> Vec<(KeyKind, Level)> {
        let log_degree = parameters.log_degree();
        let rotation = |steps| Galois::rotation(steps, log_degree);
        let mut to_slots = self.placed(parameters, true, slots, real);
        let first = to_slots.remove(0);
        let mut uses = vec![(KeyKind::ToSparse, Level::BASE)];
        uses.extend(first.dft.rotations().map(|steps| (KeyKind::FromSparse(rotation(steps).exponent()), first.level)));
        for Placed { factor, dft, level } in self.placed(parameters, false, slots, real).into_iter().chain(to_slots) {
            let steps = factor.split.steps(dft.rotations(), parameters.slots().count()).into_iter().flatten();
            uses.extend(steps.map(|steps| (KeyKind::of(rotation(steps)), level)));
        }
        let top = parameters.top();
        uses.push((KeyKind::of(Galois::conjugation(log_degree)), top + self.eval_mod_depth()));
        uses.extend((1..=self.eval_mod_depth()).map(|above| (KeyKind::Relinearization, top + above)));
        if !real && slots < parameters.slots() {
            uses.push((KeyKind::of(rotation(slots.count() as i64)), top));
        }
        uses
    }

    pub(crate) fn validate(&self, parameters: &Parameters) -> Result<()> {
        let broken = |what: &'static str| move || format!("the bootstrap's recipe has {what}");
        let (base, highest) = (parameters.window(Level::BASE), parameters.chain().highest());
        require(parameters.log_degree() >= 7, || "bootstrapping needs N of at least 2^7".into())?;
        require(
            (2..=20).contains(&self.ratio_bits) && (2..=64).contains(&self.interval),
            broken("a ratio or an interval out of range"),
        )?;
        let bounded = self.cosine.iter().all(|coefficient| coefficient.abs() < 1e6);
        require(
            (2..=128).contains(&self.cosine.len()) && bounded && (1..=8).contains(&self.doublings),
            broken("an unusable polynomial"),
        )?;
        for factors in [&self.to_coefficients, &self.to_slots] {
            let modest = factors.len() <= 16 && factors.iter().all(|factor| factor.stages <= 9 && factor.levels <= 2);
            require(
                modest && factors.iter().map(|factor| factor.stages).sum::<u32>() == parameters.slots().log(),
                broken("factors that do not make up the transform"),
            )?;
            require(
                factors.last().is_some_and(|factor| factor.levels > 0),
                broken("a last factor that does not rescale"),
            )?;
        }
        let above = self.eval_mod_depth() + self.to_slots.iter().map(|factor| factor.levels).sum::<usize>();
        require(
            self.input_level() <= parameters.top() && parameters.top() + above == highest,
            broken("other levels than the chain"),
        )?;
        let auxiliary = parameters.description().auxiliary.len();
        require(
            (1..=auxiliary).contains(&self.raise_auxiliary) && base.limbs() <= auxiliary,
            broken("too few auxiliary primes"),
        )?;
        require(self.noise(parameters) < 1.0 / 32.0, broken("levels too small to leave any precision"))?;
        let (security, log_degree) = (parameters.security(), parameters.log_degree());
        require(security.sparse_modulus_limit(log_degree) != Some(0), || {
            "bootstrapping is offered at 128-bit security only, with N of at least 2^15".into()
        })?;
        security.check(log_degree, parameters.key_bits(base, base.limbs()), true)?;
        security.check(log_degree, parameters.key_bits(parameters.window(highest), self.raise_auxiliary), false)
    }
}
