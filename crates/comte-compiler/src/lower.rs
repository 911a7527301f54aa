//! Turns the graph into steps.
//!
//! Linear nodes cost nothing here: each value is kept as a *pending* affine expression of earlier steps, into which
//! later linear nodes merge. Only a product, a function or an output makes it a step, and the scaling that brings it
//! into `[-1, 1]` merges in at that moment. A layer's bias, batch norm, residual sum and range thus share one level.

use std::collections::HashMap;
use std::sync::Arc;

use comte_math::sign::Composite;

use crate::analysis::{Channels, Interval, Ranges};
use crate::approximate::{Approximation, Form};
use crate::array::Values;
use crate::function::Function;
use crate::graph::{Graph, Op};
use crate::map::Map;
use crate::pack::Route;
use crate::spec::{SMALLEST_SCALE, Scaling};
use crate::step::{Kind, Polynomial, Step, Steps, Term};

/// The largest bound that a step may have in order to save a level.
const LOOSEST_BOUND: f64 = 2.0;

/// The largest whole number by which a small value is enlarged. That takes no level.
const LARGEST_FACTOR: f64 = (1 << 20) as f64;

/// A selection may repeat the rows of a matrix up to this many entries. Beyond, the matrix is a step of its own.
const REPEATED_ENTRIES: usize = 1 << 20;

/// The steps, and how their values stand for the graph's.
pub(crate) struct Lowered {
    pub steps: Steps,
    pub inputs: Vec<Scaling>,
    /// For each of the steps' results, its node and scaling.
    pub results: Vec<(usize, Scaling)>,
    pub signs: Vec<Sign>,
}

impl Lowered {
    /// The index of the result that an output starts from.
    pub fn result_of(&self, output: &crate::Output) -> usize {
        self.results.iter().position(|result| result.0 == output.value.0).expect("every output has a result")
    }
}

/// A sign: its argument's node, its own step (counted before bootstraps are placed), and how near zero the argument
/// may leave it undecided.
pub(crate) struct Sign {
    pub argument: usize,
    pub step: usize,
    pub gap: f64,
}

#[derive(Clone)]
struct Pending {
    terms: Vec<(usize, Map)>,
    offset: Values,
}

impl Pending {
    fn add_term(&mut self, source: usize, map: Map) {
        let same = self.terms.iter_mut().filter(|term| term.0 == source);
        match same.into_iter().find_map(|term| term.1.plus(&map).map(|sum| (term, sum))) {
            Some((term, sum)) => term.1 = sum,
            None => self.terms.push((source, map)),
        }
    }

    /// `(self - offset) / scale`.
    fn normalised(&self, scale: &Values, offset: &Values) -> Self {
        let inverse = scale.map(f64::recip);
        Self {
            terms: self.terms.iter().map(|(source, map)| (*source, map.scaled(&inverse))).collect(),
            offset: self.offset.zip(offset, |a, b| a - b).zip(&inverse, |a, b| a * b),
        }
    }

    /// `map` applied to it, if that leaves no more work than making it a step first.
    fn through(&self, map: &Map) -> Option<Self> {
        let merge = |(source, inner): &(usize, Map)| match (map, inner) {
            (Map::Select(_), Map::Select(_)) => Some((*source, map.after(inner)?)),
            (Map::Select(_), _) => {
                let entries = inner.entries().div_ceil(inner.rows()).saturating_mul(map.rows());
                (entries <= REPEATED_ENTRIES.max(2 * inner.entries())).then(|| Some((*source, map.after(inner)?)))?
            }
            _ if self.terms.len() == 1 || self.is_concatenation() => Some((*source, map.after(inner)?)),
            _ => None,
        };
        Some(Self { terms: self.terms.iter().map(merge).collect::<Option<_>>()?, offset: map.apply(&self.offset) })
    }

    /// Whether it only places elements of steps, no two on one another.
    fn is_concatenation(&self) -> bool {
        let (mut entries, rows) = (0, self.terms[0].1.rows());
        for (_, map) in &self.terms {
            let Map::Select(selection) = map else { return false };
            entries += (0..rows).filter_map(|row| selection.get(row)).count();
        }
        entries <= rows
    }
}

