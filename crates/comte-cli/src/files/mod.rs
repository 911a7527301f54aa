//! The subcommands that pass files between a model's owner, a client and a server.

pub mod compile;
pub mod decrypt;
pub mod encrypt;
pub mod inspect;
pub mod keygen;
pub mod run;

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use comte::ckks::Parameters;
use comte::{Array, ClientSpec, ErrorKind, FileKind, LoadOptions, NewFile, Port, Program, Stored};

use crate::input::{self, InputArgs};
use crate::show;

pub fn warn_if_insecure(parameters: &Parameters) {
    if parameters.security_bits().is_none() {
        show::note("warning: these parameters are INSECURE and hide nothing; use them for tests only");
    }
}

/// Adds to a failed decryption's error what the client must now do to keep its key safe.
pub fn advise_new_keys(error: comte::Error) -> anyhow::Error {
    if error.kind() != ErrorKind::Range {
        return error.into();
    }
    anyhow!("{error}. Make new keys before you try again: a server that sees a retry learns about the secret key")
}

pub fn samples(count: usize) -> String {
    format!("{count} sample{}", if count == 1 { "" } else { "s" })
}

/// The limits on a compiled model or a client part.
#[derive(clap::Args)]
pub struct LimitArgs {
    /// The slots in all the tensors of a compiled model or a client part [default: 4294967296]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_slots: Option<u64>,
    /// A compiled model's operations on ciphertexts [default: 67108864]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_operations: Option<u64>,
}

impl LimitArgs {
    pub fn options(&self) -> LoadOptions {
        let options = self.max_slots.into_iter().fold(LoadOptions::new(), LoadOptions::max_slots);
        self.max_operations.into_iter().fold(options, LoadOptions::max_operations)
    }
}

/// Loads a client part, or takes it from a whole compiled model.
fn client_part(path: &Path, limits: &LimitArgs) -> Result<ClientSpec> {
    let spec = match FileKind::of_file(path)? {
        FileKind::Program => Program::load_with(path, &limits.options())?.client_spec().clone(),
        _ => ClientSpec::load_with(path, &limits.options())?,
    };
    warn_if_insecure(&spec.parameters());
    Ok(spec)
}

/// No file gets its name until all are stored, so a failure leaves an older set whole.
fn commit_together<const COUNT: usize>(files: [NewFile; COUNT]) -> Result<()> {
    files.iter().try_for_each(NewFile::sync)?;
    Ok(files.into_iter().try_for_each(NewFile::commit)?)
}

/// A client's plain input.
#[derive(clap::Args)]
pub struct SampleArgs {
    /// A .npy file whose first axis counts samples, a CSV or TSV table, a PNG or JPEG picture, or a folder of pictures
    pub input: PathBuf,
    #[command(flatten)]
    reading: InputArgs,
}

impl SampleArgs {
    /// All of them are held to the model's bounds before any is encrypted.
    pub fn read(&self, spec: &ClientSpec) -> Result<Vec<Vec<Array>>> {
        let samples = input::read(&self.input, &spec.inputs(), spec.columns(), &self.reading)?.samples;
        for (index, sample) in samples.iter().enumerate() {
            spec.check_sample(sample).with_context(|| format!("{}, sample {index}", self.input.display()))?;
        }
        Ok(samples)
    }

    /// Samples that have an array for each of the named inputs.
    fn read_only(&self, spec: &ClientSpec, names: &[String]) -> Result<Vec<Vec<Array>>> {
        let inputs = spec.inputs();
        let known: Vec<&str> = inputs.iter().map(Port::name).collect();
        let ports = names.iter().map(|name| {
            let port = inputs.iter().find(|port| port.name() == name);
            port.cloned().with_context(|| format!("there is no input {name:?}; the inputs are {known:?}"))
        });
        let columns = if inputs.len() == 1 { spec.columns() } else { &[] };
        Ok(input::read(&self.input, &ports.collect::<Result<Vec<_>>>()?, columns, &self.reading)?.samples)
    }
}

/// A token never goes on the command line, where other users could read it.
#[derive(clap::Args)]
pub struct TokenArgs {
    /// A file that holds the server's bearer token [default: the variable COMTE_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl TokenArgs {
    pub fn read(&self) -> Result<Option<String>> {
        let token = match &self.token_file {
            Some(path) => Some(read_text(path)?),
            None => std::env::var_os("COMTE_TOKEN")
                .filter(|token| !token.is_empty())
                .map(|token| token.display().to_string()),
        };
        let token = token.map(|token| token.trim().to_owned());
        let plain = token.iter().flat_map(|token| token.bytes()).all(|byte| byte.is_ascii_graphic());
        ensure!(plain, "the token has spaces or characters outside ASCII; give the token alone");
        Ok(token)
    }
}

/// A short file of text.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(1 << 22).read_to_end(&mut bytes));
    read.map_err(|error| anyhow!("cannot read {}: {error}; check the path", path.display()))?;
    Ok(input::decode_text(&bytes).into_owned())
}
