//! Gives every step a layout, and every linear map a route between two layouts.
//!
//! Steps that meet in a product, a polynomial or a bootstrap form a class with one layout. A class that a linear step
//! produces takes the cheapest of a few candidates. The others hold inputs, which the client can lay out in any order,
//! so each order is tried on the whole program.

mod layout;
mod route;

use rayon::prelude::*;

pub(crate) use self::layout::Layout;
use self::layout::Order;
use self::route::Crossing;
pub(crate) use self::route::{Block, Route};
use crate::step::{Kind, Step, Steps, Term};

/// What each ciphertext of a result, and each doubling of its period, will cost later steps, in rotations.
const CIPHERTEXT_COST: f64 = 12.0;
const PERIOD_COST: f64 = 0.6;

/// The deepest program that is expected to need no bootstrap.
const LEVELED: usize = 24;

/// Sets the steps' layouts and routes for ciphertexts of `slots` slots, and returns the layouts.
pub(crate) fn pack(steps: &mut Steps, slots: usize) -> Vec<Layout> {
    let classes = classes(&steps.list);
    let packer = Packer {
        steps: &steps.list,
        classes: &classes,
        clean: cleanliness(&steps.list),
        weights: weights(steps),
        slots,
    };
    let inputs = |order| {
        let inputs = steps.list.iter().take_while(|step| matches!(step.kind, Kind::Input(_)));
        inputs.map(|step| Layout::ordered(&step.shape, order, slots)).collect::<Vec<_>>()
    };
    let mut orders: Vec<Order> = Vec::new();
    for order in Order::ALL {
        if orders.iter().all(|&other| inputs(other) != inputs(order)) {
            orders.push(order);
        }
    }
    let trials: Vec<_> = orders.into_par_iter().map(|order| packer.assign(order)).collect();
    let (by_class, _) = trials.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).expect("one order is always tried");

    let mut layouts: Vec<Layout> = Vec::new();
    let mut index_of = |layout: &Layout| {
        layouts.iter().position(|known| known == layout).unwrap_or_else(|| {
            layouts.push(layout.clone());
            layouts.len() - 1
        })
    };
    let indices: Vec<usize> = classes.iter().map(|&class| by_class[class].as_ref().map_or(0, &mut index_of)).collect();
    let clean = packer.clean;
    steps.list.par_iter_mut().zip(&indices).for_each(|(step, &layout)| {
        step.layout = layout;
        if let Kind::Linear { terms, .. } = &mut step.kind {
            for Term { source, map, route } in terms {
                *route = Crossing::new(map, &layouts[indices[*source]], &layouts[layout], clean[*source], true).route();
            }
        }
    });
    layouts
}

struct Packer<'a> {
    steps: &'a [Step],
    classes: &'a [usize],
    clean: Vec<bool>,
    weights: Vec<f64>,
    slots: usize,
}

impl Packer<'_> {
    /// A layout for each class, with inputs in the given order, and the cost of it all.
    fn assign(&self, order: Order) -> (Vec<Option<Layout>>, f64) {
        let mut layouts: Vec<Option<Layout>> = vec![None; self.steps.len()];
        let settle = |layouts: &mut Vec<Option<Layout>>, step: usize| {
            let ordered = || Layout::ordered(&self.steps[step].shape, order, self.slots);
            layouts[self.classes[step]].get_or_insert_with(ordered).clone()
        };
        let mut total = 0.0;
        for (index, step) in self.steps.iter().enumerate() {
            let Kind::Linear { terms, .. } = &step.kind else { continue };
            let sources: Vec<Layout> = terms.iter().map(|term| settle(&mut layouts, term.source)).collect();
            let candidates = match &layouts[self.classes[index]] {
                Some(layout) => vec![layout.clone()],
                None => self.candidates(step, terms, &sources),
            };
            let routes = |to: &Layout| -> f64 {
                let cost = |(term, from): (&Term, &Layout)| {
                    Crossing::new(&term.map, from, to, self.clean[term.source], false).route().cost(from, to)
                };
                terms.iter().zip(&sources).map(cost).sum()
            };
            let priced = candidates.into_iter().map(|layout| (routes(&layout), layout));
            let best = priced.min_by(|a, b| (a.0 + bulk(&a.1)).total_cmp(&(b.0 + bulk(&b.1))));
            if let Some((cost, layout)) = best {
                total += self.weights[index] * cost;
                layouts[self.classes[index]] = Some(layout);
            }
        }
        total += (0..self.steps.len()).map(|step| bulk(&settle(&mut layouts, step))).sum::<f64>() / 2.0;
        (layouts, total)
    }

    fn candidates(&self, step: &Step, terms: &[Term], sources: &[Layout]) -> Vec<Layout> {
        let same_size = sources.iter().filter(|source| source.positions.len() == step.size()).cloned();
        let anchored = terms
            .iter()
            .zip(sources)
            .take(2)
            .flat_map(|(term, source)| Layout::anchored(&term.map, source, self.slots));
        let ordered = Order::ALL.map(|order| Layout::ordered(&step.shape, order, self.slots));
        let mut candidates = Vec::new();
        for layout in same_size.take(2).chain(anchored).chain(ordered) {
            if !candidates.contains(&layout) {
                candidates.push(layout);
            }
        }
        candidates
    }
}

fn bulk(layout: &Layout) -> f64 {
    CIPHERTEXT_COST * layout.ciphertexts as f64 + PERIOD_COST * f64::from(layout.period.ilog2())
}

/// The relative price of a rotation in each step. Without bootstraps, its time and its key grow with the levels to come.
fn weights(steps: &Steps) -> Vec<f64> {
    let mut heights = vec![0; steps.list.len()];
    if steps.depth() <= LEVELED {
        for (index, step) in steps.list.iter().enumerate().rev() {
            for (operand, levels) in step.operands() {
                heights[operand] = heights[operand].max(heights[index] + levels);
            }
        }
    }
    heights.into_iter().map(|height| 1.0 + height as f64).collect()
}

/// For each step, the first step that must have the same layout.
fn classes(steps: &[Step]) -> Vec<usize> {
    let mut parents: Vec<usize> = (0..steps.len()).collect();
    let root = |parents: &[usize], step| {
        std::iter::successors(Some(step), |&s: &usize| Some(parents[s]).filter(|&p| p != s)).last().unwrap_or(step)
    };
    for (index, step) in steps.iter().enumerate().filter(|(_, step)| !matches!(step.kind, Kind::Linear { .. })) {
        for (operand, _) in step.operands() {
            let (a, b) = (root(&parents, index), root(&parents, operand));
            parents[a.max(b)] = a.min(b);
        }
    }
    (0..steps.len()).map(|step| root(&parents, step)).collect()
}

/// Whether each step's empty slots hold no more than ordinary noise.
fn cleanliness(steps: &[Step]) -> Vec<bool> {
    let mut clean: Vec<bool> = Vec::new();
    for step in steps {
        clean.push(match &step.kind {
            Kind::Input(_) | Kind::Linear { .. } => true,
            Kind::Multiply { operands: [a, b], .. } => clean[*a] || clean[*b],
            Kind::Polynomial { input, polynomial } => clean[*input] && !polynomial.is_steep(),
            Kind::Bootstrap(input) => clean[*input],
        });
    }
    clean
}
