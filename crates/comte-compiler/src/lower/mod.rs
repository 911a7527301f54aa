//! Turns primitives into steps.
//!
//! Affine nodes cost nothing here: each value is kept as a *pending* expression of earlier steps, into which later
//! affine nodes merge. Only a product, a function or an output makes it a step, and the scaling that brings it into
//! `[-1, 1]` merges in at that moment. A layer's bias, batch norm, residual sum and range thus share one level.

mod functions;
mod links;
mod matrix_product;
mod matrix_vector;
mod pending;

use std::collections::HashMap;

use comte_graph::{Interval, View};

use self::functions::Call;
use self::links::Passed;
use self::pending::Pending;
use crate::analysis::Ranges;
use crate::approximate::Form;
use crate::batch::{Batch, take_all};
use crate::map::Map;
use crate::scaling::{SMALLEST_SCALE, Scaling};
use crate::sizes::classes;
use crate::stage::{Kind, Links, Lowered, LoweredId, LoweredStep, NodeId, Primitive, Primitives, Tensor};
use crate::striped::Striped;

/// The largest bound that a step may have in order to save a level.
const LOOSEST_BOUND: f64 = 2.0;

/// A value below this share of its scale is enlarged by a whole number, which takes no level; by at most the largest.
const SMALL_SHARE: f64 = 0.25;
const LARGEST_FACTOR: f64 = (1 << 20) as f64;

/// The gain of [`Gain::Usual`], and the most of [`Gain::Full`].
const USUAL_GAIN: f64 = 16.0;
const LARGEST_GAIN: f64 = (1 << 24) as f64;

/// A step may keep a scale that leaves some of its elements this many times smaller than the others.
const MOST_IMBALANCE: f64 = 4.0;

/// Factors and offsets this near to 1 and 0 are rounding errors.
const ROUNDING: f64 = 1e-12;

/// How many times as large as other steps a result is made, if it needs a step of its own. The noise of its last rescaling
/// and rotations, and the rounding of its weights, count for that much less.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Gain {
    None,
    Usual,
    /// A long sum is not squeezed at all. Its result may then have to leave at a higher level.
    Full,
}

/// The steps, and how their values stand for the primitives'.
pub(crate) struct Lowering {
    pub lowered: Lowered,
    /// For each step.
    pub meanings: Vec<Meaning>,
    pub inputs: Vec<Scaling>,
    /// For each of the steps' results, its node and scaling.
    pub results: Vec<(NodeId, Scaling)>,
    pub signs: Vec<Sign>,
    pub passed: Vec<Passed>,
}

/// The node whose value a step holds, and what 1 in its slots is worth.
pub(crate) struct Meaning {
    pub node: NodeId,
    pub scale: Striped<f64>,
    /// Whether some accepted input might take it beyond its bound, or beyond the interval of a polynomial that reads it.
    pub may_leave_range: bool,
}

/// The steps of a comparison, or of its first part.
pub(crate) struct Sign {
    pub node: NodeId,
    pub argument: LoweredId,
    /// What `[-1, 1]` stands for in each element of the argument, and how many halves of the gap 1 is.
    pub intervals: Striped<Interval>,
    pub reach: f64,
    pub step: LoweredId,
    /// Whether the gap's ends are at 1 and -1 halves from the argument's zero. Otherwise a tie is at that zero.
    pub rises_at_zero: bool,
    /// The worst error of that step outside the gap.
    pub error: f64,
}

impl Lowering {
    /// A batch of an input, as it is encrypted.
    pub fn slots(&self, input: usize, values: &[f64], lanes: usize) -> Batch {
        let mut slots = values.to_vec();
        self.inputs[input].to_slots(&mut slots, lanes);
        slots
    }

    /// The values of these nodes, from the slots of all the results.
    pub fn outputs(&self, mut results: Vec<Batch>, nodes: &[NodeId], lanes: usize) -> Vec<Batch> {
        results.iter_mut().zip(&self.results).for_each(|(slots, (_, scaling))| scaling.to_values(slots, lanes));
        take_all(results, &nodes.iter().map(|&node| self.result_of(node)).collect::<Vec<_>>())
    }

    pub fn sign(&self, comparison: NodeId) -> &Sign {
        self.signs.iter().find(|sign| sign.node == comparison).expect("every live comparison has one")
    }

    /// The index of the result that holds an output's node.
    pub fn result_of(&self, output: NodeId) -> usize {
        self.results.iter().position(|&(node, _)| node == output).expect("every output has a result")
    }
}

