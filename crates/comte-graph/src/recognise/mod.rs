//! Finds the operations that a model has spelled out in smaller ones, and writes them in the form that is cheapest under
//! encryption. Each pass builds the graph again, with the same results.
//!
//! | pass | finds | writes |
//! | --- | --- | --- |
//! | `gates` | GELU, SiLU and the like | one function |
//! | `softmax` | exponentials over their sum | [`Op::Softmax`] |
//! | `masks` | scores that a vast negative number masks | a selection between the scores and minus infinity |
//! | `empty_rows` | padding tokens whose scores are all masked | masks that leave them their own |
//! | `centring` | a layer normalisation's subtraction of the mean | weights whose results have no mean |
//! | `channels` | an activation between two products with weights | the same, with its channels in order of size |

mod centring;
mod channels;
mod empty_rows;
mod gates;
mod masks;
mod softmax;
#[cfg(test)]
mod tests;

pub use self::masks::{MASK_FILL, Masked};
use crate::{Graph, Op, Output, Result, Value, View};

/// A graph after recognition.
pub struct Recognised {
    /// It has the same inputs and outputs.
    pub graph: Graph,
    /// The inputs that mask a softmax. The results are the same only where those hold zeros and ones.
    pub masks: Vec<usize>,
}

impl Graph {
    /// `flags` says of each input whether it holds only zeros and ones. It is `None` for a program without calibration
    /// samples, which needs the largest score of each softmax, and so gains less.
    pub fn recognised(&self, flags: Option<&[bool]>) -> Result<Recognised> {
        let graph = softmax::joined(&gates::fused(self)?, flags.is_some())?;
        let Recognised { graph, masks } = masks::separated(&graph, flags)?;
        Ok(Recognised { graph: if flags.is_some() { centring::folded(graph)? } else { graph }, masks })
    }

    /// The graph again, with the tensor that `rule` offers in place of each live one, if it offers any.
    fn rewritten(&self, mut rule: impl FnMut(&mut Rewrite, Value) -> Result<Option<Value>>) -> Result<Self> {
        let mut rewrite = Rewrite { old: self, new: Self::new(), values: vec![None; self.nodes().len()] };
        for input in self.inputs() {
            let value = rewrite.new.input_like(input, self.shape(input.value))?;
            rewrite.values[input.value.0] = Some(value);
        }
        for value in self.live().filter(|&value| !matches!(self.op(value), Op::Input(_))) {
            rewrite.new.set_label(self.nodes()[value.0].label.clone());
            let replacement = rule(&mut rewrite, value)?;
            rewrite.values[value.0] = Some(replacement.unwrap_or_else(|| rewrite.copy(value)));
        }
        for output in self.outputs() {
            rewrite.new.add_output(Output { value: rewrite.renamed(output.value), ..output.clone() })?;
        }
        Ok(rewrite.new)
    }

    /// The live nodes that read each tensor, with repeats. An output counts as its own reader.
    fn readers(&self) -> Vec<Vec<Value>> {
        let mut readers = vec![Vec::new(); self.nodes().len()];
        for value in self.live() {
            self.op(value).operands().into_iter().for_each(|operand| readers[operand.0].push(value));
        }
        self.outputs().iter().for_each(|output| readers[output.value.0].push(output.value));
        readers
    }

    /// The tensors on which a result depends, in order.
    pub fn live(&self) -> impl Iterator<Item = Value> + use<> {
        self.liveness().needed().map(Value).collect::<Vec<_>>().into_iter()
    }

    /// The operation that makes a tensor.
    pub fn op(&self, value: Value) -> &Op {
        &self.nodes()[value.0].op
    }

    /// The one number that all the elements of a constant have.
    pub fn as_number(&self, value: Value) -> Option<f64> {
        let (&first, rest) = self.as_constant(value)?.data().split_first()?;
        rest.iter().all(|&other| other == first).then_some(first)
    }

    /// The tensor of which this one is only a reshape or a broadcast.
    pub fn repeats(&self, value: Value) -> Option<Value> {
        let Op::View { input, ref view } = *self.op(value) else { return None };
        (view.is_identity() || is_broadcast(view, self.shape(input), self.shape(value))).then_some(input)
    }

    /// The tensor before any reshapes and broadcasts, if each element of `shape` meets its own row's element of it. Rows
    /// lie along `axis`.
    fn row_statistic(&self, mut value: Value, shape: &[usize], axis: usize) -> Option<Value> {
        while self.shape(value) == shape {
            value = self.repeats(value)?;
        }
        let one_for_each_row = crate::shape::with_length(shape, axis, 1);
        let is_aligned = self.shape(value).len() <= shape.len()
            && crate::shape::with_rank(self.shape(value), shape.len()) == one_for_each_row;
        is_aligned.then(|| self.before_reshapes(value))
    }

    fn before_reshapes(&self, value: Value) -> Value {
        match *self.op(value) {
            Op::View { input, ref view } if view.is_identity() => self.before_reshapes(input),
            _ => value,
        }
    }
}

fn is_broadcast(view: &View, from: &[usize], to: &[usize]) -> bool {
    crate::shape::broadcast(from, to).is_ok_and(|shape| shape == to) && *view == View::broadcast(from, to)
}

/// A graph that is being built again.
struct Rewrite<'a> {
    old: &'a Graph,
    new: Graph,
    /// The new tensor for each old one so far.
    values: Vec<Option<Value>>,
}

impl Rewrite<'_> {
    fn renamed(&self, old: Value) -> Value {
        self.values[old.0].expect("operands come first")
    }

    fn copy(&mut self, old: Value) -> Value {
        let mut node = self.old.nodes()[old.0].clone();
        node.op.operands_mut().into_iter().for_each(|operand| *operand = self.renamed(*operand));
        self.new.append(node)
    }
}
