//! Models, the programs that they compile to, and the client's part of those.

use std::path::PathBuf;

use comte::{Normalisation, OnnxOptions, Options, Port, Relu};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Given, Returned, give_all, take_all};
use crate::calls::{Job, raise, released};
use crate::classes;
use crate::eager::{Parameters, PublicKey};
use crate::sessions::{Encrypted, named};
use crate::trace::Domain;

classes!(Model(comte::Model), Program(comte::Program), ClientSpec(comte::ClientSpec));

/// A port's name, shape, bounds and classes, and whether it holds chosen classes, takes text, and is read by plain steps.
type PortFacts = (String, Vec<usize>, Option<(f64, f64)>, Vec<String>, bool, bool, bool);
/// An operation's kind, name, level, ciphertexts and degree.
type OperationFacts = (String, String, usize, usize, Option<usize>);

fn facts(ports: Vec<Port>) -> Vec<PortFacts> {
    let facts = |port: &Port| {
        let bounds = port.bounds().map(|bounds| bounds.into_inner());
        (
            port.name().into(),
            port.shape().into(),
            bounds,
            port.classes().into(),
            port.is_class(),
            port.is_text(),
            port.is_plain(),
        )
    };
    ports.iter().map(facts).collect()
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Choices {
    samples: Vec<Vec<Given>>,
    columns: Vec<String>,
    domains: Vec<(String, Py<Domain>)>,
    alarms: bool,
    normalisation: Option<(f64, Vec<f64>, Vec<f64>)>,
    clip: bool,
    composite_relu: bool,
    target_error: Option<f64>,
    resolution: Option<f64>,
    max_depth: Option<usize>,
    memory_limit: Option<u64>,
    ring: Option<u32>,
    insecure_ring: Option<u32>,
    parameters: Option<Py<Parameters>>,
    master_keys: Option<bool>,
    carry: Vec<(String, String)>,
    inputs_from: Vec<(String, Py<ClientSpec>, String)>,
    spare_levels: Option<usize>,
}

impl Choices {
    fn options(&self) -> PyResult<Options> {
        let samples = self.samples.iter().map(|sample| take_all(sample)).collect::<PyResult<_>>()?;
        let relu = if self.composite_relu { Relu::Composite } else { Relu::Fitted };
        let mut options = Options::new().samples(samples).clip(self.clip).relu(relu).alarms(self.alarms);
        options = self.domains.iter().fold(options, |options, (name, domain)| options.domain(name, &domain.get().0));
        if let Some((divisor, mean, deviation)) = &self.normalisation {
            options = options.normalise(Normalisation::new(*divisor, mean, deviation).map_err(raise)?);
        }
        options = self.target_error.into_iter().fold(options, Options::target_error);
        options = self.resolution.into_iter().fold(options, Options::resolution);
        options = self.max_depth.into_iter().fold(options, Options::max_depth);
        options = self.memory_limit.into_iter().fold(options, Options::memory_limit);
        options = self.parameters.iter().fold(options, |options, given| options.parameters(&given.get().0));
        options = self.master_keys.into_iter().fold(options, Options::master_keys);
        options = self.carry.iter().fold(options, |options, (input, output)| options.carry(input, output));
        for (input, program, output) in &self.inputs_from {
            options = options.input_from(input, &program.get().0, output);
        }
        options = self.spare_levels.into_iter().fold(options, Options::spare_levels);
        options = self.ring.into_iter().fold(options, Options::ring);
        Ok(self.insecure_ring.into_iter().fold(options, Options::insecure_ring))
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn from_onnx(
        py: Python<'_>,
        path: PathBuf,
        shapes: Vec<Vec<usize>>,
        sample_shapes: Vec<(Option<String>, Vec<usize>)>,
        limits: [Option<usize>; 4],
        client_steps: bool,
    ) -> PyResult<Self> {
        let [bytes, nodes, nesting, elements] = limits;
        let mut options = shapes.iter().fold(OnnxOptions::new(), |options, shape| options.input_shape(shape));
        options =
            sample_shapes.iter().fold(options, |options, (name, shape)| options.sample_shape(name.as_deref(), shape));
        options = bytes.into_iter().fold(options, |options, bytes| options.max_model_bytes(bytes as u64));
        options = nodes.into_iter().fold(options, OnnxOptions::max_nodes);
        options = nesting.into_iter().fold(options, OnnxOptions::max_nesting);
        options = elements.into_iter().fold(options, OnnxOptions::max_elements);
        released(py, || comte::Model::from_onnx_with(path, &options.client_steps(client_steps))).map(Self)
    }

    fn inputs(&self) -> Vec<PortFacts> {
        facts(self.0.inputs())
    }

    fn outputs(&self) -> Vec<PortFacts> {
        facts(self.0.outputs())
    }

    fn batched(&self, py: Python<'_>, count: usize) -> PyResult<Self> {
        released(py, || self.0.batched(count)).map(Self)
    }

    fn evaluate(&self, py: Python<'_>, inputs: Vec<Given>) -> PyResult<Vec<Returned>> {
        let inputs = take_all(&inputs)?;
        Ok(give_all(py, &released(py, || self.0.evaluate(&inputs))?))
    }

    fn compile(&self, py: Python<'_>, choices: Choices, job: &Job) -> PyResult<Program> {
        let options = choices.options()?;
        let compile = || match self.0.compile_watched(&options, &|| job.step(0, 0))? {
            program if choices.columns.is_empty() => Ok(program),
            program => program.with_columns(choices.columns),
        };
        released(py, compile).map(Program)
    }
}

#[pymethods]
impl Program {
    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn report<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (report, figures) = (self.0.report(), PyDict::new(py));
        macro_rules! copy {
            ($($name:ident)*) => {$(figures.set_item(stringify!($name), report.$name())?;)*};
        }
        copy!(log_degree scale_bits log_pq security_bits depth bootstraps keys key_bytes memory_bytes);
        copy!(master_key_bytes gpu_seconds cpu_seconds expected_error expected_errors shared gaps);
        Ok(figures)
    }

    fn operations(&self) -> Vec<OperationFacts> {
        let facts = |o: &comte::Operation| (o.kind().into(), o.name().into(), o.level(), o.ciphertexts(), o.degree());
        self.0.operations().iter().map(facts).collect()
    }

    fn explain(&self) -> String {
        self.0.explain()
    }

    fn client_spec(&self) -> ClientSpec {
        ClientSpec(self.0.client_spec().clone())
    }

    /// For each sample its outputs, or else the exception that says why there are none.
    fn simulate(&self, py: Python<'_>, samples: Vec<Vec<Given>>, job: &Job) -> PyResult<Vec<Py<PyAny>>> {
        let samples = samples.iter().map(|sample| take_all(sample)).collect::<PyResult<Vec<_>>>()?;
        let outcomes = released(py, || Ok(self.0.simulate_watched(&samples, &|done| job.step(done, samples.len()))))?;
        let convert = |outcome: comte::Result<Vec<_>>| match outcome {
            Ok(outputs) => Ok(give_all(py, &outputs).into_pyobject(py)?.unbind()),
            Err(error) => Ok(raise(error).into_value(py).into_any()),
        };
        outcomes.into_iter().map(convert).collect()
    }
}

#[pymethods]
impl ClientSpec {
    fn inputs(&self) -> Vec<PortFacts> {
        facts(self.0.inputs())
    }

    fn outputs(&self) -> Vec<PortFacts> {
        facts(self.0.outputs())
    }

    fn columns(&self) -> Vec<String> {
        self.0.columns().into()
    }

    fn parameters(&self) -> Parameters {
        Parameters(self.0.parameters())
    }

    fn encrypt(&self, py: Python<'_>, key: &PublicKey, inputs: Vec<Given>) -> PyResult<Encrypted> {
        let inputs = take_all(&inputs)?;
        released(py, || self.0.encrypt(&key.0, &inputs)).map(Encrypted)
    }

    fn encrypt_named(
        &self,
        py: Python<'_>,
        key: &PublicKey,
        names: Vec<String>,
        inputs: Vec<Given>,
    ) -> PyResult<Encrypted> {
        let inputs = named(&names, &inputs)?;
        released(py, || self.0.encrypt_named(&key.0, &inputs)).map(Encrypted)
    }
}