/// `forms` has the approximation for each live function and comparison. `counts` says whether the server will count the
/// values in the gaps.
pub(crate) fn lower(
    primitives: &Primitives,
    ranges: &Ranges,
    forms: &HashMap<NodeId, Form>,
    gain: Gain,
    counts: bool,
) -> Lowering {
    let lowered = Lowered { links: Links::default(), steps: Vec::new(), results: Vec::new(), counted: Vec::new() };
    let lowering = Lowering {
        lowered,
        meanings: Vec::new(),
        inputs: Vec::new(),
        results: Vec::new(),
        signs: Vec::new(),
        passed: Vec::new(),
    };
    let pending = vec![None; primitives.nodes.len()];
    let mut writer =
        Writer { primitives, ranges, gain, normalises: primitives.normalises(), lowering, depths: Vec::new(), pending };
    (0..ranges.inputs.len()).for_each(|index| writer.input(index));
    writer.copy_given_inputs();

    let mut results: Vec<NodeId> = Vec::new();
    for &output in &primitives.outputs {
        results.extend((!results.contains(&output)).then_some(output));
    }
    let readers = readers(primitives, &results);
    let liveness = primitives.liveness();
    for node in liveness.needed().filter(|&index| index >= ranges.inputs.len()).map(NodeId) {
        let value = writer.node(node, forms);
        let is_cheap = value.is_cheap();
        writer.pending[node.0] = Some(value);
        if !writer.store_if_carried(node) && readers[node.0] > 1 && !is_cheap {
            writer.store(node);
        }
        liveness.expiring(node.0).iter().for_each(|&expired| writer.pending[expired] = None);
    }
    results.into_iter().for_each(|node| writer.result(node));
    let counted = writer.lowering.signs.iter().filter(|sign| counts && ranges.gap(sign.node).is_counted());
    writer.lowering.lowered.counted = counted.map(|sign| sign.step).collect();
    writer.move_factors_to_vectors();
    writer.move_factors_to_products();
    writer.lowering.lowered.links = primitives.links.renamed(|node| writer.lowering.result_of(node));
    writer.lowering
}

/// For each node, the live nodes and the results that read it.
fn readers(primitives: &Primitives, results: &[NodeId]) -> Vec<usize> {
    let mut readers = vec![0; primitives.nodes.len()];
    for node in primitives.live() {
        let mut operands = primitives[node].operands();
        operands.dedup();
        operands.into_iter().for_each(|operand| readers[operand.0] += 1);
    }
    results.iter().for_each(|result| readers[result.0] += 1);
    readers
}

struct Writer<'a> {
    primitives: &'a Primitives,
    ranges: &'a Ranges,
    gain: Gain,
    normalises: bool,
    lowering: Lowering,
    /// The levels behind each step, as far as can be told before packing.
    depths: Vec<usize>,
    pending: Vec<Option<Pending>>,
}

/// Who reads a step.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    /// It learns the scale, which must therefore be one number.
    Client,
    /// It needs one scale too, and a step that nothing else reads.
    MatrixProduct,
    Steps,
}

