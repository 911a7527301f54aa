//! Operators whose results are known before any input is: constants, shapes, and what has no polynomial form.

use comte_graph::Value;

use crate::call::{Call, Result, lengths, refuse};
use crate::tensor::{Kind, Tensor};

pub fn truth(value: Value) -> Result<Vec<Tensor>> {
    Ok(vec![Tensor::new(value, Kind::Truth)])
}

pub fn fold(c: &mut Call, f: fn(f64) -> f64) -> Result<Vec<Tensor>> {
    let array = c.constant(0)?;
    let result = c.array(array.shape(), array.data().iter().map(|&x| f(x)))?;
    c.done(result)
}

pub fn fold_pair(c: &mut Call, f: fn(f64, f64) -> f64) -> Result<Value> {
    let shape = c.broadcast(&[c.value(0)?, c.value(1)?])?;
    let [a, b] = [0, 1].map(|index| -> Result<Vec<f64>> {
        c.constant(index)?;
        let value = c.graph.broadcast_to(c.value(index)?, &shape)?;
        Ok(c.graph.as_constant(value).map_or(Vec::new(), |array| array.data().to_vec()))
    });
    c.array(&shape, a?.into_iter().zip(b?).map(|(a, b)| f(a, b)))
}

/// NaN cannot be encrypted, so on the server this is never true.
pub fn is_nan(c: &mut Call) -> Result<Vec<Tensor>> {
    if c.is_constant(0) {
        return truth(fold(c, |x| f64::from(x.is_nan()))?[0].value);
    }
    let (never, shape) = (c.graph.scalar(0.0), c.graph.shape(c.value(0)?).to_vec());
    truth(c.graph.broadcast_to(never, &shape)?)
}

pub fn remainder(c: &mut Call) -> Result<Vec<Tensor>> {
    let floored = |a: f64, b: f64| if a % b * b.signum() < 0.0 { a % b + b } else { a % b };
    let result = fold_pair(c, if c.flag("fmod", false) { |a, b| a % b } else { floored })?;
    c.done(result)
}

pub fn vector(c: &mut Call, values: Vec<f64>, kind: Kind) -> Result<Tensor> {
    Ok(Tensor::new(c.array(&[values.len()], values)?, kind))
}

pub fn constant(c: &mut Call) -> Result<Vec<Tensor>> {
    let tensor = if let Some(stored) = c.stored("value")? {
        stored
    } else if let Some(values) = c.floats("value_floats") {
        vector(c, values, Kind::Real)?
    } else if let Some(values) = c.ints("value_ints") {
        vector(c, values.into_iter().map(|value| value as f64).collect(), Kind::Integer)?
    } else if c.attribute("value_float").is_some() {
        Tensor::real(c.graph.scalar(c.float("value_float", 0.0)))
    } else if c.attribute("value_int").is_some() {
        Tensor::new(c.graph.scalar(c.float("value_int", 0.0)), Kind::Integer)
    } else {
        refuse!("it is not a dense tensor of numbers");
    };
    Ok(vec![tensor])
}

pub fn filled(c: &mut Call) -> Result<Vec<Tensor>> {
    let shape = lengths(&c.required_list("lengths", 0)?)?;
    c.reserve(&shape)?;
    let element = match c.stored("value")? {
        Some(stored) => stored,
        None => Tensor::real(c.graph.scalar(0.0)),
    };
    let scalar = c.graph.reshape(element.value, &[])?;
    Ok(vec![Tensor { value: c.graph.broadcast_to(scalar, &shape)?, ..element }])
}

pub fn range(c: &mut Call) -> Result<Vec<Tensor>> {
    let (Some(start), Some(end), Some(step)) = (c.scalar(0)?, c.scalar(1)?, c.scalar(2)?) else {
        refuse!("it needs a start, an end and a step");
    };
    let count = c.reserve(&[((end - start) / step).ceil() as usize])?;
    let result = c.array(&[count], (0..count).map(|index| start + index as f64 * step))?;
    c.done(result)
}

pub fn shape(c: &mut Call) -> Result<Vec<Tensor>> {
    let shape = c.shape(0)?;
    let rank = shape.len() as i64;
    let place = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let part = shape.get(place(c.int("start", 0))..place(c.int("end", rank))).unwrap_or_default();
    Ok(vec![vector(c, part.iter().map(|&length| length as f64).collect(), Kind::Integer)?])
}

pub fn size(c: &mut Call) -> Result<Vec<Tensor>> {
    let size = c.graph.size(c.tensor(0)?.value);
    Ok(vec![Tensor::new(c.graph.scalar(size as f64), Kind::Integer)])
}
