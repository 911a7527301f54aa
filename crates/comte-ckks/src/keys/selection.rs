//! Chooses the keys that serve a list of uses.

use std::collections::{BTreeMap, BTreeSet};

use comte_math::Level;
use comte_math::chain::Window;

use super::{Gadget, KeyKind, KeySpec};
use crate::{Parameters, Result};

/// How much slower than its own best key a level may switch, in order to share the key of higher levels.
const SHARING_TOLERANCE: f64 = 1.1;
/// The same where that makes the keys smaller and their size matters more than the time. In a program with no bootstrap,
/// for one, making and sending a key takes far longer than using it.
const FRUGAL_TOLERANCE: f64 = 1.5;
/// A switch over so few limbs takes too little of a program's time to deserve a key of its own.
const FEW_LIMBS: usize = 5;

/// How readily levels share their keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sharing {
    /// Only where that costs little time.
    #[default]
    Narrow,
    /// A level is not charged for the auxiliary primes that its switches leave out, so most levels share one key. That
    /// suits a circuit that makes the same rotations at many levels.
    Wide,
    /// The same, and a level accepts a much slower switch if that saves keys.
    Frugal,
}

/// Keys for these uses, each over no more primes than its levels need.
///
/// Levels are grouped into bands that share a gadget. All automorphisms at one level get the same one, as hoisting
/// requires.
pub fn for_uses(parameters: &Parameters, uses: &BTreeSet<(KeyKind, Level)>) -> Result<Vec<KeySpec>> {
    with_sharing(parameters, uses, Sharing::Narrow)
}

/// The same, with bands that may be wider.
pub(crate) fn with_sharing(
    parameters: &Parameters,
    uses: &BTreeSet<(KeyKind, Level)>,
    sharing: Sharing,
) -> Result<Vec<KeySpec>> {
    let mut specs = BTreeSet::new();
    for relinearization in [true, false] {
        let shares_bands = |kind: KeyKind| match kind {
            KeyKind::Relinearization => relinearization,
            KeyKind::Automorphism(_) => !relinearization,
            _ => false,
        };
        let class: Vec<_> = uses.iter().copied().filter(|&(kind, _)| shares_bands(kind)).collect();
        for (levels, gadget) in bands(parameters, &class, if relinearization { Sharing::Narrow } else { sharing })? {
            specs.extend(band_keys(parameters, &class, &levels, &gadget));
        }
    }
    if let Some(recipe) = parameters.recipe() {
        specs.extend(
            uses.iter().filter_map(|&(kind, _)| Some(KeySpec { kind, gadget: recipe.gadget(parameters, kind)? })),
        );
    }
    Ok(specs.into_iter().collect())
}

/// One key for all levels up to the top.
pub fn for_all_levels(parameters: &Parameters, kind: KeyKind) -> Result<KeySpec> {
    Ok(KeySpec { kind, gadget: Gadget::best(parameters, parameters.windows_between(Level::BASE, parameters.top()))? })
}

/// The keys for the uses at some levels, which share a gadget.
fn band_keys(parameters: &Parameters, uses: &[(KeyKind, Level)], levels: &[Level], gadget: &Gadget) -> Vec<KeySpec> {
    let mut windows: BTreeMap<KeyKind, Window> = BTreeMap::new();
    for &(kind, level) in uses.iter().filter(|(_, level)| levels.contains(level)) {
        let window = parameters.window(level);
        windows.entry(kind).and_modify(|known| *known = known.union(window)).or_insert(window);
    }
    windows.into_iter().map(|(kind, window)| KeySpec { kind, gadget: gadget.restrict(window) }).collect()
}

fn bands(parameters: &Parameters, uses: &[(KeyKind, Level)], sharing: Sharing) -> Result<Vec<(Vec<Level>, Gadget)>> {
    let mut bands: Vec<(Vec<Level>, Gadget)> = Vec::new();
    let mut best_work = BTreeMap::new();
    let limbs = |levels: &[Level], gadget: &Gadget| -> usize {
        band_keys(parameters, uses, levels, gadget).iter().map(|key| key.gadget.stored_limbs()).sum()
    };
    for level in uses.iter().map(|&(_, level)| level).collect::<BTreeSet<_>>().into_iter().rev() {
        let own = Gadget::best(parameters, parameters.window(level))?;
        best_work.insert(level, own.work());
        if let Some((members, gadget)) = bands.last_mut()
            && let Ok(wider) = Gadget::best(parameters, gadget.window().union(own.window()))
        {
            let joined = [&members[..], &[level]].concat();
            let saves = limbs(&joined, &wider) < limbs(members, gadget) + limbs(&[level], &own);
            let is_cheap = wider.window().limbs() <= FEW_LIMBS;
            let favours_size = is_cheap || sharing == Sharing::Frugal || parameters.recipe().is_none();
            let tolerance = if saves && favours_size { FRUGAL_TOLERANCE } else { SHARING_TOLERANCE };
            let work = |member: &Level| {
                let own = wider.restrict(parameters.window(*member));
                let auxiliary =
                    if sharing == Sharing::Narrow { own.auxiliary } else { own.auxiliary_needed(parameters, 1.0) };
                Gadget { auxiliary, ..own }.work()
            };
            if joined.iter().all(|member| work(member) <= tolerance * best_work[member]) {
                (*members, *gadget) = (joined, wider);
                continue;
            }
        }
        bands.push((vec![level], own));
    }
    Ok(bands)
}
