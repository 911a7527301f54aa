//! `comte run`: the server's step, on files. It takes no secret key.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use comte::{Encrypted, Program, Resident, Server, Stored};

use super::LimitArgs;
use crate::device::DeviceArgs;
use crate::{batches, output, show};

#[derive(clap::Args)]
pub struct Args {
    /// The compiled model
    model: PathBuf,
    /// The encrypted inputs
    input: PathBuf,
    /// Further inputs that every sample shares, from `comte encrypt --only` or from an earlier run. It may be repeated
    #[arg(long, value_name = "FILE")]
    with: Vec<PathBuf>,
    /// Give each sample's run the result of the one before, and write only the last. The model needs `compile --carry`
    #[arg(long = "loop")]
    in_a_loop: bool,
    /// The client's evaluation keys or master keys
    #[arg(long, value_name = "FILE")]
    keys: PathBuf,
    /// Where to write the encrypted results
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let sources = [&args.model, &args.input, &args.keys].into_iter().chain(&args.with);
    output::check_path(&args.output, &sources.map(PathBuf::as_path).collect::<Vec<_>>())?;
    let program = Program::load_with(&args.model, &args.limits.options())?;
    super::warn_if_insecure(&program.client_spec().parameters());
    let name = || args.input.display().to_string();
    let mut inputs = Encrypted::load_all(&args.input)?.peekable();
    let shared = args.with.iter().map(Encrypted::load).collect::<comte::Result<Vec<_>>>()?;
    // Preparing a large model takes a while, so files that do not belong together are refused first.
    let first = inputs.peek().cloned().transpose()?;
    for (part, path) in first.iter().zip([&args.input]).chain(shared.iter().zip(&args.with)) {
        program.client_spec().check_inputs(part).with_context(|| path.display().to_string())?;
        program.client_spec().check_key_file(&args.keys, Some(part))?;
    }
    let mut server = {
        let device = args.device.open()?;
        let _spinner = show::progress("preparing the model and the keys", None);
        Server::from_key_file(&program, &args.keys, &device)?
    };
    let shared = shared.into_iter().map(|part| server.keep(&part)).collect::<comte::Result<Vec<_>>>()?;
    let run = |parts: &[Resident], inputs: Encrypted| {
        let own = server.upload(&inputs)?;
        server.evaluate(&server.join(&[&own].into_iter().chain(parts).collect::<Vec<_>>())?)
    };
    let (count, start) = (inputs.len(), Instant::now());
    if !args.in_a_loop {
        batches::suggest(count);
    }
    let inputs = show::progress("evaluating", Some(count)).wrap_iter(inputs);
    if args.in_a_loop {
        // After the first run, whatever is not carried comes from the parts that are kept.
        let mut parts = shared;
        for inputs in inputs {
            parts = vec![run(&parts, inputs?).with_context(name)?];
        }
        server.download(&parts[0])?.save(&args.output)?;
    } else {
        let results = inputs.map(|inputs| server.download(&run(&shared, inputs?)?));
        Encrypted::save_all(&args.output, results.map(|result| result.with_context(name)))?;
    }
    let each = show::seconds(start.elapsed().as_secs_f64() / count as f64);
    let what = if args.in_a_loop { "the result after " } else { "" };
    show::note(format!("wrote {}: {what}{}, {each} each", args.output.display(), super::samples(count)));
    Ok(())
}
