//! The options that load a model and say how to compile it.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use comte::{Array, Device, Domain, Model, Normalisation, OnnxOptions, Options, Port, Program};

use crate::input::{self, InputArgs};
use crate::{batches, show};

#[derive(clap::Args)]
pub struct ModelArgs {
    /// The ONNX model
    pub model: PathBuf,
    /// Typical inputs, from which ranges and polynomials are chosen. A .npy or .npz file, a table, or a folder of pictures
    #[arg(long, value_name = "SAMPLES", required_unless_present = "bounds")]
    pub calibrate: Option<PathBuf>,
    /// The least and greatest input value, before normalisation: once, or once for each column. Without samples, a deep model needs far more levels
    #[arg(long, value_name = "LOW,HIGH", allow_hyphen_values = true, value_parser = interval)]
    bounds: Vec<(f64, f64)>,
    /// What every input value is a multiple of, such as 1 or 0.01, which makes comparisons and totals exact: one value, or one for each column, with 0 for none
    #[arg(long, value_name = "STEP,...", value_delimiter = ',')]
    step: Vec<f64>,
    /// Leave out what lets a client see that a value left its range, since that tells it something about inner values
    #[arg(long)]
    no_alarms: bool,
    /// Move input that is out of bounds to the nearest bound, instead of refusing it
    #[arg(long)]
    clip: bool,
    /// Let clients take the first steps, where those need plain values: encoders, imputers, look-ups of tokens, and
    /// what comes before trees. The client part then holds those steps, and the report lists what they share
    #[arg(long)]
    client_steps: bool,
    /// The largest error to aim for in any output
    #[arg(long, value_name = "ERROR")]
    target_error: Option<f64>,
    /// The shape of an input that the model leaves open, such as 1,3,32,32. Give it once for each input, or once for inputs whose open lengths have the same names
    #[arg(long, value_name = "SHAPE", value_parser = shape)]
    input_shape: Vec<Shape>,
    /// Compile for N samples at once, which then share ciphertexts and all the work on them
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,
    /// Use a ring of degree 2^N whatever its security. For tests only
    #[arg(long, value_name = "N")]
    insecure_ring: Option<u32>,
    /// Compile under the parameters of this file, such as an earlier model or its client part, whose clients then keep their keys
    #[arg(long, value_name = "FILE")]
    parameters: Option<PathBuf>,
    /// Leave room for master keys whatever it costs, or never [default: where it costs under 10 % of the time]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    master_keys: Option<bool>,

    /// Divide input and samples by this, first
    #[arg(long, value_name = "X", allow_hyphen_values = true, help_heading = "Normalisation")]
    divide_by: Option<f64>,
    /// Then subtract this: one value, or one for each channel
    #[arg(
        long,
        value_name = "X,...",
        value_delimiter = ',',
        allow_hyphen_values = true,
        help_heading = "Normalisation"
    )]
    mean: Vec<f64>,
    /// Then divide by this: one value, or one for each channel
    #[arg(
        long,
        value_name = "X,...",
        value_delimiter = ',',
        allow_hyphen_values = true,
        help_heading = "Normalisation"
    )]
    std: Vec<f64>,

    /// The server's memory, such as 16GiB: trade time for memory to fit, or else refuse
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_memory: Option<u64>,
    /// The size of the model's file [default: 2GiB]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_model_bytes: Option<u64>,
    /// The model's nodes [default: 100000]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_nodes: Option<usize>,
    /// How deep the model's functions and branches nest [default: 32]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_nesting: Option<usize>,
}

/// An alias, because the parser would take a `Vec` for a repeated option.
type Shape = Vec<usize>;

fn shape(text: &str) -> Result<Shape> {
    text.split([',', 'x']).map(|length| length.trim().parse().context("write lengths, as in 1,3,32,32")).collect()
}

fn interval(text: &str) -> Result<(f64, f64)> {
    let ends = text.split_once(',').and_then(|(low, high)| Some((low.trim().parse().ok()?, high.trim().parse().ok()?)));
    ends.context("write two numbers, as in -1,1")
}

