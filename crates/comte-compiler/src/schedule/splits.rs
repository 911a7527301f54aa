//! Chooses baby and giant steps. All the blocks of a route get the same, so that they share each input's baby steps.

use std::collections::HashMap;
use std::sync::Arc;

use comte_ckks::circuit::Split;
use comte_ckks::{Level, Parameters};

use crate::method::{Method, Route};
use crate::stage::{Kind, Packed, SplitRoute};

/// Without a bootstrap, a route with more diagonals than this needs most of the keys, so it is split for the fewest.
const MANY_DIAGONALS: usize = 512;

/// How far the numbers of a route's inputs and outputs may tilt its split. Beyond this, the keys would grow too many.
const MOST_TILT: f64 = 4.0;

pub(super) struct Splits<'a> {
    parameters: &'a Parameters,
    /// Whether a route that has a choice is split for the fewest keys.
    is_frugal: bool,
    /// That of the program's layers on rows of tokens, if it has any. They all take the same steps, and so the same keys.
    of_rows: Option<Split>,
    known: HashMap<(Level, [usize; 2], Vec<i64>), Split>,
}

impl<'a> Splits<'a> {
    pub fn new(packed: &Packed, parameters: &'a Parameters, is_frugal: bool) -> Self {
        let terms = packed.steps.iter().flat_map(|step| match &step.kind {
            Kind::Linear { terms, .. } => &terms[..],
            _ => &[],
        });
        let of_rows = terms.filter_map(|term| paired_split(&term.route)).max_by_key(|split| split.modulus);
        Self { parameters, is_frugal, of_rows, known: HashMap::new() }
    }

    /// For a route whose argument is at this level.
    pub fn split(&mut self, route: &Arc<Route>, level: Level) -> SplitRoute {
        let split = match route.whole {
            true => Split::BABIES_ONLY,
            false => paired_split(route).unwrap_or_else(|| self.cheapest(route, level)),
        };
        SplitRoute { route: route.clone(), splits: vec![split; route.blocks.len()] }
    }

    fn cheapest(&mut self, route: &Route, level: Level) -> Split {
        let (parameters, slots) = (self.parameters, self.parameters.slots().count());
        let entry = self.known.entry((level, route.ends(), route.rotations()));
        *entry.or_insert_with_key(|(_, [inputs, outputs], rotations)| {
            // A layer on a single token takes little of the time, so it makes do with the other layers' baby steps.
            let is_dense = |split: &Split| {
                let [babies, giants] = split.steps(rotations.iter().copied(), slots).map(|steps| steps.len() + 1);
                babies == split.modulus as usize && giants <= 2 * babies
            };
            self.of_rows.filter(is_dense).unwrap_or_else(|| {
                if self.is_frugal {
                    return Split::fewest_keys(rotations, slots);
                }
                let tilt = (*outputs as f64 / *inputs as f64).clamp(MOST_TILT.recip(), MOST_TILT);
                let saves_keys = parameters.recipe().is_none() && rotations.len() > MANY_DIAGONALS;
                let giant_cost = if saves_keys { 1.0 } else { tilt * Split::giant_cost(parameters, level) };
                Split::cheapest(rotations, slots, giant_cost)
            })
        })
    }
}

/// A giant step costs about four baby steps.
fn paired_split(route: &Route) -> Option<Split> {
    let Method::Paired(width) = route.method else { return None };
    Some(Split { modulus: 2 << (width.ilog2() / 2), offset: 0 })
}
