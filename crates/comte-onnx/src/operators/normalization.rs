//! Normalisation layers, and scikit-learn's preprocessing.

use comte_graph::{Finish, Function, Value};

use super::reductions::{l1, sum_of_squares};
use crate::call::{Call, Result, refuse};
use crate::client::rounded;
use crate::tensor::Tensor;

/// Input `index`, shaped to broadcast along the channel axis of `shape`.
fn per_channel(c: &mut Call, index: usize, shape: &[usize]) -> Result<Value> {
    let channels = shape.get(1).copied().unwrap_or(1);
    Ok(c.graph.reshape(c.value(index)?, &[&[channels], &vec![1; shape.len().saturating_sub(2)][..]].concat())?)
}

fn inverse_deviation(c: &mut Call, variance: Value) -> Result<Value> {
    let padded = c.graph.scale(variance, 1.0, c.float("epsilon", 1e-5))?;
    Ok(c.graph.apply(Function::Power(-0.5), padded)?)
}

/// `x * scale + bias`, with both given for each channel as inputs 1 and 2.
fn rescale_channels(c: &mut Call, x: Value) -> Result<Value> {
    let shape = c.graph.shape(x).to_vec();
    let (scale, bias) = (per_channel(c, 1, &shape)?, per_channel(c, 2, &shape)?);
    let scaled = c.graph.mul(x, scale)?;
    Ok(c.graph.add(scaled, bias)?)
}

pub fn batch(c: &mut Call) -> Result<Vec<Tensor>> {
    if c.flag("training_mode", false) || !c.flag("is_test", true) || (c.opset < 14 && c.output_count() > 1) {
        refuse!("it was exported in training mode");
    }
    let (shape, spatial) = (c.shape(0)?, c.flag("spatial", true));
    // Up to opset 8 the statistics may be those of each element.
    let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|index| match c.shape(index)? {
        own if !spatial && Some(&own[..]) == shape.get(1..) => c.value(index),
        _ => per_channel(c, index, &shape),
    });
    let inverse = inverse_deviation(c, variance?)?;
    let factor = c.graph.mul(scale?, inverse)?;
    let centre = c.graph.mul(mean?, factor)?;
    let (scaled, offset) = (c.graph.mul(c.value(0)?, factor)?, c.graph.sub(bias?, centre)?);
    Ok(vec![Tensor::real(c.graph.add(scaled, offset)?)])
}

/// `x` brought to unit variance over its axes from `first` on, with the mean and the factor that took it there.
fn standardise(c: &mut Call, x: Value, first: usize, centre: bool) -> Result<[Value; 3]> {
    let axes: Vec<usize> = (first..c.graph.shape(x).len()).collect();
    let mean = c.graph.mean(x, &axes, true)?;
    let centred = if centre { c.graph.sub(x, mean)? } else { x };
    let squares = c.graph.mul(centred, centred)?;
    let variance = c.graph.mean(squares, &axes, true)?;
    let inverse = inverse_deviation(c, variance)?;
    Ok([c.graph.mul(centred, inverse)?, mean, inverse])
}

pub fn layer(c: &mut Call, centre: bool) -> Result<Vec<Tensor>> {
    let [standard, mean, inverse] = standardise(c, c.value(0)?, c.axis(-1)?, centre)?;
    let shape = c.shape(0)?;
    let scale = c.graph.broadcast_to(c.value(1)?, &shape)?;
    let mut result = c.graph.mul(standard, scale)?;
    if c.has(2) {
        let bias = c.graph.broadcast_to(c.value(2)?, &shape)?;
        result = c.graph.add(result, bias)?;
    }
    Ok([result, mean, inverse].map(Tensor::real).into())
}

pub fn instance(c: &mut Call) -> Result<Vec<Tensor>> {
    let [standard, ..] = standardise(c, c.value(0)?, 2, true)?;
    Ok(vec![Tensor::real(rescale_channels(c, standard)?)])
}

pub fn group(c: &mut Call) -> Result<Vec<Tensor>> {
    let (x, shape, groups) = (c.value(0)?, c.shape(0)?, c.int("num_groups", 0) as usize);
    let (&[batch @ (1..), channels, ..], 1..) = (&shape[..], groups) else { refuse!("it needs channels and groups") };
    if !channels.is_multiple_of(groups) {
        refuse!("{channels} channels do not form {groups} groups");
    }
    let grouped = c.graph.reshape(x, &[batch, groups, c.graph.size(x) / batch / groups])?;
    let [mut result, ..] = standardise(c, grouped, 2, true)?;
    // Opset 18 has a scale for each group, and later ones for each channel.
    if c.shape(1)? == [channels] {
        result = c.graph.reshape(result, &shape)?;
    }
    let result = rescale_channels(c, result)?;
    Ok(vec![Tensor::real(c.graph.reshape(result, &shape)?)])
}

/// `(x - offset) * scale`.
pub fn scaler(c: &mut Call) -> Result<Vec<Tensor>> {
    let shape = c.shape(0)?;
    let [offset, scale] = [("offset", 0.0), ("scale", 1.0)].map(|(name, default)| -> Result<Value> {
        let values = c.floats(name).unwrap_or(vec![default]);
        let values = c.array(&[values.len()], values)?;
        Ok(c.graph.broadcast_to(values, &shape)?)
    });
    let centred = Tensor { is_double: c.tensor(0)?.is_double, ..Tensor::real(c.graph.sub(c.value(0)?, offset?)?) };
    let centred = rounded(c.graph, &centred)?;
    Ok(vec![Tensor::real(c.graph.mul(centred, scale?)?)])
}

pub fn normalizer(c: &mut Call) -> Result<Vec<Tensor>> {
    let (tensor, x, norm) = (c.tensor(0)?, c.value(0)?, c.text("norm", "MAX"));
    let last = [c.shape(0)?.len().saturating_sub(1)];
    let (measure, power) = match norm.as_str() {
        "L1" if tensor.then([]).steps.last() == Some(&Finish::Softmax(last[0])) => return Ok(vec![tensor]),
        "L1" => (l1(c.graph, x, &last, true)?, -1.0),
        "L2" => (sum_of_squares(c.graph, x, &last, true)?, -0.5),
        "MAX" => (c.graph.max(x, &last, true)?, -1.0),
        other => refuse!("the norm {other:?} is not supported"),
    };
    let inverse = c.graph.apply(Function::Power(power), measure)?;
    Ok(vec![Tensor { classes: tensor.classes, ..Tensor::real(c.graph.mul(x, inverse)?) }])
}
