//! Walks a model's nodes in order, inlining its functions and the branches that constants decide.
//!
//! A node that cannot be imported does not stop the walk. Its outputs are marked, the marks spread to what reads them,
//! and in the end the faults that reach an output of the model are reported together.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use comte_graph::{Graph, Label, Output};
use prost::Message;
use prost::bytes::Bytes;

use crate::call::{Call, Refusal};
use crate::client::Placement;
use crate::tensor::{Kind, Tensor};
use crate::weights::Source;
use crate::{Error, Imported, Options, operators, ports, proto, tails};

/// A tensor, or the place in [`Walk::faults`] that says why there is none.
type Slot = Result<Tensor, usize>;

struct Fault {
    /// None for a node that may be sound, but reads what a faulty one writes.
    message: Option<String>,
    causes: Vec<usize>,
}

/// The model's graph or one call of a function. A branch shares the names of the scope around it.
struct Scope<'a> {
    names: HashMap<String, Slot>,
    /// The optional inputs of a function that its caller has left out.
    absent: HashSet<&'a str>,
    opsets: &'a [proto::Opset],
    arguments: Vec<proto::Attribute>,
}

struct Walk<'a> {
    graph: Graph,
    placement: Placement,
    source: Source<'a>,
    functions: HashMap<[&'a str; 3], &'a proto::Function>,
    faults: Vec<Fault>,
    nodes: usize,
    elements: usize,
}

fn decode<M: Message + Default>(bytes: &Bytes) -> Result<M, Error> {
    M::decode(bytes.clone()).map_err(|_| not_onnx())
}

fn not_onnx() -> Error {
    Error::Invalid("it is not an ONNX model, or is damaged or cut short; export or copy it again".into())
}

pub fn import(bytes: Bytes, model_file: Option<&Path>, options: &Options) -> Result<Imported, Error> {
    options.check_bytes(bytes.len() as u64)?;
    if bytes.starts_with(b"PK\x03\x04") {
        let remedy = "export the model to ONNX, with torch.onnx.export or the like";
        return Err(Error::Invalid(format!("it is a zip archive, such as a checkpoint; {remedy}")));
    }
    let model: proto::Model = decode(&bytes)?;
    let body = model.graph.as_ref().filter(|body| !body.outputs.is_empty() && !model.opsets.is_empty());
    let body = body.ok_or_else(not_onnx)?;
    let functions = model.functions.iter().map(|f| ([standard(&f.domain), &*f.name, &*f.overload], f)).collect();
    let source = Source::new(model_file, options);
    let mut walk = Walk {
        graph: Graph::new(),
        placement: Placement::default(),
        source,
        functions,
        faults: Vec::new(),
        nodes: 0,
        elements: 0,
    };
    let mut scope =
        Scope { names: HashMap::new(), absent: HashSet::new(), opsets: &model.opsets, arguments: Vec::new() };

    // Older exporters list the weights among the inputs.
    let weights: HashSet<&str> = body.initializers.iter().map(|weight| weight.name.as_str()).collect();
    let inputs: Vec<_> = body.inputs.iter().filter(|input| !weights.contains(input.name.as_str())).collect();
    if inputs.len() < options.shapes.len().max(1) {
        let (found, wanted) = (inputs.len(), options.shapes.len().max(1));
        return Err(Error::Invalid(format!("the model has {found} inputs, not {wanted}; check the model and shapes")));
    }
    walk.count_nodes(inputs.len())?;
    let mut lengths = ports::Lengths::default();
    for (index, input) in inputs.into_iter().enumerate() {
        let tensor = walk.input(input, lengths.shape(index, input, options))?;
        scope.names.insert(input.name.clone(), Ok(tensor));
    }
    let results = walk.body(body, &mut scope, 0)?;
    walk.finish(&body.outputs, results)
}

impl<'a> Walk<'a> {
    fn input(&mut self, input: &proto::ValueInfo, shape: Result<Vec<usize>, String>) -> Result<Tensor, Error> {
        let name = &input.name;
        let invalid = |problem: String| Error::Invalid(format!("input {name:?} {problem}"));
        let declared = input.kind.as_ref().and_then(|kind| kind.tensor.as_ref());
        let kind = declared.and_then(|tensor| Kind::of(tensor.data_type.into()));
        let kind = kind
            .ok_or_else(|| invalid("is not a tensor of numbers or text; turn it into one before the model".into()))?;
        let shape = shape.map_err(invalid)?;
        self.source.options.elements(&shape)?;
        let value = self.graph.input_in(name, &shape, ports::domain(kind));
        let value = value.map_err(|error| Error::Invalid(error.to_string()))?;
        let is_double = declared.is_some_and(|tensor| tensor.data_type == proto::DOUBLE);
        let tensor = self.placement.input(name, Tensor { is_double, ..Tensor::new(value, kind) });
        self.count_elements(tensor)
    }

