//! Which axes an operation mixes, for all operations but views. Axes are those of its result, to which the operands'
//! are aligned from the right.

use super::Kept;
use crate::{Node, Op};

/// Whether a position of the result may depend on other positions of an operand, along this axis.
fn mixes(node: &Node, operand: usize, axis: usize) -> bool {
    let rank = node.shape.len();
    match &node.op {
        Op::Combine(_)
        | Op::Multiply(..)
        | Op::Apply { .. }
        | Op::Compare { .. }
        | Op::Extreme { .. }
        | Op::Select { .. }
        | Op::Assume { .. } => false,
        // The columns of the left matrix, and the rows of the right.
        Op::MatrixProduct(..) => axis == rank - 1 - operand,
        Op::SparseProduct { .. } => axis == rank - 1,
        Op::Reduce { axes, .. } => axes.contains(&axis),
        Op::Concatenate { axis: own, .. }
        | Op::CumulativeSum { axis: own, .. }
        | Op::Softmax { axis: own, .. }
        | Op::Sort { axis: own, .. } => axis == *own,
        Op::Input(_) | Op::Constant(_) | Op::View { .. } | Op::Convolve { .. } | Op::MaxPool { .. } => true,
    }
}

/// Whether the same operation, on slices of its operands, gives a slice of its result.
pub(super) fn can_narrow(node: &Node, axis: usize) -> bool {
    matches!(node.op, Op::MatrixProduct(..)) || !mixes(node, 0, axis)
}

/// The positions along each axis of an operand that give the kept ones of the result.
pub(super) fn needs(node: &Node, kept: &[Kept], operand: usize, shape: &[usize]) -> Vec<Kept> {
    let axes = node.shape.len() - shape.len()..;
    let need =
        |(&length, axis): (&usize, usize)| kept[axis].clone().filter(|_| length > 1 && !mixes(node, operand, axis));
    shape.iter().zip(axes).map(need).collect()
}
