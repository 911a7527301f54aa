//! What packing needs to know of the steps, whatever the style.

use crate::stage::{Kind, Lowered};

/// The deepest program that is expected to need no bootstrap.
const DEEPEST_LEVELED: usize = 24;

pub(super) struct Facts {
    /// For each step, the first step that must have the same layout: they meet in a product or a polynomial, or one is
    /// carried to the other.
    pub classes: Vec<usize>,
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
        Self {
            classes: classes(lowered),
            clean: cleanliness(lowered),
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
    let mut parents: Vec<usize> = (0..lowered.steps.len()).collect();
    let steps = lowered.steps.iter().enumerate();
    let slotwise = steps.filter(|(_, step)| !matches!(step.kind, Kind::Linear { .. } | Kind::MatrixVector(_)));
    let meeting =
        slotwise.flat_map(|(index, step)| step.kind.operands().into_iter().map(move |other| [index, other.0]));
    let carried = lowered.links.carried.iter().map(|carried| [carried.input, lowered.results[carried.result].0]);
    for pair in meeting.chain(carried) {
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
