//! How far the errors of approximations can move a tensor when they all push the same way.
//!
//! Trials seldom bring a function's argument to where its polynomial is worst, and never all its elements at once. To first
//! order, one element of the tensor then moves by the polynomial's worst error times the sum of the sizes of its
//! derivatives by the function's elements. That sum is taken here at each trial sample, for one element in each.

use std::collections::HashMap;

use rayon::prelude::*;

use super::Ranges;
use super::sensitivity::Differentiator;
use crate::batch::{Batch, sample};
use crate::sizes::shares;
use crate::stage::{NodeId, Primitives};

/// The multiplications that all the backward passes together may do, if one for each tensor is less.
const WORK: usize = 1 << 28;

/// How one approximated node moves a tensor.
#[derive(Clone, Copy, Default)]
pub(crate) struct Influence {
    /// For an error of 1 in all of its elements.
    pub of_all: f64,
    /// For the same in one of them.
    pub of_one: f64,
}

/// For each of `tensors`, the influence of each function and comparison that it depends on.
pub(crate) fn influences(
    primitives: &Primitives,
    ranges: &Ranges,
    batches: &[&[Batch]],
    lanes: usize,
    tensors: &[NodeId],
) -> Vec<HashMap<NodeId, Influence>> {
    let is_inexact = primitives.inexact();
    let mut all = vec![HashMap::<NodeId, Influence>::new(); tensors.len()];
    let passes = tensors.iter().filter(|tensor| is_inexact[tensor.0]).count();
    let Some(affordable) = (WORK / primitives.work() / lanes).checked_div(passes) else { return all };
    for (index, inputs) in batches.iter().take(affordable.max(1)).enumerate() {
        let differentiator = Differentiator::new(primitives, ranges, inputs, lanes);
        let inexact = all.par_iter_mut().zip(tensors).filter(|(_, tensor)| is_inexact[tensor.0]);
        inexact.for_each(|(influences, &tensor)| {
            let seed = one_element(primitives[tensor].size(), lanes, index);
            differentiator.run(vec![(tensor, seed)], |node, gradient| {
                if primitives[node].is_approximated() {
                    // Its errors are as much smaller in each element as that element's class is.
                    shares(ranges.classes(node)).multiply(gradient, lanes);
                    influences.entry(node).or_default().include(gradient, lanes);
                }
            });
        });
    }
    all
}

/// The batch that is 1 at a random element of each sample. Totals grow along an axis, so the first takes the last.
fn one_element(size: usize, lanes: usize, batch: usize) -> Batch {
    let mut rng = fastrand::Rng::with_seed(batch as u64);
    let mut seed = vec![0.0; size * lanes];
    for lane in 0..lanes {
        let element = if lane == 0 && batch == 0 { size - 1 } else { rng.usize(..size) };
        seed[element * lanes + lane] = 1.0;
    }
    seed
}

impl Influence {
    fn include(&mut self, gradient: &[f64], lanes: usize) {
        for lane in 0..lanes {
            self.of_all = self.of_all.max(sample(gradient, lanes, lane).map(f64::abs).sum());
        }
        self.of_one = gradient.iter().fold(self.of_one, |most, slope| most.max(slope.abs()));
    }
}

#[cfg(test)]
mod tests {
    use comte_graph::Function;

    use super::*;
    use crate::testing::{analysed, graph};

    #[test]
    fn a_hundred_errors_in_a_scaled_sum_add_up_in_full() {
        let (primitives, ranges) = analysed(&graph(&[100], |g, x| {
            let bent = g.apply(Function::Tanh, x)?;
            let scaled = g.scale(bent, -3.0, 0.0)?;
            g.sum(scaled, &[0], false)
        }));
        let found = influences(&primitives, &ranges, &[&[vec![0.0; 100]]], 1, &primitives.outputs);
        assert_eq!(found[0].values().map(|tanh| (tanh.of_all, tanh.of_one)).collect::<Vec<_>>(), [(300.0, 3.0)]);
    }
}
