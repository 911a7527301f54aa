//! Operators that choose, repeat or join elements along axes.

use comte_graph::{Finish, Value};

use super::picking;
use super::shapes::reshaped;
use crate::call::{Call, Result, axes, lengths, refuse, wrap};
use crate::client::Place;
use crate::tensor::{Kind, Tensor};
use crate::{proto, tails};

/// Gives an axis `length` positions, each a copy of its `source`.
fn along(c: &mut Call, x: Value, axis: usize, length: usize, source: impl Fn(usize) -> usize) -> Result<Value> {
    let mut shape = c.graph.shape(x).to_vec();
    shape[axis] = length;
    c.reserve(&shape)?;
    Ok(c.graph.take(x, axis, &(0..length).map(source).collect::<Vec<_>>())?)
}

/// The axes given as input `index` or as an attribute, or else the first `count`.
fn chosen_axes(c: &Call, index: usize, count: usize) -> Result<Vec<usize>> {
    axes(&c.list("axes", index)?.unwrap_or_else(|| (0..count as i64).collect()), c.shape(0)?.len())
}

pub fn concat(c: &mut Call) -> Result<Vec<Tensor>> {
    let parts = (0..c.input_count()).map(|index| c.value(index)).collect::<Result<Vec<_>>>()?;
    c.reserve(&[parts.iter().map(|&part| c.graph.size(part)).sum()])?;
    let result = c.graph.concat(&parts, c.axis(1)?)?;
    c.done(result)
}

pub fn split(c: &mut Call) -> Result<Vec<Tensor>> {
    let (x, axis, count) = (c.value(0)?, c.axis(0)?, c.output_count());
    let length = c.shape(0)?[axis];
    let share = length.div_ceil(count.max(1));
    let equal = (0..count).map(|part| share.min(length.saturating_sub(part * share))).collect();
    let sizes = c.list("split", 1)?.map_or(Ok(equal), |sizes| lengths(&sizes))?;
    if sizes.iter().sum::<usize>() != length || c.int("num_outputs", count as i64) != sizes.len() as i64 {
        refuse!("parts of {sizes:?} do not split an axis of {length} into {count}");
    }
    let (mut parts, mut start) = (Vec::new(), 0);
    for size in sizes {
        let part = along(c, x, axis, size, |i| start + i)?;
        parts.extend(c.done(part)?);
        start += size;
    }
    Ok(parts)
}

pub fn slice(c: &mut Call) -> Result<Vec<Tensor>> {
    let (starts, ends) = (c.required_list("starts", 1)?, c.required_list("ends", 2)?);
    let axes = chosen_axes(c, 3, starts.len())?;
    let steps = c.list("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] || steps.contains(&0) {
        refuse!("each axis needs a start, an end and a step other than 0");
    }
    let mut x = c.value(0)?;
    for (index, axis) in axes.into_iter().enumerate() {
        let (length, step) = (c.graph.shape(x)[axis] as i128, i128::from(steps[index]));
        let place =
            |at: i64, least: i128, most: i128| (i128::from(at) + if at < 0 { length } else { 0 }).max(least).min(most);
        let (start, end) = match step > 0 {
            true => (place(starts[index], 0, length), place(ends[index], 0, length)),
            false => (place(starts[index], 0, length - 1), place(ends[index], -1, length - 1)),
        };
        let count = ((end - start + step - step.signum()) / step).max(0);
        x = along(c, x, axis, count as usize, |i| (start + i as i128 * step) as usize)?;
    }
    c.done(x)
}

pub fn tile(c: &mut Call) -> Result<Vec<Tensor>> {
    let (mut x, shape, repeats) = (c.value(0)?, c.shape(0)?, lengths(&c.required_list("repeats", 1)?)?);
    if repeats.len() != shape.len() {
        refuse!("it needs a count for each axis");
    }
    for (axis, (length, count)) in shape.into_iter().zip(repeats).enumerate() {
        x = along(c, x, axis, length * count, |i| i % length)?;
    }
    c.done(x)
}

