//! Circuits: ciphertext operations with their levels decided. Scales never show, as each level has its own.
//!
//! A circuit runs as a sequence of *calls*. Calls whose operations are equal but for their inputs and the values of
//! their plain vectors share a *function*, which is planned once.

mod constants;
mod function;
mod keys;
mod lower;
mod matrix;
mod op;
mod partition;
mod plain;
mod prepared;
mod requirements;
mod signature;
mod validate;

use std::collections::BTreeSet;

use comte_math::{Level, Slots};
pub use matrix::{Matrix, Split};
pub use op::{LinearSum, MAX_DEGREE, Op, Refresh, Wire};
pub(crate) use plain::Identity;
pub use plain::{Plain, SlotVector};
pub use prepared::{EncodedArguments, PreparedCircuit};
pub use requirements::{CallCost, Requirements};

use crate::Parameters;
use crate::keys::selection::Sharing;

/// The nodes between two cuts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Section(usize);

/// An operation, and the level at which it consumes its operands. Those that are higher are lowered to it: at no cost
/// for a plain product, a matrix, a polynomial or a bootstrap where the levels' primes are nested, and otherwise by
/// one rescaling.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Node {
    pub op: Op,
    pub level: Level,
    /// What [`Circuit::set_tag`] had last set.
    pub tag: usize,
    /// The first of the nodes that were pushed with it, as one step.
    step: Wire,
    section: Section,
}

impl Node {
    /// The level of its result.
    pub fn result_level(&self, parameters: &Parameters) -> Level {
        match self.op {
            Op::Bootstrap { .. } | Op::Refresh { .. } => parameters.top(),
            _ => Level(self.level.0.saturating_sub(self.op.depth())),
        }
    }
}

/// Operations, each after those whose results it reads.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Circuit {
    pub nodes: Vec<Node>,
    pub outputs: Vec<Wire>,
    /// The tag and the section of the next node.
    tag: usize,
    section: Section,
    expanded_on_use: BTreeSet<Section>,
    key_sharing: Sharing,
}

impl Circuit {
    /// Appends a node and returns its result.
    pub fn push(&mut self, op: Op, level: Level) -> Wire {
        self.push_step([op], level)[0]
    }

    /// Appends a linear step, and returns each sum's result, one level lower.
    ///
    /// Each input is raised once, and each of its baby steps serves all the sums. The step is a function of its own,
    /// or several if one would need too much work space.
    pub fn push_linear(&mut self, sums: Vec<LinearSum>, level: Level) -> Vec<Wire> {
        self.push_step(sums.into_iter().map(Op::LinearSum), level)
    }

    /// Appends bootstraps of real vectors of period `slots` within `bound`, which is rounded up to an integer, and
    /// returns each one's result, at the top level.
    ///
    /// If they fill the slots, two share a bootstrap, as its real and imaginary parts. That takes a conjugation key at
    /// `level`. Bootstraps run two at a time, in functions of their own.
    pub fn push_bootstraps(&mut self, inputs: Vec<Refresh>, slots: Slots, bound: f64, level: Level) -> Vec<Wire> {
        self.push_step(inputs.into_iter().map(|refresh| Op::Refresh { refresh, slots, bound }), level)
    }

    /// Appends a polynomial, and returns its result and `T_exponent(input)`, which its evaluation forms anyway.
    ///
    /// The exponent is a power of two, at most the degree. That power goes to the level `to`, which must be below the one
    /// at which it is formed.
    pub fn push_polynomial_and_power(
        &mut self,
        input: Wire,
        coefficients: Vec<Option<Plain>>,
        level: Level,
        exponent: usize,
        to: Level,
    ) -> [Wire; 2] {
        let power = Op::Power { input, exponent, depth: level.0.saturating_sub(to.0) };
        let wires = self.push_step([Op::Polynomial { input, coefficients }, power], level);
        [wires[0], wires[1]]
    }

    /// Appends a rotation of one wire by each of `steps`, none of which is a multiple of the slots. They are a function of
    /// their own, which raises the wire once.
    pub fn push_rotations(&mut self, input: Wire, steps: impl IntoIterator<Item = i64>, level: Level) -> Vec<Wire> {
        self.push_alone(steps.into_iter().map(|step| Op::Rotate { input, steps: vec![step] }), level)
    }

    /// The same for several wires, which share launches. Returns, for each step, the rotation of each wire.
    pub fn push_rotations_of_each(&mut self, inputs: &[Wire], steps: &[i64], level: Level) -> Vec<Vec<Wire>> {
        let mut rotations = vec![Vec::new(); steps.len()];
        self.cut();
        for &input in inputs {
            let own = self.push_step(steps.iter().map(|&step| Op::Rotate { input, steps: vec![step] }), level);
            rotations.iter_mut().zip(own).for_each(|(rotations, wire)| rotations.push(wire));
        }
        self.cut();
        rotations
    }

    /// Appends, for each row, the sum of its products with `column`, and returns their results, one level lower. They are a
    /// function of their own, which reads the column once.
    pub fn push_inner_products(&mut self, rows: &[&[Wire]], column: &[Wire], level: Level) -> Vec<Wire> {
        let sums = rows.iter().map(|row| {
            let products = row.iter().zip(column).map(|(&a, &b)| (1, a, b)).collect();
            Op::Multiply { products, scaled: Vec::new(), offset: None }
        });
        self.push_alone(sums, level)
    }

    /// Ends the current function. Nodes of one function share launches, and equal functions share a plan.
    pub fn cut(&mut self) {
        self.section.0 += 1;
    }

    /// Stores the long plain vectors of all nodes between the last cut and the next as coefficients, which the device
    /// expands whenever it uses them. That trades time for memory, and changes no residue.
    ///
    /// See [`SlotVector::magnitude`] for the size of the compact form. A bootstrap's own diagonals are never compact.
    pub fn expand_on_use(&mut self) {
        self.expanded_on_use.insert(self.section);
    }

    /// Lets levels share each rotation key at least this readily.
    pub fn share_keys(&mut self, sharing: Sharing) {
        self.key_sharing = self.key_sharing.max(sharing);
    }

    /// Sets the tag of the nodes that follow. A call's cost is reported under the tag of its first node.
    pub fn set_tag(&mut self, tag: usize) {
        self.tag = tag;
    }

    fn push_alone(&mut self, ops: impl IntoIterator<Item = Op>, level: Level) -> Vec<Wire> {
        self.cut();
        let wires = self.push_step(ops, level);
        self.cut();
        wires
    }

    fn push_step(&mut self, ops: impl IntoIterator<Item = Op>, level: Level) -> Vec<Wire> {
        let step = Wire(self.nodes.len());
        self.nodes.extend(ops.into_iter().map(|op| Node { op, level, tag: self.tag, step, section: self.section }));
        (step.0..self.nodes.len()).map(Wire).collect()
    }

    fn node(&self, wire: Wire) -> &Node {
        &self.nodes[wire.0]
    }
}
