//! What packing needs to know of the steps, whatever the style.

use crate::stage::{Kind, Lowered, LoweredId, Term};

/// The deepest program that is expected to need no bootstrap.
const DEEPEST_LEVELED: usize = 24;

pub(super) struct Facts {
    /// For each step, the first step that must have the same layout: they meet in a product or a polynomial, or one is
    /// carried to the other.
    pub classes: Vec<usize>,
    /// The same for *families*: classes that only factors and sums of elements keep apart, and that can share a layout.
    pub families: Vec<usize>,
    /// Whether each step is a broadcast that only products with clean steps read. Those clear what it spills.
    pub may_spill: Vec<bool>,
    /// Whether each step's empty slots hold no more than ordinary noise.
    pub clean: Vec<bool>,
    /// The relative price of a rotation in each step. Without bootstraps, its time and its key grow with the levels to come.
    pub weights: Vec<f64>,
    pub expects_bootstraps: bool,
    /// Whether each step is an affine function of the inputs, and so has no need of a bootstrap.
    pub fresh: Vec<bool>,
}

impl Facts {
    pub fn new(lowered: &Lowered) -> Self {
        let expects_bootstraps = lowered.depth() > DEEPEST_LEVELED;
        let heights = if expects_bootstraps { vec![0; lowered.steps.len()] } else { heights(lowered) };
        let weights = heights.into_iter().map(|height| 1.0 + height as f64).collect();
        let classes = classes(lowered);
        let clean = cleanliness(lowered);
        Self {
            families: families(lowered, &classes),
            may_spill: harmless_spills(lowered, &clean),
            classes,
            clean,
            weights,
            expects_bootstraps,
            fresh: freshness(lowered),
        }
    }
}

/// The levels on the longest path from each step to a result.
fn heights(lowered: &Lowered) -> Vec<usize> {
    let mut heights = vec![0; lowered.steps.len()];
    for (index, step) in lowered.steps.iter().enumerate().rev() {
        for (operand, levels) in step.kind.needs() {
            heights[operand.0] = heights[operand.0].max(heights[index] + levels);
        }
    }
    heights
}

fn classes(lowered: &Lowered) -> Vec<usize> {
    let steps = lowered.steps.iter().enumerate();
    let slotwise = steps.filter(|(_, step)| {
        !matches!(step.kind, Kind::Linear { .. } | Kind::MatrixVector(_) | Kind::MatrixProduct { .. })
    });
    let meeting =
        slotwise.flat_map(|(index, step)| step.kind.operands().into_iter().map(move |other| [index, other.0]));
    let carried = lowered.links.carried.iter().map(|carried| [carried.input, lowered.results[carried.result].0]);
    joined((0..lowered.steps.len()).collect(), meeting.chain(carried))
}

fn families(lowered: &Lowered, classes: &[usize]) -> Vec<usize> {
    let mut pairs = Vec::new();
    for (index, step) in lowered.steps.iter().enumerate() {
        if let Kind::Linear { terms, .. } = &step.kind {
            pairs.extend(
                terms.iter().filter(|term| term.map.as_diagonal().is_some()).map(|term| [index, term.source.0]),
            );
        }
    }
    joined(classes.to_vec(), pairs.into_iter())
}

/// The first step of each one's set, once the sets of each pair have been joined.
fn joined(mut parents: Vec<usize>, pairs: impl Iterator<Item = [usize; 2]>) -> Vec<usize> {
    for pair in pairs {
        let [a, b] = pair.map(|step| root(&parents, step));
        parents[a.max(b)] = a.min(b);
    }
    (0..parents.len()).map(|step| root(&parents, step)).collect()
}

fn root(parents: &[usize], mut step: usize) -> usize {
    while parents[step] != step {
        step = parents[step];
    }
    step
}

fn harmless_spills(lowered: &Lowered, clean: &[bool]) -> Vec<bool> {
    let repeats = |term: &Term<LoweredId, ()>| term.map.as_view().is_some_and(|view| view.size() > view.source_size());
    let broadcasts = lowered.steps.iter().map(|step| match &step.kind {
        Kind::Linear { terms, .. } => terms.iter().all(repeats),
        _ => false,
    });
    let is_broadcast: Vec<bool> = broadcasts.collect();
    let mut harmless = is_broadcast.clone();
    lowered.results.iter().for_each(|result| harmless[result.0] = false);
    for step in &lowered.steps {
        match step.kind {
            Kind::Multiply { operands: [a, b], .. } => {
                harmless[a.0] &= clean[b.0] && !is_broadcast[b.0];
                harmless[b.0] &= clean[a.0] && !is_broadcast[a.0];
            }
            _ => step.kind.operands().into_iter().for_each(|operand| harmless[operand.0] = false),
        }
    }
    harmless
}

fn freshness(lowered: &Lowered) -> Vec<bool> {
    let mut fresh: Vec<bool> = Vec::new();
    for step in &lowered.steps {
        let is_affine = matches!(step.kind, Kind::Input(_) | Kind::Linear { .. });
        fresh.push(is_affine && step.kind.operands().iter().all(|operand| fresh[operand.0]));
    }
    fresh
}

fn cleanliness(lowered: &Lowered) -> Vec<bool> {
    let mut clean: Vec<bool> = Vec::new();
    for step in &lowered.steps {
        clean.push(match &step.kind {
            Kind::Multiply { operands: [a, b], .. } => clean[a.0] || clean[b.0],
            Kind::Polynomial { input, polynomial } => clean[input.0] && !polynomial.is_steep(),
            _ => true,
        });
    }
    clean
}
