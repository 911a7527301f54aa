//! Writes the client's steps as an ONNX model, and leaves the graph with only the inputs that the server reads.

use std::collections::{BTreeMap, HashSet};

use comte_graph::{Array, Graph};
use prost::Message;

use super::placement::{Placement, Step};
use super::shared::listed;
use super::steps::Steps;
use crate::tensor::{Kind, Tensor};
use crate::{Error, Options, proto};

/// The version of ONNX's container that is written.
const IR_VERSION: i64 = 9;

impl Placement {
    /// The client's steps, if the graph's outputs need any.
    pub fn finish(self, graph: &mut Graph, options: &Options) -> Result<Option<Steps>, Error> {
        self.spare_twins(graph);
        let mut pruned = graph.clone();
        pruned.drop_unused_inputs(0);
        let sent: Vec<usize> = pruned.inputs().iter().map(|input| self.sent[&input.value]).collect();
        let steps = self.steps_behind(&sent);
        if steps.is_empty() && self.inputs.iter().all(|(_, tensor)| tensor.kind != Kind::Text) {
            graph.drop_unused_inputs(self.inputs.len());
            return Ok(None);
        }
        let exported = Steps::load(self.model(graph, &steps, &sent).encode_to_vec().into())?;
        if !options.client_steps {
            let mut causes: Vec<&str> = steps.iter().filter_map(|step| Some(&**self.causes.get(step)?)).collect();
            causes.dedup();
            let causes = if causes.is_empty() { "an input of text".into() } else { listed(&causes) };
            return Err(Error::NeedsClientSteps { causes, shared: exported.shared().join("; ") });
        }
        *graph = pruned;
        Ok(Some(exported))
    }

    /// The steps on which these tensors depend, in order.
    fn steps_behind(&self, tensors: &[usize]) -> Vec<usize> {
        let mut needed: HashSet<usize> = tensors.iter().copied().collect();
        let mut steps = Vec::new();
        for (index, step) in self.steps.iter().enumerate().rev() {
            if step.outputs.clone().any(|id| needed.contains(&id)) {
                needed.extend(step.inputs.iter().flatten().filter_map(|tensor| Some(tensor.origin?.id)));
                steps.push(index);
            }
        }
        steps.reverse();
        steps
    }

    fn model(&self, graph: &Graph, steps: &[usize], sent: &[usize]) -> proto::Model {
        // Inputs keep their names. The others start with more marks than any of those does.
        let marks = self.inputs.iter().map(|(name, _)| name.len() - name.trim_start_matches('#').len()).max();
        let prefix = "#".repeat(marks.unwrap_or(0) + 1);
        let name = |id: usize| self.inputs.get(id).map_or_else(|| format!("{prefix}{id}"), |(name, _)| name.clone());
        let mut constants = BTreeMap::new();
        let mut opsets = BTreeMap::from([(String::new(), i64::MAX)]);
        let mut nodes = Vec::new();
        for Step { node, opset, inputs, outputs } in steps.iter().map(|&step| &self.steps[step]) {
            let mut input_name = |tensor: &Tensor| match (tensor.origin, graph.as_constant(tensor.value)) {
                (None, Some(array)) => {
                    let name = format!("{prefix}{}:{}", tensor.value.index(), data_type(tensor));
                    constants.entry(name.clone()).or_insert_with(|| stored(&name, tensor, array));
                    name
                }
                (origin, _) => origin.map_or_else(String::new, |origin| name(origin.id)),
            };
            let inputs =
                inputs.iter().map(|tensor| tensor.as_ref().map_or_else(String::new, &mut input_name)).collect();
            let node = proto::Node { inputs, outputs: outputs.clone().map(name).collect(), ..node.clone() };
            opsets.insert(node.domain.clone(), *opset);
            nodes.push(node.encode_to_vec().into());
        }
        let body = proto::Graph {
            nodes,
            initializers: constants.into_values().collect(),
            inputs: self.inputs.iter().map(|(name, tensor)| declared(name, tensor, graph)).collect(),
            outputs: sent.iter().map(|&id| proto::ValueInfo { name: name(id), kind: None }).collect(),
        };
        let opsets = opsets.into_iter().map(|(domain, version)| proto::Opset { domain, version }).collect();
        proto::Model { ir_version: IR_VERSION, graph: Some(body), opsets, functions: Vec::new() }
    }
}

fn data_type(tensor: &Tensor) -> i32 {
    match tensor.kind {
        Kind::Real if tensor.is_double => proto::DOUBLE,
        Kind::Real => proto::FLOAT,
        Kind::Integer => proto::INT64,
        Kind::Truth => proto::BOOL,
        Kind::Text => proto::STRING,
    }
}

fn declared(name: &str, tensor: &Tensor, graph: &Graph) -> proto::ValueInfo {
    let dimension = |&length: &usize| proto::Dimension { value: Some(length as i64), symbol: String::new() };
    let shape = proto::Shape { dims: graph.shape(tensor.value).iter().map(dimension).collect() };
    let tensor = proto::TensorType { data_type: data_type(tensor), shape: Some(shape) };
    proto::ValueInfo { name: name.into(), kind: Some(proto::Type { tensor: Some(tensor) }) }
}

fn stored(name: &str, tensor: &Tensor, array: &Array) -> proto::Tensor {
    let values = array.data().iter().copied();
    let dims = array.shape().iter().map(|&length| length as i64).collect();
    let mut stored = proto::Tensor { name: name.into(), dims, data_type: data_type(tensor), ..Default::default() };
    match stored.data_type {
        proto::FLOAT => stored.raw = values.flat_map(|x| (x as f32).to_le_bytes()).collect(),
        proto::DOUBLE => stored.doubles = values.collect(),
        proto::INT64 => stored.int64s = values.map(|x| x as i64).collect(),
        proto::BOOL => stored.int32s = values.map(|x| i32::from(x != 0.0)).collect(),
        _ => {
            let text = |place: f64| tensor.classes.get(place as usize).cloned().unwrap_or_default().into();
            stored.strings = values.map(text).collect();
        }
    }
    stored
}
