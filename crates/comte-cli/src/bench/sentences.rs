//! One sentence at a time through a transformer, calibrated on other sentences.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use comte::{Array, ErrorKind, Model, OnnxOptions, Options, Program};

use super::{Bench, Record};
use crate::input::{self, InputArgs};
use crate::model::Loaded;
use crate::session::{Agreement, Session};
use crate::show;

/// The length that sentences are padded to. Any other gives a figure of another name.
const TOKENS: usize = 128;
/// The share of the sentences that may be refused as out of range.
const MOST_REFUSED: f64 = 0.005;
const LEAST_AGREEMENT: f64 = 0.99;
const LARGEST_ERROR: f64 = 0.25;
const LEAST_COSINE: f64 = 0.999;
/// The compiler's target for hidden states. It holds for the worst element of any token, and most are far more accurate.
const STATE_ERROR: f64 = 0.25;
/// The sentences that are simulated at once. Up to eight share a thread.
const CHUNK: usize = 128;

/// A model, whose files are in the folder of its name.
pub struct Transformer {
    name: &'static str,
    rule: Rule,
}

#[derive(Clone, Copy)]
enum Rule {
    /// The class is the plain model's on [`LEAST_AGREEMENT`] of the sentences, with logits within [`LARGEST_ERROR`].
    Classes,
    /// The mean of the real tokens' hidden states has a cosine of [`LEAST_COSINE`] with the plain model's.
    Embeddings,
}

impl Rule {
    /// The compiler's target, if it is not the default.
    fn target_error(self) -> Option<f64> {
        matches!(self, Self::Embeddings).then_some(STATE_ERROR)
    }
}

pub const BERT: Transformer = Transformer { name: "bert", rule: Rule::Embeddings };
pub const DISTILBERT: Transformer = Transformer { name: "distilbert", rule: Rule::Classes };
pub const MINILM: Transformer = Transformer { name: "minilm", rule: Rule::Embeddings };

/// How results compare with the plain model's.
struct Score {
    rule: Rule,
    agreement: Agreement,
    least_cosine: f64,
}

/// The sum of the rows of `states` that the mask keeps, which has the direction of their mean.
fn pooled(states: &[f64], mask: &[f64]) -> Vec<f64> {
    let mut sum = vec![0.0; states.len() / mask.len()];
    for (row, kept) in states.chunks(sum.len()).zip(mask) {
        sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += kept * value);
    }
    sum
}

/// It is -1 where it has no value.
fn cosine(a: &[f64], b: &[f64]) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    (dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()).max(-1.0)
}

impl Score {
    fn new(rule: Rule) -> Self {
        Self { rule, agreement: Agreement::default(), least_cosine: 1.0 }
    }

    fn add(&mut self, found: &Array, exact: &Array, mask: &Array) {
        self.agreement.add(found, exact);
        if let Rule::Embeddings = self.rule {
            let [found, exact] = [found, exact].map(|states| pooled(states.data(), mask.data()));
            self.least_cosine = self.least_cosine.min(cosine(&found, &exact));
        }
    }

    /// The share of classes that agree, or the least cosine, if the rule holds.
    fn checked(&self) -> Result<f64> {
        let Self { agreement, least_cosine, .. } = self;
        match self.rule {
            Rule::Classes => {
                let share = agreement.same_top_class as f64 / agreement.samples as f64;
                ensure!(
                    share >= LEAST_AGREEMENT && agreement.worst_error <= LARGEST_ERROR,
                    "{agreement}, where the rule asks for {LARGEST_ERROR} and {LEAST_AGREEMENT} of them"
                );
                Ok(share)
            }
            Rule::Embeddings => {
                ensure!(
                    *least_cosine >= LEAST_COSINE,
                    "a sentence has a cosine of {least_cosine:.5} with the plain model's, where the rule asks for {LEAST_COSINE}"
                );
                Ok(*least_cosine)
            }
        }
    }
}

/// A model with its test sentences.
struct Task {
    loaded: Loaded,
    sentences: Vec<Vec<Array>>,
    /// The place of the mask among the inputs.
    mask: usize,
}

impl Transformer {
    fn load(&self, bench: &Bench) -> Result<Task> {
        let folder = bench.data()?.join(self.name);
        let file = folder.join(self.name).with_extension("onnx");
        ensure!(file.exists(), "{} is missing; make it with examples/transformers/prepare.py", file.display());
        let model = Model::from_onnx_with(&file, &OnnxOptions::new().client_steps(true))?;
        let inputs = model.inputs();
        let mask = inputs.iter().position(|input| input.name() == "attention_mask");
        let mask = mask.with_context(|| format!("{} has no input attention_mask; export it again", file.display()))?;
        let read = |file: &str| input::read(&folder.join(file), &inputs, &[], &InputArgs::default());
        let options = Options::new().samples(read("calibration.npz")?.samples);
        let options = self.rule.target_error().into_iter().fold(options, Options::target_error);
        Ok(Task { loaded: Loaded::plain(model, options), sentences: read("test.npz")?.samples, mask })
    }