    fn count_nodes(&mut self, nodes: usize) -> Result<(), Error> {
        let most = self.source.options.max_nodes;
        self.nodes += nodes;
        if self.nodes > most {
            return Err(Error::Limit(format!("the model exceeds the limit of {most} nodes; raise max-nodes")));
        }
        Ok(())
    }

    fn count_elements(&mut self, tensor: Tensor) -> Result<Tensor, Error> {
        self.elements += self.source.options.elements(self.graph.shape(tensor.value))?;
        self.source.options.check_total(self.elements)?;
        Ok(tensor)
    }

    fn body(&mut self, body: &proto::Graph, scope: &mut Scope, depth: usize) -> Result<Vec<Slot>, Error> {
        self.count_nodes(body.nodes.len())?;
        for stored in &body.initializers {
            let tensor = self.source.load(stored, &mut self.graph)?;
            scope.names.insert(stored.name.clone(), Ok(self.count_elements(tensor)?));
        }
        self.sequence(&body.nodes, scope, depth)?;
        body.outputs.iter().map(|output| scope.get(&output.name)).collect()
    }

    fn sequence(&mut self, nodes: &[Bytes], scope: &mut Scope, depth: usize) -> Result<(), Error> {
        let most = self.source.options.max_nesting;
        if depth > most {
            return Err(Error::Limit(format!(
                "the model exceeds the limit of {most} nested levels; raise max-nesting"
            )));
        }
        for bytes in nodes {
            let mut node: proto::Node = decode(bytes)?;
            node.attributes = node.attributes.into_iter().filter_map(|attribute| scope.bind(attribute)).collect();
            node.domain = standard(&node.domain).into();
            let is_given = |name: &str| !name.is_empty() && !scope.absent.contains(name);
            let inputs = node.inputs.iter().map(|name| is_given(name).then(|| scope.get(name)).transpose());
            let inputs = inputs.collect::<Result<_, _>>()?;
            let mut results = self.node(&node, inputs, scope, depth)?.into_iter();
            for (index, name) in node.outputs.iter().enumerate() {
                let unsupported = || Err(self.fault(&node, Some(&format!("output {index} is not supported")), &[]));
                scope.names.insert(name.clone(), results.next().unwrap_or_else(unsupported));
            }
        }
        Ok(())
    }

    fn node(
        &mut self,
        node: &proto::Node,
        inputs: Vec<Option<Slot>>,
        scope: &mut Scope,
        depth: usize,
    ) -> Result<Vec<Slot>, Error> {
        if let Some(&function) = self.functions.get(&[&*node.domain, &*node.operator, &*node.overload]) {
            return self.call(function, node, inputs, depth);
        }
        let causes: Vec<usize> = inputs.iter().flatten().filter_map(|slot| slot.as_ref().err().copied()).collect();
        let inputs: Vec<Option<Tensor>> = inputs.into_iter().map(|slot| slot?.ok()).collect();
        let domain = node.domain.as_str();
        let is_branch = (domain, node.operator.as_str()) == ("", "If");
        let refusal = match operators::find(domain, &node.operator) {
            None if !is_branch => Some("is not supported".to_owned()),
            _ if !causes.is_empty() => None,
            None => match self.branch(node, &inputs) {
                Some(bytes) => return self.body(&decode(bytes)?, scope, depth + 1),
                None => Some("branches on an encrypted value".to_owned()),
            },
            Some(operator) => {
                let opset = scope.opsets.iter().find(|opset| standard(&opset.domain) == domain);
                self.graph.set_label(Label::Phrase(label(node).into()));
                let opset = opset.map_or(i64::MAX, |opset| opset.version);
                match self.placement.run(Call::new(&mut self.graph, self.source, node, inputs, opset), operator) {
                    Ok(results) => {
                        return results.into_iter().map(|tensor| self.count_elements(tensor).map(Ok)).collect();
                    }
                    Err(Refusal::Node(reason)) => Some(reason),
                    Err(Refusal::Model(error)) => return Err(error),
                }
            }
        };
        Ok(vec![Err(self.fault(node, refusal.as_deref(), &causes)); node.outputs.len()])
    }

