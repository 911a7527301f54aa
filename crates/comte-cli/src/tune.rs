//! `comte tune`: times the kernels' variants on the GPU at hand, and keeps the fastest for later runs.

use anyhow::Result;
use comte_cuda::{Cuda, Options, Trial};
use comte_plan::Backend;

use crate::{device, show};

#[derive(clap::Args)]
pub struct Args {
    /// The GPU to tune for: cuda or cuda:N
    #[arg(long, default_value = "cuda", value_parser = device::gpu)]
    device: usize,
}

pub fn run(args: &Args) -> Result<()> {
    let cuda = Cuda::new(args.device, Options::default())?;
    show::note(format!("device: {}", cuda.name()));
    let spinner = show::progress("timing variants", None);
    let trials = cuda.tune()?;
    drop(spinner);
    let row = |trial: &Trial| {
        let verdict = if trial.chosen { "chosen" } else { "" };
        vec![trial.setting.to_owned(), trial.value.clone(), show::seconds(trial.seconds), verdict.to_owned()]
    };
    let heading = ["setting", "value", "time"].map(String::from).to_vec();
    show::line(show::table(&[heading].into_iter().chain(trials.iter().map(row)).collect::<Vec<_>>()))?;
    show::note("later runs on this kind of GPU use the chosen values");
    Ok(())
}
