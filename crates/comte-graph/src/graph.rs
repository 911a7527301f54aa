//! The graph, with its inputs, outputs and constants.

use crate::liveness::Liveness;
use crate::shape::element_count;
use crate::{Array, Domain, Finish, Label, Node, Op, Result, Value, invalid};

/// An encrypted input.
#[derive(Clone, Debug)]
pub struct Input {
    /// Its name.
    pub name: String,
    /// Its tensor.
    pub value: Value,
    /// What is declared about its values.
    pub domain: Domain,
    /// Whether samples leave alone the ranges of the sums and products that are made from such inputs only.
    pub is_exempt: bool,
    /// Its shape before any [batching](Graph::batched).
    pub sample_shape: Vec<usize>,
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

/// A computation on encrypted tensors, under construction or complete.
///
/// Operations on constants are folded at once, so every node that is not a constant depends on an encrypted input.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    inputs: Vec<Input>,
    outputs: Vec<Output>,
    label: Label,
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// Labels the operations that are added from now on, for messages.
    pub fn set_label(&mut self, label: Label) {
        self.label = label;
    }

    /// The label that operations are now given.
    pub fn label(&self) -> &Label {
        &self.label
    }

    /// Adds an encrypted input. `bounds` may be left to calibration.
    pub fn input(&mut self, name: &str, shape: &[usize], bounds: Option<(f64, f64)>) -> Result<Value> {
        self.input_in(name, shape, bounds.map(|(low, high)| Domain::within(low, high)).unwrap_or_default())
    }

    /// Adds an encrypted input with all that is known of its values.
    pub fn input_in(&mut self, name: &str, shape: &[usize], domain: Domain) -> Result<Value> {
        if element_count(shape)? == 0 {
            return Err(invalid!(
                "input {name:?} has the empty shape {shape:?}; give every axis a length of 1 or more"
            ));
        }
        if self.inputs.iter().any(|input| input.name == name) {
            return Err(invalid!("two inputs are called {name:?}; give each its own name"));
        }
        domain.check(shape).map_err(|error| error.within(&format!("input {name:?}")))?;
        let label = Label::Name(name.into());
        let value = self.append(Node { op: Op::Input(self.inputs.len()), shape: shape.to_vec(), label });
        self.inputs.push(Input { name: name.into(), value, domain, is_exempt: false, sample_shape: shape.to_vec() });
        Ok(value)
    }

    /// Adds an input of another graph, with this shape.
    pub(crate) fn input_like(&mut self, other: &Input, shape: &[usize]) -> Result<Value> {
        let value = self.input_in(&other.name, shape, other.domain.clone())?;
        *self.inputs.last_mut().expect("it was just added") = Input { value, ..other.clone() };
        Ok(value)
    }

    /// Makes the sums and products of an input hold for all its values, whatever the calibration samples show.
    pub fn exempt_from_calibration(&mut self, input: Value) {
        if let Op::Input(index) = self.nodes[input.0].op {
            self.inputs[index].is_exempt = true;
        }
    }

    /// Removes the inputs on which no result depends, other than the first `kept`.
    pub fn drop_unused_inputs(&mut self, kept: usize) {
        let needed: Vec<usize> = self.liveness().needed().collect();
        for input in std::mem::take(&mut self.inputs) {
            let node = &mut self.nodes[input.value.0];
            if self.inputs.len() < kept || needed.binary_search(&input.value.0).is_ok() {
                node.op = Op::Input(self.inputs.len());
                self.inputs.push(input);
            } else {
                *node = Node { op: Op::Constant(Array::scalar(0.0)), shape: Vec::new(), label: Label::Unnamed };
            }
        }
    }

    /// Makes all that reads `old` read `new` instead, which has its shape and comes before it.
    pub fn replace(&mut self, old: Value, new: Value) {
        assert!(new.0 < old.0 && self.shape(new) == self.shape(old), "the replacement does not fit");
        let operands = self.nodes[old.0..].iter_mut().flat_map(|node| node.op.operands_mut());
        let read = operands.chain(self.outputs.iter_mut().map(|output| &mut output.value));
        read.filter(|value| **value == old).for_each(|value| *value = new);
    }

