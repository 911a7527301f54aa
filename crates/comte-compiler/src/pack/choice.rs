//! Chooses the layout of one linear step, and a route for each of its terms.

use std::sync::OnceLock;

use super::in_place::in_place;
use crate::layout::{Layout, Order, anchored};
use crate::map::{Entries, Map};
use crate::method::table::{self, Effort};
use crate::method::{Crossing, Method, Route, structured_routes};

/// What each ciphertext of a result, and each doubling of its period, will cost later steps, in key switches.
const CIPHERTEXT_COST: f64 = 12.0;
const PERIOD_COST: f64 = 0.6;

/// The table method is always tried for tensors up to this size. It finds tighter layouts than tiles can describe.
const SMALL_TENSOR: usize = 1 << 16;

/// It is tried for a larger one only if other methods fail, or take this many key switches for each ciphertext.
const POOR_WORK: f64 = 40.0;

/// Beyond this many entries, it is tried only if they fail. The second limit is for convolutions that fit no canvas,
/// whose strides only a table packs well.
const LARGEST_TABLE: usize = 1 << 23;
const LARGEST_STRIDED_TABLE: usize = 1 << 26;

/// The maps that the table method may be given where no other method applies.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tables {
    /// Those with up to [`LARGEST_TABLE`] entries.
    Small,
    /// Also views, and maps without strands.
    Affordable,
    Any,
}

/// The prices of what a route takes besides time, in key switches.
#[derive(Clone, Copy)]
pub(super) struct Weighing {
    pub slots: usize,
    /// For each ciphertext.
    pub level: f64,
    pub spill: f64,
    /// For storing a diagonal as long as the slots.
    pub diagonal: f64,
}

/// A term of the step, with what is known of its argument.
pub(super) struct Source<'a> {
    pub map: &'a Map,
    pub layout: &'a Layout,
    pub clean: bool,
    /// Whether the program's images fit any canvas.
    pub has_canvas: bool,
    /// Kept for every style, and made when the table method first needs it.
    pub entries: &'a OnceLock<Entries>,
}

pub(super) struct Choice {
    pub layout: Layout,
    /// Those of the table method are estimates.
    pub routes: Vec<Route>,
    pub cost: f64,
}

impl Source<'_> {
    pub fn crossing<'a>(&'a self, to: &'a Layout) -> Crossing<'a> {
        Crossing { map: self.map, from: self.layout, to, clean: self.clean || self.layout.is_full() }
    }

    pub fn entries(&self) -> &Entries {
        self.entries.get_or_init(|| Entries::new(self.map))
    }

    fn has_few_entries(&self) -> bool {
        let is_strided = self.map.as_convolution().is_some_and(|c| c.x.stride * c.y.stride > 1);
        self.map.entry_count() <= if is_strided && !self.has_canvas { LARGEST_STRIDED_TABLE } else { LARGEST_TABLE }
    }

    fn may_have_a_table(&self, tables: Tables) -> bool {
        match tables {
            Tables::Small => self.has_few_entries(),
            Tables::Affordable => {
                self.has_few_entries() || self.map.strands().is_none() || self.map.as_view().is_some()
            }
            Tables::Any => true,
        }
    }

    /// Whether it mixes elements by a table and keeps their number. A listed layout would save it little, and would
    /// cost each tensor that meets its result a permutation.
    fn is_irregular_square(&self) -> bool {
        self.map.strands().is_none() && self.map.as_view().is_none() && self.map.rows() == self.map.columns()
    }

    fn is_small(&self) -> bool {
        self.map.rows().max(self.map.columns()) <= SMALL_TENSOR
    }
}

/// What a layout will cost later steps.
pub(super) fn later_cost(layout: &Layout) -> f64 {
    CIPHERTEXT_COST * layout.ciphertexts as f64 + PERIOD_COST * f64::from(layout.period.ilog2())
}

