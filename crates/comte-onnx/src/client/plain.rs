//! One node on plain values, with text and with the precision of its element type.

use comte_graph::{Array, Graph, Value};

use crate::call::{Call, Refusal, Result};
use crate::tensor::{Kind, Tensor};
use crate::weights::Source;
use crate::{operators, proto};

/// These only move elements, so they can move the places that stand for text.
const MOVING: [&str; 7] = ["ArrayFeatureExtractor", "Concat", "Gather", "Slice", "Split", "Transpose", "Where"];

/// Runs a node whose inputs are all constants of the graph.
pub fn apply(
    graph: &mut Graph,
    source: Source,
    node: &proto::Node,
    mut inputs: Vec<Option<Tensor>>,
    opset: i64,
) -> Result<Vec<Tensor>> {
    let operator =
        operators::find(&node.domain, &node.operator).ok_or_else(|| Refusal::Node("is not supported".into()))?;
    let moves_text =
        MOVING.contains(&node.operator.as_str()) && inputs.iter().flatten().any(|tensor| tensor.kind == Kind::Text);
    let mut texts = Vec::new();
    for tensor in inputs.iter_mut().flatten().filter(|tensor| moves_text && tensor.kind == Kind::Text) {
        let places = graph.scale(tensor.value, 1.0, texts.len() as f64)?;
        texts.append(&mut tensor.classes);
        *tensor = Tensor::new(places, Kind::Integer);
    }
    let mut results = Call::new(graph, source, node, inputs, opset).run(operator)?;
    for result in &mut results {
        if moves_text {
            *result = Tensor { classes: texts.clone(), ..Tensor::new(result.value, Kind::Text) };
        }
        result.value = rounded(graph, result)?;
    }
    Ok(results)
}

/// A tree may have a threshold at exactly a value that it was trained on, so floats round as they do in ONNX.
pub fn rounded(graph: &mut Graph, tensor: &Tensor) -> comte_graph::Result<Value> {
    match graph.as_constant(tensor.value).filter(|_| tensor.kind == Kind::Real && !tensor.is_double) {
        Some(array) => {
            let values: Vec<f64> = array.data().iter().map(|&x| f64::from(x as f32)).collect();
            Ok(graph.constant(Array::new(array.shape(), values)?))
        }
        None => Ok(tensor.value),
    }
}
