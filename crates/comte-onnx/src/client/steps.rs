//! Loads the client's steps, which may come from a server that it does not trust, and runs them on a sample.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use comte_graph::shape::coordinates;
use comte_graph::{Array, Figure, Graph, Result as Computed, check_count, check_shape, invalid};
use prost::Message;
use prost::bytes::Bytes;

use super::plain;
use super::shared::listed;
use crate::call::Refusal;
use crate::tensor::{Kind, Tensor};
use crate::weights::Source;
use crate::{Error, Options, proto};

/// One of the arrays that the steps take.
#[derive(Clone, Debug)]
pub struct PlainInput {
    /// Its name.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// For an input of text, the categories that the steps look for in it.
    pub categories: Vec<String>,
    kind: Kind,
    is_double: bool,
}

/// Plain steps that make a graph's inputs from those of the model.
pub struct Steps {
    onnx: Arc<[u8]>,
    pub(super) inputs: Vec<PlainInput>,
    pub(super) nodes: Vec<proto::Node>,
    opsets: Vec<proto::Opset>,
    outputs: Vec<String>,
    /// Holds the constants.
    pub(super) graph: Graph,
    pub(super) constants: HashMap<String, Tensor>,
}

impl PlainInput {
    /// Whether it takes text, and not numbers.
    pub fn is_text(&self) -> bool {
        self.kind == Kind::Text
    }

    fn declared(input: &proto::ValueInfo, options: &Options) -> Option<Self> {
        let declared = input.kind.as_ref()?.tensor.as_ref()?;
        let lengths = declared.shape.as_ref()?.dims.iter().map(|dim| usize::try_from(dim.value?).ok());
        let shape = lengths.collect::<Option<Vec<usize>>>()?;
        options.elements(&shape).ok().filter(|&size| size > 0)?;
        let kind = Kind::of(declared.data_type.into())?;
        let is_double = declared.data_type == proto::DOUBLE;
        Some(Self { name: input.name.clone(), shape, categories: Vec::new(), kind, is_double })
    }

    fn tensor(&self, array: &Array, graph: &mut Graph) -> Computed<Tensor> {
        let name = &self.name;
        if self.is_text() && array.texts().is_none() {
            return Err(invalid!("input {name:?} holds numbers; the model takes text there"));
        }
        let numbers = if self.is_text() { Array::new(array.shape(), array.shared())? } else { array.clone() };
        let is_whole = matches!(self.kind, Kind::Integer | Kind::Truth);
        check_shape(name, &self.shape, &numbers).map_err(|error| match (&self.shape[..], array.shape()) {
            (&[1, length @ (2..)], [1, _] | [_]) if is_whole => invalid!("{error}, so pad or truncate it to {length}"),
            _ => error,
        })?;
        if let Some(&value) = array.data().iter().find(|x| is_whole && !x.is_nan() && x.fract() != 0.0) {
            return Err(invalid!("input {name:?} holds {}; the model takes whole numbers there", Figure(value)));
        }
        let value = graph.constant(numbers.reshape(&self.shape)?);
        let classes = array.texts().unwrap_or_default().to_vec();
        let tensor = Tensor { classes, is_double: self.is_double, ..Tensor::new(value, self.kind) };
        Ok(Tensor { value: plain::rounded(graph, &tensor)?, ..tensor })
    }
}

/// Refuses indices that name no row of a look-up table, if its number of rows is given.
fn check_tokens(indices: &Array, vocabulary: Option<usize>) -> Result<(), String> {
    for (element, &index) in indices.data().iter().enumerate() {
        let at = || coordinates(indices.shape(), element);
        // ONNX counts a negative index from the end, but no vocabulary has such a token.
        if index < 0.0 {
            return Err(format!("the index {index} is negative, at {:?}; give one that counts from 0", at()));
        }
        if let Some(rows) = vocabulary.filter(|&rows| index >= rows as f64) {
            return Err(format!(
                "the index {index} is outside the model's vocabulary of {rows}, at {:?}; use the tokenizer or the \
                 codes that the model was trained with",
                at()
            ));
        }
    }
    Ok(())
}

fn has_nan(graph: &Graph, tensor: &Tensor) -> bool {
    graph.as_constant(tensor.value).is_some_and(|array| array.data().iter().any(|x| x.is_nan()))
}

impl Steps {
    /// Reads steps as [`Self::onnx`] gives them, within the default limits on a model.
    pub fn load(onnx: Arc<[u8]>) -> Result<Self, Error> {
        let damaged = || Error::Invalid("its steps for the client are damaged; compile the model again".into());
        let options = Options::default();
        let model = proto::Model::decode(Bytes::from_owner(onnx.clone())).map_err(|_| damaged())?;
        let body = model.graph.filter(|body| body.nodes.len() + body.inputs.len() <= options.max_nodes);
        let body = body.ok_or_else(damaged)?;
        let inputs = body.inputs.iter().map(|input| PlainInput::declared(input, &options).ok_or_else(damaged));
        let nodes = body.nodes.into_iter().map(|node| proto::Node::decode(node).map_err(|_| damaged()));
        let mut steps = Self {
            onnx,
            inputs: inputs.collect::<Result<_, _>>()?,
            nodes: nodes.collect::<Result<_, _>>()?,
            opsets: model.opsets,
            outputs: body.outputs.into_iter().map(|output| output.name).collect(),
            graph: Graph::new(),
            constants: HashMap::new(),
        };
        let elements: usize = steps.inputs.iter().map(|input| input.shape.iter().product::<usize>()).sum();
        if steps.inputs.is_empty() || elements > options.max_elements {
            return Err(damaged());
        }
        for stored in &body.initializers {
            let tensor = Source::new(None, &options).load(stored, &mut steps.graph)?;
            steps.constants.insert(stored.name.clone(), tensor);
        }
        steps.find_categories();
        Ok(steps)
    }

