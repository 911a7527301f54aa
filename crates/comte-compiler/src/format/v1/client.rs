//! Client parts, to and from format 1.

use comte_ckks::Level;
use comte_graph::{Finish, Interval};

use super::wire;
use crate::format::refusal::{Result, require};
use crate::layout::{Layout, Placement};
use crate::program::{ClientSpec, Encoding, InputSpec, Linkage, OutputSpec};
use crate::scaling::Scaling;
use crate::striped::Striped;

/// The most positions that are written out for the tiled layouts of all inputs, or of all results: about 5 MB.
const MOST_EXPANDED_POSITIONS: usize = 1 << 20;

/// What the first release's reader allows: the elements of a tensor; the slots of all of them, and the elements that
/// finishing visits; and the ciphertexts of a layout beyond one for each element.
const FIRST_RELEASE_ELEMENTS: usize = 1 << 28;
const FIRST_RELEASE_SLOTS: usize = 1 << 31;
const FIRST_RELEASE_SPARE_CIPHERTEXTS: usize = 64;

impl wire::Client {
    /// The description of a client part, unless it would be large or the first release could not use it.
    pub fn of(spec: &ClientSpec) -> Option<Self> {
        let ClientSpec { parameters, keys, inputs, outputs, columns, client_steps, arguments, results, alarms, links } =
            spec;
        if client_steps.is_some()
            || !alarms.is_empty()
            || *links != Linkage::default()
            || !(is_modest(arguments) && is_modest(results) && is_within_first_limits(spec))
        {
            return None;
        }
        Some(Self {
            parameters: parameters.clone(),
            keys: keys.clone(),
            arguments: arguments.iter().map(wire::Packed::of).collect::<Option<_>>()?,
            results: results.iter().map(wire::Packed::of).collect::<Option<_>>()?,
            inputs: inputs.iter().map(wire::Input::of).collect::<Option<_>>()?,
            outputs: outputs.iter().map(wire::Output::of).collect::<Option<_>>()?,
            columns: columns.clone(),
        })
    }

    /// The client part, which is yet to be validated.
    pub fn into_spec(self) -> Result<ClientSpec> {
        Ok(ClientSpec {
            parameters: self.parameters,
            keys: self.keys,
            inputs: self.inputs.into_iter().map(wire::Input::into_spec).collect::<Result<_>>()?,
            outputs: self.outputs.into_iter().map(wire::Output::into_spec).collect(),
            columns: self.columns,
            client_steps: None,
            arguments: self.arguments.into_iter().map(wire::Packed::into_encoding).collect(),
            results: self.results.into_iter().map(wire::Packed::into_encoding).collect(),
            alarms: Vec::new(),
            links: Linkage::default(),
        })
    }
}

/// Listed positions take as much room in either format, so only other layouts count.
fn is_modest(tensors: &[Encoding]) -> bool {
    let tiled = tensors.iter().filter(|tensor| !matches!(tensor.layout.placement, Placement::Listed(_)));
    tiled.map(|tensor| tensor.layout.size()).sum::<usize>() <= MOST_EXPANDED_POSITIONS
}

fn is_within_first_limits(spec: &ClientSpec) -> bool {
    let layouts = || spec.arguments.iter().chain(&spec.results).map(|tensor| &tensor.layout);
    let finishing =
        spec.outputs.iter().map(|output| spec.results[output.result].layout.size() * (1 + output.finish.len()));
    layouts().all(|layout| layout.size() <= FIRST_RELEASE_ELEMENTS)
        && layouts().all(|layout| layout.ciphertexts <= layout.size() + FIRST_RELEASE_SPARE_CIPHERTEXTS)
        && layouts().map(Layout::capacity).sum::<usize>() <= FIRST_RELEASE_SLOTS
        && finishing.sum::<usize>() <= FIRST_RELEASE_SLOTS
}

impl wire::Input {
    /// `None` unless all the elements have the same bounds, and no step.
    fn of(input: &InputSpec) -> Option<Self> {
        let InputSpec { name, shape, low, high, step, likely_step, clip, factor, offset } = input;
        ([step, likely_step] == [&Striped::zero(); 2]).then_some(())?;
        Some(Self {
            name: name.clone(),
            shape: shape.clone(),
            bounds: wire::Interval { low: low.as_uniform()?, high: high.as_uniform()? },
            clip: *clip,
            factor: wire::Values::of(factor, input.size()),
            offset: wire::Values::of(offset, input.size()),
        })
    }

