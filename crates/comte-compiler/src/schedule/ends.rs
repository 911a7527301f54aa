//! The levels at which tensors arrive from an earlier run, and leave for a later one.
//!
//! A carried value must leave at the level at which it arrives. If levels are spent on the way, it is bootstrapped as it
//! arrives. Otherwise it stays just as high as its readers need it, and keeps all of its precision.

use comte_ckks::Parameters;

use crate::stage::{Carried, Packed, PackedId};

#[derive(Clone)]
pub(super) struct Ends {
    /// For each step, the level that it must have for its own sake.
    pub least: Vec<usize>,
    /// For each result, the level that a later run needs of it.
    pub departures: Vec<usize>,
    /// The inputs that are bootstrapped before anything reads them.
    pub refreshed: Vec<PackedId>,
    /// The other inputs that arrive at a fixed level, with that level.
    fixed: Vec<(PackedId, usize)>,
}

impl Ends {
    /// `least` has the levels that steps need for other reasons. A bootstrap starts at `floor`, and ends at `top`.
    pub fn new(packed: &Packed, mut least: Vec<usize>, floor: usize, top: usize) -> Self {
        let links = &packed.links;
        let spared = links.spare_levels.map(|levels| floor.saturating_add(levels));
        let mut departures = vec![spared.unwrap_or(0); packed.results.len()];
        links.carried.iter().for_each(|carried| departures[carried.result] = spared.unwrap_or(floor));
        let (refreshed, kept): (Vec<&Carried<usize>>, Vec<_>) =
            links.carried.iter().partition(|carried| spends_levels(packed, carried));
        // One carried value may need another to be higher, so each round settles at least one.
        for _ in 0..kept.len() {
            raise_results(packed, &mut least, &departures);
            let needed = needed_levels(packed, least.iter().copied().map(Some).collect());
            for carried in &kept {
                let level = needed[carried.input].filter(|&level| level <= top).unwrap_or(0);
                departures[carried.result] = departures[carried.result].max(level);
            }
        }
        raise_results(packed, &mut least, &departures);

        let arrival = |carried: &&Carried<usize>| (PackedId(carried.input), departures[carried.result]);
        let given = links.given.iter().map(|given| (PackedId(given.input), given.level.0));
        let fixed: Vec<_> = kept.iter().map(arrival).chain(given).collect();
        for (input, level) in refreshed.iter().map(arrival).chain(fixed.iter().copied()) {
            least[input.0] = level;
        }
        let refreshed = refreshed.iter().map(|carried| PackedId(carried.input)).collect();
        Self { least, departures, refreshed, fixed }
    }

    /// The level at which a step arrives, if it is an input that cannot be had any higher.
    pub fn fixed_level(&self, step: PackedId) -> Option<usize> {
        self.fixed.iter().find(|(input, _)| *input == step).map(|&(_, level)| level)
    }
}

/// The levels of a chain that holds the steps and their links with no bootstrap but those of carried values.
pub(crate) fn linked_depth(packed: &Packed) -> usize {
    let ends = Ends::new(packed, vec![0; packed.steps.len()], 0, usize::MAX);
    needed_levels(packed, ends.least.into_iter().map(Some).collect()).into_iter().flatten().max().unwrap_or(0)
}

/// Why the links do not fit parameters that cannot bootstrap, if they are the cause.
pub(crate) fn link_shortfall(packed: &Packed, parameters: &Parameters) -> Option<String> {
    if parameters.recipe().is_some() {
        return None;
    }
    let ends = Ends::new(packed, vec![0; packed.steps.len()], 0, usize::MAX);
    let name = |input: usize| &packed.steps[input].tensor.name;
    if let Some(input) = ends.refreshed.first() {
        return Some(format!(
            "{} is carried and loses levels in each run, and the given parameters have no bootstrap; compile this program \
             first, and the others under its parameters",
            name(input.0)
        ));
    }
    let needed = needed_levels(packed, ends.least.into_iter().map(Some).collect());
    packed.links.given.iter().find_map(|given| {
        let needed = needed[given.input].filter(|&needed| needed > given.level.0)?;
        Some(format!(
            "{} arrives with {} levels to spare, and needs {needed}; compile the program that makes it with at least \
             {needed} spare levels",
            name(given.input),
            given.level
        ))
    })
}

fn raise_results(packed: &Packed, least: &mut [usize], departures: &[usize]) {
    for (result, &level) in packed.results.iter().zip(departures) {
        least[result.0] = least[result.0].max(level);
    }
}

/// Whether a level is spent on some way from a carried input back to itself, in one run or in several.
fn spends_levels(packed: &Packed, carried: &Carried<usize>) -> bool {
    let mut levels = vec![None; packed.steps.len()];
    levels[carried.input] = Some(0);
    for _ in &packed.links.carried {
        for other in &packed.links.carried {
            let result = packed.results[other.result].0;
            levels[result] = levels[result].max(levels[other.input]);
        }
        levels = needed_levels(packed, levels);
    }
    levels[carried.input] > Some(0)
}

/// Raises the level of each step to what its readers need. A step that no step with a level depends on gets none.
fn needed_levels(packed: &Packed, mut levels: Vec<Option<usize>>) -> Vec<Option<usize>> {
    for (index, step) in packed.steps.iter().enumerate().rev() {
        for (operand, depth) in step.kind.needs() {
            levels[operand.0] = levels[operand.0].max(levels[index].map(|level| level.saturating_add(depth)));
        }
    }
    levels
}
