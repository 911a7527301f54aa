//! Tree ensembles, which decide exactly as on plain numbers.
//!
//! The client turns each feature into an integer with the same order, and sends its digits (`digits`). Each leaf
//! becomes a set of such integers for each feature on its path (`forest`). The server compares digits with those of the
//! sets' ends, counts the features that miss their set, and keeps the leaves where none does (`circuit`). All of that
//! is sums and products of zeros and ones, so it needs no approximation and holds for every input.

mod circuit;
mod digits;
mod forest;
mod groups;

use comte_graph::{Finish, Function, Value};

use self::digits::Precision;
pub use self::digits::digits;
use self::forest::{Forest, LeafAttributes};
use super::classes::{self, Labels};
use crate::call::{Call, Result, refuse};
use crate::tensor::{Kind, Tensor};

/// Votes and sums of leaves often tie, and the libraries then take the first class. Scores closer than this count as a
/// tie: it is above the noise at the default accuracy, and below the vote of one tree in thousands.
const TIED_SCORES: f64 = 1e-4;

const CLASSES: LeafAttributes = LeafAttributes {
    trees: "class_treeids",
    nodes: "class_nodeids",
    targets: "class_ids",
    weights: ["class_weights", "class_weights_as_tensor"],
};

const TARGETS: LeafAttributes = LeafAttributes {
    trees: "target_treeids",
    nodes: "target_nodeids",
    targets: "target_ids",
    weights: ["target_weights", "target_weights_as_tensor"],
};

fn read(c: &mut Call, leaves: &LeafAttributes, targets: usize) -> Result<Forest> {
    let (input, shape) = (c.tensor(0)?, c.shape(0)?);
    let ([features] | [_, features]) = shape[..] else { refuse!("its input is not a row of features, or a table") };
    if input.kind == Kind::Text {
        refuse!("it computes with text");
    }
    let precision = if input.is_double { Precision::Double } else { Precision::Single };
    Forest::read(c, leaves, features, targets, precision)
}

/// Adds the base values, of which there are none, one, or one for each column.
fn with_base(c: &mut Call, sums: Value, base: Vec<f64>) -> Result<Value> {
    if base.is_empty() {
        return Ok(sums);
    }
    let shape = c.graph.shape(sums).to_vec();
    let base = c.array(&[base.len()], base)?;
    let base = c.graph.broadcast_to(base, &shape)?;
    Ok(c.graph.add(sums, base)?)
}

pub fn regressor(c: &mut Call) -> Result<Vec<Tensor>> {
    let targets = c.reserve(&[usize::try_from(c.int("n_targets", 1)).unwrap_or(0)])?;
    let forest = read(c, &TARGETS, targets)?;
    let factor = match c.text("aggregate_function", "SUM").as_str() {
        "SUM" => 1.0,
        "AVERAGE" => 1.0 / forest.trees.len() as f64,
        other => refuse!("the aggregate {other:?} is not supported"),
    };
    let sums = circuit::sums(c, &forest)?;
    let sums = c.graph.scale(sums, factor, 0.0)?;
    let base = c.numbers(["base_values", "base_values_as_tensor"])?;
    let values = with_base(c, sums, base)?;
    Ok(vec![Tensor::real(match c.text("post_transform", "NONE").as_str() {
        "NONE" => values,
        "LOGISTIC" => c.graph.apply(Function::Sigmoid, values)?,
        other => refuse!("the transform {other:?} is not supported"),
    })])
}

pub fn classifier(c: &mut Call) -> Result<Vec<Tensor>> {
    let labels = Labels::of(c, "classlabels_int64s");
    let mut forest = read(c, &CLASSES, labels.count())?;
    let mut base = c.numbers(["base_values", "base_values_as_tensor"])?;
    let mut transform = c.text("post_transform", "NONE");
    let is_binary = labels.count() == 2
        && forest.weights().map(|&(class, _)| class).collect::<Vec<_>>().is_sorted_by(PartialEq::eq);
    let are_shares = transform == "NONE" && forest.weights().all(|&(_, weight)| weight >= 0.0);
    let scores = if is_binary {
        // The leaves hold the second class's share or score. The sigmoids of -s and s are the softmax of their halves.
        forest.join_targets();
        let sums = circuit::sums(c, &forest)?;
        let second = with_base(c, sums, base.pop().into_iter().collect())?;
        let factor = if transform == "LOGISTIC" { 0.5 } else { 1.0 };
        transform = transform.replace("LOGISTIC", "SOFTMAX");
        let opposed = classes::opposed(c, second, factor)?;
        with_base(c, opposed, if are_shares { vec![1.0, 0.0] } else { Vec::new() })?
    } else {
        let sums = circuit::sums(c, &forest)?;
        with_base(c, sums, base)?
    };
    let scores = Tensor::real(scores);
    let label = labels.pick(c, &scores, Some(Finish::Tie(TIED_SCORES)))?;
    Ok(vec![label, labels.transformed(c, scores, &transform)?])
}
