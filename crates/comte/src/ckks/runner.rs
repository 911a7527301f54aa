//! Runs circuits with one set of keys on one device, and keeps those that were used lately.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use comte_ckks::circuit::{Circuit, EncodedArguments, Op, PreparedCircuit, Wire};
use comte_ckks::keys::{DeviceKeys, KeySpec};
use comte_math::{Complex, Level, Slots};
use comte_plan::{Backend, Buffer};
use lru::LruCache;

use super::batch::Member;
use super::rotation::RotationKeys;
use super::{Ciphertext, lock};
use crate::Result;

/// The room for prepared circuits, and what a bootstrap takes of it. Any other takes one for each result.
const CACHE_ROOM: usize = 512;
const BOOTSTRAP_ROOM: usize = 100;

/// The most sets of plain values that stay encoded on the device, and the most bytes that they take there.
const KEPT_ENCODINGS: usize = 64;
const KEPT_BYTES: u64 = 64 << 20;

/// All that tells two operations' circuits apart, besides their levels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Shape {
    Sums(Arc<[Member]>),
    Conjugate,
    /// The bits of its interval's ends, then of its coefficients.
    Polynomial(Vec<u64>),
    /// Its period, whether it is real, and the bits of its bound.
    Bootstrap(Slots, bool, u64),
}

#[derive(PartialEq, Eq, Hash)]
struct CircuitKey {
    shape: Shape,
    /// The operands' levels, then the operation's.
    levels: Vec<Level>,
}

impl CircuitKey {
    fn room(&self) -> usize {
        match &self.shape {
            Shape::Bootstrap(..) => BOOTSTRAP_ROOM,
            Shape::Sums(members) => members.len(),
            _ => 1,
        }
    }
}

/// Plain values, and their encoding for one circuit.
struct Encoding {
    circuit: Arc<PreparedCircuit>,
    values: Vec<Arc<[Complex]>>,
    encoded: EncodedArguments,
}

/// What an evaluator shares with the results that it has deferred.
pub(super) struct Runner {
    pub backend: Arc<dyn Backend>,
    pub keys: DeviceKeys,
    pub specs: Vec<KeySpec>,
    pub rotations: RotationKeys,
    circuits: Mutex<LruCache<CircuitKey, Arc<PreparedCircuit>>>,
    /// The latest first.
    encodings: Mutex<VecDeque<Encoding>>,
}

impl Runner {
    pub fn new(backend: Arc<dyn Backend>, keys: DeviceKeys) -> Self {
        let specs = keys.specs();
        let rotations = RotationKeys::new(keys.parameters(), &specs);
        Self {
            backend,
            keys,
            specs,
            rotations,
            circuits: Mutex::new(LruCache::unbounded()),
            encodings: Mutex::default(),
        }
    }

    /// The circuit of a shape at a level, which `build` makes unless it is kept.
    pub fn circuit(
        &self,
        shape: Shape,
        operands: &[Ciphertext],
        level: Level,
        build: impl FnOnce(&mut Circuit) -> Vec<Wire>,
    ) -> Result<Arc<PreparedCircuit>> {
        self.kept(shape, operands, level, || self.prepare(operands, build))
    }

    /// The circuit that applies an operation on the first wire to each of some operands at one level, side by side.
    pub fn circuit_for_each(
        &self,
        shape: Shape,
        operands: &[Ciphertext],
        level: Level,
        op: Op,
    ) -> Result<Arc<PreparedCircuit>> {
        let (first, build) = (&operands[..1], |circuit: &mut Circuit| vec![circuit.push(op.clone(), level)]);
        let single = self.circuit(shape.clone(), first, level, build)?;
        let Some(copies) = NonZeroUsize::new(operands.len()).filter(|copies| copies.get() > 1) else {
            return Ok(single);
        };
        let widen = || Ok(Arc::new(single.widened(&written(first, build), &self.specs, copies)?));
        self.kept(shape, operands, level, widen)
    }

    fn kept(
        &self,
        shape: Shape,
        operands: &[Ciphertext],
        level: Level,
        prepare: impl FnOnce() -> Result<Arc<PreparedCircuit>>,
    ) -> Result<Arc<PreparedCircuit>> {
        let levels = operands.iter().map(|operand| operand.level).chain([level]).collect();
        let key = CircuitKey { shape, levels };
        if let Some(circuit) = lock(&self.circuits).get(&key) {
            return Ok(circuit.clone());
        }
        let circuit = prepare()?;
        let mut circuits = lock(&self.circuits);
        circuits.put(key, circuit.clone());
        while circuits.iter().map(|(key, _)| key.room()).sum::<usize>() > CACHE_ROOM {
            circuits.pop_lru();
        }
        Ok(circuit)
    }

    /// Prepares a circuit whose first wires are the operands. `build` adds the others, and returns the results'.
    pub fn prepare(
        &self,
        operands: &[Ciphertext],
        build: impl FnOnce(&mut Circuit) -> Vec<Wire>,
    ) -> Result<Arc<PreparedCircuit>> {
        let circuit = written(operands, build);
        let parameters = self.keys.parameters().clone();
        Ok(Arc::new(PreparedCircuit::new(&circuit, parameters, &self.specs, self.backend.clone(), &|_, _| ())?))
    }

    /// Starts a circuit, and returns its results.
    pub fn run(
        &self,
        circuit: &Arc<PreparedCircuit>,
        operands: &[Ciphertext],
        values: Vec<Arc<[Complex]>>,
    ) -> Result<Vec<Buffer>> {
        let inputs = operands.iter().map(|operand| operand.buffer(&self.backend)).collect::<Result<Vec<_>>>()?;
        let arguments = if values.is_empty() { EncodedArguments::default() } else { self.encode(circuit, values)? };
        Ok(circuit.run_encoded(&self.keys, &inputs, &arguments)?)
    }

    /// A loop usually meets the same weights again, and encoding them takes longer than a GPU takes to use them.
    fn encode(&self, circuit: &Arc<PreparedCircuit>, values: Vec<Arc<[Complex]>>) -> Result<EncodedArguments> {
        let kept = {
            let mut encodings = lock(&self.encodings);
            let index = encodings.iter().position(|kept| Arc::ptr_eq(&kept.circuit, circuit) && kept.values == values);
            index.and_then(|index| encodings.remove(index))
        };
        let encoded = match kept {
            Some(kept) => kept.encoded,
            None => circuit.encode(&values.iter().map(|values| &**values).collect::<Vec<_>>())?,
        };
        let mut encodings = lock(&self.encodings);
        encodings.push_front(Encoding { circuit: circuit.clone(), values, encoded: encoded.clone() });
        while encodings.len() > KEPT_ENCODINGS
            || encodings.iter().map(|kept| kept.encoded.bytes()).sum::<u64>() > KEPT_BYTES
        {
            encodings.pop_back();
        }
        Ok(encoded)
    }
}

fn written(operands: &[Ciphertext], build: impl FnOnce(&mut Circuit) -> Vec<Wire>) -> Circuit {
    let mut circuit = Circuit::default();
    operands.iter().for_each(|operand| _ = circuit.push(Op::Input, operand.level));
    circuit.outputs = build(&mut circuit);
    circuit
}