/// Bytes, from a number with an optional unit such as `MB` or `GiB`.
pub fn size(text: &str) -> Result<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_lowercase();
    let (prefix, base) = match unit.strip_suffix("ib") {
        Some(prefix) => (prefix, 1024f64),
        None => (unit.strip_suffix('b').unwrap_or(&unit), 1000.0),
    };
    match (number.trim().parse::<f64>(), ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix)) {
        (Ok(number @ 0.0..), Some(power)) => Ok((number * base.powi(power as i32)) as u64),
        _ => bail!("write a size, as in 500MB or 16GiB"),
    }
}

/// A model, with all that compiling it takes.
pub struct Loaded {
    pub model: Model,
    pub options: Options,
    pub normalisation: Option<Normalisation>,
    /// The names of the calibration table's columns.
    pub columns: Vec<String>,
    pub max_memory: Option<u64>,
    /// How many samples the program takes at once, and the model for so many. The samples of `options` are then joined.
    batch: Option<(NonZeroUsize, Model)>,
}

impl ModelArgs {
    pub fn files(&self) -> Vec<&Path> {
        [&self.model].into_iter().chain(&self.calibrate).chain(&self.parameters).map(PathBuf::as_path).collect()
    }

    /// Reads the model and the calibration samples.
    pub fn load(&self, reading: &InputArgs) -> Result<Loaded> {
        let mut onnx = self.input_shape.iter().fold(OnnxOptions::new(), |onnx, shape| onnx.input_shape(shape));
        onnx = self.max_model_bytes.into_iter().fold(onnx, OnnxOptions::max_model_bytes);
        onnx = self.max_nodes.into_iter().fold(onnx, OnnxOptions::max_nodes);
        onnx = self.max_nesting.into_iter().fold(onnx, OnnxOptions::max_nesting);
        let model = Model::from_onnx_with(
            &self.model,
            &onnx.max_elements(reading.max_elements).client_steps(self.client_steps),
        )?;

        ensure!(
            self.batch.is_none() || !model.inputs().iter().any(Port::is_text),
            "--batch cannot join samples that hold text; leave it out, or use batch= from Python"
        );

        // Before any samples are joined, so that a batch too large for the model is refused.
        let batched = self.batch.map(|count| model.batched(count.get())).transpose()?;

        let mut options = Options::new().clip(self.clip).alarms(!self.no_alarms);
        options = self.with_domains(options, &model.inputs())?;
        options = self.target_error.into_iter().fold(options, Options::target_error);
        options = self.insecure_ring.into_iter().fold(options, Options::insecure_ring);
        options = self.master_keys.into_iter().fold(options, Options::master_keys);
        if let Some(path) = &self.parameters {
            let parameters = comte::inspect(path)?.parameters().cloned();
            let missing = || format!("{} has no parameters; give a compiled model or its client part", path.display());
            options = options.parameters(&parameters.with_context(missing)?);
        }
        let normalises = self.divide_by.is_some() || !self.mean.is_empty() || !self.std.is_empty();
        ensure!(!normalises || model.inputs().len() == 1, "the model has several inputs; normalise them beforehand");
        let normalisation =
            normalises.then(|| Normalisation::new(self.divide_by.unwrap_or(1.0), &self.mean, &self.std));
        let normalisation = normalisation.transpose()?;

        let mut columns = Vec::new();
        if let Some(path) = &self.calibrate {
            let calibration = input::read_calibration(path, &model.inputs(), reading)?;
            for (index, port) in model.inputs().iter().enumerate() {
                let steps = whole_columns(calibration.samples.iter().map(|sample| &sample[index]), port.shape());
                options = options.domain(port.name(), &Domain::new().likely_step(steps));
            }
            let joined = self.batch.map(|count| batches::joined(&calibration.samples, count)).transpose()?;
            (options, columns) = (options.samples(joined.unwrap_or(calibration.samples)), calibration.columns);
        }
        Ok(Loaded {
            model,
            options,
            normalisation,
            columns,
            max_memory: self.max_memory,
            batch: self.batch.zip(batched),
        })
    }

