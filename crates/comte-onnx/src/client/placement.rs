//! Decides which nodes the client runs.
//!
//! A node goes to the client if it refuses encrypted input, but can run on plain values that no layer has yet touched.
//! The preparation that follows such a node, up to the next layer, goes too: it joins many small tensors into one, and
//! holds few numbers. Whatever these nodes read, the client computes as well.

use std::collections::HashMap;
use std::ops::Range;

use comte_graph::{Array, Graph, Value};

use super::plain;
use crate::call::{Call, Operator, Refusal, Result};
use crate::proto;
use crate::tensor::{Kind, Tensor};
use crate::weights::Source;

/// These mix features by the model's weights. Only a tree ensemble after one of them can make it the client's.
const LAYERS: [&str; 15] = [
    "Conv",
    "ConvTranspose",
    "Einsum",
    "GRU",
    "Gemm",
    "LSTM",
    "LinearClassifier",
    "LinearRegressor",
    "MatMul",
    "RNN",
    "ReduceSum",
    "SVMClassifier",
    "SVMRegressor",
    "TreeEnsembleClassifier",
    "TreeEnsembleRegressor",
];

/// What encoders, scalers and the normalisation of embeddings are written with, besides [`ARITHMETIC`].
const PREPARATION: [&str; 21] = [
    "ArrayFeatureExtractor",
    "Binarizer",
    "Cast",
    "Clip",
    "Concat",
    "Dropout",
    "Flatten",
    "Gather",
    "Identity",
    "Imputer",
    "LayerNormalization",
    "Normalizer",
    "RMSNormalization",
    "ReduceMean",
    "Reshape",
    "Scaler",
    "Slice",
    "Sqrt",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
];
const ARITHMETIC: [&str; 6] = ["Add", "Div", "Mul", "Pow", "Sub", "Where"];

/// The server can run these, but would never see a missing value, or would decide less exactly.
const BETTER_PLAIN: [&str; 8] =
    ["Binarizer", "Equal", "Greater", "GreaterOrEqual", "Imputer", "IsNaN", "Less", "LessOrEqual"];

/// Attention masks are filled with this or less. The client sends the mask, and not a tensor of that range.
const MASK_FILL: f64 = -1e4;

/// Who computes a tensor that depends on the model's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// No layer lies before it, so the client would compute it if one of its steps read it.
    Either,
    Client,
    Server,
}

/// A tensor that depends on the model's inputs.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub id: usize,
    pub place: Place,
}

/// A step that an operator asks of the client, and the graph's inputs that take its results.
pub struct Request {
    pub node: proto::Node,
    pub input: Tensor,
    pub values: Vec<Value>,
}

/// A node that depends on the model's inputs.
pub(super) struct Step {
    pub node: proto::Node,
    pub opset: i64,
    pub inputs: Vec<Option<Tensor>>,
    /// The ids of its results.
    pub outputs: Range<usize>,
}

#[derive(Default)]
pub struct Placement {
    pub(super) inputs: Vec<(String, Tensor)>,
    pub(super) steps: Vec<Step>,
    /// The tensor behind each input of the graph.
    pub(super) sent: HashMap<Value, usize>,
    /// For each step that the server cannot take, the model's node in which it arose.
    pub(super) causes: HashMap<usize, String>,
    tensors: usize,
}

impl Placement {
    /// Notes one of the model's inputs.
    pub fn input(&mut self, name: &str, tensor: Tensor) -> Tensor {
        let tensor = Tensor { origin: Some(Origin { id: self.tensors, place: Place::Either }), ..tensor };
        self.sent.insert(tensor.value, self.tensors);
        self.tensors += 1;
        self.inputs.push((name.into(), tensor.clone()));
        tensor
    }

    /// Imports a node: as part of the graph, or as a step whose results become inputs of the graph.
    pub fn run(&mut self, mut call: Call, operator: Operator) -> Result<Vec<Tensor>> {
        let name = call.node.operator.as_str();
        let Some(place) = call.inputs.iter().flatten().filter_map(|tensor| Some(tensor.origin?.place)).max() else {
            return call.run(operator);
        };
        let can_move = place != Place::Server && !LAYERS.contains(&name);
        let prepares = PREPARATION.contains(&name) || (ARITHMETIC.contains(&name) && !fills_mask(&call));
        let is_better_plain = call.source.options.client_steps && BETTER_PLAIN.contains(&name);
        let can_move = can_move && !widens(&call);
        if can_move
            && (is_better_plain || (place == Place::Client && prepares))
            && let Ok(probe) = Probe::of(&call)
        {
            return self.on_client(call, &probe);
        }
        match call.run(operator) {
            Ok(results) => Ok(self.on_server(call, results, if can_move { Place::Either } else { Place::Server })),
            Err(Refusal::Node(reason)) if can_move => {
                let probe = Probe::of(&call).map_err(|_| Refusal::Node(reason))?;
                self.causes.insert(self.steps.len(), call.graph.label().to_string());
                self.on_client(call, &probe)
            }
            Err(refusal) => Err(refusal),
        }
    }

