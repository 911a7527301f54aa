//! Decides which nodes the client runs.
//!
//! A node goes to the client if it refuses encrypted input, but can run on plain values that no layer has yet touched.
//! The preparation that follows such a node, up to the next layer, goes too: it joins many small tensors into one, and
//! holds few numbers. Whatever these nodes read, the client computes as well.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use comte_graph::{Array, Domain, Graph, MASK_FILL, Value};

use super::plain;
use super::twins::Twin;
use crate::call::{Call, Operator, Refusal, Result};
use crate::tensor::{Kind, Tensor};
use crate::weights::Source;
use crate::{ports, proto};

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

/// These leave the elements as they are, and in their order, unless they round.
pub(super) const RESHAPING: [&str; 7] = ["Cast", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"];

/// The server can run these, but would never see a missing value, or would decide less exactly.
const BETTER_PLAIN: [&str; 8] =
    ["Binarizer", "Equal", "Greater", "GreaterOrEqual", "Imputer", "IsNaN", "Less", "LessOrEqual"];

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
    pub(super) twins: Vec<Twin>,
    /// The client's steps with their results, by the tensors that they read.
    taken: HashMap<Vec<usize>, Vec<(usize, Vec<Tensor>)>>,
    /// The client's results that hold only zeros and ones, whatever their type.
    flags: HashSet<usize>,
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
        if let Some(results) = self.repeated(&call) {
            return Ok(results);
        }
        let can_move = place != Place::Server && !LAYERS.contains(&name);
        let prepares = PREPARATION.contains(&name) || (ARITHMETIC.contains(&name) && !fills_mask(&call));
        let is_better_plain = call.source.options.client_steps && BETTER_PLAIN.contains(&name);
        let can_move = can_move && !widens(&call);
        if can_move
            && (is_better_plain || (place == Place::Client && prepares))
            && let Ok(probe) = Probe::of(&call)
        {
            let has_twin = !is_better_plain && call.node.domain.is_empty();
            let computed = has_twin.then(|| call.run(operator).ok()?.first().map(|result| result.value)).flatten();
            let computed =
                computed.filter(|&value| call.graph.shape(value) == probe.graph.shape(probe.results[0].value));
            let step = self.steps.len();
            let results = self.on_client(call, &probe)?;
            self.twins.extend(results.first().zip(computed).map(|(sent, computed)| Twin {
                step,
                sent: sent.value,
                computed,
            }));
            return Ok(results);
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
        let sources = sources(&call);
        let keeps_flags = RESHAPING.contains(&call.node.operator.as_str()) && self.flags.contains(&sources[0]);
        let count = probe.results.len().min(call.node.outputs.len());
        let step = self.steps.len();
        let ids = self.record(call.node.clone(), call.opset, call.inputs, count);
        let results = probe.results.iter().zip(&call.node.outputs).zip(ids).map(|((result, name), id)| {
            let values = if keeps_flags { Kind::Truth } else { result.kind };
            self.flags.extend((values == Kind::Truth).then_some(id));
            let value = stand_in(call.graph, name, probe.graph.shape(result.value), ports::domain(values))?;
            self.sent.insert(value, id);
            let origin = Some(Origin { id, place: Place::Client });
            Ok(Tensor { origin, is_double: result.is_double, ..Tensor::new(value, result.kind) })
        });
        let results = results.collect::<Result<Vec<_>>>()?;
        self.taken.entry(sources).or_default().push((step, results.clone()));
        Ok(results)
    }

    /// The results of an equal step that the client takes already. Exporters repeat a mask's steps in every layer.
    fn repeated(&self, call: &Call) -> Option<Vec<Tensor>> {
        let is_same = |(a, b): (&Option<Tensor>, &Option<Tensor>)| match (a, b) {
            (Some(a), Some(b)) if a.origin.is_none() && b.origin.is_none() => {
                (a.kind, a.is_double, &a.classes) == (b.kind, b.is_double, &b.classes)
                    && call.graph.as_constant(a.value) == call.graph.as_constant(b.value)
            }
            (Some(a), Some(b)) => a.origin.map(|origin| origin.id) == b.origin.map(|origin| origin.id),
            _ => a.is_none() && b.is_none(),
        };
        let is_equal = |Step { node, opset, inputs, .. }: &Step| {
            (&node.operator, &node.domain, *opset) == (&call.node.operator, &call.node.domain, call.opset)
                && (node.outputs.len(), inputs.len()) == (call.node.outputs.len(), call.inputs.len())
                && node.attributes == call.node.attributes
                && inputs.iter().zip(&call.inputs).all(is_same)
        };
        let earlier = self.taken.get(&sources(call))?.iter().find(|(step, _)| is_equal(&self.steps[*step]));
        earlier.map(|(_, results)| results.clone())
    }
}

/// The ids of a node's inputs, other than constants.
fn sources(call: &Call) -> Vec<usize> {
    call.inputs.iter().flatten().filter_map(|tensor| Some(tensor.origin?.id)).collect()
}

/// An input of the graph for a tensor that the client computes. It is dropped if the server never reads it.
pub fn stand_in(graph: &mut Graph, name: &str, shape: &[usize], domain: Domain) -> Result<Value> {
    let unique = format!("{name} ({})", graph.inputs().len());
    Ok(graph.input_in(name, shape, domain.clone()).or_else(|_| graph.input_in(&unique, shape, domain))?)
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

/// The client sends a mask, and not a tensor with the range of its filling.
fn fills_mask(call: &Call) -> bool {
    matches!(call.node.operator.as_str(), "Mul" | "Where")
        && constants(call).any(|array| array.data().iter().all(|&fill| fill <= MASK_FILL))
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
