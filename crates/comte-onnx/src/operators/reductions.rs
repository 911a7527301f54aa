//! Reductions along axes.

use comte_graph::{Function, Graph, Result as Built, Value};

use crate::call::{Call, Result, axes, axis, refuse};
use crate::tensor::{Kind, Tensor};

/// Reduces the given axes, and leaves them with length 1 if asked to.
pub type Reduction = fn(&mut Graph, Value, &[usize], bool) -> Built<Value>;

pub fn reduce(c: &mut Call, reduction: Reduction) -> Result<Vec<Tensor>> {
    let (rank, none_means_none) = (c.shape(0)?.len(), c.flag("noop_with_empty_axes", false));
    let axes = match c.list("axes", 1)?.unwrap_or_default() {
        list if list.is_empty() && !none_means_none => (0..rank).collect(),
        list => axes(&list, rank)?,
    };
    let result = reduction(c.graph, c.value(0)?, &axes, c.flag("keepdims", true))?;
    c.done(result)
}

/// The same for a reduction that can make a fraction of integers.
pub fn reduce_to_fractions(c: &mut Call, reduction: Reduction) -> Result<Vec<Tensor>> {
    let results = reduce(c, reduction)?;
    let fractional = |array: &comte_graph::Array| array.data().iter().any(|value| value.fract() != 0.0);
    if results[0].kind != Kind::Real && c.graph.as_constant(results[0].value).is_none_or(fractional) {
        refuse!("it reduces integers, whose result may need rounding");
    }
    Ok(results)
}

pub fn running_total(c: &mut Call) -> Result<Vec<Tensor>> {
    let (shape, Some(along)) = (c.shape(0)?, c.scalar(1)?) else { refuse!("its axis is missing") };
    let along = axis(along as i64, shape.len())?;
    let (length, is_reversed) = (shape[along], c.flag("reverse", false));
    let skipped = usize::from(c.flag("exclusive", false));
    let turned = |position: usize| if is_reversed { length - 1 - position } else { position };
    let terms = c.graph.spread(c.value(0)?, along, (0..length).map(|i| i.checked_sub(skipped).map(turned)))?;
    let totals = c.graph.cumsum(terms, along)?;
    let result = c.graph.spread(totals, along, (0..length).map(|i| Some(turned(i))))?;
    c.done(result)
}

pub fn global_pool(c: &mut Call, reduction: Reduction) -> Result<Vec<Tensor>> {
    let axes: Vec<usize> = (2..c.shape(0)?.len()).collect();
    let result = reduction(c.graph, c.value(0)?, &axes, true)?;
    c.done(result)
}

pub fn sum_of_squares(graph: &mut Graph, x: Value, axes: &[usize], keep: bool) -> Built<Value> {
    let squares = graph.mul(x, x)?;
    graph.sum(squares, axes, keep)
}

pub fn l1(graph: &mut Graph, x: Value, axes: &[usize], keep: bool) -> Built<Value> {
    let magnitudes = graph.apply(Function::Abs, x)?;
    graph.sum(magnitudes, axes, keep)
}

pub fn l2(graph: &mut Graph, x: Value, axes: &[usize], keep: bool) -> Built<Value> {
    let sum = sum_of_squares(graph, x, axes, keep)?;
    graph.apply(Function::Power(0.5), sum)
}

pub fn log_sum(graph: &mut Graph, x: Value, axes: &[usize], keep: bool) -> Built<Value> {
    let sum = graph.sum(x, axes, keep)?;
    graph.apply(Function::Log, sum)
}

/// The largest element is taken out first, which keeps the logarithm's argument between 1 and the count.
pub fn log_sum_exp(graph: &mut Graph, x: Value, axes: &[usize], keep: bool) -> Built<Value> {
    let largest = graph.max(x, axes, true)?;
    let shifted = graph.sub(x, largest)?;
    let exponentials = graph.apply(Function::Exp, shifted)?;
    let log = log_sum(graph, exponentials, axes, true)?;
    let result = graph.add(log, largest)?;
    graph.sum(result, axes, keep)
}

/// Multiplies halves together, so that the depth is logarithmic.
pub fn product(graph: &mut Graph, mut x: Value, axes: &[usize], keep: bool) -> Built<Value> {
    for &axis in axes {
        while let length @ (0 | 2..) = graph.shape(x)[axis] {
            let half = length.div_ceil(2).max(1);
            let mut widths = vec![(0, 0); graph.shape(x).len()];
            widths[axis].1 = 2 * half - length;
            let even = graph.pad(x, &widths, 1.0)?;
            let [low, high] = [0, half].map(|start| graph.take(even, axis, &(start..start + half).collect::<Vec<_>>()));
            x = graph.mul(low?, high?)?;
        }
    }
    graph.sum(x, axes, keep)
}
