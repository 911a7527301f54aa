//! Client parts, which may come from a server that the client does not trust.

use std::collections::{HashMap, HashSet};

use comte_ckks::Parameters;
use comte_graph::Finish;

use super::layout::check_layout;
use super::tensor::{check_shape, check_stripes, check_values, shape_size};
use crate::format::limits::Limits;
use crate::format::refusal::{Limit, Result, item, require};
use crate::program::{Alarm, ClientSpec, Encoding, InputSpec, Linkage, OutputSpec};
use crate::scaling::Scaling;

impl ClientSpec {
    /// Checks all but its parameters, which `parameters` were made from, its keys and its plain steps.
    pub fn validate(&self, parameters: &Parameters, limits: &Limits) -> Result<()> {
        let Self {
            parameters: _,
            keys: _,
            inputs,
            outputs,
            columns: _,
            client_steps: _,
            arguments,
            results,
            alarms,
            links: _,
        } = self;
        // A ciphertext travels whole, however short its period is. This limit also bounds the time of the checks.
        let ciphertexts = arguments.iter().chain(results).map(|tensor| tensor.layout.ciphertexts).chain([alarms.len()]);
        limits.check(Limit::Slots, ciphertexts.map(|count| count.saturating_mul(parameters.slots().count())))?;
        arguments.iter().chain(results).try_for_each(|encoding| check_encoding(encoding, parameters))?;
        require(
            results.iter().all(|result| result.scaling.scale.as_uniform().is_some()),
            "a result has several scales",
        )?;
        require(!inputs.is_empty() && inputs.len() == arguments.len(), "the inputs are not those that are packed")?;
        inputs.iter().zip(arguments).try_for_each(|(input, argument)| check_input(input, argument))?;
        let fits_ring = |Alarm { period, limit: _, subject: _ }: &Alarm| {
            period.is_power_of_two() && *period <= parameters.slots().count()
        };
        require(alarms.iter().all(fits_ring), "an alarm's period does not fit the ring")?;
        require(!outputs.is_empty(), "there is no output")?;
        outputs.iter().try_for_each(|output| check_output(output, results))?;
        check_links(self)?;
        let mut arriving = self.links.sources.iter().flat_map(|source| &source.levels);
        require(arriving.all(|&level| level <= parameters.top()), "another program's result is above the top level")?;
        let finishing =
            outputs.iter().map(|output| results[output.result].layout.size().saturating_mul(1 + output.finish.len()));
        limits.check(Limit::Slots, finishing)
    }
}

fn check_links(spec: &ClientSpec) -> Result<()> {
    let ClientSpec { inputs, outputs, arguments, results, links: Linkage { sources, reusable }, .. } = spec;
    require(sources.is_sorted_by(|a, b| a.input < b.input), "the inputs that take outputs are not in order")?;
    sources.iter().try_for_each(|source| item(inputs, source.input, "input").map(drop))?;
    let layouts: HashMap<_, _> =
        outputs.iter().rev().map(|output| (&output.name, &results[output.result].layout)).collect();
    for source in sources.iter().filter(|source| source.model.is_none()) {
        let is_alike = layouts.get(&source.output) == Some(&&arguments[source.input].layout);
        require(is_alike, "a carried output does not lie as its input does")?;
    }
    let mut names = HashSet::new();
    reusable.iter().try_for_each(|reusable| {
        require(names.insert(&item(outputs, reusable.output, "output")?.name), "two reusable outputs have one name")?;
        require(reusable.range.low <= reusable.range.high, "an output's range is not an interval")
    })
}

fn check_encoding(encoding: &Encoding, parameters: &Parameters) -> Result<()> {
    let Encoding { shape, layout, scaling: Scaling { scale, offset }, level, bound: _, grid } = encoding;
    check_layout(layout, parameters.slots().count())?;
    check_shape(shape, layout)?;
    check_stripes(scale, layout.size())?;
    check_stripes(offset, layout.size())?;
    require(grid.is_none_or(|grid| grid.step.is_normal() && grid.origin.is_finite()), "a grid has no usable step")?;
    require(*level <= parameters.top(), "a tensor's level is above the top")
}

fn check_input(input: &InputSpec, argument: &Encoding) -> Result<()> {
    let InputSpec { name: _, shape, low, high, step, likely_step, clip: _, factor, offset } = input;
    check_shape(shape, &argument.layout)?;
    [low, high].into_iter().try_for_each(|ends| check_stripes(ends, input.size()))?;
    // Comparing every pair could take time far beyond the file's size, and an empty interval only refuses its element.
    let is_interval = low.at(0) <= high.at(0);
    require(is_interval, "an input's bounds are not an interval")?;
    [step, likely_step, factor, offset].into_iter().try_for_each(|values| check_values(values, input.size()))
}

fn check_output(
    OutputSpec { name: _, shape, finish, classes: _, result }: &OutputSpec,
    results: &[Encoding],
) -> Result<()> {
    shape_size(shape)?;
    let finished = Finish::shape_after(finish, &item(results, *result, "result")?.shape);
    require(finished.as_ref() == Ok(shape), "an output has another shape than it states")
}
