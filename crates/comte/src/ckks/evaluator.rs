//! The evaluator's core: each call runs a circuit of one operation, prepared once for each shape.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use comte_ckks::circuit::{Circuit, Op, PreparedCircuit};
use comte_ckks::keys::{DeviceKeys, KeySpec};
use comte_math::{Complex, Level, Slots};
use lru::LruCache;

use super::ciphertext::{Residues, check_fits};
use super::range::Range;
use super::{Ciphertext, EvaluationKeys, Parameters};
use crate::{Device, Error, ErrorKind, Result};

/// The room for prepared circuits, and what a bootstrap takes of it. Any other takes one.
const CACHE_ROOM: usize = 512;
const BOOTSTRAP_ROOM: usize = 100;

/// All that tells two operations' circuits apart, besides their levels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Shape {
    /// The weight of each operand.
    Sum(Vec<i64>),
    AddPlain(Slots),
    Multiply,
    MultiplyPlain(Slots),
    Rotate(i64),
    Conjugate,
    /// The bits of its interval's ends, then of its coefficients.
    Polynomial(Vec<u64>),
    /// Its period, whether it is real, and the bits of its bound.
    Bootstrap(Slots, bool, u64),
}

/// What is known of a result before it is computed.
#[derive(Clone, Copy)]
pub(super) struct Outcome {
    pub length: usize,
    pub range: Range,
}

/// Computes on ciphertexts. It holds no secret key, and any number of threads may share it.
///
/// Operands may be at any levels. An operation that needs more levels than are left bootstraps its operands if there
/// are keys for that, and is otherwise an error. Calls on a GPU return as soon as their work is started.
pub struct Evaluator {
    pub(super) device: Device,
    pub(super) keys: DeviceKeys,
    /// Shared only so that a matrix can tell its evaluators apart, and whether they are still alive.
    pub(super) specs: Arc<Vec<KeySpec>>,
    cache: Mutex<LruCache<CircuitKey, Arc<PreparedCircuit>>>,
}

#[derive(PartialEq, Eq, Hash)]
struct CircuitKey {
    shape: Shape,
    /// The operands' levels, then the operation's.
    levels: Vec<Level>,
}

impl Evaluator {
    /// Moves the keys to a device.
    pub fn new(keys: &EvaluationKeys, device: &Device) -> Result<Self> {
        if keys.is_master() {
            let message =
                "master keys serve compiled programs only; give an evaluator the secret key's evaluation_keys";
            return Err(Error::new(ErrorKind::Keys, message));
        }
        let keys = keys.0.upload(&*device.backend)?;
        Ok(Self {
            device: device.clone(),
            specs: Arc::new(keys.specs()),
            keys,
            cache: Mutex::new(LruCache::unbounded()),
        })
    }

    /// The parameters of its keys.
    pub fn parameters(&self) -> Parameters {
        Parameters(self.keys.parameters().clone())
    }

    pub(super) fn scheme(&self) -> &comte_ckks::Parameters {
        self.keys.parameters()
    }

    /// Runs the operation that `op` makes, at a level. The operands are its first wires.
    pub(super) fn apply(
        &self,
        shape: Shape,
        operands: &[&Ciphertext],
        level: Level,
        arguments: &[&[Complex]],
        outcome: Outcome,
        op: impl FnOnce(&mut Circuit) -> Op,
    ) -> Result<Ciphertext> {
        self.check_keys(operands)?;
        let levels: Vec<Level> = operands.iter().map(|operand| operand.level).chain([level]).collect();
        let key = CircuitKey { shape, levels };
        let cached = self.cache().get(&key).cloned();
        let circuit = match cached {
            Some(circuit) => circuit,
            None => self.remember(key, self.prepare(operands, level, op)?),
        };
        self.run(&circuit, operands, arguments, outcome)
    }

    pub(super) fn prepare(
        &self,
        operands: &[&Ciphertext],
        level: Level,
        op: impl FnOnce(&mut Circuit) -> Op,
    ) -> Result<Arc<PreparedCircuit>> {
        let mut circuit = Circuit::default();
        operands.iter().for_each(|operand| _ = circuit.push(Op::Input, operand.level));
        let op = op(&mut circuit);
        let output = circuit.push(op, level);
        circuit.outputs.push(output);
        let (parameters, backend) = (self.keys.parameters().clone(), self.device.backend.clone());
        Ok(Arc::new(PreparedCircuit::new(&circuit, parameters, &self.specs, backend, &|_, _| ())?))
    }

    pub(super) fn run(
        &self,
        circuit: &PreparedCircuit,
        operands: &[&Ciphertext],
        arguments: &[&[Complex]],
        outcome: Outcome,
    ) -> Result<Ciphertext> {
        let (Outcome { length, range }, backend) = (outcome, &self.device.backend);
        let level = circuit.output_levels().next().expect("an operation has one result");
        check_fits(self.scheme(), range, level)?;
        let inputs = operands.iter().map(|operand| operand.buffer(backend)).collect::<Result<Vec<_>>>()?;
        let device = circuit.run(&self.keys, &inputs, arguments)?.pop().map(|buffer| (backend.clone(), buffer));
        let residues = Arc::new(Mutex::new(Residues { host: None, device }));
        Ok(Ciphertext {
            parameters: self.keys.parameters().clone(),
            key_set: self.keys.key_set(),
            level,
            length,
            range,
            residues,
        })
    }

    pub(super) fn check_keys(&self, operands: &[&Ciphertext]) -> Result<()> {
        let ours = self.keys.parameters();
        let matches = |operand: &&Ciphertext| {
            operand.key_set == self.keys.key_set()
                && (Arc::ptr_eq(&operand.parameters, ours) || operand.parameters == *ours)
        };
        if operands.iter().all(matches) { Ok(()) } else { Err(comte_ckks::Error::KeySet("an operand").into()) }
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

    fn cache(&self) -> MutexGuard<'_, LruCache<CircuitKey, Arc<PreparedCircuit>>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn remember(&self, key: CircuitKey, circuit: Arc<PreparedCircuit>) -> Arc<PreparedCircuit> {
        let mut cache = self.cache();
        cache.put(key, circuit.clone());
        while cache.iter().map(|(key, _)| key.room()).sum::<usize>() > CACHE_ROOM {
            cache.pop_lru();
        }
        circuit
    }
}

impl CircuitKey {
    fn room(&self) -> usize {
        if matches!(self.shape, Shape::Bootstrap(..)) { BOOTSTRAP_ROOM } else { 1 }
    }
}

impl std::fmt::Debug for Evaluator {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Evaluator").field("device", &self.device).field("keys", &self.specs.len()).finish()
    }
}
