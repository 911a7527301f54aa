//! The tensor graph: what ONNX models and traced functions become.
//!
//! The builder offers NumPy's operations and checks their shapes, but records only three primitives: an affine map, a
//! product of two tensors, and an element-wise function. Operations on constants are folded at once, so every node that
//! is not a constant depends on an encrypted input.

mod arithmetic;
mod batched;
mod evaluate;
mod layers;
mod order;
mod shape;

use std::sync::Arc;

pub use self::layers::Window;
use crate::array::{Array, Values, element_count};
use crate::error::{Result, invalid};
use crate::finish::Finish;
use crate::function::Function;
use crate::map::Map;
pub use crate::map::PAD;

/// A tensor of a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub(crate) usize);

/// An encrypted input.
#[derive(Clone, Debug)]
pub struct Input {
    /// Its name.
    pub name: String,
    /// Its tensor.
    pub value: Value,
    /// The declared least and greatest value of any element.
    pub bounds: Option<(f64, f64)>,
}

/// A result.
#[derive(Clone, Debug)]
pub struct Output {
    /// Its name.
    pub name: String,
    /// The tensor that the server computes.
    pub value: Value,
    /// What the client does to it after decryption.
    pub finish: Vec<Finish>,
    /// The names of the classes that it scores or picks, if the model has them.
    pub classes: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Op {
    Input(usize),
    Constant(Array),
    Affine {
        terms: Vec<(Value, Map)>,
        offset: Values,
    },
    Product(Value, Value),
    /// `tolerance` is an absolute error that does the result no harm.
    Apply {
        function: Function,
        input: Value,
        tolerance: Option<f64>,
    },
    /// The input, with a fact that interval arithmetic would miss.
    Known(Value, Fact),
}

#[derive(Clone, Debug)]
pub(crate) enum Fact {
    /// Every element lies in this interval.
    Within(f64, f64),
    /// The same, but the encrypted value may differ from the exact one by `by`, whatever the samples show.
    Shifted { low: f64, high: f64, by: f64 },
    /// Every element lies between the same elements of these tensors.
    Between(Value, Value),
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub op: Op,
    pub shape: Vec<usize>,
    /// The user's operation that this node is part of.
    pub name: Arc<str>,
}

impl Node {
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn operands(&self) -> Vec<usize> {
        match &self.op {
            Op::Input(_) | Op::Constant(_) => Vec::new(),
            Op::Affine { terms, .. } => terms.iter().map(|term| term.0.0).collect(),
            Op::Product(a, b) => vec![a.0, b.0],
            Op::Apply { input, .. } | Op::Known(input, _) => vec![input.0],
        }
    }
}

/// A computation on encrypted tensors, under construction or complete.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(crate) nodes: Vec<Node>,
    inputs: Vec<Input>,
    outputs: Vec<Output>,
    name: Arc<str>,
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the operations that are added from now on, for messages about their ranges.
    pub fn set_name(&mut self, name: &str) {
        self.name = name.into();
    }

    /// The name that operations are now given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Adds an encrypted input. `bounds` may be left to calibration.
    pub fn input(&mut self, name: &str, shape: &[usize], bounds: Option<(f64, f64)>) -> Result<Value> {
        if element_count(shape)? == 0 {
            return Err(invalid!(
                "input {name:?} has the empty shape {shape:?}; give every axis a length of 1 or more"
            ));
        }
        if self.inputs.iter().any(|input| input.name == name) {
            return Err(invalid!("two inputs are called {name:?}; give each its own name"));
        }
        bounds.map(check_bounds).transpose()?;
        let node = Node { op: Op::Input(self.inputs.len()), shape: shape.to_vec(), name: name.into() };
        self.nodes.push(node);
        let value = Value(self.nodes.len() - 1);
        self.inputs.push(Input { name: name.into(), value, bounds });
        Ok(value)
    }

    /// Adds a plain constant. It may be empty or hold infinities, until it meets an encrypted tensor.
    pub fn constant(&mut self, array: Array) -> Value {
        self.nodes.push(Node { shape: array.shape().to_vec(), op: Op::Constant(array), name: self.name.clone() });
        Value(self.nodes.len() - 1)
    }

    /// Adds a constant with no axes.
    pub fn scalar(&mut self, value: f64) -> Value {
        self.constant(Array::scalar(value))
    }

    /// Makes `value` a result.
    pub fn output(&mut self, name: &str, value: Value) -> Result<()> {
        self.add_output(Output { name: name.into(), value, finish: Vec::new(), classes: Vec::new() })
    }

    /// Adds a result that the client finishes. Results with one `value` share their ciphertexts.
    pub fn add_output(&mut self, output: Output) -> Result<()> {
        let shape = self.shape(output.value);
        if self.size(output.value) == 0 {
            return Err(invalid!("output {:?} has the empty shape {shape:?}; leave it out", output.name));
        }
        self.finished_shape(&output)?;
        self.outputs.push(output);
        Ok(())
    }

