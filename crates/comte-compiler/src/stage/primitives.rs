//! A graph of what CKKS can do to a tensor: affine maps, products, and approximations of functions and comparisons.

use comte_graph::liveness::Liveness;
use comte_graph::{Convolution, Function, Interval, Label};

use super::Links;
use crate::batch::{Batch, take_all, total};
use crate::contraction::Contraction;
use crate::grid::{Grids, snap};
use crate::map::Map;
use crate::matrix_vector;
use crate::striped::Striped;

/// The multiplications that evaluating a function is worth, for each element.
const FUNCTION_WORK: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct NodeId(pub usize);

/// Nodes in order, beginning with the inputs.
#[derive(Debug, Default)]
pub(crate) struct Primitives {
    pub nodes: Vec<Node>,
    /// The node of each of the graph's outputs.
    pub outputs: Vec<NodeId>,
    /// The inputs that are exempt from calibration.
    pub exempt_inputs: Vec<usize>,
    pub links: Links<NodeId>,
}

#[derive(Debug)]
pub(crate) struct Node {
    pub primitive: Primitive,
    pub shape: Vec<usize>,
    pub label: Label,
    pub grids: Grids,
    pub margin: Margin,
}

/// How a node's range follows from what calibration samples show of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Margin {
    /// It is wider by a share of its width.
    Usual,
    /// The same for each channel along its last axis, and so for its element-wise neighbours.
    Channels,
    /// The usual margin below, and this much above. That suits an exponent.
    Above(f64),
    /// Each end moves outwards by a factor, but stays within the limits. That suits values of one sign.
    Ratio { factor: f64, limits: Interval },
    /// It follows from its operands' ranges alone, which have their margins.
    Derived,
}

#[derive(Debug)]
pub(crate) enum Primitive {
    Input(usize),
    /// With no terms, it is a constant that some output needs.
    Affine {
        terms: Vec<(NodeId, Map)>,
        offset: Striped<f64>,
    },
    Product(NodeId, NodeId),
    /// An input that nothing else reads, times a vector.
    MatrixVector(NodeId, NodeId),
    MatrixProduct(Contraction, [NodeId; 2]),
    /// `tolerance` is an error that does the result no harm. If `is_relative`, errors count as shares of the value.
    Apply {
        function: Function,
        input: NodeId,
        tolerance: Option<f64>,
        is_relative: bool,
    },
    /// 1 where the input passes the test, and 0 elsewhere.
    Compare(NodeId, Test),
    /// The input, with a fact that interval arithmetic would miss.
    Known(NodeId, Fact),
}

/// What a comparison asks of the difference of its operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Test {
    Positive,
    NotNegative,
    Zero,
}

impl Test {
    pub fn holds(self, difference: f64) -> bool {
        match self {
            Self::Positive => difference > 0.0,
            Self::NotNegative => difference >= 0.0,
            Self::Zero => difference == 0.0,
        }
    }
}

#[derive(Debug)]
pub(crate) enum Fact {
    /// The user says that every element lies in this interval.
    Promised(Interval),
    /// Every element lies in this interval.
    Within(Interval),
    /// The same, but the encrypted value may differ from the exact one by `by`, whatever the samples show.
    Shifted { within: Interval, by: f64 },
    /// Every element lies in the hull of `constants` and of the ranges of these earlier nodes.
    Between { nodes: Vec<NodeId>, constants: Interval },
}

impl Node {
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn operands(&self) -> Vec<NodeId> {
        match &self.primitive {
            Primitive::Input(_) => Vec::new(),
            Primitive::Affine { terms, .. } => terms.iter().map(|&(source, _)| source).collect(),
            Primitive::Product(a, b) | Primitive::MatrixVector(a, b) => vec![*a, *b],
            Primitive::MatrixProduct(_, operands) => operands.to_vec(),
            Primitive::Apply { input, .. } | Primitive::Compare(input, _) | Primitive::Known(input, _) => vec![*input],
        }
    }

    /// Whether a polynomial stands in for it.
    pub fn is_approximated(&self) -> bool {
        matches!(self.primitive, Primitive::Apply { .. } | Primitive::Compare(..))
    }

