//! How much an error in each tensor disturbs the outputs.
//!
//! One backward pass of differentiation from random signs on the outputs gives, at every node at once, the mean square
//! that independent errors of size 1 in its elements add to an output.

use comte_graph::{Extent, Function, Interval};

use super::Ranges;
use super::histogram::channel_runs;
use crate::batch::{Batch, add_to};
use crate::matrix_vector;
use crate::sizes::shares;
use crate::stage::{NodeId, Primitive, Primitives};
use crate::striped::Striped;

/// The share of its interval's radius over which a function's slope is measured. A root is no steeper at zero than this
/// makes it, and nor is its polynomial.
const DIFFERENCE: f64 = 1e-6;

/// The root mean square error that a node's errors give some tensors, each in units of its tolerance.
#[derive(Clone)]
pub(crate) struct Sensitivity {
    /// For each unit of an approximation's error, in the measure that suits the node.
    pub typical: f64,
    /// For each position along the extent, the mean square for errors of 1 in its elements.
    extent: Extent,
    squares: Vec<f64>,
}

impl Sensitivity {
    pub fn uniform(sensitivity: f64) -> Self {
        Self { typical: sensitivity, extent: Extent::POINT, squares: vec![sensitivity * sensitivity] }
    }

    /// For independent errors of these sizes in its elements.
    pub fn to(&self, sizes: &Striped<f64>) -> f64 {
        let size = |position: usize| {
            if self.squares.len() == 1 { sizes.magnitude() } else { sizes.at(position * self.extent.stride) }
        };
        self.squares.iter().enumerate().map(|(position, square)| square * size(position).powi(2)).sum::<f64>().sqrt()
    }
}

/// For each node, on one batch of samples. `tolerances` has the tensors that count.
pub(crate) fn sensitivities(
    primitives: &Primitives,
    inputs: &[Batch],
    lanes: usize,
    ranges: &Ranges,
    tolerances: &[(NodeId, Striped<f64>)],
) -> Vec<Sensitivity> {
    let mut rng = fastrand::Rng::with_seed(0);
    let seeds = tolerances.iter().map(|(node, tolerance)| {
        let size = primitives[*node].size();
        let mut seed: Batch = (0..size * lanes).map(|_| if rng.bool() { 1.0 } else { -1.0 }).collect();
        tolerance.map(|tolerance| 1.0 / (tolerance * (size as f64).sqrt())).multiply(&mut seed, lanes);
        (*node, seed)
    });
    let mut all = vec![Sensitivity::uniform(0.0); primitives.nodes.len()];
    let differentiator = Differentiator::new(primitives, ranges, inputs, lanes);
    differentiator.run(seeds.collect(), |node, gradient| all[node.0] = differentiator.sensitivity(node, gradient));
    all
}

/// Differentiates the primitives at one batch of samples. Comparisons count as flat.
pub(super) struct Differentiator<'a> {
    primitives: &'a Primitives,
    ranges: &'a Ranges,
    lanes: usize,
    values: Vec<Batch>,
}

impl<'a> Differentiator<'a> {
    pub fn new(primitives: &'a Primitives, ranges: &'a Ranges, inputs: &[Batch], lanes: usize) -> Self {
        Self { primitives, ranges, lanes, values: nonlinear_operands(primitives, inputs, lanes) }
    }

    fn sensitivity(&self, id: NodeId, gradient: &[f64]) -> Sensitivity {
        let extent = self.ranges.extent(id);
        let mut own = Sensitivity { typical: 0.0, extent, squares: vec![0.0; extent.length] };
        for (position, run) in channel_runs(extent, gradient, self.lanes) {
            own.squares[position] += run.iter().map(|g| g * g).sum::<f64>() / self.lanes as f64;
        }
        let node = &self.primitives[id];
        own.typical = match &node.primitive {
            Primitive::Apply { function, input, is_relative: true, .. } => {
                let squares = gradient.iter().zip(&self.values[input.0]).map(|(g, &x)| (g * function.at(x)).powi(2));
                (squares.sum::<f64>() / self.lanes as f64).sqrt()
            }
            _ if self.ranges.is_graded(id) => own.to(&Striped::one()),
            // Its errors are as much smaller in each element as that element's class is.
            _ => own.to(&shares(self.ranges.classes(id))),
        };
        own
    }

