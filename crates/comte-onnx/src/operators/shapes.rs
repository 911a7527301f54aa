//! Operators that change a tensor's shape or type and leave its elements alone.

use comte_graph::Finish;
use comte_graph::shape::broadcast;

use super::constants::fold;
use crate::call::{Call, Result, axes, axis, lengths, refuse};
use crate::proto;
use crate::tensor::{Kind, Tensor};

/// A tensor under another shape, for the server and for the client alike.
pub fn reshaped(c: &mut Call, tensor: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let client = tensor.client.as_ref().map(|_| tensor.then([Finish::Reshape(shape.to_vec())]));
    Ok(Tensor { value: c.graph.reshape(tensor.value, shape)?, client, ..tensor.clone() })
}

fn with_shape(c: &mut Call, shape: &[usize]) -> Result<Vec<Tensor>> {
    c.reserve(shape)?;
    Ok(vec![reshaped(c, &c.tensor(0)?, shape)?])
}

pub fn reshape(c: &mut Call) -> Result<Vec<Tensor>> {
    let (from, wanted, literal_zero) = (c.shape(0)?, c.required_list("shape", 1)?, c.flag("allowzero", false));
    let resolve = |(axis, &length): (usize, &i64)| match length {
        0 if !literal_zero => from.get(axis).map_or(-1, |&length| length as i64),
        -1 => 1,
        _ => length,
    };
    let mut shape = lengths(&wanted.iter().enumerate().map(resolve).collect::<Vec<_>>())?;
    if let Some(open) = wanted.iter().position(|&length| length == -1) {
        let known = shape.iter().fold(1usize, |count, &length| count.saturating_mul(length));
        shape[open] = from.iter().product::<usize>() / known.max(1);
    }
    with_shape(c, &shape)
}

pub fn flatten(c: &mut Call) -> Result<Vec<Tensor>> {
    let shape = c.shape(0)?;
    let cut = match c.int("axis", 1) {
        end if end == shape.len() as i64 => shape.len(),
        other => axis(other, shape.len())?,
    };
    with_shape(c, &[shape[..cut].iter().product(), shape[cut..].iter().product()])
}

pub fn squeeze(c: &mut Call) -> Result<Vec<Tensor>> {
    let shape = c.shape(0)?;
    let chosen = c.list("axes", 1)?.filter(|list| !list.is_empty()).map(|list| axes(&list, shape.len())).transpose()?;
    let kept = |&axis: &usize| chosen.as_ref().map_or(shape[axis] != 1, |chosen| !chosen.contains(&axis));
    with_shape(c, &(0..shape.len()).filter(kept).map(|axis| shape[axis]).collect::<Vec<_>>())
}

pub fn unsqueeze(c: &mut Call) -> Result<Vec<Tensor>> {
    let (from, list) = (c.shape(0)?, c.required_list("axes", 1)?);
    let mut added = vec![false; from.len() + list.len()];
    axes(&list, added.len())?.into_iter().for_each(|axis| added[axis] = true);
    let mut from = from.into_iter();
    match added.iter().map(|&added| if added { Some(1) } else { from.next() }).collect::<Option<Vec<_>>>() {
        Some(shape) => with_shape(c, &shape),
        None => refuse!("it names an axis twice"),
    }
}

pub fn transpose(c: &mut Call) -> Result<Vec<Tensor>> {
    let rank = c.shape(0)?.len();
    let order = c.ints("perm").map_or(Ok((0..rank).rev().collect()), |order| axes(&order, rank))?;
    let result = c.graph.transpose(c.value(0)?, &order)?;
    c.done(result)
}

pub fn expand(c: &mut Call) -> Result<Vec<Tensor>> {
    let shape = lengths(&c.required_list("lengths", 1)?)?;
    c.reserve(&shape)?;
    let shape = broadcast(&c.shape(0)?, &shape)?;
    c.reserve(&shape)?;
    let result = c.graph.broadcast_to(c.value(0)?, &shape)?;
    c.done(result)
}

pub fn dropout(c: &mut Call) -> Result<Vec<Tensor>> {
    let training = c.scalar(2)?.is_some_and(|training| training != 0.0) || !c.flag("is_test", true);
    if training && c.scalar(1)? != Some(0.0) {
        refuse!("it was exported in training mode");
    }
    let mut results = vec![c.tensor(0)?];
    if c.output_count() > 1 {
        let (one, shape) = (c.graph.scalar(1.0), c.shape(0)?);
        results.push(Tensor::new(c.graph.broadcast_to(one, &shape)?, Kind::Truth));
    }
    Ok(results)
}

pub fn cast(c: &mut Call) -> Result<Vec<Tensor>> {
    let number = c.int("to", 0);
    let Some(kind) = Kind::of(number) else { refuse!("element type {number} is not supported") };
    convert(c, kind, number == proto::DOUBLE.into())
}

pub fn cast_like(c: &mut Call) -> Result<Vec<Tensor>> {
    convert(c, c.tensor(1)?.kind, c.tensor(1)?.is_double)
}

/// Precision is kept: a cast to a narrower float does not round, nor one to a narrower integer wrap.
fn convert(c: &mut Call, kind: Kind, is_double: bool) -> Result<Vec<Tensor>> {
    let tensor = c.tensor(0)?;
    let tensor = match (tensor.kind, kind) {
        (from, to) if from == to => tensor,
        (Kind::Text, _) | (_, Kind::Text) => refuse!("it converts between text and numbers"),
        (Kind::Truth, _) | (_, Kind::Real) => tensor,
        (Kind::Real, Kind::Integer) if tensor.is_class() => tensor,
        _ if !c.is_constant(0) => refuse!("it rounds an encrypted value"),
        (_, Kind::Integer) => fold(c, f64::trunc)?.remove(0),
        (_, Kind::Truth) => fold(c, |x| f64::from(x != 0.0))?.remove(0),
    };
    Ok(vec![Tensor { kind, is_double, ..tensor }])
}
