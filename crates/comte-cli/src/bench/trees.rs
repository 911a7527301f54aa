//! One row of a census table at a time, through one-hot encoding and boosted trees.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use comte::{Array, Model, OnnxOptions, Options};

use super::{Bench, Record};
use crate::input::{self, InputArgs};
use crate::model::Loaded;
use crate::output::main_output;
use crate::session::Session;
use crate::show;

/// How far any row's probability may be from the one that XGBoost gives.
const LARGEST_ERROR: f64 = 0.005;

/// The error of the last class's probability, which must be within the rule.
fn checked_error(found: &Array, expected: f64, row: usize) -> Result<f64> {
    let error = found.data().last().map_or(f64::NAN, |found| (found - expected).abs());
    ensure!(error <= LARGEST_ERROR, "row {row} is off by {error:.2e}, where the rule allows {LARGEST_ERROR}");
    Ok(error)
}

pub fn run(bench: &Bench) -> Result<()> {
    let data = bench.data()?;
    let file = data.join("trees/trees.onnx");
    ensure!(file.exists(), "{} is missing; make it with examples/trees/prepare.py", file.display());
    let model = Model::from_onnx_with(file, &OnnxOptions::new().client_steps(true))?;
    let read = |file: &str| input::read(&data.join(file), &model.inputs(), &[], &InputArgs::default());
    let (calibration, rows) = (read("adult/train.csv")?.samples, read("adult/test.csv")?.samples);
    let path = data.join("trees/probabilities.npy");
    let bytes = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let expected = input::decode_array(&bytes)?.values;
    ensure!(expected.len() == rows.len(), "{} does not have a probability for each test row", path.display());
    let output = main_output(&model.outputs());

    let start = Instant::now();
    let program = Loaded::plain(model, Options::new().samples(calibration)).compile(Some(&bench.device))?;
    let Session { client, server } = Session::start(&program, &bench.device)?;
    let first = server.upload(&client.encrypt(&rows[0])?)?;
    let setup_seconds = start.elapsed().as_secs_f64();
    server.evaluate(&first)?;

    let mut simulated_error: f64 = 0.0;
    for (row, found) in program.simulate_many(&rows).into_iter().enumerate() {
        simulated_error =
            simulated_error.max(checked_error(&found?[output], expected[row], row).context("in simulation")?);
    }

    // Every timed run is checked. If there are fewer rows than a median needs, they run again.
    let count = rows.len().min(bench.args.limit.get());
    let runs = count.max(bench.runs());
    let mut times = Vec::new();
    let mut worst_error: f64 = 0.0;
    for row in show::progress("evaluating", Some(runs)).wrap_iter((0..count).cycle().take(runs)) {
        let input = server.upload(&client.encrypt(&rows[row])?)?;
        let result = bench.timed(&mut times, || Ok(server.evaluate(&input)?))?;
        let found = client.decrypt(&server.download(&result)?)?;
        worst_error = worst_error.max(checked_error(&found[output], expected[row], row)?);
    }
    let timing = bench.timing(times, || Ok(server.evaluate(&first).map(drop)?))?;
    let record = Record::of_program("trees", timing, setup_seconds, &program);
    let record = record.with("rows", count).with("worst_error", worst_error);
    bench.report(record.with("simulated", rows.len()).with("simulated_worst_error", simulated_error))
}
