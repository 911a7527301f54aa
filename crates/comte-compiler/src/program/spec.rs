//! The client's part of a program: parameters, keys, and how inputs and results lie in ciphertexts. It has no weights,
//! other than those of steps that the model's owner has given to the client.

use std::sync::Arc;

use comte_ckks::client::Wiped;
use comte_ckks::keys::KeySpec;
use comte_ckks::parameters::Description;
use comte_ckks::{Complex, Level, Slots};
use comte_graph::{Array, Error, Finish, Result, invalid};
use zeroize::Zeroizing;

use super::{Alarm, InputSpec, Linkage};
use crate::grid::Grid;
use crate::layout::Layout;
use crate::scaling::{OVERFLOW, Scaling};

/// A slot whose imaginary part is above this share of its bound shows an overflow.
const IMAGINARY_SHARE: f64 = 0.25;

/// How one output is made from a decrypted result.
#[derive(Clone, Debug, PartialEq)]
pub struct OutputSpec {
    /// Its name.
    pub name: String,
    /// Its shape, once finished.
    pub shape: Vec<usize>,
    /// What the client does after decryption.
    pub finish: Vec<Finish>,
    /// The names of its classes, if the model has them.
    pub classes: Vec<String>,
    /// Which of the server's results it starts from.
    pub(crate) result: usize,
}

/// A tensor in ciphertexts that pass between the client and the server.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Encoding {
    pub shape: Vec<usize>,
    pub layout: Layout,
    pub scaling: Scaling,
    pub level: Level,
    /// What its slots stay within.
    pub bound: f64,
    /// The grid that a result is rounded to, if its error is below half a step.
    pub grid: Option<Grid>,
}

/// One array for each output, with the reasons to doubt them.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Answer {
    pub outputs: Vec<Array>,
    pub warnings: Vec<String>,
}

/// Steps that the client takes before it encrypts, as they are stored.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredSteps {
    /// An ONNX model for one sample, whose outputs are the inputs that are encrypted.
    pub onnx: Arc<[u8]>,
    /// The samples in one input, if the program was compiled for a batch.
    pub batch: Option<usize>,
}

/// All that a client needs.
#[derive(Clone, Debug, PartialEq)]
pub struct ClientSpec {
    /// The parameters.
    pub parameters: Description,
    /// The evaluation keys that the server needs.
    pub keys: Vec<KeySpec>,
    /// The inputs.
    pub inputs: Vec<InputSpec>,
    /// The outputs.
    pub outputs: Vec<OutputSpec>,
    /// The names of the columns that the inputs were calibrated on, if those came from a table.
    pub columns: Vec<String>,
    /// The plain steps that make the inputs, if there are any. The compiler only carries them.
    pub client_steps: Option<StoredSteps>,
    pub(crate) arguments: Vec<Encoding>,
    /// Each has one scale for all of its elements: the client learns it, so it must not vary with the weights.
    pub(crate) results: Vec<Encoding>,
    /// Their ciphertexts follow those of the results.
    pub(crate) alarms: Vec<Alarm>,
    pub(crate) links: Linkage,
}

impl Encoding {
    /// The slots and the level of each ciphertext, from normalised values.
    pub(super) fn slots(&self, mut values: Zeroizing<Vec<f64>>) -> Vec<(Wiped<Vec<Complex>>, Level)> {
        let Self { layout, scaling, level, .. } = self;
        scaling.to_slots(&mut values, 1);
        let mut slots = Wiped(vec![Complex::ZERO; layout.capacity()]);
        layout.place(&values, &mut slots.0);
        slots.0.chunks(layout.period).map(|slots| (Wiped(slots.to_vec()), *level)).collect()
    }
}

impl ClientSpec {
    /// Checks one array for each input, and returns the slots and the level of each ciphertext.
    pub fn encode(&self, arrays: &[Array]) -> Result<Vec<(Wiped<Vec<Complex>>, Level)>> {
        let inputs = InputSpec::normalise_all(&self.inputs, arrays)?.into_iter().zip(&self.arguments);
        Ok(inputs.flat_map(|(values, encoding)| encoding.slots(values)).collect())
    }

