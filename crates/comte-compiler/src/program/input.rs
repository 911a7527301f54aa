//! What an input must be, and how the client checks and normalises it.

use comte_graph::shape::coordinates;
use comte_graph::{Array, Domain, Error, Figure, Graph, Interval, Result, check_count, check_shape, invalid};
use zeroize::Zeroizing;

use crate::analysis::bounds_from_samples;
use crate::grid::{Grid, Grids};
use crate::options::Options;
use crate::striped::Striped;

/// One input.
#[derive(Clone, Debug, PartialEq)]
pub struct InputSpec {
    /// Its name.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    pub(crate) low: Striped<f64>,
    pub(crate) high: Striped<f64>,
    /// What each element must be a multiple of, or 0.
    pub(crate) step: Striped<f64>,
    /// The same, where any other value only gets a warning.
    pub(crate) likely_step: Striped<f64>,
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
        let names: Vec<&String> = graph.inputs().iter().map(|input| &input.name).collect();
        if let Some((name, _)) = options.domains.iter().find(|(name, _)| !names.contains(&name)) {
            return Err(invalid!("a domain is given for {name:?}, and the inputs are {names:?}; name one of them"));
        }
        (0..count).map(|index| Self::new(graph, index, options)).collect()
    }

    fn new(graph: &Graph, index: usize, options: &Options) -> Result<Self> {
        let input = &graph.inputs()[index];
        let name = &input.name;
        let shape = graph.shape(input.value).to_vec();
        let (factor, offset) = match &options.normalisation {
            Some(normalisation) if index == 0 => normalisation.affine(&input.sample_shape)?,
            _ => (Striped::one(), Striped::zero()),
        };
        let domain = input.domain.or(&options.domain_of(name));
        domain.check(&shape).map_err(|error| error.within(&format!("input {name:?}")))?;
        let [step, likely_step] = [&domain.step, &domain.likely_step]
            .map(|steps| steps.as_ref().map_or_else(Striped::zero, |steps| Striped::broadcast(steps, &shape)));
        let bounds = bounds(name, &shape, &domain, options.samples.iter().map(|sample| &sample[index]))?;
        let bounds = bounds.zip(&step, outermost_multiples);
        if bounds.values().iter().any(|bounds| bounds.low > bounds.high) {
            return Err(invalid!("input {name:?} has no multiple of its step within its bounds; change one of them"));
        }
        Ok(Self {
            name: name.clone(),
            shape,
            low: bounds.map(|bounds| bounds.low),
            high: bounds.map(|bounds| bounds.high),
            likely_step: likely_step.zip(&step, |likely, declared| if declared > 0.0 { 0.0 } else { likely }),
            step,
            clip: options.clip,
            factor,
            offset,
        })
    }

    /// The least and the greatest value accepted of any element, before normalisation.
    pub fn bounds(&self) -> (f64, f64) {
        let hull = Interval::of(self.low.values().iter().chain(self.high.values()).copied());
        (hull.low, hull.high)
    }

    pub(crate) fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn has_a_step(&self) -> bool {
        self.step.as_uniform() != Some(0.0)
    }

    /// Whether the model sees only zeros and ones in these samples.
    pub(crate) fn shows_only_flags<'a>(&self, samples: impl Iterator<Item = &'a Array>) -> bool {
        let is_unchanged = self.factor == Striped::one() && self.offset == Striped::zero();
        is_unchanged && samples.flat_map(Array::data).all(|&value| value == 0.0 || value == 1.0)
    }

    /// Accepts zeros and ones, and nothing else.
    pub(crate) fn hold_to_flags(&mut self) {
        [self.low, self.likely_step] = [Striped::zero(), Striped::zero()];
        [self.high, self.step] = [Striped::one(), Striped::one()];
    }

    /// The bounds of each element after normalisation.
    pub(crate) fn ranges(&self) -> Striped<Interval> {
        let [low, high] = [&self.low, &self.high].map(|end| end.times(&self.factor).plus(&self.offset));
        low.zip(&high, |low, high| Interval::of([low, high]))
    }

    /// The grid of each element after normalisation.
    pub(crate) fn grids(&self) -> Grids {
        let given = self.step.zip(&self.likely_step, |step, likely| {
            Some(Grid { step: step.max(likely), origin: 0.0, is_certain: step > 0.0 }).filter(|grid| grid.step > 0.0)
        });
        let scaled = given.zip(&self.factor, |grid, factor| Some(grid?.scaled(factor)));
        scaled.zip(&self.offset, |grid, offset| grid?.plus(Grid::constant(offset)))
    }

    /// Checks and normalises one array for each input.
    pub(crate) fn normalise_all(inputs: &[Self], arrays: &[Array]) -> Result<Vec<Zeroizing<Vec<f64>>>> {
        check_count(inputs.iter().map(|input| &input.name), arrays)?;
        inputs.iter().zip(arrays).map(|(input, array)| input.normalise(array)).collect()
    }

    fn normalise(&self, array: &Array) -> Result<Zeroizing<Vec<f64>>> {
        check_shape(&self.name, &self.shape, array)?;
        let mut values = Zeroizing::new(array.data().to_vec());
        for (element, value) in values.iter_mut().enumerate() {
            *value = self.accepted(element, *value).ok_or_else(|| self.refusal(array, element))?;
        }
        self.factor.multiply(&mut values, 1);
        self.offset.add_to(&mut values, 1);
        Ok(values)
    }

    /// The first element of an array that is refused for its size alone.
    pub fn first_out_of_bounds(&self, array: &Array) -> Option<usize> {
        let is_outside =
            |(element, &value): (usize, &f64)| value < self.low.at(element) || value > self.high.at(element);
        array.data().iter().enumerate().position(is_outside).filter(|_| !self.clip)
    }

    /// What is encrypted for an element's value, unless that is refused.
    fn accepted(&self, element: usize, value: f64) -> Option<f64> {
        let value = multiple(value, self.step.at(element)).filter(|value| value.is_finite())?;
        let clipped = value.max(self.low.at(element)).min(self.high.at(element));
        (self.clip || clipped == value).then_some(clipped)
    }

    fn refusal(&self, array: &Array, element: usize) -> Error {
        let value = array.data()[element];
        let step = self.step.at(element);
        let name = &self.name;
        let at = coordinates(array.shape(), element);
        if !value.is_finite() {
            return invalid!("input {name:?} holds {value} at {at:?}; only finite numbers can be encrypted");
        }
        if multiple(value, step).is_none() {
            return Error::Range(format!(
                "input {name:?} holds {value} at {at:?}, which is not a multiple of its step {step}; round it, or \
                 compile with a smaller step"
            ));
        }
        let bounds = Interval { low: self.low.at(element), high: self.high.at(element) };
        Error::Range(format!(
            "input {name:?} holds {} at {at:?}, outside its bounds {bounds}; compile with wider bounds, or with clipping",
            Figure(value)
        ))
    }

    /// What to tell someone who encrypts an array that has been accepted, if anything.
    pub fn warning(&self, array: &Array) -> Option<String> {
        if self.likely_step.as_uniform() == Some(0.0) {
            return None;
        }
        let mut values = array.data().iter().enumerate();
        let (element, value) =
            values.find(|&(element, &value)| multiple(value, self.likely_step.at(element)).is_none())?;
        Some(format!(
            "input {:?} holds {value} at {:?}, and the program expects multiples of {} there, so a comparison may be \
             wrong; round it, or calibrate with floating-point numbers",
            self.name,
            coordinates(array.shape(), element),
            self.likely_step.at(element)
        ))
    }
}

