//! What the compiler aims for. It tries goals in order, and takes the first that it meets at that goal's price.
//!
//! | goal | an output's target | for |
//! | --- | --- | --- |
//! | fine | a few millionths of how it varies, or less | a small and smooth program, if that stays cheap |
//! | exact | below half of its step | an output on a grid |
//! | tabular | half a millionth of its size | a program on inputs with a step, whose only corners are exact comparisons |
//! | usual | [`Profile::usual`] | any program |
//! | coarse | [`Profile::coarse`], and failing that whatever can be had | the last resort |
//!
//! A target that the user has stated replaces all of these. In the last goal, and in a network, the argument of a
//! comparison may be too far off for ties to be decided; the report's gap is then wider.

use super::allowance::Allowance;
use super::study::Study;
use super::target::{Profile, has_corners, is_cornered};
use crate::analysis::GUARD;
use crate::lower::Gain;
use crate::options::Options;
use crate::program::Report;

/// The fine target as a share of an output's spread: without functions, and with smooth ones.
const ARITHMETIC_SHARE: f64 = 1.0 / (1 << 24) as f64;
const SMOOTH_SHARE: f64 = 1.0 / (1 << 18) as f64;

/// A fine program has at least this scale, and at most so many levels and multiplications.
const FINE_SCALE_BITS: u32 = 40;
const FINE_DEPTH: usize = 7;
const FINE_WORK: usize = 1 << 22;

/// It is cheap in a ring up to this, or else within this time on one core and this size of keys.
const CHEAP_RING: u32 = 14;
const CHEAP_SECONDS: f64 = 1.0;
const CHEAP_KEY_BYTES: u64 = 64_000_000;

/// No deeper program runs without a bootstrap.
const LEVELED_DEPTH: usize = 32;

/// The exact target as a share of the step.
const EXACT_SHARE: f64 = 0.45;

/// The tabular target as a share of an output's size.
const TABULAR_SHARE: f64 = 1.0 / (1 << 21) as f64;

/// The factor by which the usual target may be missed, if no parameters do better.
const LENIENCE: f64 = 8.0;

/// Without ties, an argument may be off by this share of its range; or, if the gap was chosen or widened, of half of that.
const LOOSE_SHARE: f64 = 1.0 / 256.0;
const LOOSE_HALVES: f64 = 0.5;

/// What a goal is worth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Price {
    Cheap,
    NoBootstrap,
    Any,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Goal {
    /// For each [watched](Study::watched) tensor, in its [unit](Study::units).
    pub targets: Vec<f64>,
    /// The factor by which it may miss them in the last resort.
    pub lenience: f64,
    pub gain: Gain,
    pub price: Price,
}

