//! Element-wise arithmetic and activations.

use std::sync::Arc;

use comte_graph::{Comparison, Function, Graph, MASK_FILL, Value};

use super::constants::{fold_pair, truth};
use crate::call::{Call, Result, refuse};
use crate::tensor::{Kind, Tensor};

type Binary = fn(&mut Graph, Value, Value) -> comte_graph::Result<Value>;

/// Combines all the inputs from the left.
pub fn chain(c: &mut Call, combine: Binary) -> Result<Vec<Tensor>> {
    let mut result = c.value(0)?;
    for index in 1..c.input_count() {
        let operand = c.value(index)?;
        c.broadcast(&[result, operand])?;
        result = combine(c.graph, result, operand)?;
    }
    c.done(result)
}

pub fn mean(c: &mut Call) -> Result<Vec<Tensor>> {
    let sum = chain(c, Graph::add)?[0].value;
    let mean = c.graph.scale(sum, 1.0 / c.input_count() as f64, 0.0)?;
    c.done(mean)
}

pub fn divide(c: &mut Call) -> Result<Vec<Tensor>> {
    if c.tensor(0)?.kind == Kind::Real {
        return chain(c, Graph::div);
    }
    if !c.is_constant(0) || !c.is_constant(1) {
        refuse!("encrypted integers cannot be divided with rounding");
    }
    let quotient = fold_pair(c, |a, b| (a / b).trunc())?;
    c.done(quotient)
}

pub fn power(c: &mut Call) -> Result<Vec<Tensor>> {
    let (base, exponent) = (c.value(0)?, c.value(1)?);
    let whole = c.tensor(0)?.kind != Kind::Real;
    let shape = c.broadcast(&[base, exponent])?;
    let result = if c.is_constant(0) && c.is_constant(1) {
        fold_pair(c, if whole { |a, b| a.powf(b).trunc() } else { f64::powf })?
    } else if let Some(exponents) = c.graph.as_constant(exponent) {
        let first = exponents.data().first().copied().unwrap_or(1.0);
        if exponents.data().iter().any(|&other| other != first) {
            refuse!("its exponents differ from element to element");
        }
        if whole && (first < 0.0 || first.fract() != 0.0) {
            refuse!("a power of encrypted integers cannot be rounded");
        }
        let power = c.graph.pow(base, first)?;
        c.graph.broadcast_to(power, &shape)?
    } else if !whole && c.graph.as_constant(base).is_some_and(|bases| bases.data().iter().all(|&base| base > 0.0)) {
        let log = c.graph.apply(Function::Log, base)?;
        let product = c.graph.mul(log, exponent)?;
        c.graph.apply(Function::Exp, product)?
    } else {
        refuse!("an encrypted exponent needs a positive constant base");
    };
    c.done(result)
}

pub fn affine(c: &mut Call, factor: f64, offset: f64) -> Result<Vec<Tensor>> {
    let result = c.graph.scale(c.value(0)?, factor, offset)?;
    c.done(result)
}

pub fn compare(c: &mut Call, comparison: Comparison) -> Result<Vec<Tensor>> {
    let (a, b) = (c.value(0)?, c.value(1)?);
    c.broadcast(&[a, b])?;
    truth(c.graph.compare(comparison, a, b)?)
}

/// `a + b - both * a * b`, which is "or" for a factor of 1, and "exclusive or" for 2.
pub fn either(c: &mut Call, both: f64) -> Result<Vec<Tensor>> {
    let (sum, product) = (chain(c, Graph::add)?[0].value, chain(c, Graph::mul)?[0].value);
    let excess = c.graph.scale(product, both, 0.0)?;
    let result = c.graph.sub(sum, excess)?;
    truth(c.graph.assume(result, 0.0, 1.0)?)
}

pub fn binarize(c: &mut Call) -> Result<Vec<Tensor>> {
    let threshold = c.graph.scalar(c.float("threshold", 0.0));
    let result = c.graph.compare(Comparison::Greater, c.value(0)?, threshold)?;
    c.done(result)
}

/// Whether a constant input is true, if all its elements agree.
fn uniform_truth(c: &Call, index: usize) -> Option<bool> {
    let array = c.constant(index).ok()?;
    [false, true].into_iter().find(|&truth| array.data().iter().all(|&x| (x != 0.0) == truth))
}

/// Whether one side of a Where is encrypted and the other is a mask's filling.
fn masks_scores(c: &Call) -> bool {
    let is_filling = |index| c.constant(index).is_ok_and(|array| array.data().iter().all(|&x| x <= MASK_FILL));
    (is_filling(1) && !c.is_constant(2)) || (is_filling(2) && !c.is_constant(1))
}

