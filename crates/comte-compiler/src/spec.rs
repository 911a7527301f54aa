//! The client's part of a program: parameters, keys, and how inputs and results lie in ciphertexts. It has no weights.

use comte_ckks::keys::KeySpec;
use comte_ckks::parameters::Description;
use comte_ckks::{Complex, Level, Slots};
use serde::{Deserialize, Serialize};

use crate::analysis::Interval;
use crate::array::{Array, Values, coordinates};
use crate::error::{Error, Result, invalid};
use crate::finish::Finish;
use crate::graph::Graph;
use crate::options::Options;
use crate::pack::Layout;
use crate::report::Figure;
use crate::simulate::OVERFLOW;

/// The share of their width by which bounds taken from samples are widened on each side.
const INPUT_MARGIN: f64 = 0.25;

/// A tensor that stays below this is taken for zero, since products and inverses of its scale would not be finite.
pub(crate) const SMALLEST_SCALE: f64 = 1e-100;

/// A value is `scale` times its slot, plus `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scaling {
    pub scale: f64,
    pub offset: f64,
}

impl Scaling {
    /// The scaling that takes a range into `[-1, 1]`.
    pub fn of(range: Interval) -> Self {
        let offset = range.useful_offset();
        Self { scale: Some(range.radius_about(offset)).filter(|&scale| scale > SMALLEST_SCALE).unwrap_or(1.0), offset }
    }

    pub fn slot(self, value: f64) -> f64 {
        (value - self.offset) / self.scale
    }

    pub fn value(self, slot: f64) -> f64 {
        slot * self.scale + self.offset
    }
}

/// What an input must be, and how it is normalised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputSpec {
    /// Its name.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    pub(crate) bounds: Interval,
    pub(crate) clip: bool,
    pub(crate) factor: Values,
    pub(crate) offset: Values,
}

impl InputSpec {
    /// The inputs of a graph, with bounds from their declarations, else the options, else the samples.
    pub(crate) fn all(graph: &Graph, options: &Options) -> Result<Vec<Self>> {
        if let Some((index, sample)) = options.samples.iter().enumerate().find(|(_, s)| s.len() != graph.inputs().len())
        {
            let (given, inputs) = (sample.len(), graph.inputs().len());
            return Err(invalid!(
                "calibration sample {index} has {given} arrays; give one for each of the {inputs} inputs"
            ));
        }
        let spec = |(index, input): (usize, &crate::Input)| {
            let shape = graph.shape(input.value).to_vec();
            let (factor, offset) = match &options.normalisation {
                Some(normalisation) if index == 0 => normalisation.affine(&shape)?,
                _ => (Values::ONE, Values::ZERO),
            };
            let values = options.samples.iter().flat_map(|sample| sample[index].data()).copied();
            let bounds = match (input.bounds.or(options.bounds), Interval::of(values.filter(|value| value.is_finite())))
            {
                (Some((low, high)), _) => Interval::new(low, high),
                (None, seen) if !options.samples.is_empty() => seen
                    .widened(INPUT_MARGIN * if seen.radius() > 0.0 { 2.0 * seen.radius() } else { seen.magnitude() }),
                _ => {
                    return Err(invalid!(
                        "input {:?} has no range; declare its bounds or give calibration samples",
                        input.name
                    ));
                }
            };
            Ok(Self { name: input.name.clone(), shape, bounds, clip: options.clip, factor, offset })
        };
        graph.inputs().iter().enumerate().map(spec).collect()
    }

    /// The least and the greatest value accepted, before normalisation.
    pub fn bounds(&self) -> (f64, f64) {
        (self.bounds.low, self.bounds.high)
    }

    pub(crate) fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The bounds of an element after normalisation.
    pub(crate) fn range(&self, element: usize) -> Interval {
        Interval::of([self.bounds.low, self.bounds.high].map(|x| self.factor.at(element) * x + self.offset.at(element)))
    }

    /// Checks and normalises an array.
    fn normalise(&self, array: &Array) -> Result<Vec<f64>> {
        let (name, bounds) = (&self.name, self.bounds);
        check_shape(name, &self.shape, array)?;
        let element = |(element, &value): (usize, &f64)| {
            let (at, inside) = (|| coordinates(array.shape(), element), value.max(bounds.low).min(bounds.high));
            if !value.is_finite() {
                return Err(invalid!(
                    "input {name:?} holds {value} at {:?}; only finite numbers can be encrypted",
                    at()
                ));
            }
            if inside != value && !self.clip {
                return Err(Error::Range(format!(
                    "input {name:?} holds {} at {:?}, outside its bounds {bounds}; compile with wider bounds, or with clipping",
                    Figure(value),
                    at()
                )));
            }
            Ok(self.factor.at(element) * inside + self.offset.at(element))
        };
        array.data().iter().enumerate().map(element).collect()
    }

    /// Checks and normalises one array for each input.
    pub(crate) fn normalise_all(inputs: &[Self], arrays: &[Array]) -> Result<Vec<Vec<f64>>> {
        check_count(inputs.iter().map(|input| &input.name), arrays)?;
        inputs.iter().zip(arrays).map(|(input, array)| input.normalise(array)).collect()
    }
}