pub fn pad(c: &mut Call) -> Result<Vec<Tensor>> {
    let (mut x, pads, mode) = (c.value(0)?, c.required_list("pads", 1)?, c.text("mode", "constant"));
    let (rank, value) = (c.shape(0)?.len(), c.scalar(2)?.unwrap_or(c.float("value", 0.0)));
    let axes = chosen_axes(c, 3, rank)?;
    if pads.len() != 2 * axes.len() || pads.iter().any(|&width| i32::try_from(width).is_err()) {
        refuse!("it needs two widths for each axis");
    }
    for (index, &axis) in axes.iter().enumerate() {
        // A negative width crops.
        let (before, after) = (pads[index], pads[axes.len() + index]);
        let length = c.graph.shape(x)[axis] as i64 + before.min(0) + after.min(0);
        if before < 0 || after < 0 {
            x = along(c, x, axis, lengths(&[length])?[0], |i| i + before.min(0).unsigned_abs() as usize)?;
        }
        let (before, after) = (before.max(0), after.max(0));
        let total = (before + length + after) as usize;
        let source: fn(i64, i64) -> i64 = match mode.as_str() {
            _ if before + after == 0 => continue,
            "constant" => {
                let (mut widths, mut shape) = (vec![(0, 0); rank], c.graph.shape(x).to_vec());
                (widths[axis], shape[axis]) = ((before as usize, after as usize), total);
                c.reserve(&shape)?;
                x = c.graph.pad(x, &widths, value)?;
                continue;
            }
            _ if length == 0 => refuse!("an empty axis has nothing to repeat"),
            "edge" => |i, length| i.clamp(0, length - 1),
            "wrap" => i64::rem_euclid,
            "reflect" => |i, length| length - 1 - (i.rem_euclid((2 * length - 2).max(1)) - (length - 1)).abs(),
            other => refuse!("the mode {other:?} is not supported"),
        };
        x = along(c, x, axis, total, |i| source(i as i64 - before, length) as usize)?;
    }
    c.done(x)
}

pub fn gather(c: &mut Call) -> Result<Vec<Tensor>> {
    let (shape, axis) = (c.shape(0)?, c.axis(0)?);
    take(c, axis, &[&shape[..axis], &c.shape(1)?, &shape[axis + 1..]].concat())
}

/// Gathers along the last axis, with the indices flattened. The result has at least two axes.
pub fn extract_features(c: &mut Call) -> Result<Vec<Tensor>> {
    let (shape, count) = (c.shape(0)?, c.shape(1)?.iter().product());
    match &shape[..] {
        [] => refuse!("its input has no axis"),
        [_] => take(c, 0, &[1, count]),
        &[_, columns @ (1..)]
            if c.is_constant(0) && c.tensor(1)?.origin.is_some_and(|origin| origin.place != Place::Server) =>
        {
            weigh_columns(c, columns)
        }
        [outer @ .., _] => take(c, outer.len(), &[outer, &[count]].concat()),
    }
}

/// The position that an index names along an axis.
pub fn position(index: f64, length: usize) -> Result<usize> {
    match wrap(index as i64, length).filter(|_| index.fract() == 0.0) {
        Some(position) => Ok(position),
        None => refuse!("the index {index} is outside an axis of {length}; give one from 0 to {}", length.max(1) - 1),
    }
}

fn take(c: &mut Call, axis: usize, shape: &[usize]) -> Result<Vec<Tensor>> {
    let (data, mut indices, from) = (c.tensor(0)?, c.tensor(1)?, c.shape(0)?);
    c.reserve(shape)?;
    if picking::applies(c) {
        let slices = picking::picked(c, axis..axis + 1)?;
        let result = c.graph.reshape(slices, shape)?;
        return c.done(result);
    }
    let labels = c.graph.as_constant(data.value).filter(|_| !data.is_picked() && from.len() == 1).cloned();
    if labels.is_some()
        && indices.origin.is_some()
        && let Some(decision) = tails::decision(c, &indices)?
    {
        indices = c.on_client(decision, Kind::Integer)?;
    }
    if let Some(labels) = labels.filter(|_| indices.is_picked()) {
        let client = Some(indices.then([Finish::Lookup(labels.data().to_vec())]));
        return Ok(vec![reshaped(c, &Tensor { value: indices.value, client, ..data }, shape)?]);
    }
    let positions =
        c.constant(1)?.data().iter().map(|&index| position(index, from[axis])).collect::<Result<Vec<_>>>()?;
    let taken = c.graph.take(c.value(0)?, axis, &positions)?;
    let result = c.graph.reshape(taken, shape)?;
    c.done(result)
}

/// The columns of a model's own table, at indices that the client knows. It sends those one-hot, so the table is not
/// shared.
fn weigh_columns(c: &mut Call, columns: usize) -> Result<Vec<Tensor>> {
    let (table, shape) = (c.value(0)?, [c.shape(1)?, vec![columns]].concat());
    let categories = (0..columns as i64).collect();
    let node = proto::Node {
        operator: "OneHotEncoder".into(),
        domain: c.node.domain.clone(),
        outputs: vec![format!("the categories of {}", c.node.inputs[1])],
        attributes: vec![
            proto::Attribute { name: "cats_int64s".into(), ints: categories, ..Default::default() },
            proto::Attribute { name: "zeros".into(), int: Some(0), ..Default::default() },
        ],
        ..Default::default()
    };
    let flags = c.ask_client(1, node, &shape)?[0];
    let flags = c.graph.reshape(flags, &[c.graph.size(flags) / columns, columns])?;
    let flags = c.graph.transpose(flags, &[1, 0])?;
    c.reserve(&[c.graph.size(table) / columns, c.graph.shape(flags)[1]])?;
    let result = c.graph.matmul(table, flags)?;
    c.done(result)
}
