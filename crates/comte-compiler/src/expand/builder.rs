//! Writes primitives, with NumPy's broadcasting. Operations on plain operands are done at once.

use comte_graph::shape::{broadcast, with_length};
use comte_graph::{Function, Interval, Label, View};

use super::grids::grids_of;
use super::squares::{have_one_value, without_factors};
use crate::grid::{Grid, Grids};
use crate::map::{Kernel, Map};
use crate::stage::{Fact, Margin, Node, NodeId, Primitive, Primitives};
use crate::striped::Striped;

#[derive(Clone)]
pub(super) struct Operand {
    pub shape: Vec<usize>,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Plain(Striped<f64>),
    Encrypted(NodeId),
}

impl Operand {
    pub fn plain(shape: &[usize], values: Vec<f64>) -> Self {
        Self::striped(shape, Striped::new(1, values))
    }

    pub fn striped(shape: &[usize], values: Striped<f64>) -> Self {
        Self { shape: shape.to_vec(), content: Content::Plain(values) }
    }

    pub fn number(value: f64) -> Self {
        Self::plain(&[], vec![value])
    }

    /// Its elements, broadcast to a shape, if it is plain.
    pub fn as_plain(&self, shape: &[usize]) -> Option<Striped<f64>> {
        let Content::Plain(values) = &self.content else { return None };
        Some(values.viewed(&View::broadcast(&self.shape, shape), None))
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

#[derive(Default)]
pub(super) struct Builder {
    pub primitives: Primitives,
    /// The label of the nodes that are added.
    pub label: Label,
}

impl Builder {
    pub fn push(&mut self, primitive: Primitive, shape: &[usize]) -> Operand {
        let grids = grids_of(&primitive, &self.primitives);
        self.push_on(grids, primitive, shape)
    }

    /// The same for a node whose grids do not follow from its operands'.
    pub fn push_on(&mut self, grids: Grids, primitive: Primitive, shape: &[usize]) -> Operand {
        let node = NodeId(self.primitives.nodes.len());
        let label = self.label.clone();
        self.primitives.nodes.push(Node { primitive, shape: shape.to_vec(), label, grids, margin: Margin::Usual });
        Operand { shape: shape.to_vec(), content: Content::Encrypted(node) }
    }

    /// An input keeps its bounds, and a constant needs no margin.
    pub fn set_margin(&mut self, x: &Operand, margin: Margin) {
        if let Content::Encrypted(node) = x.content
            && !matches!(self.primitives[node].primitive, Primitive::Input(_))
        {
            self.primitives.nodes[node.0].margin = margin;
        }
    }

    /// The grids of an operand's elements, once it is broadcast to a shape.
    pub fn grids(&self, x: &Operand, shape: &[usize]) -> Grids {
        let own = match &x.content {
            Content::Plain(values) => values.map(|value| Some(Grid::constant(value))),
            Content::Encrypted(node) => self.primitives[*node].grids.clone(),
        };
        own.viewed(&View::broadcast(&x.shape, shape), None)
    }

    /// The node of an operand, even if it is plain.
    pub fn node(&mut self, x: &Operand) -> NodeId {
        match &x.content {
            Content::Encrypted(node) => *node,
            Content::Plain(values) => {
                let constant = self.push(Primitive::Affine { terms: Vec::new(), offset: values.clone() }, &x.shape);
                self.node(&constant)
            }
        }
    }

    /// The sum of the operands' images, which has this shape.
    pub fn affine(&mut self, parts: Vec<(Operand, Map)>, shape: &[usize]) -> Operand {
        let mut terms = Vec::new();
        let mut offset = Striped::zero();
        for (operand, map) in parts {
            match operand.content {
                Content::Plain(values) => offset = offset.plus(&map.image(&values)),
                Content::Encrypted(node) => terms.push((node, map)),
            }
        }
        if terms.is_empty() {
            return Operand { shape: shape.to_vec(), content: Content::Plain(offset) };
        }
        self.push(Primitive::Affine { terms, offset }, shape)
    }

    pub fn view(&mut self, x: &Operand, view: View, shape: &[usize]) -> Operand {
        if view.is_identity() && shape == x.shape {
            return x.clone();
        }
        let viewed = self.affine(vec![(x.clone(), Map::view(view))], shape);
        if matches!(x.content, Content::Encrypted(node) if self.primitives[node].margin == Margin::Derived) {
            self.set_margin(&viewed, Margin::Derived);
        }
        viewed
    }

    pub fn reshape(&mut self, x: &Operand, shape: &[usize]) -> Operand {
        self.view(x, View::identity(x.size()), shape)
    }

    pub fn broadcast(&mut self, x: &Operand, shape: &[usize]) -> Operand {
        self.view(x, View::broadcast(&x.shape, shape), shape)
    }

    pub fn transpose(&mut self, x: &Operand, order: &[usize]) -> Operand {
        let shape: Vec<usize> = order.iter().map(|&axis| x.shape[axis]).collect();
        self.view(x, View::transposition(&x.shape, order), &shape)
    }

    /// The listed positions along an axis.
    pub fn take(&mut self, x: &Operand, axis: usize, positions: impl IntoIterator<Item = usize>) -> Operand {
        let positions: Vec<u32> = positions.into_iter().map(|position| position as u32).collect();
        let shape = with_length(&x.shape, axis, positions.len());
        self.view(x, View::along(&x.shape, axis, positions), &shape)
    }

    pub fn concatenate(&mut self, parts: &[Operand], axis: usize) -> Operand {
        let length: usize = parts.iter().map(|part| part.shape[axis]).sum();
        let mut start = 0;
        let terms = parts.iter().map(|part| {
            let mut positions = vec![comte_graph::PAD; length];
            positions[start..].iter_mut().zip(0..part.shape[axis] as u32).for_each(|(position, own)| *position = own);
            start += part.shape[axis];
            (part.clone(), Map::view(View::along(&part.shape, axis, positions)))
        });
        self.affine(terms.collect(), &with_length(&parts[0].shape, axis, length))
    }

    /// The sum of operands, each times a factor.
    pub fn combine(&mut self, terms: &[(f64, &Operand)]) -> Operand {
        let shape = common_shape(terms.iter().map(|&(_, operand)| operand));
        let size = shape.iter().product();
        let parts =
            terms.iter().map(|&(factor, x)| (self.broadcast(x, &shape), Map::diagonal(size, Striped::uniform(factor))));
        let parts = parts.collect();
        self.affine(parts, &shape)
    }

    pub fn add(&mut self, a: &Operand, b: &Operand) -> Operand {
        self.combine(&[(1.0, a), (1.0, b)])
    }

    pub fn subtract(&mut self, a: &Operand, b: &Operand) -> Operand {
        self.combine(&[(1.0, a), (-1.0, b)])
    }

    pub fn multiply(&mut self, a: &Operand, b: &Operand) -> Operand {
        let shape = common_shape([a, b]);
        let [a, b] = [a, b].map(|operand| self.broadcast(operand, &shape));
        let (x, factors) = match (&a.content, &b.content) {
            (Content::Encrypted(a), Content::Encrypted(b)) => return self.product(*a, *b, &shape),
            (_, Content::Plain(factors)) => (&a, factors),
            (Content::Plain(factors), _) => (&b, factors),
        };
        self.affine(vec![(x.clone(), Map::diagonal(x.size(), factors.clone()))], &shape)
    }

    /// A value times a multiple of itself is written as a square, whose range has one sign.
    fn product(&mut self, a: NodeId, b: NodeId, shape: &[usize]) -> Operand {
        let (base, factors) = without_factors(&self.primitives, a);
        let (other_base, other_factors) = without_factors(&self.primitives, b);
        if a == b || !have_one_value(&self.primitives, base, other_base) {
            return self.push(Primitive::Product(a, b), shape);
        }
        let square = self.push(Primitive::Product(base, base), shape);
        let map = Map::diagonal(square.size(), factors.times(&other_factors));
        self.affine(vec![(square, map)], shape)
    }

    /// The sums along ascending axes, which are left with length 1.
    pub fn sum(&mut self, x: &Operand, axes: &[usize]) -> Operand {
        let (rows, shape) = self.rows(x, axes);
        let kernel = Kernel::Sum { rows: rows.shape[0], length: rows.shape[1] };
        self.affine(vec![(rows, Map::kernel(kernel))], &shape)
    }

    /// A matrix with a row for each result of a reduction along `axes`, and the shape of those results.
    pub fn rows(&mut self, x: &Operand, axes: &[usize]) -> (Operand, Vec<usize>) {
        let kept = (0..x.shape.len()).filter(|axis| !axes.contains(axis));
        let order: Vec<usize> = kept.chain(axes.iter().copied()).collect();
        let shape = axes.iter().fold(x.shape.clone(), |shape, &axis| with_length(&shape, axis, 1));
        let count: usize = shape.iter().product();
        (self.view(x, View::transposition(&x.shape, &order), &[count, x.size() / count]), shape)
    }

    pub fn apply(&mut self, function: Function, x: &Operand, tolerance: Option<f64>) -> Operand {
        let input = self.node(x);
        self.push(Primitive::Apply { function, input, tolerance, is_relative: false }, &x.shape)
    }

    /// A function whose error and tolerance count as shares of its value, of an argument with this margin.
    pub fn apply_relative(
        &mut self,
        function: Function,
        x: &Operand,
        margin: Margin,
        tolerance: Option<f64>,
    ) -> Operand {
        // The margin is this reader's alone.
        let argument = self.combine(&[(1.0, x)]);
        self.set_margin(&argument, margin);
        let input = self.node(&argument);
        let result = self.push(Primitive::Apply { function, input, tolerance, is_relative: true }, &x.shape);
        self.set_margin(&result, Margin::Derived);
        result
    }

    pub fn known(&mut self, x: &Operand, fact: Fact) -> Operand {
        let input = self.node(x);
        self.push(Primitive::Known(input, fact), &x.shape)
    }

    /// `x`, which is known to lie between two operands that it was made from, and on these grids.
    pub fn between(&mut self, x: &Operand, ends: [&Operand; 2], grids: Grids) -> Operand {
        let mut nodes = Vec::new();
        let mut constants = Interval::EMPTY;
        for end in ends {
            match &end.content {
                Content::Encrypted(node) => nodes.push(*node),
                Content::Plain(values) => constants = constants.union(Interval::of(values.values().iter().copied())),
            }
        }
        let input = self.node(x);
        self.push_on(grids, Primitive::Known(input, Fact::Between { nodes, constants }), &x.shape)
    }
}

pub(super) fn common_shape<'a>(operands: impl IntoIterator<Item = &'a Operand>) -> Vec<usize> {
    let shape = operands.into_iter().try_fold(Vec::new(), |shape, operand| broadcast(&shape, &operand.shape));
    shape.expect("the graph has checked its shapes")
}
