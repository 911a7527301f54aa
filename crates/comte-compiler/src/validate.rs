//! Checks a program that has been loaded, so that neither emitting, simulating, encoding nor decoding it can panic.
//!
//! Every index must be in range, and every size either backed by stored data or within a limit. Whether the program
//! computes anything sensible is not checked. Structures are taken apart in full, so a new field needs a decision here.

use comte_ckks::Parameters;
use comte_ckks::circuit::MAX_DEGREE;

use crate::array::{Array, MAX_ELEMENTS, Values};
use crate::error::{Result, invalid};
use crate::finish::Finish;
use crate::map::{Axis, Convolution, Map, PAD, Selection};
use crate::pack::{Block, Layout, Route};
use crate::program::Program;
use crate::spec::{ClientSpec, InputSpec, OutputSpec, Packed};
use crate::step::{Kind, Polynomial, Step, Steps, Term};

const MAX_AXES: usize = 64;
/// The most slots in all layouts together, and in all steps.
const MAX_SLOTS: usize = 1 << 31;
/// The most ciphertexts in all steps, with each counted once for every coefficient or term that makes it.
const MAX_OPERANDS: usize = 1 << 25;

fn require(holds: bool, what: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(invalid!("{what}")) }
}

/// The product of some lengths, none of them zero.
fn size(lengths: &[usize]) -> Result<usize> {
    let product = lengths.iter().try_fold(1usize, |product, &length| product.checked_mul(length));
    let usable = |size: &usize| (1..=MAX_ELEMENTS).contains(size) && lengths.len() <= MAX_AXES;
    product.filter(usable).ok_or_else(|| invalid!("a tensor is empty, or beyond the limit of {MAX_ELEMENTS} elements"))
}

fn total(sizes: impl IntoIterator<Item = usize>) -> usize {
    sizes.into_iter().fold(0, usize::saturating_add)
}

fn check_values(values: &Values, size: usize) -> Result<()> {
    let fits = match values {
        Values::Uniform(_) => true,
        Values::Each(each) => each.len() == size,
    };
    require(fits && values.stored().iter().all(|value| value.is_finite()), "a list of numbers does not fit its tensor")
}

fn check_layout(Layout { period, ciphertexts, positions }: &Layout, parameters: &Parameters) -> Result<()> {
    require(
        period.is_power_of_two() && *period <= parameters.slots().count(),
        "a layout's period does not fit the ring",
    )?;
    require((1..=positions.len() + 64).contains(ciphertexts), "a layout has more ciphertexts than it can use")?;
    require(positions.iter().all(|&at| (at as usize) < period * ciphertexts), "a layout points beyond its slots")
}

impl ClientSpec {
    /// Checks all but its parameters, which `parameters` were made from, and its keys.
    pub fn validate(&self, parameters: &Parameters) -> Result<()> {
        let Self { parameters: _, keys: _, inputs, outputs, columns: _, arguments, results } = self;
        for Packed { shape, layout, scaling: _, level, bound: _ } in arguments.iter().chain(results) {
            check_layout(layout, parameters)?;
            require(
                size(shape)? == layout.positions.len() && *level <= parameters.top(),
                "a tensor does not fit its layout",
            )?;
        }
        let slots = total(arguments.iter().chain(results).map(|packed| packed.layout.capacity()));
        require(slots <= MAX_SLOTS, "the inputs and results are beyond the limit of 2^31 slots")?;
        require(!inputs.is_empty() && inputs.len() == arguments.len(), "the inputs are not those that are packed")?;
        for (InputSpec { name: _, shape, bounds, clip: _, factor, offset }, packed) in inputs.iter().zip(arguments) {
            let size = size(shape)?;
            require(size == packed.layout.positions.len() && bounds.low <= bounds.high, "an input has no usable form")?;
            [factor, offset].into_iter().try_for_each(|values| check_values(values, size))?;
        }
        let source = |output: &OutputSpec| results.get(output.result).map_or(usize::MAX, |r| r.layout.positions.len());
        let work = total(outputs.iter().map(|output| source(output).saturating_mul(1 + output.finish.len())));
        require((1..=MAX_SLOTS).contains(&work), "the outputs are not made from the results")?;
        outputs.iter().try_for_each(|OutputSpec { name: _, shape, finish, classes: _, result }| {
            let from = &results[*result].shape;
            let finished = Finish::apply_all(finish, Array::new(from, vec![0.0; size(from)?])?)?;
            require(size(shape).is_ok() && finished.shape() == shape, "an output has another shape than it states")
        })
    }
}

impl Program {
    /// Checks all but its client's part.
    pub fn validate(&self, parameters: &Parameters) -> Result<()> {
        let Self { spec, report, steps: Steps { list, results }, layouts } = self;
        let claims = (report.log_degree, report.security_bits, report.errors.len());
        let truth = (parameters.log_degree(), parameters.security().bits(), spec.outputs.len());
        require(claims == truth, "the report is of another program")?;
        layouts.iter().try_for_each(|layout| check_layout(layout, parameters))?;
        for (index, step) in list.iter().enumerate() {
            let checked = self.check_step(step, &list[..index], parameters);
            checked.map_err(|error| invalid!("in step {index}, {error}"))?;
        }
        let slots = total(layouts.iter().chain(list.iter().map(|step| &layouts[step.layout])).map(Layout::capacity));
        let operands = total(list.iter().map(|step| {
            let each = match &step.kind {
                Kind::Polynomial { polynomial, .. } => polynomial.degree() + 1,
                _ => 1,
            };
            each * layouts[step.layout].ciphertexts
        }));
        require(slots <= MAX_SLOTS && operands <= MAX_OPERANDS, "the steps are beyond 2^31 slots or 2^25 ciphertexts")?;
        let sizes = results.iter().map(|&result| list.get(result).map(Step::size));
        let packed = spec.results.iter().map(|packed| Some(packed.layout.positions.len()));
        require(sizes.eq(packed), "the results are not those that are packed")?;
        self.circuit(parameters).validate(parameters).map(drop).map_err(|error| invalid!("{error}"))
    }

