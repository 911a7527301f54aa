//! The steps for a product of two encrypted matrices.
//!
//! The product decides the layouts of its operands and its result, so each meets other steps only through a linear step.
//! That costs nothing where it changes nothing.

use comte_graph::{Picks, View};

use super::pending::Pending;
use super::{LOOSEST_BOUND, Reader, Writer};
use crate::contraction::Contraction;
use crate::map::Map;
use crate::scaling::SMALLEST_SCALE;
use crate::stage::{Kind, LoweredId, NodeId, Primitive, Term};
use crate::striped::Striped;

/// The largest bound that a product may have in order to save its reader a level. That reader may subtract an offset.
const LOOSEST_PRODUCT: f64 = 2.0 * LOOSEST_BOUND;

impl Writer<'_> {
    pub(super) fn matrix_product(&mut self, node: NodeId, contraction: Contraction, operands: [NodeId; 2]) -> Pending {
        let [(first, first_scale), (keys, key_scale)] = operands.map(|operand| {
            let size = Striped::uniform(self.ranges.of(operand).magnitude());
            self.fit(operand, &self.value(operand).clone(), &size, Reader::MatrixProduct)
        });
        let terms = first_scale.at(0) * key_scale.at(0);
        let size = self.ranges.of(node).magnitude();
        let scale = if size > SMALLEST_SCALE { size } else { terms };
        let kind = Kind::MatrixProduct { contraction, factor: terms / scale, operands: [first, keys] };
        let step = self.push(node, kind, 1.0, &Striped::uniform(scale));
        self.scaled(step, Striped::uniform(scale), Striped::zero())
    }

    /// A term of a node's step. If it broadcasts a number for each key to scores, and then gives them unlike factors as a
    /// causal mask does, the broadcast is made a step first. Together they would need a long diagonal for each key.
    pub(super) fn term(&mut self, node: NodeId, source: LoweredId, map: Map) -> Term<LoweredId, ()> {
        let spreads_keys = |primitive: &Primitive| match (primitive, map.as_view().map(View::axes)) {
            (Primitive::MatrixProduct(product, _), Some([_, .., last])) => {
                let is_of_keys = last.picks == Picks::Same && last.length == product.keys;
                is_of_keys && map.columns() < product.queries * product.keys && map.rows() == product.scores()
            }
            _ => false,
        };
        let mut nodes = self.primitives.nodes.iter();
        if map.scale.as_uniform().is_some() || !nodes.any(|node| spreads_keys(&node.primitive)) {
            return Term { source, map, route: () };
        }
        let terms = vec![Term { source, map: Map { scale: Striped::one(), ..map.clone() }, route: () }];
        let bound = self.lowering.lowered.steps[source.0].tensor.bound;
        let scale = Striped::uniform(self.lowering.meanings[source.0].scale.magnitude());
        let source = self.push(node, Kind::Linear { terms, offset: Striped::zero() }, bound, &scale);
        Term { source, map: Map::diagonal(map.rows(), map.scale), route: () }
    }

    /// Where only one step reads a product, and multiplies it by a number, the product's own masks take that factor.
    pub(super) fn move_factors_to_products(&mut self) {
        let steps = &mut self.lowering.lowered.steps;
        for product in 0..steps.len() {
            if !matches!(steps[product].kind, Kind::MatrixProduct { .. }) {
                continue;
            }
            let reads = steps.iter().flat_map(|step| step.kind.operands()).filter(|&step| step == LoweredId(product));
            let is_read_once = reads.count() == 1;
            let term = steps.iter_mut().find_map(|step| match &mut step.kind {
                Kind::Linear { terms, .. } => terms.iter_mut().find(|term| term.source == LoweredId(product)),
                _ => None,
            });
            let Some(term) = term.filter(|term| is_read_once && term.map.as_view().is_some()) else { continue };
            let is_usable = |factor: &f64| (SMALLEST_SCALE..=LOOSEST_PRODUCT).contains(&factor.abs());
            let Some(moved) = term.map.scale.as_uniform().filter(is_usable) else { continue };
            term.map = Map { scale: Striped::one(), ..term.map.clone() };
            if let Kind::MatrixProduct { factor, .. } = &mut steps[product].kind {
                *factor *= moved;
            }
            steps[product].tensor.bound *= moved.abs();
            let scale = &mut self.lowering.meanings[product].scale;
            *scale = scale.map(|scale| scale / moved.abs());
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{graph, lowered};

    #[test]
    fn a_factor_after_the_product_takes_no_level() {
        let lowered = lowered(&graph(&[64, 32], |g, x| {
            let transposed = g.transpose(x, &[1, 0])?;
            let scores = g.matmul(x, transposed)?;
            let shifted = g.scale(scores, 0.3, 1.0)?;
            g.mul(shifted, shifted)
        }));
        assert_eq!(lowered.depth(), 5);
    }
}
