//! The first pass: writes each operation of a graph in [`Primitives`]. Linear operations keep their structure.

mod builder;
mod comparisons;
mod contractions;
mod grids;
mod masks;
mod normalisation;
mod order;
mod products;
mod softmax;
mod squares;
mod survey;

use comte_graph::shape::element_count;
use comte_graph::{Function, Graph, Interval, Label, Node, Op, Reduction, Result, Sliding, Value, invalid};

use self::builder::{Builder, Operand};
use self::products::last_two;
pub(crate) use self::survey::Survey;
use crate::grid::Grids;
use crate::map::{Kernel, Map};
use crate::stage::{Fact, Margin, Primitive, Primitives};
use crate::{contraction, matrix_vector};

/// `graph` has been recognised, and `inputs` has the grids of each input. A calibrated program has a survey.
/// The `linked` inputs come from an earlier run, in whatever layout that leaves them.
pub(crate) fn expand(graph: &Graph, inputs: &[Grids], linked: &[usize], survey: Option<&Survey>) -> Primitives {
    let count = graph.nodes().len();
    let mut expansion = Expansion {
        graph,
        survey,
        builder: Builder::default(),
        operands: vec![None; count],
        readers: vec![0; count],
        softmaxes: 0,
        masks: Vec::new(),
    };
    for (index, input) in graph.inputs().iter().enumerate() {
        expansion.builder.label = Label::Name(input.name.as_str().into());
        let operand =
            expansion.builder.push_on(inputs[index].clone(), Primitive::Input(index), graph.shape(input.value));
        expansion.operands[input.value.index()] = Some(operand);
        expansion.builder.primitives.exempt_inputs.extend(input.is_exempt.then_some(index));
    }
    let read = graph.live().flat_map(|value| graph.op(value).operands());
    let linked = linked.iter().map(|&input| graph.inputs()[input].value);
    read.chain(graph.outputs().iter().map(|output| output.value))
        .chain(linked)
        .for_each(|value| expansion.readers[value.index()] += 1);
    for value in graph.live() {
        let node = &graph.nodes()[value.index()];
        if !matches!(node.op, Op::Input(_) | Op::Constant(_)) {
            expansion.builder.label = node.label.clone();
            let operand = expansion.node(node);
            if survey.is_some() && survey::is_activation(graph, value) {
                expansion.builder.set_margin(&operand, Margin::Channels);
            }
            expansion.operands[value.index()] = Some(operand);
        }
    }
    for output in graph.outputs() {
        let operand = expansion.operand(output.value);
        let node = expansion.builder.node(&operand);
        expansion.builder.primitives.outputs.push(node);
    }
    expansion.builder.primitives
}

/// Refuses a graph whose primitives would hold a tensor beyond the limit on elements.
pub(crate) fn check_sizes(graph: &Graph) -> Result<()> {
    for node in graph.liveness().needed().map(|index| &graph.nodes()[index]) {
        if let Op::MatrixProduct(a, b) = node.op
            && graph.as_constant(a).or(graph.as_constant(b)).is_none()
        {
            let (outer, [m, n]) = (&node.shape[..node.shape.len() - 2], last_two(&node.shape));
            let [_, k] = last_two(graph.shape(a));
            let is_whole = contraction::suits(outer.iter().product(), [m, k, n]);
            let held = if is_whole { vec![m.max(n), k] } else { vec![m, n, k] };
            element_count(&[outer, &held].concat())
                .map_err(|error| error.within("the terms of a product of encrypted matrices"))?;
        }
    }
    Ok(())
}

/// Refuses minus infinity anywhere but in the mask of a softmax.
pub(crate) fn check_constants(primitives: &Primitives) -> Result<()> {
    let is_infinite = |node: &&crate::stage::Node| match &node.primitive {
        Primitive::Affine { offset, .. } => !offset.values().iter().all(|value| value.is_finite()),
        _ => false,
    };
    match primitives.live().into_iter().map(|node| &primitives[node]).find(is_infinite) {
        Some(node) => Err(invalid!(
            "{} is infinite; only finite numbers can meet an encrypted tensor, except that minus infinity can mask \
             the scores of a softmax if each row keeps one; an encrypted mask also needs calibration samples",
            node.describe()
        )),
        None => Ok(()),
    }
}

