//! `comte encrypt`: samples as ciphertexts, under a secret or a public key.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use comte::ckks::PublicKey;
use comte::{Array, Encrypted, ErrorKind, FileKind, Stored};

use super::{LimitArgs, OnlyArgs, SampleArgs, keygen};
use crate::{output, show};

#[derive(clap::Args)]
pub struct Args {
    /// The model's client part
    client_part: PathBuf,
    #[command(flatten)]
    samples: SampleArgs,
    /// The secret key, or the public key, which gives a file twice as large
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Where to write the encrypted inputs
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    only: OnlyArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

pub fn run(args: &Args) -> Result<()> {
    output::check_path(&args.output, &[&args.client_part, &args.samples.input, &args.key])?;
    let spec = super::client_part(&args.client_part, &args.limits)?;
    let samples = args.only.read(&args.samples, &spec)?;
    let save = |encrypt: &dyn Fn(&[Array]) -> comte::Result<Encrypted>| {
        let inputs = samples.iter().enumerate().map(|(index, sample)| {
            encrypt(sample).map_err(|error| match error.kind() {
                ErrorKind::Keys => anyhow!(error).context(args.key.display().to_string()),
                _ => anyhow!(error).context(format!("{}, sample {index}", args.samples.input.display())),
            })
        });
        Encrypted::save_all(&args.output, show::progress("encrypting", Some(samples.len())).wrap_iter(inputs))
    };
    if FileKind::of_file(&args.key)? == FileKind::PublicKey {
        let key = PublicKey::load(&args.key)?;
        save(&|sample| args.only.encrypt_publicly(&spec, &key, sample))?;
    } else {
        let client = keygen::client(&spec, &args.key)?;
        save(&|sample| args.only.encrypt(&client, sample))?;
    }
    show::note(format!("wrote {}: {}", args.output.display(), super::samples(samples.len())));
    Ok(())
}
