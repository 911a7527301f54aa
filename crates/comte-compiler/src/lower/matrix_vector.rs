//! The steps for an encrypted matrix times an encrypted vector.
//!
//! The matrix is large, so it is left as the client encrypts it. Whatever scaling the product needs falls on the vector.

use comte_graph::Interval;

use super::pending::Pending;
use super::{LOOSEST_BOUND, SMALL_SHARE, Writer};
use crate::map::Map;
use crate::matrix_vector::column_ranges;
use crate::method::whole_number;
use crate::scaling::{SMALLEST_SCALE, Scaling};
use crate::stage::{Kind, Lowered, LoweredId, NodeId, Primitive};
use crate::striped::Striped;

impl Writer<'_> {
    /// The scaling of an input that is such a matrix: a scale for each column, and no offset.
    pub(super) fn matrix_scaling(&self, input: NodeId) -> Option<Scaling> {
        let is_its_reader = |primitive: &_| matches!(primitive, Primitive::MatrixVector(matrix, _) if *matrix == input);
        let is_matrix = self.primitives.nodes.iter().any(|node| is_its_reader(&node.primitive));
        is_matrix.then(|| Scaling { scale: self.column_sizes(input), offset: Striped::zero() })
    }

    pub(super) fn matrix_vector(&mut self, node: NodeId, [matrix, vector]: [NodeId; 2]) -> Pending {
        let sizes = self.column_sizes(matrix);
        let matrix_step = self.linear(matrix, self.value(matrix).normalised(&sizes, &Striped::zero()), 1.0, &sizes);

        let terms = sizes.zip(self.ranges.classes(vector), |column, element| column * element.magnitude()).magnitude();
        let size = self.ranges.of(node).magnitude();
        let scale = if size > LOOSEST_BOUND * terms { size } else { terms.max(SMALLEST_SCALE) };
        let scales = sizes.map(|column| scale / column);
        // A step of its own can take the layout that the product needs.
        let value = self.value(vector).normalised(&scales, &Striped::zero());
        let vector_step = self.new_linear(vector, value, terms / scale, &scales);

        let step =
            self.push(node, Kind::MatrixVector([matrix_step, vector_step]), size / scale, &Striped::uniform(scale));
        self.scaled(step, Striped::uniform(scale), Striped::zero())
    }

    /// Where only one step reads a product, and multiplies it by a number near 1, the vector takes that factor. The matrix
    /// can then be encrypted a level lower.
    pub(super) fn move_factors_to_vectors(&mut self) {
        for product in (0..self.lowering.lowered.steps.len()).map(LoweredId) {
            let Kind::MatrixVector([_, vector]) = self.lowering.lowered.steps[product.0].kind else { continue };
            let Some(factor) = self.take_factor(product, vector) else { continue };
            for step in [product, vector] {
                self.lowering.lowered.steps[step.0].tensor.bound *= factor.abs();
                let scale = &mut self.lowering.meanings[step.0].scale;
                *scale = scale.map(|scale| scale / factor.abs());
            }
            if let Kind::Linear { terms, offset } = &mut self.lowering.lowered.steps[vector.0].kind {
                let factor = Striped::uniform(factor);
                terms.iter_mut().for_each(|term| term.map = term.map.scaled(&factor));
                *offset = offset.times(&factor);
            }
        }
    }

    /// The factor of a product's only reader, which is left with a factor of 1.
    fn take_factor(&mut self, product: LoweredId, vector: LoweredId) -> Option<f64> {
        let Lowered { steps, results, .. } = &mut self.lowering.lowered;
        let bound = steps[product.0].tensor.bound.max(steps[vector.0].tensor.bound);
        let reads = steps.iter().flat_map(|step| step.kind.operands()).chain(results.iter().copied());
        (reads.filter(|&step| step == product).count() == 1).then_some(())?;
        let term = steps.iter_mut().find_map(|step| match &mut step.kind {
            Kind::Linear { terms, .. } => terms.iter_mut().find(|term| term.source == product),
            _ => None,
        })?;
        let factor = term.map.as_diagonal()?.as_uniform().filter(|&factor| whole_number(factor).is_none())?;
        (SMALL_SHARE..=LOOSEST_BOUND / bound).contains(&factor.abs()).then(|| {
            term.map = Map::diagonal(term.map.rows(), Striped::one());
            factor
        })
    }

    fn column_sizes(&self, matrix: NodeId) -> Striped<f64> {
        let ranges = column_ranges(&self.ranges.inputs[matrix.0], self.primitives[matrix].shape[1]);
        ranges.map(Interval::magnitude).map(|size| if size > SMALLEST_SCALE { size } else { 1.0 })
    }
}

#[cfg(test)]
mod tests {
    use comte_graph::Graph;

    use crate::stage::Kind;
    use crate::testing::lowered;

    #[test]
    fn a_factor_after_the_product_takes_no_level_from_the_matrix() -> comte_graph::Result<()> {
        let mut graph = Graph::new();
        let matrix = graph.input("matrix", &[1 << 14, 2], Some((-1.0, 1.0)))?;
        let vector = graph.input("vector", &[2], Some((-1.0, 1.0)))?;
        let product = graph.matmul(matrix, vector)?;
        let shifted = graph.scale(product, 1.0, 0.5)?;
        let square = graph.mul(shifted, shifted)?;
        graph.output("square", square)?;
        let steps = lowered(&graph).steps;
        let product = steps.iter().position(|step| matches!(step.kind, Kind::MatrixVector(_))).unwrap();
        let depths: Vec<usize> = steps[product - 1..=product + 1].iter().map(|step| step.kind.needs()[0].1).collect();
        assert_eq!(depths, [1, 1, 0]);
        Ok(())
    }
}
