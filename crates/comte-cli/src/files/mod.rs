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
use comte::ckks::{Parameters, PublicKey};
use comte::{Array, Client, ClientSpec, Encrypted, ErrorKind, FileKind, LoadOptions, NewFile, Port, Program, Stored};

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
#[derive(clap::Args, Default)]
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
pub fn client_part(path: &Path, limits: &LimitArgs) -> Result<ClientSpec> {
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
    /// A .npy or .npz file whose first axis counts samples, a CSV or TSV table, a PNG or JPEG picture, or a folder of pictures
    pub input: PathBuf,
    #[command(flatten)]
    pub reading: InputArgs,
}

impl SampleArgs {
    /// All of them are held to the model's bounds before any is encrypted.
    pub fn read(&self, spec: &ClientSpec) -> Result<Vec<Vec<Array>>> {
        self.read_checked(&spec.inputs(), spec.columns(), |sample| spec.check_sample(sample))
    }

    fn read_checked(
        &self,
        ports: &[Port],
        columns: &[String],
        check: impl Fn(&[Array]) -> comte::Result<()>,
    ) -> Result<Vec<Vec<Array>>> {
        let samples = input::read(&self.input, ports, columns, &self.reading)?.samples;
        for (index, sample) in samples.iter().enumerate() {
            check(sample).with_context(|| format!("{}, sample {index}", self.input.display()))?;
        }
        Ok(samples)
    }
}

/// Which of a model's inputs a client's file holds.
#[derive(clap::Args)]
pub struct OnlyArgs {
    /// INPUT holds only these of the model's inputs. `run --with` or `query --stored` gives the others
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', requires = "input")]
    only: Vec<String>,
}

impl OnlyArgs {
    /// As [`SampleArgs::read`], with an array for each of these inputs.
    pub fn read(&self, file: &SampleArgs, spec: &ClientSpec) -> Result<Vec<Vec<Array>>> {
        if self.only.is_empty() {
            return file.read(spec);
        }
        let inputs = spec.inputs();
        let known: Vec<&str> = inputs.iter().map(Port::name).collect();
        let ports = self.only.iter().map(|name| {
            let port = inputs.iter().find(|port| port.name() == name);
            port.cloned().with_context(|| format!("there is no input {name:?}; the inputs are {known:?}"))
        });
        let columns = if inputs.len() == 1 { spec.columns() } else { &[] };
        file.read_checked(&ports.collect::<Result<Vec<_>>>()?, columns, |sample| spec.check_named(&self.named(sample)))
    }

    pub fn encrypt(&self, client: &Client, sample: &[Array]) -> comte::Result<Encrypted> {
        if self.only.is_empty() { client.encrypt(sample) } else { client.encrypt_named(&self.named(sample)) }
    }

    fn encrypt_publicly(&self, spec: &ClientSpec, key: &PublicKey, sample: &[Array]) -> comte::Result<Encrypted> {
        if self.only.is_empty() { spec.encrypt(key, sample) } else { spec.encrypt_named(key, &self.named(sample)) }
    }

    fn named(&self, sample: &[Array]) -> Vec<(&str, Array)> {
        self.only.iter().map(String::as_str).zip(sample.to_vec()).collect()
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