impl Goal {
    /// There is at least one.
    pub fn all(study: &Study, profiles: &[Profile], allowance: &Allowance) -> Vec<Self> {
        let [tight, loose] = argument_targets(study);
        // The noise of a transformer's last step is nothing beside that of the others.
        let usual_gain = if study.is_transformer() { Gain::None } else { Gain::Usual };
        let goal = |outputs: &[f64], arguments: &[f64]| Self {
            targets: [outputs, arguments].concat(),
            lenience: 1.0,
            gain: usual_gain,
            price: Price::Any,
        };
        if let Some(target) = study.options.target_error {
            let targets: Vec<f64> = allowance.errors.iter().map(|allowed| target - allowed).collect();
            let gain = if study.is_network() { usual_gain } else { Gain::Full };
            let mut goals = vec![
                goal(&targets, &tight),
                Self { gain, ..goal(&targets, &tight) },
                Self { gain, ..goal(&targets, &loose) },
            ];
            // A count would otherwise be squeezed into [-1, 1], and need a far larger scale.
            if profiles.iter().any(|profile| profile.grid.is_some()) {
                goals.swap(0, 1);
            }
            goals.dedup();
            return goals;
        }

        // No precision is worth more than what undecided values take away.
        let targets = |target: &dyn Fn(&Profile) -> f64| -> Vec<f64> {
            profiles
                .iter()
                .zip(&allowance.errors)
                .map(|(profile, allowed)| target(profile).max(allowed / 2.0))
                .collect()
        };
        let [coarse, usual, exact] = [targets(&|profile| profile.coarse), targets(&Profile::usual), targets(&exact)];
        let has_a_step = study.inputs.iter().any(|input| input.has_a_step());
        let mut goals = Vec::new();
        if let Some(share) = fine_share(study) {
            let fine = targets(&|profile| self::exact(profile).min(share * profile.spread()));
            goals.push(Self { gain: Gain::Full, price: Price::Cheap, ..goal(&fine, &tight) });
        }
        if exact != usual {
            let price = if has_a_step { Price::Any } else { Price::NoBootstrap };
            goals.push(Self { gain: Gain::Full, price, ..goal(&exact, &tight) });
        }
        if has_a_step && is_smooth_but_for_exact_comparisons(study) {
            let tabular = targets(&|profile| match profile.grid {
                Some(grid) if profile.usual() < EXACT_SHARE * grid.step => profile.usual(),
                _ => profile.usual().min(TABULAR_SHARE * profile.size),
            });
            goals.extend((tabular != usual).then(|| Self {
                gain: Gain::Full,
                price: Price::NoBootstrap,
                ..goal(&tabular, &tight)
            }));
        }
        if usual != coarse || tight != loose {
            goals.push(Self { lenience: LENIENCE, ..goal(&usual, &tight) });
        }
        let leniences = profiles.iter().map(|profile| profile.tolerable / profile.coarse);
        goals.push(Self { lenience: leniences.fold(f64::INFINITY, f64::min).max(LENIENCE), ..goal(&coarse, &loose) });
        goals
    }

    pub fn least_scale_bits(&self) -> u32 {
        if self.price == Price::Cheap { FINE_SCALE_BITS } else { 0 }
    }

    /// No deeper program can have its price.
    pub fn most_depth(&self) -> usize {
        match self.price {
            Price::Cheap => FINE_DEPTH,
            Price::NoBootstrap => LEVELED_DEPTH,
            Price::Any => usize::MAX,
        }
    }

    pub fn is_worth(&self, report: &Report, options: &Options) -> bool {
        let has_fixed_ring = options.log_degree.is_some() || options.parameters.is_some();
        let is_quick = report.cpu_seconds <= CHEAP_SECONDS && report.key_bytes <= CHEAP_KEY_BYTES;
        match self.price {
            Price::Cheap => report.bootstraps == 0 && (has_fixed_ring || report.log_degree <= CHEAP_RING || is_quick),
            Price::NoBootstrap => report.bootstraps == 0,
            Price::Any => true,
        }
    }
}

fn exact(profile: &Profile) -> f64 {
    profile.grid.map_or(f64::INFINITY, |grid| EXACT_SHARE * grid.step).min(profile.usual())
}

fn is_smooth_but_for_exact_comparisons(study: &Study) -> bool {
    !has_corners(study) && study.counted().next().is_none() && !study.is_network()
}

/// `None` for a program that is never cheap when it is fine.
fn fine_share(study: &Study) -> Option<f64> {
    let is_small_and_smooth = study.primitives.work() <= FINE_WORK && !is_cornered(study) && !study.is_network();
    let has_functions = study.primitives.functions().next().is_some();
    is_small_and_smooth.then_some(if has_functions { SMOOTH_SHARE } else { ARITHMETIC_SHARE })
}

/// The targets of the comparisons' arguments: those that are tried first, and the loose ones.
fn argument_targets(study: &Study) -> [Vec<f64>; 2] {
    let is_inexact = study.primitives.inexact();
    let is_network = study.is_network();
    let pairs = study.comparisons.iter().map(|comparison| {
        let gap = study.ranges.gap(comparison.node);
        if gap.is_centred {
            return (LOOSE_HALVES, LOOSE_HALVES);
        }
        let loose = match study.options.resolution {
            _ if !gap.is_counted() => GUARD,
            Some(_) => LOOSE_HALVES,
            None => GUARD.max(LOOSE_SHARE * gap.reach),
        };
        (if is_network && is_inexact[comparison.argument.0] { loose } else { GUARD }, loose)
    });
    let (first, loose) = pairs.unzip();
    [first, loose]
}