struct Expansion<'a> {
    graph: &'a Graph,
    survey: Option<&'a Survey>,
    builder: Builder,
    /// For each of the graph's encrypted tensors so far.
    operands: Vec<Option<Operand>>,
    /// An output and a link count as readers too.
    readers: Vec<usize>,
    /// How many have been expanded.
    softmaxes: usize,
    masks: Vec<softmax::Mask>,
}

impl Expansion<'_> {
    fn operand(&self, value: Value) -> Operand {
        match self.graph.as_constant(value) {
            Some(array) => Operand::plain(array.shape(), array.data().to_vec()),
            None => self.operands[value.index()].clone().expect("operands come first"),
        }
    }

    fn node(&mut self, Node { op, shape, .. }: &Node) -> Operand {
        match *op {
            Op::MatrixProduct(a, b) => return self.matrix_product(a, b, shape),
            Op::Apply { function: Function::Log, input } => {
                // The logarithm of a small share is far harder to approximate than the share's exponent.
                if let Op::Softmax { input, axis, logarithm: false } = self.graph.nodes()[input.index()].op {
                    return self.builder.softmax(&self.operand(input), axis, true, None);
                }
            }
            Op::Softmax { input, axis, logarithm: false } => {
                if let Some(shares) = self.softmax(input, axis) {
                    return shares;
                }
            }
            Op::Apply { function: Function::Power(exponent), input } => {
                if let Some(inverse) = self.division(exponent, input) {
                    return inverse;
                }
            }
            // Patches of an input are then tokens, and the client puts each in its row.
            Op::Convolve { input, ref convolution } if self.is_private_input(input) && self.has_attention() => {
                if let Some(product) = self.builder.patch_product(convolution, &self.operand(input), shape) {
                    return product;
                }
            }
            Op::MaxPool { input, y, x } => return self.max_pool(input, [y, x], shape),
            _ => {}
        }
        let operands: Vec<Operand> = op.operands().into_iter().map(|value| self.operand(value)).collect();
        let builder = &mut self.builder;
        let x = &operands[0];
        match op {
            Op::Input(_) | Op::Constant(_) | Op::MatrixProduct(..) | Op::MaxPool { .. } => {
                unreachable!("handled before")
            }
            Op::View { view, .. } => builder.view(x, view.clone(), shape),
            Op::Concatenate { axis, .. } => builder.concatenate(&operands, *axis),
            Op::Combine(terms) => {
                builder.combine(&terms.iter().map(|&(factor, _)| factor).zip(&operands).collect::<Vec<_>>())
            }
            Op::Multiply(..) => builder.multiply(x, &operands[1]),
            Op::Apply { function: Function::Sign, .. } => builder.sign(x),
            Op::Apply { function, .. } => builder.apply(function.clone(), x, None),
            Op::SparseProduct { matrix, .. } => builder.sparse_product(matrix, x, shape),
            Op::Convolve { convolution, .. } => {
                builder.affine(vec![(x.clone(), Map::kernel(Kernel::Convolution(convolution.clone())))], shape)
            }
            Op::Reduce { reduction: Reduction::Sum, axes, .. } => builder.sum(x, axes),
            Op::Reduce { reduction: Reduction::Max, axes, .. } => builder.max(x, axes, None),
            Op::Reduce { reduction: Reduction::Variance, axes, .. } => variance(builder, x, axes),
            Op::CumulativeSum { axis, .. } => builder.cumulative_sum(x, *axis),
            Op::Softmax { axis, logarithm, .. } => builder.softmax(x, *axis, *logarithm, None),
            Op::Sort { axis, .. } => builder.sort(x, *axis),
            Op::Compare { comparison, .. } => builder.compare(*comparison, x, &operands[1]),
            Op::Extreme { operands: values, largest } => {
                match values.iter().position(|&value| self.graph.as_constant(value).is_some()) {
                    Some(plain) => builder.limit(&operands[1 - plain], &operands[plain], *largest),
                    None => builder.order(x, &operands[1], &Operand::number(if *largest { 0.5 } else { -0.5 }), None),
                }
            }
            Op::Select { .. } => {
                let difference = builder.subtract(&operands[1], &operands[2]);
                let change = builder.multiply(x, &difference);
                let chosen = builder.add(&operands[2], &change);
                let grids = builder.grids(&chosen, shape);
                builder.between(&chosen, [&operands[1], &operands[2]], grids)
            }
            Op::Assume { bounds, .. } => builder.known(x, Fact::Promised(*bounds)),
        }
    }

    fn matrix_product(&mut self, a: Value, b: Value, shape: &[usize]) -> Operand {
        let outer = &shape[..shape.len() - 2];
        match (self.graph.as_constant(a), self.graph.as_constant(b)) {
            (Some(weights), _) => self.builder.plain_times(weights, &self.operand(b), outer),
            (_, Some(weights)) => self.builder.times_plain(&self.operand(a), weights, outer),
            _ if self.is_private_input(a) && matrix_vector::suits(self.graph.shape(a), self.graph.shape(b)) => {
                let [matrix, vector] = [a, b].map(|value| self.operand(value)).map(|x| self.builder.node(&x));
                self.builder.push(Primitive::MatrixVector(matrix, vector), shape)
            }
            _ => self.builder.encrypted_product(&self.operand(a), &self.operand(b), shape),
        }
    }

    /// Whether the graph multiplies two encrypted matrices.
    fn has_attention(&self) -> bool {
        let is_encrypted = |value: Value| self.graph.as_constant(value).is_none();
        self.graph
            .nodes()
            .iter()
            .any(|node| matches!(node.op, Op::MatrixProduct(a, b) if is_encrypted(a) && is_encrypted(b)))
    }

    /// Whether a tensor is an input with one reader, which can therefore choose its layout.
    fn is_private_input(&self, value: Value) -> bool {
        matches!(self.graph.nodes()[value.index()].op, Op::Input(_)) && self.readers[value.index()] == 1
    }

    /// A ReLU that only the pooling reads comes after it: the result is the same, and there are fewer elements.
    fn max_pool(&mut self, input: Value, [y, x]: [Sliding; 2], shape: &[usize]) -> Operand {
        let before = &self.graph.nodes()[input.index()];
        if let Op::Apply { function: Function::Relu, input: argument } = before.op
            && self.readers[input.index()] == 1
        {
            let pooled = self.max_pool(argument, [y, x], shape);
            self.builder.label = before.label.clone();
            return self.builder.apply(Function::Relu, &pooled, None);
        }
        let across = self.builder.max_pool(&self.operand(input), shape.len() - 1, &x);
        if y.is_pointwise() { across } else { self.builder.max_pool(&across, shape.len() - 2, &y) }
    }
}

