//! What the compiler can be told.

use comte_compiler::InputFrom;

use super::{Array, ClientSpec, Domain};
use crate::Result;
use crate::ckks::Parameters;

/// Inputs and limits for [`Model::compile`](super::Model::compile). Each input needs bounds or samples.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options(pub(super) comte_compiler::Options);

/// How ReLU, absolute values, maxima and the other piecewise linear functions are approximated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Relu {
    /// By the cheapest polynomials that meet the target.
    #[default]
    Fitted,
    /// Through a composite sign of degrees 15, 15 and 27, as in the Cheddar paper: 13 bits in 14 levels.
    Composite,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Typical inputs, not normalised: for each sample, one array for each input.
    ///
    /// Every tensor's range is then what the samples show, with a margin, which is far tighter than what bounds allow.
    /// The program suits only inputs like the samples. It reveals their ranges, so they should not be secret.
    pub fn samples(mut self, samples: Vec<Vec<Array>>) -> Self {
        self.0.samples = samples.iter().map(|sample| Array::unwrap_all(sample)).collect();
        self
    }

    /// Bounds, before normalisation, for the inputs that declare none.
    pub fn bounds(mut self, low: f64, high: f64) -> Self {
        self.0.bounds = Some((low, high));
        self
    }

    /// Bounds and steps for one input, as far as it does not declare them itself.
    pub fn domain(mut self, input: &str, domain: &Domain) -> Self {
        self.0.domains.push((input.into(), domain.0.clone()));
        self
    }

    /// Whether the server computes alarms, as it does by default. They let decryption see that a value left its range or
    /// fell in a comparison's gap, and they tell the client something about the model's inner values.
    pub fn alarms(mut self, alarms: bool) -> Self {
        self.0.omits_alarms = !alarms;
        self
    }

    /// What the client does to the first input before it encrypts it.
    pub fn normalise(mut self, normalisation: Normalisation) -> Self {
        self.0.normalisation = Some(normalisation.0);
        self
    }

    /// Whether the client clips an input to its bounds. By default it refuses it.
    pub fn clip(mut self, clip: bool) -> Self {
        self.0.clip = clip;
        self
    }

    /// The largest absolute error of any output. By default it follows how much the outputs vary, and how little more
    /// precision would cost. A result on a grid is exact if this is below half a step.
    pub fn target_error(mut self, error: f64) -> Self {
        self.0.target_error = Some(error);
        self
    }

    /// The smallest difference, other than none, that a sign or a comparison must decide. By default it is the step of the
    /// operands' grid, and without one a thousandth of the largest difference.
    pub fn resolution(mut self, difference: f64) -> Self {
        self.0.resolution = Some(difference);
        self
    }

    /// The form of ReLU.
    pub fn relu(mut self, relu: Relu) -> Self {
        self.0.relu = match relu {
            Relu::Fitted => comte_compiler::Relu::Fitted,
            Relu::Composite => comte_compiler::Relu::Composite,
        };
        self
    }

    /// The most levels of multiplication without a bootstrap.
    pub fn max_depth(mut self, levels: usize) -> Self {
        self.0.max_depth = Some(levels);
        self
    }

    /// The memory of the server's device. The compiler trades time for memory to fit, and else refuses.
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.0.memory_limit = Some(bytes);
        self
    }

    /// Uses N = 2^`log_degree`, whether or not a smaller ring would do. Security is checked as always.
    pub fn ring(mut self, log_degree: u32) -> Self {
        (self.0.log_degree, self.0.insecure) = (Some(log_degree), false);
        self
    }

    /// Uses N = 2^`log_degree` with no security at all. For quick tests.
    pub fn insecure_ring(mut self, log_degree: u32) -> Self {
        (self.0.log_degree, self.0.insecure) = (Some(log_degree), true);
        self
    }

    /// Compiles under these parameters, such as [an earlier program's](super::ClientSpec::parameters). Its clients then
    /// keep their secret keys, and their master keys. The compiler refuses if they are too shallow or too noisy.
    pub fn parameters(mut self, parameters: &Parameters) -> Self {
        self.0.parameters = Some(parameters.0.clone());
        self
    }

    /// Whether to leave room for [master keys](super::Client::master_keys), whatever it costs. By default the compiler
    /// does if that costs under 10 % of the time, or if it is given parameters that have the room.
    pub fn master_keys(mut self, leave_room: bool) -> Self {
        self.0.master_keys = Some(leave_room);
        self
    }

    /// Lets a run take `output` of the run before as `input`, for any number of runs. Call it once for each such pair.
    ///
    /// The value must stay within the input's bounds. It is bootstrapped in each run if the program spends levels on it.
    /// The target error is that of one run.
    pub fn carry(mut self, input: &str, output: &str) -> Self {
        self.0.carried.push((input.into(), output.into()));
        self
    }

    /// Lets [other programs](Self::input_from) take the results, and leaves them so many levels of multiplication.
    pub fn spare_levels(mut self, levels: usize) -> Self {
        self.0.spare_levels = Some(levels);
        self
    }

    /// Takes `input` from another program's results, without decryption. That program must carry `output`, or have
    /// [spare levels](Self::spare_levels). This one is compiled under its parameters, and for that output's range.
    pub fn input_from(mut self, input: &str, program: &ClientSpec, output: &str) -> Self {
        let (spec, model, parameters) = (program.inner.clone(), program.model, program.parameters.clone());
        self.0.parameters.get_or_insert_with(|| parameters.clone());
        self.0.inputs_from.push(InputFrom { input: input.into(), output: output.into(), spec, model, parameters });
        self
    }

    pub(super) fn has_loaded_parameters(&self) -> bool {
        self.0.parameters.as_ref().is_some_and(|parameters| parameters.is_loaded())
    }
}

/// `(x / divisor - mean) / deviation`, with one mean and deviation, or one for each channel.
#[derive(Clone, Debug, PartialEq)]
pub struct Normalisation(comte_compiler::Normalisation);

impl Normalisation {
    /// An empty list stands for a mean of 0 or a deviation of 1. Channels lie along axis 1 if that has the right
    /// length, else the last axis, else the first.
    pub fn new(divisor: f64, mean: &[f64], deviation: &[f64]) -> Result<Self> {
        Ok(Self(comte_compiler::Normalisation::new(divisor, mean, deviation)?))
    }

    /// Normalises an array, as the client does.
    pub fn apply(&self, array: &Array) -> Result<Array> {
        Ok(Array(self.0.apply(&array.0)?))
    }
}