    /// The shape of a result once the client has finished it.
    pub fn finished_shape(&self, output: &Output) -> Result<Vec<usize>> {
        let zeros = Array::new(self.shape(output.value), vec![0.0; self.size(output.value)])?;
        Ok(Finish::apply_all(&output.finish, zeros)?.shape().to_vec())
    }

    /// The inputs, in order.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The results, in order.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// A tensor's shape.
    pub fn shape(&self, value: Value) -> &[usize] {
        &self.nodes[value.0].shape
    }

    /// A tensor's number of elements.
    pub fn size(&self, value: Value) -> usize {
        self.nodes[value.0].size()
    }

    /// A tensor's elements, if it depends on no input.
    pub fn as_constant(&self, value: Value) -> Option<&Array> {
        match &self.nodes[value.0].op {
            Op::Constant(array) => Some(array),
            _ => None,
        }
    }

    /// Applies a function to each element.
    pub fn apply(&mut self, function: Function, input: Value) -> Result<Value> {
        match function {
            Function::Clip(low, high) if low.is_nan() || high.is_nan() => {
                Err(invalid!("a bound of clip is NaN; give a number or an infinity"))
            }
            Function::Clip(low, high) if low > high => self.apply(Function::Clip(high, high), input),
            Function::LeakyRelu(number) | Function::Power(number) if !number.is_finite() => {
                Err(invalid!("the parameter of {function} is {number}; give a finite number"))
            }
            _ => self.push(Op::Apply { function, input, tolerance: None }, self.shape(input).to_vec()),
        }
    }

    /// Promises that every element lies in `[low, high]`. Simulation names the operation that a broken promise harms.
    pub fn assume(&mut self, x: Value, low: f64, high: f64) -> Result<Value> {
        check_bounds((low, high))?;
        self.known(x, Fact::Within(low, high))
    }

    /// A node's name in messages.
    pub(crate) fn describe(&self, node: usize) -> String {
        let Node { op, name, shape } = &self.nodes[node];
        let kind = match op {
            Op::Input(index) => return format!("input {:?}", self.inputs[*index].name),
            Op::Apply { function, .. } => function.to_string().escape_debug().to_string(),
            Op::Product(..) => "product".into(),
            _ => "tensor".into(),
        };
        match &**name {
            "" => format!("the {kind} of shape {shape:?}"),
            // An importer has quoted the model's own words already.
            _ if name.contains('"') && !name.contains(char::is_control) => format!("the {kind} in {name}"),
            _ => format!("the {kind} in {name:?}"),
        }
    }

    fn known(&mut self, x: Value, fact: Fact) -> Result<Value> {
        self.push(Op::Known(x, fact), self.shape(x).to_vec())
    }

    /// The sum of the terms. Those of constants fold into the offset.
    fn affine(&mut self, terms: Vec<(Value, Map)>, shape: Vec<usize>) -> Result<Value> {
        let (constants, terms): (Vec<_>, Vec<_>) = terms.into_iter().partition(|t| self.as_constant(t.0).is_some());
        let mut offset = Values::ZERO;
        for (value, map) in constants {
            offset = offset.zip(&map.apply(&self.values(value)), |a, b| a + b);
        }
        if !terms.is_empty() {
            check_finite(offset.stored())?;
        }
        self.push(Op::Affine { terms, offset }, shape)
    }

    /// The elements of a constant.
    fn values(&self, constant: Value) -> Values {
        self.as_constant(constant).map_or(Values::ZERO, |array| array.data().iter().copied().collect())
    }

    fn push(&mut self, op: Op, shape: Vec<usize>) -> Result<Value> {
        let node = Node { op, shape, name: self.name.clone() };
        let plain = |&operand: &usize| self.as_constant(Value(operand)).is_some();
        if element_count(&node.shape)? == 0 || node.operands().iter().all(plain) {
            let folded = self.fold(&node)?;
            return Ok(self.constant(folded));
        }
        self.nodes.push(node);
        Ok(Value(self.nodes.len() - 1))
    }
}

pub(crate) fn check_bounds((low, high): (f64, f64)) -> Result<()> {
    if low.is_finite() && high.is_finite() && low <= high {
        return Ok(());
    }
    Err(invalid!("[{low}, {high}] is not an interval; give two finite bounds, the lower first"))
}

fn check_finite(constant: &[f64]) -> Result<()> {
    match constant.iter().position(|value| !value.is_finite()) {
        Some(index) => Err(invalid!(
            "element {index} of a constant is {}; only finite numbers can meet an encrypted tensor",
            constant[index]
        )),
        None => Ok(()),
    }
}
