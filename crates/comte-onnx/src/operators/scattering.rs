//! Operators that read or write single elements and slices, at places that constants give.

use comte_graph::SparseMatrix;
use comte_graph::shape::{Extent, strides};

use super::indexing::position;
use super::picking;
use crate::call::{Call, Result, refuse};
use crate::tensor::Tensor;

/// Elements of the flattened input 0, which form a tensor of this shape.
pub struct Places {
    shape: Vec<usize>,
    elements: Vec<u32>,
}

/// Each index replaces one coordinate of its own place.
pub fn of_elements(c: &Call) -> Result<Places> {
    let (from, indices, axis) = (c.shape(0)?, c.constant(1)?, c.axis(0)?);
    let shape = indices.shape().to_vec();
    if shape.len() != from.len() || (0..from.len()).any(|other| other != axis && shape[other] > from[other]) {
        refuse!("indices of shape {shape:?} do not suit {from:?}");
    }
    let (extents, strides) = (Extent::all(&shape), strides(&from));
    let element = |(own, &index): (usize, &f64)| {
        let others =
            (0..from.len()).filter(|&other| other != axis).map(|other| extents[other].index(own) * strides[other]);
        Ok((others.sum::<usize>() + position(index, from[axis])? * strides[axis]) as u32)
    };
    Ok(Places { elements: indices.data().iter().enumerate().map(element).collect::<Result<_>>()?, shape })
}

/// The last axis of the indices holds the first coordinates of a slice, after those of the batch.
pub fn of_slices(c: &Call) -> Result<Places> {
    let (from, indices, batch) = (c.shape(0)?, c.constant(1)?, c.int("batch_dims", 0) as usize);
    let Some((&depth @ 1.., outer)) = indices.shape().split_last() else { refuse!("its indices have no coordinates") };
    if batch > outer.len() || batch + depth > from.len() || outer[..batch] != from[..batch] {
        refuse!("indices of shape {:?} do not suit {from:?}", indices.shape());
    }
    let shape = [outer, &from[batch + depth..]].concat();
    let mut elements = Vec::with_capacity(c.reserve(&shape)?);
    let slice: usize = from[batch + depth..].iter().product();
    let in_a_batch: usize = outer[batch..].iter().product();
    for (number, coordinates) in indices.data().chunks(depth).enumerate() {
        let mut start = number / in_a_batch;
        for (&index, &length) in coordinates.iter().zip(&from[batch..]) {
            start = start * length + position(index, length)?;
        }
        elements.extend((start * slice..(start + 1) * slice).map(|element| element as u32));
    }
    Ok(Places { shape, elements })
}

pub fn gather(c: &mut Call, Places { shape, elements }: Places) -> Result<Vec<Tensor>> {
    let result = c.graph.gather(c.value(0)?, &shape, elements)?;
    c.done(result)
}

pub fn gather_slices(c: &mut Call) -> Result<Vec<Tensor>> {
    let (from, indices) = (c.shape(0)?, c.shape(1)?);
    match indices.split_last() {
        Some((&depth, outer))
            if picking::applies(c) && c.int("batch_dims", 0) == 0 && (1..=from.len()).contains(&depth) =>
        {
            let slices = picking::picked(c, 0..depth)?;
            let result = c.graph.reshape(slices, &[outer, &from[depth..]].concat())?;
            c.done(result)
        }
        _ => gather(c, of_slices(c)?),
    }
}

pub fn scatter(c: &mut Call, places: Places) -> Result<Vec<Tensor>> {
    let (data, updates, shape) = (c.value(0)?, c.value(2)?, c.shape(0)?);
    if c.shape(2)? != places.shape {
        refuse!("its updates have shape {:?}, not {:?}", c.shape(2)?, places.shape);
    }
    let (size, count) = (c.graph.size(data), places.elements.len());
    let updates = c.graph.reshape(updates, &[count])?;
    let result = match c.text("reduction", "none").as_str() {
        _ if count == 0 => data,
        "none" => {
            let mut sources: Vec<u32> = (0..size as u32).collect();
            places.elements.iter().zip(size as u32..).for_each(|(&element, update)| sources[element as usize] = update);
            let data = c.graph.reshape(data, &[size])?;
            let both = c.graph.concat(&[data, updates], 0)?;
            c.graph.gather(both, &shape, sources)?
        }
        "add" => {
            let mut rows = vec![Vec::new(); size];
            places.elements.iter().zip(0..).for_each(|(&element, update)| rows[element as usize].push((update, 1.0)));
            let sums = c.graph.sparse_product(SparseMatrix::new(count, rows)?, updates)?;
            let sums = c.graph.reshape(sums, &shape)?;
            c.graph.add(data, sums)?
        }
        other => refuse!("the reduction {other:?} is not supported"),
    };
    c.done(result)
}

/// Keeps a triangle of each matrix. Moving elements, unlike a product, leaves a mask's infinities as they are.
pub fn triangle(c: &mut Call) -> Result<Vec<Tensor>> {
    let (shape, diagonal, upper) = (c.shape(0)?, c.scalar(1)?.unwrap_or(0.0), c.flag("upper", true));
    let [.., rows, columns] = shape[..] else { refuse!("its input is not a matrix") };
    let source = |element: usize| {
        let offset = (element % columns) as f64 - (element / columns) as f64;
        (if upper { offset >= diagonal } else { offset <= diagonal }).then_some(element)
    };
    let matrices = shape[..shape.len() - 2].iter().product();
    let flat = c.graph.reshape(c.value(0)?, &[matrices, rows * columns])?;
    let kept = c.graph.spread(flat, 1, (0..rows * columns).map(source))?;
    let result = c.graph.reshape(kept, &shape)?;
    c.done(result)
}