/// A side that is always true only gives its shape, as where a model makes a mask that may or may not be causal.
pub fn both(c: &mut Call) -> Result<Vec<Tensor>> {
    let Some(always) = (0..2).find(|&index| c.input_count() == 2 && uniform_truth(c, index) == Some(true)) else {
        return chain(c, Graph::mul);
    };
    let shape = c.broadcast(&[c.value(0)?, c.value(1)?])?;
    truth(c.graph.broadcast_to(c.value(1 - always)?, &shape)?)
}

pub fn select(c: &mut Call) -> Result<Vec<Tensor>> {
    let (condition, a, b) = (c.value(0)?, c.value(1)?, c.value(2)?);
    let shape = c.broadcast(&[condition, a, b])?;
    let result = if let Some(truth) = uniform_truth(c, 0) {
        c.graph.broadcast_to(if truth { a } else { b }, &shape)?
    } else if c.is_constant(0) && !masks_scores(c) {
        // Moving elements keeps the infinities and huge integers of a mask or a shape exact.
        let size: usize = shape.iter().product();
        let [condition, a, b] = [condition, a, b].map(|value| {
            let value = c.graph.broadcast_to(value, &shape)?;
            c.graph.reshape(value, &[size])
        });
        let (condition, both) = (condition?, c.graph.concat(&[a?, b?], 0)?);
        let truths = c.graph.as_constant(condition).map_or(&[][..], |array| array.data());
        let indices = truths.iter().enumerate().map(|(i, &truth)| (if truth != 0.0 { i } else { size + i }) as u32);
        c.graph.gather(both, &shape, indices.collect())?
    } else {
        c.graph.select(condition, a, b)?
    };
    Ok(vec![Tensor::new(result, c.tensor(1)?.kind)])
}

pub fn activation(c: &mut Call, function: Function) -> Result<Vec<Tensor>> {
    let mut result = c.graph.apply(function, c.value(0)?)?;
    if let (Ok(x), Some(y)) = (c.constant(0), c.graph.as_constant(result).cloned()) {
        // A missing value stays missing, even through a maximum.
        result = c.array(y.shape(), x.data().iter().zip(y.data()).map(|(&x, &y)| if x.is_nan() { x } else { y }))?;
    }
    c.done(result)
}

pub fn smooth(c: &mut Call, name: &str, f: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Result<Vec<Tensor>> {
    activation(c, Function::Custom(name.into(), Arc::new(f)))
}

pub fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// `gain * x` above zero and `gain * depth * (exp(x / width) - 1)` below.
pub fn elu(c: &mut Call, gain: f64, depth: f64, width: f64) -> Result<Vec<Tensor>> {
    smooth(c, "elu", move |x| gain * if x > 0.0 { x } else { depth * (x / width).exp_m1() })
}

pub fn clip(c: &mut Call) -> Result<Vec<Tensor>> {
    // Exporters write the largest float for a side with no bound.
    let open = |bound: f64| if bound.abs() >= f32::MAX.into() { bound * f64::INFINITY } else { bound };
    let low = c.scalar(1)?.unwrap_or(c.float("min", f64::NEG_INFINITY));
    let high = c.scalar(2)?.unwrap_or(c.float("max", f64::INFINITY));
    activation(c, Function::Clip(open(low), open(high)))
}

pub fn gelu(c: &mut Call) -> Result<Vec<Tensor>> {
    match c.text("approximate", "none").as_str() {
        "none" => activation(c, Function::Gelu),
        "tanh" => activation(c, Function::GeluTanh),
        other => refuse!("the approximation {other:?} is not supported"),
    }
}

pub fn hard_sigmoid(c: &mut Call) -> Result<Vec<Tensor>> {
    let line = c.graph.scale(c.value(0)?, c.float("alpha", 0.2), c.float("beta", 0.5))?;
    Ok(vec![Tensor::real(c.graph.apply(Function::Clip(0.0, 1.0), line)?)])
}

pub fn swish(c: &mut Call) -> Result<Vec<Tensor>> {
    match c.float("alpha", 1.0) {
        1.0 => activation(c, Function::Silu),
        alpha => smooth(c, "swish", move |x| x / (1.0 + (-alpha * x).exp())),
    }
}

/// `relu(x) + slope * (x - relu(x))`.
pub fn parametric_relu(c: &mut Call) -> Result<Vec<Tensor>> {
    let (x, slope) = (c.value(0)?, c.value(1)?);
    c.broadcast(&[x, slope])?;
    let positive = c.graph.apply(Function::Relu, x)?;
    let negative = c.graph.sub(x, positive)?;
    let leak = c.graph.mul(negative, slope)?;
    let result = c.graph.add(positive, leak)?;
    c.done(result)
}
