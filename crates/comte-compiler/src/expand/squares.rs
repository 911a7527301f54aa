//! Finds squares that are written as products, such as `-x * x` and `(x - m) * (x - m)`.

use crate::stage::{NodeId, Primitive, Primitives};
use crate::striped::Striped;

/// How many operations back two nodes are compared.
const LOOK_BACK: usize = 6;

/// The earliest node of which this one is a multiple, and the factor of each element.
pub(super) fn without_factors(primitives: &Primitives, mut node: NodeId) -> (NodeId, Striped<f64>) {
    let mut factors = Striped::one();
    while let Primitive::Affine { terms, offset } = &primitives[node].primitive
        && let [(source, map)] = &terms[..]
        && let Some(own) = map.as_diagonal()
        && offset.as_uniform() == Some(0.0)
    {
        factors = factors.times(own);
        node = *source;
    }
    (node, factors)
}

/// Whether two nodes are the same few linear operations on the same nodes.
pub(super) fn have_one_value(primitives: &Primitives, a: NodeId, b: NodeId) -> bool {
    are_alike(primitives, [a, b], LOOK_BACK)
}

fn are_alike(primitives: &Primitives, [a, b]: [NodeId; 2], depth: usize) -> bool {
    match [a, b].map(|node| &primitives[node].primitive) {
        _ if a == b => true,
        [Primitive::Affine { terms, offset }, Primitive::Affine { terms: others, offset: other }] if depth > 0 => {
            let mut pairs = terms.iter().zip(others);
            (terms.len(), offset) == (others.len(), other)
                && pairs.all(|((a, map), (b, other))| map == other && are_alike(primitives, [*a, *b], depth - 1))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use comte_graph::Interval;

    use crate::testing::{analysed, graph};

    #[test]
    fn a_value_times_a_multiple_of_its_twin_has_one_sign() {
        let (primitives, ranges) = analysed(&graph(&[3], |g, x| {
            let shifted = g.scale(x, 1.0, 0.5)?;
            let twin = g.scale(x, 1.0, 0.5)?;
            let negated = g.scale(twin, -2.0, 0.0)?;
            g.mul(shifted, negated)
        }));
        assert_eq!(ranges.of(primitives.outputs[0]), Interval::new(-4.5, 0.0));
    }
}
