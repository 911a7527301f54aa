//! The same computation on several samples at once, so that they share ciphertexts.
//!
//! Every encrypted tensor gains a first axis for the samples. Constants stay as they are, and broadcast along it.

use std::sync::Arc;

use crate::shape::with_rank;
use crate::{Convolution, Finish, Graph, Node, Op, Output, Result, Value, invalid};

impl Graph {
    /// The graph for `count` samples. Each input and output gains a first axis, or lengthens one of length 1.
    pub fn batched(&self, count: usize) -> Result<Self> {
        if count == 0 {
            return Err(invalid!("a batch holds no sample; give 1 or more"));
        }
        let mut batching = Batching { single: self, graph: Self::new(), count, values: vec![None; self.nodes().len()] };
        for input in self.inputs() {
            let shape = self.shape(input.value);
            let port = batching.graph.input_like(input, &batching.port_shape(shape))?;
            batching.values[input.value.0] = Some(batching.graph.reshape(port, &batching.stacked(shape))?);
        }
        for index in self.liveness().needed() {
            if batching.values[index].is_none() {
                batching.values[index] = Some(batching.node(&self.nodes()[index])?);
            }
        }
        self.outputs().iter().try_for_each(|output| batching.output(output))?;
        Ok(batching.graph)
    }
}

struct Batching<'a> {
    single: &'a Graph,
    graph: Graph,
    count: usize,
    /// The new tensor for each old one.
    values: Vec<Option<Value>>,
}

impl Batching<'_> {
    fn stacked(&self, shape: &[usize]) -> Vec<usize> {
        [&[self.count], shape].concat()
    }

    fn port_shape(&self, shape: &[usize]) -> Vec<usize> {
        self.stacked(shape.strip_prefix(&[1]).unwrap_or(shape))
    }

    /// An operand that will broadcast to the stacked form of a shape of this rank.
    fn operand(&mut self, old: Value, rank: usize) -> Result<Value> {
        let new = self.values[old.0].expect("operands come first");
        if self.single.as_constant(old).is_some() {
            return Ok(new);
        }
        let shape = self.single.shape(old);
        self.graph.reshape(new, &self.stacked(&with_rank(shape, rank.max(shape.len()))))
    }

    /// An operand with a copy for each sample, even if it is a constant.
    fn repeated(&mut self, old: Value) -> Result<Value> {
        let new = self.operand(old, 0)?;
        self.graph.broadcast_to(new, &self.stacked(self.single.shape(old)))
    }

    fn node(&mut self, node: &Node) -> Result<Value> {
        self.graph.set_label(node.label.clone());
        let rank = node.shape.len();
        let mut op = node.op.clone();
        match &mut op {
            Op::Input(_) => unreachable!("inputs are added first"),
            Op::Constant(array) => return Ok(self.graph.constant(array.clone())),
            Op::View { input, view } => {
                *input = self.operand(*input, 0)?;
                *view = view.repeated(self.count);
            }
            Op::Concatenate { parts, axis } => {
                *parts = parts.iter().map(|&part| self.repeated(part)).collect::<Result<_>>()?;
                *axis += 1;
            }
            Op::Combine(terms) => {
                for (_, value) in terms {
                    *value = self.operand(*value, rank)?;
                }
            }
            Op::Multiply(a, b)
            | Op::MatrixProduct(a, b)
            | Op::Compare { operands: [a, b], .. }
            | Op::Extreme { operands: [a, b], .. } => {
                *a = self.operand(*a, rank)?;
                *b = self.operand(*b, rank)?;
            }
            Op::Select { condition, chosen, otherwise } => {
                for value in [condition, chosen, otherwise] {
                    *value = self.operand(*value, rank)?;
                }
            }
            Op::Apply { input, .. } | Op::MaxPool { input, .. } | Op::Assume { input, .. } => {
                *input = self.operand(*input, 0)?;
            }
            Op::SparseProduct { input, .. } => *input = self.operand(*input, 0)?,
            Op::Convolve { input, convolution } => {
                *input = self.operand(*input, 0)?;
                let batch = self.count * convolution.batch;
                *convolution = Arc::new(Convolution { batch, ..Convolution::clone(convolution) });
            }
            Op::Reduce { input, axes, .. } => {
                *input = self.operand(*input, 0)?;
                axes.iter_mut().for_each(|axis| *axis += 1);
            }
            Op::CumulativeSum { input, axis } | Op::Softmax { input, axis, .. } | Op::Sort { input, axis } => {
                *input = self.operand(*input, 0)?;
                *axis += 1;
            }
        }
        self.graph.push(op, self.stacked(&node.shape))
    }

    fn output(&mut self, output: &Output) -> Result<()> {
        let shifted = output.finish.iter().map(|step| match *step {
            Finish::Softmax(axis) => Finish::Softmax(axis + 1),
            Finish::LogSoftmax(axis) => Finish::LogSoftmax(axis + 1),
            Finish::Pick { axis, smallest, last } => Finish::Pick { axis: axis + 1, smallest, last },
            Finish::Order(axis) => Finish::Order(axis + 1),
            Finish::Reshape(ref shape) => Finish::Reshape(self.stacked(shape)),
            Finish::Lookup(_) | Finish::Tie(_) | Finish::Pairwise(_) | Finish::Root | Finish::LogSigmoid => {
                step.clone()
            }
        });
        let mut finish: Vec<Finish> = shifted.collect();
        finish.push(Finish::Reshape(self.port_shape(&self.single.finished_shape(output)?)));
        let value = self.repeated(output.value)?;
        self.graph.add_output(Output { value, finish, ..output.clone() })
    }
}