fn bounds<'a>(
    name: &str,
    shape: &[usize],
    domain: &Domain,
    samples: impl Iterator<Item = &'a Array>,
) -> Result<Striped<Interval>> {
    if let Some([low, high]) = &domain.bounds {
        return Ok(Striped::broadcast(low, shape).zip(&Striped::broadcast(high, shape), Interval::new));
    }
    let checked = samples.enumerate().map(|(index, sample)| {
        check_shape(name, shape, sample).map_err(|error| error.within(&format!("calibration sample {index}")))?;
        Ok(sample.data())
    });
    let samples = checked.collect::<Result<Vec<&[f64]>>>()?;
    if samples.is_empty() {
        return Err(invalid!("input {name:?} has no range; declare its bounds or give calibration samples"));
    }
    Ok(bounds_from_samples(shape, &samples))
}

/// The multiple of a step that a value stands for, as a 64-bit or a 32-bit float. A step of 0 allows any value.
fn multiple(value: f64, step: f64) -> Option<f64> {
    if step == 0.0 {
        return Some(value);
    }
    let grid = Grid { step, ..Grid::WHOLE };
    grid.point(value).or_else(|| grid.point_in_single_precision(value))
}

/// The least and the greatest multiple of a step within some bounds.
fn outermost_multiples(Interval { low, high }: Interval, step: f64) -> Interval {
    let grid = Grid { step, ..Grid::WHOLE };
    Interval {
        low: multiple(low, step).unwrap_or_else(|| grid.nearest(low + step / 2.0)),
        high: multiple(high, step).unwrap_or_else(|| grid.nearest(high - step / 2.0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cents_are_accepted_as_either_kind_of_float() {
        let values = [0.1 + 0.2, f64::from(1234.57_f32), 0.305];
        assert_eq!(values.map(|value| multiple(value, 0.01)), [Some(0.3), Some(1234.57), None]);
    }

    #[test]
    fn bounds_shrink_to_their_grid() {
        assert_eq!(outermost_multiples(Interval::new(-0.25, 3.75), 1.0), Interval::new(0.0, 3.0));
        assert_eq!(outermost_multiples(Interval::new(0.07, 0.3), 0.01), Interval::new(0.07, 0.3));
    }
}
