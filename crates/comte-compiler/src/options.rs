//! What a user can tell the compiler.

use std::sync::Arc;

use comte_ckks::Parameters;
use comte_graph::shape::strides;
use comte_graph::{Array, Domain, Interval, Result, invalid};

use crate::program::ClientSpec;
use crate::striped::Striped;

/// How ReLU and the other piecewise linear functions are approximated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Relu {
    /// By the cheapest polynomials that meet the target.
    #[default]
    Fitted,
    /// Through a composite sign of degrees 15, 15 and 27, as in the Cheddar paper.
    Composite,
}

/// Inputs and limits for [`compile`](crate::compile).
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Calibration samples, not normalised, each with one array for each input.
    pub samples: Vec<Vec<Array>>,
    /// Bounds, before normalisation, for the inputs that declare none.
    pub bounds: Option<(f64, f64)>,
    /// What is known of inputs, by name, beyond what they declare. Of several for one input, the last counts first.
    pub domains: Vec<(String, Domain)>,
    /// Whether to leave out what lets a client see that a value left its range, or fell in a comparison's gap.
    pub omits_alarms: bool,
    /// What the client does to the first input.
    pub normalisation: Option<Normalisation>,
    /// Whether the client clips an input to its bounds, and does not refuse it.
    pub clip: bool,
    /// The largest absolute error of any output.
    pub target_error: Option<f64>,
    /// The smallest difference that a comparison must decide.
    pub resolution: Option<f64>,
    /// The form of ReLU.
    pub relu: Relu,
    /// The most levels between bootstraps.
    pub max_depth: Option<usize>,
    /// The most bytes that keys, constants and ciphertexts may take on the server.
    pub memory_limit: Option<u64>,
    /// log2 N, if it is not the compiler's to choose.
    pub log_degree: Option<u32>,
    /// Whether to ignore the bounds on the modulus.
    pub insecure: bool,
    /// The parameters, if they are not the compiler's to choose.
    pub parameters: Option<Arc<Parameters>>,
    /// Whether to leave room for master keys, if that is not the compiler's to choose.
    pub master_keys: Option<bool>,
    /// Inputs, each with the output that comes back as it.
    pub carried: Vec<(String, String)>,
    /// The inputs that other programs make.
    pub inputs_from: Vec<InputFrom>,
    /// The levels that results keep for a later program, if any may follow.
    pub spare_levels: Option<usize>,
}

/// An input that is another program's output.
#[derive(Clone, Debug)]
pub struct InputFrom {
    /// The name of the input.
    pub input: String,
    /// The name of the output.
    pub output: String,
    /// The other program's client part.
    pub spec: Arc<ClientSpec>,
    /// Its name.
    pub model: [u8; 16],
    /// Its parameters.
    pub parameters: Arc<Parameters>,
}

impl Options {
    pub(crate) fn domain_of(&self, input: &str) -> Domain {
        let common = self.bounds.map(|(low, high)| Domain::within(low, high)).unwrap_or_default();
        let own = self.domains.iter().filter(|(name, _)| name == input);
        own.fold(common, |earlier, (_, domain)| domain.or(&earlier))
    }

    pub(crate) fn validate(&self) -> Result<()> {
        for (name, value) in [("target error", self.target_error), ("resolution", self.resolution)] {
            if let Some(value) = value.filter(|value| !(value.is_finite() && *value > 0.0)) {
                return Err(invalid!("the {name} is {value}; give a positive number"));
            }
        }
        if let Some(log_degree) = self.log_degree.filter(|log_degree| !(4..=17).contains(log_degree)) {
            return Err(invalid!("the ring's degree is 2^{log_degree}; choose 2^4 to 2^17"));
        }
        self.bounds.map(|(low, high)| Interval::checked(low, high)).transpose().map(drop)
    }
}

/// `(x / divisor - mean) / deviation`, with one mean and deviation, or one for each channel.
#[derive(Clone, Debug, PartialEq)]
pub struct Normalisation {
    divisor: f64,
    mean: Vec<f64>,
    deviation: Vec<f64>,
}

impl Normalisation {
    /// An empty list stands for a mean of 0 or a deviation of 1.
    pub fn new(divisor: f64, mean: &[f64], deviation: &[f64]) -> Result<Self> {
        let mut divisors =
            deviation.iter().map(|value| ("a deviation (std)", value)).chain([("the divisor", &divisor)]);
        if let Some((name, value)) = divisors.find(|(_, value)| !value.is_normal()) {
            return Err(invalid!("{name} is {value}; give finite numbers other than 0"));
        }
        if let Some(value) = mean.iter().find(|value| !value.is_finite()) {
            return Err(invalid!("a mean is {value}; give finite numbers"));
        }
        if mean.len() > 1 && deviation.len() > 1 && mean.len() != deviation.len() {
            let [means, deviations] = [mean.len(), deviation.len()];
            return Err(invalid!(
                "there are {means} means and {deviations} deviations; give one of each for each channel"
            ));
        }
        let or = |list: &[f64], default| if list.is_empty() { vec![default] } else { list.to_vec() };
        Ok(Self { divisor, mean: or(mean, 0.0), deviation: or(deviation, 1.0) })
    }

    /// Normalises an array. Its channels lie along axis 1 if that has the right length, else the last, else the first.
    pub fn apply(&self, x: &Array) -> Result<Array> {
        let (factor, offset) = self.affine(x.shape())?;
        let data: Vec<f64> = x.data().iter().enumerate().map(|(e, x)| factor.at(e) * x + offset.at(e)).collect();
        Array::new(x.shape(), data)
    }

    /// The factor and the offset of each element.
    pub(crate) fn affine(&self, shape: &[usize]) -> Result<(Striped<f64>, Striped<f64>)> {
        let channels = self.mean.len().max(self.deviation.len());
        let axis = [1, shape.len().saturating_sub(1), 0].into_iter().find(|&axis| shape.get(axis) == Some(&channels));
        let stride = match axis {
            Some(axis) => strides(shape)[axis],
            None if channels == 1 => 1,
            None => {
                return Err(invalid!(
                    "the normalisation has {channels} channels, and the shape {shape:?} has no such axis; give one \
                     mean and deviation, or one for each channel"
                ));
            }
        };
        let [mean, deviation] = [&self.mean, &self.deviation].map(|list| Striped::new(stride, list.clone()));
        let factor = deviation.map(|deviation| 1.0 / (self.divisor * deviation));
        Ok((factor, mean.zip(&deviation, |mean, deviation| -mean / deviation)))
    }
}
