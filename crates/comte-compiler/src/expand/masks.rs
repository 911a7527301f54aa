//! Softmax with a plain mask, by way of each row's largest score.

use comte_graph::View;

use super::builder::{Builder, Operand};
use crate::striped::Striped;

impl Builder {
    /// `kept` is 0 for the scores that take no part. `None` unless each row has one that does.
    pub fn masked_softmax(&mut self, scores: &Operand, axis: usize, kept: Striped<f64>) -> Option<Operand> {
        // A masked score repeats another of its row, which leaves the largest as it is.
        let length = scores.shape[axis];
        let stride: usize = scores.shape[axis + 1..].iter().product();
        let sources = (0..scores.size()).map(|element| {
            let first = element - element / stride % length * stride;
            let mut row = [element].into_iter().chain((0..length).map(|position| first + position * stride));
            row.find(|&other| kept.at(other) == 1.0).map(|source| source as u32)
        });
        let view = View::listed(scores.size(), sources.collect::<Option<_>>()?);
        let filled = self.view(scores, view, &scores.shape);
        Some(self.softmax(&filled, axis, false, Some(&Operand::striped(&scores.shape, kept))))
    }
}
