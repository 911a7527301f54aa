//! The same computation on several samples at once, so that they share ciphertexts.

use super::{Graph, Node, Op, Output};
use crate::array::{Array, element_count};
use crate::error::{Result, invalid};
use crate::finish::Finish;

impl Graph {
    /// The graph for `count` samples. Each input and output gains a first axis, or lengthens one of length 1.
    pub fn batched(&self, count: usize) -> Result<Self> {
        if count == 0 {
            return Err(invalid!("a batch holds no sample; give 1 or more"));
        }
        let widened = |shape: &[usize]| [&[count], shape.strip_prefix(&[1]).unwrap_or(shape)].concat();
        let node = |(node, live): (&Node, bool)| {
            let shape = widened(&node.shape);
            let op = match &node.op {
                Op::Constant(_) if !live => return Ok(node.clone()),
                _ if element_count(&shape)? == 0 => return Ok(node.clone()),
                Op::Constant(array) => Op::Constant(Array::new(&shape, array.data().repeat(count))?),
                Op::Affine { terms, offset } => Op::Affine {
                    terms: terms
                        .iter()
                        .map(|(source, map)| (*source, map.repeated(count, self.size(*source))))
                        .collect(),
                    offset: offset.repeated(count),
                },
                other => other.clone(),
            };
            Ok(Node { op, shape, name: node.name.clone() })
        };
        let nodes = self.nodes.iter().zip(self.live()).map(node).collect::<Result<_>>()?;
        let mut batched = Self { nodes, outputs: Vec::new(), ..self.clone() };
        for output in &self.outputs {
            // The client's steps see the samples along an axis of their own.
            let stacked = |shape: &[usize]| Finish::Reshape([&[count], shape].concat());
            let shifted = |step: &Finish| match *step {
                Finish::Softmax(axis) => Finish::Softmax(axis + 1),
                Finish::LogSoftmax(axis) => Finish::LogSoftmax(axis + 1),
                Finish::Pick { axis, smallest, last } => Finish::Pick { axis: axis + 1, smallest, last },
                Finish::Reshape(ref shape) => stacked(shape),
                Finish::Lookup(_) => step.clone(),
            };
            let mut finish = vec![stacked(self.shape(output.value))];
            finish.extend(output.finish.iter().map(shifted));
            finish.push(Finish::Reshape(widened(&self.finished_shape(output)?)));
            batched.add_output(Output { finish, ..output.clone() })?;
        }
        Ok(batched)
    }
}