    /// The steps as an ONNX model.
    pub fn onnx(&self) -> &Arc<[u8]> {
        &self.onnx
    }

    /// What they take, in order.
    pub fn inputs(&self) -> &[PlainInput] {
        &self.inputs
    }

    /// The graph's inputs, from one array for each of [`Self::inputs`]. A missing value is NaN.
    pub fn run(&self, arrays: &[Array]) -> Computed<Vec<Array>> {
        check_count(self.inputs.iter().map(|input| &input.name), arrays)?;
        let options = Options::default();
        let mut graph = self.graph.clone();
        let mut tensors: HashMap<&str, Tensor> = HashMap::new();
        for (input, array) in self.inputs.iter().zip(arrays) {
            tensors.insert(&input.name, input.tensor(array, &mut graph)?);
        }
        let mut elements = 0;
        for node in &self.nodes {
            let inputs = node.inputs.iter().map(|name| tensors.get(&**name).or(self.constants.get(name)).cloned());
            let results = self.step(node, inputs.collect(), &mut graph, &options).map_err(|reason| {
                invalid!("input {}: {reason}", self.quoted(self.inputs_behind(&node.inputs).into_iter()))
            })?;
            elements += results.iter().map(|result| graph.size(result.value)).sum::<usize>();
            options.check_total(elements).map_err(|error| invalid!("in the steps for the client, {error}"))?;
            if node.operator == "Required" && results.iter().any(|result| has_nan(&graph, result)) {
                return Err(self.missing(&node.inputs, arrays));
            }
            tensors.extend(node.outputs.iter().map(String::as_str).zip(results));
        }
        let output = |name: &String| match tensors.get(&**name) {
            Some(tensor) if has_nan(&graph, tensor) => Err(self.missing(std::slice::from_ref(name), arrays)),
            tensor => tensor
                .and_then(|tensor| graph.as_constant(tensor.value).cloned())
                .ok_or_else(|| invalid!("the steps for the client do not give {name:?}; compile the model again")),
        };
        self.outputs.iter().map(output).collect()
    }

    fn step(
        &self,
        node: &proto::Node,
        inputs: Vec<Option<Tensor>>,
        graph: &mut Graph,
        options: &Options,
    ) -> Result<Vec<Tensor>, String> {
        if let ("Gather", [table, _], [Some(rows), Some(indices)]) = (&*node.operator, &node.inputs[..], &inputs[..])
            && self.constants.contains_key(table)
            && let Some(indices) = graph.as_constant(indices.value)
        {
            let is_by_row = node.attributes.iter().all(|axis| axis.int.unwrap_or(0) == 0);
            let vocabulary = match graph.shape(rows.value) {
                &[rows, _] if is_by_row => Some(rows),
                _ => None,
            };
            check_tokens(indices, vocabulary)?;
        }
        let opset =
            self.opsets.iter().find(|opset| opset.domain == node.domain).map_or(i64::MAX, |opset| opset.version);
        plain::apply(graph, Source::new(None, options), node, inputs, opset).map_err(|refusal| match refusal {
            Refusal::Node(reason) => reason,
            Refusal::Model(error) => error.to_string(),
        })
    }

    /// The error for tensors that hold NaN, and must not.
    fn missing(&self, tensors: &[String], arrays: &[Array]) -> comte_graph::Error {
        let behind = self.inputs_behind(tensors);
        let empty: Vec<usize> =
            behind.iter().copied().filter(|&i| arrays[i].data().iter().any(|x| x.is_nan())).collect();
        if empty.is_empty() {
            let names = self.quoted(behind.into_iter());
            return invalid!("the model's first steps make NaN of input {names}; give values like its training data");
        }
        invalid!(
            "a value is missing in input {}, and the model does not fill it in; give one",
            self.quoted(empty.into_iter())
        )
    }

    pub(super) fn quoted(&self, inputs: impl Iterator<Item = usize>) -> String {
        listed(&inputs.map(|index| format!("{:?}", self.inputs[index].name)).collect::<Vec<_>>())
    }

    /// The inputs on which these tensors depend.
    pub(super) fn inputs_behind<'a>(&'a self, tensors: impl IntoIterator<Item = &'a String>) -> Vec<usize> {
        let mut needed: HashSet<&String> = tensors.into_iter().collect();
        for node in self.nodes.iter().rev() {
            if node.outputs.iter().any(|name| needed.contains(name)) {
                needed.extend(&node.inputs);
            }
        }
        (0..self.inputs.len()).filter(|&index| needed.contains(&self.inputs[index].name)).collect()
    }

    /// Gives each input of text the categories of the encoders that read it alone.
    fn find_categories(&mut self) {
        let mut sources: HashMap<String, usize> = self.inputs.iter().map(|input| input.name.clone()).zip(0..).collect();
        for node in &self.nodes {
            let mut varying = node.inputs.iter().filter(|name| !name.is_empty() && !self.constants.contains_key(*name));
            let Some(&source) = varying.next().and_then(|name| sources.get(name)) else { continue };
            if varying.all(|name| sources.get(name) == Some(&source)) {
                sources.extend(node.outputs.iter().map(|name| (name.clone(), source)));
                let lists =
                    node.attributes.iter().filter(|list| matches!(&*list.name, "cats_strings" | "keys_strings"));
                let texts = lists.flat_map(|list| &list.strings).map(|text| String::from_utf8_lossy(text).into_owned());
                self.inputs[source].categories.extend(texts);
            }
        }
        for input in &mut self.inputs {
            input.categories.sort();
            input.categories.dedup();
        }
    }
}
