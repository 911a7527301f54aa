//! Running programs: devices, the client, and servers here or elsewhere.

use std::path::PathBuf;
use std::time::Duration;

use comte::{Flooding, RemoteOptions};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::arrays::{Given, Returned, give_all, take_all};
use crate::calls::{Job, released};
use crate::classes;
use crate::eager::{EvaluationKeys, SecretKey};
use crate::programs::{ClientSpec, Program};

classes!(Device(comte::Device), Encrypted(comte::Encrypted), Resident(comte::Resident));
classes!(Client(comte::Client), Server(comte::Server), Remote(comte::Remote));

/// An error bound, a number of queries and statistical bits.
pub type FloodingFacts = (f64, u64, u32);

pub fn flooding((error_bound, queries, statistical_bits): FloodingFacts) -> Flooding {
    Flooding::new(error_bound).queries(queries).statistical_bits(statistical_bits)
}

#[derive(FromPyObject)]
enum Keys {
    Held(Py<EvaluationKeys>),
    File(PathBuf),
}

/// Some of a run's inputs.
#[derive(FromPyObject)]
enum Part {
    OnHost(Py<Encrypted>),
    OnDevice(Py<Resident>),
}

pub fn named<'a>(names: &'a [String], inputs: &[Given]) -> PyResult<Vec<(&'a str, comte::Array)>> {
    Ok(names.iter().map(String::as_str).zip(take_all(inputs)?).collect())
}

#[pymethods]
impl Encrypted {
    fn names(&self) -> Option<Vec<&str>> {
        self.0.names()
    }
}

#[pymethods]
impl Device {
    #[new]
    fn new(py: Python<'_>, name: &str, threads: Option<usize>) -> PyResult<Self> {
        released(py, || threads.map_or_else(|| name.parse(), comte::Device::cpu_with_threads)).map(Self)
    }

    #[staticmethod]
    fn gpus(py: Python<'_>) -> PyResult<usize> {
        released(py, || Ok(comte_cuda::probe().devices.len()))
    }

    #[staticmethod]
    fn gpu_obstacle(py: Python<'_>) -> PyResult<Option<String>> {
        released(py, || Ok(comte_cuda::probe().obstacle()))
    }

    fn name(&self) -> String {
        self.0.name()
    }

    fn fallback_reason(&self) -> Option<&str> {
        self.0.fallback_reason()
    }

    fn memory(&self) -> (u64, u64) {
        (self.0.used_bytes(), self.0.peak_bytes())
    }

    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        released(py, || self.0.synchronize())
    }
}

#[pymethods]
impl Client {
    #[new]
    fn new(py: Python<'_>, spec: &ClientSpec, key: Option<&SecretKey>) -> PyResult<Self> {
        let make = || match key {
            Some(key) => comte::Client::with_key(&spec.0, key.0.duplicate()?),
            None => comte::Client::new(&spec.0),
        };
        released(py, make).map(Self)
    }

    fn secret_key(&self, py: Python<'_>) -> PyResult<SecretKey> {
        released(py, || self.0.secret_key().duplicate()).map(SecretKey)
    }

    fn keys(&self, py: Python<'_>, master: bool) -> PyResult<EvaluationKeys> {
        released(py, || if master { self.0.master_keys() } else { self.0.evaluation_keys() }).map(EvaluationKeys)
    }

    fn save_keys(&self, py: Python<'_>, path: PathBuf, job: &Job, master: bool) -> PyResult<()> {
        released(py, || {
            let mut file = comte::NewFile::create(&path, false, false)?;
            let progress = &mut |done, total| job.step(done, total);
            if master {
                self.0.write_master_keys(&mut file, progress)
            } else {
                self.0.write_evaluation_keys(&mut file, progress)
            }?;
            file.commit()
        })
    }

    fn encrypt_named(&self, py: Python<'_>, names: Vec<String>, inputs: Vec<Given>) -> PyResult<Encrypted> {
        let inputs = named(&names, &inputs)?;
        released(py, || self.0.encrypt_named(&inputs)).map(Encrypted)
    }

    fn encrypt(&self, py: Python<'_>, inputs: Vec<Given>) -> PyResult<Encrypted> {
        let inputs = take_all(&inputs)?;
        released(py, || self.0.encrypt(&inputs)).map(Encrypted)
    }

    fn decrypt(&self, py: Python<'_>, result: &Encrypted, noise: Option<FloodingFacts>) -> PyResult<Vec<Returned>> {
        let decrypt = || match noise {
            Some(noise) => self.0.decrypt_for_sharing(&result.0, &flooding(noise)),
            None => self.0.decrypt(&result.0),
        };
        Ok(give_all(py, &released(py, decrypt)?))
    }
}

#[pymethods]
impl Server {
    #[new]
    fn new(py: Python<'_>, program: &Program, keys: Keys, device: &Device, job: &Job) -> PyResult<Self> {
        let (program, device, progress) = (&program.0, &device.0, |done, total| job.step(done, total));
        let make = || match &keys {
            Keys::Held(keys) => comte::Server::with_progress(program, &keys.get().0, device, &progress),
            Keys::File(path) => comte::Server::from_key_file(program, path, device),
        };
        released(py, make).map(Self)
    }