struct Lowering<'a> {
    graph: &'a Graph,
    ranges: &'a Ranges,
    steps: Vec<Step>,
    /// The levels behind each step, as far as can be told before packing.
    depths: Vec<usize>,
    pending: Vec<Option<Pending>>,
    signs: Vec<Sign>,
}

pub(crate) fn lower(graph: &Graph, ranges: &Ranges, approximations: &HashMap<usize, &Approximation>) -> Lowered {
    let pending = vec![None; graph.nodes.len()];
    let mut lowering = Lowering { graph, ranges, steps: Vec::new(), depths: Vec::new(), pending, signs: Vec::new() };
    let inputs = graph.inputs().iter().enumerate().map(|(index, input)| lowering.input(index, input.value.0)).collect();
    let mut uses = vec![0; graph.nodes.len()];
    let mut operands = graph.live_operands();
    operands.iter_mut().for_each(Vec::dedup);
    operands.iter().flatten().for_each(|&operand| uses[operand] += 1);
    let mut results: Vec<usize> = Vec::new();
    for output in graph.outputs() {
        if !results.contains(&output.value.0) {
            results.push(output.value.0);
            uses[output.value.0] += 1;
        }
    }
    for index in 0..graph.nodes.len() {
        if uses[index] == 0 || lowering.pending[index].is_some() {
            continue;
        }
        let value = lowering.node(index, approximations);
        let cheap = matches!(value.terms[..], [(_, Map::Select(_))]);
        lowering.pending[index] = Some(value);
        if uses[index] > 1 && !cheap {
            lowering.store(index);
        }
        for &operand in &operands[index] {
            uses[operand] -= 1;
            lowering.pending[operand].take_if(|_| uses[operand] == 0);
        }
    }
    let (steps, results) = results.into_iter().map(|node| lowering.result(node)).unzip();
    Lowered { steps: Steps { list: lowering.steps, results: steps }, inputs, results, signs: lowering.signs }
}