    /// The level of each ciphertext that goes to the server, and of each that comes back.
    pub fn ciphertext_levels(&self) -> [Vec<Level>; 2] {
        let [arguments, mut results] =
            [&self.arguments, &self.results].map(|tensors| for_each_ciphertext(tensors, |tensor| tensor.level));
        results.extend(self.alarms.iter().map(|_| Level::BASE));
        [arguments, results]
    }

    /// For each ciphertext of the results: what 1 in a slot stands for, and what its slots stay within.
    pub fn result_scales(&self) -> Vec<(f64, f64)> {
        for_each_ciphertext(&self.results, |result| (result.scaling.scale.magnitude(), result.bound))
    }

    /// The period of each ciphertext that the server returns.
    pub fn result_periods(&self) -> Vec<Slots> {
        let results = for_each_ciphertext(&self.results, |result| result.layout.period);
        let periods = results.into_iter().chain(self.alarms.iter().map(|alarm| alarm.period));
        periods.map(|period| Slots::from_log(period.ilog2())).collect()
    }

    /// The outputs, from one period of each ciphertext that the server returned.
    ///
    /// A polynomial that leaves its interval grows so fast that it swamps every slot of its ciphertext, in both parts.
    /// So a slot far beyond its bound, or with a large imaginary part, shows an overflow.
    pub fn decode(&self, ciphertexts: &[Vec<Complex>]) -> Result<Answer> {
        let periods = self.result_periods();
        if !ciphertexts.iter().map(Vec::len).eq(periods.iter().map(|period| period.count())) {
            return Err(invalid!("these ciphertexts are not this program's results; decrypt what its server returned"));
        }
        let mut rest = ciphertexts;
        let mut results = Vec::new();
        for (index, Encoding { layout, bound, .. }) in self.results.iter().enumerate() {
            let own;
            (own, rest) = rest.split_at(layout.ciphertexts);
            let mut slots = own.iter().flatten();
            if !slots.all(|slot| slot.re.abs() <= OVERFLOW * bound && slot.im.abs() <= IMAGINARY_SHARE * bound) {
                let name = self.outputs.iter().find(|output| output.result == index).map_or("", |output| &output.name);
                return Err(overflow(&format!("output {name:?}")));
            }
            let positions = layout.positions();
            let elements = positions.iter().map(|&at| own[at as usize / layout.period][at as usize % layout.period].re);
            results.push(Zeroizing::new(elements.collect::<Vec<f64>>()));
        }
        let alarms = self.alarms.iter().zip(rest);
        if alarms.clone().any(|(alarm, slots)| alarm.shows_overflow(slots)) {
            return Err(overflow("the computation"));
        }
        let warning = alarms.filter_map(|(alarm, slots)| alarm.warning(slots)).next();
        self.finish(&mut results, warning)
    }

    /// The outputs, from the elements of each result as they lie in slots. After a warning of undecided values nothing is
    /// rounded, so that those show.
    pub(crate) fn finish(&self, results: &mut [impl AsMut<[f64]>], undecided: Option<String>) -> Result<Answer> {
        let mut arrays = Vec::new();
        for (values, Encoding { shape, scaling, grid, .. }) in results.iter_mut().zip(&self.results) {
            let values = values.as_mut();
            scaling.to_values(values, 1);
            if let Some(grid) = grid.filter(|_| undecided.is_none()) {
                values.iter_mut().for_each(|value| *value = grid.nearest(*value));
            }
            arrays.push(Array::new(shape, &*values)?);
        }
        let warnings = undecided.into_iter().chain(self.carried_beyond_bounds(&arrays)).collect();
        let outputs =
            self.outputs.iter().map(|output| Finish::apply_all(&output.finish, arrays[output.result].clone()));
        Ok(Answer { outputs: outputs.collect::<Result<_>>()?, warnings })
    }
}

fn for_each_ciphertext<T: Clone>(tensors: &[Encoding], fact: impl Fn(&Encoding) -> T) -> Vec<T> {
    tensors.iter().flat_map(|tensor| vec![fact(tensor); tensor.layout.ciphertexts]).collect()
}

/// The error for a decrypted result that is garbage.
pub fn overflow(what: &str) -> Error {
    Error::Range(format!(
        "{what} has overflowed: a value left the range that it was compiled for; simulate this input to find the \
         operation, then add inputs like it to the calibration samples"
    ))
}
