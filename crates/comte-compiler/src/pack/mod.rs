//! Gives every step a layout, and every linear map a route between two layouts.
//!
//! Steps that meet in a product or a polynomial form a class with one layout. A class that a linear step produces takes
//! the cheapest of a few candidates. The others hold inputs, which the client can lay out in any way, so each
//! [`Style`] is tried on the whole program.

mod choice;
mod facts;
mod imposed;
mod in_place;
mod sequences;
mod style;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rayon::prelude::*;

use self::choice::{Choice, Source, Tables, Weighing, choose, later_cost, with_unmoved};
use self::facts::Facts;
use self::imposed::imposed_layouts;
use self::sequences::Sequences;
use self::style::Style;
use crate::layout::Layout;
use crate::map::Entries;
use crate::method::table::{self, Effort};
use crate::method::{Method, Route};
use crate::price::{polynomial_work, work};
use crate::stage::{Kind, LayoutId, Lowered, LoweredId, Packed, PackedId, PackedStep};

/// What a level costs for each ciphertext, in key switches.
const LEVEL_COST: f64 = 5.0;

/// What a spill costs where a bootstrap is likely to do the mask's work, and where the mask's level may bring a
/// bootstrap forward.
const ABSORBED_SPILL_COST: f64 = 1.0;
const EARLY_SPILL_COST: f64 = 10.0;

/// What a bootstrap costs for each level that it gives, in key switches at the levels of a polynomial.
const BOOTSTRAP_COST: f64 = 4.0;

/// How much the server's memory counts against its time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Memory {
    Ample,
    Short,
}

impl Memory {
    /// What storing a diagonal as long as the slots costs, in key switches.
    fn diagonal_cost(self) -> f64 {
        match self {
            Self::Ample => 0.03,
            Self::Short => 1.0,
        }
    }
}

/// Packs the steps into ciphertexts of `slots` slots.
pub(crate) fn pack(lowered: &Lowered, slots: usize, memory: Memory) -> Packed {
    let facts = Facts::new(lowered);
    let weighing = Weighing { slots, level: LEVEL_COST, spill: LEVEL_COST, diagonal: memory.diagonal_cost() };
    let entries = lowered.steps.iter().map(|step| step.kind.operands().iter().map(|_| OnceLock::new()).collect());
    let sequences = Sequences::of(lowered, slots);
    let imposed = imposed_layouts(lowered, &facts, sequences.as_ref(), slots);
    let styles = Style::all(lowered, sequences.as_ref(), slots);
    let has_canvas = styles.iter().any(|style| matches!(style, Style::Images(_)));
    let packer = Packer {
        lowered,
        facts,
        imposed,
        weighing,
        has_canvas,
        entries: entries.collect(),
        least_cost: Mutex::new(f64::INFINITY),
    };
    let best =
        [Tables::Small, Tables::Affordable, Tables::Any].into_iter().find_map(|tables| packer.best(&styles, tables));
    packer.finish(best.expect("the table method takes any map"))
}

struct Packer<'a> {
    lowered: &'a Lowered,
    facts: Facts,
    /// For the first step of each class.
    imposed: Vec<Option<Layout>>,
    weighing: Weighing,
    has_canvas: bool,
    /// For each step and term.
    entries: Vec<Vec<OnceLock<Entries>>>,
    /// Of any style that has been completed.
    least_cost: Mutex<f64>,
}

/// The result of one style.
struct Assignment {
    /// For the first step of each class.
    layouts: Vec<Option<Layout>>,
    /// For each step and term.
    routes: Vec<Vec<Route>>,
    cost: f64,
}

