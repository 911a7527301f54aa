//! The operations that a graph records.

use std::fmt;
use std::sync::Arc;

use crate::{Array, Convolution, Function, Interval, Sliding, SparseMatrix, View};

/// A tensor of a [`Graph`](crate::Graph): the result of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub(crate) usize);

impl Value {
    /// The place of its node in the graph.
    pub fn index(self) -> usize {
        self.0
    }
}

/// The part of the user's model that a node belongs to. It displays as messages name it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Label {
    /// None was given.
    #[default]
    Unnamed,
    /// The user's own text, which messages quote.
    Name(Arc<str>),
    /// An importer's phrase, such as `Conv "layer1"`, in which the model's text is quoted already.
    Phrase(Arc<str>),
}

impl Label {
    /// The text without further quotes.
    pub fn text(&self) -> &str {
        match self {
            Self::Unnamed => "",
            Self::Name(text) | Self::Phrase(text) => text,
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "{name:?}"),
            _ => f.write_str(self.text()),
        }
    }
}

/// What a reduction makes of the elements along its axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Reduction {
    Sum,
    Max,
    /// The population variance.
    Variance,
}

/// A relation between two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Comparison {
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
}

impl Comparison {
    /// Whether it holds of `a` and `b`, in that order.
    pub fn holds(self, a: f64, b: f64) -> bool {
        match self {
            Self::Less => a < b,
            Self::LessOrEqual => a <= b,
            Self::Greater => a > b,
            Self::GreaterOrEqual => a >= b,
            Self::Equal => a == b,
            Self::NotEqual => a != b,
        }
    }
}

/// An operation. The operands of an element-wise one broadcast to its node's shape, and some may be constants.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Op {
    /// The graph's input with this index.
    Input(usize),
    Constant(Array),
    View {
        input: Value,
        view: View,
    },
    Concatenate {
        parts: Vec<Value>,
        axis: usize,
    },
    /// A sum of tensors, each with a factor.
    Combine(Vec<(f64, Value)>),
    Multiply(Value, Value),
    Apply {
        function: Function,
        input: Value,
    },
    /// `[.., m, k]` times `[.., k, n]`. The leading axes broadcast.
    MatrixProduct(Value, Value),
    /// A plain matrix times each vector along the last axis.
    SparseProduct {
        input: Value,
        matrix: Arc<SparseMatrix>,
    },
    Convolve {
        input: Value,
        convolution: Arc<Convolution>,
    },
    /// The largest element of each window over the last two axes. Padding is ignored.
    MaxPool {
        input: Value,
        y: Sliding,
        x: Sliding,
    },
    /// The axes, which ascend, are left with length 1.
    Reduce {
        reduction: Reduction,
        input: Value,
        axes: Vec<usize>,
    },
    CumulativeSum {
        input: Value,
        axis: usize,
    },
    Softmax {
        input: Value,
        axis: usize,
        logarithm: bool,
    },
    Sort {
        input: Value,
        axis: usize,
    },
    /// 1 where the comparison holds, and 0 elsewhere.
    Compare {
        comparison: Comparison,
        operands: [Value; 2],
    },
    /// The larger or the smaller of each pair.
    Extreme {
        operands: [Value; 2],
        largest: bool,
    },
    /// `chosen` where `condition` is 1, and `otherwise` where it is 0.
    Select {
        condition: Value,
        chosen: Value,
        otherwise: Value,
    },
    /// The input, whose elements the user promises to be within `bounds`.
    Assume {
        input: Value,
        bounds: Interval,
    },
}

impl Op {
    /// The tensors that it reads, with repeats.
    pub fn operands(&self) -> Vec<Value> {
        match self {
            Self::Input(_) | Self::Constant(_) => Vec::new(),
            Self::Concatenate { parts, .. } => parts.clone(),
            Self::Combine(terms) => terms.iter().map(|&(_, value)| value).collect(),
            Self::Multiply(a, b) | Self::MatrixProduct(a, b) => vec![*a, *b],
            Self::Compare { operands, .. } | Self::Extreme { operands, .. } => operands.to_vec(),
            Self::Select { condition, chosen, otherwise } => vec![*condition, *chosen, *otherwise],
            Self::View { input, .. }
            | Self::Apply { input, .. }
            | Self::SparseProduct { input, .. }
            | Self::Convolve { input, .. }
            | Self::MaxPool { input, .. }
            | Self::Reduce { input, .. }
            | Self::CumulativeSum { input, .. }
            | Self::Softmax { input, .. }
            | Self::Sort { input, .. }
            | Self::Assume { input, .. } => vec![*input],
        }
    }

    /// The same, in the same order, to replace them.
    pub(crate) fn operands_mut(&mut self) -> Vec<&mut Value> {
        match self {
            Self::Input(_) | Self::Constant(_) => Vec::new(),
            Self::Concatenate { parts, .. } => parts.iter_mut().collect(),
            Self::Combine(terms) => terms.iter_mut().map(|(_, value)| value).collect(),
            Self::Multiply(a, b) | Self::MatrixProduct(a, b) => vec![a, b],
            Self::Compare { operands, .. } | Self::Extreme { operands, .. } => operands.iter_mut().collect(),
            Self::Select { condition, chosen, otherwise } => vec![condition, chosen, otherwise],
            Self::View { input, .. }
            | Self::Apply { input, .. }
            | Self::SparseProduct { input, .. }
            | Self::Convolve { input, .. }
            | Self::MaxPool { input, .. }
            | Self::Reduce { input, .. }
            | Self::CumulativeSum { input, .. }
            | Self::Softmax { input, .. }
            | Self::Sort { input, .. }
            | Self::Assume { input, .. } => vec![input],
        }
    }
}

/// An operation with the shape of its result.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Node {
    pub op: Op,
    pub shape: Vec<usize>,
    pub label: Label,
}
