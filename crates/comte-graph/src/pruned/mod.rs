//! Leaves out the parts of tensors that no output needs.
//!
//! A classifier reads one token of its last layer, and a language model one row of its scores. Such a slice moves back
//! through every operation that treats the positions along its axis apart, until it meets one that mixes them, or a
//! tensor that something else reads in full. A backward sweep finds the positions to keep along each axis of each
//! tensor, and a forward sweep builds the graph again with only those.

mod axes;
#[cfg(test)]
mod tests;
mod views;

use std::collections::HashMap;
use std::sync::Arc;

use self::views::Pieces;
use crate::{Graph, Node, Op, Output, Result, Value};

/// Ascending positions along an axis, or `None` for all of them.
type Kept = Option<Arc<[u32]>>;

impl Graph {
    /// The same results from less work, or `None` if nothing can be left out.
    ///
    /// Only slices of tensors with more than `small` elements are moved, and only if they keep at most half of an axis.
    pub fn pruned(&self, small: usize) -> Result<Option<Self>> {
        let kept = kept_positions(self, small);
        if kept.iter().flatten().all(Option::is_none) {
            return Ok(None);
        }
        let values = vec![None; self.nodes().len()];
        let mut pruning = Pruning { whole: self, kept: &kept, graph: Self::new(), values, slices: HashMap::new() };
        for input in self.inputs() {
            let value = pruning.graph.input_like(input, self.shape(input.value))?;
            pruning.values[input.value.0] = Some(value);
        }
        for index in self.liveness().needed() {
            if pruning.values[index].is_none() {
                pruning.values[index] = Some(pruning.node(&self.nodes()[index], &kept[index])?);
            }
        }
        for output in self.outputs() {
            let value = pruning.value(output.value);
            pruning.graph.add_output(Output { value, ..output.clone() })?;
        }
        Ok(Some(pruning.graph))
    }
}

/// For each node, the positions that it must compute along each of its axes.
fn kept_positions(graph: &Graph, small: usize) -> Vec<Vec<Kept>> {
    // What the readers so far have asked for, with repeats. `None` is everything.
    let mut asked: Vec<Vec<Option<Vec<u32>>>> =
        graph.nodes().iter().map(|node| vec![Some(Vec::new()); node.shape.len()]).collect();
    graph.outputs().iter().for_each(|output| asked[output.value.0].fill(None));
    let mut kept = vec![Vec::new(); graph.nodes().len()];
    for index in graph.liveness().needed().collect::<Vec<_>>().into_iter().rev() {
        let node = &graph.nodes()[index];
        let pieces = Pieces::of(graph, node);
        let can_narrow =
            |axis| pieces.as_ref().map_or_else(|| axes::can_narrow(node, axis), |view| view.can_narrow(axis));
        let wanted = std::mem::take(&mut asked[index]).into_iter().enumerate();
        kept[index] = wanted
            .map(|(axis, positions)| worthwhile(positions.filter(|_| can_narrow(axis))?, node.shape[axis]))
            .collect();
        for (place, operand) in node.op.operands().into_iter().enumerate() {
            let needs = match &pieces {
                Some(pieces) => pieces.needs(&kept[index], graph.size(operand) > small),
                None => axes::needs(node, &kept[index], place, graph.shape(operand)),
            };
            for (asked, need) in asked[operand.0].iter_mut().zip(needs) {
                *asked = asked.take().zip(need).map(|(mut positions, more)| {
                    positions.extend(&*more);
                    positions
                });
            }
        }
    }
    kept
}

/// A slice may itself cost a level, which leaving out less than half of the work does not repay.
fn worthwhile(mut positions: Vec<u32>, length: usize) -> Kept {
    positions.sort_unstable();
    positions.dedup();
    (1..=length / 2).contains(&positions.len()).then(|| positions.into())
}

/// Where a position of the whole axis lies among the kept ones.
fn place_among(kept: &Kept, position: u32) -> u32 {
    match kept {
        Some(kept) => kept.binary_search(&position).expect("a tensor keeps all that its readers need") as u32,
        None => position,
    }
}

struct Pruning<'a> {
    whole: &'a Graph,
    kept: &'a [Vec<Kept>],
    graph: Graph,
    /// The new tensor for each old one.
    values: Vec<Option<Value>>,
    /// Readers that need the same positions along an axis of a new tensor share one slice.
    slices: HashMap<(Value, usize, Arc<[u32]>), Value>,
}

impl Pruning<'_> {
    fn value(&self, old: Value) -> Value {
        self.values[old.0].expect("operands come first")
    }

    fn node(&mut self, node: &Node, kept: &[Kept]) -> Result<Value> {
        self.graph.set_label(node.label.clone());
        let length = |(&length, kept): (&usize, &Kept)| kept.as_ref().map_or(length, |kept| kept.len());
        let shape: Vec<usize> = node.shape.iter().zip(kept).map(length).collect();
        match node.op {
            Op::Constant(ref array) => Ok(self.graph.constant(array.clone())),
            Op::View { input, .. } => {
                let view = Pieces::of(self.whole, node).expect("it is a view").narrowed(kept, &self.kept[input.0]);
                self.graph.view(self.value(input), view, shape)
            }
            _ => {
                let mut op = node.op.clone();
                for (place, operand) in op.operands_mut().into_iter().enumerate() {
                    *operand = self.slice(*operand, axes::needs(node, kept, place, self.whole.shape(*operand)))?;
                }
                self.graph.push(op, shape)
            }
        }
    }

    /// Exactly the needed positions of an old tensor, whose other readers may have made it keep more.
    fn slice(&mut self, old: Value, needs: Vec<Kept>) -> Result<Value> {
        let mut value = self.value(old);
        for (axis, (need, kept)) in needs.into_iter().zip(&self.kept[old.0]).enumerate() {
            let Some(need) = need else { continue };
            let key = (value, axis, need);
            value = match self.slices.get(&key) {
                Some(&slice) => slice,
                None => {
                    let places: Vec<usize> = key.2.iter().map(|&at| place_among(kept, at) as usize).collect();
                    let slice = self.graph.take(value, axis, &places)?;
                    self.slices.insert(key, slice);
                    slice
                }
            };
        }
        Ok(value)
    }
}