impl Writer<'_> {
    fn push(&mut self, node: NodeId, kind: Kind<LoweredId, ()>, bound: f64, scale: &Striped<f64>) -> LoweredId {
        let tensor =
            Tensor { shape: self.primitives[node].shape.clone(), bound, name: self.primitives[node].describe().into() };
        self.depths
            .push(kind.needs().iter().map(|&(operand, levels)| self.depths[operand.0] + levels).max().unwrap_or(0));
        self.lowering.meanings.push(Meaning {
            node,
            scale: scale.clone(),
            may_leave_range: !self.ranges.is_proven(node),
        });
        self.lowering.lowered.steps.push(LoweredStep { kind, tensor, fragility: 0.0 });
        LoweredId(self.depths.len() - 1)
    }

    fn size(&self, step: LoweredId) -> usize {
        self.lowering.lowered.steps[step.0].tensor.size()
    }

    fn scaled(&self, step: LoweredId, scale: Striped<f64>, offset: Striped<f64>) -> Pending {
        Pending { terms: vec![(step, Map::diagonal(self.size(step), scale))], offset }
    }

    fn value(&self, node: NodeId) -> &Pending {
        self.pending[node.0].as_ref().expect("a node is lowered before its readers")
    }

    fn input(&mut self, index: usize) {
        let imposed = self.linked_scaling(index).or_else(|| self.matrix_scaling(NodeId(index)));
        let scaling = imposed.unwrap_or_else(|| Scaling::new(&classes(&self.ranges.inputs[index])));
        let step = self.push(NodeId(index), Kind::Input(index), 1.0, &scaling.scale);
        self.pending[index] = Some(self.scaled(step, scaling.scale.clone(), scaling.offset.clone()));
        self.lowering.inputs.push(scaling);
    }

    fn result(&mut self, node: NodeId) {
        if let Some((step, scaling)) = self.passed_result(node) {
            self.lowering.lowered.results.push(step);
            return self.lowering.results.push((node, scaling));
        }
        let range = self.ranges.of(node);
        let offset = range.useful_offset();
        let mut value = self.value(node).clone();
        value.offset = value.offset.map(|own| own - offset);
        let (step, scale) = self.fit(node, &value, &Striped::uniform(range.radius_about(offset)), Reader::Client);
        self.lowering.lowered.results.push(step);
        self.lowering.results.push((node, Scaling { scale, offset: Striped::uniform(offset) }));
    }

    fn node(&mut self, node: NodeId, forms: &HashMap<NodeId, Form>) -> Pending {
        match &self.primitives[node].primitive {
            Primitive::Input(_) => unreachable!("inputs are lowered first"),
            Primitive::Known(input, _) => self.value(*input).clone(),
            Primitive::Affine { terms, offset } if terms.is_empty() => {
                let first = LoweredId(0);
                let nothing = View::listed(self.size(first), vec![comte_graph::PAD; self.primitives[node].size()]);
                Pending { terms: vec![(first, Map::view(nothing))], offset: offset.clone() }
            }
            Primitive::Affine { terms, offset } => self.affine(terms, offset),
            Primitive::Product(a, b) => self.product(node, [*a, *b]),
            Primitive::MatrixVector(a, b) => self.matrix_vector(node, [*a, *b]),
            Primitive::MatrixProduct(contraction, operands) => self.matrix_product(node, *contraction, *operands),
            Primitive::Apply { input, .. } | Primitive::Compare(input, _) => {
                self.function(Call { node, input: *input }, &forms[&node])
            }
        }
    }

    fn affine(&mut self, terms: &[(NodeId, Map)], offset: &Striped<f64>) -> Pending {
        let mut sum = Pending { terms: Vec::new(), offset: offset.clone() };
        for (source, map) in terms {
            let part = self.value(*source).through(map).unwrap_or_else(|| {
                self.store(*source);
                self.value(*source).through(map).expect("any map merges with a scaling")
            });
            sum.offset = sum.offset.plus(&part.offset);
            part.terms.into_iter().for_each(|(source, map)| sum.add_term(source, map));
        }
        sum
    }

    fn product(&mut self, node: NodeId, operands: [NodeId; 2]) -> Pending {
        let [(a, scale_a), (b, scale_b)] = operands.map(|operand| self.store(operand));
        let scale = scale_a.times(&scale_b);
        let bounds = self.ranges.classes(node).zip(&scale, |class, scale| class.magnitude() / scale.abs());
        let of_operands = [a, b].map(|operand| self.lowering.lowered.steps[operand.0].tensor.bound);
        // The class of a product may be far larger than what some of its elements can reach.
        let most = if scale.as_uniform().is_some() { f64::INFINITY } else { of_operands[0] * of_operands[1] };
        let bound = bounds.magnitude().min(most);
        let factor = enlargement(bound);
        let scale = scale.map(|scale| scale / factor);
        let step = self.push(node, Kind::Multiply { factor: factor as i64, operands: [a, b] }, bound * factor, &scale);
        self.scaled(step, scale, Striped::zero())
    }

    /// Makes a node a step, and returns the step with the scale that gives the node back.
    fn store(&mut self, node: NodeId) -> (LoweredId, Striped<f64>) {
        let value = self.value(node).clone();
        let (step, scale) = self.fit(node, &value, &self.ranges.classes(node).map(Interval::magnitude), Reader::Steps);
        self.pending[node.0] = Some(self.scaled(step, scale.clone(), Striped::zero()));
        (step, scale)
    }

    /// Makes a step of a value whose elements are at most of these sizes. Where the deepest term only moves elements, the
    /// scale is chosen to give it a whole coefficient, so that the step can follow it without a level.
    fn fit(
        &mut self,
        node: NodeId,
        value: &Pending,
        sizes: &Striped<f64>,
        reader: Reader,
    ) -> (LoweredId, Striped<f64>) {
        let bound = |scale: &Striped<f64>| sizes.zip(scale, |size, scale| size / scale).magnitude();
        let deepest = value.terms.iter().max_by_key(|(source, _)| self.depths[source.0]).map(|(_, map)| map);
        let own = deepest.filter(|map| map.as_view().is_some() && suits(&map.scale, sizes, reader));
        let scale = match own.map(|map| &map.scale) {
            Some(scale) if bound(scale) > SMALL_SHARE => scale.clone(),
            Some(scale) => scale.times(&Striped::uniform(enlargement(bound(scale)).recip())),
            None if sizes.magnitude() <= SMALLEST_SCALE => Striped::one(),
            None if reader == Reader::Client => Striped::uniform(self.result_scale(value, sizes.magnitude())),
            None => sizes.map(|size| size.max(SMALLEST_SCALE)),
        };
        let make = if reader == Reader::MatrixProduct { Self::new_linear } else { Self::linear };
        let step = make(self, node, value.normalised(&scale, &Striped::zero()), bound(&scale), &scale);
        (step, scale)
    }

    fn result_scale(&self, value: &Pending, size: f64) -> f64 {
        match self.gain {
            Gain::None => size,
            Gain::Usual => size / USUAL_GAIN,
            Gain::Full => {
                let largest_weight = value.terms.iter().map(|(_, map)| map.largest_entry()).fold(0.0, f64::max);
                largest_weight.clamp(size / LARGEST_GAIN, size / USUAL_GAIN)
            }
        }
    }

    /// The step with this value, which may be one that exists already.
    fn linear(&mut self, node: NodeId, value: Pending, bound: f64, scale: &Striped<f64>) -> LoweredId {
        if let [(source, map)] = &value.terms[..]
            && map.as_diagonal().is_some_and(|factors| factors.map(|factor| factor - 1.0).magnitude() < ROUNDING)
            && value.offset.magnitude() < ROUNDING
            && !matches!(self.lowering.lowered.steps[source.0].kind, Kind::MatrixProduct { .. })
        {
            return *source;
        }
        self.new_linear(node, value, bound, scale)
    }

    fn new_linear(&mut self, node: NodeId, value: Pending, bound: f64, scale: &Striped<f64>) -> LoweredId {
        let terms = value.terms.into_iter().map(|(source, map)| self.term(node, source, map)).collect();
        self.push(node, Kind::Linear { terms, offset: value.offset }, bound, scale)
    }
}

