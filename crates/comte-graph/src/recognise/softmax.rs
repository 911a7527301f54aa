//! Softmax that is spelled out as `e / e.sum(axis)`, for `e = exp(x)` or `e = exp(x - x.max(axis))`.

use crate::{Function, Graph, Op, Reduction, Result, Value};

/// Without samples, a softmax that was written with no maximum is cheaper as it stands.
pub(super) fn joined(graph: &Graph, is_calibrated: bool) -> Result<Graph> {
    let readers = graph.readers();
    graph.rewritten(|rewrite, value| {
        let Op::Multiply(a, b) = *graph.op(value) else { return Ok(None) };
        for (exponentials, inverse) in [(a, b), (b, a)] {
            if let Op::Apply { function: Function::Exp, input } = *graph.op(exponentials)
                && readers[exponentials.0].len() == 2
                && graph.shape(exponentials) == graph.shape(value)
                && let Some(axis) = summed_axis(graph, exponentials, inverse)
                && let Some(scores) = without_maximum(graph, input, axis).or(is_calibrated.then_some(input))
            {
                return rewrite.new.softmax(rewrite.renamed(scores), axis).map(Some);
            }
        }
        Ok(None)
    })
}

/// The axis, if `inverse` is one over the sums of `terms` along one.
fn summed_axis(graph: &Graph, terms: Value, inverse: Value) -> Option<usize> {
    let shape = graph.shape(terms);
    (0..shape.len()).find(|&axis| {
        // The sums may be broadcast after they are inverted, or before.
        let sums = match graph.row_statistic(inverse, shape, axis) {
            Some(narrow) => inverted(graph, narrow).map(|sums| graph.before_reshapes(sums)),
            None => inverted(graph, inverse).and_then(|sums| graph.row_statistic(sums, shape, axis)),
        };
        sums.and_then(|sums| reduced(graph, sums, Reduction::Sum, axis)) == Some(terms)
    })
}

fn inverted(graph: &Graph, value: Value) -> Option<Value> {
    if let Op::Apply { function: Function::Power(-1.0), input } = *graph.op(value) { Some(input) } else { None }
}

/// The tensor that is reduced to this one, in that way and along that axis alone.
pub(super) fn reduced(graph: &Graph, value: Value, kind: Reduction, axis: usize) -> Option<Value> {
    let Op::Reduce { reduction, input, ref axes } = *graph.op(value) else { return None };
    (reduction == kind && axes[..] == [axis]).then_some(input)
}

/// `x`, if the value is `x - x.max(axis)`.
fn without_maximum(graph: &Graph, value: Value, axis: usize) -> Option<Value> {
    let Op::Combine(terms) = graph.op(value) else { return None };
    let [(1.0, scores), (-1.0, largest)] = terms[..] else { return None };
    let largest = graph.row_statistic(largest, graph.shape(value), axis)?;
    let is_own = reduced(graph, largest, Reduction::Max, axis) == Some(scores);
    (is_own && graph.shape(scores) == graph.shape(value)).then_some(scores)
}