impl Packer<'_> {
    /// The cheapest of the styles. They are begun in order, so that a good one cuts the later ones short.
    fn best(&self, styles: &[Style], tables: Tables) -> Option<Assignment> {
        let assignments = styles
            .iter()
            .enumerate()
            .par_bridge()
            .filter_map(|(rank, style)| Some((rank, self.assign(style, tables)?)));
        assignments.min_by(|(i, a), (j, b)| a.cost.total_cmp(&b.cost).then(i.cmp(j))).map(|(_, best)| best)
    }

    /// `None` if the style costs more than one that is known, or needs a larger table than it may have.
    fn assign(&self, style: &Style, tables: Tables) -> Option<Assignment> {
        let count = self.lowered.steps.len();
        let mut assignment = Assignment { layouts: self.imposed.clone(), routes: vec![Vec::new(); count], cost: 0.0 };
        let least_cost = || self.least_cost.lock().unwrap_or_else(PoisonError::into_inner);
        for (index, step) in self.lowered.steps.iter().enumerate() {
            let class = self.facts.classes[index];
            let shape = &step.tensor.shape;
            if matches!(step.kind, Kind::Linear { .. }) {
                let sources = self.sources(index, &assignment.layouts);
                let required = match (&assignment.layouts[class], style.layouts(shape)) {
                    (Some(fixed), _) => vec![fixed.clone()],
                    (None, own) if !own.is_empty() && matches!(style, Style::Rows(_)) => {
                        with_unmoved(own, &sources, shape)
                    }
                    (None, own) => own,
                };
                let Choice { layout, routes, cost } = choose(&sources, shape, required, self.weighing(index), tables)?;
                assignment.layouts[class] = Some(layout);
                assignment.routes[index] = routes;
                assignment.cost += self.facts.weights[index] * cost;
            }
            let layout = assignment.layouts[class].get_or_insert_with(|| style.layout(shape, self.weighing.slots));
            assignment.cost += later_cost(layout) / 2.0 + self.nonlinear_work(index) * layout.ciphertexts as f64;
            if assignment.cost > *least_cost() {
                return None;
            }
        }
        tracing::debug!(?style, assignment.cost, "packed in one style");
        let mut least_cost = least_cost();
        *least_cost = least_cost.min(assignment.cost);
        Some(assignment)
    }

    fn weighing(&self, step: usize) -> Weighing {
        match (self.facts.expects_bootstraps, self.facts.fresh[step]) {
            _ if self.facts.may_spill[step] => Weighing { spill: 0.0, ..self.weighing },
            (false, _) => self.weighing,
            (true, true) => Weighing { spill: EARLY_SPILL_COST, ..self.weighing },
            (true, false) => Weighing { spill: ABSORBED_SPILL_COST, ..self.weighing },
        }
    }

    /// For each ciphertext of a polynomial, its key switches and its share of the bootstraps.
    fn nonlinear_work(&self, step: usize) -> f64 {
        let Kind::Polynomial { polynomial, .. } = &self.lowered.steps[step].kind else { return 0.0 };
        let bootstraps = if self.facts.expects_bootstraps { BOOTSTRAP_COST * polynomial.depth() as f64 } else { 0.0 };
        polynomial_work(polynomial.terms()) + bootstraps
    }

    fn layout<'a>(&self, step: usize, layouts: &'a [Option<Layout>]) -> &'a Layout {
        layouts[self.facts.classes[step]].as_ref().expect("a class has a layout from its first step on")
    }

    fn sources<'a>(&'a self, step: usize, layouts: &'a [Option<Layout>]) -> Vec<Source<'a>> {
        let Kind::Linear { terms, .. } = &self.lowered.steps[step].kind else { return Vec::new() };
        let sources = terms.iter().zip(&self.entries[step]).map(|(term, entries)| Source {
            map: &term.map,
            layout: self.layout(term.source.0, layouts),
            clean: self.facts.clean[term.source.0],
            has_canvas: self.has_canvas,
            entries,
        });
        sources.collect()
    }

    /// Makes the table method's routes exact, and puts a mask after each step whose spill would do harm.
    fn finish(&self, Assignment { layouts, mut routes, .. }: Assignment) -> Packed {
        routes.par_iter_mut().enumerate().for_each(|(step, routes)| {
            for (route, source) in routes.iter_mut().zip(self.sources(step, &layouts)) {
                if route.method == Method::Table {
                    *route =
                        table::route(&source.crossing(self.layout(step, &layouts)), source.entries(), Effort::Exact);
                }
            }
        });
        let links = self.lowered.links.clone();
        let mut packed =
            Packed { links, steps: Vec::new(), results: Vec::new(), counted: Vec::new(), layouts: Vec::new() };
        let mut names: Vec<PackedId> = Vec::new();
        for (index, routes) in routes.into_iter().enumerate() {
            let spills = routes.iter().any(|route| route.spills) && !self.facts.may_spill[index];
            let mut routes = routes.into_iter().map(Arc::new);
            let kind = &self.lowered.steps[index].kind;
            let kind = kind.advanced(|operand| names[operand.0], |_| routes.next().expect("each term has a route"));
            let layout = self.layout(index, &layouts);
            let step = self.push(&mut packed, kind, LoweredId(index), layout);
            names.push(if spills { self.push(&mut packed, Kind::Mask(step), LoweredId(index), layout) } else { step });
        }
        packed.results = self.lowered.results.iter().map(|result| names[result.0]).collect();
        packed.counted = self.lowered.counted.iter().map(|sign| names[sign.0]).collect();
        packed
    }

    fn push(
        &self,
        packed: &mut Packed,
        kind: Kind<PackedId, Arc<Route>>,
        origin: LoweredId,
        layout: &Layout,
    ) -> PackedId {
        let work = work(&kind, layout, |operand| packed.layout(operand), self.weighing.slots);
        let known = packed.layouts.iter().position(|known| known == layout).unwrap_or_else(|| {
            packed.layouts.push(layout.clone());
            packed.layouts.len() - 1
        });
        let tensor = self.lowered.steps[origin.0].tensor.clone();
        let fragility = self.lowered.steps[origin.0].fragility;
        packed.steps.push(PackedStep { kind, tensor, layout: LayoutId(known), origin, work, fragility });
        PackedId(packed.steps.len() - 1)
    }
}

