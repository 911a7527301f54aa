//! `comte decrypt`: a server's results as plain numbers.

use std::path::PathBuf;

use anyhow::{Context, Result};
use comte::{Encrypted, Flooding};

use super::{LimitArgs, keygen};
use crate::output::OutputArgs;
use crate::show;

#[derive(clap::Args)]
pub struct Args {
    /// The model's client part
    client_part: PathBuf,
    /// The encrypted results
    results: PathBuf,
    /// The secret key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    #[command(flatten)]
    output: OutputArgs,
    /// Flood the results with noise so that they can be shared, given a bound on their error. This costs 17 bits or more
    #[arg(long, value_name = "ERROR")]
    flood: Option<f64>,
    /// How many samples will ever be shared under this key [default: those of this file]
    #[arg(long, value_name = "N", requires = "flood")]
    queries: Option<u64>,
    #[command(flatten)]
    limits: LimitArgs,
}

pub fn run(args: &Args) -> Result<()> {
    args.output.check(&[&args.client_part, &args.results, &args.key])?;
    let spec = super::client_part(&args.client_part, &args.limits)?;
    let (client, results) = (keygen::client(&spec, &args.key)?, Encrypted::load_all(&args.results)?);
    let queries = args.queries.unwrap_or(0).max(results.len() as u64);
    let flooding = args.flood.map(|error| Flooding::new(error).queries(queries));
    let bar = show::progress("decrypting", Some(results.len()));
    let decrypt = |result: Encrypted| {
        // The exact decryption comes first even when flooding, whose own refusals say nothing about the key.
        let outputs = client.decrypt(&result).map_err(super::advise_new_keys)?;
        anyhow::Ok(flooding.map_or(Ok(outputs), |flooding| client.decrypt_for_sharing(&result, &flooding))?)
    };
    let numbered = bar.wrap_iter(results.enumerate());
    let outputs = numbered.map(|(index, result)| {
        show::warnings(&format!("sample {index}: "), || decrypt(result?))
            .with_context(|| format!("{}, sample {index}", args.results.display()))
    });
    let outputs = outputs.collect::<Result<Vec<_>>>()?;
    drop(bar);
    args.output.deliver(&spec.outputs(), &outputs)
}
