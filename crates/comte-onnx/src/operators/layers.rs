//! Matrix products, convolution and pooling.

use comte_graph::{Value, Window};

use crate::call::{Call, Result, lengths, refuse};
use crate::tensor::Tensor;

fn product(c: &mut Call, a: Value, b: Value) -> Result<Value> {
    // The result has at most this many elements, and so have the terms if both sides are encrypted.
    let inner = c.graph.shape(a).last().map_or(1, |&length| length.max(1));
    let (left, right) = (c.graph.shape(a), c.graph.shape(b));
    if left.len() <= 2 || right.len() <= 2 {
        c.reserve(&[c.graph.size(a) / inner, c.graph.size(b) / inner])?;
    }
    Ok(c.graph.matmul(a, b)?)
}

pub fn matrix_product(c: &mut Call) -> Result<Vec<Tensor>> {
    let result = product(c, c.value(0)?, c.value(1)?)?;
    c.done(result)
}

pub fn einsum(c: &mut Call) -> Result<Vec<Tensor>> {
    let operands = (0..c.input_count()).map(|index| c.value(index)).collect::<Result<Vec<_>>>()?;
    let result = c.graph.einsum(&c.text("equation", ""), &operands)?;
    c.done(result)
}

pub fn gemm(c: &mut Call) -> Result<Vec<Tensor>> {
    let [a, b] = [(0, "transA"), (1, "transB")].map(|(index, flag)| -> Result<Value> {
        let (x, mut order) = (c.value(index)?, (0..c.shape(index)?.len()).collect::<Vec<_>>());
        let last_two = order.len().saturating_sub(2)..;
        order[last_two].reverse();
        Ok(if c.flag(flag, false) { c.graph.transpose(x, &order)? } else { x })
    });
    // Before opset 7 broadcasting had to be asked for, and then meant the same.
    let (alpha, beta, _) = (c.float("alpha", 1.0), c.float("beta", 1.0), c.flag("broadcast", true));
    let product = product(c, a?, b?)?;
    let mut result = c.graph.scale(product, alpha, 0.0)?;
    if c.has(2) {
        let bias = c.graph.scale(c.value(2)?, beta, 0.0)?;
        let shape = c.graph.shape(result).to_vec();
        let bias = c.graph.broadcast_to(bias, &shape)?;
        result = c.graph.add(result, bias)?;
    }
    c.done(result)
}

/// The scores of scikit-learn's linear models: a row for each sample and a column for each row of `coefficients`.
pub fn linear_scores(c: &mut Call, coefficients: Vec<f64>, intercepts: Vec<f64>) -> Result<Value> {
    let (x, shape) = (c.value(0)?, c.shape(0)?);
    let features = shape.last().map_or(1, |&length| length.max(1));
    let rows = c.graph.reshape(x, &[c.graph.size(x) / features, features])?;
    let weights = c.array(&[coefficients.len() / features, features], coefficients)?;
    let weights = c.graph.transpose(weights, &[1, 0])?;
    let scores = product(c, rows, weights)?;
    if intercepts.is_empty() {
        return Ok(scores);
    }
    let intercepts = c.array(&[c.graph.shape(scores)[1]], intercepts)?;
    Ok(c.graph.add(scores, intercepts)?)
}

pub fn linear_regressor(c: &mut Call) -> Result<Vec<Tensor>> {
    let transform = c.text("post_transform", "NONE");
    if transform != "NONE" {
        refuse!("the transform {transform:?} is not supported");
    }
    let [coefficients, intercepts] = ["coefficients", "intercepts"].map(|name| c.floats(name).unwrap_or_default());
    let scores = linear_scores(c, coefficients, intercepts)?;
    if c.int("targets", 1) != c.graph.shape(scores)[1] as i64 {
        refuse!("its coefficients do not match its targets and features");
    }
    Ok(vec![Tensor::real(scores)])
}

