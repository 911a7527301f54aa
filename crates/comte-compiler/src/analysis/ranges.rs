//! The range of every tensor: interval arithmetic from the inputs' bounds, narrowed by calibration where there is any.

use std::cell::Cell;

use super::{Calibration, Interval};
use crate::batch::expiries;
use crate::error::{Error, Result};
use crate::function::Function;
use crate::graph::{Fact, Graph, Op};
use crate::spec::InputSpec;

/// The share of its radius by which a function's interval exceeds its argument's range, for noise and earlier errors.
const SLACK: f64 = 1.0 / 64.0;

/// The most that a margin on a function's argument may multiply the size of its result.
const GROWTH: f64 = 32.0;

/// A range seen on samples is not believed if it is below this share of what independent operands would give. Terms
/// that cancel on the samples, as in the mean of a centred column, need not cancel on other data, and their noise
/// never does.
const CANCELLED: f64 = 1.0 / 1024.0;

/// No range may be larger than this, so that products of scales stay finite.
const LARGEST: f64 = 1e150;

pub(crate) struct Ranges {
    /// Of each live node's elements.
    pub values: Vec<Interval>,
    /// For each function, the interval that its approximation must cover.
    pub domains: Vec<Interval>,
}

impl Ranges {
    pub fn new(graph: &Graph, inputs: &[InputSpec], calibration: Option<&Calibration>) -> Result<Self> {
        let (count, operands) = (graph.nodes.len(), graph.live_operands());
        let mut ranges = Self { values: vec![Interval::ALL; count], domains: vec![Interval::ALL; count] };
        let (expiries, live) = (expiries(&operands, []), graph.live());
        let mut elements: Vec<Vec<Interval>> = vec![Vec::new(); count];
        for (index, node) in graph.nodes.iter().enumerate().filter(|(index, _)| live[*index]) {
            let each = |f: &dyn Fn(usize) -> Interval| (0..node.size()).map(f).collect::<Vec<_>>();
            let mut limits = calibration.map_or(Interval::ALL, |calibration| calibration.expected[index]);
            let independent = Cell::new(0f64);
            let intervals = match &node.op {
                Op::Input(input) => {
                    limits = Interval::ALL;
                    each(&|e| inputs[*input].range(e))
                }
                Op::Constant(array) => each(&|e| Interval::around(array.data()[e], 0.0)),
                Op::Affine { terms, offset } => each(&|row| {
                    let (mut centre, mut radius, mut squares) = (offset.at(row), 0.0, 0.0);
                    for (source, map) in terms {
                        map.row(row, |column, weight| {
                            centre += weight * elements[source.0][column].centre();
                            let spread = weight.abs() * elements[source.0][column].radius();
                            (radius, squares) = (radius + spread, squares + spread * spread);
                        });
                    }
                    independent.set(independent.get().max(squares));
                    Interval::around(centre, radius)
                }),
                Op::Product(a, b) if a == b => each(&|e| elements[a.0][e].squared()),
                Op::Product(a, b) => each(&|e| elements[a.0][e].times(elements[b.0][e])),
                Op::Apply { function, input, .. } => {
                    let (range, seen) = (ranges.values[input.0], calibration.map(|c| c.seen[input.0]));
                    let domain = domain(function, range, seen)
                        .ok_or_else(|| outside_domain(graph, index, seen.unwrap_or(range)))?;
                    ranges.domains[index] = domain;
                    vec![image(function, range.within(domain)); node.size()]
                }
                Op::Known(input, fact) => {
                    let (fact, margin) = match *fact {
                        Fact::Within(low, high) => (Interval::new(low, high), 0.0),
                        Fact::Between(a, b) => {
                            (graph.hull(a, &ranges.values).union(graph.hull(b, &ranges.values)), 0.0)
                        }
                        Fact::Shifted { low, high, by } => {
                            limits = Interval::ALL;
                            (Interval::new(low, high), by)
                        }
                    };
                    each(&|e| elements[input.0][e].widened(margin).within(fact))
                }
            };
            let spread = match node.op {
                Op::Affine { .. } => independent.get().sqrt(),
                _ => intervals.iter().map(|interval| interval.radius()).fold(0.0, f64::max),
            };
            if limits.magnitude() < CANCELLED * spread {
                limits = limits.widened(spread);
            }
            elements[index] = intervals.into_iter().map(|interval| interval.within(limits)).collect();
            ranges.values[index] = elements[index].iter().copied().fold(Interval::EMPTY, Interval::union);
            if ranges.values[index].magnitude() > LARGEST {
                return Err(Error::Range(format!(
                    "{} can exceed {LARGEST:e} within the inputs' bounds; narrow them, state its range with \
                     assume_bounds, or calibrate with samples",
                    graph.describe(index)
                )));
            }
            expiries[index].iter().for_each(|&expired| elements[expired] = Vec::new());
        }
        Ok(ranges)
    }
}

impl Graph {
    /// The range of a tensor that may be a constant which no live node reads.
    fn hull(&self, value: crate::Value, ranges: &[Interval]) -> Interval {
        self.as_constant(value).map_or(ranges[value.0], |array| Interval::of(array.data().iter().copied()))
    }
}

fn outside_domain(graph: &Graph, node: usize, range: Interval) -> Error {
    Error::Range(format!(
        "{} is not finite on all of its argument's range, {range}; narrow the inputs' bounds, add a constant to the \
         argument, or in a traced function state its range with assume_bounds",
        graph.describe(node)
    ))
}

fn image(function: &Function, interval: Interval) -> Interval {
    let (low, high) = function.image(interval.low, interval.high);
    Interval::new(low, high)
}

/// The interval on which to fit a function: as much of the range and its slack as the function behaves well on.
fn domain(function: &Function, range: Interval, seen: Option<Interval>) -> Option<Interval> {
    let mut core = seen.map_or(range, |seen| seen.within(range));
    if function.needs_positive() && core.low < 0.0 && core.low > -1e-9 * core.high {
        core.low = 0.0;
    }
    let size = image(function, core).magnitude();
    if !size.is_finite() {
        return None;
    }
    let slack =
        (SLACK * range.radius()).max(1e-6 * range.magnitude()).max(if range.magnitude() == 0.0 { 1e-6 } else { 0.0 });
    let mut wanted = range.widened(slack);
    if function.has_pole() || function.needs_positive() {
        // Towards zero, a margin is a ratio.
        let nearest = |range: f64, core: f64| (0.875 * range).max(core / 4.0);
        if core.low >= 0.0 {
            wanted.low = wanted.low.max(nearest(range.low, core.low));
        } else {
            wanted.high = wanted.high.min(-nearest(-range.high, -core.high));
        }
    } else if matches!(function, Function::Exp | Function::Power(_) | Function::Custom(..)) {
        let reach = |from: f64, to: f64| {
            let mut ends = (0..16).map(|halvings| from + (to - from) * 0.5f64.powi(halvings));
            ends.find(|&end| image(function, Interval::of([from, end])).magnitude() <= GROWTH * size).unwrap_or(from)
        };
        wanted = Interval::new(reach(core.low, wanted.low), reach(core.high, wanted.high));
    }
    (wanted.radius() > 0.0).then_some(wanted)
}