    /// Its name in messages.
    pub fn describe(&self) -> String {
        let kind = match &self.primitive {
            Primitive::Input(_) => return format!("input {}", self.label),
            Primitive::Apply { function, .. } => function.to_string().escape_debug().to_string(),
            Primitive::Product(..) | Primitive::MatrixVector(..) | Primitive::MatrixProduct(..) => "product".into(),
            Primitive::Compare(..) => "comparison".into(),
            _ => "tensor".into(),
        };
        match self.label.text() {
            "" => format!("the {kind} of shape {:?}", self.shape),
            _ => format!("the {kind} in {}", self.label),
        }
    }
}

impl std::ops::Index<NodeId> for Primitives {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node.0]
    }
}

impl Primitives {
    pub fn liveness(&self) -> Liveness {
        let operands = |index: usize| self.nodes[index].operands().into_iter().map(|operand| operand.0).collect();
        Liveness::new(self.nodes.len(), operands, self.outputs.iter().map(|output| output.0))
    }

    /// For each node, whether it is made from exempt inputs alone, without a function. Samples do not narrow its range.
    pub fn exempt(&self) -> Vec<bool> {
        let mut exempt: Vec<bool> = Vec::new();
        for node in &self.nodes {
            exempt.push(match node.primitive {
                Primitive::Input(index) => self.exempt_inputs.contains(&index),
                Primitive::Apply { .. } => false,
                _ => node.operands().iter().all(|operand| exempt[operand.0]),
            });
        }
        exempt
    }

    /// The nodes on which an output depends, in order.
    pub fn live(&self) -> Vec<NodeId> {
        self.liveness().needed().map(NodeId).collect()
    }

    /// Each live function, with its node and its argument's.
    pub fn functions(&self) -> impl Iterator<Item = (NodeId, &Function, NodeId)> {
        self.live().into_iter().filter_map(|node| match &self[node].primitive {
            Primitive::Apply { function, input, .. } => Some((node, function, *input)),
            _ => None,
        })
    }

    /// The argument of each live function that inverts a statistic of some rows, and whether it must be accurate.
    pub fn divisors(&self) -> impl Iterator<Item = (NodeId, bool)> {
        self.live().into_iter().filter_map(|node| match self[node].primitive {
            Primitive::Apply { input, tolerance, is_relative: true, .. } => Some((input, tolerance.is_none())),
            _ => None,
        })
    }

    /// Whether it is calibrated, and has a normalisation or a softmax.
    pub fn normalises(&self) -> bool {
        self.divisors().next().is_some()
    }

    /// Whether it multiplies anything by a plain matrix or kernel, other than one that only adds, as a running total's does.
    pub fn has_weights(&self) -> bool {
        let weighs = |layer: &Convolution| layer.weights.iter().any(|&weight| weight != 0.0 && weight != 1.0);
        self.live().into_iter().any(|node| match &self[node].primitive {
            Primitive::Affine { terms, .. } => terms.iter().any(|(_, map)| map.as_convolution().is_some_and(weighs)),
            _ => false,
        })
    }

    /// Each live comparison's node, and its argument's.
    pub fn comparisons(&self) -> impl Iterator<Item = (NodeId, NodeId)> {
        self.live().into_iter().filter_map(|node| match self[node].primitive {
            Primitive::Compare(input, _) => Some((node, input)),
            _ => None,
        })
    }

    /// For each node, whether it or anything that it depends on is of some kind.
    pub fn downstream_of(&self, is_of_kind: impl Fn(&Node) -> bool) -> Vec<bool> {
        let mut marked: Vec<bool> = Vec::new();
        for node in &self.nodes {
            marked.push(is_of_kind(node) || node.operands().iter().any(|operand| marked[operand.0]));
        }
        marked
    }

    /// For each node, whether a later one of some kind depends on it.
    pub fn upstream_of(&self, is_of_kind: impl Fn(&Node) -> bool) -> Vec<bool> {
        let mut marked = vec![false; self.nodes.len()];
        let operands = self.nodes.iter().filter(|node| is_of_kind(node)).flat_map(Node::operands);
        operands.for_each(|operand| marked[operand.0] = true);
        self.with_sources(marked)
    }