    /// Adds a plain constant. It may be empty or hold infinities, until it meets an encrypted tensor.
    pub fn constant(&mut self, array: Array) -> Value {
        self.append(Node { shape: array.shape().to_vec(), op: Op::Constant(array), label: self.label.clone() })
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

    /// The same tensors, for other results.
    pub(crate) fn without_outputs(&self) -> Self {
        Self { outputs: Vec::new(), ..self.clone() }
    }

    /// The shape of a result once the client has finished it.
    pub fn finished_shape(&self, output: &Output) -> Result<Vec<usize>> {
        Finish::shape_after(&output.finish, self.shape(output.value))
    }

    /// The inputs, in order.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The results, in order.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// The nodes, each after its operands.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Which nodes the results depend on, and until when.
    pub fn liveness(&self) -> Liveness {
        let operands = |index: usize| self.nodes[index].op.operands().into_iter().map(Value::index).collect();
        Liveness::new(self.nodes.len(), operands, self.outputs.iter().map(|output| output.value.0))
    }

    /// Whether any result depends on more than sums and products.
    pub fn has_functions(&self) -> bool {
        let is_polynomial = |op: &Op| {
            matches!(op, Op::Input(_) | Op::Constant(_) | Op::View { .. } | Op::Concatenate { .. } | Op::Assume { .. })
                || matches!(op, Op::Combine(_) | Op::Multiply(..) | Op::MatrixProduct(..) | Op::SparseProduct { .. })
        };
        !self.liveness().needed().all(|index| is_polynomial(&self.nodes[index].op))
    }

    /// A tensor's shape.
    pub fn shape(&self, value: Value) -> &[usize] {
        &self.nodes[value.0].shape
    }

    /// A tensor's number of elements.
    pub fn size(&self, value: Value) -> usize {
        self.shape(value).iter().product()
    }

    /// A tensor's elements, if it depends on no input.
    pub fn as_constant(&self, value: Value) -> Option<&Array> {
        match &self.nodes[value.0].op {
            Op::Constant(array) => Some(array),
            _ => None,
        }
    }

    /// Adds an operation whose operands have been checked, or its result if that is a constant.
    pub(crate) fn push(&mut self, op: Op, shape: Vec<usize>) -> Result<Value> {
        if element_count(&shape)? == 0 {
            return Ok(self.constant(Array::new(&shape, [])?));
        }
        let operands = op.operands();
        let constants: Vec<&Array> = operands.iter().filter_map(|&operand| self.as_constant(operand)).collect();
        if constants.len() == operands.len() {
            let folded = op.evaluate(&constants, &shape)?;
            return Ok(self.constant(folded));
        }
        // Minus infinity may mask a softmax, and the compiler refuses it anywhere else. A threshold may be either infinity.
        let may_mask = matches!(op, Op::Combine(_) | Op::Select { .. });
        let is_threshold = matches!(op, Op::Compare { .. });
        let is_allowed = |value: f64| {
            value.is_finite() || (may_mask && value == f64::NEG_INFINITY) || (is_threshold && value.is_infinite())
        };
        for constant in constants.iter().filter(|constant| !constant.data().iter().all(|&x| is_allowed(x))) {
            check_finite(constant.data())?;
        }
        Ok(self.append(Node { op, shape, label: self.label.clone() }))
    }

    pub(crate) fn append(&mut self, node: Node) -> Value {
        self.nodes.push(node);
        Value(self.nodes.len() - 1)
    }
}

pub(crate) fn check_finite(constant: &[f64]) -> Result<()> {
    match constant.iter().position(|value| !value.is_finite()) {
        Some(index) => Err(invalid!(
            "element {index} of a constant is {}; only finite numbers can meet an encrypted tensor",
            constant[index]
        )),
        None => Ok(()),
    }
}