    /// How simulation does on all the sentences, and the places of those that it accepts.
    fn simulate(&self, task: &Task, program: &Program) -> Result<(Score, Vec<usize>)> {
        let count = task.sentences.len();
        let bar = show::progress("simulating", Some(count));
        let mut score = Score::new(self.rule);
        let mut accepted = Vec::new();
        for (first, chunk) in (0..).step_by(CHUNK).zip(task.sentences.chunks(CHUNK)) {
            let results = program.simulate_many(chunk).into_iter().zip(task.loaded.exact_many(chunk)?);
            for (index, (found, exact)) in (first..).zip(results) {
                if !found.as_ref().is_err_and(|error| error.kind() == ErrorKind::Range) {
                    let found = found.with_context(|| format!("sentence {index}"))?;
                    score.add(&found[0], &exact[0], &task.sentences[index][task.mask]);
                    accepted.push(index);
                }
            }
            bar.inc(chunk.len() as u64);
        }
        let refused = count - accepted.len();
        ensure!(
            refused as f64 <= MOST_REFUSED * count as f64,
            "{refused} of {count} sentences leave the calibrated ranges, where the rule allows {MOST_REFUSED} of them"
        );
        Ok((score, accepted))
    }

    pub fn run(&self, bench: &Bench) -> Result<()> {
        let task = self.load(bench)?;
        let start = Instant::now();
        let program = task.loaded.compile(Some(&bench.device))?;
        let compiling = start.elapsed();
        let (simulated, mut accepted) = self.simulate(&task, &program)?;
        let simulated_figure = simulated.checked().context("in simulation")?;
        let refused = task.sentences.len() - accepted.len();
        show::note(format!(
            "simulated {} sentences, and {refused} were refused; {}",
            task.sentences.len(),
            simulated.agreement
        ));
        accepted.truncate(bench.args.limit.get());

        let start = Instant::now();
        let Session { client, server } = Session::start(&program, &bench.device)?;
        let first = server.upload(&client.encrypt(&task.sentences[accepted[0]])?)?;
        let setup_seconds = (compiling + start.elapsed()).as_secs_f64();
        server.evaluate(&first)?;

        // Every timed run is checked. If there are fewer sentences than a median needs, they run again.
        let runs = accepted.len().max(bench.runs());
        let mut times = Vec::new();
        let mut score = Score::new(self.rule);
        let exact =
            task.loaded.exact_many(&accepted.iter().map(|&index| task.sentences[index].clone()).collect::<Vec<_>>())?;
        let bar = show::progress("evaluating", Some(runs));
        for (&index, exact) in bar.wrap_iter(accepted.iter().zip(&exact).cycle().take(runs)) {
            let sentence = &task.sentences[index];
            let input = server.upload(&client.encrypt(sentence)?)?;
            let output = bench.timed(&mut times, || Ok(server.evaluate(&input)?))?;
            let found = client.decrypt(&server.download(&output)?).with_context(|| format!("sentence {index}"))?;
            score.add(&found[0], &exact[0], &sentence[task.mask]);
        }
        drop(bar);
        let figure = score.checked()?;
        let timing = bench.timing(times, || Ok(server.evaluate(&first).map(drop)?))?;

        let tokens = task.sentences[0][task.mask].data().len();
        let name = if tokens == TOKENS { self.name.to_owned() } else { format!("{}/{tokens}", self.name) };
        let [field, simulated_field] = match self.rule {
            Rule::Classes => ["agreement", "simulated_agreement"],
            Rule::Embeddings => ["least_cosine", "simulated_least_cosine"],
        };
        let record = Record::of_program(&name, timing, setup_seconds, &program)
            .with("compile_seconds", compiling.as_secs_f64())
            .with("sentences", accepted.len())
            .with(field, figure)
            .with("worst_error", score.agreement.worst_error)
            .with("simulated", task.sentences.len())
            .with("refused", refused)
            .with(simulated_field, simulated_figure)
            .with("simulated_worst_error", simulated.agreement.worst_error);
        bench.report(
            self.rule.target_error().into_iter().fold(record, |record, error| record.with("target_error", error)),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked(rule: Rule, found: [f64; 4], exact: [f64; 4]) -> Result<f64> {
        let mut score = Score::new(rule);
        score.add(&found.into(), &exact.into(), &[1.0, 0.0].into());
        score.checked()
    }

    #[test]
    fn only_the_real_tokens_count_towards_the_cosine() {
        let exact = [3.0, 4.0, 1.0, 1.0];
        assert_eq!(checked(Rule::Embeddings, [6.0, 8.0, -9.0, 0.0], exact).unwrap(), 1.0);
        assert!(checked(Rule::Embeddings, [3.5, 4.0, 1.0, 1.0], exact).is_err());
        assert!(checked(Rule::Embeddings, [f64::NAN; 4], exact).is_err());
    }

    #[test]
    fn another_class_or_a_distant_logit_breaks_the_rule() {
        let exact = [1.0, 0.9, 0.0, 0.0];
        assert_eq!(checked(Rule::Classes, [1.2, 0.9, 0.0, 0.0], exact).unwrap(), 1.0);
        assert!(checked(Rule::Classes, [0.9, 1.0, 0.0, 0.0], exact).is_err());
        assert!(checked(Rule::Classes, [1.3, 0.9, 0.0, 0.0], exact).is_err());
    }
}
