//! What decides a call's plan: its operations, without the identity of its inputs or the values of its vectors.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};

use comte_math::{Level, Slots};

use super::op::whole_bound;
use super::{Circuit, Identity, Matrix, Node, Op, Plain, Split, Wire};

/// Calls with equal signatures can run one plan.
#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct Signature(Vec<Token>);

/// One fact about a call. Wires, vectors and matrices are numbered in order of their first appearance.
#[derive(PartialEq, Eq, Hash)]
enum Token {
    ExpandOnUse,
    /// Starts a node.
    Node(Discriminant<Op>, Level),
    /// The node's result leaves the call.
    Output,
    Wire(usize, Level),
    /// A weight, a rotation, a count or a flag.
    Integer(i64),
    /// A constant or an argument.
    Fixed(Identity),
    Vector(usize, Slots),
    /// Its diagonals follow, unless it has appeared before.
    Matrix(usize, Split),
    Offset,
}

/// A call's signature, and what it leaves out.
#[derive(Default)]
pub(super) struct Description<'a> {
    pub signature: Signature,
    /// The wires that it reads and does not compute, each once.
    pub inputs: Vec<Wire>,
    /// Its plain vectors, each once.
    pub vectors: Vec<&'a Plain>,
}

/// Describes the call that computes `nodes` and returns `outputs`. Both are in ascending order.
pub(super) fn describe<'a>(
    circuit: &'a Circuit,
    levels: &[Level],
    nodes: &[Wire],
    outputs: &[Wire],
) -> Description<'a> {
    let mut writer = Writer::default();
    if circuit.expanded_on_use.contains(&circuit.node(nodes[0]).section) {
        writer.push(Token::ExpandOnUse);
    }
    for &wire in nodes {
        writer.node(circuit.node(wire), levels);
        writer.wires.insert(wire, writer.wires.len());
        if outputs.binary_search(&wire).is_ok() {
            writer.push(Token::Output);
        }
    }
    writer.description
}

#[derive(Default)]
struct Writer<'a> {
    description: Description<'a>,
    wires: HashMap<Wire, usize>,
    vectors: HashMap<Identity, usize>,
    matrices: HashMap<*const Matrix, usize>,
}

impl<'a> Writer<'a> {
    fn push(&mut self, token: Token) {
        self.description.signature.0.push(token);
    }

    fn integers(&mut self, integers: impl IntoIterator<Item = i64>) {
        self.description.signature.0.extend(integers.into_iter().map(Token::Integer));
    }

    fn node(&mut self, node: &'a Node, levels: &[Level]) {
        let op = &node.op;
        self.push(Token::Node(discriminant(op), node.level));
        op.operands().into_iter().for_each(|wire| self.wire(wire, levels[wire.0]));
        match op {
            Op::Input | Op::Conjugate { .. } | Op::TimesI { .. } | Op::Linear { .. } | Op::LinearSum(_) => {}
            Op::Add { terms, .. } => self.integers(terms.iter().map(|term| term.0)),
            Op::Rotate { steps, .. } => self.integers(steps.iter().copied()),
            Op::Multiply { products, .. } => self.integers(products.iter().map(|product| product.0)),
            Op::Polynomial { coefficients, .. } => {
                self.integers(coefficients.iter().map(|coefficient| coefficient.is_some().into()));
            }
            Op::Power { exponent, depth, .. } => self.integers([*exponent as i64, *depth as i64]),
            Op::Bootstrap { slots, real, bound, .. } => {
                self.integers([slots.log().into(), whole_bound(*bound) as i64, (*real).into()]);
            }
            Op::Refresh { slots, bound, .. } => self.integers([slots.log().into(), whole_bound(*bound) as i64]),
        }
        op.matrix_terms().into_iter().for_each(|(_, matrix)| self.matrix(matrix));
        if op.offset().is_some() {
            self.push(Token::Offset);
        }
        op.plains().into_iter().for_each(|plain| self.plain(plain));
    }

    fn wire(&mut self, wire: Wire, level: Level) {
        let next = self.wires.len();
        let number = *self.wires.entry(wire).or_insert(next);
        if number == next {
            self.description.inputs.push(wire);
        }
        self.push(Token::Wire(number, level));
    }

    fn plain(&mut self, plain: &'a Plain) {
        let Plain::Vector(vector) = plain else { return self.push(Token::Fixed(plain.identity())) };
        let next = self.vectors.len();
        let number = *self.vectors.entry(plain.identity()).or_insert(next);
        if number == next {
            self.description.vectors.push(plain);
        }
        self.push(Token::Vector(number, vector.slots()));
    }

    fn matrix(&mut self, matrix: &'a Matrix) {
        let next = self.matrices.len();
        let number = *self.matrices.entry(matrix).or_insert(next);
        self.push(Token::Matrix(number, matrix.split));
        if number == next {
            for (rotation, plain) in &matrix.diagonals {
                self.push(Token::Integer(*rotation));
                self.plain(plain);
            }
        }
    }
}
