//! One node, as an operator sees it: checked access to its inputs and attributes.

use std::cell::RefCell;
use std::collections::HashSet;

use comte_graph::{Array, Domain, Finish, Graph, Value};

use crate::client::{Request, stand_in};
use crate::tensor::{Client, Kind, Tensor};
use crate::weights::Source;
use crate::{Error, operators, proto, tails};

/// Attributes that change nothing about inference on reals.
const HARMLESS: [&str; 9] = [
    "consumed_inputs",
    "momentum",
    "multi_class",
    "ratio",
    "round_mode",
    "saturate",
    "seed",
    "stash_type",
    "storage_order",
];

pub enum Refusal {
    /// This node cannot run; the others are still examined.
    Node(String),
    /// The import ends here.
    Model(Error),
}

impl From<comte_graph::Error> for Refusal {
    fn from(error: comte_graph::Error) -> Self {
        Self::Node(error.to_string())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Model(error)
    }
}

pub type Result<T> = std::result::Result<T, Refusal>;

/// Adds a node to the graph and returns its outputs, of which it may leave out the last.
pub type Operator = fn(&mut Call) -> Result<Vec<Tensor>>;

macro_rules! refuse {
    ($($reason:tt)*) => { return Err($crate::call::Refusal::Node(format!($($reason)*))) };
}
pub(crate) use refuse;

pub struct Call<'a> {
    pub graph: &'a mut Graph,
    pub source: Source<'a>,
    /// The version of the operator's domain.
    pub opset: i64,
    pub node: &'a proto::Node,
    pub inputs: Vec<Option<Tensor>>,
    /// The steps that the operator has asked of the client.
    pub requests: Vec<Request>,
    asked: RefCell<HashSet<&'static str>>,
}

impl<'a> Call<'a> {
    pub fn new(
        graph: &'a mut Graph,
        source: Source<'a>,
        node: &'a proto::Node,
        inputs: Vec<Option<Tensor>>,
        opset: i64,
    ) -> Self {
        Self { graph, source, opset, node, inputs, requests: Vec::new(), asked: RefCell::new(HARMLESS.into()) }
    }

    /// An attribute that the operator never asked for may change its meaning, so it is refused and not ignored.
    pub fn run(&mut self, operator: Operator) -> Result<Vec<Tensor>> {
        let mut results = operator(self)?;
        let node = self.node;
        if let [result] = &mut results[..] {
            tails::track(self, &node.operator, result)?;
        }
        let has_doubles = self.inputs.iter().flatten().any(|input| input.is_double);
        for result in &mut results {
            result.is_double |= has_doubles && result.kind == Kind::Real && operators::keeps_type(node);
            self.finish_constant(result)?;
        }
        match self.node.attributes.iter().find(|attribute| !self.asked.borrow().contains(attribute.name.as_str())) {
            Some(attribute) => refuse!("attribute {:?} is not supported", attribute.name),
            None => Ok(results),
        }
    }

    /// What the client would make of a constant after decryption is known now.
    fn finish_constant(&mut self, tensor: &mut Tensor) -> Result<()> {
        if let Some(client) = &tensor.client
            && self.inputs.iter().flatten().all(|input| input.origin.is_none())
            && let Some(source) = self.graph.as_constant(client.source)
        {
            tensor.value = self.graph.constant(Finish::apply_all(&client.steps, source.clone())?);
            tensor.client = None;
        }
        Ok(())
    }

    /// The outputs of a step on one input that needs plain values. Each has this shape, and holds zeros and ones.
    pub fn ask_client(&mut self, index: usize, node: proto::Node, shape: &[usize]) -> Result<Vec<Value>> {
        let input = self.tensor(index)?;
        self.reserve(&[self.reserve(shape)?, node.outputs.len()])?;
        if input.origin.is_none() {
            let operator = operators::find(&node.domain, &node.operator).expect("it is one of Comte's operators");
            let results = Call::new(self.graph, self.source, &node, vec![Some(input)], self.opset).run(operator)?;
            return Ok(results.into_iter().map(|result| result.value).collect());
        }
        let values = node.outputs.iter().map(|name| stand_in(self.graph, name, shape, Domain::within(0.0, 1.0)));
        let values = values.collect::<Result<Vec<_>>>()?;
        values.iter().for_each(|&value| self.graph.exempt_from_calibration(value));
        self.requests.push(Request { node, input, values: values.clone() });
        Ok(values)
    }

    /// A tensor that only the client has, after decryption.
    pub fn on_client(&mut self, client: Client, kind: Kind) -> Result<Tensor> {
        let shape = Finish::shape_after(&client.steps, self.graph.shape(client.source))?;
        let stand_in = self.array(&shape, vec![0.0; shape.iter().product()])?;
        Ok(Tensor { client: Some(client), ..Tensor::new(stand_in, kind) })
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.node.outputs.len()
    }

    pub fn has(&self, index: usize) -> bool {
        self.inputs.get(index).is_some_and(Option::is_some)
    }

    /// An input, even one that only the client has.
    pub fn tensor(&self, index: usize) -> Result<Tensor> {
        match self.inputs.get(index) {
            Some(Some(tensor)) => Ok(tensor.clone()),
            _ => refuse!("input {index} is missing"),
        }
    }

    /// An input to compute with.
    pub fn value(&self, index: usize) -> Result<Value> {
        match self.tensor(index)? {
            tensor if tensor.is_picked() => refuse!("it computes with a class that is picked only after decryption"),
            tensor if tensor.kind == Kind::Text => refuse!("it computes with text"),
            tensor => Ok(tensor.value),
        }
    }

    pub fn shape(&self, index: usize) -> Result<Vec<usize>> {
        Ok(self.graph.shape(self.tensor(index)?.value).to_vec())
    }

