//! Plain steps that the client takes before it encrypts. They lie in front of the inputs that the compiler knows.

use std::sync::Arc;

use comte_compiler::StoredSteps;
use comte_graph::shape::coordinates;
use comte_graph::{Graph, check_count, invalid};
use comte_onnx::{PlainInput, Steps};
use rayon::prelude::*;

use super::model::Content;
use super::{Array, ClientSpec, Port};
use crate::{Error, ErrorKind, Result, onnx};

/// Where calibration sets no range, samples only measure the error, and so many are enough.
const TRIAL_SAMPLES: usize = 128;

/// Finding the input behind a refusal takes a run of the steps for each number, so larger inputs go without.
const MOST_SUSPECTS: usize = 1024;

#[derive(Clone)]
pub(crate) struct ClientSteps {
    steps: Arc<Steps>,
    /// The samples in one input, for a model that has been batched.
    batch: Option<usize>,
}

/// The arrays that are encrypted for these inputs.
pub(super) fn prepared(steps: Option<&ClientSteps>, inputs: &[Array]) -> Result<Vec<comte_graph::Array>> {
    let inputs = Array::unwrap_all(inputs);
    match steps {
        Some(steps) => Ok(steps.run(&inputs)?),
        None => Ok(inputs),
    }
}

impl ClientSpec {
    /// As [`prepared`]. A value that its steps take out of bounds is refused under its own name.
    pub(super) fn prepared(&self, inputs: &[Array]) -> Result<Vec<comte_graph::Array>> {
        let made = prepared(self.steps.as_ref(), inputs)?;
        let Some(steps) = &self.steps else { return Ok(made) };
        let mut encrypted = self.inner.inputs.iter().zip(&made).enumerate();
        let outside = encrypted.find_map(|(index, (input, array))| Some((index, input.first_out_of_bounds(array)?)));
        let cause = outside.and_then(|(index, element)| {
            steps.cause(inputs, |other| (other[index].data()[element] - made[index].data()[element]).abs())
        });
        cause.map_or(Ok(made), |cause| {
            let message = format!("{cause}, which is far outside the calibration samples; add samples like this one");
            Err(Error::new(ErrorKind::Range, message))
        })
    }
}

/// The shape of `count` samples, as [`Graph::batched`] has it.
fn stacked(count: usize, shape: &[usize]) -> Vec<usize> {
    [&[count], shape.strip_prefix(&[1]).unwrap_or(shape)].concat()
}

impl ClientSteps {
    pub(crate) fn new(steps: Steps) -> Self {
        Self { steps: Arc::new(steps), batch: None }
    }

    pub(crate) fn load(stored: &StoredSteps) -> Result<Self> {
        let steps = Self::new(Steps::load(stored.onnx.clone()).map_err(onnx::convert)?);
        let batched = stored.batch.map_or(Ok(steps.clone()), |count| steps.batched(count));
        batched.map_err(|error| Error::new(ErrorKind::Format, error.to_string()))
    }

    pub(super) fn stored(&self) -> StoredSteps {
        StoredSteps { onnx: self.steps.onnx().clone(), batch: self.batch }
    }

    pub(crate) fn shared(&self) -> Vec<String> {
        self.steps.shared()
    }

    pub(super) fn batched(&self, count: usize) -> Result<Self> {
        if count == 0 || self.batch.is_some() {
            return Err(invalid!("a model with steps on the client takes one batch of 1 or more samples").into());
        }
        for input in self.steps.inputs() {
            comte_graph::shape::element_count(&stacked(count, &input.shape))?;
        }
        Ok(Self { batch: Some(count), ..self.clone() })
    }

    fn shape(&self, input: &PlainInput) -> Vec<usize> {
        self.batch.map_or(input.shape.clone(), |count| stacked(count, &input.shape))
    }

    pub(super) fn inputs(&self) -> Vec<Port> {
        let port = |input: &PlainInput| {
            let content = if input.is_text() { Content::Text } else { Content::Numbers };
            Port::plain_input(&input.name, &self.shape(input), content, &input.categories)
        };
        self.steps.inputs().iter().map(port).collect()
    }

