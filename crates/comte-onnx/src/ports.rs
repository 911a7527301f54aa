//! The shapes and domains of a model's inputs.

use std::collections::HashMap;

use comte_graph::{Array, Domain};

use crate::tensor::Kind;
use crate::{Options, proto};

/// What an element type says about the values of an input.
pub fn domain(kind: Kind) -> Domain {
    let bounded = if kind == Kind::Truth { Domain::within(0.0, 1.0) } else { Domain::default() };
    Domain { likely_step: (kind != Kind::Real).then(|| Array::scalar(1.0)), ..bounded }
}

/// Decides the lengths that the inputs leave open, one input after another.
#[derive(Default)]
pub struct Lengths {
    /// The length that an earlier input has given to each symbol.
    symbols: HashMap<String, usize>,
}

fn fixed(dimension: &proto::Dimension) -> Option<usize> {
    usize::try_from(dimension.value?).ok().filter(|&length| length > 0)
}

impl Lengths {
    /// The shape of the input with this index, or what is wrong with it.
    pub fn shape(&mut self, index: usize, input: &proto::ValueInfo, options: &Options) -> Result<Vec<usize>, String> {
        let declared = input.kind.as_ref().and_then(|kind| Some(&kind.tensor.as_ref()?.shape.as_ref()?.dims));
        let written = declared.into_iter().flatten().map(|axis| fixed(axis).map_or("?".into(), |n| n.to_string()));
        let written = written.collect::<Vec<_>>().join(", ");
        let shape = match options.shapes.get(index) {
            Some(given) if declared.is_some_and(|declared| !fits(given, declared)) => {
                return Err(format!("has shape [{written}], not {given:?}; choose only its open lengths"));
            }
            Some(given) => Some(given.clone()),
            None => declared.and_then(|declared| self.completed(declared, sample_shape(index, &input.name, options))),
        };
        let shape = shape.ok_or_else(|| format!("leaves its shape [{written}] open; give an input-shape"))?;
        for (axis, &length) in declared.into_iter().flatten().zip(&shape).filter(|(axis, _)| !axis.symbol.is_empty()) {
            self.symbols.entry(axis.symbol.clone()).or_insert(length);
        }
        Ok(shape)
    }

    /// An open first axis is the batch. Any other is as long as in the samples, or else as in an earlier input.
    fn completed(&self, declared: &[proto::Dimension], samples: &[usize]) -> Option<Vec<usize>> {
        let length = |(index, axis): (usize, &proto::Dimension)| {
            let named = || self.symbols.get(&axis.symbol).copied();
            let sampled = || samples.iter().rev().nth(declared.len() - 1 - index).copied();
            fixed(axis).or((index == 0).then_some(1)).or_else(sampled).or_else(named)
        };
        declared.iter().enumerate().map(length).collect()
    }
}

fn fits(given: &[usize], declared: &[proto::Dimension]) -> bool {
    given.len() == declared.len() && given.iter().zip(declared).all(|(&n, axis)| fixed(axis).is_none_or(|own| own == n))
}

/// The shape of an input's samples, or an empty one.
fn sample_shape<'a>(index: usize, name: &str, options: &'a Options) -> &'a [usize] {
    let is_own = |place: usize, own: &Option<String>| own.as_ref().map_or(place == index, |own| own == name);
    let found = options.sample_shapes.iter().enumerate().find(|(place, (own, _))| is_own(*place, own));
    found.map_or(&[], |(_, (_, shape))| shape)
}
