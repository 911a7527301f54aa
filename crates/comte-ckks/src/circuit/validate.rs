//! Checks a circuit against its parameters.

use std::collections::HashSet;

use comte_math::Level;

use super::{Circuit, MAX_DEGREE, Matrix, Node, Op, Plain};
use crate::{Error, Parameters, Result};

/// The largest rotation of a diagonal.
const MAX_ROTATION: u64 = 1 << 17;

/// The largest constant, so that it stays a finite float at any scale.
const MAX_CONSTANT: f64 = 1e200;

/// Nothing, or what is wrong with a node.
type Check = std::result::Result<(), &'static str>;

fn require(holds: bool, fault: &'static str) -> Check {
    if holds { Ok(()) } else { Err(fault) }
}

struct Validator<'a> {
    parameters: &'a Parameters,
    bootstrap_bound: f64,
    /// The level of each wire so far.
    levels: Vec<Level>,
    checked_matrices: HashSet<*const Matrix>,
}

impl Circuit {
    /// Checks it against the parameters and returns the level of each wire.
    pub fn validate(&self, parameters: &Parameters) -> Result<Vec<Level>> {
        let mut validator = Validator {
            parameters,
            bootstrap_bound: parameters.bootstrap_bound(),
            levels: Vec::with_capacity(self.nodes.len()),
            checked_matrices: HashSet::new(),
        };
        for (index, node) in self.nodes.iter().enumerate() {
            if let Err(fault) = validator.node(node) {
                return Err(Error::Circuit(format!("operation {index} at level {} {fault}", node.level)));
            }
            validator.levels.push(node.result_level(parameters));
        }
        match self.outputs.iter().find(|wire| wire.0 >= self.nodes.len()) {
            Some(wire) => Err(Error::Circuit(format!("its output {} does not exist", wire.0))),
            None => Ok(validator.levels),
        }
    }
}

impl Validator<'_> {
    fn node(&mut self, node: &Node) -> Check {
        let Node { op, level, step, .. } = node;
        let operands = op.operands();
        require(*level <= self.parameters.top(), "is above the top level")?;
        require(level.0 >= op.depth(), "needs more levels than are left")?;
        require(matches!(op, Op::Input) || !operands.is_empty(), "has no operand")?;
        require(
            operands.iter().all(|wire| wire < step && self.levels.get(wire.0) >= Some(level)),
            "reads a later or a lower wire",
        )?;
        op.plains().into_iter().try_for_each(|plain| self.plain(plain))?;
        op.matrix_terms().into_iter().try_for_each(|(_, matrix)| self.matrix(matrix))?;
        match op {
            Op::Rotate { steps, .. } => require(!steps.is_empty(), "has no step"),
            Op::Polynomial { coefficients, .. } => require(
                coefficients.len() <= MAX_DEGREE + 1
                    && !coefficients.iter().flatten().any(|plain| matches!(plain, Plain::Argument { .. })),
                "is a polynomial of too high a degree, or of arguments",
            ),
            Op::Power { exponent, depth, .. } => require(
                exponent.is_power_of_two() && (exponent.ilog2() as usize) < *depth,
                "is a power that its polynomial does not form, or that has no level to reach its scale",
            ),
            Op::Bootstrap { slots, bound, .. } | Op::Refresh { slots, bound, .. } => require(
                self.parameters.bootstrap_level() == Some(*level)
                    && *slots <= self.parameters.slots()
                    && (0.0..=self.bootstrap_bound).contains(bound),
                "is a bootstrap at a level, slot count or bound that the parameters do not allow",
            ),
            _ => Ok(()),
        }
    }

    fn plain(&self, plain: &Plain) -> Check {
        match plain {
            Plain::Constant(value) => require(value.abs() <= MAX_CONSTANT, "has a constant that is not finite"),
            _ => require(plain.slots() <= self.parameters.slots(), "has a vector longer than the slots"),
        }
    }

    fn matrix(&mut self, matrix: &Matrix) -> Check {
        if !self.checked_matrices.insert(matrix) {
            return Ok(());
        }
        matrix.diagonals.iter().try_for_each(|(rotation, plain)| {
            self.plain(plain)?;
            require(rotation.unsigned_abs() <= MAX_ROTATION, "rotates too far")
        })
    }
}