/// The mean square less the squared mean needs no broadcast, and a level less than centring first.
fn variance(builder: &mut Builder, x: &Operand, axes: &[usize]) -> Operand {
    let squares = builder.multiply(x, x);
    let [mean, mean_square] = [x, &squares].map(|terms| {
        let sum = builder.sum(terms, axes);
        builder.combine(&[(sum.size() as f64 / x.size() as f64, &sum)])
    });
    let squared_mean = builder.multiply(&mean, &mean);
    let variance = builder.subtract(&mean_square, &squared_mean);
    builder.known(&variance, Fact::Within(Interval::new(0.0, f64::INFINITY)))
}

#[cfg(test)]
mod tests {
    use comte_graph::{Array, Comparison, Window};

    use super::*;
    use crate::testing::{assert_close, expanded, graph, random_values};

    /// Checks that the primitives compute what the graph does.
    #[track_caller]
    fn agrees(shape: &[usize], build: impl FnOnce(&mut Graph, Value) -> Result<Value>) -> Primitives {
        let graph = graph(shape, build);
        let x = random_values(&mut fastrand::Rng::with_seed(1), shape.iter().product());
        let exact = graph.evaluate(&[Array::new(shape, x.clone()).unwrap()]).unwrap();
        let primitives = expanded(&graph);
        assert_close(&primitives.run(&[x], 1, |_, _| ())[0], exact[0].data(), 1e-9, 1);
        primitives
    }

    fn weights(graph: &mut Graph, shape: &[usize]) -> Value {
        graph.constant(
            Array::new(shape, random_values(&mut fastrand::Rng::with_seed(2), shape.iter().product())).unwrap(),
        )
    }

    #[test]
    fn reductions_and_comparisons_keep_their_meaning() {
        agrees(&[3, 5, 2], |g, x| g.variance(x, &[2, 0], false));
        agrees(&[3, 5, 2], |g, x| g.max(x, &[1], true));
        agrees(&[3, 5], |g, x| g.softmax(x, 0));
        agrees(&[3, 5], |g, x| g.log_softmax(x, 1));
        agrees(&[3, 5], |g, x| {
            let limits = weights(g, &[5]);
            let condition = g.compare(Comparison::Greater, x, limits)?;
            let smaller = g.minimum(limits, x)?;
            g.select(condition, limits, smaller)
        });
    }

