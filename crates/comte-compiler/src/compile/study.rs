//! All that is learnt about a graph before any polynomial or parameter is chosen.

use std::collections::HashMap;

use comte_graph::{Array, Finish, Graph, Output, Recognised, Result};

use super::cases::Cases;
use super::links::Declared;
use super::{masks, memory, samples};
use crate::analysis::{Calibration, Influence, Occupancy, Ranges, influences};
use crate::expand::{Survey, check_constants, check_sizes, expand};
use crate::grid::shared;
use crate::options::Options;
use crate::program::InputSpec;
use crate::stage::{NodeId, Primitives};
use crate::striped::Striped;

/// A calibrated program is a large network if it applies this many functions, to this many elements in all.
const LARGE_FUNCTIONS: usize = 8;
const LARGE_ELEMENTS: usize = 1 << 20;

/// One layer of a transformer has a softmax and two normalisations.
const LAYER_DIVISIONS: usize = 3;

/// A wrong answer then lies well within a widened gap, where the sign is far from decided.
const ERRORS_IN_HALF_A_GAP: f64 = 2.5;

pub(super) struct Study<'a> {
    pub graph: &'a Graph,
    pub options: &'a Options,
    pub declared: Declared<'a>,
    pub inputs: Vec<InputSpec>,
    pub primitives: Primitives,
    pub calibration: Option<Calibration>,
    pub ranges: Ranges,
    /// Those whose ranges allow either answer.
    pub comparisons: Vec<Compared>,
    pub cases: Cases,
    /// For each [watched](Self::watched) tensor. They are empty for a calibrated program in whose gaps nothing can fall.
    pub influences: Vec<HashMap<NodeId, Influence>>,
}

#[derive(Clone, Copy)]
pub(super) struct Compared {
    pub node: NodeId,
    pub argument: NodeId,
}

impl<'a> Study<'a> {
    pub fn new(graph: &'a Graph, options: &'a Options) -> Result<Self> {
        let declared = Declared::new(graph, options)?;
        let mut inputs = declared.inputs()?;
        check_sizes(graph)?;
        samples::check(&inputs, &options.samples)?;
        let mut primitives = primitives(graph, &declared, &mut inputs, &options.samples)?;
        check_constants(&primitives)?;
        primitives.links = declared.among(&primitives, &inputs)?;
        let lanes = samples::lanes(&primitives, options.samples.len());
        memory::check_tensors(&primitives, lanes, options.memory_limit)?;
        let (calibration, samples) = if options.samples.is_empty() {
            (None, samples::random(&primitives, &inputs, lanes))
        } else {
            let (calibration, samples) = samples::calibrate(&primitives, &inputs, &options.samples, lanes)?;
            (Some(calibration), samples)
        };
        let bounds: Vec<_> = inputs.iter().map(InputSpec::ranges).collect();
        let ranges = Ranges::new(&primitives, &bounds, calibration.as_ref(), options.resolution)?;
        forget_unused_steps(&mut inputs, graph, &primitives, &ranges);

        let open = primitives.comparisons().filter(|&(node, _)| ranges.gap(node).constant.is_none());
        let comparisons: Vec<Compared> = open.map(|(node, argument)| Compared { node, argument }).collect();
        let arguments: Vec<NodeId> = comparisons.iter().map(|comparison| comparison.argument).collect();
        let cases = Cases::new(&primitives, samples, &arguments);
        tracing::debug!(nodes = primitives.nodes.len(), lanes, trials = cases.all.len() * lanes, "found the ranges");

        let mut study = Self {
            graph,
            options,
            declared,
            inputs,
            primitives,
            calibration,
            ranges,
            comparisons,
            cases,
            influences: Vec::new(),
        };
        let is_needed = study.calibration.is_none() || study.counted().next().is_some();
        let batches: Vec<_> = study.cases.all.iter().filter(|_| is_needed).map(|case| &case.inputs[..]).collect();
        study.influences = influences(&study.primitives, &study.ranges, &batches, lanes, &study.watched());
        Ok(study)
    }

    /// The tensors whose errors have targets: the outputs, and then the arguments of the comparisons.
    pub fn watched(&self) -> Vec<NodeId> {
        let arguments = self.comparisons.iter().map(|comparison| comparison.argument);
        self.primitives.outputs.iter().copied().chain(arguments).collect()
    }

    /// The unit of each watched tensor's error: 1 for an output, and half of the gap for an argument.
    pub fn units(&self) -> Vec<Striped<f64>> {
        let gaps = self.comparisons.iter().map(|comparison| &self.ranges.gap(comparison.node).intervals);
        let halves = gaps.map(|gaps| gaps.map(|gap| gap.radius()));
        self.primitives.outputs.iter().map(|_| Striped::one()).chain(halves).collect()
    }