    /// Also marks all that the marked nodes depend on.
    pub fn with_sources(&self, mut marked: Vec<bool>) -> Vec<bool> {
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if marked[index] {
                node.operands().iter().for_each(|operand| marked[operand.0] = true);
            }
        }
        marked
    }

    /// For each node, whether an approximation has gone into it.
    pub fn inexact(&self) -> Vec<bool> {
        self.downstream_of(Node::is_approximated)
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().take_while(|node| matches!(node.primitive, Primitive::Input(_)))
    }

    /// The elements of its largest tensor that is an input or is live.
    pub fn largest(&self) -> usize {
        self.inputs().chain(self.live().into_iter().map(|node| &self[node])).map(Node::size).max().unwrap_or(1)
    }

    /// The most elements that are needed at once during an evaluation.
    pub fn most_live_elements(&self) -> usize {
        let liveness = self.liveness();
        let totals = liveness.needed().scan(0, |live, index| {
            let total = *live + self.nodes[index].size();
            *live = total - liveness.expiring(index).iter().map(|&expired| self.nodes[expired].size()).sum::<usize>();
            Some(total)
        });
        totals.max().unwrap_or(0)
    }

    /// The multiplications in one evaluation.
    pub fn work(&self) -> usize {
        let work = self.live().into_iter().map(|node| match &self[node].primitive {
            Primitive::Affine { terms, .. } => terms.iter().map(|(_, map)| map.entry_count()).sum(),
            Primitive::Apply { .. } | Primitive::Compare(..) => FUNCTION_WORK * self[node].size(),
            Primitive::MatrixVector(matrix, _) => self[*matrix].size(),
            Primitive::MatrixProduct(contraction, _) => contraction.terms(),
            _ => self[node].size(),
        });
        work.sum::<usize>().max(1)
    }

    /// The exact outputs for a batch. `observe` sees the value of each live node, and only those still needed are kept.
    pub fn run(&self, inputs: &[Batch], lanes: usize, mut observe: impl FnMut(NodeId, &[f64])) -> Vec<Batch> {
        let liveness = self.liveness();
        let mut values: Vec<Batch> = vec![Vec::new(); self.nodes.len()];
        for index in liveness.needed() {
            let node = &self.nodes[index];
            let expiring = liveness.expiring(index);
            // The value of an operand that only this node still reads is changed in place.
            let reads_once = |operand: NodeId| node.operands().iter().filter(|&&other| other == operand).count() == 1;
            let owned =
                |values: &mut [Batch], operand: NodeId| match expiring.contains(&operand.0) && reads_once(operand) {
                    true => std::mem::take(&mut values[operand.0]),
                    false => values[operand.0].clone(),
                };
            values[index] = match &node.primitive {
                Primitive::Input(input) => inputs[*input].clone(),
                Primitive::Known(input, _) => owned(&mut values, *input),
                Primitive::Affine { terms, offset } => {
                    let images = terms.iter().map(|(source, map)| match map.as_diagonal() {
                        Some(scale) => {
                            let mut image = owned(&mut values, *source);
                            scale.multiply(&mut image, lanes);
                            image
                        }
                        None => map.apply(&values[source.0], lanes),
                    });
                    let mut sum = if terms.is_empty() { vec![0.0; node.size() * lanes] } else { total(images) };
                    offset.add_to(&mut sum, lanes);
                    sum
                }
                Primitive::MatrixVector(a, b) => matrix_vector::product(&values[a.0], &values[b.0], lanes),
                Primitive::MatrixProduct(contraction, [a, b]) => contraction.product(&values[a.0], &values[b.0], lanes),
                Primitive::Product(a, b) => {
                    let mut product = owned(&mut values, *a);
                    product.iter_mut().zip(&values[b.0]).for_each(|(a, b)| *a *= b);
                    product
                }
                Primitive::Apply { function, input, .. } => {
                    let mut value = owned(&mut values, *input);
                    function.apply(&mut value);
                    value
                }
                Primitive::Compare(input, test) => {
                    let mut value = owned(&mut values, *input);
                    snap(&self[*input].grids, &mut value, lanes);
                    value.iter_mut().for_each(|x| *x = f64::from(test.holds(*x)));
                    value
                }
            };
            observe(NodeId(index), &values[index]);
            expiring.iter().for_each(|&expired| values[expired] = Vec::new());
        }
        take_all(values, &self.outputs.iter().map(|output| output.0).collect::<Vec<_>>())
    }
}
