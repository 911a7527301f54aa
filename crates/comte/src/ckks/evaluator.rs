//! The evaluator's core: it checks each call, and then defers it or runs its circuit.

use std::sync::Arc;

use comte_ckks::circuit::{Circuit, Op, PreparedCircuit};
use comte_ckks::keys::KeyKind;
use comte_math::Level;
use comte_plan::Buffer;

use super::ciphertext::{Residues, check_fits};
use super::deferred::{Deferred, Expression};
use super::range::Range;
use super::runner::{Runner, Shape};
use super::{Ciphertext, EvaluationKeys, Parameters};
use crate::{Device, Error, ErrorKind, Result};

/// What is known of a result before it is computed.
#[derive(Clone, Copy)]
pub(super) struct Outcome {
    pub length: usize,
    pub range: Range,
}

/// Computes on ciphertexts. It holds no secret key, and any number of threads may share it.
///
/// Operands may be at any levels. An operation that needs more levels than are left bootstraps its operands if there
/// are keys for that, and is otherwise an error.
///
/// Sums, products and rotations are checked at once, and computed when their result is needed. A sum whose terms the
/// caller has not kept is then one operation: its products share a relinearization and a rescaling, and its rotations
/// are hoisted. Only a failure of the device itself can surface at a later call. To time such calls, keep their results
/// and end with [`Device::synchronize`]. Calls on a GPU return as soon as their work is started.
pub struct Evaluator {
    device: Device,
    pub(super) runner: Arc<Runner>,
}

impl Evaluator {
    /// Moves the keys to a device.
    pub fn new(keys: &EvaluationKeys, device: &Device) -> Result<Self> {
        if keys.is_master() {
            let message =
                "master keys serve compiled programs only; give an evaluator the secret key's evaluation_keys";
            return Err(Error::new(ErrorKind::Keys, message));
        }
        let runner = Runner::new(device.backend.clone(), keys.0.upload(&*device.backend)?);
        Ok(Self { device: device.clone(), runner: Arc::new(runner) })
    }

    /// The parameters of its keys.
    pub fn parameters(&self) -> Parameters {
        Parameters(self.runner.keys.parameters().clone())
    }

    pub(super) fn scheme(&self) -> &comte_ckks::Parameters {
        self.runner.keys.parameters()
    }

    /// A result at `level` that will be computed when it is needed. Everything else about the call has been checked.
    pub(super) fn defer(&self, expression: Expression, level: Level, outcome: Outcome) -> Result<Ciphertext> {
        check_fits(self.scheme(), outcome.range, level)?;
        let deferred = Deferred::new(self.runner.clone(), expression, level);
        let may_wait = deferred.may_wait();
        let result = self.result(Residues::deferred(deferred), level, outcome);
        if may_wait {
            self.device.backlog.push(&result)?;
        } else {
            result.compute()?;
        }
        Ok(result)
    }

    /// Runs the operation that `op` makes, at a level. The operand is its first wire.
    pub(super) fn apply(
        &self,
        shape: Shape,
        operand: &Ciphertext,
        level: Level,
        outcome: Outcome,
        op: impl FnOnce(&mut Circuit) -> Op,
    ) -> Result<Ciphertext> {
        self.check_keys(&[operand])?;
        let circuit = self.runner.circuit(shape, std::slice::from_ref(operand), level, |circuit| {
            let op = op(circuit);
            vec![circuit.push(op, level)]
        })?;
        self.run(&circuit, operand, outcome)
    }

    pub(super) fn run(
        &self,
        circuit: &Arc<PreparedCircuit>,
        operand: &Ciphertext,
        outcome: Outcome,
    ) -> Result<Ciphertext> {
        let level = circuit.output_levels().next().expect("an operation has one result");
        check_fits(self.scheme(), outcome.range, level)?;
        let buffer = self.runner.run(circuit, std::slice::from_ref(operand), Vec::new())?.swap_remove(0);
        Ok(self.computed(buffer, level, outcome))
    }

    pub(super) fn computed(&self, buffer: Buffer, level: Level, outcome: Outcome) -> Ciphertext {
        self.result(Residues::on_device(self.runner.backend.clone(), buffer), level, outcome)
    }

    fn result(&self, residues: Residues, level: Level, Outcome { length, range }: Outcome) -> Ciphertext {
        Ciphertext {
            parameters: self.runner.keys.parameters().clone(),
            key_set: self.runner.keys.key_set(),
            level,
            length,
            range,
            residues: Arc::new(residues.into()),
        }
    }

    pub(super) fn check_keys(&self, operands: &[&Ciphertext]) -> Result<()> {
        let ours = self.runner.keys.parameters();
        let matches = |operand: &&Ciphertext| {
            operand.key_set == self.runner.keys.key_set()
                && (Arc::ptr_eq(&operand.parameters, ours) || operand.parameters == *ours)
        };
        if operands.iter().all(matches) { Ok(()) } else { Err(comte_ckks::Error::KeySet("an operand").into()) }
    }

    /// Whether there is a key of this kind for a level.
    pub(super) fn has_key(&self, kind: KeyKind, level: Level) -> bool {
        let window = self.scheme().window(level);
        self.runner.specs.iter().any(|spec| spec.kind == kind && spec.gadget.window().covers(window))
    }

    /// An operand with `depth` levels to spend, bootstrapped if this is the last chance to.
    pub(super) fn with_depth(&self, operand: &Ciphertext, depth: usize) -> Result<Ciphertext> {
        self.check_keys(&[operand])?;
        let mut operand = operand.clone();
        if let Some(floor) = self.scheme().bootstrap_level()
            && (floor..(floor + depth).min(self.scheme().top())).contains(&operand.level)
            && self.bootstrap_slots(&operand).is_some()
        {
            operand = self.bootstrap(&operand)?;
        }
        if operand.level.0 < depth {
            let (levels, remedy) = (
                if depth == 1 { "level" } else { "levels" },
                "use parameters with more depth, or with a bootstrap and its keys",
            );
            let message =
                format!("the operation needs {depth} {levels}, and its operand has {} left; {remedy}", operand.level);
            return Err(Error::new(ErrorKind::Depth, message));
        }
        Ok(operand)
    }
}

impl std::fmt::Debug for Evaluator {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let keys = self.runner.specs.len();
        formatter.debug_struct("Evaluator").field("device", &self.device).field("keys", &keys).finish()
    }
}
