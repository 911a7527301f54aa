//! A circuit on a device: its plans prepared and its plain values encoded, ready for any key set.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use comte_math::{Complex, Level};
use comte_plan::{Backend, Buffer, Executable};

use super::lower::{Call, Outline};
use super::{Circuit, Op, Wire};
use crate::build::{Binding, Constants};
use crate::keys::{DeviceKeys, KeySpec, check_memory};
use crate::{Error, Parameters, Result};

/// The most segments prepared at once, which bounds the host memory that their encodings take.
const PARALLEL_SEGMENTS: usize = 8;

struct Segment {
    executable: Box<dyn Executable>,
    bindings: Vec<Binding>,
    constants: Option<Buffer>,
    arguments: Constants,
}

/// A circuit that is ready to run.
pub struct PreparedCircuit {
    parameters: Arc<Parameters>,
    backend: Arc<dyn Backend>,
    segments: Vec<Segment>,
    calls: Vec<Call>,
    levels: Vec<Level>,
    /// For each wire, the last call that reads it.
    last_call: Vec<usize>,
    inputs: Vec<Wire>,
    outputs: Vec<Wire>,
    /// How many sets of inputs it takes at once.
    copies: usize,
}

impl PreparedCircuit {
    /// Prepares a circuit for key sets that hold `keys`. `progress` is told the segments done and their total.
    pub fn new(
        circuit: &Circuit,
        parameters: Arc<Parameters>,
        keys: &[KeySpec],
        backend: Arc<dyn Backend>,
        progress: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Self> {
        keys.iter().try_for_each(|key| key.validate(&parameters))?;
        Self::prepare(circuit, parameters, keys, backend, None, progress)
    }

    /// The same circuit and keys for `copies` sets of inputs at once, which has more throughput on a GPU. It shares
    /// this one's encoded values. Its inputs and outputs come set after set.
    pub fn widened(&self, circuit: &Circuit, keys: &[KeySpec], copies: NonZeroUsize) -> Result<Self> {
        Self::prepare(
            circuit,
            self.parameters.clone(),
            keys,
            self.backend.clone(),
            Some((self, copies.get())),
            &|_, _| (),
        )
    }

    fn prepare(
        circuit: &Circuit,
        parameters: Arc<Parameters>,
        keys: &[KeySpec],
        backend: Arc<dyn Backend>,
        widening: Option<(&Self, usize)>,
        progress: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Self> {
        let copies = widening.map_or(1, |(_, copies)| copies);
        let outline = Outline::new(circuit, &parameters)?;
        let (total, done) = (outline.segments.len(), AtomicUsize::new(0));
        let segments = in_parallel(total, |index| {
            let mut built = outline.build(index, keys)?;
            let mut constants = None;
            if let Some((narrow, _)) = widening {
                built.plan = built.plan.replicate(copies, |buffer| built.bindings[buffer] == Binding::Ciphertext);
                constants = narrow.segments.get(index).and_then(|segment| segment.constants.clone());
            } else if built.constants.words() > 0 {
                check_memory(&*backend, 4 * built.constants.words() as u64)?;
                constants = Some(backend.upload(built.constants.encode(&parameters, &[])?)?);
            }
            let executable = backend.prepare(built.plan)?;
            progress(done.fetch_add(1, Ordering::Relaxed) + 1, total);
            Ok(Segment { executable, bindings: built.bindings, constants, arguments: built.arguments })
        })?;
        let Outline { calls, levels, .. } = outline;
        let mut last_call = vec![0; levels.len()];
        for (index, call) in calls.iter().enumerate() {
            call.inputs.iter().for_each(|wire| last_call[wire.0] = index);
        }
        circuit.outputs.iter().for_each(|wire| last_call[wire.0] = usize::MAX);
        let inputs =
            (0..levels.len()).filter(|&index| matches!(circuit.nodes[index].op, Op::Input)).map(Wire).collect();
        Ok(Self {
            parameters,
            backend,
            segments,
            calls,
            levels,
            last_call,
            inputs,
            outputs: circuit.outputs.clone(),
            copies,
        })
    }

    /// The level of each input.
    pub fn input_levels(&self) -> impl ExactSizeIterator<Item = Level> {
        self.inputs.iter().map(|wire| self.levels[wire.0])
    }

    /// The level of each output.
    pub fn output_levels(&self) -> impl ExactSizeIterator<Item = Level> {
        self.outputs.iter().map(|wire| self.levels[wire.0])
    }

    /// Starts the circuit on ciphertexts of the keys' set, at [`Self::input_levels`], and returns its outputs.
    pub fn run(&self, keys: &DeviceKeys, inputs: &[Buffer], arguments: &[&[Complex]]) -> Result<Vec<Buffer>> {
        self.run_watched(keys, inputs, arguments, &mut |_, _| Ok(()))
    }

    /// The same, telling `watch` the calls started and their total. An error from it stops the run.
    pub fn run_watched<E: From<Error>>(
        &self,
        keys: &DeviceKeys,
        inputs: &[Buffer],
        arguments: &[&[Complex]],
        watch: &mut dyn FnMut(usize, usize) -> std::result::Result<(), E>,
    ) -> std::result::Result<Vec<Buffer>, E> {
        if !Arc::ptr_eq(keys.parameters(), &self.parameters) && keys.parameters() != &self.parameters {
            return Err(Error::Parameters("the keys were made for other parameters than the program's".into()).into());
        }
        let words: Vec<usize> = self.input_levels().map(|level| self.parameters.ciphertext_words(level)).collect();
        if !inputs.iter().map(Buffer::words).eq(words.repeat(self.copies)) {
            let count = self.copies * self.inputs.len();
            return Err(Error::Circuit(format!("it takes {count} ciphertexts, each at its own level")).into());
        }
        let mut sets: Vec<Wires> = vec![vec![None; self.levels.len()]; self.copies];
        assign(&mut sets, &self.inputs, inputs.iter().cloned());
        for (index, call) in self.calls.iter().enumerate() {
            let results = self.call(call, keys, &sets, arguments)?;
            assign(&mut sets, &call.outputs, results);
            for wire in call.inputs.iter().filter(|wire| self.last_call[wire.0] == index) {
                sets.iter_mut().for_each(|wires| wires[wire.0] = None);
            }
            watch(index + 1, self.calls.len())?;
        }
        Ok(sets.iter().flat_map(|wires| self.outputs.iter().filter_map(|wire| wires[wire.0].clone())).collect())
    }

    fn call(&self, call: &Call, keys: &DeviceKeys, sets: &[Wires], arguments: &[&[Complex]]) -> Result<Vec<Buffer>> {
        let segment = &self.segments[call.segment];
        let mut encoded = None;
        if segment.arguments.words() > 0 {
            encoded = Some(self.backend.upload(segment.arguments.encode(&self.parameters, arguments)?)?);
        }
        let mut ciphertexts =
            sets.iter().flat_map(|wires| call.inputs.iter().filter_map(|wire| wires[wire.0].as_ref()));
        let mut buffers = Vec::with_capacity(segment.bindings.len());
        for binding in &segment.bindings {
            buffers.extend(match binding {
                Binding::Ciphertext => ciphertexts.next(),
                Binding::Constants => segment.constants.as_ref(),
                Binding::Arguments => encoded.as_ref(),
                Binding::Key(spec) => Some(keys.buffer(spec).ok_or_else(|| Error::MissingKey {
                    key: spec.kind.describe(self.parameters.log_degree()),
                    level: self.levels[call.inputs[0].0],
                })?),
            });
        }
        buffers.extend(ciphertexts);
        Ok(segment.executable.run(&buffers)?)
    }
}

/// The ciphertexts that are alive, by wire.
type Wires = Vec<Option<Buffer>>;

/// Gives buffers to the same wires of each set in turn.
fn assign(sets: &mut [Wires], wires: &[Wire], buffers: impl IntoIterator<Item = Buffer>) {
    let mut buffers = buffers.into_iter();
    for set in sets {
        wires.iter().for_each(|wire| set[wire.0] = buffers.next());
    }
}

/// Runs `count` jobs on plain threads: a job blocks while its kernels compile, which would starve a shared pool.
fn in_parallel<T: Send>(count: usize, job: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let indices =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&index| index < count);
        let results: Result<Vec<_>> = indices.map(|index| Ok((index, job(index)?))).collect();
        results.inspect_err(|_| next.store(count, Ordering::Relaxed))
    };
    let mut results = std::thread::scope(|scope| {
        let threads = count.min(rayon::current_num_threads()).min(PARALLEL_SEGMENTS);
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let mut results = work()?;
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok::<_, Error>(results)
    })?;
    results.sort_by_key(|result| result.0);
    Ok(results.into_iter().map(|result| result.1).collect())
}