    /// The body that an `If` takes, if a constant decides it.
    fn branch<'n>(&self, node: &'n proto::Node, inputs: &[Option<Tensor>]) -> Option<&'n Bytes> {
        let condition = inputs.first()?.as_ref().filter(|condition| !condition.is_picked())?;
        let taken = *self.graph.as_constant(condition.value)?.data().first()? != 0.0;
        let name = if taken { "then_branch" } else { "else_branch" };
        node.attributes.iter().find(|attribute| attribute.name == name)?.graph.as_ref()
    }

    fn call(
        &mut self,
        function: &'a proto::Function,
        node: &proto::Node,
        inputs: Vec<Option<Slot>>,
        depth: usize,
    ) -> Result<Vec<Slot>, Error> {
        self.count_nodes(function.nodes.len())?;
        let names: HashMap<String, Slot> =
            function.inputs.iter().zip(inputs).filter_map(|(name, slot)| Some((name.clone(), slot?))).collect();
        let arguments = node.attributes.iter().chain(&function.defaults).cloned().collect();
        let absent = function.inputs.iter().map(String::as_str).filter(|name| !names.contains_key(*name)).collect();
        let mut scope = Scope { names, absent, opsets: &function.opsets, arguments };
        self.sequence(&function.nodes, &mut scope, depth + 1)?;
        function.outputs.iter().map(|name| scope.get(name)).collect()
    }

    fn fault(&mut self, node: &proto::Node, reason: Option<&str>, causes: &[usize]) -> usize {
        // The graph's messages end in a remedy of their own, which a list has no room for.
        let message = reason.map(|reason| format!("{}: {}", label(node), reason.split("; ").next().unwrap_or(reason)));
        self.faults.push(Fault { message, causes: causes.to_vec() });
        self.faults.len() - 1
    }

    fn finish(mut self, outputs: &[proto::ValueInfo], results: Vec<Slot>) -> Result<Imported, Error> {
        let mut reached: HashSet<usize> = results.iter().filter_map(|slot| slot.as_ref().err().copied()).collect();
        let mut messages = Vec::new();
        for (index, fault) in self.faults.into_iter().enumerate().rev() {
            if reached.contains(&index) {
                reached.extend(fault.causes);
                messages.extend(fault.message);
            }
        }
        if !messages.is_empty() {
            messages.reverse();
            messages.dedup();
            return Err(Error::Unsupported(messages));
        }
        let results: Vec<Tensor> = results.into_iter().flatten().collect();
        for (output, tensor) in outputs.iter().zip(&results) {
            if tensor.kind == Kind::Text && tensor.origin.is_some() && !tensor.is_picked() {
                return Err(Error::Unsupported(vec![format!("output {:?}: it is text from the input", output.name)]));
            }
            let client = tails::ending(&self.graph, tensor, &results);
            let name = output.name.clone();
            let output = Output { name, value: client.source, finish: client.steps, classes: tensor.classes.clone() };
            self.graph.add_output(output).map_err(|error| Error::Invalid(error.to_string()))?;
        }
        let steps = self.placement.finish(&mut self.graph, self.source.options)?;
        Ok(Imported { graph: self.graph, steps })
    }
}

impl Scope<'_> {
    fn get(&self, name: &str) -> Result<Slot, Error> {
        let undefined = || format!("tensor {name:?} is read before any node writes it; export the model again");
        self.names.get(name).cloned().ok_or_else(|| Error::Invalid(undefined()))
    }

    /// Inside a function, puts the caller's attribute in place of a reference to it.
    fn bind(&self, attribute: proto::Attribute) -> Option<proto::Attribute> {
        if attribute.reference.is_empty() {
            return Some(attribute);
        }
        let argument = self.arguments.iter().find(|argument| argument.name == attribute.reference)?;
        Some(proto::Attribute { name: attribute.name, ..argument.clone() })
    }
}

/// The default domain has two names.
fn standard(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

/// A node as a message names it: by its own name or, lacking one, its output's.
fn label(node: &proto::Node) -> String {
    let name = node.outputs.first().filter(|_| node.name.is_empty()).unwrap_or(&node.name);
    format!("{} {name:?}", node.operator.escape_debug())
}