    /// One backward pass from these gradients. `visit` sees the gradient at each node that it reaches.
    pub fn run(&self, seeds: Vec<(NodeId, Batch)>, mut visit: impl FnMut(NodeId, &mut [f64])) {
        let mut gradients = Gradients(vec![Vec::new(); self.primitives.nodes.len()]);
        seeds.into_iter().for_each(|(node, seed)| gradients.add(node, seed));
        for node in self.primitives.live().into_iter().rev() {
            let mut gradient = std::mem::take(&mut gradients.0[node.0]);
            if !gradient.is_empty() {
                self.pass_back(node, &gradient, &mut gradients);
                visit(node, &mut gradient);
            }
        }
    }

    fn pass_back(&self, node: NodeId, gradient: &[f64], gradients: &mut Gradients) {
        let times = |factors: &[f64]| gradient.iter().zip(factors).map(|(g, factor)| g * factor).collect();
        match &self.primitives[node].primitive {
            Primitive::Input(_) | Primitive::Compare(..) => {}
            Primitive::Known(input, _) => gradients.add(*input, gradient.to_vec()),
            Primitive::MatrixVector(a, b) => {
                let [of_a, of_b] = matrix_vector::gradients(gradient, &self.values[a.0], &self.values[b.0], self.lanes);
                gradients.add(*a, of_a);
                gradients.add(*b, of_b);
            }
            Primitive::MatrixProduct(contraction, [a, b]) => {
                let [of_a, of_b] = contraction.gradients(gradient, &self.values[a.0], &self.values[b.0], self.lanes);
                gradients.add(*a, of_a);
                gradients.add(*b, of_b);
            }
            Primitive::Product(a, b) => {
                gradients.add(*a, times(&self.values[b.0]));
                gradients.add(*b, times(&self.values[a.0]));
            }
            Primitive::Apply { function, input, .. } => {
                let mut slopes = self.values[input.0].clone();
                self.ranges.domains(node).for_each_run(&mut slopes, self.lanes, |domain, run| {
                    run.iter_mut().for_each(|x| *x = slope(function, *x, domain));
                });
                gradients.add(*input, times(&slopes));
            }
            Primitive::Affine { terms, .. } => {
                for (source, map) in terms {
                    gradients.add(*source, map.apply_transposed(gradient.to_vec(), self.lanes));
                }
            }
        }
    }
}

struct Gradients(Vec<Batch>);

impl Gradients {
    fn add(&mut self, node: NodeId, gradient: Batch) {
        let sum = &mut self.0[node.0];
        if sum.is_empty() { *sum = gradient } else { add_to(sum, &gradient) }
    }
}

/// The values of the nodes that products and functions read. The others are left empty.
fn nonlinear_operands(primitives: &Primitives, inputs: &[Batch], lanes: usize) -> Vec<Batch> {
    let mut needed = vec![false; primitives.nodes.len()];
    for node in &primitives.nodes {
        if matches!(
            node.primitive,
            Primitive::Product(..)
                | Primitive::MatrixVector(..)
                | Primitive::MatrixProduct(..)
                | Primitive::Apply { .. }
        ) {
            node.operands().into_iter().for_each(|operand| needed[operand.0] = true);
        }
    }
    let mut values = vec![Vec::new(); needed.len()];
    primitives
        .run(inputs, lanes, |node, batch| values[node.0] = if needed[node.0] { batch.to_vec() } else { Vec::new() });
    values
}

fn slope(function: &Function, x: f64, domain: Interval) -> f64 {
    let step = DIFFERENCE * domain.radius();
    Some((function.at(x + step) - function.at(x)) / step).filter(|slope| slope.is_finite()).unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{analysed, graph};

    #[test]
    fn a_sum_of_a_hundred_scaled_terms_magnifies_their_errors_by_ten_times_the_scale() {
        let (primitives, ranges) = analysed(&graph(&[100], |g, x| {
            let scaled = g.scale(x, 3.0, 0.0)?;
            g.sum(scaled, &[0], false)
        }));
        let tolerances = [(primitives.outputs[0], Striped::uniform(0.5))];
        let found = sensitivities(&primitives, &[vec![0.0; 100]], 1, &ranges, &tolerances);
        assert!((found[0].typical - 30.0 / 0.5).abs() < 1e-9);
    }
}
