//! What a file holds, in words.

use std::fmt;
use std::path::Path;

use comte_ckks::keys::KeySpec;
use comte_math::Bytes;

use super::encrypted::Outline;
use super::header::Fingerprints;
use super::keys::{KeyList, are_master_keys, stored_bytes};
use super::messages::hexadecimal;
use super::{FileKind, LoadOptions, Reader, Record, disk};
use crate::ckks::{Ciphertext, Matrix, Parameters, Polynomial, PublicKey, SecretKey};
use crate::{ClientSpec, Program, Result};

/// The facts about a file, none of them secret. It displays as a short table.
#[derive(Clone, Debug)]
pub struct Inspection {
    kind: FileKind,
    parameters: Option<Parameters>,
    rows: Rows,
}

type Rows = Vec<(&'static str, String)>;

/// Checks the whole of any of Comte's files, and describes it. Keys and samples are read one at a time.
pub fn inspect(path: impl AsRef<Path>) -> Result<Inspection> {
    inspect_with(path, &LoadOptions::new())
}

/// As [`inspect`], with other limits.
pub fn inspect_with(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Inspection> {
    let path = path.as_ref();
    disk::open(path).and_then(|reader| Inspection::of(reader.with_options(options))).map_err(|error| error.about(path))
}

impl Inspection {
    /// What the file holds.
    pub fn kind(&self) -> FileKind {
        self.kind
    }

    /// Its parameters, unless it is a polynomial or a matrix.
    pub fn parameters(&self) -> Option<&Parameters> {
        self.parameters.as_ref()
    }

    fn of(mut reader: Reader) -> Result<Self> {
        let (header, mut details) = (reader.header, Rows::new());
        let parameters = contents(&mut reader, &mut details)?;
        let mut rows = vec![
            ("kind", header.kind.to_string()),
            ("version", (header.version as u32).to_string()),
            ("size", Bytes(header.file_bytes()).to_string()),
        ];
        rows.extend(parameters.iter().flat_map(parameter_rows));
        let Fingerprints { key_set, model, .. } = header.fingerprints;
        let names = [("key set", key_set), ("model", model)].into_iter().filter(|name| name.1 != [0; 16]);
        rows.extend(names.map(|(label, name)| (label, hexadecimal(&name))).chain(details));
        Ok(Self { kind: header.kind, parameters, rows })
    }

    /// Not part of the public interface: for the command, which also reads Cheddar's parameter files.
    #[doc(hidden)]
    pub fn of_parameters(kind: &str, parameters: Parameters) -> Self {
        let rows = [("kind", kind.to_owned())].into_iter().chain(parameter_rows(&parameters)).collect();
        Self { kind: FileKind::Parameters, parameters: Some(parameters), rows }
    }
}

impl fmt::Display for Inspection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.rows.iter().map(|(label, text)| format!("{label:<11} {text}")).collect();
        formatter.write_str(&lines.join("\n"))
    }
}