    fn record(&mut self, node: proto::Node, opset: i64, inputs: Vec<Option<Tensor>>, results: usize) -> Range<usize> {
        let outputs = self.tensors..self.tensors + results;
        self.tensors = outputs.end;
        self.steps.push(Step { node, opset, inputs, outputs: outputs.clone() });
        outputs
    }

    fn on_server(&mut self, call: Call, mut results: Vec<Tensor>, place: Place) -> Vec<Tensor> {
        for Request { node, input, values } in call.requests {
            self.causes.insert(self.steps.len(), call.graph.label().to_string());
            let ids = self.record(node, call.opset, vec![Some(input)], values.len());
            self.sent.extend(values.into_iter().zip(ids));
        }
        results.truncate(call.node.outputs.len());
        let ids = self.record(call.node.clone(), call.opset, call.inputs, results.len());
        for (result, id) in results.iter_mut().zip(ids) {
            let varies = result.is_picked() || call.graph.as_constant(result.value).is_none();
            result.origin = varies.then_some(Origin { id, place });
        }
        results
    }

    fn on_client(&mut self, call: Call, probe: &Probe) -> Result<Vec<Tensor>> {
        let count = probe.results.len().min(call.node.outputs.len());
        let ids = self.record(call.node.clone(), call.opset, call.inputs, count);
        let results = probe.results.iter().zip(&call.node.outputs).zip(ids).map(|((result, name), id)| {
            let value = stand_in(call.graph, name, probe.graph.shape(result.value), None)?;
            self.sent.insert(value, id);
            let origin = Some(Origin { id, place: Place::Client });
            Ok(Tensor { origin, is_double: result.is_double, ..Tensor::new(value, result.kind) })
        });
        results.collect()
    }
}

/// An input of the graph for a tensor that the client computes. It is dropped if the server never reads it.
pub fn stand_in(graph: &mut Graph, name: &str, shape: &[usize], bounds: Option<(f64, f64)>) -> Result<Value> {
    let unique = format!("{name} ({})", graph.inputs().len());
    Ok(graph.input(name, shape, bounds).or_else(|_| graph.input(&unique, shape, bounds))?)
}

/// A node's results for inputs of zeros, which tell its shapes and kinds.
struct Probe {
    graph: Graph,
    results: Vec<Tensor>,
}

impl Probe {
    fn of(call: &Call) -> Result<Self> {
        let mut graph = Graph::new();
        let mut inputs = call.inputs.clone();
        for tensor in inputs.iter_mut().flatten() {
            let shape = call.graph.shape(tensor.value);
            let array = match call.graph.as_constant(tensor.value) {
                Some(array) => array.clone(),
                None => Array::new(shape, vec![0.0; call.graph.size(tensor.value)])?,
            };
            let classes = if tensor.kind == Kind::Text { tensor.classes.clone() } else { Vec::new() };
            *tensor =
                Tensor { classes, is_double: tensor.is_double, ..Tensor::new(graph.constant(array), tensor.kind) };
        }
        let source = Source { is_probe: true, ..call.source };
        let results = plain::apply(&mut graph, source, call.node, inputs, call.opset)?;
        Ok(Self { graph, results })
    }
}

fn constants<'a>(call: &'a Call) -> impl Iterator<Item = &'a Array> {
    let fixed = call.inputs.iter().flatten().filter(|tensor| tensor.origin.is_none());
    fixed.filter_map(|tensor| call.graph.as_constant(tensor.value))
}

fn fills_mask(call: &Call) -> bool {
    matches!(call.node.operator.as_str(), "Mul" | "Where")
        && constants(call).any(|array| matches!(array.data(), &[fill] if fill <= MASK_FILL))
}

/// Whether it sets each feature against several weights, as naive Bayes does, which makes it a layer.
fn widens(call: &Call) -> bool {
    if call.node.operator == "ArrayFeatureExtractor" {
        return call.is_constant(0) && call.shape(0).is_ok_and(|shape| shape.len() > 1);
    }
    let varying = call.inputs.iter().flatten().filter(|tensor| tensor.origin.is_some());
    let size = varying.map(|tensor| call.graph.size(tensor.value)).max().unwrap_or(0);
    ARITHMETIC.contains(&call.node.operator.as_str()) && constants(call).any(|array| array.data().len() > size)
}
