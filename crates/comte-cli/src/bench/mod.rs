//! `comte bench`: the Cheddar paper's workloads, and larger ones. Each checks the output of a timed run, and a wrong one gives no figure.

mod bootstrap;
mod classifier;
mod eager;
mod helr;
mod ops;
mod record;
mod search;
mod sentences;
mod sort;
mod trees;

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use comte::ckks::Complex;
use comte::{Array, Device};
use comte_cuda::{Cuda, Options};
use comte_plan::Passes;

use self::classifier::{RESNET_18, RESNET_20, RESNET_20_COMPOSITE, RESNET_50};
pub use self::record::{Record, Timing};
use crate::device::DeviceArgs;
use crate::model::Loaded;
use crate::session::Session;
use crate::show;

struct Workload {
    name: &'static str,
    /// The figures that it gives, if there are several. Each can be asked for alone.
    parts: &'static [&'static str],
    when: When,
    run: fn(&Bench) -> Result<()>,
}

/// Whether a workload runs when none is named.
#[derive(PartialEq)]
enum When {
    Always,
    WithData,
    Named,
}

/// In order of memory, because the peak that is reported is the process's.
const WORKLOADS: &[Workload] = &[
    Workload { name: "ops", parts: ops::PARTS, when: When::Always, run: ops::run },
    Workload { name: "eager", parts: eager::PARTS, when: When::Named, run: eager::run },
    Workload { name: "bootstrap", parts: &[], when: When::Always, run: bootstrap::run },
    Workload { name: "bootstrap/35", parts: &[], when: When::Named, run: bootstrap::run_at_scale_35 },
    Workload { name: "bootstrap/throughput", parts: &[], when: When::Named, run: bootstrap::run_side_by_side },
    Workload { name: "trees", parts: &[], when: When::Named, run: trees::run },
    Workload { name: "search/small", parts: &[], when: When::Named, run: |bench| search::SMALL.run(bench) },
    Workload { name: "sort", parts: &[], when: When::Always, run: sort::run },
    Workload { name: "helr", parts: &[], when: When::WithData, run: helr::run },
    Workload { name: "resnet20", parts: &[], when: When::WithData, run: |bench| RESNET_20.run(bench) },
    Workload { name: "resnet20/composite", parts: &[], when: When::Named, run: |bench| RESNET_20_COMPOSITE.run(bench) },
    Workload {
        name: "resnet20/throughput",
        parts: &[],
        when: When::Named,
        run: |bench| RESNET_20.run_in_batches(bench),
    },
    Workload {
        name: "resnet20/keys",
        parts: &[],
        when: When::Named,
        run: |bench| RESNET_20.run_with_master_keys(bench),
    },
    Workload { name: "resnet18", parts: &[], when: When::Named, run: |bench| RESNET_18.run(bench) },
    Workload { name: "resnet50", parts: &[], when: When::Named, run: |bench| RESNET_50.run(bench) },
    Workload { name: "minilm", parts: &[], when: When::Named, run: |bench| sentences::MINILM.run(bench) },
    Workload { name: "distilbert", parts: &[], when: When::Named, run: |bench| sentences::DISTILBERT.run(bench) },
    Workload { name: "bert", parts: &[], when: When::Named, run: |bench| sentences::BERT.run(bench) },
    Workload { name: "search", parts: &[], when: When::Named, run: |bench| search::LARGE.run(bench) },
];

#[derive(clap::Args)]
pub struct Args {
    /// ops (or one of them, such as multiply/23), eager, bootstrap, bootstrap/35, bootstrap/throughput, helr, sort,
    /// resnet20, resnet20/composite, resnet20/throughput, resnet20/keys, resnet18, resnet50, bert, distilbert, minilm,
    /// trees, search or search/small [default: the paper's five, those that need data only if it is given]
    #[arg(value_name = "WORKLOAD")]
    names: Vec<String>,
    /// The folder of benchmark data
    #[arg(long, value_name = "DIR", env = "COMTE_DATA", hide_env_values = true)]
    data: Option<PathBuf>,
    /// Print one JSON object for each figure
    #[arg(long)]
    json: bool,
    /// How many test images, sentences or rows a model runs under encryption
    #[arg(long, value_name = "N", default_value = "100")]
    limit: NonZeroUsize,
    /// Also give the GPU's time by phase and kind of kernel, beside the cost model's floor
    #[arg(long)]
    profile: bool,
    /// Switch these of the GPU's passes off
    #[arg(long, value_name = "PASS,...", value_delimiter = ',')]
    without: Vec<Pass>,
    #[command(flatten)]
    device: DeviceArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Pass {
    SequentialFusion,
    ParallelFusion,
    Batching,
}

impl Args {
    fn names(&self, figure: &str) -> bool {
        self.names.iter().any(|name| name == figure)
    }

    /// `multiply` stands for `multiply/23` and `multiply/47`.
    fn names_part(&self, part: &str) -> bool {
        self.names(part) || part.split_once('/').is_some_and(|(family, _)| self.names(family))
    }
}

/// What a workload runs with.
pub struct Bench<'a> {
    pub device: Device,
    args: &'a Args,
    cuda: Option<&'a Cuda>,
    /// Whether all the parts of the current workload are wanted.
    whole: bool,
    reported: &'a Cell<usize>,
}

