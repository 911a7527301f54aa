//! Client parts, which may come from a server that the client does not trust.

use comte_ckks::Parameters;
use comte_graph::Finish;

use super::layout::check_layout;
use super::tensor::{check_shape, check_stripes, check_values, shape_size};
use crate::format::limits::Limits;
use crate::format::refusal::{Limit, Result, item, require};
use crate::program::{ClientSpec, Encoding, InputSpec, OutputSpec};
use crate::scaling::Scaling;

impl ClientSpec {
    /// Checks all but its parameters, which `parameters` were made from, its keys and its plain steps.
    pub fn validate(&self, parameters: &Parameters, limits: &Limits) -> Result<()> {
        let Self { parameters: _, keys: _, inputs, outputs, columns: _, client_steps: _, arguments, results } = self;
        // A ciphertext travels whole, however short its period is. This limit also bounds the time of the checks.
        let ciphertexts = arguments.iter().chain(results).map(|tensor| tensor.layout.ciphertexts);
        limits.check(Limit::Slots, ciphertexts.map(|count| count.saturating_mul(parameters.slots().count())))?;
        arguments.iter().chain(results).try_for_each(|encoding| check_encoding(encoding, parameters))?;
        require(
            results.iter().all(|result| result.scaling.scale.as_uniform().is_some()),
            "a result has several scales",
        )?;
        require(!inputs.is_empty() && inputs.len() == arguments.len(), "the inputs are not those that are packed")?;
        inputs.iter().zip(arguments).try_for_each(|(input, argument)| check_input(input, argument))?;
        require(!outputs.is_empty(), "there is no output")?;
        outputs.iter().try_for_each(|output| check_output(output, results))?;
        let finishing =
            outputs.iter().map(|output| results[output.result].layout.size().saturating_mul(1 + output.finish.len()));
        limits.check(Limit::Slots, finishing)
    }
}

fn check_encoding(encoding: &Encoding, parameters: &Parameters) -> Result<()> {
    let Encoding { shape, layout, scaling: Scaling { scale, offset }, level, bound: _ } = encoding;
    check_layout(layout, parameters.slots().count())?;
    check_shape(shape, layout)?;
    check_stripes(scale, layout.size())?;
    check_stripes(offset, layout.size())?;
    require(*level <= parameters.top(), "a tensor's level is above the top")
}

fn check_input(input: &InputSpec, argument: &Encoding) -> Result<()> {
    let InputSpec { name: _, shape, bounds, clip: _, factor, offset } = input;
    check_shape(shape, &argument.layout)?;
    require(bounds.low <= bounds.high, "an input's bounds are not an interval")?;
    check_values(factor, input.size())?;
    check_values(offset, input.size())
}

fn check_output(
    OutputSpec { name: _, shape, finish, classes: _, result }: &OutputSpec,
    results: &[Encoding],
) -> Result<()> {
    shape_size(shape)?;
    let finished = Finish::shape_after(finish, &item(results, *result, "result")?.shape);
    require(finished.as_ref() == Ok(shape), "an output has another shape than it states")
}