    #[test]
    fn no_primitive_holds_the_penalty_of_a_plain_mask() {
        for penalty in [-1e4, -1e9, f64::NEG_INFINITY] {
            let added = agrees(&[2, 2, 2], |g, x| {
                let mask = g.constant(Array::new(&[2, 2], [0.5, penalty, 0.0, 0.0])?);
                let masked = g.add(x, mask)?;
                g.softmax(masked, 2)
            });
            let selected = agrees(&[2, 3], |g, x| {
                let [is_masked, filling] = [vec![1.0, 0.0, 0.0], vec![penalty]].map(|v| g.constant(Array::vector(v)));
                let masked = g.select(is_masked, filling, x)?;
                let scaled = g.scale(masked, 0.5, 0.0)?;
                g.softmax(scaled, 1)
            });
            for primitives in [added, selected] {
                let inputs = [vec![0.0; primitives.nodes[0].size()]];
                primitives.run(&inputs, 1, |_, values| assert!(values.iter().all(|value| value.abs() < 10.0)));
            }
        }
    }

    #[test]
    fn the_network_sorts_every_length() {
        (1..40).for_each(|length| _ = agrees(&[2, length], |g, x| g.sort(x, 1)));
    }

    #[test]
    fn matrix_products_broadcast_on_either_side() {
        agrees(&[2, 3, 4], |g, x| Ok(weights(g, &[4, 5])).and_then(|w| g.matmul(x, w)));
        agrees(&[3, 4], |g, x| Ok(weights(g, &[2, 4, 5])).and_then(|w| g.matmul(x, w)));
        agrees(&[2, 3, 4], |g, x| Ok(weights(g, &[5, 1, 6, 3])).and_then(|w| g.matmul(w, x)));
        agrees(&[2, 3, 4], |g, x| g.transpose(x, &[0, 2, 1]).and_then(|t| g.matmul(x, t)));
    }

    #[test]
    fn large_products_of_encrypted_matrices_are_contractions_and_scores_keep_their_role() {
        let primitives = agrees(&[3, 40, 24], |g, x| {
            let transposed = g.transpose(x, &[0, 2, 1])?;
            let scores = g.matmul(x, transposed)?;
            let squares = g.mul(scores, scores)?;
            let first_head = g.take(x, 0, &[0])?;
            g.matmul(squares, first_head)
        });
        let forms = primitives.nodes.iter().filter_map(|node| match node.primitive {
            Primitive::MatrixProduct(contraction, _) => Some(contraction.form),
            _ => None,
        });
        assert_eq!(forms.collect::<Vec<_>>(), [contraction::Form::Scores, contraction::Form::Mixtures]);
        assert_eq!(primitives.largest(), 3 * 40 * 40);
    }

    #[test]
    fn patches_of_an_image_keep_their_meaning_as_tokens() {
        let primitives = agrees(&[2, 3, 4, 9], |g, x| {
            let kernel = weights(g, &[5, 3, 2, 3]);
            let patches = g.conv(x, kernel, 1, &Window { strides: vec![2, 3], ..Window::default() })?;
            let transposed = g.transpose(patches, &[0, 1, 3, 2])?;
            g.matmul(patches, transposed)
        });
        assert!(primitives.nodes.iter().any(|node| node.shape == [2, 18, 6]));
    }

    #[test]
    fn a_long_running_total_takes_work_in_proportion_to_its_length() {
        agrees(&[2, 7, 3], |g, x| g.cumsum(x, 1));
        assert!(agrees(&[2, 5000], |g, x| g.cumsum(x, 1)).work() < 200 * 10_000);
    }

    #[test]
    fn a_relu_moves_behind_the_pooling_that_reads_it() {
        for kernel in 2..6 {
            let window = Window { strides: vec![2, 2], pads: vec![(1, 1); 2], ..Window::default() };
            let primitives = agrees(&[1, 2, 8, 9], |g, x| {
                let relu = g.apply(Function::Relu, x)?;
                g.max_pool(relu, &[kernel; 2], &window)
            });
            let relus = primitives.functions().filter(|(_, function, _)| matches!(function, Function::Relu));
            assert_eq!(relus.map(|(node, ..)| node).collect::<Vec<_>>(), primitives.outputs);
        }
    }
}
