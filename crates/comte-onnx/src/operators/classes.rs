//! From scores to classes. At the end of a model these steps need no weights, so the client takes them.

use comte_graph::{Finish, Function, Value};

use super::layers::linear_scores;
use super::shapes::reshaped;
use crate::call::{Call, Result, refuse};
use crate::tails::Hint;
use crate::tensor::{Kind, Tensor};

/// Beside a mask's filling of this or less, an encrypted score would keep too few digits.
const VAST_FILL: f64 = -1e6;

/// The server's version stays unused, and is dropped, unless another node computes with it. But it takes the softmax of
/// scores with a [vast](VAST_FILL) filling itself.
fn shares(c: &mut Call, scores: &Tensor, axis: usize, log: bool) -> Result<Tensor> {
    let (value, step) = match log {
        false => (c.graph.softmax(scores.value, axis)?, Finish::Softmax(axis)),
        true => (c.graph.log_softmax(scores.value, axis)?, Finish::LogSoftmax(axis)),
    };
    let is_masked = !log && scores.client.is_none() && c.graph.has_filling(scores.value, VAST_FILL);
    Ok(Tensor { value, client: (!is_masked).then(|| scores.then([step])), ..scores.clone() })
}

pub fn softmax(c: &mut Call, log: bool) -> Result<Vec<Tensor>> {
    let (scores, shape, _) = (c.tensor(0)?, c.shape(0)?, c.value(0)?);
    let axis = c.axis(if c.opset < 13 { 1 } else { -1 })?;
    if c.opset >= 13 || axis + 1 == shape.len() {
        return Ok(vec![shares(c, &scores, axis, log)?]);
    }
    // Before opset 13 it spans every axis from this one on.
    let rows = reshaped(c, &scores, &[shape[..axis].iter().product(), shape[axis..].iter().product()])?;
    let rows = shares(c, &rows, 1, log)?;
    Ok(vec![reshaped(c, &rows, &shape)?])
}

fn picked(c: &mut Call, scores: &Tensor, axis: usize, step: Finish, keep: bool) -> Result<Tensor> {
    let mut shape = c.graph.shape(scores.value).to_vec();
    if c.graph.size(scores.value) == 0 {
        refuse!("it has nothing to pick from");
    }
    shape[axis] = 1;
    if !keep {
        shape.remove(axis);
    }
    c.on_client(scores.then([step, Finish::Reshape(shape)]), Kind::Integer)
}

pub fn pick(c: &mut Call, smallest: bool) -> Result<Vec<Tensor>> {
    let (axis, last) = (c.axis(0)?, c.flag("select_last_index", false));
    Ok(vec![picked(c, &c.tensor(0)?, axis, Finish::Pick { axis, smallest, last }, c.flag("keepdims", true))?])
}

/// The scores of two classes, from a column of the second one's: `factor` times its negative, and times itself.
pub fn opposed(c: &mut Call, column: Value, factor: f64) -> Result<Value> {
    let signs = c.array(&[2], [-factor, factor])?;
    Ok(c.graph.mul(column, signs)?)
}

/// A classifier's classes.
pub struct Labels {
    names: Vec<String>,
    /// If they are integers.
    numbers: Option<Vec<i64>>,
}

impl Labels {
    /// Operators differ in the attribute that lists integers.
    pub fn of(c: &Call, integers: &'static str) -> Self {
        let numbers = c.ints(integers).filter(|numbers| !numbers.is_empty());
        let names = c.texts("classlabels_strings").unwrap_or_default();
        Self { names: numbers.as_ref().map_or(names, |numbers| numbers.iter().map(i64::to_string).collect()), numbers }
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }

    pub fn named(&self, scores: Tensor) -> Tensor {
        Tensor { classes: self.names.clone(), ..scores }
    }

    /// For each row of `scores`, the label of the highest, after the client's step `before`.
    pub fn pick(&self, c: &mut Call, scores: &Tensor, before: Option<Finish>) -> Result<Tensor> {
        let scores = c.on_client(scores.then(before), Kind::Real)?;
        if c.graph.shape(scores.value)[1] != self.count() {
            refuse!("its weights do not match its classes and features");
        }
        let label = picked(c, &scores, 1, Finish::Pick { axis: 1, smallest: false, last: false }, false)?;
        Ok(match &self.numbers {
            Some(numbers) => {
                let lookup = Finish::Lookup(numbers.iter().map(|&number| number as f64).collect());
                Tensor { client: Some(label.then([lookup])), ..label }
            }
            None => Tensor { kind: Kind::Text, ..self.named(label) },
        })
    }

    /// The scores after a classifier's `post_transform`.
    pub fn transformed(&self, c: &mut Call, scores: Tensor, transform: &str) -> Result<Tensor> {
        Ok(self.named(match transform {
            "NONE" => scores,
            "SOFTMAX" => shares(c, &scores, 1, false)?,
            "LOGISTIC" => {
                let hint = Some(Hint::Sigmoid(scores.value));
                Tensor { hint, ..Tensor::real(c.graph.apply(Function::Sigmoid, scores.value)?) }
            }
            other => refuse!("the transform {other:?} is not supported"),
        }))
    }
}

pub fn zip_map(c: &mut Call) -> Result<Vec<Tensor>> {
    let labels = Labels::of(c, "classlabels_int64s");
    if c.shape(0)?.last() != Some(&labels.count()) {
        refuse!("it needs a label for each score");
    }
    Ok(vec![labels.named(c.tensor(0)?)])
}

pub fn linear_classifier(c: &mut Call) -> Result<Vec<Tensor>> {
    let labels = Labels::of(c, "classlabels_ints");
    let [mut weights, mut intercepts] = ["coefficients", "intercepts"].map(|name| c.floats(name).unwrap_or_default());
    if labels.count() == 2 && c.shape(0)?.last() == Some(&weights.len()) {
        for list in [&mut weights, &mut intercepts] {
            *list = list.iter().map(|value| -value).chain(list.iter().copied()).collect();
        }
    }
    let is_opposed = |list: &[f64]| list.iter().zip(&list[list.len() / 2..]).all(|(a, b)| *a == -b);
    let mut transform = c.text("post_transform", "NONE");
    // The sigmoids of -s and s are the softmax of their halves, which the client can take.
    if transform == "LOGISTIC" && labels.count() == 2 && is_opposed(&weights) && is_opposed(&intercepts) {
        weights.iter_mut().chain(&mut intercepts).for_each(|value| *value /= 2.0);
        transform = "SOFTMAX".into();
    }
    let scores = Tensor::real(linear_scores(c, weights, intercepts)?);
    Ok(vec![labels.pick(c, &scores, None)?, labels.transformed(c, scores, &transform)?])
}