    pub fn is_constant(&self, index: usize) -> bool {
        self.constant(index).is_ok()
    }

    pub fn constant(&self, index: usize) -> Result<Array> {
        match self.graph.as_constant(self.value(index)?) {
            Some(array) => Ok(array.clone()),
            None => refuse!("input {index} is encrypted, and must be a constant"),
        }
    }

    /// An optional constant input of one element.
    pub fn scalar(&self, index: usize) -> Result<Option<f64>> {
        match self.has(index).then(|| self.constant(index)).transpose()?.as_ref().map(Array::data) {
            None => Ok(None),
            Some(&[value]) => Ok(Some(value)),
            Some(_) => refuse!("input {index} must be one number"),
        }
    }

    /// A list that older opsets give as an attribute and newer ones as an input.
    pub fn list(&self, name: &'static str, index: usize) -> Result<Option<Vec<i64>>> {
        if self.has(index) {
            return Ok(Some(self.constant(index)?.data().iter().map(|&value| value as i64).collect()));
        }
        Ok(self.ints(name))
    }

    pub fn required_list(&self, name: &'static str, index: usize) -> Result<Vec<i64>> {
        self.list(name, index)?.ok_or_else(|| Refusal::Node(format!("its {name} are missing")))
    }

    pub fn attribute(&self, name: &'static str) -> Option<&'a proto::Attribute> {
        self.asked.borrow_mut().insert(name);
        self.node.attributes.iter().find(|attribute| attribute.name == name && !name.is_empty())
    }

    pub fn int(&self, name: &'static str, default: i64) -> i64 {
        self.attribute(name).map_or(default, |attribute| attribute.int.unwrap_or(0))
    }

    pub fn flag(&self, name: &'static str, default: bool) -> bool {
        self.int(name, default.into()) != 0
    }

    pub fn float(&self, name: &'static str, default: f64) -> f64 {
        let value = |attribute: &proto::Attribute| attribute.float.map(f64::from).or(attribute.int.map(|n| n as f64));
        self.attribute(name).map_or(default, |attribute| value(attribute).unwrap_or(0.0))
    }

    pub fn ints(&self, name: &'static str) -> Option<Vec<i64>> {
        self.attribute(name).map(|attribute| attribute.ints.clone())
    }

    pub fn floats(&self, name: &'static str) -> Option<Vec<f64>> {
        self.attribute(name).map(|attribute| attribute.floats.iter().map(|&value| value.into()).collect())
    }

    /// An attribute that holds a tensor.
    pub fn stored(&mut self, name: &'static str) -> Result<Option<Tensor>> {
        let stored = self.attribute(name).and_then(|attribute| attribute.tensor.as_ref());
        Ok(stored.map(|stored| self.source.load(stored, self.graph)).transpose()?)
    }

    /// The numbers of an attribute that is a list of floats, or under its second name a tensor.
    pub fn numbers(&mut self, [list, tensor]: [&'static str; 2]) -> Result<Vec<f64>> {
        let (floats, stored) = (self.floats(list), self.stored(tensor)?);
        let stored = stored.and_then(|tensor| Some(self.graph.as_constant(tensor.value)?.data().to_vec()));
        Ok(stored.or(floats).unwrap_or_default())
    }

    pub fn text(&self, name: &'static str, default: &str) -> String {
        self.attribute(name).map_or(default.into(), |attribute| String::from_utf8_lossy(&attribute.string).into())
    }

    pub fn texts(&self, name: &'static str) -> Option<Vec<String>> {
        let strings = &self.attribute(name)?.strings;
        Some(strings.iter().map(|text| String::from_utf8_lossy(text).into()).collect())
    }

    /// The attribute `axis`, as an axis of the first input.
    pub fn axis(&self, default: i64) -> Result<usize> {
        axis(self.int("axis", default), self.shape(0)?.len())
    }

    /// Checks the size of a tensor before it is made, and returns its number of elements.
    pub fn reserve(&self, shape: &[usize]) -> Result<usize> {
        Ok(self.source.options.elements(shape)?)
    }

    /// The shape that tensors broadcast to if they can, with its size checked.
    pub fn broadcast(&self, values: &[Value]) -> Result<Vec<usize>> {
        let shapes = || values.iter().map(|&value| self.graph.shape(value));
        let mut result = vec![1; shapes().map(<[usize]>::len).max().unwrap_or(0)];
        for shape in shapes() {
            let open = result.iter_mut().rev().zip(shape.iter().rev()).filter(|(length, _)| **length == 1);
            open.for_each(|(length, &other)| *length = other);
        }
        self.reserve(&result)?;
        Ok(result)
    }

    pub fn array(&mut self, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Result<Value> {
        Ok(self.graph.constant(Array::new(shape, values.into_iter().collect::<Vec<_>>())?))
    }

    /// The single output, of the first input's kind.
    pub fn done(&self, value: Value) -> Result<Vec<Tensor>> {
        Ok(vec![Tensor::new(value, self.tensor(0)?.kind)])
    }
}

/// A place among `count`, which counts from the end if it is negative.
pub fn wrap(index: i64, count: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index.checked_add_unsigned(count as u64)? } else { index })
        .ok()
        .filter(|&i| i < count)
}

pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    wrap(axis, rank).ok_or_else(|| Refusal::Node(format!("a tensor of {rank} axes has no axis {axis}")))
}

pub fn axes(list: &[i64], rank: usize) -> Result<Vec<usize>> {
    list.iter().map(|&index| axis(index, rank)).collect()
}

pub fn lengths(list: &[i64]) -> Result<Vec<usize>> {
    let length = |&n: &i64| u32::try_from(n).map_err(|_| Refusal::Node(format!("{n} is not a length or a count")));
    list.iter().map(|n| Ok(length(n)? as usize)).collect()
}
