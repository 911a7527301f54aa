//! One image at a time through a ResNet, calibrated on other images.

use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use comte::{Array, Client, ErrorKind, Model, Normalisation, Options, PreparedProgram, Program, Relu};

use super::{Bench, Record};
use crate::input::{self, InputArgs};
use crate::model::Loaded;
use crate::session::{Agreement, Session};
use crate::{batches, show};

/// The images that share ciphertexts for the figure of throughput. Twelve fill an even number of them in every layer.
const BATCH: NonZeroUsize = NonZeroUsize::new(12).unwrap();

/// A model with its images, by their paths in the folder of data.
#[derive(Clone, Copy)]
pub struct Classifier {
    name: &'static str,
    model: &'static str,
    images: &'static Images,
    relu: Relu,
}

struct Images {
    test: &'static str,
    calibration: &'static str,
    mean: [f64; 3],
    deviation: [f64; 3],
    /// The compiler's target, if it is not the default.
    target_error: Option<f64>,
    rule: Rule,
}

/// The top class is the plain model's on `least_agreement` of the images, and no logit is further off than
/// `largest_error`.
struct Rule {
    least_agreement: f64,
    largest_error: f64,
    /// If there is one, all the test images are simulated too, and this share of them may be refused as out of range.
    most_refused: Option<f64>,
}

const CIFAR_10: Images = Images {
    test: "cifar10/images.npy",
    calibration: "cifar10/calibration.npy",
    mean: [0.4914, 0.4822, 0.4465],
    deviation: [0.2023, 0.1994, 0.2010],
    target_error: None,
    rule: Rule { least_agreement: 0.99, largest_error: 0.5, most_refused: None },
};

const IMAGENET: Images = Images {
    test: "imagenet/test",
    calibration: "imagenet/calibration",
    mean: [0.485, 0.456, 0.406],
    deviation: [0.229, 0.224, 0.225],
    target_error: Some(0.25),
    rule: Rule { least_agreement: 0.96, largest_error: 0.25, most_refused: Some(0.02) },
};

pub const RESNET_20: Classifier =
    Classifier { name: "resnet20", model: "resnet20/resnet20.onnx", images: &CIFAR_10, relu: Relu::Fitted };
pub const RESNET_20_COMPOSITE: Classifier =
    Classifier { name: "resnet20/composite", relu: Relu::Composite, ..RESNET_20 };
pub const RESNET_18: Classifier =
    Classifier { name: "resnet18", model: "resnet18/resnet18.onnx", images: &IMAGENET, relu: Relu::Fitted };
pub const RESNET_50: Classifier = Classifier { name: "resnet50", model: "resnet50/resnet50.onnx", ..RESNET_18 };

impl Rule {
    /// The share of the top classes that agree, if the rule holds.
    fn check(&self, agreement: &Agreement) -> Result<f64> {
        let Self { least_agreement, largest_error, .. } = *self;
        let share = agreement.same_top_class as f64 / agreement.samples as f64;
        ensure!(
            share >= least_agreement && agreement.worst_error <= largest_error,
            "{agreement}, where the rule asks for {largest_error} and {least_agreement} of them; run `comte doctor`"
        );
        Ok(share)
    }
}

/// The test images that simulation accepts, and how it did.
struct Simulated {
    accepted: Vec<Vec<Array>>,
    refused: usize,
    agreement: Agreement,
}

impl Classifier {
    /// The model, and up to `limit` test images.
    fn load(&self, bench: &Bench, limited: bool, batch: Option<NonZeroUsize>) -> Result<(Loaded, Vec<Vec<Array>>)> {
        let data = bench.data()?;
        let model = Model::from_onnx(data.join(self.model))?;
        let read = |file: &str, limit| {
            input::read(&data.join(file), &model.inputs(), &[], &InputArgs { limit, ..InputArgs::default() })
        };
        let images = read(self.images.test, limited.then_some(bench.args.limit))?.samples;
        let normalisation = Normalisation::new(255.0, &self.images.mean, &self.images.deviation)?;
        let samples = read(self.images.calibration, None)?.samples;
        let joined = batch.map(|count| batches::joined(&samples, count)).transpose()?;
        let options = Options::new().samples(joined.unwrap_or(samples)).ring(16).relu(self.relu);
        let options = self.images.target_error.into_iter().fold(options, Options::target_error);
        Ok((batch.into_iter().try_fold(Loaded::new(model, options, normalisation), Loaded::in_batches)?, images))
    }

    fn simulate(
        &self,
        loaded: &Loaded,
        program: &Program,
        images: Vec<Vec<Array>>,
        most_refused: f64,
    ) -> Result<Simulated> {
        let _spinner = show::progress("simulating", None);
        let results = program.simulate_many(&images).into_iter().zip(loaded.exact_many(&images)?);
        let count = images.len();
        let mut simulated = Simulated { accepted: Vec::new(), refused: 0, agreement: Agreement::default() };
        for (image, (found, exact)) in images.into_iter().zip(results) {
            match found {
                Err(error) if error.kind() == ErrorKind::Range => simulated.refused += 1,
                found => {
                    simulated.agreement.add(&found?[0], &exact[0]);
                    simulated.accepted.push(image);
                }
            }
        }
        ensure!(
            simulated.refused as f64 <= most_refused * count as f64,
            "{} of {count} images leave the calibrated ranges, where the rule allows {most_refused} of them",
            simulated.refused
        );
        self.images.rule.check(&simulated.agreement).context("in simulation")?;
        Ok(simulated)
    }

