//! `comte encrypt`: samples as ciphertexts, under a secret or a public key.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use comte::ckks::PublicKey;
use comte::{Array, Encrypted, ErrorKind, FileKind, Stored};

use super::{LimitArgs, SampleArgs, keygen};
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
    /// Encrypt only these of the model's inputs. `comte run --with` joins them with the others
    #[arg(long, value_name = "INPUT,...", value_delimiter = ',')]
    only: Vec<String>,
    #[command(flatten)]
    limits: LimitArgs,
}

pub fn run(args: &Args) -> Result<()> {
    output::check_path(&args.output, &[&args.client_part, &args.samples.input, &args.key])?;
    let spec = super::client_part(&args.client_part, &args.limits)?;
    let samples =
        if args.only.is_empty() { args.samples.read(&spec)? } else { args.samples.read_only(&spec, &args.only)? };
    let named = |sample: &[Array]| args.only.iter().map(String::as_str).zip(sample.to_vec()).collect::<Vec<_>>();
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
        save(&|sample| {
            if args.only.is_empty() { spec.encrypt(&key, sample) } else { spec.encrypt_named(&key, &named(sample)) }
        })?;
    } else {
        let client = keygen::client(&spec, &args.key)?;
        save(&|sample| {
            if args.only.is_empty() { client.encrypt(sample) } else { client.encrypt_named(&named(sample)) }
        })?;
    }
    show::note(format!("wrote {}: {}", args.output.display(), super::samples(samples.len())));
    Ok(())
}