    fn into_spec(self) -> Result<InputSpec> {
        Ok(InputSpec {
            name: self.name,
            shape: self.shape,
            low: Striped::uniform(self.bounds.low),
            high: Striped::uniform(self.bounds.high),
            step: Striped::zero(),
            likely_step: Striped::zero(),
            clip: self.clip,
            factor: self.factor.into_striped()?,
            offset: self.offset.into_striped()?,
        })
    }
}

impl wire::Output {
    fn of(output: &OutputSpec) -> Option<Self> {
        let OutputSpec { name, shape, finish, classes, result } = output.clone();
        Some(Self {
            name,
            shape,
            finish: finish.into_iter().map(wire::Finish::of).collect::<Option<_>>()?,
            classes,
            result,
        })
    }

    fn into_spec(self) -> OutputSpec {
        let Self { name, shape, finish, classes, result } = self;
        OutputSpec { name, shape, finish: finish.into_iter().map(wire::Finish::into_step).collect(), classes, result }
    }
}

impl wire::Finish {
    fn of(step: Finish) -> Option<Self> {
        Some(match step {
            Finish::Softmax(axis) => Self::Softmax(axis),
            Finish::LogSoftmax(axis) => Self::LogSoftmax(axis),
            Finish::Pick { axis, smallest, last } => Self::Pick { axis, smallest, last },
            Finish::Lookup(table) => Self::Lookup(table),
            Finish::Reshape(shape) => Self::Reshape(shape),
            Finish::Order(_) | Finish::Tie(_) | Finish::Pairwise(_) | Finish::Root | Finish::LogSigmoid => return None,
        })
    }

    fn into_step(self) -> Finish {
        match self {
            Self::Softmax(axis) => Finish::Softmax(axis),
            Self::LogSoftmax(axis) => Finish::LogSoftmax(axis),
            Self::Pick { axis, smallest, last } => Finish::Pick { axis, smallest, last },
            Self::Lookup(table) => Finish::Lookup(table),
            Self::Reshape(shape) => Finish::Reshape(shape),
        }
    }
}

impl wire::Packed {
    /// `None` unless all the elements have one scaling, and are not rounded.
    fn of(Encoding { shape, layout, scaling, level, bound, grid }: &Encoding) -> Option<Self> {
        grid.is_none().then_some(())?;
        let scaling = wire::Scaling { scale: scaling.scale.as_uniform()?, offset: scaling.offset.as_uniform()? };
        let positions = layout.positions().to_vec();
        let layout = wire::Layout { period: layout.period, ciphertexts: layout.ciphertexts, positions };
        Some(Self { shape: shape.clone(), layout, scaling, level: level.0, bound: *bound })
    }

    fn into_encoding(self) -> Encoding {
        let Self { shape, layout, scaling, level, bound } = self;
        let scaling = Scaling { scale: Striped::uniform(scaling.scale), offset: Striped::uniform(scaling.offset) };
        Encoding { shape, layout: layout.into_layout(), scaling, level: Level(level), bound, grid: None }
    }
}

impl wire::Layout {
    pub(super) fn into_layout(self) -> Layout {
        let Self { period, ciphertexts, positions } = self;
        Layout { period, ciphertexts, placement: Placement::Listed(positions.into()) }
    }
}

impl wire::Interval {
    pub(super) fn into_interval(self) -> Interval {
        Interval { low: self.low, high: self.high }
    }
}

impl wire::Values {
    fn of(values: &Striped<f64>, size: usize) -> Self {
        values.as_uniform().map_or_else(|| Self::Each(values.expanded(size)), Self::Uniform)
    }

    pub(super) fn into_striped(self) -> Result<Striped<f64>> {
        match self {
            Self::Uniform(value) => Ok(Striped::uniform(value)),
            Self::Each(values) => each(values),
        }
    }
}

/// One value for each element.
pub(super) fn each<T: Copy + PartialEq>(values: Vec<T>) -> Result<Striped<T>> {
    require(!values.is_empty(), "a list of numbers is empty")?;
    Ok(Striped::new(1, values))
}
