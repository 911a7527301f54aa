//! A range for each channel of a `[rows, channels]` tensor, around a normalisation or at an activation.
//!
//! In a transformer a few channels are hundreds of times as large as the others. Under one scale, they would cost all the
//! others that much precision, and under one interval that much in a polynomial's degree.

use comte_graph::{Extent, Interval};

use crate::sizes::{MOST_COLUMNS, by_class};
use crate::stage::{Margin, Node, NodeId, Primitive, Primitives};
use crate::striped::Striped;

/// The fewest values that must be seen of each channel.
const OBSERVATIONS: usize = 128;

/// The ratio of sizes within a class of channels.
const CLASS_RATIO: f64 = std::f64::consts::SQRT_2;

/// Unless some channel is this many times as large as the median one, all share a class, which can save a level.
const UNLIKE_SIZE: f64 = 3.0;

/// For each node whose channels get their own ranges, their extent: those that expansion has marked, and all that
/// element-wise work connects with them. `is_taken` says which nodes have ranges of another kind.
pub(super) fn channel_extents(primitives: &Primitives, is_taken: &[bool], samples: usize) -> Vec<Option<Extent>> {
    let live = primitives.live();
    let has_channels = |node: &Node| {
        let channels = node.shape.last().copied().filter(|channels| (2..=MOST_COLUMNS).contains(channels));
        matches!(node.margin, Margin::Usual | Margin::Channels)
            && channels.is_some_and(|channels| samples * node.size() / channels >= OBSERVATIONS)
    };
    let mut may_have: Vec<bool> =
        primitives.nodes.iter().zip(is_taken).map(|(node, taken)| !taken && has_channels(node)).collect();
    let mut neighbours: Vec<Vec<NodeId>> = vec![Vec::new(); primitives.nodes.len()];
    for &id in &live {
        let node = &primitives[id];
        let Some(operands) = elementwise_operands(node) else {
            node.operands().into_iter().chain([id]).for_each(|member| may_have[member.0] = false);
            continue;
        };
        for operand in operands.into_iter().filter(|&operand| primitives[operand].shape.last() == node.shape.last()) {
            neighbours[id.0].push(operand);
            neighbours[operand.0].push(id);
        }
    }
    let mut extents = vec![None; primitives.nodes.len()];
    let mut waiting: Vec<NodeId> = live.into_iter().filter(|&id| primitives[id].margin == Margin::Channels).collect();
    while let Some(id) = waiting.pop() {
        if std::mem::take(&mut may_have[id.0]) {
            extents[id.0] = Extent::all(&primitives[id].shape).pop();
            waiting.extend(&neighbours[id.0]);
        }
    }
    extents
}

/// The operands whose elements stay in their places. `None` if the node cannot work with a range for each channel.
fn elementwise_operands(node: &Node) -> Option<Vec<NodeId>> {
    match &node.primitive {
        Primitive::Affine { terms, .. } => {
            Some(terms.iter().filter(|(_, map)| map.as_diagonal().is_some()).map(|&(source, _)| source).collect())
        }
        Primitive::Product(..) | Primitive::Known(..) => Some(node.operands()),
        Primitive::Apply { .. } if node.margin == Margin::Channels => Some(node.operands()),
        _ => None,
    }
}

/// The size of the median channel. A smaller one may wake on other data, so none gets a narrower range.
pub(super) fn median_size(channels: &[Interval]) -> f64 {
    let mut sizes: Vec<f64> = channels.iter().map(|channel| channel.magnitude()).collect();
    *sizes.select_nth_unstable_by(channels.len() / 2, f64::total_cmp).1
}

/// For each channel, what the samples show of all the channels of about its size, and of the ordinary ones.
pub(super) fn channel_classes(seen: &Striped<Interval>) -> Striped<Interval> {
    let median = median_size(seen.values());
    let is_unlike = median > 0.0 && seen.values().iter().any(|channel| channel.magnitude() > UNLIKE_SIZE * median);
    let ranks =
        seen.map(|channel| if is_unlike { (channel.magnitude() / median).log(CLASS_RATIO).ceil() as u8 } else { 0 });
    let ordinary = seen.values().iter().filter(|channel| channel.magnitude() <= median);
    let ordinary = ordinary.copied().fold(Interval::EMPTY, Interval::union);
    by_class(&ranks, seen).map(|class| class.union(ordinary))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classes(highs: &[f64]) -> Vec<(f64, f64)> {
        let seen = Striped::new(1, highs.iter().map(|&high| Interval::new(high - 1.0, high)).collect());
        channel_classes(&seen).values().iter().map(|class| (class.low, class.high)).collect()
    }

    #[test]
    fn a_huge_channel_has_its_own_class_and_a_quiet_one_the_medians() {
        assert_eq!(
            classes(&[0.5, 2.0, 100.0, 2.5, 1.0]),
            [(-0.5, 2.0), (-0.5, 2.0), (-0.5, 100.0), (-0.5, 2.5), (-0.5, 2.0)]
        );
        assert_eq!(classes(&[0.5, 2.0, 5.0]), [(-0.5, 5.0)]);
    }
}
