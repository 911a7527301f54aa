//! `comte infer`: compiles a model, makes keys, encrypts, evaluates and decrypts, all in one process.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use comte::{Array, Device, Program};

use crate::device::DeviceArgs;
use crate::input::{self, InputArgs};
use crate::model::{Loaded, ModelArgs};
use crate::output::{OutputArgs, main_output};
use crate::session::{Agreement, Session};
use crate::{batches, show};

/// Samples that are evaluated exactly between two moves of the progress bar.
const CHUNK: usize = 64;
/// Moves of the progress bar within one encrypted sample.
const STEPS: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// A .npy or .npz file whose first axis counts samples, a CSV or TSV table, a PNG or JPEG picture, or a folder of pictures
    input: PathBuf,
    #[command(flatten)]
    output: OutputArgs,
    /// Run the compiled program on plain numbers, with modelled noise: quick, and with no keys
    #[arg(long)]
    simulate: bool,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    reading: InputArgs,
}

pub fn run(args: &Args) -> Result<()> {
    args.output.check(&[args.model.files(), vec![&args.input]].concat())?;
    let loaded = args.model.load(&args.reading)?;
    let samples = input::read(&args.input, &loaded.model.inputs(), &loaded.columns, &args.reading)?.samples;
    let device = (!args.simulate).then(|| args.device.open()).transpose()?;
    if device.is_some() && loaded.batch_size().is_none() {
        batches::suggest(samples.len());
    }
    let results = evaluate(&loaded, &samples, device.as_ref())?;
    args.output.deliver(&loaded.model.outputs(), &results)
}

/// The model's outputs for each sample: encrypted on the device if there is one, and otherwise simulated.
pub fn evaluate(loaded: &Loaded, samples: &[Vec<Array>], device: Option<&Device>) -> Result<Vec<Vec<Array>>> {
    let program = loaded.compile(device)?;
    let run = |inputs: &[Vec<Array>], unit: &str| match device {
        Some(device) => encrypted(&program, inputs, unit, device),
        None => simulated(&program, inputs, unit),
    };
    let results = match loaded.batch_size() {
        Some(count) => {
            let results = run(&batches::joined(samples, count)?, "batch")?;
            batches::split(&results, &loaded.model.outputs(), count, samples.len())?
        }
        None => run(samples, "sample")?,
    };
    let (main, mut agreement) = (main_output(&loaded.model.outputs()), Agreement::default());
    let bar = show::progress("checking", Some(samples.len()));
    for (samples, found) in samples.chunks(CHUNK).zip(results.chunks(CHUNK)) {
        let exact = loaded.exact_many(samples)?;
        found.iter().zip(exact).for_each(|(found, exact)| agreement.add(&found[main], &exact[main]));
        bar.inc(samples.len() as u64);
    }
    drop(bar);
    show::note(format!("against the plain model: {agreement}"));
    Ok(results)
}

/// `unit` is what messages call each of the program's inputs.
fn simulated(program: &Program, samples: &[Vec<Array>], unit: &str) -> Result<Vec<Vec<Array>>> {
    let bar = show::progress("simulating", Some(samples.len()));
    let results = program.simulate_watched(samples, &|done| bar.set_position(done as u64)).into_iter().enumerate();
    results.map(|(index, result)| result.with_context(|| format!("{unit} {index}"))).collect()
}

fn encrypted(program: &Program, samples: &[Vec<Array>], unit: &str, device: &Device) -> Result<Vec<Vec<Array>>> {
    // Under encryption a value that leaves its range can only be guessed at. Here it is named, before keys are made.
    simulated(program, samples, unit)?;
    let Session { client, server } = Session::start(program, device)?;
    let (bar, mut evaluating) = (show::progress("evaluating", Some(samples.len() * STEPS)), Duration::ZERO);
    let mut run = |index: usize, sample: &[Array]| {
        let (input, start) = (client.encrypt(sample)?, Instant::now());
        let mut watch = |started: usize, total: usize| {
            bar.set_position((index * STEPS + started * STEPS / total.max(1)) as u64);
            true
        };
        let output = server.run_watched(&input, &mut watch)?.context("the evaluation was stopped")?;
        evaluating += start.elapsed();
        anyhow::Ok(client.decrypt(&output)?)
    };
    let numbered = samples.iter().enumerate();
    let results = numbered.map(|(index, sample)| run(index, sample).with_context(|| format!("{unit} {index}")));
    let results = results.collect::<Result<Vec<_>>>()?;
    drop(bar);
    let (each, peak) =
        (show::seconds(evaluating.as_secs_f64() / samples.len() as f64), show::bytes(device.peak_bytes()));
    show::note(format!("evaluated {} under encryption in {each} each; peak memory {peak}", samples.len()));
    Ok(results)
}
