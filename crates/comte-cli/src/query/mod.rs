//! `comte query`: the whole of a client's side, against `comte serve`.

mod stored;
mod visit;

use std::io::{BufReader, BufWriter, Seek};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use comte::{Array, Client, ClientSpec, Encrypted, Remote, RemoteOptions, Stored};

use self::stored::{Action, StoredArgs};
use self::visit::{Requests, Time, Visit};
use crate::files::keygen::KeyFolder;
use crate::files::{self, OnlyArgs, SampleArgs, TokenArgs};
use crate::input::InputArgs;
use crate::model::size;
use crate::output::OutputArgs;
use crate::show;

#[derive(clap::Args)]
pub struct Args {
    /// The server's address, such as http://127.0.0.1:8417
    url: String,
    /// A .npy or .npz file whose first axis counts samples, a CSV or TSV table, a PNG or JPEG picture, or a folder of pictures
    #[arg(required_unless_present_any = ["stored", "download", "delete", "list"])]
    input: Option<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    /// The folder of this client's keys, which are made if there are none
    #[arg(long, value_name = "DIR")]
    keys: PathBuf,
    #[command(flatten)]
    token: TokenArgs,
    /// For https, trust the certificate authorities in this PEM file in place of the public ones
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Accept parameters without security, under which the server can read the input. For tests only
    #[arg(long)]
    allow_insecure: bool,
    #[command(flatten)]
    only: OnlyArgs,
    #[command(flatten)]
    reading: InputArgs,
    #[command(flatten)]
    data: StoredArgs,

    /// The longest that one request may take, and that a busy server is waited for [default: 3600]
    #[arg(long, value_name = "SECONDS", help_heading = "Limits")]
    timeout: Option<NonZeroU32>,
    /// The size of the client part that the server sends [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_client_part_bytes: Option<u64>,
    /// The size of the keys, or of one sample's ciphertexts, that the server asks for [default: 16GiB]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_key_bytes: Option<u64>,
}

impl Args {
    fn connect(&self) -> Result<Remote> {
        let mut options = self.token.read()?.into_iter().fold(RemoteOptions::new(), RemoteOptions::token);
        let authorities = self.ca_file.as_deref().map(files::read_text).transpose()?;
        options = authorities.into_iter().fold(options, RemoteOptions::ca_certificates);
        let timeout = self.timeout.map(|seconds| Duration::from_secs(seconds.get().into()));
        options = timeout.into_iter().fold(options, RemoteOptions::timeout);
        options = self.max_client_part_bytes.into_iter().fold(options, RemoteOptions::max_client_spec_bytes);
        options = self.max_key_bytes.into_iter().fold(options, RemoteOptions::max_key_bytes);
        Ok(Remote::connect(&self.url, &if self.allow_insecure { options.allow_insecure() } else { options })?)
    }

    /// There are none if no input is given.
    fn read_samples(&self, spec: &ClientSpec) -> Result<Vec<Vec<Array>>> {
        let Some(input) = self.input.clone() else { return Ok(Vec::new()) };
        let samples = self.only.read(&SampleArgs { input, reading: self.reading }, spec)?;
        self.data.check_samples(samples.len()).map(|()| samples)
    }

    /// The client, and the file of its keys for the server.
    fn open_keys(&self, remote: &Remote) -> Result<(Client, PathBuf)> {
        let spec = remote.client_spec();
        let folder = KeyFolder::new(&self.keys);
        ensure!(
            !self.data.needs_earlier_keys() || !folder.files_for(spec)?.is_empty(),
            "{} holds no keys for this model, and stored data belongs to its keys; give the folder that it was stored with",
            self.keys.display()
        );
        let client = folder.open_or_generate(spec)?;
        let key_file = match &folder.files_for(spec)?[..] {
            [] => folder.add_smaller(&client)?,
            [only] => only.clone(),
            several => file_with_data(remote, several)?.unwrap_or(&several[0]).clone(),
        };
        Ok((client, key_file))
    }
}

