//! `comte query`: the whole of a client's side, against `comte serve`.

use std::io::{BufReader, BufWriter, Seek, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use comte::{Array, Client, Encrypted, ErrorKind, Remote, RemoteOptions, Stored};

use crate::files::keygen::KeyFolder;
use crate::files::{self, SampleArgs, TokenArgs};
use crate::model::size;
use crate::output::OutputArgs;
use crate::show;

#[derive(clap::Args)]
pub struct Args {
    /// The server's address, such as http://127.0.0.1:8417
    url: String,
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
    samples: SampleArgs,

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
}

pub fn run(args: &Args) -> Result<()> {
    args.output.check(&[&args.samples.input])?;
    let remote = args.connect()?;
    let spec = remote.client_spec().clone();
    files::warn_if_insecure(&spec.parameters());
    let samples = args.samples.read(&spec)?;
    let folder = KeyFolder::new(&args.keys);
    let client = folder.open_or_generate(&spec)?;
    let key_file = folder.server_keys(&client)?;
    // Keys of another secret would be found out only after their upload.
    spec.check_key_file(&key_file, Some(&client.encrypt(&samples[0])?))?;

    // A server that learns of failed decryptions can find the secret key. So nothing is decrypted until every result
    // has arrived and the connection is closed. Results wait on disk, as there may be more than memory holds.
    let mut waiting = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR to a writable folder")?;
    let mut times = fetch_all(remote, &client, &key_file, &samples, BufWriter::new(&waiting))?;
    waiting.rewind()?;

    let mut results = BufReader::new(waiting);
    let mut outputs = Vec::new();
    for (index, time) in show::progress("decrypting", Some(times.len())).wrap_iter(times.iter_mut().enumerate()) {
        let start = Instant::now();
        let decrypted = client.decrypt(&Encrypted::read_from(&mut results)?).map_err(files::advise_new_keys);
        outputs.push(decrypted.with_context(|| format!("sample {index}"))?);
        time.whole += start.elapsed().as_secs_f64();
    }
    show::note(summary(times));
    args.output.deliver(&spec.outputs(), &outputs)
}

/// The seconds that one sample took.
struct Time {
    whole: f64,
    /// By the server's own account.
    evaluation: Option<f64>,
}

/// Has the server evaluate every sample, writes the encrypted results to `sink`, and hangs up.
fn fetch_all(
    remote: Remote,
    client: &Client,
    key_file: &Path,
    samples: &[Vec<Array>],
    mut sink: impl Write,
) -> Result<Vec<Time>> {
    let upload = || {
        let _spinner = show::progress("sending the evaluation keys", None);
        remote.upload_key_file(key_file)
    };
    let keys = upload()?;
    let mut fetch = |sample: &[Array]| -> Result<Time> {
        let start = Instant::now();
        let inputs = client.encrypt(sample)?;
        let (results, evaluation) = match remote.run_timed(&keys, &inputs) {
            // The server's operator may remove keys at any time.
            Err(error) if error.kind() == ErrorKind::Keys => remote.run_timed(&upload()?, &inputs),
            answer => answer,
        }?;
        results.write_to(&mut sink).context("cannot keep its result; set TMPDIR to a folder with room")?;
        sink.flush()?;
        Ok(Time { whole: start.elapsed().as_secs_f64(), evaluation })
    };
    let numbered = show::progress("evaluating", Some(samples.len())).wrap_iter(samples.iter().enumerate());
    numbered.map(|(index, sample)| fetch(sample).with_context(|| format!("sample {index}"))).collect()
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
