//! The channels between two products with weights can be put in any order, by reordering the weights. In order of size,
//! the few that need a polynomial of a high degree share a ciphertext.

use std::collections::{HashMap, HashSet};

use crate::{Graph, Op, Result, Value};

impl Graph {
    /// The same results, with the last axis of each listed tensor in the given order, wherever weights can absorb that.
    /// Every live node stays, in its order.
    pub fn with_channel_orders(&self, orders: &[(Value, Vec<usize>)]) -> Result<Self> {
        let readers = self.readers();
        let mut reordered: HashMap<Value, &[usize]> = HashMap::new();
        for (value, order) in orders {
            if !reordered.contains_key(value) {
                let region = self.between_weights(*value, &readers).unwrap_or_default();
                reordered.extend(region.into_iter().map(|member| (member, &order[..])));
            }
        }
        self.rewritten(|rewrite, value| {
            // The orders for the last two axes of the node's constants.
            let rows = if let Op::MatrixProduct(x, _) = self.op(value) { reordered.get(x) } else { None };
            let columns = reordered.get(&value);
            if rows.or(columns).is_none() {
                return Ok(None);
            }
            let mut op = self.op(value).clone();
            for operand in op.operands_mut() {
                let shape = self.shape(*operand);
                let is_plain = self.as_constant(*operand).is_some();
                *operand = rewrite.renamed(*operand);
                for (order, axis) in [columns, rows].into_iter().zip((0..shape.len()).rev()) {
                    if let Some(order) = order.filter(|order| is_plain && order.len() == shape[axis]) {
                        *operand = rewrite.new.take(*operand, axis, order)?;
                    }
                }
            }
            rewrite.new.push(op, self.shape(value).to_vec()).map(Some)
        })
    }

    /// The tensors that have the channels of this one, if only products with weights make them and read them.
    fn between_weights(&self, start: Value, readers: &[Vec<Value>]) -> Option<HashSet<Value>> {
        let has_weights =
            |value: Value| matches!(*self.op(value), Op::MatrixProduct(_, b) if self.as_constant(b).is_some());
        let mut region = HashSet::new();
        let mut waiting = vec![start];
        while let Some(value) = waiting.pop() {
            if self.as_constant(value).is_some() || !region.insert(value) {
                continue;
            }
            (self.shape(value).last() == self.shape(start).last() && !readers[value.0].contains(&value))
                .then_some(())?;
            match self.op(value) {
                _ if has_weights(value) => {}
                op @ (Op::Combine(_) | Op::Multiply(..) | Op::Apply { .. }) => waiting.extend(op.operands()),
                Op::View { input, view } if view.is_identity() => waiting.push(*input),
                _ => return None,
            }
            waiting.extend(readers[value.0].iter().filter(|&&reader| !has_weights(reader)));
        }
        Some(region)
    }
}
