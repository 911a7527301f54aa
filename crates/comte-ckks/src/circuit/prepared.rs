//! A circuit on a device: its plans prepared and its plain values encoded, ready for any key set.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use comte_math::{Complex, Level};
use comte_plan::{Backend, Buffer, Executable};

use super::constants::{self, CallConstants};
use super::function::Outline;
use super::{Circuit, Wire};
use crate::build::{Binding, Block, PlainLayout};
use crate::jobs::in_parallel;
use crate::keys::{DeviceKeys, KeySpec, check_memory};
use crate::{Error, Parameters, Result};

struct PreparedFunction {
    executable: Box<dyn Executable>,
    bindings: Vec<Binding>,
}

struct PreparedCall {
    function: usize,
    inputs: Vec<Wire>,
    outputs: Vec<Wire>,
    /// The inputs that nothing reads afterwards.
    expiring: Vec<Wire>,
    /// A buffer for each of its function's blocks.
    constants: Vec<Buffer>,
    arguments: Block,
}

/// The arguments of one circuit, on its device: a buffer for each call that takes any.
#[derive(Clone, Default)]
pub struct EncodedArguments(Vec<Option<Buffer>>);

impl EncodedArguments {
    /// What they take on the device.
    pub fn bytes(&self) -> u64 {
        self.0.iter().flatten().map(|buffer| 4 * buffer.words() as u64).sum()
    }
}

/// A circuit that is ready to run.
pub struct PreparedCircuit {
    parameters: Arc<Parameters>,
    backend: Arc<dyn Backend>,
    functions: Vec<PreparedFunction>,
    calls: Arc<[PreparedCall]>,
    levels: Vec<Level>,
    inputs: Vec<Wire>,
    outputs: Vec<Wire>,
    /// How many sets of inputs it takes at once.
    copies: usize,
}