/// The last of these key files under which the server stores data. Master keys come first, and may have been added
/// for another model after that data was stored.
fn file_with_data<'a>(remote: &Remote, key_files: &'a [PathBuf]) -> Result<Option<&'a PathBuf>> {
    for key_file in key_files.iter().rev() {
        let (keys, _) = remote.client_spec().identify_key_file(key_file)?;
        // A server of the first release stores no data, and has no such route.
        if remote.list_data(&keys).is_ok_and(|names| !names.is_empty()) {
            return Ok(Some(key_file));
        }
    }
    Ok(None)
}

pub fn run(args: &Args) -> Result<()> {
    args.output.check(args.input.as_deref().as_slice())?;
    let remote = args.connect()?;
    let spec = remote.client_spec().clone();
    files::warn_if_insecure(&spec.parameters());
    let samples = args.read_samples(&spec)?;
    let (client, key_file) = args.open_keys(&remote)?;
    if let Some(sample) = samples.first() {
        // Keys of another secret would be found out only after their upload.
        spec.check_key_file(&key_file, Some(&args.only.encrypt(&client, sample)?))?;
    }
    let requests: Requests = match args.input {
        Some(_) => Box::new(samples.iter().map(|sample| args.only.encrypt(&client, sample).map(Some))),
        None => Box::new(std::iter::once(Ok(None))),
    };
    let stored: Vec<&str> = args.data.stored.iter().map(String::as_str).collect();
    let (keys, _) = spec.identify_key_file(&key_file)?;
    match args.data.action() {
        Action::Run => {
            let outputs = evaluate(Visit::start(remote, key_file)?, &client, &stored, requests)?;
            args.output.deliver(&spec.outputs(), &outputs)
        }
        Action::RunInto(name) => Visit::start(remote, key_file)?.run_into(&stored, requests, name),
        Action::Upload(name) => Visit::start(remote, key_file)?.upload(requests, name),
        Action::Download(name) => {
            let results = remote.download_data(&keys, name)?;
            drop(remote);
            let outputs = decrypt(&client, &results).with_context(|| format!("{name:?}"))?;
            args.output.deliver(&spec.outputs(), &[outputs])
        }
        Action::Delete(name) => Ok(remote.delete_data(&keys, name)?),
        Action::List => Ok(remote.list_data(&keys)?.iter().try_for_each(|name| show::line(show::inert(name)))?),
    }
}

/// A server that learns of failed decryptions can find the secret key. So nothing is decrypted until every result has
/// arrived and the connection is closed. Results wait on disk, as there may be more than memory holds.
fn evaluate(visit: Visit, client: &Client, stored: &[&str], requests: Requests) -> Result<Vec<Vec<Array>>> {
    let mut waiting = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR to a writable folder")?;
    let mut times = visit.fetch_all(stored, requests, BufWriter::new(&waiting))?;
    waiting.rewind()?;

    let mut results = BufReader::new(waiting);
    let mut outputs = Vec::new();
    for (index, time) in show::progress("decrypting", Some(times.len())).wrap_iter(times.iter_mut().enumerate()) {
        let start = Instant::now();
        let result = Encrypted::read_from(&mut results)?;
        let decrypted = show::warnings(&format!("sample {index}: "), || decrypt(client, &result));
        outputs.push(decrypted.with_context(|| format!("sample {index}"))?);
        time.whole += start.elapsed().as_secs_f64();
    }
    show::note(summary(times));
    Ok(outputs)
}

fn decrypt(client: &Client, results: &Encrypted) -> Result<Vec<Array>> {
    client.decrypt(results).map_err(files::advise_new_keys)
}

/// Of the median request, as the first may wait for its keys to reach the device.
fn summary(mut times: Vec<Time>) -> String {
    times.sort_by(|a, b| a.whole.total_cmp(&b.whole));
    let Time { whole, evaluation } = times[(times.len() - 1) / 2];
    let parts = evaluation.filter(|evaluation| (0.0..=whole).contains(evaluation)).map(|evaluation| {
        let [evaluation, rest] = [evaluation, whole - evaluation].map(show::seconds);
        format!(": {evaluation} to evaluate, and {rest} to encrypt, send, wait and decrypt")
    });
    format!("{}; the median took {}{}", files::samples(times.len()), show::seconds(whole), parts.unwrap_or_default())
}
