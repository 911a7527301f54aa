//! Trial samples with their exact results, and what those show of each output.

use std::collections::HashMap;

use rayon::prelude::*;

use crate::analysis::Samples;
use crate::batch::Batch;
use crate::grid::snap;
use crate::stage::{NodeId, Primitives};

/// The fewest ordinary samples that show how an output varies, and the most differences that are taken from them.
const LEAST_SAMPLES: usize = 4;
const MOST_DIFFERENCES: usize = 1 << 16;

/// Values that differ by less than this share of their size differ only by rounding.
pub(super) const ROUNDING: f64 = 1e-12;

/// One batch of samples.
pub(super) struct Case {
    pub inputs: Vec<Batch>,
    pub outputs: Vec<Batch>,
    /// The argument of each comparison, by its node.
    pub arguments: HashMap<NodeId, Batch>,
}

pub(super) struct Cases {
    pub all: Vec<Case>,
    pub lanes: usize,
    is_ordinary: Vec<bool>,
}

/// How far apart the values of one element are in two ordinary samples, where they differ at all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Variation {
    /// What one difference in ten is below, and what one in ten is above.
    pub small: f64,
    pub large: f64,
}

impl Cases {
    pub fn new(primitives: &Primitives, Samples { batches, lanes, is_ordinary }: Samples, kept: &[NodeId]) -> Self {
        let all = batches.into_par_iter().map(|inputs| {
            let mut arguments = HashMap::new();
            let outputs = primitives.run(&inputs, lanes, |node, value| {
                if kept.contains(&node) {
                    let mut value = value.to_vec();
                    snap(&primitives[node].grids, &mut value, lanes);
                    arguments.insert(node, value);
                }
            });
            Case { inputs, outputs, arguments }
        });
        Self { all: all.collect(), lanes, is_ordinary }
    }

    /// The batch and the lane of each sample that is like real data.
    pub fn ordinary(&self) -> impl Iterator<Item = (&Case, usize)> {
        let samples = self.is_ordinary.iter().enumerate().filter(|(_, is_ordinary)| **is_ordinary);
        samples.map(|(sample, _)| (&self.all[sample / self.lanes], sample % self.lanes))
    }

    /// `None` if the samples are too few, or all give the same.
    pub fn variation(&self, output: usize) -> Option<Variation> {
        let samples: Vec<&[f64]> = self.ordinary().map(|(case, lane)| &case.outputs[output][lane..]).collect();
        (samples.len() >= LEAST_SAMPLES).then_some(())?;
        let elements = samples[0].len().div_ceil(self.lanes);
        // An odd spacing is less likely to stay in one column.
        let spacing = self.lanes * ((elements * samples.len() / MOST_DIFFERENCES) | 1);
        let pairs = samples.windows(2).flat_map(|pair| pair[0].iter().zip(pair[1]).step_by(spacing));
        let differences = pairs.map(|(a, b)| ((a - b).abs(), a.abs())).filter(|&(gap, size)| gap > ROUNDING * size);
        let mut differences: Vec<f64> = differences.map(|(gap, _)| gap).collect();
        differences.sort_by(f64::total_cmp);
        let tenth = differences.len() / 10;
        Some(Variation { small: *differences.get(tenth)?, large: differences[differences.len() - 1 - tenth] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variation(values: &[f64], is_ordinary: impl Fn(usize) -> bool) -> Option<Variation> {
        let case = |pair: &[f64]| Case { inputs: Vec::new(), outputs: vec![pair.to_vec()], arguments: HashMap::new() };
        let is_ordinary = (0..values.len()).map(is_ordinary).collect();
        Cases { all: values.chunks(2).map(case).collect(), lanes: 2, is_ordinary }.variation(0)
    }

    #[test]
    fn an_output_varies_as_its_ordinary_samples_do() {
        let values = [1e9, 100.0, 100.5, 100.5, 102.5, 101.5];
        assert_eq!(variation(&values, |sample| sample > 0), Some(Variation { small: 0.5, large: 2.0 }));
        assert_eq!(variation(&values, |sample| sample > 2), None);
        assert_eq!(variation(&[0.3, 0.1 + 0.2, 0.3, 0.3], |_| true), None);
    }
}
