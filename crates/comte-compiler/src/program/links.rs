//! Which of a program's inputs come from earlier runs, and which of its outputs later ones can take.

use comte_ckks::Level;
use comte_graph::{Array, Figure, Interval};

use super::{ClientSpec, Encoding, Label};
use crate::striped::Striped;

/// The share of their radius by which a carried value may exceed its bounds. Polynomials have that much room.
const SLACK: f64 = 1.0 / 64.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Linkage {
    pub sources: Vec<Source>,
    pub reusable: Vec<Reusable>,
}

/// The output that an input takes.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// The index of the input.
    pub input: usize,
    /// The name of the output.
    pub output: String,
    /// The name of that output's program, or `None` if it is carried.
    pub model: Option<[u8; 16]>,
    /// The level of each ciphertext of that program's results, which arrive together. Empty if it is carried.
    pub levels: Vec<Level>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Reusable {
    pub output: usize,
    pub range: Interval,
}

impl ClientSpec {
    /// The inputs that earlier runs can supply.
    pub fn sources(&self) -> &[Source] {
        &self.links.sources
    }

    /// The label of each output that a later run can take.
    pub fn result_labels(&self) -> Vec<Label> {
        let labels = self.links.reusable.iter().map(|&Reusable { output, range }| {
            let output = &self.outputs[output];
            let first = self.results[..output.result].iter().map(|result| result.layout.ciphertexts).sum();
            match self.carried().find(|source| source.output == output.name) {
                Some(source) => Label { name: output.name.clone(), ..self.input_label(source.input, first) },
                None => {
                    self.results[output.result].label(&output.name, first, &[&Striped::one(), &Striped::zero()], range)
                }
            }
        });
        labels.collect()
    }

    fn carried(&self) -> impl Iterator<Item = &Source> {
        self.links.sources.iter().filter(|source| source.model.is_none())
    }

    /// A warning if a carried output has left its input's bounds. `results` has the values of each result.
    pub(super) fn carried_beyond_bounds(&self, results: &[Array]) -> Option<String> {
        self.carried().find_map(|source| {
            let output = self.outputs.iter().find(|output| output.name == source.output)?;
            let input = &self.inputs[source.input];
            let bounds = input.low.zip(&input.high, Interval::new);
            let mut values = results[output.result].data().iter().enumerate().map(|(at, &x)| (x, bounds.at(at)));
            let (value, bounds) =
                values.find(|(x, bounds)| (x - bounds.centre()).abs() > (1.0 + SLACK) * bounds.radius())?;
            Some(format!(
                "output {:?} holds {}, outside the bounds {bounds} of input {:?} that it is carried to, so this run or the \
                 next may be wrong; compile with wider bounds",
                output.name,
                Figure(value),
                input.name
            ))
        })
    }

    /// How an output lies in ciphertexts, and its range, if a later run can take it.
    pub(crate) fn reusable(&self, output: usize) -> Option<(&Encoding, Interval)> {
        let reusable = self.links.reusable.iter().find(|reusable| reusable.output == output)?;
        Some((&self.results[self.outputs[output].result], reusable.range))
    }
}
