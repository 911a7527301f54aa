//! The side that computes. Nothing here can hold a secret key.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use comte_ckks::circuit::PreparedCircuit;
use comte_ckks::jobs::in_parallel;
use comte_ckks::keys::{DeviceKeys, KeySetId, check_memory};
use comte_ckks::{Ciphertext, Level};
use comte_compiler::Label;
use comte_plan::Buffer;

use super::parts::{Part, Place, not_an_input};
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
    prepared: PreparedProgram,
    keys: Arc<DeviceKeys>,
    /// For each input, what [`Self::keep`] holds of it.
    kept: Vec<Option<Buffers>>,
}

/// An [`Encrypted`] that is on a server's device.
#[derive(Clone)]
pub struct Resident {
    buffers: Buffers,
    key_set: KeySetId,
    is_output: bool,
    model: ModelId,
    labels: Arc<[Label]>,
}

type Buffers = Vec<(Buffer, Level)>;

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
    ///
    /// From master keys it derives those that the program needs. Any that another server on the device has derived from
    /// the same master keys are shared with it, for any program.
    pub fn server(&self, keys: &EvaluationKeys) -> Result<Server> {
        Ok(self.with_keys(self.spec.upload_keys(keys, &self.device)?))
    }

    /// The same from a file, of which the host holds a few keys at a time.
    pub fn server_from_key_file(&self, keys: impl AsRef<Path>) -> Result<Server> {
        Ok(self.with_keys(self.spec.stream_keys(keys.as_ref(), &self.device)?))
    }

    fn with_keys(&self, keys: Arc<DeviceKeys>) -> Server {
        Server { prepared: self.clone(), keys, kept: vec![None; self.spec.inner.inputs.len()] }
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

    /// As [`Self::new`], with keys from a file, of which the host holds a few at a time.
    pub fn from_key_file(program: &Program, keys: impl AsRef<Path>, device: &Device) -> Result<Self> {
        program.spec.check_key_file(keys.as_ref(), None)?;
        PreparedProgram::new(program, device)?.server_from_key_file(keys)
    }

    /// Runs the program on a client's encrypted inputs.
    pub fn run(&self, inputs: &Encrypted) -> Result<Encrypted> {
        self.run_parts(&[inputs])
    }

    /// The same for inputs that were [encrypted apart](super::Client::encrypt_named), or that earlier runs returned. They
    /// may come in any order.
    pub fn run_parts(&self, parts: &[&Encrypted]) -> Result<Encrypted> {
        let parts = parts.iter().map(|part| self.upload(part)).collect::<Result<Vec<_>>>()?;
        self.download(&self.evaluate(&self.join(&parts.iter().collect::<Vec<_>>())?)?)
    }

    /// As [`Self::run`], telling `watch` the parts started and their total. It stops with `None` as soon as that returns
    /// false.
    pub fn run_watched(
        &self,
        inputs: &Encrypted,
        watch: &mut dyn FnMut(usize, usize) -> bool,
    ) -> Result<Option<Encrypted>> {
        self.evaluate_watched(&self.upload(inputs)?, watch)?.map(|outputs| self.download(&outputs)).transpose()
    }

    /// Runs the program on all these inputs side by side, which a GPU does in less time than one after another.
    ///
    /// Work space grows with their number, and each change of that number prepares the program's plans anew. Pass the
    /// same few each time: four to eight fill a large GPU.
    ///
    /// For many small inputs of one client, a program compiled from [`Model::batched`](crate::Model::batched) is several
    /// times faster still, since they then share ciphertexts.
    pub fn run_many(&self, inputs: &[Encrypted]) -> Result<Vec<Encrypted>> {
        let inputs = inputs.iter().map(|inputs| self.upload(inputs)).collect::<Result<Vec<_>>>()?;
        self.evaluate_many(&inputs)?.iter().map(|outputs| self.download(outputs)).collect()
    }

    /// Holds inputs on the device, for every later run that does not give them itself. They replace any that were kept
    /// under the same names. Clones that were made earlier do not see them.
    ///
    /// Returns what [`Self::upload`] would.
    pub fn keep(&mut self, inputs: &Encrypted) -> Result<Resident> {
        let resident = self.upload(inputs)?;
        for (kept, found) in self.kept.iter_mut().zip(self.prepared.spec.place(&[resident.part()])?) {
            if let Some(Place { ciphertexts, .. }) = found {
                *kept = Some(resident.buffers[ciphertexts].to_vec());
            }
        }
        Ok(resident)
    }

    /// The first third of [`Self::run`]: copies the inputs to the device.
    pub fn upload(&self, inputs: &Encrypted) -> Result<Resident> {
        self.prepared.spec.check_part(inputs)?;
        let upload = |ciphertext: &Ciphertext| {
            if ciphertext.parameters() != self.keys.parameters() {
                return Err(not_an_input());
            }
            self.check_key_set(ciphertext.key_set())?;
            Ok((ciphertext.upload(&*self.prepared.device.backend)?, ciphertext.level()))
        };
        let buffers = in_parallel(inputs.ciphertexts.len(), |index| upload(&inputs.ciphertexts[index]))?;
        let Encrypted { is_output, model, labels, .. } = inputs;
        Ok(Resident {
            buffers,
            key_set: self.keys.key_set(),
            is_output: *is_output,
            model: *model,
            labels: labels.clone(),
        })
    }

    /// All the inputs of one run, from parts on the device and from those that are kept. Nothing is copied.
    pub fn join(&self, parts: &[&Resident]) -> Result<Resident> {
        let spec = &self.prepared.spec;
        parts.iter().try_for_each(|part| self.check_key_set(part.key_set))?;
        let places = spec.place(&parts.iter().map(|part| part.part()).collect::<Vec<_>>())?;
        let mut buffers = Vec::new();
        for ((place, kept), input) in places.into_iter().zip(&self.kept).zip(&spec.inner.inputs) {
            let given = place.map(|Place { part, ciphertexts }| &parts[part].buffers[ciphertexts]);
            buffers.extend_from_slice(given.or(kept.as_deref()).ok_or_else(|| missing(&input.name))?);
        }
        Ok(Resident {
            buffers,
            key_set: self.keys.key_set(),
            is_output: false,
            model: spec.model,
            labels: Arc::default(),
        })
    }

    /// The second third of [`Self::run`]: computes, and waits until the device has finished.
    pub fn evaluate(&self, inputs: &Resident) -> Result<Resident> {
        Ok(self.evaluate_watched(inputs, &mut |_, _| true)?.expect("nothing stops this run"))
    }

    /// The same, with the `watch` of [`Self::run_watched`].
    pub fn evaluate_watched(
        &self,
        inputs: &Resident,
        watch: &mut dyn FnMut(usize, usize) -> bool,
    ) -> Result<Option<Resident>> {
        let mut watch = |started, total| if watch(started, total) { Ok(()) } else { Err(None::<comte_ckks::Error>) };
        match self.prepared.circuit.run_watched(&self.keys, &self.arguments(inputs)?, &[], &mut watch) {
            Ok(buffers) => self.prepared.device.synchronize().map(|()| Some(self.outputs(&mut buffers.into_iter()))),
            Err(stopped) => stopped.map_or(Ok(None), |error| Err(error.into())),
        }
    }

    /// As [`Self::evaluate`], for the inputs of several runs side by side: see [`Self::run_many`].
    pub fn evaluate_many(&self, inputs: &[Resident]) -> Result<Vec<Resident>> {
        let Some(count) = NonZeroUsize::new(inputs.len()) else { return Ok(Vec::new()) };
        let PreparedProgram { circuit, widened, device, .. } = &self.prepared;
        let buffers = inputs.iter().map(|inputs| self.arguments(inputs)).collect::<Result<Vec<_>>>()?;
        let mut results = widened.circuit(circuit, count)?.run(&self.keys, &buffers.concat(), &[])?.into_iter();
        device.synchronize()?;
        Ok(inputs.iter().map(|_| self.outputs(&mut results)).collect())
    }

    /// The last third of [`Self::run`]: fetches the outputs from the device.
    pub fn download(&self, outputs: &Resident) -> Result<Encrypted> {
        let Resident { buffers, key_set, is_output, model, labels } = outputs;
        self.check_key_set(*key_set)?;
        let download = |(buffer, level): &(Buffer, Level)| {
            Ciphertext::download(
                self.keys.parameters().clone(),
                *key_set,
                *level,
                &*self.prepared.device.backend,
                buffer,
            )
        };
        let ciphertexts = buffers.iter().map(download).collect::<comte_ckks::Result<_>>()?;
        Ok(Encrypted { ciphertexts, is_output: *is_output, model: *model, labels: labels.clone() })
    }

    fn arguments(&self, inputs: &Resident) -> Result<Vec<Buffer>> {
        let (buffers, levels): (Vec<Buffer>, Vec<Level>) = self.join(&[inputs])?.buffers.into_iter().unzip();
        if self.prepared.circuit.input_levels().eq(levels) { Ok(buffers) } else { Err(not_an_input()) }
    }

    /// Takes the results of one run.
    fn outputs(&self, results: &mut impl Iterator<Item = Buffer>) -> Resident {
        let PreparedProgram { circuit, spec, .. } = &self.prepared;
        let buffers = circuit.output_levels().zip(results).map(|(level, buffer)| (buffer, level)).collect();
        Resident {
            buffers,
            key_set: self.keys.key_set(),
            is_output: true,
            model: spec.model,
            labels: spec.result_labels(),
        }
    }

    fn check_key_set(&self, key_set: KeySetId) -> Result<()> {
        if key_set == self.keys.key_set() { Ok(()) } else { Err(comte_ckks::Error::KeySet("the input").into()) }
    }
}

impl Resident {
    fn part(&self) -> Part<'_> {
        let levels = self.buffers.iter().map(|&(_, level)| level).collect();
        Part { model: self.model, is_output: self.is_output, labels: &self.labels, levels }
    }
}

fn missing(name: &str) -> Error {
    Error::new(
        ErrorKind::Input,
        format!("input {name:?} is missing; give it with the others, or have the server keep it"),
    )
}

impl fmt::Debug for PreparedProgram {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("PreparedProgram").field("device", &self.device).finish_non_exhaustive()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Server").field("device", &self.prepared.device).finish_non_exhaustive()
    }
}

impl fmt::Debug for Resident {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Resident").field("ciphertexts", &self.buffers.len()).finish_non_exhaustive()
    }
}
