//! HELR: training a logistic model to tell 3 from 8, with the data and the weights both encrypted (Han, Hong, Cheon
//! and Park, 2019). The figure is the time of one iteration, bootstraps included.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use comte::{Array, Model, Options, Trace};

use super::Bench;
use crate::input;
use crate::model::Loaded;
use crate::session::Agreement;

const FULL: Training = Training { batches: 11, shape: [1024, 256], iterations: 32 };

/// The accuracy rule: how far each weight, and the share of test rows that are right, may be from the plain run's.
const WEIGHT_TOLERANCE: f64 = 0.01;
const ACCURACY_TOLERANCE: f64 = 0.002;

/// y (1, x), for a label y of 1 or -1.
type Row = Vec<f64>;

/// Nesterov's method, each iteration on the next batch of rows in turn.
struct Training {
    batches: usize,
    shape: [usize; 2],
    iterations: usize,
}

impl Training {
    /// The inputs are the batches and then the first weights.
    fn model(&self) -> comte::Result<Model> {
        let trace = Trace::new();
        let batch = |index| trace.input(&format!("batch {index}"), &self.shape, -1.0..=1.0);
        let batches: Vec<_> = (0..self.batches).map(batch).collect();
        let mut w = trace.input("weights", &self.shape[1..], -1.0..=1.0);
        let (mut v, mut a) = (w.clone(), 0.01_f64);
        for z in batches.iter().cycle().take(self.iterations) {
            let x = z.matmul(&v);
            let g = 0.5 - 0.0843 * &x + 0.0002 * x.pow(3.0);
            let next_w = &v + g.matmul(z) / self.shape[0] as f64;
            let next_a = (1.0 + (1.0 + 4.0 * a * a).sqrt()) / 2.0;
            let eta = (1.0 - a) / next_a;
            (v, w, a) = ((1.0 - eta) * &next_w + eta * w, next_w, next_a);
        }
        trace.finish(&[("weights", &w)])
    }

    /// The rows in order, padded with zeros and starting again if they run out, and weights of zero.
    fn inputs(&self, rows: &[Row]) -> comte::Result<Vec<Array>> {
        let [height, width] = self.shape;
        let mut values =
            rows.iter().cycle().flat_map(|row| row.iter().copied().chain(std::iter::repeat(0.0)).take(width));
        let batch = |_| Array::new(&self.shape, values.by_ref().take(height * width).collect::<Vec<_>>());
        (0..self.batches).map(batch).chain([Ok(vec![0.0; width].into())]).collect()
    }

    /// Ranges come from a plain run on `public` rows, so the compiler never sees those that are encrypted.
    fn options(&self, public: &[Row]) -> comte::Result<Options> {
        Ok(Options::new().samples(vec![self.inputs(public)?]).target_error(WEIGHT_TOLERANCE))
    }
}

/// One part of the data, with each column divided by its largest magnitude.
fn read_rows(folder: &Path, part: &str) -> Result<Vec<Row>> {
    let read = |kind: &str| {
        let path = folder.join(format!("{part}_{kind}.npy"));
        let bytes = std::fs::read(&path).map_err(anyhow::Error::from);
        bytes.and_then(|bytes| input::decode_array(&bytes)).with_context(|| path.display().to_string())
    };
    let (images, labels) = (read("images")?, read("labels")?.values);
    let width = images.shape.last().copied().unwrap_or(0);
    ensure!(
        !labels.is_empty() && images.shape == [labels.len(), width] && (1..FULL.shape[1]).contains(&width),
        "the {part} images have the shape {:?}; give a row of fewer than {} pixels for each of the {} labels",
        images.shape,
        FULL.shape[1],
        labels.len()
    );
    let largest = |column| images.values[column..].iter().step_by(width).fold(f64::MIN_POSITIVE, |a, b| b.abs().max(a));
    let largest: Vec<f64> = (0..width).map(largest).collect();
    let row = |(pixels, label): (&[f64], f64)| {
        let scaled = pixels.iter().zip(&largest).map(|(pixel, largest)| pixel / largest);
        [1.0].into_iter().chain(scaled).map(|x| if label > 0.0 { x } else { -x }).collect()
    };
    Ok(images.values.chunks(width).zip(labels).map(row).collect())
}

/// The share of the rows that the weights classify rightly.
fn accuracy(rows: &[Row], weights: &Array) -> f64 {
    let right = |row: &&Row| row.iter().zip(weights.data()).map(|(z, w)| z * w).sum::<f64>() > 0.0;
    rows.iter().filter(right).count() as f64 / rows.len() as f64
}

pub fn run(bench: &Bench) -> Result<()> {
    let folder = bench.data()?.join("mnist38");
    let (train, test) = (read_rows(&folder, "train")?, read_rows(&folder, "test")?);
    let loaded = Loaded::plain(FULL.model()?, FULL.options(&test)?.ring(16));
    let inputs = FULL.inputs(&train)?;
    let (record, found) = bench.program("helr", &loaded, &inputs, bench.runs(), FULL.iterations)?;

    let exact = loaded.exact(&inputs)?.swap_remove(0);
    let error = Agreement::of(&found, &exact).worst_error;
    let (share, plain_share) = (accuracy(&test, &found), accuracy(&test, &exact));
    ensure!(
        error <= WEIGHT_TOLERANCE && (share - plain_share).abs() <= ACCURACY_TOLERANCE,
        "a weight is off by {error:.1e} and the accuracy is {share:.4} for {plain_share:.4}, where the rule allows \
         {WEIGHT_TOLERANCE} and {ACCURACY_TOLERANCE}; run `comte doctor`"
    );
    bench.report(record.with("accuracy", share).with("plain_accuracy", plain_share).with("worst_error", error))
}

#[cfg(test)]
mod tests {
    use comte::Device;

    use super::*;
    use crate::session::Session;

    #[test]
    fn training_on_encrypted_rows_finds_the_plain_weights() -> Result<()> {
        let (training, mut rng) =
            (Training { batches: 3, shape: [64, 16], iterations: 6 }, fastrand::Rng::with_seed(1));
        let mut row = |_| (0..12).map(|column| rng.f64() - 0.5 + f64::from(column % 3) / 4.0).collect();
        let rows: Vec<Row> = (0..384).map(&mut row).collect();
        let (public, private) = rows.split_at(192);
        let (model, inputs) = (training.model()?, training.inputs(private)?);
        let program = model.compile(&training.options(public)?.insecure_ring(10).max_depth(14))?;
        let Session { client, server } = Session::start(&program, &Device::cpu()?)?;
        let found = client.decrypt(&server.run(&client.encrypt(&inputs)?)?)?.swap_remove(0);
        assert!(program.report().bootstraps() > 0);
        assert!(Agreement::of(&found, &model.evaluate(&inputs)?[0]).worst_error < WEIGHT_TOLERANCE);
        assert!(accuracy(private, &found) > 0.95);
        Ok(())
    }

    #[test]
    #[ignore = "needs COMTE_DATA"]
    fn the_plain_run_with_data_scores_as_the_papers_does() -> Result<()> {
        let folder = Path::new(&std::env::var("COMTE_DATA")?).join("mnist38");
        let weights = FULL.model()?.evaluate(&FULL.inputs(&read_rows(&folder, "train")?)?)?;
        assert_eq!((1e4 * accuracy(&read_rows(&folder, "test")?, &weights[0])).round(), 9642.0);
        Ok(())
    }
}
