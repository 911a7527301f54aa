//! One CIFAR-10 image at a time through the paper's ResNet-20, calibrated on training images.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use comte::{Array, Model, Normalisation, Options, Relu};

use super::{Bench, Record};
use crate::input::{self, InputArgs};
use crate::model::Loaded;
use crate::session::{Agreement, Session};
use crate::show;

const MEAN: [f64; 3] = [0.4914, 0.4822, 0.4465];
const DEVIATION: [f64; 3] = [0.2023, 0.1994, 0.2010];
/// The accuracy rule: the top class is the plain model's on this share of the images, and no logit is further off.
const LEAST_AGREEMENT: f64 = 0.99;
const LARGEST_ERROR: f64 = 0.5;

/// The images that go through one plan for the figure of throughput.
const SIDE_BY_SIDE: usize = 4;

/// The model, and the test images.
fn load(bench: &Bench, relu: Relu) -> Result<(Loaded, Vec<Vec<Array>>)> {
    let data = bench.data()?;
    let model = Model::from_onnx(data.join("resnet20/resnet20.onnx"))?;
    let read = |file: &str, limit| {
        input::read(&data.join(file), &model.inputs(), &[], &InputArgs { limit, ..InputArgs::default() })
    };
    let images = read("cifar10/images.npy", Some(bench.args.limit))?.samples;
    let normalisation = Normalisation::new(255.0, &MEAN, &DEVIATION)?;
    let options = Options::new().samples(read("cifar10/calibration.npy", None)?.samples).ring(16).relu(relu);
    Ok((Loaded::new(model, options, normalisation), images))
}

/// The share of the top classes that agree, if the accuracy rule holds.
fn check(agreement: &Agreement) -> Result<f64> {
    let share = agreement.same_top_class as f64 / agreement.samples as f64;
    ensure!(
        share >= LEAST_AGREEMENT && agreement.worst_error <= LARGEST_ERROR,
        "{agreement}, where the rule asks for {LARGEST_ERROR} and {LEAST_AGREEMENT} of them; run `comte doctor`"
    );
    Ok(share)
}

pub fn run(bench: &Bench, name: &str, relu: Relu) -> Result<()> {
    let (loaded, images) = load(bench, relu)?;
    let start = Instant::now();
    let program = loaded.compile(Some(&bench.device))?;
    let Session { client, server } = Session::start(&program, &bench.device)?;
    let first = server.upload(&client.encrypt(&images[0])?)?;
    let setup_seconds = start.elapsed().as_secs_f64();
    server.evaluate(&first)?;

    // Every timed run is checked. If there are fewer images than a median needs, they run again.
    let (runs, mut times, mut agreement) = (images.len().max(bench.runs()), Vec::new(), Agreement::default());
    let bar = show::progress("evaluating", Some(runs));
    for index in bar.wrap_iter((0..images.len()).cycle().take(runs)) {
        let input = server.upload(&client.encrypt(&images[index])?)?;
        let output = bench.timed(&mut times, || Ok(server.evaluate(&input)?))?;
        let logits = client.decrypt(&server.download(&output)?).with_context(|| format!("image {index}"))?;
        agreement.add(&logits[0], &loaded.exact(&images[index])?[0]);
    }
    drop(bar);
    let share = check(&agreement)?;
    let timing = bench.timing(times, || Ok(server.evaluate(&first).map(drop)?))?;
    let record = Record::of_program(name, timing, setup_seconds, &program).with("images", images.len());
    bench.report(record.with("agreement", share).with("worst_error", agreement.worst_error))
}

/// The time for each image when several run at once, their transfers included.
pub fn run_side_by_side(bench: &Bench) -> Result<()> {
    let ((loaded, images), start) = (load(bench, Relu::Fitted)?, Instant::now());
    let program = loaded.compile(Some(&bench.device))?;
    let Session { client, server } = Session::start(&program, &bench.device)?;
    let images: Vec<_> = images.iter().cycle().take(SIDE_BY_SIDE).collect();
    let inputs = images.iter().map(|image| client.encrypt(image)).collect::<comte::Result<Vec<_>>>()?;
    server.run_many(&inputs)?;
    let setup_seconds = start.elapsed().as_secs_f64();

    let (timing, outputs) = bench.time(|| Ok(server.run_many(&inputs)?))?;
    let mut agreement = Agreement::default();
    for (image, output) in images.into_iter().zip(&outputs) {
        agreement.add(&client.decrypt(output)?[0], &loaded.exact(image)?[0]);
    }
    let record = Record::of_program("resnet20/throughput", timing.per(SIDE_BY_SIDE), setup_seconds, &program);
    let record = record.with("images", SIDE_BY_SIDE).with("agreement", check(&agreement)?);
    bench.report(record.with("worst_error", agreement.worst_error))
}