    pub fn run(&self, bench: &Bench) -> Result<()> {
        let rule = &self.images.rule;
        let (loaded, images) = self.load(bench, rule.most_refused.is_none(), None)?;
        let start = Instant::now();
        let program = loaded.compile(Some(&bench.device))?;
        let Session { client, server } = Session::start(&program, &bench.device)?;
        let first = server.upload(&client.encrypt(&images[0])?)?;
        let setup_seconds = start.elapsed().as_secs_f64();
        server.evaluate(&first)?;

        let simulated =
            rule.most_refused.map(|most| self.simulate(&loaded, &program, images.clone(), most)).transpose()?;
        let images = simulated.as_ref().map_or(&images, |simulated| &simulated.accepted);
        let images = &images[..images.len().min(bench.args.limit.get())];
        let exact = loaded.exact_many(images)?;

        // Every timed run is checked. If there are fewer images than a median needs, they run again.
        let runs = images.len().max(bench.runs());
        let mut times = Vec::new();
        let mut agreement = Agreement::default();
        let bar = show::progress("evaluating", Some(runs));
        for index in bar.wrap_iter((0..images.len()).cycle().take(runs)) {
            let input = server.upload(&client.encrypt(&images[index])?)?;
            let output = bench.timed(&mut times, || Ok(server.evaluate(&input)?))?;
            let logits = client.decrypt(&server.download(&output)?).with_context(|| format!("image {index}"))?;
            agreement.add(&logits[0], &exact[index][0]);
        }
        drop(bar);
        let share = rule.check(&agreement)?;
        let timing = bench.timing(times, || Ok(server.evaluate(&first).map(drop)?))?;
        let mut record = Record::of_program(self.name, timing, setup_seconds, &program).with("images", images.len());
        record = record.with("agreement", share).with("worst_error", agreement.worst_error);
        record = self.images.target_error.into_iter().fold(record, |record, error| record.with("target_error", error));
        if let Some(Simulated { refused, agreement, .. }) = &simulated {
            record = record.with("simulated", agreement.samples + refused).with("refused", *refused);
            record = record.with("simulated_agreement", rule.check(agreement)?);
            record = record.with("simulated_worst_error", agreement.worst_error);
        }
        bench.report(record)
    }

    /// The time to derive the program's keys from a file of master keys, and that to load a file of evaluation keys. The
    /// derived keys must then meet the rule.
    pub fn run_with_master_keys(&self, bench: &Bench) -> Result<()> {
        let (loaded, images) = self.load(bench, true, None)?;
        let start = Instant::now();
        let program = loaded.compile(Some(&bench.device))?;
        let prepared = PreparedProgram::new(&program, &bench.device)?;
        let client = Client::new(program.client_spec())?;
        let folder = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR to a writable one")?;
        let [master, evaluation] = ["master.keys", "eval.keys"].map(|name| folder.path().join(name));
        client.save_master_keys(&master)?;
        let setup_seconds = start.elapsed().as_secs_f64();

        // A device forgets derived keys with their last server, so every run derives them all.
        let (timing, server) = bench.time(|| Ok(prepared.server_from_key_file(&master)?))?;
        let mut agreement = Agreement::default();
        for (image, exact) in images.iter().zip(loaded.exact_many(&images)?) {
            agreement.add(&client.decrypt(&server.run(&client.encrypt(image)?)?)?[0], &exact[0]);
        }
        drop(server);
        client.save_evaluation_keys(&evaluation)?;
        let (loading, _) = bench.time(|| Ok(prepared.server_from_key_file(&evaluation)?))?;

        let record = Record::of_program(&format!("{}/keys", self.name), timing, setup_seconds, &program);
        let record = record.with("master_key_bytes", program.report().master_key_bytes());
        let record = record.with("load_seconds", loading.seconds).with("images", images.len());
        let record = record.with("agreement", self.images.rule.check(&agreement)?);
        bench.report(record.with("worst_error", agreement.worst_error))
    }

    /// The time for each image when a batch of them shares ciphertexts, its transfers included.
    pub fn run_in_batches(&self, bench: &Bench) -> Result<()> {
        let (loaded, images) = self.load(bench, true, Some(BATCH))?;
        let start = Instant::now();
        let program = loaded.compile(Some(&bench.device))?;
        let Session { client, server } = Session::start(&program, &bench.device)?;
        let joined = batches::joined(&images, BATCH)?;
        let inputs = joined.iter().map(|batch| client.encrypt(batch)).collect::<comte::Result<Vec<_>>>()?;
        server.run(&inputs[0])?;
        let setup_seconds = start.elapsed().as_secs_f64();

        let mut times = Vec::new();
        let mut results = Vec::new();
        for input in inputs.iter().cycle().take(inputs.len().max(bench.runs())) {
            results.push(client.decrypt(&bench.timed(&mut times, || Ok(server.run(input)?))?)?);
        }
        let found = batches::split(&results, &loaded.model.outputs(), BATCH, images.len())?;
        let mut agreement = Agreement::default();
        found.iter().zip(loaded.exact_many(&images)?).for_each(|(found, exact)| agreement.add(&found[0], &exact[0]));
        let timing = bench.timing(times, || Ok(server.run(&inputs[0]).map(drop)?))?;
        let name = format!("{}/throughput", self.name);
        let record =
            Record::of_program(&name, timing.per(BATCH.get()), setup_seconds, &program).with("batch", BATCH.get());
        let record = record.with("images", images.len()).with("agreement", self.images.rule.check(&agreement)?);
        bench.report(record.with("worst_error", agreement.worst_error))
    }
}