    fn run(&self, py: Python<'_>, parts: Vec<Part>, job: &Job) -> PyResult<Encrypted> {
        let run = || {
            let parts = parts.iter().map(|part| match part {
                Part::OnHost(part) => self.0.upload(&part.get().0),
                Part::OnDevice(part) => Ok(part.get().0.clone()),
            });
            let inputs = self.0.join(&parts.collect::<comte::Result<Vec<_>>>()?.iter().collect::<Vec<_>>())?;
            let outputs = self.0.evaluate_watched(&inputs, &mut |started, total| job.advance(started, total))?;
            outputs.map(|outputs| self.0.download(&outputs)).transpose()
        };
        released(py, run)?.map(Encrypted).ok_or_else(|| PyKeyboardInterrupt::new_err(()))
    }

    /// A server that keeps these inputs too, and their place on its device.
    fn keeping(&self, py: Python<'_>, inputs: &Encrypted) -> PyResult<(Self, Resident)> {
        let mut server = self.0.clone();
        let resident = released(py, || server.keep(&inputs.0))?;
        Ok((Self(server), Resident(resident)))
    }

    fn download(&self, py: Python<'_>, resident: &Resident) -> PyResult<Encrypted> {
        released(py, || self.0.download(&resident.0)).map(Encrypted)
    }

    fn run_many(&self, py: Python<'_>, inputs: Vec<Py<Encrypted>>) -> PyResult<Vec<Encrypted>> {
        let inputs: Vec<_> = inputs.iter().map(|input| input.get().0.clone()).collect();
        Ok(released(py, || self.0.run_many(&inputs))?.into_iter().map(Encrypted).collect())
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Connection {
    token: Option<String>,
    ca_certificates: Option<String>,
    timeout: Option<Duration>,
    allow_insecure: bool,
    max_client_spec_bytes: Option<u64>,
    max_key_bytes: Option<u64>,
}

#[derive(FromPyObject)]
enum RemoteInput {
    Stored(String),
    Sent(Py<Encrypted>),
}

impl RemoteInput {
    fn borrowed(&self) -> comte::RemoteInput<'_> {
        match self {
            Self::Stored(name) => name.as_str().into(),
            Self::Sent(encrypted) => (&encrypted.get().0).into(),
        }
    }
}

#[pymethods]
impl Remote {
    #[new]
    fn new(py: Python<'_>, url: &str, connection: Connection) -> PyResult<Self> {
        let mut options = connection.token.into_iter().fold(RemoteOptions::new(), RemoteOptions::token);
        options = connection.ca_certificates.into_iter().fold(options, RemoteOptions::ca_certificates);
        options = connection.timeout.into_iter().fold(options, RemoteOptions::timeout);
        options = connection.max_client_spec_bytes.into_iter().fold(options, RemoteOptions::max_client_spec_bytes);
        options = connection.max_key_bytes.into_iter().fold(options, RemoteOptions::max_key_bytes);
        if connection.allow_insecure {
            options = options.allow_insecure();
        }
        released(py, || comte::Remote::connect(url, &options)).map(Self)
    }

    fn client_spec(&self) -> ClientSpec {
        ClientSpec(self.0.client_spec().clone())
    }

    fn upload_keys(&self, py: Python<'_>, keys: Keys) -> PyResult<String> {
        let upload = || match &keys {
            Keys::Held(keys) => self.0.upload_keys(&keys.get().0),
            Keys::File(path) => self.0.upload_key_file(path),
        };
        released(py, upload).map(|id| id.to_string())
    }

    fn run(&self, py: Python<'_>, key_id: &str, inputs: Vec<RemoteInput>) -> PyResult<Encrypted> {
        let inputs: Vec<_> = inputs.iter().map(RemoteInput::borrowed).collect();
        released(py, || self.0.run_with(&key_id.parse()?, &inputs)).map(Encrypted)
    }

    fn run_into(&self, py: Python<'_>, key_id: &str, inputs: Vec<RemoteInput>, name: &str) -> PyResult<()> {
        let inputs: Vec<_> = inputs.iter().map(RemoteInput::borrowed).collect();
        released(py, || self.0.run_into(&key_id.parse()?, &inputs, name))
    }

    fn upload_data(&self, py: Python<'_>, key_id: &str, name: &str, inputs: &Encrypted) -> PyResult<()> {
        released(py, || self.0.upload_data(&key_id.parse()?, name, &inputs.0))
    }

    fn download_data(&self, py: Python<'_>, key_id: &str, name: &str) -> PyResult<Encrypted> {
        released(py, || self.0.download_data(&key_id.parse()?, name)).map(Encrypted)
    }

    fn list_data(&self, py: Python<'_>, key_id: &str) -> PyResult<Vec<String>> {
        released(py, || self.0.list_data(&key_id.parse()?))
    }

    fn delete_data(&self, py: Python<'_>, key_id: &str, name: &str) -> PyResult<()> {
        released(py, || self.0.delete_data(&key_id.parse()?, name))
    }

    fn delete_keys(&self, py: Python<'_>, key_id: &str) -> PyResult<()> {
        released(py, || self.0.delete_keys(&key_id.parse()?))
    }
}
