//! Slices of an encrypted tensor at places that only the client knows, such as a sentence's last real token.
//!
//! The client encrypts a flag for each possible place, and the server multiplies by those and adds.

use comte_graph::Value;

use super::indexing::position;
use crate::call::{Call, Result, lengths, refuse};
use crate::client::Place;
use crate::tensor::Tensor;
use crate::{OWN_DOMAIN, proto};

/// Whether only the server has input 0, and the client can compute the indices in input 1.
pub fn applies(c: &Call) -> bool {
    let place = |index: usize| Some(c.tensor(index).ok()?.origin?.place);
    place(0) == Some(Place::Server) && place(1).is_some_and(|place| place != Place::Server)
}

/// Input 0, with the axes in `axes` replaced by one axis that has a slice for each group of so many indices.
pub fn picked(c: &mut Call, axes: std::ops::Range<usize>) -> Result<Value> {
    let from = c.shape(0)?;
    let [outer, places, inner] =
        [&from[..axes.start], &from[axes.clone()], &from[axes.end..]].map(|part| part.iter().product::<usize>());
    let count = c.shape(1)?.iter().product::<usize>() / axes.len();
    c.reserve(&[outer, count, places, inner])?;
    let lengths = from[axes].iter().map(|&length| length as i64).collect();
    let node = proto::Node {
        operator: "Places".into(),
        domain: OWN_DOMAIN.into(),
        outputs: vec![format!("the places of {}", c.node.inputs[1])],
        attributes: vec![proto::Attribute { name: "lengths".into(), ints: lengths, ..Default::default() }],
        ..Default::default()
    };
    let flags = c.ask_client(1, node, &[count, places])?[0];
    let slices = c.graph.reshape(c.value(0)?, &[outer, places, inner])?;
    Ok(c.graph.matmul(flags, slices)?)
}

/// The client's step. Each group of indices gives a row of flags, with a 1 at the place that it names.
pub fn places(c: &mut Call) -> Result<Vec<Tensor>> {
    let (indices, lengths) = (c.constant(0)?, lengths(&c.ints("lengths").unwrap_or_default())?);
    if lengths.is_empty() || !indices.data().len().is_multiple_of(lengths.len()) {
        refuse!("it needs an index for each of its lengths");
    }
    let shape = [indices.data().len() / lengths.len(), c.reserve(&lengths)?];
    let mut flags = vec![0.0; c.reserve(&shape)?];
    for (row, group) in indices.data().chunks(lengths.len()).enumerate() {
        let mut place = row;
        for (&index, &length) in group.iter().zip(&lengths) {
            place = place * length + position(index, length)?;
        }
        flags[place] = 1.0;
    }
    Ok(vec![Tensor::real(c.array(&shape, flags)?)])
}