impl PreparedCircuit {
    /// Prepares a circuit for key sets that hold `keys`. `progress` is told the jobs done and their total: one plan for
    /// each function, and then the plain values of each call.
    pub fn new(
        circuit: &Circuit,
        parameters: Arc<Parameters>,
        keys: &[KeySpec],
        backend: Arc<dyn Backend>,
        progress: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Self> {
        keys.iter().try_for_each(|key| key.validate(&parameters))?;
        let outline = Outline::new(circuit, &parameters)?;
        let total = outline.functions.len() + outline.calls.len();
        let done = AtomicUsize::new(0);
        let job_done = || progress(done.fetch_add(1, Ordering::Relaxed) + 1, total);
        let (functions, layouts) = prepare_functions(&outline, keys, &*backend, 1, &job_done)?;
        let constants = constants::bind(&outline, &layouts);
        drop(layouts);
        let buffers = upload(&constants, &parameters, &*backend, &job_done)?;
        let inputs = outline.inputs().collect();
        let calls = outline.calls.into_iter().zip(constants).map(|(call, constants)| PreparedCall {
            function: call.function,
            inputs: call.inputs,
            outputs: call.outputs,
            expiring: call.expiring,
            constants: constants.blocks.iter().map(|&block| buffers[block].clone()).collect(),
            arguments: constants.arguments,
        });
        let calls = calls.collect();
        let levels = outline.levels;
        Ok(Self { parameters, backend, functions, calls, levels, inputs, outputs: circuit.outputs.clone(), copies: 1 })
    }

    /// The same circuit and keys for `copies` sets of inputs at once, which has more throughput on a GPU. It shares
    /// this one's encoded values. Its inputs and outputs come set after set.
    pub fn widened(&self, circuit: &Circuit, keys: &[KeySpec], copies: NonZeroUsize) -> Result<Self> {
        let outline = Outline::new(circuit, &self.parameters)?;
        if !outline.calls.iter().map(|call| call.function).eq(self.calls.iter().map(|call| call.function)) {
            return Err(Error::Circuit("it is not the circuit that was prepared, so it cannot be widened".into()));
        }
        let (functions, _) = prepare_functions(&outline, keys, &*self.backend, copies.get(), &|| ())?;
        Ok(Self {
            parameters: self.parameters.clone(),
            backend: self.backend.clone(),
            functions,
            calls: self.calls.clone(),
            levels: self.levels.clone(),
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
            copies: copies.get(),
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

    /// Encodes arguments for any number of runs.
    pub fn encode(&self, arguments: &[&[Complex]]) -> Result<EncodedArguments> {
        let encode =
            |call: &PreparedCall| Ok(self.backend.upload(call.arguments.encode(&self.parameters, arguments)?)?);
        let buffers = self.calls.iter().map(|call| (call.arguments.words() > 0).then(|| encode(call)).transpose());
        buffers.collect::<Result<_>>().map(EncodedArguments)
    }

    /// As [`Self::run`], with arguments from [`Self::encode`].
    pub fn run_encoded(
        &self,
        keys: &DeviceKeys,
        inputs: &[Buffer],
        arguments: &EncodedArguments,
    ) -> Result<Vec<Buffer>> {
        self.start(keys, inputs, arguments, &mut |_, _| Ok(()))
    }

    /// As [`Self::run`], telling `watch` the calls started and their total. An error from it stops the run.
    pub fn run_watched<E: From<Error>>(
        &self,
        keys: &DeviceKeys,
        inputs: &[Buffer],
        arguments: &[&[Complex]],
        watch: &mut dyn FnMut(usize, usize) -> std::result::Result<(), E>,
    ) -> std::result::Result<Vec<Buffer>, E> {
        self.start(keys, inputs, &self.encode(arguments)?, watch)
    }

    fn start<E: From<Error>>(
        &self,
        keys: &DeviceKeys,
        inputs: &[Buffer],
        arguments: &EncodedArguments,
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
            let results = self.call(call, keys, &sets, arguments.0.get(index).and_then(Option::as_ref))?;
            assign(&mut sets, &call.outputs, results);
            for wire in &call.expiring {
                sets.iter_mut().for_each(|wires| wires[wire.0] = None);
            }
            watch(index + 1, self.calls.len())?;
        }
        Ok(sets.iter().flat_map(|wires| self.outputs.iter().filter_map(|wire| wires[wire.0].clone())).collect())
    }

    fn call(
        &self,
        call: &PreparedCall,
        keys: &DeviceKeys,
        sets: &[Wires],
        arguments: Option<&Buffer>,
    ) -> Result<Vec<Buffer>> {
        let function = &self.functions[call.function];
        let mut ciphertexts =
            sets.iter().flat_map(|wires| call.inputs.iter().filter_map(|wire| wires[wire.0].as_ref()));
        let mut buffers = Vec::with_capacity(function.bindings.len());
        for binding in &function.bindings {
            buffers.extend(match binding {
                Binding::Ciphertext => ciphertexts.next(),
                Binding::Constants(block) => call.constants.get(*block),
                Binding::Arguments => arguments,
                Binding::Key(spec) => Some(keys.buffer(spec).ok_or_else(|| Error::MissingKey {
                    key: spec.kind.describe(self.parameters.log_degree()),
                    level: self.levels[call.inputs[0].0],
                })?),
            });
        }
        buffers.extend(ciphertexts);
        Ok(function.executable.run(&buffers)?)
    }
}

/// Prepares each function's plan for `copies` sets of inputs, and returns where each expects its plain values.
fn prepare_functions(
    outline: &Outline,
    keys: &[KeySpec],
    backend: &dyn Backend,
    copies: usize,
    job_done: &(dyn Fn() + Sync),
) -> Result<(Vec<PreparedFunction>, Vec<PlainLayout>)> {
    let prepared = in_parallel(outline.functions.len(), |function| {
        let mut built = outline.build(function, keys)?;
        if copies > 1 {
            built.plan = built.plan.replicate(copies, |buffer| built.bindings[buffer] == Binding::Ciphertext);
        }
        let executable = backend.prepare(built.plan)?;
        job_done();
        Ok::<_, Error>((PreparedFunction { executable, bindings: built.bindings }, built.layout))
    })?;
    Ok(prepared.into_iter().unzip())
}

/// Encodes the circuit's distinct blocks onto the device. If they cannot fit, it says so before encoding any.
fn upload(
    calls: &[CallConstants],
    parameters: &Parameters,
    backend: &dyn Backend,
    job_done: &(dyn Fn() + Sync),
) -> Result<Vec<Buffer>> {
    let bytes = calls.iter().map(CallConstants::new_bytes).sum();
    if bytes > 0 {
        check_memory(backend, bytes)?;
    }
    let buffers = in_parallel(calls.len(), |call| {
        let blocks = calls[call].new_blocks.iter();
        let buffers =
            blocks.map(|block| Ok(backend.upload(block.encode(parameters, &[])?)?)).collect::<Result<Vec<_>>>()?;
        job_done();
        Ok::<_, Error>(buffers)
    })?;
    Ok(buffers.concat())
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