    /// The columns of several inputs follow one another, as they do in a table.
    fn with_domains(&self, mut options: Options, inputs: &[Port]) -> Result<Options> {
        let count: usize = inputs.iter().map(|port| column_count(port.shape())).sum();
        for (flag, given) in [("--bounds", self.bounds.len()), ("--step", self.step.len())] {
            ensure!(
                given <= 1 || given == count,
                "{flag} has {given} values; give one, or one for each of the {count} columns"
            );
        }
        let (lows, highs): (Vec<f64>, Vec<f64>) = self.bounds.iter().copied().unzip();
        let mut first = 0;
        for port in inputs {
            let columns = first..first + column_count(port.shape());
            first = columns.end;
            let own = |values: &[f64]| match values.get(columns.clone()).unwrap_or(values) {
                [] => None,
                &[value] => Some(Array::from(value)),
                values => Some(Array::from(values.to_vec())),
            };
            let bounded = own(&lows).zip(own(&highs)).map(|(low, high)| Domain::new().bounds(low, high));
            options = options
                .domain(port.name(), &own(&self.step).into_iter().fold(bounded.unwrap_or_default(), Domain::step));
        }
        Ok(options)
    }
}

fn column_count(shape: &[usize]) -> usize {
    shape.last().copied().unwrap_or(1)
}

/// 1 for each column that holds only whole numbers, and 0 for the others. A table's text has no types to say so.
fn whole_columns<'a>(samples: impl Iterator<Item = &'a Array>, shape: &[usize]) -> Array {
    let mut steps = vec![1.0; column_count(shape)];
    for row in samples.flat_map(|sample| sample.data().chunks(column_count(shape))) {
        steps.iter_mut().zip(row).filter(|(_, value)| value.fract() != 0.0).for_each(|(step, _)| *step = 0.0);
    }
    if shape.is_empty() { steps[0].into() } else { steps.into() }
}

impl Loaded {
    /// A model that takes its inputs as they are.
    pub fn plain(model: Model, options: Options) -> Self {
        Self { model, options, normalisation: None, columns: Vec::new(), max_memory: None, batch: None }
    }

    pub fn new(model: Model, options: Options, normalisation: Normalisation) -> Self {
        Self { normalisation: Some(normalisation), ..Self::plain(model, options) }
    }

    /// The same for samples that share ciphertexts. Its calibration samples must already be [joined](batches::joined).
    pub fn in_batches(self, count: NonZeroUsize) -> Result<Self> {
        Ok(Self { batch: Some((count, self.model.batched(count.get())?)), ..self })
    }

    /// How many samples share ciphertexts, if any do.
    pub fn batch_size(&self) -> Option<NonZeroUsize> {
        self.batch.as_ref().map(|&(count, _)| count)
    }

    /// Compiles the model to fit the device, if that is known, and shows what it will cost.
    pub fn compile(&self, device: Option<&Device>) -> Result<Program> {
        let memory = self.max_memory.or_else(|| device?.free_bytes());
        let options = memory.into_iter().fold(self.options.clone(), Options::memory_limit);
        let options = self.normalisation.clone().into_iter().fold(options, Options::normalise);
        let model = self.batch.as_ref().map_or(&self.model, |(_, batched)| batched);
        let (start, spinner) = (Instant::now(), show::progress("compiling", None));
        let (program, warnings) = comte::with_warnings(|| model.compile(&options));
        drop(spinner);
        let program = program?;
        show::note(format!("compiled in {}\n{program}", show::seconds(start.elapsed().as_secs_f64())));
        warnings.iter().for_each(|warning| show::note(format!("warning: {warning}")));
        Ok(program)
    }

    /// What the model itself gives for a sample, with no encryption and no polynomials.
    pub fn exact(&self, sample: &[Array]) -> Result<Vec<Array>> {
        Ok(self.exact_many(&[sample.to_vec()])?.swap_remove(0))
    }

    /// The same for many, which is far quicker than one by one.
    pub fn exact_many(&self, samples: &[Vec<Array>]) -> Result<Vec<Vec<Array>>> {
        let mut samples = samples.to_vec();
        if let Some(normalisation) = &self.normalisation {
            for sample in &mut samples {
                sample[0] = normalisation.apply(&sample[0])?;
            }
        }
        Ok(self.model.evaluate_many(&samples)?)
    }
}
