//! Writes a large product of two encrypted matrices as a [`Contraction`], with the transpositions that it needs.

use comte_graph::View;

use super::builder::{Builder, Operand};
use super::products::last_two;
use crate::contraction::{self, Contraction, Form};
use crate::map::Map;
use crate::stage::{NodeId, Primitive};
use crate::striped::Striped;

impl Builder {
    /// `a` times `b`, which has this shape, unless it is too small or too thin. One that mixes by scores never is.
    pub fn contraction(&mut self, a: &Operand, b: &Operand, shape: &[usize]) -> Option<Operand> {
        let outer = &shape[..shape.len() - 2];
        let heads = outer.iter().product();
        let ([m, k], [_, n]) = (last_two(&a.shape), last_two(shape));
        let first = self.node(a);
        let is_mixture = self.is_made_of_scores(first, [heads, m, k]);
        (is_mixture || contraction::suits(heads, [m, k, n])).then_some(())?;
        let [a, b] = [(a, [m, k]), (b, [k, n])].map(|(x, matrix)| {
            let stack = self.broadcast(x, &[outer, &matrix].concat());
            self.node(&stack)
        });
        let (contraction, orders) = if is_mixture {
            (Contraction { form: Form::Mixtures, heads, queries: m, keys: k, channels: n }, [[0, 1, 2], [1, 0, 2]])
        } else {
            (Contraction { form: Form::Scores, heads, queries: m, keys: n, channels: k }, [[1, 0, 2], [2, 0, 1]])
        };
        let operands = [self.reordered(a, [heads, m, k], orders[0]), self.reordered(b, [heads, k, n], orders[1])];
        let mut product = self.push(Primitive::MatrixProduct(contraction, operands), &contraction.shapes()[2]);
        if contraction.form == Form::Mixtures {
            product = self.transpose(&product, &[1, 0, 2]);
        }
        Some(self.reshape(&product, shape))
    }

    /// Whether a node comes from scores of this shape by work on each element, and so can keep their layout.
    fn is_made_of_scores(&self, node: NodeId, shape: [usize; 3]) -> bool {
        let mut is_source = vec![false; node.0 + 1];
        is_source[node.0] = true;
        for index in (0..=node.0).rev() {
            let own = &self.primitives.nodes[index];
            let sources = match &own.primitive {
                _ if !is_source[index] => continue,
                Primitive::MatrixProduct(made, _) if made.form == Form::Scores && made.shapes()[2] == shape => {
                    return true;
                }
                Primitive::MatrixProduct(..) | Primitive::MatrixVector(..) => continue,
                Primitive::Affine { terms, .. } => {
                    terms.iter().filter(|(_, map)| map.as_diagonal().is_some()).map(|&(source, _)| source).collect()
                }
                _ => own.operands(),
            };
            sources.into_iter().for_each(|source| is_source[source.0] = true);
        }
        false
    }

    /// A transposition, joined with the views that come before it. It often undoes them, as when heads have been split off
    /// a layer's channels, and that layer can then write its result straight into the product's layout.
    fn reordered(&mut self, mut node: NodeId, shape: [usize; 3], order: [usize; 3]) -> NodeId {
        let mut map = Map::view(View::transposition(&shape, &order));
        while let Primitive::Affine { terms, offset } = &self.primitives[node].primitive
            && let [(source, inner)] = &terms[..]
            && inner.as_view().is_some()
            && offset.as_uniform() == Some(0.0)
            && let Some(joined) = map.after(inner)
        {
            (node, map) = (*source, joined);
        }
        let view = Primitive::Affine { terms: vec![(node, map)], offset: Striped::zero() };
        let reordered = self.push(view, &order.map(|axis| shape[axis]));
        self.node(&reordered)
    }
}