/// An attribute that lists `count` lengths.
pub fn per_axis(c: &Call, name: &'static str, default: i64, count: usize) -> Result<Vec<usize>> {
    match c.ints(name).filter(|list| !list.is_empty()) {
        Some(list) if list.len() != count => refuse!("it has {} {name}, not {count}", list.len()),
        list => lengths(&list.unwrap_or(vec![default; count])),
    }
}

fn window(c: &Call, kernel: &[usize]) -> Result<Window> {
    let (shape, rank) = (c.shape(0)?, kernel.len());
    if !(1..=2).contains(&rank) || shape.len() != rank + 2 {
        refuse!("it slides over {} axes, and only 1 or 2 are supported", shape.len().saturating_sub(2));
    }
    let (strides, dilations) = (per_axis(c, "strides", 1, rank)?, per_axis(c, "dilations", 1, rank)?);
    let pads = per_axis(c, "pads", 0, 2 * rank)?;
    let same = |axis: usize| {
        let (length, stride) = (shape[2 + axis], strides[axis].max(1));
        let reach = kernel[axis].saturating_sub(1) * dilations[axis] + 1;
        let total = (length.div_ceil(stride).saturating_sub(1) * stride + reach).saturating_sub(length);
        (total / 2, total - total / 2)
    };
    let mode = c.text("auto_pad", "NOTSET");
    let pads: Vec<(usize, usize)> = match mode.as_str() {
        "NOTSET" | "" => (0..rank).map(|axis| (pads[axis], pads[rank + axis])).collect(),
        "VALID" => vec![(0, 0); rank],
        "SAME_UPPER" => (0..rank).map(same).collect(),
        "SAME_LOWER" => (0..rank).map(same).map(|(before, after)| (after, before)).collect(),
        other => refuse!("the padding {other:?} is not supported"),
    };
    let padded = shape[2..].iter().zip(&pads).map(|(length, (before, after))| before + length + after);
    c.reserve(&shape[..2].iter().copied().chain(padded).collect::<Vec<_>>())?;
    let ceil = c.flag("ceil_mode", false) && matches!(mode.as_str(), "NOTSET" | "");
    Ok(Window { strides, dilations, pads, ceil })
}

fn pool_kernel(c: &Call) -> Result<Vec<usize>> {
    lengths(&c.ints("kernel_shape").unwrap_or_default())
}

pub fn convolution(c: &mut Call) -> Result<Vec<Tensor>> {
    let (weights, stated) = (c.shape(1)?, pool_kernel(c)?);
    let kernel = weights.get(2..).unwrap_or_default();
    if !stated.is_empty() && stated != kernel {
        refuse!("its kernel is {stated:?} and its weights are {weights:?}");
    }
    let (window, groups) = (window(c, kernel)?, lengths(&[c.int("group", 1)])?[0]);
    let result = c.graph.conv(c.value(0)?, c.value(1)?, groups, &window)?;
    biased(c, result)
}

/// A convolution's output, with input 2 added to each channel if it is there.
pub fn biased(c: &mut Call, mut result: Value) -> Result<Vec<Tensor>> {
    let shape = c.graph.shape(result).to_vec();
    c.reserve(&shape)?;
    if c.has(2) {
        let bias = c.graph.reshape(c.value(2)?, &[&shape[1..2], &vec![1; shape.len() - 2]].concat())?;
        result = c.graph.add(result, bias)?;
    }
    c.done(result)
}

pub fn average_pool(c: &mut Call) -> Result<Vec<Tensor>> {
    let kernel = pool_kernel(c)?;
    let result =
        c.graph.average_pool(c.value(0)?, &kernel, &window(c, &kernel)?, c.flag("count_include_pad", false))?;
    c.done(result)
}

pub fn max_pool(c: &mut Call) -> Result<Vec<Tensor>> {
    let kernel = pool_kernel(c)?;
    let result = c.graph.max_pool(c.value(0)?, &kernel, &window(c, &kernel)?)?;
    c.done(result)
}