impl Lowering<'_> {
    fn push(&mut self, node: usize, kind: Kind, bound: f64) -> usize {
        let (shape, name) = (self.graph.nodes[node].shape.clone(), self.graph.describe(node).into());
        let step = Step { kind, shape, bound, name, layout: 0, level: 0 };
        self.depths
            .push(step.operands().iter().map(|&(operand, levels)| self.depths[operand] + levels).max().unwrap_or(0));
        self.steps.push(step);
        self.steps.len() - 1
    }

    fn scaled(&self, step: usize, scale: Values, offset: f64) -> Pending {
        Pending { terms: vec![(step, Map::diagonal(self.steps[step].size(), scale))], offset: Values::Uniform(offset) }
    }

    fn value(&self, node: usize) -> &Pending {
        self.pending[node].as_ref().expect("a node is lowered before its uses")
    }

    fn input(&mut self, index: usize, node: usize) -> Scaling {
        let scaling = Scaling::of(self.ranges.values[node]);
        let step = self.push(node, Kind::Input(index), 1.0);
        self.pending[node] = Some(self.scaled(step, Values::Uniform(scaling.scale), scaling.offset));
        scaling
    }

    fn result(&mut self, node: usize) -> (usize, (usize, Scaling)) {
        let range = self.ranges.values[node];
        let offset = range.useful_offset();
        let mut value = self.value(node).clone();
        value.offset = value.offset.map(|own| own - offset);
        // The client learns the scale, so it must not vary with the weights.
        let (step, scale) = self.fit(node, &value, range.radius_about(offset), true);
        (step, (node, Scaling { scale: scale.at(0), offset }))
    }

    fn node(&mut self, index: usize, approximations: &HashMap<usize, &Approximation>) -> Pending {
        let node = &self.graph.nodes[index];
        match &node.op {
            Op::Input(_) => unreachable!("inputs are lowered first"),
            Op::Constant(array) => {
                let nothing = crate::map::Selection::new(vec![crate::PAD; node.size()], Values::ONE);
                Pending { terms: vec![(0, Map::Select(nothing))], offset: array.data().iter().copied().collect() }
            }
            Op::Known(input, _) => self.value(input.0).clone(),
            Op::Affine { terms, offset } => {
                let mut sum = Pending { terms: Vec::new(), offset: offset.clone() };
                for (source, map) in terms {
                    let part = self.value(source.0).through(map).unwrap_or_else(|| {
                        self.store(source.0);
                        self.value(source.0).through(map).expect("any map merges with a scaling")
                    });
                    sum.offset = sum.offset.zip(&part.offset, |a, b| a + b);
                    part.terms.into_iter().for_each(|(source, map)| sum.add_term(source, map));
                }
                sum
            }
            Op::Product(a, b) => {
                let ((a, scale_a), (b, scale_b)) = (self.store(a.0), self.store(b.0));
                let scale = scale_a.zip(&scale_b, |a, b| a * b);
                let bound = self.ranges.values[index].magnitude() / scale.magnitude();
                let factor = enlargement(bound);
                let step = self.push(index, Kind::Multiply { factor: factor as i64, operands: [a, b] }, bound * factor);
                self.scaled(step, scale.map(|scale| scale / factor), 0.0)
            }
            Op::Apply { function, input, .. } => match &approximations[&index].form {
                Form::Series { channels, intervals, series } => {
                    self.series(index, input.0, channels, intervals, series)
                }
                Form::Composite { sign, gap } => self.composite(index, input.0, function, sign, *gap),
            },
        }
    }

    /// Makes a node a step, and returns the step with the scale that gives the node back.
    fn store(&mut self, node: usize) -> (usize, Values) {
        let (step, scale) = self.fit(node, &self.value(node).clone(), self.ranges.values[node].magnitude(), false);
        self.pending[node] = Some(self.scaled(step, scale.clone(), 0.0));
        (step, scale)
    }

    /// Makes a step of a value of at most `magnitude`. Where the deepest term only moves elements, the scale is chosen
    /// to give it a whole coefficient, so that the step can follow it without a level.
    fn fit(&mut self, node: usize, value: &Pending, magnitude: f64, uniform: bool) -> (usize, Values) {
        let own_scale = match value.terms.iter().max_by_key(|term| self.depths[term.0]) {
            Some((_, Map::Select(selection))) => Some(&selection.scale),
            _ => None,
        };
        let suitable = |scale: &&Values| {
            let size = scale.magnitude();
            let even = if uniform { scale.stored().len() == 1 } else { scale.stored().iter().all(|s| s.abs() == size) };
            even && size > SMALLEST_SCALE && magnitude <= LOOSEST_BOUND * size && magnitude * LARGEST_FACTOR >= size
        };
        let scale = match own_scale.filter(suitable) {
            Some(scale) if 4.0 * magnitude > scale.magnitude() => scale.clone(),
            Some(scale) => scale.map(|s| s / enlargement(magnitude / s.abs())),
            None => Values::Uniform(if magnitude > SMALLEST_SCALE { magnitude } else { 1.0 }),
        };
        (self.linear(node, value.normalised(&scale, &Values::ZERO), magnitude / scale.magnitude()), scale)
    }

    fn linear(&mut self, node: usize, value: Pending, bound: f64) -> usize {
        if let [(source, map)] = &value.terms[..]
            && let Some(scale) = map.as_diagonal(self.steps[*source].size())
            && scale.stored().iter().all(|scale| (scale - 1.0).abs() < 1e-12)
            && value.offset.magnitude() < 1e-12
        {
            return *source;
        }
        let terms = value.terms.into_iter().map(|(source, map)| Term { source, route: Route::hoped_for(&map), map });
        self.push(node, Kind::Linear { terms: terms.collect(), offset: value.offset }, bound)
    }

    /// The step that holds a function's argument, with each channel's interval mapped to `[-1, 1]`.
    fn argument(&mut self, node: usize, input: usize, channels: &Option<Channels>, intervals: &[Interval]) -> usize {
        let each = |part: fn(Interval) -> f64| match channels {
            Some(channels) => channels.iter().map(|&channel| part(intervals[channel as usize])).collect(),
            None => Values::Uniform(part(intervals[0])),
        };
        self.linear(node, self.value(input).normalised(&each(Interval::radius), &each(Interval::centre)), 1.0)
    }

    fn polynomial(&mut self, node: usize, input: usize, mut polynomial: Polynomial) -> usize {
        let degree = |series: &Vec<f64>| series.iter().rposition(|&coefficient| coefficient != 0.0).unwrap_or(0).max(1);
        let degree = polynomial.series.iter().map(degree).max().unwrap_or(1);
        polynomial.series.iter_mut().for_each(|series| series.truncate(degree + 1));
        self.push(node, Kind::Polynomial { input, polynomial: Arc::new(polynomial) }, 1.0)
    }

    fn series(
        &mut self,
        node: usize,
        input: usize,
        channels: &Option<Channels>,
        intervals: &[Interval],
        series: &[Vec<f64>],
    ) -> Pending {
        let argument = self.argument(node, input, channels, intervals);
        let Scaling { scale, offset } = Scaling::of(self.ranges.values[node]);
        let normalised = |series: &Vec<f64>| {
            series.iter().enumerate().map(|(k, c)| (c - if k == 0 { offset } else { 0.0 }) / scale).collect()
        };
        let series = series.iter().map(normalised).collect();
        let step = self.polynomial(
            node,
            argument,
            Polynomial { channels: channels.clone(), series, intervals: intervals.to_vec() },
        );
        self.scaled(step, Values::Uniform(scale), offset)
    }

    /// The steps for `argument` and for `constant + weight sign(argument)`, where the argument is `input` over `interval`.
    fn sign(
        &mut self,
        node: usize,
        input: usize,
        interval: Interval,
        sign: &Composite,
        (constant, weight): (f64, f64),
    ) -> [usize; 2] {
        let argument = self.argument(node, input, &None, &[interval]);
        let mut stages = sign.stages.clone();
        if let Some(last) = stages.last_mut() {
            last.iter_mut().for_each(|coefficient| *coefficient *= weight);
            last[0] += constant;
        }
        let stage = |input, series| {
            self.polynomial(node, input, Polynomial { channels: None, series: vec![series], intervals: vec![interval] })
        };
        [argument, stages.into_iter().fold(argument, stage)]
    }

    fn composite(&mut self, node: usize, input: usize, function: &Function, sign: &Composite, gap: f64) -> Pending {
        let domain = self.ranges.domains[node];
        let Some(kinks) = function.kinks() else {
            let [_, step] = self.sign(node, input, Interval::around(0.0, domain.magnitude()), sign, (0.0, 1.0));
            self.signs.push(Sign { argument: input, step, gap: gap * domain.magnitude() });
            return self.scaled(step, Values::ONE, 0.0);
        };
        // About a kink at t, slope x + weight |x - t| = (x - t) (slope + weight sign(x - t)) + slope t.
        let (mut slope, mut offset) = (kinks.slope, kinks.offset);
        let (inside, outside): (Vec<(f64, f64)>, Vec<_>) =
            kinks.kinks.iter().partition(|k| domain.low < k.0 && k.0 < domain.high);
        for (position, weight) in outside {
            let side = (domain.centre() - position).signum();
            (slope, offset) = (slope + side * weight, offset - side * weight * position);
        }
        let mut sum = Pending { terms: Vec::new(), offset: Values::Uniform(offset + slope * inside[0].0) };
        for (position, weight) in inside {
            let (radius, size) = (domain.radius_about(position), slope.abs() + weight.abs());
            let operands =
                self.sign(node, input, Interval::around(position, radius), sign, (slope / size, weight / size));
            let step = self.push(node, Kind::Multiply { factor: 1, operands }, 1.0);
            sum.terms.extend(self.scaled(step, Values::Uniform(radius * size), 0.0).terms);
            slope = 0.0;
        }
        sum
    }
}

/// The whole factor that brings values of at most `bound` nearest to 1.
fn enlargement(bound: f64) -> f64 {
    if bound > 0.0 { bound.recip().floor().clamp(1.0, LARGEST_FACTOR) } else { 1.0 }
}