impl Bench<'_> {
    /// Whether this part of the workload was asked for.
    pub fn wants(&self, part: &str) -> bool {
        self.whole || self.args.names_part(part)
    }

    pub fn data(&self) -> Result<&Path> {
        self.args.data.as_deref().context("this workload needs its data; name the folder with --data or COMTE_DATA")
    }

    /// The number of timed runs that a figure needs.
    pub fn runs(&self) -> usize {
        if self.cuda.is_some() { 11 } else { 3 }
    }

    /// The median time of `work` after a warm-up, and the last timed run's output.
    pub fn time<T>(&self, work: impl FnMut() -> Result<T>) -> Result<(Timing, T)> {
        self.time_runs(self.runs(), work)
    }

    pub fn time_runs<T>(&self, runs: usize, mut work: impl FnMut() -> Result<T>) -> Result<(Timing, T)> {
        let mut output = self.timed(&mut Vec::new(), &mut work)?;
        let mut times = Vec::new();
        for _ in 0..runs {
            drop(output);
            output = self.timed(&mut times, &mut work)?;
        }
        Ok((self.timing(times, || self.timed(&mut Vec::new(), work).map(drop))?, output))
    }

    /// Runs `work` on an idle device, waits for it, and adds the time that took to `times`.
    pub fn timed<T>(&self, times: &mut Vec<f64>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.device.synchronize()?;
        let start = Instant::now();
        let output = work()?;
        self.device.synchronize()?;
        times.push(start.elapsed().as_secs_f64());
        Ok(output)
    }

    /// The median of `times`. A profile slows the work down, so it comes from one more run.
    pub fn timing(&self, times: Vec<f64>, again: impl FnOnce() -> Result<()>) -> Result<Timing> {
        let mut timing = Timing::median(times);
        if let Some(cuda) = self.cuda.filter(|_| self.args.profile) {
            cuda.start_profile();
            again()?;
            timing.profile = cuda.finish_profile()?;
        }
        Ok(timing)
    }

    /// Compiles a model, makes its keys, and times it on one input. Returns its figure, for one of `parts` equal parts
    /// of a run, and a timed run's first output.
    pub fn program(
        &self,
        name: &str,
        loaded: &Loaded,
        input: &[Array],
        runs: usize,
        parts: usize,
    ) -> Result<(Record, Array)> {
        let start = Instant::now();
        let program = loaded.compile(Some(&self.device))?;
        let Session { client, server } = Session::start(&program, &self.device)?;
        let input = server.upload(&client.encrypt(input)?)?;
        let setup_seconds = start.elapsed().as_secs_f64();
        let (timing, output) = self.time_runs(runs, || Ok(server.evaluate(&input)?))?;
        let record = Record::of_program(name, timing.per(parts), setup_seconds, &program);
        Ok((record, client.decrypt(&server.download(&output)?)?.swap_remove(0)))
    }

    /// Prints a figure, with the device and its peak memory.
    pub fn report(&self, mut record: Record) -> Result<()> {
        if !self.args.without.is_empty() {
            let names =
                self.args.without.iter().filter_map(|pass| Some(pass.to_possible_value()?.get_name().to_owned()));
            record = record.with("without", names.collect::<Vec<_>>());
        }
        let first = self.reported.replace(self.reported.get() + 1) == 0;
        let text = if self.args.json { record.json(&self.device) } else { record.text(&self.device, first) };
        Ok(show::line(text)?)
    }
}

/// Slots with both parts uniform in `[-1, 1]`.
fn random_slots(count: usize) -> Vec<Complex> {
    let part = || 2.0 * fastrand::f64() - 1.0;
    (0..count).map(|_| Complex::new(part(), part())).collect()
}

/// The mean and the worst precision in bits, from the errors' magnitudes.
pub fn precision(errors: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let errors: Vec<f64> = errors.into_iter().map(|error| if error.is_nan() { f64::INFINITY } else { error }).collect();
    let mean = errors.iter().sum::<f64>() / errors.len() as f64;
    (-mean.log2(), -errors.into_iter().fold(0.0, f64::max).log2())
}

pub fn run(args: &Args) -> Result<()> {
    let knows = |name: &str, workload: &Workload| {
        workload.name == name || workload.parts.iter().any(|part| *part == name || part.split('/').next() == Some(name))
    };
    if let Some(name) = args.names.iter().find(|name| !WORKLOADS.iter().any(|workload| knows(name, workload))) {
        let known: Vec<&str> = WORKLOADS.iter().map(|workload| workload.name).collect();
        bail!("there is no workload {name:?}; choose from {}", known.join(", "));
    }
    let [sequential_fusion, parallel_fusion, batching] =
        [Pass::SequentialFusion, Pass::ParallelFusion, Pass::Batching].map(|pass| !args.without.contains(&pass));
    let passes = Passes { sequential_fusion, parallel_fusion, batching };
    let (device, cuda) = args.device.open_with(Options { passes, ..Options::default() })?;
    let needs_gpu = args.profile || !args.without.is_empty();
    ensure!(cuda.is_some() || !needs_gpu, "--profile and --without apply to a GPU; leave them out on the CPU");
    let reported = Cell::new(0);
    for workload in WORKLOADS {
        let by_default = args.names.is_empty() && workload.when != When::Named;
        let whole = by_default || args.names(workload.name);
        if by_default && workload.when == When::WithData && args.data.is_none() {
            show::note(format!("{}: skipped; name its data with --data or COMTE_DATA", workload.name));
        } else if whole || workload.parts.iter().any(|part| args.names_part(part)) {
            let bench = Bench { device: device.clone(), args, cuda: cuda.as_ref(), whole, reported: &reported };
            (workload.run)(&bench).context(workload.name)?;
        }
    }
    Ok(())
}