/// Whether a scale follows the sizes of a value's elements, and is near enough to them.
fn suits(scale: &Striped<f64>, sizes: &Striped<f64>, reader: Reader) -> bool {
    let bounds = Interval::of(sizes.zip(scale, |size, scale| size / scale.abs()).values().iter().copied());
    let is_even = match reader {
        Reader::Client | Reader::MatrixProduct => scale.as_uniform().is_some(),
        Reader::Steps if sizes.as_uniform().is_some() => bounds.radius() == 0.0,
        Reader::Steps => bounds.high <= MOST_IMBALANCE * bounds.low,
    };
    is_even && scale.magnitude() > SMALLEST_SCALE && bounds.high <= LOOSEST_BOUND && bounds.high * LARGEST_FACTOR >= 1.0
}

/// The whole factor that brings values of at most `bound` nearest to 1.
fn enlargement(bound: f64) -> f64 {
    if bound > 0.0 { bound.recip().floor().clamp(1.0, LARGEST_FACTOR) } else { 1.0 }
}

#[cfg(test)]
mod tests {
    use comte_graph::Array;

    use crate::testing::{graph, lowered};

    #[test]
    fn a_layer_with_its_views_scales_and_bias_is_one_step_of_one_level() {
        let lowered = lowered(&graph(&[4, 3], |g, x| {
            let weights = g.constant(Array::new(&[4, 2], [0.3; 8])?);
            let columns = g.transpose(x, &[1, 0])?;
            let product = g.matmul(columns, weights)?;
            g.scale(product, 7.0, 0.5)
        }));
        assert_eq!((lowered.steps.len(), lowered.depth()), (2, 1));
    }

    #[test]
    fn a_factor_that_only_changes_the_scale_takes_no_step() {
        let lowered = lowered(&graph(&[5], |g, x| {
            let scaled = g.scale(x, 0.3, 0.0)?;
            g.mul(scaled, x)
        }));
        assert_eq!((lowered.steps.len(), lowered.depth()), (2, 1));
    }
}
