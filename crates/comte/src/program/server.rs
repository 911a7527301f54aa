//! The side that computes. Nothing here can hold a secret key.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use comte_ckks::circuit::PreparedCircuit;
use comte_ckks::keys::{DeviceKeys, KeySetId, check_memory};
use comte_ckks::{Ciphertext, Level};
use comte_plan::Buffer;

use super::widened::Widened;
use super::{ClientSpec, Encrypted, Program};
use crate::ckks::EvaluationKeys;
use crate::files::ModelId;
use crate::{Device, Error, ErrorKind, Result};

/// A program that is ready on a device, for any client's keys. Clones share it.
#[derive(Clone)]
pub struct PreparedProgram {
    circuit: Arc<PreparedCircuit>,
    widened: Arc<Widened>,
    spec: ClientSpec,
    device: Device,
}

/// A program and one client's evaluation keys, ready on a device. Clones share both.
#[derive(Clone)]
pub struct Server {
    pub(crate) circuit: Arc<PreparedCircuit>,
    widened: Arc<Widened>,
    pub(crate) keys: DeviceKeys,
    pub(crate) device: Device,
    model: ModelId,
}

/// An [`Encrypted`] that is on a server's device.
#[derive(Clone)]
pub struct Resident {
    buffers: Vec<(Buffer, Level)>,
    key_set: KeySetId,
    is_output: bool,
}

impl PreparedProgram {
    /// Encodes the program's constants onto the device, which takes a while for a large model.
    pub fn new(program: &Program, device: &Device) -> Result<Self> {
        Self::with_progress(program, device, &|_, _| ())
    }

    fn with_progress(program: &Program, device: &Device, progress: &(dyn Fn(usize, usize) + Sync)) -> Result<Self> {
        check_memory(&*device.backend, program.report().memory_bytes())?;
        let (spec, backend) = (program.spec.clone(), device.backend.clone());
        let circuit = program.inner.circuit(&spec.parameters);
        let circuit = PreparedCircuit::new(&circuit, spec.parameters.clone(), &spec.inner.keys, backend, progress)?;
        Ok(Self { circuit: Arc::new(circuit), widened: Widened::new(program), spec, device: device.clone() })
    }

    /// Expands one client's keys onto the device. All the servers made this way share the program.
    pub fn server(&self, keys: &EvaluationKeys) -> Result<Server> {
        self.spec.check_keys(&keys.0.parameters, &keys.specs())?;
        Ok(self.with_keys(keys.0.upload(&*self.device.backend)?))
    }

    /// The same from a file, of which the host holds one key at a time.
    pub fn server_from_key_file(&self, keys: impl AsRef<Path>) -> Result<Server> {
        Ok(self.with_keys(self.spec.stream_keys(keys.as_ref(), &self.device)?))
    }

    fn with_keys(&self, keys: DeviceKeys) -> Server {
        let (circuit, widened) = (self.circuit.clone(), self.widened.clone());
        Server { circuit, widened, keys, device: self.device.clone(), model: self.spec.model }
    }
}

impl Server {
    /// Encodes the program's constants and expands the keys onto the device, which takes a while for a large model.
    pub fn new(program: &Program, keys: &EvaluationKeys, device: &Device) -> Result<Self> {
        Self::with_progress(program, keys, device, &|_, _| ())
    }