fn contents(reader: &mut Reader, rows: &mut Rows) -> Result<Option<Parameters>> {
    Ok(Some(match reader.header.kind {
        FileKind::Parameters => Parameters::read(reader)?,
        FileKind::SecretKey => SecretKey::read(reader)?.parameters(),
        FileKind::PublicKey => PublicKey::read(reader)?.parameters(),
        FileKind::EvaluationKeys => {
            let list = KeyList::read(reader)?;
            list.keys(reader).try_for_each(|key| key.map(drop))?;
            rows.push(key_row(&list.parameters, &list.specs));
            Parameters(list.parameters)
        }
        FileKind::Ciphertext => {
            let x = Ciphertext::read(reader)?;
            rows.push(("values", format!("{} in {:?}, at level {}", x.length(), x.range(), x.level())));
            Parameters(x.parameters)
        }
        FileKind::Polynomial => {
            let Polynomial { interval, coefficients } = Polynomial::read(reader)?;
            rows.push(("degree", format!("{}, on {interval}", coefficients.len().saturating_sub(1))));
            return Ok(None);
        }
        FileKind::Matrix => {
            rows.push(("shape", format!("{:?}", Matrix::read(reader)?.shape())));
            return Ok(None);
        }
        FileKind::Program => {
            let program = Program::read(reader)?;
            let report = program.report();
            rows.extend(spec_rows(&program.spec));
            rows.push(("depth", format!("{}, with {} bootstraps", report.depth(), report.bootstraps())));
            rows.push(("memory", format!("about {} on the server", Bytes(report.memory_bytes()))));
            rows.push(("error", format!("expected within {:.1e}", report.expected_error())));
            program.spec.parameters()
        }
        FileKind::ClientSpec => {
            let spec = ClientSpec::read(reader)?;
            rows.extend(spec_rows(&spec));
            spec.parameters()
        }
        FileKind::Encrypted => {
            let (outline, count) = Outline::read(reader)?;
            (0..count).try_for_each(|_| outline.read_sample(reader).map(drop))?;
            let role = if outline.results { "results" } else { "inputs" };
            let levels: Vec<usize> = outline.forms.iter().map(|form| form.level.0).take(16).collect();
            let seeded = if outline.forms[0].seeded { ", seeded" } else { "" };
            rows.push(("samples", format!("{count}, of {role}")));
            rows.push(("ciphertexts", format!("{} a sample, at levels {levels:?}{seeded}", outline.forms.len())));
            let tensors = outline.labels.iter().map(|label| format!("{:?}, within {}", label.name, label.range));
            rows.extend(tensors.map(|text| ("tensor", text)));
            Parameters(outline.parameters)
        }
    }))
}

fn parameter_rows(parameters: &Parameters) -> Rows {
    let chain = parameters.0.chain();
    let security = match (parameters.security_bits(), parameters.0.security().modulus_limit(parameters.log_degree())) {
        (Some(bits), Some(limit)) => format!("{bits} bits, which allows log2 PQ up to {limit}"),
        _ => "INSECURE: for tests only".into(),
    };
    let summary = format!(
        "N = 2^{}, scale 2^{}, top level {}, log2 Q = {:.0}, {} bootstrap",
        parameters.log_degree(),
        parameters.scale_bits(),
        parameters.top_level(),
        chain.bits(chain.window(chain.highest())),
        if parameters.bootstrap_level().is_some() { "with a" } else { "no" },
    );
    vec![("parameters", summary), ("security", security)]
}

fn key_row(parameters: &comte_ckks::Parameters, specs: &[KeySpec]) -> (&'static str, String) {
    let largest = specs.iter().map(|spec| spec.modulus_bits(parameters)).fold(0.0, f64::max);
    let label = if are_master_keys(specs) { "master keys" } else { "keys" };
    (label, format!("{}, {}, log2 PQ up to {largest:.0}", specs.len(), Bytes(stored_bytes(parameters, specs))))
}

/// Names are quoted and escaped, as they come from a file.
fn spec_rows(spec: &ClientSpec) -> Rows {
    let inputs = spec.inner.inputs.iter().map(|input| {
        let (low, high) = input.bounds();
        ("input", format!("{:?}, shape {:?}, within [{low}, {high}]", input.name, input.shape))
    });
    let outputs = spec.inner.outputs.iter().map(|port| ("output", format!("{:?}, shape {:?}", port.name, port.shape)));
    let keys = [spec.inner.keys.clone()].into_iter().chain(spec.master_key_specs());
    let keys = keys.map(|specs| key_row(&spec.parameters, &specs));
    let Some(steps) = &spec.steps else { return inputs.chain(outputs).chain(keys).collect() };
    let plain = spec.inputs().into_iter().map(|port| {
        let content = if port.is_text() { "text" } else { "numbers" };
        ("input", format!("{:?}, shape {:?}, {content}", port.name(), port.shape()))
    });
    let shared = steps.shared().into_iter().map(|phrase| ("shared", phrase));
    plain.chain(outputs).chain(shared).chain(keys).collect()
}
