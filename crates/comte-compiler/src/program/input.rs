//! What an input must be, and how the client checks and normalises it.

use comte_graph::shape::coordinates;
use comte_graph::{Array, Error, Figure, Graph, Interval, Result, check_count, check_shape, invalid};
use zeroize::Zeroizing;

use crate::options::Options;
use crate::striped::Striped;

/// The share of their width by which bounds taken from samples are widened on each side.
const INPUT_MARGIN: f64 = 0.25;

/// One input.
#[derive(Clone, Debug, PartialEq)]
pub struct InputSpec {
    /// Its name.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    pub(crate) bounds: Interval,
    pub(crate) clip: bool,
    /// The model sees `factor x + offset`.
    pub(crate) factor: Striped<f64>,
    pub(crate) offset: Striped<f64>,
}

impl InputSpec {
    /// The inputs of a graph, with bounds from their declarations, else the options, else the samples.
    pub(crate) fn all(graph: &Graph, options: &Options) -> Result<Vec<Self>> {
        let count = graph.inputs().len();
        if let Some((index, sample)) = options.samples.iter().enumerate().find(|(_, sample)| sample.len() != count) {
            let given = sample.len();
            return Err(invalid!(
                "calibration sample {index} has {given} arrays; give one for each of the {count} inputs"
            ));
        }
        (0..count).map(|index| Self::new(graph, index, options)).collect()
    }

    fn new(graph: &Graph, index: usize, options: &Options) -> Result<Self> {
        let input = &graph.inputs()[index];
        let shape = graph.shape(input.value).to_vec();
        let (factor, offset) = match &options.normalisation {
            Some(normalisation) if index == 0 => normalisation.affine(&shape)?,
            _ => (Striped::one(), Striped::zero()),
        };
        let bounds = match input.domain.hull().or(options.bounds) {
            Some((low, high)) => Interval::new(low, high),
            None if options.samples.is_empty() => {
                let name = &input.name;
                return Err(invalid!("input {name:?} has no range; declare its bounds or give calibration samples"));
            }
            None => {
                let values = options.samples.iter().flat_map(|sample| sample[index].data()).copied();
                let seen = Interval::of(values.filter(|value| value.is_finite()));
                seen.widened(INPUT_MARGIN * if seen.radius() > 0.0 { 2.0 * seen.radius() } else { seen.magnitude() })
            }
        };
        Ok(Self { name: input.name.clone(), shape, bounds, clip: options.clip, factor, offset })
    }

    /// The least and the greatest value accepted, before normalisation.
    pub fn bounds(&self) -> (f64, f64) {
        (self.bounds.low, self.bounds.high)
    }

    pub(crate) fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The bounds of each element after normalisation.
    pub(crate) fn ranges(&self) -> Striped<Interval> {
        let ends = [self.bounds.low, self.bounds.high];
        self.factor.zip(&self.offset, |factor, offset| Interval::of(ends.map(|x| factor * x + offset)))
    }

    /// Checks and normalises one array for each input.
    pub(crate) fn normalise_all(inputs: &[Self], arrays: &[Array]) -> Result<Vec<Zeroizing<Vec<f64>>>> {
        check_count(inputs.iter().map(|input| &input.name), arrays)?;
        inputs.iter().zip(arrays).map(|(input, array)| input.normalise(array)).collect()
    }

    fn normalise(&self, array: &Array) -> Result<Zeroizing<Vec<f64>>> {
        check_shape(&self.name, &self.shape, array)?;
        let Interval { low, high } = self.bounds;
        let refused = array.data().iter().position(|x| !(x.is_finite() && (self.clip || (low..=high).contains(x))));
        if let Some(element) = refused {
            return Err(self.refusal(array.data()[element], &coordinates(array.shape(), element)));
        }
        let mut values = Zeroizing::new(array.data().iter().map(|x| x.max(low).min(high)).collect::<Vec<_>>());
        self.factor.multiply(&mut values, 1);
        self.offset.add_to(&mut values, 1);
        Ok(values)
    }

    fn refusal(&self, value: f64, at: &[usize]) -> Error {
        let Self { name, bounds, .. } = self;
        if !value.is_finite() {
            return invalid!("input {name:?} holds {value} at {at:?}; only finite numbers can be encrypted");
        }
        Error::Range(format!(
            "input {name:?} holds {} at {at:?}, outside its bounds {bounds}; compile with wider bounds, or with clipping",
            Figure(value)
        ))
    }
}