#[cfg(test)]
mod tests {
    use comte_graph::{Array, Window};

    use super::*;
    use crate::testing::{graph, lowered};

    fn routes(packed: &Packed) -> Vec<&Route> {
        let terms = packed
            .steps
            .iter()
            .filter_map(|step| if let Kind::Linear { terms, .. } = &step.kind { Some(terms) } else { None });
        terms.flatten().map(|term| &*term.route).collect()
    }

    #[test]
    fn a_large_convolution_is_periodic_and_followed_by_its_mask() {
        let lowered = lowered(&graph(&[1, 64, 56, 56], |g, x| {
            let weights = g.constant(Array::new(&[64, 64, 3, 3], vec![0.1; 64 * 64 * 9])?);
            g.conv(x, weights, 1, &Window { pads: vec![(1, 1); 2], ..Window::default() })
        }));
        let packed = pack(&lowered, 1 << 15, Memory::Ample);
        assert!(matches!(routes(&packed)[..], [Route { method: Method::Periodic(..=64), spills: true, .. }]));
        assert!(matches!(packed.steps[packed.results[0].0].kind, Kind::Mask(_)));
        assert!(packed.layouts.iter().all(|layout| layout.ciphertexts <= 8));
    }

    #[test]
    fn a_long_strided_signal_takes_few_rotations() {
        let lowered = lowered(&graph(&[1, 16, 16384], |g, x| {
            let weights = g.constant(Array::new(&[16, 16, 5], vec![0.1; 16 * 16 * 5])?);
            g.conv(x, weights, 1, &Window { strides: vec![2], ..Window::default() })
        }));
        let packed = pack(&lowered, 1 << 12, Memory::Ample);
        assert!(routes(&packed)[0].rotations().len() < 100);
    }

    #[test]
    fn a_sum_down_a_long_table_adds_ciphertexts_before_it_rotates() {
        let packed = pack(&lowered(&graph(&[100_000, 8], |g, x| g.sum(x, &[0], false))), 1 << 12, Memory::Ample);
        assert!(packed.steps.iter().map(|step| step.work).sum::<f64>() < 12.0);
    }
}