    fn check_step(&self, step: &Step, earlier: &[Step], parameters: &Parameters) -> Result<()> {
        let Step { kind, shape, bound: _, name: _, layout, level } = step;
        let size = size(shape)?;
        let layout = self.layouts.get(*layout).filter(|layout| layout.positions.len() == size);
        let layout = layout.ok_or_else(|| invalid!("the tensor does not fit its layout"))?;
        require(*level <= parameters.top().0, "the level is above the top")?;
        let operand = |index: usize| {
            Ok(&self.layouts[earlier.get(index).ok_or_else(|| invalid!("an operand is not an earlier step"))?.layout])
        };
        let alike = |index: usize| {
            let other = operand(index)?;
            require(
                (other.positions.len(), other.ciphertexts) == (size, layout.ciphertexts),
                "an operand differs in layout",
            )
        };
        match kind {
            Kind::Input(input) => {
                require(self.spec.inputs.get(*input).map(InputSpec::size) == Some(size), "there is no such input")
            }
            Kind::Linear { terms, offset } => {
                require(!terms.is_empty(), "there is no term")?;
                check_values(offset, size)?;
                terms.iter().try_for_each(|Term { source, map, route }| {
                    let from = operand(*source)?;
                    require(check_map(map, from.positions.len())? == size, "a map has other rows than the tensor")?;
                    check_route(route, from, layout)
                })
            }
            Kind::Multiply { factor: _, operands } => operands.iter().try_for_each(|&index| alike(index)),
            Kind::Polynomial { input, polynomial } => alike(*input).and(check_polynomial(polynomial, size)),
            Kind::Bootstrap(input) => alike(*input),
        }
    }
}

fn check_polynomial(Polynomial { channels, series, intervals }: &Polynomial, size: usize) -> Result<()> {
    let terms = series.first().map_or(0, Vec::len);
    let usable = |series: &Vec<f64>| series.len() == terms && series.iter().all(|value| value.is_finite());
    require((1..=MAX_DEGREE + 1).contains(&terms) && series.iter().all(usable), "a polynomial is not usable")?;
    let known = |channels: &[u32]| channels.len() == size && channels.iter().all(|&c| (c as usize) < series.len());
    require(intervals.len() == series.len() && channels.as_deref().is_none_or(known), "a channel has no polynomial")
}

fn check_route(Route { summed, copied, whole, blocks }: &Route, from: &Layout, to: &Layout) -> Result<()> {
    require(*summed < from.period && *copied < to.period, "a sum is longer than its period")?;
    blocks.iter().try_for_each(|Block { output, input, rotations, factors, split: _ }| {
        let near = rotations.iter().all(|rotation| rotation.unsigned_abs() <= 1 << 17);
        let complete = !rotations.is_empty() && (!whole || factors.len() == rotations.len());
        require(*output < to.ciphertexts && *input < from.ciphertexts && near && complete, "a block is not usable")
    })
}

/// Returns its rows.
fn check_map(map: &Map, columns: usize) -> Result<usize> {
    match map {
        Map::Select(selection) => check_selection(selection, columns),
        Map::Sparse(sparse) => {
            require(sparse.is_well_formed(columns), "a matrix is not usable").map(|()| sparse.rows())
        }
        Map::Convolve { before, convolution, after } => {
            let &Convolution { batch, groups, inputs, outputs, y, x, ref weights } = &**convolution;
            for Axis { input: _, output: _, kernel: _, stride, dilation, padding } in [y, x] {
                require(dilation > 0 && stride.max(dilation).max(padding) <= MAX_ELEMENTS, "a kernel strays too far")?;
            }
            let (taken, made) = (
                size(&[batch, groups, inputs, y.input, x.input])?,
                size(&[batch, groups, outputs, y.output, x.output])?,
            );
            let fitting = size(&[groups, outputs, inputs, y.kernel, x.kernel])? == weights.len()
                && check_selection(before, columns)? == taken
                && made <= after.rows.saturating_add(64 * taken * weights.len());
            require(fitting && weights.iter().all(|weight| weight.is_finite()), "a convolution is not usable")?;
            check_selection(after, made)
        }
    }
}

/// Returns its rows.
fn check_selection(Selection { rows, index, scale }: &Selection, columns: usize) -> Result<usize> {
    let within = match index {
        None => *rows <= columns,
        Some(index) => index.len() == *rows && index.iter().all(|&column| column == PAD || (column as usize) < columns),
    };
    require(within, "a selection points beyond its tensor").and(check_values(scale, *rows)).map(|()| *rows)
}