    fn run(&self, arrays: &[comte_graph::Array]) -> comte_graph::Result<Vec<comte_graph::Array>> {
        let Some(count) = self.batch else { return self.steps.run(arrays) };
        let inputs = self.steps.inputs();
        check_count(inputs.iter().map(|input| &input.name), arrays)?;
        let sample = |index: usize| {
            let part = |(input, array): (&PlainInput, &comte_graph::Array)| {
                let (name, shape) = (&input.name, self.shape(input));
                let numbers = comte_graph::Array::new(array.shape(), array.shared())?;
                comte_graph::check_shape(name, &shape, &numbers)?;
                let size = array.data().len() / count;
                let values = &array.data()[index * size..][..size];
                match array.texts() {
                    Some(texts) => {
                        let cells =
                            values.iter().map(|&place| (!place.is_nan()).then(|| texts[place as usize].clone()));
                        comte_graph::Array::of_text(&input.shape, cells)
                    }
                    None => comte_graph::Array::new(&input.shape, values),
                }
            };
            let parts = inputs.iter().zip(arrays).map(part).collect::<comte_graph::Result<Vec<_>>>()?;
            self.steps.run(&parts).map_err(|error| error.within(&format!("row {index} of the batch")))
        };
        let samples = (0..count).map(sample).collect::<comte_graph::Result<Vec<_>>>()?;
        let joined = |(output, first): (usize, &comte_graph::Array)| {
            let values: Vec<f64> = samples.iter().flat_map(|sample| sample[output].data()).copied().collect();
            comte_graph::Array::new(&stacked(count, first.shape()), values)
        };
        samples[0].iter().enumerate().map(joined).collect()
    }

    /// Describes the number among the inputs that, when it is halved, `change`s the steps' results most.
    fn cause(&self, inputs: &[Array], change: impl Fn(&[comte_graph::Array]) -> f64) -> Option<String> {
        let arrays = Array::unwrap_all(inputs);
        let numeric = arrays.iter().enumerate().filter(|(_, array)| array.texts().is_none());
        let cells: Vec<_> =
            numeric.flat_map(|(input, array)| (0..array.data().len()).map(move |at| (input, at))).collect();
        (cells.len() <= MOST_SUSPECTS).then_some(())?;
        let changes = cells.into_iter().filter_map(|(input, at)| {
            let (mut halved, mut values) = (arrays.clone(), arrays[input].data().to_vec());
            values[at] /= 2.0;
            halved[input] = comte_graph::Array::new(arrays[input].shape(), values).ok()?;
            Some((change(&self.run(&halved).ok()?), input, at))
        });
        let (_, input, at) = changes.filter(|&(change, ..)| change > 0.0).max_by(|a, b| a.0.total_cmp(&b.0))?;
        let array = &arrays[input];
        let place =
            if array.data().len() > 1 { format!(" at {:?}", coordinates(array.shape(), at)) } else { String::new() };
        Some(format!("input {:?} holds {}{place}", self.steps.inputs()[input].name, array.data()[at]))
    }

    /// The options for the graph that follows the steps: its samples are what they make of the user's.
    pub(super) fn options(&self, graph: &Graph, options: &comte_compiler::Options) -> Result<comte_compiler::Options> {
        if options.normalisation.is_some() {
            return Err(invalid!("the model has steps on the client; normalise its input there, or beforehand").into());
        }
        if !(options.carried.is_empty() && options.inputs_from.is_empty()) {
            return Err(invalid!(
                "the model has steps on the client, which read all its inputs; none can take an output"
            )
            .into());
        }
        if options.domains.iter().any(|(_, domain)| domain.bounds.is_some() || domain.step.is_some()) {
            return Err(invalid!(
                "the model has steps on the client, whose results take no bounds or step; calibrate it"
            )
            .into());
        }
        let samples = &options.samples;
        let exempt = graph.inputs().iter().filter(|input| input.is_exempt).count();
        if exempt > 0 && samples.is_empty() {
            return Err(invalid!("the error of this model is measured on real rows; calibrate with a few").into());
        }
        let is_calibrated = exempt < graph.inputs().len() || graph.has_functions();
        let stride = if is_calibrated { 1 } else { samples.len().div_ceil(TRIAL_SAMPLES) };
        let prepare = |(index, sample): (usize, &Vec<_>)| {
            self.run(sample).map_err(|error| error.within(&format!("calibration sample {index}")))
        };
        let samples: Vec<_> = samples.par_iter().enumerate().step_by(stride.max(1)).map(prepare).collect();
        let samples = samples.into_iter().collect::<comte_graph::Result<_>>()?;
        Ok(comte_compiler::Options { samples, domains: Vec::new(), ..options.clone() })
    }
}