    /// The comparisons in whose gaps values can fall unseen.
    pub fn counted(&self) -> impl Iterator<Item = &Compared> {
        self.comparisons.iter().filter(|comparison| self.ranges.gap(comparison.node).is_counted())
    }

    /// An argument that may be off by more than half its gap can pass over it unseen. This widens each such gap until the
    /// alarms see every answer that may be wrong, and says whether there was one. `errors` are in halves of the gaps.
    pub fn widen_passable_gaps(&mut self, errors: &[f64]) -> bool {
        let mut has_changed = false;
        for (comparison, &error) in self.comparisons.iter().zip(errors) {
            let gap = self.ranges.gap_mut(comparison.node);
            if gap.is_counted() && error > 1.0 {
                gap.centre(ERRORS_IN_HALF_A_GAP * error);
                has_changed = true;
            }
        }
        has_changed
    }

    /// Whether polynomials are fitted to the samples.
    pub fn is_fitted(&self) -> bool {
        self.calibration.as_ref().is_some_and(Calibration::is_fitted)
    }

    /// Whether it is fitted to samples, or is calibrated and either large or a transformer.
    pub fn is_network(&self) -> bool {
        let sizes: Vec<usize> = self.primitives.functions().map(|(node, ..)| self.primitives[node].size()).collect();
        let is_large = sizes.len() >= LARGE_FUNCTIONS && sizes.iter().sum::<usize>() >= LARGE_ELEMENTS;
        self.is_fitted() || (self.calibration.is_some() && is_large) || self.is_transformer()
    }

    /// Whether it is calibrated, and normalises between its weights as often as a transformer does.
    pub fn is_transformer(&self) -> bool {
        let divisions = self.primitives.divisors().filter(|&(_, is_accurate)| is_accurate).count();
        divisions >= LAYER_DIVISIONS && self.primitives.has_weights()
    }
}

/// An input that turns out to be a mask is held to zeros and ones from here on.
fn primitives(
    graph: &Graph,
    declared: &Declared,
    inputs: &mut [InputSpec],
    samples: &[Vec<Array>],
) -> Result<Primitives> {
    let is_flag = |(index, input): (usize, &InputSpec)| {
        !declared.is_linked(index) && input.shows_only_flags(samples.iter().map(|sample| &sample[index]))
    };
    let flags: Option<Vec<bool>> = (!samples.is_empty()).then(|| inputs.iter().enumerate().map(is_flag).collect());
    let mut recognised = graph.recognised(flags.as_deref())?;
    if !masks::are_sound(graph, &recognised.graph, inputs, samples)? {
        recognised = Recognised { graph: graph.clone(), masks: Vec::new() };
    }
    let Recognised { mut graph, masks } = recognised;
    for mask in masks {
        inputs[mask].hold_to_flags();
        graph.exempt_from_calibration(graph.inputs()[mask].value);
    }
    let grids: Vec<_> = inputs.iter().map(InputSpec::grids).collect();
    let linked: Vec<usize> = (0..inputs.len()).filter(|&input| declared.is_linked(input)).collect();
    if samples.is_empty() {
        return Ok(expand(&graph, &grids, &linked, None));
    }
    let sample = |index: usize| samples::normalised(inputs, &samples[index]);
    let graph = graph.without_empty_rows((0..samples.len()).map(sample))?.unwrap_or(graph);
    let survey = Survey::new(&graph, samples.len(), sample)?;
    Ok(expand(&graph.with_channel_orders(&survey.channel_orders)?, &grids, &linked, Some(&survey)))
}

/// Whether the client only compares the elements of an output's tensor with each other.
pub(super) fn is_ranked(output: &Output) -> bool {
    let mut steps = output.finish.iter().skip_while(|step| matches!(step, Finish::Reshape(_)));
    matches!(steps.next(), Some(Finish::Pick { .. } | Finish::Order(_)))
}

/// A step that is only likely matters to comparisons alone. Without one that relies on it, no value deserves a warning.
fn forget_unused_steps(inputs: &mut [InputSpec], graph: &Graph, primitives: &Primitives, ranges: &Ranges) {
    let mut is_relied_on = vec![false; primitives.nodes.len()];
    for (node, argument) in primitives.comparisons() {
        let gap = ranges.gap(node);
        let has_likely_grid = primitives[argument].grids.values().iter().flatten().any(|grid| !grid.is_certain);
        is_relied_on[argument.0] |= has_likely_grid && gap.occupancy == Occupancy::Warned;
    }
    for (output, &node) in graph.outputs().iter().zip(&primitives.outputs) {
        is_relied_on[node.0] |=
            is_ranked(output) && shared(&primitives[node].grids).is_some_and(|grid| !grid.is_certain);
    }
    let is_relied_on = primitives.with_sources(is_relied_on);
    let unused = inputs.iter_mut().zip(is_relied_on).filter(|(_, is_relied_on)| !is_relied_on);
    unused.for_each(|(input, _)| input.likely_step = Striped::zero());
}