/// The cheapest of the `required` layouts; or, if there are none, of any that suit a tensor of `shape`.
pub(super) fn choose(
    sources: &[Source],
    shape: &[usize],
    required: Vec<Layout>,
    weighing: Weighing,
    tables: Tables,
) -> Option<Choice> {
    let is_free = required.is_empty();
    let mut layouts = required;
    if is_free {
        extend(
            &mut layouts,
            unchanged(sources, shape).chain(Order::ALL.map(|order| order.layout(shape, weighing.slots))),
        );
        extend(&mut layouts, sources.iter().take(2).flat_map(|source| in_place(source.map, source.layout)));
    }
    let mut options: Vec<Vec<Vec<Route>>> = layouts.iter().map(|layout| structured(sources, layout)).collect();
    let best = cheapest(sources, &layouts, &options, weighing);
    let is_possible = sources.iter().all(|source| source.may_have_a_table(tables));
    if !is_possible || best.as_ref().is_some_and(|best| !is_worth_a_table(sources, best, is_free, weighing)) {
        return best;
    }
    if is_free {
        for source in sources.iter().take(2).filter(|source| !source.is_irregular_square()) {
            let positions = source.layout.positions();
            let anchors = (0..source.map.rows()).map(|row| source.entries().anchor(row));
            let anchors: Vec<_> = anchors.map(|anchor| anchor.map(|column| positions[column] as usize)).collect();
            extend(&mut layouts, anchored(&anchors, source.layout, weighing.slots));
        }
        options.resize(layouts.len(), vec![Vec::new(); sources.len()]);
    }
    for (layout, options) in layouts.iter().zip(&mut options) {
        for (source, routes) in sources.iter().zip(options) {
            if routes.is_empty() || source.has_few_entries() {
                routes.push(table::route(&source.crossing(layout), source.entries(), Effort::Estimate));
            }
        }
    }
    cheapest(sources, &layouts, &options, weighing)
}

/// These layouts, and those that leave the elements of the first terms where they are.
pub(super) fn with_unmoved(mut layouts: Vec<Layout>, sources: &[Source], shape: &[usize]) -> Vec<Layout> {
    // An equal layout with other axes would not do in the place of an unchanged one, which needs no route.
    let unchanged: Vec<Layout> = unchanged(sources, shape).filter(|layout| !layouts.contains(layout)).collect();
    layouts.extend(unchanged);
    extend(&mut layouts, sources.iter().take(2).flat_map(|source| in_place(source.map, source.layout)));
    layouts
}

fn unchanged<'a>(sources: &'a [Source<'a>], shape: &[usize]) -> impl Iterator<Item = Layout> + use<'a> {
    let size: usize = shape.iter().product();
    let layouts = sources.iter().map(|source| source.layout);
    layouts.filter(move |layout| layout.size() == size).take(2).cloned()
}

/// Adds the layouts that put some element elsewhere than all the known ones do.
fn extend(known: &mut Vec<Layout>, more: impl IntoIterator<Item = Layout>) {
    for layout in more {
        if !known.iter().any(|other| other.places_like(&layout)) {
            known.push(layout);
        }
    }
}

fn structured(sources: &[Source], layout: &Layout) -> Vec<Vec<Route>> {
    sources.iter().map(|source| structured_routes(&source.crossing(layout))).collect()
}

fn is_worth_a_table(sources: &[Source], best: &Choice, is_free: bool, weighing: Weighing) -> bool {
    let ciphertexts = sources.iter().map(|source| source.layout.ciphertexts).sum::<usize>() + best.layout.ciphertexts;
    let is_poor = best.cost > weighing.level + POOR_WORK * ciphertexts as f64;
    let is_affordable = sources.iter().all(Source::has_few_entries);
    let is_regular = |route: &Route| route.method.period().is_some() || route.method == Method::Rowwise;
    is_affordable
        && (is_free || !best.routes.iter().any(is_regular))
        && (is_poor || sources.iter().all(Source::is_small))
}

/// The cheapest layout that has a route for every term. `options` lists routes by layout, and then by term.
fn cheapest(sources: &[Source], layouts: &[Layout], options: &[Vec<Vec<Route>>], weighing: Weighing) -> Option<Choice> {
    let choices = layouts.iter().zip(options).filter_map(|(layout, options)| {
        let best = sources.iter().zip(options).map(|(source, routes)| {
            least(routes.iter().map(|route| (route, source.layout)), |&term| weighing.cost(&[term], layout))
        });
        let terms: Vec<(&Route, &Layout)> = best.collect::<Option<_>>()?;
        let routes = terms.iter().map(|&(route, _)| route.clone()).collect();
        Some(Choice { layout: layout.clone(), routes, cost: weighing.cost(&terms, layout) })
    });
    least(choices, |choice| choice.cost + later_cost(&choice.layout))
}

/// The first item with the least price.
fn least<T>(items: impl Iterator<Item = T>, price: impl Fn(&T) -> f64) -> Option<T> {
    items.map(|item| (price(&item), item)).min_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(_, item)| item)
}

impl Weighing {
    /// Of a step's routes, each from its own layout.
    fn cost(self, routes: &[(&Route, &Layout)], to: &Layout) -> f64 {
        let levels: usize = routes.iter().map(|(route, _)| route.depth()).sum();
        let spill = if routes.iter().any(|(route, _)| route.spills) { self.spill } else { 0.0 };
        let stored: usize = routes.iter().map(|(route, from)| route.stored_slots(from, to)).sum();
        let besides_time = (self.level * levels as f64 + spill) * to.ciphertexts as f64;
        Route::work(routes, to, self.slots) + besides_time + self.diagonal * stored as f64 / self.slots as f64
    }
}
