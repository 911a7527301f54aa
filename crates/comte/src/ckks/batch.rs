//! Several deferred results as one circuit, in which those that do not depend on one another share launches.

use std::sync::{Arc, Mutex};

use comte_ckks::circuit::{Circuit, Wire};
use comte_math::Complex;

use super::ciphertext::Residues;
use super::fused::{Formula, FusedSum};
use super::runner::{Runner, Shape};
use super::{Ciphertext, lock};
use crate::Result;

/// Where a sum finds an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Source {
    Input(usize),
    /// An earlier sum of the batch.
    Result(usize),
}

/// One sum of a batch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Member {
    formula: Formula,
    sources: Vec<Source>,
    /// Where its plain values start among the batch's.
    first_argument: usize,
}

/// Sums that will run together.
pub(super) struct Batch {
    pub runner: Arc<Runner>,
    members: Vec<Member>,
    /// Where each member's result goes.
    results: Vec<Arc<Mutex<Residues>>>,
    inputs: Vec<Ciphertext>,
    values: Vec<Arc<[Complex]>>,
}

impl Batch {
    pub fn new(runner: Arc<Runner>) -> Self {
        Self { runner, members: Vec::new(), results: Vec::new(), inputs: Vec::new(), values: Vec::new() }
    }

    pub fn sums(&self) -> usize {
        self.members.len()
    }

    /// Whether it computes this result.
    pub fn contains(&self, result: &Arc<Mutex<Residues>>) -> bool {
        self.results.iter().any(|known| Arc::ptr_eq(known, result))
    }

    /// Adds a sum, each of whose operands is computed or in the batch.
    pub fn push(&mut self, result: Arc<Mutex<Residues>>, sum: FusedSum) {
        let (formula, operands, values) = sum.finish();
        let sources = operands.into_iter().map(|operand| self.source(operand)).collect();
        self.members.push(Member { formula, sources, first_argument: self.values.len() });
        self.values.extend(values);
        self.results.push(result);
    }

    /// Starts the sums on their device. A result that another thread has computed meanwhile stays as it is.
    pub fn run(self) -> Result<()> {
        let Self { runner, members, results, inputs, values } = self;
        let level = members[0].formula.level;
        let members: Arc<[Member]> = members.into();
        let build = |circuit: &mut Circuit| write(&members, &runner, circuit);
        let circuit = runner.circuit(Shape::Sums(members.clone()), &inputs, level, build)?;
        for (result, buffer) in results.iter().zip(runner.run(&circuit, &inputs, values)?) {
            let mut residues = lock(result);
            if residues.deferred.is_some() {
                *residues = Residues::on_device(runner.backend.clone(), buffer);
            }
        }
        Ok(())
    }

    fn source(&mut self, operand: Ciphertext) -> Source {
        if let Some(index) = self.results.iter().position(|known| Arc::ptr_eq(known, &operand.residues)) {
            return Source::Result(index);
        }
        let known = self.inputs.iter().position(|known| Arc::ptr_eq(&known.residues, &operand.residues));
        Source::Input(known.unwrap_or_else(|| {
            self.inputs.push(operand);
            self.inputs.len() - 1
        }))
    }
}

/// Adds the sums to a circuit whose first wires are the inputs, and returns their results.
fn write(members: &[Member], runner: &Runner, circuit: &mut Circuit) -> Vec<Wire> {
    let mut results = Vec::new();
    for Member { formula, sources, first_argument } in members {
        let wire = |source: &Source| match *source {
            Source::Input(index) => Wire(index),
            Source::Result(index) => results[index],
        };
        let operands: Vec<Wire> = sources.iter().map(wire).collect();
        results.push(formula.write(runner, circuit, &operands, *first_argument));
    }
    results
}