    /// The same, telling `progress` the parts prepared and their total.
    pub fn with_progress(
        program: &Program,
        keys: &EvaluationKeys,
        device: &Device,
        progress: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Self> {
        program.spec.check_keys(&keys.0.parameters, &keys.specs())?;
        PreparedProgram::with_progress(program, device, progress)?.server(keys)
    }

    /// As [`Self::new`], with keys from a file, of which the host holds one at a time.
    pub fn from_key_file(program: &Program, keys: impl AsRef<Path>, device: &Device) -> Result<Self> {
        program.spec.check_key_file(keys.as_ref(), None)?;
        PreparedProgram::new(program, device)?.server_from_key_file(keys)
    }

    /// Runs the program on a client's encrypted inputs.
    pub fn run(&self, inputs: &Encrypted) -> Result<Encrypted> {
        self.download(&self.evaluate(&self.upload(inputs)?)?)
    }

    /// The same, telling `watch` the parts started and their total. It stops with `None` as soon as that returns false.
    pub fn run_watched(
        &self,
        inputs: &Encrypted,
        watch: &mut dyn FnMut(usize, usize) -> bool,
    ) -> Result<Option<Encrypted>> {
        self.start(&self.upload(inputs)?, watch)?.map(|outputs| self.download(&outputs)).transpose()
    }

    /// Runs the program on all these inputs side by side, which a GPU does in less time than one after another.
    ///
    /// Work space grows with their number, and each change of that number prepares the program's plans anew. Pass the
    /// same few each time: four to eight fill a large GPU.
    pub fn run_many(&self, inputs: &[Encrypted]) -> Result<Vec<Encrypted>> {
        let Some(count) = NonZeroUsize::new(inputs.len()) else { return Ok(Vec::new()) };
        let mut buffers = Vec::new();
        for input in inputs {
            buffers.extend(self.arguments(&self.upload(input)?)?);
        }
        let mut results = self.widened.circuit(&self.circuit, count)?.run(&self.keys, &buffers, &[])?.into_iter();
        inputs.iter().map(|_| self.download(&self.outputs(&mut results))).collect()
    }

    /// The first third of [`Self::run`]: copies the inputs to the device.
    pub fn upload(&self, inputs: &Encrypted) -> Result<Resident> {
        inputs.check_origin(self.model, false)?;
        let upload = |ciphertext: &Ciphertext| {
            if ciphertext.parameters() != self.keys.parameters() {
                return Err(not_an_input());
            }
            self.check_key_set(ciphertext.key_set())?;
            Ok((ciphertext.upload(&*self.device.backend)?, ciphertext.level()))
        };
        let buffers = inputs.ciphertexts.iter().map(upload).collect::<Result<_>>()?;
        Ok(Resident { buffers, key_set: self.keys.key_set(), is_output: inputs.is_output })
    }

    /// The second: computes, and waits until the device has finished.
    pub fn evaluate(&self, inputs: &Resident) -> Result<Resident> {
        let outputs = self.start(inputs, &mut |_, _| true)?;
        self.device.synchronize()?;
        Ok(outputs.expect("nothing stops this run"))
    }

    /// The last: fetches the outputs from the device.
    pub fn download(&self, outputs: &Resident) -> Result<Encrypted> {
        self.check_key_set(outputs.key_set)?;
        let download = |(buffer, level): &(Buffer, Level)| {
            Ciphertext::download(self.keys.parameters().clone(), outputs.key_set, *level, &*self.device.backend, buffer)
        };
        let ciphertexts = outputs.buffers.iter().map(download).collect::<comte_ckks::Result<_>>()?;
        Ok(Encrypted { ciphertexts, is_output: outputs.is_output, model: self.model })
    }

    fn start(&self, inputs: &Resident, watch: &mut dyn FnMut(usize, usize) -> bool) -> Result<Option<Resident>> {
        let mut watch = |started, total| if watch(started, total) { Ok(()) } else { Err(None::<comte_ckks::Error>) };
        match self.circuit.run_watched(&self.keys, &self.arguments(inputs)?, &[], &mut watch) {
            Ok(buffers) => Ok(Some(self.outputs(&mut buffers.into_iter()))),
            Err(stopped) => stopped.map_or(Ok(None), |error| Err(error.into())),
        }
    }

    fn arguments(&self, inputs: &Resident) -> Result<Vec<Buffer>> {
        self.check_key_set(inputs.key_set)?;
        let (buffers, levels): (Vec<Buffer>, Vec<Level>) = inputs.buffers.iter().cloned().unzip();
        if inputs.is_output || !self.circuit.input_levels().eq(levels) {
            return Err(not_an_input());
        }
        Ok(buffers)
    }

    /// Takes the results of one run.
    fn outputs(&self, results: &mut impl Iterator<Item = Buffer>) -> Resident {
        let buffers = self.circuit.output_levels().zip(results).map(|(level, buffer)| (buffer, level)).collect();
        Resident { buffers, key_set: self.keys.key_set(), is_output: true }
    }

    fn check_key_set(&self, key_set: KeySetId) -> Result<()> {
        if key_set == self.keys.key_set() { Ok(()) } else { Err(comte_ckks::Error::KeySet("the input").into()) }
    }
}

fn not_an_input() -> Error {
    Error::new(ErrorKind::Input, "this is not an input of the program; encrypt one with the program's client part")
}

impl fmt::Debug for PreparedProgram {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("PreparedProgram").field("device", &self.device).finish_non_exhaustive()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Server").field("device", &self.device).finish_non_exhaustive()
    }
}

impl fmt::Debug for Resident {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Resident").field("ciphertexts", &self.buffers.len()).finish_non_exhaustive()
    }
}