pub(crate) fn check_count<'a>(inputs: impl ExactSizeIterator<Item = &'a String>, arrays: &[Array]) -> Result<()> {
    if arrays.len() == inputs.len() {
        return Ok(());
    }
    Err(invalid!(
        "{} arrays were given; the model takes one for each of {:?}",
        arrays.len(),
        inputs.collect::<Vec<_>>()
    ))
}

/// Leading axes of length 1 may be added or left out.
pub(crate) fn check_shape(name: &str, shape: &[usize], array: &Array) -> Result<()> {
    let trimmed = |shape: &[usize]| shape.iter().copied().skip_while(|&length| length == 1).collect::<Vec<_>>();
    if trimmed(array.shape()) == trimmed(shape) {
        return Ok(());
    }
    Err(invalid!("input {name:?} has shape {:?}; the model takes {shape:?}", array.shape()))
}

/// How one output is made from a decrypted result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

/// A tensor in ciphertexts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Packed {
    pub shape: Vec<usize>,
    pub layout: Layout,
    pub scaling: Scaling,
    pub level: Level,
    /// What its slots stay within.
    pub bound: f64,
}

/// All that a client needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    pub(crate) arguments: Vec<Packed>,
    pub(crate) results: Vec<Packed>,
}

impl ClientSpec {
    /// Checks one array for each input, and returns one period of slots and a level for each ciphertext.
    pub fn encode(&self, arrays: &[Array]) -> Result<Vec<(Vec<Complex>, Level)>> {
        let mut ciphertexts = Vec::new();
        for (values, Packed { layout, scaling, level, .. }) in
            InputSpec::normalise_all(&self.inputs, arrays)?.iter().zip(&self.arguments)
        {
            let mut slots = vec![Complex::ZERO; layout.capacity()];
            values
                .iter()
                .zip(layout.positions.iter())
                .for_each(|(&value, &at)| slots[at as usize].re = scaling.slot(value));
            ciphertexts.extend(slots.chunks(layout.period).map(|slots| (slots.to_vec(), *level)));
        }
        Ok(ciphertexts)
    }

    /// The level of each ciphertext that goes to the server, and of each that comes back.
    pub fn ciphertext_levels(&self) -> [Vec<Level>; 2] {
        let levels = |packed: &Packed| vec![packed.level; packed.layout.ciphertexts];
        [&self.arguments, &self.results].map(|tensors| tensors.iter().flat_map(levels).collect())
    }

    /// For each ciphertext that the server returns: what 1 in a slot stands for, and what its slots stay within.
    pub fn result_scales(&self) -> Vec<(f64, f64)> {
        let scales = |result: &Packed| vec![(result.scaling.scale.abs(), result.bound); result.layout.ciphertexts];
        self.results.iter().flat_map(scales).collect()
    }

    /// The period of each ciphertext that the server returns.
    pub fn result_periods(&self) -> Vec<Slots> {
        let periods = |result: &Packed| vec![Slots::from_log(result.layout.period.ilog2()); result.layout.ciphertexts];
        self.results.iter().flat_map(periods).collect()
    }

    /// The outputs, from one period of each ciphertext that the server returned.
    ///
    /// A polynomial that leaves its interval grows so fast that it swamps every slot of its ciphertext, in both parts.
    /// So a slot far beyond its bound, or with a large imaginary part, shows an overflow.
    pub fn decode(&self, ciphertexts: &[Vec<Complex>]) -> Result<Vec<Array>> {
        if !ciphertexts.iter().map(Vec::len).eq(self.result_periods().iter().map(|period| period.count())) {
            return Err(invalid!("these ciphertexts are not this program's results; decrypt what its server returned"));
        }
        let mut slots = ciphertexts.iter().flatten();
        let result = |(index, packed): (usize, &Packed)| {
            let slots: Vec<Complex> = slots.by_ref().take(packed.layout.capacity()).copied().collect();
            if slots.iter().all(|slot| slot.re.abs() <= OVERFLOW * packed.bound && slot.im.abs() <= packed.bound / 4.0)
            {
                return Ok(packed.layout.positions.iter().map(|&at| slots[at as usize].re).collect());
            }
            let name = self.outputs.iter().find(|output| output.result == index).map_or("", |output| &output.name);
            Err(overflow(&format!("output {name:?}")))
        };
        self.finish(&self.results.iter().enumerate().map(result).collect::<Result<Vec<_>>>()?)
    }

    /// The outputs, from the elements of each result as they lie in slots.
    pub(crate) fn finish(&self, results: &[Vec<f64>]) -> Result<Vec<Array>> {
        let output = |output: &OutputSpec| {
            let Packed { shape, scaling, .. } = &self.results[output.result];
            let values: Vec<f64> = results[output.result].iter().map(|&slot| scaling.value(slot)).collect();
            Finish::apply_all(&output.finish, Array::new(shape, values)?)
        };
        self.outputs.iter().map(output).collect()
    }
}

/// The error for a decrypted result that is garbage.
pub fn overflow(what: &str) -> Error {
    Error::Range(format!(
        "{what} has overflowed: a value left the range that it was compiled for; simulate this input to find the \
         operation, then calibrate with samples like it"
    ))
}
