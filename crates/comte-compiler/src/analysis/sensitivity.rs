//! How much an error in each function's result disturbs the outputs.
//!
//! One backward pass of differentiation from random signs on the outputs gives, at every node at once, the mean square
//! that independent errors of size 1 in its elements add to an output.

use super::Ranges;
use crate::batch::{Batch, LANES, add_scaled, lanes};
use crate::function::Function;
use crate::graph::{Graph, Op};

/// For each node, the root mean square error of the outputs, in units of their `tolerances`, for each unit of its own.
pub(crate) fn sensitivities(graph: &Graph, inputs: &[Batch], ranges: &Ranges, tolerances: &[f64]) -> Vec<f64> {
    let count = graph.nodes.len();
    if graph.nodes.iter().all(|node| !matches!(node.op, Op::Apply { .. })) {
        return vec![0.0; count];
    }
    let mut needed = vec![false; count];
    for node in graph.nodes.iter().filter(|node| matches!(node.op, Op::Product(..) | Op::Apply { .. })) {
        node.operands().into_iter().for_each(|operand| needed[operand] = true);
    }
    let mut values: Vec<Batch> = vec![Vec::new(); count];
    graph.run(inputs, |node, batch| values[node] = if needed[node] { batch.to_vec() } else { Vec::new() });

    let mut gradients: Vec<Batch> = vec![Vec::new(); count];
    let add = |gradients: &mut Vec<Batch>, node: usize, fill: &mut dyn FnMut(&mut Batch)| {
        gradients[node].resize(graph.nodes[node].size(), [0.0; LANES]);
        fill(&mut gradients[node]);
    };
    let mut rng = fastrand::Rng::with_seed(0);
    for (output, tolerance) in graph.outputs().iter().zip(tolerances) {
        let weight = 1.0 / (tolerance * (graph.size(output.value) as f64).sqrt());
        add(&mut gradients, output.value.0, &mut |sum| {
            sum.as_flattened_mut().iter_mut().for_each(|sum| *sum += if rng.bool() { weight } else { -weight });
        });
    }
    let mut result = vec![0.0; count];
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        let gradient = std::mem::take(&mut gradients[index]);
        if gradient.is_empty() {
            continue;
        }
        result[index] = (gradient.as_flattened().iter().map(|g| g * g).sum::<f64>() / LANES as f64).sqrt();
        let mut chain = |operand: usize, slope: &dyn Fn(usize, usize) -> f64| {
            add(&mut gradients, operand, &mut |sum| {
                for (e, sum) in sum.iter_mut().enumerate() {
                    *sum = lanes(|l| sum[l] + gradient[e][l] * slope(e, l));
                }
            });
        };
        match &node.op {
            Op::Input(_) | Op::Constant(_) => {}
            Op::Known(input, _) => chain(input.0, &|_, _| 1.0),
            Op::Product(a, b) => [(a, b), (b, a)].iter().for_each(|(x, y)| chain(x.0, &|e, l| values[y.0][e][l])),
            // A step has no slope, yet errors move elements across it.
            Op::Apply { function: Function::Sign, input, .. } => {
                chain(input.0, &|_, _| 16.0 / ranges.domains[index].radius())
            }
            Op::Apply { function, input, .. } => {
                let step = 1e-6 * ranges.domains[index].radius();
                let slope = |x: f64| Some((function.at(x + step) - function.at(x)) / step).filter(|s| s.is_finite());
                chain(input.0, &|e, l| slope(values[input.0][e][l]).unwrap_or(0.0));
            }
            Op::Affine { terms, .. } => {
                for (source, map) in terms {
                    add(&mut gradients, source.0, &mut |sum| {
                        for (row, gradient) in gradient.iter().enumerate() {
                            map.row(row, |column, weight| add_scaled(&mut sum[column], weight, gradient));
                        }
                    });
                }
            }
        }
    }
    result
}
